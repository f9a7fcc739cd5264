//! How a thread's registers limit the warps that one SM holds.
//!
//! A *count* is what a cubin declares: the highest register used plus 3, because the hardware takes two.

use ir::LaunchBounds;
use ir::settings::Scheduling;

use crate::{Family, Function, Inst, Op, Placement, Target};

/// The registers in a count that code cannot use.
pub const HIDDEN_REGISTERS: u32 = 2;
pub const MAX_REGISTER_COUNT: u32 = 255;
/// A lower limit is raised to this one, which the calling convention needs.
pub const MIN_REGISTER_LIMIT: u32 = 24;

/// Aligned tuples typically leave one register in so many unused.
pub const REGISTERS_PER_GAP: u32 = 40;

const WARP_SIZE: u32 = 32;
/// The time that one resident warp waits, over the time that it works. More warps divide it among them.
const LATENCY_OF_ONE_WARP: f32 = 8.0;
/// A step is steep if it changes that waiting by this share of the time.
const STEEP_STEP: f32 = 0.08;
/// The share of the time that it is worth to keep a size of block.
const LOST_BLOCK_SIZE: f32 = 0.5;
/// Live values that exceed a count by so many percent can often be brought into it with no spill.
pub const NEAR_PERCENT: u32 = 5;

/// The warps that fit on one SM when each thread has `count` registers.
pub fn resident_warps(target: Target, count: u32) -> u32 {
    let per_partition =
        target.registers_per_lane() / count.max(1).next_multiple_of(target.register_granule());
    (per_partition * target.partitions_per_sm()).min(target.max_warps_per_sm())
}

/// The largest count that lets `warps` warps be resident.
pub fn count_for_warps(target: Target, warps: u32) -> u32 {
    let share = target.registers_per_lane() / warps.div_ceil(target.partitions_per_sm()).max(1);
    (share - share % target.register_granule()).clamp(MIN_REGISTER_LIMIT, MAX_REGISTER_COUNT)
}

/// The largest count that keeps as many warps resident as `count` does, whatever the block size.
pub fn step_ceiling(target: Target, count: u32) -> u32 {
    count_for_warps(target, resident_warps(target, count))
}

/// The last count of each step of occupancy, lowest first.
pub fn steps(target: Target) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(step_ceiling(target, 1)), move |&count| {
        (count < MAX_REGISTER_COUNT).then(|| step_ceiling(target, count + 1))
    })
}

/// The blocks of `threads` threads that fit on one SM, shared memory aside.
pub fn resident_blocks(target: Target, count: u32, threads: u32) -> u32 {
    (resident_warps(target, count) / threads.div_ceil(WARP_SIZE).max(1)).min(target.max_blocks_per_sm())
}

/// The blocks of this much shared memory that one SM has room for.
pub fn blocks_by_shared_memory(target: Target, bytes: u32) -> u32 {
    let taken = (bytes.min(1 << 30) + target.shared_bytes_added_per_block())
        .next_multiple_of(target.shared_granule());
    (target.shared_kib_per_sm() << 10).checked_div(taken).unwrap_or(u32::MAX)
}

/// What one block takes of an SM.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub threads: u32,
    pub registers: u32,
    /// Static and dynamic.
    pub shared_bytes: u32,
    pub barriers: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limiter {
    BlockSize,
    SharedMemory,
    Barriers,
    Registers,
}

impl Demand {
    /// The resident blocks as the driver counts them, and the first resource that allows no more.
    pub fn blocks(self, target: Target) -> (u32, Limiter) {
        let warps = self.threads.div_ceil(WARP_SIZE).max(1);
        let by_size = target.max_blocks_per_sm().min(target.max_warps_per_sm() / warps);
        let by_shared = blocks_by_shared_memory(target, self.shared_bytes);
        let by_barriers = target.barriers_per_sm().checked_div(self.barriers).unwrap_or(u32::MAX);
        let by_registers = resident_blocks(target, self.registers, self.threads);
        (by_size, Limiter::BlockSize)
            .min((by_shared, Limiter::SharedMemory))
            .min((by_barriers, Limiter::Barriers))
            .min((by_registers, Limiter::Registers))
    }

    pub fn warps(self, target: Target) -> u32 {
        self.blocks(target).0 * self.threads.div_ceil(WARP_SIZE)
    }
}

/// The most threads that a block of the kernel has, if it says.
pub fn block_threads(bounds: &LaunchBounds) -> Option<u32> {
    let extents = bounds.required_threads.or(bounds.max_threads)?;
    Some(extents.into_iter().fold(1, u32::saturating_mul))
}

/// The largest count that the kernel's directives allow, if they set a limit. A number of blocks that
/// no count could make resident is ignored.
pub fn count_limit(target: Target, bounds: &LaunchBounds) -> Option<u32> {
    let by_threads = block_threads(bounds).map(|threads| {
        let warps = threads.div_ceil(WARP_SIZE);
        let fits = |&blocks: &u32| {
            blocks <= target.max_blocks_per_sm() && blocks.saturating_mul(warps) <= target.max_warps_per_sm()
        };
        count_for_warps(target, warps * bounds.min_blocks_per_sm.filter(fits).unwrap_or(1).max(1))
    });
    let stated = bounds.max_registers.map(|count| count.clamp(MIN_REGISTER_LIMIT, MAX_REGISTER_COUNT));
    by_threads.into_iter().chain(stated).min()
}

/// The registers of a count that hold no value: the hidden ones, the stack pointer, and the gaps between tuples.
fn overhead(count: u32) -> u32 {
    HIDDEN_REGISTERS + 1 + gap_registers(count)
}

/// The registers of a count that are left for the gaps between tuples.
pub fn gap_registers(count: u32) -> u32 {
    1 + count / REGISTERS_PER_GAP
}

/// The values that may be live at once in a function that is to have this count.
pub fn usable_registers(count: u32) -> u32 {
    count.saturating_sub(overhead(count))
}

/// The counts worth aiming at for one function: the last of each step of occupancy.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    pub target: Target,
    /// The largest count that the cubin may declare.
    pub register_limit: u32,
    /// No lower count is worth anything.
    pub least_count: u32,
    /// The threads of a block, if the kernel states them.
    pub block_threads: Option<u32>,
    /// The kernel says nothing of its blocks or its registers, so too many of those could make a launch fail.
    pub takes_any_block: bool,
    /// The blocks that static shared memory leaves room for.
    pub most_blocks: u32,
    /// What further resident warps are worth: 1, or less where a launch is unlikely to use them.
    pub worth: f32,
}

/// Whether it belongs to a pipeline of tiles, whose buffers usually limit the resident blocks.
fn works_on_tiles(inst: &Inst) -> bool {
    inst.op == Op::LDGSTS || inst.op.is(Family::BULK_COPY | Family::WARP_MMA | Family::WARPGROUP_MMA)
}

impl Steps {
    /// For a function of whose launches nothing is known.
    pub fn new(target: Target, register_limit: u32) -> Self {
        Self {
            target,
            register_limit,
            least_count: 0,
            block_threads: None,
            takes_any_block: false,
            most_blocks: u32::MAX,
            worth: 1.0,
        }
    }

    pub fn of(
        function: &Function,
        register_limit: u32,
        bounds: &LaunchBounds,
        placement: &Placement,
        settings: &Scheduling,
    ) -> Self {
        let mut steps =
            Self { block_threads: block_threads(bounds), ..Self::new(function.target, register_limit) };
        steps.takes_any_block = bounds.leave_registers_open();
        steps.least_count = settings.register_target;
        if settings.heeds_static_shared {
            steps.most_blocks = blocks_by_shared_memory(function.target, placement.static_shared_bytes);
        }
        // As for ptxas, whoever sets a limit has said how many warps are enough.
        if bounds.max_registers.is_some() || bounds.min_blocks_per_sm.is_some() {
            steps.worth = settings.occupancy_worth_under_limit;
        }
        let mut insts = function.body.blocks.values().flat_map(|data| &data.insts);
        if placement.has_dynamic_shared && insts.any(works_on_tiles) {
            steps.worth = steps.worth.min(settings.occupancy_worth_with_tiles);
        }
        steps
    }

    /// The lowest step with room for `live` values.
    pub fn first(self, live: u32) -> u32 {
        self.ceiling(live + overhead(live))
    }

    pub fn after(self, count: u32) -> Option<u32> {
        (count < self.register_limit).then(|| self.ceiling(count + 1))
    }

    pub fn before(self, count: u32) -> Option<u32> {
        std::iter::successors(Some(self.first(0)), |&step| self.after(step))
            .take_while(|&step| step < count)
            .last()
    }

    pub fn resident_warps(self, count: u32) -> u32 {
        match self.block_threads {
            Some(threads) => {
                let blocks = resident_blocks(self.target, count, threads).min(self.most_blocks);
                blocks.max(1) * threads.div_ceil(WARP_SIZE).max(1)
            }
            None => resident_warps(self.target, count),
        }
    }

    /// How many of the usual large sizes of block this count rules out, although a launch may ask for them.
    pub fn lost_block_sizes(self, count: u32) -> usize {
        let is_lost =
            |&threads: &u32| self.takes_any_block && resident_blocks(self.target, count, threads) == 0;
        ir::LARGE_BLOCKS.into_iter().filter(is_lost).count()
    }

    /// Roughly the share of the time that a kernel with this count waits for results, and more warps would save.
    /// A lost size of block counts as more of that.
    pub fn exposed_latency(self, count: u32) -> f32 {
        self.worth * LATENCY_OF_ONE_WARP / self.resident_warps(count) as f32
            + LOST_BLOCK_SIZE * self.lost_block_sizes(count) as f32
    }

    /// The step below `count`, if it has many more warps and so many `live` values might be brought into it.
    pub fn worth_reaching_from(self, count: u32, live: u32, reach_percent: u32) -> Option<u32> {
        let is_worth = |lower: u32| self.exposed_latency(count) - self.exposed_latency(lower) >= STEEP_STEP;
        self.before(count).filter(|&lower| is_worth(lower) && live <= lower + lower * reach_percent / 100)
    }

    fn ceiling(self, count: u32) -> u32 {
        let count = count.max(self.least_count);
        count_for_warps(self.target, self.resident_warps(count)).max(count).min(self.register_limit)
    }
}

/// The limits that the passes on `ir` read.
pub fn hardware(target: Target) -> ir::Hardware {
    ir::Hardware {
        max_block_threads: target.max_block_threads(),
        max_block_size: target.max_block_size(),
        max_grid_size: target.max_grid_size(),
        partitions_per_sm: target.partitions_per_sm(),
        registers_per_lane: target.registers_per_lane(),
        min_registers: MIN_REGISTER_LIMIT,
        max_registers: MAX_REGISTER_COUNT,
        gains_by_prefetch: target.gains_by_prefetch(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_of_hopper_and_turing() {
        let all = |target| steps(target).collect::<Vec<_>>();
        assert_eq!(all(Target::Sm90), [32, 40, 48, 56, 64, 72, 80, 96, 128, 168, 255]);
        assert_eq!(all(Target::Sm75), [64, 72, 80, 96, 128, 168, 255]);
    }

    #[test]
    fn launch_bounds_limit_the_count() {
        let limit = |threads, min_blocks_per_sm| {
            let bounds =
                LaunchBounds { max_threads: Some([threads, 1, 1]), min_blocks_per_sm, ..Default::default() };
            count_limit(Target::Sm90, &bounds)
        };
        assert_eq!(limit(1024, None), Some(64));
        assert_eq!(limit(384, Some(1)), Some(168));
        assert_eq!(limit(256, Some(2)), Some(128));
        assert_eq!(limit(256, Some(9)), Some(255));
    }
}
