//! The machine operations, and what their rows say: operands by name, latency class, families and effects.

mod columns;
mod rows;

use columns::UNNAMED;
pub use columns::{Dst, Family, OpInfo, Role, Src};
pub use rows::Op;

impl Op {
    #[inline]
    pub fn info(self) -> &'static OpInfo {
        &rows::INFO[self as usize]
    }

    /// Whether it is in any of the families.
    #[inline]
    pub fn is(self, families: Family) -> bool {
        self.info().families.intersects(families)
    }

    /// Where the source stands, if the row has one of that name.
    #[inline]
    pub fn position_of(self, name: Src) -> Option<usize> {
        let position = self.info().src_positions[name as usize];
        (position != UNNAMED).then_some(position.into())
    }
}

/// A source, by its name or its position. A name that the row lacks is an internal error.
pub trait SrcIndex: Copy {
    fn position(self, op: Op) -> usize;
}

/// The same for a destination.
pub trait DstIndex: Copy {
    fn position(self, op: Op) -> usize;
}

impl SrcIndex for usize {
    #[inline]
    fn position(self, _: Op) -> usize {
        self
    }
}

impl DstIndex for usize {
    #[inline]
    fn position(self, _: Op) -> usize {
        self
    }
}

impl SrcIndex for Src {
    #[inline]
    fn position(self, op: Op) -> usize {
        op.position_of(self).unwrap_or_else(|| no_such_operand(op, &self))
    }
}

impl DstIndex for Dst {
    #[inline]
    fn position(self, op: Op) -> usize {
        match op.info().dst_positions[self as usize] {
            UNNAMED => no_such_operand(op, &self),
            position => position.into(),
        }
    }
}

#[cold]
fn no_such_operand(op: Op, name: &dyn std::fmt::Debug) -> ! {
    panic!("{op:?} has no operand {name:?}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stands_where_each_row_has_it() {
        assert_eq!([Op::STG, Op::STS, Op::LDG].map(|op| op.position_of(Src::Data)), [Some(4), Some(3), None]);
        assert_eq!(DstIndex::position(Dst::SecondCarry, Op::IADD3), 2);
    }

    #[test]
    #[should_panic(expected = "IADD3 has no operand Table")]
    fn a_name_from_another_row_is_an_internal_error() {
        SrcIndex::position(Src::Table, Op::IADD3);
    }
}
