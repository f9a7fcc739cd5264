//! Operations on `f64`.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};
use sass::{Flags, Mod, Op};

use super::Context;
use crate::fault::Exec;
use crate::float::Rounding;
use crate::lanes::{Lanes, mask_of, per_lane};

const SIGN: u64 = 1 << 63;
pub const QUIET: u64 = 1 << 51;
/// What an invalid operation gives.
const DEFAULT_NAN: u64 = 0xfff8 << 48;

impl Context<'_, '_> {
    /// A source with its modifiers, which leave a NaN as it is.
    pub(super) fn double(&self, source: usize) -> Lanes<f64> {
        let keep = if self.flagged(source, Flags::ABS) { !SIGN } else { !0 };
        let flip = if self.flagged(source, Flags::NEG) { SIGN } else { 0 };
        self.raw_pair(source).map(|bits| match f64::from_bits(bits) {
            value if value.is_nan() => value,
            _ => f64::from_bits(bits & keep ^ flip),
        })
    }
}

pub fn soft_rounding(rounding: Rounding) -> Round {
    match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
        Rounding::Zero => Round::TowardZero,
    }
}

/// The bits of `left * right + addend`. A NaN operand comes out quieted.
pub fn fused(left: f64, right: f64, addend: f64, rounding: Rounding) -> u64 {
    let nearest = left.mul_add(right, addend);
    if nearest.is_nan() {
        let operand = [right, addend, left].into_iter().find(|value| value.is_nan());
        operand.map_or(DEFAULT_NAN, |nan| nan.to_bits() | QUIET)
    } else if rounding == Rounding::Nearest {
        nearest.to_bits()
    } else {
        let soft = |value: f64| Double::from_bits(value.to_bits().into());
        soft(left).mul_add_r(soft(right), soft(addend), soft_rounding(rounding)).value.to_bits() as u64
    }
}

pub fn arithmetic(cx: &mut Context) -> Exec {
    let (first, second, rounding) = (cx.double(0), cx.double(1), cx.rounding());
    let (factor, addend) = match cx.step.inst.op {
        Op::DADD => ([1.0; 32], second),
        // The zero that changes no product's sign.
        Op::DMUL => (second, [if rounding == Rounding::Down { 0.0 } else { -0.0 }; 32]),
        _ => (second, cx.double(2)),
    };
    cx.produce_pair(&per_lane(|lane| fused(first[lane], factor[lane], addend[lane], rounding)))
}

pub fn compare(cx: &mut Context) -> Exec {
    let (left, right) = (cx.double(0), cx.double(1));
    let Some(extreme) = cx.step.first_of(&[Mod::MIN, Mod::MAX]) else {
        let condition = cx.condition();
        return cx.produce_comparison(mask_of(|lane| condition.holds(left[lane].partial_cmp(&right[lane]))));
    };
    let left_wins = cx.combine(mask_of(|lane| {
        let ordered = left[lane].total_cmp(&right[lane]).is_lt() == (extreme == Mod::MIN);
        !left[lane].is_nan() && (right[lane].is_nan() || ordered)
    }));
    let both_nan = cx.combine(mask_of(|lane| left[lane].is_nan() && right[lane].is_nan()));
    cx.set_predicate(0, left_wins);
    cx.set_predicate(1, both_nan);
    Ok(())
}
