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
mod source;
pub mod ssa;
pub mod text;
mod verify;

pub use effects::Effects;
pub use function::{
    Extent, Function, FunctionKind, LaunchBounds, Param, Pointee, Preserve, Signature, SlotId, StackSlot,
    Type, Value, Values,
};
pub use hardware::{Hardware, LargeParams, ParamBank};
pub use inst::Inst;
pub use intrinsic::{Intrinsic, IntrinsicId, IntrinsicOp};
pub use memory::{Access, AtomicOp, CacheOp, Eviction, Order, Scope, Space};
pub use module::{
    AddressInit, DebugInfo, FunctionId, Linkage, Module, Opaque, SourceFile, Symbol, Variable, VariableId,
};
pub use numeric::{Conversion, FloatCond, FloatFlags, FloatFormat, FloatMode, FloatOp, Rounding, Scalar};
pub use op::{
    BarrierOp, CallSite, CallSiteId, Callee, Cond, Op, ReduceOp, ShuffleMode, Sign, Special, VoteMode,
};
pub use settings::Settings;
pub use source::{Inlined, Pos, SourceLine, Unsupported};
pub use ssa::Block;
pub use verify::verify;
