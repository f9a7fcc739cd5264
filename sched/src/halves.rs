//! Gives a part of a dense run of half-precision arithmetic to the second unit that some targets have for it.

use sass::latency::{Latencies, Pipe};
use sass::{Family, File, Flags, Inst, Mod, Op, Operand, OperandRef, Reg, Src, Target};

/// The same result from `HFMA2.MMA`, which has no selectors of halves.
fn in_second_unit(inst: &Inst, target: Target) -> Option<Inst> {
    let is_plain = |source: OperandRef<'_>| {
        source.file() == Some(File::General) && (source.flags - Flags::NEG).is_empty()
    };
    let is_known = |&it: &Mod| {
        matches!(it, Mod::FTZ | Mod::SAT) || it == Mod::BF16_V2 && target.second_half_unit_takes_bf16()
    };
    if !inst.srcs().all(is_plain) || !inst.mods.iter().all(is_known) {
        return None;
    }
    let mods = [Mod::MMA].into_iter().chain(inst.mods.iter().copied());
    let start = Inst::new(Op::HFMA2).with_mods(mods).with_dst(inst.dst(0)).with_src(inst.src(0)).at(inst.pos);
    let ones: u32 = if inst.has(Mod::BF16_V2) { 0x3f80_3f80 } else { 0x3c00_3c00 };
    let mut moved = match inst.op {
        Op::HADD2 => start.with_src(ones).with_src(inst.src(1)),
        Op::HMUL2 => start.with_src(inst.src(1)).with_src(Operand::from(Reg::RZ).toggled(Flags::NEG)),
        _ => start.with_src(inst.src(1)).with_src(inst.src(Src::C)),
    };
    moved.set_guard(inst.guard());
    Some(moved)
}

/// The second unit's results are slower, so the first one's queue may grow to `patience` before it is used.
pub fn share(insts: &mut [Inst], target: Target, patience: u32) {
    let latencies = Latencies::new(target);
    let is_half = |inst: &Inst| inst.op.is(Family::HALF_ARITHMETIC);
    // That unit's port also serves MMAs.
    let is_mma = |inst: &Inst| inst.op.is(Family::WARP_MMA | Family::WARPGROUP_MMA);
    if !target.has_second_half_unit() || !insts.iter().any(is_half) || insts.iter().any(is_mma) {
        return;
    }
    let (mut queued, mut previous) = (0u32, None);
    for inst in insts {
        let continues_chain = previous.is_some_and(|result| inst.uses().contains(&result));
        previous = inst.defs().first().copied();
        queued = queued.saturating_sub(1);
        let may_move = queued >= patience && !continues_chain && is_half(inst);
        if let Some(moved) = may_move.then(|| in_second_unit(inst, target)).flatten() {
            *inst = moved;
        } else if let (Pipe::Half | Pipe::Fma, busy) = latencies.pipe(latencies.class(inst)) {
            queued = (queued + busy).min(2 * patience);
        }
    }
}
