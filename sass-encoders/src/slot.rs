//! Fields that hold operands, and the ones that most forms share.

use sass::{File, Flags, Inst, Mod, Mods, OperandRef};

use crate::field::{Field, bit, bits};
use crate::width::Width;

/// An operand's place in the row of its operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Dst(u8),
    Src(u8),
    /// The slot prints something that is no operand.
    Nowhere,
}

impl Position {
    pub const MAX_DSTS: usize = 3;
    pub const COUNT: usize = 12;

    /// Destinations first, then sources.
    pub const fn index(self) -> usize {
        match self {
            Self::Dst(index) => index as usize,
            Self::Src(index) => Self::MAX_DSTS + index as usize,
            Self::Nowhere => Self::COUNT - 1,
        }
    }

    pub const fn bit(self) -> u16 {
        1 << self.index()
    }

    /// The source that stands `distance` places later.
    pub const fn after(self, distance: u8) -> Self {
        match self {
            Self::Src(index) => Self::Src(index + distance),
            _ => Self::Nowhere,
        }
    }

    #[inline]
    pub fn of(self, inst: &Inst) -> OperandRef<'_> {
        match self {
            Self::Dst(index) => inst.dst(usize::from(index)),
            Self::Src(index) => inst.src(usize::from(index)),
            Self::Nowhere => inst.dst(usize::MAX),
        }
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Dst(index) => write!(out, "destination {index}"),
            Self::Src(index) => write!(out, "source {index}"),
            Self::Nowhere => out.write_str("an operand"),
        }
    }
}

/// How the bits of an immediate are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Literal {
    Unsigned,
    Signed,
    F32,
    /// The high word.
    F64,
    /// Two halves, in the instruction's 16-bit format.
    HalfPair,
    /// A float of the instruction's source type.
    SourceFloat,
    Scoreboard,
    ScoreboardSet,
    QuadSigns,
}

/// A set of flags of which a field selects one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selector {
    Halves,
    HighHalf,
    Byte,
    Scale,
    Layout,
}

impl Selector {
    /// By the field's value.
    pub const fn choices(self) -> &'static [Flags] {
        const NONE: Flags = Flags::empty();
        const B3: Flags = Flags::B1.union(Flags::B2);
        match self {
            Self::Halves => &[NONE, Flags::F32, Flags::H0_H0, Flags::H1_H1, Flags::H0_NH1],
            Self::HighHalf => &[NONE, Flags::H1],
            Self::Byte => &[NONE, Flags::B1, Flags::B2, B3],
            Self::Scale => &[NONE, Flags::X4, Flags::X8, Flags::X16],
            Self::Layout => &[NONE, Flags::COL],
        }
    }
}

/// Where an operand's flags go.
#[derive(Clone, Copy, Debug)]
pub struct FlagFields {
    /// Holds `NOT` instead if the instruction has `.X`.
    pub neg: Field,
    pub not: Field,
    pub abs: Field,
    pub selector: Selector,
    pub selected: Field,
}

impl FlagFields {
    pub const NONE: Self = Self {
        neg: Field::NONE,
        not: Field::NONE,
        abs: Field::NONE,
        selector: Selector::HighHalf,
        selected: Field::NONE,
    };

    pub const fn neg(position: u8) -> Self {
        Self { neg: bit(position), ..Self::NONE }
    }

    pub const fn not(position: u8) -> Self {
        Self { not: bit(position), ..Self::NONE }
    }

    pub const fn neg_abs(neg: u8, abs: u8) -> Self {
        Self { abs: bit(abs), ..Self::neg(neg) }
    }

    pub const fn select(self, selector: Selector, selected: Field) -> Self {
        Self { selector, selected, ..self }
    }
}

/// The kinds of operand beside a general register that a flexible source takes.
pub const IMM: u8 = 1;
pub const CONST: u8 = 2;
pub const UR: u8 = 4;

/// A source that may be an immediate, a constant or a uniform register, which all live in bits 32 to 63.
#[derive(Clone, Copy, Debug)]
pub struct Flexible {
    /// The variants for an immediate, a constant and a uniform register.
    pub variants: [u8; 3],
    pub kinds: u8,
    /// Where a register goes.
    pub home: u8,
    /// The register moves to bit 64 when the next source takes bits 32 to 63.
    pub gives_way: bool,
    /// The flags of a register at bit 64; the slot's own are for bits 32 to 63.
    pub high_flags: FlagFields,
    pub literal: Literal,
}

pub const VARIANTS_OF_B: [u8; 3] = [4, 5, 6];
pub const VARIANTS_OF_C: [u8; 3] = [2, 3, 7];

/// Base registers, uniform base and offset: three sources, and a fourth if there is a descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    /// Where the base register goes, if there may be one.
    pub base: Option<u8>,
    pub offset: Field,
    /// Where the uniform base or the descriptor goes, if there may be one.
    pub uniform: Option<u8>,
    /// Of a uniform base, unless the address is 64 bits wide.
    pub uniform_width: u8,
    /// The variants without and with a uniform register, if the address chooses the variant.
    pub variants: Option<[u8; 2]>,
    /// Beside a uniform register, says that the base is a pair. Such an address is 64 bits wide with `.E`.
    pub wide: Field,
    /// Says that the uniform register is a descriptor.
    pub described: Field,
    /// Whether an absent uniform base is printed as `URZ`.
    pub shows_zero: bool,
}

impl Address {
    /// Whether the instruction has a uniform register field even with no such operand.
    pub const fn is_always_uniform(&self) -> bool {
        self.uniform.is_some() && self.variants.is_none()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Codec {
    /// The stored number is the register's, exclusive-or `invert`.
    Register {
        file: File,
        start: u8,
        invert: u8,
    },
    /// The register of an earlier slot, printed again.
    Repeat(Position),
    Immediate {
        field: Field,
        literal: Literal,
    },
    Flexible(Flexible),
    /// `c[bank][index + byte offset]`, with the index register at bit 24 if there is one.
    Constant {
        index: Option<File>,
    },
    /// A texture or surface handle in a constant bank.
    BoundHandle,
    Address(Address),
    Special,
    /// A place in the code, in units of `1 << shift` bytes.
    Code {
        field: Field,
        shift: u8,
        base: CodeBase,
    },
    /// The two matrix descriptors of a warpgroup MMA, or only the second.
    MatrixDescriptors {
        start: u8,
        has_first: bool,
    },
    /// Prints the modifiers of the form's field with this index.
    Keyword(u8),
    /// Prints `PR`, which stands for all predicates.
    AllPredicates,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeBase {
    /// Counts from the next instruction.
    Next,
    /// The same, but printed as the distance.
    NextShownAsDistance,
    Zero,
}

/// What an absent operand means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absent {
    Refused,
    /// This value of the field, which is printed all the same.
    Shown(u8),
    /// This value of the field, which is not printed.
    Hidden(u8),
}

/// Text around an operand that says nothing about its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decoration {
    None,
    /// Follows the operand before it with no comma.
    Joined,
    Brackets,
    Descriptor,
    Sign,
    Row,
    Column,
    Shifted24,
    Shifted28,
}

/// The values of a predicate field that includes its negation.
pub const TRUE: u8 = 7;
pub const FALSE: u8 = 15;
pub const ZERO_REGISTER: u8 = 255;

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub position: Position,
    pub codec: Codec,
    pub width: Width,
    pub flags: FlagFields,
    pub reuse: Field,
    pub absent: Absent,
    /// The operand exists only with the first modifier and without the second.
    pub needs: Option<Mod>,
    pub excluded_by: Option<Mod>,
    /// The value of the field when the operand does not exist.
    pub idle: u8,
    pub decoration: Decoration,
}

pub const fn register_field(file: File, start: u8) -> Field {
    let len = match file {
        File::General => 8,
        File::Uniform => 6,
        File::Barrier => 4,
        File::Predicate | File::UniformPredicate => 3,
    };
    bits(start, start + len - 1)
}

impl Slot {
    pub const fn new(position: Position, codec: Codec) -> Self {
        Self {
            position,
            codec,
            width: Width::Fixed(1),
            flags: FlagFields::NONE,
            reuse: Field::NONE,
            absent: Absent::Refused,
            needs: None,
            excluded_by: None,
            idle: 0,
            decoration: Decoration::None,
        }
    }

    pub const fn positions(&self) -> u16 {
        match &self.codec {
            Codec::Address(address) if address.described.len() > 0 => self.position.bit() * 0b1111,
            Codec::Address(_) => self.position.bit() * 0b111,
            _ => self.position.bit(),
        }
    }

    #[inline]
    pub fn exists(&self, mods: &Mods) -> bool {
        self.needs.is_none_or(|needed| mods.has(needed))
            && self.excluded_by.is_none_or(|excluded| !mods.has(excluded))
    }

    pub const fn width(self, width: Width) -> Self {
        Self { width, ..self }
    }

    pub const fn pair(self) -> Self {
        self.width(Width::Fixed(2))
    }

    pub const fn flags(self, flags: FlagFields) -> Self {
        Self { flags, ..self }
    }

    pub const fn reuse(self, position: u8) -> Self {
        Self { reuse: bit(position), ..self }
    }

    pub const fn no_reuse(self) -> Self {
        Self { reuse: Field::NONE, ..self }
    }

    pub const fn or(self, value: u8) -> Self {
        Self { absent: Absent::Shown(value), ..self }
    }

    pub const fn hidden_at(self, value: u8) -> Self {
        Self { absent: Absent::Hidden(value), ..self }
    }

    pub const fn with(self, modifier: Mod, idle: u8) -> Self {
        Self { needs: Some(modifier), idle, ..self }
    }

    pub const fn without(self, modifier: Mod, idle: u8) -> Self {
        Self { excluded_by: Some(modifier), idle, ..self }
    }

    pub const fn decorated(self, decoration: Decoration) -> Self {
        Self { decoration, ..self }
    }

    /// A predicate whose number is stored complemented, and which is not printed when true.
    pub const fn complemented(mut self) -> Self {
        if let Codec::Register { invert, .. } = &mut self.codec {
            *invert = 7;
        }
        self.hidden_at(0)
    }

    const fn flexible(&mut self) -> &mut Flexible {
        match &mut self.codec {
            Codec::Flexible(flexible) => flexible,
            _ => panic!("not a flexible source"),
        }
    }

    pub const fn literal(mut self, literal: Literal) -> Self {
        self.flexible().literal = literal;
        self
    }

    pub const fn only(mut self, kinds: u8) -> Self {
        self.flexible().kinds = kinds;
        self
    }

    /// The flags of a flexible source whose register can be in either place.
    pub const fn both_flags(mut self, low: FlagFields, high: FlagFields) -> Self {
        self.flexible().high_flags = high;
        self.flags(low)
    }
}

pub const fn dst(index: u8, file: File, start: u8) -> Slot {
    let slot = Slot::new(Position::Dst(index), Codec::Register { file, start, invert: 0 });
    if matches!(file, File::Barrier) { slot } else { slot.or(file.size() as u8) }
}

pub const fn src(index: u8, file: File, start: u8) -> Slot {
    Slot::new(Position::Src(index), Codec::Register { file, start, invert: 0 })
}

pub const fn general(index: u8, start: u8) -> Slot {
    src(index, File::General, start)
}

pub const fn uniform(index: u8, start: u8) -> Slot {
    src(index, File::Uniform, start)
}

/// A predicate source, followed by the bit that negates it.
pub const fn predicate(index: u8, start: u8) -> Slot {
    src(index, File::Predicate, start).flags(FlagFields::not(start + 3))
}

pub const fn uniform_predicate(index: u8, start: u8) -> Slot {
    src(index, File::UniformPredicate, start).flags(FlagFields::not(start + 3))
}

pub const fn immediate(index: u8, field: Field) -> Slot {
    literal(index, field, Literal::Unsigned)
}

pub const fn literal(index: u8, field: Field, literal: Literal) -> Slot {
    Slot::new(Position::Src(index), Codec::Immediate { field, literal })
}

pub const fn keyword(mod_field: u8) -> Slot {
    Slot::new(Position::Nowhere, Codec::Keyword(mod_field))
}

pub const fn address(index: u8, address: Address) -> Slot {
    Slot::new(Position::Src(index), Codec::Address(address))
}

pub const RESULT: Slot = dst(0, File::General, 16);
pub const UNIFORM_RESULT: Slot = dst(0, File::Uniform, 16);

pub const fn first_predicate_result(index: u8) -> Slot {
    dst(index, File::Predicate, 81)
}

pub const fn second_predicate_result(index: u8) -> Slot {
    dst(index, File::Predicate, 84)
}

pub const fn condition(index: u8) -> Slot {
    predicate(index, 87)
}

pub const A: Slot = general(0, 24).reuse(122);

const fn flexible(index: u8, variants: [u8; 3], home: u8, gives_way: bool) -> Slot {
    let (high_flags, literal) = (FlagFields::NONE, Literal::Unsigned);
    let flexible = Flexible { variants, kinds: IMM | CONST | UR, home, gives_way, high_flags, literal };
    Slot::new(Position::Src(index), Codec::Flexible(flexible))
}

/// The second source, where it alone is flexible.
pub const fn b(index: u8) -> Slot {
    flexible(index, VARIANTS_OF_B, 32, false).reuse(123)
}

/// The second source, before a flexible third one.
pub const fn b_before_c(index: u8) -> Slot {
    flexible(index, VARIANTS_OF_B, 32, true).reuse(123)
}

/// A flexible third source.
pub const fn c(index: u8) -> Slot {
    flexible(index, VARIANTS_OF_C, 64, false).reuse(124)
}

/// A second source that is wired as a third one, except that its register is at bit 32.
pub const fn addend(index: u8) -> Slot {
    flexible(index, VARIANTS_OF_C, 32, false).reuse(124)
}

/// A third source that is always a register.
pub const fn register_c(index: u8) -> Slot {
    general(index, 64).reuse(124)
}
