//! `HFMA2.MMA` does not share the operand cache of other arithmetic. A source that one side keeps and only the
//! other reads stays in the cache, and a later instruction may get it after the register has changed.

use sass::{Flags, Inst, Mod, Op, Reg};

use crate::{Fault, Hazard, Section};

fn is_beside_doubles(inst: &Inst) -> bool {
    inst.op == Op::HFMA2 && inst.has(Mod::MMA)
}

pub(crate) fn check(section: &Section, hazards: &mut Vec<Hazard>) {
    if !section.insts.iter().any(is_beside_doubles) {
        return;
    }
    for (keeper, inst) in section.insts.iter().enumerate() {
        let kept = inst.srcs().filter(|source| source.flags.contains(Flags::REUSE));
        for register in kept.filter_map(|source| source.reg()) {
            let hazard = |at| Hazard { at, earlier: Some(keeper), fault: Fault::StaleOperand { register } };
            hazards.extend(overwriter(section.insts, keeper, register).map(hazard));
        }
    }
}

/// The instruction that writes the register when only the other side has read it since it was kept.
fn overwriter(insts: &[Inst], keeper: usize, register: Reg) -> Option<usize> {
    let mut other_side_has_read = false;
    for (at, inst) in insts.iter().enumerate().skip(keeper + 1) {
        if inst.uses().contains(&register) {
            if is_beside_doubles(inst) == is_beside_doubles(&insts[keeper]) {
                return None;
            }
            other_side_has_read = true;
        }
        if inst.defs().contains(&register) {
            return other_side_has_read.then_some(at);
        }
    }
    None
}
