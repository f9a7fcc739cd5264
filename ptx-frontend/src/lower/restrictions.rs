//! What an instruction asks of its operands beyond their types. The hardware would do something else without a word.

use super::Lowerer;
use crate::diagnostic::Checked;
use crate::isa::{Action, Form};
use crate::syntax::constant::Constant;
use crate::syntax::tree::{Operand, OperandKind};

impl Lowerer<'_, '_> {
    /// `allowed` is empty, a list such as `4,8,16`, or a range such as `24..256/8` with an optional step.
    pub(super) fn check_constant(&mut self, allowed: &str, operand: &Operand) -> Checked {
        let value = self.literal(operand)?;
        let number = |text: &str| text.parse::<i64>().unwrap_or(0);
        let (range, step) = allowed.split_once('/').unwrap_or((allowed, "1"));
        let expected = match range.split_once("..") {
            None if allowed.is_empty() || allowed.split(',').any(|each| number(each) == value) => {
                return Ok(());
            }
            None => allowed.replace(',', " or "),
            Some((low, high))
                if (number(low)..=number(high)).contains(&value) && value % number(step) == 0 =>
            {
                return Ok(());
            }
            Some((low, high)) if step == "1" => format!("a constant from {low} to {high}"),
            Some((low, high)) => format!("a multiple of {step} from {low} to {high}"),
        };
        Err(self.mismatch(operand.span, format!("expected {expected}")))
    }

    /// Like [`check_constant`](Self::check_constant), for an operand that may also be a register.
    pub(super) fn check_if_constant(&mut self, allowed: &str, operand: &Operand) -> Checked {
        if matches!(operand.kind, OperandKind::Constant(_)) {
            self.check_constant(allowed, operand)
        } else {
            Ok(())
        }
    }

    /// `_` drops a result only where the instruction has another one, or an effect.
    #[inline]
    pub(super) fn check_sinks(&self, form: &Form, destination: &Operand) -> Checked {
        let is_sink = |operand: &Operand| {
            operand.span.end == operand.span.start + 1 && operand.span.text(self.text) == "_"
        };
        let is_allowed = match destination.kind {
            OperandKind::Name if is_sink(destination) => {
                matches!(form.action, Action::Atomic | Action::Setp | Action::Branch)
                    || form.has("arrive")
                    || form.has("arrive_drop")
            }
            OperandKind::Vector(run) => !run.of(&self.tree.operands).iter().all(is_sink),
            OperandKind::Pair(run) => match (form.opcode(), run.of(&self.tree.operands)) {
                ("setp" | "match", both) => !both.iter().all(is_sink),
                ("lop3" | "elect", [_, second]) => !is_sink(second),
                (_, [first, ..]) => !is_sink(first),
                _ => true,
            },
            _ => true,
        };
        if is_allowed {
            Ok(())
        } else {
            Err(self.mismatch(destination.span, "this result cannot be dropped with `_`"))
        }
    }

    /// The rules that tie one operand to another, or to a modifier.
    pub(super) fn check_combination(&mut self, form: &Form, operands: &[Operand], groups: &[u8]) -> Checked {
        let is_vector = |operand: &Operand| matches!(operand.kind, OperandKind::Vector(_));
        let constant = |operand| self.literal(operand).ok();
        let require =
            |sm, isa| self.translator.dialect.require(&form.words.join("."), self.mnemonic, sm, isa);
        let (span, expected) = match (form.opcode(), operands) {
            ("mbarrier", [_, _, _])
                if (form.has("arrive") || form.has("arrive_drop"))
                    && !form.has("noComplete")
                    && !form.has("shared::cluster") =>
            {
                return require(90, 78);
            }
            ("elect", [results, _]) => (
                (!matches!(results.kind, OperandKind::Pair(_))).then_some(results.span),
                "expected `register|predicate`",
            ),
            ("createpolicy", [_, fraction]) if form.has("fractional") => {
                let value = if let OperandKind::Constant(value) = fraction.kind {
                    value
                } else {
                    Constant::Double(1.0)
                };
                let is_fraction = value.as_double() > 0.0 && value.as_double() <= 1.0;
                ((!is_fraction).then_some(fraction.span), "the fraction is above 0.0, and at most 1.0")
            }
            ("createpolicy", [_, _, primary, total]) => (
                constant(primary)
                    .zip(constant(total))
                    .filter(|(primary, total)| primary > total)
                    .map(|_| primary.span),
                "the primary range lies within the total one",
            ),
            ("cp", [_, _, size, read, ..])
                if !form.has("bulk") && operands.len() > 3 + usize::from(form.access.has_policy) =>
            {
                let is_too_long = constant(read)
                    .zip(constant(size))
                    .is_some_and(|(read, size)| !(0..=size).contains(&read));
                (is_too_long.then_some(read.span), "no more bytes can be read than are copied")
            }
            ("cp", _) if form.has("im2col") => {
                let place = groups.len()
                    - 1
                    - usize::from(form.access.has_policy)
                    - usize::from(form.has("multicast::cluster"));
                let wanted = form.pick(&[("3d", 1), ("4d", 2), ("5d", 3)]);
                (
                    (wanted != Some(groups[place])).then_some(self.mnemonic),
                    "im2col takes 3 to 5 coordinates, and two offsets fewer",
                )
            }
            ("mbarrier", [state, _, ..])
                if form.has("shared::cluster")
                    && !matches!(state.kind, OperandKind::Address(..) | OperandKind::Absolute(_)) =>
            {
                (
                    (state.span.text(self.text) != "_").then_some(state.span),
                    "another block's barrier gives no state: write `_`",
                )
            }
            ("wgmma", [_, left, ..]) if form.types.iter().skip(1).any(|ty| ty.bits() == 16) => {
                let transposes = operands.len() - if form.has("sp") { 8 } else { 6 };
                let is_wrong = transposes != 0 && transposes != 2 - usize::from(is_vector(left));
                (
                    is_wrong.then_some(self.mnemonic),
                    "it ends with a transposition flag for each matrix in shared memory",
                )
            }
            ("tex", _) => (
                (form.has("v2") != form.has("f16x2")).then_some(self.mnemonic),
                "`.f16x2` goes with `.v2`, and other types with `.v4`",
            ),
            _ => return Ok(()),
        };
        span.map_or(Ok(()), |span| Err(self.mismatch(span, expected)))
    }
}
