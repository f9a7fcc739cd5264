//! Internal to warpas, with no stable interface: instruction order, stalls and scoreboards.
//!
//! [`order`] arranges each block before allocation, for load latency and register pressure. [`finish`] takes
//! the allocated function to code: it lays the blocks out, arranges them again around the stalls, and
//! fills in the control fields.

mod access;
mod address;
mod balance;
mod claims;
mod cycles;
mod early;
mod graph;
mod halves;
mod late;
mod layout;
mod lazy;
mod list;
mod ordering;
mod padding;
mod pressure;
mod program;
mod reuse;
mod scoreboards;
mod stalls;
mod waits;
mod zeros;

use ir::Settings;
use sass::{Code, Function};

use crate::program::Program;

pub use crate::cycles::{LoopCost, loop_costs};
pub use crate::early::{Aim, order};

/// Turns an allocated function into code that is safe to run on every path.
///
/// A block that ends in `Switch` or `Return` must have its `BRX` or `RET` as its last instruction.
/// Jump tables are numbered in the order of the `Switch` blocks.
pub fn finish(mut function: Function, settings: &Settings) -> Code {
    let order = layout::arrange(&mut function.body);
    let optimize = settings.opt_level > 0 && !settings.serialize;
    if optimize {
        late::reorder(&mut function, &order);
    }
    let (references, target) = (std::mem::take(&mut function.references), function.target);
    let mut program = Program::new(function, &order);
    if settings.serialize {
        scoreboards::assign_serial(&mut program);
    } else {
        scoreboards::assign(&mut program);
    }
    scoreboards::chain_fences(&mut program, target);
    waits::insert(&mut program);
    let mut gaps = stalls::compute(&program, settings.serialize);
    if optimize {
        reuse::mark(&mut program, &mut gaps);
    }
    program.into_code(&gaps, references)
}
