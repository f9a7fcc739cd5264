//! Bitwise logic on words and on predicates.

use ir::{Type, Value};
use sass::{Op, Reg};

use crate::lut;
use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

/// Folds constant, complemented and repeated inputs into the table, and sets unused inputs to `unused`.
fn reduce(mut table: u8, mut inputs: [Word; 3], unused: Word) -> (u8, [Word; 3]) {
    for index in 0..3 {
        if let Word::Not(reg) = inputs[index] {
            table = lut::substitute(table, index, !lut::INPUTS[index]);
            inputs[index] = Word::Reg(reg);
        }
        let known = match inputs[index] {
            Word::ZERO | Word::Reg(Reg::RZ) => Some(0),
            Word::TRUE | Word::Imm(u32::MAX) => Some(0xff),
            input => {
                inputs[..index].iter().position(|&earlier| earlier == input).map(|twin| lut::INPUTS[twin])
            }
        };
        if let Some(function) = known {
            table = lut::substitute(table, index, function);
        }
    }
    (table, std::array::from_fn(|index| if lut::depends_on(table, index) { inputs[index] } else { unused }))
}

fn input_that_is(table: u8, inputs: [Word; 3]) -> Option<Word> {
    lut::INPUTS.iter().position(|&input| input == table).map(|index| inputs[index])
}

impl Selector<'_> {
    pub(crate) fn logic(&mut self, table: u8, inputs: [Word; 3]) -> Word {
        match reduce(table, inputs, Word::ZERO) {
            (0, _) => Word::ZERO,
            (0xff, _) => Word::Imm(u32::MAX),
            (table, inputs @ [a, b, c]) => input_that_is(table, inputs).unwrap_or_else(|| {
                self.compute(Op::LOP3, &[sass::Mod::LUT], srcs![a, b, c, u32::from(table), Word::FALSE])
                    .into()
            }),
        }
    }

    pub(crate) fn mask(&mut self, word: Word, mask: u32) -> Word {
        match word {
            Word::Imm(bits) => Word::Imm(bits & mask),
            _ => self.logic(lut::A & lut::B, [word, Word::Imm(mask), Word::ZERO]),
        }
    }

    /// Always a new register; [`combine_predicates`](Self::combine_predicates) may need none.
    pub(crate) fn predicate_logic(&mut self, table: u8, inputs: [Word; 3]) -> Reg {
        let (table, [a, b, c]) = reduce(table, inputs, Word::TRUE);
        self.test(Op::PLOP3, &[sass::Mod::LUT], srcs![a, b, c, u32::from(table), 0])
    }

    pub(crate) fn combine_predicates(&mut self, table: u8, inputs: [Word; 3]) -> Word {
        match reduce(table, inputs, Word::TRUE) {
            (0, _) => Word::FALSE,
            (0xff, _) => Word::TRUE,
            (table, inputs) => input_that_is(table, inputs)
                .or_else(|| input_that_is(!table, inputs).map(Word::inverted))
                .unwrap_or_else(|| self.predicate_logic(table, inputs).into()),
        }
    }

    pub(super) fn bitwise(&mut self, table: u8, args: &[Value]) -> [Word; 2] {
        let half = |selector: &Self, half: usize| {
            std::array::from_fn(|index| selector.words(args[index.min(args.len() - 1)])[half])
        };
        match self.ty(args[0]) {
            Type::Pred => [self.combine_predicates(table, half(self, 0)), Word::ZERO],
            Type::B32 => [self.logic(table, half(self, 0)), Word::ZERO],
            Type::B64 => [0, 1].map(|index| self.logic(table, half(self, index))),
        }
    }
}
