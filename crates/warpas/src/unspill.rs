//! Compiles a kernel that spills again, with more instructions repeated and fewer values kept.

use crate::diagnostic::Problem;
use crate::runner::Runner;
use crate::squeeze::shorten_lives;
use crate::unit::{Compiled, Cost, Job, Unit};

pub(crate) fn may_apply(job: &Job) -> bool {
    job.settings.opt_level > 1 && job.callee_registers.is_some()
}

pub(crate) fn run(
    runner: &Runner,
    first: &Unit,
    cost: Cost,
    source: &ir::Function,
) -> Result<Option<Compiled>, Problem> {
    let allocation = &first.job.settings.allocation;
    let spill_work = |cost: Cost| cost.stack_accesses * allocation.spill_cost as f32;
    let least_gain = cost.work * allocation.unspill_gain;
    if cost.spill_store_bytes == 0 || spill_work(cost) < least_gain {
        return Ok(None);
    }
    let mut settings = first.job.settings.clone();
    settings.selection.remat_widenings = true;
    shorten_lives(&mut settings.selection);
    let is_better =
        |second: Cost| second.work + spill_work(second) + least_gain <= cost.work + spill_work(cost);
    runner.compile(Job { settings: &settings, known_outline: first.outline, ..first.job }, source, is_better)
}
