//! Logic, shifts and bit fields.

use super::Lowerer;
use crate::diagnostic::Checked;
use crate::isa::{Action, Form, Type};
use crate::syntax::tree::Operand;
use ir::Sign::{Signed, Unsigned};
use ir::Type::B32;
use ir::{Cond, Op, Value};

/// For each mode of `prmt`, the default-mode selectors that the values 3, 2, 1 and 0 stand for.
const PERMUTE_MODES: [(&str, u64); 6] = [
    ("f4e", 0x6543_5432_4321_3210),
    ("b4e", 0x0123_7012_6701_5670),
    ("rc8", 0x3333_2222_1111_0000),
    ("ecl", 0x3333_3222_3211_3210),
    ("ecr", 0x3210_2210_1110_0000),
    ("rc16", 0x3232_1010_3232_1010),
];

impl Lowerer<'_, '_> {
    pub(super) fn logic(&mut self, op: Op, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, left, right], ty) = (self.arity(operands)?, form.ty());
        let (left, right) = (self.read(left, ty)?, self.read(right, ty)?);
        let result = self.binary(op, left, right);
        self.write(destination, ty, result)
    }

    pub(super) fn lop3(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, first, second, third, table], other) =
            self.arity_with(operands, form.logic.is_some())?;
        let args =
            [self.read(first, Type::B32)?, self.read(second, Type::B32)?, self.read(third, Type::B32)?];
        let result = self.emit(Op::Logic3(self.literal(table)? as u8), B32, &args);
        let Some((op, other)) = form.logic.zip(other) else {
            return self.write(destination, Type::B32, result);
        };
        let (value, Some(predicate)) = self.split_pair(destination) else {
            return Err(self.mismatch(destination.span, "expected `register|predicate`"));
        };
        let (is_nonzero, other) = (self.compare_with(Cond::Ne, result, 0), self.read(other, Type::Pred)?);
        let combined = self.binary(op, is_nonzero, other);
        self.write(value, Type::B32, result)?;
        self.write(predicate, Type::Pred, combined)
    }

    pub(super) fn bits_unary(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, source], ty) = (self.arity(operands)?, form.ty());
        let value = self.read(source, ty)?;
        let (result, result_type) = match form.action {
            Action::Not => (self.not(value), ty),
            Action::Brev => (self.emit(Op::ReverseBits, ty.held_as(), &[value]), ty),
            Action::Popc => (self.emit(Op::PopCount, B32, &[value]), Type::U32),
            Action::Cnot => {
                let value = self.extend(value, ty);
                let (is_zero, one, zero) =
                    (self.compare_with(Cond::Eq, value, 0), self.like(value, 1), self.like(value, 0));
                (self.select(is_zero, one, zero), ty)
            }
            Action::Bfind if form.has("shiftamt") && ty.bits() == 32 => {
                (self.emit(Op::ShiftToTop(ty.sign()), B32, &[value]), Type::U32)
            }
            _ => {
                let position = self.emit(Op::FindHighBit(ty.sign()), B32, &[value]);
                let top = self.word(ty.bits() - 1);
                let result = match form.action {
                    Action::Clz => self.binary(Op::Sub, top, position),
                    _ if form.has("shiftamt") => {
                        let (none, amount) = (
                            self.compare_with(Cond::Lt(Signed), position, 0),
                            self.binary(Op::Sub, top, position),
                        );
                        self.select(none, position, amount)
                    }
                    _ => position,
                };
                (result, Type::U32)
            }
        };
        self.write(destination, result_type, result)
    }

    pub(super) fn shift(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, source, amount], ty) = (self.arity(operands)?, form.ty());
        let (value, amount) = (self.read(source, ty)?, self.read(amount, Type::U32)?);
        let result = match form.action {
            Action::Shl => self.binary(Op::Shl, value, amount),
            Action::Shr => {
                let value = self.extend(value, ty);
                self.binary(Op::Shr(ty.sign()), value, amount)
            }
            Action::Bmsk => {
                let [start, width] = [value, amount]
                    .map(|count| if form.has("wrap") { self.binary_with(Op::And, count, 31) } else { count });
                let ones = self.low_ones(width);
                self.binary(Op::Shl, ones, start)
            }
            _ => {
                let (limit, start) =
                    (if form.has("wrap") { (Op::And, 31) } else { (Op::Min(Unsigned), 32) }, self.word(0));
                let length = self.binary_with(limit.0, amount, limit.1);
                self.emit(Op::ExtractBits(ty.sign()), B32, &[value, start, length])
            }
        };
        self.write(destination, ty, result)
    }

    fn low_ones(&mut self, count: Value) -> Value {
        let ones = self.word(u32::MAX);
        let above = self.binary(Op::Shl, ones, count);
        self.not(above)
    }

    pub(super) fn bits_ternary(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, first, second, third], ty) = (self.arity(operands)?, form.ty());
        let args = [self.read(first, ty)?, self.read(second, Type::B32)?, self.read(third, Type::B32)?];
        let result = match form.action {
            Action::Funnel => {
                self.emit(Op::Funnel { left: form.has("l"), wrap: form.has("wrap") }, B32, &args)
            }
            Action::Bfe => {
                [second, third].into_iter().try_for_each(|count| self.check_if_constant("0..255", count))?;
                self.emit(Op::ExtractBits(ty.sign()), ty.held_as(), &args)
            }
            Action::Fns => self.find_nth_set(args),
            _ => {
                let [first, second, mut selector] = args;
                if let Some(selectors) = form.pick(&PERMUTE_MODES) {
                    let (low, high) = (self.word(selectors as u32), self.word((selectors >> 32) as u32));
                    let choice = self.binary_with(Op::And, selector, 3);
                    let scaled = self.binary_with(Op::Mul, choice, 0x22);
                    let bytes = self.binary_with(Op::Add, scaled, 0x10);
                    selector = self.emit(Op::Permute, B32, &[low, high, bytes]);
                }
                self.emit(Op::Permute, B32, &[first, second, selector])
            }
        };
        self.write(destination, ty, result)
    }

    /// `fns`, as a binary search by population count. A search downwards is one upwards in the reversed mask.
    fn find_nth_set(&mut self, [mask, base, offset]: [Value; 3]) -> Value {
        let downwards = self.compare_with(Cond::Lt(Signed), offset, 0);
        let (reversed, flip) = (self.emit(Op::ReverseBits, B32, &[mask]), self.word_if(downwards, 31));
        let (mask, base) = (self.select(downwards, reversed, mask), self.binary(Op::Xor, base, flip));
        // An offset of 0 asks about the bit at the base alone.
        let (stays, one, all) = (self.compare_with(Cond::Eq, offset, 0), self.word(1), self.word(u32::MAX));
        let window = self.select(stays, one, all);
        let window = self.binary(Op::Shl, window, base);
        let (mask, distance) = (self.binary(Op::And, mask, window), self.emit(Op::Abs, B32, &[offset]));
        let wanted = self.binary(Op::Max(Unsigned), distance, one);
        let mut position = self.word(0);
        for step in [16, 8, 4, 2, 1] {
            let further = self.binary_with(Op::Add, position, step);
            let ones = self.low_ones(further);
            let below = self.binary(Op::And, mask, ones);
            let count = self.emit(Op::PopCount, B32, &[below]);
            let is_too_few = self.compare(Cond::Lt(Unsigned), count, wanted);
            position = self.select(is_too_few, further, position);
        }
        let (total, position) = (self.emit(Op::PopCount, B32, &[mask]), self.binary(Op::Xor, position, flip));
        let exists = self.compare(Cond::Ge(Unsigned), total, wanted);
        self.select(exists, position, all)
    }

    pub(super) fn insert_bits(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, field, base, start, length], ty) = (self.arity(operands)?, form.ty());
        [start, length].into_iter().try_for_each(|count| self.check_if_constant("0..255", count))?;
        let args = [
            self.read(field, ty)?,
            self.read(base, ty)?,
            self.read(start, Type::U32)?,
            self.read(length, Type::U32)?,
        ];
        let result = self.emit(Op::InsertBits, ty.held_as(), &args);
        self.write(destination, ty, result)
    }
}
