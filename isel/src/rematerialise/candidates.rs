//! The instructions that are worth repeating.

use ir::Block;
use ir::settings::Selection;
use ir::ssa::{Loops, Pressure, SsaValue};
use sass::{File, Function, Inst, Reg};

use crate::pressure::{is_cheap, is_flag};

pub(super) struct Candidate {
    pub inst: Inst,
    pub home: Block,
}

pub(super) struct Candidates {
    /// The file that they are to relieve.
    pub file: File,
    /// In order of definition.
    pub all: Vec<Candidate>,
    /// By value: one more than the place in `all`.
    numbers: Vec<u32>,
}

impl Candidates {
    pub fn none(file: File, value_count: usize) -> Self {
        Self { file, all: Vec::new(), numbers: vec![0; value_count] }
    }

    pub fn push(&mut self, inst: &Inst, home: Block) {
        self.all.push(Candidate { inst: inst.clone(), home });
        let defs = inst.defs().iter().filter_map(|def| def.index());
        defs.for_each(|index| self.numbers[index] = self.all.len() as u32);
    }

    pub fn find(
        function: &Function,
        loops: &Loops,
        file: File,
        first_safe: usize,
        settings: &Selection,
    ) -> Self {
        let count = function.virtuals.count();
        let mut candidates = Self::none(file, count);
        let mut uniforms = Uniforms {
            states: vec![Uniform::Changing; count],
            limit: settings.remat_uniform_pressure_limit,
            spare: None,
        };
        for &home in loops.order() {
            for inst in &function.body[home].insts {
                let defs = inst.defs().iter().filter_map(|def| def.index());
                if inst.defs().first().is_some_and(|def| def.file() == File::Uniform)
                    && loops.depth(home) == 0
                {
                    defs.filter(|&index| index >= first_safe)
                        .for_each(|index| uniforms.states[index] = Uniform::Steady);
                    continue;
                }
                // A predicate is too scarce to keep for this, so it is made again with its reader. A flag keeps
                // its own, which takes at worst a bit of a register.
                let mut is_available = |&reg: &Reg| match reg.file() {
                    _ if !reg.is_virtual() => true,
                    File::General => true,
                    File::Uniform => uniforms.keep(reg, function, loops),
                    _ => candidates.place(reg).is_some() || is_flag(inst),
                };
                if is_cheap(inst, file) && inst.uses().iter().all(&mut is_available) {
                    candidates.push(inst, home);
                }
            }
        }
        candidates
    }

    #[inline]
    pub fn place(&self, value: Reg) -> Option<usize> {
        Some(self.numbers.get(value.index()?)?.checked_sub(1)? as usize)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Uniform {
    Changing,
    Steady,
    Kept,
}

/// The uniform registers that a candidate may read anywhere.
struct Uniforms {
    states: Vec<Uniform>,
    limit: u32,
    spare: Option<u32>,
}

impl Uniforms {
    fn keep(&mut self, reg: Reg, function: &Function, loops: &Loops) -> bool {
        let state = &mut self.states[reg.number() as usize];
        if *state == Uniform::Steady {
            let spare = self.spare.get_or_insert_with(|| {
                let weight = |reg: Reg| u32::from(reg.file() == File::Uniform);
                let pressure = Pressure::new(&function.body, loops, function.virtuals.count(), weight);
                self.limit.saturating_sub(pressure.of_function())
            });
            if let Some(left) = spare.checked_sub(1) {
                (*spare, *state) = (left, Uniform::Kept);
            }
        }
        *state == Uniform::Kept
    }
}
