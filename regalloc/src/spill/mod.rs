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
use sass::{File, Function};

use self::recipes::Recipes;
use self::residency::Residency;
use crate::flow::Flow;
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
    let recipes = Recipes::find(function, file);
    let residency = Residency::decide(function, flow, ranges, &recipes, file, limit_in);
    let homes = rewrite::run(function, flow, &residency, &recipes, file)?;
    recipes.remove_unused(function);
    if file == File::General && homes.contains(&true) {
        slots::lower(function, &homes, spills);
    }
    Ok(())
}
