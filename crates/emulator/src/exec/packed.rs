//! Operations on pairs of `f16` or `bf16`.

use sass::{Flags, Mod, Op};

use super::Context;
use super::single::{apply_xor_sign, finish, pick_extreme, widen};
use crate::fault::Exec;
use crate::float::{Format, Rounding, saturate, sum_to_odd};
use crate::lanes::{Lanes, bit, mask_of, per_lane};

const SIGNS: u32 = 0x8000_8000;

impl Context<'_, '_> {
    fn half_format(&self) -> Format {
        if self.has(Mod::BF16_V2) { Format::BF16 } else { Format::F16 }
    }

    /// A source after its selector, and before its other modifiers.
    fn swizzled(&self, source: usize) -> Lanes {
        let values = self.raw(source);
        if self.flagged(source, Flags::H0_H0) {
            values.map(|pair| (pair & 0xffff) * 0x1_0001)
        } else if self.flagged(source, Flags::H1_H1) {
            values.map(|pair| (pair >> 16) * 0x1_0001)
        } else if self.flagged(source, Flags::H0_NH1) {
            // The name gives the high half first, as in `H1_H0`.
            values.map(|pair| pair.rotate_left(16) ^ 1 << 15)
        } else if self.flagged(source, Flags::F32) {
            values.map(|bits| self.half_format().encode(widen(bits), Rounding::Zero) * 0x1_0001)
        } else {
            values
        }
    }

    fn halves(&self, source: usize) -> Lanes {
        let (values, format) = (self.with_signs(source, self.swizzled(source), SIGNS), self.half_format());
        match self.flushes() {
            true => values.map(|pair| format.flush(pair & 0xffff) | format.flush(pair >> 16) << 16),
            false => values,
        }
    }
}

pub fn arithmetic(cx: &mut Context) -> Exec {
    let (op, format, first, second) = (cx.step.inst.op, cx.half_format(), cx.halves(0), cx.halves(1));
    let third = if op == Op::HFMA2 { cx.halves(2) } else { second };
    let (flushes, saturates, rectifies) = (cx.flushes(), cx.has(Mod::SAT), cx.has(Mod::RELU));
    let (zero_wins, widens) = (cx.has(Mod::FMZ), cx.has(Mod::F32));
    cx.produce(|lane| {
        let exact = |at: u32| {
            let (first, second) = (format.decode(first[lane] >> at), format.decode(second[lane] >> at));
            let product = if zero_wins && (first == 0.0 || second == 0.0) { 0.0 } else { first * second };
            let value = match op {
                Op::HADD2 => sum_to_odd(first, second, Rounding::Nearest),
                Op::HMUL2 => product,
                _ => sum_to_odd(product, format.decode(third[lane] >> at), Rounding::Nearest),
            };
            match value {
                _ if saturates => saturate(value),
                _ if rectifies && value <= 0.0 => 0.0,
                _ => value,
            }
        };
        let rounded = |at| finish(format, exact(at), Rounding::Nearest, flushes);
        if widens { Format::F32.encode(exact(0), Rounding::Nearest) } else { rounded(0) | rounded(16) << 16 }
    })
}

pub fn extreme(cx: &mut Context) -> Exec {
    let count = if cx.step.inst.op == Op::VHMNMX { 3 } else { 2 };
    let (format, smaller) = (cx.half_format(), cx.predicate(count, true));
    let sources: Vec<_> = (0..count).map(|source| (cx.halves(source), cx.swizzled(source))).collect();
    let results = per_lane(|lane| {
        let half = |at: u32| {
            let values = sources.iter().map(|(values, _)| values[lane] >> at);
            let picked = values.reduce(|best, next| pick_extreme(cx, format, best, next, bit(smaller, lane)));
            let signs = sources.iter().fold(0, |signs, (_, raw)| signs ^ raw[lane] >> at);
            apply_xor_sign(cx, format, picked.unwrap_or(0), signs)
        };
        half(0) | half(16) << 16
    });
    cx.set_word(0, &results);
    Ok(())
}

pub fn compare(cx: &mut Context) -> Exec {
    let (format, left, right, condition) = (cx.half_format(), cx.halves(0), cx.halves(1), cx.condition());
    let [low, high] = [0, 16].map(|at| {
        let value = |pair: u32| format.decode(pair >> at);
        mask_of(|lane| condition.holds(value(left[lane]).partial_cmp(&value(right[lane]))))
    });
    if cx.has(Mod::H_AND) {
        return cx.produce_comparison(low & high);
    }
    let (low, high) = (cx.combine(low), cx.combine(high));
    if cx.step.inst.op == Op::HSETP2 {
        cx.set_predicate(0, low);
        cx.set_predicate(1, high);
        return Ok(());
    }
    let truth = if cx.has(Mod::BF) { format.encode(1.0, Rounding::Nearest) } else { 0xffff };
    cx.produce(|lane| truth * (u32::from(bit(low, lane)) | u32::from(bit(high, lane)) << 16))
}
