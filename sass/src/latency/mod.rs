//! How long instructions take: the distances that correctness needs, and the figures that speed wants.
//!
//! The hardware has no interlocks. A *distance* is the sum of the stall fields from one instruction up to,
//! not including, a later one. The distances are the smallest that ptxas 13.5 leaves in its output for
//! each target; a pair that it was not seen to produce has the figure of the nearest slower pair.

mod class;
mod distance;
mod speed;

pub use crate::class::Class;
pub use class::Queue;
pub use distance::{Latencies, MAX_DISTANCE, Read};
pub use speed::Pipe;
