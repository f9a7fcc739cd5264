//! What the row of an operation says.

use ir::Effects;

use crate::class::Class;

/// What may stand in an operand position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// General registers.
    R,
    /// General or uniform registers, an immediate or a constant. At most one `B` operand of an
    /// instruction is not a general register.
    B,
    /// General registers or an immediate.
    Ri,
    /// A predicate.
    P,
    /// Uniform registers.
    U,
    /// Uniform registers or an immediate; at most one immediate in an instruction.
    Ui,
    /// A uniform predicate.
    Up,
    /// An immediate.
    I,
    /// A constant with an optional index register.
    K,
    /// A special register.
    S,
    /// A convergence barrier.
    Cb,
    /// A place in the code.
    L,
}

/// The name of a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dst {
    D,
    /// The channels of a texel after the first two.
    Rest,
    Carry,
    SecondCarry,
    P,
    Q,
}

/// The name of a source. It means the same in every row that has it, wherever it stands there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Src {
    A,
    B,
    C,
    Low,
    High,
    Shift,
    Selector,
    Carry,
    SecondCarry,
    /// A truth table.
    Table,
    SecondTable,
    Condition,
    /// The predicate that a comparison combines its result with.
    Combined,
    /// What the comparison of the low words gave.
    LowResult,
    Mask,
    Count,
    Signs,
    Lane,
    Lanes,
    Clamp,
    Constant,
    /// An address is the sum of this and the next two. A base of two registers is 64 bits wide.
    Base,
    UniformBase,
    /// In bytes.
    Offset,
    GlobalBase,
    GlobalUniformBase,
    GlobalOffset,
    /// Of an access: a uniform pair, on the targets that have one.
    Descriptor,
    Data,
    /// Of `.CAS`, whose data is the value to compare with.
    NewValue,
    Destination,
    Source,
    Size,
    Coordinates,
    TensorMap,
    TensorOffsets,
    Handle,
    Index,
    Channels,
    Accumulator,
    /// Of a sparse MMA.
    Metadata,
    Scoreboard,
    Barrier,
    Site,
    Pointer,
    Arguments,
    Label,
}

bitflags::bitflags! {
    /// Sets of operations that passes treat alike.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Family: u16 {
        /// Gone after allocation.
        const PSEUDO = 1 << 0;
        /// The sum, the product and the fused operation of `f32`.
        const SINGLE_ARITHMETIC = 1 << 1;
        /// It runs in the unit for doubles, on pairs of registers.
        const DOUBLE = 1 << 2;
        /// The sum, the product and the fused operation of two halves.
        const HALF_ARITHMETIC = 1 << 3;
        /// An immediate stands for two halves.
        const PACKED_HALF = 1 << 4;
        /// It has a 64-bit addend.
        const WIDE_MULTIPLY = 1 << 5;
        /// It reads or writes the predicates of a mask, which are not operands.
        const PREDICATE_MASK = 1 << 6;
        /// A load, store or atomic that only ever addresses shared memory.
        const SHARED_ACCESS = 1 << 7;
        /// An operation of the unit for barriers in memory.
        const MBARRIER = 1 << 8;
        /// A bulk operation without a tensor map.
        const BULK_COPY = 1 << 9;
        const SURFACE = 1 << 10;
        const WARP_MMA = 1 << 11;
        const WARPGROUP_MMA = 1 << 12;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct OpInfo {
    pub name: &'static str,
    pub dsts: &'static [Role],
    pub srcs: &'static [Role],
    /// Before modifiers and the target; ask [`Class::of`].
    pub class: Class,
    pub families: Family,
    /// Before modifiers; ask [`Inst::effects`](crate::Inst::effects).
    pub effects: Effects,
    /// By name.
    pub(super) dst_positions: [u8; Dst::Q as usize + 1],
    pub(super) src_positions: [u8; Src::Label as usize + 1],
}

/// The position of a name that the row does not have.
pub(super) const UNNAMED: u8 = u8::MAX;

/// Inverts a row's list of names, while the table is compiled.
pub(super) const fn positions<const NAMES: usize>(names: &[usize]) -> [u8; NAMES] {
    let (mut positions, mut position) = ([UNNAMED; NAMES], 0);
    while position < names.len() {
        assert!(positions[names[position]] == UNNAMED, "a row gives two operands one name");
        positions[names[position]] = position as u8;
        position += 1;
    }
    positions
}
