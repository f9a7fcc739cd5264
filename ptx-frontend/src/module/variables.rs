//! Variables in memory, and their initial data.

use super::Translator;
use super::functions::space_named;
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::Type;
use crate::limits;
use crate::syntax::constant::Constant;
use crate::syntax::tree::{Declaration, Initialiser, Tree};
use ir::{AddressInit, FunctionId, Linkage, Opaque, Space, Symbol, Variable, VariableId};

/// The checked type and extent of a declaration.
pub(crate) struct Shape {
    pub ty: Type,
    pub lanes: u32,
    pub align: u32,
    opaque: Option<Opaque>,
    /// The number of scalars; `None` when the first dimension is left open.
    scalars: Option<u64>,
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
        if lanes > 1 && (ty == Type::Pred || lanes * ty.bytes() > 32) {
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

impl Translator<'_> {
    pub(super) fn add_module_variable(&mut self, declaration: &Declaration, tree: &Tree) -> Checked {
        let name = declaration.name.text(self.text);
        let variable = self.variable(declaration, None)?;
        let id = match self.symbols.get(name) {
            None => self.module.variables.push(variable),
            Some(&Symbol::Variable(id)) if self.module.variables[id].space == variable.space => {
                let known = &mut self.module.variables[id];
                match (known.linkage, variable.linkage) {
                    (_, Linkage::Extern) => return Ok(()),
                    (Linkage::Extern, _) => *known = variable,
                    (Linkage::Common, Linkage::Common) => {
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
    pub fn variable(&self, declaration: &Declaration, owner: Option<FunctionId>) -> Checked<Variable> {
        let (qualifiers, name) = (&declaration.qualifiers, declaration.name.text(self.text));
        let space_name = qualifiers.space.text(self.text);
        let Some(space) = space_named(space_name).filter(|&space| space != Space::Local) else {
            return Err(Problem::error(
                qualifiers.space,
                format!("A {space_name} variable must be declared inside a function"),
            ));
        };
        let shape = Shape::of(declaration, self.text)?;
        if shape.ty == Type::Pred || declaration.count.is_some() {
            return Err(Problem::error(
                declaration.name,
                format!("Variable '{name}' must be declared with .reg"),
            ));
        }
        let size = shape.bytes().unwrap_or(0);
        if space != Space::Global {
            Shape::small_size(size, declaration.name, self.text)?;
        }
        Ok(Variable {
            name: name.into(),
            pos: self.pos(declaration.name),
            space,
            linkage: self.linkage(qualifiers.linkage),
            size,
            align: shape.align,
            owner,
            managed: qualifiers.managed,
            opaque: shape.opaque,
            init: None,
            addresses: Vec::new(),
        })
    }

    /// Lays out the initialiser, which also settles the size of an array that has none.
    pub fn initialise(
        &mut self,
        id: VariableId,
        declaration: &Declaration,
        tree: &Tree,
        find: &dyn Fn(&Self, Span) -> Checked<Symbol>,
    ) -> Checked {
        let (shape, span) = (Shape::of(declaration, self.text)?, declaration.name);
        self.element_bytes.insert(id, shape.element_bytes());
        let (variable, parts) = (&self.module.variables[id], declaration.initialiser.of(&tree.initialisers));
        let name = &variable.name;
        if parts.is_empty() && shape.scalars.is_none() && variable.linkage != Linkage::Extern {
            return Err(Problem::error(span, format!("Array '{name}' has no size"))
                .hint("give a size or an initialiser; dynamic shared memory is declared `.extern`"));
        } else if parts.is_empty() || shape.opaque.is_some() {
            return Ok(());
        } else if variable.space == Space::Shared || variable.linkage == Linkage::Extern {
            return Err(Problem::error(span, format!("Variable '{name}' cannot have an initialiser"))
                .hint("only definitions in .global and .const can"));
        }
        let mut layout = Layout::new(declaration, &shape);
        let (mut bytes, mut addresses) = (Vec::new(), Vec::new());
        let width = shape.ty.bytes() as usize;
        for &part in parts {
            let (bits, span) = match part {
                Initialiser::Open(span) => {
                    layout.open(span)?;
                    continue;
                }
                Initialiser::Close => {
                    layout.close();
                    continue;
                }
                Initialiser::Constant(value, span) => (initial_bits(value, shape.ty, span)?, span),
                Initialiser::Address { name, offset, generic, mask } => {
                    if mask.is_none() && !matches!(width, 4 | 8) {
                        return Err(Problem::error(
                            name,
                            "An address needs a 32-bit or 64-bit variable, or a mask",
                        ));
                    }
                    let stored = mask.map_or(0..width as u8, |byte| byte..byte + 1);
                    let symbol = find(self, name)?;
                    addresses.push(AddressInit {
                        offset: bytes.len() as u64,
                        symbol,
                        addend: offset,
                        generic,
                        bytes: stored,
                    });
                    (0, name)
                }
            };
            // As in ptxas, a short row is not padded: the next value follows at once.
            layout.place(span)?;
            if bytes.len() as u64 >= limits::INITIALISED_BYTES {
                return Err(Problem::error(
                    span,
                    format!("More than {} GiB of initial data", limits::INITIALISED_BYTES >> 30),
                ));
            }
            bytes.extend_from_slice(&bits.to_le_bytes()[..width]);
        }
        let variable = &mut self.module.variables[id];
        variable.size = shape.bytes().unwrap_or(layout.extent() * width as u64);
        (variable.init, variable.addresses) = (Some(bytes), addresses);
        Ok(())
    }
}

fn initial_bits(value: Constant, ty: Type, span: Span) -> Checked<i128> {
    match (ty, value) {
        (Type::F32 | Type::B32 | Type::F64 | Type::B64, Constant::Single(bits)) => Ok(bits.into()),
        (Type::F32, _) | (Type::B32, Constant::Double(_)) => Ok((value.as_double() as f32).to_bits().into()),
        (Type::F64, _) | (Type::B64, Constant::Double(_)) => Ok(value.as_double().to_bits().into()),
        (Type::Bits(_) | Type::Signed(_) | Type::Unsigned(_), Constant::Signed(value)) => Ok(value.into()),
        (Type::Bits(_) | Type::Signed(_) | Type::Unsigned(_), Constant::Unsigned(value)) => Ok(value.into()),
        _ => Err(Problem::error(span, format!("Initial value does not match the type .{}", ty.name()))),
    }
}

/// Checks the braces of an initialiser against the dimensions, counting in scalars.
struct Layout {
    /// The scalars that a list at each depth covers.
    covers: Vec<u64>,
    /// Where each open list ends.
    ends: Vec<u64>,
    next: u64,
}

impl Layout {
    fn new(declaration: &Declaration, shape: &Shape) -> Layout {
        let vector = (shape.lanes > 1).then_some(Some(u64::from(shape.lanes)));
        let inner_first = declaration.dimensions.iter().copied().chain(vector).rev();
        let product = |total: &mut u64, size: Option<u64>| {
            *total = size.map_or(u64::MAX, |size| total.saturating_mul(size));
            Some(*total)
        };
        let mut covers: Vec<u64> = inner_first.scan(1, product).collect();
        covers.reverse();
        if covers.is_empty() {
            covers.push(1);
        }
        Layout { covers, ends: Vec::new(), next: 0 }
    }

    fn too_many(span: Span) -> Problem {
        Problem::error(span, "Initialiser has more elements than the variable")
    }

    fn open(&mut self, span: Span) -> Checked {
        let covered = self
            .covers
            .get(self.ends.len())
            .ok_or_else(|| Problem::error(span, "Initialiser is nested too deeply"))?;
        let end = self.next.saturating_add(*covered);
        if self.ends.last().is_some_and(|&outer| end > outer.min(1 << 48)) {
            return Err(Layout::too_many(span));
        }
        self.ends.push(end);
        Ok(())
    }

    fn close(&mut self) {
        self.next = self.ends.pop().filter(|&end| end != u64::MAX).unwrap_or(self.next);
    }

    fn place(&mut self, span: Span) -> Checked {
        if self.next >= *self.ends.last().unwrap_or(&self.covers[0]) {
            return Err(Layout::too_many(span));
        }
        self.next += 1;
        Ok(())
    }

    /// The scalars covered, in whole rows.
    fn extent(&self) -> u64 {
        self.next.next_multiple_of(self.covers.get(1).copied().unwrap_or(1).max(1))
    }
}
