//! Which of ptxas's distances vouches for one of ours, and the few things that are accepted without precedent.

use hazards::{Class, Class::*, Dependence, Pairing};
use sass::{Mod, Op};

use super::Trait;

/// Orders classes by when their results arrive; classes of one rank are not compared.
fn arrival(class: Class) -> u8 {
    match class {
        UniformMove => 0,
        Alu | Fma | UniformAlu => 1,
        Wide | WideLow | Half | HalfCompare | Clock => 2,
        HalfMma | Fp64 | ToUniform => 3,
        Mma4 | Mma8 | Mma16 => 4,
        _ => 5,
    }
}

/// Whether `ours` is safe at any distance at which `theirs` is.
pub fn implies(theirs: Pairing, ours: Pairing) -> bool {
    if (theirs.dependence, theirs.file, theirs.earlier) != (ours.dependence, ours.file, ours.earlier) {
        return false;
    }
    theirs.later == ours.later
        || match ours.dependence {
            // No other unit with a scoreboard needs its operands earlier than the memory unit does.
            Dependence::ReadAfterWrite => {
                theirs.later == Memory && matches!(ours.later, Xu | Service | ToUniform)
            }
            // A write that arrives later still is no danger either.
            _ => arrival(theirs.later) < arrival(ours.later),
        }
}

/// A write one cycle after a read cannot overtake it: no result arrives within the cycles that reading takes.
/// ptxas leaves more only where both instructions need the same half-rate unit, which the hardware waits for anyway.
pub fn is_safe_at_once(pairing: Pairing) -> bool {
    let is_plain = |class| {
        matches!(class, Alu | Fma | Wide | WideLow | WideAddendLow | WideAddendHigh | Half | HalfCompare)
    };
    pairing.dependence == Dependence::WriteAfterRead
        && ((is_plain(pairing.earlier) && is_plain(pairing.later))
            || (pairing.earlier, pairing.later) == (UniformAlu, UniformAlu))
}

/// Of two ways to say one thing ptxas uses only one: it puts a sign on the other factor of a product, and writes
/// the opposite comparison. Both ways use fields that it does fill, and that the GPU tests cover on sm_90.
pub(super) fn is_mirror_image(op: Op, each: &Trait) -> bool {
    match (op, each) {
        (
            Op::FMUL | Op::DMUL | Op::HMUL2 | Op::FFMA | Op::DFMA | Op::HFMA2,
            Trait::Flag(0 | 1, "NEG" | "ABS"),
        ) => true,
        (Op::FSETP | Op::FSET | Op::DSETP | Op::HSETP2 | Op::HSET2, Trait::Modifier(modifier)) => {
            (Mod::LT..=Mod::GEU).contains(modifier)
        }
        _ => false,
    }
}
