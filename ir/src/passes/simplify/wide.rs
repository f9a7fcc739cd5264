//! Rules that take 64-bit values apart, or compute them in 32 bits.

use super::facts::Facts;
use super::{Args, Simplifier};
use crate::{Op, Sign, Space, Type, Value};

impl Simplifier<'_> {
    pub(super) fn low_half(&mut self, value: Value) -> Value {
        self.build(Op::Low, Type::B32, &[value])
    }

    pub(super) fn high_half(&mut self, value: Value) -> Value {
        self.build(Op::High, Type::B32, &[value])
    }

    pub(super) fn widened(&mut self, sign: Sign, value: Value) -> Value {
        self.build(Op::Widen(sign), Type::B64, &[value])
    }

    /// Applies `op` to the low halves and extends the result.
    pub(super) fn in_low_halves(&mut self, op: Op, sign: Sign, left: Value, right: Value) -> Value {
        let (left, right) = (self.low_half(left), self.low_half(right));
        let narrow = self.binary(op, left, right);
        self.widened(sign, narrow)
    }

    pub(super) fn widen(&mut self, sign: Sign, value: Value) -> Option<Value> {
        if sign == Sign::Signed && self.facts(value).is_non_negative() {
            return Some(self.widened(Sign::Unsigned, value));
        }
        // One instruction multiplies, widens and adds to a base.
        let (base, factor) =
            self.as_multiple(value).filter(|_| self.in_address && self.is_used_once(value))?;
        let product = self.facts(base).widen(sign).multiply(Facts::constant(Type::B64, factor), Type::B64);
        (factor < 1 << 31 && product.is_narrow(sign)).then(|| {
            let factor = self.constant(Type::B32, factor);
            self.build(Op::MulWide(sign), Type::B64, &[base, factor])
        })
    }

    pub(super) fn low(&mut self, value: Value) -> Option<Value> {
        match self.def(value) {
            (Op::Widen(_) | Op::Pack, [low, ..]) => Some(low),
            (Op::MulWide(_), [left, right, _]) if self.is_used_once(value) => {
                Some(self.binary(Op::Mul, left, right))
            }
            _ => None,
        }
    }

    pub(super) fn high(&mut self, value: Value) -> Option<Value> {
        match self.def(value) {
            (Op::Pack, [_, high, _]) => Some(high),
            (Op::Widen(Sign::Signed), [low, ..]) => Some(self.with_constant(Op::Shr(Sign::Signed), low, 31)),
            _ => None,
        }
    }

    pub(super) fn pack(&mut self, low: Value, high: Value) -> Option<Value> {
        match (self.def(low), self.def(high)) {
            ((Op::Low, [whole, ..]), (Op::High, [same, ..])) if whole == same => Some(whole),
            _ if self.bits(high) == Some(0) => Some(self.widened(Sign::Unsigned, low)),
            _ if self.as_with_constant(Op::Shr(Sign::Signed), high) == Some((low, 31)) => {
                Some(self.widened(Sign::Signed, low))
            }
            _ => None,
        }
    }

    pub(super) fn bitwise_by_halves(&mut self, op: Op, left: Value, right: Value) -> Option<Value> {
        let is_split = |value: Value| {
            value.is_constant() || matches!(self.def(value).0, Op::Pack | Op::Widen(Sign::Unsigned))
        };
        if !(is_split(left) && is_split(right)) {
            return None;
        }
        let halves = [Op::Low, Op::High].map(|half| {
            let (left, right) = (self.build(half, Type::B32, &[left]), self.build(half, Type::B32, &[right]));
            self.binary(op, left, right)
        });
        Some(self.build(Op::Pack, Type::B64, &halves))
    }

    /// A matrix descriptor is such a sum, of a few bits of an address and a constant with a high half.
    pub(super) fn sum_without_carry(&mut self, value: Value, addend: u64) -> Option<Value> {
        let (Op::Widen(Sign::Unsigned), [low, ..]) = self.def(value) else { return None };
        let (low_addend, high) = (addend & Type::B32.mask(), addend >> 32);
        let fits = self.facts(low).range(Sign::Unsigned).1 + i128::from(low_addend) <= u32::MAX.into();
        (fits && high != 0 && !self.in_address).then(|| {
            let halves = [self.with_constant(Op::Add, low, low_addend), self.constant(Type::B32, high)];
            self.build(Op::Pack, Type::B64, &halves)
        })
    }

    pub(super) fn narrow_product(&mut self, left: Value, right: Value) -> Option<Value> {
        if let (Some(factor), (Op::MulWide(sign), [base, inner, _])) = (self.signed(right), self.def(left))
            && let Some(inner) = self.signed(inner).filter(|&inner| inner >= 0)
            && let Some(merged @ 0..) =
                inner.checked_mul(factor).and_then(|merged| i32::try_from(merged).ok())
        {
            let merged = self.constant(Type::B32, merged as u64);
            return Some(self.build(Op::MulWide(sign), Type::B64, &[base, merged]));
        }
        let sign = self.facts(left).narrow_with(self.facts(right))?;
        let halves = [self.low_half(left), self.low_half(right)];
        Some(self.build(Op::MulWide(sign), Type::B64, &halves))
    }

    /// For amounts from 1 to 63.
    pub(super) fn wide_shift_left(&mut self, value: Value, amount: u64) -> Option<Value> {
        if amount < 32 {
            let factor = self.constant(Type::B64, 1 << amount);
            return self.narrow_product(value, factor);
        }
        let (zero, low) = (self.constant(Type::B32, 0), self.low_half(value));
        let high = self.with_constant(Op::Shl, low, amount - 32);
        Some(self.build(Op::Pack, Type::B64, &[zero, high]))
    }

    pub(super) fn wide_shift_right(&mut self, sign: Sign, value: Value, amount: Value) -> Option<Value> {
        let shifted = match (self.bits(amount), self.def(value)) {
            (Some(amount @ 32..), _) => {
                let high = self.high_half(value);
                self.with_constant(Op::Shr(sign), high, amount - 32)
            }
            (Some(amount @ 2..), (Op::Pack, [low, high, _])) if self.bits(low) == Some(0) => {
                let factor = self.constant(Type::B32, 1 << (32 - amount));
                return Some(self.build(Op::MulWide(sign), Type::B64, &[high, factor]));
            }
            _ if self.facts(value).is_narrow(sign) => {
                let low = self.low_half(value);
                self.binary(Op::Shr(sign), low, amount)
            }
            _ => return None,
        };
        Some(self.widened(sign, shifted))
    }

    /// Computes in 32 bits a result that is known to fit them.
    pub(super) fn narrow(&mut self, op: Op, [left, right, third]: Args, facts: Facts) -> Option<Value> {
        let sign = facts.narrow_with(facts)?;
        match op {
            // The constant is on its way to an access.
            Op::Add if self.in_address && right.is_constant() => None,
            Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor => {
                Some(self.in_low_halves(op, sign, left, right))
            }
            Op::Min(order) | Op::Max(order) => {
                let sign = self.facts(left).narrow_with(self.facts(right))?;
                let narrow_order = if sign == Sign::Unsigned { sign } else { order };
                let narrow_op =
                    if op == Op::Min(order) { Op::Min(narrow_order) } else { Op::Max(narrow_order) };
                Some(self.in_low_halves(narrow_op, sign, left, right))
            }
            Op::Select => {
                let args = [left, self.low_half(right), self.low_half(third)];
                let narrow = self.build(op, Type::B32, &args);
                Some(self.widened(sign, narrow))
            }
            _ => None,
        }
    }

    pub(super) fn leave_generic(&mut self, space: Space, pointer: Value) -> Option<Value> {
        match self.def(pointer) {
            _ if space == Space::Global => Some(pointer),
            (Op::ToGeneric(origin), [address, ..]) if origin == space => Some(address),
            _ => None,
        }
    }
}
