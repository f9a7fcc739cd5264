//! The class of an instruction, and what follows from it.

use crate::class::Class;
use crate::{File, Inst, Mod, Op, Src, Target};

/// Instructions of one queue read their sources in the order of issue, so one may overwrite another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Global,
    Shared,
}

fn touches_general(inst: &Inst) -> bool {
    inst.src(0).file() == Some(File::General)
        || inst.defs().iter().any(|def| def.file() == File::General && !def.is_constant())
}

impl Class {
    #[inline]
    pub fn of(inst: &Inst, target: Target) -> Self {
        match (inst.op.info().class, inst.op) {
            (Self::Half, Op::HFMA2) if inst.has(Mod::MMA) => Self::HalfMma,
            (Self::Half, _) if inst.has(Mod::F32) => Self::HalfWiden,
            (Self::Mma33, _) => Self::of_mma(inst),
            (Self::Special, Op::R2UR) if target.has_fixed_latency_r2ur() => Self::ToUniform,
            // Without a general register, it stays in the branch unit.
            (Self::Special, Op::BMOV) if !touches_general(inst) => Self::Control,
            (Self::Control, Op::CCTL) if !inst.src(Src::Base).is_absent() => Self::Remote,
            (class, _) => class,
        }
    }

    /// The size of the first factor tells the shape: each of its registers costs the same time.
    fn of_mma(inst: &Inst) -> Self {
        let sparse = !inst.src_if_named(Src::Metadata).is_absent();
        match (inst.op, inst.src(0).regs.len()) {
            _ if sparse || inst.src(0).reg().is_some_and(|reg| reg.is_constant()) => Self::Mma33,
            (Op::IMMA, 1) => Self::Mma14,
            (Op::HMMA, 2) if inst.has(Mod::TF32) || inst.has(Mod::BF16) => Self::Mma24,
            (Op::HMMA | Op::IMMA, 2) => Self::Mma16,
            (Op::HMMA | Op::IMMA, 4) => Self::Mma24,
            _ => Self::Mma33,
        }
    }

    #[inline]
    pub fn is_mma(self) -> bool {
        matches!(self, Self::Mma14 | Self::Mma16 | Self::Mma24 | Self::Mma33)
    }

    /// Whether no distance is long enough: scoreboards tell when it has read and when it has written.
    #[inline]
    pub fn is_decoupled(self, target: Target) -> bool {
        match self {
            Self::Double | Self::Carryless => !target.has_fixed_latency_doubles(),
            _ if self.is_mma() => !target.has_fixed_latency_mma(),
            _ => self == Self::DoubleMma || self.is_queued(),
        }
    }

    /// Whether scoreboards alone protect its results, on every target.
    #[inline]
    pub(super) fn is_queued(self) -> bool {
        (Self::Transcendental..=Self::Commit).contains(&self)
    }

    /// Whether it needs a predicate operand as early as it needs its guard.
    pub(super) fn reads_early(self, file: File) -> bool {
        let in_step = matches!(
            self,
            Self::Alu | Self::Float | Self::Multiply | Self::Wide | Self::Half | Self::HalfCompare
        );
        !(in_step || self == Self::Pseudo || (self == Self::Uniform && file == File::UniformPredicate))
    }
}
