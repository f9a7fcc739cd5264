//! Compiles a kernel again with fewer registers, where a few of them cost a large share of the resident warps.

use sass::occupancy::usable_registers;
use sass::{Inst, Op};

use crate::diagnostic::Problem;
use crate::runner::Runner;
use crate::unit::{Compiled, Cost, Job, Unit};

pub(crate) fn may_apply(job: &Job, source: &ir::Function) -> bool {
    job.settings.opt_level > 1
        && job.callee_registers.is_some()
        && source.body.inst_count() >= job.settings.allocation.squeeze_min_instructions
}

pub(crate) fn run(
    runner: &Runner,
    first: &Unit,
    cost: Cost,
    source: &ir::Function,
) -> Result<Option<Compiled>, Problem> {
    let Some((register_limit, gain)) = lower_step(first, cost) else { return Ok(None) };
    let mut settings = first.job.settings.clone();
    settings.selection.speculate = false;
    let most_work = cost.work * (1.0 + gain * settings.allocation.squeeze_tolerance);
    let is_better = |second: Cost| second.spill_store_bytes == 0 && second.work < most_work;
    match runner.compile(Job { settings: &settings, register_limit, ..first.job }, source, is_better) {
        // The lower limit is not the user's, so failing to meet it is no error.
        Err(problem) if !problem.is_internal() => Ok(None),
        outcome => outcome,
    }
}

/// The count to try, and the share of the time that it should save.
fn lower_step(unit: &Unit, cost: Cost) -> Option<(u32, f32)> {
    let (aim, steps) = (unit.register_aim?, unit.steps());
    let lower = steps.worth_reaching_from(cost.registers, aim.live_values)?;
    let gain = steps.exposed_latency(cost.registers) - steps.exposed_latency(lower);
    let was_declined = aim.count > lower && aim.live_values <= usable_registers(lower);
    let is_in_reach = unit.job.callee_registers? <= lower && cost.spill_store_bytes == 0;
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
