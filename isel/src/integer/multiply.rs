//! Multiplications and dot products.

use ir::{Cond, Sign};
use sass::{File, Mod, Op, Reg};

use super::unsigned_mod;
use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

impl Selector<'_> {
    /// `clmad`.
    pub(crate) fn carryless_multiply_add(&mut self, inst: &ir::Inst, high: bool) {
        let pair = |&arg: &ir::Value| match self.words(arg) {
            [Word::ZERO, Word::ZERO] => sass::Reg::RZ.into(),
            words => self.tuple(&words),
        };
        let sources: Vec<_> = inst.args().iter().map(pair).collect();
        let sum = self.compute_pair(Op::CLMAD, &[if high { Mod::HI } else { Mod::LO }], sources);
        self.define_pair(inst.results()[0], sum);
    }

    pub(crate) fn multiply_add(&mut self, a: Word, b: Word, addend: Word) -> Word {
        match (a, b) {
            (Word::ZERO, _) | (_, Word::ZERO) => addend,
            (Word::Imm(1), other) | (other, Word::Imm(1)) => self.add_words(other, addend),
            _ => self.compute(Op::IMAD, &[], srcs![a, b, addend]).into(),
        }
    }

    pub(super) fn multiply_wide(&mut self, a: Word, b: Word, addend: [Word; 2], sign: Sign) -> [Word; 2] {
        let addend = self.pair(addend);
        self.compute_pair(Op::IMAD_WIDE, unsigned_mod(sign), srcs![a, b, addend]).map(Word::Reg)
    }

    /// Adds `addend` and a carry to an unsigned wide product, and defines the carry out.
    pub(super) fn multiply_wide_with_carry(
        &mut self,
        product: &ir::Inst,
        addend: ir::Value,
        carry_in: ir::Value,
        carry_out: ir::Value,
    ) -> [Word; 2] {
        let (a, b, addend) = (self.word(product.args()[0]), self.word(product.args()[1]), self.words(addend));
        let (addend, carry) = (self.pair(addend), self.fresh(File::Predicate));
        let sum = [self.fresh(File::General), self.fresh(File::General)];
        match self.word(carry_in) {
            Word::FALSE => self.op(Op::IMAD_WIDE, &[Mod::U32], &srcs![sum, carry], srcs![a, b, addend]),
            carry_in => {
                self.op(Op::IMAD_WIDE, &[Mod::U32, Mod::X], &srcs![sum, carry], srcs![a, b, addend, carry_in])
            }
        };
        self.define(carry_out, Word::Reg(carry));
        sum.map(Word::Reg)
    }

    /// `IMAD.WIDE` costs what `IMAD.HI` costs, and value numbering can share it with the low product.
    pub(super) fn multiply_high(&mut self, a: Word, b: Word, sign: Sign) -> Word {
        self.multiply_wide(a, b, [Word::ZERO; 2], sign)[1]
    }

    pub(crate) fn multiply_64(&mut self, a: [Word; 2], b: [Word; 2], addend: [Word; 2]) -> [Word; 2] {
        let [low, high] = match (a[0], b[0]) {
            (Word::ZERO, _) | (_, Word::ZERO) => addend,
            _ => self.multiply_wide(a[0], b[0], addend, Sign::Unsigned),
        };
        let high = self.multiply_add(a[1], b[0], high);
        [low, self.multiply_add(a[0], b[1], high)]
    }

    pub(super) fn multiply_high_64(&mut self, a: [Word; 2], b: [Word; 2], sign: Sign) -> [Word; 2] {
        let mut high = match (a, b) {
            ([narrow, Word::ZERO], wide) | (wide, [narrow, Word::ZERO]) => {
                let carried = [self.multiply_high(narrow, wide[0], Sign::Unsigned), Word::ZERO];
                [self.multiply_wide(narrow, wide[1], carried, Sign::Unsigned)[1], Word::ZERO]
            }
            _ => self.unsigned_high_64(a, b),
        };
        if sign == Sign::Unsigned {
            return high;
        }
        // Read as unsigned, a negative factor added 2^64 times the other.
        for (factor, other) in [(a, b), (b, a)] {
            let excess = match factor[1].imm() {
                Some(top) if top.cast_signed() >= 0 => continue,
                Some(_) => other,
                None => {
                    let negative = self.compare_words(factor[1], Word::ZERO, Cond::Lt(Sign::Signed));
                    other.map(|word| self.select_word(negative, word, Word::ZERO))
                }
            };
            high = self.sum_of_two(high, (excess, true));
        }
        high
    }

    fn unsigned_high_64(&mut self, a: [Word; 2], b: [Word; 2]) -> [Word; 2] {
        let lowest = self.multiply_wide(a[0], b[0], [Word::ZERO; 2], Sign::Unsigned);
        let cross = self.multiply_wide(a[1], b[0], [Word::ZERO; 2], Sign::Unsigned);
        let middle = [self.fresh(File::General), self.fresh(File::General)];
        let [middle_carry, low_carry] = [self.fresh(File::Predicate), self.fresh(File::Predicate)];
        let cross = self.pair(cross);
        self.op(Op::IMAD_WIDE, &[Mod::U32], &srcs![middle, middle_carry], srcs![a[0], b[1], cross]);
        let top =
            self.compute(Op::IADD3, &[Mod::X], srcs![Reg::RZ, Reg::RZ, Reg::RZ, middle_carry, Word::FALSE]);
        self.op(Op::IADD3, &[], &srcs![Reg::RZ, low_carry], srcs![lowest[1], middle[0], Reg::RZ]);
        let sources = srcs![a[1], b[1], [middle[1], top], low_carry];
        self.compute_pair(Op::IMAD_WIDE, &[Mod::U32, Mod::X], sources).map(Word::Reg)
    }

    pub(super) fn dot_product(&mut self, inst: &ir::Inst) -> Word {
        let bytes = |sign| if sign == Sign::Signed { Mod::S8 } else { Mod::U8 };
        let mut sources = [0, 1, 2].map(|index| self.word(inst.args()[index]));
        let mods: &[Mod] = match inst.op {
            ir::Op::Dot4(mut a, mut b) => {
                if !matches!(sources[0], Word::Reg(_)) {
                    sources.swap(0, 1);
                    std::mem::swap(&mut a, &mut b);
                }
                &[Mod::Dot4, bytes(a), bytes(b)]
            }
            ir::Op::Dot2 { a, b, high } => {
                let halves = if a == Sign::Signed { Mod::S16 } else { Mod::U16 };
                &[Mod::Dot2, if high { Mod::HI } else { Mod::LO }, halves, bytes(b)]
            }
            _ => &[],
        };
        // `IDP` has no form with an immediate.
        if sources[1].imm().is_some() {
            sources[1] = self.reg(sources[1]).into();
        }
        self.compute(Op::IDP, mods, sources.map(Into::into)).into()
    }
}
