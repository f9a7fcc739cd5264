//! Rules for sums, products and extrema.

use super::Simplifier;
use super::transfer::decide;
use crate::{Cond, Op, Sign, Type, Value};

impl Simplifier<'_> {
    pub(super) fn negate(&mut self, value: Value) -> Value {
        let zero = self.constant(self.ty(value), 0);
        self.binary(Op::Sub, zero, value)
    }

    fn as_negation(&self, value: Value) -> Option<Value> {
        let (Op::Sub, [zero, inner, _]) = self.def(value) else { return None };
        (self.bits(zero) == Some(0)).then_some(inner)
    }

    pub(super) fn add(&mut self, left: Value, right: Value) -> Option<Value> {
        if let Some(addend) = self.bits(right) {
            if addend == 0 {
                return Some(left);
            }
            if let Some((base, offset)) = self.as_sum(left) {
                return Some(self.with_constant(Op::Add, base, addend.wrapping_add(offset as u64)));
            }
            if let Some(sum) = self.sum_without_carry(left, addend) {
                return Some(sum);
            }
            let (minuend, subtrahend) = match self.def(left) {
                (Op::Sub, [minuend, subtrahend, _]) => (self.bits(minuend)?, subtrahend),
                (Op::Xor, [inner, mask, _]) if self.signed(mask) == Some(-1) => (u64::MAX, inner),
                _ => return None,
            };
            let total = self.constant(self.ty(left), minuend.wrapping_add(addend));
            return Some(self.binary(Op::Sub, total, subtrahend));
        }
        for (one, other) in [(left, right), (right, left)] {
            if let Some(negated) = self.as_negation(one) {
                return Some(self.binary(Op::Sub, other, negated));
            }
            if let (Op::Sub, [minuend, subtrahend, _]) = self.def(one)
                && subtrahend == other
            {
                return Some(minuend);
            }
        }
        None
    }

    pub(super) fn subtract(&mut self, left: Value, right: Value) -> Option<Value> {
        if let Some(subtrahend) = self.bits(right) {
            return Some(self.with_constant(Op::Add, left, subtrahend.wrapping_neg()));
        }
        let (left_base, left_offset) = self.as_sum(left).unwrap_or((left, 0));
        let (right_base, right_offset) = self.as_sum(right).unwrap_or((right, 0));
        if left_base == right_base {
            return Some(self.constant(self.ty(left), left_offset.wrapping_sub(right_offset) as u64));
        }
        if let Some(minuend) = self.bits(left).filter(|_| right_offset != 0 && self.is_used_once(right)) {
            let minuend = self.constant(self.ty(left), minuend.wrapping_sub(right_offset as u64));
            return Some(self.binary(Op::Sub, minuend, right_base));
        }
        if let Some(negated) = self.as_negation(right) {
            return Some(self.binary(Op::Add, left, negated));
        }
        match (self.def(left), self.def(right)) {
            ((Op::Add, [kept, removed, _]), _) | ((Op::Add, [removed, kept, _]), _) if removed == right => {
                Some(kept)
            }
            (_, (Op::Sub, [minuend, kept, _])) if minuend == left => Some(kept),
            (_, (Op::And, [whole, mask, _])) if whole == left => {
                Some(self.with_constant(Op::And, left, !self.bits(mask)?))
            }
            _ => None,
        }
    }

    /// `value` as something times a constant.
    pub(super) fn as_multiple(&self, value: Value) -> Option<(Value, u64)> {
        let shifted = || self.as_with_constant(Op::Shl, value).filter(|&(_, amount)| amount < 64);
        self.as_with_constant(Op::Mul, value).or_else(|| shifted().map(|(base, amount)| (base, 1 << amount)))
    }

    pub(super) fn multiply(&mut self, left: Value, right: Value) -> Option<Value> {
        let ty = self.ty(left);
        if let Some(factor) = self.bits(right) {
            if factor.is_power_of_two() {
                return Some(self.with_constant(Op::Shl, left, factor.ilog2().into()));
            }
            if factor == ty.mask() {
                return Some(self.negate(left));
            }
            if let Some((base, inner)) = self.as_multiple(left) {
                return Some(self.with_constant(Op::Mul, base, factor.wrapping_mul(inner)));
            }
        }
        if ty == Type::B64 { self.narrow_product(left, right) } else { None }
    }

    pub(super) fn multiply_wide(&mut self, sign: Sign, left: Value, right: Value) -> Option<Value> {
        if self.bits(right) == Some(1) {
            return Some(self.build(Op::Widen(sign), Type::B64, &[left]));
        }
        let is_unsigned = self.facts(left).is_non_negative() && self.facts(right).is_non_negative();
        (sign == Sign::Signed && is_unsigned)
            .then(|| self.build(Op::MulWide(Sign::Unsigned), Type::B64, &[left, right]))
    }

    pub(super) fn extremum(&mut self, op: Op, sign: Sign, left: Value, right: Value) -> Option<Value> {
        let (lower, higher) = if op == Op::Min(sign) { (left, right) } else { (right, left) };
        let holds = |cond| decide(cond, self.facts(left), self.facts(right)) == Some(true);
        if left == right || holds(Cond::Le(sign)) {
            Some(lower)
        } else if holds(Cond::Ge(sign)) {
            Some(higher)
        } else {
            self.merge_constants(op, left, right)
        }
    }

    /// `(x op a) op b` is `x op (a op b)` for an associative operation.
    pub(super) fn merge_constants(&mut self, op: Op, left: Value, right: Value) -> Option<Value> {
        let (base, inner) = self.as_with_constant(op, left).filter(|_| right.is_constant())?;
        let merged = self.with_constant(op, right, inner);
        Some(self.binary(op, base, merged))
    }
}
