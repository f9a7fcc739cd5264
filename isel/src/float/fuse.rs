//! Patterns of several IR instructions that are one floating-point instruction, with the same bits.

use ir::{Conversion, FloatCond, FloatFlags, FloatFormat, FloatMode, FloatOp, Rounding, Scalar, Type, Value};
use sass::{Flags, Mod, Op, Reg};

use super::convert::pack_modifiers;
use super::{ONE, arithmetic_op, comparison_modifiers, half, modifiers};
use crate::operands::srcs;
use crate::selector::Selector;

impl Selector<'_> {
    /// Selects a `Select`, a `Permute` or an `Or` if a floating-point instruction does it better, and says so.
    pub(crate) fn fuse_into_float(&mut self, inst: &ir::Inst) -> bool {
        let &[result] = inst.results() else { return false };
        let fused = match inst.op {
            ir::Op::Select if self.ty(result) == Type::B32 => {
                self.one_or_zero(inst.operands()).or_else(|| self.signed_selection(inst.operands()))
            }
            ir::Op::Permute => self.converted_pair(result),
            ir::Op::Or if self.ty(result) == Type::B32 => self.compared_pair(inst.operands()),
            _ => None,
        };
        fused.inspect(|&reg| self.define(result, reg)).is_some()
    }

    pub(super) fn fused_single(&mut self, op: FloatOp, mode: FloatMode, args: &[Value]) -> Option<Reg> {
        match op {
            FloatOp::Neg => self.negated_product(args[0], mode),
            // `max(x, 0)` turns NaN and -0 into 0, as saturation does.
            FloatOp::Min if mode.flags.difference(FloatFlags::FTZ).is_empty() => {
                let floored = self.def(self.other_than(args, ONE)?)?;
                let is_floor = floored.op == ir::Op::Float(FloatOp::Max, mode);
                let value = self.other_than(floored.args(), 0).filter(|_| is_floor)?;
                Some(self.saturated_single(value, mode.flags))
            }
            _ => None,
        }
    }

    /// `value` clamped to [0, 1], by the instruction that computes it if that can.
    pub(super) fn saturated_single(&mut self, value: Value, flags: FloatFlags) -> Reg {
        let flags = flags & FloatFlags::FTZ;
        if let Some(def) = self.fusable_def(value)
            && let ir::Op::Float(op @ (FloatOp::Add | FloatOp::Mul | FloatOp::Fma), mut mode) = def.op
            && mode.format == FloatFormat::F32
            && mode.flags.contains(flags)
        {
            mode.flags |= FloatFlags::SAT;
            let sources = self.float_sources(def.args(), mode);
            return self.compute(arithmetic_op(op, mode.format), &modifiers(mode), sources);
        }
        let mode = FloatMode { flags: flags | FloatFlags::SAT, ..FloatMode::plain(FloatFormat::F32) };
        let source = self.float_source(value, mode);
        self.compute(Op::FADD, &modifiers(mode), [Reg::RZ.into(), source])
    }

    /// The one of two arguments that is not this constant, if the other is.
    fn other_than(&self, args: &[Value], constant: u32) -> Option<Value> {
        let &[first, second] = args else { return None };
        let is_constant = |value| self.bits(value) == Some(constant.into());
        is_constant(second).then_some(first).or(is_constant(first).then_some(second))
    }

    fn negated_product(&mut self, value: Value, outer: FloatMode) -> Option<Reg> {
        let def = self.fusable_def(value)?;
        let ir::Op::Float(FloatOp::Mul, mode) = def.op else { return None };
        let symmetric = matches!(mode.rounding, Rounding::NearestEven | Rounding::Zero);
        let keeps_flush = mode.flags.contains(outer.flags & FloatFlags::FTZ);
        if mode.format != outer.format || !symmetric || !keeps_flush || mode.flags.contains(FloatFlags::SAT) {
            return None;
        }
        let sources =
            [self.signed_source(FloatOp::Neg, def.args()[0], mode), self.float_source(def.args()[1], mode)];
        Some(self.compute(Op::FMUL, &modifiers(mode), sources))
    }

    /// A choice between 1.0 and 0.0 by a comparison: `FSET`.
    fn one_or_zero(&mut self, [condition, if_true, if_false]: [Value; 3]) -> Option<Reg> {
        let def = self.fusable_def(condition)?;
        let ir::Op::FloatCompare(cond, mode) = def.op else { return None };
        let cond = match (self.bits(if_true)? as u32, self.bits(if_false)? as u32) {
            (ONE, 0) => cond,
            (0, ONE) => cond.complement(),
            _ => return None,
        };
        (mode.format == FloatFormat::F32).then(|| self.compare_into_word(Op::FSET, cond, mode, def, true))?
    }

    /// Truth is 1.0 if `as_float`, and else a mask. `None` for a comparison whose outcome is fixed.
    fn compare_into_word(
        &mut self,
        op: Op,
        cond: FloatCond,
        mode: FloatMode,
        def: &ir::Inst,
        as_float: bool,
    ) -> Option<Reg> {
        if cond.is_empty() || cond.is_all() {
            return None;
        }
        let mut sources = self.float_sources(def.args(), mode);
        sources.push(Reg::PT.into());
        let mut mods = comparison_modifiers(cond, mode);
        if as_float {
            mods.push(Mod::BF);
        }
        Some(self.compute(op, &mods, sources))
    }

    /// The two outcomes of a comparison of pairs, each in its half as 1.0 or as a mask: `HSET2`.
    fn compared_pair(&mut self, halves: [Value; 2]) -> Option<Reg> {
        let choice = |half| {
            let [tested, if_true, if_false] =
                self.fusable_def(half).filter(|def| def.op == ir::Op::Select)?.operands();
            (self.bits(if_false)? == 0).then_some((self.bits(if_true)?, tested))
        };
        let mut choices = [choice(halves[0])?, choice(halves[1])?];
        choices.sort_by_key(|&(truth, _)| truth);
        let [(truth, low), (high_truth, high)] = choices;
        let def =
            self.local_def(low).filter(|def| def.results() == [low, high] && high_truth == truth << 16)?;
        let ir::Op::FloatCompare(cond, mode) = def.op else { return None };
        let one = if half::is_bfloat(mode.format) { 0x3f80 } else { 0x3c00 };
        [one, 0xffff]
            .contains(&truth)
            .then(|| self.compare_into_word(Op::HSET2, cond, mode, def, truth == one))?
    }

    /// `FSEL` changes sign bits on the way. PTX does not say which NaN the negation of a NaN is.
    fn signed_selection(&mut self, [condition, arms @ ..]: [Value; 3]) -> Option<Reg> {
        let mode = FloatMode::plain(FloatFormat::F32);
        if arms.iter().all(|&arm| self.without_signs(arm, Flags::empty(), mode).0 == arm) {
            return None;
        }
        let [if_true, if_false] = arms.map(|arm| self.float_source(arm, mode));
        Some(self.compute(Op::FSEL, &[], [if_true, if_false, self.word(condition).into()]))
    }

    /// Two conversions whose results are packed into one word.
    fn converted_pair(&mut self, packed: Value) -> Option<Reg> {
        let [low, high] =
            self.packed_halves(packed)?.map(|half| self.def(half.value).filter(|_| half.byte == 0));
        let (low, high) = (low?, high?);
        let ir::Op::Convert(conversion) = high.op else { return None };
        if low.op != high.op || !self.packs(conversion) {
            return None;
        }
        match conversion {
            Conversion { to: Scalar::E4m3x2 | Scalar::E5m2x2, .. } => {
                // The merged word's low half becomes the high half.
                let merged = self.word(high.results()[0]);
                Some(self.narrow_to_bytes(conversion, low.args(), merged))
            }
            Conversion { to: Scalar::F16 | Scalar::Bf16, .. }
                if !conversion.flags.contains(FloatFlags::SAT) =>
            {
                let sources = srcs![self.word(high.args()[0]), self.word(low.args()[0])];
                Some(self.compute(Op::F2FP, &pack_modifiers(conversion, Mod::PACK_AB), sources))
            }
            _ => None,
        }
    }
}
