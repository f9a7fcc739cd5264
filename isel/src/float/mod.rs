//! Floating-point arithmetic, comparisons and conversions.

use crate::selector::{Selected, Selector};

impl Selector<'_> {
    /// Selects an `Op::Float`, `Op::FloatCompare` or `Op::Convert`.
    pub(crate) fn float(&mut self, inst: &ir::Inst) -> Selected {
        Err(self.unsupported(format_args!("{:?}", inst.op)))
    }
}
