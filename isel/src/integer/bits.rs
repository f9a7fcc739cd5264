//! Bit fields, counts and searches.

use ir::{Cond, Sign, Type, Value};
use sass::{Mod, Mods, Op};

use super::unsigned_mod;
use crate::lut::{self, A, B, C};
use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

const ONES: Word = Word::Imm(u32::MAX);

impl Selector<'_> {
    /// Only the low byte of a start or a length counts.
    fn field_bounds(&mut self, start: Value, length: Value) -> [Word; 2] {
        [start, length].map(|bound| self.mask(self.word(bound), 0xff))
    }

    pub(super) fn extract_bits(&mut self, [source, start, length]: [Value; 3], sign: Sign) -> [Word; 2] {
        let (value, [start, length]) = (self.words(source), self.field_bounds(start, length));
        if self.ty(source) == Type::B32 {
            let shifted = self.shift_right(value[0], start, sign);
            let field = match (start, length) {
                (_, Word::ZERO) => Word::ZERO,
                (Word::Imm(start), Word::Imm(length)) if start + length >= 32 => shifted,
                (_, Word::Imm(length @ ..32)) if sign == Sign::Unsigned => {
                    self.mask(shifted, (1 << length) - 1)
                }
                _ => self.compute(Op::SGXT, unsigned_mod(sign), srcs![shifted, length]).into(),
            };
            return [field, Word::ZERO];
        }
        let shifted = self.shift_right_64(value, start, sign);
        let above = self.shift_left_64([ONES; 2], length);
        if sign == Sign::Unsigned {
            return [0, 1].map(|half| self.logic(A & !B, [shifted[half], above[half], Word::ZERO]));
        }
        // The field's top bit, or nothing for an empty field, spreads over the bits above it.
        let top = self.add_words(length, ONES);
        let top_bit = self.shift_right_64(shifted, top, sign)[0];
        let spread = self.compute(Op::SGXT, &[], srcs![top_bit, 1]).into();
        let empty = self.compare_words(length, Word::ZERO, Cond::Eq);
        let fill = self.select_word(empty, Word::ZERO, spread);
        [0, 1].map(|half| self.logic(lut::CHOOSE, [above[half], fill, shifted[half]]))
    }

    pub(super) fn insert_bits(&mut self, [field, base, start, length]: [Value; 4]) -> [Word; 2] {
        let (ty, field, base) = (self.ty(field), self.words(field), self.words(base));
        let [start, length] = self.field_bounds(start, length);
        let known = start.imm().zip(length.imm()).map(|(start, length)| {
            let ones = !u64::MAX.checked_shl(length).unwrap_or(0);
            let mask = ones.checked_shl(start).unwrap_or(0);
            [mask as u32, (mask >> 32) as u32].map(Word::Imm)
        });
        if ty == Type::B32 {
            let mask = known
                .map_or_else(|| self.compute(Op::BMSK, &[], srcs![start, length]).into(), |mask| mask[0]);
            let shifted = self.shift_left(field[0], start);
            return [self.logic((A & B) | (C & !B), [shifted, mask, base[0]]), Word::ZERO];
        }
        let mask = known.unwrap_or_else(|| {
            let above = self.shift_left_64([ONES; 2], length);
            let ones = above.map(|word| self.logic(!B, [Word::ZERO, word, Word::ZERO]));
            self.shift_left_64(ones, start)
        });
        let shifted = self.shift_left_64(field, start);
        [0, 1].map(|half| self.logic((A & B) | (C & !B), [shifted[half], mask[half], base[half]]))
    }

    /// ptxas never counts the bits of an immediate, so that form has no precedent.
    fn without_immediate(&mut self, word: Word) -> Word {
        if word.imm().is_some() { self.reg(word).into() } else { word }
    }

    pub(super) fn population(&mut self, value: Value) -> Word {
        self.all_words(&[value]).into_iter().fold(Word::ZERO, |total, word| {
            let count = match word {
                Word::Imm(bits) => Word::Imm(bits.count_ones()),
                _ => self.compute(Op::POPC, &[], srcs![word]).into(),
            };
            self.add_words(total, count)
        })
    }

    pub(super) fn find_high_bit(&mut self, value: Value, sign: Sign) -> Word {
        let mut words = self.words(value);
        if self.ty(value) == Type::B32 || (words[1], sign) == (Word::ZERO, Sign::Unsigned) {
            let word = self.without_immediate(words[0]);
            return self.compute(Op::FLO, unsigned_mod(sign), srcs![word]).into();
        }
        if sign == Sign::Signed {
            let negative = self.shift_right(words[1], Word::Imm(31), sign);
            words = words.map(|word| self.logic(A ^ B, [word, negative, Word::ZERO]));
        }
        let in_high = self.compare_words(words[1], Word::ZERO, Cond::Ne);
        let word = self.select_word(in_high, words[1], words[0]);
        let word = self.without_immediate(word);
        let position = self.compute(Op::FLO, &[Mod::U32], srcs![word]).into();
        let raised = self.add_words(position, Word::Imm(32));
        self.select_word(in_high, raised, position)
    }

    pub(super) fn shift_to_top(&mut self, value: Value, sign: Sign) -> Word {
        let word = self.without_immediate(self.word(value));
        let mods: Mods = unsigned_mod(sign).iter().copied().chain([Mod::SH]).collect();
        self.compute(Op::FLO, &mods, srcs![word]).into()
    }

    pub(super) fn reverse_bits(&mut self, value: Value) -> [Word; 2] {
        let mut reversed = [Word::ZERO; 2];
        for (place, word) in reversed.iter_mut().zip(self.all_words(&[value]).into_iter().rev()) {
            // ptxas never gives it a constant.
            let source = self.reg(word);
            *place = self.compute(Op::BREV, &[], srcs![source]).into();
        }
        reversed
    }
}
