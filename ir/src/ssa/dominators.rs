//! The dominator tree, by the iteration of Cooper, Harvey and Kennedy.

use cranelift_entity::EntityRef;

use super::{Block, Cfg};

const UNKNOWN: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub struct Dominators {
    parents: Vec<Option<Block>>,
    preorder: Vec<Block>,
    /// Each block's subtree as a range of `preorder`; empty if it is unreachable.
    subtrees: Vec<(u32, u32)>,
}

impl Dominators {
    pub fn new(cfg: &Cfg) -> Self {
        let mut parent_ranks = vec![UNKNOWN; cfg.order().len()];
        parent_ranks.iter_mut().take(1).for_each(|root| *root = 0);
        refine(cfg, &mut parent_ranks);
        // The first round saw no edge that goes back, and one to a dominator changes nothing.
        let tree = Self::from_parents(cfg, &parent_ranks);
        let is_harmless = |&block: &Block| {
            let mut back =
                cfg.predecessors(block).iter().rev().take_while(|&&from| cfg.rank(from) >= cfg.rank(block));
            back.all(|&from| tree.dominates(block, from))
        };
        if cfg.order().iter().all(is_harmless) {
            return tree;
        }
        while refine(cfg, &mut parent_ranks) {}
        Self::from_parents(cfg, &parent_ranks)
    }

    fn from_parents(cfg: &Cfg, parent_ranks: &[u32]) -> Self {
        let order = cfg.order();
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

/// One round over the immediate dominators, by rank. Returns whether any changed.
fn refine(cfg: &Cfg, parents: &mut [u32]) -> bool {
    // The last block for which each was climbed from. A ladder of branches to one block then costs one climb, not
    // one for each rung.
    let mut climbed_for = vec![0; parents.len()];
    let mut changed = false;
    for (rank, &block) in (0u32..).zip(cfg.order()).skip(1) {
        let mut best = UNKNOWN;
        for &predecessor in cfg.predecessors(block) {
            let mut other = cfg.rank(predecessor);
            if parents[other as usize] == UNKNOWN {
                continue;
            }
            if best == UNKNOWN {
                best = other;
            }
            while best != other && climbed_for[other as usize] != rank {
                let deeper = if best > other { &mut best } else { &mut other };
                climbed_for[*deeper as usize] = rank;
                *deeper = parents[*deeper as usize];
            }
        }
        changed |= std::mem::replace(&mut parents[rank as usize], best) != best;
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ssa::{BlockData, Body, Edge, Terminator};
    use crate::{Inst, Pos, Value};

    /// Whether a path from the entry reaches `goal` without passing through `avoided`.
    fn bypasses(cfg: &Cfg, avoided: Block, goal: Block) -> bool {
        let (mut seen, mut pending) = (vec![avoided], vec![Block::ENTRY]);
        while let Some(block) = pending.pop() {
            if !seen.contains(&block) {
                seen.push(block);
                pending.extend(cfg.successors(block));
            }
        }
        seen[1..].contains(&goal)
    }

    #[test]
    fn a_dominator_cannot_be_bypassed() {
        for seed in 0..2000 {
            let (mut random, mut body) = (fastrand::Rng::with_seed(seed), Body::<Inst>::default());
            let count = random.usize(2..14);
            for from in 0..count {
                // Mostly forward, so that many graphs are reducible.
                let first = if random.u8(..4) == 0 { 1 } else { (from + 1).min(count - 1) };
                let edges = (0..random.u8(1..4)).map(|_| Edge::to(Block::new(random.usize(first..count))));
                body.blocks
                    .push(BlockData::new(Terminator::Switch(Value::from_index(0), edges.collect()), Pos(0)));
            }
            let cfg = Cfg::new(&body);
            let dominators = Dominators::new(&cfg);
            for (&above, &block) in
                cfg.order().iter().flat_map(|above| cfg.order().iter().map(move |it| (above, it)))
            {
                assert_eq!(dominators.dominates(above, block), !bypasses(&cfg, above, block), "seed {seed}");
            }
        }
    }
}
