//! Marks the sources that the next instruction reads in the same position, so that it finds them in the
//! operand cache and leaves the register banks alone.

use ir::settings::Scheduling;
use sass::latency::Class;
use sass::{File, Flags, Inst, Mod, Op, Reg};

use crate::gaps::Gaps;
use crate::precedent::{Port, Precedents};
use crate::program::Program;

/// How many leading sources use the cache.
fn cached_sources(inst: &Inst) -> usize {
    match inst.op {
        // It does not share the cache of the others, so an entry kept for it would outlive a write of the register.
        Op::HFMA2 if inst.has(Mod::MMA) => 0,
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

/// The instruction whose sources could come from the cache: the next one, or the one after an access to
/// memory or a uniform operation, which leave the cache alone.
fn next_reader(program: &Program, place: usize, end: usize) -> Option<usize> {
    let is_bystander = |class| {
        matches!(
            class,
            Class::Shared | Class::Global | Class::AsyncCopy | Class::Uniform | Class::UniformMove
        )
    };
    let next = place + 1 + usize::from(place + 1 < end && is_bystander(program.classes[place + 1]));
    (next < end).then_some(next)
}

/// How many leading sources both read through the same entries of the cache.
fn common_sources(first: &Inst, second: &Inst, classes: [Class; 2]) -> usize {
    let count = cached_sources(first).min(cached_sources(second));
    if count == 0 || first.guard().is_some() || second.guard().is_some() {
        return 0;
    }
    // Where a later source travels depends on the operation, and on which source is not a register.
    let is_register = |inst: &Inst, index: usize| inst.src(index).file() == Some(File::General);
    match first.op == second.op {
        true if (0..count).all(|index| is_register(first, index) == is_register(second, index)) => count,
        false if classes.iter().any(|&class| class > Class::Multiply) => 0,
        _ => 1,
    }
}

pub fn mark(program: &mut Program, gaps: &mut Gaps, precedents: Option<&Precedents>, settings: &Scheduling) {
    for span in 0..program.spans.len() {
        let places = program.spans[span].insts.clone();
        for place in places.clone() {
            let Some(next) = next_reader(program, place, places.end) else { continue };
            let class = program.classes[place];
            // A warp that waits longer has usually lost the cache to another.
            let longest = if class.is_mma() {
                settings.mma_reuse_gap
            } else {
                settings.reuse_gap * (next - place) as u32
            };
            let shares = || {
                program
                    .accesses
                    .operands(place)
                    .iter()
                    .any(|cell| program.accesses.operands(next).contains(cell))
            };
            if gaps.after[place..next].iter().sum::<u32>() > longest
                || program.latencies.is_decoupled(class)
                || !shares()
            {
                continue;
            }
            let (before, [second, ..]) = program.insts[place..].split_at_mut(next - place) else { continue };
            for index in 0..common_sources(&before[0], second, [class, program.classes[next]]) {
                let (ours, theirs) = (before[0].src(index), second.src(index));
                let is_shared =
                    ours.file() == Some(File::General) && theirs.reg().is_some() && ours.regs == theirs.regs;
                let survives =
                    |reg: &Reg| !reg.is_constant() && before.iter().all(|inst| !inst.defs().contains(reg));
                let is_proven =
                    |seen: &Precedents| seen.allow_reuse(place, next, Port::of_source(second, index, 0));
                if is_shared && ours.regs.iter().all(survives) && precedents.is_none_or(is_proven) {
                    before[0].src_flags_mut(index).insert(Flags::REUSE);
                    gaps.yields[place] = false;
                }
            }
        }
    }
}
