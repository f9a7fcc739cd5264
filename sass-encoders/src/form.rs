//! One way to encode an operation.

use sass::{File, Op};

use crate::field::{Field, HAS_UNIFORM, OPCODE, VARIANT};
use crate::modifiers::ModField;
use crate::slot::Slot;
use crate::targets::Targets;

#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub op: Op,
    pub targets: Targets,
    /// The opcode, and the fields with one possible value.
    pub fixed: u128,
    pub fixed_mask: u128,
    /// In the order of printing.
    pub mods: &'static [ModField],
    /// In the order of printing.
    pub slots: &'static [Slot],
    /// The [`Position::bit`](crate::slot::Position::bit) of each operand that a slot takes.
    pub positions: u16,
    /// The slots are those of a vector operation, and stand for the uniform files.
    pub is_twin: bool,
    pub guard_file: File,
}

/// Bits 0 to 11 of `opcode` are those of the word, and bit 12 is bit 91. If the variant (bits 9 to 11) is
/// zero, the operands choose it.
pub const fn form(op: Op, opcode: u64) -> Form {
    let form = Form {
        op,
        targets: Targets::ALL,
        fixed: OPCODE.place(opcode),
        fixed_mask: OPCODE.mask(),
        mods: &[],
        slots: &[],
        positions: 0,
        is_twin: false,
        guard_file: File::Predicate,
    };
    if opcode >> 9 == 0 { form } else { form.fixed(VARIANT.then(HAS_UNIFORM), opcode >> 9) }
}

impl Form {
    pub const fn on(self, targets: Targets) -> Self {
        Self { targets, ..self }
    }

    pub const fn fixed(self, field: Field, value: u64) -> Self {
        assert!(self.fixed_mask & field.mask() == 0 && value >> field.len() == 0);
        Self { fixed: self.fixed | field.place(value), fixed_mask: self.fixed_mask | field.mask(), ..self }
    }

    pub const fn mods(self, mods: &'static [ModField]) -> Self {
        Self { mods, ..self }
    }

    pub const fn slots(self, slots: &'static [Slot]) -> Self {
        let (mut positions, mut index) = (0, 0);
        while index < slots.len() {
            positions |= slots[index].positions();
            index += 1;
        }
        Self { slots, positions, ..self }
    }

    /// Runs on the uniform path, so that its guard is a uniform predicate.
    pub const fn uniform(self) -> Self {
        Self { guard_file: File::UniformPredicate, ..self }
    }

    /// The same fields under another opcode.
    pub const fn renamed(self, op: Op, opcode: u64) -> Self {
        Self { op, fixed: self.fixed & !OPCODE.mask() | OPCODE.place(opcode), ..self }
    }

    /// The uniform operation with the same fields.
    pub const fn twin(self, op: Op, opcode: u64) -> Self {
        Self { is_twin: true, ..self.renamed(op, opcode).uniform() }
    }

    /// The file that a slot's `file` stands for.
    #[inline]
    pub const fn file(&self, file: File) -> File {
        match file {
            File::General if self.is_twin => File::Uniform,
            File::Predicate if self.is_twin => File::UniformPredicate,
            _ => file,
        }
    }
}
