//! Brings the demand on one register file down to its limit (Braun and Hack, *Register spilling and
//! live-range splitting for SSA-form programs*).
//!
//! `residency` decides which values are in registers where, and `rewrite` adds the stores and reloads
//! and restores SSA form. A spilled value has a *home*: a value of the next larger file, or a stack
//! slot. Unlike the paper, it is stored once, at its definition or at a colder place that dominates
//! its reloads, and a value that one instruction can make again has no home at all.

mod distances;
mod recipes;
mod residency;
mod rewrite;
mod slots;

use ir::Block;
use sass::{File, Function, Op};

use self::recipes::Recipes;
use self::residency::{Policy, Residency};
use crate::flow::Flow;
use crate::operands::index;
use crate::ranges::Ranges;
use crate::{Error, Spill};

/// Leaves `flow` and `ranges` stale.
pub fn run(
    function: &mut Function,
    flow: &Flow,
    ranges: &Ranges,
    file: File,
    limit_in: &dyn Fn(Block) -> u32,
    spills: &mut Vec<Spill>,
) -> Result<(), Error> {
    let recipes = Recipes::find(function, file, |_| true);
    let policy = Policy { file, limit_in, may_store: true };
    let residency = Residency::decide(function, flow, ranges, &recipes, policy);
    let homes = rewrite::run(function, flow, &residency, &recipes, file)?;
    recipes.remove_unused(function);
    if file == File::General && homes.contains(&true) {
        slots::lower(function, &homes, spills);
    }
    Ok(())
}

/// Makes constants again where that brings the general registers in use down to `limit`, with `slack`
/// to spare if it can. Returns whether it did; if so, `flow` and `ranges` are stale.
pub fn rematerialize(
    function: &mut Function,
    flow: &Flow,
    ranges: &Ranges,
    limit: u32,
    slack: u32,
) -> Result<bool, Error> {
    let recipes = Recipes::find(function, File::General, |inst| inst.op != Op::S2R);
    let mut changes = vec![0i32; ranges.point_count as usize + 1];
    for data in function.body.blocks.values() {
        for &value in data.params.iter().chain(data.insts.iter().flat_map(|inst| inst.defs())) {
            if value.is_virtual() && value.file() == File::General && !recipes.has(value) {
                for span in &ranges.spans[index(value)] {
                    changes[span.start as usize] += 1;
                    changes[span.end as usize] -= 1;
                }
            }
        }
    }
    let (_, least) =
        changes.iter().fold((0, 0), |(live, most), change| (live + change, most.max(live + change)));
    if least as u32 > limit || least as u32 == ranges.pressure {
        return Ok(false);
    }
    let policy = Policy { file: File::General, limit_in: &|_| limit - slack, may_store: false };
    let residency = Residency::decide(function, flow, ranges, &recipes, policy);
    rewrite::run(function, flow, &residency, &recipes, File::General)?;
    recipes.remove_unused(function);
    Ok(true)
}
