//! Which machine instructions are worth repeating to save a register, and how many registers to save.

use ir::ssa::{Goals, Recomputation, remove_dead_code};
use sass::occupancy::{HIDDEN_REGISTERS, step_ceiling};
use sass::{File, Op, Reg};

/// Registers left for the stack pointer, for tuples to be aligned, and for the scheduler to overlap loads.
const HEADROOM: u32 = HIDDEN_REGISTERS + 4;
/// Up to this many registers, no target loses a warp.
const FREE_REGISTERS: u32 = 32;
/// Up to this many, half of the warps remain, which a loop values less than its instructions.
const AFFORDABLE_REGISTERS: u32 = 64;

pub(crate) fn run(function: &mut sass::Function, register_limit: u32) {
    let weight = |reg: Reg| u32::from(reg.file() == File::General);
    // Predicates are scarcer than what they would save, and uniform registers may not last through a divergent path.
    let is_cheap = |inst: &sass::Inst| {
        matches!(inst.op, Op::MOV | Op::IADD3 | Op::LOP3 | Op::SHF | Op::LEA | Op::IMAD | Op::PRMT)
            && inst
                .uses()
                .iter()
                .all(|reg| reg.is_constant() || (reg.is_virtual() && reg.file() == File::General))
    };
    let target = function.target;
    let goals = |floor: u32| {
        let count = step_ceiling(target, floor + HEADROOM);
        let pressure = |count: u32| count.min(register_limit).saturating_sub(HEADROOM);
        Goals { outside_loops: pressure(count), inside_loops: pressure(count.max(AFFORDABLE_REGISTERS)) }
    };
    let idle = FREE_REGISTERS.min(register_limit).saturating_sub(HEADROOM);
    if let Some(plan) =
        Recomputation::plan(&function.body, function.virtuals.count(), idle, weight, is_cheap, goals)
    {
        plan.apply(&mut function.body, |reg| function.virtuals.fresh(reg.file()));
        remove_dead_code(&mut function.body, function.virtuals.count());
    }
}
