//! `cvt`. Between integers it is extension, truncation and clamping; the rest is left to `Op::Convert`.

use super::operands::Width;
use super::{Lowerer, Values};
use crate::diagnostic::Checked;
use crate::isa::{Form, Type};
use crate::syntax::tree::Operand;
use ir::FloatFormat::{Bf16, Bf16x2, F16x2};
use ir::Sign::{Signed, Unsigned};
use ir::{Conversion, Op, Rounding};

impl Lowerer<'_, '_> {
    pub(super) fn convert(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let (to, from) = (form.ty(), form.last_type());
        let joins_two =
            from == Type::F32 && matches!(to, Type::Float(F16x2 | Bf16x2) | Type::E4m3x2 | Type::E5m2x2);
        let ([destination, source], second) = self.arity_with(operands, joins_two)?;
        // A `bf16` has a register of its own size, and so has what it is converted to or from.
        let is_exact = [to, from].contains(&Type::Float(Bf16));
        let width = if is_exact { Width::Exact } else { Width::AtLeast };
        let sources = [source].into_iter().chain(second);
        let args = sources.map(|source| self.read_with(source, from, width)).collect::<Checked<Values>>()?;
        let destination = self.destination(destination, to, width)?;
        let (result, is_extended) = if to.is_integer() && from.is_integer() {
            let mut value = args[0];
            if to.bits() > from.bits() || form.saturates() {
                value = self.extend(value, from);
            }
            if form.saturates() {
                value = self.saturate(value, from.sign(), to.sign(), to.bits());
            }
            let keeps_value = to.bits() > from.bits() && (from.sign() == Unsigned || to.sign() == Signed);
            (self.resize(value, to.held_as(), from.sign()), keeps_value || form.saturates())
        } else {
            let rounding = form.rounding.unwrap_or(Rounding::NearestEven);
            let conversion = Conversion { to: to.scalar(), from: from.scalar(), rounding, flags: form.flags };
            (self.emit(Op::Convert(conversion), to.held_as(), &args), to.is_integer())
        };
        self.write_widened(destination, to, result, is_extended);
        Ok(())
    }
}
