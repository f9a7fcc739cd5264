//! Integer operations on the halves or the bytes of a word.

use ir::{Sign, Value};
use sass::{Mod, Mods, Op};

use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

impl Selector<'_> {
    pub(super) fn on_halves(&mut self, inst: &ir::Inst) -> Word {
        let [a, b] = inst.operands().map(|arg| self.reg(self.word(arg)));
        let (sign, direction) = match inst.op {
            ir::Op::MinHalves(sign) => (sign, Word::TRUE),
            ir::Op::MaxHalves(sign) => (sign, Word::FALSE),
            _ => return self.compute(Op::VIADD, &[Mod::B16x2], srcs![a, b]).into(),
        };
        let ty = if sign == Sign::Signed { Mod::S16x2 } else { Mod::U16x2 };
        self.compute(Op::VIMNMX, &[ty], srcs![a, b, direction]).into()
    }

    pub(super) fn byte_differences(&mut self, args: [Value; 3], sign: Sign, sums: bool) -> Word {
        let [a, b, addend] = args.map(|arg| self.reg(self.word(arg)));
        let mods: Mods = [(sign == Sign::Unsigned).then_some(Mod::U8), sums.then_some(Mod::ACC)]
            .into_iter()
            .flatten()
            .collect();
        self.compute(Op::VABSDIFF4, &mods, srcs![a, b, addend]).into()
    }
}
