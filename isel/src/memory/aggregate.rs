//! Warp-aggregated atomics. Where all lanes name one address, one lane applies their combined operand, and each
//! works out the old value that it would have been given.
//!
//! That is one of the orders in which the lanes' own relaxed atomics could have run. Only the lanes that are
//! active take part, so nothing here waits for another.

use ir::{AtomicOp, Cond, FunctionKind, ReduceOp, Sign};
use sass::{File, Mod, Op, Reg, Regs, SpecialReg};

use super::atomic::Atomic;
use crate::convergence::Lanes;
use crate::lut::{A, B};
use crate::operands::srcs;
use crate::selector::{Selector, guard_of};
use crate::word::Word;

const LAST_LANE: Word = Word::Imm(31);
/// The distances at which lanes exchange partial results.
const STEPS: [u32; 5] = [1, 2, 4, 8, 16];

fn reduction_of(op: AtomicOp) -> Option<ReduceOp> {
    Some(match op {
        AtomicOp::Add => ReduceOp::Add(Sign::Unsigned),
        AtomicOp::Min(sign) => ReduceOp::Min(sign),
        AtomicOp::Max(sign) => ReduceOp::Max(sign),
        AtomicOp::And => ReduceOp::And,
        AtomicOp::Or => ReduceOp::Or,
        AtomicOp::Xor => ReduceOp::Xor,
        _ => return None,
    })
}

impl Selector<'_> {
    /// Returns whether it has selected the atomic.
    pub(super) fn aggregate(&mut self, atomic: &Atomic<'_>) -> bool {
        let (Some(op), &[address, operand]) = (reduction_of(atomic.op), atomic.inst.args()) else {
            return false;
        };
        let (adds, is_common) = (atomic.op == AtomicOp::Add, self.convergence.is_uniform(operand));
        if !self.convergence.is_uniform(address)
            || (atomic.returns && !adds)
            || (is_common && op == ReduceOp::Xor)
        {
            return false;
        }
        let enabled = atomic.inst.guard().map_or(Word::TRUE, |guard| self.word(guard));
        let words = self.all_words(&[operand]);
        let may_use_redux = self.target.has_redux()
            && self.lanes != Lanes::Diverged
            && self.source.kind == FunctionKind::Kernel;
        let old = match words[..] {
            _ if is_common && atomic.returns => self.if_any_lane(atomic, enabled, |this, lanes| {
                this.add_for_each_lane(atomic, enabled, lanes, &words)
            }),
            _ if is_common => {
                let lanes = self.ballot(enabled);
                let total = if adds { self.times_lanes(&words, lanes, &[]) } else { words.to_vec() };
                self.apply_in_first_lane(atomic, enabled, lanes, &total)
            }
            [word] if may_use_redux && !atomic.returns => self.if_any_lane(atomic, enabled, |this, lanes| {
                let own = this.select_word(enabled, word, Word::Imm(op.identity()));
                let total = this.reduce_active_lanes(own, op);
                this.apply_in_first_lane(atomic, enabled, lanes, &[total])
            }),
            [word] => self.if_all_lanes(atomic, enabled, |this| this.combine_by_shuffles(atomic, op, word)),
            _ => return false,
        };
        if let (&[result], Some((&low, &high))) = (atomic.inst.results(), old.first().zip(old.last())) {
            self.define_pair(result, [low, high]);
        }
        true
    }

    /// Skips `emit`, which is given the enabled lanes, if there are none: a guard often stands for a rare case.
    fn if_any_lane(
        &mut self,
        atomic: &Atomic<'_>,
        enabled: Word,
        emit: impl FnOnce(&mut Self, Word) -> Vec<Word>,
    ) -> Vec<Word> {
        let lanes = self.ballot(enabled);
        if enabled == Word::TRUE {
            return emit(self, lanes);
        }
        let any = self.compare_words(lanes, Word::ZERO, Cond::Ne);
        let kept = if atomic.returns { self.all_words(atomic.inst.fallbacks()).to_vec() } else { Vec::new() };
        self.choose_together(any, |this| emit(this, lanes), |_| kept)
    }

    /// Shuffles in a fixed pattern need all 32 lanes. With fewer, each does its own atomic.
    fn if_all_lanes(
        &mut self,
        atomic: &Atomic<'_>,
        enabled: Word,
        emit: impl FnOnce(&mut Self) -> Vec<Word>,
    ) -> Vec<Word> {
        let lanes = self.ballot(enabled);
        let all = self.compare_words(lanes, Word::Imm(u32::MAX), Cond::Eq);
        self.choose_together(all, emit, |this| {
            this.atomic_in_each_lane(atomic);
            if atomic.returns { this.all_words(atomic.inst.results()).to_vec() } else { Vec::new() }
        })
    }

    /// Returns the leader's old value, if it is used.
    fn apply_in(&mut self, atomic: &Atomic<'_>, leads: Word, total: &[Word]) -> Vec<Word> {
        let old: Regs = total.iter().filter(|_| atomic.returns).map(|_| self.fresh(File::General)).collect();
        let mut inst = self.build_atomic(atomic, total, &old);
        inst.set_guard(Some(guard_of(leads)));
        self.emit(inst);
        old.into_iter().map(Word::Reg).collect()
    }

    fn apply_in_lane(&mut self, atomic: &Atomic<'_>, leader: Word, total: &[Word]) -> Vec<Word> {
        let lane = self.read_special(SpecialReg::LANE_ID);
        let leads = self.compare_words(lane, leader, Cond::Eq);
        let old = self.apply_in(atomic, leads, total);
        old.into_iter().map(|word| self.exchange(Mod::IDX, word, leader, LAST_LANE, Reg::PT)).collect()
    }

    fn apply_in_first_lane(
        &mut self,
        atomic: &Atomic<'_>,
        enabled: Word,
        lanes: Word,
        total: &[Word],
    ) -> Vec<Word> {
        let lower = self.read_special(SpecialReg::LT_MASK);
        let follows = self.any_bit(A & B, [lanes, lower, Word::ZERO]);
        let leads = self.combine_predicates(A & !B, [enabled, follows, Word::TRUE]);
        self.apply_in(atomic, leads, total)
    }

    /// `amount` times the number of `lanes`, plus `start` if there is one.
    fn times_lanes(&mut self, amount: &[Word], lanes: Word, start: &[Word]) -> Vec<Word> {
        let count = self.compute(Op::POPC, &[], srcs![lanes]).into();
        let start = [0, 1].map(|half| start.get(half).copied().unwrap_or(Word::ZERO));
        match *amount {
            [low, high] => self.multiply_64([count, Word::ZERO], [low, high], start).to_vec(),
            _ => vec![self.multiply_add(count, amount[0], start[0])],
        }
    }

    /// All lanes add the same amount, so a lane's old value follows from how many are below it.
    fn add_for_each_lane(
        &mut self,
        atomic: &Atomic<'_>,
        enabled: Word,
        lanes: Word,
        amount: &[Word],
    ) -> Vec<Word> {
        let leader = self.compute(Op::FLO, &[Mod::U32], srcs![lanes]).into();
        let total = self.times_lanes(amount, lanes, &[]);
        let first = self.apply_in_lane(atomic, leader, &total);
        let lower = self.read_special(SpecialReg::LT_MASK);
        let earlier = self.logic(A & B, [lanes, lower, Word::ZERO]);
        let mut old = self.times_lanes(amount, earlier, &first);
        for (word, kept) in old.iter_mut().zip(self.all_words(atomic.inst.fallbacks())) {
            *word = self.select_word(enabled, *word, kept);
        }
        old
    }

    /// A butterfly, or a prefix sum if the old values are used. Either leaves the total in the last lane.
    fn combine_by_shuffles(&mut self, atomic: &Atomic<'_>, op: ReduceOp, own: Word) -> Vec<Word> {
        let total = STEPS.map(Word::Imm).into_iter().fold(own, |total, step| {
            let other = if atomic.returns {
                let exists = self.fresh(File::Predicate);
                let below = self.exchange(Mod::UP, total, step, Word::ZERO, exists);
                self.select_word(exists.into(), below, Word::ZERO)
            } else {
                self.exchange(Mod::BFLY, total, step, LAST_LANE, Reg::PT)
            };
            self.combine_words(op, total, other)
        });
        let first = self.apply_in_lane(atomic, LAST_LANE, &[total]);
        let own_old = |first| {
            let earlier = self.subtract_words(total, own);
            self.add_words(first, earlier)
        };
        first.into_iter().map(own_old).collect()
    }

    fn combine_words(&mut self, op: ReduceOp, a: Word, b: Word) -> Word {
        match op {
            ReduceOp::Add(_) => self.add_words(a, b),
            ReduceOp::Min(sign) => self.extreme_word(a, b, sign, true),
            ReduceOp::Max(sign) => self.extreme_word(a, b, sign, false),
            ReduceOp::And => self.logic(A & B, [a, b, Word::ZERO]),
            ReduceOp::Or => self.logic(A | B, [a, b, Word::ZERO]),
            ReduceOp::Xor => self.logic(A ^ B, [a, b, Word::ZERO]),
        }
    }

    fn exchange(&mut self, mode: Mod, word: Word, lane: Word, clamp: Word, in_range: Reg) -> Word {
        let result = self.fresh(File::General);
        self.op(Op::SHFL, &[mode], &srcs![result, in_range], srcs![word, lane, clamp]);
        result.into()
    }
}
