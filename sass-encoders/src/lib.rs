//! Internal to warpas, with no stable interface: machine instructions to and from bits and text.
//!
//! One table of [forms](table) with named fields drives all four directions. The decoder accepts a word
//! only if encoding what it understood gives that word again, so it never carries an unknown bit.

#[macro_use]
mod modifiers;

mod arch;
mod decode;
mod encode;
mod error;
mod exceptions;
mod field;
mod form;
mod forms;
mod reuse;
mod slot;
mod table;
mod targets;
#[cfg(test)]
mod tests;
mod text;
mod width;

use sass::{Inst, Target};

use crate::encode::{control_bits, find_form};
use crate::error::Misfit;

pub use decode::decode;

pub use error::Error;
pub use reuse::reuse_ports;
pub use text::{describe, parse, parse_listing, print, print_with_control};

pub const INSTRUCTION_BYTES: u32 = 16;

/// The word for an instruction on physical registers, `address` bytes into its section.
pub fn encode(target: Target, inst: &Inst, address: u32) -> Result<u128, Error> {
    let word = find_form(target, inst, address).and_then(|(_, word)| Ok(word | control_bits(inst.control)?));
    word.map_err(|misfit| refusal(target, inst, misfit))
}

#[cold]
fn refusal(target: Target, inst: &Inst, misfit: Misfit) -> Error {
    Error::Encode { target, instruction: describe(inst), reason: misfit.to_string() }
}
