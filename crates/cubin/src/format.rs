//! The numbers that NVIDIA's tools put in ELF fields, as seen in the output of ptxas 12.9 to 13.5.

use object::elf;

use crate::{Binding, ExternKind};

pub const MACHINE: u16 = 190;
pub const OS_ABI: u8 = 0x33;
pub const ABI_VERSION: u8 = 7;
/// Marks the layout of ptxas 13. The ABI version does not: it is 2 in either layout if ptxas gave up its calling convention.
pub const OS_ABI_13: u8 = 0x41;
/// CUDA 12.9, in the header and in each function's attributes.
pub const API_VERSION: u32 = 129;

/// Header flags: unified texture mode and 64-bit addresses.
pub const FLAGS_ALWAYS: u32 = 0x500;
/// Header flag for a target with an `a` suffix.
pub const FLAG_ARCH_SPECIFIC: u32 = 0x800;
/// The `.nv.compat` record that says the same in the layout of ptxas 13.
pub const COMPAT_ARCH_SPECIFIC: u8 = 0x09;

/// Where the flags of a code section hold its barrier count.
pub const BARRIER_SHIFT: u32 = 20;
/// Where `sh_info` of a code section holds its register count, up to sm_89.
pub const REGISTER_SHIFT: u32 = 24;
/// Larger parameter blocks are described by the second version of the attribute.
pub const SMALL_PARAMETER_BYTES: u32 = 0x1100;

pub mod section_type {
    pub const INFO: u32 = 0x7000_0000;
    pub const CALL_GRAPH: u32 = 0x7000_0001;
    pub const PROTOTYPE: u32 = 0x7000_0002;
    pub const ZEROED_GLOBALS: u32 = 0x7000_0007;
    pub const INITIALIZED_GLOBALS: u32 = 0x7000_0008;
    pub const SHARED: u32 = 0x7000_000a;
    pub const RELOCATION_ACTION: u32 = 0x7000_000b;
    /// Plus the number of the bank.
    pub const CONSTANT_BANK: u32 = 0x7000_0064;
    pub const COMPAT: u32 = 0x7000_0086;
}

pub mod symbol_type {
    pub const TEXTURE: u8 = 10;
    pub const SAMPLER: u8 = 11;
    pub const SURFACE: u8 = 12;
    /// A variable in an object.
    pub const VARIABLE: u8 = 13;
}

/// Bits of `st_other`.
pub mod other {
    pub const INTERNAL: u8 = 0x01;
    pub const MANAGED: u8 = 0x04;
    pub const KERNEL: u8 = 0x10;
    pub const SPACE_MASK: u8 = 0xe0;
    pub const GLOBAL: u8 = 0x20;
    pub const SHARED: u8 = 0x40;
    pub const CONST: u8 = 0x80;
    pub const RESERVED_SHARED: u8 = 0xa0;
}

/// Every sm_90 cubin has this undefined symbol, so the model leaves it out.
pub const RESERVED_SHARED_SYMBOL: &str = ".nv.reservedSmem.offset0";

/// The second words of the entries that open the four parts of `.nv.callgraph`.
pub mod call_graph {
    pub const CALLS: i32 = -1;
    pub const ADDRESS_TAKEN: i32 = -2;
    pub const INDIRECT_CALLS: i32 = -3;
    pub const ADDRESS_USES: i32 = -4;
}

impl Binding {
    pub(crate) fn from_elf(binding: u8) -> Self {
        match binding {
            elf::STB_LOCAL => Self::Local,
            elf::STB_WEAK => Self::Weak,
            _ => Self::Global,
        }
    }

    pub(crate) fn to_elf(self) -> u8 {
        match self {
            Self::Local => elf::STB_LOCAL,
            Self::Global => elf::STB_GLOBAL,
            Self::Weak => elf::STB_WEAK,
        }
    }
}

impl ExternKind {
    pub(crate) fn from_elf(kind: u8, bits: u8) -> Self {
        match (kind, bits & other::SPACE_MASK) {
            (elf::STT_FUNC, _) if bits & other::KERNEL != 0 => Self::Kernel,
            (elf::STT_FUNC, _) => Self::Function,
            (symbol_type::TEXTURE, _) => Self::Texture,
            (symbol_type::SAMPLER, _) => Self::Sampler,
            (symbol_type::SURFACE, _) => Self::Surface,
            (_, other::SHARED) => Self::Shared,
            (_, other::CONST) => Self::Const,
            (_, other::GLOBAL) if bits & other::MANAGED != 0 => Self::ManagedGlobal,
            (_, other::GLOBAL) => Self::Global,
            _ => Self::LinkerValue,
        }
    }

    /// The symbol's type and `st_other`.
    pub(crate) fn to_elf(self) -> (u8, u8) {
        match self {
            Self::Function => (elf::STT_FUNC, 0),
            Self::Kernel => (elf::STT_FUNC, other::KERNEL),
            Self::Global => (symbol_type::VARIABLE, other::GLOBAL),
            Self::ManagedGlobal => (symbol_type::VARIABLE, other::GLOBAL | other::MANAGED),
            Self::Const => (symbol_type::VARIABLE, other::CONST),
            Self::Shared => (symbol_type::VARIABLE, other::SHARED),
            Self::Texture => (symbol_type::TEXTURE, 0),
            Self::Sampler => (symbol_type::SAMPLER, 0),
            Self::Surface => (symbol_type::SURFACE, 0),
            Self::LinkerValue => (elf::STT_OBJECT, 0),
        }
    }
}
