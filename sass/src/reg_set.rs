//! Sets of physical registers.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use crate::{File, Reg};

/// Register numbers within one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegMask([u64; 4]);

impl RegMask {
    pub const EMPTY: Self = Self([0; 4]);

    /// The general registers among `regs`, without RZ.
    #[inline]
    pub fn general(regs: impl IntoIterator<Item = Reg>) -> Self {
        let mut mask = Self::EMPTY;
        let general = regs.into_iter().filter(|reg| reg.file() == File::General && !reg.is_constant());
        general.for_each(|reg| mask.insert(reg.number()));
        mask
    }

    /// The `count` numbers from `first`.
    #[inline]
    pub fn run(first: u32, count: u32) -> Self {
        let below = |end: u32, word: usize| match end.saturating_sub(64 * word as u32) {
            bits @ 0..64 => (1u64 << bits) - 1,
            _ => u64::MAX,
        };
        Self(std::array::from_fn(|word| below(first + count, word) & !below(first, word)))
    }

    #[inline]
    pub fn contains(&self, number: u32) -> bool {
        self.0.get(number as usize / 64).is_some_and(|word| word >> (number % 64) & 1 != 0)
    }

    #[inline]
    pub fn insert(&mut self, number: u32) {
        self.0[number as usize / 64] |= 1 << (number % 64);
    }

    #[inline]
    pub fn remove(&mut self, number: u32) {
        self.0[number as usize / 64] &= !(1 << (number % 64));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    #[inline]
    pub fn count(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    #[inline]
    pub fn first(&self) -> Option<u32> {
        (0..).zip(self.0).find(|&(_, bits)| bits != 0).map(|(word, bits)| 64 * word + bits.trailing_zeros())
    }

    /// One more than the highest number; 0 if there is none.
    pub fn end(&self) -> u32 {
        let last = self.0.iter().rposition(|&bits| bits != 0);
        last.map_or(0, |word| 64 * (word as u32 + 1) - self.0[word].leading_zeros())
    }

    /// Lowest first.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = u32> + Clone {
        std::iter::from_fn(move || self.first().inspect(|&number| self.remove(number)))
    }
}

impl BitOr for RegMask {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl BitOrAssign for RegMask {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAnd for RegMask {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

impl Sub for RegMask {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }
}

/// Physical registers of all files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegSet([RegMask; File::ALL.len()]);

impl RegSet {
    #[inline]
    pub fn contains(&self, reg: Reg) -> bool {
        self[reg.file()].contains(reg.number())
    }

    #[inline]
    pub fn insert(&mut self, reg: Reg) {
        self[reg.file()].insert(reg.number());
    }

    pub fn iter(&self) -> impl Iterator<Item = Reg> {
        File::ALL
            .into_iter()
            .flat_map(|file| self[file].iter().map(move |number| Reg::physical(file, number)))
    }
}

impl std::ops::Index<File> for RegSet {
    type Output = RegMask;

    #[inline]
    fn index(&self, file: File) -> &RegMask {
        &self.0[file as usize]
    }
}

impl std::ops::IndexMut<File> for RegSet {
    #[inline]
    fn index_mut(&mut self, file: File) -> &mut RegMask {
        &mut self.0[file as usize]
    }
}

impl FromIterator<Reg> for RegSet {
    fn from_iter<I: IntoIterator<Item = Reg>>(regs: I) -> Self {
        let mut set = Self::default();
        regs.into_iter().for_each(|reg| set.insert(reg));
        set
    }
}

impl BitOr for RegSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|file| self.0[file] | other.0[file]))
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|file| self.0[file] & other.0[file]))
    }
}

impl Sub for RegSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|file| self.0[file] - other.0[file]))
    }
}
