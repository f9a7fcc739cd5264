//! Calls and returns, and the `.param` variables that carry their values.

use super::emit::{Output, Outputs};
use super::names::{Binding, Role};
use super::{Lowerer, Values};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::Type;
use crate::syntax::constant::Constant;
use crate::syntax::tree::{Operand, OperandKind, Run};
use ir::Type::B32;
use ir::ssa::Terminator;
use ir::{Access, CallSite, Callee, Cond, Extent, FunctionKind, Op, Param, Space, Symbol, Value};

fn carrier(param: Param) -> ir::Type {
    param.value_types().next().unwrap_or(B32)
}

impl<'a> Lowerer<'a, '_> {
    /// The values that carry what a register, a `.param` variable or a stack slot holds.
    fn read_parameter(&mut self, binding: Binding, param: Param) -> Values {
        let values: Values = match binding {
            Binding::Register(variable) if variable.ty == Type::Pred => {
                let predicate = self.get(variable.first);
                [self.word_if(predicate, 1)].into_iter().collect()
            }
            Binding::Register(variable) => {
                let count = u32::from(variable.lanes) * variable.ty.bits().div_ceil(64);
                let lanes: Values = (0..count).map(|lane| self.get(variable.first.plus(lane))).collect();
                self.pack(&lanes, variable.ty.bits())
            }
            Binding::Parameter { first, size, .. } => {
                let count = if size == 0 { 0 } else { size.div_ceil(self.registers.ty(first).bits() / 8) };
                (0..count).map(|index| self.get(first.plus(index))).collect()
            }
            Binding::Slot { slot, .. } => {
                let address = self.emit(Op::SlotAddress(slot), B32, &[]);
                let load = |index| Op::Load(Access::plain(Space::Local, 4, 4 * index as i32));
                (0..param.size.div_ceil(4)).map(|index| self.emit(load(index), B32, &[address])).collect()
            }
            _ => Values::new(),
        };
        let mut values = self.regroup(&values, carrier(param));
        values.resize(param.value_types().count(), self.constant(carrier(param), 0));
        values
    }

    pub(super) fn write_parameter(&mut self, binding: Binding, param: Param, values: &[Value]) {
        let (first, values) = match binding {
            _ if param.size == 0 => return,
            Binding::Register(variable) if variable.ty == Type::Pred => {
                (variable.first, [self.compare_with(Cond::Ne, values[0], 0)].into_iter().collect())
            }
            Binding::Register(variable) => {
                let (bits, packed) = (variable.ty.bits(), self.regroup(values, variable.ty.held_as()));
                let count = u32::from(variable.lanes) * bits.div_ceil(64);
                (variable.first, (0..count).map(|lane| self.element(&packed, lane, bits)).collect())
            }
            Binding::Parameter { first, .. } => (first, self.regroup(values, self.registers.ty(first))),
            Binding::Slot { slot, .. } => {
                let (address, mut offset) = (self.emit(Op::SlotAddress(slot), B32, &[]), 0);
                let size = carrier(param).bits() / 8;
                for &value in values {
                    self.emit_into(
                        Op::Store(Access::plain(Space::Local, size as u8, offset)),
                        &[],
                        &[address, value],
                    );
                    offset += size as i32;
                }
                return;
            }
            _ => return,
        };
        for (index, value) in values.into_iter().enumerate() {
            self.set(first.plus(index as u32), value);
        }
    }

    pub(super) fn return_terminator(&mut self) -> Terminator<Value> {
        if self.function.kind == FunctionKind::Kernel {
            return Terminator::Exit;
        }
        let results: Vec<_> =
            self.results.iter().copied().zip(self.function.signature.results.iter().copied()).collect();
        Terminator::Return(
            results.into_iter().flat_map(|(binding, param)| self.read_parameter(binding, param)).collect(),
        )
    }

    pub(super) fn declare_call_targets(&mut self, name: Span, functions: Run) -> Checked {
        let mut last: Option<ir::FunctionId> = None;
        for function in functions.of(&self.tree.operands) {
            let Symbol::Function(id) = self.translator.find_symbol(function.span)? else {
                return Err(Problem::error(function.span, "A call target must be a function"));
            };
            let known = &self.translator.module.functions;
            let counts =
                |id: ir::FunctionId| (known[id].signature.params.len(), known[id].signature.results.len());
            if known[id].kind == FunctionKind::Kernel || last.is_some_and(|last| counts(last) != counts(id)) {
                return Err(Problem::error(
                    function.span,
                    "Call targets must be device functions of one prototype",
                ));
            }
            last = Some(id);
        }
        self.bind(name, Binding::CallTargets(last.unwrap_or(self.id)))
    }

    /// The entries of a parenthesised list, if the operand is one.
    fn list<'o>(&self, operand: Option<&'o Operand>) -> Option<&'o [Operand]>
    where
        'a: 'o,
    {
        match operand?.kind {
            OperandKind::List(run) => Some(run.of(&self.tree.operands)),
            OperandKind::Constant(_) => operand.map(std::slice::from_ref),
            _ => None,
        }
    }

    pub(super) fn call(&mut self, operands: &[Operand]) -> Checked {
        let results = self.list(operands.first());
        let Some((target, rest)) = operands[usize::from(results.is_some())..].split_first() else {
            return Err(self.mismatch(self.mnemonic, "expected the function to call"));
        };
        let arguments = self.list(rest.first());
        let mut values = Values::new();
        let mut site = match rest[usize::from(arguments.is_some())..] {
            [] => self.direct_call(target)?,
            [prototype] => {
                if !matches!(self.lookup(target.span)?, Binding::Register(_)) {
                    return Err(self.mismatch(target.span, "a call with a prototype goes through a register"));
                }
                values.push(self.read(target, Type::B64)?);
                CallSite::new(Callee::Indirect, self.prototype(&prototype)?)
            }
            [.., extra] => {
                return Err(self
                    .mismatch(extra.span, "arguments go between parentheses: `call (result), f, (a, b);`"));
            }
        };
        let (results, arguments) = (results.unwrap_or_default(), arguments.unwrap_or_default());
        let is_omitted = self.size_last_parameter(&mut site.signature.params, arguments)?;
        let passed = &site.signature.params[..site.signature.params.len() - usize::from(is_omitted)];
        for (what, written, declared) in
            [("arguments", arguments, passed), ("results", results, &site.signature.results[..])]
        {
            if written.len() != declared.len() {
                let message =
                    format!("Call has wrong number of {what} for '{}'", target.span.text(self.text));
                return Err(Problem::error(target.span, message).hint(format!(
                    "it is declared with {}, not {}",
                    declared.len(),
                    written.len()
                )));
            }
        }
        for (argument, &param) in arguments.iter().zip(&site.signature.params) {
            values.extend(self.argument(argument, param)?);
        }
        let declared = site.signature.results.clone();
        let outputs: Outputs =
            declared.iter().flat_map(|param| param.value_types()).map(Output::temporary).collect();
        if outputs.len() > u16::MAX.into() {
            return Err(Problem::error(target.span, "The results of the call are too large"));
        }
        let no_return =
            matches!(site.callee, Callee::Direct(id) if self.translator.module.functions[id].no_return);
        let site = self.function.calls.push(site);
        let returned = self.emit_into(Op::Call(site), &outputs, &values);
        let mut returned = &returned[..];
        for (result, &param) in results.iter().zip(&declared) {
            let own = returned.split_off(..param.value_types().count()).unwrap_or_default();
            if result.span.text(self.text) != "_" {
                let binding = self.lookup(result.span)?;
                self.check_holder(binding, result.span, param)?;
                self.write_parameter(binding, param, own);
            }
        }
        if no_return {
            self.end_path(Terminator::Unreachable);
        }
        Ok(())
    }

    /// A parameter of unstated size takes that of its argument. Returns whether the argument is left out.
    fn size_last_parameter(&mut self, params: &mut [Param], arguments: &[Operand]) -> Checked<bool> {
        let argument = arguments.get(params.len().wrapping_sub(1));
        let Some(last) = params.last_mut().filter(|last| last.extent == Extent::Open) else {
            return Ok(false);
        };
        last.extent = Extent::Given;
        if let Some(argument @ Operand { kind: OperandKind::Name, .. }) = argument
            && let Binding::Parameter { size, .. } = self.lookup(argument.span)?
        {
            last.size = size;
        }
        Ok(argument.is_none())
    }

    fn direct_call(&mut self, target: &Operand) -> Checked<CallSite> {
        let Binding::Symbol(Symbol::Function(id)) = self.lookup(target.span)? else {
            return Err(self.mismatch(
                target.span,
                "a call through a register ends with the name of a `.callprototype`",
            ));
        };
        let callee = &self.translator.module.functions[id];
        if callee.kind == FunctionKind::Kernel {
            return Err(Problem::error(target.span, format!("Illegal call to kernel '{}'", callee.name))
                .hint("only a `.func` can be called"));
        }
        Ok(CallSite::new(Callee::Direct(id), callee.signature.clone()))
    }

    fn prototype(&mut self, operand: &Operand) -> Checked<ir::Signature> {
        let model = match self.lookup(operand.span)? {
            Binding::Prototype(index) => {
                return self.translator.signature(&self.tree.signatures[index as usize], self.tree);
            }
            Binding::CallTargets(model) => Some(Symbol::Function(model)),
            Binding::Symbol(Symbol::Variable(table)) => {
                self.translator.module.variables[table].addresses.first().map(|entry| entry.symbol)
            }
            _ => None,
        };
        match model {
            Some(Symbol::Function(model)) => Ok(self.translator.module.functions[model].signature.clone()),
            _ => Err(self.mismatch(
                operand.span,
                "expected a `.callprototype`, a `.calltargets` list or a table of functions",
            )),
        }
    }

    fn check_holder(&self, binding: Binding, span: Span, param: Param) -> Checked {
        let (size, array_align) = match binding {
            Binding::Register(variable) if variable.ty == Type::Pred => (4, None),
            Binding::Register(variable) => (variable.ty.bytes() * u32::from(variable.lanes), None),
            Binding::Parameter { size, align, is_array, role: Role::Argument, .. } => {
                (size, is_array.then_some(1 << align))
            }
            _ => return Err(self.mismatch(span, "expected a register, or a `.param` variable of this body")),
        };
        let hint = match array_align {
            _ if array_align.is_some() != param.element_bytes.is_some() => {
                "only one of them is an array".into()
            }
            _ if size != param.size => format!("it has {size} bytes, and the parameter has {}", param.size),
            Some(align) if align != param.align => {
                format!("it is aligned to {align}, and the parameter to {}", param.align)
            }
            _ => return Ok(()),
        };
        let message =
            format!("Type of argument '{}' does not match the formal parameter", span.text(self.text));
        Err(Problem::error(span, message).hint(hint))
    }

    fn argument(&mut self, operand: &Operand, param: Param) -> Checked<Values> {
        if matches!(operand.kind, OperandKind::Name) {
            let binding = self.lookup(operand.span)?;
            self.check_holder(binding, operand.span, param)?;
            return Ok(self.read_parameter(binding, param));
        }
        let is_float =
            matches!(operand.kind, OperandKind::Constant(Constant::Double(_) | Constant::Single(_)));
        let ty = match (param.size, is_float) {
            _ if param.element_bytes.is_some() => {
                return Err(self.mismatch(operand.span, "expected a `.param` array"));
            }
            (1..=4, true) => Type::F32,
            (1..=4, false) => Type::B32,
            (8, true) => Type::F64,
            (8 | 16, false) => Type::B64,
            _ => return Err(self.mismatch(operand.span, "expected a `.param` variable")),
        };
        let value = self.read(operand, ty)?;
        let mut values = self.regroup(&[value], carrier(param));
        values.resize(param.value_types().count(), self.constant(carrier(param), 0));
        Ok(values)
    }

    fn parameter_part(
        &self,
        variable: Binding,
        offset: i64,
        size: u32,
        is_store: bool,
        span: Span,
    ) -> Checked<ParameterPart> {
        let Binding::Parameter { first, size: whole, align, role, .. } = variable else {
            return Err(self.mismatch(span, "expected a `.param` variable"));
        };
        let message = match role {
            Role::Input if is_store => "Illegal to write to a function's input parameter".into(),
            Role::Result if !is_store => "Illegal to read a function's return parameter".into(),
            Role::Argument if self.guard.is_some() => {
                "Illegal to predicate an access to the parameter of a call".into()
            }
            // Compilers widen an access into the padding.
            _ if (0..i64::from(whole.next_multiple_of(4.max(1 << align)))).contains(&offset) => {
                let is_double = self.registers.ty(first) != B32;
                return Ok(ParameterPart {
                    first,
                    is_double,
                    offset: offset as u32,
                    words: whole.div_ceil(4),
                });
            }
            _ => format!("Access of {size} bytes at offset {offset} lies outside the parameter"),
        };
        Err(Problem::error(span, message))
    }

    /// Reads from a `.param` variable that lives in registers. The result is one `B64` or a run of `B32`.
    pub(super) fn load_parameter(
        &mut self,
        variable: Binding,
        offset: i64,
        size: u32,
        span: Span,
    ) -> Checked<Values> {
        let part = self.parameter_part(variable, offset, size, false, span)?;
        if part.is_double && size == 8 && offset == 0 {
            return Ok([self.get(part.first)].into_iter().collect());
        }
        let mut words = Values::new();
        for start in (part.offset..part.offset + size).step_by(4) {
            let (word, skipped) = (self.parameter_word(part, start / 4), start % 4);
            words.push(if skipped + size.min(4) > 4 {
                let next = self.parameter_word(part, start / 4 + 1);
                self.permute(word, next, 0x3210 + 0x1111 * skipped)
            } else {
                self.element(&[word], skipped, 8)
            });
        }
        Ok(words)
    }

    pub(super) fn store_parameter(
        &mut self,
        variable: Binding,
        offset: i64,
        size: u32,
        data: &[Value],
        span: Span,
    ) -> Checked {
        let part = self.parameter_part(variable, offset, size, true, span)?;
        if part.is_double && size == 8 && offset == 0 {
            let value = self.regroup(data, ir::Type::B64)[0];
            self.set(part.first, value);
            return Ok(());
        }
        let (data, mut done) = (self.regroup(data, B32), 0);
        while done < size && part.offset + done < 4 * part.words {
            let (index, skipped) = ((part.offset + done) / 4, (part.offset + done) % 4);
            let count = (size - done).min(4 - skipped).min(4 - done % 4);
            let mut word = data[done as usize / 4];
            if count < 4 {
                let source = |byte: u32| {
                    if (skipped..skipped + count).contains(&byte) {
                        4 + byte - skipped + done % 4
                    } else {
                        byte
                    }
                };
                let old = self.parameter_word(part, index);
                word = self.permute(old, word, (0..4).map(|byte| source(byte) << (4 * byte)).sum());
            }
            if part.is_double {
                let mut halves = [word; 2];
                halves[1 - index as usize] = self.parameter_word(part, 1 - index);
                word = self.emit(Op::Pack, ir::Type::B64, &halves);
            }
            self.set(part.first.plus(if part.is_double { 0 } else { index }), word);
            done += count;
        }
        Ok(())
    }

    fn parameter_word(&mut self, part: ParameterPart, index: u32) -> Value {
        if index >= part.words {
            return self.word(0);
        } else if !part.is_double {
            return self.get(part.first.plus(index));
        }
        let whole = self.get(part.first);
        self.emit(if index == 0 { Op::Low } else { Op::High }, B32, &[whole])
    }
}

/// A checked place in a `.param` variable.
#[derive(Clone, Copy)]
struct ParameterPart {
    first: super::ssa::Register,
    /// The variable is one `B64` rather than a run of `B32`.
    is_double: bool,
    offset: u32,
    /// How many 32-bit words the variable has. What lies past them is padding.
    words: u32,
}
