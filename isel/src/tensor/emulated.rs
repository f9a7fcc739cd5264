//! The products that Hopper has no instruction for: 8-bit floats, 4-bit integers and exclusive or.
//!
//! A sum does not care in which order its terms come. So each register of A and of B can be split in the
//! same way into two of wider elements, with no exchange between lanes.

use ir::{Cond, Effects, FloatFormat, FloatOp, Op, Scalar, Sign, Type, Value};

use super::Expander;
use super::product::{Element, Product};

impl Expander<'_, '_> {
    /// `operands` are A, B and C, then the metadata and the selector of a sparse product.
    pub(super) fn multiply(&mut self, product: Product, operands: &[&[Value]]) -> Vec<Value> {
        match product.a {
            _ if product.is_native(self.target) => {
                let types = vec![product.d.value_type(); operands[2].len()];
                self.intrinsic(product.name(), Effects::empty(), &types, operands)
            }
            _ if product.is_by_quads() => self.multiply_by_quads(product, operands),
            Element::B1 => self.count_differences(product, operands),
            Element::U4 | Element::S4 => self.multiply_nibbles(product, operands),
            _ => self.multiply_byte_floats(product, operands),
        }
    }

    fn zeros(&mut self, count: usize) -> Vec<Value> {
        vec![self.builder.word(0); count]
    }

    fn map(&mut self, values: &[Value], mut each: impl FnMut(&mut Self, Value) -> Value) -> Vec<Value> {
        values.iter().map(|&value| each(self, value)).collect()
    }

    fn count_differences(&mut self, product: Product, operands: &[&[Value]]) -> Vec<Value> {
        let product = Product { is_xor: false, ..product };
        let [not_a, not_b] =
            [0, 1].map(|side| self.map(operands[side], |this, bits| this.with(Op::Xor, bits, u32::MAX)));
        let partial = self.multiply(product, &[operands[0], &not_b, operands[2]]);
        self.multiply(product, &[&not_a, operands[1], &partial])
    }

    /// Each nibble goes to the top of a byte, where it keeps its sign, so the sum comes out 256 times too
    /// large. Sparse nibbles come in pairs, so their metadata is that of bytes.
    fn multiply_nibbles(&mut self, product: Product, operands: &[&[Value]]) -> Vec<Value> {
        let widened = |element| if element == Element::S4 { Element::S8 } else { Element::U8 };
        let (a, b) = (widened(product.a), widened(product.b));
        let of_bytes = Product { depth: product.depth / 2, a, b, saturates: false, ..product };
        let mut scaled = self.zeros(operands[2].len());
        for shift in [4, 0] {
            let [a, b] = [0, 1].map(|side| {
                self.map(operands[side], |this, nibbles| {
                    let shifted = this.with(Op::Shl, nibbles, shift);
                    this.with(Op::And, shifted, 0xf0f0_f0f0)
                })
            });
            scaled = self.multiply(of_bytes, &[&[&a[..], &b, &scaled], &operands[3..]].concat());
        }
        let add = |(&scaled, &addend): (&Value, &Value)| {
            let sum = self.with(Op::Shr(Sign::Signed), scaled, 8);
            if product.saturates {
                self.saturating_add(addend, sum)
            } else {
                self.word_op(Op::Add, &[addend, sum])
            }
        };
        scaled.iter().zip(operands[2]).map(add).collect()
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
    fn multiply_byte_floats(&mut self, product: Product, operands: &[&[Value]]) -> Vec<Value> {
        let unpack = |this: &mut Self, element: Element, words: &[Value], is_high: bool| {
            let from = if element == Element::E4m3 { Scalar::E4m3x2 } else { Scalar::E5m2x2 };
            this.map(words, |this, word| this.convert_half(Scalar::F16x2, from, word, is_high))
        };
        let depth = product.depth.min(32) / 2;
        let of_halves = Product { depth, a: Element::F16, b: Element::F16, is_sparse: false, ..product };
        let mut sum = self.zeros(operands[2].len());
        for (part, b) in operands[1].chunks(2).enumerate() {
            for is_high in [false, true] {
                let a = match product.is_sparse {
                    true => {
                        let dense =
                            [2 * part, 2 * part + 1].map(|tile| self.dense_bytes(operands, tile, is_high));
                        unpack(self, product.a, dense.as_flattened(), false)
                    }
                    false => unpack(self, product.a, operands[0], is_high),
                };
                let b = unpack(self, product.b, b, is_high);
                sum = self.multiply(of_halves, &[&a, &b, &sum]);
            }
        }
        let format = if product.d == Element::F16 { FloatFormat::F16x2 } else { FloatFormat::F32 };
        sum.iter()
            .zip(operands[2])
            .map(|(&sum, &addend)| self.float(FloatOp::Add, format, &[sum, addend]))
            .collect()
    }

    /// Half of what the two dense tiles of a sparse A would hold beside tile `tile` of B, each in the low
    /// half of a word. An integer product with a matrix of zeros and ones picks the bytes out.
    fn dense_bytes(&mut self, operands: &[&[Value]], tile: usize, is_high: bool) -> [Value; 2] {
        let (part, column_pair) = (self.lane_bits(0, 3), self.lane_bits(3, 3));
        let is_picked = self.builder.op(Op::Compare(Cond::Eq), Type::Pred, &[part, column_pair]);
        let shift = self.lane_bits(2, 1);
        let shift = self.with(Op::Shl, shift, 3);
        let one = self.builder.word(if is_high { 1 << 16 } else { 1 });
        let one = self.word_op(Op::Shl, &[one, shift]);
        let (zeros, mut picker) = (self.zeros(4), self.zeros(4));
        picker[tile] = self.word_op(Op::Select, &[is_picked, one, zeros[0]]);
        let picking = Product {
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
            rounding: None,
        };
        let bytes = self.multiply(picking, &[operands[0], &picker, &zeros, operands[3], operands[4]]);
        [0, 2].map(|first| self.permute(bytes[first], bytes[first + 1], 0x1140))
    }
}
