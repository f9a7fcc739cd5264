//! The control flow of a function, and a guess at how often each block runs.

use ir::Block;
use ir::ssa::{Body, Cfg, Dominators, Loops};
use sass::Inst;

pub struct Flow {
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub loops: Loops,
    weights: Vec<u32>,
}

impl Flow {
    /// The weight of a block that runs once.
    pub const ONCE: u32 = 1 << 7;

    pub fn weight_at_depth(loop_depth: u32) -> u32 {
        Self::ONCE << (3 * loop_depth.min(8))
    }

    pub fn new(body: &Body<Inst>) -> Self {
        let cfg = Cfg::new(body);
        let dominators = Dominators::new(&cfg);
        let loops = Loops::new(&cfg, &dominators);
        let weigh = |(block, data): (Block, &ir::ssa::BlockData<Inst>)| {
            Self::weight_at_depth(loops.depth(block)) / if data.cold { Self::ONCE } else { 1 }
        };
        let weights = body.blocks.iter().map(weigh).collect();
        Self { cfg, dominators, loops, weights }
    }

    /// The order in which points are numbered: a block comes after its dominators, and loops are contiguous.
    pub fn order(&self) -> &[Block] {
        self.loops.order()
    }

    pub fn comes_before(&self, first: Block, second: Block) -> bool {
        self.loops.place(first) < self.loops.place(second)
    }

    pub fn weight(&self, block: Block) -> u32 {
        self.weights[block.as_u32() as usize]
    }

    pub fn edge_weight(&self, from: Block, to: Block) -> u32 {
        self.weight(from).min(self.weight(to))
    }
}
