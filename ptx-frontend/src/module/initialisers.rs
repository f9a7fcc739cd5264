//! The initial data of variables.

use super::{Shape, Translator};
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::Type;
use crate::limits;
use crate::syntax::constant::Constant;
use crate::syntax::tree::{Declaration, Initialiser, Tree};
use ir::{AddressInit, Linkage, Space, Symbol, VariableId};

/// What the initialiser of a texture, a sampler or a surface may set.
const FIELDS: &str = "width height depth channel_data_type channel_order normalized_coords filter_mode addr_mode_0 \
    addr_mode_1 addr_mode_2 array_size num_mipmap_levels num_samples memory_layout force_unnormalized_coords";

impl Translator<'_> {
    /// Lays out the initialiser, which also settles the size of an array that has none.
    pub fn initialise(
        &mut self,
        id: VariableId,
        declaration: &Declaration,
        tree: &Tree,
        find: &dyn Fn(&Self, Span) -> Checked<Symbol>,
    ) -> Checked {
        let (shape, span) = (Shape::of(declaration, self.text)?, declaration.name);
        self.shapes.insert(id, shape);
        let (variable, parts) = (&self.module.variables[id], declaration.initialiser.of(&tree.initialisers));
        let name = &variable.name;
        let is_empty = parts.iter().all(|part| matches!(part, Initialiser::Open(_) | Initialiser::Close));
        if is_empty && shape.scalars.is_none() && variable.linkage != Linkage::Extern {
            return Err(Problem::error(span, format!("Array '{name}' has no size"))
                .hint("give a size or an initialiser; dynamic shared memory is declared `.extern`"));
        } else if parts.is_empty() || shape.opaque.is_some() {
            return parts.iter().try_for_each(|&part| self.check_field(part));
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
                    layout.close(span)?;
                    continue;
                }
                Initialiser::Constant(value, span) => (initial_bits(value, shape.ty, span)?, span),
                Initialiser::Field(span) => return Err(mismatch(span, shape.ty)),
                Initialiser::Address { name, offset, generic, mask } => {
                    if !matches!(
                        (shape.ty, mask),
                        (Type::Unsigned(32 | 64), _) | (Type::Unsigned(8), Some(_))
                    ) {
                        return Err(mismatch(name, shape.ty)
                            .hint("an address is a .u64 or a .u32, or with a mask a .u8"));
                    }
                    let stored = mask.map_or(0..width as u8, |byte| byte..byte + 1);
                    let symbol = find(self, name)?;
                    if matches!(symbol, Symbol::Function(_)) && (generic || offset != 0) {
                        return Err(Problem::error(name, "Invalid initial value expression")
                            .hint("the name of a function stands alone"));
                    }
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

    /// The host sets these properties. ptxas checks their names, and records nothing of them.
    fn check_field(&self, part: Initialiser) -> Checked {
        match part {
            Initialiser::Open(_) | Initialiser::Close => Ok(()),
            Initialiser::Field(name) if FIELDS.split(' ').any(|field| field == name.text(self.text)) => {
                Ok(())
            }
            Initialiser::Field(span)
            | Initialiser::Constant(_, span)
            | Initialiser::Address { name: span, .. } => {
                let text = span.text(self.text);
                Err(Problem::error(span, format!("Unrecognized field name '{text}'")).suggest(
                    "",
                    text,
                    FIELDS.split(' '),
                ))
            }
        }
    }
}

fn mismatch(span: Span, ty: Type) -> Problem {
    Problem::error(span, format!("Initial value does not match the type .{}", ty.name()))
}

fn initial_bits(value: Constant, ty: Type, span: Span) -> Checked<i128> {
    match (ty, value) {
        (Type::F32 | Type::B32 | Type::F64 | Type::B64, Constant::Single(bits)) => Ok(bits.into()),
        (Type::F32 | Type::B32, Constant::Double(value)) => Ok((value as f32).to_bits().into()),
        (Type::F64 | Type::B64, Constant::Double(value)) => Ok(value.to_bits().into()),
        (Type::Bits(_) | Type::Signed(_) | Type::Unsigned(_), Constant::Signed(value)) => Ok(value.into()),
        (Type::Bits(_) | Type::Signed(_) | Type::Unsigned(_), Constant::Unsigned(value)) => Ok(value.into()),
        _ => Err(mismatch(span, ty)),
    }
}

/// Checks the braces of an initialiser against the dimensions, counting in scalars.
struct Layout {
    /// The scalars that a list at each depth covers.
    covers: Vec<u64>,
    /// Where each open list ends.
    ends: Vec<u64>,
    next: u64,
    /// The elements of a vector, which are all given.
    lanes: u64,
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
        Layout { covers, ends: Vec::new(), next: 0, lanes: shape.lanes.into() }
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

    fn close(&mut self, span: Span) -> Checked {
        if !self.next.is_multiple_of(self.lanes) {
            return Err(Problem::error(span, "Incorrect number of elements in vector initializer"));
        }
        self.next = self.ends.pop().filter(|&end| end != u64::MAX).unwrap_or(self.next);
        Ok(())
    }

    fn place(&mut self, span: Span) -> Checked {
        if self.ends.len() < self.covers.len() {
            return Err(Problem::error(span, "Initialiser is not nested deeply enough")
                .hint("each dimension, and a vector, has its own braces"));
        } else if self.ends.last().is_some_and(|&end| self.next >= end) {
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
