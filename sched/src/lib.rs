//! Internal to warpas, with no stable interface: instruction order, stalls and scoreboards.
//!
//! [`order`] arranges each block before allocation, for load latency and register pressure. [`passes`] take
//! the allocated function to code: they lay the blocks out, arrange them again around the stalls, and
//! fill in the control fields.

mod access;
mod address;
mod balance;
mod claims;
mod cycles;
mod early;
mod gaps;
mod graph;
mod halves;
mod late;
mod layout;
mod lazy;
mod list;
mod listing;
mod ordering;
mod padding;
pub mod passes;
pub mod precedent;
mod pressure;
mod program;
mod reuse;
mod scoreboards;
mod stalls;
mod waits;
mod zeros;

use ir::Settings;
use sass::{Code, Function};

pub use crate::cycles::{LoopCost, loop_costs};
pub use crate::early::{Aim, order};
pub use crate::listing::{Line, fill_controls};

/// Runs all of [`passes`], for code that was written by hand and so has been through no other pass.
pub fn finish(function: Function, settings: &Settings) -> Code {
    use passes::*;
    let mut schedule = Schedule::new(function);
    for pass in [lay_out, reorder, assign_scoreboards, compute_stalls, mark_reuse, emit] {
        pass(&mut schedule, settings);
    }
    schedule.into_code()
}
