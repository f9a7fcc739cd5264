//! Carries out a plan. Every promoted value gets a uniform copy and a copy back to its general register;
//! the copies that nothing reads are then removed as dead code.

use ir::settings::Selection;
use ir::ssa::{Cfg, SsaValue, remove_dead_code};
use sass::{File, Function, Inst, Kind, Mod, Op, Operand, OperandRef, Reg, Regs, Role, VirtualRegs};

use super::plan::{Plan, requires_uniform};
use super::{uniform_op, uniform_source};
use crate::operands::{build, commute, is_wide, separate_negations, srcs};
use crate::{lut, word::Word};

struct Rewriter<'a> {
    settings: &'a Selection,
    target: sass::Target,
    plan: &'a Plan<'a>,
    virtuals: &'a mut VirtualRegs,
    uniform_copies: Vec<Option<Reg>>,
    insts: Vec<Inst>,
    /// The allocator can undo a coalesced `COPY` only where the warp is converged; elsewhere this is `UMOV`.
    copy: Op,
    /// The constants that this block has loaded lately.
    loaded: Vec<(Kind, Regs)>,
}

pub(super) fn apply(function: &mut Function, plan: &Plan<'_>, cfg: &Cfg, settings: &Selection) {
    let uniform_copies = vec![None; function.virtuals.count()];
    let mut rewriter = Rewriter {
        settings,
        target: function.target,
        plan,
        virtuals: &mut function.virtuals,
        uniform_copies,
        insts: Vec::new(),
        copy: Op::COPY,
        loaded: Vec::new(),
    };
    for &block in cfg.order() {
        let mut terminator =
            std::mem::replace(&mut function.body[block].terminator, ir::ssa::Terminator::Unreachable);
        for edge in terminator.edges_mut() {
            for (arg, &param) in edge.args.iter_mut().zip(&function.body[edge.target].params) {
                if plan.is_computed_uniformly(param) {
                    *arg = rewriter.uniform_copy(*arg);
                }
            }
        }
        function.body[block].terminator = terminator;
    }
    for &block in cfg.order() {
        let data = &mut function.body[block];
        let mut insts = std::mem::take(&mut data.insts).into_iter().peekable();
        rewriter.loaded.clear();
        rewriter.copy = if data.divergent { Op::UMOV } else { Op::COPY };
        rewriter.insts.reserve(insts.len() + 8);
        rewriter.insts.extend(insts.next_if(|inst| inst.op == Op::BSYNC));
        for param in &mut data.params {
            rewriter.bridge(*param, data.end_pos);
            if plan.is_computed_uniformly(*param) {
                *param = rewriter.uniform_copy(*param);
            }
        }
        insts.for_each(|inst| rewriter.rewrite(inst));
        data.insts = std::mem::take(&mut rewriter.insts);
    }
    remove_dead_code(&mut function.body, function.virtuals.count());
}

impl Rewriter<'_> {
    fn uniform_copy(&mut self, reg: Reg) -> Reg {
        let file = if reg.file().is_predicate() { File::UniformPredicate } else { File::Uniform };
        match reg.index() {
            _ if reg.file().is_uniform() => reg,
            Some(index) => *self.uniform_copies[index].get_or_insert_with(|| self.virtuals.fresh(file)),
            None => Reg::constant(file),
        }
    }

    fn uniform_copies_of(&mut self, operand: OperandRef<'_>) -> Operand {
        Operand { regs: operand.regs.iter().map(|&reg| self.uniform_copy(reg)).collect(), ..operand.owned() }
    }

    /// After the definition of a value that is promoted, sets whichever of the two was not written.
    fn bridge(&mut self, reg: Reg, pos: ir::Pos) {
        if !self.plan.is_promoted(reg) {
            return;
        }
        let uniform_copy = self.uniform_copy(reg);
        let copy = if !self.plan.is_computed_uniformly(reg) {
            build(Op::R2UR, &[], &srcs![uniform_copy], &srcs![reg])
        } else if reg.file() == File::General {
            build(Op::MOV, &[], &srcs![reg], &srcs![uniform_copy])
        } else {
            build(
                Op::PLOP3,
                &[Mod::LUT],
                &srcs![reg, Reg::PT],
                &srcs![Word::TRUE, Word::TRUE, uniform_copy, u32::from(lut::A & lut::B & lut::C), 0],
            )
        };
        self.insts.push(copy.at(pos));
    }

    fn rewrite(&mut self, mut inst: Inst) {
        let defs: Regs = inst.defs().iter().copied().filter(|&def| self.plan.is_promoted(def)).collect();
        let pos = inst.pos;
        match uniform_op(&inst, self.target)
            .filter(|_| defs.iter().any(|&def| self.plan.is_computed_uniformly(def)))
        {
            Some(op) => inst = self.uniform_version(&inst, op),
            None => self.read_twins(&mut inst),
        }
        self.insts.push(inst);
        defs.into_iter().for_each(|def| self.bridge(def, pos));
    }

    fn read_twins(&mut self, inst: &mut Inst) {
        if !inst.uses().iter().any(|&reg| self.plan.is_promoted(reg)) {
            return;
        }
        for index in 0..inst.src_count() {
            if requires_uniform(inst, index, self.plan.levels) {
                let uniform_copies = self.uniform_copies_of(inst.src(index));
                inst.set_src(index, uniform_copies.borrowed());
                if inst.op == Op::R2UR {
                    inst.op = self.copy;
                    inst.set_guard(None);
                }
            }
        }
        let is_native =
            |reg: Reg| reg.is_virtual() && self.plan.levels.of(reg) == super::candidates::Level::Native;
        let chosen = uniform_source(inst, |reg| is_native(reg) && self.plan.is_promoted(reg));
        if let Some(mut index) =
            chosen.or_else(|| uniform_source(inst, |reg| self.plan.is_computed_uniformly(reg)))
        {
            if inst.op.info().srcs[index] != Role::B {
                commute(inst, index);
                index = 1;
            }
            let uniform_copy = self.uniform_copies_of(inst.src(index));
            inst.set_src(index, uniform_copy.borrowed());
            separate_negations(inst);
        }
    }

    fn uniform_version(&mut self, inst: &Inst, op: Op) -> Inst {
        let mut uniform = Inst::new(op).with_mods(inst.mods.iter().copied()).at(inst.pos);
        for dst in inst.dsts() {
            uniform.push_dst(self.uniform_copies_of(dst).borrowed());
        }
        for (index, source) in inst.srcs().enumerate() {
            let source = match (source.kind, op.info().srcs[index]) {
                (Kind::Const { .. }, Role::U | Role::Ui) | (Kind::Imm(_), Role::U) => Operand {
                    kind: Kind::Reg,
                    flags: source.flags,
                    regs: self.load(source.kind, is_wide(inst, index), inst.pos),
                },
                _ => self.uniform_copies_of(source),
            };
            uniform.push_src(source.borrowed());
        }
        uniform
    }

    /// Uniform instructions take no constant operand, and an immediate only in some places.
    fn load(&mut self, constant: Kind, wide: bool, pos: ir::Pos) -> Regs {
        let count = 1 + usize::from(wide);
        let mut recent = self.loaded.iter().rev().take(self.settings.uniform_shared_constants);
        if let Some((_, regs)) = recent.find(|(kind, regs)| *kind == constant && regs.len() == count) {
            return regs.clone();
        }
        let regs: Regs = (0..count).map(|_| self.virtuals.fresh(File::Uniform)).collect();
        let op = if matches!(constant, Kind::Imm(_)) { Op::UMOV } else { Op::ULDC };
        self.insts.push(
            build(op, wide.then_some(Mod::B64).as_slice(), &[regs.as_slice().into()], &srcs![constant])
                .at(pos),
        );
        self.loaded.push((constant, regs.clone()));
        regs
    }
}
