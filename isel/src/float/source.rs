//! Floating-point sources, with negation, absolute value and the choice of a half as their modifiers.

use ir::{FloatFlags, FloatFormat, FloatMode, FloatOp, FunctionKind, Op, Value};
use sass::{Flags, Kind, Operand, Reference, Reg};
use smallvec::SmallVec;

use super::half;
use crate::selector::Selector;
use crate::word::Word;

/// How many definitions one source looks through, so that a long chain costs no quadratic time.
const DEPTH: usize = 4;
/// More would not stay in the constant cache, and a kernel shares the bank with all that it calls.
const KERNEL_LITERALS: usize = 512;
const FUNCTION_LITERALS: usize = 64;

/// The `width` bytes of `value` that start at `byte`.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub value: Value,
    pub byte: u32,
}

impl Selector<'_> {
    pub(super) fn float_sources(&mut self, args: &[Value], mode: FloatMode) -> SmallVec<[Operand; 3]> {
        args.iter().map(|&arg| self.float_source(arg, mode)).collect()
    }

    /// `value` as a source of an instruction that computes in `mode`.
    pub(super) fn float_source(&mut self, value: Value, mode: FloatMode) -> Operand {
        self.modified_source(value, Flags::empty(), mode)
    }

    /// The same for the `Neg` or `Abs` of `value`.
    pub(super) fn signed_source(&mut self, op: FloatOp, value: Value, mode: FloatMode) -> Operand {
        self.modified_source(value, if op == FloatOp::Neg { Flags::NEG } else { Flags::ABS }, mode)
    }

    fn modified_source(&mut self, value: Value, outer: Flags, mode: FloatMode) -> Operand {
        let (value, signs) = self.without_signs(value, outer, mode);
        let (mut source, sign_bits) = match mode.format {
            FloatFormat::F32 => (self.word(value).into(), 1 << 31),
            FloatFormat::F64 => (self.double_operand(self.words(value)), 1 << 31),
            format => (self.half_operand(value, format), 0x8000_8000),
        };
        if let Kind::Imm(mut bits) = source.kind {
            bits &= if signs.contains(Flags::ABS) { !sign_bits } else { !0 };
            bits ^= if signs.contains(Flags::NEG) { sign_bits } else { 0 };
            let zero = Operand::from(Reg::RZ).toggled(if bits == 0 { Flags::empty() } else { Flags::NEG });
            return if bits == 0 || bits == sign_bits { zero } else { bits.into() };
        }
        source.flags |= signs;
        source
    }

    /// Moves `Neg` and `Abs` from the definition of `value` into the flags that apply to it.
    pub(super) fn without_signs(
        &self,
        mut value: Value,
        mut signs: Flags,
        mode: FloatMode,
    ) -> (Value, Flags) {
        for _ in 0..DEPTH {
            let Some((op, operand)) = self.sign_change(value, mode) else { break };
            if op == FloatOp::Abs {
                signs |= Flags::ABS;
            } else if !signs.contains(Flags::ABS) {
                signs ^= Flags::NEG;
            }
            value = operand;
        }
        (value, signs)
    }

    /// The `Neg` or `Abs` that makes `value`, and its operand. CUDA's math library writes them on the bits.
    fn sign_change(&self, value: Value, mode: FloatMode) -> Option<(FloatOp, Value)> {
        let def = self.def(value)?;
        match (def.op, mode.format) {
            (Op::Float(op @ (FloatOp::Neg | FloatOp::Abs), inner), _) => {
                let keeps_flush = mode.flags.contains(inner.flags & FloatFlags::FTZ);
                (inner.format == mode.format && keeps_flush).then_some((op, def.args()[0]))
            }
            (Op::Pack, FloatFormat::F64) => {
                let (op, high) = self.sign_bit_change(self.def(def.args()[1])?)?;
                let (low, high) = (self.def(def.args()[0])?, self.def(high)?);
                (low.op == Op::Low && high.op == Op::High && low.args() == high.args())
                    .then(|| (op, low.args()[0]))
            }
            (_, FloatFormat::F32 | FloatFormat::F64) => self.sign_bit_change(def),
            _ => None,
        }
    }

    fn sign_bit_change(&self, def: &ir::Inst) -> Option<(FloatOp, Value)> {
        let (Op::And | Op::Xor, &[operand, mask]) = (def.op, def.args()) else { return None };
        let sign = 1 << (self.ty(operand).bits() - 1);
        let (op, expected) = if def.op == Op::And { (FloatOp::Abs, sign - 1) } else { (FloatOp::Neg, sign) };
        (self.bits(mask)? == expected).then_some((op, operand))
    }

    /// An immediate holds only the high word. Any other number is read from bank 2, which costs no instruction.
    pub(super) fn double_operand(&mut self, words: [Word; 2]) -> Operand {
        match words {
            [Word::ZERO, Word::Imm(high)] if high != 0 => high.into(),
            [Word::Imm(low @ 1..), Word::Imm(high)] => {
                self.literal(u64::from(high) << 32 | u64::from(low)).unwrap_or_else(|| self.pair(words))
            }
            _ => self.pair(words),
        }
    }

    fn literal(&mut self, bits: u64) -> Option<Operand> {
        // In an object, only the linker knows where in the bank a function's part is.
        let bank = self.context.placement.function_table.filter(|_| self.context.settings.bank_literals)?;
        let room = if self.source.kind == FunctionKind::Kernel { KERNEL_LITERALS } else { FUNCTION_LITERALS };
        let (literal, known) = (Reference::Literal(bits), &self.out.references);
        if known.len() >= room && !known[..room].contains(&literal) {
            return None;
        }
        let Kind::Reference(index) = self.out.refer(literal).kind else { return None };
        Some(Operand::constant(bank, 8 * index as i32))
    }

    pub(super) fn half_operand(&self, value: Value, format: FloatFormat) -> Operand {
        let field =
            if half::is_scalar(format) { Some(self.field(value, 2)) } else { self.broadcast_half(value) };
        let Some(Field { value, byte }) = field else { return self.word(value).into() };
        match self.word(value) {
            Word::Imm(bits) => ((bits >> (8 * byte) & 0xffff) * 0x1_0001).into(),
            word => word.with(if byte == 0 { Flags::H0_H0 } else { Flags::H1_H1 }),
        }
    }

    /// The half of which `value` is two copies.
    fn broadcast_half(&self, value: Value) -> Option<Field> {
        let [low, high] = self.packed_halves(value)?;
        (low.value == high.value && low.byte == high.byte).then_some(low)
    }

    /// The low and the high half, if `value` only puts two together.
    pub(super) fn packed_halves(&self, value: Value) -> Option<[Field; 2]> {
        let def = self.def(value).filter(|def| def.op == Op::Permute)?;
        let [low, high] = [0, 2].map(|byte| self.field_source(def, byte, 2));
        Some([self.trace_field(low?, 2), self.trace_field(high?, 2)])
    }

    /// Where the low `width` bytes of `value` come from; the place is a multiple of the width.
    pub(super) fn field(&self, value: Value, width: u32) -> Field {
        self.trace_field(Field { value, byte: 0 }, width)
    }

    fn trace_field(&self, mut field: Field, width: u32) -> Field {
        for _ in 0..DEPTH {
            match self.def(field.value).and_then(|def| self.field_source(def, field.byte, width)) {
                Some(source) => field = source,
                None => break,
            }
        }
        field
    }

    /// Where `def`, which gives 32 bits, takes these bytes of its result from unchanged.
    fn field_source(&self, def: &ir::Inst, byte: u32, width: u32) -> Option<Field> {
        let args = def.args();
        let constant = |index: usize| self.bits(args[index]).map(|bits| bits as u32);
        let (first_bit, end_bit) = (8 * byte, 8 * (byte + width));
        let mask = (u32::MAX >> (32 - 8 * width)) << first_bit;
        let (index, from_bit) = match def.op {
            Op::And if constant(1)? & mask == mask => (0, first_bit),
            Op::SignExtend(bits) if end_bit <= bits.into() => (0, first_bit),
            Op::Shr(_) => (0, first_bit.checked_add(constant(1)?)?),
            Op::Shl => (0, first_bit.checked_sub(constant(1)?)?),
            Op::ExtractBits(_) if end_bit <= constant(2)? & 0xff => (0, first_bit + (constant(1)? & 0xff)),
            Op::Permute => {
                let nibbles = constant(2)? >> (4 * byte);
                let start = nibbles & 15;
                let in_order = (0..width).all(|step| nibbles >> (4 * step) & 15 == start + step);
                (in_order && start < 8).then_some((start as usize / 4, 8 * (start % 4)))?
            }
            _ => return None,
        };
        (from_bit < 32 && from_bit % (8 * width) == 0)
            .then(|| Field { value: args[index], byte: from_bit / 8 })
    }
}
