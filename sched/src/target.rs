//! How many registers a function should use.

use sass::Target;
use sass::occupancy::{HIDDEN_REGISTERS, count_for_warps, resident_blocks, resident_warps};

/// The registers of a count that hold no value: the hidden ones and the stack pointer.
const OVERHEAD: u32 = HIDDEN_REGISTERS + 1;
const SCHEDULERS: u32 = 4;
/// Small grids, shared memory and barriers leave this much of the latency exposed at any occupancy.
const UNHIDDEN_SHARE: f32 = 0.03;

/// What bounds the registers of a function.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The largest register count that the cubin may declare.
    pub register_limit: u32,
    /// The threads of a block, if the kernel states them.
    pub block_threads: Option<u32>,
}

/// Room for the gaps that aligned tuples leave.
fn slack(count: u32) -> u32 {
    1 + count / 40
}

/// The values that may be live at once in a function that is to have this register count.
pub fn usable(count: u32) -> u32 {
    count.saturating_sub(OVERHEAD + slack(count))
}

/// What the blocks of a function cost, each weighted by how often it runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The cycles of one warp that has the machine to itself.
    pub latency: f32,
    /// The cycles of the fullest pipes, which no number of warps can hide.
    pub throughput: f32,
}

/// The register counts worth trying for a function, and what each is worth.
pub struct Steps {
    pub target: Target,
    pub budget: Budget,
}

impl Steps {
    /// The lowest step with room for `live` values.
    pub fn first(&self, live: u32) -> u32 {
        self.ceiling(live + OVERHEAD + slack(live))
    }

    pub fn after(&self, count: u32) -> Option<u32> {
        (count < self.budget.register_limit).then(|| self.ceiling(count + 1))
    }

    fn resident_warps(&self, count: u32) -> u32 {
        match self.budget.block_threads {
            Some(threads) => {
                resident_blocks(self.target, count, threads).max(1) * threads.div_ceil(32).max(1)
            }
            None => resident_warps(self.target, count),
        }
    }

    fn ceiling(&self, count: u32) -> u32 {
        count_for_warps(self.resident_warps(count)).max(count).min(self.budget.register_limit)
    }

    /// The modelled cycles for each warp: the latency is shared among the warps of a scheduler.
    pub fn time(&self, count: u32, cost: Cost) -> f32 {
        let warps = self.resident_warps(count) as f32 / SCHEDULERS as f32;
        let exposed = cost.latency * (1.0 / warps + UNHIDDEN_SHARE);
        (cost.throughput * cost.throughput + exposed * exposed).sqrt()
    }
}
