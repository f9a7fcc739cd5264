//! Warp-aggregated atomics. Where all lanes add the same amount to the same address, as they do to append
//! to a queue, one lane adds the total, and each lane works out the value that it would have been given.
//!
//! The result is one of the orders in which the lanes' own additions could have run.

use cranelift_entity::EntityRef;

use crate::ssa::{Cfg, Instruction, SsaValue, Terminator, use_counts};
use crate::{
    AtomicOp, Cond, Function, Inst, Op, Order, Pos, ShuffleMode, Sign, Space, Special, Type, Value, Values,
    VoteMode,
};

#[derive(Clone, Copy, PartialEq)]
enum Lanes {
    /// Proved: computed from nothing but constants, parameters and the block's coordinates.
    Agree,
    /// Guesses, which only decide whether aggregating is worth it. The first is a function of the thread's index.
    Indexed,
    OneHolds,
    OneFails,
    Unknown,
}

fn is_candidate(inst: &Inst) -> bool {
    matches!(inst.op, Op::Atomic(AtomicOp::Add, access)
        if access.space == Space::Global && access.order == Order::Relaxed && !access.has_policy && access.size <= 8)
}

/// Returns whether anything changed.
pub(super) fn run(function: &mut Function) -> bool {
    if !function.insts().any(is_candidate) {
        return false;
    }
    let cfg = Cfg::new(&function.body);
    let Function { body, values, .. } = function;
    let counts = use_counts(body, values.count());
    let mut lanes = vec![Lanes::Unknown; values.count()];
    let mut has_one_lane = vec![false; cfg.block_count()];
    let mut changed = false;
    for &block in cfg.order() {
        let of = |lanes: &[Lanes], value: Value| value.index().map_or(Lanes::Agree, |index| lanes[index]);
        let is_alone = match *cfg.predecessors(block) {
            [from] if has_one_lane[from.index()] => true,
            [from] if let Terminator::Branch(tested, edges) = &body[from].terminator => {
                of(&lanes, *tested)
                    == if edges[0].target == block { Lanes::OneHolds } else { Lanes::OneFails }
            }
            _ => false,
        };
        has_one_lane[block.index()] = is_alone;
        for inst in std::mem::take(&mut body[block].insts) {
            let class = classify(&inst, |value| of(&lanes, value));
            inst.results().iter().filter_map(|result| result.index()).for_each(|index| lanes[index] = class);
            let is_worth_it = is_candidate(&inst)
                && inst.args().iter().all(|&arg| of(&lanes, arg) == Lanes::Agree)
                && values.bits(inst.args()[1]) != Some(0)
                && !is_alone
                && inst.guard().is_none_or(|guard| of(&lanes, guard) != Lanes::OneHolds);
            if is_worth_it {
                let is_read =
                    inst.results().iter().any(|result| result.index().is_some_and(|index| counts[index] > 0));
                Aggregator { values, out: &mut body[block].insts, pos: inst.pos }.aggregate(&inst, is_read);
                changed = true;
            } else {
                body[block].insts.push(inst);
            }
        }
    }
    changed
}

fn classify(inst: &Inst, of: impl Fn(Value) -> Lanes) -> Lanes {
    let any = |class| inst.uses().iter().any(|&value| of(value) == class);
    let all_agree = inst.uses().iter().all(|&value| of(value) == Lanes::Agree);
    match inst.op {
        Op::Special(Special::Ntid(_) | Special::Ctaid(_) | Special::Nctaid(_)) => Lanes::Agree,
        Op::Special(Special::Tid(_) | Special::LaneId) => Lanes::Indexed,
        Op::Special(_) | Op::Undefined | Op::SlotAddress(_) | Op::Intrinsic(..) => Lanes::Unknown,
        _ if !inst.effects().is_empty() => Lanes::Unknown,
        _ if all_agree => Lanes::Agree,
        Op::And if any(Lanes::OneHolds) => Lanes::OneHolds,
        Op::Or if any(Lanes::OneFails) => Lanes::OneFails,
        Op::Xor if any(Lanes::OneHolds) && any(Lanes::Agree) => Lanes::OneFails,
        Op::Xor if any(Lanes::OneFails) && any(Lanes::Agree) => Lanes::OneHolds,
        _ if any(Lanes::Unknown) => Lanes::Unknown,
        Op::Compare(Cond::Eq) => Lanes::OneHolds,
        Op::Compare(Cond::Ne) => Lanes::OneFails,
        _ => Lanes::Indexed,
    }
}

struct Aggregator<'a> {
    values: &'a mut Values,
    out: &'a mut Vec<Inst>,
    pos: Pos,
}

impl Aggregator<'_> {
    fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.values.emit(self.out, op, ty, args, self.pos)
    }

    /// `amount` times the number of lanes in `mask`.
    fn share(&mut self, mask: Value, amount: Value) -> Value {
        let (ty, mut count) = (self.values.ty(amount), self.emit(Op::PopCount, Type::B32, &[mask]));
        if ty == Type::B64 {
            count = self.emit(Op::Widen(Sign::Unsigned), ty, &[count]);
        }
        self.emit(Op::Mul, ty, &[count, amount])
    }

    fn aggregate(&mut self, inst: &Inst, is_read: bool) {
        let (address, amount) = (inst.args()[0], inst.args()[1]);
        let ty = self.values.ty(amount);
        let active = self.emit(Op::ActiveMask, Type::B32, &[]);
        let adding = inst
            .guard()
            .map_or(active, |guard| self.emit(Op::Vote(VoteMode::Ballot), Type::B32, &[guard, active]));
        // If no lane adds, this is -1, and no lane leads.
        let leader = self.emit(Op::FindHighBit(Sign::Unsigned), Type::B32, &[adding]);
        let lane = self.emit(Op::Special(Special::LaneId), Type::B32, &[]);
        let leads = self.emit(Op::Compare(Cond::Eq), Type::Pred, &[lane, leader]);
        let total = self.share(adding, amount);
        // Even a result that nothing uses makes it a read, which a later fence may acquire by.
        let returns = !inst.results().is_empty();
        let first = Vec::from_iter(returns.then(|| self.values.fresh(ty)));
        let mut atomic = Inst::new(inst.op, &first, &[address, total], self.pos);
        atomic.set_guard(leads, &Vec::from_iter(returns.then(|| self.values.constant(ty, 0))));
        self.out.push(atomic);
        let (&[first], true) = (&first[..], is_read) else { return };

        let first = match ty {
            Type::B64 => {
                let halves = [Op::Low, Op::High].map(|half| {
                    let word = self.emit(half, Type::B32, &[first]);
                    self.broadcast(word, leader, active)
                });
                self.emit(Op::Pack, ty, &halves)
            }
            _ => self.broadcast(first, leader, active),
        };
        let lower_lanes = self.emit(Op::Special(Special::LaneMaskLt), Type::B32, &[]);
        let earlier = self.emit(Op::And, Type::B32, &[adding, lower_lanes]);
        let offset = self.share(earlier, amount);
        let own = self.emit(Op::Add, ty, &[first, offset]);
        self.out.push(match inst.guard() {
            Some(guard) => {
                Inst::new(Op::Select, inst.results(), &[guard, own, inst.fallbacks()[0]], self.pos)
            }
            None => Inst::new(Op::Copy, inst.results(), &[own], self.pos),
        });
    }

    fn broadcast(&mut self, word: Value, lane: Value, mask: Value) -> Value {
        let results = [self.values.fresh(Type::B32), self.values.fresh(Type::Pred)];
        let args = [word, lane, self.values.constant(Type::B32, 31), mask];
        self.out.push(Inst::new(Op::Shuffle(ShuffleMode::Index), &results, &args, self.pos));
        results[0]
    }
}
