//! Marks the sources that the next instruction reads in the same position, so that it finds them in the
//! operand cache and leaves the register banks alone.

use sass::latency::Class;
use sass::{File, Flags, Inst, Op};

use crate::program::Program;
use crate::stalls::Gaps;

/// A warp that waits longer has usually lost the cache to another.
const MAX_GAP: u32 = 2;
const MAX_MMA_GAP: u32 = 8;

/// How many leading sources use the cache.
fn cached_sources(inst: &Inst) -> usize {
    match inst.op {
        Op::FFMA | Op::IMAD | Op::IDP | Op::IADD3 | Op::LOP3 | Op::SHF | Op::PRMT | Op::HFMA2 => 3,
        Op::FADD
        | Op::FMUL
        | Op::FMNMX
        | Op::FSEL
        | Op::FSETP
        | Op::ISETP
        | Op::SEL
        | Op::IMNMX
        | Op::VIMNMX => 2,
        Op::DFMA => 3,
        Op::DMUL | Op::DADD | Op::HMMA | Op::IMMA => 2,
        _ => 0,
    }
}

pub fn mark(program: &mut Program, gaps: &mut Gaps) {
    for span in &program.spans {
        for place in span.insts.start..span.insts.end.saturating_sub(1) {
            let class = program.classes[place];
            let [first, second] = &mut program.insts[place..place + 2] else { continue };
            let count = cached_sources(first).min(cached_sources(second));
            let gap = if class.is_mma() { MAX_MMA_GAP } else { MAX_GAP };
            let is_guarded = first.guard().is_some() || second.guard().is_some();
            if count == 0 || gaps.after[place] > gap || is_guarded || program.latencies.is_decoupled(class) {
                continue;
            }
            // Where a later source travels depends on the operation, and on which source is not a register.
            let in_registers =
                |inst: &Inst| inst.srcs().take(count).all(|src| src.file() == Some(File::General));
            let count = match first.op == second.op {
                true if in_registers(first) && in_registers(second) => count,
                false
                    if class.is_mma()
                        || class == Class::Double
                        || program.classes[place + 1] > Class::Multiply =>
                {
                    0
                }
                _ => 1,
            };
            for index in 0..count {
                let (ours, theirs) = (first.src(index), second.src(index));
                let is_shared =
                    ours.file() == Some(File::General) && theirs.reg().is_some() && ours.regs == theirs.regs;
                if is_shared && ours.regs.iter().all(|reg| !reg.is_constant() && !first.defs().contains(reg))
                {
                    first.src_flags_mut(index).insert(Flags::REUSE);
                    gaps.yields[place] = false;
                }
            }
        }
    }
}
