//! Groups of instructions that share their timing.

use crate::{File, Inst, Mod, Op, Target};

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
    /// Warp-wide matrix products, by the cycles that a result takes.
    Mma14,
    Mma16,
    Mma24,
    Mma33,
    DoubleMma,
    /// A warpgroup's matrix product, whose results an explicit wait delivers.
    GroupMma,
    /// What opens a run of [`GroupMma`](Self::GroupMma), and what waits for one.
    GroupArrive,
    GroupWait,
    Uniform,
    /// `ULDC`, `UMOV`, `VOTEU` and `ELECT`.
    UniformMove,
    /// `R2UR` on sm_90.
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

/// Instructions of one queue read their sources in the order of issue, so one may overwrite another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Global,
    Shared,
}

impl Class {
    #[inline]
    pub fn of(inst: &Inst, target: Target) -> Self {
        use Op::*;
        match inst.op {
            COPY | UNDEF => Self::Pseudo,
            MOV | SEL | PRMT | IADD3 | LEA | LOP3 | SHF | IABS | IMNMX | VIMNMX | VIMNMX3 | VIADDMNMX
            | VABSDIFF | VABSDIFF4 | ISETP | SGXT | BMSK | I2I | I2IP | PLOP3 | FMNMX | FSEL | FSET
            | FSETP | I2FP | F2FP | F2IP | VHMNMX => Self::Alu,
            VOTE | P2R | R2P => Self::Vote,
            CS2R | LEPC | RPCMOV => Self::Dispatch,
            FADD | FMUL | FFMA | FSWZADD => Self::Float,
            IMAD | IDP | VIADD => Self::Multiply,
            IMAD_WIDE | IMAD_HI => Self::Wide,
            HFMA2 if inst.has(Mod::MMA) => Self::HalfMma,
            HADD2 | HMUL2 | HFMA2 if inst.has(Mod::F32) => Self::HalfWiden,
            HADD2 | HMUL2 | HFMA2 => Self::Half,
            HMNMX2 | HSET2 | HSETP2 => Self::HalfCompare,
            DADD | DMUL | DFMA | DSETP => Self::Double,
            CLMAD => Self::Carryless,
            HMMA | IMMA | QMMA | BMMA => Self::of_mma(inst),
            DMMA => Self::DoubleMma,
            HGMMA | IGMMA | QGMMA | BGMMA => Self::GroupMma,
            WARPGROUP_ARRIVE => Self::GroupArrive,
            WARPGROUP_DEPBAR => Self::GroupWait,
            USEL | UPRMT | UIADD3 | UIMAD | UIMAD_WIDE | ULEA | ULOP3 | USHF | UISETP | USGXT | UBMSK
            | UPOPC | UFLO | UBREV | UPLOP3 | UP2UR | UR2UP => Self::Uniform,
            UMOV | ULDC | VOTEU | ELECT => Self::UniformMove,
            R2UR if target.sm() >= 90 => Self::ToUniform,
            POPC | FLO | BREV | FCHK | MUFU | F2F | F2I | I2F | FRND => Self::Transcendental,
            LDC => Self::ConstantLoad,
            // Clearing a barrier moves nothing.
            BMOV if inst.defs().iter().all(|def| def.is_constant()) => Self::Control,
            R2UR | S2R | S2UR | B2R | BMOV | MATCH | REDUX | QSPC | FENCE | USETMAXREG => Self::Special,
            SHFL | MOVM => Self::Shuffle,
            LDS | LDSM | STS | STSM | ATOMS => Self::Shared,
            LDL | STL => Self::Local,
            LDG | LD | STG | ST | ATOMG | ATOM | RED => Self::Global,
            CCTL if !inst.src(0).is_absent() => Self::Remote,
            CCTLL | LDGMC | ARRIVES | SYNCS_ARRIVE | SYNCS_PHASECHK | SYNCS_LD | SYNCS_EXCH | SYNCS_CCTL
            | STAS | REDAS | UBLKCP | UBLKRED | UBLKPF | UTMALDG | UTMASTG | UTMAREDG | UTMAPF | UTMACCTL
            | UTMACMDFLUSH | TEX | TLD | TLD4 | TXD | TXQ | SULD | SUST | SURED => Self::Remote,
            LDGSTS => Self::AsyncCopy,
            LDGDEPBAR => Self::Commit,
            BAR => Self::Barrier,
            INVOKE | CCTL | MEMBAR | ERRBAR | CGAERRBAR | DEPBAR | WARPSYNC | ENDCOLLECTIVE | BSSY
            | BSYNC | BREAK | YIELD | NANOSLEEP | BRA | BRX | BRXU | CALL | RET | EXIT | BPT | NOP
            | ACQBULK | PREEXIT | PMTRIG | UCGABAR_ARV | UCGABAR_WAIT => Self::Control,
        }
    }

    /// The size of the first factor tells the shape: each of its registers costs the same time.
    fn of_mma(inst: &Inst) -> Self {
        let sparse = !inst.src(4).is_absent();
        match (inst.op, inst.src(0).regs.len()) {
            _ if sparse || inst.src(0).reg().is_some_and(|reg| reg.is_constant()) => Self::Mma33,
            (Op::IMMA, 1) => Self::Mma14,
            (Op::HMMA, 2) if inst.has(Mod::TF32) || inst.has(Mod::BF16) => Self::Mma24,
            (Op::HMMA | Op::IMMA, 2) => Self::Mma16,
            (Op::HMMA | Op::IMMA, 4) => Self::Mma24,
            _ => Self::Mma33,
        }
    }

    #[inline]
    pub fn is_mma(self) -> bool {
        matches!(self, Self::Mma14 | Self::Mma16 | Self::Mma24 | Self::Mma33)
    }

    /// Whether no distance is long enough: scoreboards tell when it has read and when it has written.
    #[inline]
    pub fn is_decoupled(self, target: Target) -> bool {
        match self {
            Self::Double | Self::Carryless => target.sm() < 90,
            _ if self.is_mma() => target.sm() < 80,
            _ => self == Self::DoubleMma || self.is_queued(),
        }
    }

    /// Whether scoreboards alone protect its results, on every target.
    #[inline]
    pub(super) fn is_queued(self) -> bool {
        (Self::Transcendental..=Self::Commit).contains(&self)
    }

    /// Whether it needs a predicate operand as early as it needs its guard.
    pub(super) fn reads_early(self, file: File) -> bool {
        let in_step = matches!(
            self,
            Self::Alu | Self::Float | Self::Multiply | Self::Wide | Self::Half | Self::HalfCompare
        );
        !(in_step || self == Self::Pseudo || (self == Self::Uniform && file == File::UniformPredicate))
    }
}
