//! Integer arithmetic.

use super::Lowerer;
use crate::diagnostic::Checked;
use crate::isa::{Action, Form, Type};
use crate::syntax::tree::Operand;
use ir::Type::{B32, B64, Pred};
use ir::{FloatFlags, Op, Sign, Value};

impl Lowerer<'_, '_> {
    pub(super) fn integer_binary(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, left, right], ty) = (self.arity(operands)?, form.ty());
        let (left, right) = (self.read(left, ty)?, self.read(right, ty)?);
        let op = match form.action {
            Action::Add => Op::Add,
            Action::Sub => Op::Sub,
            Action::Div => Op::Div(ty.sign()),
            Action::Rem => Op::Rem(ty.sign()),
            Action::Min => Op::Min(ty.sign()),
            _ => Op::Max(ty.sign()),
        };
        let result = match ty {
            Type::Halves(sign) => self.binary_on_halves(op, form, sign, left, right),
            _ => self.scalar_binary(op, form, ty, left, right),
        };
        self.write(destination, ty, result)
    }

    /// PTX has these only for targets that do both halves at once.
    fn binary_on_halves(&mut self, op: Op, form: &Form, sign: Sign, left: Value, right: Value) -> Value {
        let op = match op {
            Op::Add => Op::AddHalves,
            Op::Min(_) => Op::MinHalves(sign),
            Op::Max(_) => Op::MaxHalves(sign),
            _ => unreachable!("PTX has no {op:?} of halves"),
        };
        let result = self.binary(op, left, right);
        if form.flags.contains(FloatFlags::RELU) {
            self.binary_with(Op::MaxHalves(Sign::Signed), result, 0)
        } else {
            result
        }
    }

    fn scalar_binary(&mut self, op: Op, form: &Form, ty: Type, left: Value, right: Value) -> Value {
        if form.saturates() {
            return self.saturating(op, left, right);
        } else if matches!(op, Op::Add | Op::Sub) {
            return self.binary(op, left, right);
        }
        let [left, right] = [left, right].map(|value| self.extend(value, ty));
        let result = self.binary(op, left, right);
        if form.flags.contains(FloatFlags::RELU) {
            self.binary_with(Op::Max(Sign::Signed), result, 0)
        } else {
            result
        }
    }

    /// A signed 32-bit `Add` or `Sub` that clamps.
    fn saturating(&mut self, op: Op, left: Value, right: Value) -> Value {
        let wrapped = self.binary(op, left, right);
        // The sum overflows if its sign is neither operand's; the difference if the signs differ and it lost `left`'s.
        let table = if op == Op::Add { 0x42 } else { 0x18 };
        let signs = self.emit(Op::Logic3(table), B32, &[left, right, wrapped]);
        let overflows = self.compare_with(ir::Cond::Lt(Sign::Signed), signs, 0);
        let sign = self.binary_with(Op::Shr(Sign::Signed), left, 31);
        let limit = self.binary_with(Op::Xor, sign, i32::MAX.into());
        self.select(overflows, limit, wrapped)
    }

    pub(super) fn integer_unary(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, source], ty) = (self.arity(operands)?, form.ty());
        let result = match form.action {
            Action::Neg => self.read(source, ty).map(|value| self.negate(value))?,
            _ => self.read_extended(source, ty).map(|value| self.emit(Op::Abs, ty.held_as(), &[value]))?,
        };
        self.write(destination, ty, result)
    }

    /// The part of the product that `.lo`, `.hi` or `.wide` picks, and its type.
    fn product(&mut self, form: &Form, left: &Operand, right: &Operand) -> Checked<(Value, Type)> {
        let (ty, sign) = (form.ty(), form.ty().sign());
        let (left, right) = (self.read(left, ty)?, self.read(right, ty)?);
        if form.has("lo") {
            return Ok((self.binary(Op::Mul, left, right), ty));
        }
        let [left, right] = [left, right].map(|value| self.extend(value, ty));
        Ok(match (form.has("wide"), ty.bits()) {
            (true, 16) => (self.binary(Op::Mul, left, right), Type::integer(sign, 32)),
            (true, _) => (self.emit(Op::MulWide(sign), B64, &[left, right]), Type::integer(sign, 64)),
            (false, 16) => {
                let whole = self.binary(Op::Mul, left, right);
                (self.binary_with(Op::Shr(sign), whole, 16), ty)
            }
            (false, _) => (self.binary(Op::MulHigh(sign), left, right), ty),
        })
    }

    fn finish_product(
        &mut self,
        form: &Form,
        product: Value,
        ty: Type,
        addend: Option<&Operand>,
    ) -> Checked<Value> {
        let Some(addend) = addend else { return Ok(product) };
        self.read(addend, ty).map(|addend| self.scalar_binary(Op::Add, form, ty, product, addend))
    }

    pub(super) fn multiply(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, left, right], addend) = self.arity_with(operands, form.action == Action::Mad)?;
        let (product, ty) = self.product(form, left, right)?;
        let result = self.finish_product(form, product, ty, addend)?;
        self.write(destination, ty, result)
    }

    pub(super) fn multiply_24(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, left, right], addend) = self.arity_with(operands, form.opcode() == "mad24")?;
        let (ty, start, length) = (form.ty(), self.word(0), self.word(24));
        let factors = [self.read(left, ty)?, self.read(right, ty)?];
        let [left, right] =
            factors.map(|factor| self.emit(Op::ExtractBits(ty.sign()), B32, &[factor, start, length]));
        let product = if form.has("lo") {
            self.binary(Op::Mul, left, right)
        } else {
            let whole = self.emit(Op::MulWide(ty.sign()), B64, &[left, right]);
            let halves = self.regroup(&[whole], B32);
            self.permute(halves[0], halves[1], 0x5432)
        };
        let result = self.finish_product(form, product, ty, addend)?;
        self.write(destination, ty, result)
    }

    /// As in the hardware, a subtraction adds the complement, and leaves the flag set when it does not borrow.
    pub(super) fn with_carry(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let (opcode, ty) = (form.opcode(), form.ty());
        let ([destination, first, second], addend) = self.arity_with(operands, opcode.starts_with("mad"))?;
        let (left, right) = match addend {
            Some(addend) => (self.product(form, first, second)?.0, self.read(addend, ty)?),
            None => (self.read(first, ty)?, self.read(second, ty)?),
        };
        let subtracts = opcode.starts_with("sub");
        let right = if subtracts { self.not(right) } else { right };
        let carry =
            if opcode.ends_with('c') { self.get(self.carry) } else { self.constant(Pred, subtracts.into()) };
        let [sum, carry] = self.emit_two(Op::AddCarry, [ty.held_as(), Pred], &[left, right, carry]);
        if form.has("cc") {
            self.set(self.carry, carry);
        }
        self.write(destination, ty, sum)
    }

    pub(super) fn sum_of_differences(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, left, right, addend], ty) = (self.arity(operands)?, form.ty());
        let (left, right, addend) =
            (self.read_extended(left, ty)?, self.read_extended(right, ty)?, self.read(addend, ty)?);
        let [larger, smaller] =
            [Op::Max(ty.sign()), Op::Min(ty.sign())].map(|op| self.binary(op, left, right));
        let difference = self.binary(Op::Sub, larger, smaller);
        let result = self.binary(Op::Add, difference, addend);
        self.write(destination, ty, result)
    }

    pub(super) fn dot_product(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let [destination, left, right, addend] = self.arity(operands)?;
        let args = [self.read(left, Type::U32)?, self.read(right, Type::U32)?, self.read(addend, Type::U32)?];
        let (a, b) = (form.ty().sign(), form.last_type().sign());
        let op =
            if form.opcode() == "dp4a" { Op::Dot4(a, b) } else { Op::Dot2 { a, b, high: form.has("hi") } };
        let result = self.emit(op, B32, &args);
        self.write(destination, Type::U32, result)
    }
}
