//! Operands, in an owned form for building and a borrowed one for reading.

use smallvec::SmallVec;

use crate::{File, Reg, SpecialReg};

pub type Regs = SmallVec<[Reg; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Not printed; encoded as the form's default (a discarded result, no carry, no offset).
    Absent,
    /// A register, or an aligned tuple with every member listed. A zero tuple is RZ alone.
    Reg,
    /// Bits: the high word of an `f64`, both halves of a pair, an address offset in two's complement.
    Imm(u32),
    /// `c[bank][index register + offset]`; the operand's registers are the index, if any.
    Const {
        bank: u8,
        offset: i32,
    },
    Special(SpecialReg),
    /// A block of this function. Becomes `Code` when the function is laid out.
    Label(ir::Block),
    /// A byte offset from the start of the code section, never relative to the instruction.
    Code(u32),
    /// An index into [`Function::references`](crate::Function::references), which linking resolves.
    Reference(u32),
}

/// An operand that is known only when functions and variables have their places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    /// The start of a function, as the target of a call.
    Entry(ir::FunctionId),
    /// The start of the section that this code ends up in, as `RET.REL` names it.
    SectionStart,
    /// An immediate: the section offset of the instruction after the next `CALL`.
    ReturnOffset,
    /// An immediate: the bytes from the last `LEPC` to the instruction after the next `CALL`.
    ReturnDistance,
    /// Immediates: the halves of the absolute address of the instruction after the next `CALL`.
    ReturnAddressLow,
    ReturnAddressHigh,
    /// Immediates: the halves of the address of a global variable or a function.
    AddressLow(ir::Symbol),
    AddressHigh(ir::Symbol),
    /// An immediate: a shared or constant variable's offset in its window or bank.
    Offset(ir::VariableId),
    /// An immediate: where in bank 2 this entry of [`Code::jump_tables`](crate::Code::jump_tables) is.
    JumpTable(u32),
    /// 64 bits that linking puts into bank 2. Until then they are `c[2][8 * index of this reference]`.
    Literal(u64),
}

impl Reference {
    /// The literal that an offset in bank 2 stands for before linking, and the byte within it.
    pub fn literal_at(references: &[Self], offset: i32) -> Option<(u64, i32)> {
        match references.get(offset as usize / 8)? {
            &Self::Literal(bits) => Some((bits, offset % 8)),
            _ => None,
        }
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        const NEG = 1 << 0;
        const ABS = 1 << 1;
        /// `!P`, or `~R` in an instruction with `.X`.
        const NOT = 1 << 2;
        const REUSE = 1 << 3;
        /// Half selectors; with none, a pair is read as it is.
        const H0_H0 = 1 << 4;
        const H1_H1 = 1 << 5;
        const F32 = 1 << 6;
        /// Byte selectors; both together mean byte 3.
        const B1 = 1 << 7;
        const B2 = 1 << 8;
        /// `.H1` on the source of a conversion.
        const H1 = 1 << 9;
        /// The scale of a shared-memory index.
        const X4 = 1 << 10;
        const X8 = 1 << 11;
        const X16 = 1 << 12;
        /// The low half, and the high half negated.
        const H0_NH1 = 1 << 13;
        /// A column-major fragment of `HMMA.884`; no other MMA has a choice.
        const COL = 1 << 14;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand<R = Regs> {
    pub kind: Kind,
    pub flags: Flags,
    pub regs: R,
}

pub type OperandRef<'a> = Operand<&'a [Reg]>;

impl<R: AsRef<[Reg]>> Operand<R> {
    #[inline]
    pub fn is_absent(&self) -> bool {
        self.kind == Kind::Absent
    }

    /// The register, or the first of the tuple.
    #[inline]
    pub fn reg(&self) -> Option<Reg> {
        self.regs.as_ref().first().copied().filter(|_| self.kind == Kind::Reg)
    }

    #[inline]
    pub fn file(&self) -> Option<File> {
        self.reg().map(Reg::file)
    }

    #[inline]
    pub fn imm(&self) -> Option<u32> {
        if let Kind::Imm(bits) = self.kind { Some(bits) } else { None }
    }

    #[inline]
    pub fn borrowed(&self) -> OperandRef<'_> {
        Operand { kind: self.kind, flags: self.flags, regs: self.regs.as_ref() }
    }

    #[inline]
    pub fn owned(&self) -> Operand {
        Operand { kind: self.kind, flags: self.flags, regs: Regs::from_slice(self.regs.as_ref()) }
    }

    /// The operand with `flags` flipped.
    #[inline]
    pub fn toggled(mut self, flags: Flags) -> Self {
        self.flags ^= flags;
        self
    }
}

impl Operand {
    pub const ABSENT: Self = Self { kind: Kind::Absent, flags: Flags::empty(), regs: Regs::new_const() };

    pub fn constant(bank: u8, offset: i32) -> Self {
        Kind::Const { bank, offset }.into()
    }
}

impl From<Kind> for Operand {
    #[inline]
    fn from(kind: Kind) -> Self {
        Self { kind, ..Self::ABSENT }
    }
}

impl From<u32> for Operand {
    #[inline]
    fn from(bits: u32) -> Self {
        Kind::Imm(bits).into()
    }
}

impl From<&[Reg]> for Operand {
    #[inline]
    fn from(regs: &[Reg]) -> Self {
        Self { kind: Kind::Reg, flags: Flags::empty(), regs: Regs::from_slice(regs) }
    }
}

impl<const N: usize> From<[Reg; N]> for Operand {
    #[inline]
    fn from(regs: [Reg; N]) -> Self {
        regs.as_slice().into()
    }
}

impl From<Reg> for Operand {
    #[inline]
    fn from(reg: Reg) -> Self {
        [reg].into()
    }
}

impl From<OperandRef<'_>> for Operand {
    #[inline]
    fn from(operand: OperandRef<'_>) -> Self {
        operand.owned()
    }
}
