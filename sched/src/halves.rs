//! Gives a part of a dense run of half-precision arithmetic to the second unit that sm_80 and sm_90 have for it.

use sass::latency::{Class, Latencies, Pipe};
use sass::{File, Flags, Inst, Mod, Op, Operand, OperandRef, Reg, Target};

/// The second unit's results are slower, so the first one's queue may grow this long before it is used.
const PATIENCE: u32 = 3;

/// The same result from `HFMA2.MMA`, which has no selectors of halves.
fn in_second_unit(inst: &Inst, target: Target) -> Option<Inst> {
    let is_plain = |source: OperandRef<'_>| {
        source.file() == Some(File::General) && (source.flags - Flags::NEG).is_empty()
    };
    let is_known = |&it: &Mod| matches!(it, Mod::FTZ | Mod::SAT) || it == Mod::BF16_V2 && target.sm() >= 90;
    if !inst.srcs().all(is_plain) || !inst.mods.iter().all(is_known) {
        return None;
    }
    let mods = [Mod::MMA].into_iter().chain(inst.mods.iter().copied());
    let start = Inst::new(Op::HFMA2).with_mods(mods).with_dst(inst.dst(0)).with_src(inst.src(0)).at(inst.pos);
    let ones: u32 = if inst.has(Mod::BF16_V2) { 0x3f80_3f80 } else { 0x3c00_3c00 };
    let mut moved = match inst.op {
        Op::HADD2 => start.with_src(ones).with_src(inst.src(1)),
        Op::HMUL2 => start.with_src(inst.src(1)).with_src(Operand::from(Reg::RZ).toggled(Flags::NEG)),
        _ => start.with_src(inst.src(1)).with_src(inst.src(2)),
    };
    moved.set_guard(inst.guard());
    Some(moved)
}

pub fn share(insts: &mut [Inst], target: Target) {
    let latencies = Latencies::new(target);
    let is_half = |inst: &Inst| matches!(inst.op, Op::HADD2 | Op::HMUL2 | Op::HFMA2);
    // That unit's port also serves matrix products.
    let is_rival = |inst: &Inst| {
        let class = latencies.class(inst);
        class == Class::GroupMma || latencies.pipe(class).0 == Pipe::Tensor
    };
    if !matches!(target.sm(), 80 | 90) || !insts.iter().any(is_half) || insts.iter().any(is_rival) {
        return;
    }
    let (mut queued, mut previous) = (0u32, None);
    for inst in insts {
        let continues_chain = previous.is_some_and(|result| inst.uses().contains(&result));
        previous = inst.defs().first().copied();
        queued = queued.saturating_sub(1);
        let may_move = queued >= PATIENCE && !continues_chain && is_half(inst);
        if let Some(moved) = may_move.then(|| in_second_unit(inst, target)).flatten() {
            *inst = moved;
        } else if let (Pipe::Half | Pipe::Fma, busy) = latencies.pipe(latencies.class(inst)) {
            queued = (queued + busy).min(2 * PATIENCE);
        }
    }
}
