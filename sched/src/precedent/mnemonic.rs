//! An operation with the modifiers that could change its timing.

use std::fmt;

use smallvec::SmallVec;

use sass::latency::Class;
use sass::{Inst, Mod, Op};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mnemonic {
    pub(super) op: Op,
    /// Sorted.
    mods: SmallVec<[Mod; 8]>,
}

/// It only chooses what the same unit computes from the same operands. Any modifier that is not listed counts.
fn only_selects_a_function(modifier: Mod) -> bool {
    use Mod::*;
    let is_comparison = (F..=XOR).contains(&modifier) || modifier == BF;
    let is_rounding = (FTZ..=XORSIGN).contains(&modifier) || (SATFINITE..=M8).contains(&modifier);
    let is_byte_order = (B1..=RC16).contains(&modifier);
    let is_function =
        (COS..=TANH).contains(&modifier) || matches!(modifier, MIN | MAX | SUM | ALL | ANY | LUT);
    let is_narrow_integer = (U8..=S32).contains(&modifier) || matches!(modifier, U4 | S4 | U2 | S2 | SX32);
    is_comparison
        || is_rounding
        || is_byte_order
        || is_function
        || is_narrow_integer
        || matches!(modifier, L | R | W | LO | SH | E4M3 | E5M2)
}

impl Mnemonic {
    pub fn of(inst: &Inst) -> Self {
        // What follows a queue, such as a cache or a scope, cannot change when the operands are needed.
        let counts = |modifier: &Mod| match inst.op.info().class {
            Class::Transcendental => matches!(modifier, Mod::F64 | Mod::S64 | Mod::U64),
            class if class > Class::Transcendental => false,
            _ => !only_selects_a_function(*modifier),
        };
        let mut mods: SmallVec<_> = inst.mods.iter().copied().filter(counts).collect();
        mods.sort_unstable();
        mods.dedup();
        Self { op: inst.op, mods }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut names = text.split('.');
        let name = names.next()?;
        let op = Op::ALL.iter().copied().find(|op| op.info().name == name)?;
        let mods = names.map(|name| Mod::EVERY.iter().copied().find(|modifier| modifier.name() == name));
        Some(Self { op, mods: mods.collect::<Option<_>>()? })
    }
}

impl fmt::Display for Mnemonic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.op.info().name)?;
        self.mods.iter().try_for_each(|modifier| write!(out, ".{}", modifier.name()))
    }
}
