//! Proves that at most one lane of a warp runs an instruction: the elected one, or one with a certain index.
//!
//! Either is the same lane for as long as it lives, so it does not matter when the test was made.

use ir::{Cond, IntrinsicOp, Op, Special, Value};

use crate::selector::Selector;
use crate::word::Word;

/// How many logic operations deep a predicate is searched.
const MAX_DEPTH: u32 = 6;
const WARP_SIZE: u32 = 32;

impl Selector<'_> {
    pub(super) fn block_has_one_lane(&self) -> bool {
        let mut conditions = self.convergence.conditions(self.source, self.block);
        conditions.any(|(predicate, truth)| self.singles_out(predicate, truth, MAX_DEPTH))
    }

    pub(super) fn holds_in_one_lane(&self, predicate: Value) -> bool {
        self.singles_out(predicate, true, MAX_DEPTH)
    }

    /// Whether the predicate can have this value in only one lane.
    fn singles_out(&self, predicate: Value, truth: bool, depth: u32) -> bool {
        let Some(def) = self.def(predicate).filter(|_| depth > 0) else { return false };
        match (def.op, truth, def.args()) {
            (Op::Intrinsic(id, _), true, &[mask]) => {
                self.source.intrinsics[id].op == IntrinsicOp::Elect && self.word(mask) == Word::Imm(u32::MAX)
            }
            (Op::And, true, args) | (Op::Or, false, args) => {
                args.iter().any(|&arg| self.singles_out(arg, truth, depth - 1))
            }
            (Op::Xor, _, &[inner, flip]) if self.bits(flip) == Some(1) => {
                self.singles_out(inner, !truth, depth - 1)
            }
            (Op::Compare(Cond::Eq), true, &[index, wanted])
            | (Op::Compare(Cond::Ne), false, &[index, wanted]) => {
                wanted.is_constant() && self.names_lane(index)
            }
            _ => false,
        }
    }

    /// Whether no two lanes have the same value. In a narrow block they may share `tid.x`.
    fn names_lane(&self, index: Value) -> bool {
        let Some(def) = self.def(index) else { return false };
        match (def.op, def.args()) {
            (Op::Special(Special::LaneId), _) => true,
            (Op::Special(Special::Tid(0)), _) => (self.source.bounds.required_threads)
                .is_some_and(|[x, y, z]| x % WARP_SIZE == 0 || (y, z) == (1, 1)),
            (Op::And, &[inner, mask]) => {
                self.bits(mask).is_some_and(|mask| mask.trailing_ones() >= WARP_SIZE.ilog2())
                    && self.def(inner).is_some_and(|def| def.op != Op::And)
                    && self.names_lane(inner)
            }
            _ => false,
        }
    }
}
