//! What can be known of a loop's next iteration at the start of the present one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::iteration::Iteration;
use super::{EdgeId, Nest, Simple};
use crate::ssa::{Edge, Instruction, Terminator};
use crate::{Block, Function, Inst, Op, Type, Value};

/// A loop is looked at only if it has at most so many levels within it, which keeps deep nests linear.
const MAX_HEIGHT: u32 = 2;
/// A step that is not a constant is taken to be this long.
const LONG_STEP: u64 = 1 << 20;

pub(super) struct Ahead {
    pub header: Block,
    pub latch: EdgeId,
    /// The loop's pure instructions that follow from its parameters and invariants alone, in order.
    pub early: Vec<Inst>,
    /// The other values that it defines.
    late: FxHashSet<Value>,
}

impl Ahead {
    /// `None` unless the loop loads from global memory, and has one exit, at its end, whose test is known early.
    pub fn new(function: &Function, nest: &Nest, found: &Simple) -> Option<Self> {
        const MAX_ROUNDS: usize = 4;
        let (body, loops, header, latch) = (&function.body, &nest.loops, found.blocks[0], found.latch);
        let stays = |edge: &Edge<Value>| loops.contains(found.id, edge.target);
        let is_inside = |&block: &Block| {
            loops.depth(block) <= loops.depth(header) + MAX_HEIGHT
                && (block == latch.0 || body[block].terminator.edges().iter().all(stays))
        };
        let insts = || found.blocks.iter().flat_map(|&block| &body[block].insts);
        let Terminator::Branch(test, ref edges) = body[latch.0].terminator else { return None };
        if body[header].cold
            || stays(&edges[1 - latch.1])
            || !found.blocks.iter().all(is_inside)
            || insts().all(|inst| inst.global_load().is_none())
        {
            return None;
        }
        let nexts = || body[header].params.iter().zip(&latch.get(function).args);
        let mut late: FxHashSet<Value> =
            found.blocks[1..].iter().flat_map(|&block| &body[block].params).copied().collect();
        for _ in 0..MAX_ROUNDS {
            for inst in insts() {
                if !inst.effects().is_empty() || inst.uses().iter().any(|value| late.contains(value)) {
                    late.extend(inst.results());
                }
            }
            let known = late.len();
            let carried: Vec<Value> =
                nexts().filter(|(_, next)| late.contains(next)).map(|(&param, _)| param).collect();
            late.extend(carried);
            if late.len() == known {
                let is_early = |inst: &&Inst| inst.results().first().is_some_and(|it| !late.contains(it));
                let early = insts().filter(is_early).cloned().collect();
                return (!late.contains(&test)).then_some(Self { header, latch, early, late });
            }
        }
        None
    }

    pub fn is_early(&self, value: Value) -> bool {
        !self.late.contains(&value)
    }

    /// How far each value that advances steadily gets in an iteration.
    pub fn steps(&self, function: &Function) -> FxHashMap<Value, u64> {
        let (values, params) = (&function.values, &function.body[self.header].params);
        let magnitude = |value: Value| {
            values.bits(value).map(|bits| values.ty(value).signed(bits).unsigned_abs().min(LONG_STEP))
        };
        let sums: FxHashMap<Value, &Inst> =
            self.early.iter().filter(|inst| inst.op == Op::Add).map(|sum| (sum.results()[0], sum)).collect();
        let mut steps = FxHashMap::default();
        for (&param, next) in params.iter().zip(&self.latch.get(function).args) {
            if let Some(sum) = sums.get(next) {
                let step = magnitude(sum.args()[1]).filter(|_| sum.args()[0] == param);
                steps.insert(param, step.unwrap_or(LONG_STEP));
            }
        }
        for inst in &self.early {
            let Some(step) = inst.args().iter().filter_map(|arg| steps.get(arg).copied()).max() else {
                continue;
            };
            let step = match inst.op {
                Op::Add | Op::Sub | Op::Or | Op::Copy | Op::Low | Op::Widen(_) | Op::FromGeneric(_) => step,
                Op::Shl => magnitude(inst.args()[1]).map_or(step, |amount| step << amount.min(32)),
                Op::Mul | Op::MulWide(_) => step * magnitude(inst.args()[1]).unwrap_or(LONG_STEP),
                _ => continue,
            };
            steps.insert(inst.results()[0], step.min(LONG_STEP));
        }
        steps
    }

    /// Appends the early values of the next iteration. Returns those, and the predicate that it runs.
    pub fn next(&self, function: &mut Function, out: &mut Vec<Inst>) -> (Iteration, Value) {
        let Function { body, values, .. } = function;
        let (params, end) = (&body[self.header].params, &body[self.latch.0]);
        let current = Iteration::new(&[], &[], &self.early, values, out);
        let nexts =
            Vec::from_iter(end.terminator.edges()[self.latch.1].args.iter().map(|&next| current.get(next)));
        let next = Iteration::new(params, &nexts, &self.early, values, out);
        let leaves = values.constant(Type::Pred, self.latch.1 as u64);
        let test = current.get(end.terminator.operands()[0]);
        (next, values.emit(out, Op::Xor, Type::Pred, &[test, leaves], end.end_pos))
    }
}
