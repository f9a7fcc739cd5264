//! Positions in the input, and the error that any stage can raise about one.

/// A byte offset into the PTX text; several inputs count as one text, end to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pos(pub u32);

/// A `.loc` directive: the PTX from `from` up to the next entry came from this source position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub from: Pos,
    pub file: u32,
    pub line: u32,
    pub column: u32,
    pub inlined: Option<Inlined>,
}

/// Where the compiler that wrote the PTX inlined the function that a line belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inlined {
    /// The index of an earlier entry, that of the call.
    pub call: u32,
    /// The offset of the function's name in [`DebugInfo::strings`](crate::DebugInfo::strings).
    pub name: u32,
}

/// Valid PTX that a stage cannot translate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Unsupported {
    pub pos: Pos,
    pub message: String,
}

impl Unsupported {
    pub fn new(pos: Pos, message: impl Into<String>) -> Self {
        Self { pos, message: message.into() }
    }
}
