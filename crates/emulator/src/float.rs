//! Floating-point formats up to 32 bits wide, computed in `f64` and rounded once.
//!
//! A sum is first rounded to odd in `f64`, which keeps all that a second rounding to fewer than 52 bits needs.

use sass::Mod;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    Zero,
}

impl Rounding {
    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
            Self::Zero => value.trunc(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    pub fraction_bits: u32,
}

impl Format {
    pub const F32: Self = Self { exponent_bits: 8, fraction_bits: 23 };
    /// The 19 significant bits, which a register holds in its upper end.
    pub const TF32: Self = Self { exponent_bits: 8, fraction_bits: 10 };
    pub const F16: Self = Self { exponent_bits: 5, fraction_bits: 10 };
    pub const BF16: Self = Self { exponent_bits: 8, fraction_bits: 7 };
    pub const E5M2: Self = Self { exponent_bits: 5, fraction_bits: 2 };
    /// Has no infinity, and one NaN of each sign.
    pub const E4M3: Self = Self { exponent_bits: 4, fraction_bits: 3 };

    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    pub const fn sign(self) -> u32 {
        1 << (self.bits() - 1)
    }

    /// The NaN that the hardware produces.
    pub const fn nan(self) -> u32 {
        self.sign() - 1
    }

    pub const fn min_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    /// The first magnitude that is not finite.
    fn beyond_finite(self) -> u32 {
        if self == Self::E4M3 { self.nan() } else { ((1 << self.exponent_bits) - 1) << self.fraction_bits }
    }

    /// The value of the low bits of `bits`.
    #[inline]
    pub fn decode(self, bits: u32) -> f64 {
        let magnitude = bits & self.nan();
        let value = if magnitude >= self.beyond_finite() {
            if magnitude == self.beyond_finite() && self != Self::E4M3 { f64::INFINITY } else { f64::NAN }
        } else {
            let exponent = (magnitude >> self.fraction_bits).max(1) - 1;
            let significand = magnitude - (exponent << self.fraction_bits);
            f64::from(significand)
                * power_of_two(exponent as i32 + self.min_exponent() - self.fraction_bits as i32)
        };
        if bits & self.sign() != 0 { -value } else { value }
    }

    #[inline]
    pub fn encode(self, value: f64, rounding: Rounding) -> u32 {
        if value.is_nan() {
            return self.nan();
        }
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        if value.is_infinite() {
            return sign | self.beyond_finite();
        }
        let exponent = exponent_of(value).clamp(self.min_exponent(), 200);
        let scaled = value * power_of_two(self.fraction_bits as i32 - exponent);
        let significand = rounding.to_integer(scaled).abs().min(1e15) as u64;
        let magnitude = (((exponent - self.min_exponent()) as u64) << self.fraction_bits) + significand;
        let stays_finite = match rounding {
            Rounding::Nearest => false,
            Rounding::Down => sign == 0,
            Rounding::Up => sign != 0,
            Rounding::Zero => true,
        };
        sign | magnitude.min(u64::from(self.beyond_finite() - u32::from(stays_finite))) as u32
    }

    /// Turns a subnormal into a zero of its sign.
    #[inline]
    pub fn flush(self, bits: u32) -> u32 {
        if (bits & self.nan()) >> self.fraction_bits == 0 { bits & self.sign() } else { bits }
    }

    pub fn largest(self) -> f64 {
        self.decode(self.beyond_finite() - 1)
    }
}

#[inline]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[inline]
pub fn exponent_of(value: f64) -> i32 {
    ((value.to_bits() >> 52) & 0x7ff) as i32 - 1023
}

/// `left + right` rounded to odd. `rounding` gives an exact zero its sign.
#[inline]
pub fn sum_to_odd(left: f64, right: f64, rounding: Rounding) -> f64 {
    let sum = left + right;
    if sum == 0.0 && rounding == Rounding::Down {
        return -(-left - right);
    }
    let right_part = sum - left;
    let error = (left - (sum - right_part)) + (right - right_part);
    if !sum.is_finite() || error == 0.0 || sum.to_bits() & 1 == 1 {
        sum
    } else if error > 0.0 {
        sum.next_up()
    } else {
        sum.next_down()
    }
}

/// An integer of up to 64 bits, rounded to odd.
pub fn integer_to_odd(value: i128) -> f64 {
    let low = value & 0xffff_ffff;
    sum_to_odd((value - low) as f64, low as f64, Rounding::Nearest)
}

/// Clamps to `[+0, 1]`; NaN becomes zero.
#[inline]
pub fn saturate(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

/// For every modifier that names a floating-point type, but `F64`.
pub fn format_of(name: Mod) -> Format {
    match name {
        Mod::F16 => Format::F16,
        Mod::BF16 => Format::BF16,
        Mod::TF32 => Format::TF32,
        Mod::E4M3 => Format::E4M3,
        Mod::E5M2 => Format::E5M2,
        _ => Format::F32,
    }
}

/// An element of an MMA's A or B, and the exponent that its encoding has. That of zero is too small to matter.
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub value: f64,
    pub exponent: i32,
}

impl Term {
    pub fn new(format: Format, bits: u32) -> Self {
        let value = format.decode(bits);
        Self {
            value,
            exponent: if value == 0.0 { -400 } else { exponent_of(value).max(format.min_exponent()) },
        }
    }
}

#[cfg(test)]
mod tests {
    use rustc_apfloat::{Float, Round, ieee::Single};

    use super::*;

    #[test]
    fn fused_multiply_add_agrees_with_a_software_float_in_every_mode() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [0, 1, 0x7f_ffff, 0x80_0000, 0x3f80_0000, 0x3f80_0001, 0x7f7f_ffff, 0x7f80_0000];
        let modes = [
            (Rounding::Nearest, Round::NearestTiesToEven),
            (Rounding::Down, Round::TowardNegative),
            (Rounding::Up, Round::TowardPositive),
            (Rounding::Zero, Round::TowardZero),
        ];
        for _ in 0..20_000 {
            let operands = [(); 3].map(|()| match random.bool() {
                true => edges[random.usize(..edges.len())] | random.u32(..2) << 31,
                false => random.u32(..),
            });
            let [left, right, addend] = operands.map(|bits| Format::F32.decode(bits));
            let soft = operands.map(|bits| Single::from_bits(bits.into()));
            for (rounding, round) in modes {
                let got = Format::F32.encode(sum_to_odd(left * right, addend, rounding), rounding);
                let want = soft[0].mul_add_r(soft[1], soft[2], round).value;
                let want = if want.is_nan() { Format::F32.nan() } else { want.to_bits() as u32 };
                assert_eq!(got, want, "{operands:x?} {rounding:?}");
            }
        }
    }

    #[test]
    fn narrow_formats_round_trip_and_have_their_known_limits() {
        for format in [Format::F16, Format::BF16, Format::E5M2, Format::E4M3] {
            for bits in (0..1 << format.bits()).filter(|&bits| !format.decode(bits).is_nan()) {
                assert_eq!(format.encode(format.decode(bits), Rounding::Nearest), bits);
            }
        }
        assert_eq!([Format::F16, Format::E5M2, Format::E4M3].map(Format::largest), [65504.0, 57344.0, 448.0]);
    }
}
