//! Comparison and selection.

use super::Lowerer;
use super::float::mode_of;
use crate::diagnostic::Checked;
use crate::isa::{Action, Form, Type};
use crate::syntax::tree::Operand;
use ir::FloatFormat::{Bf16, Bf16x2, F16, F16x2};
use ir::Type::Pred;
use ir::{Cond, FloatCond, Op, Sign, Value};

impl Lowerer<'_, '_> {
    /// The outcome, and for a pair of halves that of the high half too.
    fn comparison(
        &mut self,
        form: &Form,
        left: &Operand,
        right: &Operand,
    ) -> Checked<(Value, Option<Value>)> {
        let ty = form.last_type();
        let Type::Float(format) = ty else {
            let (left, right) = (self.read_extended(left, ty)?, self.read_extended(right, ty)?);
            return Ok((self.compare(form.integer_condition(ty.sign()), left, right), None));
        };
        let args = [self.read(left, ty)?, self.read(right, ty)?];
        let op = Op::FloatCompare(form.compare.unwrap_or(FloatCond::EQUAL), mode_of(form, ty));
        if matches!(format, F16x2 | Bf16x2) {
            let [low, high] = self.emit_two(op, [Pred; 2], &args);
            return Ok((low, Some(high)));
        }
        Ok((self.emit(op, Pred, &args), None))
    }

    fn combine(&mut self, form: &Form, outcome: Value, other: Option<Value>) -> Value {
        form.logic.zip(other).map_or(outcome, |(op, other)| self.binary(op, outcome, other))
    }

    pub(super) fn set_predicate(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destinations, left, right], other) = self.arity_with(operands, form.logic.is_some())?;
        let (outcome, high) = self.comparison(form, left, right)?;
        let other = other.map(|other| self.read(other, Type::Pred)).transpose()?;
        let (first, second) = self.split_pair(destinations);
        let result = self.combine(form, outcome, other);
        self.write(first, Type::Pred, result)?;
        let Some(second) = second else { return Ok(()) };
        if matches!(form.ty(), Type::Float(F16 | Bf16)) {
            return Err(self.mismatch(second.span, "a comparison of two halves has one result"));
        }
        let outcome = high.unwrap_or_else(|| self.not(outcome));
        let result = self.combine(form, outcome, other);
        self.write(second, Type::Pred, result)
    }

    pub(super) fn set_value(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, left, right], other) = self.arity_with(operands, form.logic.is_some())?;
        let (low, high) = self.comparison(form, left, right)?;
        let other = other.map(|other| self.read(other, Type::Pred)).transpose()?;
        let truth = match form.ty() {
            Type::F32 => 1f32.to_bits(),
            Type::Float(F16 | F16x2) => 0x3c00,
            Type::Float(Bf16 | Bf16x2) => 0x3f80,
            _ if high.is_some() => 0xffff,
            _ => u32::MAX,
        };
        let low = self.combine(form, low, other);
        let mut result = self.word_if(low, truth);
        if let Some(high) = high {
            let high = self.combine(form, high, other);
            let high = self.word_if(high, truth << 16);
            result = self.binary(Op::Or, result, high);
        }
        self.write(destination, form.ty(), result)
    }

    pub(super) fn selection(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, if_true, if_false, condition], ty) = (self.arity(operands)?, form.ty());
        let (if_true, if_false) = (self.read(if_true, ty)?, self.read(if_false, ty)?);
        let condition = match (form.action, form.last_type()) {
            (Action::Selp, _) => self.read(condition, Type::Pred)?,
            (_, Type::F32) => {
                let args = [self.read(condition, Type::F32)?, self.word(0)];
                self.emit(
                    Op::FloatCompare(FloatCond::GREATER | FloatCond::EQUAL, mode_of(form, Type::F32)),
                    Pred,
                    &args,
                )
            }
            _ => self
                .read(condition, Type::S32)
                .map(|value| self.compare_with(Cond::Ge(Sign::Signed), value, 0))?,
        };
        let result = self.select(condition, if_true, if_false);
        self.write(destination, ty, result)
    }
}
