//! MMA: the arithmetic of the tensor cores, and the instructions of one warp.

use sass::Mod::{self, *};
use sass::{Flags, Op};

use super::Context;
use super::convert::{FLOATS, INTEGERS, Integer};
use super::double::fused;
use super::matrix::require_whole_warp;
use crate::fault::{Exec, stop};
use crate::float::{Format, Rounding, Term, exponent_of, format_of, power_of_two};
use crate::lanes::{Lanes, per_lane};

pub const SHAPES: &[Mod] = &[
    M8N8K4, M8N8K16, M8N8K32, M8N8K128, M16N8K4, M16N8K8, M16N8K16, M16N8K32, M16N8K64, M16N8K128, M16N8K256,
    D8x8x4, D16x8x4, D16x8x8, D16x8x16,
];
pub const STEPS: &[Mod] = &[STEP0, STEP1, STEP2, STEP3];

/// What an instruction does with a row of A, a column of B and an element of C.
#[derive(Clone, Copy)]
pub enum Arithmetic {
    /// `kept_bits` below the largest term's leading one survive the addition.
    Float {
        factors: [Format; 2],
        sum: Format,
        kept_bits: i32,
    },
    Double(Rounding),
    Integer {
        factors: [Integer; 2],
        saturates: bool,
    },
    Bits {
        differences: bool,
    },
}

impl Arithmetic {
    pub fn of(cx: &Context) -> Self {
        let (mut floats, mut integers) = (cx.step.among(FLOATS).map(format_of), cx.step.among(INTEGERS));
        match cx.step.inst.op {
            Op::DMMA => Self::Double(cx.rounding()),
            Op::BMMA | Op::BGMMA => Self::Bits { differences: cx.has(XOR) },
            Op::IMMA | Op::IGMMA => Self::Integer {
                factors: [(); 2].map(|()| Integer::named(integers.next().unwrap_or(U8))),
                saturates: cx.has(SAT),
            },
            op => {
                let (sum, left) =
                    (floats.next().unwrap_or(Format::F32), floats.next().unwrap_or(Format::F16));
                let kept_bits = if op == Op::QGMMA { 13 } else { 25 };
                Self::Float { factors: [left, floats.next().unwrap_or(left)], sum, kept_bits }
            }
        }
    }

    /// The room that an element of A or B takes.
    pub fn factor_bits(self) -> usize {
        match self {
            Self::Float { factors, .. } => factors[0].bits().next_power_of_two() as usize,
            Self::Double(_) => 64,
            Self::Integer { factors, .. } => factors[0].bits as usize,
            Self::Bits { .. } => 1,
        }
    }

    fn sum_bits(self) -> usize {
        match self {
            Self::Float { sum, .. } => sum.bits() as usize,
            Self::Double(_) => 64,
            _ => 32,
        }
    }

    /// The element of A (0) or B (1) in the low bits of `packed`.
    pub fn term(self, factor: usize, packed: u64, negated: bool) -> Term {
        let plain = |value| Term { value, exponent: 0 };
        let term = match self {
            Self::Float { factors, .. } if factors[factor] == Format::TF32 => {
                Term::new(Format::TF32, packed as u32 >> 13)
            }
            Self::Float { factors, .. } => Term::new(factors[factor], packed as u32),
            Self::Double(_) => plain(f64::from_bits(packed)),
            Self::Integer { factors, .. } => plain(factors[factor].extend(packed as u32) as f64),
            Self::Bits { .. } => plain((packed & 1) as f64),
        };
        Term { value: if negated { -term.value } else { term.value }, ..term }
    }

    fn accumulate(self, row: &[Term], column: &[Term], addend: u64) -> u64 {
        let pairs = || row.iter().zip(column).map(|(left, right)| (left.value, right.value));
        let products = || pairs().map(|(left, right)| left * right);
        match self {
            Self::Float { sum, kept_bits, .. } => {
                let addend = Term::new(sum, addend as u32);
                let mut total = products().sum::<f64>() + addend.value;
                if total.is_finite() {
                    // All terms are aligned to the largest and cut off, and then added exactly.
                    let exponents =
                        row.iter().zip(column).map(|(left, right)| left.exponent + right.exponent);
                    let scale = power_of_two(kept_bits - exponents.fold(addend.exponent, i32::max));
                    total = products().chain([addend.value]).map(|term| (term * scale) as i64).sum::<i64>()
                        as f64
                        / scale;
                }
                let truncates = sum == Format::F32 && exponent_of(total) <= 127;
                let bits = sum.encode(total, if truncates { Rounding::Zero } else { Rounding::Nearest });
                // A sum that is too small for a half loses its sign too.
                let bits = if sum == Format::F16 && bits == 0x8000 { 0 } else { bits };
                let lost_bits = if truncates { (23 - kept_bits).max(0) } else { 0 };
                (bits >> lost_bits << lost_bits).into()
            }
            Self::Double(rounding) => {
                pairs().fold(addend, |sum, (left, right)| fused(left, right, f64::from_bits(sum), rounding))
            }
            Self::Integer { saturates, .. } => {
                let total = products().sum::<f64>() + f64::from(addend as i32);
                if saturates { total as i32 as u64 } else { total as i64 as u64 }
            }
            Self::Bits { differences: true } => {
                addend + pairs().filter(|(left, right)| left != right).count() as u64
            }
            Self::Bits { differences: false } => addend + products().sum::<f64>() as u64,
        }
    }

    /// The elements of a fragment in registers, row by row for A and column by column for B.
    pub fn fragment(self, cx: &Context, factor: usize, rows: usize, depth: usize) -> Vec<Term> {
        let (bits, negated) = (self.factor_bits(), cx.flagged(factor, Flags::NEG));
        let (per_word, mut elements) = ((32 / bits).max(1), vec![Term::default(); rows * depth]);
        for tile in 0..rows / 8 * (depth / (4 * per_word)) {
            let word = |index| cx.warp.word(&cx.step.srcs[factor], index);
            let (low, high) =
                if bits == 64 { (word(2 * tile), word(2 * tile + 1)) } else { (word(tile), [0; 32]) };
            for lane in 0..32 {
                let (row, column) = (tile % (rows / 8) * 8 + lane / 4, tile / (rows / 8) * 4 + lane % 4);
                let packed = u64::from(high[lane]) << 32 | u64::from(low[lane]);
                for index in 0..per_word {
                    elements[row * depth + column * per_word + index] =
                        self.term(factor, packed >> (index * bits), negated);
                }
            }
        }
        elements
    }

    /// Writes each lane's `count` elements of D. `sum` takes the lane, the element's number and that of C.
    fn produce(self, cx: &mut Context, count: usize, mut sum: impl FnMut(usize, usize, u64) -> u64) {
        let bits = self.sum_bits();
        let addends: Vec<Lanes> =
            (0..=count * bits / 32).map(|word| cx.warp.word(&cx.step.srcs[2], word)).collect();
        let mut results = vec![[0; 32]; addends.len()];
        for (index, lane) in (0..count).flat_map(|index| (0..32).map(move |lane| (index, lane))) {
            let (word, shift) = (index * bits / 32, index * bits % 32);
            let high = if bits == 64 { addends[word + 1][lane] } else { 0 };
            let total = sum(lane, index, u64::from(high) << 32 | u64::from(addends[word][lane] >> shift));
            results[word][lane] |= (total as u32) << shift;
            if bits == 64 {
                results[word + 1][lane] = (total >> 32) as u32;
            }
        }
        results
            .iter()
            .take(count * bits / 32)
            .enumerate()
            .for_each(|(word, values)| cx.set_word(word, values));
    }
}

/// The rows of A and the columns of B.
pub struct Factors {
    pub rows: usize,
    pub columns: usize,
    pub left: Vec<Term>,
    pub right: Vec<Term>,
    /// For a sparse A, where in its row each of `left` stands.
    pub positions: Option<Vec<usize>>,
}

impl Factors {
    pub fn multiply(&self, cx: &mut Context, arithmetic: Arithmetic, adds: bool) {
        let (stored, depth, per_block) =
            (self.left.len() / self.rows, self.right.len() / self.columns, self.rows / 4);
        let mut selected = Vec::new();
        arithmetic.produce(cx, per_block * self.columns / 8, |lane, index, addend| {
            let row = (index % per_block / 2 * 8 + lane / 4) * stored;
            let mut column =
                &self.right[(index / per_block * 8 + lane % 4 * 2 + index % 2) * depth..][..depth];
            if let Some(positions) = &self.positions {
                selected.clear();
                selected.extend(positions[row..][..stored].iter().map(|&position| column[position]));
                column = &selected;
            }
            arithmetic.accumulate(&self.left[row..][..stored], column, if adds { addend } else { 0 })
        });
    }
}

/// Each two bits of the metadata place one unit of a row among four: 16 bits, or a byte of narrower elements.
pub fn sparse_positions(cx: &Context, bits: usize, stored: usize) -> Vec<usize> {
    let (metadata, selector) = (cx.raw(4), cx.step.srcs[5].value() as usize);
    let unit_bits = if bits >= 16 { 16 } else { 8 };
    let units = stored * bits / unit_bits;
    let position = |row: usize, element: usize| {
        let unit = element * bits / unit_bits;
        let (thread, field) = match unit_bits {
            16 => (unit / 8, row / 8 * 8 + unit % 8),
            _ => (unit / 16 * 2 + row / 8, unit % 16),
        };
        let choice = metadata[row % 8 * 4 + (selector * units / 8 + thread) % 4] as usize >> (2 * field) & 3;
        ((unit / 2 * 4 + choice) * unit_bits + element * bits % unit_bits) / bits
    };
    (0..16 * stored).map(|index| position(index / stored, index % stored)).collect()
}

pub fn multiply(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    if (0..3).any(|source| cx.flagged(source, Flags::ABS))
        || cx.flagged(2, Flags::NEG)
        || cx.predicate(3, true) == 0
    {
        return stop("the emulator does not execute an MMA with these operand modifiers");
    }
    let (arithmetic, name) =
        (Arithmetic::of(cx), cx.step.first_of(SHAPES).map_or("884", Mod::name).replace('x', ""));
    let (rows, depth) = name.strip_prefix("168").map_or((8, &name[2..]), |depth| (16, depth));
    let depth: usize = depth.parse().unwrap_or(0);
    let stored = if cx.has(SP) { depth / 2 } else { depth };
    let factors = Factors {
        rows,
        columns: 8,
        left: arithmetic.fragment(cx, 0, rows, stored),
        right: arithmetic.fragment(cx, 1, 8, depth),
        positions: cx.has(SP).then(|| sparse_positions(cx, arithmetic.factor_bits(), stored)),
    };
    factors.multiply(cx, arithmetic, true);
    Ok(())
}

/// Turing's `m8n8k4`: two quads, 16 lanes apart, share an MMA, and each step gives two registers of it.
pub fn multiply_step(cx: &mut Context) -> Exec {
    require_whole_warp(cx)?;
    let types: Vec<_> = cx.step.among(FLOATS).map(format_of).collect();
    let &[sum, addend_format] = types.as_slice() else { return stop("the MMA names no types") };
    if sum != addend_format {
        return stop("the emulator does not execute m8n8k4 from f16 to f32 sums");
    }
    let arithmetic = Arithmetic::Float { factors: [Format::F16; 2], sum, kept_bits: 25 };
    let (step, count) = (STEPS.iter().position(|&step| cx.has(step)).unwrap_or(0), 64 / sum.bits() as usize);
    // Whether a lane holds a whole row of A, or a whole column of B.
    let whole = [!cx.flagged(0, Flags::COL), cx.flagged(1, Flags::COL)];
    let lines = [0, 1].map(|factor| {
        let (packed, negated) = (cx.raw_pair(factor), cx.flagged(factor, Flags::NEG));
        let element =
            |lane: usize, index: usize| arithmetic.term(factor, packed[lane] >> (16 * index), negated);
        per_lane(|lane| {
            [0, 1, 2, 3].map(|inner| {
                if whole[factor] { element(lane, inner) } else { element(lane & !3 | inner, lane % 4) }
            })
        })
    });
    arithmetic.produce(cx, count, |lane, index, addend| {
        let index = step * count + index;
        let (row, column) =
            if count == 4 { (lane % 4, index) } else { (lane & 1 | index & 2, index & 5 | lane & 2) };
        arithmetic.accumulate(
            &lines[0][lane & !3 | row],
            &lines[1][(lane & 12) + column / 4 * 16 + column % 4],
            addend,
        )
    });
    Ok(())
}
