//! Finds where a path must `YIELD`, so that a lane that it waits for can run.
//!
//! A yield also lets go of the lanes at a `BSYNC`, and the warp may then stay apart to its end. So only loops
//! that can spin get one: they poll, and what they read may decide when they end.

use cranelift_entity::EntityRef;
use ir::ssa::{Instruction, LoopId, SsaValue};
use ir::{Block, CacheOp, Effects, Function, FunctionKind, Inst, Op, Order, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::joins::latch;
use super::{Graph, is_general_call};

/// By block, whether it starts with a yield. In an object, `is_open`, a callee may come from another assembler.
pub(super) fn yielding_blocks(function: &Function, graph: &Graph, is_open: bool) -> Vec<bool> {
    let loops = &graph.loops;
    let mut yields = vec![false; graph.cfg.block_count()];
    let mut counters = Counters { function, graph, defs: Vec::new(), known: FxHashMap::default() };
    let may_poll = |inst: &&Inst| polls(function, inst) || is_open && is_general_call(function, inst);
    for &block in loops.order() {
        let insts = &function.body[block].insts;
        if !insts.iter().any(|inst| may_poll(&inst)) {
            continue;
        }
        let polls = insts.iter().any(|inst| polls(function, inst));
        let mut around = std::iter::successors(loops.innermost(block), |&id| loops.loops[id].parent);
        let may_spin = |&id: &LoopId| match counters.trips(id) {
            Trips::Counted => false,
            Trips::Bounded => !insts.iter().filter(may_poll).all(|poll| counters.scans(id, poll)),
            Trips::Open => true,
        };
        let header = match loops.is_reducible() {
            true => around.find(may_spin).map(|id| loops.loops[id].header),
            false => Some(around.next().map_or(block, |id| loops.loops[id].header)),
        };
        // The loop that spins may be a caller's, which leaves the yield to its callee.
        let entry = (polls && function.kind == FunctionKind::Device).then_some(Block::ENTRY);
        header.or(entry).into_iter().for_each(|block| yields[block.index()] = true);
    }
    yields
}

/// Whether the instruction is there to see what other threads write.
fn polls(function: &Function, inst: &Inst) -> bool {
    match inst.op {
        Op::Load(access) => access.order != Order::Weak || access.cache == CacheOp::Cv,
        Op::Atomic(..) => !inst.results().is_empty(),
        Op::Intrinsic(id, _) => function.intrinsics[id].op.tests_phase(),
        Op::Fence(..) => true,
        _ => false,
    }
}

/// What is settled of a lane's number of iterations when it enters a loop.
#[derive(Clone, Copy)]
enum Trips {
    Counted,
    /// It may leave sooner.
    Bounded,
    Open,
}

struct Counters<'a> {
    function: &'a Function,
    graph: &'a Graph,
    /// By value: its block, and its instruction unless it is a parameter. Filled on first use.
    defs: Vec<(Block, Option<&'a Inst>)>,
    known: FxHashMap<LoopId, Trips>,
}

impl Counters<'_> {
    fn trips(&mut self, id: LoopId) -> Trips {
        if let Some(&trips) = self.known.get(&id) {
            return trips;
        }
        self.find_defs();
        let tests = self.exit_tests(id);
        let count = |tests: &[Option<Value>]| {
            tests
                .iter()
                .copied()
                .collect::<Option<_>>()
                .is_some_and(|tests| self.follow_from_entry(id, tests))
        };
        let trips = match tests[..] {
            _ if count(&tests) => Trips::Counted,
            [first, .., last] if count(&[first]) || count(&[last]) => Trips::Bounded,
            _ => Trips::Open,
        };
        self.known.insert(id, trips);
        trips
    }

    /// Whether its address moves on with a counter of the loop, or is read from one that does. It then searches
    /// through memory, and waits for nothing.
    fn scans(&self, id: LoopId, poll: &Inst) -> bool {
        /// An address is a few steps from its counter, and the bound keeps long chains linear.
        const MAX_STEPS: usize = 16;
        let Self { function, graph, .. } = *self;
        let Some(mut value) = poll.op.access().map(|_| poll.args()[0]) else { return false };
        let def =
            |value: Value| Some(self.defs[value.index()?]).filter(|def| graph.loops.contains(id, def.0));
        let is_step = |value: Value| function.values.bits(value).is_some_and(|bits| bits != 0);
        for _ in 0..MAX_STEPS {
            value = match def(value) {
                Some((header, None)) if header == graph.loops.loops[id].header => {
                    return self.carried(id, value).all(|next| {
                        def(next).and_then(|def| def.1).is_some_and(|sum| {
                            sum.op == Op::Add && sum.args()[0] == value && is_step(sum.args()[1])
                        })
                    });
                }
                Some((_, Some(inst))) => match (inst.op, inst.args()) {
                    (Op::Load(_) | Op::Copy | Op::Widen(_), &[source]) => source,
                    (Op::Shl | Op::Mul | Op::MulWide(_), &[source, factor]) if is_step(factor) => source,
                    (Op::Add, &[source, base] | &[base, source]) if def(base).is_none() => source,
                    _ => return false,
                },
                _ => return false,
            };
        }
        false
    }

    /// What the latch passes for a parameter of the header, on each of its back edges.
    fn carried(&self, id: LoopId, param: Value) -> impl Iterator<Item = Value> {
        let (body, header) = (&self.function.body, self.graph.loops.loops[id].header);
        let edges =
            body[latch(self.graph, id)].terminator.edges().iter().filter(move |edge| edge.target == header);
        let pairs = edges.flat_map(move |edge| body[header].params.iter().zip(&edge.args));
        pairs.filter(move |&(&it, _)| it == param).map(|(_, &next)| next)
    }

    fn find_defs(&mut self) {
        if !self.defs.is_empty() {
            return;
        }
        self.defs = vec![(Block::ENTRY, None); self.function.values.count()];
        for &block in self.graph.loops.order() {
            let data = &self.function.body[block];
            let params = data.params.iter().map(|&param| (param, None));
            let results = data
                .insts
                .iter()
                .flat_map(|inst| inst.results().iter().map(move |&value| (value, Some(inst))));
            for (index, def) in params.chain(results).filter_map(|(value, def)| Some((value.index()?, def))) {
                self.defs[index] = (block, def);
            }
        }
    }

    /// What the branches out of the loop test. `None` for one that an iteration can miss.
    fn exit_tests(&self, id: LoopId) -> Vec<Option<Value>> {
        let Graph { cfg, dominators, loops, .. } = self.graph;
        let latch = latch(self.graph, id);
        let leaves = |block: &Block| cfg.successors(*block).iter().any(|&next| !loops.contains(id, next));
        let test = |block: Block| {
            let always_runs = loops.innermost(block) == Some(id) && dominators.dominates(block, latch);
            self.function.body[block].terminator.operands().first().copied().filter(|_| always_runs)
        };
        loops.blocks(id).iter().copied().filter(leaves).map(test).collect()
    }

    /// Whether the values come from a counter and from what was there before the loop, and from nothing else.
    fn follow_from_entry(&self, id: LoopId, mut pending: Vec<Value>) -> bool {
        let (body, header) = (&self.function.body, self.graph.loops.loops[id].header);
        let back_edges =
            body[latch(self.graph, id)].terminator.edges().iter().filter(|edge| edge.target == header);
        let (mut seen, mut has_counter) = (FxHashSet::default(), false);
        while let Some(value) = pending.pop() {
            let Some(index) = value.index().filter(|_| seen.insert(value)) else { continue };
            match self.defs[index] {
                (block, _) if !self.graph.loops.contains(id, block) => {}
                (_, Some(inst)) if (inst.effects() - Effects::MAY_FAULT).is_empty() => {
                    pending.extend(inst.uses())
                }
                (block, None) if block == header && back_edges.clone().count() == 1 => {
                    pending.extend(self.carried(id, value));
                    has_counter = true;
                }
                _ => return false,
            }
        }
        has_counter
    }
}
