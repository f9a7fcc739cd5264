//! Moves simple integer work from the ALU to the multiplier, until the two pipes of a block are equally full.

use sass::latency::{Latencies, Pipe};
use sass::{File, Flags, Inst, Kind, Mod, Op, Operand, OperandRef, Reg, Target};

/// The multiplier's form of an ALU instruction.
enum Twin<'a> {
    /// `IMAD d, a, factor, c`.
    Scale {
        a: OperandRef<'a>,
        factor: u32,
        c: OperandRef<'a>,
    },
    Move(OperandRef<'a>),
    AddWithCarry {
        a: OperandRef<'a>,
        c: OperandRef<'a>,
        carry: OperandRef<'a>,
    },
    /// `VIADD`, which takes what is not a register.
    Add(OperandRef<'a>, OperandRef<'a>),
}

const ZERO: OperandRef<'static> = Operand { kind: Kind::Reg, flags: Flags::empty(), regs: &[Reg::RZ] };

fn is_general(operand: OperandRef<'_>) -> bool {
    operand.file() == Some(File::General)
}

fn is_zero(operand: OperandRef<'_>) -> bool {
    operand == ZERO
}

fn is_false(operand: OperandRef<'_>) -> bool {
    operand.is_absent() || (operand.reg() == Some(Reg::PT) && operand.flags == Flags::NOT)
}

#[inline]
fn twin(inst: &Inst, target: Target) -> Option<Twin<'_>> {
    if !matches!(inst.op, Op::MOV | Op::IADD3 | Op::SHF | Op::LEA)
        || inst.defs().iter().skip(1).any(|def| !def.is_constant())
        || inst.dst(0).reg().is_none_or(|reg| reg.is_constant() || reg == Reg::SP)
    {
        return None;
    }
    let (a, b, c) = (inst.src(0), inst.src(1), inst.src(2));
    let power = |amount: OperandRef<'_>| {
        amount.imm().filter(|amount| (1..31).contains(amount)).map(|amount| 1 << amount)
    };
    match inst.op {
        Op::MOV if matches!(a.kind, Kind::Reg | Kind::Imm(_) | Kind::Const { .. }) && b.is_absent() => {
            Some(Twin::Move(a))
        }
        Op::SHF if inst.mods.len() == 2 && inst.has(Mod::L) && inst.has(Mod::U32) && is_zero(c) => {
            Some(Twin::Scale { a, factor: power(b)?, c: ZERO })
        }
        Op::LEA if inst.mods.is_empty() && a.flags.is_empty() && is_general(b) => {
            Some(Twin::Scale { a, factor: power(inst.src(3))?, c: b })
        }
        Op::IADD3 => {
            let (first, second) = if is_zero(c) { (a, b) } else { is_zero(b).then_some((a, c))? };
            let (a, c) = if first.flags.is_empty() { (first, second) } else { (second, first) };
            let in_registers = a.flags.is_empty() && is_general(a) && is_general(c);
            if inst.has(Mod::X) {
                let carry = inst.src(3);
                let is_simple = in_registers && !carry.is_absent() && is_false(inst.src(4));
                is_simple.then_some(Twin::AddWithCarry { a, c, carry })
            } else if in_registers {
                Some(Twin::Scale { a, factor: 1, c })
            } else {
                let is_plain = first.flags.is_empty() && second.flags.is_empty();
                let fits = second.imm().is_some() || second.file() == Some(File::Uniform);
                (target.sm() >= 90 && is_plain && fits).then_some(Twin::Add(first, second))
            }
        }
        _ => None,
    }
}

/// Whether either pipe can run it.
#[inline]
pub fn is_flexible(inst: &Inst, target: Target) -> bool {
    twin(inst, target).is_some()
}

fn convert(inst: &Inst, twin: Twin<'_>) -> Inst {
    let start = |op| Inst::new(op).with_dst(inst.dst(0)).at(inst.pos);
    let mut converted = match twin {
        Twin::Move(source) => {
            start(Op::IMAD).with_mods([Mod::U32]).with_src(ZERO).with_src(ZERO).with_src(source)
        }
        Twin::Scale { a, factor, c } => {
            start(Op::IMAD).with_mods(is_zero(c).then_some(Mod::U32)).with_src(a).with_src(factor).with_src(c)
        }
        Twin::AddWithCarry { a, c, carry } => {
            start(Op::IMAD).with_mods([Mod::X]).with_src(a).with_src(1).with_src(c).with_src(carry)
        }
        Twin::Add(a, b) => start(Op::VIADD).with_src(a).with_src(b),
    };
    converted.set_guard(inst.guard());
    converted
}

/// The cycles by which one pipe may run ahead of the other and still be remembered.
const MEMORY: i32 = 16;

pub fn run(insts: &mut [Inst], target: Target) {
    let latencies = Latencies::new(target);
    // Cycles of the ALU less those of the multiplier. Where floats have a second pipe, half go there.
    let tilt = |inst: &Inst| match latencies.pipe(latencies.class(inst)) {
        (Pipe::Alu, busy) => busy as i32,
        (Pipe::Fma, busy) => -(busy as i32),
        _ if matches!(inst.op, Op::FADD | Op::FMUL | Op::FFMA) => -1,
        _ => 0,
    };
    let (mut fixed, mut flexible) = (0, 0);
    for inst in insts.iter() {
        if is_flexible(inst, target) {
            flexible += 2;
        } else {
            fixed += tilt(inst);
        }
    }
    let mut recent = 0;
    for inst in insts {
        if let Some(twin) = twin(inst, target) {
            // If one pipe is the fuller whatever is chosen, the choice is made; otherwise it follows the neighbours.
            let lopsided = fixed.abs() > flexible + MEMORY;
            if if lopsided { fixed > 0 } else { recent > 0 } {
                *inst = convert(inst, twin);
            }
        }
        recent = (recent + tilt(inst)).clamp(-MEMORY, MEMORY);
    }
}
