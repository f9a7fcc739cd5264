//! Which of ptxas's distances vouches for one of ours, and the few things that are accepted without precedent.

use hazards::{Class, Class::*, Dependence, Pair};
use sass::{File, Mod, Op, Target};

use super::Trait;

/// A kind of dependence between two classes of instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pairing {
    pub dependence: Dependence,
    pub file: File,
    pub earlier: Class,
    pub later: Class,
}

impl Pairing {
    /// None for a pair that a scoreboard alone keeps apart.
    pub fn of(pair: Pair) -> Option<Self> {
        let Pair { dependence, file, earlier, later, .. } = pair;
        pair.needs_distance.then_some(Self { dependence, file, earlier: earlier.class, later: later.class })
    }
}

/// Orders classes by when their results arrive; classes of one rank are not compared.
fn arrival(class: Class) -> u8 {
    match class {
        UniformMove => 0,
        Alu | Fma | UniformAlu => 1,
        Wide | WideLow | Half | HalfCompare | HalfWiden | Unpacked | Clock => 2,
        HalfMma | Fp64 | Carryless | ToUniform => 3,
        Mma4 | Mma8 | Mma16 => 4,
        _ => 5,
    }
}

fn is_decoupled(class: Class) -> bool {
    matches!(class, Xu | Memory | Service)
}

/// The pairings at whose distance `ours` is safe as well, itself among them.
pub fn stronger_than(ours: Pairing) -> impl Iterator<Item = Pairing> {
    let is_overwrite = ours.dependence == Dependence::WriteAfterRead;
    let vouches = move |later: Class| match ours.dependence {
        _ if later == ours.later => true,
        // No other unit with a scoreboard needs its operands earlier than the memory unit does.
        Dependence::ReadAfterWrite => match ours.later {
            Xu | Service | ToUniform => later == Memory,
            // The addend is needed after the factors.
            WideAddendLow | WideAddendHigh => later == Wide,
            // The MMAs start alike, and need their operands before FP64 does.
            Mma4 | Mma8 | Mma16 | Fp64 if ours.earlier == Clock => matches!(later, Mma4 | Mma8 | Mma16),
            // ptxas copies a wide product before the longer MMAs read it. None gets more room than the shortest.
            Mma8 | Mma16 | SlowMmaAddend => later == Mma4 && matches!(ours.earlier, Wide | WideLow),
            _ => false,
        },
        // A result that has a scoreboard may come at any time, and ptxas leaves such units more room.
        Dependence::WriteAfterWrite if is_decoupled(ours.later) && ours.file == File::General => {
            is_decoupled(later)
        }
        // A write that arrives later still is no danger either.
        _ => arrival(later) < arrival(ours.later),
    };
    // A short MMA has read its sources no later than a long one, and a uniform predicate is read with the
    // uniform registers.
    let longer =
        (is_overwrite && matches!(ours.earlier, Mma4 | Mma8)).then_some(Pairing { earlier: Mma16, ..ours });
    let wider = (is_overwrite && ours.file == File::UniformPredicate)
        .then_some(Pairing { file: File::Uniform, ..ours });
    // What a guard may read has arrived, so no later write can be overtaken by it.
    let arrived = (ours.dependence == Dependence::WriteAfterWrite && ours.file == File::Predicate)
        .then_some(Pairing { dependence: Dependence::ReadAfterWrite, later: Guard, ..ours });
    let with_others = move |base: Pairing| {
        Class::ALL.iter().filter(move |&&later| vouches(later)).map(move |&later| Pairing { later, ..base })
    };
    [ours].into_iter().chain(longer).chain(wider).flat_map(with_others).chain(arrived)
}

/// Whether a stall on the operation may be there to let it take effect, and not only for the rate of its unit.
pub fn stall_may_matter(op: Op) -> bool {
    let effects = op.info().effects;
    effects.contains(ir::Effects::ORDERED) && !effects.contains(ir::Effects::MAY_FAULT)
}

/// A write one cycle after a read cannot overtake it: no result arrives within the cycles that reading takes.
/// ptxas leaves more only where both instructions need the same half-rate unit, which the hardware waits for anyway.
pub fn is_safe_at_once(pairing: Pairing) -> bool {
    let is_plain = |class| (Alu..=HalfWiden).contains(&class);
    pairing.dependence == Dependence::WriteAfterRead
        && ((is_plain(pairing.earlier) && is_plain(pairing.later))
            || (pairing.earlier, pairing.later) == (UniformAlu, UniformAlu))
}

/// Of two ways to say one thing ptxas uses only one: it puts a sign on the other factor of a product, and writes
/// the opposite comparison. Both ways use fields that it does fill.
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

/// ptxas gives sm_90 no constant as an operand, but the chip takes them. The conformance suite runs each operand of
/// each form as a kernel parameter there.
pub(super) fn is_vouched_for_by_gpu(target: Target, each: &Trait) -> bool {
    target.sm() == 90 && matches!(each, Trait::Operands(kinds) if kinds.iter().any(|kind| kind.0 == 'C'))
}
