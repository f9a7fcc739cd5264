//! The language as text, for dumps and for tests of single passes.
//!
//! ```text
//! variable g0 tile shared size=128 align=4
//! f0: kernel scale(8, 4) {
//!   slot0 size=16 align=8
//! b0:
//!   v0:b64 = load.param.8 0:b32
//!   v1:b32 = load.global.4.offset=16 v0 if v7 else 0:b32
//!   branch v7, b1(v1), b2
//! ...
//! }
//! ```
//!
//! The text holds what passes read. Linkage, initialisers and source positions are left out.

mod parse;
mod print;
mod spelling;

pub use parse::parse;
