//! A shared-memory access adds a uniform register to its address for nothing.

use ir::ssa::{SsaValue, use_counts};
use sass::{File, Function, Inst, Op, Operand, Reg};

use super::Facts;
use super::candidates::{Level, Levels};
use crate::convergence::Lanes;

fn base_of(inst: &Inst) -> Option<usize> {
    let takes_uniform_base = matches!(inst.op, Op::LDS | Op::STS | Op::LDSM) && inst.src(1).is_absent();
    inst.src(0).reg().filter(|_| takes_uniform_base)?.index()
}

/// Removes each `varying + uniform` that only addresses of its own block use. The accesses are left with
/// the uniform term in a general register, which makes it one that has to be promoted.
pub(super) fn fold_uniform_terms(function: &mut Function, facts: &Facts, levels: &Levels) {
    let mut other_uses = Vec::new();
    let mut terms: Vec<Option<[Reg; 2]>> = Vec::new();
    let count = function.virtuals.count();
    for block in function.body.blocks.keys().filter(|&block| facts.lanes(block) != Lanes::Diverged) {
        if !function.body[block].insts.iter().any(|inst| base_of(inst).is_some()) {
            continue;
        }
        if terms.is_empty() {
            (other_uses, terms) = (use_counts(&function.body, count), vec![None; count]);
        }
        let insts = &mut function.body[block].insts;
        insts.iter().filter_map(base_of).for_each(|base| other_uses[base] -= 1);
        insts.retain_mut(|inst| {
            if let Some([varying, uniform]) = base_of(inst).and_then(|base| terms[base]) {
                inst.set_src(0, Operand::from(varying).borrowed());
                inst.set_src(1, Operand::from(uniform).borrowed());
            }
            let Some((sum, pair)) = split_sum(inst, levels).filter(|&(sum, _)| other_uses[sum] == 0) else {
                return true;
            };
            terms[sum] = Some(pair);
            false
        });
        insts.iter().filter_map(base_of).for_each(|base| other_uses[base] += 1);
    }
}

/// Names the uniform address of an `mbarrier` by a uniform register, as ptxas does, which frees a general one.
pub(super) fn name_barriers_uniformly(function: &mut Function, levels: &Levels) {
    let insts = function.body.blocks.values_mut().flat_map(|data| &mut data.insts);
    for inst in insts.filter(|inst| matches!(inst.op, Op::SYNCS_ARRIVE | Op::SYNCS_PHASECHK)) {
        let base = inst.src(0).reg().filter(|&base| base.is_virtual() && levels.of(base) == Level::Native);
        if let Some(base) = base.filter(|_| inst.src(1).reg() == Some(Reg::URZ)) {
            inst.set_src(0, Operand::ABSENT.borrowed());
            inst.set_src(1, Operand::from(base).borrowed());
        }
    }
}

fn split_sum(inst: &Inst, levels: &Levels) -> Option<(usize, [Reg; 2])> {
    let is_plain =
        inst.op == Op::IADD3 && inst.mods.is_empty() && inst.srcs().all(|source| source.flags.is_empty());
    let (&[sum], &[a, b, Reg::RZ]) = (inst.defs(), inst.uses()) else { return None };
    if !is_plain
        || inst.guard().is_some()
        || [a, b].iter().any(|reg| !reg.is_virtual() || reg.file() != File::General)
    {
        return None;
    }
    match (levels.of(a), levels.of(b)) {
        (Level::No, Level::Native) => Some((sum.index()?, [a, b])),
        (Level::Native, Level::No) => Some((sum.index()?, [b, a])),
        _ => None,
    }
}
