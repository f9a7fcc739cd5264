//! The rules that need no path: those about one instruction, or one and the next.

use sass::{File, Inst, Kind, Op, OperandRef};

use crate::class::{Queue, classify};
use crate::{Fault, Hazard, Section};

const LONGEST_STALL_WITHOUT_YIELD: u8 = 11;
const BARRIER_DISTANCE: u8 = 5;
const RESERVED_REGISTERS: u32 = 2;

pub(crate) fn check(section: &Section, hazards: &mut Vec<Hazard>) {
    let declared = register_budget(section);
    for (at, inst) in section.insts.iter().enumerate() {
        let mut report = |fault| hazards.push(Hazard { at, earlier: None, fault });
        let control = inst.control;
        let needed = shortest_stall(inst);
        if control.stall > LONGEST_STALL_WITHOUT_YIELD && !control.yields {
            report(Fault::StallNeedsYield);
        } else if control.stall < needed && !is_long_sleep(inst) {
            report(Fault::ShortStall { needed });
        }
        if inst.op == Op::BMOV
            && inst.src(0).file() == Some(File::Barrier)
            && control.read_scoreboard.is_some()
        {
            report(Fault::ReadScoreboardOnBarrier);
        }
        for &register in inst.defs().iter().chain(inst.uses()) {
            let is_counted = register.file() == File::General && !register.is_constant();
            if register.is_virtual() || (is_counted && register.number() + RESERVED_REGISTERS >= declared) {
                report(Fault::AboveCount { register, declared });
            }
        }
        for operand in
            inst.dsts().chain(inst.srcs()).filter(|operand| operand.regs.len() > 1 && !is_aligned(operand))
        {
            report(Fault::Misaligned { register: operand.regs[0] });
        }
        if inst.op == Op::BAR {
            hazards.extend(early_access(section, at));
        }
        if let Some(next) = section.insts.get(at + 1).filter(|_| control.stall == 1) {
            let set = [control.write_scoreboard, control.read_scoreboard].into_iter().flatten();
            let awaited =
                set.filter(|&scoreboard| scoreboard < 8 && next.control.wait >> scoreboard & 1 == 1);
            hazards.extend(awaited.map(|scoreboard| Hazard {
                at: at + 1,
                earlier: Some(at),
                fault: Fault::WaitTooSoon { scoreboard },
            }));
        }
    }
}

/// Arithmetic may follow a barrier at once, but an access to memory may not.
fn early_access(section: &Section, barrier: usize) -> Option<Hazard> {
    let mut distance = 0;
    for (at, inst) in section.insts.iter().enumerate().skip(barrier) {
        if distance >= BARRIER_DISTANCE || is_long_sleep(inst) {
            break;
        } else if at > barrier
            && matches!(classify(inst, section.target).1, Some(Queue::Shared | Queue::Global))
        {
            let fault = Fault::TooSoonAfterBarrier { distance, needed: BARRIER_DISTANCE };
            return Some(Hazard { at, earlier: Some(barrier), fault });
        }
        distance += inst.control.stall.max(1);
    }
    None
}

/// `USETMAXREG` may raise a warp's share above what the kernel declares.
fn register_budget(section: &Section) -> u32 {
    let requests =
        section.insts.iter().filter(|inst| inst.op == Op::USETMAXREG).filter_map(|inst| inst.src(0).imm());
    requests.fold(section.registers, u32::max)
}

/// A stall of 0 with the yield flag lasts longer than any other.
pub(crate) fn is_long_sleep(inst: &Inst) -> bool {
    inst.control.stall == 0 && inst.control.yields
}

/// With less, the next instruction issues before this one has taken effect.
fn shortest_stall(inst: &Inst) -> u8 {
    match inst.op {
        Op::CALL if inst.guard().is_some() => 1,
        Op::BRA | Op::BRX | Op::CALL | Op::RET | Op::EXIT | Op::BSYNC | Op::MEMBAR => 5,
        Op::DEPBAR => 4,
        _ => 1,
    }
}

fn is_aligned(operand: &OperandRef) -> bool {
    let first = operand.regs[0];
    let is_run = operand
        .regs
        .iter()
        .zip(first.number()..)
        .all(|(each, number)| each.file() == first.file() && each.number() == number);
    operand.kind != Kind::Reg
        || (is_run && first.number().is_multiple_of(operand.regs.len().next_power_of_two().min(4) as u32))
}
