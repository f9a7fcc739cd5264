//! Instructions to and from nvdisasm's text.
//!
//! nvdisasm leaves some things out, so there is also a *full* text, from which the word can be rebuilt:
//!
//! ```text
//! [B01----:R-:W2:Y:S04] @P0 LDG.E R0, desc[UR4][R2.64+0x10]
//! ```
//!
//! It opens with the scoreboards waited for, the read and write scoreboards, yield and the stall. It shows
//! descriptors on every target, and gives a NaN as its bits.

mod literal;
mod parse;
mod print;

use sass::{Flags, Mod, Op, Target};

pub use self::parse::{parse, parse_listing};
pub use self::print::{describe, print, print_with_control};
use crate::slot::Decoration;
use crate::targets::{BEFORE_ADA, HOPPER};

/// The suffixes of an operand. One that stands for several flags comes before its parts.
const FLAG_SUFFIXES: [(Flags, &str); 12] = [
    (Flags::H0_H0, "H0_H0"),
    (Flags::H1_H1, "H1_H1"),
    (Flags::H0_NH1, "H0_NH1"),
    (Flags::F32, "F32"),
    (Flags::H1, "H1"),
    (Flags::B1.union(Flags::B2), "B3"),
    (Flags::B1, "B1"),
    (Flags::B2, "B2"),
    (Flags::X4, "X4"),
    (Flags::X8, "X8"),
    (Flags::X16, "X16"),
    (Flags::COL, "COL"),
];

/// The modifiers that are printed after `gdesc[...]`, in their order.
const MATRIX_SUFFIXES: [Mod; 4] = [Mod::NegA, Mod::NegB, Mod::TransposeA, Mod::TransposeB];

fn mnemonic(target: Target, op: Op) -> String {
    match op {
        Op::RED if HOPPER.has(target) => "REDG".into(),
        Op::UCGABAR_ARV | Op::UCGABAR_WAIT => op.info().name.into(),
        _ => op.info().name.replace('_', "."),
    }
}

/// Before sm_89 nvdisasm does not name the types that `F2FP` has by default.
fn hides_packed_types(target: Target, op: Op) -> bool {
    op == Op::F2FP && BEFORE_ADA.has(target)
}

impl Decoration {
    fn text(self) -> (&'static str, &'static str) {
        match self {
            Self::None | Self::Joined => ("", ""),
            Self::Brackets => ("[", "]"),
            Self::Descriptor => ("desc[", "]"),
            Self::Sign => ("", ".SIGN"),
            Self::Row => ("", ".ROW"),
            Self::Column => ("", ".COL"),
            Self::Shifted24 => ("", ".24"),
            Self::Shifted28 => ("", ".28"),
        }
    }
}
