//! What may be a parameter, a result, or a `.param` variable in a body.

use super::{Shape, Translator};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::Type;
use crate::syntax::tree::{Declaration, Signature, Tree};
use ir::{FloatFormat, FunctionKind};

const MAX_ALIGN: u32 = 128;

pub(super) fn misplaced_attribute(span: Span) -> Problem {
    Problem::error(span, "Illegal placement of kernel parameter attribute")
        .hint("only a kernel's parameter has `.ptr` or `.align` after its type")
}

impl Translator<'_> {
    pub fn check_parameters(&self, written: &Signature, kind: FunctionKind, tree: &Tree) -> Checked {
        let [results, parameters] =
            [written.results, written.parameters].map(|run| run.of(&tree.declarations));
        for (index, declaration) in results.iter().chain(parameters).enumerate() {
            let (span, qualifiers) = (declaration.name, &declaration.qualifiers);
            let shape = Shape::of(declaration, self.text)?;
            self.check_type_is_available(&shape, span)?;
            let is_last = !parameters.is_empty() && index + 1 == results.len() + parameters.len();
            let is_register = qualifiers.space.text(self.text) == ".reg";
            let fault = match qualifiers.pointee_attribute {
                Some(attribute) if kind == FunctionKind::Device => {
                    return Err(misplaced_attribute(attribute));
                }
                _ if declaration.count.is_some() => "cannot be a range",
                _ if declaration.dimensions.len() > 1 => "has more than one dimension",
                _ if is_register && !declaration.dimensions.is_empty() => {
                    "is an array, and so is declared with .param"
                }
                _ if shape.bytes().is_none() && !(is_last && kind == FunctionKind::Device) => {
                    "has no size: only the last parameter of a `.func` may lack one"
                }
                _ if !is_register && index < results.len() && results.len() > 1 => {
                    "is one of several results, which are declared with .reg"
                }
                _ => {
                    if shape.bytes().is_none() {
                        self.dialect.require("Unsized Array Parameter", span, 30, 60)?;
                    }
                    self.check_parameter_type(declaration, &shape, kind)?;
                    continue;
                }
            };
            return Err(Problem::error(span, format!("Parameter '{}' {fault}", span.text(self.text))));
        }
        let no_return =
            written.directives.iter().find(|directive| directive.name.text(self.text) == ".noreturn");
        match no_return {
            Some(directive) if !results.is_empty() => Err(Problem::error(
                directive.name,
                "Invalid directive '.noreturn' for a function with results",
            )),
            _ => Ok(()),
        }
    }

    /// `kind` is that of the function that receives the value.
    pub fn check_parameter_type(
        &self,
        declaration: &Declaration,
        shape: &Shape,
        kind: FunctionKind,
    ) -> Checked {
        let is_in_memory = declaration.qualifiers.space.text(self.text) == ".param";
        let is_packed = shape.lanes > 1 || shape.ty == Type::Float(FloatFormat::F16x2);
        let fault = match kind {
            _ if is_in_memory && shape.ty == Type::Pred => {
                "is a predicate, and so must be declared with .reg"
            }
            _ if is_in_memory && is_packed && declaration.dimensions.is_empty() => {
                "cannot be allocated in .param state space: declare an array of bytes"
            }
            FunctionKind::Device if shape.opaque.is_some() => "is opaque, which only a kernel's can be",
            FunctionKind::Device if shape.align > MAX_ALIGN => "is aligned to more than 128 bytes",
            _ => return Ok(()),
        };
        Err(Problem::error(
            declaration.name,
            format!("Parameter '{}' {fault}", declaration.name.text(self.text)),
        ))
    }
}
