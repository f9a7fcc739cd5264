//! The pauses between the instructions of a program, before they are written into control fields.

pub struct Gaps {
    /// The cycles from each instruction to the next.
    pub after: Vec<u32>,
    /// The cycles to spend on entering each span.
    pub before_span: Vec<u32>,
    pub yields: Vec<bool>,
}
