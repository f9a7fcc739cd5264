//! How an instruction reaches memory.

use crate::{Effects, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Generic,
    Global,
    Shared,
    /// `.shared::cluster`, which contains the block's own shared window.
    SharedCluster,
    Local,
    Const,
    /// A kernel's parameters; the first is at address 0.
    Param,
}

impl Space {
    /// Two accesses through one base, under different guards, keep their order if they are closer than this.
    ///
    /// PTX calls it a race when the lanes of a warp pass values through memory with no fence. But reductions of the form
    /// `if (t < 8) s[t] += s[t + 8]; if (t < 4) s[t] += s[t + 4];` are common, and work where the branches stay.
    pub fn neighbours_reach(self) -> u32 {
        const WARP_OF_VECTORS: u32 = 32 * 16;
        match self {
            Self::Local => 0,
            Self::Global => WARP_OF_VECTORS,
            _ => u32::MAX,
        }
    }

    pub fn address_type(self) -> Type {
        match self {
            Self::Generic | Self::Global => Type::B64,
            _ => Type::B32,
        }
    }

    pub fn reads(self) -> Effects {
        match self {
            Self::Generic => Effects::READS,
            Self::Global => Effects::READS_GLOBAL,
            Self::Shared | Self::SharedCluster => Effects::READS_SHARED,
            Self::Local => Effects::READS_LOCAL,
            Self::Const | Self::Param => Effects::empty(),
        }
    }

    pub fn writes(self) -> Effects {
        Effects::from_bits_truncate(self.reads().bits() << 3)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Weak,
    Volatile,
    Mmio,
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Cta,
    Cluster,
    Gpu,
    System,
}

/// PTX's cache operators, by their own names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CacheOp {
    Default,
    Ca,
    Cg,
    Cs,
    Lu,
    Cv,
    Wb,
    Wt,
}

/// The `.L1::` eviction priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Eviction {
    Normal,
    First,
    Last,
    Unchanged,
    NoAllocate,
}

/// An access of `size` bytes, aligned to that size, at the address operand plus `offset`.
///
/// The data is one `B32` if `size` is below 4, else any run of `B32` and `B64` values that fills it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// 1, 2, 4, 8 or 16.
    pub size: u8,
    /// A load of 1 or 2 bytes extends with the sign rather than with zeros.
    pub signed: bool,
    pub order: Order,
    /// Matters from [`Order::Relaxed`] on.
    pub scope: Scope,
    pub cache: CacheOp,
    pub eviction: Eviction,
    /// `ld.global.nc`: nothing writes this memory while the kernel runs.
    pub invariant: bool,
    /// `.L2::64B` and the like, in units of 64 bytes; 0 for none.
    pub prefetch: u8,
    /// The last argument is a `B64` cache policy.
    pub has_policy: bool,
    /// An atomic that many lanes of a warp are likely to run. If they name one address, one may act for all.
    pub aggregates: bool,
    pub offset: i32,
}

impl Access {
    pub fn plain(space: Space, size: u8, offset: i32) -> Self {
        Self {
            space,
            size,
            signed: false,
            order: Order::Weak,
            scope: Scope::Gpu,
            cache: CacheOp::Default,
            eviction: Eviction::Normal,
            invariant: false,
            prefetch: 0,
            has_policy: false,
            aggregates: false,
            offset,
        }
    }

    /// The effects that the access has whether it reads or writes.
    pub(crate) fn ordering_effects(&self) -> Effects {
        let faults = if self.space == Space::Param { Effects::empty() } else { Effects::MAY_FAULT };
        // These operators bypass the L1 cache, which old code relies on to see other blocks' writes.
        let uncached = matches!(self.cache, CacheOp::Cv | CacheOp::Cg | CacheOp::Wt) && !self.invariant;
        faults
            | match self.order {
                Order::Weak if !uncached => Effects::empty(),
                Order::Weak | Order::Volatile | Order::Mmio | Order::Relaxed => Effects::ORDERED,
                _ => Effects::FENCE,
            }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Add,
    Min(crate::Sign),
    Max(crate::Sign),
    Inc,
    Dec,
    And,
    Or,
    Xor,
    Exchange,
    /// The data is the expected value, then the new one.
    CompareSwap,
    /// On each element, if the access is wider than the format.
    FloatAdd(crate::FloatFormat),
    /// The `f32` addition that keeps subnormal numbers in global memory too.
    UnflushedAdd,
    FloatMin(crate::FloatFormat),
    FloatMax(crate::FloatFormat),
}

impl AtomicOp {
    /// Whether an access of `size` bytes is one of PTX's vector atomics, which reach only global memory.
    pub fn is_on_vector(self, size: u8) -> bool {
        use crate::FloatFormat::*;
        match self {
            Self::FloatAdd(F16 | Bf16) => size > 2,
            Self::FloatAdd(format) => size > 4 && format != F64,
            Self::UnflushedAdd => size > 4,
            Self::FloatMin(_) | Self::FloatMax(_) => true,
            _ => false,
        }
    }
}
