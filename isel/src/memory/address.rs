//! The address operands of an access.

use ir::{Op, Space, Value};
use sass::{Operand, Reg};

use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

/// The width of the signed offset in all but the source of an asynchronous copy.
const OFFSET_BITS: u32 = 24;

impl Selector<'_> {
    /// The three sources of an address: base, uniform base, offset.
    pub(crate) fn address(&mut self, base: Value, offset: i32, space: Space) -> [Operand; 3] {
        self.address_within(OFFSET_BITS, base, offset, space)
    }

    pub(crate) fn address_within(
        &mut self,
        offset_bits: u32,
        base: Value,
        offset: i32,
        space: Space,
    ) -> [Operand; 3] {
        let fits = |offset: i64| matches!(offset >> (offset_bits - 1), 0 | -1);
        let (base, offset) = self.peel_constant(base, offset.into(), fits);
        let (mut words, mut offset) = match space {
            Space::Local => self.local_base(base, offset),
            Space::Shared => self.shared_base(base, offset),
            Space::SharedCluster => ([self.word(base), self.shared_window_high()], offset),
            _ => (self.words(base), offset),
        };
        let narrow = matches!(space, Space::Shared | Space::Local);
        if let Word::Imm(bits) = words[0]
            && narrow
            && fits(offset + i64::from(bits))
        {
            (words[0], offset) = (Word::ZERO, offset + i64::from(bits));
        }
        if !fits(offset) {
            let excess = [offset as u32, (offset >> 32) as u32].map(Word::Imm);
            (words, offset) = (self.sum_of_two(words, (excess, false)), 0);
        }
        let base = if narrow { self.reg(words[0]).into() } else { self.tuple(&words) };
        srcs![base, Operand::ABSENT, offset as u32]
    }

    /// Moves an added constant into the offset, if the offset can hold it.
    fn peel_constant(&self, base: Value, offset: i64, fits: impl Fn(i64) -> bool) -> (Value, i64) {
        let peeled = self.def(base).filter(|def| def.op == Op::Add).and_then(|def| {
            let unused_bits = 64 - self.ty(base).bits();
            let constant = (self.bits(def.args()[1])? << unused_bits) as i64 >> unused_bits;
            Some((def.args()[0], offset.checked_add(constant).filter(|&sum| fits(sum))?))
        });
        peeled.unwrap_or((base, offset))
    }

    fn local_base(&self, base: Value, offset: i64) -> ([Word; 2], i64) {
        match self.def(base).map(|def| def.op) {
            Some(Op::SlotAddress(slot)) => {
                ([Reg::SP.into(), Word::ZERO], offset + i64::from(self.slot_offset(slot)))
            }
            _ => (self.words(base), offset),
        }
    }

    /// A shared variable's place goes into the offset, so that accesses to several share one base.
    fn shared_base(&mut self, base: Value, offset: i64) -> ([Word; 2], i64) {
        let Some(place) = self.shared_offset(base) else { return (self.words(base), offset) };
        ([self.shared_window_low(), Word::ZERO], offset + i64::from(place))
    }

    fn shared_offset(&self, value: Value) -> Option<u32> {
        let Op::Address(symbol) = self.def(value)?.op else { return None };
        match self.context.placement.places.get(&symbol)? {
            sass::Place::Offset(offset) => Some(*offset),
            sass::Place::Slot { .. } => None,
        }
    }

    pub(crate) fn slot_offset(&self, slot: ir::SlotId) -> u32 {
        self.slot_offsets[slot.as_u32() as usize]
    }
}
