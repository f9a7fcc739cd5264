//! The parameters and results of a function.

use crate::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    pub size: u32,
    pub align: u32,
    /// Declared as an array of bytes, which is how structures are passed.
    pub aggregate: bool,
    /// Declared with `.f32` or `.f64`, and not as a vector. Only the prototypes that nvlink compares depend on it.
    pub float: bool,
    /// If declared as an array, the size of an element. That too is for the prototypes.
    pub element_bytes: Option<u8>,
    pub extent: Extent,
    /// A kernel's `.ptr` attribute: what it points to, and the alignment of that.
    pub pointee: Option<(Pointee, u32)>,
}

/// A device function's last parameter may be an array of unstated size. That one always travels on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Fixed,
    /// As the function sees it: its size is 0, and one `B32` carries its local address.
    Open,
    /// As a call passes it, with the size of the argument.
    Given,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pointee {
    Memory(crate::Space),
    Handle(crate::Opaque),
}

impl Param {
    pub fn scalar(size: u32) -> Self {
        Self {
            size,
            align: size,
            aggregate: false,
            float: false,
            element_bytes: None,
            extent: Extent::Fixed,
            pointee: None,
        }
    }

    pub fn bytes(size: u32, align: u32) -> Self {
        Self { align, aggregate: true, element_bytes: Some(1), ..Self::scalar(size) }
    }

    /// The values that carry a device function's parameter: one for a scalar, else one per 32-bit word.
    pub fn value_types(self) -> impl Iterator<Item = Type> {
        let (ty, count) = match (self.aggregate, self.size) {
            _ if self.extent == Extent::Open => (Type::B32, 1),
            (false, 8) => (Type::B64, 1),
            _ => (Type::B32, self.size.div_ceil(4)),
        };
        std::iter::repeat_n(ty, count as usize)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    pub params: Vec<Param>,
    pub results: Vec<Param>,
    pub preserve: Preserve,
}

/// The numbers of `.abi_preserve` and `.abi_preserve_control`, which choose another calling convention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Preserve {
    pub data: Option<u8>,
    pub control: Option<u8>,
}

impl Signature {
    /// With the standard calling convention.
    pub fn new(params: Vec<Param>, results: Vec<Param>) -> Self {
        Self { params, results, preserve: Preserve::default() }
    }
}
