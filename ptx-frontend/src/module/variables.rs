//! The types and extents of declarations, and variables in memory.

use super::Translator;
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::{Type, special};
use crate::limits;
use crate::syntax::tree::{Declaration, Tree};
use ir::{FunctionId, Linkage, Opaque, Space, Symbol, Variable};
use std::borrow::Cow;

/// The checked type and extent of a declaration.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub ty: Type,
    pub lanes: u32,
    pub align: u32,
    pub opaque: Option<Opaque>,
    /// The number of scalars; `None` when the first dimension is left open.
    pub(super) scalars: Option<u64>,
}

impl Shape {
    pub fn of(declaration: &Declaration, text: &str) -> Checked<Shape> {
        let (qualifiers, name) = (&declaration.qualifiers, declaration.name);
        if name.text(text).contains('.') {
            return Err(Problem::error(
                name,
                format!("Illegal name '{}': a name holds no dot", name.text(text)),
            ));
        }
        let Some(type_span) = qualifiers.ty else {
            return Err(Problem::error(name, format!("Declaration of '{}' has no type", name.text(text)))
                .hint("write one after the state space, as in `.reg .b32`"));
        };
        let type_name = &type_span.text(text)[1..];
        let opaque = match type_name {
            _ if qualifiers.space.text(text) == ".tex" => Some(Opaque::Texture),
            "texref" => Some(Opaque::Texture),
            "samplerref" => Some(Opaque::Sampler),
            "surfref" => Some(Opaque::Surface),
            _ => None,
        };
        let ty = opaque.map(|_| Type::B64).or(Type::named(type_name));
        let ty = ty.filter(|ty| Type::declarable_names().any(|name| name == ty.name())).ok_or_else(|| {
            let problem = Problem::error(type_span, format!("Illegal type '.{type_name}' in a declaration"));
            match Type::named(type_name) {
                Some(ty) => problem.hint(format!("such values are held in `.b{}`", ty.bits())),
                None => problem.suggest(".", type_name, Type::declarable_names()),
            }
        })?;
        let lanes = qualifiers.vector.and_then(|span| span.text(text)[2..].parse().ok()).unwrap_or(1);
        if lanes > 1 && (ty == Type::Pred || lanes * ty.bytes() > 16) {
            return Err(Problem::error(name, format!("Illegal vector of {lanes} .{type_name}")));
        } else if declaration.dimensions.iter().skip(1).any(Option::is_none) {
            return Err(Problem::error(name, "Only the first dimension of an array may be left open"));
        }
        let known = declaration
            .dimensions
            .iter()
            .flatten()
            .try_fold(u64::from(lanes), |total, &size| total.checked_mul(size));
        let known = known.filter(|&scalars| scalars < 1 << 48);
        let known =
            known.ok_or_else(|| Problem::error(name, format!("Array '{}' is too large", name.text(text))))?;
        let natural = lanes * ty.bytes();
        let align = checked_alignment(qualifiers.align.unwrap_or(natural.into()), name)?.max(natural);
        Ok(Shape {
            ty,
            lanes,
            align,
            opaque,
            scalars: (declaration.dimensions.first() != Some(&None)).then_some(known),
        })
    }

    pub fn bytes(&self) -> Option<u64> {
        self.scalars.map(|scalars| scalars * u64::from(self.ty.bytes()))
    }

    pub fn element_bytes(&self) -> u32 {
        self.ty.bytes() * self.lanes
    }

    /// The size of a variable outside global memory.
    pub fn small_size(bytes: u64, name: Span, text: &str) -> Checked<u32> {
        if bytes > limits::SMALL_SPACE_BYTES {
            let message =
                format!("Variable '{}' is too large for its state space ({bytes:#x} bytes)", name.text(text));
            return Err(Problem::error(name, message));
        }
        Ok(bytes as u32)
    }
}

pub(super) fn checked_alignment(bytes: u64, span: Span) -> Checked<u32> {
    if !bytes.is_power_of_two() || bytes > 1 << 20 {
        return Err(Problem::error(
            span,
            format!("Alignment must be a power of two up to 1048576, not {bytes}"),
        ));
    }
    Ok(bytes as u32)
}

impl<'src> Translator<'src> {
    /// The shape of a variable or a register, which is not a parameter.
    pub fn shape(&self, declaration: &Declaration) -> Checked<Shape> {
        let (qualifiers, span) = (&declaration.qualifiers, declaration.name);
        let (shape, name) = (Shape::of(declaration, self.text)?, span.text(self.text));
        if let Some(attribute) = qualifiers.pointee_attribute {
            return Err(super::parameters::misplaced_attribute(attribute));
        } else if matches!(name, "_" | "$") && declaration.count.is_none() {
            return Err(Problem::error(span, format!("Illegal name '{name}'")));
        } else if let Some(managed) =
            qualifiers.managed.filter(|_| qualifiers.space.text(self.text) != ".global")
        {
            return Err(Problem::error(managed, format!("Illegal attribute '.managed' for symbol '{name}'"))
                .hint("only a .global variable can be managed"));
        }
        self.check_type_is_available(&shape, span).map(|()| shape)
    }

    pub(super) fn check_type_is_available(&self, shape: &Shape, span: Span) -> Checked {
        if shape.opaque == Some(Opaque::Sampler) && self.header.has_samplers != Some(true) {
            return Err(Problem::error(span, "A sampler needs `texmode_independent` in the .target"));
        }
        if shape.ty.bits() == 128 { self.dialect.require(".b128", span, 70, 83) } else { Ok(()) }
    }

    /// The names that a declaration in memory makes: its own, or for `name<N>` that with each number below `N`.
    pub fn names_of(&mut self, declaration: &Declaration, tree: &Tree) -> Checked<Vec<Cow<'src, str>>> {
        let (span, name) = (declaration.name, declaration.name.text(self.text));
        let Some(count) = declaration.count else { return Ok(vec![name.into()]) };
        self.range_variables = self.range_variables.saturating_add(count);
        if self.range_variables > limits::RANGE_VARIABLES {
            let message = format!("Ranges declare more than {} variables in memory", limits::RANGE_VARIABLES);
            return Err(Problem::error(span, message).hint("declare an array"));
        } else if !declaration.initialiser.of(&tree.initialisers).is_empty() {
            return Err(Problem::error(
                span,
                format!("Variables '{name}<{count}>' cannot have an initialiser"),
            ));
        }
        Ok((0..count).map(|number| format!("{name}{number}").into()).collect())
    }

    pub(super) fn add_module_variables(&mut self, declaration: &Declaration, tree: &Tree) -> Checked {
        let names = self.names_of(declaration, tree)?;
        names.into_iter().try_for_each(|name| self.add_module_variable(name, declaration, tree))
    }

    fn add_module_variable(
        &mut self,
        name: Cow<'src, str>,
        declaration: &Declaration,
        tree: &Tree,
    ) -> Checked {
        if special::is_special_register(&name) {
            return Err(Problem::error(
                declaration.name,
                format!("Illegal name '{name}': it is a special register"),
            ));
        }
        let variable = self.variable(&name, declaration, None)?;
        if let Some(&Symbol::Variable(id)) = self.symbols.get(&name) {
            self.check_variable_again(id, &variable, declaration)?;
        }
        let id = match self.symbols.get(&name) {
            None => self.module.variables.push(variable),
            Some(&Symbol::Variable(id)) if self.module.variables[id].space == variable.space => {
                let known = &mut self.module.variables[id];
                match (known.linkage, variable.linkage) {
                    (_, Linkage::Extern) => return Ok(()),
                    (Linkage::Extern, _) => *known = variable,
                    (Linkage::Common, Linkage::Common) if known.pos.0 < self.base => {
                        (known.size, known.align) =
                            (known.size.max(variable.size), known.align.max(variable.align));
                    }
                    (_, Linkage::Weak | Linkage::Common) if known.pos.0 < self.base => return Ok(()),
                    (Linkage::Weak | Linkage::Common, _) if known.pos.0 < self.base => *known = variable,
                    _ => {
                        return Err(Problem::error(
                            declaration.name,
                            format!("Duplicate definition of variable '{name}'"),
                        ));
                    }
                }
                id
            }
            Some(_) => {
                return Err(Problem::error(
                    declaration.name,
                    format!("Duplicate definition of symbol '{name}'"),
                ));
            }
        };
        self.symbols.insert(name, Symbol::Variable(id));
        self.initialise(id, declaration, tree, &|translator, span| translator.find_symbol(span))
    }

    /// A global, constant or shared variable, as yet without its initial data.
    pub fn variable(
        &self,
        name: &str,
        declaration: &Declaration,
        owner: Option<FunctionId>,
    ) -> Checked<Variable> {
        let (qualifiers, linkage) = (&declaration.qualifiers, self.linkage(declaration.qualifiers.linkage));
        let space_name = qualifiers.space.text(self.text);
        let Some(space) = space_named(space_name).filter(|&space| space != Space::Local) else {
            return Err(Problem::error(
                qualifiers.space,
                format!("A {space_name} variable must be declared inside a function"),
            ));
        };
        let shape = self.shape(declaration)?;
        let rule = match (space, shape.opaque) {
            _ if shape.ty == Type::Pred => Some("must be declared with .reg"),
            _ if space_name == ".tex" && self.dialect.isa >= 15 => {
                Some("must be declared with .global .texref")
            }
            (Space::Global, _) => None,
            (_, Some(_)) => Some("must be declared with .global"),
            _ => (linkage == Linkage::Common).then_some("is .common, and so must be declared with .global"),
        };
        if let Some(rule) = rule {
            return Err(Problem::error(declaration.name, format!("Variable '{name}' {rule}")));
        }
        let size = shape.bytes().unwrap_or(0);
        if space != Space::Global {
            Shape::small_size(size, declaration.name, self.text)?;
        }
        Ok(Variable {
            name: name.into(),
            pos: self.pos(declaration.name),
            space,
            linkage,
            size,
            align: shape.align,
            owner,
            managed: qualifiers.managed.is_some(),
            opaque: shape.opaque,
            init: None,
            addresses: Vec::new(),
        })
    }
}

pub(super) fn space_named(directive: &str) -> Option<Space> {
    match directive {
        ".global" | ".tex" => Some(Space::Global),
        ".shared" => Some(Space::Shared),
        ".const" => Some(Space::Const),
        ".local" => Some(Space::Local),
        _ => None,
    }
}
