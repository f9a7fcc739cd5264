//! `mov`: copies, and the packing and unpacking of vectors.

use super::operands::Width;
use super::{Lowerer, Values};
use crate::diagnostic::Checked;
use crate::isa::{Form, Type, special};
use crate::syntax::tree::Operand;
use ir::Op;
use ir::Type::B32;

impl Lowerer<'_, '_> {
    pub(super) fn move_value(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, source], ty) = (self.arity(operands)?, form.ty());
        let [parts_written, parts_read] = [destination, source].map(|operand| match ty {
            Type::Bits(_) if form.lanes == 1 => self
                .vector_register(operand)
                .map_or(self.elements(operand).len() as u32, |vector| vector.lanes.into()),
            _ => 1,
        });
        let values = if parts_read > 1 {
            let part = self.part_type(ty, parts_read, source)?;
            let parts = self.read_vector(source, part, parts_read, Width::Exact)?;
            let packed = self.pack(&parts, part.bits());
            self.regroup(&packed, ty.held_as())
        } else if let Some(axes) =
            special::axes(source.span.text(self.text)).filter(|_| form.lanes == 4 && ty.held_as() == B32)
        {
            self.check_target(axes[0], source.span)?;
            let [x, y, z] = axes.map(|axis| self.emit(Op::Special(axis), B32, &[]));
            Values::from_slice(&[x, y, z, self.word(0)])
        } else {
            self.read_vector(source, ty, form.lanes, Width::Exact)?
        };
        if parts_written == 1 {
            return self.write_vector(destination, ty, form.lanes, &values);
        }
        let part = self.part_type(ty, parts_written, destination)?;
        let packed = self.regroup(&values, part.held_as());
        let parts: Values =
            (0..parts_written).map(|index| self.element(&packed, index, part.bits())).collect();
        self.write_vector(destination, part, parts_written, &parts)
    }

    fn part_type(&self, whole: Type, count: u32, vector: &Operand) -> Checked<Type> {
        if !matches!(count, 2 | 4) || whole.bits() / count < 8 {
            return Err(
                self.mismatch(vector.span, format!("a .{} does not have {count} parts", whole.name()))
            );
        }
        Ok(Type::Bits((whole.bits() / count) as u8))
    }

    /// Takes one value for each lane, and two for a `.b128`.
    pub(super) fn write_vector(
        &mut self,
        operand: &Operand,
        ty: Type,
        lanes: u32,
        values: &[ir::Value],
    ) -> Checked {
        let destinations = self.destinations(operand, ty, lanes, Width::Exact)?;
        for (destination, own) in destinations.into_iter().zip(values.chunks(ty.bits().div_ceil(64) as usize))
        {
            let Some(variable) = destination else { continue };
            own.iter().zip(0..).for_each(|(&value, half)| self.set(variable.first.plus(half), value));
        }
        Ok(())
    }
}
