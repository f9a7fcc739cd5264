//! Random programs, whose results the PTX manual defines.

mod generate;
mod program;
mod template;

pub use self::generate::generate;
pub use self::program::{Piece, Program, Statement, module};
