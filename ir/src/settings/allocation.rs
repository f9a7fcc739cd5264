//! The choices of spilling and register assignment.

super::row::rows! {
    allocation: Allocation {
        /// Compile a kernel again with fewer registers only if it has this many instructions.
        squeeze_min_instructions: usize = 150, 0..=1_000_000;
        /// The share of its expected gain that such an attempt may spend on more instructions.
        squeeze_tolerance: f32 = 0.5, 0.0..=4.0;
    }
}
