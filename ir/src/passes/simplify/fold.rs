//! The value of an integer operation on constants.

use super::facts::low_bits;
use super::{Args, Simplifier};
use crate::{Cond, Op, Sign, Type};

impl Simplifier<'_> {
    pub(super) fn evaluate(&self, op: Op, ty: Type, args: Args) -> Option<u64> {
        let bits = args.map(|arg| self.bits(arg).unwrap_or(0));
        match op {
            Op::Float(..) | Op::FloatCompare(..) | Op::Convert(_) => super::float::evaluate(op, bits),
            _ => integer(op, self.ty(args[0]), bits).map(|result| result & ty.mask()),
        }
    }
}

/// The bits as a number of this sign.
pub(super) fn number(ty: Type, sign: Sign, bits: u64) -> i128 {
    if sign == Sign::Signed { ty.signed(bits).into() } else { (bits & ty.mask()).into() }
}

/// `ty` is the type of the first operand. Bits above the result's width are unspecified.
pub(in crate::passes) fn integer(op: Op, ty: Type, [left, right, third]: [u64; 3]) -> Option<u64> {
    let width = ty.bits();
    let both = |sign| (number(ty, sign, left), number(ty, sign, right));
    Some(match op {
        Op::Add => left.wrapping_add(right),
        Op::Sub => left.wrapping_sub(right),
        Op::Mul => left.wrapping_mul(right),
        Op::MulHigh(sign) => (both(sign).0.wrapping_mul(both(sign).1) >> width) as u64,
        Op::MulWide(sign) => (both(sign).0 * both(sign).1) as u64,
        Op::Div(sign) => both(sign).0.checked_div(both(sign).1)? as u64,
        Op::Rem(sign) => both(sign).0.checked_rem(both(sign).1)? as u64,
        Op::Min(sign) => both(sign).0.min(both(sign).1) as u64,
        Op::Max(sign) => both(sign).0.max(both(sign).1) as u64,
        Op::Abs => ty.signed(left).unsigned_abs(),
        Op::And => left & right,
        Op::Or => left | right,
        Op::Xor => left ^ right,
        Op::Logic3(table) => (0..8).filter(|row| table >> row & 1 != 0).fold(0, |result, row| {
            let literal = |bits: u64, place: u8| if row >> place & 1 != 0 { bits } else { !bits };
            result | literal(left, 2) & literal(right, 1) & literal(third, 0)
        }),
        Op::Shl => (u128::from(left) << right.min(64)) as u64,
        Op::Shr(sign) => (both(sign).0 >> right.min(64)) as u64,
        Op::Funnel { left: leftward, wrap } => {
            let (pair, amount) = (right << 32 | left, if wrap { third & 31 } else { third.min(32) });
            if leftward { pair << amount >> 32 } else { pair >> amount }
        }
        Op::Permute => permute(left, right, third),
        Op::PopCount => left.count_ones().into(),
        Op::FindHighBit(sign) => {
            let magnitude = if both(sign).0 < 0 { !left & ty.mask() } else { left };
            magnitude.checked_ilog2().map_or(u64::MAX, u64::from)
        }
        Op::ShiftToTop(sign) => {
            let position = integer(Op::FindHighBit(sign), ty, [left, right, third])?;
            31u64.checked_sub(position).unwrap_or(u64::MAX)
        }
        Op::ReverseBits => left.reverse_bits() >> (64 - width),
        Op::SignExtend(bits) => ((left << (64 - bits)) as i64 >> (64 - bits)) as u64,
        Op::Widen(sign) => both(sign).0 as u64,
        Op::Low => left,
        Op::High => left >> 32,
        Op::Pack => right << 32 | left,
        Op::Compare(cond) => compare(cond, ty, left, right).into(),
        Op::Select => [third, right][left as usize & 1],
        _ => return None,
    })
}

pub(super) fn compare(cond: Cond, ty: Type, left: u64, right: u64) -> bool {
    let order = |sign| number(ty, sign, left).cmp(&number(ty, sign, right));
    match cond {
        Cond::Eq => order(Sign::Unsigned).is_eq(),
        Cond::Ne => order(Sign::Unsigned).is_ne(),
        Cond::Lt(sign) => order(sign).is_lt(),
        Cond::Le(sign) => order(sign).is_le(),
        Cond::Gt(sign) => order(sign).is_gt(),
        Cond::Ge(sign) => order(sign).is_ge(),
    }
}

pub(super) fn permute(low: u64, high: u64, selector: u64) -> u64 {
    let pair = high << 32 | low & low_bits(32);
    (0..4).fold(0, |result, place| {
        let nibble = selector >> (4 * place);
        let byte = pair >> (8 * (nibble & 7)) & 0xff;
        result | if nibble & 8 == 0 { byte } else { (byte >> 7) * 0xff } << (8 * place)
    })
}
