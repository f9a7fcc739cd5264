//! Internal to warpas, with no stable interface: instruction selection and convergence.
//!
//! [`select`] turns a function of the IR into machine instructions on virtual registers, and [`passes`]
//! improves them.

mod asynchronous;
mod combine;
mod control;
mod convergence;
mod dispatch;
mod expand;
mod float;
mod integer;
mod lut;
mod memory;
mod moves;
mod operands;
pub mod passes;
mod pressure;
mod rematerialise;
mod selector;
mod special;
mod speculate;
mod tensor;
mod texture;
mod uniform;
mod warp;
mod word;

use ir::ssa::remove_dead_code;
use ir::{Settings, Unsupported};
use sass::{Placement, Target};

pub use crate::expand::share_exchanges;
use crate::selector::Selector;
pub use crate::tensor::expand_matrices;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Only its variables are read.
    pub module: &'a ir::Module,
    pub placement: &'a Placement,
    pub target: Target,
    pub settings: &'a Settings,
    /// The most general registers that the function may use.
    pub register_limit: u32,
    /// How many general registers a call of a function changes, as far as that is known.
    pub callee_registers: &'a dyn Fn(ir::FunctionId) -> u32,
}

/// Divisions and the like must have been replaced by their routines.
pub fn select(
    mut function: ir::Function,
    context: &Context<'_>,
) -> Result<(sass::Function, passes::Notes), Unsupported> {
    expand_matrices(&mut function, context.target);
    // Only an object has no table of its functions.
    let is_open = context.placement.function_table.is_none();
    let convergence = expand::settle(&mut function, context.target, is_open);
    let (mut selected, facts) = Selector::new(context, &function, &convergence).select_body()?;
    remove_dead_code(&mut selected.body, selected.virtuals.count());
    Ok((selected, passes::Notes::new(facts, function.bounds)))
}
