//! Moves constants outward through the computation of an address and into the offset of the access, so
//! that neighbouring accesses share one base. A constant crosses a widening only if the narrow sum is
//! proved not to wrap.

use super::Simplifier;
use super::fold::number;
use crate::{Effects, Inst, Op, Sign, Space, Type, Value};

/// The machine's offsets are signed and have 24 bits, or 16 in the constant banks.
fn offset_limit(space: Space) -> i64 {
    if matches!(space, Space::Const | Space::Param) { 1 << 15 } else { 1 << 23 }
}

fn is_small(offset: i128) -> bool {
    offset.abs() < offset_limit(Space::Global).into()
}

impl Simplifier<'_> {
    /// `value` as something plus a constant, modulo its width.
    pub(super) fn as_sum(&self, value: Value) -> Option<(Value, i64)> {
        let (op @ (Op::Add | Op::Or | Op::Xor), [base, addend, _]) = self.def(value) else { return None };
        let bits = self.bits(addend)?;
        (op == Op::Add || self.facts(base).possible() & bits == 0)
            .then(|| (base, self.ty(value).signed(bits)))
    }

    /// Like [`as_sum`](Self::as_sum), but also splits an exclusive or into the bits that flip and those that add.
    fn split_sum(&mut self, value: Value) -> Option<(Value, i64)> {
        self.as_sum(value).or_else(|| {
            let (base, bits) = self.as_with_constant(Op::Xor, value)?;
            let added = bits & self.facts(base).zeros;
            (added != 0 && is_small(added.into()))
                .then(|| (self.with_constant(Op::Xor, base, bits & !added), added as i64))
        })
    }

    /// Whether `base + offset` cannot wrap when read with this sign.
    pub(super) fn adds_exactly(&self, base: Value, offset: i64, sign: Sign) -> bool {
        let (ty, (min, max)) = (self.ty(base), self.facts(base).range(sign));
        let is_carry_free = offset >= 0 && self.facts(base).possible() & offset as u64 == 0;
        is_carry_free
            || [min, max]
                .iter()
                .all(|end| end + i128::from(offset) == number(ty, sign, (end + i128::from(offset)) as u64))
    }

    pub(super) fn pull_constant(&mut self, op: Op, ty: Type, left: Value, right: Value) -> Option<Value> {
        let (base, offset) = match op {
            Op::Add if right.is_constant() => {
                let (base, offset) = self.split_sum(left)?;
                (base, i128::from(offset) + i128::from(self.signed(right)?))
            }
            Op::Or | Op::Xor if right.is_constant() => return None,
            Op::Or | Op::Xor => {
                let is_disjoint = self.facts(left).possible() & self.facts(right).possible() == 0;
                if (is_disjoint || op == Op::Xor)
                    && let Some(value) = self.pull_flips(op, left, right)
                {
                    return Some(value);
                }
                return if is_disjoint { self.pull_constant(Op::Add, ty, left, right) } else { None };
            }
            Op::Add | Op::Sub => {
                let mut small_sum =
                    |value| self.split_sum(value).filter(|&(_, offset)| is_small(offset.into()));
                let (left, left_offset) = small_sum(left).unwrap_or((left, 0));
                let (right, right_offset) = small_sum(right).unwrap_or((right, 0));
                if (left_offset, right_offset) == (0, 0) {
                    return None;
                }
                let offset =
                    if op == Op::Add { left_offset + right_offset } else { left_offset - right_offset };
                (self.binary(op, left, right), offset.into())
            }
            Op::Shl | Op::Mul => {
                let factor = match op {
                    Op::Shl => 1 << self.bits(right).filter(|&amount| amount < 24)?,
                    _ => i128::from(self.signed(right)?),
                };
                if let (Op::Shl, Some((base, bits))) = (op, self.as_flip(left)) {
                    let shifted = self.binary(op, base, right);
                    if self.ty(shifted) == Type::B32 {
                        return Some(self.with_constant(Op::Xor, shifted, bits.wrapping_mul(factor as u64)));
                    }
                }
                let (base, offset) =
                    self.split_sum(left).filter(|&(_, offset)| is_small(i128::from(offset) * factor))?;
                (self.binary(op, base, right), i128::from(offset) * factor)
            }
            Op::MulWide(sign) | Op::Widen(sign) => {
                let is_product = op == Op::MulWide(sign);
                let factor = if is_product { number(Type::B32, sign, self.bits(right)?) } else { 1 };
                let (base, offset) = self.split_sum(left)?;
                // A signed index that cannot be negative may have been made unsigned on the way.
                let may_be_signed =
                    self.facts(left).is_non_negative() && factor <= i32::MAX.into() && factor >= 0;
                let sign = [Some(sign), may_be_signed.then_some(Sign::Signed)].into_iter().flatten().find(
                    |&sign| self.adds_exactly(base, offset, sign) && is_small(i128::from(offset) * factor),
                )?;
                let base = match is_product {
                    true => self.build(Op::MulWide(sign), ty, &[base, right]),
                    false => self.widened(sign, base),
                };
                (base, i128::from(offset) * factor)
            }
            Op::Low | Op::ToGeneric(Space::Global) => {
                let (base, offset) = self.as_sum(left)?;
                (self.build(op, ty, &[base]), offset.into())
            }
            _ => return None,
        };
        Some(self.with_constant(Op::Add, base, offset as u64))
    }

    /// For an exclusive or, or an or of disjoint bits.
    fn pull_flips(&mut self, op: Op, left: Value, right: Value) -> Option<Value> {
        let (left, left_bits) = self.as_flip(left).unwrap_or((left, 0));
        let (right, right_bits) = self.as_flip(right).unwrap_or((right, 0));
        if left_bits | right_bits == 0 {
            return None;
        }
        let stays_disjoint = self.facts(left).possible() & self.facts(right).possible() == 0;
        let base = self.binary(if stays_disjoint { op } else { Op::Xor }, left, right);
        Some(self.with_constant(Op::Xor, base, left_bits ^ right_bits))
    }

    pub(super) fn fold_offsets(&mut self, inst: &mut Inst) {
        let Some(access) = inst.op.access() else {
            if let Op::Intrinsic(_, effects) = inst.op
                && effects.intersects(Effects::READS | Effects::WRITES)
            {
                // Selection looks for a plain sum in an intrinsic's address.
                self.in_address = true;
                for arg in inst.args_mut().iter_mut().take(2) {
                    if let (Op::Or | Op::Xor, _) = self.def(*arg)
                        && self.ty(*arg) != Type::Pred
                        && let Some((base, offset)) = self.split_sum(*arg)
                    {
                        *arg = self.with_constant(Op::Add, base, offset as u64);
                    }
                }
            }
            return;
        };
        self.in_address = true;
        let address = inst.args()[0];
        let ty = self.ty(address);
        let (base, addend) = match self.signed(address) {
            Some(0) => return,
            Some(addend) => (self.constant(ty, 0), addend),
            None if let Some(sum) = self.split_sum(address) => sum,
            None => return,
        };
        let (total, limit) =
            (ty.signed(addend.wrapping_add(access.offset.into()) as u64), offset_limit(access.space));
        // Of an offset that is too large, the round part stays in the base, where neighbours share it.
        let offset = if (-limit..limit).contains(&total) { total } else { total & (limit - 1) };
        inst.args_mut()[0] = self.with_constant(Op::Add, base, total.wrapping_sub(offset) as u64);
        if let Some(access) = inst.op.access_mut() {
            access.offset = offset as i32;
        }
    }
}
