//! How many general registers are in use after each instruction of finished code.

use sass::{Code, Inst, Kind, Op, Reg, RegMask};
use sass_encoders::INSTRUCTION_BYTES;

fn general(regs: &[Reg]) -> RegMask {
    RegMask::general(regs.iter().copied().filter(|&reg| reg != Reg::SP))
}

fn successors(code: &Code, place: usize) -> Vec<usize> {
    let inst: &Inst = &code.insts[place];
    let is_conditional = inst.guard().is_some() || inst.op == Op::BRA && inst.src_count() > 1;
    let falls_through = is_conditional || !matches!(inst.op, Op::BRA | Op::BRX | Op::EXIT | Op::RET);
    let offsets = match (inst.op, inst.src(0).kind) {
        (Op::BRA, Kind::Code(offset)) => vec![offset],
        (Op::BRX, _) => code.jump_tables.concat(),
        _ => Vec::new(),
    };
    let targets = offsets.into_iter().map(|offset| (u64::from(offset) / INSTRUCTION_BYTES as u64) as usize);
    targets.chain(falls_through.then_some(place + 1)).filter(|&next| next < code.insts.len()).collect()
}

/// A register counts from a write to the last read that the write can reach. Arguments are not seen.
pub(super) fn registers_in_use(code: &Code) -> Vec<u32> {
    let count = code.insts.len();
    let successors: Vec<_> = (0..count).map(|place| successors(code, place)).collect();
    let (mut needed_before, mut needed_after) = (vec![RegMask::EMPTY; count], vec![RegMask::EMPTY; count]);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (place, inst) in code.insts.iter().enumerate().rev() {
            needed_after[place] =
                successors[place].iter().fold(RegMask::EMPTY, |all, &next| all | needed_before[next]);
            let overwritten = if inst.guard().is_none() { general(inst.defs()) } else { RegMask::EMPTY };
            let needed = (needed_after[place] - overwritten) | general(inst.uses());
            changed |= std::mem::replace(&mut needed_before[place], needed) != needed;
        }
    }
    // A guarded write makes its register look needed all the way back, though nothing is in it yet.
    let mut held_before = vec![RegMask::EMPTY; count];
    let held_after = |place: usize, before: RegMask| {
        let inst = &code.insts[place];
        (before | general(inst.uses())) & needed_after[place] | general(inst.defs())
    };
    changed = true;
    while std::mem::take(&mut changed) {
        for place in 0..count {
            let held = held_after(place, held_before[place]);
            for &next in &successors[place] {
                changed |= next <= place && !(held - held_before[next]).is_empty();
                held_before[next] |= held;
            }
        }
    }
    (0..count).map(|place| held_after(place, held_before[place]).count()).collect()
}
