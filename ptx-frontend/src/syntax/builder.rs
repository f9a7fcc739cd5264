//! What the grammar's actions call: fills the tree, and hands each finished item on.

use super::constant::{Constant, OperatorStack};
use super::tree::*;
use crate::diagnostic::{Checked, Problem, Span};

pub(crate) type Sink<'sink> = &'sink mut dyn FnMut(Item, &Tree) -> Checked;

pub(crate) struct Builder<'src, 'sink> {
    pub source: &'src str,
    pub tree: Tree,
    pub operators: OperatorStack,
    /// Those of the declaration being parsed.
    pub qualifiers: Qualifiers,
    /// Operands of the lists that are still open.
    held: Vec<Operand>,
    sink: Sink<'sink>,
}

impl<'src, 'sink> Builder<'src, 'sink> {
    pub fn new(source: &'src str, sink: Sink<'sink>) -> Self {
        Builder {
            source,
            tree: Tree::default(),
            operators: OperatorStack::default(),
            qualifiers: Qualifiers::default(),
            held: Vec::new(),
            sink,
        }
    }

    pub fn emit(&mut self, item: Item) -> Checked {
        (self.sink)(item, &self.tree)
    }

    #[expect(clippy::boxed_local, reason = "items are boxed to keep the parser's stack entries small")]
    pub fn finish_item(&mut self, item: Box<Item>) -> Checked {
        self.emit(*item)?;
        let Tree { statements, operands, declarations, signatures, initialisers, inlinings } = &mut self.tree;
        inlinings.clear();
        statements.clear();
        operands.clear();
        declarations.clear();
        signatures.clear();
        initialisers.clear();
        Ok(())
    }

    fn unexpected(&self, span: Span) -> Problem {
        Problem::fatal(span, format!("Parsing error near '{}': syntax error", span.text(self.source)))
    }

    pub fn expect_word(&self, span: Span, word: &str) -> Checked {
        if span.text(self.source) == word {
            Ok(())
        } else {
            Err(self.unexpected(span).hint(format!("expected `{word}`")))
        }
    }

    pub fn count(&self, span: Span) -> Checked<u64> {
        Ok(Constant::parse(span.text(self.source), span)?.require_integer(span)? as u64)
    }

    pub fn push(&mut self, statement: Statement) {
        self.tree.statements.push(statement);
    }

    pub fn instruction(&mut self, guard: Option<(Span, bool)>, mnemonic: Span, first: Option<u32>) {
        let operands = first.map(|first| self.close(first)).unwrap_or_default();
        self.push(Statement::Instruction(Instruction { guard, mnemonic, operands }));
    }

    pub fn prototype(&mut self, name: Span, signature: Signature) {
        self.push(Statement::CallPrototype { name, signature: self.tree.signatures.len() as u32 });
        self.tree.signatures.push(signature);
    }

    pub fn hold(&mut self, operand: Operand) -> u32 {
        self.held.push(operand);
        self.held.len() as u32 - 1
    }

    /// Moves the list that begins at `first` into the tree.
    pub fn close(&mut self, first: u32) -> Run {
        let start = self.tree.operands.len() as u32;
        self.tree.operands.extend_from_slice(&self.held[first as usize..]);
        self.held.truncate(first as usize);
        Run::since(start, &self.tree.operands)
    }

    pub fn pair(&mut self, left: Operand, right: Operand) -> OperandKind {
        let first = self.hold(left);
        self.hold(right);
        OperandKind::Pair(self.close(first))
    }

    pub fn bracketed(&mut self, first: u32) -> Checked<OperandKind> {
        let [only] = self.held[first as usize..] else { return Ok(OperandKind::Tuple(self.close(first))) };
        self.held.pop();
        match only.kind {
            OperandKind::Name => Ok(OperandKind::Address(only.span, 0)),
            OperandKind::Offset(name, offset) => Ok(OperandKind::Address(name, offset)),
            OperandKind::Constant(value) => Ok(OperandKind::Absolute(value.require_integer(only.span)?)),
            _ => Err(self
                .unexpected(only.span)
                .hint("an address is `[name]`, `[name+constant]` or `[constant]`")),
        }
    }

    /// The order is fixed: alignment and attributes, vector, type, `.ptr`, what it points to, and its alignment.
    pub fn qualify(&mut self, word: Span) -> Checked {
        let qualifiers = &mut self.qualifiers;
        let (has_type, is_pointer) = (qualifiers.ty.is_some(), qualifiers.pointer);
        match word.text(self.source) {
            ".texref" | ".samplerref" | ".surfref" if is_pointer => return self.qualify_pointee(word),
            ".ptr" if has_type && qualifiers.pointee_attribute.is_none() => {
                (qualifiers.pointer, qualifiers.pointee_attribute) = (true, Some(word));
            }
            ".ptr" => return Err(self.unexpected(word).hint("`.ptr` follows the type")),
            ".v8" => return Err(self.unexpected(word).hint("a vector has 2 or 4 elements")),
            ".v2" | ".v4" if !has_type && qualifiers.vector.is_none() => qualifiers.vector = Some(word),
            _ if has_type => return Err(self.unexpected(word).hint("a declaration has one type")),
            _ => qualifiers.ty = Some(word),
        }
        Ok(())
    }

    pub fn qualify_pointee(&mut self, space: Span) -> Checked {
        let Qualifiers { pointer, pointee_space, pointee_align, .. } = self.qualifiers;
        if !pointer || pointee_space.is_some() || pointee_align.is_some() {
            return Err(self.unexpected(space).hint("a declaration has one state space"));
        } else if matches!(space.text(self.source), ".reg" | ".param" | ".tex") {
            return Err(self.unexpected(space).hint("a pointer leads to .global, .shared, .const or .local"));
        }
        self.qualifiers.pointee_space = Some(space);
        Ok(())
    }

    pub fn align(&mut self, at: Span, bytes: u64) -> Checked {
        let qualifiers = &mut self.qualifiers;
        let slot = if qualifiers.ty.is_some() {
            qualifiers.pointee_attribute.get_or_insert(at);
            &mut qualifiers.pointee_align
        } else if qualifiers.vector.is_some() {
            return Err(self.unexpected(at).hint("the alignment goes before the vector"));
        } else {
            &mut qualifiers.align
        };
        *slot = Some(bytes).max(*slot);
        Ok(())
    }

    /// `.managed` is the only attribute that is taken, and only on a variable.
    pub fn attribute(&self, name: Span, has_numbers: bool, on_variable: bool) -> Checked<Span> {
        match (name.text(self.source), has_numbers) {
            (".managed", false) if on_variable => Ok(name),
            (".unified", true) => Err(Problem::fatal(name, "Attribute '.unified' is not supported")),
            _ => Err(self.unexpected(name).hint("expected `.managed`, on a variable")),
        }
    }

    pub fn declare(&mut self, name: Span, count: Option<u64>, dimensions: Vec<Option<u64>>) -> u32 {
        let Tree { declarations, initialisers, .. } = &mut self.tree;
        let initialiser = Run::since(initialisers.len() as u32, initialisers);
        declarations.push(Declaration { qualifiers: self.qualifiers, name, count, dimensions, initialiser });
        declarations.len() as u32 - 1
    }

    pub fn initialise(&mut self, part: Initialiser) {
        self.tree.initialisers.push(part);
    }

    /// `0xFF00(x)` stands for the second byte of `x`.
    pub fn initialise_masked(&mut self, mask: Span, mut part: Initialiser) -> Checked {
        let bits = self.count(mask)?;
        let byte = (0..8u8).find(|byte| bits == 0xff << (8 * byte));
        let byte =
            byte.ok_or_else(|| self.unexpected(mask).hint("a mask selects one whole byte, as 0xFF00 does"))?;
        match &mut part {
            Initialiser::Address { mask, .. } => *mask = Some(byte),
            Initialiser::Constant(value, _) => {
                *value = Constant::Signed(value.require_integer(mask)? >> (8 * byte) & 0xff)
            }
            _ => {}
        }
        self.initialise(part);
        Ok(())
    }

    pub fn finish_initialiser(&mut self) {
        if let Some(declaration) = self.tree.declarations.last_mut() {
            declaration.initialiser.end = self.tree.initialisers.len() as u32;
        }
    }
}
