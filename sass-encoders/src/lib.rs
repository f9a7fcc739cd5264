//! Internal to warpas, with no stable interface: machine instructions to and from bits and text.
//!
//! One table of [forms](forms) with named fields drives all four directions. The decoder accepts a word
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
mod slot;
#[cfg(test)]
mod tests;
mod text;
mod width;

pub use decode::decode;
pub use encode::encode;
pub use error::Error;
pub use text::{describe, parse, parse_listing, print, print_with_control};

pub const INSTRUCTION_BYTES: u32 = 16;
