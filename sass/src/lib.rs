//! Internal to warpas, with no stable interface: machine instructions and what is true of each target.
//!
//! An [`Inst`] is what nvdisasm prints, with every operand in a fixed position. The same type serves
//! before allocation, on virtual registers in SSA form, and after it.

pub mod abi;
pub mod budgets;
mod class;
mod control;
mod function;
mod inst;
pub mod latency;
mod modifier;
pub mod occupancy;
mod op;
mod operand;
mod placement;
mod reg;
mod reg_set;
mod special;
mod target;

pub use control::{Control, SCOREBOARDS};
pub use function::{Code, Function, VirtualRegs};
pub use inst::{Guard, Inst};
pub use modifier::{Mod, Mods};
pub use op::{Dst, DstIndex, Family, Op, OpInfo, Role, Src, SrcIndex};
pub use operand::{Flags, Kind, Operand, OperandRef, Reference, Regs};
pub use placement::{Place, Placement};
pub use reg::{File, Reg};
pub use reg_set::{RegMask, RegSet};
pub use special::SpecialReg;
pub use target::{ClusterOffsets, DistanceTables, ParamWindow, Target};
