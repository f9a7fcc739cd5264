//! Shifts. `SHF` clamps its amount to the width, as PTX does.

use ir::{Sign, Value};
use sass::{Mod, Op, Reg};

use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

impl Selector<'_> {
    pub(crate) fn shift_left(&mut self, value: Word, amount: Word) -> Word {
        match (value, amount) {
            (Word::ZERO, _) | (_, Word::ZERO) => value,
            (_, Word::Imm(32..)) => Word::ZERO,
            (Word::Imm(bits), Word::Imm(amount)) => Word::Imm(bits << amount),
            _ => self.compute(Op::SHF, &[Mod::L, Mod::U32], srcs![value, amount, Reg::RZ]).into(),
        }
    }

    pub(crate) fn shift_right(&mut self, value: Word, amount: Word, sign: Sign) -> Word {
        match (value, amount, sign) {
            (Word::ZERO, ..) | (_, Word::ZERO, _) => value,
            (_, Word::Imm(32..), Sign::Unsigned) => Word::ZERO,
            (_, Word::Imm(32..), Sign::Signed) => self.shift_right(value, Word::Imm(31), sign),
            (Word::Imm(bits), Word::Imm(amount), Sign::Unsigned) => Word::Imm(bits >> amount),
            (Word::Imm(bits), Word::Imm(amount), Sign::Signed) => Word::Imm((bits as i32 >> amount) as u32),
            _ => {
                let ty = if sign == Sign::Signed { Mod::S32 } else { Mod::U32 };
                self.compute(Op::SHF, &[Mod::R, ty, Mod::HI], srcs![Reg::RZ, amount, value]).into()
            }
        }
    }

    /// A shift of a word by `amount & 31`, which `SHF` can mask for itself.
    pub(super) fn as_wrapping_shift(&mut self, inst: &ir::Inst) -> Option<Word> {
        let [value, amount] = inst.operands();
        let is_mask = |def: &&ir::Inst| def.op == ir::Op::And && self.bits(def.args()[1]) == Some(31);
        let (value, amount) =
            (self.word(value), self.word(self.fusable_def(amount).filter(is_mask)?.args()[0]));
        let (mods, sources): (&[Mod], _) = match inst.op {
            ir::Op::Shr(Sign::Signed) => {
                (&[Mod::R, Mod::W, Mod::S32, Mod::HI], srcs![Reg::RZ, amount, value])
            }
            ir::Op::Shr(Sign::Unsigned) => {
                (&[Mod::R, Mod::W, Mod::U32, Mod::HI], srcs![Reg::RZ, amount, value])
            }
            _ => (&[Mod::L, Mod::W, Mod::U32], srcs![value, amount, Reg::RZ]),
        };
        Some(self.compute(Op::SHF, mods, sources).into())
    }

    pub(super) fn shift_left_64(&mut self, [low, high]: [Word; 2], amount: Word) -> [Word; 2] {
        let high = match amount {
            Word::ZERO => high,
            Word::Imm(amount @ 32..) => self.shift_left(low, Word::Imm(amount - 32)),
            _ => self.compute(Op::SHF, &[Mod::L, Mod::U64, Mod::HI], srcs![low, amount, high]).into(),
        };
        [self.shift_left(low, amount), high]
    }

    pub(super) fn shift_right_64(&mut self, [low, high]: [Word; 2], amount: Word, sign: Sign) -> [Word; 2] {
        let ty = if sign == Sign::Signed { Mod::S64 } else { Mod::U64 };
        let low = match amount {
            Word::ZERO => low,
            Word::Imm(amount @ 32..) => self.shift_right(high, Word::Imm(amount - 32), sign),
            _ => self.compute(Op::SHF, &[Mod::R, ty], srcs![low, amount, high]).into(),
        };
        [low, self.shift_right(high, amount, sign)]
    }

    pub(super) fn funnel(&mut self, [low, high, amount]: [Value; 3], left: bool, wrap: bool) -> Word {
        let mods: &[Mod] = match (left, wrap) {
            (true, true) => &[Mod::L, Mod::W, Mod::U32, Mod::HI],
            (true, false) => &[Mod::L, Mod::U32, Mod::HI],
            (false, true) => &[Mod::R, Mod::W, Mod::U32],
            (false, false) => &[Mod::R, Mod::U32],
        };
        self.compute(Op::SHF, mods, srcs![self.word(low), self.word(amount), self.word(high)]).into()
    }
}
