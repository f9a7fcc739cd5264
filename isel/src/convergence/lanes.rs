//! Proves where the lanes of a warp run together, and which values are then the same in all of them.
//!
//! The two depend on each other, and are found together by starting from the best case. A value from a
//! loop with a divergent exit needs no rule of its own: such a loop is not converged, so its parameters vary.

use cranelift_entity::EntityRef;
use ir::ssa::{SsaValue, Terminator};
use ir::{Block, Function, FunctionKind, Inst, Op, Value};

use super::joins::Joins;
use super::values::{mark, results_vary};
use super::{Graph, Region};

const MAX_SWEEPS: usize = 12;
const FULL_MASK: u64 = u32::MAX as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lanes {
    /// Other paths of the warp may be running.
    Diverged,
    /// This is the only path that runs; the other lanes are held at a `BSYNC`.
    Alone,
    /// Every lane that has not exited is here.
    Converged,
}

/// An operation that waits for other lanes of the warp.
#[derive(Clone, Copy)]
pub(crate) struct WarpOp {
    /// All lanes reach this very instruction. Otherwise they may reach different ones of its kind.
    pub aligned: bool,
    /// The lanes that take part; `None` for all.
    pub mask: Option<Value>,
}

pub(crate) fn warp_op(function: &Function, inst: &Inst) -> Option<WarpOp> {
    let masked = |mask: Option<&Value>| {
        let mask = mask.copied().filter(|&mask| function.values.bits(mask) != Some(FULL_MASK));
        Some(WarpOp { aligned: false, mask })
    };
    match inst.op {
        Op::Barrier { aligned, .. } => Some(WarpOp { aligned, mask: None }),
        Op::WarpSync | Op::Shuffle(_) | Op::Vote(_) | Op::Match { .. } | Op::Reduce(_) => {
            masked(inst.args().last())
        }
        Op::Intrinsic(id, effects) if effects.contains(ir::Effects::CONVERGENT) => {
            let intrinsic = &function.intrinsics[id];
            if intrinsic.has("elect") {
                masked(inst.args().last())
            } else if intrinsic.has("barrier") {
                Some(WarpOp { aligned: intrinsic.has("aligned"), mask: None })
            } else {
                (intrinsic.has("aligned") || intrinsic.has("sync"))
                    .then_some(WarpOp { aligned: true, mask: None })
            }
        }
        _ => None,
    }
}

/// Operations of different kinds never complete each other.
fn kind_of(inst: &Inst) -> usize {
    match inst.op {
        Op::Shuffle(mode) => mode as usize,
        Op::Vote(_) => 4,
        Op::Match { .. } => 5,
        Op::Reduce(_) => 6,
        Op::WarpSync => 7,
        _ => 8,
    }
}

pub(super) struct Proof {
    pub at_start: Vec<Lanes>,
    pub varies: Vec<bool>,
    /// In how many blocks each kind of unaligned operation occurs.
    blocks_with_kind: [u32; 9],
}

impl Proof {
    /// The state after `inst`, which waits for its lanes first if they may be apart.
    #[inline]
    pub fn step(&self, function: &Function, inst: &Inst, before: Lanes) -> Lanes {
        if let Op::Call(_) = inst.op {
            return Lanes::Diverged;
        }
        match (before != Lanes::Converged).then(|| warp_op(function, inst)).flatten() {
            Some(WarpOp { aligned: true, .. }) => Lanes::Converged,
            // A caller, or another block, could hold the instruction that the other lanes are at.
            Some(WarpOp { mask: None, .. })
                if function.kind == FunctionKind::Kernel && self.blocks_with_kind[kind_of(inst)] == 1 =>
            {
                Lanes::Converged
            }
            _ => before,
        }
    }

    pub fn value_varies(&self, value: Value) -> bool {
        value.index().is_some_and(|index| self.varies[index])
    }
}

struct Prover<'a> {
    function: &'a Function,
    graph: &'a Graph,
    joins: &'a Joins,
    region_at: Vec<Option<&'a Region>>,
    at_end: Vec<Lanes>,
    /// By block: an operation in it has to wait for other lanes.
    waits: Vec<bool>,
    proof: Proof,
}

pub(super) fn prove(function: &Function, graph: &Graph, joins: &Joins, regions: &[Region]) -> Proof {
    let block_count = graph.cfg.block_count();
    let mut blocks_with_kind = [0; 9];
    for &block in graph.cfg.order() {
        let unaligned = function.body[block]
            .insts
            .iter()
            .filter(|inst| warp_op(function, inst).is_some_and(|op| !op.aligned));
        let kinds = unaligned.fold(0u32, |kinds, inst| kinds | 1 << kind_of(inst));
        blocks_with_kind.iter_mut().enumerate().for_each(|(kind, count)| *count += kinds >> kind & 1);
    }
    let mut proof = Proof {
        at_start: vec![Lanes::Converged; block_count],
        varies: vec![false; function.values.count()],
        blocks_with_kind,
    };
    if function.kind == FunctionKind::Device {
        proof.at_start[Block::ENTRY.index()] = Lanes::Diverged;
    }
    let mut region_at = vec![None; block_count];
    regions.iter().for_each(|region| region_at[region.join.index()] = Some(region));
    let mut prover = Prover {
        function,
        graph,
        joins,
        region_at,
        waits: vec![false; block_count],
        at_end: vec![Lanes::Diverged; block_count],
        proof,
    };
    for sweep in 1.. {
        if !graph.loops.order().iter().fold(false, |again, &block| again | prover.visit(block)) {
            break;
        }
        if sweep == MAX_SWEEPS {
            prover.give_up_on_cycles();
        }
    }
    prover.proof
}

impl Prover<'_> {
    /// Assumes the worst at the target of each backward edge, after which one sweep settles everything.
    fn give_up_on_cycles(&mut self) {
        self.waits.fill(true);
        let loops = &self.graph.loops;
        for &block in loops.order() {
            if self.graph.cfg.predecessors(block).iter().any(|&from| loops.place(from) >= loops.place(block))
            {
                self.proof.at_start[block.index()] = Lanes::Diverged;
            }
        }
    }

    /// Returns whether something changed that a block before this one depends on.
    fn visit(&mut self, block: Block) -> bool {
        let (function, data) = (self.function, &self.function.body[block]);
        let mut lanes = self.proof.at_start[block.index()];
        if lanes == Lanes::Diverged || self.region_at[block.index()].is_some() {
            mark(&mut self.proof.varies, &data.params);
        }
        let mut again = false;
        for inst in &data.insts {
            if lanes != Lanes::Converged && warp_op(function, inst).is_some_and(|op| !op.aligned) {
                again |= !std::mem::replace(&mut self.waits[block.index()], true);
            }
            lanes = self.proof.step(function, inst, lanes);
            let varies = |value| self.proof.value_varies(value);
            if !inst.results().is_empty()
                && results_vary(function, self.graph, inst, lanes != Lanes::Diverged, varies)
            {
                mark(&mut self.proof.varies, inst.results());
            }
        }
        self.at_end[block.index()] = lanes;
        for (index, edge) in data.terminator.edges().iter().enumerate() {
            let arriving = self.arriving(edge.target, self.along_edge(block, index));
            let known = &mut self.proof.at_start[edge.target.index()];
            let mut changed = arriving < *known;
            *known = arriving.min(*known);
            for (&arg, param) in edge.args.iter().zip(&function.body[edge.target].params) {
                changed |= self.proof.value_varies(arg) && mark(&mut self.proof.varies, &[*param]);
            }
            again |= changed && self.graph.loops.place(edge.target) <= self.graph.loops.place(block);
        }
        again
    }

    /// Whether all lanes that enter the region, and do not exit, leave its join together.
    fn gathers_all(&self, region: &Region) -> bool {
        region.may_gather_all && !region.waiting_blocks.iter().any(|block| self.waits[block.index()])
    }

    fn along_edge(&self, block: Block, index: usize) -> Lanes {
        let (lanes, terminator) = (self.at_end[block.index()], &self.function.body[block].terminator);
        if !terminator.operands().iter().any(|&value| self.proof.value_varies(value)) {
            return lanes;
        }
        let Terminator::Branch(_, edges) = terminator else { return Lanes::Diverged };
        let (taken, other) = (edges[index].target, edges[1 - index].target);
        let loops = &self.graph.loops;
        let other_is_held = self.region_at[other.index()].is_some_and(|region| self.gathers_all(region))
            && loops.innermost(other) == loops.innermost(block);
        match () {
            _ if self.joins.is_gone(taken) || taken == other => Lanes::Diverged,
            _ if self.joins.is_gone(other) => lanes,
            _ if other_is_held => lanes.min(Lanes::Alone),
            _ => Lanes::Diverged,
        }
    }

    /// What holds in `block` for lanes that come over an edge in the state `on_edge`.
    fn arriving(&self, block: Block, on_edge: Lanes) -> Lanes {
        match self.region_at[block.index()] {
            Some(_) if on_edge == Lanes::Converged => on_edge,
            Some(region) if self.gathers_all(region) => self.at_end[region.head.index()],
            Some(_) => Lanes::Diverged,
            None => on_edge,
        }
    }
}
