//! The choices of the passes on `ir`.

super::row::rows! {
    optimizer: Optimizer {
        /// The most machine instructions that may run needlessly to avoid a branch.
        if_conversion_limit: u32 = 16, 0..=256;
        /// The most machine instructions that a loop with a constant trip count may be unrolled to.
        full_unroll_limit: u32 = 640, 0..=8192;
        /// The most machine instructions in the body of a partly unrolled loop.
        partial_unroll_limit: u32 = 240, 0..=4096;
    }
}
