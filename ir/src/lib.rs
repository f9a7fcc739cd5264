//! Internal to warpas, with no stable interface: SSA form, analyses and target-independent passes.
//!
//! [`ssa`] holds what this language shares with the machine language: the body of a function and the
//! algorithms over it. The other modules define the target-independent language itself.

mod effects;
mod function;
mod hardware;
mod inst;
pub mod intrinsic;
mod memory;
mod module;
mod numeric;
mod op;
pub mod passes;
pub mod settings;
mod signature;
mod source;
pub mod ssa;
mod symbol;
pub mod text;
mod value;
mod verify;

pub use effects::Effects;
pub use function::{Function, FunctionKind, LARGE_BLOCKS, LaunchBounds, StackSlot, Values};
pub use hardware::{Hardware, LargeParams, ParamBank};
pub use inst::Inst;
pub use intrinsic::{Intrinsic, IntrinsicId, IntrinsicOp};
pub use memory::{Access, AtomicOp, CacheOp, Eviction, Order, Scope, Space};
pub use module::{AddressInit, DebugInfo, Module, SourceFile, Variable};
pub use numeric::{
    Conversion, FloatCond, FloatFlags, FloatFormat, FloatMode, FloatOp, Rounding, Scalar, Sign,
};
pub use op::{BarrierOp, CallSite, CallSiteId, Callee, Cond, Op, ReduceOp, ShuffleMode, Special, VoteMode};
pub use settings::Settings;
pub use signature::{Extent, Param, Pointee, Preserve, Signature};
pub use source::{Inlined, Pos, SourceLine, Unsupported};
pub use ssa::Block;
pub use symbol::{FunctionId, Linkage, Opaque, SlotId, Symbol, VariableId};
pub use value::{Type, Value};
pub use verify::verify;
