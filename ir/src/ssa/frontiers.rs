//! Dominance frontiers, thinned so that a nest of loops does not give each block all the headers around it.
//!
//! Only their iteration is exact: a header that dominates a block brings the outer headers along by its own frontier.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::{Block, Cfg, Dominators};

pub struct Frontiers(Vec<SmallVec<[Block; 4]>>);

impl Frontiers {
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Self {
        let mut frontiers: Vec<SmallVec<[Block; 4]>> = vec![SmallVec::new(); cfg.block_count()];
        // Inner headers come first, so that they can stand for the outer ones.
        for &block in dominators.preorder().iter().rev() {
            for &predecessor in cfg.predecessors(block) {
                let mut runner = Some(predecessor);
                while let Some(below) = runner.filter(|_| runner != dominators.parent(block)) {
                    runner = match frontiers[below.index()].last() {
                        Some(&last) if last == block => break,
                        Some(&header) if header != below && dominators.dominates(header, below) => {
                            Some(header)
                        }
                        _ => {
                            frontiers[below.index()].push(block);
                            dominators.parent(below)
                        }
                    };
                }
            }
        }
        Self(frontiers)
    }

    #[inline]
    pub fn of(&self, block: Block) -> &[Block] {
        &self.0[block.index()]
    }
}
