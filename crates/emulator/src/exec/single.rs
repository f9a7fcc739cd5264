//! Operations on `f32`.

use std::f64::consts::TAU;

use sass::{Flags, Mod, Op};

use super::Context;
use crate::fault::Exec;
use crate::float::{Format, Rounding, format_of, saturate, sum_to_odd};
use crate::lanes::{Lanes, bit, mask_of, per_lane};

pub const SCALES: &[Mod] = &[Mod::D8, Mod::D4, Mod::D2, Mod::M2, Mod::M4, Mod::M8];
pub const FUNCTIONS: &[Mod] = {
    use Mod::*;
    &[COS, SIN, EX2, LG2, RCP, RSQ, RCP64H, RSQ64H, SQRT, TANH]
};

const SIGN: u32 = Format::F32.sign();

impl Context<'_, '_> {
    /// Applies a source's `|x|` and `-x` to the bits in `signs`.
    #[inline]
    pub(super) fn with_signs(&self, source: usize, values: Lanes, signs: u32) -> Lanes {
        if !self.flagged(source, Flags::ABS | Flags::NEG) {
            return values;
        }
        let keep = if self.flagged(source, Flags::ABS) { !signs } else { !0 };
        let flip = if self.flagged(source, Flags::NEG) { signs } else { 0 };
        per_lane(|lane| values[lane] & keep ^ flip)
    }

    pub(super) fn flushes(&self) -> bool {
        self.has(Mod::FTZ) || self.has(Mod::FMZ)
    }

    /// The bits of a source, with its modifiers and the instruction's flushing.
    #[inline]
    pub(super) fn single(&self, source: usize) -> Lanes {
        let values = self.with_signs(source, self.raw(source), SIGN);
        if self.flushes() { values.map(|bits| Format::F32.flush(bits)) } else { values }
    }
}

#[inline(always)]
pub fn widen(bits: u32) -> f64 {
    f32::from_bits(bits).into()
}

#[inline(always)]
fn canonical(value: f32) -> u32 {
    if value.is_nan() { Format::F32.nan() } else { value.to_bits() }
}

pub fn arithmetic(cx: &mut Context) -> Exec {
    let (op, rounding, first, second) = (cx.step.inst.op, cx.rounding(), cx.single(0), cx.single(1));
    let third = if op == Op::FFMA { cx.single(2) } else { second };
    let scale = SCALES.iter().zip([0.125, 0.25, 0.5, 2.0, 4.0, 8.0]).find(|(modifier, _)| cx.has(**modifier));
    let (flushes, saturates, zero_wins) = (cx.flushes(), cx.has(Mod::SAT), cx.has(Mod::FMZ));
    if rounding == Rounding::Nearest && scale.is_none() && !flushes && !saturates {
        let float = f32::from_bits;
        return match op {
            Op::FADD => cx.produce(|lane| canonical(float(first[lane]) + float(second[lane]))),
            Op::FMUL => cx.produce(|lane| canonical(float(first[lane]) * float(second[lane]))),
            _ => cx.produce(|lane| {
                canonical(float(first[lane]).mul_add(float(second[lane]), float(third[lane])))
            }),
        };
    }
    let scale = scale.map_or(1.0, |(_, factor)| factor);
    cx.produce(|lane| {
        let (first, second) = (widen(first[lane]), widen(second[lane]));
        let product = if zero_wins && (first == 0.0 || second == 0.0) { 0.0 } else { first * second };
        let exact = match op {
            Op::FADD => sum_to_odd(first, second, rounding),
            Op::FMUL => product * scale,
            _ => sum_to_odd(product, widen(third[lane]), rounding),
        };
        finish(Format::F32, if saturates { saturate(exact) } else { exact }, rounding, flushes)
    })
}

/// Rounds a result. One that would be subnormal even if the exponent had no lower limit is flushed.
#[inline]
pub fn finish(format: Format, exact: f64, rounding: Rounding, flushes: bool) -> u32 {
    let bits = format.encode(exact, rounding);
    let smallest_normal = 1 << format.fraction_bits;
    let is_tiny = || format.encode(exact * 2.0, rounding) & format.nan() < 2 * smallest_normal;
    if flushes && bits & format.nan() <= smallest_normal && is_tiny() { bits & format.sign() } else { bits }
}

/// The smaller or larger of two values, as the instruction's modifiers ask.
pub fn pick_extreme(cx: &Context, format: Format, first: u32, second: u32, smaller: bool) -> u32 {
    let (left, right) = (format.decode(first), format.decode(second));
    let picked = match (left.is_nan(), right.is_nan()) {
        (true, true) => return format.nan(),
        (true, _) | (_, true) if cx.has(Mod::NAN) => return format.nan(),
        (true, _) => second,
        (_, true) => first,
        _ if left.total_cmp(&right).is_lt() == smaller => first,
        _ => second,
    };
    picked & (format.sign() | format.nan())
}

/// With `.XORSIGN`, the product of the signs that the sources had before their modifiers.
pub fn apply_xor_sign(cx: &Context, format: Format, result: u32, raw_signs: u32) -> u32 {
    match cx.has(Mod::XORSIGN) && result != format.nan() {
        true => result & format.nan() | raw_signs & format.sign(),
        false => result,
    }
}

pub fn extreme(cx: &mut Context) -> Exec {
    let (first, second, smaller) = (cx.single(0), cx.single(1), cx.predicate(2, true));
    let (raw_first, raw_second) = (cx.raw(0), cx.raw(1));
    let results = per_lane(|lane| {
        let picked = pick_extreme(cx, Format::F32, first[lane], second[lane], bit(smaller, lane));
        apply_xor_sign(cx, Format::F32, picked, raw_first[lane] ^ raw_second[lane])
    });
    cx.set_word(0, &results);
    Ok(())
}

pub fn select(cx: &mut Context) -> Exec {
    let (first, second, choice) = (cx.single(0), cx.single(1), cx.predicate(2, true));
    cx.produce(|lane| if bit(choice, lane) { first[lane] } else { second[lane] })
}

pub fn compare(cx: &mut Context) -> Exec {
    let (left, right, condition) = (cx.single(0), cx.single(1), cx.condition());
    let results = mask_of(|lane| condition.holds(widen(left[lane]).partial_cmp(&widen(right[lane]))));
    if cx.step.inst.op == Op::FSETP {
        return cx.produce_comparison(results);
    }
    let (results, truth) = (cx.combine(results), if cx.has(Mod::BF) { 1f32.to_bits() } else { u32::MAX });
    cx.produce(|lane| if bit(results, lane) { truth } else { 0 })
}

/// Whether a quotient is outside the range in which one Newton step gives the rounded result.
pub fn check_division(cx: &mut Context) -> Exec {
    let (dividends, divisors) = (cx.raw(0), cx.raw(1));
    let exponent = |bits: u32| (bits >> 23 & 0xff) as i32 - 127;
    let unusual = mask_of(|lane| {
        let (dividend, divisor) = (exponent(dividends[lane]), exponent(divisors[lane]));
        !((-102..128).contains(&dividend)
            && (-125..125).contains(&divisor)
            && (-124..127).contains(&(dividend - divisor)))
    });
    cx.set_predicate(0, unusual);
    Ok(())
}

/// Gives the nearest value, where the hardware is within an ulp or two of it.
pub fn approximate(cx: &mut Context) -> Exec {
    let name = cx.step.first_of(FUNCTIONS);
    let function: fn(f64) -> f64 = match name {
        Some(Mod::COS) => {
            |turns| if (turns * 2.0).abs() % 1.0 == 0.5 { 0.0 } else { (turns % 1.0 * TAU).cos() }
        }
        Some(Mod::SIN) => {
            |turns| if turns % 0.5 == 0.0 { 0f64.copysign(turns) } else { (turns % 1.0 * TAU).sin() }
        }
        Some(Mod::EX2) => f64::exp2,
        Some(Mod::LG2) => f64::log2,
        Some(Mod::RCP | Mod::RCP64H) => f64::recip,
        Some(Mod::RSQ | Mod::RSQ64H) => |value| value.sqrt().recip(),
        Some(Mod::SQRT) => f64::sqrt,
        _ => f64::tanh,
    };
    if matches!(name, Some(Mod::RCP64H | Mod::RSQ64H)) {
        let flush = |high: u32| if high & 0x7ff0_0000 == 0 { high & SIGN } else { high };
        let values = cx.single(0);
        return cx.produce(|lane| match function(f64::from_bits(u64::from(flush(values[lane])) << 32)) {
            result if result.is_nan() => Format::F32.nan(),
            result => flush((result.to_bits() >> 32) as u32),
        });
    }
    let format = cx.step.first_of(&[Mod::F16, Mod::BF16]).map_or(Format::F32, format_of);
    let flushes = format != Format::F16 && name != Some(Mod::TANH);
    let shift = if cx.flagged(0, Flags::H1 | Flags::H1_H1) { 16 } else { 0 };
    let values = cx.with_signs(0, cx.raw(0).map(|bits| bits >> shift), format.sign());
    cx.produce(|lane| {
        let bits = if flushes { format.flush(values[lane]) } else { values[lane] };
        finish(format, function(format.decode(bits)), Rounding::Nearest, flushes)
    })
}
