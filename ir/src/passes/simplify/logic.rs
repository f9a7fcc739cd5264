//! Rules for logic, shifts and bit fields.

use super::facts::low_bits;
use super::{Args, Simplifier};
use crate::{Op, Sign, Type, Value};

impl Simplifier<'_> {
    pub(super) fn not(&mut self, value: Value) -> Value {
        self.with_constant(Op::Xor, value, u64::MAX)
    }

    pub(super) fn as_not(&self, value: Value) -> Option<Value> {
        self.as_with_constant(Op::Xor, value)
            .filter(|&(_, mask)| mask == self.ty(value).mask())
            .map(|(inner, _)| inner)
    }

    pub(super) fn bitwise(&mut self, op: Op, left: Value, right: Value) -> Option<Value> {
        let ty = self.ty(left);
        if left == right {
            return Some(if op == Op::Xor { self.constant(ty, 0) } else { left });
        }
        for (one, other) in [(left, right), (right, left)] {
            let (facts, other_facts) = (self.facts(one), self.facts(other));
            let changes_nothing = match op {
                Op::And => facts.possible() & !other_facts.ones == 0,
                Op::Or => other_facts.possible() & !facts.ones == 0,
                _ => other_facts.possible() == 0,
            };
            if changes_nothing {
                return Some(one);
            }
            if self.as_not(one) == Some(other) {
                return Some(self.constant(ty, if op == Op::And { 0 } else { u64::MAX }));
            }
            if let (inner @ (Op::And | Op::Or | Op::Xor), [first, second, _]) = self.def(one)
                && (first == other || second == other)
            {
                match (inner, op) {
                    (Op::Xor, Op::Xor) => return Some(if first == other { second } else { first }),
                    (Op::And, Op::And) | (Op::Or, Op::Or) => return Some(one),
                    (Op::And, Op::Or) | (Op::Or, Op::And) => return Some(other),
                    _ => {}
                }
            }
        }
        if let (Op::And, Some(mask), (Op::Or | Op::Xor, [first, second, _])) =
            (op, self.bits(right), self.def(left))
        {
            for (kept, masked_out) in [(first, second), (second, first)] {
                if self.facts(masked_out).possible() & mask == 0 {
                    return Some(self.binary(Op::And, kept, right));
                }
            }
        }
        if let (Op::Xor, Some(flipped)) = (op, self.bits(right))
            && let Some((base, inner)) = self.as_flip(left)
        {
            return Some(self.with_constant(Op::Xor, base, flipped ^ inner));
        }
        self.merge_constants(op, left, right).or_else(|| self.bitwise_by_halves(op, left, right))
    }

    /// `value` as something with constant bits flipped.
    pub(super) fn as_flip(&self, value: Value) -> Option<(Value, u64)> {
        let sets_clear_bits = |&(base, bits): &(Value, u64)| self.facts(base).possible() & bits == 0;
        self.as_with_constant(Op::Xor, value)
            .or_else(|| self.as_with_constant(Op::Or, value).filter(sets_clear_bits))
    }

    pub(super) fn shift_left(&mut self, value: Value, amount: Value) -> Option<Value> {
        let (ty, amount) = (self.ty(value), self.bits(amount)?);
        if amount == 0 {
            return Some(value);
        }
        match self.def(value) {
            (Op::Shl, [base, inner, _]) if let Some(inner) = self.bits(inner) => {
                Some(self.with_constant(Op::Shl, base, (amount + inner).min(64)))
            }
            (Op::Mul, [base, factor, _]) if let Some(factor) = self.bits(factor) => {
                Some(self.with_constant(Op::Mul, base, factor << amount))
            }
            (Op::Shr(_), [base, inner, _]) if self.bits(inner) == Some(amount) => {
                Some(self.with_constant(Op::And, base, u64::MAX << amount))
            }
            _ if ty == Type::B64 => self.wide_shift_left(value, amount),
            _ => None,
        }
    }

    pub(super) fn shift_right(&mut self, sign: Sign, value: Value, amount: Value) -> Option<Value> {
        let ty = self.ty(value);
        if sign == Sign::Signed && self.facts(value).is_non_negative() {
            return Some(self.binary(Op::Shr(Sign::Unsigned), value, amount));
        }
        if ty == Type::B64
            && let Some(narrowed) = self.wide_shift_right(sign, value, amount)
        {
            return Some(narrowed);
        }
        let amount = self.bits(amount)?;
        if amount == 0 {
            return Some(value);
        }
        if let Some((base, inner)) = self.as_with_constant(Op::Shr(sign), value) {
            return Some(self.with_constant(Op::Shr(sign), base, (amount + inner).min(ty.bits().into())));
        }
        let (base, inner) = self.as_with_constant(Op::Shl, value).filter(|_| amount < ty.bits().into())?;
        let kept_bits = ty.bits().checked_sub(inner as u32)?;
        let loses_nothing = match sign {
            Sign::Signed => self.facts(base).fits_signed(kept_bits),
            Sign::Unsigned => self.facts(base).possible() & !low_bits(kept_bits) == 0,
        };
        match sign {
            _ if loses_nothing && inner >= amount => Some(self.with_constant(Op::Shl, base, inner - amount)),
            _ if loses_nothing => Some(self.with_constant(Op::Shr(sign), base, amount - inner)),
            _ if inner != amount => None,
            Sign::Unsigned => Some(self.with_constant(Op::And, base, low_bits(kept_bits))),
            Sign::Signed if ty == Type::B32 && matches!(kept_bits, 8 | 16) => {
                Some(self.build(Op::SignExtend(kept_bits as u8), ty, &[base]))
            }
            Sign::Signed => None,
        }
    }

    pub(super) fn funnel(&mut self, leftward: bool, wrap: bool, [low, high, amount]: Args) -> Option<Value> {
        let amount = if wrap { self.bits(amount)? & 31 } else { self.bits(amount)?.min(32) };
        match if leftward { 32 - amount } else { amount } {
            0 => Some(low),
            32 => Some(high),
            rightward if self.bits(high) == Some(0) => {
                Some(self.with_constant(Op::Shr(Sign::Unsigned), low, rightward))
            }
            rightward if self.bits(low) == Some(0) => Some(self.with_constant(Op::Shl, high, 32 - rightward)),
            _ => None,
        }
    }

    /// The start and length of a constant field. Fields that leave the value are not touched.
    fn field(&self, ty: Type, start: Value, length: Value) -> Option<(u64, u64)> {
        let (start, length) = (self.bits(start)?, self.bits(length)?);
        (length > 0 && start + length <= ty.bits().into()).then_some((start, length))
    }

    pub(super) fn extract_bits(
        &mut self,
        sign: Sign,
        value: Value,
        start: Value,
        length: Value,
    ) -> Option<Value> {
        let ty = self.ty(value);
        let (start, length) = self.field(ty, start, length)?;
        let width = u64::from(ty.bits());
        Some(if sign == Sign::Unsigned {
            let shifted = self.with_constant(Op::Shr(sign), value, start);
            self.with_constant(Op::And, shifted, low_bits(length as u32))
        } else {
            let at_top = self.with_constant(Op::Shl, value, width - start - length);
            self.with_constant(Op::Shr(sign), at_top, width - length)
        })
    }

    pub(super) fn insert_bits(
        &mut self,
        field: Value,
        base: Value,
        start: Value,
        length: Value,
    ) -> Option<Value> {
        let (start, length) = self.field(self.ty(base), start, length)?;
        let mask = low_bits(length as u32) << start;
        let shifted = self.with_constant(Op::Shl, field, start);
        let inserted = self.with_constant(Op::And, shifted, mask);
        let kept = self.with_constant(Op::And, base, !mask);
        Some(self.binary(Op::Or, kept, inserted))
    }
}
