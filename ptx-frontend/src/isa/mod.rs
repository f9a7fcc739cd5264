//! The instruction set: which modifiers each instruction takes, and on which targets.
//!
//! A mnemonic is checked against the rows once for each distinct spelling, and becomes a [`Form`].
//!
//! A row's pattern is its opcode, then groups of alternatives: `a|b` is required, `?a|b` optional, and `@name`
//! stands for a class of alternatives. `a/90` needs sm_90, and `a/90/81` PTX ISA 8.1 as well. Modifiers may
//! be written in any order, except that types, layouts and state spaces each keep theirs.

mod combinations;
mod core_rows;
mod form;
mod intrinsic_rows;
mod matching;
pub(crate) mod special;
mod types;

pub(crate) use form::Form;
pub(crate) use matching::resolve;
pub(crate) use types::Type;

/// What the header of the text declares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dialect {
    /// Ten times the major number, plus the minor.
    pub isa: u32,
    pub sm: u32,
    pub arch_specific: bool,
    pub allow_private: bool,
}

/// Stands for sm_90a where a row names its oldest target.
const SM_90A: u32 = 91;

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pattern: &'static str,
    pub action: Action,
    sm: u32,
    isa: u32,
}

const fn row(pattern: &'static str, action: Action) -> Row {
    Row { pattern, action, sm: 0, isa: 0 }
}

impl Row {
    const fn since(self, sm: u32, isa: u32) -> Row {
        Row { sm, isa, ..self }
    }
}

/// How an instruction is lowered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Add,
    Sub,
    /// `add.cc`, `addc`, `sub.cc`, `subc`, `mad.cc` and `madc`.
    Carry,
    Mul,
    Mad,
    Mul24,
    Sad,
    Div,
    Rem,
    Abs,
    Neg,
    Min,
    Max,
    Dot,
    Logic(ir::Op),
    Not,
    Cnot,
    Lop3,
    Shl,
    Shr,
    Funnel,
    Popc,
    Clz,
    Bfind,
    Fns,
    Brev,
    Bfe,
    Bfi,
    Bmsk,
    Szext,
    Prmt,
    Float(ir::FloatOp),
    FloatSub,
    Copysign,
    Testp,
    Setp,
    Set,
    Selp,
    Slct,
    Mov,
    Cvt,
    Cvta,
    Isspacep,
    Load,
    Store,
    Atomic,
    Multimem,
    ReplaceInTensorMap,
    PublishTensorMap,
    Istypep,
    Fence,
    Barrier,
    WarpSync,
    Shuffle,
    Vote,
    Match,
    Redux,
    ActiveMask,
    Video,
    VideoMad,
    VideoSimd(u32),
    Branch,
    Switch,
    Call,
    Return,
    Exit,
    Trap,
    /// `mbarrier.test_wait` and `try_wait` that may also ask for a report; else as [`Action::Intrinsic`].
    ReportingWait(&'static str),
    /// The operands, in the notation of `lower::intrinsic`, and the effects.
    Intrinsic(&'static str, ir::Effects),
}

fn class(name: &str) -> &'static str {
    match name {
        "int" => "s32|u32|s64|u64|s16|u16",
        "int32+" => "s32|u32|s64|u64",
        "anyint" => "s32|u32|s64|u64|s16|u16|s8|u8",
        "word" => "s32|u32",
        "bits" => "b32|b64|b16",
        "scalar" => "b32|u32|s32|f32|b64|u64|s64|f64|b16|u16|s16",
        "data" => "b32|u32|s32|f32|b64|u64|s64|f64|b16|u16|s16|b8|u8|s8|b128/70/83",
        "half" => "f16/53|f16x2/53",
        "atomic_float" => "f16/70/63|f16x2/60/62|bf16/90|bf16x2/90|f32/90/94",
        "bhalf" => "bf16|bf16x2",
        "fp8" => "e4m3|e5m2",
        "fp8x2" => "e4m3x2|e5m2x2",
        "round" => "rn|rz|rm|rp",
        "whole" => "rni|rzi|rmi|rpi",
        "equality" => "eq|ne",
        "order" => "eq|ne|lt|le|gt|ge",
        "magnitude" => "lo|ls|hi|hs",
        "fcompare" => "eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan",
        "logic" => "and|or|xor",
        "scope" => "cta/60|gpu/60|sys/60|cluster/90",
        "cta" => "shared|shared::cta",
        "shared" => "shared|shared::cta/0/78|shared::cluster/90",
        "vector" => "v2|v4|v8",
        "l1" => {
            "L1::evict_normal/70/74|L1::evict_unchanged/70/74|L1::evict_first/70/74|L1::evict_last/70/74|\
             L1::no_allocate/70/74"
        }
        "l2" => "L2::evict_normal|L2::evict_unchanged|L2::evict_first|L2::evict_last",
        "prefetch" => "L2::64B/75/74|L2::128B/75/74|L2::256B/80/74",
        "hint" => "L2::cache_hint/80/74",
        "atomic" => "@releasing|acquire/70/60|acq_rel/70/60",
        "releasing" => "relaxed/70/60|release/70/60",
        "arriving" => "release/80/80|relaxed/90/86",
        "waiting" => "acquire/80/80|relaxed/90/86",
        "nearby" => "cta|cluster/90/80",
        "bulk_order" => "weak/90/93|relaxed/90/93",
        "multicast" => "multicast::cluster|multicast::cluster::16b/90/94",
        "barrier_layout" => "layout::v0/90/93|layout::v1/90/93",
        "layout" => "row|col",
        "dimension" => "1d|2d|3d|4d|5d",
        "reduction" => "add|min|max|inc|dec|and|or|xor",
        "texture" => "1d|2d|3d|a1d|a2d|cube|acube|2dms|a2dms",
        "surface" => "1d|2d|3d|a1d|a2d",
        "clamp" => "trap|clamp|zero",
        "sparse" => "sp|sp::ordered_metadata/80/85",
        "wmma" => "m16n16k16|m8n32k16|m32n8k16",
        _ => "",
    }
}
