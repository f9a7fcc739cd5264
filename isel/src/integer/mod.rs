//! Integer and predicate operations. A 64-bit value is split into its words here.

mod add;
mod bits;
mod bytes;
mod compare;
mod logic;
mod multiply;
mod packed;
mod shift;

use ir::{Op, Sign, Type};

use crate::lut::{A, B};
use crate::selector::{Selected, Selector};
use crate::word::Word;

impl Selector<'_> {
    pub(crate) fn integer(&mut self, inst: &ir::Inst) -> Selected {
        let (args, result) = (inst.args(), inst.results()[0]);
        if self.ty(result) == Type::B32
            && let Some(word) = self.as_byte_permutation(inst)
        {
            self.define(result, word);
            return Ok(());
        }
        let wide = self.ty(args[0]) == Type::B64;
        let narrow = |word: Word| [word, Word::ZERO];
        let words = match inst.op {
            Op::Copy => self.words(args[0]),
            Op::Low => narrow(self.word(args[0])),
            Op::High => narrow(self.words(args[0])[1]),
            Op::Pack => [self.word(args[0]), self.word(args[1])],
            Op::Widen(sign) => self.widen(self.word(args[0]), sign),
            Op::Add | Op::Sub if wide => self.add_64(args[0], args[1], inst.op == Op::Sub),
            Op::Add | Op::Sub => narrow(self.add_32(args[0], args[1], inst.op == Op::Sub)),
            Op::AddCarry => self.add_with_carry(inst),
            Op::Mul if wide => self.multiply_64(self.words(args[0]), self.words(args[1]), [Word::ZERO; 2]),
            Op::Mul => narrow(self.multiply_add(self.word(args[0]), self.word(args[1]), Word::ZERO)),
            Op::MulWide(sign) => {
                self.multiply_wide(self.word(args[0]), self.word(args[1]), [Word::ZERO; 2], sign)
            }
            Op::MulHigh(sign) if wide => {
                self.multiply_high_64(self.words(args[0]), self.words(args[1]), sign)
            }
            Op::MulHigh(sign) => narrow(self.multiply_high(self.word(args[0]), self.word(args[1]), sign)),
            Op::Dot4(..) | Op::Dot2 { .. } => narrow(self.dot_product(inst)),
            Op::Min(sign) | Op::Max(sign) => {
                self.extreme(args[0], args[1], sign, matches!(inst.op, Op::Min(_)))
            }
            Op::AddHalves | Op::MinHalves(_) | Op::MaxHalves(_) => narrow(self.on_halves(inst)),
            Op::ByteDifferences { sign, sums } => narrow(self.byte_differences(inst.operands(), sign, sums)),
            Op::Abs => self.absolute(args[0]),
            Op::And => self.bitwise(A & B, args),
            Op::Or => self.bitwise(A | B, args),
            Op::Xor => self.bitwise(A ^ B, args),
            Op::Logic3(table) => self.bitwise(table, args),
            Op::Shl | Op::Shr(_) if !wide && let Some(word) = self.as_wrapping_shift(inst) => narrow(word),
            Op::Shl if wide => self.shift_left_64(self.words(args[0]), self.word(args[1])),
            Op::Shl => narrow(self.shift_left(self.word(args[0]), self.word(args[1]))),
            Op::Shr(sign) if wide => self.shift_right_64(self.words(args[0]), self.word(args[1]), sign),
            Op::Shr(sign) => narrow(self.shift_right(self.word(args[0]), self.word(args[1]), sign)),
            Op::Funnel { left, wrap } => narrow(self.funnel(inst.operands(), left, wrap)),
            Op::Permute => {
                let [low, high, selector] = inst.operands().map(|arg| self.word(arg));
                narrow(self.permute(low, selector, high))
            }
            Op::SignExtend(width) => narrow(self.permute(
                self.word(args[0]),
                Word::Imm(if width == 8 { 0x8880 } else { 0x9910 }),
                Word::ZERO,
            )),
            Op::ExtractBits(sign) => self.extract_bits(inst.operands(), sign),
            Op::InsertBits => self.insert_bits(inst.operands()),
            Op::PopCount => narrow(self.population(args[0])),
            Op::FindHighBit(sign) => narrow(self.find_high_bit(args[0], sign)),
            Op::ShiftToTop(sign) => narrow(self.shift_to_top(args[0], sign)),
            Op::ReverseBits => self.reverse_bits(args[0]),
            Op::Compare(cond) => narrow(self.compare(args[0], args[1], cond)),
            Op::Select => {
                let [condition, if_true, if_false] = inst.operands();
                self.select_value(condition, if_true, if_false)
            }
            other => return Err(self.unsupported(format_args!("{other:?}"))),
        };
        self.define_pair(result, words);
        Ok(())
    }

    pub(crate) fn widen(&mut self, low: Word, sign: Sign) -> [Word; 2] {
        [low, if sign == Sign::Signed { self.shift_right(low, Word::Imm(31), sign) } else { Word::ZERO }]
    }
}

/// The modifier of instructions that are signed by default.
fn unsigned_mod(sign: Sign) -> &'static [sass::Mod] {
    if sign == Sign::Unsigned { &[sass::Mod::U32] } else { &[] }
}
