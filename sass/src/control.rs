//! The scheduling fields of an instruction word.

pub const SCOREBOARDS: u8 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Control {
    /// Cycles before the next instruction of this warp issues, 0 to 15.
    pub stall: u8,
    /// Prefer another warp next; bit 109 is its complement. Required with a stall above 11.
    pub yields: bool,
    /// Counted up at issue, and down when the results are written.
    pub write_scoreboard: Option<u8>,
    /// Counted up at issue, and down when the sources have been read.
    pub read_scoreboard: Option<u8>,
    /// A bit for each scoreboard that must be zero before issue.
    pub wait: u8,
}
