//! The MMAs that Hopper has no instruction for: 8-bit floats, 4-bit integers and exclusive or.
//!
//! A sum does not care in which order its terms come. So each register of A and of B can be split in the
//! same way into two of wider elements, with no exchange between lanes.

use ir::intrinsic::{Element, Mma};
use ir::{Cond, Effects, FloatFormat, FloatOp, IntrinsicOp, Op, Rounding, Scalar, Sign, Type, Value};

use super::Expander;
use super::mma::{Operands, is_by_quads, is_native};

impl Expander<'_, '_> {
    pub(super) fn multiply(&mut self, mma: Mma, operands: Operands) -> Vec<Value> {
        match mma.a {
            _ if is_native(&mma, self.target) => {
                let types = vec![mma.d.value_type(); operands.c.len()];
                // A fragment's layout in memory does not show in its registers.
                let mma = Mma { transposed: [false; 2], ..mma };
                self.intrinsic(
                    (IntrinsicOp::Mma(mma), mma.name()),
                    Effects::empty(),
                    &types,
                    &operands.groups(),
                )
            }
            _ if is_by_quads(&mma) => self.multiply_by_quads(mma, operands),
            Element::B1 => self.count_differences(mma, operands),
            Element::U4 | Element::S4 => self.multiply_nibbles(mma, operands),
            _ => self.multiply_byte_floats(mma, operands),
        }
    }

    fn zeros(&mut self, count: usize) -> Vec<Value> {
        vec![self.builder.word(0); count]
    }

    fn map(&mut self, values: &[Value], mut each: impl FnMut(&mut Self, Value) -> Value) -> Vec<Value> {
        values.iter().map(|&value| each(self, value)).collect()
    }

    fn count_differences(&mut self, mma: Mma, operands: Operands) -> Vec<Value> {
        let mma = Mma { is_xor: false, ..mma };
        let [not_a, not_b] = [operands.a, operands.b]
            .map(|factor| self.map(factor, |this, bits| this.with(Op::Xor, bits, u32::MAX)));
        let partial = self.multiply(mma, Operands { b: &not_b, ..operands });
        self.multiply(mma, Operands::dense(&not_a, operands.b, &partial))
    }

    /// Each nibble goes to the top of a byte, where it keeps its sign, so the sum comes out 256 times too
    /// large. Sparse nibbles come in pairs, so their metadata is that of bytes.
    fn multiply_nibbles(&mut self, mma: Mma, operands: Operands) -> Vec<Value> {
        let widened = |element| if element == Element::S4 { Element::S8 } else { Element::U8 };
        let (a, b) = (widened(mma.a), widened(mma.b));
        let of_bytes = Mma { depth: mma.depth / 2, a, b, saturates: false, ..mma };
        let mut scaled = self.zeros(operands.c.len());
        for shift in [4, 0] {
            let [a, b] = [operands.a, operands.b].map(|factor| {
                self.map(factor, |this, nibbles| {
                    let shifted = this.with(Op::Shl, nibbles, shift);
                    this.with(Op::And, shifted, 0xf0f0_f0f0)
                })
            });
            scaled = self.multiply(of_bytes, Operands { a: &a, b: &b, c: &scaled, ..operands });
        }
        let add = |(&scaled, &addend): (&Value, &Value)| {
            let sum = self.with(Op::Shr(Sign::Signed), scaled, 8);
            if mma.saturates {
                self.saturating_add(addend, sum)
            } else {
                self.word_op(Op::Add, &[addend, sum])
            }
        };
        scaled.iter().zip(operands.c).map(add).collect()
    }

    /// `small` is far from the ends of the range.
    fn saturating_add(&mut self, large: Value, small: Value) -> Value {
        let mut clamped = large;
        let (min, max) = (Op::Min(Sign::Signed), Op::Max(Sign::Signed));
        for (end, towards_end, clamp) in [(i32::MAX, max, min), (i32::MIN, min, max)] {
            let (end, step) = (self.builder.word(end as u32), self.with(towards_end, small, 0));
            let limit = self.word_op(Op::Sub, &[end, step]);
            clamped = self.word_op(clamp, &[clamped, limit]);
        }
        self.word_op(Op::Add, &[clamped, small])
    }

    /// The low halves of the registers are multiplied first, and C is added last: ptxas's roundings.
    fn multiply_byte_floats(&mut self, mma: Mma, operands: Operands) -> Vec<Value> {
        let unpack = |this: &mut Self, element: Element, words: &[Value], is_high: bool| {
            let from = if element == Element::E4m3 { Scalar::E4m3x2 } else { Scalar::E5m2x2 };
            this.map(words, |this, word| this.convert_half(Scalar::F16x2, from, word, is_high))
        };
        let depth = mma.depth.min(32) / 2;
        let of_halves = Mma { depth, a: Element::F16, b: Element::F16, is_sparse: false, ..mma };
        let mut sum = self.zeros(operands.c.len());
        for (part, b) in operands.b.chunks(2).enumerate() {
            for is_high in [false, true] {
                let a = match mma.is_sparse {
                    true => {
                        let dense =
                            [2 * part, 2 * part + 1].map(|tile| self.dense_bytes(operands, tile, is_high));
                        unpack(self, mma.a, dense.as_flattened(), false)
                    }
                    false => unpack(self, mma.a, operands.a, is_high),
                };
                let b = unpack(self, mma.b, b, is_high);
                sum = self.multiply(of_halves, Operands::dense(&a, &b, &sum));
            }
        }
        let format = if mma.d == Element::F16 { FloatFormat::F16x2 } else { FloatFormat::F32 };
        sum.iter()
            .zip(operands.c)
            .map(|(&sum, &addend)| self.float(FloatOp::Add, format, &[sum, addend]))
            .collect()
    }

    /// Half of what the two dense tiles of a sparse A would hold beside tile `tile` of B, each in the low
    /// half of a word. An integer MMA with a matrix of zeros and ones picks the bytes out.
    fn dense_bytes(&mut self, operands: Operands, tile: usize, is_high: bool) -> [Value; 2] {
        let (part, column_pair) = (self.lane_bits(0, 3), self.lane_bits(3, 3));
        let is_picked = self.builder.op(Op::Compare(Cond::Eq), Type::Pred, &[part, column_pair]);
        let shift = self.lane_bits(2, 1);
        let shift = self.with(Op::Shl, shift, 3);
        let one = self.builder.word(if is_high { 1 << 16 } else { 1 });
        let one = self.word_op(Op::Shl, &[one, shift]);
        let (zeros, mut picker) = (self.zeros(4), self.zeros(4));
        picker[tile] = self.word_op(Op::Select, &[is_picked, one, zeros[0]]);
        let picking = Mma {
            rows: 16,
            columns: 8,
            depth: 64,
            d: Element::S32,
            a: Element::U8,
            b: Element::U8,
            c: Element::S32,
            transposed: [false; 2],
            is_sparse: true,
            saturates: false,
            is_xor: false,
            rounding: Rounding::NearestEven,
        };
        let bytes = self.multiply(picking, Operands { b: &picker, c: &zeros, ..operands });
        [0, 2].map(|first| self.permute(bytes[first], bytes[first + 1], 0x1140))
    }
}
