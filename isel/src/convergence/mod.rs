//! Where the lanes of a warp run together, which values they agree on, and where they are made to meet.
//!
//! Three steps. [`joins`] finds, from the shape of the graph alone, where the paths of each branch and
//! loop meet again. [`regions`] puts a `BSSY`/`BSYNC` pair around those that seem divergent; a wrong guess
//! there only costs speed. [`lanes`] then proves what holds given those pairs, and only that is relied on.

mod escapes;
mod joins;
mod lanes;
mod masks;
mod progress;
mod regions;
mod shape;
mod values;
mod warp_ops;

use cranelift_entity::EntityRef;
use ir::ssa::{Cfg, Dominators, Loops, Terminator};
use ir::{Block, Function};

pub(crate) use lanes::Lanes;
pub(crate) use masks::Tiles;
pub(crate) use regions::Region;
pub(crate) use shape::simplify_loops;
pub(crate) use warp_ops::{Kind, WarpOp, warp_op};

/// How many dominators are searched for the conditions of a block.
const MAX_CONDITION_DEPTH: usize = 256;

/// The analyses of a function whose loops are as [`simplify_loops`] leaves them.
pub(crate) struct Graph {
    cfg: Cfg,
    dominators: Dominators,
    loops: Loops,
    thread_indices: Vec<bool>,
}

impl Graph {
    fn new(function: &Function) -> Self {
        let cfg = Cfg::new(&function.body);
        let dominators = Dominators::new(&cfg);
        let loops = Loops::new(&cfg, &dominators);
        Self { cfg, dominators, loops, thread_indices: values::thread_indices(function) }
    }
}

/// A call of a function that may do anything.
fn is_general_call(function: &Function, inst: &ir::Inst) -> bool {
    matches!(inst.op, ir::Op::Call(site) if !function.calls[site].is_slow_path)
}

pub(crate) struct Convergence {
    graph: Graph,
    pub regions: Vec<Region>,
    /// The blocks that must let other paths of the warp run.
    yields: Vec<bool>,
    /// Some lane may wait in a loop for another, here or in a caller or callee.
    pub may_spin: bool,
    proof: lanes::Proof,
}

impl Convergence {
    /// `graph` is what [`simplify_loops`] returned for the function. The lanes of an operation all reach the
    /// same instruction, unless its kind is among `scattered`. In an object, `is_open`, callees may be foreign.
    pub fn new(function: &Function, graph: Graph, scattered: &[Kind], is_open: bool) -> Self {
        let joins = joins::Joins::new(function, &graph);
        let yields = progress::yielding_blocks(function, &graph, is_open);
        let regions = regions::place(function, &graph, &joins, &yields);
        let proof = lanes::prove(function, &graph, &joins, &regions, scattered);
        let may_spin = yields.contains(&true)
            || function.kind == ir::FunctionKind::Device
            || function.insts().any(|inst| is_general_call(function, inst));
        Self { graph, regions, yields, may_spin, proof }
    }

    /// The reachable blocks, each after its dominators.
    pub fn order(&self) -> &[Block] {
        self.graph.loops.order()
    }

    /// False for a block that selection has added.
    pub fn has_one_entry(&self, block: Block) -> bool {
        block.index() < self.graph.cfg.block_count() && self.graph.cfg.predecessors(block).len() == 1
    }

    pub fn lanes_at_start(&self, block: Block) -> Lanes {
        self.proof.at_start[block.index()]
    }

    pub fn lanes_after(&self, function: &Function, inst: &ir::Inst, before: Lanes) -> Lanes {
        self.proof.step(function, inst, before)
    }

    /// Whether all lanes that run the definition together get the same value.
    pub fn is_uniform(&self, value: ir::Value) -> bool {
        !self.proof.value_varies(value)
    }

    /// The predicates that a lane has branched on if it is in `block`, nearest first, each with its value.
    pub fn conditions(&self, function: &Function, block: Block) -> impl Iterator<Item = (ir::Value, bool)> {
        let above = std::iter::successors(Some(block), |&block| self.graph.dominators.parent(block));
        above.take(MAX_CONDITION_DEPTH).filter_map(|block| {
            let &[from] = self.graph.cfg.predecessors(block) else { return None };
            let Terminator::Branch(tested, [taken, other]) = &function.body[from].terminator else {
                return None;
            };
            (taken.target != other.target).then_some((*tested, taken.target == block))
        })
    }

    pub fn must_yield(&self, block: Block) -> bool {
        self.yields[block.index()] && self.lanes_at_start(block) != Lanes::Converged
    }
}
