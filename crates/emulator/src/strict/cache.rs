//! The operand caches, which keep a value for as long as they may.

use hazards::timing::CachedRead;
use sass::Reg;

use super::Registers;
use crate::lanes::Lanes;

#[derive(Clone)]
pub struct Kept {
    entry: usize,
    pub register: Reg,
    pub values: Lanes,
    /// The index of the instruction that put it there.
    pub keeper: u32,
}

#[derive(Default)]
pub struct OperandCaches(Vec<Kept>);

impl OperandCaches {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Takes the reads of the instruction at `index`. Returns the hits that are out of date.
    pub fn read(&mut self, reads: &[CachedRead], index: u32, registers: &Registers) -> Vec<Kept> {
        let mut stale = Vec::new();
        self.0.retain(|kept| {
            let mut through_entry = reads.iter().filter(|read| read.entry == kept.entry).peekable();
            let stays = through_entry.peek().is_none();
            if through_entry.any(|read| read.register == kept.register)
                && registers.differences(kept.register, &kept.values) != 0
            {
                stale.push(kept.clone());
            }
            stays
        });
        for &CachedRead { entry, register, .. } in reads.iter().filter(|read| read.keeps) {
            let hit = stale.iter().find(|kept| (kept.entry, kept.register) == (entry, register)).cloned();
            self.0.push(hit.unwrap_or(Kept {
                entry,
                register,
                values: registers.get(register),
                keeper: index,
            }));
        }
        stale
    }
}
