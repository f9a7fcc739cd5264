//! Floating-point operations and conversions. Each means what the PTX instruction of that name means.

use crate::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Unsigned,
    Signed,
}

/// A scalar 16-bit format reads the low half of its operands; the high half of its result is unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatFormat {
    F16,
    F16x2,
    Bf16,
    Bf16x2,
    F32,
    F64,
}

impl FloatFormat {
    pub fn value_type(self) -> Type {
        if self == Self::F64 { Type::B64 } else { Type::B32 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct FloatFlags: u8 {
        const FTZ = 1 << 0;
        const SAT = 1 << 1;
        const RELU = 1 << 2;
        /// `min.NaN`, `max.NaN`.
        const NAN = 1 << 3;
        /// `.xorsign.abs`.
        const XOR_SIGN = 1 << 4;
        /// An addition or multiplication that names no rounding mode, and so may be fused.
        const CONTRACT = 1 << 5;
        const SAT_FINITE = 1 << 6;
        /// A conversion that rounds to a whole number: `.rni` and the like.
        const INTEGRAL = 1 << 7;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FloatMode {
    pub format: FloatFormat,
    pub rounding: Rounding,
    pub flags: FloatFlags,
}

impl FloatMode {
    pub fn plain(format: FloatFormat) -> Self {
        Self { format, rounding: Rounding::NearestEven, flags: FloatFlags::empty() }
    }
}

/// A subtraction is an `Add` of a `Neg`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Mul,
    Fma,
    Neg,
    Abs,
    Min,
    Max,
    Div,
    DivApprox,
    DivFull,
    Rcp,
    RcpApprox,
    Sqrt,
    SqrtApprox,
    RsqrtApprox,
    Sin,
    Cos,
    /// `sin.2pi`: the angle is in whole turns.
    SinOfTurns,
    CosOfTurns,
    Log2,
    Exp2,
    Tanh,
}

bitflags::bitflags! {
    /// The outcomes for which a comparison is true; its complement is the opposite comparison.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct FloatCond: u8 {
        const LESS = 1 << 0;
        const EQUAL = 1 << 1;
        const GREATER = 1 << 2;
        const UNORDERED = 1 << 3;
    }
}

/// The types of `cvt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    U8,
    S8,
    U16,
    S16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F16x2,
    Bf16,
    Bf16x2,
    Tf32,
    F32,
    F64,
    E4m3x2,
    E5m2x2,
}

/// A conversion with a floating-point type on at least one side.
///
/// It reads only the bits of `from`. A narrow integer result is extended to 32 bits by its sign.
/// From `F32` to a pair it takes two arguments, the high element first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conversion {
    pub to: Scalar,
    pub from: Scalar,
    pub rounding: Rounding,
    pub flags: FloatFlags,
}
