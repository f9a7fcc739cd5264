//! Floating-point arithmetic.

use super::{Lowerer, Values};
use crate::diagnostic::Checked;
use crate::isa::{Action, Form, Type};
use crate::syntax::tree::Operand;
use ir::Sign::Unsigned;
use ir::{Cond, FloatFlags, FloatFormat, FloatMode, FloatOp, Op, Rounding};

pub(super) fn mode_of(form: &Form, ty: Type) -> FloatMode {
    let format = if let Type::Float(format) = ty { format } else { FloatFormat::F32 };
    FloatMode { format, rounding: form.rounding.unwrap_or(Rounding::NearestEven), flags: form.flags }
}

impl Lowerer<'_, '_> {
    pub(super) fn float(&mut self, op: FloatOp, form: &Form, operands: &[Operand]) -> Checked {
        use FloatOp::*;
        let count = match op {
            Fma => 4,
            Add | Mul | Min | Max | Div | DivApprox | DivFull => 3,
            _ => 2,
        };
        if operands.len() != count {
            return Err(self.wrong_count(count, count, operands.len()));
        }
        let (ty, mut mode) = (form.ty(), mode_of(form, form.ty()));
        let mut args =
            operands[1..].iter().map(|source| self.read(source, ty)).collect::<Checked<Values>>()?;
        if form.action == Action::FloatSub {
            args[1] = self.emit(Op::Float(Neg, FloatMode::plain(mode.format)), ty.held_as(), &[args[1]]);
        }
        mode.flags.set(FloatFlags::CONTRACT, matches!(op, Add | Mul) && form.rounding.is_none());
        let result = self.emit(Op::Float(op, mode), ty.held_as(), &args);
        self.write(&operands[0], ty, result)
    }

    pub(super) fn copy_sign(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, sign, magnitude], ty) = (self.arity(operands)?, form.ty());
        let (sign, magnitude, sign_bit) =
            (self.read(sign, ty)?, self.read(magnitude, ty)?, 1 << (ty.bits() - 1));
        let (sign, magnitude) =
            (self.binary_with(Op::And, sign, sign_bit), self.binary_with(Op::And, magnitude, !sign_bit));
        let result = self.binary(Op::Or, sign, magnitude);
        self.write(destination, ty, result)
    }

    /// `testp`, for which zero is a normal number.
    pub(super) fn test_class(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, source], ty) = (self.arity(operands)?, form.ty());
        let (infinity, least_normal) =
            if ty == Type::F32 { (0xff << 23, 1 << 23) } else { (0x7ff << 52, 1 << 52) };
        let value = self.read(source, ty)?;
        let magnitude = self.binary_with(Op::And, value, !(1 << (ty.bits() - 1)));
        let against_infinity = [
            ("finite", Cond::Lt(Unsigned)),
            ("infinite", Cond::Eq),
            ("number", Cond::Le(Unsigned)),
            ("notanumber", Cond::Gt(Unsigned)),
        ];
        let result = if let Some(cond) = form.pick(&against_infinity) {
            self.compare_with(cond, magnitude, infinity)
        } else {
            let less_one = self.binary_with(Op::Sub, magnitude, 1);
            let is_subnormal = self.compare_with(Cond::Lt(Unsigned), less_one, least_normal - 1);
            if form.has("subnormal") {
                is_subnormal
            } else {
                let is_finite = self.compare_with(Cond::Lt(Unsigned), magnitude, infinity);
                self.binary(Op::Xor, is_finite, is_subnormal)
            }
        };
        self.write(destination, Type::Pred, result)
    }
}
