//! Chooses the atomics that are worth aggregating: those that many lanes of a warp seem to run.
//!
//! These are guesses. Selection proves that the lanes name one address, and combines their operands.

use cranelift_entity::EntityRef;

use crate::ssa::{Cfg, Dominators, Instruction, SsaValue, Terminator};
use crate::{AtomicOp, Cond, Function, Inst, IntrinsicOp, Op, Order, Space, Special, Type, Value};

#[derive(Clone, Copy, PartialEq)]
enum Lanes {
    Agree,
    /// A function of the lane's index.
    Indexed,
    OneHolds,
    OneFails,
    Unknown,
}

fn is_candidate(inst: &Inst) -> bool {
    use AtomicOp::*;
    matches!(inst.op, Op::Atomic(Add | Min(_) | Max(_) | And | Or | Xor, access)
        if matches!(access.space, Space::Global | Space::Shared | Space::Generic)
            && access.order == Order::Relaxed
            && !access.has_policy)
}

pub(super) fn run(function: &mut Function) {
    if !function.insts().any(is_candidate) {
        return;
    }
    let cfg = Cfg::new(&function.body);
    let dominators = Dominators::new(&cfg);
    let mut lanes = vec![Lanes::Unknown; function.values.count()];
    let mut has_one_lane = vec![false; cfg.block_count()];
    let of = |lanes: &[Lanes], value: Value| value.index().map_or(Lanes::Agree, |index| lanes[index]);
    for &block in cfg.order() {
        let is_alone = match *cfg.predecessors(block) {
            _ if dominators.parent(block).is_some_and(|above| has_one_lane[above.index()]) => true,
            [from] if let Terminator::Branch(tested, edges) = &function.body[from].terminator => {
                of(&lanes, *tested)
                    == if edges[0].target == block { Lanes::OneHolds } else { Lanes::OneFails }
            }
            _ => false,
        };
        has_one_lane[block.index()] = is_alone;
        for position in 0..function.body[block].insts.len() {
            let inst = &function.body[block].insts[position];
            let class = classify(function, inst, |value| of(&lanes, value));
            inst.results().iter().filter_map(|result| result.index()).for_each(|index| lanes[index] = class);
            // Adding zero is a way to read.
            let is_worth_it = is_candidate(inst)
                && !is_alone
                && function.values.bits(inst.args()[1]) != Some(0)
                && inst.guard().is_none_or(|guard| of(&lanes, guard) != Lanes::OneHolds);
            if let Some(access) = function.body[block].insts[position].op.access_mut() {
                access.aggregates = is_worth_it;
            }
        }
    }
}

fn classify(function: &Function, inst: &Inst, of: impl Fn(Value) -> Lanes) -> Lanes {
    let any = |class| inst.uses().iter().any(|&value| of(value) == class);
    let all_agree = inst.uses().iter().all(|&value| of(value) == Lanes::Agree);
    let is_logic = inst.results().first().is_some_and(|&result| function.values.ty(result) == Type::Pred);
    match inst.op {
        Op::Special(Special::Tid(0) | Special::LaneId) => Lanes::Indexed,
        Op::Special(Special::Tid(_) | Special::Ntid(_) | Special::Ctaid(_) | Special::Nctaid(_)) => {
            Lanes::Agree
        }
        _ if function.intrinsic_op(inst) == Some(IntrinsicOp::Elect) => Lanes::OneHolds,
        Op::Special(_) | Op::Undefined | Op::SlotAddress(_) | Op::Intrinsic(..) => Lanes::Unknown,
        _ if !inst.effects().is_empty() => Lanes::Unknown,
        _ if all_agree => Lanes::Agree,
        Op::And if is_logic && any(Lanes::OneHolds) => Lanes::OneHolds,
        Op::Or if is_logic && any(Lanes::OneFails) => Lanes::OneFails,
        Op::Xor if any(Lanes::OneHolds) && any(Lanes::Agree) => Lanes::OneFails,
        Op::Xor if any(Lanes::OneFails) && any(Lanes::Agree) => Lanes::OneHolds,
        // The other side may be a leader that the program has picked for itself.
        Op::Compare(Cond::Eq) if any(Lanes::Indexed) => Lanes::OneHolds,
        Op::Compare(Cond::Ne) if any(Lanes::Indexed) => Lanes::OneFails,
        _ if any(Lanes::Unknown) => Lanes::Unknown,
        _ => Lanes::Indexed,
    }
}
