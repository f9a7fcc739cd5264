//! Building machine instructions, and which sources can be something other than a general register.

use sass::{Dst, File, Flags, Inst, Kind, Mod, Op, Operand, OperandRef, Reg, Regs, Role, Src, VirtualRegs};

use smallvec::SmallVec;

use crate::lut;

/// `srcs![a, b, 4]`: an array of operands, from anything that converts to one.
macro_rules! srcs {
    ($($operand:expr),* $(,)?) => { [$(sass::Operand::from($operand)),*] };
}
pub(crate) use srcs;

pub(crate) fn build(op: Op, mods: &[Mod], dsts: &[Operand], srcs: &[Operand]) -> Inst {
    let mut inst = Inst::new(op).with_mods(mods.iter().copied());
    dsts.iter().for_each(|dst| inst.push_dst(dst.borrowed()));
    srcs.iter().for_each(|src| inst.push_src(src.borrowed()));
    inst
}

/// Whether the operand takes the one place that a word has for an immediate, a constant or a uniform register.
#[inline]
pub(crate) fn is_special(operand: OperandRef<'_>) -> bool {
    match operand.kind {
        Kind::Imm(_) | Kind::Const { .. } | Kind::Reference(_) => true,
        Kind::Reg => operand.file() == Some(File::Uniform),
        _ => false,
    }
}

fn takes_general_registers(role: Role) -> bool {
    matches!(role, Role::R | Role::B | Role::Ri)
}

/// Rewrites `inst` into an encodable form. The moves that this needs are appended to `before`.
pub(crate) fn legalize(inst: &mut Inst, virtuals: &mut VirtualRegs, before: &mut Vec<Inst>) {
    let roles = inst.op.info().srcs;
    let role = |index: usize| roles.get(index).copied().unwrap_or(Role::R);
    let mut misplaced = 0;
    for index in 0..inst.src_count() {
        if takes_general_registers(role(index)) && is_special(inst.src(index)) {
            simplify_immediate(inst, index, role(index));
            let source = inst.src(index);
            misplaced +=
                usize::from(is_special(source) && !(role(index) == Role::Ri && source.imm().is_some()));
        }
    }
    if misplaced > 0 {
        let kept = place_one(inst);
        for index in 0..inst.src_count() {
            let source = inst.src(index);
            let stays = Some(index) == kept || (role(index) == Role::Ri && source.imm().is_some());
            if takes_general_registers(role(index)) && is_special(source) && !stays {
                move_to_registers(inst, index, virtuals, before);
            }
        }
    }
    separate_negations(inst);
}

/// `IADD3` cannot negate both of its first two sources.
pub(crate) fn separate_negations(inst: &mut Inst) {
    if inst.op == Op::IADD3 && (0..2).all(|index| inst.src(index).flags.intersects(Flags::NEG | Flags::NOT)) {
        let [a, c] = [Src::A, Src::C].map(|name| inst.src(name).owned());
        inst.set_src(Src::A, c.borrowed());
        inst.set_src(Src::C, a.borrowed());
    }
}

/// Picks the special source that stays, moves it to a position that takes it, and returns that position.
pub(crate) fn place_one(inst: &mut Inst) -> Option<usize> {
    let roles = inst.op.info().srcs;
    let count = inst.src_count().min(roles.len());
    let is_candidate =
        |inst: &Inst, index: usize| takes_general_registers(roles[index]) && is_special(inst.src(index));
    // The last goes first: it is the wide one of `IMAD.WIDE`, which would take two moves.
    if let Some(index) = (0..count).rev().find(|&index| is_candidate(inst, index) && roles[index] == Role::B)
    {
        return Some(index);
    }
    let index = (0..count).find(|&index| is_candidate(inst, index) && commutes_with_second(inst, index))?;
    commute(inst, index);
    Some(1)
}

/// Whether source `index` can change places with the second source.
pub(crate) fn commutes_with_second(inst: &Inst, index: usize) -> bool {
    use Op::*;
    let is_c = inst.op.position_of(Src::C) == Some(index);
    match inst.op {
        LOP3 if is_c => true,
        // With a single carry out, the sum is of the first two sources.
        IADD3 if is_c => inst.dst(Dst::Carry).is_absent() || !inst.dst(Dst::SecondCarry).is_absent(),
        _ if index != 0 => false,
        LOP3 | IADD3 | IMAD | IMAD_WIDE | IMAD_HI | IMNMX | VIMNMX | SEL | FSEL | ISETP => true,
        FADD | FMUL | FFMA | FMNMX | FSET | FSETP | DADD | DMUL | DFMA | DSETP => true,
        HADD2 | HMUL2 | HFMA2 | HMNMX2 | HSET2 | HSETP2 => !inst.has(Mod::F32),
        _ => false,
    }
}

/// Exchanges source `index` with the second, and changes whatever else keeps the meaning.
pub(crate) fn commute(inst: &mut Inst, index: usize) {
    swap_sources(inst, index, 1);
    match inst.op {
        Op::SEL | Op::FSEL => *inst.src_flags_mut(Src::Condition) ^= Flags::NOT,
        Op::LOP3 => {
            let table = lut::swap(inst.immediate(Src::Table) as u8, index, 1);
            inst.set_src(Src::Table, Operand::from(u32::from(table)).borrowed());
        }
        _ => inst.mods.iter_mut().for_each(|modifier| *modifier = mirrored(*modifier)),
    }
}

fn swap_sources(inst: &mut Inst, first: usize, second: usize) {
    let (a, b) = (inst.src(first).owned(), inst.src(second).owned());
    inst.set_src(first, b.borrowed());
    inst.set_src(second, a.borrowed());
}

fn mirrored(comparison: Mod) -> Mod {
    use Mod::*;
    exchange(comparison, &[(LT, GT), (LE, GE), (LTU, GTU), (LEU, GEU)])
}

/// The other member of the pair that `modifier` is in, if any.
pub(crate) fn exchange(modifier: Mod, pairs: &[(Mod, Mod)]) -> Mod {
    let other = |&(a, b): &(Mod, Mod)| (modifier == a).then_some(b).or((modifier == b).then_some(a));
    pairs.iter().find_map(other).unwrap_or(modifier)
}

/// Folds the operand's modifiers into an immediate, and turns zero into RZ.
fn simplify_immediate(inst: &mut Inst, index: usize, role: Role) {
    use Op::*;
    let source = inst.src(index);
    let Some(mut bits) = source.imm() else { return };
    let flags = source.flags;
    if bits == 0 && role != Role::Ri {
        // The modifiers stay: they give -0.0, and the carry of a subtraction.
        return inst.set_src(index, Operand::from(Reg::RZ).toggled(flags).borrowed());
    }
    if flags.is_empty() {
        return;
    }
    let sign_bits = match inst.op {
        IADD3 | LEA | IMAD | IMAD_WIDE | IMAD_HI | VIADD | FLO | POPC => 0,
        HADD2 | HMUL2 | HFMA2 | HMNMX2 | HSET2 | HSETP2 => 0x8000_8000,
        _ => 0x8000_0000,
    };
    if flags.contains(Flags::H0_H0) {
        bits = (bits & 0xffff) * 0x1_0001;
    } else if flags.contains(Flags::H1_H1) {
        bits = (bits >> 16) * 0x1_0001;
    }
    if flags.contains(Flags::ABS) {
        bits &= !sign_bits;
    }
    if flags.contains(Flags::NEG) {
        bits = if sign_bits == 0 { bits.wrapping_neg() } else { bits ^ sign_bits };
    }
    if flags.contains(Flags::NOT) {
        bits = !bits;
    }
    let folded = Flags::H0_H0 | Flags::H1_H1 | Flags::ABS | Flags::NEG | Flags::NOT;
    inst.set_src(index, Operand::from(bits).toggled(flags - folded).borrowed());
}

/// Whether an immediate or a constant in this position stands for 64 bits.
pub(crate) fn is_wide(inst: &Inst, index: usize) -> bool {
    match inst.op {
        Op::DADD | Op::DMUL | Op::DFMA | Op::DSETP | Op::CLMAD => true,
        Op::IMAD_WIDE | Op::IMAD_HI => inst.op.position_of(Src::C) == Some(index),
        // The source's type is the last that a conversion names.
        Op::F2F => {
            inst.mods.iter().rfind(|ty| matches!(ty, Mod::F16 | Mod::BF16 | Mod::F32 | Mod::F64))
                == Some(&Mod::F64)
        }
        Op::F2I | Op::FRND => inst.has(Mod::F64),
        Op::I2F => inst.has(Mod::S64) || inst.has(Mod::U64),
        _ => false,
    }
}

fn move_to_registers(inst: &mut Inst, index: usize, virtuals: &mut VirtualRegs, before: &mut Vec<Inst>) {
    let source = inst.src(index);
    let words: SmallVec<[Operand; 2]> = match (source.kind, is_wide(inst, index)) {
        (Kind::Reg, _) => source.regs.iter().map(|&reg| reg.into()).collect(),
        (Kind::Const { bank, offset }, true) => {
            [0, 4].map(|word| Operand::constant(bank, offset + word)).into()
        }
        (Kind::Imm(high), true) => [0.into(), high.into()].into(),
        (kind, _) => [kind.into()].into_iter().collect(),
    };
    let regs: Regs = words.iter().map(|_| virtuals.fresh(File::General)).collect();
    before.push(build(Op::MOV, &[], &[regs.as_slice().into()], &words).at(inst.pos));
    let moved = Operand { kind: Kind::Reg, flags: source.flags, regs };
    inst.set_src(index, moved.borrowed());
}
