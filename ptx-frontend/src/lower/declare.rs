//! Declarations inside a function, its parameters among them.

use super::names::{Binding, Role};
use super::{Lowerer, Values};
use crate::diagnostic::{Checked, Problem};
use crate::isa::Type;
use crate::module::Shape;
use crate::syntax::tree::{Declaration, OperandKind, Signature, Statement};
use ir::{Block, FunctionKind, Param, StackSlot, Symbol};
use rustc_hash::FxHashSet;

fn duplicate_range(declaration: &Declaration, text: &str) -> Problem {
    let (name, count) = (declaration.name.text(text), declaration.count.unwrap_or(0));
    Problem::error(declaration.name, format!("Duplicate definition of variable '{name}<{count}>'"))
}

impl<'src> Lowerer<'_, 'src> {
    pub(super) fn declare(&mut self, declaration: &Declaration) -> Checked {
        let (space, name) = (declaration.qualifiers.space.text(self.text), declaration.name);
        let shape = self.translator.shape(declaration)?;
        let is_private = matches!(space, ".reg" | ".local" | ".param");
        if is_private && !declaration.initialiser.of(&self.tree.initialisers).is_empty() {
            return Err(Problem::error(
                name,
                format!("Variable '{}' cannot have an initialiser", name.text(self.text)),
            )
            .hint("only definitions in .global and .const can"));
        }
        let rule = match space {
            _ if declaration.qualifiers.linkage.is_some() || shape.opaque.is_some() => {
                "must be declared at module scope"
            }
            ".reg" => return self.declare_register(declaration, &shape),
            _ if shape.ty == Type::Pred => "must be declared with .reg",
            _ if is_private && shape.bytes().is_none() => "has no size",
            _ => return self.declare_in_memory(declaration, &shape),
        };
        Err(Problem::error(name, format!("Variable '{}' {rule}", name.text(self.text))))
    }

    fn declare_in_memory(&mut self, declaration: &Declaration, shape: &Shape) -> Checked {
        let (span, names) = (declaration.name, self.translator.names_of(declaration, self.tree)?);
        let members =
            names.iter().map(|name| self.allocate(name, declaration, shape)).collect::<Checked<Vec<_>>>()?;
        if declaration.count.is_none() {
            self.bind(span, members[0])?;
        } else if !self.names.add_range_in_memory(span.text(self.text), &members) {
            return Err(duplicate_range(declaration, self.text));
        }
        // An initialiser may name the variable itself.
        let names = &self.names.single;
        for member in members {
            let Binding::Symbol(Symbol::Variable(id)) = member else { break };
            self.translator.initialise(id, declaration, self.tree, &|translator, span| match names
                .get(span.text(translator.text))
            {
                Some((Binding::Symbol(symbol), _)) => Ok(symbol),
                _ => translator.find_symbol(span),
            })?;
        }
        Ok(())
    }

    fn allocate(&mut self, name: &str, declaration: &Declaration, shape: &Shape) -> Checked<Binding> {
        Ok(match declaration.qualifiers.space.text(self.text) {
            ".local" => {
                let size = Shape::small_size(shape.bytes().unwrap_or(0), declaration.name, self.text)?;
                let slot = self.function.slots.push(StackSlot { size, align: shape.align });
                Binding::Slot { slot, element_bytes: shape.element_bytes() }
            }
            ".param" => {
                self.translator.check_parameter_type(declaration, shape, FunctionKind::Device)?;
                let param = self.translator.parameter(declaration)?;
                let binding = self.add_parameter(param, declaration, Role::Argument);
                // Without a first value, padding would stay live around any loop that holds the call.
                let zeros: Values = param.value_types().map(|ty| self.constant(ty, 0)).collect();
                self.write_parameter(binding, param, &zeros);
                binding
            }
            _ => {
                let variable = self.translator.variable(name, declaration, Some(self.id))?;
                Binding::Symbol(Symbol::Variable(self.translator.module.variables.push(variable)))
            }
        })
    }

    fn declare_register(&mut self, declaration: &Declaration, shape: &Shape) -> Checked {
        let (name, lanes) = (declaration.name.text(self.text), shape.lanes as u8);
        if !declaration.dimensions.is_empty() {
            return Err(Problem::error(declaration.name, format!("Register '{name}' cannot be an array"))
                .hint(format!("`{name}<4>` declares `{name}0` to `{name}3`")));
        }
        let Some(count) = declaration.count else {
            let variable = self.add_variable(shape.ty, lanes);
            return self.bind(declaration.name, Binding::Register(variable));
        };
        let count = u32::try_from(count)
            .map_err(|_| Problem::error(declaration.name, "Too many registers in one declaration"))?;
        if !self.names.add_range(name, count, shape.ty, lanes) {
            return Err(duplicate_range(declaration, self.text));
        }
        Ok(())
    }

    fn add_parameter(&mut self, param: Param, declaration: &Declaration, role: Role) -> Binding {
        let ty = param.value_types().next().unwrap_or(ir::Type::B32);
        Binding::Parameter {
            first: self.registers.add(ty, param.value_types().count() as u32),
            size: param.size,
            align: param.align.ilog2() as u8,
            is_array: !declaration.dimensions.is_empty(),
            role,
        }
    }

    pub(super) fn declare_parameters(&mut self, written: &Signature) {
        let signature = self.function.signature.clone();
        let parameters = written.parameters.of(&self.tree.declarations);
        if self.function.kind == FunctionKind::Kernel {
            for (declaration, offset) in
                parameters.iter().zip(self.translator.options.param_bank.offsets(&signature))
            {
                let element_bytes =
                    Shape::of(declaration, self.text).map_or(1, |shape| shape.element_bytes());
                let outcome = self.bind(declaration.name, Binding::KernelParameter { offset, element_bytes });
                self.translator.report.check(outcome);
            }
            return;
        }
        let in_memory = self.addressed_names();
        for (declaration, &param) in parameters.iter().zip(&signature.params) {
            let values: Values = param.value_types().map(|ty| self.function.values.fresh(ty)).collect();
            self.function.body[Block::ENTRY].params.extend_from_slice(&values);
            let outcome = self.declare_device_parameter(declaration, param, Role::Input, &in_memory);
            if let Some(binding) = self.translator.report.check(outcome) {
                self.write_parameter(binding, param, &values);
            }
        }
        for (declaration, &param) in
            written.results.of(&self.tree.declarations).iter().zip(&signature.results)
        {
            let outcome = self.declare_device_parameter(declaration, param, Role::Result, &in_memory);
            self.results.extend(self.translator.report.check(outcome));
        }
    }

    fn declare_device_parameter(
        &mut self,
        declaration: &Declaration,
        param: Param,
        role: Role,
        in_memory: &FxHashSet<&str>,
    ) -> Checked<Binding> {
        let shape = Shape::of(declaration, self.text)?;
        let element_bytes = shape.element_bytes();
        let binding = if declaration.qualifiers.space.text(self.text) == ".reg" {
            Binding::Register(self.add_variable(shape.ty, shape.lanes as u8))
        } else if let (ir::Extent::Open, Some(&address)) =
            (param.extent, self.function.body[Block::ENTRY].params.last())
        {
            Binding::OpenParameter { address, element_bytes }
        } else if in_memory.contains(declaration.name.text(self.text)) {
            // A wide access may reach into the padding.
            let align = param.align.max(4);
            let slot = StackSlot { size: param.size.next_multiple_of(align), align };
            Binding::Slot { slot: self.function.slots.push(slot), element_bytes }
        } else {
            self.add_parameter(param, declaration, role)
        };
        self.bind(declaration.name, binding).map(|()| binding)
    }

    /// The names that may have their address taken. A parameter among them is copied to local memory.
    fn addressed_names(&self) -> FxHashSet<&'src str> {
        let mut names = FxHashSet::default();
        for statement in &self.tree.statements {
            let Statement::Instruction(instruction) = statement else { continue };
            let mnemonic = instruction.mnemonic.text(self.text);
            let takes_address = mnemonic.starts_with("mov") || mnemonic.starts_with("cvta");
            for operand in instruction.operands.of(&self.tree.operands).iter().take(2) {
                names.extend(
                    match operand.kind {
                        OperandKind::Name if takes_address => Some(operand.span.text(self.text)),
                        OperandKind::Offset(name, _) | OperandKind::Element(name, _) => {
                            Some(name.text(self.text))
                        }
                        _ => None,
                    }
                    .filter(|name| self.is_parameter_name(name)),
                );
            }
        }
        names
    }

    fn is_parameter_name(&self, name: &str) -> bool {
        // The function's own parameters are the first declarations of its tree.
        let count = self.function.signature.params.len() + self.function.signature.results.len();
        count > 16
            || self.tree.declarations[..count]
                .iter()
                .any(|declaration| declaration.name.text(self.text) == name)
    }
}
