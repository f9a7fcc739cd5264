//! The instructions that keep their PTX name in `ir`, lowered by the description of their operands.
//!
//! A description has one entry for each operand:
//!
//! | Entry | Operand |
//! |---|---|
//! | `u32`, `pred`, ... | a value of that type; `T` is the instruction's last type |
//! | `V` | a vector of the instruction's first type |
//! | `#`, `#4,8`, `#0..7` | an integer constant: any, or one of these |
//! | `u32#1..9` | a register of that type, or one of these constants |
//! | `S` | the size of a bulk copy |
//! | `*` | a value or a vector, typed by its registers |
//! | `O` | the vector of a texel's offsets; if a depth stands in its place, an empty group goes first |
//! | `A` to `D`, `F`, `X` | a matrix fragment; `W` is `A` or a 64-bit descriptor |
//! | `[0]`, `[1]` | an address in the first or second state space that is named, else a generic one |
//! | `[,]` | a handle and coordinates, each a group of its own |
//! | `=x`, `=x\|y`, `+x` | written; written as a pair, the second optional; read and written |
//! | `?x`, `word?x` | optional; present exactly when the modifier `word` is |

use super::emit::{Output, Outputs};
use super::fragments::fragment;
use super::names::Binding;
use super::operands::Width;
use super::{Lowerer, Values};
use crate::diagnostic::{Checked, Problem};
use crate::isa::{Form, Type};
use crate::syntax::constant::Constant;
use crate::syntax::tree::{Operand, OperandKind};
use ir::{Effects, Intrinsic, Op, Space, Symbol};
use smallvec::SmallVec;

#[derive(Default)]
struct Collected {
    result_groups: Vec<u8>,
    arg_groups: Vec<u8>,
    outputs: Outputs,
    args: Values,
}

impl Collected {
    fn add_group(&mut self, values: &[ir::Value]) {
        self.arg_groups.push(values.len() as u8);
        self.args.extend_from_slice(values);
    }
}

/// A narrow element of a surface may have a wider register.
fn width_of(form: &Form, ty: Type) -> Width {
    if ty.bits() < 32 && matches!(form.opcode(), "suld" | "sust") { Width::AtLeast } else { Width::Exact }
}

impl Lowerer<'_, '_> {
    pub(super) fn intrinsic(
        &mut self,
        description: &str,
        mut effects: Effects,
        form: &Form,
        operands: &[Operand],
    ) -> Checked {
        let entries = description.split_ascii_whitespace().filter_map(|entry| match entry.split_once('?') {
            Some(("", entry)) => Some((entry, true)),
            Some((modifier, entry)) => form.has(modifier).then_some((entry, false)),
            None => Some((entry, false)),
        });
        let entries: SmallVec<[(&str, bool); 10]> = entries.collect();
        let least = entries.iter().filter(|(_, optional)| !optional).count();
        if !(least..=entries.len()).contains(&operands.len()) {
            return Err(self.wrong_count(least, entries.len(), operands.len()));
        }
        let mut spare = operands.len() - least;
        let present = entries.iter().filter(|(_, optional)| {
            !optional || spare.checked_sub(1).inspect(|&left| spare = left).is_some()
        });
        let mut collected = Collected::default();
        for (&(entry, _), operand) in present.zip(operands) {
            if let Some(entry) = entry.strip_prefix('+') {
                self.collect_source(entry, form, operand, &mut collected)?;
            }
            let Some(entry) = entry.strip_prefix(['=', '+']) else {
                self.collect_source(entry, form, operand, &mut collected)?;
                continue;
            };
            let (first, second) =
                if entry.contains('|') { self.split_pair(operand) } else { (operand, None) };
            for (entry, operand) in entry.split('|').zip([first].into_iter().chain(second)) {
                self.collect_destination(entry, form, operand, &mut collected)?;
            }
        }
        self.check_combination(form, operands, &collected.arg_groups)?;
        if let ("wmma", Some(space)) = (form.opcode(), form.spaces.first()) {
            effects &= !(Effects::READS | Effects::WRITES) | space.reads() | space.writes();
        }
        let Collected { result_groups, arg_groups, outputs, args } = collected;
        let intrinsic = self.decode_intrinsic(form, result_groups, arg_groups)?;
        if form.is_fetch_by_gradients()
            && args.iter().skip(1).all(|&arg| self.type_of(arg) == ir::Type::B32)
            && let Some(name) = self.driver_fetch(form, &intrinsic)
        {
            self.call_driver_fetch(name, &outputs, &args);
            return Ok(());
        }
        let op = self.intrinsic_op(intrinsic, effects);
        self.emit_into(op, &outputs, &args);
        Ok(())
    }

    /// `done|reported, report, [barrier], ...`. Nothing on these targets makes a report.
    pub(super) fn reporting_wait(&mut self, description: &str, form: &Form, operands: &[Operand]) -> Checked {
        let mut operands = operands.to_vec();
        let (mut reported, mut report) = (None, None);
        if let Some((&done, Some(&second))) = operands.first().map(|first| self.split_pair(first)) {
            (operands[0], reported) = (done, Some(second));
            if operands.get(1).is_some_and(|next| matches!(next.kind, OperandKind::Name)) {
                report = Some(operands.remove(1));
            }
        }
        self.intrinsic(description, Effects::FENCE, form, &operands)?;
        for (operand, ty) in [(reported, Type::Pred), (report, Type::Bits(8))] {
            let zero = self.constant(ty.held_as(), 0);
            operand.map_or(Ok(()), |operand| self.write(&operand, ty, zero))?;
        }
        Ok(())
    }

    pub(super) fn decode_intrinsic(
        &self,
        form: &Form,
        result_groups: Vec<u8>,
        arg_groups: Vec<u8>,
    ) -> Checked<Intrinsic> {
        Intrinsic::decode(form.words.join("."), result_groups, arg_groups).ok_or_else(|| {
            Problem::error(self.mnemonic, format!("Instruction '{}' is not supported", form.words.join(".")))
        })
    }

    pub(super) fn intrinsic_op(&mut self, intrinsic: Intrinsic, effects: Effects) -> Op {
        let entry = self.intrinsics.entry(intrinsic);
        Op::Intrinsic(*entry.or_insert_with_key(|new| self.function.intrinsics.push(new.clone())), effects)
    }

    /// The number of values that an entry stands for, and their type.
    fn extent(&mut self, entry: &str, form: &Form, operand: &Operand) -> Checked<(u32, Type)> {
        let is_vector = matches!(operand.kind, OperandKind::Vector(_));
        Ok(match entry {
            "T" => (1, form.last_type()),
            "V" => (form.lanes, form.ty()),
            _ if entry.starts_with('#') => {
                self.check_constant(&entry[1..], operand).map(|()| (1, Type::B32))?
            }
            "S" => self.check_if_constant("0..1048560/16", operand).map(|()| (1, Type::U32))?,
            "W" if is_vector => fragment(form, 'A'),
            "W" => (1, Type::B64),
            "A" | "B" | "C" | "D" | "F" | "X" => fragment(form, entry.as_bytes()[0].into()),
            "*" | "O" => {
                let (count, ty) = self.extent_as_written(operand)?;
                let is_free = form.opcode() == "private"
                    || (form.opcode() == "cp" && !form.has("bulk") && ty == Type::Pred);
                let is_offsets = form.has("im2col") && ty != Type::B32;
                (
                    count,
                    if is_free {
                        ty
                    } else if is_offsets {
                        Type::Bits(16)
                    } else {
                        Type::B32
                    },
                )
            }
            _ => {
                let (name, allowed) = entry.split_once('#').unwrap_or((entry, ""));
                if !allowed.is_empty() {
                    self.check_if_constant(allowed, operand)?;
                }
                (1, Type::named(name).unwrap_or(Type::B32))
            }
        })
    }

    fn extent_as_written(&mut self, operand: &Operand) -> Checked<(u32, Type)> {
        if let Some(vector) = self.vector_register(operand) {
            return Ok((vector.lanes.into(), Type::Bits(vector.ty.bits() as u8)));
        }
        let (elements, mut ty) = (self.elements(operand), Type::B32);
        if elements.len() > 8 {
            return Err(self.mismatch(operand.span, "the vector is too long"));
        }
        for element in elements {
            match element.kind {
                OperandKind::Not(_) => ty = Type::Pred,
                OperandKind::Name => match self.lookup(element.span)? {
                    Binding::Register(variable) if variable.ty == Type::Pred => ty = Type::Pred,
                    Binding::Register(variable) => ty = Type::Bits(variable.ty.bits().min(64) as u8),
                    _ => {}
                },
                _ => {}
            }
        }
        Ok((elements.len() as u32, ty))
    }

    fn collect_destination(
        &mut self,
        entry: &str,
        form: &Form,
        operand: &Operand,
        collected: &mut Collected,
    ) -> Checked {
        // Selection expects every other result, wanted or not.
        let is_optional =
            matches!((form.opcode(), entry), ("mbarrier", "b64") | ("elect", _) | ("tex" | "tld4", "pred"));
        if is_optional && operand.span.text(self.text) == "_" {
            collected.result_groups.push(0);
            return Ok(());
        }
        let (count, ty) = self.extent(entry, form, operand)?;
        for destination in self.destinations(operand, ty, count, width_of(form, ty))? {
            let register = destination
                .filter(|variable| variable.ty.held_as() == ty.held_as())
                .map(|variable| variable.first);
            if destination.is_some() && register.is_none() {
                return Err(self.mismatch(operand.span, "the register is too wide"));
            }
            collected.outputs.push(Output { ty: ty.held_as(), register });
        }
        collected.result_groups.push(count as u8);
        Ok(())
    }

    fn collect_source(
        &mut self,
        entry: &str,
        form: &Form,
        operand: &Operand,
        collected: &mut Collected,
    ) -> Checked {
        let values = match entry {
            "[,]" => return self.collect_tuple(form, operand, collected),
            "[0]" | "[1]" => {
                let space = form.spaces.get(usize::from(entry == "[1]")).copied().unwrap_or(Space::Generic);
                let address = self.address(operand, space)?;
                Values::from_slice(&[self.address_value(address, space)])
            }
            _ => {
                let (count, ty) = self.extent(entry, form, operand)?;
                if entry == "O" && count == 1 && !matches!(operand.kind, OperandKind::Vector(_)) {
                    collected.add_group(&[]);
                }
                let elements = self.elements(operand);
                let is_decimal =
                    |element: &Operand| matches!(element.kind, OperandKind::Constant(Constant::Double(_)));
                if ty == Type::B32 && elements.len() == count as usize && elements.iter().any(is_decimal) {
                    let read = |element| self.read(element, if is_decimal(element) { Type::F32 } else { ty });
                    elements.iter().map(read).collect::<Checked<_>>()?
                } else {
                    self.read_vector(operand, ty, count, width_of(form, ty))?
                }
            }
        };
        collected.add_group(&values);
        Ok(())
    }

    /// `[handle]`, `[handle, {x, y}]` or `[texture, sampler, {x, y}]`.
    fn collect_tuple(&mut self, form: &Form, operand: &Operand, collected: &mut Collected) -> Checked {
        let is_query = matches!(form.opcode(), "txq" | "suq");
        let (handles, coordinates) = match operand.kind {
            OperandKind::Address(name, 0) if is_query => (&[super::operands::name_at(name)][..], None),
            OperandKind::Tuple(run) if !is_query && run.end - run.start <= 3 => {
                let parts = run.of(&self.tree.operands);
                (&parts[..parts.len() - 1], parts.last())
            }
            _ => {
                return Err(self.mismatch(
                    operand.span,
                    if is_query { "expected `[handle]`" } else { "expected `[handle, {coordinates}]`" },
                ));
            }
        };
        for handle in handles {
            let (name, offset) = if let OperandKind::Offset(name, offset) = handle.kind {
                (name, offset)
            } else {
                (handle.span, 0)
            };
            let value = match self.lookup(name)? {
                Binding::Symbol(Symbol::Variable(id))
                    if self.translator.module.variables[id].opaque.is_some() =>
                {
                    self.read(handle, Type::B64)?
                }
                _ => self
                    .named_address(name, offset, Space::Generic)
                    .map(|address| self.address_value(address, Space::Generic))?,
            };
            collected.add_group(&[value]);
        }
        let Some(coordinates) = coordinates else { return Ok(()) };
        self.collect_source("*", form, coordinates, collected)?;
        let needed = [
            ("1d", 1),
            ("2d", 2),
            ("3d", 3),
            ("4d", 4),
            ("5d", 5),
            ("a1d", 2),
            ("a2d", 3),
            ("cube", 3),
            ("acube", 4),
            ("2dms", 3),
            ("a2dms", 4),
        ];
        let (needed, written) =
            (form.pick(&needed).unwrap_or(1), collected.arg_groups.last().copied().unwrap_or(0));
        let is_tensor = form.opcode() == "cp";
        let is_word = collected.args.last().is_some_and(|&last| self.type_of(last) == ir::Type::B32);
        if written < needed || (is_tensor && written > needed) || !is_word {
            return Err(self.mismatch(coordinates.span, format!("expected {needed} coordinates of 32 bits")));
        }
        Ok(())
    }
}
