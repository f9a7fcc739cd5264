//! Keeps the constants that loops read most in uniform registers, where the target prefers that.
//!
//! sm_90 takes a constant as an operand, although ptxas never gives it one. In a loop a uniform register is
//! a little faster.

use ir::Block;
use ir::settings::Selection;
use ir::ssa::{Cfg, Dominators, Loops, Pressure};
use rustc_hash::FxHashMap;
use sass::{File, Function, Inst, Kind, Mod, Op, Operand, Reg, Regs};

use crate::operands::{build, is_wide, srcs};

/// Keeps the weight of a use within 64 bits.
const MAX_WEIGHED_DEPTH: u32 = 8;

/// A place in a bank, and whether 64 bits are read there.
type Constant = (Kind, bool);

/// The constant that the instruction could read from a uniform register instead, and its position.
fn constant_operand(inst: &Inst) -> Option<(usize, Constant)> {
    let is_constant = |source: sass::OperandRef<'_>| matches!(source.kind, Kind::Const { .. });
    let index = takes_uniform_operand(inst).then(|| inst.srcs().position(is_constant))??;
    Some((index, (inst.src(index).kind, is_wide(inst, index))))
}

fn takes_uniform_operand(inst: &Inst) -> bool {
    use Op::*;
    matches!(inst.op, IADD3 | LOP3 | ISETP | IMAD | IMAD_WIDE | LEA | SHF | VIMNMX | IABS)
        || matches!(inst.op, FADD | FMUL | FFMA | FSETP | DADD | DMUL | DFMA | DSETP)
}

pub(crate) fn load_constants(function: &mut Function, settings: &Selection) {
    let chosen = choose_resident(function, settings);
    if chosen.is_empty() {
        return;
    }
    let Function { body, virtuals, pos, .. } = function;
    let load = |&(place, wide): &Constant| {
        let regs: Regs = (0..1 + usize::from(wide)).map(|_| virtuals.fresh(File::Uniform)).collect();
        build(Op::ULDC, wide.then_some(Mod::B64).as_slice(), &[regs.as_slice().into()], &srcs![place])
            .at(*pos)
    };
    let loads: Vec<Inst> = chosen.iter().map(load).collect();
    for inst in body.blocks.values_mut().flat_map(|data| &mut data.insts) {
        if let Some((index, constant)) = constant_operand(inst)
            && let Some(place) = chosen.iter().position(|&known| known == constant)
        {
            let flags = inst.src(index).flags;
            inst.set_src(index, Operand { kind: Kind::Reg, flags, regs: loads[place].defs() });
        }
    }
    body[Block::ENTRY].insts.splice(..0, loads);
}

/// The constants that save most by staying in uniform registers, as many as there is room for.
fn choose_resident(function: &Function, settings: &Selection) -> Vec<Constant> {
    let cfg = Cfg::new(&function.body);
    if !cfg.has_cycle() {
        return Vec::new();
    }
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let mut places = FxHashMap::default();
    let mut weighed: Vec<(Constant, u64)> = Vec::new();
    for &block in cfg.order().iter().filter(|&&block| !function.body[block].cold) {
        if loops.depth(block) == 0 {
            continue;
        }
        for (_, constant) in function.body[block].insts.iter().filter_map(constant_operand) {
            let place = *places.entry(constant).or_insert_with(|| {
                weighed.push((constant, 0));
                weighed.len() - 1
            });
            weighed[place].1 +=
                1 << (settings.uniform_constant_loop_weight * loops.depth(block).min(MAX_WEIGHED_DEPTH));
        }
    }
    if weighed.is_empty() {
        return Vec::new();
    }
    weighed.sort_by_key(|&(_, weight)| std::cmp::Reverse(weight));
    let weight = |reg: Reg| u32::from(reg.file() == File::Uniform);
    let mut used = Pressure::new(&function.body, &loops, function.virtuals.count(), weight).of_function();
    let fits = |(_, wide): &Constant| {
        used += 1 + u32::from(*wide);
        used <= settings.uniform_constant_pressure_limit
    };
    weighed.into_iter().map(|(constant, _)| constant).take_while(fits).collect()
}
