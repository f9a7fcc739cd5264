//! `mbarrier`. sm_90 has a unit for it; before that it is two words of shared memory under atomics.

use ir::intrinsic::{Arrival, Mbarrier, MbarrierLayout, PhaseTest};
use ir::{Order, Scope, Sign, Space, Type, Value};
use sass::{File, Inst, Mod, Mods, Op, Operand, Reg, SpecialReg};

use super::each_lane::Effect;
use crate::lut::{A, B, C};
use crate::operands::{build, srcs};
use crate::selector::Selector;
use crate::word::Word;

/// The top bit of a state's high word.
const PHASE: u32 = 1 << 31;
/// Counts are stored negated, and run up to zero. In the unit they have 20 bits.
const UNIT_COUNT_LIMIT: u32 = 1 << 20;
const UNIT_PENDING_SHIFT: u32 = 11;
/// The bit of a state's low word that says `.layout::v1`.
const SECOND_LAYOUT: u32 = 1;

impl Selector<'_> {
    pub(super) fn shared_word(&mut self, address: Value) -> Word {
        if self.ty(address) == Type::B64 {
            self.address_in_space(address, Space::Shared)[0]
        } else {
            self.word(address)
        }
    }

    fn barrier_address(&mut self, address: Value, offset: i32) -> [Operand; 3] {
        match self.ty(address) {
            Type::B64 => srcs![self.shared_word(address), Operand::ABSENT, offset as u32],
            _ => self.address(address, offset, Space::Shared),
        }
    }

    /// Some operations exist only in the form that names a uniform base.
    fn barrier_op(
        &mut self,
        op: Op,
        mods: &[Mod],
        result: Operand,
        address: Value,
        data: Option<Word>,
    ) -> Inst {
        let [base, _, offset] = self.barrier_address(address, 0);
        let dsts = if result.is_absent() { &[][..] } else { &[result] };
        build(op, mods, dsts, &srcs![base, Reg::URZ, offset, data.map_or(Operand::ABSENT, Operand::from)])
    }

    pub(crate) fn mbarrier(&mut self, inst: &ir::Inst, op: Mbarrier) {
        let has_unit = self.target.has_mbarrier_unit();
        match op {
            Mbarrier::PendingCount => self.pending_count(inst),
            Mbarrier::Init(layout) => self.initialize_barrier(inst, layout),
            Mbarrier::CheckLayout(layout) => self.check_layout(inst, layout),
            Mbarrier::Invalidate if has_unit => {
                let invalidate =
                    self.barrier_op(Op::SYNCS_CCTL, &[Mod::IV], Operand::ABSENT, inst.args()[0], None);
                self.emit_under_guard(invalidate, inst);
            }
            Mbarrier::Invalidate => {}
            Mbarrier::TestPhase(test) => self.test_phase(inst, test),
            Mbarrier::Arrive(arrival) if has_unit => self.arrive_by_unit(inst, arrival),
            Mbarrier::Arrive(arrival) => self.arrive_by_atomics(inst, arrival),
            Mbarrier::ExpectTx => self.count_transactions(inst, Mod::A0TR),
            Mbarrier::CompleteTx => self.count_transactions(inst, Mod::A0TX),
        }
    }

    fn initialize_barrier(&mut self, inst: &ir::Inst, layout: MbarrierLayout) {
        let [address, count] = inst.operands();
        if !self.target.has_mbarrier_unit() {
            let words =
                [PHASE >> 1, PHASE].map(|start| self.subtract_words(Word::Imm(start), self.word(count)));
            let store = build(Op::STS, &[Mod::B64, Mod::VOLATILE], &[], &self.barrier_address(address, 0))
                .with_src(self.tuple(&words));
            return self.emit_under_guard(store, inst);
        }
        let negated = self.subtract_words(Word::Imm(UNIT_COUNT_LIMIT), self.word(count));
        let mut words = [1, UNIT_PENDING_SHIFT].map(|shift| self.shift_left(negated, Word::Imm(shift)));
        if layout == MbarrierLayout::V1 {
            words[0] = self.add_words(words[0], Word::Imm(SECOND_LAYOUT));
        }
        let (state, word) = (words.map(|word| self.uniform_word(word, &[count])), self.shared_word(address));
        let is_fenced = self.fenced_piece.replace(self.piece) == Some(self.piece);
        let fence = (!is_fenced).then(|| Inst::new(Op::FENCE).with_mods([Mod::VIEW, Mod::ASYNC, Mod::S]));
        self.for_each_lane(
            inst,
            Effect::Idempotent,
            &[&[self.uniform_word(word, &[address])], &state],
            |operands| {
                let sources = [Operand::ABSENT, operands[0].clone(), Operand::ABSENT, operands[1].clone()];
                fence
                    .into_iter()
                    .chain([build(Op::SYNCS_EXCH, &[Mod::B64], &srcs![Reg::URZ], &sources)])
                    .collect()
            },
        );
    }

    fn check_layout(&mut self, inst: &ir::Inst, layout: MbarrierLayout) {
        let state = [(); 2].map(|()| self.fresh(File::General));
        let load = self.barrier_op(Op::SYNCS_LD, &[Mod::B64], state.into(), inst.args()[0], None);
        self.emit_under_guard(load, inst);
        let is_second = self.any_bit(A & B, [state[0].into(), Word::Imm(SECOND_LAYOUT), Word::ZERO]);
        let matches = if layout == MbarrierLayout::V1 { is_second } else { is_second.inverted() };
        let matches = self.outcome_under_guard(inst, matches);
        self.define(inst.results()[0], matches);
    }

    /// `outcome` where the guard of `inst` holds, else what its predicate was before.
    fn outcome_under_guard(&mut self, inst: &ir::Inst, outcome: Word) -> Word {
        let Some(guard) = inst.guard() else { return outcome };
        self.combine_predicates(
            crate::lut::CHOOSE,
            [self.word(guard), outcome, self.word(inst.fallbacks()[0])],
        )
    }

    fn pending_count(&mut self, inst: &ir::Inst) {
        let high = self.words(inst.args()[0])[1];
        let (shift, limit) =
            if self.target.has_mbarrier_unit() { (UNIT_PENDING_SHIFT, UNIT_COUNT_LIMIT) } else { (0, PHASE) };
        let shifted = self.shift_right(high, Word::Imm(shift), Sign::Unsigned);
        let negated = self.mask(shifted, limit - 1);
        let count = self.subtract_words(Word::Imm(limit), negated);
        self.define(inst.results()[0], count);
    }

    /// A time limit is only a hint, and is dropped.
    fn test_phase(&mut self, inst: &ir::Inst, test: PhaseTest) {
        let (address, state) = (inst.args()[0], self.words(inst.args()[1]));
        let phase = if test.by_parity { self.shift_left(state[0], Word::Imm(31)) } else { state[1] };
        let is_over = if self.target.has_mbarrier_unit() {
            let mods: &[Mod] = if test.may_suspend { &[Mod::TRANS64, Mod::TRYWAIT] } else { &[Mod::TRANS64] };
            let is_over = self.fresh(File::Predicate);
            let test = self.barrier_op(Op::SYNCS_PHASECHK, mods, is_over.into(), address, Some(phase));
            self.emit_under_guard(test, inst);
            is_over.into()
        } else {
            let current = self.fresh(File::General);
            let load = build(Op::LDS, &[Mod::VOLATILE], &srcs![current], &self.barrier_address(address, 4));
            self.emit_under_guard(load, inst);
            self.emit(Inst::new(Op::NOP));
            self.any_bit((A ^ C) & B, [current.into(), Word::Imm(PHASE), phase])
        };
        let is_over = self.outcome_under_guard(inst, is_over);
        if test.acquires_in_cluster {
            let mut drop_cache = Inst::new(Op::CCTL).with_mods([Mod::IVALL]);
            drop_cache.set_guard(Some(crate::selector::guard_of(is_over)));
            self.emit(drop_cache);
        }
        self.define(inst.results()[0], is_over);
    }

    fn state_registers(&mut self, inst: &ir::Inst) -> Option<[Reg; 2]> {
        inst.results().first().filter(|&&state| self.is_used(state))?;
        Some([self.fresh(File::General), self.fresh(File::General)])
    }

    fn define_state(&mut self, inst: &ir::Inst, mut state: [Word; 2]) {
        if let Some(guard) = inst.guard() {
            let fallback = self.words(inst.fallbacks()[0]);
            state = [0, 1].map(|half| self.select_word(self.word(guard), state[half], fallback[half]));
        }
        self.define_pair(inst.results()[0], state);
    }

    fn count_transactions(&mut self, inst: &ir::Inst, change: Mod) {
        let [address, bytes] = inst.operands();
        let (mods, bytes) = ([Mod::TRANS64, Mod::RED, change], self.word(bytes));
        let count = self.barrier_op(Op::SYNCS_ARRIVE, &mods, Reg::RZ.into(), address, Some(bytes));
        self.emit_under_guard(count, inst);
    }

    fn arrive_by_unit(&mut self, inst: &ir::Inst, arrival: Arrival) {
        // The CUDA library spells out a count of 1, which needs no register.
        let is_implied = |amount: Word| amount == Word::Imm(1) && !arrival.expects_tx && !arrival.no_complete;
        let amount = inst.args().get(1).map(|&amount| self.word(amount)).filter(|&it| !is_implied(it));
        let state = self.state_registers(inst);
        let may_be_remote = arrival.space == Space::SharedCluster || self.ty(inst.args()[0]) == Type::B64;
        let counts_lanes = state.is_some() && arrival.no_complete;
        let change = if amount.is_some() { Mod::ART0 } else { Mod::A1T0 };
        let mods: Mods = ([Mod::TRANS64].into_iter())
            .chain((may_be_remote && state.is_none()).then_some(Mod::RED))
            .chain(counts_lanes.then_some(Mod::TMASK))
            .chain(arrival.drops.then_some(Mod::OPTOUT))
            .chain((!arrival.expects_tx).then_some(change))
            .collect();
        if arrival.releases_in_cluster {
            self.release(inst, Order::Release, Scope::Cluster);
        }
        let (result, amount) = (state.map_or(Reg::RZ.into(), Operand::from), amount.unwrap_or(Word::ZERO));
        let arrive = self.barrier_op(Op::SYNCS_ARRIVE, &mods, result, inst.args()[0], Some(amount));
        self.emit_under_guard(arrive, inst);
        let Some([low, mut high]) = state.map(|regs| regs.map(Word::Reg)) else { return };
        if counts_lanes {
            // The lanes arrive as one, and get their mask back; each has to count those before it.
            let before = self.read_special(SpecialReg::LT_MASK);
            let earlier = self.logic(A & B, [low, before, Word::ZERO]);
            let earlier = self.compute(Op::POPC, &[], srcs![earlier]).into();
            let scaled = self.shift_left(earlier, Word::Imm(UNIT_PENDING_SHIFT));
            high = self.multiply_add(scaled, amount, high);
        }
        self.define_state(inst, [low, high]);
    }

    /// The low word holds the expected count, and the high word the pending one.
    fn add_to_barrier(&mut self, inst: &ir::Inst, offset: i32, amount: Word, old: Reg) {
        let add = build(Op::ATOMS, &[Mod::ADD], &srcs![old], &self.barrier_address(inst.args()[0], offset));
        self.emit_under_guard(add.with_src(amount), inst);
    }

    fn arrive_by_atomics(&mut self, inst: &ir::Inst, arrival: Arrival) {
        let count = inst.args().get(1).map(|&count| self.word(count));
        let state = self.state_registers(inst);
        self.release(inst, Order::Release, Scope::Cta);
        if arrival.drops {
            self.add_to_barrier(inst, 0, count.unwrap_or(Word::Imm(1)), Reg::RZ);
        }
        if let Some(count) = count {
            self.add_to_barrier(inst, 4, count, state.map_or(Reg::RZ, |regs| regs[1]));
        } else {
            let result = state.map_or(Reg::RZ.into(), Operand::from);
            let arrive = self.barrier_op(Op::ATOMS, &[Mod::ARRIVE, Mod::B64], result, inst.args()[0], None);
            self.emit_under_guard(arrive, inst);
        }
        self.emit(Inst::new(Op::NOP));
        if let Some([low, high]) = state {
            self.define_state(inst, [if count.is_some() { high } else { low }, high].map(Word::Reg));
        }
    }

    /// `cp.async.mbarrier.arrive`.
    pub(crate) fn arrive_after_copies(&mut self, inst: &ir::Inst, increments: bool) {
        let [address] = inst.operands();
        let mut mods: Mods = [Mod::LDGSTSBAR, Mod::B64].into_iter().collect();
        if self.target.has_mbarrier_unit() {
            mods.push(if increments { Mod::TRANSCNT } else { Mod::ARVCNT });
            if increments {
                let expect = self.barrier_op(
                    Op::SYNCS_ARRIVE,
                    &[Mod::TRANS64, Mod::RED, Mod::A0T1],
                    Reg::RZ.into(),
                    address,
                    Some(Word::ZERO),
                );
                self.emit_under_guard(expect, inst);
            }
        } else if increments {
            self.add_to_barrier(inst, 4, Word::Imm(u32::MAX), Reg::RZ);
        }
        let word = self.shared_word(address);
        self.for_each_lane(inst, Effect::PerLane, &[&[self.uniform_word(word, &[address])]], |operands| {
            vec![build(Op::ARRIVES, &mods, &[], &[Operand::ABSENT, operands[0].clone()])]
        });
    }
}
