//! Arithmetic on `f16` and `bf16`. The hardware works on pairs; a scalar is computed in both halves.

use ir::{FloatFlags, FloatFormat, FloatMode, FloatOp, Rounding, Value};
use sass::{Flags, Mod, Op, Operand, Reg};

use super::{arithmetic_op, minus_zero, modifiers};
use crate::operands::srcs;
use crate::selector::Selector;

/// The selector of `PRMT` that joins two low halves.
const LOW_HALVES: u32 = 0x5410;

pub(super) fn is_scalar(format: FloatFormat) -> bool {
    matches!(format, FloatFormat::F16 | FloatFormat::Bf16)
}

pub(super) fn is_bfloat(format: FloatFormat) -> bool {
    matches!(format, FloatFormat::Bf16 | FloatFormat::Bf16x2)
}

impl Selector<'_> {
    pub(super) fn half(&mut self, op: FloatOp, mode: FloatMode, args: &[Value]) -> Option<Reg> {
        Some(match op {
            _ if mode.rounding != Rounding::NearestEven => return None,
            // Before sm_90, `bf16` has only the fused operation.
            FloatOp::Add | FloatOp::Mul
                if is_bfloat(mode.format) && !self.target.has_bf16_add_and_multiply() =>
            {
                let [first, second] = [args[0], args[1]].map(|arg| self.float_source(arg, mode));
                let ones = Operand::from(0x3f80_3f80);
                let sources = if op == FloatOp::Add {
                    [first, ones, second]
                } else {
                    [first, second, minus_zero_pair()]
                };
                self.compute(Op::HFMA2, &modifiers(mode), sources)
            }
            FloatOp::Add | FloatOp::Mul | FloatOp::Fma => {
                let sources = self.float_sources(args, mode);
                self.compute(arithmetic_op(op, mode.format), &modifiers(mode), sources)
            }
            FloatOp::Neg | FloatOp::Abs => {
                let source = self.signed_source(op, args[0], mode);
                self.half_identity(source, mode)
            }
            FloatOp::Min | FloatOp::Max => self.extremum(Op::HMNMX2, op, mode, args),
            FloatOp::Exp2 | FloatOp::Tanh => {
                let function = if op == FloatOp::Exp2 { Mod::EX2 } else { Mod::TANH };
                let mods = [function, if is_bfloat(mode.format) { Mod::BF16 } else { Mod::F16 }];
                let source = self.reg(self.word(args[0]));
                let low = self.compute(Op::MUFU, &mods, srcs![source]);
                if is_scalar(mode.format) {
                    return Some(low);
                }
                let high = self.compute(Op::MUFU, &mods, [Operand::from(source).toggled(Flags::H1)]);
                self.compute(Op::PRMT, &[], srcs![low, LOW_HALVES, high])
            }
            _ => return None,
        })
    }

    /// `fma.oob`, which gives zero for the NaN that a tensor copy fills in beyond the bounds.
    pub(crate) fn out_of_bounds_fma(&mut self, inst: &ir::Inst, format: FloatFormat, relu: bool) {
        let mut mode = FloatMode::plain(format);
        mode.flags.set(FloatFlags::RELU, relu);
        let mut mods = modifiers(mode);
        mods.push(Mod::OOB);
        // A sign change would have made that NaN an ordinary one, so none is folded.
        let sources: Vec<_> = inst.args().iter().map(|&arg| self.half_operand(arg, mode.format)).collect();
        let sum = self.compute(Op::HFMA2, &mods, sources);
        inst.results().iter().for_each(|&result| self.define(result, sum));
    }

    /// Applies the modifiers of `source` and the flags of `mode`, and nothing else.
    pub(super) fn half_identity(&mut self, source: Operand, mode: FloatMode) -> Reg {
        if is_bfloat(mode.format) {
            let zero = Operand::from(Reg::RZ).toggled(Flags::H0_H0);
            self.compute(Op::HFMA2, &modifiers(mode), [minus_zero_pair(), zero, source])
        } else {
            self.compute(Op::HADD2, &modifiers(mode), [source, minus_zero_pair()])
        }
    }
}

pub(super) fn minus_zero_pair() -> Operand {
    minus_zero().toggled(Flags::H0_H0)
}
