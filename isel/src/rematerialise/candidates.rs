//! The instructions that are worth repeating.

use std::cell::LazyCell;

use ir::Block;
use ir::settings::Selection;
use ir::ssa::{Loops, Pressure, SsaValue};
use sass::{File, Function, Inst, Mod, Op, Reg};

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

    /// `takes_floats` adds the floating-point arithmetic in front of loops.
    pub fn find(
        function: &Function,
        loops: &Loops,
        file: File,
        first_safe: usize,
        takes_floats: bool,
        settings: &Selection,
    ) -> Self {
        let count = function.virtuals.count();
        let mut candidates = Self::none(file, count);
        let mut uniforms = Uniforms {
            states: vec![Uniform::Changing; count],
            limit: settings.remat_uniform_pressure_limit,
            spare: None,
        };
        let leaves_loop = LazyCell::new(|| read_outside_their_loops(function, loops));
        let takes_widenings = settings.remat_widenings && file == File::General;
        let deepest = loops.order().iter().map(|&block| loops.depth(block)).max().unwrap_or(0);
        for &home in loops.order() {
            // Only what was hoisted is likely to have its operands at hand.
            let takes_floats = takes_floats && loops.depth(home) < deepest;
            for inst in &function.body[home].insts {
                let defs = inst.defs().iter().filter_map(|def| def.index());
                if inst.defs().first().is_some_and(|def| def.file() == File::Uniform)
                    && loops.depth(home) == 0
                {
                    defs.filter(|&index| index >= first_safe)
                        .for_each(|index| uniforms.states[index] = Uniform::Steady);
                    continue;
                }
                // Its uniform operands are live throughout that loop in any case.
                let stays_in_loop = || {
                    loops.depth(home) > 0
                        && inst.defs().iter().filter_map(|def| def.index()).all(|index| !leaves_loop[index])
                };
                // A predicate is too scarce to keep for this, so it is made again with its reader. A flag keeps
                // its own, which takes at worst a bit of a register.
                let mut is_available = |&reg: &Reg| match reg.file() {
                    _ if !reg.is_virtual() => true,
                    File::General => true,
                    File::Uniform => {
                        uniforms.is_steady(reg) && stays_in_loop() || uniforms.keep(reg, function, loops)
                    }
                    _ => candidates.place(reg).is_some() || is_flag(inst),
                };
                if (is_cheap(inst, file)
                    || takes_floats && is_float(inst)
                    || takes_widenings && is_widening(inst))
                    && inst.uses().iter().all(&mut is_available)
                {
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

/// By value: whether it is read outside the innermost loop that makes it.
fn read_outside_their_loops(function: &Function, loops: &Loops) -> Vec<bool> {
    let count = function.virtuals.count();
    let (mut homes, mut leaves) = (vec![None; count], vec![false; count]);
    for &block in loops.order() {
        let data = &function.body[block];
        for def in data.insts.iter().flat_map(Inst::defs).filter_map(|def| def.index()) {
            homes[def] = loops.innermost(block);
        }
        let uses = data.insts.iter().flat_map(Inst::uses).chain(data.terminator.uses());
        for index in uses.filter_map(|reg| reg.index()) {
            leaves[index] |= homes[index].is_some_and(|id| !loops.contains(id, block));
        }
    }
    leaves
}

/// Whether it is floating-point arithmetic of one cycle.
pub(super) fn is_float(inst: &Inst) -> bool {
    matches!(inst.op, Op::FADD | Op::FMUL | Op::FFMA | Op::I2FP)
        && inst.guard().is_none()
        && inst.kept().is_empty()
}

/// Whether it makes a word from a part of another.
pub(super) fn is_widening(inst: &Inst) -> bool {
    let is_kind = match inst.op {
        Op::HADD2 => inst.has(Mod::F32),
        op => matches!(op, Op::PRMT | Op::SHF | Op::LOP3 | Op::SGXT | Op::IMAD),
    };
    is_kind
        && inst.guard().is_none()
        && inst.kept().is_empty()
        && inst.uses().iter().filter(|reg| reg.is_virtual()).count() == 1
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
    fn is_steady(&self, reg: Reg) -> bool {
        self.states[reg.number() as usize] != Uniform::Changing
    }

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
