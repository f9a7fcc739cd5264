//! Register files, and the virtual and physical registers in them.

use ir::ssa::SsaValue;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum File {
    General,
    Predicate,
    Uniform,
    UniformPredicate,
    /// The convergence barriers.
    Barrier,
}

impl File {
    pub const ALL: [Self; 5] =
        [Self::General, Self::Predicate, Self::Uniform, Self::UniformPredicate, Self::Barrier];

    /// How many registers the file has. The number after the last one names the constant: RZ, PT, URZ, UPT.
    pub const fn size(self) -> u32 {
        match self {
            Self::General => 255,
            Self::Predicate | Self::UniformPredicate => 7,
            Self::Uniform => 63,
            Self::Barrier => 16,
        }
    }

    pub const fn prefix(self) -> &'static str {
        match self {
            Self::General => "R",
            Self::Predicate => "P",
            Self::Uniform => "UR",
            Self::UniformPredicate => "UP",
            Self::Barrier => "B",
        }
    }

    pub const fn is_uniform(self) -> bool {
        matches!(self, Self::Uniform | Self::UniformPredicate)
    }

    pub const fn is_predicate(self) -> bool {
        matches!(self, Self::Predicate | Self::UniformPredicate)
    }
}

/// One register of 32 bits, or one predicate. Wider data is a tuple of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u32);

const FILE_SHIFT: u32 = 28;
const NUMBER_MASK: u32 = (1 << FILE_SHIFT) - 1;
const PHYSICAL_TAG: u32 = 1 << 31;

impl Reg {
    pub const RZ: Self = Self::constant(File::General);
    pub const PT: Self = Self::constant(File::Predicate);
    pub const URZ: Self = Self::constant(File::Uniform);
    pub const UPT: Self = Self::constant(File::UniformPredicate);
    /// The stack pointer.
    pub const SP: Self = Self::physical(File::General, 1);

    pub const fn physical(file: File, number: u32) -> Self {
        Self(PHYSICAL_TAG | (file as u32) << FILE_SHIFT | number)
    }

    /// Virtual registers of all files share one numbering.
    pub const fn new_virtual(file: File, number: u32) -> Self {
        Self((file as u32) << FILE_SHIFT | number)
    }

    /// The register of the file that reads as zero or true, and discards what is written.
    pub const fn constant(file: File) -> Self {
        Self::physical(file, file.size())
    }

    #[inline]
    pub const fn file(self) -> File {
        match (self.0 >> FILE_SHIFT) & 7 {
            0 => File::General,
            1 => File::Predicate,
            2 => File::Uniform,
            3 => File::UniformPredicate,
            _ => File::Barrier,
        }
    }

    #[inline]
    pub const fn number(self) -> u32 {
        self.0 & NUMBER_MASK
    }

    #[inline]
    pub const fn is_virtual(self) -> bool {
        self.0 & PHYSICAL_TAG == 0
    }

    #[inline]
    pub const fn is_constant(self) -> bool {
        self.0 == Self::constant(self.file()).0
    }
}

impl SsaValue for Reg {
    #[inline]
    fn index(self) -> Option<usize> {
        self.is_virtual().then_some(self.number() as usize)
    }
}

impl std::fmt::Display for Reg {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let prefix = self.file().prefix();
        if self.is_virtual() {
            write!(out, "%{}{}", prefix.to_lowercase(), self.number())
        } else if self.is_constant() {
            write!(out, "{prefix}{}", if self.file().is_predicate() { 'T' } else { 'Z' })
        } else {
            write!(out, "{prefix}{}", self.number())
        }
    }
}

impl std::fmt::Debug for Reg {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, out)
    }
}
