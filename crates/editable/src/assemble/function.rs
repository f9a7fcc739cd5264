//! Completes a function from its laid-out code: what refers to instructions, its resources, and the checks.

use cubin::{Function, IndirectBranch, Relocation, Symbol, attribute_id, stock};
use sass::{Inst, Op, Reg, Target};

use super::draft::{Addend, Draft};
use super::layout::Layout;
use super::{Checks, Message};
use crate::WORD_BYTES;
use crate::marks::{self, Mark};
use crate::vocabulary::checksum;

const MOST_REGISTERS: u32 = 255;

pub struct Job<'a> {
    pub target: Target,
    pub relocatable: bool,
    pub checks: Checks,
    /// The function's place in the module.
    pub index: usize,
    pub draft: &'a Draft<'a>,
    pub function: &'a mut Function,
    pub notes: &'a mut Vec<Message>,
}

impl Job<'_> {
    /// Says whether the code was edited, in more than its control fields.
    pub fn run(mut self) -> Result<bool, Vec<Message>> {
        let draft = self.draft;
        let mut layout = Layout::new(self.target, draft, self.notes)?;
        let is_edited = draft.checksum != Some(layout.checksum());
        self.complete(&mut layout, is_edited).map_err(|error| vec![error])?;
        self.check(&layout, is_edited).map(|()| is_edited)
    }

    fn complete(&mut self, layout: &mut Layout, is_edited: bool) -> Result<(), Message> {
        if is_edited {
            self.admit_edit(layout)?;
        }
        let mut marks = self.refer(layout)?;
        let mut told = Function::default();
        stock::take_stock(&layout.insts, (self.target, self.relocatable), &mut told);
        if is_edited {
            self.renew_attributes(&told, &mut marks);
        }
        self.function.other_attributes.splice(..0, marks::join(&marks));
        self.count_resources(layout, told, is_edited)?;
        self.write_code(layout, is_edited)
    }

    fn admit_edit(&mut self, layout: &mut Layout) -> Result<(), Message> {
        if self.draft.is_fixed {
            let problem = "this function is `.fixed`: it may hold addresses that would not follow an edit. \
                Make them labels, and remove the directive";
            return Err(Message::at(self.draft.line, problem));
        } else if self.draft.statements.is_empty() {
            return Err(Message::at(self.draft.line, "the function has no instructions"));
        } else if let Some(last) = layout.open_end() {
            return Err(Message::at(last.line, "control runs past the last instruction"));
        } else if let Some(stray) = layout.stray_anchor() {
            let problem = "a label must stand right before `LEPC`, for the distances from it";
            return Err(Message::at(stray.line, problem));
        }
        if self.checks == Checks::All { layout.drop_stale_reuse(self.notes) } else { Ok(()) }
    }

    /// Fills in all that names a place in the code, and gives the marks that still hold.
    fn refer(&mut self, layout: &Layout) -> Result<Vec<Mark>, Message> {
        let (function, mut marks) = (&mut *self.function, Vec::new());
        let address_of = |label, line| layout.address_of(label).map_err(|problem| Message::at(line, problem));
        for (position, statement) in self.draft.statements.iter().enumerate() {
            let (index, line) = (layout.index_of(position), statement.line);
            let offset = index as u32 * WORD_BYTES;
            for &(kind, symbol, addend) in &statement.relocations {
                let addend = match addend {
                    Addend::Number(number) => number,
                    Addend::Label(label) if symbol == Symbol::Function(self.index) => {
                        address_of(label, line)?.into()
                    }
                    Addend::Label(_) => {
                        return Err(Message::at(line, "a label counts from its own function"));
                    }
                };
                function.code.relocations.push(Relocation { offset: offset.into(), kind, symbol, addend });
            }
            if let Some(labels) = &statement.targets {
                let targets = labels.iter().map(|label| address_of(label, line)).collect::<Result<_, _>>()?;
                function.indirect_branches.push(IndirectBranch { offset, targets });
            }
            function.system_call_offsets.extend(statement.is_system_call.then_some(offset));
            for (mark, described) in &statement.marks {
                if described.is_none_or(|described| described == checksum([layout.words[index]]) as u32) {
                    marks.push(Mark { offset, ..mark.clone() });
                } else {
                    let note =
                        format!("the instruction has changed, so its mark `{}` is dropped", mark.list.name);
                    self.notes.push(Message::at(line, note));
                }
            }
        }
        for word in &self.draft.table_words {
            let address = address_of(word.label, word.line)?;
            function.tables.bytes[word.offset..][..4].copy_from_slice(&address.to_le_bytes());
        }
        Ok(marks)
    }

    fn renew_attributes(&mut self, told: &Function, marks: &mut Vec<Mark>) {
        let attributes = &mut self.function.other_attributes;
        for stale in attributes.extract_if(.., |attribute| marks::may_hold_offsets(attribute)) {
            let note =
                format!("attribute {:#x} may hold offsets of the old code, so it is dropped", stale.id);
            self.notes.push(Message::at(self.draft.line, note));
        }
        let (initialisations, others) = marks::split(&told.other_attributes, u32::MAX);
        let marked: Vec<u32> =
            marks.iter().filter(|mark| mark.is_mbarrier()).map(|mark| mark.offset).collect();
        let is_new = |mark: &Mark| marked.binary_search(&mark.offset).is_err();
        let new: Vec<Mark> = initialisations.into_iter().filter(is_new).collect();
        for attribute in others {
            let old = attributes.iter().position(|old| old.id == attribute.id);
            match old {
                Some(_) if attribute.id == attribute_id::MBARRIER_COUNT && new.is_empty() => {}
                Some(old) => attributes[old] = attribute,
                None => attributes.push(attribute),
            }
        }
        marks.extend(new);
        marks.sort_by_key(|mark| mark.offset);
    }

    /// After an edit, the text's figures are only the least.
    fn count_resources(&mut self, layout: &Layout, told: Function, is_edited: bool) -> Result<(), Message> {
        let (function, draft) = (&mut *self.function, self.draft);
        function.exit_offsets = told.exit_offsets;
        function.registers = draft.registers.unwrap_or(told.registers);
        function.barriers = draft.barriers.unwrap_or(told.barriers);
        if !is_edited {
            return Ok(());
        }
        function.barriers = function.barriers.max(told.barriers);
        function.has_return_stack |= told.has_return_stack;
        function.reads_block_z |= told.reads_block_z;
        function.reconfigures_registers |= told.reconfigures_registers;
        // With `USETMAXREG` the count is the launch's share, which some warps exceed.
        if !function.reconfigures_registers {
            function.registers = function.registers.max(told.registers);
        }
        let line_of = |is_guilty: &dyn Fn(&Inst) -> bool| {
            Some(layout.statement_of(layout.insts.iter().position(is_guilty)?)?.line)
        };
        let limit = function.register_limit.map_or(MOST_REGISTERS, |limit| MOST_REGISTERS.min(limit.into()));
        if function.registers > limit {
            let hidden = sass::occupancy::HIDDEN_REGISTERS;
            let is_above = |reg: &Reg| {
                reg.file() == sass::File::General && !reg.is_constant() && reg.number() + hidden >= limit
            };
            let line =
                line_of(&|inst| inst.defs().iter().chain(inst.uses()).any(is_above)).unwrap_or(draft.line);
            let problem = format!(
                "the function needs {} registers with the {hidden} that the hardware takes, and its limit is {limit}",
                function.registers
            );
            return Err(Message::at(line, problem));
        }
        let frame = function.subroutines.iter().map(|it| it.frame_bytes).fold(function.frame_bytes, u32::max);
        let room = if function.is_kernel && !self.relocatable { function.stack_bytes } else { frame };
        match line_of(&|inst| stack_taken(inst).is_some_and(|bytes| bytes > room)) {
            Some(line) => Err(Message::at(line, "this takes more stack than `.frame` and `.stack` declare")),
            None => Ok(()),
        }
    }

    fn write_code(&mut self, layout: &mut Layout, is_edited: bool) -> Result<(), Message> {
        let (function, length) = (&mut *self.function, layout.insts.len());
        stock::pad(&mut layout.insts, self.target);
        if let Some(padding) = self.draft.padding.filter(|_| !is_edited) {
            let nop = layout.insts[length + 1].clone();
            layout.insts.resize(length + padding, nop);
        }
        for (index, inst) in layout.insts.iter().enumerate().skip(length) {
            let word = sass_encoders::encode(self.target, inst, index as u32 * WORD_BYTES);
            layout.words.push(word.map_err(|error| Message::at(self.draft.line, error.to_string()))?);
        }
        function.code.bytes = layout.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let starts: Vec<u32> = self.draft.subroutines.iter().map(|it| layout.start_of(it.0)).collect();
        let parts = function.subroutines.iter_mut().zip(&self.draft.subroutines);
        for ((subroutine, &(_, size)), &offset) in parts.zip(&starts) {
            let end = starts.get(starts.partition_point(|&start| start <= offset));
            let measured = end.copied().unwrap_or(length as u32 * WORD_BYTES) - offset;
            (subroutine.offset, subroutine.size) = (offset, size.filter(|_| !is_edited).unwrap_or(measured));
        }
        Ok(())
    }

    fn check(&mut self, layout: &Layout, is_edited: bool) -> Result<(), Vec<Message>> {
        if self.checks == Checks::None {
            return Ok(());
        }
        let mut problems = Vec::new();
        if let Some(raw) = self.draft.statements.iter().find(|statement| statement.raw.is_some()) {
            let problem = Message::at(raw.line, "a function with a raw word cannot be checked for hazards");
            if is_edited { &mut problems } else { &mut *self.notes }.push(problem);
        } else {
            let line = |index| layout.statement_of(index).map(|statement| statement.line);
            let hazards = hazards::check(&hazards::Section::new(self.target, &layout.insts, self.function));
            problems.extend(hazards.into_iter().map(|hazard| {
                let last = self.draft.statements.last().map_or(self.draft.line, |last| last.line);
                let message = Message::at(line(hazard.at).unwrap_or(last), hazard.fault.to_string());
                Message { earlier: hazard.earlier.and_then(line), ..message }
            }));
        }
        if self.checks == Checks::All && !problems.is_empty() {
            return Err(problems);
        }
        self.notes.append(&mut problems);
        Ok(())
    }
}

/// The bytes by which the instruction lowers the stack pointer.
fn stack_taken(inst: &Inst) -> Option<u32> {
    let moves_stack = matches!(inst.op, Op::IADD3 | Op::VIADD)
        && inst.dst(0).reg() == Some(Reg::SP)
        && inst.uses().contains(&Reg::SP);
    let step = inst.srcs().find_map(|source| source.imm()).filter(|_| moves_stack)? as i32;
    (step < 0).then_some(step.unsigned_abs())
}
