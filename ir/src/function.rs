//! Functions, and the table of their values.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use crate::ssa::{Body, SsaValue};
use crate::{
    CallSite, CallSiteId, Inst, Intrinsic, IntrinsicId, IntrinsicOp, Linkage, Op, Pos, Signature, SlotId,
    Type, Value,
};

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

/// The sizes of block that programs often launch with no bounds, and that too many registers would rule out.
pub const LARGE_BLOCKS: [u32; 2] = [1024, 512];

impl LaunchBounds {
    /// Whether nothing says how large a block is, or how many registers are safe.
    pub fn leave_registers_open(&self) -> bool {
        self.required_threads.or(self.max_threads).is_none() && self.max_registers.is_none()
    }
}

/// A kernel reads its parameters with loads from [`Space::Param`](crate::Space::Param). A device
/// function gets its own as the parameters of the entry block, by [`Param::value_types`](crate::Param::value_types).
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
    /// A kernel lets its spills take shared memory.
    pub spills_to_shared: bool,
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
            spills_to_shared: false,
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

    /// What the instruction does, if it is an intrinsic.
    #[inline]
    pub fn intrinsic_op(&self, inst: &Inst) -> Option<IntrinsicOp> {
        let Op::Intrinsic(id, _) = inst.op else { return None };
        Some(self.intrinsics[id].op)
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
            Value::constant(self.constants.len() - 1)
        })
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        match value.index() {
            Some(index) => self.types[index],
            None => self.constants[value.constant_place()].0,
        }
    }

    /// The bits of a constant, zero-extended.
    #[inline]
    pub fn bits(&self, value: Value) -> Option<u64> {
        value.is_constant().then(|| self.constants[value.constant_place()].1)
    }

    /// The length of a table indexed by [`SsaValue::index`].
    pub fn count(&self) -> usize {
        self.types.len()
    }
}
