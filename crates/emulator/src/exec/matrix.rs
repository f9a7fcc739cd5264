//! Matrix loads, stores and products.
//!
//! A fragment is made of tiles of 8 rows. The four lanes of a quad hold one row of a tile, a word each.

use sass::Mod::{self, *};
use sass::{Flags, Op};

use super::Context;
use super::access::Space;
use super::convert::{FLOATS, INTEGERS, Integer, format_of};
use super::double::fused;
use crate::fault::{Exec, stop};
use crate::float::{Format, Rounding, exponent_of, power_of_two};
use crate::warp::{Lanes, Mask, per_lane};

pub const SHAPES: &[Mod] = &[
    M8N8K4, M8N8K16, M8N8K32, M8N8K128, M16N8K4, M16N8K8, M16N8K16, M16N8K32, M16N8K64, M16N8K128, M16N8K256,
    D8x8x4, D16x8x4, D16x8x8, D16x8x16,
];

/// The bits below the largest term's leading one that a tensor core keeps while it adds.
const SUM_FRACTION_BITS: i32 = 25;

fn require_whole_warp(cx: &Context) -> Exec {
    if cx.active == Mask::MAX { Ok(()) } else { stop("a matrix instruction needs all 32 lanes together") }
}

/// Transposes an 8 by 8 tile of 16-bit elements.
fn transposed(tile: &Lanes) -> Lanes {
    let element = |row: usize, column: usize| tile[4 * row + column / 2] >> (16 * (column % 2)) & 0xffff;
    per_lane(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
}

pub fn transpose(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    cx.set_word(0, &transposed(&cx.raw(0)));
    Ok(())
}

pub fn transfer(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    let (addresses, stores, flips) =
        (cx.addresses(0, Space::Shared)?, cx.step.inst.op == Op::STSM, cx.has(MT88));
    let orient = |tile: Lanes| if flips { transposed(&tile) } else { tile };
    let tiles = cx.step.first_of(&[Two, Four]).map_or(1, |count| if count == Two { 2 } else { 4 });
    for index in 0..tiles {
        let mut tile = orient(cx.warp.word(&cx.step.srcs[3], index));
        for (lane, row) in (8 * index..).zip(tile.as_chunks_mut::<4>().0) {
            let bytes = cx.bytes(Space::Shared, addresses[lane], 16, lane, stores)?;
            for (word, stored) in row.iter_mut().zip(bytes.as_chunks_mut::<4>().0) {
                if stores { *stored = word.to_le_bytes() } else { *word = u32::from_le_bytes(*stored) }
            }
        }
        cx.set_word(index, &orient(tile));
    }
    cx.measure(Space::Shared, &addresses, 16, Mask::MAX >> (32 - 8 * tiles));
    Ok(())
}

/// The factors of a product: the rows of A, and the columns of B, each `depth` long.
struct Factors<T> {
    rows: usize,
    depth: usize,
    left: Vec<T>,
    right: Vec<T>,
}

impl<T: Copy + Default> Factors<T> {
    /// `decode` takes the source's number and a value whose low `bits` bits are an element.
    fn gather(cx: &Context, bits: usize, decode: impl Fn(usize, u64) -> T) -> Exec<Self> {
        require_whole_warp(cx)?;
        let is_modified = |source: usize| cx.flagged(source, Flags::NEG | Flags::ABS);
        if (0..3).any(is_modified) || cx.predicate(3, true) == 0 {
            return stop("the emulator does not execute a matrix product with operand modifiers");
        }
        let name = cx.step.first_of(SHAPES).map_or("884", Mod::name).replace('x', "");
        let (rows, depth) = name.strip_prefix("168").map_or((8, &name[2..]), |depth| (16, depth));
        let depth: usize = depth.parse().unwrap_or(0);
        let per_word = (32 / bits).max(1);
        if !depth.is_multiple_of(4 * per_word) {
            return stop("the emulator does not know this shape for these types");
        }
        let unpack = |source: usize, rows: usize, depth: usize| {
            let mut elements = vec![T::default(); rows * depth];
            for tile in 0..rows / 8 * depth / (4 * per_word) {
                let word = |index| cx.warp.word(&cx.step.srcs[source], index);
                let (low, high) =
                    if bits == 64 { (word(2 * tile), word(2 * tile + 1)) } else { (word(tile), [0; 32]) };
                for lane in 0..32 {
                    let (row, column) = (tile % (rows / 8) * 8 + lane / 4, tile / (rows / 8) * 4 + lane % 4);
                    let packed = u64::from(high[lane]) << 32 | u64::from(low[lane]);
                    for index in 0..per_word {
                        elements[row * depth + column * per_word + index] =
                            decode(source, packed >> (index * bits));
                    }
                }
            }
            elements
        };
        let left = match cx.has(Mod::SP) {
            true => Self::spread(cx, &unpack(0, rows, depth / 2), depth, bits),
            false => unpack(0, rows, depth),
        };
        Ok(Self { rows, depth, left, right: unpack(1, 8, depth) })
    }

    /// Puts the stored elements of a sparse A in their places. Two bits of metadata place each unit (a byte,
    /// or 16 bits for wider elements) in its group of four.
    fn spread(cx: &Context, stored: &[T], depth: usize, bits: usize) -> Vec<T> {
        let (metadata, selector) = (cx.raw(4), cx.raw(5)[0] as usize);
        let unit_bits = bits.clamp(8, 16);
        let lanes_used = depth * bits / unit_bits / 16;
        let mut dense = vec![T::default(); 2 * stored.len()];
        for (index, &element) in stored.iter().enumerate() {
            let (row, position) = (index / (depth / 2), index % (depth / 2) * bits);
            let unit = position / unit_bits;
            let (lane, field) = match unit_bits {
                8 => (unit / 16 * 2 + row / 8, unit % 16),
                _ => (unit / 8, row / 8 * 8 + unit % 8),
            };
            let word = metadata[row % 8 * 4 + (selector * lanes_used + lane) % 4] as usize;
            let place = (unit / 2 * 4 + (word >> (2 * field) & 3)) * unit_bits + position % unit_bits;
            dense[row * depth + place / bits] = element;
        }
        dense
    }

    /// Replaces each `bits`-wide element of C by `accumulate(row of A, column of B, element)`.
    fn multiply(&self, cx: &mut Context, bits: usize, accumulate: impl Fn(&[T], &[T], u64) -> u64) -> Exec {
        let words = self.rows / 4 * bits / 32;
        let addends: Vec<Lanes> = (0..words).map(|word| cx.warp.word(&cx.step.srcs[2], word)).collect();
        let mut results = vec![[0; 32]; words];
        for (index, lane) in (0..self.rows / 4).flat_map(|index| (0..32).map(move |lane| (index, lane))) {
            let (row, column) = (index / 2 * 8 + lane / 4, lane % 4 * 2 + index % 2);
            let (word, shift) = (index * bits / 32, index * bits % 32);
            let high = if bits == 64 { addends[word + 1][lane] } else { 0 };
            let sum = accumulate(
                &self.left[row * self.depth..][..self.depth],
                &self.right[column * self.depth..][..self.depth],
                u64::from(high) << 32 | u64::from(addends[word][lane] >> shift),
            );
            results[word][lane] |= (sum as u32) << shift;
            if bits == 64 {
                results[word + 1][lane] = (sum >> 32) as u32;
            }
        }
        results.iter().enumerate().for_each(|(word, values)| cx.set_word(word, values));
        Ok(())
    }
}

/// A value and the exponent that its encoding has. That of zero is too small to matter.
#[derive(Clone, Copy, Default)]
struct Term {
    value: f64,
    exponent: i32,
}

impl Term {
    fn new(format: Format, bits: u32) -> Self {
        let value = format.decode(bits);
        Self {
            value,
            exponent: if value == 0.0 { -400 } else { exponent_of(value).max(format.min_exponent()) },
        }
    }
}

/// Aligns all products and the addend to the largest, cuts each off, and adds them exactly.
fn tensor_sum(left: &[Term], right: &[Term], addend: Term) -> f64 {
    let (mut largest, mut plain) = (addend.exponent, addend.value);
    for (left, right) in left.iter().zip(right) {
        largest = largest.max(left.exponent + right.exponent);
        plain += left.value * right.value;
    }
    if !plain.is_finite() {
        return plain;
    }
    let scale = power_of_two(SUM_FRACTION_BITS - largest);
    let mut sum = (addend.value * scale) as i64;
    for (left, right) in left.iter().zip(right) {
        sum += (left.value * right.value * scale) as i64;
    }
    sum as f64 / scale
}

pub fn multiply_floats(cx: &mut Context) -> Exec {
    let mut types = cx.step.among(FLOATS).map(format_of);
    let result = types.next().unwrap_or(Format::F32);
    let left = types.next().unwrap_or(Format::F16);
    let formats = [left, types.next().unwrap_or(left)];
    let bits = left.bits().next_power_of_two();
    let factors = Factors::gather(cx, bits as usize, |source, packed| {
        Term::new(formats[source], packed as u32 >> (bits - left.bits()))
    })?;
    let rounding = if result == Format::F32 { Rounding::Zero } else { Rounding::Nearest };
    factors.multiply(cx, result.bits() as usize, |row, column, addend| {
        let sum = tensor_sum(row, column, Term::new(result, addend as u32));
        // A sum that is too large becomes infinite, although others are cut off.
        result.encode(sum, if exponent_of(sum) > 127 { Rounding::Nearest } else { rounding }).into()
    })
}

pub fn multiply_integers(cx: &mut Context) -> Exec {
    let mut names = cx.step.among(INTEGERS);
    let types = [(); 2].map(|()| Integer::named(names.next().unwrap_or(U8)));
    let factors =
        Factors::gather(cx, types[0].bits as usize, |source, packed| types[source].extend(packed as u32))?;
    let saturates = cx.has(SAT);
    factors.multiply(cx, 32, |row, column, addend| {
        let sum =
            row.iter().zip(column).fold(i64::from(addend as i32), |sum, (left, right)| sum + left * right);
        (if saturates { sum.clamp(i32::MIN.into(), i32::MAX.into()) } else { sum }) as u64
    })
}

pub fn multiply_bits(cx: &mut Context) -> Exec {
    let (factors, differs) = (Factors::gather(cx, 1, |_, packed| packed & 1)?, cx.has(XOR));
    factors.multiply(cx, 32, |row, column, addend| {
        row.iter()
            .zip(column)
            .fold(addend, |sum, (left, right)| sum + if differs { left ^ right } else { left & right })
    })
}

pub fn multiply_doubles(cx: &mut Context) -> Exec {
    let (factors, rounding) = (Factors::gather(cx, 64, |_, bits| f64::from_bits(bits))?, cx.rounding());
    factors.multiply(cx, 64, |row, column, addend| {
        row.iter()
            .zip(column)
            .fold(addend, |sum, (&left, &right)| fused(left, right, f64::from_bits(sum), rounding))
    })
}
