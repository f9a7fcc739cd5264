//! Atomics and reductions. The lanes of an instruction take their turns in order.

use sass::Mod::{self, *};
use sass::Op;

use super::Context;
use super::access::Space;
use super::double::fused;
use super::single::{finish, pick_extreme};
use crate::fault::{Exec, stop_lane};
use crate::float::{Format, Rounding, sum_to_odd};
use crate::lanes::{Lanes, lanes, per_lane};

pub const OPERATIONS: &[Mod] = &[POPC, ADD, MIN, MAX, INC, DEC, AND, OR, XOR, EXCH, CAS, CAST];
pub const TYPES: &[Mod] =
    &[B32, S32, B64, S64, B128, F32, F64, F32x2, F32x4, F16x2, F16x4, F16x8, BF16x2, BF16x4, BF16x8];

/// The size in bytes, and the format of the elements if they are narrow floats.
fn data_type(cx: &Context) -> (usize, Option<Format>) {
    match cx.step.first_of(TYPES) {
        Some(B64 | S64 | F64) => (8, None),
        Some(B128) => (16, None),
        Some(F32) => (4, Some(Format::F32)),
        Some(F16x2) => (4, Some(Format::F16)),
        Some(BF16x2) => (4, Some(Format::BF16)),
        Some(F32x2) => (8, Some(Format::F32)),
        Some(F32x4) => (16, Some(Format::F32)),
        Some(F16x4) => (8, Some(Format::F16)),
        Some(F16x8) => (16, Some(Format::F16)),
        Some(BF16x4) => (8, Some(Format::BF16)),
        Some(BF16x8) => (16, Some(Format::BF16)),
        _ => (4, None),
    }
}

fn wide_source(cx: &Context, source: usize) -> Lanes<u128> {
    let words = [3, 2, 1, 0].map(|word| cx.warp.word(&cx.step.srcs[source], word));
    per_lane(|lane| words.iter().fold(0, |value, word| value << 32 | u128::from(word[lane])))
}

fn combine_floats(cx: &Context, format: Format, size: usize, old: u128, operand: u128) -> u128 {
    (0..8 * size as u32).step_by(format.bits() as usize).fold(0, |result, at| {
        let [old, operand] = [old, operand].map(|packed| (packed >> at) as u32);
        let value = |bits| format.decode(if cx.has(FTZ) { format.flush(bits) } else { bits });
        let element = match cx.has(ADD) {
            true => {
                let sum = sum_to_odd(value(old), value(operand), Rounding::Nearest);
                finish(format, sum, Rounding::Nearest, cx.has(FTZ))
            }
            false => pick_extreme(cx, format, old, operand, cx.has(MIN)),
        };
        result | u128::from(element) << at
    })
}

pub fn update(cx: &mut Context) -> Exec {
    let (space, (size, format), operation) = (cx.space(), data_type(cx), cx.step.first_of(OPERATIONS));
    let addresses = cx.addresses(0, space)?;
    let data = if cx.step.inst.op == Op::ATOMS { 3 } else { 4 };
    let (operands, replacements) = (wide_source(cx, data), wide_source(cx, data + 1));
    let bias = if cx.has(S32) || cx.has(S64) { 1 << (8 * size - 1) } else { 0 };
    let (mut results, mut performed, mut busy_banks) = ([0; 32], 0, 0u32);
    for lane in lanes(cx.active) {
        let (address, operand) = (addresses[lane], operands[lane]);
        match if space == Space::Generic { cx.resolve(address).0 } else { space } {
            Space::Local => return stop_lane(lane, "an atomic cannot reach local memory"),
            // A generic atomic that shared memory lacks does nothing, and says so in its predicate.
            Space::Cluster
                if format.is_some() || (size > 4 && !matches!(operation, Some(EXCH | CAS | CAST))) =>
            {
                continue;
            }
            _ => performed |= 1 << lane,
        }
        // With `.SPIN`, a lane fails without trying if another has taken its bank.
        let bank = 1 << (address / 4 % 32);
        if cx.has(SPIN) && busy_banks & bank != 0 {
            continue;
        }
        busy_banks |= bank;
        let mut old = [0; 16];
        old[..size].copy_from_slice(cx.bytes(space, address, size, lane, true)?);
        let old = u128::from_le_bytes(old);
        let double = |bits: u128| f64::from_bits(bits as u64);
        let new = match (operation, format) {
            (_, Some(format)) => combine_floats(cx, format, size, old, operand),
            _ if cx.has(F64) => fused(double(old), 1.0, double(operand), Rounding::Nearest).into(),
            (Some(POPC), _) => old + 1,
            (Some(MIN), _) => (old ^ bias).min(operand ^ bias) ^ bias,
            (Some(MAX), _) => (old ^ bias).max(operand ^ bias) ^ bias,
            (Some(INC), _) if old >= operand => 0,
            (Some(INC), _) => old + 1,
            (Some(DEC), _) if old == 0 || old > operand => operand,
            (Some(DEC), _) => old - 1,
            (Some(AND), _) => old & operand,
            (Some(OR), _) => old | operand,
            (Some(XOR), _) => old ^ operand,
            (Some(EXCH), _) => operand,
            (Some(CAS | CAST), _) if old == operand => replacements[lane],
            (Some(CAS | CAST), _) => old,
            _ => old.wrapping_add(operand),
        };
        cx.bytes(space, address, size, lane, true)?.copy_from_slice(&new.to_le_bytes()[..size]);
        results[lane] = if operation == Some(CAST) { (old == operand).into() } else { old };
    }
    cx.set_predicate(1, performed);
    for word in 0..size / 4 {
        cx.set_word(word, &per_lane(|lane| (results[lane] >> (32 * word)) as u32));
    }
    Ok(())
}
