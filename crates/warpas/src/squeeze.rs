//! Compiles a kernel again with fewer registers, where a few of them cost a large share of the resident warps.

use ir::ssa::{Cfg, Dominators, Loops};
use sass::occupancy::{Steps, usable_registers};
use sass::{Function, Inst, Op};

use crate::backend::Unit;
use crate::diagnostic::Problem;
use crate::passes;

/// Whether selection should leave the source for a second attempt.
pub(crate) fn may_apply(unit: &Unit, source: &ir::Function) -> bool {
    unit.settings.opt_level > 1
        && unit.callee_registers.is_some()
        && source.body.inst_count() >= unit.settings.allocation.squeeze_min_instructions
}

pub(crate) fn run(unit: &mut Unit) -> Result<(), Problem> {
    let source = unit.spare_source.take();
    let Some((register_limit, gain)) = lower_step(unit).filter(|_| source.is_some()) else { return Ok(()) };
    let mut settings = unit.settings.clone();
    settings.selection.speculate = false;
    let mut second = Unit {
        settings: &settings,
        source,
        register_limit,
        placement: unit.placement.clone(),
        machine: Function::new(String::new(), unit.machine.target, unit.machine.kind),
        spare_source: None,
        callee_registers: None,
        allocation: None,
        code: None,
        ..*unit
    };
    // The lower limit is not the user's, so failing to meet it is no error.
    let fits = [passes::select, passes::order, passes::allocate].iter().all(|pass| pass(&mut second).is_ok());
    let spills = second.allocation.as_ref().is_none_or(|allocation| allocation.spill_store_bytes > 0);
    if fits
        && !spills
        && work(&second.machine)
            < work(&unit.machine) * (1.0 + gain * unit.settings.allocation.squeeze_tolerance)
    {
        (unit.machine, unit.allocation) = (second.machine, second.allocation);
    }
    Ok(())
}

/// The count to try, and the share of the time that it should save.
fn lower_step(unit: &Unit) -> Option<(u32, f32)> {
    let (aim, allocation) = (unit.register_aim?, unit.allocation.as_ref()?);
    let steps = Steps::new(unit.machine.target, unit.register_limit, &unit.declaration.bounds);
    let lower = steps.worth_reaching_from(allocation.register_count, aim.live_values)?;
    let gain = steps.exposed_latency(allocation.register_count) - steps.exposed_latency(lower);
    let was_declined = aim.count > lower && aim.live_values <= usable_registers(lower);
    let is_in_reach = unit.callee_registers? <= lower && allocation.spill_store_bytes == 0;
    let holds = |is_kind: fn(&Inst) -> bool| {
        unit.machine.body.blocks.values().flat_map(|data| &data.insts).any(is_kind)
    };
    // The buffers of a pipeline usually limit the resident blocks, and warpgroups have fixed needs.
    let is_limited_by_registers = || {
        (lower >= aim.count || !holds(|inst| matches!(inst.op, Op::LDGSTS | Op::UTMALDG)))
            && !holds(|inst| matches!(inst.op, Op::WARPGROUP_ARRIVE | Op::USETMAXREG))
    };
    (is_in_reach && !was_declined && is_limited_by_registers()).then_some((lower, gain))
}

/// The instructions, each weighted by how often it is assumed to run.
fn work(function: &Function) -> f32 {
    let cfg = Cfg::new(&function.body);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let of_block =
        |&block: &ir::Block| function.frequency(&loops, block) * function.body[block].insts.len() as f32;
    cfg.order().iter().map(of_block).sum()
}
