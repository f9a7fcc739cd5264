//! SSA bodies and the algorithms over them, written once for this crate's language and the machine's.

mod body;
mod cfg;
mod dominators;
mod liveness;
mod loops;

pub use body::{Block, BlockData, Body, Edge, Instruction, SsaValue, Terminator};
pub use cfg::Cfg;
pub use dominators::Dominators;
pub use liveness::Liveness;
pub use loops::{Loop, LoopId, Loops};
