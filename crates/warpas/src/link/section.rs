//! Makes one code section: a function followed, in a whole program, by its own copy of every callee.
//!
//! Needs finished code for all of them. Resolves each symbolic operand or leaves a relocation for it, lays
//! out bank 2, encodes, and has the result checked for hazards.

use cubin::stock::{pad, take_stock};
use cubin::{IndirectBranch, RelocationKind, Subroutine};
use ir::{FunctionId, Space, Symbol};
use rustc_hash::FxHashMap;
use sass::abi::JUMP_TABLE_BANK;
use sass::{Code, Inst, Kind, Op, Operand, Place, Reference, Role};

use super::WORD_BYTES;
use super::lines::Positions;
use crate::diagnostic::Problem;
use crate::layout::Layout;

/// What a relocation in code refers to, before the module's symbols are numbered.
#[derive(Clone, Copy)]
pub(super) enum Referent {
    Symbol(Symbol),
    /// The start of this section's bank 2.
    Tables,
    /// The distance that nvlink puts between a function pointer and the code that it stands for.
    PointerBias,
}

pub(super) struct PendingRelocation {
    pub offset: u32,
    pub kind: RelocationKind,
    pub referent: Referent,
    pub addend: i64,
}

pub(crate) struct Section {
    /// The section's owner, then the functions that were copied in.
    pub(super) members: Vec<FunctionId>,
    /// All but what needs the module's symbols.
    pub(super) function: cubin::Function,
    pub(super) relocations: Vec<PendingRelocation>,
    pub(super) positions: Positions,
}

/// A section whose operands are all numbers.
pub(crate) struct Resolved {
    pub insts: Vec<Inst>,
    pub target: sass::Target,
    relocatable: bool,
    section: Section,
}

struct Resolver<'module> {
    module: &'module ir::Module,
    layout: &'module Layout,
    owner: FunctionId,
    starts: FxHashMap<FunctionId, u32>,
    function: cubin::Function,
    relocations: Vec<PendingRelocation>,
    /// The offset of the last LEPC that was passed.
    last_anchor: u32,
    /// The offset of each literal in bank 2.
    literals: FxHashMap<u64, i32>,
}

/// The function whose instructions are being resolved.
struct Member<'code> {
    start: u32,
    references: &'code [Reference],
    jump_tables: &'code [Vec<u32>],
    /// Where each of those is in bank 2.
    table_offsets: Vec<u32>,
}

pub(crate) fn resolve(
    module: &ir::Module,
    layout: &Layout,
    (owner, mut code): (FunctionId, Code),
    callees: &[(FunctionId, &Code)],
    calls_by_pointer: bool,
) -> Result<Resolved, Problem> {
    let name = &module.functions[owner].name;
    let mut insts = std::mem::take(&mut code.insts);
    let own = insts.len();
    if layout.target.resets_convergence_barriers() && module.functions[owner].kind == ir::FunctionKind::Kernel
    {
        let pos = insts.first().map(|first| first.pos).unwrap_or_default();
        insts.splice(..0, super::prologue::reset_convergence_barriers(layout.target, pos));
    }
    let mut resolver = Resolver {
        module,
        layout,
        owner,
        starts: [(owner, 0)].into_iter().collect(),
        function: cubin::Function { name: name.clone(), ..cubin::Function::default() },
        relocations: Vec::new(),
        last_anchor: 0,
        literals: FxHashMap::default(),
    };
    let mut members = vec![(owner, &code, insts.len() - own..insts.len())];
    for &(callee, code) in callees {
        let (offset, size) = (insts.len() as u32 * WORD_BYTES, code.insts.len() as u32 * WORD_BYTES);
        members.push((callee, code, insts.len()..insts.len() + code.insts.len()));
        insts.extend_from_slice(&code.insts);
        resolver.starts.insert(callee, offset);
        let (name, binding) = (format!("${name}${}", module.functions[callee].name), cubin::Binding::Local);
        resolver.function.subroutines.push(Subroutine { name, binding, offset, size, frame_bytes: 0 });
    }
    if calls_by_pointer && !layout.relocatable {
        resolver.add_function_table();
    }
    for (_, code, range) in &members {
        let member = resolver.add_member(code, range.start as u32 * WORD_BYTES);
        resolver
            .resolve_member(&member, &mut insts[range.clone()])
            .map_err(|what| Problem::internal(Some(name), what))?;
    }
    let Resolver { mut function, mut relocations, .. } = resolver;
    if function.tables.bytes.len() as u64 > layout.bank_bytes() {
        return Err(Problem::error(format!(
            "Function '{name}' has too many branch targets, function pointers and f64 constants"
        )));
    }
    relocations.sort_by_key(|relocation| relocation.offset);
    take_stock(&insts, (layout.target, layout.relocatable), &mut function);
    pad(&mut insts, layout.target);
    let positions = Positions { runs: Vec::new(), code_bytes: insts.len() as u32 * WORD_BYTES };
    let members = members.into_iter().map(|(id, ..)| id).collect();
    Ok(Resolved {
        insts,
        target: layout.target,
        relocatable: layout.relocatable,
        section: Section { members, function, relocations, positions },
    })
}

impl Resolver<'_> {
    /// The table that function pointers are offsets into. A null pointer leads to an odd address, which faults.
    fn add_function_table(&mut self) {
        let table = &mut self.function.tables.bytes;
        table.resize((self.layout.function_pointers.len() + 1) * 8, 0);
        table.iter_mut().step_by(8).for_each(|low_byte| *low_byte = 1);
        for (function, &entry) in &self.layout.function_pointers {
            if let Some(&start) = self.starts.get(function) {
                table[entry as usize..][..4].copy_from_slice(&start.to_le_bytes());
            }
        }
        self.function.tables.align = 8;
    }

    fn add_member<'code>(&mut self, code: &'code Code, start: u32) -> Member<'code> {
        let bank = &mut self.function.tables.bytes;
        let mut table_offsets = Vec::with_capacity(code.jump_tables.len());
        for table in &code.jump_tables {
            table_offsets.push(bank.len() as u32);
            bank.extend(table.iter().flat_map(|target| (start + target).to_le_bytes()));
        }
        Member { start, references: &code.references, jump_tables: &code.jump_tables, table_offsets }
    }

    fn place_literal(&mut self, bits: u64) -> i32 {
        let tables = &mut self.function.tables;
        *self.literals.entry(bits).or_insert_with(|| {
            let offset = tables.bytes.len().next_multiple_of(8);
            tables.bytes.resize(offset, 0);
            tables.bytes.extend(bits.to_le_bytes());
            tables.align = 8;
            offset as i32
        })
    }

    fn resolve_member(&mut self, member: &Member, insts: &mut [Inst]) -> Result<(), String> {
        let mut last_table = None;
        for index in 0..insts.len() {
            let offset = member.start + index as u32 * WORD_BYTES;
            for position in 0..insts[index].src_count() {
                let kind = match insts[index].src(position).kind {
                    Kind::Code(target) if member.start != 0 => Kind::Code(member.start + target),
                    Kind::Const { bank: bank @ JUMP_TABLE_BANK, offset }
                        if insts[index].src(position).regs.is_empty() =>
                    {
                        let Some((bits, byte)) = Reference::literal_at(member.references, offset) else {
                            continue;
                        };
                        Kind::Const { bank, offset: self.place_literal(bits) + byte }
                    }
                    Kind::Reference(reference) => {
                        let reference = member.references[reference as usize];
                        if let Reference::JumpTable(table) = reference {
                            last_table = member.jump_tables.get(table as usize);
                        }
                        let value = self.value_of(reference, member, &insts[index..], offset)?;
                        let is_label = insts[index].op.info().srcs.get(position) == Some(&Role::L);
                        if is_label { Kind::Code(value) } else { Kind::Imm(value) }
                    }
                    _ => continue,
                };
                let operand = Operand { kind, ..insts[index].src(position).owned() };
                insts[index].set_src(position, operand.borrowed());
            }
            let inst = &insts[index];
            if inst.op == Op::LEPC {
                self.last_anchor = offset;
            } else if inst.op == Op::BRX {
                let targets =
                    last_table.ok_or("BRX has no jump table")?.iter().map(|target| member.start + target);
                self.function.indirect_branches.push(IndirectBranch { offset, targets: targets.collect() });
            } else if inst.op == Op::CALL && inst.src(1).reg().is_some() && self.has_unified_pointers() {
                self.relocate(offset, RelocationKind::INDIRECT_CALL, Referent::PointerBias, 0);
            }
        }
        Ok(())
    }

    /// In an sm_90 object a function pointer leads to a table that nvlink builds, not to the function.
    fn has_unified_pointers(&self) -> bool {
        self.layout.relocatable && self.layout.target.has_unified_function_pointers()
    }

    /// Leaves the operand to the linker, and gives the zero that stands in its place until then.
    fn relocate(&mut self, offset: u32, kind: RelocationKind, referent: Referent, addend: u32) -> u32 {
        self.relocations.push(PendingRelocation { offset, kind, referent, addend: addend.into() });
        0
    }

    /// The value of an operand of `following[0]`, which is at `offset`.
    fn value_of(
        &mut self,
        reference: Reference,
        member: &Member,
        following: &[Inst],
        offset: u32,
    ) -> Result<u32, String> {
        let after_call = || match following.iter().position(|inst| inst.op == Op::CALL) {
            Some(distance) => Ok(offset + (distance as u32 + 1) * WORD_BYTES),
            None => Err("a return address has no call after it"),
        };
        let own_section = Referent::Symbol(Symbol::Function(self.owner));
        let known = match reference {
            Reference::SectionStart => Some(0),
            Reference::ReturnOffset => Some(after_call()?),
            Reference::ReturnDistance => Some(after_call()? - self.last_anchor),
            Reference::ReturnAddressLow => {
                Some(self.relocate(offset, RelocationKind::IMMEDIATE_LOW, own_section, after_call()?))
            }
            Reference::ReturnAddressHigh => {
                Some(self.relocate(offset, RelocationKind::IMMEDIATE_HIGH, own_section, after_call()?))
            }
            _ if self.layout.relocatable => {
                let (kind, referent, addend) = self.relocation_for(reference, member, following[0].op);
                Some(self.relocate(offset, kind, referent, addend))
            }
            Reference::Entry(callee) => self.starts.get(&callee).copied(),
            Reference::JumpTable(table) => member.table_offsets.get(table as usize).copied(),
            Reference::AddressLow(Symbol::Function(function)) => {
                self.layout.function_pointers.get(&function).copied()
            }
            Reference::AddressHigh(Symbol::Function(_)) => Some(0),
            Reference::Offset(variable) => match self.layout.place(self.owner, Symbol::Variable(variable)) {
                Some(Place::Offset(offset)) => Some(offset),
                _ => None,
            },
            Reference::AddressLow(_) | Reference::AddressHigh(_) | Reference::Literal(_) => None,
        };
        known.ok_or_else(|| format!("{reference:?} has no place"))
    }

    /// The relocation that stands for a symbol or a jump table in an object.
    fn relocation_for(
        &self,
        reference: Reference,
        member: &Member,
        op: Op,
    ) -> (RelocationKind, Referent, u32) {
        let is_pointer = |symbol| matches!(symbol, Symbol::Function(_)) && self.has_unified_pointers();
        let is_kernel = |symbol| matches!(symbol, Symbol::Function(id) if self.module.functions[id].kind == ir::FunctionKind::Kernel);
        let (kind, symbol) = match reference {
            Reference::JumpTable(table) => {
                return (
                    RelocationKind::CONSTANT_OFFSET,
                    Referent::Tables,
                    member.table_offsets[table as usize],
                );
            }
            Reference::Entry(callee) if self.layout.target.has_wide_call_relocation() => {
                (RelocationKind::CALL_SM90, Symbol::Function(callee))
            }
            Reference::Entry(callee) => (RelocationKind::CALL, Symbol::Function(callee)),
            Reference::AddressLow(symbol) if is_kernel(symbol) => (RelocationKind::KERNEL_HANDLE_LOW, symbol),
            Reference::AddressHigh(symbol) if is_kernel(symbol) => {
                (RelocationKind::KERNEL_HANDLE_HIGH, symbol)
            }
            Reference::AddressLow(symbol) if is_pointer(symbol) => {
                (RelocationKind::FUNCTION_POINTER_LOW, symbol)
            }
            Reference::AddressHigh(symbol) if is_pointer(symbol) => {
                (RelocationKind::FUNCTION_POINTER_HIGH, symbol)
            }
            Reference::AddressLow(symbol) => (RelocationKind::IMMEDIATE_LOW, symbol),
            Reference::AddressHigh(symbol) => (RelocationKind::IMMEDIATE_HIGH, symbol),
            Reference::Offset(variable) => {
                let is_shared = self.module.variables[variable].space == Space::Shared;
                // nvlink counts shared offsets from the end of the reserved bytes.
                let addend = if is_shared { self.layout.target.reserved_shared_bytes() } else { 0 };
                let kind = match op {
                    _ if !is_shared => RelocationKind::CONSTANT_OFFSET,
                    Op::LDS | Op::STS | Op::ATOMS | Op::LDSM | Op::STSM => RelocationKind::ACCESS_OFFSET,
                    _ => RelocationKind::IMMEDIATE,
                };
                return (kind, Referent::Symbol(Symbol::Variable(variable)), addend);
            }
            _ => unreachable!("{reference:?} is resolved the same way in every mode"),
        };
        (kind, Referent::Symbol(symbol), 0)
    }
}

impl Resolved {
    pub fn name(&self) -> &str {
        &self.section.function.name
    }

    /// Asks the driver to lay out its own part of shared memory, where cooperative groups keep their scratch.
    pub fn declare_reserved_shared(&mut self) {
        let id = cubin::attribute_id::USES_RESERVED_SHARED;
        self.section
            .function
            .other_attributes
            .push(cubin::Attribute { id, value: cubin::AttributeValue::Flag });
    }

    /// Settles the register count that the cubin declares. Code that others may call, or that calls the
    /// driver, gets at least `fewest`.
    pub fn declare_registers(&mut self, fewest: u32, limit: u32) -> Result<(), Problem> {
        let function = &mut self.section.function;
        if !function.reconfigures_registers && function.registers > limit {
            let what = format!("it uses {} registers, and its limit is {limit}", function.registers);
            return Err(Problem::internal(Some(&function.name), what));
        }
        if function.reconfigures_registers {
            // The warps share what the launch reserved, and each specialised part may use more or less of it.
            function.registers = limit;
        } else if self.relocatable || !function.system_call_offsets.is_empty() {
            function.registers = function.registers.max(fewest);
        }
        Ok(())
    }

    pub fn encode(&mut self) -> Result<(), Problem> {
        let function = &mut self.section.function;
        function.code.bytes.reserve_exact(self.insts.len() * WORD_BYTES as usize);
        for (inst, offset) in self.insts.iter().zip((0..).step_by(WORD_BYTES as usize)) {
            let word = sass_encoders::encode(self.target, inst, offset).map_err(|error| {
                Problem::internal(Some(&function.name), format_args!("{error}")).at(inst.pos)
            })?;
            function.code.bytes.extend(word.to_le_bytes());
        }
        Ok(())
    }

    /// Fails rather than let code that the checker rejects reach a cubin.
    pub fn check_hazards(&mut self) -> Result<(), Problem> {
        let found = hazards::check(&hazards::Section::new(self.target, &self.insts, &self.section.function));
        let Some(first) = found.first() else { return Ok(()) };
        let print = |index: usize| {
            sass_encoders::print_with_control(self.target, &self.insts[index], index as u32 * WORD_BYTES)
        };
        Err(Problem::internal(Some(self.name()), first.describe(print)).at(self.insts[first.at].pos))
    }

    pub fn into_section(mut self, line_info: bool) -> Section {
        if line_info {
            let runs = &mut self.section.positions.runs;
            // What the compiler adds by itself has no position, and belongs to the run before it.
            let placed = (0..).step_by(WORD_BYTES as usize).zip(self.insts.iter().map(|inst| inst.pos));
            runs.extend(placed.filter(|&(_, pos)| pos != ir::Pos::default()));
            runs.dedup_by_key(|(_, pos)| *pos);
        }
        self.section
    }
}
