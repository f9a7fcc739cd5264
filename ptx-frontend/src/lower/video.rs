//! The video instructions, as ordinary arithmetic on values that are wide enough not to overflow.
//!
//! No target has the scalar ones in hardware. Where ptxas's expansion departs from the PTX manual, this
//! one follows ptxas, whose results programs have been getting.

use super::operands::name_at;
use super::{Lowerer, Values};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::{Form, Type};
use crate::syntax::tree::{Operand, OperandKind};
use ir::Sign::{Signed, Unsigned};
use ir::Type::{B32, B64};
use ir::{Op, Sign, Value};

/// The bytes or halves that a suffix such as `.b1` or `.h32` picks, the last written first.
struct Selector {
    bits: u32,
    parts: smallvec::SmallVec<[u32; 4]>,
}

/// An operand without its minus sign and its selector.
struct Selected {
    operand: Operand,
    negated: bool,
    selector: Option<Selector>,
}

/// The signs of the result and of the two sources; `vset` names only the latter, and the first stands for its result's.
fn signs(form: &Form) -> [Sign; 3] {
    let count = form.types.len();
    [form.ty().sign(), form.types[count - 2].sign(), form.types[count - 1].sign()]
}

impl Lowerer<'_, '_> {
    fn selected(&self, operand: &Operand, may_negate: bool) -> Selected {
        let (name, negated) = match operand.kind {
            OperandKind::Name => (operand.span, false),
            OperandKind::Negated(name) if may_negate => (name, true),
            _ => return Selected { operand: *operand, negated: false, selector: None },
        };
        let suffix = name.text(self.text).rsplit_once('.').map_or("", |(_, suffix)| suffix);
        let selector = match suffix.as_bytes() {
            [unit @ (b'b' | b'h'), digits @ ..]
                if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) =>
            {
                Some(Selector {
                    bits: if *unit == b'b' { 8 } else { 16 },
                    parts: digits.iter().rev().map(|digit| u32::from(digit - b'0')).collect(),
                })
            }
            _ => None,
        };
        // White space and comments may stand before the selector.
        let base = name.text(self.text).split(|letter: char| letter.is_whitespace() || letter == '/').next();
        let cut = name.end - selector.as_ref().map_or(0, |_| suffix.len() as u32 + 1);
        let end =
            if selector.is_some() { cut.min(name.start + base.map_or(0, str::len) as u32) } else { cut };
        Selected { operand: name_at(Span::new(name.start, end)), negated, selector }
    }

    fn bad_selector(&self, selected: &Selected) -> Problem {
        self.mismatch(selected.operand.span, "this instruction does not take that selector")
    }

    /// The start and the width of the one part that a scalar operand picks.
    fn scalar_part(&self, selected: &Selected) -> Checked<(u32, u32)> {
        match &selected.selector {
            None => Ok((0, 32)),
            Some(Selector { bits, parts }) if parts.len() == 1 && parts[0] * bits < 32 => {
                Ok((parts[0] * bits, *bits))
            }
            Some(_) => Err(self.bad_selector(selected)),
        }
    }

    fn part(&mut self, word: Value, start: u32, bits: u32, sign: Sign) -> Value {
        let shifted = self.binary_with(Op::Shr(sign), word, start.into());
        if start + bits == 32 { shifted } else { self.extend(shifted, Type::integer(sign, bits)) }
    }

    fn read_part(&mut self, selected: &Selected, sign: Sign, ty: ir::Type) -> Checked<Value> {
        let ((start, bits), word) = (self.scalar_part(selected)?, self.read(&selected.operand, Type::B32)?);
        let part = self.part(word, start, bits, sign);
        Ok(self.resize(part, ty, sign))
    }

    /// On signed values with room to spare.
    fn video_operation(&mut self, form: &Form, left: Value, right: Value) -> Value {
        let ty = self.type_of(left);
        match form.opcode().trim_end_matches(['2', '4']) {
            "vadd" => self.binary(Op::Add, left, right),
            "vsub" => self.binary(Op::Sub, left, right),
            "vmin" => self.binary(Op::Min(Signed), left, right),
            "vmax" => self.binary(Op::Max(Signed), left, right),
            "vabsdiff" => {
                let difference = self.binary(Op::Sub, left, right);
                self.emit(Op::Abs, ty, &[difference])
            }
            "vavrg" => {
                // Halves round away from zero.
                let sum = self.binary(Op::Add, left, right);
                let (sign, above) =
                    (self.binary_with(Op::Shr(Signed), sum, 31), self.binary_with(Op::Add, sum, 1));
                let rounded = self.binary(Op::Add, above, sign);
                self.binary_with(Op::Shr(Signed), rounded, 1)
            }
            "vset" => {
                let holds = self.compare(form.integer_condition(Signed), left, right);
                let (one, zero) = (self.like(left, 1), self.like(left, 0));
                self.select(holds, one, zero)
            }
            shift => {
                let amount = self.resize(right, B32, Unsigned);
                let amount = if form.has("wrap") {
                    self.binary_with(Op::And, amount, 31)
                } else {
                    self.binary_with(Op::Min(Unsigned), amount, 32)
                };
                if shift == "vshr" {
                    return self.binary(Op::Shr(Signed), left, amount);
                }
                let shifted = self.binary(Op::Shl, left, amount);
                if !form.saturates() {
                    return shifted;
                }
                // What is saturated has 34 bits.
                let at_top = self.binary_with(Op::Shl, shifted, 30);
                self.binary_with(Op::Shr(Signed), at_top, 30)
            }
        }
    }

    pub(super) fn video(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let order = signs(form)[0];
        let second = form.pick(&[("add", Op::Add), ("min", Op::Min(order)), ("max", Op::Max(order))]);
        let ([destination, left, right], third) =
            self.arity_with(operands, second.is_some() || operands.len() > 3)?;
        let [destination, left, right] =
            [destination, left, right].map(|operand| self.selected(operand, false));
        let ([sign, left_sign, right_sign], (start, bits)) = (signs(form), self.scalar_part(&destination)?);
        if bits < 32 && (second.is_some() || third.is_none()) {
            return Err(self.bad_selector(&destination));
        }
        let wraps = matches!(form.opcode(), "vadd" | "vsub");
        let ty = if wraps && !form.saturates() { B32 } else { B64 };
        let (left, right) = (self.read_part(&left, left_sign, ty)?, self.read_part(&right, right_sign, ty)?);
        let mut result = self.video_operation(form, left, right);
        if form.saturates() && bits < 32 {
            let largest = (1 << (bits - u32::from(sign == Signed))) - 1;
            result = self.binary_with(Op::Min(Unsigned), result, largest);
        } else if form.saturates() && sign == Unsigned && form.opcode() != "vshl" {
            result = self.binary_with(Op::Max(Signed), result, 0);
        } else if form.saturates() {
            result = self.saturate(result, Signed, sign, bits);
        }
        let third = third.map(|third| self.read(third, Type::B32)).transpose()?;
        if let Some((op, third)) = second.zip(third) {
            result = if wraps { self.resize(result, B32, Signed) } else { result };
            let (wide, third) = (self.resize(result, B64, Signed), self.resize(third, B64, sign));
            result = self.binary(op, wide, third);
        }
        result = self.resize(result, B32, Unsigned);
        if let Some(third) = third.filter(|_| bits < 32) {
            let args = [result, third, self.word(start), self.word(bits)];
            result = self.emit(Op::InsertBits, B32, &args);
        }
        self.write(&destination.operand, Type::B32, result)
    }

    pub(super) fn video_multiply(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let [destination, left, right, addend] = self.arity(operands)?;
        let [left, right, addend] =
            [left, right, addend].map(|operand| self.selected(operand, !form.has("po")));
        let ([_, left_sign, right_sign], negates_product) = (signs(form), left.negated != right.negated);
        let is_signed = left_sign == Signed || right_sign == Signed || negates_product || addend.negated;
        let sign = if is_signed { Signed } else { Unsigned };
        let factors = [self.read_part(&left, left_sign, B32)?, self.read_part(&right, right_sign, B32)?];
        let (product, third) =
            (self.emit(Op::MulWide(Signed), B64, &factors), self.read_part(&addend, Signed, B64)?);
        let mut result = match (negates_product, addend.negated) {
            (true, _) => self.binary(Op::Sub, third, product),
            (false, true) => self.binary(Op::Sub, product, third),
            (false, false) => self.binary(Op::Add, product, third),
        };
        if form.has("po") {
            result = self.binary_with(Op::Add, result, 1);
        }
        result =
            self.binary_with(Op::Shr(sign), result, form.pick(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0));
        if form.saturates() {
            result = self.saturate(result, Signed, sign, 32);
        }
        let result = self.resize(result, B32, Unsigned);
        self.write(destination, Type::B32, result)
    }

    pub(super) fn video_simd(&mut self, lanes: u32, form: &Form, operands: &[Operand]) -> Checked {
        let all = self.arity(operands)?.each_ref().map(|operand| self.selected(operand, false));
        let ([destination, left, right, third], bits, [sign, left_sign, right_sign]) =
            (&all, 32 / lanes, signs(form));
        for (selected, bound, counts) in [
            (destination, lanes, 1..=lanes),
            (left, 2 * lanes, lanes..=lanes),
            (right, 2 * lanes, lanes..=lanes),
            (third, 0, 0..=0),
        ] {
            let fits = |own: &Selector| {
                own.bits == bits
                    && counts.contains(&(own.parts.len() as u32))
                    && own.parts.iter().all(|&part| part < bound)
            };
            if !selected.selector.as_ref().is_none_or(fits) {
                return Err(self.bad_selector(selected));
            }
        }
        let words = [self.read(&left.operand, Type::B32)?, self.read(&right.operand, Type::B32)?];
        let third = self.read(&third.operand, Type::B32)?;
        let is_plain = left_sign == right_sign && all.iter().all(|operand| operand.selector.is_none());
        if form.opcode() == "vabsdiff4" && is_plain && !(form.saturates() && sign == Signed) {
            let sums = form.has("add");
            let args = [words[0], words[1], if sums { third } else { self.word(0) }];
            let result = self.emit(Op::ByteDifferences { sign: left_sign, sums }, B32, &args);
            return self.write(&destination.operand, Type::B32, result);
        }
        let (mut sum, mut merged) = (third, Values::new());
        for lane in 0..lanes {
            if destination.selector.as_ref().is_some_and(|mask| !mask.parts.contains(&lane)) {
                merged.push(self.element(&[third], lane, bits));
                continue;
            }
            let [left, right] =
                [(left, lane, left_sign), (right, lanes + lane, right_sign)].map(|(source, own, sign)| {
                    let part = source.selector.as_ref().map_or(own, |selector| selector.parts[lane as usize]);
                    self.part(words[(part / lanes) as usize], part % lanes * bits, bits, sign)
                });
            let result = self.video_operation(form, left, right);
            match form.has("add") {
                true => sum = self.binary(Op::Add, sum, result),
                false => merged.push(if form.saturates() {
                    self.saturate(result, Signed, sign, bits)
                } else {
                    result
                }),
            }
        }
        let result = if form.has("add") { sum } else { self.pack(&merged, bits)[0] };
        self.write(&destination.operand, Type::B32, result)
    }
}
