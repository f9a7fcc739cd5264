//! The choices of selection, and of the passes on machine code that follow it in `isel`.

super::row::rows! {
    selection: Selection {
        /// Move loads and slow arithmetic above short branches, which takes registers.
        speculate: bool = true, false..=true;
        /// Machine code leaves a loop only while the loop needs no more general registers than this.
        hoist_pressure_limit: u32 = 64, 0..=255;
    }
}
