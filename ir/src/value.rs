//! Values and their types.

use crate::ssa::SsaValue;

/// Values are plain bits; the operation says how to read them.
///
/// An 8- or 16-bit value is a `B32` **whose high bits are unspecified**. An operation that depends on
/// them is preceded by an explicit extension. Loads and conversions to narrow integers do extend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Pred,
    B32,
    B64,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::B32 => 32,
            Self::B64 => 64,
        }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The low bits of `bits` as a signed number of this width.
    pub fn signed(self, bits: u64) -> i64 {
        (bits << (64 - self.bits())) as i64 >> (64 - self.bits())
    }
}

/// The result of an instruction, a block parameter, or a constant.
///
/// Constants are interned and have no definition, so equal constants are the same `Value`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

const CONSTANT_TAG: u32 = 1 << 31;

impl Value {
    pub fn is_constant(self) -> bool {
        self.0 & CONSTANT_TAG != 0
    }

    /// The constant at this place in its function's table.
    pub(crate) fn constant(place: usize) -> Self {
        Self(place as u32 | CONSTANT_TAG)
    }

    #[inline]
    pub(crate) fn constant_place(self) -> usize {
        (self.0 & !CONSTANT_TAG) as usize
    }

    /// The inverse of [`SsaValue::index`].
    pub fn from_index(index: usize) -> Self {
        Self(index as u32)
    }
}

impl SsaValue for Value {
    #[inline]
    fn index(self) -> Option<usize> {
        (!self.is_constant()).then_some(self.0 as usize)
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}{}", if self.is_constant() { 'c' } else { 'v' }, self.0 & !CONSTANT_TAG)
    }
}
