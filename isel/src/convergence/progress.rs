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
    for &block in loops.order() {
        let insts = &function.body[block].insts;
        let polls = insts.iter().any(|inst| polls(function, inst));
        if !(polls || is_open && insts.iter().any(|inst| is_general_call(function, inst))) {
            continue;
        }
        let mut around = std::iter::successors(loops.innermost(block), |&id| loops.loops[id].parent);
        let header = match loops.is_reducible() {
            true => around.find(|&id| !counters.is_counted(id)).map(|id| loops.loops[id].header),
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

struct Counters<'a> {
    function: &'a Function,
    graph: &'a Graph,
    /// By value: its block, and its instruction unless it is a parameter. Filled on first use.
    defs: Vec<(Block, Option<&'a Inst>)>,
    known: FxHashMap<LoopId, bool>,
}

impl Counters<'_> {
    /// Whether a lane's number of iterations is settled when it enters the loop.
    fn is_counted(&mut self, id: LoopId) -> bool {
        if let Some(&is_counted) = self.known.get(&id) {
            return is_counted;
        }
        self.find_defs();
        let is_counted = self.exit_tests(id).is_some_and(|tests| self.follow_from_entry(id, tests));
        self.known.insert(id, is_counted);
        is_counted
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

    /// What the branches out of the loop test. `None` if an iteration can miss one of them.
    fn exit_tests(&self, id: LoopId) -> Option<Vec<Value>> {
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
                    let carried =
                        back_edges.clone().flat_map(|edge| body[header].params.iter().zip(&edge.args));
                    pending.extend(carried.filter(|&(&param, _)| param == value).map(|(_, &next)| next));
                    has_counter = true;
                }
                _ => return false,
            }
        }
        has_counter
    }
}
