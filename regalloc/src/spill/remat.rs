//! Values that one instruction can rematerialise anywhere.

use ir::ssa::use_counts;
use sass::{File, Function, Inst, Kind, Mod, Op, Operand, Reg, SpecialReg};

use crate::emit;
use crate::operands::{index, is_value, values};

pub struct Rematerializable {
    /// One more than the index in `insts`, by value.
    numbers: Vec<u32>,
    /// Each has its value as its first definition, and no other virtual register.
    insts: Vec<Inst>,
}

impl Rematerializable {
    pub fn find(function: &Function, file: File, is_cheap: impl Fn(&Inst) -> bool) -> Self {
        let mut remat = Self { numbers: vec![0; function.virtuals.count()], insts: Vec::new() };
        for inst in function.body.blocks.values().flat_map(|data| &data.insts) {
            let Some(&first) = inst.defs().first().filter(|&&first| is_value(first) && first.file() == file)
            else {
                continue;
            };
            if inst.uses().iter().any(|reg| reg.is_virtual())
                || inst.guard().is_some()
                || !inst.effects().is_empty()
                || !is_cheap(inst)
            {
                continue;
            }
            match (inst.op, inst.src(0).kind, inst.dst(0).regs) {
                (Op::LDC | Op::ULDC, Kind::Const { bank, offset }, &[low, high]) => {
                    remat.add(emit::load_constant(&[low], Operand::constant(bank, offset)));
                    remat.add(emit::load_constant(&[high], Operand::constant(bank, offset + 4)));
                }
                (Op::CS2R, Kind::Special(SpecialReg::ZERO), defs) => {
                    defs.iter().for_each(|&def| remat.add(emit::copy(def, Reg::RZ)));
                }
                (_, _, [_]) if values(inst.defs()).eq([first]) => remat.add(inst.clone()),
                _ => {}
            }
        }
        remat
    }

    fn add(&mut self, inst: Inst) {
        self.numbers[index(inst.defs()[0])] = self.insts.len() as u32 + 1;
        self.insts.push(inst);
    }

    fn get(&self, value: Reg) -> Option<&Inst> {
        self.insts.get(self.numbers.get(index(value))?.checked_sub(1)? as usize)
    }

    #[inline]
    pub fn has(&self, value: Reg) -> bool {
        self.numbers.get(index(value)).is_some_and(|&number| number != 0)
    }

    pub fn make(&self, value: Reg, name: Reg) -> Option<Inst> {
        let mut inst = self.get(value)?.clone();
        inst.defs_mut()[0] = name;
        Some(inst)
    }

    /// The constant that holds both, if they are the halves of one.
    pub fn wide_constant(&self, low: Reg, high: Reg) -> Option<Operand> {
        let place = |value| {
            let inst = self.get(value).filter(|inst| matches!(inst.op, Op::LDC | Op::ULDC))?;
            let is_word = ![Mod::U8, Mod::S8, Mod::U16, Mod::S16].into_iter().any(|size| inst.has(size));
            let Kind::Const { bank, offset } = inst.src(0).kind else { return None };
            is_word.then_some((bank, offset))
        };
        let (bank, offset) = place(low)?;
        (offset % 8 == 0 && place(high)? == (bank, offset + 4)).then(|| Operand::constant(bank, offset))
    }

    /// Removes the original definitions that every use has replaced.
    pub fn remove_unused(&self, function: &mut Function) {
        let uses = use_counts(&function.body, function.virtuals.count());
        let is_unused = |def: Reg| self.has(def) && uses[index(def)] == 0;
        for data in function.body.blocks.values_mut() {
            data.insts
                .retain(|inst| values(inst.defs()).next().is_none() || !values(inst.defs()).all(is_unused));
        }
    }
}
