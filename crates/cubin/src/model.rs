//! What a cubin holds, free of ELF's indices and of the differences between its two layouts.

use sass::Target;

use crate::Attribute;

/// One module: an executable that the driver loads, or an object for nvlink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cubin {
    pub target: Target,
    /// The number in the PTX's `.target` directive.
    pub ptx_target: u8,
    /// Whether this is an object made with `-c`.
    pub relocatable: bool,
    /// One entry for each code section: the kernels and, in an object, the device functions too.
    pub functions: Vec<Function>,
    pub variables: Vec<Variable>,
    pub externs: Vec<Extern>,
    /// Constant bank 3: the `.const` variables.
    pub constants: Data,
    /// Constant bank 4: 8-byte slots that the loader fills with addresses of variables and externs.
    pub addresses: Data,
    /// The `.global` variables that have an initialiser.
    pub initialized_globals: Data,
    /// The `.global` variables that start as zeros.
    pub zeroed_globals: Option<Extent>,
    /// In an object, the `.shared` variables that belong to no one kernel.
    pub module_shared: Option<Extent>,
    pub call_graph: CallGraph,
    pub debug_sections: Vec<DebugSection>,
}

impl Cubin {
    /// A module with nothing in it.
    pub fn new(target: Target, ptx_target: u8, relocatable: bool) -> Self {
        Self {
            target,
            ptx_target,
            relocatable,
            functions: Vec::new(),
            variables: Vec::new(),
            externs: Vec::new(),
            constants: Data::default(),
            addresses: Data::default(),
            initialized_globals: Data::default(),
            zeroed_globals: None,
            module_shared: None,
            call_graph: CallGraph::default(),
            debug_sections: Vec::new(),
        }
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_kernel)
    }

    pub fn kernel(&self, name: &str) -> Option<&Function> {
        self.kernels().find(|kernel| kernel.name == name)
    }

    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    /// The section that holds the initial contents of variables at `home`; `None` where the file has none.
    pub fn data(&self, home: Home) -> Option<&Data> {
        match home {
            Home::Constants => Some(&self.constants),
            Home::InitializedGlobals => Some(&self.initialized_globals),
            Home::Tables(function) => Some(&self.functions.get(function)?.tables),
            Home::Bank0(function) => Some(&self.functions.get(function)?.bank0),
            Home::ZeroedGlobals | Home::Common | Home::ModuleShared | Home::Shared(_) => None,
        }
    }

    /// A variable's bytes before relocation; `None` if it starts as zeros or is shared.
    pub fn initial_bytes(&self, variable: &Variable) -> Option<&[u8]> {
        let start = usize::try_from(variable.offset).ok()?;
        let end = start.checked_add(usize::try_from(variable.size).ok()?)?;
        self.data(variable.home)?.bytes.get(start..end)
    }

    /// The name of `symbol`; empty if it is not of this module.
    pub fn name_of(&self, symbol: Symbol) -> &str {
        let name = match symbol {
            Symbol::Function(index) => self.functions.get(index).map(|function| &function.name),
            Symbol::Subroutine { function, index } => self
                .functions
                .get(function)
                .and_then(|function| function.subroutines.get(index))
                .map(|subroutine| &subroutine.name),
            Symbol::Variable(index) => self.variables.get(index).map(|variable| &variable.name),
            Symbol::Extern(index) => self.externs.get(index).map(|external| &external.name),
            Symbol::DebugSection(index) => self.debug_sections.get(index).map(|section| &section.name),
        };
        name.map_or("", String::as_str)
    }
}

/// A code section and everything that goes with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    pub binding: Binding,
    pub is_kernel: bool,
    /// 16 bytes an instruction; execution starts at offset 0.
    pub code: Data,
    /// The device functions that were copied into `code`.
    pub subroutines: Vec<Subroutine>,
    /// General registers a thread, including the two that the hardware takes.
    pub registers: u32,
    /// The limit that the code was compiled under.
    pub register_limit: Option<u16>,
    /// Whether the code changes its register count with `setmaxnreg`.
    pub reconfigures_registers: bool,
    /// Whether the code reads `%ctaid.z`. The file says so only up to sm_89.
    pub reads_block_z: bool,
    /// Bytes of stack that this function alone uses.
    pub frame_bytes: u32,
    /// Bytes of stack for the whole call tree, as far as it is known. Objects leave it to the linker.
    pub stack_bytes: u32,
    /// Whether the code calls or diverges in a way for which ptxas declares a call-return stack.
    pub has_return_stack: bool,
    pub barriers: u32,
    /// Static shared memory. In an sm_90 executable the size includes the reserved first kilobyte.
    pub shared: Option<Extent>,
    /// Constant bank 0: zeros, which the driver overwrites with launch values and parameters.
    /// Its relocations ask for the handles of textures and surfaces.
    pub bank0: Data,
    /// The offset of the first parameter in bank 0; 0 if there is none.
    pub parameter_base: u32,
    pub parameters: Vec<Parameter>,
    /// Constant bank 2: jump tables, function tables and literals.
    pub tables: Data,
    pub launch: Launch,
    /// The undefined functions that the code calls.
    pub externs: Vec<Symbol>,
    /// Offsets in `code` of every EXIT.
    pub exit_offsets: Vec<u32>,
    /// Offsets in `code` of every call into the driver.
    pub system_call_offsets: Vec<u32>,
    pub indirect_branches: Vec<IndirectBranch>,
    /// Attributes that have no field above. None of them names a symbol.
    pub other_attributes: Vec<Attribute>,
}

impl Function {
    /// The size of the parameter block.
    pub fn parameter_bytes(&self) -> u32 {
        self.parameters.iter().map(|each| each.offset.saturating_add(each.size)).max().unwrap_or(0)
    }

    /// The instruction words; a ragged tail is left out.
    pub fn words(&self) -> impl ExactSizeIterator<Item = u128> + '_ {
        self.code.bytes.as_chunks::<16>().0.iter().map(|word| u128::from_le_bytes(*word))
    }
}

/// A device function inside a kernel's code section. ptxas names it `$kernel$function`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subroutine {
    pub name: String,
    pub binding: Binding,
    pub offset: u32,
    pub size: u32,
    pub frame_bytes: u32,
}

/// One kernel parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parameter {
    /// Bytes from [`Function::parameter_base`].
    pub offset: u32,
    pub size: u32,
    /// The space that a `.ptr` attribute names.
    pub pointee: Option<PointeeSpace>,
    /// The base-2 logarithm of the alignment in a `.ptr` attribute.
    pub pointee_log_align: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointeeSpace {
    Local = 1,
    Shared = 2,
    Const = 3,
    Global = 4,
    Generic = 5,
    Texture = 6,
    Surface = 7,
    Sampler = 8,
}

/// What a kernel's directives demand of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// `.maxntid`
    pub max_threads: Option<[u32; 3]>,
    /// `.reqntid`
    pub required_threads: Option<[u32; 3]>,
    /// `.reqnctapercluster`
    pub cluster_shape: Option<[u32; 3]>,
    /// `.explicitcluster`
    pub explicit_cluster: bool,
    /// `.blocksareclusters`
    pub blocks_are_clusters: bool,
    /// `.maxclusterrank`
    pub max_cluster_rank: Option<u32>,
}

/// A BRX and where it can go, as offsets in the code section.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndirectBranch {
    pub offset: u32,
    pub targets: Vec<u32>,
}

/// A section with contents. It is left out of the file when it has no bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data {
    pub bytes: Vec<u8>,
    /// 0 stands for the section's usual alignment.
    pub align: u64,
    /// In order of offset.
    pub relocations: Vec<Relocation>,
}

/// A section that has a size and no contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub size: u64,
    pub align: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub binding: Binding,
    pub home: Home,
    /// Bytes from the start of `home`. For a variable that the linker places, shared or common, its alignment instead.
    pub offset: u64,
    pub size: u64,
    pub managed: bool,
}

/// The section that a variable lies in. The indices are into [`Cubin::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    Constants,
    InitializedGlobals,
    ZeroedGlobals,
    /// A `.common` variable, which the linker places. This and the following are found only in objects.
    Common,
    ModuleShared,
    Shared(usize),
    Tables(usize),
    Bank0(usize),
}

/// A symbol that the driver or the linker supplies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extern {
    pub name: String,
    pub binding: Binding,
    pub kind: ExternKind,
    pub size: u64,
    /// What dynamic shared memory asks of nvlink, which heeds it from 13.5; else 0.
    pub align: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExternKind {
    Function,
    Kernel,
    Global,
    ManagedGlobal,
    Const,
    Shared,
    Texture,
    Sampler,
    Surface,
    /// A value that the linker computes, such as `__UFT_OFFSET`.
    LinkerValue,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Binding {
    Local,
    #[default]
    Global,
    Weak,
}

/// An index into one of the lists of a [`Cubin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symbol {
    Function(usize),
    Subroutine { function: usize, index: usize },
    Variable(usize),
    Extern(usize),
    DebugSection(usize),
}

/// A place that the loader or the linker fills with `symbol + addend`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub kind: RelocationKind,
    pub symbol: Symbol,
    pub addend: i64,
}

/// An `R_CUDA_*` number. The bit positions below are within an instruction word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RelocationKind(pub u32);

impl RelocationKind {
    /// 4 bytes: the address within the symbol's own state space.
    pub const ADDRESS_32: Self = Self(0x01);
    /// 8 bytes: the address within the symbol's own state space.
    pub const ADDRESS: Self = Self(0x02);
    /// 4 bytes of the generic address.
    pub const GENERIC_ADDRESS_32: Self = Self(0x03);
    /// 8 bytes: the generic address.
    pub const GENERIC_ADDRESS: Self = Self(0x04);
    /// 4 bytes: the handle of a texture.
    pub const TEXTURE_HANDLE: Self = Self(0x06);
    /// 8 bytes: the handle by which device code launches a kernel.
    pub const KERNEL_HANDLE: Self = Self(0x23);
    /// 4 bytes: the handle of a surface.
    pub const SURFACE_HANDLE: Self = Self(0x34);
    /// Bits 32 to 63: an address that fits them.
    pub const IMMEDIATE: Self = Self(0x37);
    /// Bits 32 to 63: the low half of an address.
    pub const IMMEDIATE_LOW: Self = Self(0x38);
    /// Bits 32 to 63: the high half of an address.
    pub const IMMEDIATE_HIGH: Self = Self(0x39);
    /// The target of CALL.ABS up to sm_89.
    pub const CALL: Self = Self(0x3a);
    /// Bits 32 to 47: an offset in a constant bank.
    pub const CONSTANT_OFFSET: Self = Self(0x3b);
    /// Bits 32 to 63: the low half of a kernel's handle.
    pub const KERNEL_HANDLE_LOW: Self = Self(0x3e);
    /// Bits 32 to 63: the high half of a kernel's handle.
    pub const KERNEL_HANDLE_HIGH: Self = Self(0x3f);
    /// The bank and word offset of a constant operand.
    pub const CONSTANT_OPERAND: Self = Self(0x40);
    /// The bank and byte offset in LDC and ULDC.
    pub const CONSTANT_LOAD: Self = Self(0x42);
    /// 8 bytes, which the linker zeroes if it drops the symbol.
    pub const CLEAR_IF_UNUSED: Self = Self(0x49);
    /// Bits 40 to 63: the offset of a memory access.
    pub const ACCESS_OFFSET: Self = Self(0x4a);
    /// The target of CALL.ABS on sm_90.
    pub const CALL_SM90: Self = Self(0x4b);
    /// 8 bytes: a function pointer in an sm_90 object.
    pub const FUNCTION_POINTER: Self = Self(0x66);
    /// Bits 32 to 63: the low half of a function pointer in an sm_90 object.
    pub const FUNCTION_POINTER_LOW: Self = Self(0x70);
    /// Bits 32 to 63: the high half of a function pointer in an sm_90 object.
    pub const FUNCTION_POINTER_HIGH: Self = Self(0x71);
    /// The offset that an indirect CALL.ABS adds to a function pointer in an sm_90 object.
    pub const INDIRECT_CALL: Self = Self(0x72);

    /// One byte of [`ADDRESS`](Self::ADDRESS), counted from the least significant.
    pub fn address_byte(byte: u8) -> Self {
        Self(0x4c + u32::from(byte))
    }

    /// One byte of [`GENERIC_ADDRESS`](Self::GENERIC_ADDRESS).
    pub fn generic_address_byte(byte: u8) -> Self {
        Self(0x54 + u32::from(byte))
    }

    /// One byte of [`FUNCTION_POINTER`](Self::FUNCTION_POINTER).
    pub fn function_pointer_byte(byte: u8) -> Self {
        Self(0x68 + u32::from(byte))
    }
}

/// What the linker needs in order to total registers and stack over a call tree.
///
/// The strings are prototypes: `#`, then a letter for the result and one for each parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallGraph {
    /// Caller and callee.
    pub calls: Vec<(Symbol, Symbol)>,
    /// Functions whose address is taken.
    pub address_taken: Vec<(Symbol, String)>,
    /// Functions that call through a pointer, once for each prototype.
    pub indirect_calls: Vec<(Symbol, String)>,
    /// A function, and one whose address it takes.
    pub address_uses: Vec<(Symbol, Symbol)>,
    /// Functions that may be defined in another object.
    pub prototypes: Vec<(Symbol, String)>,
}

/// DWARF, or one of the `.nv_debug_*` sections.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DebugSection {
    pub name: String,
    pub data: Data,
}
