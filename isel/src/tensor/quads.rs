//! `mma.m8n8k4` on halves, by shuffles and scalar arithmetic.
//!
//! Lanes `4q..4q+4` and `4q+16..4q+20` compute one MMA; the second four have rows or columns 4 to 7.
//! Only sm_75 has an instruction for it, in steps that share hidden state, so that is not used either.

use ir::intrinsic::{Element, Mma};
use ir::{Cond, FloatFormat, FloatOp, Op, ShuffleMode, Type, Value};

use super::Expander;
use super::mma::Operands;

/// The lane bit that selects the second quad of a pair.
const UPPER_QUAD: u32 = 16;

impl Expander<'_, '_> {
    pub(super) fn multiply_by_quads(&mut self, mma: Mma, operands: Operands) -> Vec<Value> {
        // From here on, a lane has all four elements of one row of A, and of one column of B.
        let [a, b] = [(0, operands.a), (1, operands.b)].map(|(side, factor)| match mma.transposed[side] {
            true => self.transpose_in_quad(factor),
            false => factor.to_vec(),
        });
        let is_half = mma.d == Element::F16;
        let addends = match mma.c {
            Element::F16 if is_half => self.widen_halves(operands.c),
            Element::F16 => self.spread_like_singles(operands.c),
            _ => operands.c.to_vec(),
        };
        let mut sums = Vec::new();
        for (index, addend) in (0u32..).zip(addends) {
            let upper = if index & 4 != 0 { UPPER_QUAD } else { 0 };
            let (row, column) = match is_half {
                true => (self.lane_like(0x1f, 0), self.lane_like(0xc, upper | index & 3)),
                false => (self.lane_like(0x1d, index & 2), self.lane_like(0xe, upper | index & 1)),
            };
            let [left, right] = [(&a, row), (&b, column)].map(|(words, lane)| {
                let fetched = [0, 1].map(|word| self.read_lane(words[word], lane));
                self.widen_halves(&fetched)
            });
            let mut sum = self.builder.word(0);
            for (&left, &right) in left.iter().zip(&right) {
                sum = self.float(FloatOp::Fma, FloatFormat::F32, &[left, right, sum]);
            }
            sums.push(self.float(FloatOp::Add, FloatFormat::F32, &[addend, sum]));
        }
        if is_half { self.narrow_to_halves(&sums) } else { sums }
    }

    /// `(lane & kept) | set`.
    fn lane_like(&mut self, kept: u32, set: u32) -> Value {
        let kept = self.lane_bits(0, kept);
        self.with(Op::Or, kept, set)
    }

    fn read_lane(&mut self, value: Value, lane: Value) -> Value {
        let (clamp, mask) = (self.builder.word(0x1f), self.builder.word(u32::MAX));
        let shuffle = Op::Shuffle(ShuffleMode::Index);
        self.builder.op_with_results(shuffle, &[Type::B32, Type::Pred], &[value, lane, clamp, mask])[0]
    }

    /// Transposes the four by four halves that a quad holds.
    fn transpose_in_quad(&mut self, words: &[Value]) -> Vec<Value> {
        let position = self.lane_bits(0, 3);
        let bytes = self.with(Op::Mul, position, 0x22);
        let own_half = self.with(Op::Add, bytes, 0x10);
        let halves = [0, 1, 2, 3].map(|source| {
            let lane = self.lane_like(0x1c, source);
            let [low, high] = [0, 1].map(|word| self.read_lane(words[word], lane));
            self.word_op(Op::Permute, &[low, high, own_half])
        });
        [0, 2].map(|first| self.permute(halves[first], halves[first + 1], 0x5410)).to_vec()
    }

    /// An accumulator of halves has a row in each lane; one of singles has parts of two rows.
    fn spread_like_singles(&mut self, words: &[Value]) -> Vec<Value> {
        let pair = self.lane_bits(1, 1);
        let takes_second = self.with(Op::Compare(Cond::Ne), pair, 0);
        let spread = [(0, 0), (0, 2), (2, 0), (2, 2)].map(|(first_word, row)| {
            let lane = self.lane_like(0x1d, row);
            let [first, second] = [0, 1].map(|word| self.read_lane(words[first_word + word], lane));
            self.word_op(Op::Select, &[takes_second, second, first])
        });
        self.widen_halves(&spread)
    }
}
