//! Chooses the values to promote, from the uses back to the definitions.
//!
//! A value is promoted if a promoted instruction reads it, or if it is long-lived and every reader can
//! take it as a uniform operand. One that is also needed in a general register is copied there.

use bitflags::bitflags;
use cranelift_entity::EntityRef;
use ir::Block;
use ir::ssa::{Cfg, Loops, SsaValue};
use sass::{File, Function, Inst, Op, Reg, Role};

use super::candidates::{Level, Levels};
use super::uniform_source;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal<'a> {
    /// In these blocks, loads of constants too, even if their results have to be copied.
    AlsoLoadsIn(&'a [bool]),
    AllThatPays,
    OnlyRequired,
}

bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    struct Wants: u8 {
        /// A promoted instruction or parameter reads it, or an operand that must be uniform.
        const UNIFORM = 1 << 1;
        const GENERAL = 1 << 2;
        /// A vector instruction in another block, or in a loop, can read it from a uniform register.
        const PAYS = 1 << 3;
        /// A parameter that is better left alone.
        const REJECTED = 1 << 4;
        const PROMOTED = 1 << 5;
    }
}

pub(super) struct Plan<'a> {
    pub levels: &'a Levels,
    wants: Vec<Wants>,
    homes: Vec<Block>,
    goal: Goal<'a>,
}

/// Whether a general register in this position has to be replaced by its uniform copy.
pub(super) fn requires_uniform(inst: &Inst, index: usize, levels: &Levels) -> bool {
    let source = inst.src(index);
    let needs_uniform = inst.op == Op::R2UR || inst.op.info().srcs.get(index) == Some(&Role::U);
    needs_uniform
        && source.reg().is_some_and(|reg| reg.file() == File::General && levels.of(reg) != Level::No)
}

impl<'a> Plan<'a> {
    pub fn new(function: &Function, levels: &'a Levels, cfg: &Cfg, loops: &Loops, goal: Goal<'a>) -> Self {
        let count = function.virtuals.count();
        let mut plan =
            Self { levels, wants: vec![Wants::empty(); count], homes: vec![Block::ENTRY; count], goal };
        for &block in cfg.order() {
            let data = &function.body[block];
            let defs = data.params.iter().chain(data.insts.iter().flat_map(Inst::defs));
            defs.filter_map(|reg| reg.index()).for_each(|index| plan.homes[index] = block);
        }
        // A parameter is decided after the back edges that feed it, so a sweep can leave work for another.
        while cfg.order().iter().rev().fold(false, |again, &block| again | plan.visit(function, loops, block))
        {
        }
        plan
    }

    pub fn len(&self) -> usize {
        self.wants.iter().filter(|wants| wants.contains(Wants::PROMOTED)).count()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn wants(&self, reg: Reg) -> Wants {
        reg.index().and_then(|index| self.wants.get(index)).copied().unwrap_or_default()
    }

    fn add(&mut self, reg: Reg, wants: Wants) {
        if let Some(index) = reg.index().filter(|_| !reg.file().is_uniform()) {
            self.wants[index] |= wants;
        }
    }

    /// Whether the value will be in a uniform register.
    pub fn is_promoted(&self, reg: Reg) -> bool {
        self.wants(reg).contains(Wants::PROMOTED)
    }

    /// Whether uniform instructions compute it.
    pub fn is_computed_uniformly(&self, reg: Reg) -> bool {
        self.is_promoted(reg) && self.levels.of(reg) >= Level::Derived
    }

    fn is_wanted(&self, regs: &[Reg]) -> bool {
        let wants: Wants = regs.iter().map(|&reg| self.wants(reg)).collect();
        let pays =
            self.goal != Goal::OnlyRequired && wants.contains(Wants::PAYS) && !wants.contains(Wants::GENERAL);
        pays || wants.intersects(Wants::UNIFORM | Wants::PROMOTED)
    }

    /// Returns whether the decision about a loop's parameter changed.
    fn visit(&mut self, function: &Function, loops: &Loops, block: Block) -> bool {
        let data = &function.body[block];
        data.terminator.operands().iter().for_each(|&reg| self.add(reg, Wants::GENERAL));
        for edge in data.terminator.edges() {
            for (&arg, &param) in edge.args.iter().zip(&function.body[edge.target].params) {
                if self.is_computed_uniformly(param) {
                    self.add(arg, Wants::UNIFORM);
                } else if loops.place(edge.target) > loops.place(block)
                    || self.levels.of(param) < Level::Derived
                    || self.wants(param).contains(Wants::REJECTED)
                {
                    self.add(arg, Wants::GENERAL);
                }
            }
        }
        data.insts.iter().rev().for_each(|inst| self.visit_inst(inst, block, loops.depth(block) > 0));
        let mut changed = false;
        let levels = self.levels;
        for &param in data.params.iter().filter(|&&param| levels.of(param) != Level::No) {
            let before = self.wants(param);
            self.add(param, if self.is_wanted(&[param]) { Wants::PROMOTED } else { Wants::REJECTED });
            changed |= before != self.wants(param);
        }
        changed && (loops.depth(block) > 0 || !loops.is_reducible())
    }

    fn visit_inst(&mut self, inst: &Inst, block: Block, in_loop: bool) {
        let level = inst
            .defs()
            .iter()
            .filter(|def| def.is_virtual() && !def.file().is_uniform())
            .map(|&def| self.levels.of(def))
            .min();
        // A vector sum could read only one of two loaded values where it is.
        let is_load_or_sum =
            inst.op == Op::LDC || (inst.op == Op::IADD3 && inst.uses().iter().all(|reg| reg.is_virtual()));
        let is_forced = level == Some(Level::Native)
            && is_load_or_sum
            && matches!(self.goal, Goal::AlsoLoadsIn(blocks) if blocks[block.index()]);
        if is_forced || (level >= Some(Level::Derived) && self.is_wanted(inst.defs())) {
            inst.defs().iter().for_each(|&def| self.add(def, Wants::PROMOTED));
            inst.uses().iter().for_each(|&reg| self.add(reg, Wants::UNIFORM));
            return;
        }
        for &def in inst.defs() {
            if self.levels.of(def) == Level::Transferred && self.wants(def).contains(Wants::UNIFORM) {
                self.add(def, Wants::PROMOTED);
            }
        }
        let direct = uniform_source(inst, |reg| reg.is_virtual() && self.levels.of(reg) == Level::Native);
        for (index, source) in inst.srcs().enumerate() {
            for &reg in source.regs {
                let is_far = in_loop || reg.index().is_some_and(|index| self.homes[index] != block);
                match () {
                    _ if requires_uniform(inst, index, self.levels) => self.add(reg, Wants::UNIFORM),
                    _ if direct == Some(index) => {
                        self.add(reg, if is_far { Wants::PAYS } else { Wants::empty() })
                    }
                    _ => self.add(reg, Wants::GENERAL),
                }
            }
        }
        inst.guard()
            .iter()
            .map(|guard| &guard.predicate)
            .chain(inst.kept())
            .for_each(|&reg| self.add(reg, Wants::GENERAL));
    }
}
