//! Compiles a kernel again with fewer registers, where a few of them cost a large share of the resident warps,
//! or rule out a size of block.

use sass::occupancy::{NEAR_PERCENT, usable_registers};
use sass::{Family, Op};

use crate::diagnostic::Problem;
use crate::runner::Runner;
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
    let for_blocks = step_for_blocks(first, cost);
    let for_warps = step_for_warps(first, cost, source).filter(|&limit| Some(limit) != for_blocks);
    let is_in_reach = |&limit: &u32| {
        cost.spill_store_bytes == 0 && first.job.callee_registers.is_some_and(|count| count <= limit)
    };
    let mut limits = for_blocks.into_iter().chain(for_warps).filter(is_in_reach);
    limits.find_map(|limit| attempt(runner, first, cost, source, limit).transpose()).transpose()
}

/// What the lower count does for the sizes of block.
#[derive(Clone, Copy, PartialEq)]
enum Block {
    Unchanged,
    /// It allows a larger one. The order fitted it, but its tuples did not.
    Overshot,
    /// It allows a larger one, and holds the live values.
    Near,
    /// It allows a larger one. But ptxas may well need more registers too, or warps share tiles and seldom come in
    /// the largest blocks.
    Far,
}

fn block_at(unit: &Unit, cost: Cost, aim: sched::Aim, register_limit: u32) -> Block {
    let steps = unit.steps();
    if steps.lost_block_sizes(register_limit) >= steps.lost_block_sizes(cost.registers) {
        Block::Unchanged
    } else if aim.count <= register_limit {
        Block::Overshot
    } else if aim.live_values <= register_limit && !holds(unit, |op| op.is(Family::WARP_MMA)) {
        Block::Near
    } else {
        Block::Far
    }
}

fn attempt(
    runner: &Runner,
    first: &Unit,
    cost: Cost,
    source: &ir::Function,
    register_limit: u32,
) -> Result<Option<Compiled>, Problem> {
    let (steps, Some(aim)) = (first.steps(), first.register_aim) else { return Ok(None) };
    let (block, is_starved) = (block_at(first, cost, aim, register_limit), is_starved(first, cost));
    let mut settings = first.job.settings.clone();
    settings.selection.speculate = false;
    // A spill of a value that lies idle costs less than a load that waits for a register.
    if is_starved {
        settings.scheduling.loop_overdraft = settings.allocation.squeeze_overdraft;
    }
    match block {
        Block::Unchanged => {}
        Block::Overshot => settings.scheduling.spare_registers = settings.allocation.squeeze_spare_registers,
        Block::Near | Block::Far => shorten_lives(&mut settings.selection),
    }
    let allocation = &settings.allocation;
    let as_fast = cost.time * allocation.squeeze_block_slowdown;
    let time_limit = (block == Block::Far && !is_starved).then_some(as_fast);
    let gain = steps.exposed_latency(cost.registers) - steps.exposed_latency(register_limit);
    let most_work = cost.work * (1.0 + gain * allocation.squeeze_tolerance);
    let is_better = |second: Cost| {
        if second.spill_store_bytes == 0 {
            return second.work < most_work;
        }
        let is_few = second.spill_store_bytes <= allocation.squeeze_block_spill_bytes;
        let keeps_block_cheaply = block == Block::Overshot || block == Block::Near && second.time <= as_fast;
        let spills = (second.stack_accesses - cost.stack_accesses) * allocation.spill_cost as f32;
        (is_starved || is_few && keeps_block_cheaply) && second.work + spills < most_work
    };
    runner.compile(Job { settings: &settings, register_limit, time_limit, ..first.job }, source, is_better)
}

/// Hoists nothing that takes a register, and rematerialises sooner and from farther back.
pub(crate) fn shorten_lives(settings: &mut ir::settings::Selection) {
    settings.hoist_pressure_limit = 0;
    settings.remat_idle_distance /= 2;
    settings.remat_instruction_limit *= 2;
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

/// The count that would allow a larger block, if it is in reach.
fn step_for_blocks(unit: &Unit, cost: Cost) -> Option<u32> {
    let (aim, steps) = (unit.register_aim?, unit.steps());
    let lost = Some(steps.lost_block_sizes(cost.registers)).filter(|&lost| lost > 0)?;
    let lower = std::iter::successors(steps.before(cost.registers), |&count| steps.before(count))
        .find(|&count| steps.lost_block_sizes(count) < lost)?;
    let reach = unit.job.settings.allocation.squeeze_block_reach_percent;
    (aim.live_values <= lower + lower * reach / 100).then_some(lower)
}

/// The count that would give many more warps, if it is in reach.
fn step_for_warps(unit: &Unit, cost: Cost, source: &ir::Function) -> Option<u32> {
    let (aim, settings) = (unit.register_aim?, &unit.job.settings.allocation);
    if source.body.inst_count() < settings.squeeze_min_instructions {
        return None;
    }
    let reach = if is_starved(unit, cost) { settings.squeeze_reach_percent } else { NEAR_PERCENT };
    let lower = unit.steps().worth_reaching_from(cost.registers, aim.live_values, reach)?;
    let was_declined = aim.count > lower && aim.live_values <= usable_registers(lower);
    // The buffers of a pipeline usually limit the resident blocks, and warpgroups have fixed needs.
    let is_limited_by_registers = || {
        (lower >= aim.count || !holds(unit, |op| matches!(op, Op::LDGSTS | Op::UTMALDG)))
            && !holds(unit, |op| matches!(op, Op::WARPGROUP_ARRIVE | Op::USETMAXREG))
    };
    (!was_declined && is_limited_by_registers()).then_some(lower)
}
