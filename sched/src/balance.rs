//! Moves simple integer work from the ALU to the multiplier, until the two pipes of a block are equally full.

use sass::latency::{Latencies, Pipe};
use sass::{Family, File, Flags, Guard, Inst, Kind, Mod, Op, Operand, OperandRef, Reg, Src, Target};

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
    let (a, b) = (inst.src(0), inst.src(1));
    let power = |amount: OperandRef<'_>| {
        amount.imm().filter(|amount| (1..31).contains(amount)).map(|amount| 1 << amount)
    };
    match inst.op {
        Op::MOV if matches!(a.kind, Kind::Reg | Kind::Imm(_) | Kind::Const { .. }) && b.is_absent() => {
            Some(Twin::Move(a))
        }
        Op::SHF
            if inst.mods.len() == 2
                && inst.has(Mod::L)
                && inst.has(Mod::U32)
                && is_zero(inst.src(Src::High)) =>
        {
            Some(Twin::Scale { a, factor: power(b)?, c: ZERO })
        }
        Op::LEA if inst.mods.is_empty() && a.flags.is_empty() && is_general(b) => {
            Some(Twin::Scale { a, factor: power(inst.src(Src::Shift))?, c: b })
        }
        Op::IADD3 => {
            let c = inst.src(Src::C);
            let (first, second) = if is_zero(c) { (a, b) } else { is_zero(b).then_some((a, c))? };
            let (a, c) = if first.flags.is_empty() { (first, second) } else { (second, first) };
            let in_registers = a.flags.is_empty() && is_general(a) && is_general(c);
            if inst.has(Mod::X) {
                let carry = inst.src(Src::Carry);
                let is_simple = in_registers && !carry.is_absent() && is_false(inst.src(Src::SecondCarry));
                is_simple.then_some(Twin::AddWithCarry { a, c, carry })
            } else if in_registers {
                Some(Twin::Scale { a, factor: 1, c })
            } else {
                let is_plain = first.flags.is_empty() && second.flags.is_empty();
                let fits = matches!(second.kind, Kind::Imm(_) | Kind::Const { .. })
                    || second.file() == Some(File::Uniform);
                (target.has_viadd() && is_plain && fits).then_some(Twin::Add(first, second))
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

/// A sum of three registers as two sums, which the multiplier can do.
fn split_sum(inst: &Inst) -> Option<[Inst; 2]> {
    let is_plain =
        inst.op == Op::IADD3 && inst.mods.is_empty() && inst.srcs().all(|term| term.flags.is_empty());
    let (&[sum], &[a, b, c]) = (inst.defs(), inst.uses()) else { return None };
    if !is_plain
        || inst.guard().is_some()
        || [sum, a, b, c].iter().any(|reg| reg.file() != File::General || reg.is_constant())
    {
        return None;
    }
    let [a, b, c] =
        [[a, b, c], [a, c, b], [b, c, a]].into_iter().find(|terms| terms[2] != sum && sum != Reg::SP)?;
    let add = |a: Reg, b: Reg| {
        Inst::new(Op::IADD3).with_dst(sum).with_src(a).with_src(b).with_src(ZERO).at(inst.pos)
    };
    Some([add(a, b), add(sum, c)])
}

/// Splits enough sums to use up the ALU's excess, spread evenly.
fn split_sums(insts: &mut Vec<Inst>, excess: i32) {
    let sums = insts.iter().filter(|inst| split_sum(inst).is_some()).count() as i32;
    // Each takes two cycles from the ALU and gives four to the multiplier.
    let (wanted, mut due) = (sums.min(excess / 6), 0);
    if wanted == 0 {
        return;
    }
    for inst in std::mem::replace(insts, Vec::with_capacity(insts.len() + wanted as usize)) {
        match split_sum(&inst).inspect(|_| due += wanted).filter(|_| due >= sums) {
            Some(pair) => {
                due -= sums;
                insts.extend(pair);
            }
            None => insts.push(inst),
        }
    }
}

/// A selection that leaves its destination as it is on one side, as a guarded move.
fn as_guarded_move(inst: &Inst) -> Option<Inst> {
    if !matches!(inst.op, Op::SEL | Op::FSEL) || !inst.mods.is_empty() || inst.guard().is_some() {
        return None;
    }
    let kept = (0..2).find(|&side| inst.src(side) == inst.dst(0))?;
    let (moved, test) = (inst.src(1 - kept), inst.src(Src::Condition));
    let mut guarded = Inst::new(Op::MOV).with_dst(inst.dst(0)).with_src(moved).at(inst.pos);
    let negated = test.flags.contains(Flags::NOT) != (kept == 0);
    guarded.set_guard(Some(Guard { predicate: test.reg()?, negated }));
    moved.flags.is_empty().then_some(guarded)
}

/// Cycles of the ALU less those of the multiplier. Where floats have a second pipe, half go there.
#[inline]
fn tilt(inst: &Inst, latencies: Latencies) -> i32 {
    match latencies.pipe(latencies.class(inst)) {
        (Pipe::Alu, busy) => busy as i32,
        (Pipe::Fma, busy) if inst.op.is(Family::WIDE_MULTIPLY) => {
            latencies.target().wide_multiply_alu_cycles() - busy as i32
        }
        (Pipe::Fma, busy) => -(busy as i32),
        _ if inst.op.is(Family::SINGLE_ARITHMETIC) => -1,
        _ => 0,
    }
}

/// In cycles, what some code asks of the two pipes.
#[derive(Clone, Copy, Default)]
struct Load {
    /// The tilt of the work that has only one pipe, and the ALU's part of that work.
    fixed: i32,
    alu: i32,
    flexible: i32,
    issue: i32,
}

impl Load {
    fn of(insts: &[Inst], target: Target) -> Self {
        let (latencies, mut load) =
            (Latencies::new(target), Self { issue: insts.len() as i32, ..Self::default() });
        for inst in insts {
            if is_flexible(inst, target) {
                load.flexible += 2;
            } else {
                let tilt = tilt(inst, latencies);
                load.fixed += tilt;
                load.alu += if inst.op.is(Family::WIDE_MULTIPLY) {
                    target.wide_multiply_alu_cycles()
                } else {
                    tilt.max(0)
                };
            }
        }
        load
    }

    /// Whether the ALU or the multiplier is the fuller pipe whatever is chosen.
    fn has_fuller_alu(self, memory: i32) -> Option<bool> {
        (self.fixed.abs() > self.flexible + memory).then_some(self.fixed > 0)
    }

    /// The cycles by which the ALU exceeds the multiplier, or twice those by which it exceeds the issue slots.
    fn excess(self) -> i32 {
        (self.fixed - self.flexible).min(2 * (self.alu - self.issue))
    }
}

/// Where the ALU limits the speed, it is worth a later guard or another instruction to relieve it.
fn relieve_alu(insts: &mut Vec<Inst>, load: Load, target: Target, memory: i32) {
    let mut excess = load.excess() + memory;
    for inst in insts.iter_mut() {
        if let Some(guarded) = as_guarded_move(inst).filter(|_| excess > 0) {
            (*inst, excess) = (guarded, excess - 4);
        }
    }
    let excess = Load::of(insts, target).excess().max(0);
    split_sums(insts, excess);
}

/// One pipe may run `memory` cycles ahead of the other and still be remembered.
pub fn run(insts: &mut Vec<Inst>, target: Target, memory: i32) {
    let load = Load::of(insts, target);
    let has_fuller_alu = load.has_fuller_alu(memory);
    if has_fuller_alu == Some(true) && load.excess() > 0 {
        relieve_alu(insts, load, target, memory);
    }
    let (latencies, mut recent) = (Latencies::new(target), 0);
    for inst in insts {
        // Where neither pipe is sure to be the fuller, the choice follows the neighbours, and leans to the multiplier.
        if let Some(twin) = twin(inst, target).filter(|_| has_fuller_alu.unwrap_or(recent >= -memory / 2)) {
            *inst = convert(inst, twin);
        }
        recent = (recent + tilt(inst, latencies)).clamp(-memory, memory);
    }
}
