//! Unrolls counted loops of one block, so that the scheduler can start the loads of several iterations at once.
//!
//! ```text
//! guard:    enough left ? unrolled : original
//! unrolled: the body, `factor` times; enough left ? unrolled : rest
//! rest:     the loop's own test ? original : exit
//! original: as before
//! ```
//!
//! "Enough" proves that the tests that were left out would all have passed, also where the counter wraps.

use std::cell::LazyCell;

use super::ahead::Ahead;
use super::copier::Copier;
use super::counter::{Counter, counter};
use super::{Nest, Simple};
use crate::passes::Context;
use crate::passes::cost::{register_limit, registers};
use crate::passes::divergence::{Divergence, Spread};
use crate::ssa::{BlockData, Cfg, Edge, Instruction, Pressure, Terminator};
use crate::{Block, Cond, Effects, Function, Inst, Op, Settings, Sign, Space, Type, Value, Values};

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function, context: &Context) -> bool {
    let settings = context.settings;
    let Some(nest) = Nest::new(function) else { return false };
    let counted = nest.unrollable_loops(function).filter(|found| found.blocks.len() == 1);
    let mut plans: Vec<_> = counted
        .filter_map(|found| Some((counter(function, &found)?, factor(function, &found, settings)?, found)))
        .collect();
    if plans.is_empty() {
        return false;
    }
    let weight = |value| registers(&function.values, value);
    let pressure = Pressure::new(&function.body, &nest.loops, function.values.count(), weight);
    let available = register_limit(function, context.hardware);
    plans.retain(|(_, factor, Simple { latch, .. })| {
        let percent = settings.at(function.body[latch.0].end_pos).optimizer.partial_unroll_pressure_percent;
        // Without registers for their results, the loads of the copies would start one at a time.
        let loads = function.body[latch.0].insts.iter().filter(|inst| inst.global_load().is_some());
        let loaded: u32 = loads.flat_map(Inst::results).map(|&result| weight(result)).sum();
        pressure.of_block(latch.0) + loaded * (factor - 1) < available * percent / 100
    });
    let divergence = LazyCell::new(|| Divergence::guess(function, &Cfg::new(&function.body)));
    let is_uniform = |value| divergence.of(value) == Spread::Uniform;
    let plans = Vec::from_iter(plans.iter().map(|&(counter, factor, ref found)| {
        // Where the threads share a range in long strides, each seldom gets round all the copies.
        let is_shared = takes_long_strides(function, found.latch.0, settings)
            && !(is_uniform(counter.tested) && is_uniform(counter.bound));
        (found.latch, counter, factor, is_shared || is_cached(function, &nest, found, settings, is_uniform))
    }));
    let mut copier = Copier::new(function, plans.iter().map(|(latch, ..)| std::slice::from_ref(&latch.0)));
    for &(latch, counter, factor, light) in &plans {
        let unrolled = unroll(function, &mut copier, latch.0, latch.1, counter, factor);
        function.body[unrolled].light = light;
    }
    copier.finish(function);
    !plans.is_empty()
}

/// Whether its loads probably hit a cache, and so are not worth many registers: the whole warp reads the same
/// bytes, or a thread reads on in a line that it has fetched.
fn is_cached(
    function: &Function,
    nest: &Nest,
    found: &Simple,
    settings: &Settings,
    is_uniform: impl Fn(Value) -> bool,
) -> bool {
    let limit = u64::from(found.settings(function, settings).partial_unroll_cached_step);
    let steps = Ahead::new(function, nest, found).map(|ahead| ahead.steps(function)).unwrap_or_default();
    let loads = function.body[found.latch.0].insts.iter().filter(|inst| inst.global_load().is_some());
    let mut addresses = loads.map(|load| load.args()[0]).peekable();
    addresses.peek().is_some()
        && addresses
            .all(|address| steps.get(&address).is_some_and(|&step| step <= limit) || is_uniform(address))
}

/// Whether an index advances far in each iteration. A wider parameter is usually a pointer, which counts bytes.
fn takes_long_strides(function: &Function, block: Block, settings: &Settings) -> bool {
    /// A longer one is no index, but part of a hash.
    const LONGEST: u64 = 1 << 16;
    let (data, values) = (&function.body[block], &function.values);
    let strides = u64::from(settings.at(data.end_pos).optimizer.partial_unroll_stride_limit)..=LONGEST;
    let sums = data.insts.iter().filter(|inst| inst.op == Op::Add && values.ty(inst.args()[0]) == Type::B32);
    sums.filter(|sum| values.bits(sum.args()[1]).is_some_and(|step| strides.contains(&step))).any(|sum| {
        let mut carried = data
            .terminator
            .edges()
            .iter()
            .filter(|edge| edge.target == block)
            .flat_map(|edge| data.params.iter().zip(&edge.args));
        carried.any(|(&param, &next)| (param, next) == (sum.args()[0], sum.results()[0]))
    })
}

fn factor(function: &Function, found: &Simple, settings: &Settings) -> Option<u32> {
    let (mut loads, mut stores) = (Effects::empty(), Effects::empty());
    let (mut has_invariant_load, mut has_mma) = (false, false);
    for inst in &function.body[found.blocks[0]].insts {
        let effects = inst.effects();
        // Lanes that leave at different times would wait at different copies. All run an aligned one together.
        let is_aligned = matches!(inst.op, Op::Intrinsic(id, _) if function.intrinsics[id].aligned);
        if effects.contains(Effects::FENCE)
            || effects.contains(Effects::ASYNC)
            || (effects.contains(Effects::CONVERGENT) && !is_aligned)
        {
            return None;
        }
        has_mma |= is_aligned;
        loads |= effects & Effects::READS;
        stores |= effects.clobbered_reads();
        has_invariant_load |=
            inst.op.access().is_some_and(|access| access.invariant && access.space == Space::Global);
    }
    // What pays most is loads from global memory that can pass the stores of earlier iterations.
    let overlaps = has_invariant_load || (loads - stores).contains(Effects::READS_GLOBAL);
    let settings = found.settings(function, settings);
    let budget = settings.partial_unroll_limit / if overlaps { 1 } else { settings.partial_unroll_divisor };
    let cost = found.cost(function);
    // A longer body has enough to overlap, and its copies would cost registers. An MMA waits long.
    let choices = [
        (settings.partial_unroll_short_factor, overlaps, budget / 2),
        (settings.partial_unroll_factor, true, budget),
        (settings.partial_unroll_mma_factor, has_mma, budget),
    ];
    let fits =
        |&(factor, applies, budget): &(u32, bool, u32)| applies && factor > 1 && cost * factor <= budget;
    choices.into_iter().find(fits).map(|(factor, ..)| factor)
}

/// The loop's block becomes the guard, so that the edges into it stay as they are. Returns the new loop's header.
fn unroll(
    function: &mut Function,
    copier: &mut Copier,
    block: Block,
    back: usize,
    counter: Counter,
    factor: u32,
) -> Block {
    let original = copier.copy(function, &[block]);
    function.body[original].no_unroll = true;
    function.body[original].terminator.edges_mut()[back].target = original;
    let copies: Vec<Block> = (0..factor).map(|_| copier.copy(function, &[block])).collect();
    let last_tested = copier.latest(counter.tested, block);
    let Function { body, values, .. } = function;
    for pair in copies.windows(2) {
        let args = std::mem::take(&mut body[pair[0]].terminator.edges_mut()[back].args);
        body[pair[0]].terminator = Terminator::Jump(Edge { target: pair[1], args });
    }
    body[copies[0]].no_unroll = true;

    // The original instructions go: every path to a use of their values passes a copy.
    let pos = body[block].end_pos;
    let mut guard = Emitter { values, insts: Vec::new(), pos };
    let params = body[block].params.clone();
    let lag = if counter.tested == params[counter.position] { 0 } else { counter.step };
    let first_tested = guard.with_constant(Op::Add, params[counter.position], lag as u64);
    let enter = guard.enough(counter, first_tested, factor - 2);
    let edges = [copies[0], original].map(|target| Edge { target, args: params.clone() });
    (body[block].insts, body[block].terminator) = (guard.insts, Terminator::Branch(enter, edges));

    let last = copies[copies.len() - 1];
    let mut latch = Emitter { values, insts: std::mem::take(&mut body[last].insts), pos };
    let repeat = latch.enough(counter, last_tested, factor - 1);
    body[last].insts = latch.insts;
    let edges = body[last].terminator.edges();
    let (again, leave) = (Edge { target: copies[0], ..edges[back].clone() }, edges[1 - back].clone());
    let mut rest = Emitter { values, insts: Vec::new(), pos };
    let goes_on = rest.binary(Op::Compare(counter.cond), last_tested, counter.bound);
    let test = Terminator::Branch(goes_on, [Edge { target: original, ..again.clone() }, leave]);
    let rest = body.blocks.push(BlockData { insts: rest.insts, ..BlockData::new(test, pos) });
    body[last].terminator = Terminator::Branch(repeat, [again, Edge::to(rest)]);
    copies[0]
}

struct Emitter<'a> {
    values: &'a mut Values,
    insts: Vec<Inst>,
    pos: crate::Pos,
}

impl Emitter<'_> {
    fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        let ty = if matches!(op, Op::Compare(_)) { Type::Pred } else { self.values.ty(left) };
        self.values.emit(&mut self.insts, op, ty, &[left, right], self.pos)
    }

    fn with_constant(&mut self, op: Op, left: Value, bits: u64) -> Value {
        let right = self.values.constant(self.values.ty(left), bits);
        self.binary(op, left, right)
    }

    /// True only if the loop's test passes for `tested` and for each of its next `further` values.
    fn enough(&mut self, counter: Counter, tested: Value, further: u32) -> Value {
        let Counter { step, cond, bound, .. } = counter;
        let reach = step * i64::from(further);
        let Some(sign) = cond.sign() else {
            let (from, to) = if step > 0 { (tested, bound) } else { (bound, tested) };
            let distance = self.binary(Op::Sub, to, from);
            return self.with_constant(Op::Compare(Cond::Gt(Sign::Unsigned)), distance, reach.unsigned_abs());
        };
        // The bound moves back by `reach`, but not past the end of its range.
        let mask = self.values.ty(tested).mask();
        let least = if sign == Sign::Signed { mask / 2 + 1 } else { 0 };
        let (clamp, end, cond) = match step > 0 {
            true => (Op::Max(sign), least, Cond::Lt(sign)),
            false => (Op::Min(sign), least.wrapping_sub(1), Cond::Gt(sign)),
        };
        let clamped = self.with_constant(clamp, bound, end.wrapping_add_signed(reach));
        let limit = self.with_constant(Op::Add, clamped, reach.wrapping_neg() as u64);
        self.binary(Op::Compare(cond), tested, limit)
    }
}
