//! Conversions between number types.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;
use sass::{Flags, Mod, Op};

use super::Context;
use super::double::{QUIET, soft_rounding};
use super::single::{finish, widen};
use crate::fault::Exec;
use crate::float::{Format, format_of, integer_to_odd};
use crate::lanes::{Lanes, per_lane};

pub const FLOATS: &[Mod] = &[Mod::F16, Mod::BF16, Mod::TF32, Mod::F32, Mod::F64, Mod::E4M3, Mod::E5M2];
pub const INTEGERS: &[Mod] = {
    use Mod::*;
    &[U2, S2, U4, S4, U8, S8, U16, S16, U32, S32, U64, S64]
};
pub const PACKINGS: &[Mod] =
    &[Mod::PACK_AB, Mod::PACK_AB_MERGE_C, Mod::PACK_B, Mod::UNPACK_B, Mod::UNPACK_B_MERGE_C, Mod::MERGE_C];

#[derive(Clone, Copy)]
pub struct Integer {
    pub bits: u32,
    pub signed: bool,
}

impl Integer {
    /// `name` is one of [`INTEGERS`].
    pub fn named(name: Mod) -> Self {
        let position = INTEGERS.iter().position(|&integer| integer == name).unwrap_or(0);
        Self { bits: 2 << (position / 2), signed: position % 2 == 1 }
    }

    /// The value of the low bits of a word.
    #[inline(always)]
    pub fn extend(self, word: u32) -> i64 {
        let unused = 64 - self.bits;
        let top = u64::from(word) << unused;
        if self.signed { top as i64 >> unused } else { (top >> unused) as i64 }
    }

    fn clamp(self, value: i128) -> i128 {
        let lowest = if self.signed { -1 << (self.bits - 1) } else { 0 };
        value.clamp(lowest, lowest + (1 << self.bits) - 1)
    }
}

/// The first and the last float type named: that of the result, and that of the source.
pub fn float_types(mods: &[Mod]) -> (Mod, Mod) {
    let mut named = mods.iter().copied().filter(|modifier| FLOATS.contains(modifier));
    let first = named.next().unwrap_or(Mod::F32);
    (first, named.next().unwrap_or(first))
}

impl Context<'_, '_> {
    /// Source 0 as a value of type `name`. A NaN keeps its payload.
    fn float_source(&self, name: Mod) -> Lanes<f64> {
        match name {
            Mod::F64 => self.double(0),
            Mod::F32 => self.single(0).map(widen),
            _ => {
                let (format, shift) = (format_of(name), selected_byte(self));
                let halves = self.with_signs(0, self.raw(0).map(|word| word >> shift), format.sign());
                halves.map(|bits| format.decode(bits))
            }
        }
    }

    fn integer_type(&self) -> Integer {
        Integer::named(self.step.among(INTEGERS).next().unwrap_or(Mod::S32))
    }
}

pub fn float_to_float(cx: &mut Context) -> Exec {
    let ((result, source), rounding) = (float_types(&cx.step.inst.mods), cx.rounding());
    let mut values = cx.float_source(source);
    if cx.step.inst.op == Op::FRND {
        values = values.map(|value| if value.is_nan() { value } else { rounding.to_integer(value) });
    }
    let (format, flushes) = (format_of(result), cx.flushes() && result == Mod::F32);
    cx.produce_pair(&values.map(|value| match (result, value.to_bits()) {
        (Mod::F64, bits) if value.is_nan() => bits | QUIET,
        (Mod::F64, bits) => bits,
        (Mod::F32, bits) if value.is_nan() && source == Mod::F64 => {
            bits >> 63 << 31 | 0x7fc0_0000 | bits >> 29 & 0x7f_ffff
        }
        _ => finish(format, value, rounding, flushes).into(),
    }))
}

pub fn float_to_integer(cx: &mut Context) -> Exec {
    let (values, result, rounding) =
        (cx.float_source(float_types(&cx.step.inst.mods).1), cx.integer_type(), cx.rounding());
    let for_nan = if cx.has(Mod::NTZ) { 0 } else { 1 << (result.bits - 1) };
    cx.produce_pair(&values.map(|value| match value.is_nan() {
        true => for_nan,
        false => result.clamp(rounding.to_integer(value) as i128) as u64,
    }))
}

pub fn integer_to_float(cx: &mut Context) -> Exec {
    let (result, source, rounding) = (float_types(&cx.step.inst.mods).0, cx.integer_type(), cx.rounding());
    let (shift, format) = (selected_byte(cx), format_of(result));
    // An immediate is the high word of a 64-bit source.
    let high_word = cx.step.inst.src(0).imm().filter(|_| source.bits == 64);
    cx.produce_pair(&cx.raw_pair(0).map(|bits| {
        let bits = high_word.map_or(bits, |high| u64::from(high) << 32);
        let value = match source {
            Integer { bits: 64, signed: true } => i128::from(bits as i64),
            Integer { bits: 64, signed: false } => i128::from(bits),
            _ => source.extend(bits as u32 >> shift).into(),
        };
        match result {
            Mod::F64 => Double::from_i128_r(value, soft_rounding(rounding)).value.to_bits() as u64,
            _ => format.encode(integer_to_odd(value), rounding).into(),
        }
    }))
}

pub fn narrow_integer(cx: &mut Context) -> Exec {
    let (values, result) = (cx.raw(0), cx.integer_type());
    cx.produce(|lane| result.clamp((values[lane] as i32).into()) as u32)
}

/// Two saturated elements, below what fits of source 2.
pub fn pack_integers(cx: &mut Context) -> Exec {
    let (result, rounding) = (cx.integer_type(), cx.rounding());
    let floor = if cx.has(Mod::RELU) { 0 } else { i128::MIN };
    let [high, low] = [0, 1].map(|source| {
        let values = match cx.step.inst.op {
            Op::F2IP => cx.single(source).map(|bits| rounding.to_integer(widen(bits)) as i128),
            _ => cx.raw(source).map(|word| (word as i32).into()),
        };
        values.map(|value| result.clamp(value.max(floor)) as u32 & !u32::MAX.unbounded_shl(result.bits))
    });
    let rest = merged(cx);
    cx.produce(|lane| {
        rest[lane].unbounded_shl(2 * result.bits) | high[lane].unbounded_shl(result.bits) | low[lane]
    })
}

fn merged(cx: &Context) -> Lanes {
    let shift = if cx.flagged(2, Flags::H1) { 16 } else { 0 };
    cx.raw(2).map(|word| word >> shift)
}

pub fn pack_floats(cx: &mut Context) -> Exec {
    let mut types = cx.step.among(FLOATS).map(format_of);
    let (result, source) = (types.next().unwrap_or(Format::F16), types.next().unwrap_or(Format::F32));
    let (rounding, rectifies) = (cx.rounding(), cx.has(Mod::RELU));
    let limit = if cx.has(Mod::SATFINITE) { result.largest() } else { f64::INFINITY };
    let narrow = |value: f64| {
        let value = if rectifies && value <= 0.0 { 0.0 } else { value };
        result.encode(value.clamp(-limit, limit), rounding)
    };
    let (high, low) = if source == Format::F32 {
        (cx.single(0), cx.single(1))
    } else {
        let pairs = cx.raw(1).map(|word| if cx.flagged(1, Flags::H1) { word >> 16 } else { word });
        (pairs.map(|pair| pair >> source.bits()), pairs)
    };
    let [high, low] = [high, low].map(|values| values.map(|bits| narrow(source.decode(bits))));
    let rest = merged(cx);
    let packed = per_lane(|lane| match cx.step.first_of(PACKINGS) {
        _ if result == Format::TF32 => low[lane] << 13,
        Some(Mod::PACK_B) => low[lane],
        Some(Mod::MERGE_C) => rest[lane] << 16 | low[lane],
        _ => {
            rest[lane].unbounded_shl(2 * result.bits()) | high[lane].unbounded_shl(result.bits()) | low[lane]
        }
    });
    cx.set_word(0, &packed);
    Ok(())
}

/// How many bits up the byte is that the first source selects.
pub fn selected_byte(cx: &Context) -> u32 {
    let flags = cx.step.srcs[0].flags;
    8 * u32::from(flags.contains(Flags::B1)) + 16 * u32::from(flags.intersects(Flags::B2 | Flags::H1))
}
