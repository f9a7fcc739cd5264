//! The pipeline: every pass, in the order in which it runs.

use crate::Options;
use crate::diagnostic::Problem;
use crate::link::Resolved;
use crate::runner::Run::{Function, Machine, Module, Schedule, Search, Section, Selected};
use crate::runner::{Pass, optional, required};
use crate::settings::ModuleSettings;
use crate::{relax, routines, squeeze, unit, unspill};

pub(crate) const PIPELINE: &[Pass] = &[
    optional("inline", Module(inline)),
    optional("matrices", Module(expand_matrices)),
    optional("simplify", Function(ir::passes::simplify)),
    optional("promote", Function(ir::passes::promote_slots)),
    optional("untangle", Function(ir::passes::untangle_cycles)),
    optional("unroll-fully", Function(ir::passes::unroll_fully)),
    optional("promote-indexed", Function(ir::passes::promote_indexed_slots)),
    optional("refine", Function(ir::passes::refine)),
    optional("contract", Function(ir::passes::contract)),
    optional("reciprocals", Function(ir::passes::cancel_reciprocals)),
    // Division by a constant must be gone before the routines come in, and their code is worth optimising.
    required("routines", Module(expand_routines)),
    optional("estimates", Function(ir::passes::fold_estimates)),
    optional("if-convert", Function(ir::passes::convert_branches)),
    optional("promote", Function(ir::passes::promote_slots)),
    optional("number", Function(ir::passes::number_values)),
    optional("aggregate", Function(ir::passes::aggregate_atomics)),
    optional("arrivals", Function(ir::passes::merge_arrivals)),
    optional("hoist", Function(ir::passes::hoist_invariants)),
    optional("unroll", Function(ir::passes::unroll_partly)),
    optional("trips", Function(ir::passes::count_trips)),
    optional("forward", Function(ir::passes::forward_loads)),
    optional("vectorize", Function(ir::passes::vectorize)),
    optional("preload", Function(ir::passes::preload)),
    optional("prefetch", Function(ir::passes::prefetch)),
    optional("wide-multiply", Function(ir::passes::join_wide_multiplies)),
    optional("reductions", Module(reduce_unread_atomics)),
    required("exchanges", Module(share_exchanges)),
    // Machine code on virtual registers.
    required("select", Machine(unit::select)),
    optional("number-machine", Selected(isel::passes::number_values)),
    optional("combine", Selected(isel::passes::combine)),
    optional("hoist-machine", Selected(isel::passes::hoist_invariants)),
    required("moves", Selected(isel::passes::make_moves_real)),
    optional("uniform", Selected(isel::passes::promote_uniform)),
    optional("rematerialise", Selected(isel::passes::rematerialise)),
    optional("speculate", Selected(isel::passes::speculate)),
    optional("uniform", Selected(isel::passes::confirm_uniform)),
    optional("rematerialise", Selected(isel::passes::rematerialise_again)),
    optional("speculate", Selected(isel::passes::speculate_again)),
    optional("order", Machine(unit::order)),
    required("allocate", Machine(unit::allocate)),
    // Physical registers.
    optional("unspill", Search { applies: unspill::may_apply, run: unspill::run }),
    optional("squeeze", Search { applies: squeeze::may_apply, run: squeeze::run }),
    optional("relax", Search { applies: relax::may_apply, run: relax::run }),
    required("layout", Schedule(sched::passes::lay_out)),
    optional("reorder", Schedule(sched::passes::reorder)),
    optional("profile-moves", Schedule(sched::passes::make_moves)),
    required("scoreboards", Schedule(sched::passes::assign_scoreboards)),
    required("stalls", Schedule(sched::passes::compute_stalls)),
    optional("reuse", Schedule(sched::passes::mark_reuse)),
    required("finish", Schedule(sched::passes::emit)),
    // A kernel, linked with its callees.
    required("encode", Section(Resolved::encode)),
    required("hazards", Section(Resolved::check_hazards)),
];

fn inline(module: &mut ir::Module, options: &Options, settings: &ModuleSettings) -> Result<(), Problem> {
    ir::passes::inline(
        module,
        |function| settings.of(function),
        &sass::occupancy::hardware(options.target.machine()),
        options.relocatable,
    );
    Ok(())
}

fn expand_matrices(module: &mut ir::Module, options: &Options, _: &ModuleSettings) -> Result<(), Problem> {
    module
        .functions
        .values_mut()
        .for_each(|function| isel::expand_matrices(function, options.target.machine()));
    Ok(())
}

fn expand_routines(module: &mut ir::Module, options: &Options, _: &ModuleSettings) -> Result<(), Problem> {
    Ok(routines::expand(module, options.target.machine().sm())?)
}

fn reduce_unread_atomics(
    module: &mut ir::Module,
    options: &Options,
    _: &ModuleSettings,
) -> Result<(), Problem> {
    ir::passes::reduce_unread_atomics(module, options.relocatable);
    Ok(())
}

fn share_exchanges(module: &mut ir::Module, options: &Options, _: &ModuleSettings) -> Result<(), Problem> {
    isel::share_exchanges(module, options.target.machine(), options.relocatable);
    Ok(())
}
