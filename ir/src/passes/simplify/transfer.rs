//! What is known of an operation's result, from what is known of its operands.

use super::facts::{Facts, low_bits};
use super::{Args, Simplifier};
use crate::{Block, Cond, Inst, Op, Sign, Special, Symbol, Type};

impl Simplifier<'_> {
    pub(super) fn transfer(&self, op: Op, ty: Type, args: Args) -> Facts {
        let unknown = Facts::unknown(ty);
        let aligned = |align: u32| Facts::from_bits(ty, low_bits(align.max(1).trailing_zeros()), 0);
        let (left, right) = match op {
            Op::Float(..) | Op::FloatCompare(..) => return unknown,
            _ => (self.facts(args[0]), self.facts(args[1])),
        };
        let keeps_width = |facts: Facts| {
            let reach = 1i128 << (left.signed_width().max(right.signed_width()) - 1);
            facts.within(ty, -reach, reach - 1)
        };
        match op {
            Op::Add => left.add(right, false, ty),
            Op::Sub => left.add(right.complement(ty), true, ty),
            Op::Mul => left.multiply(right, ty),
            Op::MulWide(sign) => left.widen(sign).multiply(right.widen(sign), ty),
            Op::MulHigh(sign) if ty == Type::B32 => {
                high_half(left.widen(sign).multiply(right.widen(sign), Type::B64))
            }
            Op::MulHigh(Sign::Unsigned) => {
                let product = left.range(Sign::Unsigned).1 as u128 * right.range(Sign::Unsigned).1 as u128;
                unknown.within(ty, 0, (product >> 64) as i128)
            }
            Op::Div(sign) | Op::Rem(sign) if left.range(sign).0 >= 0 && right.range(sign).0 > 0 => {
                let ((_, largest), (least_divisor, largest_divisor)) = (left.range(sign), right.range(sign));
                let bound = if op == Op::Div(sign) {
                    largest / least_divisor
                } else {
                    largest.min(largest_divisor - 1)
                };
                unknown.within(ty, 0, bound)
            }
            Op::Min(sign) | Op::Max(sign) => {
                let pick = if op == Op::Min(sign) { i128::min } else { i128::max };
                let (left_range, right_range) = (left.range(sign), right.range(sign));
                left.either(right).within(
                    ty,
                    pick(left_range.0, right_range.0),
                    pick(left_range.1, right_range.1),
                )
            }
            Op::Abs => unknown.within(ty, 0, i128::from(left.min).abs().max(left.max.into())),
            Op::And => {
                let facts =
                    keeps_width(Facts::from_bits(ty, left.zeros | right.zeros, left.ones & right.ones));
                facts.within(ty, 0, left.range(Sign::Unsigned).1.min(right.range(Sign::Unsigned).1))
            }
            Op::Or if left.possible() & right.possible() == 0 => left.add(right, false, ty),
            Op::Or => keeps_width(Facts::from_bits(ty, left.zeros & right.zeros, left.ones | right.ones)),
            Op::Xor => {
                let known = (left.zeros | left.ones) & (right.zeros | right.ones);
                keeps_width(Facts::from_bits(
                    ty,
                    known & !(left.ones ^ right.ones),
                    known & (left.ones ^ right.ones),
                ))
            }
            Op::Shl => match right.value() {
                Some(amount) => left.shift_left(amount, ty),
                None => {
                    let (least, most) = right.range(Sign::Unsigned);
                    let facts =
                        Facts::from_bits(ty, low_bits(left.zeros.trailing_ones() + least.min(64) as u32), 0);
                    let is_bounded = left.is_non_negative() && most < 64;
                    if is_bounded { facts.within(ty, 0, i128::from(left.max) << most) } else { facts }
                }
            },
            Op::Shr(sign) => match right.value() {
                Some(amount) => left.shift_right(sign, amount, ty),
                None => unknown.within(ty, left.range(sign).0.min(0), left.range(sign).1.max(0)),
            },
            Op::Permute
                if let [_, _, selector] = args
                    && let Some(selector) = self.bits(selector) =>
            {
                let permuted = |low: u64, high: u64| super::fold::permute(low, high, selector);
                Facts::from_bits(ty, permuted(left.zeros, right.zeros), permuted(left.ones, right.ones))
            }
            Op::PopCount => {
                Facts::from_range(ty, left.ones.count_ones().into(), left.possible().count_ones().into())
            }
            Op::FindHighBit(_) | Op::ShiftToTop(_) => {
                Facts::from_range(ty, -1, i64::from(self.ty(args[0]).bits()) - 1)
            }
            Op::SignExtend(bits) => {
                let spare = u64::from(32 - bits);
                left.shift_left(spare, ty).shift_right(Sign::Signed, spare, ty)
            }
            Op::Widen(sign) => left.widen(sign),
            Op::Low => {
                Facts::from_bits(ty, left.zeros, left.ones).within(ty, left.min.into(), left.max.into())
            }
            Op::High => high_half(left),
            Op::Pack => Facts::from_bits(
                ty,
                !(left.possible() | right.possible() << 32),
                left.ones | right.ones << 32,
            ),
            Op::Compare(cond) => {
                decide(cond, left, right).map_or(unknown, |truth| Facts::constant(ty, truth.into()))
            }
            Op::Select => {
                let [_, _, if_false] = args;
                right.either(self.facts(if_false))
            }
            Op::Address(Symbol::Variable(id)) => aligned(self.context.variables[id].align),
            Op::SlotAddress(slot) => aligned(self.slots[slot].align.min(16)),
            Op::ToGeneric(space) | Op::FromGeneric(space) => {
                // The parameters start in the middle of their bank. The other windows are aligned to far more.
                let kept = if space == crate::Space::Param { 0xf } else { 0xff };
                Facts::from_bits(ty, left.zeros & kept, left.ones & kept)
            }
            Op::Special(special) => {
                self.special_range(special).map_or(unknown, |(min, max)| Facts::from_range(ty, min, max))
            }
            Op::Load(access) => loaded(ty, access.size, access.signed),
            _ => unknown,
        }
    }

    /// For a result of an instruction that has effects or several results.
    pub(super) fn opaque_facts(&self, inst: &Inst, position: usize) -> Facts {
        let ty = self.ty(inst.results()[position]);
        let facts = match inst.op {
            Op::Load(access) => loaded(ty, access.size, access.signed),
            // Elsewhere the other lane may be at another shuffle, or know other things.
            Op::Shuffle(_) if position == 0 && self.is_kernel && self.block == Block::ENTRY => {
                let sent = self.facts(inst.args()[0]);
                if sent.is_non_negative() { Facts::from_range(ty, 0, sent.max) } else { Facts::unknown(ty) }
            }
            _ => Facts::unknown(ty),
        };
        inst.fallbacks().get(position).map_or(facts, |&kept| facts.either(self.facts(kept)))
    }

    fn special_range(&self, special: Special) -> Option<(i64, i64)> {
        let hardware = self.context.hardware;
        let block_size = |axis: u8| {
            if let Some(required) = self.bounds.required_threads {
                let size = i64::from(required[usize::from(axis)].max(1));
                return (size, size);
            }
            // `.maxntid` limits only the product of the sizes.
            let total = |sizes: [u32; 3]| {
                sizes.iter().map(|&size| i64::from(size.clamp(1, hardware.max_block_threads))).product()
            };
            let most = i64::from(hardware.max_block_size[usize::from(axis)]);
            (1, self.bounds.max_threads.map_or(most, total).min(most))
        };
        let grid_size = |axis: u8| match self.bounds.blocks_are_clusters {
            true => i64::from(i32::MAX),
            false => i64::from(hardware.max_grid_size[usize::from(axis)]),
        };
        Some(match special {
            Special::Tid(axis @ 0..3) => (0, block_size(axis).1 - 1),
            Special::Ntid(axis @ 0..3) => block_size(axis),
            Special::Ctaid(axis @ 0..3) => (0, grid_size(axis) - 1),
            Special::Nctaid(axis @ 0..3) => (1, grid_size(axis)),
            Special::LaneId => (0, 31),
            Special::LaneMaskLt => (0, i32::MAX.into()),
            _ => return None,
        })
    }
}

fn high_half(facts: Facts) -> Facts {
    let (min, max) = (facts.min >> 32, facts.max >> 32);
    Facts::from_bits(Type::B32, facts.zeros >> 32, facts.ones >> 32).within(Type::B32, min.into(), max.into())
}

fn loaded(ty: Type, size: u8, signed: bool) -> Facts {
    match (size, signed) {
        (1 | 2, false) => Facts::from_range(ty, 0, (1 << (8 * size)) - 1),
        (1 | 2, true) => Facts::from_range(ty, -1 << (8 * size - 1), (1 << (8 * size - 1)) - 1),
        _ => Facts::unknown(ty),
    }
}

/// The outcome of a comparison, if the facts settle it.
pub(super) fn decide(cond: Cond, left: Facts, right: Facts) -> Option<bool> {
    match cond {
        Cond::Eq => {
            let bits_differ = (left.ones & right.zeros) | (left.zeros & right.ones) != 0;
            (bits_differ || left.max < right.min || right.max < left.min).then_some(false)
        }
        Cond::Lt(sign) => {
            let (left, right) = (left.range(sign), right.range(sign));
            if left.1 < right.0 { Some(true) } else { (left.0 >= right.1).then_some(false) }
        }
        Cond::Gt(sign) => decide(Cond::Lt(sign), right, left),
        Cond::Ne | Cond::Le(_) | Cond::Ge(_) => decide(cond.negated(), left, right).map(|truth| !truth),
    }
}
