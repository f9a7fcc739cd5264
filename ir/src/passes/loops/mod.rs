//! Passes that copy loops or parts of them. They need a function without unreachable blocks.

mod ahead;
mod copier;
mod counter;
pub(super) mod full;
mod iteration;
pub(super) mod partial;
pub(super) mod prefetch;
pub(super) mod preload;
pub(super) mod rotate;
pub(super) mod thread;
pub(super) mod trips;
pub(super) mod untangle;

use crate::passes::cost::total_cost;
use crate::settings::Optimizer;
use crate::ssa::{Cfg, Dominators, Edge, Incoming, LoopId, Loops};
use crate::{Block, Function, Settings, Value};

/// An edge, as its source and its index there.
#[derive(Clone, Copy)]
struct EdgeId(Block, usize);

impl EdgeId {
    fn get(self, function: &Function) -> &Edge<Value> {
        &function.body[self.0].terminator.edges()[self.1]
    }

    fn redirect(self, function: &mut Function, target: Block) {
        function.body[self.0].terminator.edges_mut()[self.1].target = target;
    }
}

struct Nest {
    dominators: Dominators,
    loops: Loops,
    incoming: Incoming,
}

/// A loop with one back edge.
struct Simple<'a> {
    id: LoopId,
    /// The header first.
    blocks: &'a [Block],
    latch: EdgeId,
}

impl Nest {
    /// `None` if the function has no cycle.
    fn new(function: &Function) -> Option<Self> {
        let cfg = Some(Cfg::new(&function.body)).filter(Cfg::has_cycle)?;
        let dominators = Dominators::new(&cfg);
        Some(Self { loops: Loops::new(&cfg, &dominators), dominators, incoming: Incoming::new(&cfg) })
    }

    fn simple_loops(&self) -> impl Iterator<Item = Simple<'_>> {
        self.loops.loops.iter().filter_map(|(id, data)| {
            let mut latches =
                self.incoming.of(data.header).iter().filter(|(from, _)| self.loops.contains(id, *from));
            let &(from, index) = latches.next().filter(|_| latches.next().is_none())?;
            Some(Simple { id, blocks: self.loops.blocks(id), latch: EdgeId(from, index as usize) })
        })
    }

    /// The innermost loops that may be unrolled.
    fn unrollable_loops<'a>(&'a self, function: &'a Function) -> impl Iterator<Item = Simple<'a>> {
        self.simple_loops().filter(|found| {
            self.loops.loops[found.id].is_innermost
                && !function.body[found.blocks[0]].cold
                && found.blocks.iter().all(|&block| !function.body[block].no_unroll)
        })
    }

    /// Whether each iteration runs this block of the loop exactly once.
    fn always_runs(&self, found: &Simple, block: Block) -> bool {
        self.loops.innermost(block) == Some(found.id) && self.dominators.dominates(block, found.latch.0)
    }

    fn entries(&self, found: &Simple) -> Vec<EdgeId> {
        let outside = self
            .incoming
            .of(found.blocks[0])
            .iter()
            .filter(|(from, _)| !self.loops.contains(found.id, *from));
        outside.map(|&(from, index)| EdgeId(from, index as usize)).collect()
    }
}

impl Simple<'_> {
    fn settings(&self, function: &Function, settings: &Settings) -> Optimizer {
        settings.at(function.body[self.latch.0].end_pos).optimizer
    }

    fn cost(&self, function: &Function) -> u32 {
        let warm = self.blocks.iter().map(|&block| &function.body[block]).filter(|data| !data.cold);
        warm.map(|data| total_cost(&data.insts, &function.values) + 1).sum()
    }
}
