//! A name that one source declares twice has to mean the same both times.

use super::{Shape, Translator};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::Type;
use crate::syntax::tree::{Declaration, Signature, Tree};
use ir::{Function, FunctionId, Linkage, Variable, VariableId};

pub(super) struct Prototype {
    linkage: Linkage,
    no_return: bool,
    /// Of each result and parameter: whether it is a register, its type and its alignment.
    parameters: Vec<(bool, Type, u32)>,
    has_body: bool,
}

fn inconsistent(span: Span, name: &str, hint: &str) -> Problem {
    Problem::error(span, format!("Inconsistent redefinition of '{name}'")).hint(hint)
}

impl Translator<'_> {
    pub(super) fn check_function_again(
        &mut self,
        id: FunctionId,
        function: &Function,
        (span, written, has_body): (Span, &Signature, bool),
        tree: &Tree,
    ) -> Checked {
        let describe = |declaration: &Declaration| {
            let is_register = declaration.qualifiers.space.text(self.text) == ".reg";
            Shape::of(declaration, self.text).map(|shape| (is_register, shape.ty, shape.align))
        };
        let declarations =
            [written.results, written.parameters].into_iter().flat_map(|run| run.of(&tree.declarations));
        let parameters = declarations.map(describe).collect::<Checked<_>>()?;
        let new =
            Prototype { linkage: function.linkage, no_return: function.no_return, parameters, has_body };
        let Some(first) = self.declared.get_mut(&id) else {
            self.declared.insert(id, new);
            return Ok(());
        };
        let inherits_linkage = new.linkage == Linkage::Internal && first.linkage != Linkage::Extern;
        let hint = if first.has_body {
            return Err(Problem::error(
                span,
                format!("Duplicate definition of function '{}'", function.name),
            ));
        } else if first.linkage != new.linkage && !inherits_linkage {
            "an earlier declaration gives it another linkage"
        } else if first.no_return != new.no_return {
            "only one of its declarations says `.noreturn`"
        } else if first.parameters != new.parameters {
            "an earlier declaration gives a parameter another space, type or alignment"
        } else {
            first.has_body = has_body;
            return Ok(());
        };
        Err(inconsistent(span, &function.name, hint))
    }

    pub(super) fn check_variable_again(
        &self,
        id: VariableId,
        new: &Variable,
        declaration: &Declaration,
    ) -> Checked {
        let (known, shape) = (&self.module.variables[id], Shape::of(declaration, self.text)?);
        let Some(first) = self.shapes.get(&id).filter(|_| known.pos.0 >= self.base) else { return Ok(()) };
        let hint = match (known.linkage, new.linkage) {
            (Linkage::Extern, Linkage::Internal) => "the definition of an `.extern` variable is `.visible`",
            (Linkage::Extern, _) | (_, Linkage::Extern) => {
                let sizes_differ = first.bytes().zip(shape.bytes()).is_some_and(|(old, new)| old != new);
                if first.ty == shape.ty && !sizes_differ {
                    return Ok(());
                }
                "an earlier declaration gives it another type or size"
            }
            _ => return Ok(()),
        };
        Err(inconsistent(declaration.name, &new.name, hint))
    }
}
