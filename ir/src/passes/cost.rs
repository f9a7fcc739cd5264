//! A rough count of the machine instructions that an instruction becomes.

use crate::{
    FloatFlags, FloatFormat, FloatOp, Function, Hardware, Inst, LARGE_BLOCKS, Op, Space, Type, Value, Values,
};

pub(super) fn cost(inst: &Inst, values: &Values) -> u32 {
    let is_wide = |value: &Value| values.ty(*value) == Type::B64;
    let words = 1 + u32::from(inst.args().iter().any(is_wide));
    match inst.op {
        Op::Copy | Op::Undefined | Op::Low | Op::High | Op::Pack | Op::Address(_) => 0,
        Op::Load(access) if access.space == Space::Param && inst.args()[0].is_constant() => 0,
        Op::Xor if values.ty(inst.args()[0]) == Type::Pred && inst.args()[1].is_constant() => 0,
        Op::Float(FloatOp::Neg | FloatOp::Abs, _) => 0,
        Op::Div(_) | Op::Rem(_) => 20 * words * words,
        Op::Mul | Op::MulHigh(_) => words * words,
        Op::Float(FloatOp::Div | FloatOp::Rcp | FloatOp::Sqrt, _) => 12 * words,
        Op::Float(FloatOp::Add | FloatOp::Mul | FloatOp::Fma | FloatOp::Min | FloatOp::Max, mode) => {
            1 + u32::from(mode.format == FloatFormat::F64)
        }
        Op::Float(_, mode) if mode.flags.contains(FloatFlags::FTZ) => 2,
        Op::Float(..) => 4,
        Op::Convert(_) | Op::Special(_) | Op::Intrinsic(..) => 2,
        Op::Call(_) => 20,
        Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::FloatCompare(..) => 1,
        _ => words,
    }
}

pub(super) fn total_cost(insts: &[Inst], values: &Values) -> u32 {
    insts.iter().map(|inst| cost(inst, values)).sum()
}

/// The general registers that a value takes.
pub(super) fn registers(values: &Values, value: Value) -> u32 {
    values.ty(value).bits() / 32
}

/// The most general registers that a thread can have.
pub(super) fn register_limit(function: &Function, hardware: &Hardware) -> u32 {
    let bounds = &function.bounds;
    let by_threads = bounds.required_threads.or(bounds.max_threads).map(|sizes| {
        let threads = sizes.iter().fold(1u32, |all, &size| all.saturating_mul(size.max(1)));
        registers_in_block(threads, hardware) / bounds.min_blocks_per_sm.unwrap_or(1).max(1)
    });
    let limits = [by_threads, bounds.max_registers].into_iter().flatten();
    limits.fold(hardware.max_registers, u32::min).max(hardware.min_registers)
}

/// The limit for a pass that lengthens lives, where `peak` registers are live so far. It rules out no large block
/// that a kernel without bounds could otherwise be launched with.
pub(super) fn limit_from(function: &Function, hardware: &Hardware) -> impl Fn(u32) -> u32 + use<> {
    let (stated, is_open) = (register_limit(function, hardware), function.bounds.leave_registers_open());
    let by_blocks = LARGE_BLOCKS.map(|threads| registers_in_block(threads, hardware));
    move |peak| by_blocks.into_iter().find(|&limit| is_open && peak <= limit).unwrap_or(stated)
}

fn registers_in_block(threads: u32, hardware: &Hardware) -> u32 {
    let warps = threads.min(hardware.max_block_threads).div_ceil(32);
    hardware.registers_per_lane / warps.div_ceil(hardware.partitions_per_sm)
}
