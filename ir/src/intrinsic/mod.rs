//! The instructions that only instruction selection needs to understand.
//!
//! The PTX name of one is decoded once, into an [`IntrinsicOp`], and from then on is only printed.

mod asynchronous;
mod matrix;
mod modifiers;
mod texture;

use cranelift_entity::entity_impl;
use smallvec::SmallVec;

use crate::{FloatFormat, Space, Value};
pub use asynchronous::{
    Arrival, AsyncCopy, BulkCopy, CopyGroup, Fence, Mbarrier, MbarrierLayout, PhaseTest, TensorMode,
};
pub use matrix::{Element, Fragment, FragmentTransfer, Mma, Shape, Wgmma};
use modifiers::Modifiers;
pub use modifiers::{DataType, PackedType, Priority, Reduction};
pub use texture::{Channel, Fetch, Geometry, Lod, OutOfRange, Surface, SurfaceOp, Texture};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IntrinsicId(u32);
entity_impl!(IntrinsicId, "intrinsic");

/// A checked PTX instruction.
///
/// Results and arguments are its operands in written order, vectors flattened. An address is one value
/// of its space's type, with the displacement added. An operand that is read and written (a `wgmma`
/// accumulator) is among the results and, in its written place, among the arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Intrinsic {
    pub op: IntrinsicOp,
    /// `.aligned` is written: all lanes of the warp reach this very instruction.
    pub aligned: bool,
    /// The opcode and its modifiers as written, such as `cp.async.cg.shared.global`.
    pub name: String,
    /// How many values each written destination has; 0 for the sink `_`.
    pub result_groups: Vec<u8>,
    /// How many values each written source has.
    pub arg_groups: Vec<u8>,
}

impl Intrinsic {
    /// `None` unless the opcode is known and takes every one of the modifiers.
    pub fn decode(name: String, result_groups: Vec<u8>, arg_groups: Vec<u8>) -> Option<Self> {
        let (opcode, mut modifiers) = Modifiers::of(&name);
        let aligned = modifiers.take("aligned");
        let op = IntrinsicOp::decode(opcode, &mut modifiers).filter(|_| modifiers.is_empty())?;
        drop(modifiers);
        Some(Self { op, aligned, name, result_groups, arg_groups })
    }

    /// The arguments of an instruction, by the source operand that they were written in.
    pub fn group<'a>(&self, mut args: &'a [Value]) -> SmallVec<[&'a [Value]; 10]> {
        self.arg_groups.iter().filter_map(|&count| args.split_off(..usize::from(count))).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntrinsicOp {
    Mma(Mma),
    WmmaMma(Mma),
    /// `wmma.load` and `wmma.store`.
    WmmaTransfer(FragmentTransfer),
    /// `ldmatrix` and `stmatrix`.
    MatrixTransfer {
        space: Space,
        transposes: bool,
        widens_nibbles: bool,
    },
    Movmatrix,
    Wgmma(Wgmma),
    Setmaxnreg {
        grows: bool,
    },

    AsyncCopy(AsyncCopy),
    BulkCopy(BulkCopy),
    CopyGroup(CopyGroup),
    /// `cp.async.mbarrier.arrive`.
    ArriveAfterCopies {
        increments: bool,
    },
    /// `st.async`, or with a reduction `red.async`.
    RemoteStore(Option<(Reduction, DataType)>),
    Mbarrier(Mbarrier),
    ClusterArrive {
        relaxed: bool,
    },
    ClusterWait,
    Fence(Fence),
    /// `griddepcontrol.launch_dependents`.
    LaunchDependents,
    /// `griddepcontrol.wait`.
    AwaitPrerequisites,
    Elect,
    Mapa,
    Getctarank,

    CacheControl(CacheControl),
    /// `prefetch.valid_addr`.
    PrefetchValid,
    PrefetchTensorMap(Space),
    /// `createpolicy.fractional` and `createpolicy.range`.
    CreatePolicy {
        fractional: bool,
        primary: Priority,
        secondary: Priority,
    },
    /// `createpolicy.cvt`.
    ConvertPolicy,
    /// `multimem.ld_reduce`.
    ReducingLoad {
        reduction: Reduction,
        ty: DataType,
        sums_in_f32: bool,
        acquires: bool,
    },
    Stack(StackOp),
    Texture(Texture),

    /// `cvt.pack`.
    SaturateAndPack(PackedType),
    Clmad {
        high: bool,
    },
    /// `fma.oob`.
    OutOfBoundsFma {
        format: FloatFormat,
        relu: bool,
    },
    Nanosleep,
    Pmevent {
        is_mask: bool,
    },
    Brkpt,

    /// `private.fchk`: whether the quotient of two `f32` needs more than Markstein's correction.
    CheckDivision,
    /// `private.try_swap_shared`: a compare-and-swap that only tells whether it succeeded.
    TrySwapShared,
}

/// What `prefetch`, `applypriority` and `discard` do to a cache line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CacheControl {
    PrefetchL1,
    PrefetchL2,
    PrefetchEvictLast,
    ApplyPriority,
    Discard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackOp {
    Alloca,
    Save,
    Restore,
}

/// The opcodes that have one meaning, and the modifiers that they may be written with.
const PLAIN: &[(&str, &[&str], IntrinsicOp)] = &[
    ("elect", &["sync"], IntrinsicOp::Elect),
    ("mapa", &["shared::cluster", "u32", "u64"], IntrinsicOp::Mapa),
    ("getctarank", &["shared::cluster", "u32", "u64"], IntrinsicOp::Getctarank),
    (
        "applypriority",
        &["global", "L2::evict_normal"],
        IntrinsicOp::CacheControl(CacheControl::ApplyPriority),
    ),
    ("discard", &["global", "L2"], IntrinsicOp::CacheControl(CacheControl::Discard)),
    ("alloca", &["local", "u32", "u64"], IntrinsicOp::Stack(StackOp::Alloca)),
    ("stacksave", &["u32", "u64"], IntrinsicOp::Stack(StackOp::Save)),
    ("stackrestore", &["u32", "u64"], IntrinsicOp::Stack(StackOp::Restore)),
    ("nanosleep", &["u32"], IntrinsicOp::Nanosleep),
    ("brkpt", &[], IntrinsicOp::Brkpt),
];

impl IntrinsicOp {
    /// Whether it asks if the phase of an `mbarrier` is over.
    pub fn tests_phase(self) -> bool {
        matches!(self, Self::Mbarrier(Mbarrier::TestPhase(_)))
    }

    fn decode(opcode: &str, modifiers: &mut Modifiers) -> Option<Self> {
        Some(match opcode {
            "mma" | "wmma" | "wgmma" | "ldmatrix" | "stmatrix" | "movmatrix" | "setmaxnreg" => {
                matrix::decode(opcode, modifiers)?
            }
            "cp" | "st" | "red" => asynchronous::decode_transfer(opcode, modifiers)?,
            "mbarrier" => Self::Mbarrier(Mbarrier::decode(modifiers)?),
            "fence" | "membar" => Self::Fence(Fence::decode(modifiers)?),
            "tex" | "tld4" | "txq" | "suq" | "suld" | "sust" | "sured" => {
                Self::Texture(Texture::decode(opcode, modifiers)?)
            }
            "barrier" => {
                modifiers.ignore(&["cluster", "acquire", "release"]);
                let arrive = Self::ClusterArrive { relaxed: modifiers.take("relaxed") };
                modifiers.choose(&[("arrive", arrive), ("wait", Self::ClusterWait)])?
            }
            "griddepcontrol" => modifiers.choose(&[
                ("launch_dependents", Self::LaunchDependents),
                ("wait", Self::AwaitPrerequisites),
            ])?,
            "prefetch" | "prefetchu" => Self::decode_prefetch(modifiers)?,
            "createpolicy" if modifiers.take("cvt") => {
                modifiers.ignore(&["L2", "b64"]);
                Self::ConvertPolicy
            }
            "createpolicy" => Self::CreatePolicy {
                fractional: modifiers.ignore(&["global", "b64"]).either("fractional", "range")?,
                primary: modifiers.next()?,
                secondary: modifiers.next().unwrap_or(Priority::Unchanged),
            },
            "multimem" => {
                modifiers.ignore(&["ld_reduce", "global", "weak", "relaxed", "v2", "v4", "v8"]);
                modifiers.scope();
                Self::ReducingLoad {
                    reduction: modifiers.next()?,
                    ty: modifiers.next()?,
                    sums_in_f32: modifiers.take("acc::f32"),
                    acquires: modifiers.take("acquire"),
                }
            }
            "cvt" => Self::SaturateAndPack(modifiers.ignore(&["pack", "sat", "s32", "b32"]).next()?),
            "clmad" => Self::Clmad { high: modifiers.ignore(&["u64", "s64"]).either("hi", "lo")? },
            "fma" => Self::OutOfBoundsFma {
                format: modifiers.ignore(&["rn", "oob"]).next::<DataType>()?.float_format()?,
                relu: modifiers.take("relu"),
            },
            "pmevent" => Self::Pmevent { is_mask: modifiers.take("mask") },
            "private" => modifiers
                .choose(&[("fchk", Self::CheckDivision), ("try_swap_shared", Self::TrySwapShared)])?,
            _ => {
                let &(_, ignored, op) = PLAIN.iter().find(|(name, ..)| *name == opcode)?;
                modifiers.ignore(ignored);
                op
            }
        })
    }

    fn decode_prefetch(modifiers: &mut Modifiers) -> Option<Self> {
        if modifiers.take("tensormap") {
            let space = modifiers.choose(&[("const", Space::Const), ("param", Space::Param)]);
            return Some(Self::PrefetchTensorMap(space.unwrap_or(Space::Generic)));
        }
        modifiers.ignore(&["global", "local", "L1::32B"]);
        modifiers.choose(&[
            ("valid_addr", Self::PrefetchValid),
            ("L1", Self::CacheControl(CacheControl::PrefetchL1)),
            ("L2", Self::CacheControl(CacheControl::PrefetchL2)),
            ("L2::evict_normal", Self::CacheControl(CacheControl::PrefetchL2)),
            ("L2::evict_last", Self::CacheControl(CacheControl::PrefetchEvictLast)),
        ])
    }
}
