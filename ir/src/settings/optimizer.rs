//! The choices of the passes on `ir`.

super::row::rows! {
    optimizer: Optimizer {
        /// A function of so few instructions is inlined however often it is called.
        inline_small_size: usize = 60, 0..=1000;
        /// The most instructions that all the copies of one function, but the first, may add to a caller.
        inline_growth_limit: usize = 300, 0..=20_000;
        /// The same for unoptimised input, whose compiler has not inlined what it thought worth it.
        inline_unoptimised_growth_limit: usize = 4000, 0..=20_000;
        /// A function is unoptimised if it had stack slots, and simplifies to less than so many thirds.
        inline_unoptimised_thirds: usize = 2, 0..=3;

        /// So many bounds checks of one index against one bound share a subtraction.
        shared_bounds_checks: u32 = 4, 2..=1000;

        /// The most elements of a local array that stays in registers though its index varies.
        indexed_elements_limit: u32 = 16, 0..=32;
        /// The most selects that may replace the accesses of such an array.
        indexed_selects_limit: u32 = 640, 0..=10_000;
        /// How many times a select in a short loop counts.
        indexed_loop_weight: u32 = 80, 1..=1000;
        /// A loop is short if it has fewer instructions than this for each select of an access.
        indexed_short_loop: u32 = 16, 0..=1000;

        /// The most machine instructions in the test of a loop that is rotated, which copies them.
        rotation_limit: u32 = 12, 0..=256, per_loop;
        /// The most machine instructions that a loop with a constant trip count may be unrolled to.
        full_unroll_limit: u32 = 640, 0..=4096, per_loop;
        /// How many times that limit grows if unrolling may put a local array in registers.
        full_unroll_array_bonus: u32 = 8, 1..=16, per_loop;
        /// The same for a loop that is crowded with loads of constants, which may then become operands.
        full_unroll_constant_bonus: u32 = 4, 1..=16, per_loop;
        /// The most trips of a loop that is unrolled fully.
        full_unroll_trips: u32 = 256, 1..=1024, per_loop;
        /// The most machine instructions in the body of a partly unrolled loop.
        partial_unroll_limit: u32 = 240, 0..=4096, per_loop;
        /// What that limit is divided by if no load from global memory can pass an earlier iteration.
        partial_unroll_divisor: u32 = 2, 1..=16, per_loop;
        /// The usual number of copies in a partly unrolled loop; below 2, such a loop stays rolled.
        partial_unroll_factor: u32 = 4, 1..=16, per_loop;
        /// The same for a loop with such loads, if the copies take only half the limit.
        partial_unroll_short_factor: u32 = 8, 1..=16, per_loop;
        /// The same for a loop with an MMA, if it is too long for the usual number.
        partial_unroll_mma_factor: u32 = 2, 1..=16, per_loop;
        /// An unrolled loop is taken to run seldom if its index advanced by this much, and its trips differ between threads.
        partial_unroll_stride_limit: u32 = 512, 1..=1 << 24, per_loop;
        /// Loads that advance by at most so many bytes in an iteration are taken to hit the cache.
        partial_unroll_cached_step: u32 = 32, 0..=1024, per_loop;
        /// A loop whose trip count is known is weighed as running at most so often.
        trips_limit: u8 = 32, 1..=255, per_loop;
        /// A loop is partly unrolled only if it needs less than this percentage of the registers.
        partial_unroll_pressure_percent: u32 = 75, 0..=100, per_loop;
        /// A loop's loads start an iteration early if so many machine instructions follow their last readers.
        preload_least_work: u32 = 64, 1..=100_000, per_loop;
        /// The loop must then need less than this percentage of the registers.
        preload_pressure_percent: u32 = 90, 0..=100, per_loop;
        /// A kernel prefetches for later blocks only if its global loads add up to at most so many bytes.
        prefetch_byte_limit: u32 = 12, 0..=1024;
        /// It must also have at most so many instructions.
        prefetch_kernel_limit: usize = 100, 0..=500;
        /// The most machine instructions that the addresses and guards of those prefetches may take.
        prefetch_cost_limit: u32 = 12, 0..=256;
        /// How many threads later the block is.
        prefetch_distance: u32 = 1 << 18, 1024..=1 << 24;
        /// A loop prefetches for its next iteration only if one loads at most so many bytes.
        prefetch_loop_bytes: u32 = 32, 0..=1024, per_loop;
        /// They must also take at most so many prefetches.
        prefetch_loop_lines: usize = 4, 0..=64, per_loop;
        /// Beside those, the most lines of which a whole warp reads the same bytes.
        prefetch_loop_scalars: usize = 4, 0..=64, per_loop;
        /// An iteration must also have at most so many machine instructions; a longer one hides its loads.
        prefetch_loop_limit: u32 = 256, 0..=100_000, per_loop;
        /// The limit on bytes for a loop whose loads have to wait for its stores.
        prefetch_serial_bytes: u32 = 128, 0..=1024, per_loop;
        /// The limit on prefetches for such a loop.
        prefetch_serial_lines: usize = 16, 0..=64, per_loop;
        /// A load fetches the whole line of the L2 cache where its warp reads only a part.
        fetches_lines: bool = true, false..=true;

        /// A block is copied for an edge that decides its branch if it has fewer machine instructions than this.
        threading_limit: u32 = 6, 0..=64, per_loop;
        /// The most machine instructions that may run needlessly to avoid a branch.
        if_conversion_limit: u32 = 16, 0..=256, per_loop;
        /// That limit as a percentage, for arms whose loads can then overlap.
        if_conversion_load_percent: u32 = 200, 0..=800, per_loop;
        /// The same if the condition waits for a load too, and another follows, so that two latencies are saved.
        if_conversion_chain_percent: u32 = 275, 0..=1600, per_loop;
        /// That limit as a percentage, for joining two branches into one.
        if_conversion_join_percent: u32 = 50, 0..=800, per_loop;
        /// The waste under a uniform branch, as a percentage of both arms.
        if_conversion_uniform_percent: u32 = 150, 0..=800, per_loop;
        /// The same under a branch that seldom diverges.
        if_conversion_coherent_percent: u32 = 200, 0..=800, per_loop;
        /// An arm with so many accesses to shared or global memory keeps its branch, if whole warps skip it to reach a barrier.
        if_conversion_step_accesses: u32 = 3, 1..=1000, per_loop;
        /// The most machine instructions that are predicated where a branch could exit at once.
        if_conversion_exit_limit: u32 = 2, 0..=256, per_loop;

        /// The percentage of the registers that hoisting leaves to scheduling and to selection's temporaries.
        hoist_reserve_percent: u32 = 25, 0..=100;
        /// The most registers that it leaves them.
        hoist_reserve_limit: u32 = 16, 0..=255;
        /// So many shuffles leave a loop whatever its pressure: they are slow, and often feed a uniform register.
        hoist_sure_shuffles: u32 = 2, 0..=64;
        /// So many instructions leave a loop from under one condition, half as many from under two, and so on.
        hoist_speculation_limit: u32 = 4, 0..=1000;

        /// How many loaded or stored values are remembered, to replace later loads.
        forward_window: usize = 24, 1..=256;
        /// How many instructions an access may move past to join a vector, which bounds the registers that costs.
        vectorize_distance: usize = 400, 0..=10_000;
    }
}
