//! Sets of targets, by which the tables say where an encoding or a spelling holds.

use sass::Target;

pub const TURING: Targets = Targets::only(Target::Sm75);
pub const SINCE_AMPERE: Targets = Targets::since(Target::Sm80);
pub const SINCE_SM86: Targets = Targets::since(Target::Sm86);
pub const BEFORE_ADA: Targets = Targets::before(Target::Sm89);
pub const AMPERE_AND_ADA: Targets = SINCE_AMPERE.and(BEFORE_HOPPER);
pub const BEFORE_HOPPER: Targets = Targets::before(Target::Sm90);
pub const HOPPER: Targets = Targets::since(Target::Sm90);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Targets(u8);

impl Targets {
    pub const ALL: Self = Self::since(Target::Sm75);

    pub const fn only(target: Target) -> Self {
        Self(1 << target as u8)
    }

    pub const fn since(target: Target) -> Self {
        Self(u8::MAX << target as u8)
    }

    pub const fn before(target: Target) -> Self {
        Self(!Self::since(target).0)
    }

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub const fn has(self, target: Target) -> bool {
        self.0 >> target as u8 & 1 != 0
    }
}
