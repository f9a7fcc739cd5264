//! Finds source tuples that repeat an earlier one of their block, except that their constants were
//! made anew. Left alone, each would need a copy of the members that they share.

use ir::ssa::use_counts;
use rustc_hash::FxHashMap;
use sass::{File, Function, Inst, Kind, Op, Reg, Regs};
use smallvec::SmallVec;

use crate::operands::{index, is_value, source_tuples};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Member {
    Value(Reg),
    Constant(u32),
}

fn constant_of(inst: &Inst) -> Option<(Reg, u32)> {
    let (Op::MOV, &[def]) = (inst.op, inst.defs()) else { return None };
    match (inst.src(0).kind, inst.uses()) {
        (Kind::Imm(bits), []) if is_value(def) => Some((def, bits)),
        (Kind::Reg, [Reg::RZ]) if is_value(def) => Some((def, 0)),
        _ => None,
    }
}

/// No constant is kept alive across more than `reach` instructions.
pub fn share_tuples(function: &mut Function, reach: usize) {
    let mut constants: Vec<Option<u32>> = vec![None; function.virtuals.count()];
    let insts = function.body.blocks.values().flat_map(|data| &data.insts);
    insts.filter_map(constant_of).for_each(|(def, bits)| constants[index(def)] = Some(bits));
    let mut has_changed = false;
    for data in function.body.blocks.values_mut() {
        let mut seen: FxHashMap<SmallVec<[Member; 4]>, (Regs, usize)> = FxHashMap::default();
        for (at, inst) in data.insts.iter_mut().enumerate() {
            let is_constant = |reg: &Reg| reg.is_virtual() && constants[index(*reg)].is_some();
            if !inst.uses().iter().any(is_constant) || !inst.kept().is_empty() {
                continue;
            }
            let mut replacements: SmallVec<[(usize, Regs); 2]> = SmallVec::new();
            for tuple in source_tuples(inst).filter(|tuple| tuple.members[0].file() == File::General) {
                if tuple.members.iter().any(is_constant) && !tuple.members.iter().all(is_constant) {
                    let member =
                        |&reg: &Reg| constants[index(reg)].map_or(Member::Value(reg), Member::Constant);
                    let own = || (Regs::from_slice(tuple.members), at);
                    let earlier = seen.entry(tuple.members.iter().map(member).collect()).or_insert_with(own);
                    if at - std::mem::replace(&mut earlier.1, at) > reach {
                        *earlier = own();
                    } else if earlier.0[..] != *tuple.members {
                        replacements.push((tuple.start, earlier.0.clone()));
                    }
                }
            }
            for (start, members) in replacements {
                inst.uses_mut()[start..][..members.len()].copy_from_slice(&members);
                has_changed = true;
            }
        }
    }
    if has_changed {
        let uses = use_counts(&function.body, function.virtuals.count());
        for data in function.body.blocks.values_mut() {
            data.insts.retain(|inst| constant_of(inst).is_none_or(|(def, _)| uses[index(def)] > 0));
        }
    }
}
