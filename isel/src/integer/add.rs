//! Additions, with the multiplication or shift that feeds them.

use ir::{Sign, Type, Value};
use sass::{File, Flags, Mod, Op, Operand, Reg};

use super::unsigned_mod;
use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

/// A 64-bit addend and whether it is subtracted.
type Term = ([Word; 2], bool);

fn negated_if(word: Word, negate: bool) -> Operand {
    word.with(if negate { Flags::NEG } else { Flags::empty() })
}

impl Selector<'_> {
    pub(crate) fn add_words(&mut self, a: Word, b: Word) -> Word {
        match (a, b) {
            (Word::Imm(a), Word::Imm(b)) => Word::Imm(a.wrapping_add(b)),
            (Word::ZERO, other) | (other, Word::ZERO) => other,
            _ => self.compute(Op::IADD3, &[], srcs![a, b, Reg::RZ]).into(),
        }
    }

    pub(crate) fn subtract_words(&mut self, a: Word, b: Word) -> Word {
        match b {
            Word::Imm(bits) => self.add_words(a, Word::Imm(bits.wrapping_neg())),
            _ if a == Word::ZERO => {
                self.compute(Op::IADD3, &[], srcs![b.with(Flags::NEG), a, Reg::RZ]).into()
            }
            _ => self.compute(Op::IADD3, &[], srcs![a, b.with(Flags::NEG), Reg::RZ]).into(),
        }
    }

    pub(super) fn add_32(&mut self, a: Value, b: Value, subtract: bool) -> Word {
        if let Some(distance) = subtract.then(|| self.distance(a, b, Reg::RZ.into())).flatten() {
            return distance.into();
        }
        let sides = [(b, subtract, a, false), (a, false, b, subtract)];
        for rule in [Self::add_product, Self::add_shifted, Self::add_funnelled, Self::add_distance] {
            for (term, negate, other, negate_other) in sides {
                if let Some(sum) = rule(self, term, negate, negated_if(self.word(other), negate_other)) {
                    return sum.into();
                }
            }
        }
        let (a, b) = (self.word(a), self.word(b));
        if subtract { self.subtract_words(a, b) } else { self.add_words(a, b) }
    }

    fn add_product(&mut self, term: Value, negate: bool, other: Operand) -> Option<Reg> {
        let product = self.fusable_def(term).filter(|def| def.op == ir::Op::Mul)?;
        let (a, mut b) = (self.word(product.args()[0]), self.word(product.args()[1]));
        if negate {
            b = Word::Imm(b.imm()?.wrapping_neg());
        }
        Some(self.compute(Op::IMAD, &[], srcs![a, b, other]))
    }

    fn add_shifted(&mut self, term: Value, negate: bool, other: Operand) -> Option<Reg> {
        // A shared left shift is usually an index that several sums scale, and goes away with the last of them.
        let left = self.local_def(term).filter(|def| def.op == ir::Op::Shl);
        let shift = left.or_else(|| self.fusable_def(term).filter(|def| matches!(def.op, ir::Op::Shr(_))))?;
        let amount = self.word(shift.args()[1]).imm().filter(|amount| (1..32).contains(amount))?;
        let value = self.word(shift.args()[0]);
        Some(match shift.op {
            ir::Op::Shl => {
                self.compute(Op::LEA, &[], srcs![negated_if(value, negate), other, Operand::ABSENT, amount])
            }
            _ if negate => return None,
            ir::Op::Shr(Sign::Signed) => self.compute(
                Op::LEA,
                &[Mod::HI, Mod::SX32],
                srcs![value, other, Operand::ABSENT, 32 - amount],
            ),
            _ => self.compute(Op::LEA, &[Mod::HI], srcs![value, other, Reg::RZ, 32 - amount]),
        })
    }

    /// Hashes add a rotated word in each round.
    fn add_funnelled(&mut self, term: Value, negate: bool, other: Operand) -> Option<Reg> {
        let def = self.fusable_def(term).filter(|_| !negate && other.flags.is_empty())?;
        let ir::Op::Funnel { left, .. } = def.op else { return None };
        let [low, high, amount] = def.operands().map(|arg| self.word(arg));
        let amount = amount.imm().filter(|amount| (1..32).contains(amount))?;
        let amount = if left { amount } else { 32 - amount };
        matches!([low, high], [Word::Reg(_), Word::Reg(_)])
            .then(|| self.compute(Op::LEA, &[Mod::HI], srcs![low, other, high, amount]))
    }

    /// `sad`.
    fn add_distance(&mut self, term: Value, negate: bool, other: Operand) -> Option<Reg> {
        let def = self
            .fusable_def(term)
            .filter(|def| def.op == ir::Op::Sub && !negate && other.flags.is_empty())?;
        self.distance(def.args()[0], def.args()[1], other)
    }

    /// `larger - smaller + addend`, if those are the maximum and the minimum of two values.
    fn distance(&mut self, larger: Value, smaller: Value, addend: Operand) -> Option<Reg> {
        let (larger, smaller) = (self.fusable_def(larger)?, self.fusable_def(smaller)?);
        let ir::Op::Max(sign) = larger.op else { return None };
        (smaller.op == ir::Op::Min(sign) && smaller.args() == larger.args()).then(|| {
            let [a, b] = larger.operands().map(|arg| self.reg(self.word(arg)));
            self.compute(Op::VABSDIFF, unsigned_mod(sign), srcs![a, b, addend])
        })
    }

    pub(super) fn add_64(&mut self, a: Value, b: Value, subtract: bool) -> [Word; 2] {
        if !subtract {
            for rule in [Self::add_product_64, Self::add_shifted_64] {
                if let Some(sum) = rule(self, b, a).or_else(|| rule(self, a, b)) {
                    return sum;
                }
            }
        }
        for (inner, outer) in [(a, (self.words(b), subtract)), (b, (self.words(a), false))] {
            let Some(def) = self.fusable_def(inner).filter(|_| inner == a || !subtract) else { continue };
            let is_plain = |&arg: &Value| {
                self.def(arg).is_none_or(|def| {
                    !matches!(def.op, ir::Op::MulWide(_) | ir::Op::Mul | ir::Op::Shl | ir::Op::Add)
                })
            };
            if (def.op == ir::Op::Add || (def.op == ir::Op::Sub && !subtract))
                && def.args().iter().all(is_plain)
            {
                let terms = [
                    (self.words(def.args()[0]), false),
                    (self.words(def.args()[1]), def.op == ir::Op::Sub),
                    outer,
                ];
                if terms.iter().filter(|(words, _)| !matches!(words[0], Word::Reg(_))).count() < 2 {
                    return self.sum_of_three(terms);
                }
            }
        }
        self.sum_of_two(self.words(a), (self.words(b), subtract))
    }

    fn add_product_64(&mut self, term: Value, other: Value) -> Option<[Word; 2]> {
        let (def, addend) = (self.def(term)?, self.words(other));
        let &[a, b] = def.args() else { return None };
        match def.op {
            // Multiplying again is cheaper than adding two words.
            ir::Op::MulWide(sign) => Some(self.multiply_wide(self.word(a), self.word(b), addend, sign)),
            ir::Op::Mul if self.fusable_def(term).is_some() => {
                Some(self.multiply_64(self.words(a), self.words(b), addend))
            }
            _ => None,
        }
    }

    fn add_shifted_64(&mut self, term: Value, other: Value) -> Option<[Word; 2]> {
        let (def, [other_low, other_high]) = (self.def(term)?, self.words(other));
        let [low, high] = self.words(*def.args().first()?);
        let amount = match def.op {
            ir::Op::Shl => self.word(def.args()[1]).imm().filter(|amount| (1..32).contains(amount)),
            ir::Op::Widen(Sign::Signed) => Some(0),
            _ => None,
        };
        let amount = amount.filter(|_| matches!(low, Word::Reg(_)))?;
        let (sum, carry) = (self.fresh(File::General), self.fresh(File::Predicate));
        let sum_high = if amount == 0 {
            self.op(Op::IADD3, &[], &srcs![sum, carry], srcs![low, other_low, Reg::RZ]);
            self.compute(
                Op::LEA,
                &[Mod::HI, Mod::X, Mod::SX32],
                srcs![low, other_high, Operand::ABSENT, 1, carry],
            )
        } else {
            self.op(Op::LEA, &[], &srcs![sum, carry], srcs![low, other_low, Operand::ABSENT, amount]);
            self.compute(Op::LEA, &[Mod::HI, Mod::X], srcs![low, other_high, high, amount, carry])
        };
        Some([sum.into(), sum_high.into()])
    }

    pub(crate) fn sum_of_two(&mut self, a: [Word; 2], (b, subtract): Term) -> [Word; 2] {
        if b[0] == Word::ZERO || (a[0] == Word::ZERO && !subtract) {
            let high = if subtract { self.subtract_words(a[1], b[1]) } else { self.add_words(a[1], b[1]) };
            return [self.add_words(a[0], b[0]), high];
        }
        let [b_low, b_high] = term_operands((b, subtract));
        let (low, carry) = (self.fresh(File::General), self.fresh(File::Predicate));
        self.op(Op::IADD3, &[], &srcs![low, carry], srcs![a[0], b_low, Reg::RZ]);
        let high = self.compute(Op::IADD3, &[Mod::X], srcs![a[1], b_high, Reg::RZ, carry, Word::FALSE]);
        [low.into(), high.into()]
    }

    /// At most one term is subtracted.
    fn sum_of_three(&mut self, terms: [Term; 3]) -> [Word; 2] {
        let [[a_low, a_high], [b_low, b_high], [c_low, c_high]] = terms.map(term_operands);
        let low = self.fresh(File::General);
        let carries = [self.fresh(File::Predicate), self.fresh(File::Predicate)];
        self.op(Op::IADD3, &[], &srcs![low, carries[0], carries[1]], [a_low, b_low, c_low]);
        let high = self.compute(Op::IADD3, &[Mod::X], srcs![a_high, b_high, c_high, carries[0], carries[1]]);
        [low.into(), high.into()]
    }

    /// Defines the carry, and returns the sum.
    pub(super) fn add_with_carry(&mut self, inst: &ir::Inst) -> [Word; 2] {
        let &[a, mut b, carry_in] = inst.args() else { return [Word::ZERO; 2] };
        let ty = self.ty(a);
        if let Some(product) = self.def(a).filter(|def| def.op == ir::Op::MulWide(Sign::Unsigned)) {
            return self.multiply_wide_with_carry(product, b, carry_in, inst.results()[1]);
        }
        let complement =
            self.def(b).filter(|def| def.op == ir::Op::Xor && self.bits(def.args()[1]) == Some(ty.mask()));
        if let Some(def) = complement {
            b = def.args()[0];
        }
        let (mut sum, mut carry) = ([Word::ZERO; 2], self.word(carry_in));
        for (half, word) in sum.iter_mut().enumerate().take(if ty == Type::B64 { 2 } else { 1 }) {
            let (a, b) = (self.words(a)[half], self.words(b)[half]);
            let dsts = [self.fresh(File::General), self.fresh(File::Predicate)];
            match (complement.is_some(), carry) {
                (false, Word::FALSE) | (true, Word::TRUE) => {
                    let b = negated_if(b, complement.is_some());
                    self.op(Op::IADD3, &[], &dsts.map(Operand::from), srcs![a, b, Reg::RZ]);
                }
                (complemented, _) => {
                    let b = b.with(if complemented { Flags::NOT } else { Flags::empty() });
                    self.op(
                        Op::IADD3,
                        &[Mod::X],
                        &dsts.map(Operand::from),
                        srcs![a, b, Reg::RZ, carry, Word::FALSE],
                    );
                }
            }
            [*word, carry] = dsts.map(Word::Reg);
        }
        self.define(inst.results()[1], carry);
        sum
    }

    pub(super) fn absolute(&mut self, value: Value) -> [Word; 2] {
        let words = self.words(value);
        if self.ty(value) == Type::B32 {
            let known = words[0].imm().map(|bits| Word::Imm((bits as i32).unsigned_abs()));
            return [
                known.unwrap_or_else(|| self.compute(Op::IABS, &[], srcs![words[0]]).into()),
                Word::ZERO,
            ];
        }
        let negative = self.compare_words(words[1], Word::ZERO, ir::Cond::Lt(Sign::Signed));
        let negated = self.sum_of_two([Word::ZERO; 2], (words, true));
        [0, 1].map(|half| self.select_word(negative, negated[half], words[half]))
    }
}

fn term_operands(([low, high], subtract): Term) -> [Operand; 2] {
    if subtract { [low.with(Flags::NEG), high.with(Flags::NOT)] } else { srcs![low, high] }
}
