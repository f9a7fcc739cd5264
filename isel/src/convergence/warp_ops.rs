//! The operations that wait for other lanes of the warp.

use ir::{Effects, Function, Inst, Op, ReduceOp, Sign, Type, Value};

const FULL_MASK: u64 = u32::MAX as u64;

#[derive(Clone, Copy)]
pub(crate) struct WarpOp {
    /// All lanes reach this very instruction. Otherwise they may reach different ones of its [`Kind`].
    pub aligned: bool,
    /// The lanes that take part; `None` for all.
    pub mask: Option<Value>,
}

pub(crate) fn warp_op(function: &Function, inst: &Inst) -> Option<WarpOp> {
    let masked = |mask: Option<&Value>| {
        let mask = mask.copied().filter(|&mask| function.values.bits(mask) != Some(FULL_MASK));
        Some(WarpOp { aligned: false, mask })
    };
    match inst.op {
        Op::Barrier { aligned, .. } => Some(WarpOp { aligned, mask: None }),
        Op::WarpSync | Op::Shuffle(_) | Op::Vote(_) | Op::Match { .. } | Op::Reduce(_) => {
            masked(inst.args().last())
        }
        Op::Intrinsic(id, effects) if effects.contains(Effects::CONVERGENT) => {
            let intrinsic = &function.intrinsics[id];
            if intrinsic.has("elect") {
                masked(inst.args().last())
            } else if intrinsic.has("barrier") {
                Some(WarpOp { aligned: intrinsic.has("aligned"), mask: None })
            } else {
                (intrinsic.has("aligned") || intrinsic.has("sync"))
                    .then_some(WarpOp { aligned: true, mask: None })
            }
        }
        _ => None,
    }
}

/// Operations complete each other only if they are of one kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// With the type of its first operand.
    Plain(Op, Type),
    Elect,
    ClusterArrive,
    ClusterWait,
}

impl Kind {
    /// Of a [`WarpOp`] that is not aligned.
    pub fn of(function: &Function, inst: &Inst) -> Self {
        match inst.op {
            Op::Intrinsic(id, _) if function.intrinsics[id].has("elect") => Self::Elect,
            Op::Intrinsic(id, _) if function.intrinsics[id].has("wait") => Self::ClusterWait,
            Op::Intrinsic(..) => Self::ClusterArrive,
            Op::Reduce(ReduceOp::Add(_)) => Self::Plain(Op::Reduce(ReduceOp::Add(Sign::Signed)), Type::B32),
            op => Self::Plain(op, function.values.ty(inst.args()[0])),
        }
    }
}
