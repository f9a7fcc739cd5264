//! Takes constants out of the operands of arithmetic, for sm_90, where ptxas is never seen to leave one.
//!
//! The constants that loops and divergent code read most are loaded into uniform registers once, at the
//! entry. Any other is loaded near its use: into a uniform register where that is safe, else by `LDC`.

use ir::Block;
use ir::ssa::{Cfg, Dominators, Loops, Pressure};
use rustc_hash::FxHashMap;
use sass::{File, Function, Inst, Kind, Mod, Op, Operand, Reg, Regs, VirtualRegs};

use super::{Facts, owns_uniform_registers};
use crate::convergence::Lanes;
use crate::operands::is_wide;
use crate::selector::{build, srcs};

/// The uniform registers that may be in use, leaving room for those of the loads near their uses.
const RESIDENT_LIMIT: u32 = 38;
/// How many constants a block keeps loaded for further uses.
const REMEMBERED: usize = 4;
/// A use in a loop counts as 2 to this power uses outside.
const LOOP_WEIGHT_BITS: u32 = 3;

/// A place in a bank, and whether 64 bits are read there.
type Constant = (Kind, bool);

fn constant_operand(inst: &Inst) -> Option<(usize, Constant)> {
    let is_constant = |source: sass::OperandRef<'_>| matches!(source.kind, Kind::Const { .. });
    let index = inst.srcs().position(is_constant).filter(|_| !matches!(inst.op, Op::LDC | Op::ULDC))?;
    Some((index, (inst.src(index).kind, is_wide(inst, index))))
}

fn takes_uniform_operand(inst: &Inst) -> bool {
    use Op::*;
    matches!(inst.op, IADD3 | LOP3 | ISETP | IMAD | IMAD_WIDE | LEA | SHF | VIMNMX | IABS)
        || matches!(inst.op, FADD | FMUL | FFMA | FSETP | DADD | DMUL | DFMA | DSETP)
}

fn load(virtuals: &mut VirtualRegs, file: File, (place, wide): Constant, pos: ir::Pos) -> Inst {
    let regs: Regs = (0..1 + usize::from(wide)).map(|_| virtuals.fresh(file)).collect();
    let op = if file == File::Uniform { Op::ULDC } else { Op::LDC };
    build(op, wide.then_some(Mod::B64).as_slice(), &[regs.as_slice().into()], &srcs![place]).at(pos)
}

pub(crate) fn load_constants(function: &mut Function, facts: &Facts) {
    let has_uniform = function.kind == ir::FunctionKind::Kernel && owns_uniform_registers(function, facts);
    let chosen = if has_uniform { choose_resident(function, facts) } else { Vec::new() };
    let Function { body, virtuals, pos, .. } = function;
    let at_entry: Vec<Inst> =
        chosen.iter().map(|&constant| load(virtuals, File::Uniform, constant, *pos)).collect();
    let resident: Vec<(Constant, Regs)> =
        chosen.into_iter().zip(at_entry.iter().map(|inst| inst.defs().into())).collect();
    for (block, data) in body.blocks.iter_mut() {
        if !data.insts.iter().any(|inst| constant_operand(inst).is_some()) {
            continue;
        }
        let may_write = has_uniform && facts.lanes(block) != Lanes::Diverged;
        let mut loaded: Vec<(Constant, Regs)> = Vec::new();
        let mut insts: Vec<Inst> = Vec::with_capacity(data.insts.len() + REMEMBERED);
        for mut inst in data.insts.drain(..) {
            match constant_operand(&inst) {
                Some(_) if inst.op == Op::MOV => {
                    inst.op = Op::LDC;
                    if let Some(pair) = insts.last().and_then(|low| as_pair(low, &inst)) {
                        inst = pair;
                        insts.pop();
                    }
                }
                Some((index, constant)) => {
                    let takes_uniform = takes_uniform_operand(&inst);
                    let serves = |known: &&(Constant, Regs)| {
                        known.0 == constant && (takes_uniform || known.1[0].file() == File::General)
                    };
                    let known = resident.iter().chain(loaded.iter().rev().take(REMEMBERED)).find(serves);
                    let regs = known.map(|known| known.1.clone()).unwrap_or_else(|| {
                        let file = if may_write && takes_uniform { File::Uniform } else { File::General };
                        let load = load(virtuals, file, constant, inst.pos);
                        let regs = Regs::from(load.defs());
                        insts.push(load);
                        loaded.push((constant, regs.clone()));
                        regs
                    });
                    let operand = Operand { kind: Kind::Reg, flags: inst.src(index).flags, regs };
                    inst.set_src(index, operand.borrowed());
                }
                None => {}
            }
            insts.push(inst);
        }
        data.insts = insts;
    }
    body[Block::ENTRY].insts.splice(..0, at_entry);
}

/// Two loads of the halves of 64 aligned bits, as one.
fn as_pair(low: &Inst, high: &Inst) -> Option<Inst> {
    let Kind::Const { bank, offset } = low.src(0).kind else { return None };
    let is_word = |inst: &Inst| inst.op == Op::LDC && inst.mods.is_empty() && inst.uses().is_empty();
    (is_word(low)
        && is_word(high)
        && offset % 8 == 0
        && high.src(0).kind == (Kind::Const { bank, offset: offset + 4 }))
    .then(|| {
        build(Op::LDC, &[Mod::B64], &srcs![[low.defs()[0], high.defs()[0]]], &srcs![low.src(0)]).at(low.pos)
    })
}

/// The constants that save most by staying in uniform registers, as many as there is room for.
fn choose_resident(function: &Function, facts: &Facts) -> Vec<Constant> {
    let cfg = Cfg::new(&function.body);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let mut places = FxHashMap::default();
    let mut weighed: Vec<(Constant, u64)> = Vec::new();
    for &block in cfg.order().iter().filter(|&&block| !function.body[block].cold) {
        if loops.depth(block) == 0 && facts.lanes(block) != Lanes::Diverged {
            continue;
        }
        let readers = function.body[block].insts.iter().filter(|inst| takes_uniform_operand(inst));
        for (_, constant) in readers.filter_map(constant_operand) {
            let place = *places.entry(constant).or_insert_with(|| {
                weighed.push((constant, 0));
                weighed.len() - 1
            });
            weighed[place].1 += 1 << (LOOP_WEIGHT_BITS * loops.depth(block).min(8));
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
        used <= RESIDENT_LIMIT
    };
    weighed.into_iter().map(|(constant, _)| constant).take_while(fits).collect()
}
