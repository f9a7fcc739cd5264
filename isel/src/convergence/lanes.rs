//! Proves where the lanes of a warp run together, and which values are then the same in all of them.
//!
//! The two depend on each other, and are found together by starting from the best case. A value from a
//! loop with a divergent exit needs no rule of its own: such a loop is not converged, so its parameters vary.

use cranelift_entity::EntityRef;
use ir::ssa::{SsaValue, Terminator};
use ir::{Block, Effects, Function, FunctionKind, Inst, Op, Value, VoteMode};
use rustc_hash::FxHashSet;

use super::joins::Joins;
use super::values::{mark, results_vary};
use super::{Graph, Kind, Region, Tiles, WarpOp, warp_op};

/// Bounds the search for a fixed point.
const MAX_SWEEPS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lanes {
    /// Other paths of the warp may be running.
    Diverged,
    /// This is the only path that runs; the other lanes are held at a `BSYNC`.
    Alone,
    /// Every lane that has not exited is here.
    Converged,
}

pub(super) struct Proof {
    pub at_start: Vec<Lanes>,
    pub varies: Vec<bool>,
    tiles: Tiles,
    /// Masks that a converged warp has made for itself, which cut it into groups.
    groups: FxHashSet<Value>,
    /// The kinds of operation whose lanes may be at different instructions.
    scattered: Vec<Kind>,
}

impl Proof {
    /// The state after `inst`, which waits for its lanes first if they may be apart.
    #[inline]
    pub fn step(&self, function: &Function, inst: &Inst, before: Lanes) -> Lanes {
        if let Op::Call(_) = inst.op {
            return Lanes::Diverged;
        }
        match warp_op(function, inst) {
            Some(WarpOp { aligned: true, .. }) => Lanes::Converged,
            Some(WarpOp { mask: None, .. }) if !self.scattered.contains(&Kind::of(function, inst)) => {
                Lanes::Converged
            }
            Some(WarpOp { mask: Some(mask), .. }) if self.may_overlap(mask) => Lanes::Diverged,
            _ => before,
        }
    }

    /// Whether a lane may name one that has another mask, and so has to wait although both are here.
    fn may_overlap(&self, mask: Value) -> bool {
        self.value_varies(mask) && !self.tiles.contains(mask) && !self.groups.contains(&mask)
    }

    /// Matching lanes and the lanes of a ballot are groups, if those that asked were.
    fn note_groups(&mut self, inst: &Inst, lanes: Lanes) {
        if let (Op::Match { all: false } | Op::Vote(VoteMode::Ballot), &[result]) = (inst.op, inst.results())
        {
            match lanes {
                Lanes::Converged => self.groups.insert(result),
                _ => self.groups.remove(&result),
            };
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

pub(super) fn prove(
    function: &Function,
    graph: &Graph,
    joins: &Joins,
    regions: &[Region],
    scattered: &[Kind],
) -> Proof {
    let block_count = graph.cfg.block_count();
    let mut proof = Proof {
        at_start: vec![Lanes::Converged; block_count],
        varies: vec![false; function.values.count()],
        tiles: Tiles::new(function),
        groups: FxHashSet::default(),
        scattered: scattered.to_vec(),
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
            if inst.op.effects().contains(Effects::CONVERGENT) {
                let after = self.proof.step(function, inst, lanes);
                if lanes.min(after) != Lanes::Converged
                    && warp_op(function, inst).is_some_and(|op| !op.aligned)
                {
                    again |= !std::mem::replace(&mut self.waits[block.index()], true);
                }
                lanes = after;
                self.proof.note_groups(inst, lanes);
            }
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
