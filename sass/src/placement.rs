//! Where a module's variables are, as far as that is known when a function is compiled.

use std::collections::BTreeMap;

use ir::Symbol;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A constant variable's offset in bank 3, or a shared one's in the window, reserved bytes included.
    Offset(u32),
    /// The 64-bit address is read from this constant bank, at this offset.
    Slot { bank: u8, offset: u32 },
}

/// A symbol with no place is left to linking, through a [`Reference`](crate::Reference).
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub places: BTreeMap<Symbol, Place>,
    /// Where in bank 0 the kernel's parameters start.
    pub param_base: u32,
    /// If set, a function pointer is the offset in this bank of the function's 64-bit place in the section.
    pub function_table: Option<u8>,
    /// A kernel's static shared memory; 0 in an object, where the linker lays it out.
    pub static_shared_bytes: u32,
    /// The function names shared memory whose size the launch gives.
    pub has_dynamic_shared: bool,
}
