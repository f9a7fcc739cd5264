//! How many registers a function should use.

use sass::Target;
use sass::occupancy::{HIDDEN_REGISTERS, count_for_warps, resident_blocks, step_ceiling};

/// The registers of a count that hold no value: the hidden ones and the stack pointer.
const OVERHEAD: u32 = HIDDEN_REGISTERS + 1;

/// What bounds the registers of a function.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The largest register count that the cubin may declare.
    pub register_limit: u32,
    /// The threads of a block, if the kernel states them.
    pub block_threads: Option<u32>,
}

/// Live general registers at the fullest point.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// In the order that needs the fewest.
    pub least: u32,
    /// With every load issued as early as it could usefully be.
    pub eager: u32,
}

/// Room for the gaps that aligned tuples leave.
fn slack(count: u32) -> u32 {
    1 + count / 40
}

/// The values that may be live at once in a function that is to have this register count.
pub fn usable(count: u32) -> u32 {
    count.saturating_sub(OVERHEAD + slack(count))
}

/// The last count of the step of occupancy that holds the least demand and a fair share of the loads.
pub fn choose(target: Target, budget: Budget, demand: Demand) -> u32 {
    let for_loads = (demand.eager - demand.least).min(demand.least / 4 + 4);
    let live = demand.least + for_loads;
    let count = live + OVERHEAD + slack(live);
    let by_blocks = budget.block_threads.map_or(0, |threads| {
        count_for_warps(resident_blocks(target, count, threads).max(1) * threads.div_ceil(32))
    });
    step_ceiling(target, count).max(by_blocks).min(budget.register_limit)
}
