//! The walk over blocks: what edges say about parameters and predicates, and which edges are never taken.

use cranelift_entity::EntityRef;

use super::Simplifier;
use super::facts::Facts;
use crate::ssa::{Body, Cfg, Edge, Incoming, Instruction, SsaValue, Terminator, retain_params};
use crate::{Block, Cond, Effects, Inst, Op, Sign, Type, Value};

#[derive(Clone, Copy, PartialEq)]
enum Exits {
    /// The block never runs.
    None,
    Only(u32),
    All,
}

impl Simplifier<'_> {
    /// Counts uses, marks what feeds addresses, and notes the instructions that may count loops.
    pub(super) fn survey(&mut self, body: &Body<Inst>, cfg: &Cfg) {
        for &block in cfg.order().iter().rev() {
            let data = &body[block];
            data.terminator
                .uses()
                .filter_map(|value| value.index())
                .for_each(|index| self.usage[index].count += 1);
            for inst in data.insts.iter().rev() {
                let result = inst.results().first().and_then(|result| result.index());
                let passes_on = result.is_some_and(|index| self.usage[index].feeds_address);
                let address_count = match inst.op {
                    Op::Load(_) | Op::Store(_) | Op::Atomic(..) => 1,
                    Op::Intrinsic(_, effects) if effects.intersects(Effects::READS | Effects::WRITES) => 2,
                    Op::Add | Op::Sub | Op::Or | Op::Xor if passes_on => 2,
                    Op::Mul | Op::MulWide(_)
                        if passes_on && inst.args().iter().any(|arg| arg.is_constant()) =>
                    {
                        2
                    }
                    Op::Shl if passes_on && inst.args()[1].is_constant() => 1,
                    Op::Copy | Op::Widen(_) | Op::Low | Op::ToGeneric(_) | Op::FromGeneric(_) => {
                        passes_on.into()
                    }
                    _ => 0,
                };
                let checks = match (inst.op, inst.args(), result) {
                    (Op::Compare(_), &[left, right], _) => {
                        u32::from(!left.is_constant() && !right.is_constant())
                    }
                    (Op::Add | Op::Or, &[_, addend], Some(index)) if addend.is_constant() => {
                        self.usage[index].bounds_checks
                    }
                    (Op::Widen(_), _, Some(index)) => self.usage[index].bounds_checks,
                    _ => 0,
                };
                for (position, value) in inst.uses().iter().enumerate() {
                    if let Some(index) = value.index() {
                        self.usage[index].count += 1;
                        self.usage[index].feeds_address |= position < address_count;
                        self.usage[index].bounds_checks += checks;
                    }
                }
                if let (Op::Add | Op::Xor | Op::Compare(_), Some(index)) = (inst.op, result) {
                    self.nodes[index].op = inst.op;
                    self.nodes[index].args[..2].copy_from_slice(inst.args());
                }
            }
        }
    }

    /// Returns whether a branch was folded.
    pub(super) fn rebuild_blocks(&mut self, body: &mut Body<Inst>, cfg: &Cfg, incoming: &Incoming) -> bool {
        let mut exits = vec![Exits::None; cfg.block_count()];
        let (mut entering, mut looping) = (Vec::new(), Vec::new());
        for place in 0..cfg.order().len() {
            let block = self.dominators.preorder()[place];
            self.block = block;
            entering.clear();
            looping.clear();
            for &(from, index) in incoming.of(block) {
                if cfg.rank(from) >= cfg.rank(block) {
                    looping.push((from, index));
                } else if [Exits::All, Exits::Only(index)].contains(&exits[from.index()]) {
                    entering.push((from, index));
                }
            }
            let has_side_door = looping.iter().any(|&(from, _)| !self.dominators.dominates(block, from));
            let is_cut_off = self.dominators.parent(block).is_some_and(|above| {
                exits[above.index()] == Exits::None || (entering.is_empty() && !has_side_door)
            });
            if is_cut_off {
                continue;
            }
            if !has_side_door {
                self.learn_from_edges(body, &entering, &looping);
            }
            let mut insts = std::mem::take(&mut body[block].insts);
            self.out.reserve(insts.len());
            insts.iter_mut().for_each(|inst| self.rebuild(inst));
            body[block].insts = std::mem::take(&mut self.out);
            for value in body[block].terminator.uses_mut() {
                *value = self.resolve(*value);
            }
            exits[block.index()] = match &body[block].terminator {
                Terminator::Branch(tested, _) if let Some(truth) = self.bits(*tested) => {
                    Exits::Only(1 - truth as u32)
                }
                Terminator::Switch(tested, edges)
                    if let Some(index) = self.bits(*tested).filter(|&index| index < edges.len() as u64) =>
                {
                    Exits::Only(index as u32)
                }
                _ => Exits::All,
            };
        }
        let mut folded = false;
        for (block, data) in body.blocks.iter_mut() {
            match exits[block.index()] {
                Exits::None => (data.insts, data.terminator) = (Vec::new(), Terminator::Unreachable),
                Exits::Only(index) => {
                    data.terminator = Terminator::Jump(data.terminator.edges()[index as usize].clone());
                    folded = true;
                }
                Exits::All => {}
            }
        }
        retain_params(body, |param| {
            param.index().is_some_and(|index| self.usage[index].replacement == param)
        });
        folded
    }

    fn learn_from_edges(&mut self, body: &Body<Inst>, entering: &[(Block, u32)], looping: &[(Block, u32)]) {
        let edge = |&(from, index): &(Block, u32)| -> &Edge<Value> {
            &body[from].terminator.edges()[index as usize]
        };
        let Some(first) = entering.first().map(edge) else { return };
        if let [(from, index)] = *entering
            && let Terminator::Branch(tested, _) = body[from].terminator
        {
            self.assume(tested, index == 0, 3);
        }
        let params = &body[self.block].params;
        for (position, &param) in params.iter().enumerate() {
            let (Some(index), initial) = (param.index(), first.args[position]) else { continue };
            if entering.iter().all(|other| edge(other).args[position] == initial)
                && looping.iter().all(|other| [param, initial].contains(&edge(other).args[position]))
            {
                self.replace(param, initial);
                continue;
            }
            let arriving = entering.iter().map(|other| self.facts(edge(other).args[position]));
            let facts = arriving.fold(self.facts(initial), Facts::either);
            self.nodes[index].block = self.block;
            self.nodes[index].facts = match *looping {
                [] => facts,
                [latch] => self.counter_facts(param, facts, edge(&latch).args[position], body, latch),
                _ => continue,
            };
        }
    }

    fn assume(&mut self, predicate: Value, truth: bool, depth: u32) {
        let Some(index) = predicate.index() else { return };
        let holds_already = |(block, _)| self.dominators.dominates(block, self.block);
        if !self.usage[index].assumed.is_some_and(holds_already) {
            self.usage[index].assumed = Some((self.block, truth));
        }
        match (self.def(predicate), truth) {
            _ if depth == 0 => {}
            ((Op::Xor, [inner, flip, _]), _) if flip.is_constant() => self.assume(inner, !truth, depth - 1),
            ((Op::And, [left, right, _]), true) | ((Op::Or, [left, right, _]), false) => {
                self.assume(left, truth, depth - 1);
                self.assume(right, truth, depth - 1);
            }
            _ => {}
        }
    }

    /// What holds of a loop's parameter that starts within `initial` and becomes `next`. The loop's
    /// instructions have not been simplified yet, and are known from the survey.
    fn counter_facts(
        &self,
        param: Value,
        initial: Facts,
        next: Value,
        body: &Body<Inst>,
        latch: (Block, u32),
    ) -> Facts {
        let ty = self.ty(param);
        let Some((_, step)) = self.as_with_constant(Op::Add, next).filter(|&(base, _)| base == param) else {
            return Facts::unknown(ty);
        };
        let steady = step.wrapping_sub(1) & !step;
        let facts = Facts::from_bits(ty, initial.zeros & steady, initial.ones & steady);
        let step = i128::from(ty.signed(step));
        let Terminator::Branch(mut tested, _) = body[latch.0].terminator else { return facts };
        let mut repeats_if = latch.1 == 0;
        if let Some((inner, 1)) = self.as_with_constant(Op::Xor, tested) {
            (tested, repeats_if) = (inner, !repeats_if);
        }
        let (Op::Compare(cond), [left, right, _]) = self.def(tested) else { return facts };
        let cond = if repeats_if { cond } else { cond.negated() };
        let (cond, counter, bound) =
            if [param, next].contains(&left) { (cond, left, right) } else { (cond.swapped(), right, left) };
        if ![param, next].contains(&counter) || step <= 0 {
            return facts;
        }
        let bound = self.facts(bound.index().map_or(bound, |index| self.usage[index].replacement));
        let lag = if counter == param { step } else { 0 };
        let first_tested = i128::from(initial.min) + step - lag;
        let all_non_negative = first_tested >= 0 && bound.is_non_negative();
        let distance = i128::from(bound.min) + lag - i128::from(initial.min);
        let largest = match cond {
            Cond::Lt(sign) if sign == Sign::Signed || all_non_negative => i128::from(bound.max) - 1 + lag,
            Cond::Le(sign) if sign == Sign::Signed || all_non_negative => i128::from(bound.max) + lag,
            Cond::Ne
                if initial.value().and(bound.value()).is_some() && distance > 0 && distance % step == 0 =>
            {
                i128::from(bound.max) + lag - step
            }
            _ => return facts,
        };
        let largest = largest.max(initial.max.into());
        // The bound proves nothing if a step can wrap.
        if largest + step > i128::from(Facts::unknown(ty).max) || ty == Type::Pred {
            return facts;
        }
        facts.within(ty, initial.min.into(), largest)
    }
}
