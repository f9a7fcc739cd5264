//! SSA bodies and the algorithms over them, written once for this crate's language and the machine's.

mod body;
mod cfg;
mod clean_up;
mod dead_code;
mod dominators;
mod frontiers;
mod invariants;
mod liveness;
mod loops;
mod numbering;
mod params;
mod pressure;
mod substitution;
mod verify;

pub use body::{Block, BlockData, Body, Edge, Instruction, SsaValue, Terminator, USUAL_TRIPS};
pub use cfg::Cfg;
pub use clean_up::clean_up_control_flow;
pub use dead_code::remove_dead_code;
pub use dominators::Dominators;
pub use frontiers::Frontiers;
pub use invariants::{hoist_invariants, loop_effects};
pub use liveness::{Liveness, Subset};
pub use loops::{Loop, LoopId, Loops};
pub use numbering::number_values;
pub use params::{Incoming, remove_redundant_params, retain_params};
pub use pressure::Pressure;
pub use substitution::{Substitution, use_counts};
pub use verify::verify_ssa;
