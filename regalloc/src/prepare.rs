//! Removes `COPY`, `UNDEF` and unreachable code, expands `Switch`, and numbers the values densely.
//!
//! Afterwards no uniform tuple that is read in a divergent block can need a copy there.

use ir::ssa::{BlockData, Terminator};
use ir::{Block, FunctionKind};
use rustc_hash::FxHashMap;
use sass::{File, Flags, Function, Inst, Kind, Mod, Op, Operand, Reference, Reg, Regs, VirtualRegs, abi};

use crate::emit::{self, Insertions};
use crate::flow::Flow;
use crate::operands::{destinations, index, is_value, source_tuples, undefined, values};

/// Returns whether the function needs the descriptor in its pinned pair.
pub fn run(function: &mut Function, flow: &Flow) -> bool {
    let mut jump_tables = 0;
    for block in function.body.blocks.keys() {
        if !flow.cfg.is_reachable(block) {
            function.body[block] = BlockData::new(Terminator::Unreachable, function.pos);
        } else if let Terminator::Switch(selector, _) = &mut function.body[block].terminator {
            let selector = std::mem::replace(selector, Reg::RZ);
            expand_switch(function, block, selector, jump_tables);
            jump_tables += 1;
        }
    }
    let pins_descriptor = renumber(function, flow);
    separate_uniform_tuples(function, flow);
    pins_descriptor
}

fn expand_switch(function: &mut Function, block: Block, selector: Reg, table: u32) {
    let [offset, low, high] = [(); 3].map(|()| function.virtuals.fresh(File::General));
    let (table, base) =
        (function.refer(Reference::JumpTable(table)), function.refer(Reference::SectionStart));
    let entry = Operand {
        kind: Kind::Const { bank: abi::JUMP_TABLE_BANK, offset: 0 },
        flags: Flags::empty(),
        regs: Regs::from_slice(&[offset]),
    };
    let scale = Inst::new(Op::LEA).with_dst(offset).with_src(selector).with_src(table);
    let sign = Inst::new(Op::SHF).with_mods([Mod::R, Mod::S32, Mod::HI]).with_dst(high);
    let insts = [
        scale.with_src(Operand::ABSENT).with_src(2),
        emit::load_constant(&[low], entry),
        sign.with_src(Reg::RZ).with_src(31).with_src(low),
        Inst::new(Op::BRX).with_src([low, high]).with_src(base),
    ];
    let data = &mut function.body[block];
    data.insts.extend(insts.map(|inst| inst.at(data.end_pos)));
}

fn renumber(function: &mut Function, flow: &Flow) -> bool {
    let descriptor = function.target.descriptor_offset().filter(|_| function.kind == FunctionKind::Device);
    let descriptor = descriptor.map(|offset| Operand::constant(0, offset as i32));
    let mut names: Vec<Option<Reg>> = vec![None; function.virtuals.count()];
    let mut virtuals = VirtualRegs::default();
    virtuals.fresh(File::General);
    let rename = |names: &[Option<Reg>], reg: &mut Reg| {
        if reg.is_virtual() {
            *reg = names[index(*reg)].unwrap_or(undefined(reg.file()));
        }
    };
    let mut define = |names: &mut [Option<Reg>], reg: &mut Reg| {
        if reg.is_virtual() {
            let name = virtuals.fresh(reg.file());
            names[index(std::mem::replace(reg, name))] = Some(name);
        }
    };
    let mut pins_descriptor = false;
    for &block in flow.order() {
        let data = &mut function.body[block];
        data.params.iter_mut().for_each(|param| define(&mut names, param));
        data.insts.retain_mut(|inst| {
            inst.uses_mut().iter_mut().for_each(|reg| rename(&names, reg));
            match (inst.op, inst.defs()) {
                (Op::UNDEF, _) => return false,
                (Op::COPY, &[to]) => {
                    let from = inst.uses()[0];
                    if to.is_virtual()
                        && from.is_virtual()
                        && from.file() == to.file()
                        && inst.guard().is_none()
                    {
                        names[index(to)] = Some(from);
                        return false;
                    }
                    let mut real = emit::copy(to, from).at(inst.pos);
                    real.set_guard(inst.guard());
                    if let &[kept] = inst.kept() {
                        real.set_kept(&[kept, Reg::constant(to.file())][..real.defs().len()]);
                    }
                    *inst = real;
                }
                (Op::ULDC, &[low, high])
                    if descriptor.as_ref().is_some_and(|it| it.borrowed() == inst.src(0)) =>
                {
                    [names[index(low)], names[index(high)]] =
                        emit::pair(File::Uniform, abi::DESCRIPTOR).map(Some);
                    pins_descriptor = true;
                    return false;
                }
                _ => {}
            }
            inst.defs_mut().iter_mut().for_each(|def| define(&mut names, def));
            true
        });
        data.terminator.uses_mut().for_each(|reg| rename(&names, reg));
    }
    function.virtuals = virtuals;
    pins_descriptor
}

/// A value joins the first tuple that defines it or reads it in divergent code. For another such
/// tuple it is copied in the nearest dominator that is converged or defines one of the members: selection
/// defines uniform values only where that is safe.
fn separate_uniform_tuples(function: &mut Function, flow: &Flow) {
    if !flow.order().iter().any(|&block| function.body[block].divergent) {
        return;
    }
    // The first member and the width of each value's tuple, and its lane there.
    let mut claims: Vec<Option<(Reg, u8, u8)>> = vec![None; function.virtuals.count()];
    let claim_of = |members: &[Reg], lane: usize| Some((members[0], members.len() as u8, lane as u8));
    let mut copies: FxHashMap<(Block, Regs), Regs> = FxHashMap::default();
    let mut defining_blocks = vec![Block::ENTRY; function.virtuals.count()];
    let mut insertions = Insertions::default();
    let mut converged_dominators = vec![Block::ENTRY; function.body.blocks.len()];
    for &block in flow.order() {
        let divergent = function.body[block].divergent;
        let inherited = flow.dominators.parent(block).filter(|_| divergent);
        let converged = inherited.map_or(block, |parent| converged_dominators[parent.as_u32() as usize]);
        converged_dominators[block.as_u32() as usize] = converged;
        function.body[block].params.iter().for_each(|&param| defining_blocks[index(param)] = block);
        let mut added_above = Vec::new();
        for (at, inst) in function.body.blocks[block].insts.iter_mut().enumerate() {
            values(inst.defs()).for_each(|def| defining_blocks[index(def)] = block);
            if inst.defs().len() > 1 && inst.defs()[0].file() == File::Uniform {
                for defs in
                    destinations(inst).map(|destination| destination.defs).filter(|defs| defs.len() > 1)
                {
                    (0..defs.len()).for_each(|lane| claims[index(defs[lane])] = claim_of(defs, lane));
                }
            }
            if !divergent || !inst.uses().iter().any(|reg| reg.file() == File::Uniform) {
                continue;
            }
            let mut replacements = Vec::new();
            for tuple in source_tuples(inst).filter(|tuple| tuple.members[0].file() == File::Uniform) {
                let members = tuple.members;
                let lanes = || (0..members.len()).filter(|&lane| is_value(members[lane]));
                if values(members).all(|member| claims[index(member)].is_none()) {
                    lanes().for_each(|lane| claims[index(members[lane])] = claim_of(members, lane));
                }
                if lanes().all(|lane| claims[index(members[lane])] == claim_of(members, lane)) {
                    continue;
                }
                let candidates = values(members).map(|member| defining_blocks[index(member)]);
                let home = candidates
                    .fold(converged, |home, other| if flow.comes_before(home, other) { other } else { home });
                let fresh = copies.entry((home, Regs::from_slice(members))).or_insert_with(|| {
                    let fresh: Regs =
                        members.iter().map(|_| function.virtuals.fresh(File::Uniform)).collect();
                    for copy in
                        fresh.iter().zip(members).map(|(&to, &from)| emit::copy(to, from).at(inst.pos))
                    {
                        if home == block {
                            insertions.push(at, inst.pos, copy)
                        } else {
                            added_above.push((home, copy))
                        }
                    }
                    fresh
                });
                replacements.push((tuple.start, fresh.clone()));
            }
            for (start, fresh) in replacements {
                inst.uses_mut()[start..][..fresh.len()].copy_from_slice(&fresh);
            }
        }
        insertions.apply(&mut function.body[block].insts);
        for (home, copy) in added_above {
            let insts = &mut function.body[home].insts;
            insts
                .insert(insts.len() - usize::from(insts.last().is_some_and(|last| last.op == Op::BRX)), copy);
        }
    }
}
