//! The syntax tree of one top-level item. Its lists live in arenas that the next item reuses.

use super::constant::Constant;
use crate::diagnostic::Span;

/// A run of entries in one of the arenas of [`Tree`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Run {
    pub start: u32,
    pub end: u32,
}

impl Run {
    pub fn of<T>(self, arena: &[T]) -> &[T] {
        &arena[self.start as usize..self.end as usize]
    }

    /// From `start` to the end of the arena.
    pub fn since<T>(start: u32, arena: &[T]) -> Run {
        Run { start, end: arena.len() as u32 }
    }
}

#[derive(Default)]
pub(crate) struct Tree {
    pub statements: Vec<Statement>,
    pub operands: Vec<Operand>,
    pub declarations: Vec<Declaration>,
    pub signatures: Vec<Signature>,
    pub initialisers: Vec<Initialiser>,
    pub inlinings: Vec<InlinedAt>,
}

/// The pragmas that have an effect.
pub(crate) const NO_UNROLL: &str = "\"nounroll\"";
pub(crate) const SPILL_TO_SHARED: &str = "\"enable_smem_spilling\"";
pub(crate) const NO_INLINE: &str = "\"noinline\"";

pub(crate) enum Item {
    Version(Span),
    Target(Vec<Span>),
    AddressSize(Span, u64),
    File {
        index: u64,
        path: Span,
    },
    Pragma(Vec<Span>),
    Alias {
        name: Span,
        aliasee: Span,
    },
    /// Every entry of `Tree::declarations`.
    Variables,
    /// The body, if there is one, is all of `Tree::statements`.
    Function {
        linkage: Option<Span>,
        is_entry: bool,
        name: Span,
        signature: Signature,
        has_body: bool,
    },
    /// Debug information, which is checked and dropped: line tables come from `.loc`.
    Section {
        name: Span,
        entries: Span,
    },
}

#[derive(Default)]
pub(crate) struct Signature {
    pub results: Run,
    pub parameters: Run,
    pub directives: Vec<Directive>,
}

/// `.maxntid 256, 1, 1`, `.noreturn` and the like. For a `.pragma`, the name is its quoted text.
pub(crate) struct Directive {
    pub name: Span,
    pub values: Vec<u64>,
}

/// What stands between the state space and the name.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Qualifiers {
    pub linkage: Option<Span>,
    pub space: Span,
    pub align: Option<u64>,
    pub vector: Option<Span>,
    pub ty: Option<Span>,
    pub managed: Option<Span>,
    /// The first of the attributes after the type, which describe what a kernel's parameter points to.
    pub pointee_attribute: Option<Span>,
    pub pointer: bool,
    pub pointee_space: Option<Span>,
    pub pointee_align: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub qualifiers: Qualifiers,
    pub name: Span,
    /// `%r<8>` declares `%r0` to `%r7`.
    pub count: Option<u64>,
    /// `None` for `[]` and `[0]`.
    pub dimensions: Vec<Option<u64>>,
    pub initialiser: Run,
}

/// An initialiser, flattened.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Initialiser {
    Open(Span),
    Close,
    Constant(Constant, Span),
    /// `name = value`, for a texture, a sampler or a surface.
    Field(Span),
    /// With a `mask`, one byte of the address.
    Address {
        name: Span,
        offset: i64,
        generic: bool,
        mask: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Statement {
    Instruction(Instruction),
    Label(Span),
    Declarations(Run),
    OpenScope,
    CloseScope,
    /// With an index into [`Tree::inlinings`].
    Location(Span, Place, Option<u32>),
    Pragma(Span),
    /// `.loc_intermediate`: a place in the code between the source and the PTX.
    IntermediateLocation(Span),
    BranchTargets {
        name: Span,
        labels: Run,
    },
    CallTargets {
        name: Span,
        functions: Run,
    },
    CallPrototype {
        name: Span,
        signature: u32,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

/// `function_name name+offset, inlined_at call`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InlinedAt {
    pub name: Span,
    pub offset: u32,
    pub call: Place,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    /// The predicate, and whether it is negated.
    pub guard: Option<(Span, bool)>,
    /// The opcode with its modifiers.
    pub mnemonic: Span,
    pub operands: Run,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub span: Span,
    pub kind: OperandKind,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum OperandKind {
    /// With any selector, as in `%tid.x`.
    Name,
    /// `!name`
    Not(Span),
    /// `-name`
    Negated(Span),
    Constant(Constant),
    /// `name+4`
    Offset(Span, i64),
    /// `name[index]`; the run holds the index.
    Element(Span, Run),
    /// `[name+4]`
    Address(Span, i64),
    /// `[64]`
    Absolute(i64),
    /// `{a, b}`
    Vector(Run),
    /// `(a, b)`
    List(Run),
    /// `[texture, {x, y}]`
    Tuple(Run),
    /// `a|b`
    Pair(Run),
    /// In `.branchtargets`, `L<3>` is `L0, L1, L2`. The span is that of `L`.
    Labels(u64),
}
