//! Sets of targets, by which the tables say where an encoding or a spelling holds.
//!
//! Each lists its members, so a new target has no form until it is put in a set.

use sass::Target::{self, *};

pub const TURING: Targets = Targets::of(&[Sm75]);
pub const ORIN: Targets = Targets::of(&[Sm87]);
pub const ADA: Targets = Targets::of(&[Sm89]);
pub const HOPPER: Targets = Targets::of(&[Sm90, Sm90a]);
pub const WARPGROUP: Targets = Targets::of(&[Sm90a]);
pub const SECOND_HALF_UNIT: Targets = Targets::of(&[Sm80, Sm87, Sm90, Sm90a]);
pub const AMPERE_AND_ADA: Targets = Targets::of(&[Sm80, Sm86, Sm87, Sm88, Sm89]);
pub const BEFORE_ADA: Targets = Targets::of(&[Sm75, Sm80, Sm86, Sm87, Sm88]);
pub const BEFORE_HOPPER: Targets = Targets::of(&[Sm75, Sm80, Sm86, Sm87, Sm88, Sm89]);
pub const SINCE_AMPERE: Targets = Targets::of(&[Sm80, Sm86, Sm87, Sm88, Sm89, Sm90, Sm90a]);
pub const SINCE_SM86: Targets = Targets::of(&[Sm86, Sm87, Sm88, Sm89, Sm90, Sm90a]);
pub const SINCE_ADA: Targets = Targets::of(&[Sm89, Sm90, Sm90a]);

const _: () = assert!(Targets::ALL.0 == Targets::of(&Target::ALL).0, "a target is missing from these sets");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Targets(u16);

impl Targets {
    pub const ALL: Self = Self::of(&[Sm75, Sm80, Sm86, Sm87, Sm88, Sm89, Sm90, Sm90a]);

    const fn of(members: &[Target]) -> Self {
        match members {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u16 | Self::of(rest).0),
        }
    }

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline]
    pub const fn has(self, target: Target) -> bool {
        self.0 >> target as u16 & 1 != 0
    }
}
