//! `redux.sync` as a loop of shuffles. `REDUX` writes a uniform register and reads every active lane, so
//! it serves only a converged warp with a full mask.

use ir::{Block, Cond, Function, FunctionKind, Inst, Op, ReduceOp, ShuffleMode, Sign, Type, Value, VoteMode};

use super::{Builder, builder};
use crate::convergence::{Convergence, Lanes, warp_op};

/// Returns whether anything changed.
pub(crate) fn expand_reductions(function: &mut Function, convergence: &Convergence) -> bool {
    let mut walk: Option<(Block, Lanes)> = None;
    // There the result would take a callee-saved uniform register, which diverged lanes cannot restore.
    let lacks_register = function.kind == FunctionKind::Device && !function.calls.is_empty();
    let wanted = |function: &Function, block: Block, inst: &Inst| {
        let before = walk
            .filter(|(known, _)| *known == block)
            .map_or(convergence.lanes_at_start(block), |walk| walk.1);
        let lanes = convergence.lanes_after(function, inst, before);
        walk = Some((block, lanes));
        matches!(inst.op, Op::Reduce(_))
            && (lacks_register
                || lanes != Lanes::Converged
                || warp_op(function, inst).is_some_and(|op| op.mask.is_some()))
    };
    builder::rewrite(function, wanted, by_shuffles)
}

pub(super) fn by_shuffles(builder: &mut Builder<'_>, inst: &Inst) -> Vec<Value> {
    let (Op::Reduce(reduction), &[value, mask]) = (inst.op, inst.args()) else { return Vec::new() };
    let op = match reduction {
        ReduceOp::Add(_) => Op::Add,
        ReduceOp::Min(sign) => Op::Min(sign),
        ReduceOp::Max(sign) => Op::Max(sign),
        ReduceOp::And => Op::And,
        ReduceOp::Or => Op::Or,
        ReduceOp::Xor => Op::Xor,
    };
    let yes = builder.constant(Type::Pred, 1);
    let present = builder.op(Op::Vote(VoteMode::Ballot), Type::B32, &[yes, mask]);
    let (identity, one, last_lane) = (builder.word(reduction.identity()), builder.word(1), builder.word(31));
    let mut carried = builder.repeat(vec![identity, present], |builder, carried| {
        let (total, remaining) = (carried[0], carried[1]);
        let lane = builder.op(Op::FindHighBit(Sign::Unsigned), Type::B32, &[remaining]);
        let shuffle = Op::Shuffle(ShuffleMode::Index);
        let other =
            builder.op_with_results(shuffle, &[Type::B32, Type::Pred], &[value, lane, last_lane, mask])[0];
        let total = builder.op(op, Type::B32, &[total, other]);
        let bit = builder.op(Op::Shl, Type::B32, &[one, lane]);
        let remaining = builder.op(Op::Xor, Type::B32, &[remaining, bit]);
        (builder.with_constant(Op::Compare(Cond::Eq), remaining, 0), vec![total, remaining])
    });
    carried.truncate(1);
    carried
}
