//! Reading and writing operands, with the checks of their types.

use super::emit::Output;
use super::names::{Binding, Variable};
use super::{Lowerer, Values, special};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::Type;
use crate::syntax::constant::Constant;
use crate::syntax::tree::{Operand, OperandKind};
use ir::{Op, Sign, Space, Symbol, Value};
use smallvec::SmallVec;

/// `ld`, `st` and `cvt` may use a register that is wider than their type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Width {
    Exact,
    AtLeast,
}

/// `None` is the sink, `_`.
pub(super) type Destination = Option<Variable>;

pub(super) fn name_at(span: Span) -> Operand {
    Operand { span, kind: OperandKind::Name }
}

impl<'a> Lowerer<'a, '_> {
    #[inline]
    fn check_register(&self, variable: Variable, span: Span, ty: Type, width: Width) -> Checked {
        let (declared, wanted) = (variable.ty.bits(), ty.bits());
        let fits = declared == wanted || (width == Width::AtLeast && declared > wanted && declared <= 64);
        if fits && variable.lanes == 1 && ty.suits_kind(variable.ty) {
            Ok(())
        } else {
            Err(self.wrong_register(variable, span, ty))
        }
    }

    #[cold]
    fn wrong_register(&self, variable: Variable, span: Span, ty: Type) -> Problem {
        let vector = if variable.lanes > 1 { format!(".v{} ", variable.lanes) } else { String::new() };
        let found = format!(
            "`{}` is {vector}.{}, and .{} is needed here",
            span.text(self.text),
            variable.ty.name(),
            ty.name()
        );
        let converts = variable.lanes == 1 && ty != Type::Pred && variable.ty != Type::Pred;
        self.mismatch(span, if converts { found + "; `cvt` converts" } else { found })
    }

    pub(super) fn read_guard(&mut self, name: Span) -> Checked<Value> {
        match self.lookup(name)? {
            Binding::Register(Variable { first, ty: Type::Pred, .. }) => Ok(self.get(first)),
            Binding::Special(ir::Special::IsExplicitCluster) => self.read(&name_at(name), Type::Pred),
            _ => Err(Problem::error(name, "Predicate expression expected")
                .hint("a guard is a `.pred` register, which `setp` writes")),
        }
    }

    /// The high bits of a narrow value are unspecified.
    #[inline]
    pub(super) fn read(&mut self, operand: &Operand, ty: Type) -> Checked<Value> {
        self.read_with(operand, ty, Width::Exact)
    }

    /// A narrow value is extended by the sign of its type.
    pub(super) fn read_extended(&mut self, operand: &Operand, ty: Type) -> Checked<Value> {
        self.read(operand, ty).map(|value| self.extend(value, ty))
    }

    pub(super) fn read_with(&mut self, operand: &Operand, ty: Type, width: Width) -> Checked<Value> {
        let span = operand.span;
        match operand.kind {
            OperandKind::Name => match self.lookup(span)? {
                Binding::Register(variable) => {
                    self.check_register(variable, span, ty, width)?;
                    let value = self.get(variable.first);
                    Ok(self.resize(value, ty.held_as(), Sign::Unsigned))
                }
                binding => self.read_non_register(binding, span, ty),
            },
            OperandKind::Constant(value) => self.immediate(value, span, ty),
            OperandKind::Not(name) if ty == Type::Pred => {
                self.read(&name_at(name), ty).map(|value| self.not(value))
            }
            OperandKind::Offset(name, offset) if ty.is_integer() || matches!(ty, Type::Bits(_)) => self
                .read_with(&name_at(name), ty, width)
                .map(|value| self.binary_with(Op::Add, value, offset)),
            OperandKind::Element(..) if ty.suits_kind(Type::U32) => {
                let address = self.address_in_own_space(operand)?;
                Ok(self.resize(address, ty.held_as(), Sign::Unsigned))
            }
            OperandKind::Address(..) | OperandKind::Absolute(_) => Err(self
                .mismatch(span, "only memory instructions take an address: load the value with `ld` first")),
            OperandKind::Negated(_) => {
                Err(self.mismatch(span, "a register cannot be negated in place: use `neg` or `sub`"))
            }
            _ => Err(self.mismatch(span, format!("expected a .{} register or a constant", ty.name()))),
        }
    }

    /// A special register, or the address that a name stands for.
    fn read_non_register(&mut self, binding: Binding, span: Span, ty: Type) -> Checked<Value> {
        let value = match binding {
            Binding::Special(special)
                if (special::type_of(special) == ir::Type::Pred) == (ty == Type::Pred) =>
            {
                let value = self.emit(Op::Special(special), special::type_of(special), &[]);
                if span.text(self.text) == "%globaltimer_hi" {
                    self.emit(Op::High, ir::Type::B32, &[value])
                } else {
                    value
                }
            }
            Binding::Zero if ty != Type::Pred => self.word(0),
            _ => match self.address_of(binding) {
                Some((address, _)) if ty.suits_kind(Type::U32) => address,
                _ => {
                    return Err(self.mismatch(
                        span,
                        format!("`{}` is not a .{} value", span.text(self.text), ty.name()),
                    ));
                }
            },
        };
        Ok(self.resize(value, ty.held_as(), Sign::Unsigned))
    }

    /// The address of a variable in its own space. A function's is generic.
    pub(super) fn address_of(&mut self, binding: Binding) -> Option<(Value, Space)> {
        let (op, space) = match binding {
            Binding::Symbol(symbol @ Symbol::Variable(id)) => {
                (Op::Address(symbol), self.translator.module.variables[id].space)
            }
            Binding::Symbol(function) => (Op::Address(function), Space::Generic),
            Binding::Slot { slot, .. } => (Op::SlotAddress(slot), Space::Local),
            Binding::KernelParameter { offset, .. } => return Some((self.word(offset), Space::Param)),
            _ => return None,
        };
        Some((self.emit(op, space.address_type(), &[]), space))
    }

    fn immediate(&mut self, value: Constant, span: Span, ty: Type) -> Checked<Value> {
        let bits = match (value, ty) {
            // As in ptxas, a `0f` literal keeps its bits even in a double.
            (Constant::Single(bits), Type::F32 | Type::F64 | Type::B32) => bits.into(),
            (Constant::Double(value), Type::F32) => (value as f32).to_bits().into(),
            (Constant::Double(value), Type::F64 | Type::B64) => value.to_bits(),
            (_, Type::F32 | Type::F64) => {
                return Err(self.mismatch(
                    span,
                    format!("a floating-point constant needs its point: write `{:?}`", value.as_double()),
                ));
            }
            (_, Type::Float(_)) => {
                return Err(self.mismatch(
                    span,
                    format!(
                        "there are no .{} constants: put the bits in a register with `mov.b{}`",
                        ty.name(),
                        ty.bits()
                    ),
                ));
            }
            _ => match value.as_integer() {
                Some(value) if ty == Type::Pred => (value != 0).into(),
                Some(value) => value as u64,
                None => {
                    return Err(self.mismatch(
                        span,
                        format!("a .{} operand cannot be this floating-point constant", ty.name()),
                    ));
                }
            },
        };
        Ok(self.constant(ty.held_as(), bits))
    }

    /// An operand that has to be an integer constant.
    pub(super) fn literal(&self, operand: &Operand) -> Checked<i64> {
        let value = if let OperandKind::Constant(value) = operand.kind { value.as_integer() } else { None };
        value.ok_or_else(|| self.mismatch(operand.span, "expected an integer constant"))
    }

    /// The register that an operand names, whatever its type.
    #[inline]
    pub(super) fn any_destination(&mut self, operand: &Operand) -> Checked<Destination> {
        match operand.kind {
            OperandKind::Name if operand.span.text(self.text) == "_" => Ok(None),
            OperandKind::Name => match self.lookup(operand.span)? {
                Binding::Register(variable) => Ok(Some(variable)),
                Binding::Special(_) => Err(self.mismatch(operand.span, "a special register is read-only")),
                _ => Err(self.mismatch(operand.span, "this is not a register; memory is written with `st`")),
            },
            _ => Err(self.mismatch(operand.span, "expected a register here: the destination comes first")),
        }
    }

    #[inline]
    pub(super) fn destination(&mut self, operand: &Operand, ty: Type, width: Width) -> Checked<Destination> {
        let destination = self.any_destination(operand)?;
        destination.map_or(Ok(()), |variable| self.check_register(variable, operand.span, ty, width))?;
        Ok(destination)
    }

    pub(super) fn output(&mut self, operand: &Operand, ty: Type) -> Checked<Output> {
        let register = self.destination(operand, ty, Width::Exact)?.map(|variable| variable.first);
        Ok(Output { ty: ty.held_as(), register })
    }

    pub(super) fn write(&mut self, operand: &Operand, ty: Type, value: Value) -> Checked {
        if let Some(variable) = self.destination(operand, ty, Width::Exact)? {
            self.set(variable.first, value);
        }
        Ok(())
    }

    /// Fills a register that may be wider than `ty`. `is_extended` says that all 32 bits of `value` are right.
    pub(super) fn write_widened(
        &mut self,
        destination: Destination,
        ty: Type,
        mut value: Value,
        is_extended: bool,
    ) {
        let Some(variable) = destination else { return };
        if variable.ty.bits() > ty.bits() && !is_extended {
            value = self.extend(value, ty);
        }
        let value = self.resize(value, variable.ty.held_as(), ty.sign());
        self.set(variable.first, value);
    }

    /// Splits `a|b`; any other operand is a first alone.
    pub(super) fn split_pair<'o>(&self, operand: &'o Operand) -> (&'o Operand, Option<&'o Operand>)
    where
        'a: 'o,
    {
        match operand.kind {
            OperandKind::Pair(run) => (&run.of(&self.tree.operands)[0], run.of(&self.tree.operands).get(1)),
            _ => (operand, None),
        }
    }

    /// The operands between braces; any other operand is a list of one.
    pub(super) fn elements<'o>(&self, operand: &'o Operand) -> &'o [Operand]
    where
        'a: 'o,
    {
        match operand.kind {
            OperandKind::Vector(run) => run.of(&self.tree.operands),
            _ => std::slice::from_ref(operand),
        }
    }

    /// The variable, if the operand names a whole vector register.
    pub(super) fn vector_register(&mut self, operand: &Operand) -> Option<Variable> {
        let (binding, _) = self.names.single.get(operand.span.text(self.text)).or_else(|| {
            self.names.has_vector_range.then(|| self.lookup(operand.span).ok().zip(Some(0)))?
        })?;
        if let Binding::Register(variable @ Variable { lanes: 2.., .. }) = binding {
            Some(variable)
        } else {
            None
        }
    }

    fn check_lanes(&self, operand: &Operand, written: usize, lanes: u32) -> Checked {
        match lanes {
            _ if written == lanes as usize => Ok(()),
            1 => {
                Err(self.mismatch(operand.span, format!("expected one value; a vector needs `.v{written}`")))
            }
            _ => {
                Err(self
                    .mismatch(operand.span, format!("expected a vector of {lanes} elements, not {written}")))
            }
        }
    }

    /// One value for each lane, and two for a `.b128`.
    pub(super) fn read_vector(
        &mut self,
        operand: &Operand,
        ty: Type,
        lanes: u32,
        width: Width,
    ) -> Checked<Values> {
        let elements = self.elements(operand);
        if ty.bits() < 128 && (lanes == 1 || elements.len() > 1) {
            self.check_lanes(operand, elements.len(), lanes)?;
            return elements.iter().map(|element| self.read_with(element, ty, width)).collect();
        }
        let expected_register = |this: &Self| this.mismatch(operand.span, "expected registers");
        if !matches!(elements[0].kind, OperandKind::Name) {
            return Err(expected_register(self));
        }
        let mut values = Values::new();
        for lane in self.destinations(operand, ty, lanes, width)? {
            let first = lane.ok_or_else(|| expected_register(self))?.first;
            for half in 0..ty.bits().div_ceil(64) {
                let value = self.get(first.plus(half));
                values.push(self.resize(value, ty.held_as(), Sign::Unsigned));
            }
        }
        Ok(values)
    }

    pub(super) fn destinations(
        &mut self,
        operand: &Operand,
        ty: Type,
        lanes: u32,
        width: Width,
    ) -> Checked<SmallVec<[Destination; 4]>> {
        if lanes > 1
            && let Some(vector) = self.vector_register(operand)
        {
            self.check_lanes(operand, vector.lanes.into(), lanes)?;
            self.check_register(vector.lane(0), operand.span, ty, width)?;
            return Ok((0..lanes).map(|lane| Some(vector.lane(lane))).collect());
        }
        let elements = self.elements(operand);
        self.check_lanes(operand, elements.len(), lanes)?;
        elements.iter().map(|element| self.destination(element, ty, width)).collect()
    }
}
