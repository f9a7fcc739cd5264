//! Rewrites `1 / 2^x` as `2^-x`, and `1 / (1 / x)` as `x`, where all are approximate and flush subnormals.
//!
//! It must run before the division routines come in: they need the hardware's own estimate of a reciprocal.

use rustc_hash::FxHashMap;

use crate::{FloatFlags, FloatFormat, FloatMode, FloatOp, Function, Inst, Op, Type};

fn flushing_op(inst: &Inst) -> Option<(FloatOp, FloatMode)> {
    let Op::Float(op, mode) = inst.op else { return None };
    (mode.format == FloatFormat::F32 && mode.flags == FloatFlags::FTZ && inst.guard().is_none())
        .then_some((op, mode))
}

/// Returns whether anything changed.
pub(super) fn run(function: &mut Function) -> bool {
    let invertible: FxHashMap<_, _> = (function.insts())
        .filter_map(|inst| match flushing_op(inst)? {
            (op @ (FloatOp::Exp2 | FloatOp::RcpApprox), _) => Some((inst.results()[0], (op, inst.args()[0]))),
            _ => None,
        })
        .collect();
    let plan = |inst: &Inst| {
        let (_, mode) =
            flushing_op(inst).filter(|(op, _)| matches!(op, FloatOp::RcpApprox | FloatOp::DivApprox))?;
        Some((mode, *invertible.get(inst.args().last()?)?))
    };
    let Function { body, values, .. } = function;
    let mut has_changed = false;
    for data in body.blocks.values_mut().filter(|data| data.insts.iter().any(|inst| plan(inst).is_some())) {
        has_changed = true;
        let out = &mut data.insts;
        for inst in std::mem::take(out) {
            let Some((mode, (inner, mut inverse))) = plan(&inst) else {
                out.push(inst);
                continue;
            };
            if inner == FloatOp::Exp2 {
                for op in [FloatOp::Neg, FloatOp::Exp2] {
                    inverse = values.emit(out, Op::Float(op, mode), Type::B32, &[inverse], inst.pos);
                }
            }
            // The product also flushes `x`, and so is left out only after a power.
            let dividend = match inst.args() {
                &[dividend, _] => Some(dividend),
                _ => (inner != FloatOp::Exp2).then(|| values.constant(Type::B32, 1f32.to_bits().into())),
            };
            out.push(match dividend {
                Some(factor) => {
                    Inst::new(Op::Float(FloatOp::Mul, mode), inst.results(), &[factor, inverse], inst.pos)
                }
                None => Inst::new(Op::Copy, inst.results(), &[inverse], inst.pos),
            });
        }
    }
    has_changed
}
