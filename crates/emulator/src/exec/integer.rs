//! Integer, bit and predicate operations.

use sass::{Flags, Mod, Op};

use super::Context;
use super::convert::{INTEGERS, Integer, selected_byte};
use crate::fault::Exec;
use crate::lanes::{Lanes, bit, mask_of, per_lane};
use crate::operand::UNIFORM_PREDICATES;

pub const PERMUTE_MODES: &[Mod] = &[Mod::F4E, Mod::B4E, Mod::RC8, Mod::ECL, Mod::ECR, Mod::RC16];

impl Context<'_, '_> {
    /// Negation is a complement and a carry in: the mask to apply to a source, and the carry.
    fn inversion(&self, source: usize) -> (u32, u64) {
        let inverted = self.flagged(source, Flags::NEG | Flags::NOT);
        (u32::from(inverted).wrapping_neg(), self.flagged(source, Flags::NEG).into())
    }

    /// A source with its modifiers.
    #[inline]
    fn integer(&self, source: usize) -> Lanes {
        let values = self.raw(source);
        match self.inversion(source) {
            (0, _) => values,
            (flip, carry) => per_lane(|lane| (values[lane] ^ flip).wrapping_add(carry as u32)),
        }
    }

    /// Adds the carry in of an instruction with `.X`.
    fn add_carry(&self, source: usize, sums: &mut Lanes<u64>) {
        if self.has(Mod::X) {
            let carries = self.predicate(source, false);
            *sums = per_lane(|lane| sums[lane] + u64::from(bit(carries, lane)));
        }
    }

    /// Writes a sum, and the carries that the instruction keeps.
    fn produce_sum(&mut self, sums: &Lanes<u64>) -> Exec {
        for carry in 1..=2 {
            if matches!(self.step.dsts[carry].source, crate::operand::Source::Predicate(_)) {
                self.set_predicate(carry, mask_of(|lane| sums[lane] >> 32 >= carry as u64));
            }
        }
        self.produce(|lane| sums[lane] as u32)
    }
}

pub fn copy(cx: &mut Context) -> Exec {
    cx.set_word(0, &cx.raw(0));
    Ok(())
}

pub fn select(cx: &mut Context) -> Exec {
    let (first, second, choice) = (cx.raw(0), cx.raw(1), cx.predicate(2, true));
    cx.produce(|lane| if bit(choice, lane) { first[lane] } else { second[lane] })
}

pub fn permute(cx: &mut Context) -> Exec {
    let (low, selectors, high) = (cx.raw(0), cx.raw(1), cx.raw(2));
    let fixed: Option<[u32; 4]> = cx.step.first_of(PERMUTE_MODES).map(|mode| match mode {
        Mod::F4E => [0x3210, 0x4321, 0x5432, 0x6543],
        Mod::B4E => [0x5670, 0x6701, 0x7012, 0x0123],
        Mod::RC8 => [0x0000, 0x1111, 0x2222, 0x3333],
        Mod::ECL => [0x3210, 0x3211, 0x3222, 0x3333],
        Mod::ECR => [0x0000, 0x1110, 0x2210, 0x3210],
        _ => [0x1010, 0x3232, 0x1010, 0x3232],
    });
    cx.produce(|lane| {
        let bytes = u64::from(high[lane]) << 32 | u64::from(low[lane]);
        let selector = fixed.map_or(selectors[lane], |table| table[selectors[lane] as usize & 3]);
        let pick = |nibble: u32| {
            let byte = (bytes >> (8 * (nibble & 7))) as u8;
            if nibble & 8 != 0 { (byte as i8 >> 7) as u8 } else { byte }
        };
        u32::from_le_bytes([pick(selector), pick(selector >> 4), pick(selector >> 8), pick(selector >> 12)])
    })
}

pub fn add3_wide(cx: &mut Context) -> Exec {
    let terms = [0, 1, 2].map(|source| {
        let value = cx.raw_pair(source)[0];
        if cx.flagged(source, Flags::NEG) { value.wrapping_neg() } else { value }
    });
    cx.produce_pair(&[terms.into_iter().fold(0, u64::wrapping_add); 32])
}

pub fn add3(cx: &mut Context) -> Exec {
    let mut sums = [0; 32];
    for source in 0..3 {
        let (values, (flip, carry)) = (cx.raw(source), cx.inversion(source));
        sums = per_lane(|lane| sums[lane] + u64::from(values[lane] ^ flip) + carry);
    }
    cx.add_carry(3, &mut sums);
    cx.add_carry(4, &mut sums);
    cx.produce_sum(&sums)
}

/// Applies `operation` to the two halves of each word separately.
fn by_halves(operation: impl Fn(u32) -> i64) -> u32 {
    operation(0) as u32 & 0xffff | (operation(16) as u32) << 16
}

/// Of a pair, each half is negated by itself.
fn second_source(cx: &Context, is_pair: bool) -> Lanes<u32> {
    match is_pair && cx.step.srcs[1].flags.contains(Flags::NEG) {
        true => cx.raw(1).map(|word| by_halves(|at| -i64::from(word >> at))),
        false => cx.integer(1),
    }
}

pub fn add(cx: &mut Context) -> Exec {
    let (left, right) = (cx.integer(0), second_source(cx, cx.has(Mod::B16x2)));
    match cx.has(Mod::B16x2) {
        true => cx.produce(|lane| by_halves(|at| i64::from(left[lane] >> at) + i64::from(right[lane] >> at))),
        false => cx.produce(|lane| left[lane].wrapping_add(right[lane])),
    }
}

pub fn multiply_add(cx: &mut Context) -> Exec {
    let (left, right, addend) = (cx.integer(0), cx.integer(1), cx.integer(2));
    let carries = if cx.has(Mod::X) { cx.predicate(3, false) } else { 0 };
    cx.produce(|lane| {
        left[lane].wrapping_mul(right[lane]).wrapping_add(addend[lane]).wrapping_add(carries >> lane & 1)
    })
}

pub fn multiply_add_wide(cx: &mut Context) -> Exec {
    let (left, right, addend) = (cx.integer(0), cx.integer(1), cx.raw_pair(2));
    let (flip, negation) = cx.inversion(2);
    let carries = if cx.has(Mod::X) { cx.predicate(3, false) } else { 0 };
    let (unsigned, mut carries_out) = (cx.has(Mod::U32), 0);
    let sums = per_lane(|lane| {
        let widen = |word: u32| if unsigned { word.into() } else { word as i32 as u64 };
        let sum = u128::from(widen(left[lane]).wrapping_mul(widen(right[lane])))
            + u128::from(addend[lane] ^ flip as i32 as u64)
            + u128::from(negation + u64::from(bit(carries, lane)));
        carries_out |= u32::from(sum >> 64 != 0) << lane;
        sum as u64
    });
    cx.set_predicate(1, carries_out);
    match cx.step.inst.op {
        Op::IMAD_HI => cx.produce(|lane| (sums[lane] >> 32) as u32),
        _ => cx.produce_pair(&sums),
    }
}

pub fn shift_add(cx: &mut Context) -> Exec {
    let (low, addend, shift) = (cx.raw(0), cx.raw(1), cx.step.srcs[3].value() & 31);
    let high = if cx.has(Mod::SX32) { per_lane(|lane| (low[lane] as i32 >> 31) as u32) } else { cx.raw(2) };
    let ((flip, carry), (addend_flip, addend_carry)) = (cx.inversion(0), cx.inversion(1));
    let part = if cx.has(Mod::HI) { 32 } else { 0 };
    let mut sums = per_lane(|lane| {
        let shifted = ((u64::from(high[lane]) << 32 | u64::from(low[lane])) << shift >> part) as u32;
        u64::from(shifted ^ flip) + u64::from(addend[lane] ^ addend_flip) + carry + addend_carry
    });
    cx.add_carry(4, &mut sums);
    cx.produce_sum(&sums)
}

/// The function of three words that has the truth table `table`.
fn truth_table(table: u32) -> impl Fn(u32, u32, u32) -> u32 {
    let rows: [u32; 8] = std::array::from_fn(|row| (table >> row & 1).wrapping_neg());
    #[inline(always)]
    fn choose(selector: u32, clear: u32, set: u32) -> u32 {
        clear ^ (selector & (clear ^ set))
    }
    #[inline(always)]
    move |first, second, third| {
        let low = choose(second, choose(third, rows[0], rows[1]), choose(third, rows[2], rows[3]));
        let high = choose(second, choose(third, rows[4], rows[5]), choose(third, rows[6], rows[7]));
        choose(first, low, high)
    }
}

pub fn logic(cx: &mut Context) -> Exec {
    let (first, second, third) = (cx.raw(0), cx.raw(1), cx.raw(2));
    let function = truth_table(cx.step.srcs[3].value());
    let results = per_lane(|lane| function(first[lane], second[lane], third[lane]));
    let (nonzero, other) = (mask_of(|lane| results[lane] != 0), cx.predicate(4, false));
    cx.set_predicate(1, if cx.has(Mod::PAND) { nonzero & other } else { nonzero | other });
    cx.set_word(0, &results);
    Ok(())
}

pub fn predicate_logic(cx: &mut Context) -> Exec {
    let [first, second, third] = [0, 1, 2].map(|source| cx.predicate(source, true));
    for result in 0..2 {
        cx.set_predicate(result, truth_table(cx.step.srcs[3 + result].value())(first, second, third));
    }
    Ok(())
}

pub fn funnel_shift(cx: &mut Context) -> Exec {
    let (low, amounts, high) = (cx.raw(0), cx.raw(1), cx.raw(2));
    let width = if cx.has(Mod::U64) || cx.has(Mod::S64) { 64 } else { 32 };
    let (left, wraps, signed) = (cx.has(Mod::L), cx.has(Mod::W), cx.has(Mod::S32) || cx.has(Mod::S64));
    let part = if cx.has(Mod::HI) { 32 } else { 0 };
    cx.produce(|lane| {
        let value = u64::from(high[lane]) << 32 | u64::from(low[lane]);
        let amount = if wraps { amounts[lane] & (width - 1) } else { amounts[lane].min(width) };
        let shifted = match (left, signed) {
            (true, _) => value.unbounded_shl(amount),
            (false, true) => (value as i64).unbounded_shr(amount) as u64,
            (false, false) => value.unbounded_shr(amount),
        };
        (shifted >> part) as u32
    })
}

pub fn absolute(cx: &mut Context) -> Exec {
    let values = cx.raw(0);
    cx.produce(|lane| (values[lane] as i32).unsigned_abs())
}

pub fn extreme(cx: &mut Context) -> Exec {
    let op = cx.step.inst.op;
    let has_third = matches!(op, Op::VIMNMX3 | Op::VIADDMNMX);
    let halves = cx.has(Mod::U16x2) || cx.has(Mod::S16x2);
    let (first, second) = (cx.integer(0), second_source(cx, halves));
    let third = if has_third { cx.integer(2) } else { second };
    let smaller = cx.predicate(2 + usize::from(has_third), true);
    let signed = !cx.has(Mod::U32) && !cx.has(Mod::U16x2);
    let element = Integer { bits: if halves { 16 } else { 32 }, signed };
    let floor = if cx.has(Mod::RELU) { 0 } else { i64::MIN };
    cx.produce(|lane| {
        let pick = if bit(smaller, lane) { i64::min } else { i64::max };
        let result = |at: u32| {
            let (first, second) = (first[lane] >> at, second[lane] >> at);
            let inner = match op {
                Op::VIADDMNMX => element.extend(first.wrapping_add(second)),
                _ => pick(element.extend(first), element.extend(second)),
            };
            pick(inner, element.extend(third[lane] >> at)).max(floor)
        };
        if halves { by_halves(result) } else { result(0) as u32 }
    })
}

pub fn absolute_difference(cx: &mut Context) -> Exec {
    let (left, right, addend) = (cx.raw(0), cx.raw(1), cx.raw(2));
    let element = Integer { bits: 32, signed: !cx.has(Mod::U32) };
    cx.produce(|lane| {
        (element.extend(left[lane]).abs_diff(element.extend(right[lane])) as u32).wrapping_add(addend[lane])
    })
}

pub fn byte_differences(cx: &mut Context) -> Exec {
    let (left, right, addend) = (cx.raw(0), cx.raw(1), cx.raw(2));
    let (element, accumulates) = (Integer { bits: 8, signed: !cx.has(Mod::U8) }, cx.has(Mod::ACC));
    cx.produce(|lane| {
        let difference =
            |at: u32| element.extend(left[lane] >> at).abs_diff(element.extend(right[lane] >> at)) as u8;
        let differences = [0, 8, 16, 24].map(difference);
        match accumulates {
            true => differences.iter().fold(addend[lane], |sum, &byte| sum.wrapping_add(byte.into())),
            false => u32::from_le_bytes(differences),
        }
    })
}

pub fn compare(cx: &mut Context) -> Exec {
    let (left, right, condition) = (cx.raw(0), cx.raw(1), cx.condition());
    let bias = if cx.has(Mod::U32) { 0 } else { 1 << 31 };
    let mut results = mask_of(|lane| condition.holds(Some((left[lane] ^ bias).cmp(&(right[lane] ^ bias)))));
    if cx.has(Mod::EX) {
        let equal = mask_of(|lane| left[lane] == right[lane]);
        results = results & !equal | cx.predicate(3, true) & equal;
    }
    cx.produce_comparison(results)
}

fn bit_count(value: u32, wraps: bool) -> u32 {
    if wraps { value & 31 } else { value.min(32) }
}

pub fn extend(cx: &mut Context) -> Exec {
    let (values, widths, wraps, signed) = (cx.raw(0), cx.raw(1), cx.has(Mod::W), !cx.has(Mod::U32));
    cx.produce(|lane| match bit_count(widths[lane], wraps) {
        0 => 0,
        bits => Integer { bits, signed }.extend(values[lane]) as u32,
    })
}

pub fn bit_mask(cx: &mut Context) -> Exec {
    let (starts, widths, wraps) = (cx.raw(0), cx.raw(1), cx.has(Mod::W));
    cx.produce(|lane| {
        (((1u64 << bit_count(widths[lane], wraps)) - 1) << bit_count(starts[lane], wraps)) as u32
    })
}

pub fn count_ones(cx: &mut Context) -> Exec {
    let values = cx.integer(0);
    cx.produce(|lane| values[lane].count_ones())
}

pub fn leading_one(cx: &mut Context) -> Exec {
    let (values, signed, as_shift) = (cx.integer(0), !cx.has(Mod::U32), cx.has(Mod::SH));
    let values = values.map(|value| if signed && value >> 31 != 0 { !value } else { value });
    cx.set_predicate(1, mask_of(|lane| values[lane] != 0));
    cx.produce(|lane| match values[lane].checked_ilog2() {
        Some(position) if as_shift => 31 - position,
        position => position.unwrap_or(u32::MAX),
    })
}

pub fn reverse(cx: &mut Context) -> Exec {
    let values = cx.raw(0);
    cx.produce(|lane| values[lane].reverse_bits())
}

pub fn dot_product(cx: &mut Context) -> Exec {
    let (left, right, addend) = (cx.raw(0), cx.raw(1), cx.integer(2));
    let mut types = cx.step.among(INTEGERS).map(Integer::named);
    let [left_type, right_type] =
        [(); 2].map(|()| types.next().unwrap_or(Integer { bits: 8, signed: false }));
    let skipped = if cx.has(Mod::HI) { 16 } else { 0 };
    cx.produce(|lane| {
        (0..32 / left_type.bits).fold(addend[lane], |sum, index| {
            let factor = left_type.extend(left[lane] >> (index * left_type.bits));
            sum.wrapping_add(
                (factor * right_type.extend(right[lane].wrapping_shr(skipped + index * 8))) as u32,
            )
        })
    })
}

pub fn pack_predicates(cx: &mut Context) -> Exec {
    let byte = [Mod::B1, Mod::B2, Mod::B3].iter().position(|&byte| cx.has(byte));
    let (kept, masks, shift) = (cx.raw(0), cx.raw(1), byte.map_or(0, |index| 8 + 8 * index));
    let first = if cx.step.inst.op == Op::P2R { UNIFORM_PREDICATES } else { 0 };
    let predicates = cx.warp.predicates;
    cx.produce(|lane| {
        let packed = (0..7).fold(0, |byte, index| byte | (predicates[first + index] >> lane & 1) << index);
        let mask = (masks[lane] & 0xff) << shift;
        kept[lane] & !mask | (packed << shift) & mask
    })
}

pub fn unpack_predicates(cx: &mut Context) -> Exec {
    let (values, masks, shift) = (cx.raw(0), cx.raw(1), selected_byte(cx));
    let first = if cx.step.inst.op == Op::R2P { UNIFORM_PREDICATES } else { 0 };
    for index in 0..7 {
        let written = cx.active & mask_of(|lane| bit(masks[lane], index));
        let bits = mask_of(|lane| bit(values[lane] >> shift, index));
        if written != 0 {
            cx.warp.write_predicate(first + index, bits, written);
        }
    }
    Ok(())
}

pub fn carryless_multiply_add(cx: &mut Context) -> Exec {
    let [left, right, addend] = [0, 1, 2].map(|source| cx.raw_pair(source));
    let shift = if cx.has(Mod::HI) { 64 } else { 0 };
    cx.produce_pair(&per_lane(|lane| {
        let terms =
            (0..64).filter(|bit| right[lane] >> bit & 1 == 1).map(|bit| u128::from(left[lane]) << bit);
        (terms.fold(0, |sum, term| sum ^ term) >> shift) as u64 ^ addend[lane]
    }))
}
