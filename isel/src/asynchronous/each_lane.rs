//! Instructions whose operands must be in uniform registers, although each lane may give its own.
//!
//! They run in a loop over the lanes that the guard lets through. All active lanes go round it together,
//! so it does not make the warp diverge. No loop is needed where at most one lane can run the instruction.

use ir::Value;
use ir::ssa::{Edge, Terminator};
use sass::{File, Guard, Inst, Mod, Op, Operand, Reg, Regs, SpecialReg};

use crate::lut::{A, B};
use crate::operands::{build, srcs};
use crate::selector::{Selector, guard_of};
use crate::word::Word;

/// How often the instruction has to take effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// It acts once for the warp, and doing the same again changes nothing.
    Idempotent,
    /// It acts once for the warp, and has to be repeated for each lane.
    Counted,
    /// It acts for each lane that its guard lets through.
    PerLane,
}

/// A word that is needed in a uniform register.
#[derive(Clone, Copy)]
pub(super) struct UniformWord {
    pub word: Word,
    pub is_uniform: bool,
}

impl Selector<'_> {
    /// `word` was computed from `inputs`.
    pub(super) fn uniform_word(&self, word: Word, inputs: &[Value]) -> UniformWord {
        let is_uniform =
            !matches!(word, Word::Reg(_)) || inputs.iter().all(|&input| self.convergence.is_uniform(input));
        UniformWord { word, is_uniform }
    }

    pub(super) fn uniform_words(&self, values: &[Value]) -> Vec<UniformWord> {
        let words = values
            .iter()
            .flat_map(|&value| self.all_words(&[value]).into_iter().map(move |word| (word, value)));
        words.map(|(word, value)| self.uniform_word(word, &[value])).collect()
    }

    /// Emits what `make` builds from one uniform tuple for each of `operands`.
    pub(super) fn for_each_lane(
        &mut self,
        original: &ir::Inst,
        effect: Effect,
        operands: &[&[UniformWord]],
        make: impl FnOnce(Vec<Operand>) -> Vec<Inst>,
    ) {
        let enabled = original.guard().map_or(Word::TRUE, |guard| self.word(guard));
        let all_uniform = operands.iter().copied().flatten().all(|operand| operand.is_uniform);
        let is_alone = self.block_has_one_lane();
        let is_one_lane = is_alone || original.guard().is_some_and(|guard| self.holds_in_one_lane(guard));
        if is_one_lane || (all_uniform && effect != Effect::Counted) {
            let tuples = self.transfer(operands, (!is_alone).then(|| guard_of(enabled)));
            if effect == Effect::PerLane || enabled == Word::TRUE {
                return make(tuples).into_iter().for_each(|inst| self.emit_under_guard(inst, original));
            }
            let any = self.fresh(File::UniformPredicate);
            self.op(Op::VOTEU, &[Mod::ANY], &srcs![Operand::ABSENT, any], srcs![enabled]);
            for mut inst in make(tuples) {
                // A fence is no uniform instruction, and does no harm where it is not needed.
                inst.set_guard((inst.op != Op::FENCE).then_some(Guard { predicate: any, negated: false }));
                self.emit(inst);
            }
            return;
        }
        let lanes = self.ballot(enabled);
        let (body, after, pending) = (self.new_piece(), self.new_piece(), self.fresh(File::General));
        // Each round chooses the next one's lane, so that the transfers need not wait for that.
        let is_my_turn = (!all_uniform).then(|| self.fresh(File::Predicate));
        self.out.body[body].params = [pending].into_iter().chain(is_my_turn).collect();
        let enter = self.enter_round(body, lanes, all_uniform);
        let terminator = if enabled == Word::TRUE {
            Terminator::Jump(enter)
        } else {
            self.branch_if_any(lanes, enter, after)
        };
        self.end_piece(terminator);
        self.piece = body;

        let below = self.add_words(pending.into(), Word::Imm(u32::MAX));
        let mut rest = self.logic(A & B, [pending.into(), below, Word::ZERO]);
        let tuples = self.transfer(operands, is_my_turn.map(|predicate| Guard { predicate, negated: false }));
        let mut guard = None;
        if effect != Effect::Counted {
            // Operands that could differ seldom do, so one round serves all the lanes that have these.
            let differs = self.differs(operands, &tuples);
            let others = self.ballot(differs);
            rest = self.logic(A & B, [rest, others, Word::ZERO]);
            if effect == Effect::PerLane {
                guard = Some(guard_of(self.combine_predicates(A & !B, [enabled, differs, Word::FALSE])));
            }
        }
        for mut inst in make(tuples) {
            inst.set_guard(guard);
            self.emit(inst);
        }
        let again = self.enter_round(body, rest, all_uniform);
        let terminator = self.branch_if_any(rest, again, after);
        self.end_piece(terminator);
        self.piece = after;
    }

    /// Passes the pending lanes and, unless their operands are the same, whether this lane is the lowest of them.
    fn enter_round(&mut self, body: ir::Block, pending: Word, all_uniform: bool) -> Edge<Reg> {
        let mut args = vec![self.reg(pending)];
        if !all_uniform {
            let (below, me) =
                (self.add_words(pending, Word::Imm(u32::MAX)), self.read_special(SpecialReg::EQ_MASK));
            let is_lowest = self.any_bit(A & !B & crate::lut::C, [pending, below, me]);
            args.push(self.reg(is_lowest));
        }
        Edge { target: body, args }
    }

    fn differs(&mut self, operands: &[&[UniformWord]], tuples: &[Operand]) -> Word {
        let pairs = operands.iter().zip(tuples).flat_map(|(words, tuple)| words.iter().zip(&tuple.regs));
        let mut differs = Word::FALSE;
        for (operand, &chosen) in pairs.filter(|(operand, _)| !operand.is_uniform) {
            differs = self.test(Op::ISETP, &[Mod::NE, Mod::OR], srcs![operand.word, chosen, differs]).into();
        }
        differs
    }

    fn branch_if_any(&mut self, lanes: Word, taken: Edge<Reg>, otherwise: ir::Block) -> Terminator<Reg> {
        let any = self.test(Op::ISETP, &[Mod::NE, Mod::AND], srcs![lanes, Reg::RZ, Reg::PT]);
        Terminator::Branch(any, [taken, Edge::to(otherwise)])
    }

    fn transfer(&mut self, operands: &[&[UniformWord]], chosen_lane: Option<Guard>) -> Vec<Operand> {
        let mut tuples = Vec::new();
        for words in operands {
            let mut regs = Regs::new();
            for operand in *words {
                let reg = self.fresh(File::Uniform);
                let source = self.virtual_reg(operand.word);
                let mut copy = build(Op::R2UR, &[], &srcs![reg], &srcs![source]);
                copy.set_guard(chosen_lane.filter(|_| !operand.is_uniform));
                self.emit(copy);
                regs.push(reg);
            }
            tuples.push(if regs.is_empty() { Operand::ABSENT } else { regs.as_slice().into() });
        }
        tuples
    }
}
