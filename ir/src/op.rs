//! The operations of the target-independent language.

use cranelift_entity::entity_impl;

use crate::{
    Access, AtomicOp, Conversion, Effects, FloatCond, FloatMode, FloatOp, FunctionId, IntrinsicId, Order,
    Scope, Sign, Signature, SlotId, Space, Symbol,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    Eq,
    Ne,
    Lt(Sign),
    Le(Sign),
    Gt(Sign),
    Ge(Sign),
}

impl Cond {
    pub fn negated(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt(sign) => Self::Ge(sign),
            Self::Le(sign) => Self::Gt(sign),
            Self::Gt(sign) => Self::Le(sign),
            Self::Ge(sign) => Self::Lt(sign),
        }
    }

    /// `None` for a test of equality.
    pub fn sign(self) -> Option<Sign> {
        match self {
            Self::Eq | Self::Ne => None,
            Self::Lt(sign) | Self::Le(sign) | Self::Gt(sign) | Self::Ge(sign) => Some(sign),
        }
    }

    pub fn with_sign(mut self, new: Sign) -> Self {
        if let Self::Lt(sign) | Self::Le(sign) | Self::Gt(sign) | Self::Ge(sign) = &mut self {
            *sign = new;
        }
        self
    }

    /// The condition that holds with the operands exchanged.
    pub fn swapped(self) -> Self {
        match self {
            Self::Eq | Self::Ne => self,
            Self::Lt(sign) => Self::Gt(sign),
            Self::Le(sign) => Self::Ge(sign),
            Self::Gt(sign) => Self::Lt(sign),
            Self::Ge(sign) => Self::Le(sign),
        }
    }
}

/// Integer operations work on `B32` and on `B64` unless they say otherwise, and wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Copy,
    /// Some value: a register that was never written.
    Undefined,

    Add,
    /// Negation is `Sub` from 0.
    Sub,
    Mul,
    MulHigh(Sign),
    /// `B32` times `B32` gives `B64`.
    MulWide(Sign),
    Div(Sign),
    Rem(Sign),
    Min(Sign),
    Max(Sign),
    Abs,
    /// `(a, b, carry) -> (sum, carry)`, the carries being predicates. PTX's borrow chains add the
    /// complement of `b`, and start with the carry set.
    AddCarry,
    /// `(a, b, addend)`: `dp4a`. `B32` only.
    Dot4(Sign, Sign),
    /// `(a, b, addend)`: `dp2a`. `B32` only.
    Dot2 {
        a: Sign,
        b: Sign,
        high: bool,
    },
    /// `Add`, `Min` and `Max` of each 16-bit half. `B32` only, and only for a target that has them.
    AddHalves,
    MinHalves(Sign),
    MaxHalves(Sign),
    /// `(a, b, addend)`: the absolute difference of each byte or, if it `sums`, the total of them and `addend`.
    ByteDifferences {
        sign: Sign,
        sums: bool,
    },

    /// The three logic operations also take predicates. Complement is `Xor` with all ones.
    And,
    Or,
    Xor,
    /// `lop3` with this table. `B32` only.
    Logic3(u8),
    /// The amount of any shift is an unsigned `B32`; one above the width acts as the width.
    Shl,
    Shr(Sign),
    /// `(low, high, amount)`: `shf`. `B32` only.
    Funnel {
        left: bool,
        wrap: bool,
    },
    /// `(a, b, selector)`: `prmt` in its default mode. `B32` only.
    Permute,
    /// `(value, start, length)`: `bfe`.
    ExtractBits(Sign),
    /// `(field, base, start, length)`: `bfi`.
    InsertBits,
    /// Gives `B32`.
    PopCount,
    /// `bfind`: gives `B32`. `clz` is the width minus 1 minus this.
    FindHighBit(Sign),
    /// `bfind.shiftamt`: 31 minus that bit, or all ones if there is none. `B32` only.
    ShiftToTop(Sign),
    ReverseBits,
    /// Sign-extends a `B32` from its low 8 or 16 bits. Zero extension is an `And`.
    SignExtend(u8),
    /// `B32` to `B64`.
    Widen(Sign),
    /// The halves of a `B64`.
    Low,
    High,
    /// `(low, high) -> B64`.
    Pack,

    Compare(Cond),
    /// `(predicate, if_true, if_false)`, of any type.
    Select,

    Float(FloatOp, FloatMode),
    /// Gives one predicate; for a pair format, two, the low element's first.
    FloatCompare(FloatCond, FloatMode),
    Convert(Conversion),

    /// A variable's address in its own space, or a function pointer.
    Address(Symbol),
    /// A stack slot's address in the local space.
    SlotAddress(SlotId),
    ToGeneric(Space),
    FromGeneric(Space),
    IsSpace(Space),
    /// `(address) -> data`.
    Load(Access),
    /// `(address, data...)`.
    Store(Access),
    /// `(address, data...) -> old data`; `red` has no results.
    Atomic(AtomicOp, Access),
    Fence(Order, Scope),

    Special(Special),
    /// `(id, [thread count], [predicate to reduce])`.
    Barrier {
        op: BarrierOp,
        aligned: bool,
        counted: bool,
    },
    /// `(mask)`: `bar.warp.sync`.
    WarpSync,
    /// `(value, lane, clamp, mask) -> (value, in range)`.
    Shuffle(ShuffleMode),
    /// `(predicate, mask)`.
    Vote(VoteMode),
    /// `(value, mask) -> lanes`, and for `all` a predicate as well.
    Match {
        all: bool,
    },
    /// `(value, mask)`: `redux.sync`.
    Reduce(ReduceOp),
    ActiveMask,
    /// `(value) -> lanes`: the active lanes that hold the same value. It waits for none.
    Peers,

    /// Arguments and results follow [`Param::value_types`](crate::Param::value_types). An indirect
    /// call has the function pointer as its first argument.
    Call(CallSiteId),
    /// Any other instruction. Its effects are repeated here so that passes need no side table.
    Intrinsic(IntrinsicId, Effects),
}

impl Op {
    /// How a load, a store or an atomic operation reaches memory.
    #[inline]
    pub fn access(mut self) -> Option<Access> {
        self.access_mut().copied()
    }

    #[inline]
    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Self::Load(access) | Self::Store(access) | Self::Atomic(_, access) => Some(access),
            _ => None,
        }
    }

    #[inline]
    pub fn effects(&self) -> Effects {
        match self {
            Self::Load(access) if access.invariant => access.ordering_effects(),
            Self::Load(access) => access.space.reads() | access.ordering_effects(),
            Self::Store(access) => access.space.writes() | access.ordering_effects(),
            Self::Atomic(_, access) => {
                access.space.reads() | access.space.writes() | access.ordering_effects() | Effects::ORDERED
            }
            Self::Fence(..) => Effects::FENCE,
            Self::Special(special) if special.is_volatile() => Effects::ORDERED,
            Self::Barrier { .. } | Self::WarpSync | Self::Call(_) => Effects::FENCE | Effects::CONVERGENT,
            Self::Shuffle(_) | Self::Vote(_) | Self::Match { .. } | Self::Reduce(_) => {
                Effects::CONVERGENT | Effects::AWAITED
            }
            Self::ActiveMask | Self::Peers => Effects::CONVERGENT,
            Self::Intrinsic(_, effects) => *effects,
            _ => Effects::empty(),
        }
    }
}

/// PTX's special registers. A number is the axis, or the register's own number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    Tid(u8),
    Ntid(u8),
    Ctaid(u8),
    Nctaid(u8),
    LaneId,
    WarpId,
    NWarpId,
    SmId,
    NSmId,
    /// `B64`.
    GridId,
    LaneMaskEq,
    LaneMaskLt,
    LaneMaskLe,
    LaneMaskGt,
    LaneMaskGe,
    Clock,
    ClockHigh,
    /// `B64`.
    Clock64,
    /// `B64`.
    GlobalTimer,
    /// `B64`.
    PerformanceCounter(u8),
    EnvReg(u8),
    DynamicSharedSize,
    TotalSharedSize,
    AggregateSharedSize,
    /// Addresses in the part of shared memory that the driver reserves: its start and that of its first region,
    /// the start of its second region, the end of what is in use, and its end.
    ReservedSharedStart,
    ReservedSharedSecond,
    ReservedSharedUsed,
    ReservedSharedEnd,
    /// `B64`.
    CurrentGraph,
    /// `Pred`.
    IsExplicitCluster,
    ClusterId(u8),
    NClusterId(u8),
    ClusterCtaid(u8),
    ClusterNctaid(u8),
    ClusterCtaRank,
    ClusterNctaRank,
}

impl Special {
    pub fn is_in_reserved_shared(self) -> bool {
        use Special::*;
        matches!(self, ReservedSharedStart | ReservedSharedSecond | ReservedSharedUsed | ReservedSharedEnd)
    }

    /// Whether two reads by one thread can differ.
    pub fn is_volatile(self) -> bool {
        use Special::*;
        matches!(self, Clock | ClockHigh | Clock64 | GlobalTimer | PerformanceCounter(_) | WarpId | SmId)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierOp {
    Sync,
    Arrive,
    PopCount,
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShuffleMode {
    Index,
    Up,
    Down,
    Butterfly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VoteMode {
    All,
    Any,
    Uniform,
    Ballot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    /// The sign only names the function in which ptxas's lanes wait.
    Add(Sign),
    Min(Sign),
    Max(Sign),
    And,
    Or,
    Xor,
}

impl ReduceOp {
    /// The value that changes no other.
    pub fn identity(self) -> u32 {
        match self {
            Self::Add(_) | Self::Max(Sign::Unsigned) | Self::Or | Self::Xor => 0,
            Self::Min(Sign::Unsigned) | Self::And => u32::MAX,
            Self::Min(Sign::Signed) => i32::MAX as u32,
            Self::Max(Sign::Signed) => i32::MIN as u32,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallSiteId(u32);
entity_impl!(CallSiteId, "call");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    Direct(FunctionId),
    Indirect,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    pub callee: Callee,
    pub signature: Signature,
    /// The callee is a routine of ours behind a fast path. It never yields, and leaves the uniform registers and
    /// the high barriers alone. A cold block says nothing of the kind, since others get merged into it.
    pub is_slow_path: bool,
}

impl CallSite {
    pub fn new(callee: Callee, signature: Signature) -> Self {
        Self { callee, signature, is_slow_path: false }
    }
}
