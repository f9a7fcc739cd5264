//! Operands, resolved to where a warp keeps them.

use sass::{Flags, SpecialReg};

/// The rows of `Warp::rows` start with the uniform registers, each repeated in every lane.
pub const UNIFORM_ROWS: usize = 64;
/// The same for `Warp::predicates`.
pub const UNIFORM_PREDICATES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Absent,
    /// Indices into `Warp::rows`.
    Rows {
        first: u16,
        count: u8,
    },
    /// An immediate, a constant, a zero register, a code offset, or the number of a convergence barrier.
    Value(u64),
    /// An index into `Warp::predicates`.
    Predicate(u8),
    True,
    Special(SpecialReg),
}

#[derive(Clone, Copy, Debug)]
pub struct Arg {
    pub source: Source,
    pub flags: Flags,
}

impl Arg {
    pub const ABSENT: Self = Self { source: Source::Absent, flags: Flags::empty() };

    pub fn is_absent(&self) -> bool {
        self.source == Source::Absent
    }

    /// How many registers it names; none for a zero register.
    pub fn words(&self) -> usize {
        if let Source::Rows { count, .. } = self.source { count.into() } else { 0 }
    }

    /// What it holds if that is fixed, or else zero.
    pub fn value(&self) -> u32 {
        if let Source::Value(value) = self.source { value as u32 } else { 0 }
    }
}
