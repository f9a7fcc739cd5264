//! The dominator tree, by the iteration of Cooper, Harvey and Kennedy.

use cranelift_entity::EntityRef;

use super::{Block, Cfg};

#[derive(Clone, Debug)]
pub struct Dominators {
    parents: Vec<Option<Block>>,
    preorder: Vec<Block>,
    /// Each block's subtree as a range of `preorder`; empty if it is unreachable.
    subtrees: Vec<(u32, u32)>,
}

impl Dominators {
    pub fn new(cfg: &Cfg) -> Self {
        let order = cfg.order();
        let parent_ranks = parent_ranks(cfg);
        let mut sizes = vec![1u32; order.len()];
        for rank in (1..order.len()).rev() {
            sizes[parent_ranks[rank] as usize] += sizes[rank];
        }
        let mut parents = vec![None; cfg.block_count()];
        let mut subtrees = vec![(0, 0); cfg.block_count()];
        let mut preorder = order.to_vec();
        let mut next_child_starts = vec![0u32; order.len()];
        for (rank, &block) in order.iter().enumerate() {
            let mut start = 0;
            if rank > 0 {
                let parent = parent_ranks[rank] as usize;
                parents[block.index()] = Some(order[parent]);
                start = next_child_starts[parent];
                next_child_starts[parent] += sizes[rank];
            }
            next_child_starts[rank] = start + 1;
            subtrees[block.index()] = (start, start + sizes[rank]);
            preorder[start as usize] = block;
        }
        Self { parents, preorder, subtrees }
    }

    /// The immediate dominator.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.parents[block.index()]
    }

    /// A reachable block dominates itself.
    #[inline]
    pub fn dominates(&self, ancestor: Block, block: Block) -> bool {
        let ((start, end), (inner_start, inner_end)) =
            (self.subtrees[ancestor.index()], self.subtrees[block.index()]);
        start <= inner_start && inner_start < inner_end && inner_end <= end
    }

    /// The reachable blocks, each followed by those that it dominates; siblings are in reverse postorder.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// The blocks that `block` dominates, itself first.
    pub fn subtree(&self, block: Block) -> &[Block] {
        let (start, end) = self.subtrees[block.index()];
        &self.preorder[start as usize..end as usize]
    }

    /// The nearest block that dominates two reachable blocks.
    pub fn common(&self, mut first: Block, second: Block) -> Block {
        while !self.dominates(first, second)
            && let Some(parent) = self.parent(first)
        {
            first = parent;
        }
        first
    }
}

fn parent_ranks(cfg: &Cfg) -> Vec<u32> {
    const UNKNOWN: u32 = u32::MAX;
    let mut parents = vec![UNKNOWN; cfg.order().len()];
    let Some(root) = parents.first_mut() else { return parents };
    *root = 0;
    // The last visit that climbed from each block. A ladder of branches to one block then costs one climb, not one
    // for each rung.
    let (mut climbed_in, mut visit) = (vec![0u64; parents.len()], 0);
    let mut changed = true;
    while changed {
        changed = false;
        for (rank, &block) in cfg.order().iter().enumerate().skip(1) {
            let mut best = UNKNOWN;
            visit += 1;
            for &predecessor in cfg.predecessors(block).iter().rev() {
                let mut other = cfg.rank(predecessor);
                if parents[other as usize] == UNKNOWN {
                    continue;
                }
                if best == UNKNOWN {
                    best = other;
                }
                while best != other && climbed_in[other as usize] != visit {
                    let deeper = if best > other { &mut best } else { &mut other };
                    climbed_in[*deeper as usize] = visit;
                    *deeper = parents[*deeper as usize];
                }
            }
            changed |= std::mem::replace(&mut parents[rank], best) != best;
        }
    }
    parents
}
