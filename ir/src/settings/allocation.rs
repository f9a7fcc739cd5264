//! The choices of spilling and register assignment.

super::row::rows! {
    allocation: Allocation {
        /// Compile a kernel again for more warps only if it has this many instructions.
        squeeze_min_instructions: usize = 150, 0..=1_000_000;
        /// The share of its expected gain that such an attempt may spend on more instructions.
        squeeze_tolerance: f32 = 0.5, 0.0..=4.0;
        /// The overdraft of the loops of such a kernel.
        squeeze_overdraft: u32 = 12, 0..=64;
        /// The spare registers of a kernel that would lose a size of block only for the gaps between its tuples.
        squeeze_spare_registers: u32 = 3, 0..=16;
        /// By how many percent the live values may exceed its registers, in a kernel that is starved of warps.
        squeeze_reach_percent: u32 = 50, 0..=200;
        /// The same, in a kernel that would lose a size of block.
        squeeze_block_reach_percent: u32 = 20, 0..=200;
        /// The multiple of its modelled time that such a kernel may take, if it spills, has MMAs, or has more values than registers.
        squeeze_block_slowdown: f32 = 1.15, 1.0..=100.0;
        /// The most bytes that such a kernel spills to keep it.
        squeeze_block_spill_bytes: u32 = 32, 0..=4096;
        /// The share of its work that compiling a kernel again must save, with its spills.
        unspill_gain: f32 = 0.02, 0.0..=4.0;
        /// Code without needless rematerialisation is kept if its modelled time is at most this multiple.
        relax_tolerance: f32 = 1.0, 0.0..=4.0;
        /// A function that exceeds its registers by more is not even tried without slack.
        small_excess: u32 = 8, 0..=255;
        /// An access to the stack costs as much as this many copies.
        spill_cost: u64 = 4, 0..=64;
        /// How readily a rematerialisable value is evicted, where one that has yet to be stored counts 2.
        remat_preference: u64 = 32, 4..=1024;
        /// What coalescing reckons for a copy, in quarter cycles of bank conflicts.
        copy_cost: i64 = 40, 1..=1000;
        /// For how many instructions a copy into a tuple is kept for another reader.
        copy_reach: u32 = 32, 0..=256;
        /// Across how many instructions a constant in a tuple is kept alive for the next such tuple.
        constant_reach: usize = 48, 0..=1024;
        /// A step of occupancy is worth one copy for this many instructions.
        instructions_per_copy: u64 = 40, 1..=1000;
        /// A function that has to save callee-saved registers takes others instead, up to this count.
        count_before_saving: u32 = 64, 0..=255;
        /// The most registers beyond the tightest packing that go to avoiding false dependences.
        spread: u32 = 24, 0..=64;
        /// For how many instructions a register is left alone after a reader that takes its sources late.
        late_read_rest: u8 = 24, 0..=128, per_loop;
        /// For how many instructions a register is left alone after an MMA has read it.
        mma_read_rest: u8 = 3, 0..=128, per_loop;
        /// Across how many instructions a reload moves up before assignment, where registers are free.
        reload_advance: usize = 96, 0..=1024, per_loop;
        /// How many registers that leaves for the gaps between tuples.
        reload_spare_registers: u32 = 1, 0..=255, per_loop;
        /// The most that spilling reserves for reloads in flight, in percent of the registers.
        reload_reserve_percent: u32 = 3, 0..=15;
        /// It reserves one register for this many values that do not fit.
        spills_per_reserved_register: u32 = 4, 1..=255;
        /// For how many instructions before a reload its register is left alone, so that it can move up.
        reload_lead: u8 = 24, 0..=128, per_loop;
        /// For how many instructions a predicate or a uniform register is left alone after any reader.
        small_file_rest: u8 = 6, 0..=128;
        /// The wrong bank is as bad as a register that is reused this many instructions too soon.
        bank_penalty: u32 = 8, 0..=64;
        /// What moving a value out of the way of a tuple costs, where a copy into the tuple counts 2.
        repair_eviction_cost: u32 = 3, 1..=64;
        /// What a register beyond the step of occupancy costs, in the same unit.
        repair_growth_cost: u32 = 8, 1..=64;
        /// Up to this many of an edge's copies go before the branch, even if the other way is as likely.
        copies_before_branch: usize = 6, 0..=64;
    }
}
