//! Functions, their values and the types of those values.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use crate::ssa::{Body, SsaValue};
use crate::{CallSite, CallSiteId, Inst, Intrinsic, IntrinsicId, Linkage, Op, Pos};

/// Values are plain bits; the operation says how to read them.
///
/// An 8- or 16-bit value is a `B32` **whose high bits are unspecified**. An operation that depends on
/// them is preceded by an explicit extension. Loads and conversions to narrow integers do extend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Pred,
    B32,
    B64,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::B32 => 32,
            Self::B64 => 64,
        }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The low bits of `bits` as a signed number of this width.
    pub fn signed(self, bits: u64) -> i64 {
        (bits << (64 - self.bits())) as i64 >> (64 - self.bits())
    }
}

/// The result of an instruction, a block parameter, or a constant.
///
/// Constants are interned and have no definition, so equal constants are the same `Value`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

const CONSTANT_TAG: u32 = 1 << 31;

impl Value {
    pub fn is_constant(self) -> bool {
        self.0 & CONSTANT_TAG != 0
    }

    /// The inverse of [`SsaValue::index`].
    pub fn from_index(index: usize) -> Self {
        Self(index as u32)
    }
}

impl SsaValue for Value {
    #[inline]
    fn index(self) -> Option<usize> {
        (!self.is_constant()).then_some(self.0 as usize)
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}{}", if self.is_constant() { 'c' } else { 'v' }, self.0 & !CONSTANT_TAG)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId(u32);
entity_impl!(SlotId, "slot");

/// A variable in local memory.
#[derive(Clone, Copy, Debug)]
pub struct StackSlot {
    pub size: u32,
    pub align: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    Kernel,
    Device,
}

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

/// A kernel's performance and cluster directives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchBounds {
    pub max_threads: Option<[u32; 3]>,
    pub required_threads: Option<[u32; 3]>,
    pub min_blocks_per_sm: Option<u32>,
    pub max_registers: Option<u32>,
    pub cluster_size: Option<[u32; 3]>,
    pub max_cluster_rank: Option<u32>,
    pub explicit_cluster: bool,
    pub blocks_are_clusters: bool,
}

/// A kernel reads its parameters with loads from [`Space::Param`](crate::Space::Param). A device
/// function gets its own as the parameters of the entry block, by [`Param::value_types`].
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub pos: Pos,
    pub kind: FunctionKind,
    pub linkage: Linkage,
    pub signature: Signature,
    pub bounds: LaunchBounds,
    pub no_inline: bool,
    pub no_return: bool,
    /// It returns, and touches nothing but its own registers.
    pub is_arithmetic: bool,
    /// A meeting point whose one warp operation must be made with the registers that other objects use for it.
    pub is_collective: bool,
    /// Has no blocks if the function is only declared.
    pub body: Body<Inst>,
    pub values: Values,
    pub slots: PrimaryMap<SlotId, StackSlot>,
    pub calls: PrimaryMap<CallSiteId, CallSite>,
    pub intrinsics: PrimaryMap<IntrinsicId, Intrinsic>,
}

impl Function {
    pub fn new(name: String, pos: Pos, kind: FunctionKind, linkage: Linkage, signature: Signature) -> Self {
        Self {
            name,
            pos,
            kind,
            linkage,
            signature,
            bounds: LaunchBounds::default(),
            no_inline: false,
            no_return: false,
            is_arithmetic: false,
            is_collective: false,
            body: Body::default(),
            values: Values::default(),
            slots: PrimaryMap::new(),
            calls: PrimaryMap::new(),
            intrinsics: PrimaryMap::new(),
        }
    }

    /// The instructions of all blocks, reachable or not.
    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.body.blocks.values().flat_map(|data| &data.insts)
    }

    pub fn is_defined(&self) -> bool {
        !self.body.blocks.is_empty()
    }
}

/// The types of a function's values, and its constants.
#[derive(Clone, Debug, Default)]
pub struct Values {
    types: Vec<Type>,
    constants: Vec<(Type, u64)>,
    interned: FxHashMap<(Type, u64), Value>,
}

impl Values {
    pub fn fresh(&mut self, ty: Type) -> Value {
        self.types.push(ty);
        Value::from_index(self.types.len() - 1)
    }

    /// Appends an instruction with one result to `out`, and returns that result.
    pub fn emit(&mut self, out: &mut Vec<Inst>, op: Op, ty: Type, args: &[Value], pos: Pos) -> Value {
        let result = self.fresh(ty);
        out.push(Inst::new(op, &[result], args, pos));
        result
    }

    /// The constant with the low bits of `bits`.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let key = (ty, bits & ty.mask());
        *self.interned.entry(key).or_insert_with(|| {
            self.constants.push(key);
            Value((self.constants.len() - 1) as u32 | CONSTANT_TAG)
        })
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        match value.index() {
            Some(index) => self.types[index],
            None => self.constants[(value.0 & !CONSTANT_TAG) as usize].0,
        }
    }

    /// The bits of a constant, zero-extended.
    #[inline]
    pub fn bits(&self, value: Value) -> Option<u64> {
        value.is_constant().then(|| self.constants[(value.0 & !CONSTANT_TAG) as usize].1)
    }

    /// The length of a table indexed by [`SsaValue::index`].
    pub fn count(&self) -> usize {
        self.types.len()
    }
}
