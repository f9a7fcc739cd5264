//! What an instruction does beyond computing its results from its operands.

bitflags::bitflags! {
    /// With no flag set, an instruction may be removed, merged with its twin, and executed anywhere.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Effects: u16 {
        const READS_GLOBAL = 1 << 0;
        const READS_SHARED = 1 << 1;
        const READS_LOCAL = 1 << 2;
        const WRITES_GLOBAL = 1 << 3;
        const WRITES_SHARED = 1 << 4;
        const WRITES_LOCAL = 1 << 5;
        /// Must not run where the program would not have run it. Alone, it marks a load of memory
        /// that does not change while the kernel runs.
        const MAY_FAULT = 1 << 6;
        /// Depends on which lanes run it together, so it stays in its block.
        const CONVERGENT = 1 << 7;
        /// Never removed or merged, and keeps its order with other ordered instructions.
        const ORDERED = 1 << 8;
        /// Goes on after it has issued, until an explicit wait.
        const ASYNC = 1 << 9;
        /// Lanes elsewhere may wait for it, or for its operands, so it is never removed.
        const AWAITED = 1 << 10;

        const READS = 0b111;
        const WRITES = 0b111 << 3;
        /// No memory access crosses it.
        const FENCE = Self::READS.bits() | Self::WRITES.bits() | Self::ORDERED.bits();
    }
}

impl Effects {
    /// Whether the instruction has to stay even when nothing uses its results.
    pub fn must_run(self) -> bool {
        self.intersects(Self::WRITES.union(Self::ORDERED).union(Self::ASYNC).union(Self::AWAITED))
    }

    /// The `READS_*` flags of the spaces that these effects write.
    pub fn clobbered_reads(self) -> Self {
        Self::from_bits_truncate((self.bits() & Self::WRITES.bits()) >> 3)
    }
}
