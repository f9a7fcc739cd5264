//! Why an instruction, a word or a line was refused.

use sass::{Mod, Target};

use crate::slot::Position;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot encode `{instruction}` for {target}: {reason}")]
    Encode { target: Target, instruction: String, reason: String },
    #[error("{word:#034x} is not an instruction that warpas knows on {target}")]
    Decode { target: Target, word: u128 },
    #[error("cannot parse `{line}`: {reason}")]
    Parse { line: String, reason: String },
}

/// Why one form does not fit an instruction. Cheap to make, since trying forms is the normal way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("the target has no such instruction")]
    Operation,
    #[error("it needs a modifier such as .{}", .0.name())]
    MissingModifier(Mod),
    #[error("it does not take .{} here", .0.name())]
    Modifier(Mod),
    #[error("{0} {1}")]
    Operand(Position, Problem),
    #[error("the guard is not a physical predicate of the right file")]
    Guard,
    #[error("{0}")]
    Control(&'static str),
}

/// In order of how nearly the operand fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Problem {
    #[error("is not expected")]
    Unexpected,
    #[error("is missing or of the wrong kind")]
    Kind,
    #[error("has a flag that cannot be encoded")]
    Flags,
    #[error("does not fit its field")]
    Range,
    #[error("must have {0} register(s)")]
    Width(u8),
    #[error("is not an aligned run of physical registers")]
    Tuple,
}

impl Misfit {
    /// Of the forms that were tried, the one that came nearest explains the refusal.
    pub fn nearness(self) -> (u8, Option<Problem>) {
        match self {
            Self::Operation => (0, None),
            Self::MissingModifier(_) => (1, None),
            Self::Modifier(_) => (2, None),
            Self::Operand(_, problem) => (3, Some(problem)),
            Self::Guard | Self::Control(_) => (4, None),
        }
    }
}
