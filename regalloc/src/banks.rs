//! Which sources would slow an instruction down by being in the same bank.
//!
//! Even registers are one bank and odd ones the other, and each gives one operand a cycle. A source
//! that the previous instruction read in the same position comes from the reuse cache instead.

use sass::{Family, File, Inst, Op, Reg};
use smallvec::SmallVec;

use crate::operands::is_value;

fn reads_single_words(op: Op) -> bool {
    use Op::*;
    matches!(op, IMAD | IADD3 | LOP3 | SHF | PRMT | LEA | IDP | SEL | IMNMX | VIMNMX | ISETP)
        || matches!(op, FSEL | FMNMX | FSETP | F2FP)
        || op.is(Family::HALF_ARITHMETIC)
}

/// How many leading sources `inst` could find in the cache that `previous` filled. A warp that has to wait for a
/// result loses the cache.
fn cached_sources(previous: &Inst, inst: &Inst) -> usize {
    let is_register = |inst: &Inst, position: usize| inst.src(position).file() == Some(File::General);
    let waits = previous.defs().iter().any(|def| is_value(*def) && inst.uses().contains(def));
    match previous.op == inst.op && (0..3).all(|at| is_register(previous, at) == is_register(inst, at)) {
        _ if waits || previous.guard().is_some() || inst.guard().is_some() => 0,
        true => 3,
        false => 1,
    }
}

/// Calls `visit` with each such pair and its cost in quarters of a cycle.
pub fn conflicts(insts: &[Inst], mut visit: impl FnMut(Reg, Reg, u32)) {
    let (mut cached, mut squared) = ([None; 3], None);
    for (at, inst) in insts.iter().enumerate() {
        let issues_every_cycle = inst.op.is(Family::SINGLE_ARITHMETIC);
        if !issues_every_cycle && !reads_single_words(inst.op) {
            cached = [None; 3];
            continue;
        }
        let kept = at.checked_sub(1).map_or(0, |before| cached_sources(&insts[before], inst));
        let mut read: SmallVec<[Reg; 3]> = SmallVec::new();
        for (position, cached) in cached.iter_mut().enumerate() {
            let source = inst.src(position).reg().filter(|&reg| is_value(reg) && reg.file() == File::General);
            if std::mem::replace(cached, source) != source || position >= kept {
                read.extend(source.filter(|source| !read.contains(source)));
            }
        }
        // A square reads its bank twice, so squares should take turns.
        if issues_every_cycle
            && let Some(factor) = cached[0].filter(|_| cached[0] == cached[1])
            && let Some(earlier) = squared.replace(factor).filter(|&earlier| earlier != factor)
        {
            visit(earlier, factor, 4);
        }
        // The cache is lost whenever another warp issues, and two sources can always do without it.
        if let [Some(first), Some(second), None] | [Some(first), None, Some(second)] = cached
            && issues_every_cycle
            && read.len() < 2
            && first != second
        {
            visit(first, second, 1);
        }
        match read[..] {
            [first, second] if issues_every_cycle => visit(first, second, 4),
            [first, second] => visit(first, second, 1),
            [first, second, third] => [(first, second), (first, third), (second, third)]
                .into_iter()
                .for_each(|pair| visit(pair.0, pair.1, 2)),
            _ => {}
        }
    }
}
