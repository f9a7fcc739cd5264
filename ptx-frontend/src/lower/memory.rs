//! Addresses, loads, stores and atomics.

use super::emit::{Output, Outputs};
use super::names::{Binding, Role};
use super::operands::{Width, name_at, short_address};
use super::{Lowerer, Values};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::{Form, Type};
use crate::syntax::tree::{Operand, OperandKind};
use ir::Type::{B32, B64, Pred};
use ir::{Access, AtomicOp, Effects, FunctionKind, Op, Order, Sign, Space, Symbol, Value};

pub(super) struct Address {
    pub space: Space,
    pub base: Value,
    pub offset: i64,
}

fn space_name(space: Space) -> &'static str {
    match space {
        Space::Generic => "generic",
        Space::Global => ".global",
        Space::Shared => ".shared",
        Space::SharedCluster => ".shared::cluster",
        Space::Local => ".local",
        Space::Const => ".const",
        Space::Param => ".param",
    }
}

impl Lowerer<'_, '_> {
    /// Where an operand points, for an instruction that names `space`. A named variable gives its own space.
    pub(super) fn address(&mut self, operand: &Operand, space: Space) -> Checked<Address> {
        match operand.kind {
            OperandKind::Address(name, offset) => self.named_address(name, offset, space),
            OperandKind::Absolute(_) if space != Space::Local => {
                Err(Problem::error(operand.span, "Immediate addresses allowed only for .local state space")
                    .hint("name a variable, or put the address in a register"))
            }
            OperandKind::Absolute(offset) => {
                Ok(Address { space, base: self.constant(space.address_type(), offset as u64), offset: 0 })
            }
            OperandKind::Element(name, index) => {
                let element_bytes = match self.lookup(name)? {
                    Binding::Symbol(Symbol::Variable(id)) => {
                        self.translator.shapes.get(&id).map_or(1, |shape| shape.element_bytes())
                    }
                    Binding::Slot { element_bytes, .. }
                    | Binding::OpenParameter { element_bytes, .. }
                    | Binding::KernelParameter { element_bytes, .. } => element_bytes,
                    _ => return Err(self.mismatch(name, "only an array in memory can be indexed")),
                };
                let mut address = self.named_address(name, 0, space)?;
                let [index] = index.of(&self.tree.operands) else {
                    return Err(self.mismatch(operand.span, "expected one index"));
                };
                let index = match index.kind {
                    OperandKind::Constant(_) => self.read(index, Type::B64)?,
                    OperandKind::Name | OperandKind::Offset(..) => {
                        self.read(index, Type::B64).or_else(|_| self.read(index, Type::S32))?
                    }
                    _ => return Err(self.mismatch(index.span, "an index is a register or a constant")),
                };
                let index = self.resize(index, self.type_of(address.base), Sign::Signed);
                let distance = self.binary_with(Op::Mul, index, element_bytes.into());
                address.base = self.binary(Op::Add, address.base, distance);
                Ok(address)
            }
            OperandKind::Name | OperandKind::Offset(..) => Err(self.mismatch(
                operand.span,
                format!("an address goes in brackets: `[{}]`", operand.span.text(self.text)),
            )),
            _ => Err(self.mismatch(operand.span, "expected an address")),
        }
    }

    pub(super) fn named_address(&mut self, name: Span, offset: i64, space: Space) -> Checked<Address> {
        let binding = self.lookup(name)?;
        if let Binding::Register(variable) = binding
            && variable.lanes == 1
            && variable.ty.suits_kind(Type::U32)
            && (16..=64).contains(&variable.ty.bits())
        {
            if variable.ty.bits() < 32 && space.address_type() == B64 {
                return Err(Problem::error(
                    name,
                    format!("A {} address needs a 64-bit register", space_name(space)),
                )
                .hint(format!(
                    "`{}` is .{}; name the state space, or widen it",
                    name.text(self.text),
                    variable.ty.name()
                )));
            }
            // The others take such a register for the low half, as they do in ptxas.
            let is_short = variable.ty.bits() == 32 && space.address_type() == B64;
            if is_short && matches!(self.opcode(), "ld" | "ldu" | "st" | "atom" | "red" | "mbarrier") {
                return Err(short_address(name));
            }
            let value = self.get(variable.first);
            let value = self.extend(value, Type::Bits(variable.ty.bits() as u8));
            return Ok(Address {
                space,
                base: self.resize(value, space.address_type(), Sign::Unsigned),
                offset,
            });
        }
        let Some((base, own)) = self.address_of(binding) else {
            return Err(self.mismatch(name, format!("`{}` is not an address", name.text(self.text))));
        };
        let is_access = || matches!(self.opcode(), "ld" | "st" | "atom" | "red" | "prefetch" | "cp");
        match (space, own) {
            (Space::Generic, Space::Const | Space::Param | Space::Generic) if !is_access() => {}
            (Space::Generic, Space::Global | Space::Shared | Space::Local)
            | (Space::SharedCluster, Space::Shared)
            | (Space::Param, Space::Local) => {}
            _ if space == own && own != Space::Generic => {}
            _ => {
                let opcode = self.opcode();
                let message =
                    format!("State space mismatch between instruction and address in instruction '{opcode}'");
                return Err(Problem::error(name, message).hint(format!(
                    "`{}` is in {}",
                    name.text(self.text),
                    space_name(own)
                )));
            }
        }
        Ok(Address { space: own, base, offset })
    }

    /// One value that points to the same place in `space`, which is the address's own or contains it.
    pub(super) fn address_value(&mut self, address: Address, space: Space) -> Value {
        let value = if address.offset == 0 {
            address.base
        } else {
            self.binary_with(Op::Add, address.base, address.offset)
        };
        if space == Space::Generic && address.space != space {
            self.emit(Op::ToGeneric(address.space), B64, &[value])
        } else {
            value
        }
    }

    pub(super) fn address_in_own_space(&mut self, operand: &Operand) -> Checked<Value> {
        let address = self.address(operand, Space::Generic)?;
        Ok(self.address_value(address, Space::Global))
    }

    /// In a device function `.param` means its own parameters, whose addresses are local.
    fn space_of(&self, form: &Form) -> Space {
        let is_local = form.access.space == Space::Param
            && self.function.kind == FunctionKind::Device
            && !form.has("param::entry");
        if is_local { Space::Local } else { form.access.space }
    }

    fn access(&mut self, form: &Form, operand: &Operand) -> Checked<(Access, Value)> {
        let Address { space, mut base, offset } = self.address(operand, self.space_of(form))?;
        let offset = i32::try_from(offset).unwrap_or_else(|_| {
            base = self.binary_with(Op::Add, base, offset);
            0
        });
        Ok((Access { space, offset, size: self.access_size(form)? as u8, ..form.access }, base))
    }

    fn access_size(&self, form: &Form) -> Checked<u32> {
        let size = form.ty().bytes() * form.lanes;
        if size > 16 {
            let message = format!("Feature '{}' requires .target sm_100 or higher", form.words.join("."));
            return Err(
                Problem::error(self.mnemonic, message).hint("an access has at most 16 bytes: split it")
            );
        }
        Ok(size)
    }

    /// The variable and the offset, if the operand points into a `.param` variable that lives in registers.
    fn parameter_in_registers(&mut self, form: &Form, operand: &Operand) -> Checked<Option<(Binding, i64)>> {
        let OperandKind::Address(name, offset) = operand.kind else { return Ok(None) };
        if form.access.space != Space::Param {
            return Ok(None);
        }
        match self.lookup(name)? {
            Binding::KernelParameter { .. } if form.has("param::func") => {
                Err(self.mismatch(name, "a kernel's parameter is in `.param::entry`"))
            }
            Binding::Parameter { role: Role::Argument, .. } if form.has("param::entry") => {
                Err(self.mismatch(name, "the parameter of a call is in `.param::func`"))
            }
            binding @ Binding::Parameter { .. } => Ok(Some((binding, offset))),
            _ => Ok(None),
        }
    }

    pub(super) fn load(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, address], policy) = self.arity_with(operands, form.access.has_policy)?;
        if let Some((variable, offset)) = self.parameter_in_registers(form, address)? {
            let data = self.load_parameter(variable, offset, self.access_size(form)?, address.span)?;
            let data = self.regroup(&data, form.ty().held_as());
            return self.spread(form, destination, &data, false);
        }
        let (mut access, base) = self.access(form, address)?;
        access.signed = form.lanes == 1 && access.size < 4 && form.ty().sign() == Sign::Signed;
        let mut args = Values::from_slice(&[base]);
        args.extend(policy.map(|policy| self.read(policy, Type::B64)).transpose()?);
        self.receive(Op::Load(access), form, destination, &args)?;
        if access.order == Order::Mmio && form.has("acquire") {
            self.emit_into(Op::Fence(Order::Acquire, access.scope), &[], &[]);
        }
        Ok(())
    }

    /// Emits a load or an atomic, whose data goes to `operand`.
    fn receive(&mut self, op: Op, form: &Form, operand: &Operand, args: &[Value]) -> Checked {
        let (ty, held) = (form.ty(), form.ty().held_as());
        let is_load = matches!(op, Op::Load(_));
        let destinations =
            self.destinations(operand, ty, form.lanes, if is_load { Width::AtLeast } else { Width::Exact })?;
        let is_packed = ty.bits() < 32 && form.lanes > 1;
        if !is_packed
            && ty.bits() < 128
            && destinations.iter().flatten().all(|variable| variable.ty.held_as() == held)
        {
            let output = |destination: &Option<super::names::Variable>| Output {
                ty: held,
                register: destination.map(|variable| variable.first),
            };
            self.emit_into(op, &destinations.iter().map(output).collect::<Outputs>(), args);
            return Ok(());
        }
        let count = (ty.bits() * form.lanes).div_ceil(held.bits());
        let data = self.emit_into(op, &Outputs::from_elem(Output::temporary(held), count as usize), args);
        self.spread(form, operand, &data, !is_packed)
    }

    /// Hands the elements of `data` to the registers of `operand`.
    fn spread(&mut self, form: &Form, operand: &Operand, data: &[Value], is_extended: bool) -> Checked {
        let ty = form.ty();
        if ty.bits() == 128 {
            return self.write_vector(operand, ty, 1, data);
        }
        for (destination, lane) in
            self.destinations(operand, ty, form.lanes, Width::AtLeast)?.into_iter().zip(0..)
        {
            let value = self.element(data, lane, ty.bits());
            self.write_widened(destination, ty, value, is_extended);
        }
        Ok(())
    }

    fn data(&mut self, form: &Form, operand: &Operand, width: Width) -> Checked<Values> {
        let elements = self.read_vector(operand, form.ty(), form.lanes, width)?;
        Ok(if form.ty().bits() < 32 { self.pack(&elements, form.ty().bits()) } else { elements })
    }

    fn require_writable(&self, access: Access, operand: &Operand) -> Checked {
        if matches!(access.space, Space::Const | Space::Param) {
            let message = format!("Illegal to write to {} memory", space_name(access.space));
            return Err(Problem::error(operand.span, message)
                .hint("constants and the parameters of a kernel are read-only"));
        }
        Ok(())
    }

    pub(super) fn store(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([address, source], policy) = self.arity_with(operands, form.access.has_policy)?;
        if matches!((address.kind, source.kind), (OperandKind::Name, OperandKind::Address(..))) {
            return Err(self.mismatch(address.span, "the address comes first: `st [address], value`"));
        } else if let Some((variable, offset)) = self.parameter_in_registers(form, address)? {
            let data = self.data(form, source, Width::AtLeast)?;
            return self.store_parameter(variable, offset, self.access_size(form)?, &data, address.span);
        }
        let (access, base) = self.access(form, address)?;
        self.require_writable(access, address)?;
        let mut args = self.data(form, source, Width::AtLeast)?;
        args.insert(0, base);
        args.extend(policy.map(|policy| self.read(policy, Type::B64)).transpose()?);
        if access.order == Order::Mmio && form.has("release") {
            self.emit_into(Op::Fence(Order::Release, access.scope), &[], &[]);
        }
        self.emit_into(Op::Store(access), &[], &args);
        Ok(())
    }

    pub(super) fn atomic(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let (has_result, sign) = (form.opcode() == "atom", form.ty().sign());
        let op = match form.ty() {
            Type::F32 if form.has("noftz") => AtomicOp::UnflushedAdd,
            Type::Float(format) => form
                .pick(&[("min", AtomicOp::FloatMin(format)), ("max", AtomicOp::FloatMax(format))])
                .unwrap_or(AtomicOp::FloatAdd(format)),
            _ => {
                use AtomicOp::*;
                let others = [
                    ("min", Min(sign)),
                    ("max", Max(sign)),
                    ("inc", Inc),
                    ("dec", Dec),
                    ("and", And),
                    ("or", Or),
                    ("xor", Xor),
                    ("exch", Exchange),
                    ("cas", CompareSwap),
                ];
                form.pick(&others).unwrap_or(Add)
            }
        };
        let (first, data_count) = (usize::from(has_result), if op == AtomicOp::CompareSwap { 2 } else { 1 });
        let count = first + 1 + data_count + usize::from(form.access.has_policy);
        if operands.len() != count {
            return Err(self.wrong_count(count, count, operands.len()));
        }
        let (mut access, base) = self.access(form, &operands[first])?;
        self.require_writable(access, &operands[first])?;
        if access.space == Space::Local {
            return Err(self.mismatch(operands[first].span, "an atomic cannot reach local memory"));
        }
        if access.order == Order::Weak {
            access.order = Order::Relaxed;
        }
        let (data, policy) = operands[first + 1..].split_at(data_count);
        let mut args = Values::from_slice(&[base]);
        for operand in data {
            args.extend(self.data(form, operand, Width::Exact)?);
        }
        args.extend(policy.first().map(|policy| self.read(policy, Type::B64)).transpose()?);
        if !has_result || (form.lanes > 1 && operands[0].span.text(self.text) == "_") {
            // An `atom` reads, even into the sink.
            let words = if has_result { usize::from(access.size).div_ceil(4) } else { 0 };
            self.emit_into(Op::Atomic(op, access), &Outputs::from_elem(Output::temporary(B32), words), &args);
            return Ok(());
        }
        self.receive(Op::Atomic(op, access), form, &operands[0], &args)
    }

    /// Only the load is special; the address alone sends a store or a reduction to every copy.
    pub(super) fn multimem(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        if self.access_size(form)? < 4 {
            return Err(self.mismatch(self.mnemonic, "it moves at least 32 bits: add `.v2`"));
        } else if form.has("st") {
            return self.store(form, operands);
        } else if form.has("red") {
            return self.atomic(form, operands);
        }
        let [destination, address] = self.arity(operands)?;
        let address = self.address(address, Space::Global)?;
        let address = self.address_value(address, Space::Global);
        let words = self.access_size(form)? * 8 / form.ty().held_as().bits();
        let load = self.decode_intrinsic(form, vec![words as u8], vec![1])?;
        let order = if form.has("acquire") { Effects::FENCE } else { Effects::ORDERED };
        let load = self.intrinsic_op(load, order | Effects::READS_GLOBAL | Effects::MAY_FAULT);
        self.receive(load, form, destination, &[address])
    }

    pub(super) fn fence(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let [] = self.arity(operands)?;
        let order = match form.access.order {
            _ if form.opcode() == "membar" => Order::SeqCst,
            Order::Weak => Order::AcqRel,
            order => order,
        };
        self.emit_into(Op::Fence(order, form.access.scope), &[], &[]);
        Ok(())
    }

    pub(super) fn convert_address(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let ([destination, source], ty) = (self.arity(operands)?, form.ty());
        let mut space = form.access.space;
        let value = match source.kind {
            OperandKind::Name if form.has("to") => self.read(source, ty)?,
            OperandKind::Name | OperandKind::Offset(..) if !form.has("to") => {
                let (name, offset) = if let OperandKind::Offset(name, offset) = source.kind {
                    (name, offset)
                } else {
                    (source.span, 0)
                };
                if matches!(self.lookup(name)?, Binding::Register(_)) {
                    self.read(&name_at(name), ty)?;
                }
                let address = self.named_address(name, offset, space)?;
                space = address.space;
                self.address_value(address, space)
            }
            _ => self.read(source, ty)?,
        };
        let result = if form.has("to") {
            let generic = self.resize(value, B64, Sign::Unsigned);
            self.emit(Op::FromGeneric(space), space.address_type(), &[generic])
        } else {
            let own = self.resize(value, space.address_type(), Sign::Unsigned);
            self.emit(Op::ToGeneric(space), B64, &[own])
        };
        let result = self.resize(result, if ty.bits() == 64 { B64 } else { B32 }, Sign::Unsigned);
        self.write(destination, ty, result)
    }

    /// The top three bits of a handle tell its kind.
    pub(super) fn test_handle(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let [destination, source] = self.arity(operands)?;
        let handle = self.read(source, Type::B64)?;
        let bit = form.pick(&[("texref", 61), ("samplerref", 62)]).unwrap_or(63);
        let flag = self.binary_with(Op::And, handle, 1 << bit);
        let result = self.compare_with(ir::Cond::Ne, flag, 0);
        self.write(destination, Type::Pred, result)
    }

    pub(super) fn test_space(&mut self, form: &Form, operands: &[Operand]) -> Checked {
        let [destination, source] = self.arity(operands)?;
        let address = self.read(source, Type::B64)?;
        let result = self.emit(Op::IsSpace(form.access.space), Pred, &[address]);
        self.write(destination, Type::Pred, result)
    }
}
