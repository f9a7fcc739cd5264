//! The control-flow graph of the reachable blocks: a snapshot, stale once an edge changes.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::{Block, Body, Instruction};

const UNREACHABLE: u32 = u32::MAX;

/// Neighbour lists hold a block once for each edge.
#[derive(Clone, Debug)]
pub struct Cfg {
    successors: Vec<SmallVec<[Block; 4]>>,
    predecessors: Vec<SmallVec<[Block; 4]>>,
    order: Vec<Block>,
    ranks: Vec<u32>,
}

impl Cfg {
    pub fn new<I: Instruction>(body: &Body<I>) -> Self {
        let successors = body.blocks.values().map(|data| data.terminator.edges().iter().map(|e| e.target));
        Self::from_successors(successors.map(Iterator::collect).collect(), Block::ENTRY)
    }

    /// The graph of the nodes that `root` reaches.
    pub fn from_successors(successors: Vec<SmallVec<[Block; 4]>>, root: Block) -> Self {
        let count = successors.len();
        let mut ranks = vec![UNREACHABLE; count];
        let mut order = Vec::with_capacity(count);
        let mut stack = Vec::new();
        if count > 0 {
            ranks[root.index()] = 0;
            stack.push((root, successors[root.index()].len()));
        }
        // Visiting the last edge first puts the first edge's target first in reverse postorder.
        while let Some((block, remaining)) = stack.last_mut() {
            if *remaining == 0 {
                order.push(*block);
                stack.pop();
                continue;
            }
            *remaining -= 1;
            let next = successors[block.index()][*remaining];
            if ranks[next.index()] == UNREACHABLE {
                ranks[next.index()] = 0;
                stack.push((next, successors[next.index()].len()));
            }
        }
        order.reverse();
        let mut predecessors = vec![SmallVec::new(); count];
        for (rank, &block) in order.iter().enumerate() {
            ranks[block.index()] = rank as u32;
            for next in &successors[block.index()] {
                predecessors[next.index()].push(block);
            }
        }
        Self { successors, predecessors, order, ranks }
    }

    /// The number of blocks, reachable or not.
    pub fn block_count(&self) -> usize {
        self.ranks.len()
    }

    /// The reachable blocks in reverse postorder.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The block's place in [`order`](Self::order).
    #[inline]
    pub fn rank(&self, block: Block) -> u32 {
        self.ranks[block.index()]
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.rank(block) != UNREACHABLE
    }

    #[inline]
    pub fn successors(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }

    /// Whether an edge leads to the block from itself or from a later one, as to a loop's header.
    pub fn is_cycle_entry(&self, block: Block) -> bool {
        self.predecessors(block).last().is_some_and(|&from| self.rank(from) >= self.rank(block))
    }

    pub fn has_cycle(&self) -> bool {
        self.order.iter().any(|&block| self.is_cycle_entry(block))
    }

    /// In reverse postorder.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }
}
