//! Moves arithmetic that is the same in all lanes to the uniform registers.
//!
//! That frees general registers, and feeds the instructions that only take uniform operands without an
//! `R2UR`. A uniform register belongs to the whole warp, so it is only written where no other path runs.

mod addresses;
mod candidates;
mod constants;
pub(crate) mod divergent_writes;
mod plan;
mod rewrite;

use cranelift_entity::EntityRef;
use ir::settings::Selection;
use ir::ssa::{Cfg, Dominators, Loops, Pressure, SsaValue};
use sass::{File, Function, Inst, Kind, Mod, Op, Reg, SpecialReg, Src, Target};

use crate::convergence::Lanes;
pub(crate) use constants::load_constants;
use plan::{Goal, Plan};

/// What selection knows and the machine code does not show.
pub(crate) struct Facts {
    /// By block; blocks added since then count as diverged.
    pub lanes: Vec<Lanes>,
    /// By register: all lanes that run its definition get the same value.
    pub same_in_all_lanes: Vec<bool>,
}

impl Facts {
    fn lanes(&self, block: ir::Block) -> Lanes {
        self.lanes.get(block.index()).copied().unwrap_or(Lanes::Diverged)
    }

    pub fn is_uniform(&self, reg: Reg) -> bool {
        reg.index().is_some_and(|index| self.same_in_all_lanes.get(index) == Some(&true))
    }
}

pub(crate) fn promote(function: &mut Function, facts: &Facts, settings: &Selection) {
    // Well below the size of the file: the scheduler may stretch live ranges a little, and tuples leave gaps.
    let limit = settings.uniform_pressure_limit;
    let cfg = Cfg::new(&function.body);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let levels = candidates::find(function, facts, &cfg);
    addresses::fold_uniform_terms(function, facts, &levels);
    addresses::name_barriers_uniformly(function, &levels);
    let crowded: Vec<bool> =
        function.body.blocks.values().map(|data| is_crowded(&data.insts, settings)).collect();
    let first = crowded.contains(&true).then_some(Goal::AlsoLoadsIn(&crowded));
    for goal in first.into_iter().chain([Goal::AllThatPays, Goal::OnlyRequired]) {
        let plan = Plan::new(function, &levels, &cfg, &loops, goal);
        if plan.is_empty() {
            return;
        }
        let weight = |reg: Reg| {
            u32::from(reg.file() == File::Uniform || (reg.file() == File::General && plan.is_promoted(reg)))
        };
        let fits = || {
            Pressure::new(&function.body, &loops, function.virtuals.count(), weight).of_function() <= limit
        };
        if goal == Goal::OnlyRequired || plan.len() < limit as usize / 2 || fits() {
            return rewrite::apply(function, &plan, &cfg, settings);
        }
    }
}

/// Whether a block has so many `LDC`s that their rate, which is far below that of `ULDC`, sets its speed.
fn is_crowded(insts: &[Inst], settings: &Selection) -> bool {
    let loads = insts.iter().filter(|inst| inst.op == Op::LDC).count();
    loads >= settings.uniform_load_count && loads * settings.uniform_load_spacing > insts.len()
}

/// The uniform operation that does what `inst` does.
fn uniform_op(inst: &Inst, target: Target) -> Option<Op> {
    const BLOCK_WIDE: [SpecialReg; 4] =
        [SpecialReg::CTAID_X, SpecialReg::CTAID_Y, SpecialReg::CTAID_Z, SpecialReg::CLUSTER_CTA_ID];
    if inst.guard().is_some() {
        return None;
    }
    Some(match (inst.op, inst.src(0).kind) {
        (Op::MOV, Kind::Const { .. }) => Op::ULDC,
        (Op::LDC, _) if inst.mods.iter().all(|&size| size == Mod::B64) => Op::ULDC,
        (Op::MOV, Kind::Imm(_) | Kind::Reg) => Op::UMOV,
        (Op::S2R, Kind::Special(special)) if BLOCK_WIDE.contains(&special) => Op::S2UR,
        (Op::SEL, _) => Op::USEL,
        (Op::PRMT, _) => Op::UPRMT,
        (Op::IADD3, _) => Op::UIADD3,
        (Op::IMAD, _) => Op::UIMAD,
        (Op::IMAD_WIDE, _) => Op::UIMAD_WIDE,
        // ptxas is not seen to negate what it shifts.
        (Op::LEA, _) if inst.src(0).flags.is_empty() => Op::ULEA,
        (Op::LOP3, _) => Op::ULOP3,
        (Op::SHF, _) => Op::USHF,
        (Op::ISETP, _) => Op::UISETP,
        (Op::SGXT, _) => Op::USGXT,
        (Op::PLOP3, _) if target.has_uniform_predicate_logic() => Op::UPLOP3,
        _ => return None,
    })
}

/// The source of a vector instruction that can be read straight from a uniform register, among those
/// that `is_available`.
fn uniform_source(inst: &Inst, is_available: impl Fn(Reg) -> bool) -> Option<usize> {
    use Op::*;
    let takes_one = matches!(
        inst.op,
        MOV | IADD3
            | LOP3
            | ISETP
            | IMAD
            | IMAD_WIDE
            | LEA
            | SHF
            | IMNMX
            | VIMNMX
            | VIMNMX3
            | VIADDMNMX
            | FADD
            | FMUL
            | FFMA
            | FSETP
    );
    if !takes_one
        || inst
            .srcs()
            .take(3)
            .zip(inst.op.info().srcs)
            .any(|(source, role)| *role == sass::Role::B && crate::operands::is_special(source))
    {
        return None;
    }
    (0..inst.src_count().min(3)).rev().find(|&index| {
        let fits = inst.op.info().srcs[index] == sass::Role::B
            && inst.op.position_of(Src::High).filter(|_| inst.op == SHF) != Some(index);
        matches!(inst.src(index).regs, &[reg] if reg.file() == File::General && is_available(reg))
            && (fits || crate::operands::commutes_with_second(inst, index))
    })
}
