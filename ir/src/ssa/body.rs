//! Blocks with parameters, and the edges between them.

use std::fmt::Debug;
use std::hash::{Hash, Hasher};

use cranelift_entity::{PrimaryMap, entity_impl};

use crate::{Effects, Pos};

/// How often a loop is taken to repeat, if nothing says.
pub const USUAL_TRIPS: u8 = 8;

pub trait SsaValue: Copy + Eq + Hash + Debug {
    /// The value's place in dense side tables. Constants and fixed registers have none, and no definition.
    fn index(self) -> Option<usize>;
}

pub trait Instruction: Clone {
    type Value: SsaValue;

    fn defs(&self) -> &[Self::Value];
    fn defs_mut(&mut self) -> &mut [Self::Value];
    /// Everything that it reads, its guard and the values that a guarded write keeps included.
    fn uses(&self) -> &[Self::Value];
    fn uses_mut(&mut self) -> &mut [Self::Value];
    fn effects(&self) -> Effects;
    fn is_call(&self) -> bool;
    /// Whether it only passes values between lanes, and so is pure where [`BlockData::divergent`] is false.
    fn is_shuffle(&self) -> bool {
        false
    }
    /// Whether both apply one operation to the same operands.
    fn same_computation(&self, other: &Self) -> bool;
    fn hash_computation(&self, state: &mut impl Hasher);
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(u32);
entity_impl!(Block, "b");

impl Block {
    /// Where a function starts. No edge leads to it.
    pub const ENTRY: Self = Self(0);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge<V> {
    pub target: Block,
    /// One for each parameter of the target.
    pub args: Vec<V>,
}

impl<V> Edge<V> {
    pub fn to(target: Block) -> Self {
        Self { target, args: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Terminator<V> {
    Jump(Edge<V>),
    /// Takes the first edge if the predicate holds, else the second.
    Branch(V, [Edge<V>; 2]),
    /// Takes the edge that the value indexes.
    Switch(V, Vec<Edge<V>>),
    /// Leaves a device function.
    Return(Vec<V>),
    /// Ends the thread.
    Exit,
    /// Aborts the kernel.
    Trap,
    /// Never reached, as after a call that does not return.
    Unreachable,
}

impl<V> Terminator<V> {
    #[inline]
    pub fn edges(&self) -> &[Edge<V>] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            Self::Switch(_, edges) => edges,
            _ => &[],
        }
    }

    #[inline]
    pub fn edges_mut(&mut self) -> &mut [Edge<V>] {
        self.parts_mut().1
    }

    /// What the terminator itself reads, as opposed to what its edges carry.
    #[inline]
    pub fn operands(&self) -> &[V] {
        match self {
            Self::Branch(value, _) | Self::Switch(value, _) => std::slice::from_ref(value),
            Self::Return(values) => values,
            _ => &[],
        }
    }

    /// The operands and the edges.
    #[inline]
    pub fn parts_mut(&mut self) -> (&mut [V], &mut [Edge<V>]) {
        match self {
            Self::Jump(edge) => (&mut [], std::slice::from_mut(edge)),
            Self::Branch(value, edges) => (std::slice::from_mut(value), edges),
            Self::Switch(value, edges) => (std::slice::from_mut(value), edges),
            Self::Return(values) => (values, &mut []),
            _ => (&mut [], &mut []),
        }
    }

    /// The operands, then the arguments of each edge.
    pub fn uses(&self) -> impl Iterator<Item = &V> {
        self.operands().iter().chain(self.edges().iter().flat_map(|edge| &edge.args))
    }

    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut V> {
        let (operands, edges) = self.parts_mut();
        operands.iter_mut().chain(edges.iter_mut().flat_map(|edge| &mut edge.args))
    }
}

#[derive(Clone, Debug)]
pub struct BlockData<I: Instruction> {
    pub params: Vec<I::Value>,
    pub insts: Vec<I>,
    pub terminator: Terminator<I::Value>,
    /// The position of the terminator.
    pub end_pos: Pos,
    /// `.pragma "nounroll"` stands in this block, so its innermost loop is left rolled.
    pub no_unroll: bool,
    /// Expected to run rarely, as the slow path of a division does. It is a hint, on which only speed may depend.
    pub cold: bool,
    /// A loop of one block that should earn no registers, since it seldom runs or seldom waits. It is a hint too.
    pub light: bool,
    /// How often the loop that this block heads is taken to repeat. Another hint.
    pub trips: u8,
    /// Machine code only: the warp may be apart somewhere in this block, so nothing may be added to it
    /// that writes a uniform register.
    pub divergent: bool,
}

impl<I: Instruction> BlockData<I> {
    pub fn new(terminator: Terminator<I::Value>, end_pos: Pos) -> Self {
        Self {
            params: Vec::new(),
            insts: Vec::new(),
            terminator,
            end_pos,
            no_unroll: false,
            cold: false,
            light: false,
            trips: USUAL_TRIPS,
            divergent: false,
        }
    }
}

/// Passes may leave unreachable blocks behind; [`Cfg`](super::Cfg) ignores them.
#[derive(Clone, Debug)]
pub struct Body<I: Instruction> {
    pub blocks: PrimaryMap<Block, BlockData<I>>,
}

impl<I: Instruction> Default for Body<I> {
    fn default() -> Self {
        Self { blocks: PrimaryMap::new() }
    }
}

impl<I: Instruction> Body<I> {
    /// Over all blocks, reachable or not.
    pub fn inst_count(&self) -> usize {
        self.blocks.values().map(|data| data.insts.len()).sum()
    }

    /// Puts an empty block on the given edge of `from`. The edge's arguments move to the new block's jump.
    pub fn split_edge(&mut self, from: Block, edge_index: usize) -> Block {
        let middle = self.blocks.next_key();
        let source = &mut self.blocks[from];
        let edge = std::mem::replace(&mut source.terminator.edges_mut()[edge_index], Edge::to(middle));
        let end_pos = source.end_pos;
        let (cold, divergent) = (source.cold, source.divergent);
        let target = &self.blocks[edge.target];
        let (cold, divergent) = (cold || target.cold, divergent || target.divergent);
        self.blocks.push(BlockData { cold, divergent, ..BlockData::new(Terminator::Jump(edge), end_pos) })
    }
}

impl<I: Instruction> std::ops::Index<Block> for Body<I> {
    type Output = BlockData<I>;

    #[inline]
    fn index(&self, block: Block) -> &BlockData<I> {
        &self.blocks[block]
    }
}

impl<I: Instruction> std::ops::IndexMut<Block> for Body<I> {
    #[inline]
    fn index_mut(&mut self, block: Block) -> &mut BlockData<I> {
        &mut self.blocks[block]
    }
}
