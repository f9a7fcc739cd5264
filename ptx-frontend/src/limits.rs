//! Limits on the input. Each lies far above what compilers write, and is checked before it costs anything.

/// Bytes of text, all sources together.
pub const SOURCE_BYTES: usize = 2 << 30;
/// Depth of `{`, `(` and `[`, taken together.
pub const NESTING: u32 = 1000;
/// Depth of loops within loops. Each level keeps values live through all the levels inside it.
pub const LOOP_DEPTH: u32 = 1000;
/// Bytes of initial data in one variable.
pub const INITIALISED_BYTES: u64 = 1 << 30;
/// Bytes in one parameter.
pub const PARAMETER_BYTES: u64 = 1 << 16;
/// Bytes in one variable outside global memory.
pub const SMALL_SPACE_BYTES: u64 = 1 << 24;
/// Variables in memory that declarations such as `name<N>` make, all sources together.
pub const RANGE_VARIABLES: u64 = 1 << 20;
/// Errors reported before the front end gives up.
pub const ERRORS: usize = 100;
