//! The choices of selection, and of the passes on machine code that follow it in `isel`.

super::row::rows! {
    selection: Selection {
        /// Move loads and slow arithmetic above short branches, which takes registers.
        speculate: bool = true, false..=true;
        /// Machine code leaves a loop only while the loop needs no more general registers than this.
        hoist_pressure_limit: u32 = 64, 0..=255;
        /// The most cache policies that a kernel keeps, each in two uniform registers. Others are dropped.
        cache_policy_limit: usize = 4, 0..=4;
        /// For how many instructions a predicate may be kept, so that a guard can replace a selection.
        guard_distance: usize = 4, 0..=64;
        /// Over how many instructions a minimum or maximum takes in a sum, or another of its kind.
        extreme_distance: usize = 8, 0..=1000;

        /// Move values that all lanes share to the uniform registers.
        uniform: bool = true, false..=true;
        /// Values are promoted for speed only if no more uniform registers than this are then live.
        uniform_pressure_limit: u32 = 40, 0..=40;
        /// A block needs so many loads of constants before those at uniform addresses all become `ULDC`.
        uniform_load_count: usize = 3, 1..=1000;
        /// It also needs more than one such load for every so many instructions.
        uniform_load_spacing: usize = 4, 0..=1000;
        /// How many recent constants uniform instructions share, instead of loading them again.
        uniform_shared_constants: usize = 6, 0..=6;
        /// The constants of loops stay in uniform registers while no more of those than this are live.
        uniform_constant_pressure_limit: u32 = 38, 0..=38;
        /// Among those constants, a use in a loop counts as 2 to this power uses outside it.
        uniform_constant_loop_weight: u32 = 3, 0..=4;

        /// The predicates that rematerialisation frees in a loop with many loads or comparisons, so that they can overlap.
        remat_predicate_reserve: u32 = 2, 0..=4;
        /// So many global loads in a block are many.
        remat_many_loads: usize = 8, 1..=1000;
        /// Values that lie idle through a loop are made again after it, if one of its blocks has so many global loads.
        remat_idle_loads: usize = 4, 1..=100_000;
        /// Beyond the two lowest steps of occupancy, that is done only with at most so many resident warps.
        remat_idle_warp_limit: u32 = 16, 0..=64;
        /// So many comparisons are many, if they are a third of their block.
        remat_many_comparisons: usize = 24, 1..=1000;
        /// The most instructions that rematerialising one value may add to a block.
        remat_instruction_limit: usize = 6, 0..=16;
        /// An operand is kept live for rematerialisation from this many shares on: 2 for a result, 3 for a pair.
        remat_sharing_threshold: u8 = 6, 1..=255;
        /// Keep pairs of 16-bit values packed, and widen them again for later readers.
        remat_widenings: bool = false, false..=true;
        /// Within a block, a value is rematerialised after this many instructions without a use.
        remat_idle_distance: u32 = 48, 1..=1024;
        /// The most uniform registers that may be live, with those that rematerialisation keeps.
        remat_uniform_pressure_limit: u32 = 32, 0..=32;
        /// The share of what more resident warps should save that rematerialisation may spend on them.
        remat_occupancy_worth: f32 = 0.75, 0.0..=4.0;
        /// The cycles of a global access, against which rematerialisation weighs one added instruction.
        remat_global_access_cycles: f32 = 16.0, 1.0..=256.0;
        /// Likewise for any other instruction with effects.
        remat_effect_cycles: f32 = 4.0, 1.0..=256.0;

        /// With more resident warps than this, only loads are hoisted speculatively, and no arithmetic.
        speculation_warp_limit: u32 = 24, 0..=64;
        /// The most branches that an instruction is hoisted above.
        speculation_depth: usize = 8, 0..=32;
        /// The registers that speculation leaves free for the scheduler.
        speculation_reserve: u32 = 3, 0..=64;
        /// It may take this many registers for loads that read on in the sectors of earlier ones.
        speculation_sector_count: u32 = 56, 0..=255;
        /// The further ones that it leaves above a call, where the callee's registers cause gaps.
        speculation_call_reserve: u32 = 8, 0..=64;
    }
}
