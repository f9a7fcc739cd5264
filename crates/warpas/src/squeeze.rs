//! Compiles a kernel again with fewer registers, where a few of them cost a large share of the resident warps.

use sass::occupancy::{NEAR_PERCENT, usable_registers};
use sass::{Family, Op};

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
    let may_spill = is_starved(first, cost);
    // A spill of a value that lies idle costs less than a load that waits for a register.
    if may_spill {
        settings.scheduling.loop_overdraft = settings.allocation.squeeze_overdraft;
    }
    let most_work = cost.work * (1.0 + gain * settings.allocation.squeeze_tolerance);
    let is_better = |second: Cost| match second.spill_store_bytes {
        0 => second.work < most_work,
        _ => {
            let spills =
                (second.stack_accesses - cost.stack_accesses) * settings.allocation.spill_cost as f32;
            may_spill && second.work + spills < most_work
        }
    };
    runner.compile(Job { settings: &settings, register_limit, ..first.job }, source, is_better)
}

fn holds(unit: &Unit, is_kind: impl Fn(Op) -> bool) -> bool {
    unit.machine.body.blocks.values().flat_map(|data| &data.insts).any(|inst| is_kind(inst.op))
}

/// Whether it has so few warps that more are worth some spills. Warps that share tiles hide latency with their
/// registers instead, and would lose far more than they gain.
fn is_starved(unit: &Unit, cost: Cost) -> bool {
    unit.steps().resident_warps(cost.registers) <= unit.job.target.starved_warps()
        && !holds(unit, |op| op == Op::BAR || op.is(Family::WARP_MMA))
}

/// The count to try, and the share of the time that it should save.
fn lower_step(unit: &Unit, cost: Cost) -> Option<(u32, f32)> {
    let (aim, steps) = (unit.register_aim?, unit.steps());
    let reach = if is_starved(unit, cost) {
        unit.job.settings.allocation.squeeze_reach_percent
    } else {
        NEAR_PERCENT
    };
    let lower = steps.worth_reaching_from(cost.registers, aim.live_values, reach)?;
    let gain = steps.exposed_latency(cost.registers) - steps.exposed_latency(lower);
    let was_declined = aim.count > lower && aim.live_values <= usable_registers(lower);
    let is_in_reach = unit.job.callee_registers? <= lower && cost.spill_store_bytes == 0;
    // The buffers of a pipeline usually limit the resident blocks, and warpgroups have fixed needs.
    let is_limited_by_registers = || {
        (lower >= aim.count || !holds(unit, |op| matches!(op, Op::LDGSTS | Op::UTMALDG)))
            && !holds(unit, |op| matches!(op, Op::WARPGROUP_ARRIVE | Op::USETMAXREG))
    };
    (is_in_reach && !was_declined && is_limited_by_registers()).then_some((lower, gain))
}
