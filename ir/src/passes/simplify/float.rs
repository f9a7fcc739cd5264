//! Floating-point rules, and exact evaluation on constants.
//!
//! Nothing is evaluated that involves a NaN or a subnormal, whose treatment depends on the instruction.

use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use super::Simplifier;
use crate::{
    Conversion, FloatCond, FloatFlags, FloatFormat, FloatMode, FloatOp, Op, Rounding, Scalar, Sign, Type,
    Value,
};

impl Simplifier<'_> {
    pub(super) fn float(&mut self, op: FloatOp, mode: FloatMode, left: Value, right: Value) -> Option<Value> {
        let one = match mode.format {
            FloatFormat::F32 => 1f32.to_bits().into(),
            FloatFormat::F64 => 1f64.to_bits(),
            _ => return None,
        };
        let is_bare = (mode.flags - FloatFlags::CONTRACT).is_empty();
        match (op, self.def(left)) {
            (FloatOp::Neg, (Op::Float(FloatOp::Neg, inner), [value, ..])) if is_bare && inner == mode => {
                Some(value)
            }
            (FloatOp::Abs, (Op::Float(FloatOp::Neg | FloatOp::Abs, inner), [value, ..])) if inner == mode => {
                Some(self.build(Op::Float(op, mode), self.ty(value), &[value]))
            }
            (FloatOp::Mul, _) if is_bare && self.bits(right) == Some(one) => Some(left),
            (FloatOp::Mul, _) if is_bare && self.bits(left) == Some(one) => Some(right),
            (FloatOp::Div | FloatOp::DivApprox | FloatOp::DivFull, _) => {
                let divisor = self.bits(right)?;
                let (inverse, is_exact) = match mode.format {
                    FloatFormat::F32 => inverse::<Single>(divisor)?,
                    _ => inverse::<Double>(divisor)?,
                };
                // A rounded reciprocal costs less than the two units that approximate division may lose.
                let flags = if op == FloatOp::Div { mode.flags } else { mode.flags | FloatFlags::CONTRACT };
                (is_exact || op != FloatOp::Div).then(|| {
                    self.with_constant(Op::Float(FloatOp::Mul, FloatMode { flags, ..mode }), left, inverse)
                })
            }
            _ => None,
        }
    }

    pub(super) fn compare_floats(
        &mut self,
        cond: FloatCond,
        mode: FloatMode,
        left: Value,
        right: Value,
    ) -> Option<Value> {
        let opposite = self.find(Op::FloatCompare(cond.complement(), mode), Type::Pred, left, right)?;
        Some(self.not(opposite))
    }

    pub(super) fn convert(&mut self, conversion: Conversion, ty: Type, value: Value) -> Option<Value> {
        self.convert_word(conversion, ty, value).or_else(|| self.round_once(conversion, ty, value))
    }

    /// An integer of another width that fits a word converts as one, which is never slower.
    fn convert_word(&mut self, conversion: Conversion, ty: Type, value: Value) -> Option<Value> {
        let facts = self.facts(value);
        let from = match (conversion.from, conversion.to) {
            (Scalar::S16, Scalar::F32) if facts.fits_signed(16) => Scalar::S32,
            (Scalar::U16, Scalar::F32) if facts.possible() >> 16 == 0 => Scalar::U32,
            (Scalar::S64, Scalar::F32 | Scalar::F64) if facts.is_narrow(Sign::Signed) => Scalar::S32,
            (Scalar::S64 | Scalar::U64, Scalar::F32 | Scalar::F64) if facts.is_narrow(Sign::Unsigned) => {
                Scalar::U32
            }
            _ => return None,
        };
        let word = if self.ty(value) == Type::B64 { self.build(Op::Low, Type::B32, &[value]) } else { value };
        Some(self.build(Op::Convert(Conversion { from, ..conversion }), ty, &[word]))
    }

    /// `(int)floor(x)` is one conversion.
    fn round_once(&mut self, outer: Conversion, ty: Type, value: Value) -> Option<Value> {
        integer_type(outer.to)?;
        let (Op::Convert(inner), [source, ..]) = self.def(value) else { return None };
        let only_rounds = matches!(inner.from, Scalar::F32 | Scalar::F64)
            && [inner.to, outer.from] == [inner.from; 2]
            && inner.flags - FloatFlags::FTZ == FloatFlags::INTEGRAL;
        // A whole number is never subnormal, so only the first says whether to flush.
        let flags = (outer.flags - FloatFlags::FTZ) | (inner.flags & FloatFlags::FTZ);
        let conversion = Conversion { rounding: inner.rounding, flags, ..outer };
        only_rounds.then(|| self.build(Op::Convert(conversion), ty, &[source]))
    }
}

/// The reciprocal of a normal number if it is normal too, and whether it is exact.
fn inverse<F: Float>(bits: u64) -> Option<(u64, bool)> {
    let divisor = ordinary::<F>(bits)?;
    let inverse = (F::from_u128(1).value / divisor).value;
    inverse.is_normal().then(|| (inverse.to_bits() as u64, divisor.get_exact_inverse().is_some()))
}

fn ordinary<F: Float>(bits: u64) -> Option<F> {
    let value = F::from_bits(u128::from(bits) & (u128::MAX >> (128 - F::BITS)));
    (!value.is_nan() && !value.is_denormal()).then_some(value)
}

/// The least normal number is left out too: whether flushing comes before rounding would decide it.
fn ordinary_bits<F: Float>(value: F) -> Option<u64> {
    (!value.is_nan() && !value.is_denormal() && !value.is_smallest_normalized())
        .then(|| value.to_bits() as u64)
}

fn round(rounding: Rounding) -> Round {
    match rounding {
        Rounding::NearestEven => Round::NearestTiesToEven,
        Rounding::NearestAway => Round::NearestTiesToAway,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    }
}

pub(super) fn evaluate(op: Op, args: [u64; 3]) -> Option<u64> {
    match op {
        Op::Float(_, mode) | Op::FloatCompare(_, mode) => match mode.format {
            _ if !(mode.flags - FloatFlags::FTZ - FloatFlags::CONTRACT).is_empty() => None,
            FloatFormat::F32 => arithmetic::<Single>(op, round(mode.rounding), args),
            FloatFormat::F64 => arithmetic::<Double>(op, round(mode.rounding), args),
            _ => None,
        },
        Op::Convert(conversion) => convert(conversion, args[0]),
        _ => None,
    }
}

fn arithmetic<F: Float>(op: Op, round: Round, args: [u64; 3]) -> Option<u64> {
    let [left, right, third] = args.map(ordinary::<F>);
    let (left, right, third) = (left?, right?, third?);
    let op = match op {
        Op::Float(op, _) => op,
        Op::FloatCompare(cond, _) => {
            let outcome = match left.partial_cmp(&right)? {
                std::cmp::Ordering::Less => FloatCond::LESS,
                std::cmp::Ordering::Equal => FloatCond::EQUAL,
                std::cmp::Ordering::Greater => FloatCond::GREATER,
            };
            return Some(cond.contains(outcome).into());
        }
        _ => return None,
    };
    ordinary_bits(match op {
        FloatOp::Add => left.add_r(right, round).value,
        FloatOp::Mul => left.mul_r(right, round).value,
        FloatOp::Fma => left.mul_add_r(right, third, round).value,
        FloatOp::Div => left.div_r(right, round).value,
        // The hardware's estimate has only a high word.
        FloatOp::RcpApprox if F::BITS == 64 => {
            F::from_bits((F::from_u128(1).value / left).value.to_bits() >> 32 << 32)
        }
        FloatOp::Rcp | FloatOp::RcpApprox => F::from_u128(1).value.div_r(left, round).value,
        FloatOp::Neg => -left,
        FloatOp::Abs => left.abs(),
        FloatOp::Min => left.minimum(right),
        FloatOp::Max => left.maximum(right),
        _ => return None,
    })
}

/// The width of an integer type of at least 32 bits, and whether it is signed.
fn integer_type(scalar: Scalar) -> Option<(usize, bool)> {
    let width = match scalar {
        Scalar::U32 | Scalar::S32 => 32,
        Scalar::U64 | Scalar::S64 => 64,
        _ => return None,
    };
    Some((width, matches!(scalar, Scalar::S32 | Scalar::S64)))
}

fn convert(conversion: Conversion, bits: u64) -> Option<u64> {
    fn widen<F: Float + FloatConvert<Double>>(bits: u64) -> Option<Double> {
        Some(ordinary::<F>(bits)?.convert(&mut false).value)
    }
    fn narrow<F: Float>(source: Result<Double, i128>, round: Round) -> Option<u64>
    where
        Double: FloatConvert<F>,
    {
        ordinary_bits::<F>(match source {
            Ok(float) => float.convert_r(round, &mut false).value,
            Err(integer) => F::from_i128_r(integer, round).value,
        })
    }
    let round = round(conversion.rounding);
    let source = match (conversion.from, integer_type(conversion.from)) {
        (_, Some((width, true))) => Err(((bits << (64 - width)) as i64 >> (64 - width)).into()),
        (_, Some(_)) => Err(bits.into()),
        (Scalar::F16, _) => Ok(widen::<Half>(bits)?),
        (Scalar::Bf16, _) => Ok(widen::<BFloat>(bits)?),
        (Scalar::F32, _) => Ok(widen::<Single>(bits)?),
        (Scalar::F64, _) => Ok(ordinary(bits)?),
        _ => return None,
    };
    if let (Some((width, is_signed)), Ok(float)) = (integer_type(conversion.to), source) {
        // Both saturate, as PTX does.
        return Some(match is_signed {
            true => float.to_i128_r(width, round, &mut false).value as u64,
            false => float.to_u128_r(width, round, &mut false).value as u64,
        });
    }
    match conversion.to {
        _ if !(conversion.flags - FloatFlags::FTZ).is_empty() => None,
        Scalar::F16 => narrow::<Half>(source, round),
        Scalar::Bf16 => narrow::<BFloat>(source, round),
        Scalar::F32 => narrow::<Single>(source, round),
        Scalar::F64 => narrow::<Double>(source, round),
        _ => None,
    }
}
