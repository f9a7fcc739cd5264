//! Places in the instruction word, and sets of targets.

/// A run of bits, optionally continued by a second run that holds the value's higher bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    start: u8,
    len: u8,
    high_start: u8,
    high_len: u8,
}

/// The bits from `first` to `last`, both included.
pub const fn bits(first: u8, last: u8) -> Field {
    Field { start: first, len: last - first + 1, high_start: 0, high_len: 0 }
}

pub const fn bit(position: u8) -> Field {
    bits(position, position)
}

const fn ones(len: u8) -> u64 {
    (1 << len) - 1
}

impl Field {
    /// Holds only zero, in no bits.
    pub const NONE: Self = Self { start: 0, len: 0, high_start: 0, high_len: 0 };

    pub const fn then(self, high: Self) -> Self {
        Self { high_start: high.start, high_len: high.len, ..self }
    }

    pub const fn len(self) -> u8 {
        self.len + self.high_len
    }

    pub const fn mask(self) -> u128 {
        self.place(u64::MAX)
    }

    /// The word that has the low bits of `value` here.
    #[inline]
    pub const fn place(self, value: u64) -> u128 {
        let low = ((value & ones(self.len)) as u128) << self.start;
        if self.high_len == 0 {
            return low;
        }
        low | ((value >> self.len & ones(self.high_len)) as u128) << self.high_start
    }

    #[inline]
    pub fn place_unsigned(self, value: u64) -> Option<u128> {
        (value <= ones(self.len())).then(|| self.place(value))
    }

    #[inline]
    pub fn place_signed(self, value: i64) -> Option<u128> {
        matches!(value >> (self.len() - 1), 0 | -1).then(|| self.place(value as u64))
    }

    #[inline]
    pub const fn get(self, word: u128) -> u64 {
        let low = (word >> self.start) as u64 & ones(self.len);
        low | ((word >> self.high_start) as u64 & ones(self.high_len)) << self.len
    }

    pub const fn get_signed(self, word: u128) -> i64 {
        let unused = 64 - self.len();
        (self.get(word) as i64) << unused >> unused
    }

    pub const fn is_set(self, word: u128) -> bool {
        self.get(word) != 0
    }
}

pub const OPCODE: Field = bits(0, 8);
/// Which sources are registers, immediates, constants or uniform registers.
pub const VARIANT: Field = bits(9, 11);
pub const HAS_UNIFORM: Field = bit(91);
pub const GUARD: Field = bits(12, 14);
pub const GUARD_NEGATED: Field = bit(15);
pub const IMMEDIATE: Field = bits(32, 63);
pub const CONSTANT_WORD: Field = bits(40, 53);
pub const CONSTANT_BYTE: Field = bits(38, 53);
pub const CONSTANT_BANK: Field = bits(54, 58);
pub const SPECIAL: Field = bits(72, 79);
pub const STALL: Field = bits(105, 108);
pub const STAYS: Field = bit(109);
pub const WRITE_SCOREBOARD: Field = bits(110, 112);
pub const READ_SCOREBOARD: Field = bits(113, 115);
pub const WAIT: Field = bits(116, 121);
pub const REUSE: Field = bits(122, 125);
pub const NO_SCOREBOARD: u64 = 7;
