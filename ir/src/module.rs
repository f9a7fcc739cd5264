//! A translation unit: its functions and variables.

use cranelift_entity::PrimaryMap;

use crate::{Function, FunctionId, Linkage, Opaque, Pos, SourceLine, Space, Symbol, VariableId};

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The number in `.target sm_NN`.
    pub ptx_target: u32,
    /// In the order of their first declaration.
    pub functions: PrimaryMap<FunctionId, Function>,
    /// In source order, those declared inside a function included.
    pub variables: PrimaryMap<VariableId, Variable>,
    /// Further names of functions, from `.alias`.
    pub aliases: Vec<(String, FunctionId)>,
    pub debug: DebugInfo,
}

#[derive(Clone, Debug, Default)]
pub struct DebugInfo {
    pub files: Vec<SourceFile>,
    /// Sorted by position.
    pub lines: Vec<SourceLine>,
    /// The contents of `.debug_str`.
    pub strings: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub number: u32,
    pub path: String,
}

/// A variable in the global, constant or shared space. Local ones are a function's stack slots.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub pos: Pos,
    pub space: Space,
    pub linkage: Linkage,
    pub size: u64,
    pub align: u32,
    /// The function in whose body it is declared.
    pub owner: Option<FunctionId>,
    pub managed: bool,
    pub opaque: Option<Opaque>,
    /// The initial bytes, if there is an initialiser. Zeros follow up to `size`.
    pub init: Option<Vec<u8>>,
    pub addresses: Vec<AddressInit>,
}

impl Variable {
    /// All such variables name the memory that a launch adds. An extern with a size is an ordinary one.
    pub fn is_dynamic_shared(&self) -> bool {
        (self.space, self.linkage, self.size) == (Space::Shared, Linkage::Extern, 0)
    }
}

/// An address inside an initialiser.
#[derive(Clone, Debug)]
pub struct AddressInit {
    pub offset: u64,
    pub symbol: Symbol,
    pub addend: i64,
    pub generic: bool,
    /// The bytes of the address that are stored: `0..8`, `0..4`, or the one that a mask picks.
    pub bytes: std::ops::Range<u8>,
}
