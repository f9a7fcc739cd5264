//! Appending instructions to the current block. Nothing here can fail.

use super::ssa::Register;
use super::{Lowerer, Values};
use crate::isa::Type;
use ir::Type::{B32, B64, Pred};
use ir::{Cond, Inst, Op, Sign, Value};

impl Lowerer<'_, '_> {
    #[inline]
    pub(super) fn type_of(&self, value: Value) -> ir::Type {
        self.function.values.ty(value)
    }

    pub(super) fn constant(&mut self, ty: ir::Type, bits: u64) -> Value {
        self.function.values.constant(ty, bits)
    }

    pub(super) fn word(&mut self, bits: u32) -> Value {
        self.constant(B32, bits.into())
    }

    /// A constant of the same type as `model`.
    pub(super) fn like(&mut self, model: Value, value: i64) -> Value {
        self.constant(self.type_of(model), value as u64)
    }

    #[inline]
    pub(super) fn emit(&mut self, op: Op, ty: ir::Type, args: &[Value]) -> Value {
        let result = self.function.values.fresh(ty);
        self.insts.push(Inst::new(op, &[result], args, self.pos));
        result
    }

    pub(super) fn emit_two(&mut self, op: Op, types: [ir::Type; 2], args: &[Value]) -> [Value; 2] {
        let results = types.map(|ty| self.function.values.fresh(ty));
        self.insts.push(Inst::new(op, &results, args, self.pos));
        results
    }

    /// The result has the type of `left`.
    pub(super) fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        self.emit(op, self.type_of(left), &[left, right])
    }

    pub(super) fn binary_with(&mut self, op: Op, left: Value, constant: i64) -> Value {
        let right = match op {
            Op::Shl | Op::Shr(_) if constant == 0 => return left,
            Op::Shl | Op::Shr(_) => self.word(constant as u32),
            _ => self.like(left, constant),
        };
        self.binary(op, left, right)
    }

    pub(super) fn not(&mut self, value: Value) -> Value {
        self.binary_with(Op::Xor, value, -1)
    }

    pub(super) fn negate(&mut self, value: Value) -> Value {
        let zero = self.like(value, 0);
        self.binary(Op::Sub, zero, value)
    }

    pub(super) fn compare(&mut self, cond: Cond, left: Value, right: Value) -> Value {
        self.emit(Op::Compare(cond), Pred, &[left, right])
    }

    pub(super) fn compare_with(&mut self, cond: Cond, left: Value, constant: i64) -> Value {
        let right = self.like(left, constant);
        self.compare(cond, left, right)
    }

    pub(super) fn select(&mut self, predicate: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Op::Select, self.type_of(if_true), &[predicate, if_true, if_false])
    }

    /// `bits` where the predicate holds, else 0.
    pub(super) fn word_if(&mut self, predicate: Value, bits: u32) -> Value {
        let (if_true, if_false) = (self.word(bits), self.word(0));
        self.select(predicate, if_true, if_false)
    }

    /// Gives the high bits of a value narrower than 32 bits their meaning.
    #[inline]
    pub(super) fn extend(&mut self, value: Value, ty: Type) -> Value {
        let bits = ty.bits();
        if !matches!(bits, 8 | 16) {
            return value;
        }
        match (self.function.values.bits(value), ty.sign()) {
            (Some(known), Sign::Signed) => self.word(((known as i32) << (32 - bits) >> (32 - bits)) as u32),
            (Some(known), Sign::Unsigned) => self.word(known as u32 & ((1 << bits) - 1)),
            (None, Sign::Signed) => self.emit(Op::SignExtend(bits as u8), B32, &[value]),
            (None, Sign::Unsigned) => self.binary_with(Op::And, value, (1 << bits) - 1),
        }
    }

    /// Widens or cuts between `B32` and `B64`.
    #[inline]
    pub(super) fn resize(&mut self, value: Value, to: ir::Type, sign: Sign) -> Value {
        match (self.type_of(value), to) {
            (B32, B64) => match self.function.values.bits(value) {
                Some(known) if sign == Sign::Signed => self.constant(B64, known as i32 as u64),
                Some(known) => self.constant(B64, known),
                None => self.emit(Op::Widen(sign), B64, &[value]),
            },
            (B64, B32) => match self.function.values.bits(value) {
                Some(known) => self.word(known as u32),
                None => self.emit(Op::Low, B32, &[value]),
            },
            _ => value,
        }
    }

    /// Clamps a value that is read by `sign` to the range of an integer of `bits` bits.
    pub(super) fn saturate(&mut self, mut value: Value, sign: Sign, to_sign: Sign, bits: u32) -> Value {
        let range = |sign, bits: u32| match sign {
            Sign::Signed => (-1i128 << (bits - 1), (1i128 << (bits - 1)) - 1),
            Sign::Unsigned => (0, (1i128 << bits) - 1),
        };
        let (from, to) = (range(sign, self.type_of(value).bits()), range(to_sign, bits));
        if from.0 < to.0 {
            value = self.binary_with(Op::Max(sign), value, to.0 as i64);
        }
        if from.1 > to.1 {
            value = self.binary_with(Op::Min(sign), value, to.1 as i64);
        }
        value
    }

    pub(super) fn permute(&mut self, low: Value, high: Value, selector: u32) -> Value {
        let selector = self.word(selector);
        self.emit(Op::Permute, B32, &[low, high, selector])
    }

    /// Joins elements of `bits` bits, the first lowest, into as few values as hold them. Elements of 32 bits
    /// or more are left as they are.
    pub(super) fn pack(&mut self, elements: &[Value], bits: u32) -> Values {
        let mut packed = Values::from_slice(elements);
        for (width, selector) in [(8, 0x0040), (16, 0x5410)] {
            if bits <= width && packed.len() > 1 {
                packed = packed
                    .chunks(2)
                    .map(|pair| self.permute(pair[0], pair[pair.len() - 1], selector))
                    .collect();
            }
        }
        packed
    }

    /// Element `index` of those that [`pack`](Self::pack) joined.
    pub(super) fn element(&mut self, packed: &[Value], index: u32, bits: u32) -> Value {
        if bits >= 32 {
            return packed[index as usize];
        }
        self.binary_with(
            Op::Shr(Sign::Unsigned),
            packed[(index * bits / 32) as usize],
            (index * bits % 32).into(),
        )
    }

    /// The same bits in values of type `to`. A last odd word is padded with zeros.
    pub(super) fn regroup(&mut self, values: &[Value], to: ir::Type) -> Values {
        let mut regrouped = Values::new();
        match (values.first().map(|&first| self.type_of(first)), to) {
            (Some(B64), B32) => {
                for &value in values {
                    regrouped.extend([self.emit(Op::Low, B32, &[value]), self.emit(Op::High, B32, &[value])]);
                }
            }
            (Some(B32), B64) => regrouped.extend(values.chunks(2).map(|pair| match *pair {
                [low, high] => self.emit(Op::Pack, B64, &[low, high]),
                _ => self.resize(pair[0], B64, Sign::Unsigned),
            })),
            _ => regrouped.extend_from_slice(values),
        }
        regrouped
    }

    #[inline]
    pub(super) fn get(&mut self, register: Register) -> Value {
        self.registers.read(register, self.block, &mut self.function.values)
    }

    /// Under a guard, the register keeps its old value where the guard fails.
    #[inline]
    pub(super) fn set(&mut self, register: Register, mut value: Value) {
        if let Some(guard) = self.guard {
            let old = self.get(register);
            value = self.select(guard, value, old);
        }
        self.registers.write(register, self.block, value);
    }

    /// Emits an instruction that may have effects. Each result goes to its register, if it has one.
    pub(super) fn emit_into(&mut self, op: Op, outputs: &[Output], args: &[Value]) -> Values {
        let results: Values = outputs.iter().map(|output| self.function.values.fresh(output.ty)).collect();
        let mut inst = Inst::new(op, &results, args, self.pos);
        let guard = self.guard.filter(|_| !op.effects().is_empty());
        if let Some(guard) = guard {
            let old = |output: &Output| match output.register {
                Some(register) => self.get(register),
                None => self.constant(output.ty, 0),
            };
            inst.set_guard(guard, &outputs.iter().map(old).collect::<Values>());
        }
        self.insts.push(inst);
        for (output, &result) in outputs.iter().zip(&results) {
            match output.register {
                Some(register) if guard.is_some() => self.registers.write(register, self.block, result),
                Some(register) => self.set(register, result),
                None => {}
            }
        }
        results
    }
}

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub ty: ir::Type,
    pub register: Option<Register>,
}

impl Output {
    pub fn temporary(ty: ir::Type) -> Output {
        Output { ty, register: None }
    }
}

pub(super) type Outputs = smallvec::SmallVec<[Output; 8]>;
