//! How each instruction, and each of its operands, is timed.

use sass::{Inst, Kind, Mod, Op, Target};

macro_rules! classes {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A group of instructions, or of operands, that the hardware times alike.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Class { $($(#[$doc])* $name),* }

        impl Class {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

classes! {
    Alu,
    Fma,
    /// `IMAD.WIDE` and `IMAD.HI`: the factors, and the high word of the result.
    Wide,
    /// The low word of the result of `IMAD.WIDE`.
    WideLow,
    /// The two words of the addend of `IMAD.WIDE` and `IMAD.HI`.
    WideAddendLow,
    WideAddendHigh,
    Half,
    HalfCompare,
    /// `HADD2.F32`.
    HalfWiden,
    /// `HFMA2.MMA`.
    HalfMma,
    Fp64,
    /// `CLMAD`.
    Carryless,
    /// The predicates that `R2P` writes.
    Unpacked,
    /// `CS2R`.
    Clock,
    /// Matrix products by their length; `Mma16` has twice the work of `Mma8`.
    Mma4,
    Mma8,
    Mma16,
    /// `DMMA`, which has a scoreboard on every target.
    SlowMma,
    SlowMmaAddend,
    WarpgroupMma,
    /// Transcendentals, conversions and bit counts.
    Xu,
    /// Loads, stores, atomics and shuffles.
    Memory,
    /// Every other instruction that has a scoreboard.
    Service,
    Control,
    /// A predicate that guards a vector instruction, or is read as early as one.
    Guard,
    UniformAlu,
    /// `UMOV`, `ULDC` and `VOTEU`.
    UniformMove,
    /// `R2UR`.
    ToUniform,
    /// A predicate that guards a uniform instruction.
    UniformGuard,
    /// The index of `ULDC`.
    ConstantIndex,
}

/// Instructions with a scoreboard go through one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Shared,
    Global,
    Texture,
    Constant,
    UniformSpecial,
    Reduction,
    Xu,
    Fp64,
    Mma,
    Warpgroup,
    /// Bulk and tensor copies, and the flush that ends a group of them.
    Bulk,
    /// Arrivals on barriers in memory, tests of them, and their invalidation.
    Arrival,
    /// Keeps no order, even with itself.
    Other,
}

impl Queue {
    pub const COUNT: usize = Queue::Other as usize + 1;

    /// Whether an instruction in `later` reads its sources after one in this queue has.
    pub fn reads_before(self, later: Queue) -> bool {
        let is_memory = |queue| matches!(queue, Queue::Shared | Queue::Global);
        (self == later && self != Queue::Other) || (is_memory(self) && is_memory(later))
    }

    /// Whether an instruction in `later` writes its results after one in this queue has.
    pub fn writes_before(self, later: Queue) -> bool {
        self == later && !matches!(self, Queue::Other | Queue::Global | Queue::Arrival)
    }
}

/// The class of the instruction, and its queue if its latency varies.
pub(crate) fn classify(inst: &Inst, target: Target) -> (Class, Option<Queue>) {
    use Op::*;
    let sm = target.sm();
    let fixed = match inst.op {
        IADD3 | LOP3 | SHF | PRMT | LEA | MOV | SEL | FSEL | ISETP | FSETP | FSET | IMNMX | FMNMX | IABS
        | SGXT | BMSK | PLOP3 | VOTE | F2FP | F2IP | I2FP | I2I | I2IP | VIMNMX | VIMNMX3 | VIADDMNMX
        | VHMNMX | VABSDIFF | VABSDIFF4 | P2R | R2P | LEPC | RPCMOV | ELECT => Class::Alu,
        FFMA | FADD | FMUL | IMAD | IDP | VIADD | FSWZADD => Class::Fma,
        IMAD_WIDE | IMAD_HI => Class::Wide,
        HFMA2 if inst.has(Mod::MMA) => Class::HalfMma,
        HFMA2 | HADD2 | HMUL2 if sm > 75 && inst.has(Mod::F32) => Class::HalfWiden,
        HFMA2 | HADD2 | HMUL2 => Class::Half,
        HSETP2 | HSET2 | HMNMX2 => {
            if sm == 75 {
                Class::Half
            } else {
                Class::HalfCompare
            }
        }
        CS2R => {
            if inst.defs().len() > 1 {
                Class::Clock
            } else {
                Class::Alu
            }
        }
        DADD | DMUL | DFMA | DSETP => return (Class::Fp64, (sm < 90).then_some(Queue::Fp64)),
        CLMAD => return (Class::Carryless, (sm < 90).then_some(Queue::Fp64)),
        HMMA | IMMA | QMMA | BMMA => return (matrix_class(inst), (sm == 75).then_some(Queue::Mma)),
        DMMA => return (Class::SlowMma, Some(Queue::Mma)),
        HGMMA | IGMMA | QGMMA | BGMMA => return (Class::WarpgroupMma, Some(Queue::Warpgroup)),
        UMOV | ULDC | VOTEU => Class::UniformMove,
        USEL | UPRMT | UIADD3 | UIMAD | UIMAD_WIDE | ULEA | ULOP3 | USHF | UISETP | USGXT | UBMSK | UPOPC
        | UFLO | UBREV | UPLOP3 | UP2UR | UR2UP => Class::UniformAlu,
        R2UR => return (Class::ToUniform, (sm < 90).then_some(Queue::Other)),
        BRA | BRX | CALL | RET | EXIT | BSSY | BSYNC | BREAK | WARPSYNC | ENDCOLLECTIVE | YIELD | NOP
        | BPT | DEPBAR | NANOSLEEP | WARPGROUP_ARRIVE | WARPGROUP_DEPBAR => Class::Control,
        MUFU | POPC | FLO | BREV | I2F | F2I | F2F | FRND | FCHK => {
            let is_double =
                inst.mods.iter().any(|modifier| matches!(modifier, Mod::F64 | Mod::S64 | Mod::U64));
            return (
                Class::Xu,
                Some(if is_double && !matches!(sm, 80 | 90) { Queue::Fp64 } else { Queue::Xu }),
            );
        }
        REDUX => return (Class::Xu, Some(Queue::Reduction)),
        op => {
            let queue = memory_queue(op);
            let is_memory = matches!(queue, Queue::Shared | Queue::Global) && !matches!(op, MATCH | BAR);
            return (if is_memory { Class::Memory } else { Class::Service }, Some(queue));
        }
    };
    (fixed, None)
}

fn memory_queue(op: Op) -> Queue {
    use Op::*;
    match op {
        LDS | STS | LDSM | STSM | ATOMS | SHFL | MOVM | MATCH | QSPC | BAR => Queue::Shared,
        LDG | STG | LD | ST | LDL | STL | ATOMG | ATOM | RED | LDGSTS | LDGDEPBAR | CCTL => Queue::Global,
        TEX | TLD | TLD4 | TXD | TXQ | SULD | SUST | SURED => Queue::Texture,
        UBLKCP | UBLKRED | UBLKPF | UTMALDG | UTMASTG | UTMAREDG | UTMAPF | UTMACMDFLUSH => Queue::Bulk,
        SYNCS_ARRIVE | SYNCS_PHASECHK | SYNCS_CCTL => Queue::Arrival,
        LDC => Queue::Constant,
        S2UR => Queue::UniformSpecial,
        _ => Queue::Other,
    }
}

/// Whether the operation is still reading its uniform sources after it has issued.
pub(crate) fn reads_uniforms_late(op: Op) -> bool {
    use Op::*;
    matches!(op, UBLKCP | UBLKRED | UBLKPF | UTMALDG | UTMASTG | UTMAREDG | UTMAPF | UTMACCTL | SYNCS_EXCH)
}

/// By the work that the shape and the type amount to.
fn matrix_class(inst: &Inst) -> Class {
    let is_wide = inst.op == Op::HMMA && inst.has(Mod::TF32) && inst.has(Mod::M16N8K8);
    let is_nibbles = inst.has(Mod::S4) || inst.has(Mod::U4);
    let shapes: (&[Mod], &[Mod]) = match inst.op {
        Op::HMMA if inst.has(Mod::SP) => {
            (&[], if inst.has(Mod::TF32) { &[Mod::M16N8K8] } else { &[Mod::M16N8K16] })
        }
        Op::HMMA if is_wide => (&[], &[]),
        Op::HMMA => (&[Mod::M8N8K4], &[Mod::M16N8K8, Mod::M16N8K4]),
        Op::IMMA if inst.has(Mod::SP) => (&[], if is_nibbles { &[Mod::M16N8K64] } else { &[Mod::M16N8K32] }),
        _ if inst.has(Mod::SP) => (&[], &[]),
        Op::BMMA => (&[Mod::M8N8K128], &[Mod::M16N8K128]),
        _ if is_nibbles => (&[Mod::M8N8K32], &[Mod::M16N8K32]),
        _ => (&[Mod::M8N8K16], &[Mod::M16N8K16]),
    };
    match [shapes.0, shapes.1].map(|group| group.iter().any(|&shape| inst.has(shape))) {
        [true, _] => Class::Mma4,
        [_, true] => Class::Mma8,
        _ => Class::Mma16,
    }
}

impl Class {
    pub(crate) fn is_uniform(self) -> bool {
        matches!(self, Class::UniformAlu | Class::UniformMove)
    }

    /// The class of the register at `word` among those that an instruction of this class writes.
    pub(crate) fn of_result(self, inst: &Inst, word: usize) -> Class {
        match inst.op {
            Op::IMAD_WIDE if word == 0 => Class::WideLow,
            Op::ELECT if inst.defs()[word].file().is_uniform() => Class::UniformMove,
            _ => self,
        }
    }

    /// The class of word `word` of source `position` of an instruction of this class.
    pub(crate) fn of_source(self, inst: &Inst, position: usize, word: usize) -> Class {
        match self {
            Class::Wide if position == 2 && word == 0 => Class::WideAddendLow,
            Class::Wide if position == 2 => Class::WideAddendHigh,
            Class::SlowMma if position == 2 => Class::SlowMmaAddend,
            Class::UniformMove if matches!(inst.src(position).kind, Kind::Const { .. }) => {
                Class::ConstantIndex
            }
            _ => self,
        }
    }
}
