//! The control-flow graph of the reachable blocks: a snapshot, stale once an edge changes.

use cranelift_entity::EntityRef;

use super::{Block, Body, Instruction};

const UNREACHABLE: u32 = u32::MAX;

/// A list of blocks for each block.
#[derive(Clone, Debug)]
struct Neighbours {
    /// With one more entry for the end.
    starts: Vec<u32>,
    blocks: Vec<Block>,
}

impl Neighbours {
    #[inline]
    fn of(&self, block: Block) -> &[Block] {
        &self.blocks[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }

    /// The edges from the blocks of `order`, turned round and in that order.
    fn reversed(&self, order: &[Block]) -> Self {
        let mut starts = vec![0; self.starts.len() + 1];
        for &block in order {
            self.of(block).iter().for_each(|next| starts[next.index() + 2] += 1);
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut blocks = vec![Block::ENTRY; total as usize];
        for &block in order {
            for next in self.of(block) {
                let free = &mut starts[next.index() + 1];
                blocks[*free as usize] = block;
                *free += 1;
            }
        }
        Self { starts, blocks }
    }
}

/// Neighbour lists hold a block once for each edge.
#[derive(Clone, Debug)]
pub struct Cfg {
    successors: Neighbours,
    predecessors: Neighbours,
    order: Vec<Block>,
    ranks: Vec<u32>,
}

impl Cfg {
    pub fn new<I: Instruction>(body: &Body<I>) -> Self {
        let count = body.blocks.len();
        let (mut starts, mut blocks) = (Vec::with_capacity(count + 1), Vec::with_capacity(2 * count));
        starts.push(0);
        for data in body.blocks.values() {
            blocks.extend(data.terminator.edges().iter().map(|edge| edge.target));
            starts.push(blocks.len() as u32);
        }
        Self::from_successors(Neighbours { starts, blocks })
    }

    fn from_successors(successors: Neighbours) -> Self {
        let count = successors.starts.len() - 1;
        let mut ranks = vec![UNREACHABLE; count];
        let (mut order, mut stack) = (Vec::with_capacity(count), Vec::with_capacity(count));
        if count > 0 {
            ranks[Block::ENTRY.index()] = 0;
            stack.push((Block::ENTRY, successors.of(Block::ENTRY)));
        }
        // Visiting the last edge first puts the first edge's target first in reverse postorder.
        while let Some((block, remaining)) = stack.last_mut() {
            match remaining.split_off_last() {
                Some(&next) if ranks[next.index()] == UNREACHABLE => {
                    ranks[next.index()] = 0;
                    stack.push((next, successors.of(next)));
                }
                Some(_) => {}
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        (0..).zip(&order).for_each(|(rank, block)| ranks[block.index()] = rank);
        Self { predecessors: successors.reversed(&order), successors, order, ranks }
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
        self.successors.of(block)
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
        self.predecessors.of(block)
    }
}
