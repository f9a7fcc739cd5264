//! The operations that wait for other lanes of the warp.

use ir::{Effects, Function, Inst, IntrinsicOp, Op, ReduceOp, Sign, Type, Value};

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
            match intrinsic.op {
                IntrinsicOp::Elect => masked(inst.args().last()),
                IntrinsicOp::ClusterArrive { .. } | IntrinsicOp::ClusterWait => {
                    Some(WarpOp { aligned: intrinsic.aligned, mask: None })
                }
                // These wait for nobody, and are convergent only so that they stay where they are.
                IntrinsicOp::Stack(_) => None,
                // The matrix instructions and `setmaxnreg`.
                _ => Some(WarpOp { aligned: true, mask: None }),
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
            Op::Intrinsic(id, _) => match function.intrinsics[id].op {
                IntrinsicOp::Elect => Self::Elect,
                IntrinsicOp::ClusterWait => Self::ClusterWait,
                IntrinsicOp::ClusterArrive { .. } => Self::ClusterArrive,
                op => unreachable!("{op:?} is always aligned"),
            },
            Op::Reduce(ReduceOp::Add(_)) => Self::Plain(Op::Reduce(ReduceOp::Add(Sign::Signed)), Type::B32),
            op => Self::Plain(op, function.values.ty(inst.args()[0])),
        }
    }
}
