//! Rules for integer division. A constant divisor becomes a multiplication by its scaled reciprocal
//! (Granlund and Montgomery), chosen for the dividend's known range.

use super::Simplifier;
use super::fold::number;
use crate::{Op, Sign, Type, Value};

impl Simplifier<'_> {
    /// The same operation without signs, or in 32 bits, where the operands allow it.
    fn cheaper_division(
        &mut self,
        op: fn(Sign) -> Op,
        sign: Sign,
        left: Value,
        right: Value,
    ) -> Option<Value> {
        let (dividend, divisor) = (self.facts(left), self.facts(right));
        if sign == Sign::Signed && dividend.is_non_negative() && divisor.is_non_negative() {
            return Some(self.binary(op(Sign::Unsigned), left, right));
        }
        // The quotient of the least `i32` and -1 does not fit.
        let overflows = dividend.min <= i32::MIN.into() && divisor.min < 0;
        let fits =
            self.ty(left) == Type::B64 && dividend.is_narrow(sign) && divisor.is_narrow(sign) && !overflows;
        fits.then(|| self.in_low_halves(op(sign), sign, left, right))
    }

    pub(super) fn divide(&mut self, sign: Sign, left: Value, right: Value) -> Option<Value> {
        if let Some(cheaper) = self.cheaper_division(Op::Div, sign, left, right) {
            return Some(cheaper);
        }
        let divisor = number(self.ty(left), sign, self.bits(right).filter(|&bits| bits != 0)?);
        let magnitude = divisor.unsigned_abs() as u64;
        Some(match sign {
            Sign::Unsigned => self.divide_unsigned(left, magnitude),
            Sign::Signed => {
                let quotient = self.divide_signed(left, magnitude);
                if divisor < 0 { self.negate(quotient) } else { quotient }
            }
        })
    }

    pub(super) fn remainder(&mut self, sign: Sign, left: Value, right: Value) -> Option<Value> {
        if let Some(cheaper) = self.cheaper_division(Op::Rem, sign, left, right) {
            return Some(cheaper);
        }
        let quotient = match self.bits(right) {
            Some(0) => return None,
            Some(divisor) if sign == Sign::Unsigned && divisor.is_power_of_two() => {
                return Some(self.with_constant(Op::And, left, divisor - 1));
            }
            Some(_) => self.binary(Op::Div(sign), left, right),
            None => return None,
        };
        let negated = self.negate(right);
        let product = self.binary(Op::Mul, quotient, negated);
        Some(self.binary(Op::Add, left, product))
    }

    fn divide_unsigned(&mut self, dividend: Value, divisor: u64) -> Value {
        const SHIFT: Op = Op::Shr(Sign::Unsigned);
        const MULTIPLY: Op = Op::MulHigh(Sign::Unsigned);
        if divisor.is_power_of_two() {
            return self.with_constant(SHIFT, dividend, divisor.ilog2().into());
        }
        let width = self.ty(dividend).bits();
        let largest = self.facts(dividend).range(Sign::Unsigned).1 as u128;
        if let Some((factor, shift)) = reciprocal(divisor, largest, width) {
            let product = self.with_constant(MULTIPLY, dividend, factor);
            return self.with_constant(SHIFT, product, shift);
        }
        let twos = divisor.trailing_zeros();
        if let Some((factor, shift)) = reciprocal(divisor >> twos, largest >> twos, width) {
            let halved = self.with_constant(SHIFT, dividend, twos.into());
            let product = self.with_constant(MULTIPLY, halved, factor);
            return self.with_constant(SHIFT, product, shift);
        }
        // The factor has one bit too many; that bit's share is added by averaging with the dividend.
        let excess = (2u128 << divisor.ilog2()) - u128::from(divisor);
        let product =
            self.with_constant(MULTIPLY, dividend, ((excess << width) / u128::from(divisor)) as u64 + 1);
        let difference = self.binary(Op::Sub, dividend, product);
        let half = self.with_constant(SHIFT, difference, 1);
        let average = self.binary(Op::Add, half, product);
        self.with_constant(SHIFT, average, divisor.ilog2().into())
    }

    fn divide_signed(&mut self, dividend: Value, divisor: u64) -> Value {
        let width = self.ty(dividend).bits();
        let top = u64::from(width) - 1;
        if divisor == 1 {
            return dividend;
        }
        let found = reciprocal(divisor, 1 << top, width).filter(|_| !divisor.is_power_of_two());
        let Some((factor, shift)) = found else {
            let twos = u64::from(divisor.ilog2());
            let signs = self.with_constant(Op::Shr(Sign::Signed), dividend, top);
            let bias = self.with_constant(Op::Shr(Sign::Unsigned), signs, top + 1 - twos);
            let biased = self.binary(Op::Add, dividend, bias);
            return self.with_constant(Op::Shr(Sign::Signed), biased, twos);
        };
        let mut product = self.with_constant(Op::MulHigh(Sign::Signed), dividend, factor);
        if factor >> top != 0 {
            product = self.binary(Op::Add, product, dividend);
        }
        let floor = self.with_constant(Op::Shr(Sign::Signed), product, shift);
        let is_negative = self.with_constant(Op::Shr(Sign::Unsigned), dividend, top);
        self.binary(Op::Add, floor, is_negative)
    }
}

/// A factor of `width` bits and a shift such that `x * factor >> (width + shift)` is `x / divisor` up to
/// `largest`. One exists whenever `largest` is at most `2^(width - 1)`.
fn reciprocal(divisor: u64, largest: u128, width: u32) -> Option<(u64, u64)> {
    (0..=divisor.ilog2()).find_map(|shift| {
        let scale = 1u128 << (width + shift);
        let factor = scale.div_ceil(divisor.into());
        let error = factor * u128::from(divisor) - scale;
        (factor >> width == 0 && error * largest < scale).then_some((factor as u64, shift.into()))
    })
}
