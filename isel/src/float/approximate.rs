//! The approximate `f32` functions. `MUFU` flushes subnormal numbers, so without `.ftz` its operand is
//! scaled into the normal range and its result is scaled back.

use ir::{FloatFlags, FloatMode, FloatOp, Value};
use sass::{Flags, Mod, Op, Operand, Reg};

use super::{ONE, SMALLEST_NORMAL};
use crate::operands::srcs;
use crate::selector::Selector;
use crate::word::Word;

const fn power_of_two(exponent: i32) -> u32 {
    ((127 + exponent) as u32) << 23
}

/// Makes any subnormal number normal.
const GROW: u32 = power_of_two(24);
/// Above it, a reciprocal is subnormal.
const HUGE: u32 = power_of_two(126);
const SHRINK: u32 = power_of_two(-2);
/// Of a normal number.
const LEAST_EXPONENT: f32 = -126.0;
/// `MUFU.SIN` and `.COS` take their angle in turns.
const TURNS_PER_RADIAN: u32 = (1.0 / std::f32::consts::TAU).to_bits();

impl Selector<'_> {
    pub(super) fn approximate(&mut self, op: FloatOp, mode: FloatMode, args: &[Value]) -> Option<Reg> {
        let flushes = mode.flags.contains(FloatFlags::FTZ);
        let operand = *args.last()?;
        let source = self.float_source(operand, mode);
        let unsigned = self.without_signs(operand, Flags::empty(), mode).0;
        let may_be_tiny = !flushes && self.may_be_subnormal(unsigned);
        Some(match op {
            FloatOp::Tanh => self.compute(Op::MUFU, &[Mod::TANH], [source]),
            FloatOp::SinOfTurns => self.compute(Op::MUFU, &[Mod::SIN], [source]),
            FloatOp::CosOfTurns => self.compute(Op::MUFU, &[Mod::COS], [source]),
            FloatOp::Sin | FloatOp::Cos => {
                let turns = self.compute(Op::FMUL, &[Mod::RZ], [source, TURNS_PER_RADIAN.into()]);
                self.compute(Op::MUFU, &[if op == FloatOp::Sin { Mod::SIN } else { Mod::COS }], srcs![turns])
            }
            FloatOp::Exp2 if flushes || self.is_at_least(operand, LEAST_EXPONENT) => {
                self.compute(Op::MUFU, &[Mod::EX2], [source])
            }
            FloatOp::Exp2 => {
                let underflows = self.compare_single(Mod::LT, source.clone(), LEAST_EXPONENT.to_bits());
                let halved = self.scale_if(underflows, source, power_of_two(-1), &[]);
                let power = self.compute(Op::MUFU, &[Mod::EX2], srcs![halved]);
                self.replace_if(underflows, power, Op::FMUL, &[], srcs![power, power])
            }
            FloatOp::SqrtApprox | FloatOp::RsqrtApprox | FloatOp::Log2 => {
                let (function, undo, amount) = match op {
                    FloatOp::SqrtApprox => (Mod::SQRT, Op::FMUL, power_of_two(-12)),
                    FloatOp::RsqrtApprox => (Mod::RSQ, Op::FMUL, power_of_two(12)),
                    _ => (Mod::LG2, Op::FADD, (-24f32).to_bits()),
                };
                if !may_be_tiny {
                    return Some(self.compute(Op::MUFU, &[function], [source]));
                }
                let tiny = self.compare_single(Mod::LT, magnitude(&source), SMALLEST_NORMAL);
                let scaled = self.scale_if(tiny, source, GROW, &[]);
                let result = self.compute(Op::MUFU, &[function], srcs![scaled]);
                self.replace_if(tiny, result, undo, &[], srcs![result, amount])
            }
            FloatOp::RcpApprox if flushes => self.compute(Op::MUFU, &[Mod::RCP], [source]),
            FloatOp::RcpApprox => {
                self.approximate_quotient(ONE.into(), operand, source, may_be_tiny, true, &[])
            }
            FloatOp::DivApprox | FloatOp::DivFull => {
                let dividend = self.float_source(args[0], mode);
                let mods = flushes.then_some(Mod::FTZ);
                self.approximate_quotient(
                    dividend,
                    operand,
                    source,
                    may_be_tiny,
                    op == FloatOp::DivFull,
                    mods.as_slice(),
                )
            }
            _ => return None,
        })
    }

    /// The dividend times the divisor's reciprocal, after scaling both if the divisor is tiny or huge.
    fn approximate_quotient(
        &mut self,
        dividend: Operand,
        divisor_value: Value,
        divisor: Operand,
        test_tiny: bool,
        test_huge: bool,
        mods: &[Mod],
    ) -> Reg {
        let tiny =
            test_tiny.then(|| (self.compare_single(Mod::LT, magnitude(&divisor), SMALLEST_NORMAL), GROW));
        let huge = test_huge.then(|| (self.compare_single(Mod::GT, magnitude(&divisor), HUGE), SHRINK));
        let (dividend, divisor) = match (tiny, huge) {
            (None, None) => (dividend, divisor),
            (Some((scales, factor)), None) | (None, Some((scales, factor)))
                if is_plain_register(&dividend) && self.fusable_def(divisor_value).is_some() =>
            {
                let [dividend, divisor] =
                    [dividend, divisor].map(|source| self.scale_if(scales, source, factor, mods));
                (dividend.into(), divisor.into())
            }
            // One factor for both cases, which all divisions by this divisor share.
            _ => {
                let mut scale = self.reg(Word::Imm(ONE));
                for (scales, factor) in tiny.into_iter().chain(huge) {
                    scale = self.compute(Op::FSEL, &[], srcs![scale, factor, scales.inverted()]);
                }
                let is_one = dividend.imm() == Some(ONE);
                let dividend =
                    if is_one { scale } else { self.compute(Op::FMUL, mods, [dividend, scale.into()]) };
                (dividend.into(), self.compute(Op::FMUL, mods, [divisor, scale.into()]).into())
            }
        };
        let reciprocal = self.compute(Op::MUFU, &[Mod::RCP], [divisor]);
        if dividend.imm() == Some(ONE) {
            return reciprocal;
        }
        self.compute(Op::FMUL, mods, [reciprocal.into(), dividend])
    }

    pub(super) fn compare_single(&mut self, comparison: Mod, source: Operand, bound: u32) -> Word {
        self.test(Op::FSETP, &[comparison, Mod::AND], [source, bound.into(), Reg::PT.into()]).into()
    }

    /// `source`, times `factor` where the predicate holds.
    pub(super) fn scale_if(&mut self, predicate: Word, source: Operand, factor: u32, mods: &[Mod]) -> Reg {
        if is_plain_register(&source) {
            return self.replace_if(predicate, source.regs[0], Op::FMUL, mods, [source, factor.into()]);
        }
        let scaled = self.compute(Op::FMUL, mods, [source.clone(), factor.into()]);
        self.compute(Op::FSEL, &[], [scaled.into(), source, predicate.into()])
    }
}

fn is_plain_register(source: &Operand) -> bool {
    source.flags.is_empty() && source.reg().is_some_and(Reg::is_virtual)
}

pub(super) fn magnitude(source: &Operand) -> Operand {
    Operand { flags: Flags::ABS, ..source.clone() }
}
