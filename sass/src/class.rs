//! Groups of instructions that share their timing.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// Takes no time and is gone after allocation.
    Pseudo,
    Alu,
    /// An ALU operation that reads its predicates as early as a guard is read, and writes them late.
    Vote,
    /// `CS2R` and `LEPC`, which are done at dispatch.
    Dispatch,
    Float,
    /// 32-bit integer work in the multiplier.
    Multiply,
    /// `IMAD.WIDE` and `IMAD.HI`.
    Wide,
    Half,
    HalfCompare,
    /// `HADD2.F32`, whose operands and result take no short cut within the unit.
    HalfWiden,
    /// `HFMA2.MMA`, which runs beside the doubles.
    HalfMma,
    Double,
    /// `CLMAD`, a longer operation of the same unit.
    Carryless,
    /// Warp MMAs, by the cycles that a result takes.
    Mma14,
    Mma16,
    Mma24,
    Mma33,
    DoubleMma,
    /// A warpgroup MMA, whose results an explicit wait delivers.
    GroupMma,
    /// What opens a run of [`GroupMma`](Self::GroupMma), and what waits for one.
    GroupArrive,
    GroupWait,
    Uniform,
    /// `ULDC`, `UMOV`, `VOTEU` and `ELECT`.
    UniformMove,
    /// `R2UR`, where it has a fixed latency.
    ToUniform,
    /// Transcendentals, conversions and bit counts.
    Transcendental,
    ConstantLoad,
    /// Special registers, and other results that come from outside the arithmetic units.
    Special,
    Shuffle,
    Shared,
    Local,
    /// Global and generic accesses.
    Global,
    /// `LDGSTS`.
    AsyncCopy,
    /// Bulk copies, textures, barriers in memory and the like: nothing is assumed about their order.
    Remote,
    /// `LDGDEPBAR`.
    Commit,
    Barrier,
    /// Branches, and whatever else has neither a result nor a late read.
    Control,
}
