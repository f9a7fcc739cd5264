//! Barriers and the operations that exchange data within a warp.
//!
//! The machine instructions take no mask and act on the lanes that are active. So the lanes of the mask
//! are gathered first, and lanes outside it, which may be present too, are kept out of the result.

use ir::{BarrierOp, Cond, ReduceOp, ShuffleMode, Sign, Type, VoteMode};
use sass::{File, Mod, Mods, Op, Operand, Reg};

use crate::convergence::{Lanes, WarpOp};
use crate::lut::{A, B};
use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

const ALL_LANES: Word = Word::Imm(u32::MAX);

impl Selector<'_> {
    /// Waits for the operation's lanes, unless they are known to be here.
    pub(crate) fn gather_lanes(&mut self, op: WarpOp) {
        let mask = op.mask.map_or(ALL_LANES, |mask| self.word(mask));
        if self.lanes != Lanes::Converged && self.synced_mask.replace(mask) != Some(mask) {
            self.wait_for_lanes(mask);
        }
    }

    fn wait_for_lanes(&mut self, mask: Word) {
        match mask {
            ALL_LANES if self.target.has_warpsync_all() => self.op(Op::WARPSYNC, &[Mod::ALL], &[], []),
            Word::Imm(_) if !self.target.has_warpsync_all() => self.op(Op::WARPSYNC, &[], &[], srcs![mask]),
            _ => {
                let mask = self.virtual_reg(mask);
                self.op(Op::WARPSYNC, &[], &[], srcs![mask]);
            }
        }
    }

    /// `bar.warp.sync` also orders memory accesses, so a converged warp gets a `NOP` that none crosses.
    pub(crate) fn warp_sync(&mut self, mask: Word) {
        if self.lanes == Lanes::Converged {
            self.op(Op::NOP, &[], &[], []);
        } else {
            self.synced_mask = Some(mask);
            self.wait_for_lanes(mask);
        }
    }

    pub(crate) fn barrier(&mut self, inst: &ir::Inst, op: BarrierOp, counted: bool, aligned: bool) {
        // Folding can leave any constant here, in code that never runs.
        let mut operand = |index: usize, fits: std::ops::Range<u32>| match self.word(inst.args()[index]) {
            word @ Word::Imm(bits) if !fits.contains(&bits) => self.virtual_reg(word).into(),
            word => word,
        };
        let (mut id, mut count) = (operand(0, 0..16), counted.then(|| operand(1, 1..1 << 12)));
        if let Some(threads) = count.filter(|count| count.imm().is_none() && id.imm().is_none()) {
            let threads = self.shift_left(threads, Word::Imm(16));
            id = self.logic(A | (B & crate::lut::C), [threads, Word::Imm(0xf), id]);
            count = Some(id);
        }
        let mut mods: Mods = match op {
            BarrierOp::Sync => [Mod::SYNC].into_iter().collect(),
            BarrierOp::Arrive => [Mod::ARV].into_iter().collect(),
            BarrierOp::PopCount => [Mod::RED, Mod::POPC].into_iter().collect(),
            BarrierOp::And => [Mod::RED, Mod::AND].into_iter().collect(),
            BarrierOp::Or => [Mod::RED, Mod::OR].into_iter().collect(),
        };
        // The cases in which ptxas lets a warp run on until it needs the barrier.
        let defers = match op {
            BarrierOp::Arrive => false,
            BarrierOp::Sync if !aligned => self.target.unaligned_sync_defers_blocking(),
            _ => self.target.barriers_defer_blocking(),
        };
        if defers {
            mods.push(Mod::DEFER_BLOCKING);
        }
        let reduced = inst.args().get(1 + usize::from(counted)).map(|&predicate| self.word(predicate));
        let [count, reduced] = [count, reduced].map(|word| word.map_or(Operand::ABSENT, Operand::from));
        self.op(Op::BAR, &mods, &[], srcs![id, count, reduced]);
        if let [result] = *inst.results() {
            let reg = self.define_fresh(&[result])[0];
            let dsts =
                if op == BarrierOp::PopCount { srcs![reg, Operand::ABSENT] } else { srcs![Reg::RZ, reg] };
            self.op(Op::B2R, &[Mod::RESULT], &dsts, []);
        }
    }

    pub(crate) fn shuffle(&mut self, inst: &ir::Inst, mode: ShuffleMode) {
        let [value, lane, clamp] = [0, 1, 2].map(|index| self.word(inst.args()[index]));
        let lane = lane.imm().map_or(lane, |bits| Word::Imm(bits & 0x1f));
        let clamp = clamp.imm().map_or(clamp, |bits| Word::Imm(bits & 0x1f1f));
        let mode = match mode {
            ShuffleMode::Index => Mod::IDX,
            ShuffleMode::Up => Mod::UP,
            ShuffleMode::Down => Mod::DOWN,
            ShuffleMode::Butterfly => Mod::BFLY,
        };
        let results = self.define_fresh(inst.results());
        let in_range =
            inst.results().get(1).filter(|&&result| self.is_used(result)).map_or(Reg::PT, |_| results[1]);
        self.op(Op::SHFL, &[mode], &srcs![results[0], in_range], srcs![value, lane, clamp]);
    }

    pub(crate) fn ballot(&mut self, predicate: Word) -> Word {
        let lanes = self.fresh(File::General);
        self.op(Op::VOTE, &[Mod::ANY], &srcs![lanes, Reg::PT], srcs![predicate]);
        lanes.into()
    }

    fn any_of(&mut self, predicate: Word, mask: Word) -> Word {
        let lanes = self.ballot(predicate);
        self.any_bit(A & B, [lanes, mask, Word::ZERO])
    }

    pub(crate) fn vote(&mut self, inst: &ir::Inst, mode: VoteMode) {
        let [predicate, mask] = [0, 1].map(|index| self.word(inst.args()[index]));
        let result = match mode {
            VoteMode::Ballot => {
                let lanes = self.ballot(predicate);
                self.logic(A & B, [lanes, mask, Word::ZERO])
            }
            _ if mask == ALL_LANES && (mode == VoteMode::Any || self.target.votes_in_every_mode()) => {
                let result = self.fresh(File::Predicate);
                let kind = match mode {
                    VoteMode::All => Mod::ALL,
                    VoteMode::Uniform => Mod::EQ,
                    _ => Mod::ANY,
                };
                self.op(Op::VOTE, &[kind], &srcs![Operand::ABSENT, result], srcs![predicate]);
                result.into()
            }
            VoteMode::Any => self.any_of(predicate, mask),
            VoteMode::All => self.any_of(predicate.inverted(), mask).inverted(),
            VoteMode::Uniform => {
                let [some, not_all] = [predicate, predicate.inverted()].map(|side| self.any_of(side, mask));
                self.combine_predicates(!(A & B), [some, not_all, Word::TRUE])
            }
        };
        self.define(inst.results()[0], result);
    }

    /// The active lanes that hold the same value.
    pub(crate) fn peers(&mut self, value: ir::Value) -> Word {
        let mods: &[Mod] = if self.ty(value) == Type::B64 { &[Mod::ANY, Mod::U64] } else { &[Mod::ANY] };
        let source = self.tuple(&self.all_words(&[value]));
        self.compute(Op::MATCH, mods, [source]).into()
    }

    pub(crate) fn match_lanes(&mut self, inst: &ir::Inst, all: bool) {
        let mask = self.word(inst.args()[1]);
        let equal = self.peers(inst.args()[0]);
        let mut lanes = self.logic(A & B, [equal, mask, Word::ZERO]);
        if all {
            let active = self.ballot(Word::TRUE);
            let present = self.logic(A & B, [active, mask, Word::ZERO]);
            let unanimous = self.compare_words(lanes, present, Cond::Eq);
            lanes = self.select_word(unanimous, present, Word::ZERO);
            inst.results().iter().skip(1).for_each(|&result| self.define(result, unanimous));
        }
        self.define(inst.results()[0], lanes);
    }

    /// Only for a converged warp and a full mask; [`crate::expand`] makes shuffles of the rest.
    pub(crate) fn reduce(&mut self, inst: &ir::Inst, op: ReduceOp) {
        let total = self.reduce_active_lanes(self.word(inst.args()[0]), op);
        self.define(inst.results()[0], total);
    }

    /// It writes a uniform register, so no other path of the warp may be running.
    pub(crate) fn reduce_active_lanes(&mut self, word: Word, op: ReduceOp) -> Word {
        let mods: &[Mod] = match op {
            ReduceOp::Add(_) => &[Mod::SUM],
            ReduceOp::Min(Sign::Unsigned) => &[Mod::MIN],
            ReduceOp::Max(Sign::Unsigned) => &[Mod::MAX],
            ReduceOp::Min(Sign::Signed) => &[Mod::MIN, Mod::S32],
            ReduceOp::Max(Sign::Signed) => &[Mod::MAX, Mod::S32],
            ReduceOp::And => &[],
            ReduceOp::Or => &[Mod::OR],
            ReduceOp::Xor => &[Mod::XOR],
        };
        let total = self.fresh(File::Uniform);
        self.op(Op::REDUX, mods, &srcs![total], srcs![word]);
        self.compute(Op::MOV, &[], srcs![total]).into()
    }
}
