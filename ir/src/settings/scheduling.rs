//! The choices of instruction order, block layout, scoreboards and stalls.

super::row::rows! {
    scheduling: Scheduling {
        /// The registers that a kernel is given, to fill and to spill beyond; 0 leaves that to the model.
        register_target: u32 = 0, 0..=255;
        /// The share of latency that small grids, shared memory and barriers leave exposed at any occupancy.
        unhidden_share: f32 = 0.03, 0.0..=1.0;
        /// The share of launches that are taken to be too small for registers to limit their resident warps.
        small_launch_share: f32 = 0.4, 0.0..=1.0;
        /// The resident warps of such a launch.
        small_launch_warps: u32 = 8, 1..=64;
        /// Aim at no more resident blocks than static shared memory leaves room for.
        heeds_static_shared: bool = true, false..=true;
        /// What occupancy is worth in a kernel that has a register limit or a least number of blocks.
        occupancy_worth_under_limit: f32 = 0.25, 0.0..=1.0;
        /// What it is worth in one that has dynamic shared memory, and MMAs or asynchronous copies.
        occupancy_worth_with_tiles: f32 = 0.6, 0.0..=1.0;
        /// From this many resident warps on, losing some is a small risk.
        many_warps: u32 = 32, 0..=64;
        /// The share of the modelled time that more registers must save, if many warps remain.
        gain_with_many_warps: f32 = 0.07, 0.0..=1.0;
        /// The share of the modelled time that more registers must save, if few warps remain.
        gain_with_few_warps: f32 = 0.25, 0.0..=1.0;
        /// In a loop that prefetches, the share of the waits that more registers would save and a cache hit saves as well.
        prefetch_hidden_share: f32 = 0.75, 0.0..=1.0, per_loop;
        /// The registers of the count that the order leaves to allocation, for the gaps between tuples.
        spare_registers: u32 = 0, 0..=16;
        /// A block with more live values than this is also tried in the eager base orders.
        eager_pressure: u32 = 64, 0..=255, per_loop;
        /// The percentage of them that such an order must save, unless the block would spill.
        eager_gain_percent: i32 = 20, 0..=100, per_loop;
        /// The most predicates that hoisting may make live at once.
        predicate_limit: i32 = 6, 1..=7, per_loop;
        /// On the way to a load, a predicate that cannot move up alone moves together with its only reader.
        moves_pairs: bool = true, false..=true, per_loop;
        /// The most uniform registers that hoisting may make live at once.
        uniform_limit: i32 = 52, 8..=52, per_loop;
        /// The most uniform predicates that hoisting may make live at once.
        uniform_predicate_limit: i32 = 5, 1..=5, per_loop;
        /// An instruction that leads to no slow load may take a register this many cycles before it is due.
        notice: i64 = 48, 0..=1024, per_loop;
        /// The most instructions that such an instruction moves across.
        plain_hoist_limit: u32 = 192, 0..=1024, per_loop;
        /// A move across up to this many instructions only fills stalls, and may take the last registers.
        short_move: u32 = 24, 0..=1024, per_loop;
        /// The registers that a long move leaves for short ones.
        short_move_reserve: i32 = 2, 0..=32, per_loop;
        /// A long move leaves registers for the slow loads among this many instructions to come.
        load_horizon: usize = 192, 0..=4096, per_loop;
        /// In a block with both kinds of global load and no store, the read-only ones are taken to need so many more cycles.
        read_only_head_start: u32 = 200, 0..=600, per_loop;
        /// The registers beyond the count that a loop with global accesses may use. Other values are spilled for them.
        loop_overdraft: u32 = 0, 0..=64, per_loop;
        /// The cycles that an asynchronous copy is taken to need, before a wait for it ends.
        copy_cycles: u32 = 200, 0..=2000, per_loop;
        /// MMAs may rise above a barrier to fill the stalls before it.
        mmas_rise: bool = true, false..=true, per_loop;
        /// The most stores that wait for another to the same sectors.
        waiting_stores: usize = 7, 0..=32, per_loop;
        /// The most instructions that such stores let pass.
        store_delay: usize = 256, 0..=1024, per_loop;
        /// The cycles by which the ALU or the multiplier may run ahead of the other and still be remembered.
        pipe_memory: i32 = 16, 0..=256, per_loop;
        /// The cycles of work queued for the first unit for halves before the slower second one is used.
        half_patience: u32 = 3, 1..=16, per_loop;
        /// A block that clears at least this many registers clears them in pairs.
        paired_zeros: usize = 4, 2..=1024, per_loop;
        /// The most moves on one side of a branch that run under its predicate.
        guarded_edge_limit: usize = 3, 0..=16;
        /// The most missing cycles that a branch makes up for itself, at the cost of its other side.
        shared_delay: u32 = 4, 0..=15;
        /// A warp that never pauses for long still lets another go first, after this many instructions.
        yield_period: u32 = 4, 0..=64;
        /// The most cycles for each instruction over which a source is kept in the operand cache.
        reuse_gap: u32 = 2, 0..=4;
        /// The most cycles over which a source of an MMA is kept there.
        mma_reuse_gap: u32 = 8, 0..=8;
    }
}
