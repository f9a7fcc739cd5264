//! What the names in a function's body stand for.

use super::Lowerer;
use super::ssa::Register;
use crate::diagnostic::{Checked, Problem, Span};
use crate::isa::{Type, special};
use crate::syntax::tree::Run;
use ir::{FunctionId, SlotId, Special, Symbol};
use rustc_hash::FxHashMap;

/// A `.reg` variable. A vector has a register for each lane, and a `.b128` has two.
#[derive(Clone, Copy, Debug)]
pub(super) struct Variable {
    pub first: Register,
    pub ty: Type,
    pub lanes: u8,
}

impl Variable {
    pub fn lane(self, index: u32) -> Variable {
        Variable { first: self.first.plus(index), ty: self.ty, lanes: 1 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Binding {
    Register(Variable),
    Special(Special),
    /// The unused fourth axis of a special register.
    Zero,
    Symbol(Symbol),
    /// A local variable, or a parameter whose address is taken.
    Slot {
        slot: SlotId,
        element_bytes: u32,
    },
    /// A parameter of unstated size, which stays in the caller's frame.
    OpenParameter {
        address: ir::Value,
        element_bytes: u32,
    },
    KernelParameter {
        offset: u32,
        element_bytes: u32,
    },
    /// A `.param` variable that lives in registers, by [`ir::Param::value_types`].
    Parameter {
        first: Register,
        size: u32,
        /// The base-2 logarithm.
        align: u8,
        is_array: bool,
        role: Role,
    },
    BranchTargets(Run),
    /// One function of a `.calltargets` list, which all have the same signature.
    CallTargets(FunctionId),
    /// An index into the tree's signatures.
    Prototype(u32),
}

/// What a `.param` variable is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Input,
    Result,
    /// Declared in the body, for a call.
    Argument,
}

type AtDepth<T> = (T, u32);

/// A map whose entries end with the scope that they were made in.
pub(super) struct Scoped<'src, T> {
    entries: FxHashMap<&'src str, AtDepth<T>>,
    /// For each entry of an inner scope: its depth, its name, and what it hides.
    hidden: Vec<(u32, &'src str, Option<AtDepth<T>>)>,
}

impl<T> Default for Scoped<'_, T> {
    fn default() -> Self {
        Scoped { entries: FxHashMap::default(), hidden: Vec::new() }
    }
}

impl<'src, T: Copy> Scoped<'src, T> {
    /// The entry, and the depth of its scope.
    #[inline]
    pub fn get(&self, name: &str) -> Option<(T, u32)> {
        self.entries.get(name).copied()
    }

    /// False if this scope has the name already.
    pub fn insert(&mut self, name: &'src str, entry: T, depth: u32) -> bool {
        let earlier = self.entries.insert(name, (entry, depth));
        if depth > 0 {
            self.hidden.push((depth, name, earlier));
        }
        earlier.is_none_or(|(_, earlier_depth)| earlier_depth != depth)
    }

    pub fn leave(&mut self, depth: u32) {
        while let Some((_, name, earlier)) = self.hidden.pop_if(|entry| entry.0 == depth) {
            match earlier {
                Some(earlier) => self.entries.insert(name, earlier),
                None => self.entries.remove(name),
            };
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'src str> {
        self.entries.keys().copied()
    }
}

/// `name<N>`.
#[derive(Clone, Copy)]
pub(super) struct Range {
    count: u32,
    members: Members,
}

#[derive(Clone, Copy)]
enum Members {
    /// Numbered from `first` among those of all ranges. Each gets its registers when it is first used.
    Registers { first: u64, ty: Type, lanes: u8 },
    /// From this place in [`Names::in_memory`].
    InMemory(usize),
}

#[derive(Default)]
pub(super) struct Names<'src> {
    pub depth: u32,
    pub single: Scoped<'src, Binding>,
    ranges: Scoped<'src, Range>,
    pub has_vector_range: bool,
    member_count: u64,
    in_memory: Vec<Binding>,
    /// The registers of the members that have been used. The table grows only as far as `dense_limit`.
    dense: Vec<Option<Register>>,
    sparse: FxHashMap<u64, Option<Register>>,
    dense_limit: u64,
}

impl<'src> Names<'src> {
    pub fn new(operand_count: usize) -> Self {
        Names { dense_limit: 4096 + 8 * operand_count as u64, ..Names::default() }
    }

    pub fn leave_scope(&mut self) {
        self.single.leave(self.depth);
        self.ranges.leave(self.depth);
        self.depth -= 1;
    }

    pub fn add_range(&mut self, prefix: &'src str, count: u32, ty: Type, lanes: u8) -> bool {
        let range = Range { count, members: Members::Registers { first: self.member_count, ty, lanes } };
        self.member_count += u64::from(count);
        self.has_vector_range |= lanes > 1;
        self.ranges.insert(prefix, range, self.depth)
    }

    pub fn add_range_in_memory(&mut self, prefix: &'src str, members: &[Binding]) -> bool {
        let range = Range { count: members.len() as u32, members: Members::InMemory(self.in_memory.len()) };
        self.in_memory.extend_from_slice(members);
        self.ranges.insert(prefix, range, self.depth)
    }

    /// The range that `name` has the form of, the depth of its scope, and the number in the name.
    #[inline(always)]
    fn range_of(&self, name: &str) -> Option<(Range, u32, u32)> {
        let digits = name.bytes().rev().take_while(u8::is_ascii_digit).take(10).count();
        // The prefix may itself end in a digit.
        (name.len() - digits..name.len()).find_map(|split| {
            let (range, depth) = self.ranges.get(&name[..split])?;
            Some((range, depth, name[split..].parse().ok()?))
        })
    }

    /// For a name beyond the range of its own scope, which may still belong to a range that this one hides.
    #[cold]
    fn hidden_range_of(&self, name: &str) -> Option<(Range, u32, u32)> {
        let prefix = name.trim_end_matches(|last: char| last.is_ascii_digit());
        let number = name[prefix.len()..].parse().ok()?;
        let hidden =
            self.ranges.hidden.iter().rev().filter(|entry| entry.1 == prefix).filter_map(|entry| entry.2);
        hidden.map(|(range, depth)| (range, depth, number)).find(|(range, ..)| number < range.count)
    }

    fn member(&mut self, number: u64) -> &mut Option<Register> {
        if number >= self.dense_limit {
            return self.sparse.entry(number).or_default();
        } else if number as usize >= self.dense.len() {
            self.dense.resize(number as usize + 64, None);
        }
        &mut self.dense[number as usize]
    }
}

impl<'src> Lowerer<'_, 'src> {
    pub(super) fn add_variable(&mut self, ty: Type, lanes: u8) -> Variable {
        let count = u32::from(lanes) * ty.bits().div_ceil(64);
        Variable { first: self.registers.add(ty.held_as(), count), ty, lanes }
    }

    /// Looks in the function's own scopes.
    #[inline(always)]
    fn find_local(&mut self, name: &str) -> Option<Binding> {
        let ranged = match self.names.range_of(name) {
            Some((range, _, number)) if number >= range.count => self.names.hidden_range_of(name),
            found => found,
        };
        let Some((range, depth, number)) = ranged else { return Some(self.names.single.get(name)?.0) };
        if depth < self.names.depth
            && let Some((inner, _)) = self.names.single.get(name).filter(|&(_, found_at)| found_at > depth)
        {
            return Some(inner);
        }
        let (member, ty, lanes) = match range.members {
            Members::Registers { first, ty, lanes } => (first + u64::from(number), ty, lanes),
            Members::InMemory(first) => return Some(self.names.in_memory[first + number as usize]),
        };
        let first = self.names.member(member).unwrap_or_else(|| {
            let first = self.add_variable(ty, lanes).first;
            *self.names.member(member).insert(first)
        });
        Some(Binding::Register(Variable { first, ty, lanes }))
    }

    #[inline]
    pub(super) fn lookup(&mut self, span: Span) -> Checked<Binding> {
        match self.find_local(span.text(self.text)) {
            Some(binding) => Ok(binding),
            None => self.lookup_elsewhere(span),
        }
    }

    fn lookup_elsewhere(&mut self, span: Span) -> Checked<Binding> {
        let written = span.text(self.text);
        if let Some(&symbol) = self.translator.symbols.get(written) {
            return Ok(Binding::Symbol(symbol));
        }
        // White space and comments may stand before a selector.
        let joined = written
            .contains(|letter: char| letter.is_whitespace() || letter == '/')
            .then(|| crate::syntax::words_of(written).collect::<Vec<_>>().join("."));
        let name = joined.as_deref().unwrap_or(written);
        if let Some((base, selector)) = name.split_once('.')
            && let Some(Binding::Register(vector)) = self.find_local(base)
        {
            let lane = ["xyzw", "rgba"]
                .iter()
                .find_map(|letters| letters.find(selector).filter(|_| selector.len() == 1));
            return match lane {
                Some(lane) if vector.lanes > 1 && lane < vector.lanes.into() => {
                    Ok(Binding::Register(vector.lane(lane as u32)))
                }
                _ => {
                    Err(Problem::error(span, format!("Illegal selector '.{selector}' on register '{base}'")))
                }
            };
        } else if let Some(special) = special::named(name) {
            self.check_target(special, span)?;
            return Ok(Binding::Special(special));
        } else if name.strip_suffix(".w").is_some_and(|base| special::axes(base).is_some()) {
            return Ok(Binding::Zero);
        } else if matches!(name, "%perctamemoryoffset" | "%perctamemorysize") {
            return Err(Problem::error(span, format!("Special register '{name}' is not supported")));
        }
        Err(self.unknown_name(span))
    }

    pub(super) fn check_target(&self, special: Special, span: Span) -> Checked {
        let (sm, isa) = special::since(special);
        self.translator.dialect.require(span.text(self.text), span, sm, isa)
    }

    #[cold]
    fn unknown_name(&self, span: Span) -> Problem {
        let name = span.text(self.text);
        let problem = Problem::error(span, format!("Unknown symbol '{name}'"));
        let prefix = name.trim_end_matches(|last: char| last.is_ascii_digit());
        if let Some((range, _, number)) = self.names.range_of(name) {
            let (count, needed) = (range.count, u64::from(number) + 1);
            return problem.hint(format!(
                "`{prefix}<{count}>` stops before `{prefix}{count}`: declare `{prefix}<{needed}>`"
            ));
        } else if special::axes(name).is_some() {
            return problem.hint(format!("name an axis, as in `{name}.x`"));
        }
        let members = self.names.ranges.names().map(|known| format!("{known}{}", &name[prefix.len()..]));
        let others = self
            .names
            .single
            .names()
            .map(|name| name as &str)
            .chain(self.translator.symbols.keys().map(|key| &**key))
            .map(String::from);
        let problem = problem.hint("a name is declared before its first use, a register with `.reg`");
        match prefix == name {
            true => problem.suggest("", name, others.chain(special::names())),
            false => problem.suggest("", name, members.filter(|member| member[1..] == *name)),
        }
    }

    pub(super) fn bind(&mut self, span: Span, binding: Binding) -> Checked {
        let name = span.text(self.text);
        let in_range = self
            .names
            .range_of(name)
            .is_some_and(|(range, depth, number)| depth == self.names.depth && number < range.count);
        let is_label = self.labels.is_in_scope(name, self.names.depth);
        if (self.names.single.insert(name, binding, self.names.depth) && !in_range && !is_label)
            || name == "_"
        {
            return Ok(());
        }
        Err(Problem::error(span, format!("Duplicate definition of variable '{name}'")))
    }
}
