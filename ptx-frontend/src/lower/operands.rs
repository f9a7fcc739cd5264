//! Reading and writing operands, with the checks of their types.

use super::emit::Output;
use super::names::{Binding, Variable};
use super::{Lowerer, Values};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::{Type, special};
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

pub(super) fn short_address(span: Span) -> Problem {
    Problem::error(span, "32-Bit compilation is no longer supported")
        .hint("a global or generic address has 64 bits")
}

impl<'a> Lowerer<'a, '_> {
    #[inline]
    fn check_register(&self, variable: Variable, span: Span, ty: Type, width: Width) -> Checked {
        let (declared, wanted) = (variable.ty.bits(), ty.bits());
        let fits = declared == wanted || (width == Width::AtLeast && declared > wanted && declared <= 64);
        // As in ptxas, a vector of integer registers may hold anything.
        let is_integer_element = || variable.ty.is_integer() && !self.is_whole_operand(span);
        if fits && variable.lanes == 1 && (ty.suits_kind(variable.ty) || is_integer_element()) {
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
                binding => self
                    .check_may_be_named(binding, operand)
                    .and_then(|()| self.read_non_register(binding, span, ty)),
            },
            OperandKind::Constant(value) => self.immediate(value, span, ty),
            OperandKind::Not(name) if ty == Type::Pred => {
                self.read(&name_at(name), ty).map(|value| self.not(value))
            }
            OperandKind::Offset(name, offset) if ty.is_integer() || matches!(ty, Type::Bits(_)) => self
                .read_with(&name_at(name), ty, width)
                .map(|value| self.binary_with(Op::Add, value, offset)),
            OperandKind::Element(..)
                if ty.suits_kind(Type::U32) && matches!(self.opcode(), "mov" | "cvta") =>
            {
                let address = self.address_in_own_space(operand)?;
                self.check_address_fits(address, span, ty)?;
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

    /// Few instructions take a special register or a variable for an operand. In a vector, or with an offset, all do.
    fn check_may_be_named(&self, binding: Binding, operand: &Operand) -> Checked {
        let module = &self.translator.module;
        let is_allowed = match (self.opcode(), binding) {
            _ if !self.is_whole_operand(operand.span) => true,
            ("mov" | "mapa" | "getctarank", _) | ("cvt", Binding::Special(_) | Binding::Zero) => true,
            (_, Binding::Symbol(Symbol::Variable(id))) => module.variables[id].opaque.is_some(),
            (_, Binding::Symbol(Symbol::Function(id))) => {
                module.functions[id].kind == ir::FunctionKind::Kernel
            }
            _ => false,
        };
        let hint =
            || format!("only `mov` takes `{}`: put it in a register first", operand.span.text(self.text));
        if is_allowed { Ok(()) } else { Err(self.mismatch(operand.span, hint())) }
    }

    fn is_whole_operand(&self, span: Span) -> bool {
        self.operands.of(&self.tree.operands).iter().any(|operand| operand.span == span)
    }

    fn check_address_fits(&self, address: Value, span: Span, ty: Type) -> Checked {
        if self.type_of(address) == ir::Type::B64 && ty.bits() == 32 && self.is_whole_operand(span) {
            return Err(short_address(span));
        }
        Ok(())
    }

    /// `cvt` may take the low bits of a special register.
    fn fits_special(&self, special: ir::Special, span: Span, ty: Type) -> bool {
        let widths = special::widths(special, span.text(self.text));
        let is_cut = self.opcode() == "cvt" && (8..*widths.end()).contains(&ty.bits());
        (widths.contains(&ty.bits()) || is_cut) && !matches!(ty, Type::Float(_))
    }

    /// A special register, or the address that a name stands for.
    fn read_non_register(&mut self, binding: Binding, span: Span, ty: Type) -> Checked<Value> {
        let value = match binding {
            Binding::Special(special) if self.fits_special(special, span, ty) => {
                let value = self.emit(Op::Special(special), special::type_of(special), &[]);
                if span.text(self.text) == "%globaltimer_hi" {
                    self.emit(Op::High, ir::Type::B32, &[value])
                } else {
                    value
                }
            }
            Binding::Zero if ty != Type::Pred => self.word(0),
            _ => match self.address_of(binding) {
                Some((address, space)) if ty.suits_kind(Type::U32) => {
                    if space == Space::Global {
                        self.check_address_fits(address, span, ty)?;
                    }
                    address
                }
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
            Binding::OpenParameter { address, .. } => return Some((address, Space::Local)),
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
            (_, Type::Float(_) | Type::Halves(_)) => {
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
        if let (OperandKind::Constant(value), 1) = (operand.kind, lanes) {
            // As in ptxas, a `.b128` constant is extended with zeros whatever its sign.
            let low = value.as_integer().ok_or_else(|| expected_register(self))?;
            return Ok([low as u64, 0].map(|half| self.constant(ir::Type::B64, half)).into_iter().collect());
        } else if !matches!(elements[0].kind, OperandKind::Name) {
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
