//! Where 32 bits of an IR value, or a predicate, are to be found.

use sass::{Flags, Kind, Operand, Reg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    Reg(Reg),
    /// The complement of a predicate register.
    Not(Reg),
    Imm(u32),
    Const {
        bank: u8,
        offset: i32,
    },
}

impl Word {
    pub const ZERO: Self = Self::Imm(0);
    pub const TRUE: Self = Self::Reg(Reg::PT);
    pub const FALSE: Self = Self::Not(Reg::PT);

    /// A word of the bank that the driver fills.
    pub fn driver(offset: u32) -> Self {
        Self::Const { bank: 0, offset: offset as i32 }
    }

    pub fn driver_pair(offset: u32) -> [Self; 2] {
        [Self::driver(offset), Self::driver(offset + 4)]
    }

    pub fn imm(self) -> Option<u32> {
        if let Self::Imm(bits) = self { Some(bits) } else { None }
    }

    /// The complement of a predicate.
    pub fn inverted(self) -> Self {
        match self {
            Self::Reg(reg) => Self::Not(reg),
            Self::Not(reg) => Self::Reg(reg),
            other => other,
        }
    }

    pub fn with(self, flags: Flags) -> Operand {
        Operand::from(self).toggled(flags)
    }
}

impl From<Reg> for Word {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl From<Word> for Operand {
    #[inline]
    fn from(word: Word) -> Self {
        match word {
            Word::Reg(reg) => reg.into(),
            Word::Not(reg) => Self::from(reg).toggled(Flags::NOT),
            Word::Imm(bits) => bits.into(),
            Word::Const { bank, offset } => Kind::Const { bank, offset }.into(),
        }
    }
}
