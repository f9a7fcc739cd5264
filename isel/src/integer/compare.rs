//! Comparisons, selections, minimum and maximum.

use ir::{Cond, Sign, Type, Value};
use sass::{File, Mod, Op, Reg};

use super::unsigned_mod;
use crate::lut;
use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

fn comparison_of(cond: Cond) -> (Mod, Sign) {
    match cond {
        Cond::Eq => (Mod::EQ, Sign::Signed),
        Cond::Ne => (Mod::NE, Sign::Signed),
        Cond::Lt(sign) => (Mod::LT, sign),
        Cond::Le(sign) => (Mod::LE, sign),
        Cond::Gt(sign) => (Mod::GT, sign),
        Cond::Ge(sign) => (Mod::GE, sign),
    }
}

impl Selector<'_> {
    pub(super) fn compare(&mut self, a: Value, b: Value, cond: Cond) -> Word {
        if self.ty(a) == Type::B64 {
            return self.compare_64(self.words(a), self.words(b), cond);
        }
        let masked = self.fusable_def(a).filter(|def| def.op == ir::Op::And && self.bits(b) == Some(0));
        match (masked, cond) {
            (Some(def), Cond::Eq | Cond::Ne) => {
                let inputs = [self.word(def.args()[0]), self.word(def.args()[1]), Word::ZERO];
                let any = self.any_bit(lut::A & lut::B, inputs);
                if cond == Cond::Ne { any } else { any.inverted() }
            }
            _ => self.compare_words(self.word(a), self.word(b), cond),
        }
    }

    /// Whether the logic function has any bit set.
    pub(crate) fn any_bit(&mut self, table: u8, [a, b, c]: [Word; 3]) -> Word {
        let any = self.fresh(File::Predicate);
        self.op(Op::LOP3, &[Mod::LUT], &srcs![Reg::RZ, any], srcs![a, b, c, u32::from(table), Word::FALSE]);
        any.into()
    }

    pub(crate) fn compare_words(&mut self, a: Word, b: Word, cond: Cond) -> Word {
        let (comparison, sign) = comparison_of(cond);
        self.integer_test(comparison, sign, [a, b], None)
    }

    pub(crate) fn compare_64(&mut self, a: [Word; 2], b: [Word; 2], cond: Cond) -> Word {
        let (comparison, sign) = comparison_of(cond);
        if b[0] == Word::ZERO && matches!(cond, Cond::Lt(_) | Cond::Ge(_)) {
            return self.compare_words(a[1], b[1], cond);
        }
        if b == [Word::ZERO; 2] && matches!(cond, Cond::Eq | Cond::Ne) {
            let any = self.any_bit(lut::A | lut::B, [a[0], a[1], Word::ZERO]);
            return if cond == Cond::Ne { any } else { any.inverted() };
        }
        let low = self.integer_test(comparison, Sign::Unsigned, [a[0], b[0]], None);
        if a[1] == b[1] { low } else { self.integer_test(comparison, sign, [a[1], b[1]], Some(low)) }
    }

    fn integer_test(&mut self, comparison: Mod, sign: Sign, [a, b]: [Word; 2], low: Option<Word>) -> Word {
        let mut mods: sass::Mods =
            [comparison].iter().chain(unsigned_mod(sign)).chain(&[Mod::AND]).copied().collect();
        let Some(low) = low else { return self.test(Op::ISETP, &mods, srcs![a, b, Reg::PT]).into() };
        mods.push(Mod::EX);
        self.test(Op::ISETP, &mods, srcs![a, b, Reg::PT, low]).into()
    }

    pub(crate) fn select_word(&mut self, predicate: Word, if_true: Word, if_false: Word) -> Word {
        match predicate {
            _ if if_true == if_false => if_true,
            Word::TRUE => if_true,
            Word::FALSE => if_false,
            _ => self.compute(Op::SEL, &[], srcs![if_true, if_false, predicate]).into(),
        }
    }

    pub(super) fn select_value(&mut self, predicate: Value, if_true: Value, if_false: Value) -> [Word; 2] {
        let (predicate, ty) = (self.word(predicate), self.ty(if_true));
        let (if_true, if_false) = (self.words(if_true), self.words(if_false));
        match ty {
            Type::Pred => {
                [self.combine_predicates(lut::CHOOSE, [predicate, if_true[0], if_false[0]]), Word::ZERO]
            }
            Type::B32 => [self.select_word(predicate, if_true[0], if_false[0]), Word::ZERO],
            Type::B64 => [0, 1].map(|half| self.select_word(predicate, if_true[half], if_false[half])),
        }
    }

    pub(crate) fn extreme_word(&mut self, a: Word, b: Word, sign: Sign, smaller: bool) -> Word {
        let op = if self.target.has_vimnmx() { Op::VIMNMX } else { Op::IMNMX };
        self.compute(op, unsigned_mod(sign), srcs![a, b, if smaller { Word::TRUE } else { Word::FALSE }])
            .into()
    }

    pub(super) fn extreme(&mut self, a: Value, b: Value, sign: Sign, smaller: bool) -> [Word; 2] {
        let (wide, a, b) = (self.ty(a) == Type::B64, self.words(a), self.words(b));
        if !wide {
            return [self.extreme_word(a[0], b[0], sign, smaller), Word::ZERO];
        }
        let first = self.compare_64(a, b, if smaller { Cond::Lt(sign) } else { Cond::Gt(sign) });
        [0, 1].map(|half| self.select_word(first, a[half], b[half]))
    }
}
