//! Internal to warpas, with no stable interface: instruction selection and convergence.
//!
//! [`select`] turns a function of the IR into machine instructions on virtual registers, then removes the
//! redundancy that selection creates.

mod asynchronous;
mod combine;
mod control;
mod convergence;
mod dispatch;
mod expand;
mod float;
mod integer;
mod lift;
mod lut;
mod memory;
mod moves;
mod operands;
mod peaks;
mod recompute;
mod selector;
mod special;
mod tensor;
mod texture;
mod uniform;
mod warp;
mod word;

use ir::ssa::{Cfg, Liveness, hoist_invariants, number_values, remove_dead_code};
use ir::{Settings, Unsupported};
use sass::occupancy::Steps;
use sass::roles::has_roles;
use sass::{File, Op, Placement, Target};

pub use crate::expand::share_exchanges;
use crate::selector::Selector;
pub use crate::tensor::expand_matrices;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Only its variables are read.
    pub module: &'a ir::Module,
    pub placement: &'a Placement,
    pub target: Target,
    pub settings: &'a Settings,
    /// The most general registers that the function may use.
    pub register_limit: u32,
    /// How many general registers a call of a function changes, as far as that is known.
    pub callee_registers: &'a dyn Fn(ir::FunctionId) -> u32,
}

/// Divisions and the like must have been replaced by their routines.
pub fn select(mut function: ir::Function, context: &Context<'_>) -> Result<sass::Function, Unsupported> {
    expand_matrices(&mut function, context.target);
    let convergence = expand::settle(&mut function, context.target);
    let (mut selected, facts) = Selector::new(context, &function, &convergence).select_body()?;
    improve(&mut selected, &facts, context);
    moves::make_real(&mut selected);
    if context.settings.opt_level > 0 {
        let steps = Steps::new(context.target, context.register_limit, &function.bounds);
        relieve_registers(&mut selected, &facts, steps, context);
    }
    Ok(selected)
}

/// Moves values to the uniform registers, where that is safe, and computes cheap ones again.
fn relieve_registers(
    function: &mut sass::Function,
    facts: &uniform::Facts,
    steps: Steps,
    context: &Context<'_>,
) {
    if let Some(rivals) = uniform::rivals::find(function, facts) {
        let original = (!rivals.is_empty()).then(|| function.clone());
        uniform::promote(function, facts);
        fit_to_registers(function, steps, context);
        if steps.target.sm() >= 90 {
            uniform::load_constants(function);
        }
        let is_unsafe = |original: &sass::Function| {
            !uniform::rivals::are_harmless(function, facts, &rivals, original.virtuals.count())
        };
        let Some(original) = original.filter(is_unsafe) else { return };
        *function = original;
    }
    fit_to_registers(function, steps, context);
}

/// Frees registers where they are dear, and spends those that are not.
fn fit_to_registers(function: &mut sass::Function, steps: Steps, context: &Context<'_>) {
    let cfg = Cfg::new(&function.body);
    let known = recompute::run(function, &cfg, steps, context);
    if context.settings.selection.speculate
        && context.settings.opt_level > 1
        && cfg.order().len() > 2
        && !has_roles(function)
    {
        let peaks = known.unwrap_or_else(|| {
            let liveness = Liveness::new(&function.body, &cfg, function.virtuals.count());
            peaks::peaks(function, &cfg, &liveness, context)
        });
        lift::run(function, &cfg, &peaks, steps, context);
    }
}

fn improve(function: &mut sass::Function, facts: &uniform::Facts, context: &Context<'_>) {
    let count = function.virtuals.count();
    remove_dead_code(&mut function.body, count);
    if context.settings.opt_level == 0 {
        return;
    }
    let is_shareable = |inst: &sass::Inst| !matches!(inst.op, Op::COPY | Op::UNDEF) && inst.kept().is_empty();
    // A predicate is scarce, and cheap to compute again.
    let is_predicate =
        |inst: &sass::Inst| inst.defs().iter().any(|def| def.is_virtual() && def.file().is_predicate());
    number_values(&mut function.body, count, |earlier, earlier_block, _, block| {
        is_shareable(earlier) && (earlier_block == block || !(is_predicate(earlier) || earlier.op == Op::MOV))
    });
    combine::combine(function, facts);
    let weight = |reg: sass::Reg| u32::from(reg.file() == File::General);
    let limit = context.register_limit.min(context.settings.selection.hoist_pressure_limit);
    if hoist_invariants(&mut function.body, count, limit, weight, |inst, _, _| {
        is_shareable(inst) && !is_predicate(inst)
    }) {
        number_values(&mut function.body, count, |earlier, earlier_block, _, block| {
            earlier_block == block && is_shareable(earlier)
        });
    }
}
