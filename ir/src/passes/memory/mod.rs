//! Passes over loads and stores, and the test of whether two of them can overlap.

pub(super) mod forward;
pub(super) mod lines;
mod pointers;
pub(super) mod prefetch;
pub(super) mod vectorize;

use self::pointers::{Object, Pointers};
use crate::{Access, Effects, Inst, Value};

/// The bytes that an access touches.
#[derive(Clone, Copy)]
struct Location {
    access: Access,
    base: Value,
    object: Object,
    guard: Option<Value>,
}

impl Location {
    fn of(inst: &Inst, pointers: &Pointers) -> Option<Self> {
        let (access, base) = (inst.op.access()?, inst.args()[0]);
        Some(Self { access, base, object: pointers.object(base), guard: inst.guard() })
    }

    fn bytes(&self) -> std::ops::Range<i32> {
        self.access.offset..self.access.offset.saturating_add(self.access.size.into())
    }

    fn may_overlap(&self, other: &Self) -> bool {
        if self.base == other.base && self.access.space == other.access.space {
            let is_near =
                self.access.offset.abs_diff(other.access.offset) < self.access.space.neighbours_reach();
            return self.bytes().start < other.bytes().end && other.bytes().start < self.bytes().end
                || self.guard != other.guard && is_near;
        }
        self.access.space.reads().intersects(other.access.space.reads())
            && !self.object.excludes(other.object)
    }

    /// Whether an instruction with these effects, at `place` if that is known, may write these bytes.
    fn is_written_by(&self, effects: Effects, place: Option<&Self>) -> bool {
        effects.clobbered_reads().intersects(self.access.space.reads())
            && (effects.contains(Effects::ORDERED) || place.is_none_or(|place| self.may_overlap(place)))
    }
}

/// Whether an access is free to move and to merge.
fn is_plain(inst: &Inst) -> bool {
    inst.op.access().is_some_and(|access| !access.has_policy) && !inst.op.effects().contains(Effects::ORDERED)
}
