//! The pipeline: every pass, in the order in which it runs.
//!
//! The passes on `ir` come first, then those on one function's machine code, then those on a linked section.

use ir::Settings;
use sass::occupancy::Steps;

use crate::Options;
use crate::backend::Unit;
use crate::diagnostic::Problem;
use crate::link::Resolved;
use crate::{routines, squeeze};

pub(crate) fn pipeline() -> Vec<Pass> {
    // Division by a constant must be gone before the routines come in, and their code is worth optimising.
    let (early, late) = ir::passes::PIPELINE.split_at(position_of("if-convert"));
    let on_ir = |&(name, run): &(&'static str, ir::passes::Pass)| optional(name, Run::Function(run));

    let mut passes = vec![optional("inline", Run::Module(inline))];
    passes.push(optional("matrices", Run::Module(expand_matrices)));
    passes.extend(early.iter().map(on_ir));
    passes.push(required("routines", Run::Module(expand_routines)));
    passes.extend(late.iter().map(on_ir));
    passes.extend([
        optional("reductions", Run::Module(reduce_unread_atomics)),
        required("exchanges", Run::Module(share_exchanges)),
        required("select", Run::Machine(select)),
        optional("order", Run::Machine(order)),
        required("allocate", Run::Machine(allocate)),
        optional("squeeze", Run::Machine(squeeze::run)),
        required("finish", Run::Machine(finish)),
        required("encode", Run::Section(Resolved::encode)),
        required("hazards", Run::Section(Resolved::check_hazards)),
    ]);
    passes
}

pub(crate) struct Pass {
    /// A pass that runs twice has one name, for `--skip`, `--dump-after` and `--time-passes`.
    pub name: &'static str,
    /// Left out at `-O0`, and by `--skip`.
    pub is_optional: bool,
    pub run: Run,
}

#[derive(Clone, Copy)]
pub(crate) enum Run {
    Module(fn(&mut ir::Module, &Options, &Settings) -> Result<(), Problem>),
    Function(ir::passes::Pass),
    Machine(fn(&mut Unit) -> Result<(), Problem>),
    Section(fn(&mut Resolved) -> Result<(), Problem>),
}

fn required(name: &'static str, run: Run) -> Pass {
    Pass { name, is_optional: false, run }
}

fn optional(name: &'static str, run: Run) -> Pass {
    Pass { name, is_optional: true, run }
}

fn position_of(name: &str) -> usize {
    ir::passes::PIPELINE.iter().position(|(known, _)| *known == name).expect("the pass is in the pipeline")
}

fn inline(module: &mut ir::Module, options: &Options, settings: &Settings) -> Result<(), Problem> {
    ir::passes::inline(module, settings, options.relocatable);
    Ok(())
}

fn expand_matrices(module: &mut ir::Module, options: &Options, _: &Settings) -> Result<(), Problem> {
    module
        .functions
        .values_mut()
        .for_each(|function| isel::expand_matrices(function, options.target.machine()));
    Ok(())
}

fn expand_routines(module: &mut ir::Module, options: &Options, _: &Settings) -> Result<(), Problem> {
    Ok(routines::expand(module, options.target.machine().sm())?)
}

fn reduce_unread_atomics(module: &mut ir::Module, options: &Options, _: &Settings) -> Result<(), Problem> {
    ir::passes::reduce_unread_atomics(module, options.relocatable);
    Ok(())
}

fn share_exchanges(module: &mut ir::Module, options: &Options, _: &Settings) -> Result<(), Problem> {
    isel::share_exchanges(module, options.target.machine(), options.relocatable);
    Ok(())
}

pub(crate) fn select(unit: &mut Unit) -> Result<(), Problem> {
    if let Some(source) = unit.source.take() {
        unit.spare_source = squeeze::may_apply(unit, &source).then(|| source.clone());
        let (module, placement, settings) = (unit.module, &unit.placement, unit.settings);
        let (target, register_limit) = (unit.machine.target, unit.register_limit);
        let callee_registers = &|id| match (unit.callee)(id) {
            regalloc::Callee::Known(clobbers) => clobbers[sass::File::General].count(),
            _ => 0,
        };
        let context = isel::Context { module, placement, target, settings, register_limit, callee_registers };
        unit.machine = isel::select(source, &context)?;
    }
    Ok(())
}

pub(crate) fn order(unit: &mut Unit) -> Result<(), Problem> {
    if !unit.settings.serialize {
        let steps = Steps::new(unit.machine.target, unit.register_limit, &unit.declaration.bounds);
        unit.register_aim = Some(sched::order(&mut unit.machine, steps));
    }
    Ok(())
}

pub(crate) fn allocate(unit: &mut Unit) -> Result<(), Problem> {
    let request = regalloc::Request {
        limit: unit.register_limit,
        goal: unit.register_aim.map(|aim| aim.count),
        explains: unit.explains,
        relocatable: unit.relocatable,
        keeps_convention: unit.keeps_convention,
        callee: unit.callee,
        settings: unit.settings,
    };
    let allocate = if unit.verifies { regalloc::allocate_checked } else { regalloc::allocate };
    let allocation = allocate(&mut unit.machine, &request).map_err(|error| match error {
        regalloc::Error::Unsupported(unsupported) => unsupported.into(),
        // XLA looks for the first three words.
        regalloc::Error::OutOfRegisters { pos, .. } => Problem::fatal(format!(
            "Register allocation failed with register count of {} in function '{}'",
            unit.register_limit, unit.declaration.name
        ))
        .at(pos)
        .hint(match regalloc::sufficient_limit(&unit.machine, &request) {
            Some(limit) => {
                format!("this instruction needs more registers at once; a limit of {limit} or more would do")
            }
            None => "this instruction needs more registers at once than it can have here".into(),
        }),
    })?;
    unit.allocation = Some(allocation);
    Ok(())
}

fn finish(unit: &mut Unit) -> Result<(), Problem> {
    let empty = sass::Function::new(String::new(), unit.machine.target, unit.machine.kind);
    unit.code = Some(sched::finish(std::mem::replace(&mut unit.machine, empty), unit.settings));
    Ok(())
}
