//! Reads of the constant banks. One at a known place is no instruction: its users name the place.

use ir::{Access, Space, Type};
use sass::{Kind, Op, Operand, Reg};
use smallvec::SmallVec;

use super::size_mod;
use crate::operands::build;
use crate::selector::{Selector, guard_of};
use crate::word::Word;

const USER_BANK: u8 = 3;
const BANK_BYTES: i64 = 1 << 16;

impl Selector<'_> {
    pub(super) fn load_constant(&mut self, inst: &ir::Inst, access: &Access) {
        let (bank, start) = match access.space {
            Space::Param => (0, self.context.placement.param_base),
            _ => (USER_BANK, 0),
        };
        let mut offset = i64::from(access.offset) + i64::from(start);
        let mut index = self.word(inst.args()[0]);
        let size = i64::from(access.size);
        if let Some(known) = index.imm().map(|bits| offset + i64::from(bits))
            && (0..=BANK_BYTES - size).contains(&known)
            && known % size.min(4) == 0
        {
            (index, offset) = (Word::ZERO, known);
        } else if !(0..BANK_BYTES / 2 - size).contains(&offset) || index.imm().is_some() {
            let sum = self.add_words(index, Word::Imm(offset as u32));
            (index, offset) = (self.virtual_reg(sum).into(), 0);
        }
        let offset = offset as i32;
        let words: SmallVec<[Word; 4]> = if index == Word::ZERO && size >= 4 {
            (0..size as i32).step_by(4).map(|word| Word::Const { bank, offset: offset + word }).collect()
        } else {
            let index = self.reg(index);
            let pieces = (0..size as i32).step_by(8);
            pieces
                .flat_map(|piece| {
                    self.read_bank(inst, access, Kind::Const { bank, offset: offset + piece }, index)
                })
                .collect()
        };
        let mut words = words.into_iter();
        for (position, &result) in inst.results().iter().enumerate() {
            let mut value = [Word::ZERO; 2];
            for (half, word) in
                words.by_ref().take(if self.ty(result) == Type::B64 { 2 } else { 1 }).enumerate()
            {
                value[half] = match inst.guard() {
                    Some(guard) => {
                        self.select_word(self.word(guard), word, self.words(inst.fallbacks()[position])[half])
                    }
                    None => word,
                };
            }
            self.define_pair(result, value);
        }
    }

    /// One `LDC`, which reads at most 8 bytes.
    fn read_bank(
        &mut self,
        inst: &ir::Inst,
        access: &Access,
        place: Kind,
        index: Reg,
    ) -> SmallVec<[Word; 2]> {
        let size = access.size.min(8);
        let data: sass::Regs = (0..size.div_ceil(4)).map(|_| self.fresh(sass::File::General)).collect();
        let source =
            Operand { regs: (index != Reg::RZ).then_some(index).into_iter().collect(), ..place.into() };
        let mut load =
            build(Op::LDC, size_mod(size, access.signed).as_slice(), &[data.as_slice().into()], &[source]);
        load.set_guard(inst.guard().filter(|_| index != Reg::RZ).map(|guard| guard_of(self.word(guard))));
        self.emit(load);
        data.into_iter().map(Word::Reg).collect()
    }
}
