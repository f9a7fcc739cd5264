//! Brings the demand on one register file down to its limit (Braun and Hack, *Register spilling and
//! live-range splitting for SSA-form programs*).
//!
//! `residency` decides which values are in registers where, and `rewrite` adds the stores and reloads
//! and restores SSA form. A spilled value has a *home*: a value of the next larger file, or a stack
//! slot. Unlike the paper, it is stored once, at its definition or at a colder place that dominates
//! its reloads, and a value that one instruction can rematerialise has no home at all.

mod advance;
mod bits;
mod distances;
mod remat;
mod residency;
mod rewrite;
mod slots;

use ir::{Block, Settings};
use sass::{File, Function, Op, Reg};

use self::remat::Rematerializable;
use self::residency::{Policy, Residency};
use crate::flow::Flow;
use crate::operands::{general_values, index};
use crate::ranges::Ranges;
use crate::{Error, Spill};

/// Leaves `flow` and `ranges` stale.
pub fn run(
    function: &mut Function,
    flow: &Flow,
    ranges: &Ranges,
    file: File,
    limit_in: &dyn Fn(Block) -> u32,
    settings: &Settings,
    spills: &mut Vec<Spill>,
) -> Result<(), Error> {
    let remat = Rematerializable::find(function, file, |_| true);
    let advances = file == File::General && settings.opt_level > 1;
    let excess = if advances { ranges.excess(file) } else { 0 };
    let limit_for_residents = |block| limit_in(block) - advance::reserve(limit_in(block), excess, settings);
    let policy = Policy {
        file,
        limit_in: &limit_for_residents,
        may_store: true,
        sheds_at_calls: file == File::General,
    };
    let residency = Residency::decide(function, flow, ranges, &remat, policy, settings);
    let homes = rewrite::run(function, flow, &residency, &remat, file)?;
    remat.remove_unused(function);
    if file == File::General && homes.contains(&true) {
        if advances {
            advance::run(function, &homes, limit_in, settings);
        }
        slots::lower(function, &homes, settings, spills);
    } else if file == File::Predicate {
        bits::pack(function, homes);
    }
    Ok(())
}

/// What rematerialisation should achieve.
pub struct Aim {
    /// The general registers to get down to, if that can be done, and how many of them to spare.
    pub limit: Option<(u32, u32)>,
    pub sheds_at_calls: bool,
}

/// Rematerialises constants where that serves the aim. Returns whether it did; if so, `flow` and `ranges`
/// are stale.
pub fn rematerialize(
    function: &mut Function,
    flow: &Flow,
    ranges: &Ranges,
    aim: Aim,
    settings: &Settings,
) -> Result<bool, Error> {
    let remat = Rematerializable::find(function, File::General, |inst| inst.op != Op::S2R);
    let least = ranges.live_counts(function, |value| !remat.has(value)).into_iter().max().unwrap_or(0);
    let crosses_call = |value: Reg| ranges.spans[index(value)].iter().any(|span| ranges.crosses_call(span));
    let sheds_at_calls =
        aim.sheds_at_calls && general_values(function).any(|value| remat.has(value) && crosses_call(value));
    let limit = aim.limit.filter(|&(limit, _)| least <= limit && least != ranges.pressure);
    if limit.is_none() && !sheds_at_calls {
        return Ok(false);
    }
    let limit = limit.map_or(u32::MAX, |(limit, slack)| limit - slack);
    let policy = Policy { file: File::General, limit_in: &|_| limit, may_store: false, sheds_at_calls };
    let residency = Residency::decide(function, flow, ranges, &remat, policy, settings);
    rewrite::run(function, flow, &residency, &remat, File::General)?;
    remat.remove_unused(function);
    Ok(true)
}
