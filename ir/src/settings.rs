//! Every choice that a heuristic makes, in one value, so that a search can try several.

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// 0 to 3, as on the command line.
    pub opt_level: u8,
    /// Fuse a multiplication and an addition that name no rounding mode.
    pub contract: bool,
    /// Read f64 constants from a constant bank, instead of building them in registers.
    pub bank_literals: bool,
    /// Keep the written order, and finish each instruction before the next one issues.
    pub serialize: bool,
    /// Move loads and slow arithmetic above short branches, which takes registers.
    pub lift: bool,
    /// The most machine instructions that may run needlessly to avoid a branch.
    pub if_conversion_limit: u32,
    /// The most machine instructions that a loop with a constant trip count may be unrolled to.
    pub full_unroll_limit: u32,
    /// The most machine instructions in the body of a partly unrolled loop.
    pub partial_unroll_limit: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            opt_level: 3,
            contract: true,
            bank_literals: true,
            serialize: false,
            lift: true,
            if_conversion_limit: 16,
            full_unroll_limit: 640,
            partial_unroll_limit: 240,
        }
    }
}
