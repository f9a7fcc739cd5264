//! What is known of a value: some of its bits, and bounds on it as a signed number.

use crate::{Sign, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Facts {
    /// The bits known to be 0, all those above the value's width among them.
    pub zeros: u64,
    pub ones: u64,
    pub min: i64,
    pub max: i64,
}

impl Facts {
    #[inline]
    pub fn unknown(ty: Type) -> Self {
        let max = (ty.mask() >> 1) as i64;
        Self { zeros: !ty.mask(), ones: 0, min: !max, max }
    }

    #[inline]
    pub fn constant(ty: Type, bits: u64) -> Self {
        Self { zeros: !bits, ones: bits, min: ty.signed(bits), max: ty.signed(bits) }
    }

    #[inline]
    pub fn from_bits(ty: Type, zeros: u64, ones: u64) -> Self {
        let (zeros, ones) = (zeros | !ty.mask(), ones & ty.mask());
        let open_sign = 1 << (ty.bits() - 1) & !zeros & !ones;
        Self { zeros, ones, min: ty.signed(ones | open_sign), max: ty.signed(!zeros & !open_sign) }
    }

    pub fn from_range(ty: Type, min: i64, max: i64) -> Self {
        Self::unknown(ty).within(ty, min.into(), max.into())
    }

    /// Adds bounds on the exact result of an operation. They say nothing if that result can wrap.
    #[inline]
    pub fn within(self, ty: Type, min: i128, max: i128) -> Self {
        let limits = Self::unknown(ty);
        if min < limits.min.into() || max > limits.max.into() {
            return self;
        }
        let (min, max) = (self.min.max(min as i64), self.max.min(max as i64));
        if min > max {
            // Contradictory facts arise only in code that never runs.
            return self;
        }
        let agreed = !u64::MAX.checked_shr((min ^ max).leading_zeros()).unwrap_or(0) & ty.mask();
        Self { zeros: self.zeros | !min as u64 & agreed, ones: self.ones | min as u64 & agreed, min, max }
    }

    /// What holds of a value that is one of the two.
    pub fn either(self, other: Self) -> Self {
        Self {
            zeros: self.zeros & other.zeros,
            ones: self.ones & other.ones,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    #[inline]
    pub fn value(self) -> Option<u64> {
        (self.zeros | self.ones == u64::MAX).then_some(self.ones)
    }

    /// The bits that can be 1.
    #[inline]
    pub fn possible(self) -> u64 {
        !self.zeros
    }

    #[inline]
    pub fn is_non_negative(self) -> bool {
        self.min >= 0
    }

    /// The smallest and largest value when the bits are read with this sign.
    #[inline]
    pub fn range(self, sign: Sign) -> (i128, i128) {
        if sign == Sign::Signed || self.is_non_negative() {
            (self.min.into(), self.max.into())
        } else {
            (self.ones.into(), self.possible().into())
        }
    }

    pub fn fits_signed(self, bits: u32) -> bool {
        self.signed_width() <= bits
    }

    /// The bits that the value needs as a signed number.
    pub fn signed_width(self) -> u32 {
        65 - ((self.min ^ self.min >> 63) | (self.max ^ self.max >> 63)).leading_zeros()
    }

    /// Whether a `B64` is the extension of its low half by this sign.
    pub fn is_narrow(self, sign: Sign) -> bool {
        match sign {
            Sign::Unsigned => self.possible() >> 32 == 0,
            Sign::Signed => self.fits_signed(32),
        }
    }

    /// A sign by which both `B64` values are narrow.
    pub fn narrow_with(self, other: Self) -> Option<Sign> {
        [Sign::Unsigned, Sign::Signed].into_iter().find(|&sign| self.is_narrow(sign) && other.is_narrow(sign))
    }

    pub fn complement(self, ty: Type) -> Self {
        Self { zeros: self.ones | !ty.mask(), ones: self.zeros & ty.mask(), min: !self.max, max: !self.min }
    }

    #[inline]
    pub fn add(self, other: Self, carry: bool, ty: Type) -> Self {
        // The largest and the smallest sum bracket the carry into each bit.
        let largest = self.possible().wrapping_add(other.possible()).wrapping_add(carry.into());
        let smallest = self.ones.wrapping_add(other.ones).wrapping_add(carry.into());
        let carries_known = !(largest ^ self.zeros ^ other.zeros) | (smallest ^ self.ones ^ other.ones);
        let known = (self.zeros | self.ones) & (other.zeros | other.ones) & carries_known;
        let sum = |left: i64, right: i64| i128::from(left) + i128::from(right) + i128::from(carry);
        Self::from_bits(ty, !largest & known, smallest & known).within(
            ty,
            sum(self.min, other.min),
            sum(self.max, other.max),
        )
    }

    pub fn multiply(self, other: Self, ty: Type) -> Self {
        let trailing = self.zeros.trailing_ones() + other.zeros.trailing_ones();
        let corners =
            [(self.min, other.min), (self.min, other.max), (self.max, other.min), (self.max, other.max)];
        let [a, b, c, d] = corners.map(|(left, right)| i128::from(left) * i128::from(right));
        Self::from_bits(ty, low_bits(trailing), 0).within(ty, a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }

    pub fn shift_left(self, amount: u64, ty: Type) -> Self {
        if amount >= ty.bits().into() {
            return Self::constant(ty, 0);
        }
        Self::from_bits(ty, !(self.possible() << amount), self.ones << amount).within(
            ty,
            i128::from(self.min) << amount,
            i128::from(self.max) << amount,
        )
    }

    pub fn shift_right(self, sign: Sign, amount: u64, ty: Type) -> Self {
        if sign == Sign::Signed || self.is_non_negative() {
            let amount = amount.min(63);
            let shifted = |bits: u64| (ty.signed(bits) >> amount) as u64;
            let (min, max) = (self.min >> amount, self.max >> amount);
            Self::from_bits(ty, shifted(self.zeros), shifted(self.ones)).within(ty, min.into(), max.into())
        } else if amount >= 64 {
            Self::constant(ty, 0)
        } else {
            Self::from_bits(ty, !(self.possible() >> amount), self.ones >> amount)
        }
    }

    /// From `B32` to `B64`.
    pub fn widen(self, sign: Sign) -> Self {
        match sign {
            Sign::Unsigned if !self.is_non_negative() => Self::from_bits(Type::B64, self.zeros, self.ones),
            _ => Self {
                zeros: Type::B32.signed(self.zeros) as u64,
                ones: Type::B32.signed(self.ones) as u64,
                ..self
            },
        }
    }
}

pub(super) fn low_bits(count: u32) -> u64 {
    u64::MAX.checked_shl(count).map_or(u64::MAX, |high| !high)
}
