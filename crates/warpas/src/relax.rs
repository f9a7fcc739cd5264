//! Compiles a kernel again without rematerialising for occupancy, if the scheduler took those registers back.

use crate::diagnostic::Problem;
use crate::runner::Runner;
use crate::unit::{Compiled, Cost, Job, Unit};

pub(crate) fn may_apply(job: &Job) -> bool {
    job.settings.opt_level > 1
}

pub(crate) fn run(
    runner: &Runner,
    first: &Unit,
    cost: Cost,
    source: &ir::Function,
) -> Result<Option<Compiled>, Problem> {
    let count = first.register_aim.map_or(0, |aim| aim.count).max(cost.registers);
    let lower = first.step_left_by_rematerialisation().and_then(|left| first.steps().before(left));
    if lower.is_none_or(|lower| count <= lower) {
        return Ok(None);
    }
    let mut settings = first.job.settings.clone();
    settings.selection.remat_occupancy_worth = 0.0;
    // The registers that it freed may have served the scheduler, so the model decides.
    let time_limit = Some(cost.time * settings.allocation.relax_tolerance);
    let spills_no_more = |second: Cost| second.spill_store_bytes <= cost.spill_store_bytes;
    runner.compile(Job { settings: &settings, time_limit, ..first.job }, source, spills_no_more)
}
