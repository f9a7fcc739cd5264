//! The target-independent passes. All are optional: selection takes any valid function.
//!
//! Each function here leaves no dead code and no unreachable block, so any of them can be skipped.

mod arrivals;
mod atomics;
mod contract;
mod cost;
mod demanded;
mod divergence;
mod fields;
mod if_convert;
mod inline;
mod loops;
mod memory;
mod params;
mod prefetcher;
mod promote;
mod reciprocals;
mod reconstruct;
mod reductions;
mod simplify;
mod spaces;
mod strides;
mod wide_multiply;

use cranelift_entity::PrimaryMap;

pub use self::inline::inline;
use self::promote::Reach;
pub use self::reductions::reduce_unread_atomics;
use crate::ssa::{self, Instruction};
use crate::{FloatOp, Function, Hardware, Inst, Op, Settings, Type, Value, Values, Variable, VariableId};

/// What a pass over one function may know of the rest.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub variables: &'a PrimaryMap<VariableId, Variable>,
    pub settings: &'a Settings,
    pub hardware: &'a Hardware,
}

pub type Pass = fn(&mut Function, &Context);

/// Folds, simplifies and merges instructions, and cleans up the control flow.
pub fn simplify(function: &mut Function, context: &Context) {
    /// A folded branch can expose more, but seldom twice.
    const MAX_SWEEPS: usize = 3;
    for _ in 0..MAX_SWEEPS {
        let folded_branch = simplify::sweep(function, context);
        let removed_params = tidy(function);
        if !folded_branch && !removed_params {
            break;
        }
    }
}

/// Keeps stack slots in SSA values where it can.
pub fn promote_slots(function: &mut Function, context: &Context) {
    promote_with(function, context, Reach::Constant);
}

/// Does the same for small arrays whose indices unrolling has not made constant.
pub fn promote_indexed_slots(function: &mut Function, context: &Context) {
    promote_with(function, context, Reach::Indexed);
}

fn promote_with(function: &mut Function, context: &Context, reach: Reach) {
    /// Promoting one slot can show that another does not escape.
    const MAX_ROUNDS: usize = 4;
    for _ in 0..MAX_ROUNDS {
        promote::drop_unused_slots(function);
        if function.slots.is_empty() {
            return;
        }
        ssa::clean_up_control_flow(&mut function.body);
        if !promote::run(function, reach, context.settings.optimizer) {
            return;
        }
        tidy(function);
        simplify(function, context);
    }
}

/// Gives each cycle with several entries a single one.
pub fn untangle_cycles(function: &mut Function, _: &Context) {
    if loops::untangle::run(function) {
        tidy(function);
    }
}

/// Rotates loops that test at their top, and unrolls those with small constant trip counts.
pub fn unroll_fully(function: &mut Function, context: &Context) {
    /// A round unrolls one level of a nest.
    const MAX_ROUNDS: usize = 3;
    ssa::clean_up_control_flow(&mut function.body);
    if loops::rotate::run(function, context.settings) {
        simplify(function, context);
    }
    for _ in 0..MAX_ROUNDS {
        if !loops::full::run(function, context.settings) {
            break;
        }
        simplify(function, context);
        promote_slots(function, context);
    }
}

/// Unrolls counted loops by a small factor, with a loop for the remainder.
pub fn unroll_partly(function: &mut Function, context: &Context) {
    ssa::clean_up_control_flow(&mut function.body);
    if loops::partial::run(function, context) {
        tidy(function);
        simplify(function, context);
        hoist_invariants(function, context);
    }
}

/// Notes the trip counts of loops, where they are known.
pub fn count_trips(function: &mut Function, context: &Context) {
    loops::trips::run(function, context.settings);
}

/// Starts the global loads of loops an iteration early.
pub fn preload(function: &mut Function, context: &Context) {
    if loops::preload::run(function, context) {
        tidy(function);
        simplify(function, context);
    }
}

/// Has each block prefetch what a later one will load, and each iteration what the next one will.
pub fn prefetch(function: &mut Function, context: &Context) {
    memory::lines::run(function, context);
    let has_blocks = memory::prefetch::run(function, context);
    if loops::prefetch::run(function, context) || has_blocks {
        ssa::remove_dead_code(&mut function.body, function.values.count());
        simplify(function, context);
    }
}

/// Replaces loads by values that are still in registers.
pub fn forward_loads(function: &mut Function, context: &Context) {
    if memory::forward::run(function, context) {
        simplify(function, context);
    }
}

/// Widens neighbouring accesses, and narrows loads that are partly unused.
pub fn vectorize(function: &mut Function, context: &Context) {
    memory::vectorize::narrow(function);
    if memory::vectorize::merge(function, context) {
        // Bytes and halves have become words, which can merge in turn.
        simplify(function, context);
        memory::vectorize::merge(function, context);
    }
}

/// Computes the two halves of a multiplication, and of a sum with it, as one.
pub fn join_wide_multiplies(function: &mut Function, _: &Context) {
    if wide_multiply::run(function) {
        propagate_copies(function);
        ssa::remove_dead_code(&mut function.body, function.values.count());
    }
}

/// Gives generic accesses their spaces, and drops the bits of values that nothing reads.
pub fn refine(function: &mut Function, context: &Context) {
    ssa::clean_up_control_flow(&mut function.body);
    if spaces::run(function) | params::run(function) | fields::run(function) | demanded::run(function) {
        simplify(function, context);
    } else {
        propagate_copies(function);
    }
}

/// Fuses multiplications and additions, if the settings allow.
pub fn contract(function: &mut Function, context: &Context) {
    if context.settings.contract {
        contract::run(function);
        ssa::remove_dead_code(&mut function.body, function.values.count());
    }
}

/// Saves the approximate reciprocal of a power or of another reciprocal.
pub fn cancel_reciprocals(function: &mut Function, _: &Context) {
    if reciprocals::run(function) {
        propagate_copies(function);
        ssa::remove_dead_code(&mut function.body, function.values.count());
    }
}

/// Simplifies the division routines that have come in with a constant divisor, whose reciprocal can be known.
pub fn fold_estimates(function: &mut Function, context: &Context) {
    let is_constant_estimate =
        |inst: &Inst| matches!(inst.op, Op::Float(FloatOp::RcpApprox, _)) && inst.args()[0].is_constant();
    if function.insts().any(is_constant_estimate) {
        simplify(function, context);
    }
}

/// Replaces short branches by guards and selects, and sends an edge past a branch that it decides.
pub fn convert_branches(function: &mut Function, context: &Context) {
    let converted = if_convert::run(function, context.settings);
    if converted {
        tidy(function);
    }
    if loops::thread::run(function, context.settings) || converted {
        simplify(function, context);
    }
}

/// Marks the atomics that one lane should do for its warp, if selection finds that they go to one address.
pub fn aggregate_atomics(function: &mut Function, _: &Context) {
    atomics::run(function);
}

/// Merges the arrivals and the expected bytes of a run of asynchronous copies.
pub fn merge_arrivals(function: &mut Function, _: &Context) {
    arrivals::run(function);
}

/// Moves out of loops what does not change in them.
pub fn hoist_invariants(function: &mut Function, context: &Context) {
    let settings = &context.settings.optimizer;
    let available = cost::limit_from(function, context.hardware);
    let less_reserve =
        |all: u32| all - (all * settings.hoist_reserve_percent / 100).min(settings.hoist_reserve_limit);
    let limit = |peak| less_reserve(available(peak));
    let Function { body, values, .. } = function;
    let weight = |value| cost::registers(values, value).max(1);
    ssa::hoist_invariants(body, values.count(), limit, settings, weight, |inst, _, _| {
        inst.op != Op::Undefined
    });
}

/// Merges repeated loads, and the instructions that the simplifier does not compare.
pub fn number_values(function: &mut Function, _: &Context) {
    let Function { body, values, .. } = function;
    let types = |inst: &Inst| inst.defs().iter().map(|&def| values.ty(def)).collect::<Vec<Type>>();
    ssa::number_values(body, values.count(), |earlier, _, later, _| {
        later.op != Op::Undefined && types(earlier) == types(later)
    });
}

/// Far cheaper than a sweep of the simplifier.
fn propagate_copies(function: &mut Function) {
    let mut substitution = ssa::Substitution::new(function.values.count());
    for copy in function.insts().filter(|inst| inst.op == Op::Copy) {
        substitution.replace(copy.results()[0], copy.args()[0]);
    }
    if !substitution.is_empty() {
        substitution.apply(&mut function.body);
        ssa::remove_dead_code(&mut function.body, function.values.count());
    }
}

/// Returns whether a parameter was replaced by its only value.
fn tidy(function: &mut Function) -> bool {
    let count = function.values.count();
    let removed_params = ssa::remove_redundant_params(&mut function.body, count, |_, _| true);
    ssa::remove_dead_code(&mut function.body, count);
    if ssa::clean_up_control_flow(&mut function.body) {
        // A branch that became a jump leaves its condition, and its target's parameters.
        ssa::remove_redundant_params(&mut function.body, count, |_, _| true);
        ssa::remove_dead_code(&mut function.body, count);
        ssa::clean_up_control_flow(&mut function.body);
    }
    removed_params
}

/// Appends a pure instruction, with selects in place of any guard.
fn guard_to_selects(inst: Inst, values: &mut Values, out: &mut Vec<Inst>) {
    let Some(guard) = inst.guard() else { return out.push(inst) };
    let computed: Vec<Value> = inst.results().iter().map(|&result| values.fresh(values.ty(result))).collect();
    out.push(Inst::new(inst.op, &computed, inst.args(), inst.pos));
    for ((&result, &value), &kept) in inst.results().iter().zip(&computed).zip(inst.fallbacks()) {
        out.push(Inst::new(Op::Select, &[result], &[guard, value, kept], inst.pos));
    }
}
