//! Gives a function's statements their control fields and their addresses, and encodes them.

use rustc_hash::FxHashSet;
use sass::{Control, File, Flags, Inst, Kind, Mod, Op, Target};

use super::Message;
use super::draft::{Draft, Statement};
use super::words::Parsed;
use crate::WORD_BYTES;
use crate::vocabulary::*;

/// What a branch needs.
const JUMP_STALL: u8 = 5;

/// A function's code without its padding.
pub struct Layout<'a> {
    target: Target,
    draft: &'a Draft<'a>,
    /// A `NOP` stands for each raw word.
    pub insts: Vec<Inst>,
    pub words: Vec<u128>,
    /// For each statement and then for the end, the index of the first of the `NOP`s before it.
    starts: Vec<usize>,
    /// The labels that stand for an `LEPC` itself, and not for the `NOP`s before it.
    anchors: FxHashSet<&'a str>,
}

fn address(index: usize) -> u32 {
    index as u32 * WORD_BYTES
}

/// The mnemonic and the operands, each with the separator after it.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive([' ', '\t', ','])
}

fn bare(piece: &str) -> &str {
    piece.trim_end_matches([' ', '\t', ','])
}

fn falls_through(inst: &Inst) -> bool {
    let is_conditional = inst.guard().is_some()
        || inst.srcs().any(|source| source.file().is_some_and(File::is_predicate))
        || inst.has(Mod::DIV)
        || inst.has(Mod::CONV);
    is_conditional || !matches!(inst.op, Op::BRA | Op::BRX | Op::BRXU | Op::RET | Op::EXIT)
}

impl<'a> Layout<'a> {
    pub fn new(target: Target, draft: &'a Draft<'a>, notes: &mut Vec<Message>) -> Result<Self, Vec<Message>> {
        let starts = (0..=draft.statements.len()).collect();
        let mut layout =
            Self { target, draft, insts: vec![], words: vec![], starts, anchors: Default::default() };
        let (mut lines, mut errors) = (Vec::new(), Vec::new());
        for (index, statement) in draft.statements.iter().enumerate() {
            match layout.line(index, statement) {
                Ok(line) => lines.push(line),
                Err(problem) => errors.push(Message::at(statement.line, problem)),
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        layout.find_anchors(&lines);
        let groups = match draft.statements.iter().all(Statement::has_control) {
            true => lines.into_iter().map(|line| vec![line.inst]).collect(),
            false => match draft.statements.iter().find(|statement| statement.raw.is_some()) {
                Some(raw) => {
                    let problem = "control fields cannot be computed in a function with a raw word";
                    return Err(vec![Message::at(raw.line, problem)]);
                }
                None => sched::fill_controls(target, &lines),
            },
        };
        layout.place(groups, notes).map_err(|error| vec![error])?;
        Ok(layout)
    }

    /// The index of a statement's own instruction.
    pub fn index_of(&self, statement: usize) -> usize {
        self.starts[statement + 1] - 1
    }

    /// The statement that an instruction is, or was added for.
    pub fn statement_of(&self, index: usize) -> Option<&'a Statement<'a>> {
        self.draft.statements.get(self.starts.partition_point(|&start| start <= index).checked_sub(1)?)
    }

    pub fn start_of(&self, statement: usize) -> u32 {
        address(self.starts[statement])
    }

    /// Over the words that the text has, and not the jumps before them.
    pub fn checksum(&self) -> u64 {
        checksum(self.words[self.starts[0]..].iter().copied())
    }

    fn statement_at(&self, label: &str) -> Parsed<usize> {
        self.draft.labels.get(label).copied().ok_or_else(|| format!("this function has no label `{label}`"))
    }

    pub fn address_of(&self, label: &str) -> Parsed<u32> {
        match label {
            START => Ok(0),
            _ if self.anchors.contains(label) => Ok(address(self.index_of(self.statement_at(label)?))),
            _ => Ok(self.start_of(self.statement_at(label)?)),
        }
    }

    /// The value of an operand that is a label, or the difference of two.
    fn value_of(&self, operand: &str) -> Parsed<Option<i64>> {
        let (first, second) = operand.split_once('-').unwrap_or((operand, START));
        // The one operand that is spelt like a label.
        if !is_label(first) || operand == Mod::GSB0.name() {
            return Ok(None);
        }
        Ok(Some(i64::from(self.address_of(first)?) - i64::from(self.address_of(second)?)))
    }

    /// The instruction at the addresses as they are now.
    fn parse(&self, index: usize, statement: &Statement) -> Parsed<Inst> {
        if statement.raw.is_some() {
            return Ok(Inst::new(Op::NOP));
        }
        let here = address(self.index_of(index));
        // nvdisasm shows the base of an indirect branch as a distance.
        let is_indirect = pieces(statement.text).any(|piece| matches!(bare(piece), "BRX" | "BRXU"));
        let origin = if is_indirect { i64::from(here + WORD_BYTES) } else { 0 };
        let (mut text, mut has_label, mut has_mnemonic) = (String::new(), false, false);
        for piece in pieces(statement.text) {
            match if has_mnemonic { self.value_of(bare(piece))? } else { None }.map(|value| value - origin) {
                Some(value) => {
                    text += &format!("{}{:#x}, ", if value < 0 { "-" } else { "" }, value.abs());
                    has_label = true;
                }
                None => text += &piece.replace(',', ", "),
            }
            has_mnemonic |= piece.starts_with(char::is_alphabetic);
        }
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let inst = sass_encoders::parse(self.target, &text, here).map_err(|error| match error {
            sass_encoders::Error::Parse { reason, .. } => reason,
            other => other.to_string(),
        })?;
        match code_operand(&inst) {
            Some(0) if adds_register(&inst) && !is_indirect => Ok(inst),
            Some(_) if !has_label => {
                Err("a place in the code must be a label, so that it follows an edit".into())
            }
            _ => Ok(inst),
        }
    }

    /// Until the layout, a statement's address tells its index.
    fn line(&self, index: usize, statement: &Statement) -> Parsed<sched::Line> {
        let inst = self.parse(index, statement)?;
        let listed = statement.targets.iter().flatten().map(|label| self.statement_at(label));
        let mut targets = listed.collect::<Parsed<Vec<_>>>()?;
        match inst.op {
            Op::BRX | Op::BRXU if targets.is_empty() && !self.draft.is_fixed => {
                return Err("an indirect branch needs `; targets` and the labels that it can reach".into());
            }
            Op::BRA | Op::CALL if !adds_register(&inst) => {
                let target = code_operand(&inst).map(|offset| (offset / WORD_BYTES) as usize);
                targets.extend(target.filter(|&target| target <= self.draft.statements.len()));
            }
            _ => {}
        }
        Ok(sched::Line {
            has_control: statement.has_control(),
            targets,
            falls_through: falls_through(&inst),
            inst,
        })
    }

    fn find_anchors(&mut self, lines: &[sched::Line]) {
        let jumps = self.draft.statements.iter().zip(lines).filter(|(_, line)| !line.targets.is_empty());
        let targets: FxHashSet<&str> = jumps
            .flat_map(|(jump, _)| pieces(jump.text).map(bare).chain(jump.targets.iter().flatten().copied()))
            .collect();
        let is_anchor = |(label, index): &(&&str, &usize)| {
            lines.get(**index).is_some_and(|line| reads_own_address(&line.inst)) && !targets.contains(**label)
        };
        self.anchors = self.draft.labels.iter().filter(is_anchor).map(|(label, _)| *label).collect();
    }

    /// The last statement, if the padding would run after it, which never ends.
    pub fn open_end(&self) -> Option<&'a Statement<'a>> {
        let last = self.insts.iter().rfind(|inst| inst.op != Op::NOP)?;
        let statement = self.draft.statements.last().filter(|statement| statement.raw.is_none());
        // What is called or trapped into may not come back.
        statement.filter(|_| falls_through(last) && !matches!(last.op, Op::CALL | Op::BPT))
    }

    /// An `LEPC` that has lost its label, so that what is computed from it would be wrong.
    pub fn stray_anchor(&self) -> Option<&'a Statement<'a>> {
        let labelled: FxHashSet<usize> = self.draft.labels.values().copied().collect();
        let is_stray = |index: &usize| {
            reads_own_address(&self.insts[self.index_of(*index)]) && !labelled.contains(index)
        };
        (0..self.draft.statements.len()).find(is_stray).map(|index| &self.draft.statements[index])
    }

    fn place(&mut self, groups: Vec<Vec<Inst>>, notes: &mut Vec<Message>) -> Result<(), Message> {
        let mut next = 0;
        let ends = groups.iter().map(|group| {
            next += group.len();
            next
        });
        self.starts = [0].into_iter().chain(ends).collect();
        if let Some(moved) = self.draft.pins.iter().find(|pin| self.start_of(pin.statement) != pin.address) {
            self.add_jumps()?;
            let note = "pinned places have moved, so jumps lead to them from their old addresses";
            notes.push(Message::at(moved.line, note));
        }
        self.insts.extend(groups.into_iter().flatten());
        for (index, statement) in self.draft.statements.iter().enumerate() {
            let place = self.index_of(index);
            if pieces(statement.text).any(is_label_piece) || code_operand(&self.insts[place]).is_some() {
                let mut inst = self.parse(index, statement).map_err(|it| Message::at(statement.line, it))?;
                let scheduled = &self.insts[place];
                inst.control = scheduled.control;
                for source in 0..inst.src_count().min(scheduled.src_count()) {
                    *inst.src_flags_mut(source) = scheduled.src(source).flags;
                }
                self.insts[place] = inst;
            }
        }
        self.encode()
    }

    /// Puts a jump to the first statement and one at each pinned address before all else.
    fn add_jumps(&mut self) -> Result<(), Message> {
        let index = |address: u32| (address / WORD_BYTES) as usize;
        let count = self.draft.pins.iter().map(|pin| index(pin.address) + 1).max().unwrap_or(1);
        self.starts.iter_mut().for_each(|start| *start += count);
        let with_stall = |mut inst: Inst| {
            inst.control = Control { stall: JUMP_STALL, ..Control::default() };
            inst
        };
        let jump = |to| with_stall(Inst::new(Op::BRA).with_src(Kind::Code(to)));
        self.insts = vec![with_stall(Inst::new(Op::NOP)); count];
        self.insts[0] = jump(self.start_of(0));
        for pin in &self.draft.pins {
            let to = self.start_of(pin.statement);
            let old = std::mem::replace(&mut self.insts[index(pin.address)], jump(to));
            if code_operand(&old).is_some_and(|other| other != to) {
                return Err(Message::at(pin.line, "another place is pinned at this address"));
            }
        }
        Ok(())
    }

    fn encode(&mut self) -> Result<(), Message> {
        let word = |(index, inst)| {
            let statement = self.statement_of(index);
            let failure =
                |error| Message::at(statement.map_or(self.draft.line, |it| it.line), format!("{error}"));
            let encode = || sass_encoders::encode(self.target, inst, address(index)).map_err(failure);
            statement.and_then(|statement| statement.raw).map_or_else(encode, Ok)
        };
        self.words = self.insts.iter().enumerate().map(word).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// The operand cache is not told of writes, so a register may stay in it only up to the read that it is kept for.
    pub fn drop_stale_reuse(&mut self, notes: &mut Vec<Message>) -> Result<(), Message> {
        /// No compiler keeps a register for longer.
        const FARTHEST: usize = 256;
        for index in 0..self.insts.len() {
            for position in 0..self.insts[index].src_count() {
                let (keeper, source) = (&self.insts[index], self.insts[index].src(position));
                if !source.flags.contains(Flags::REUSE) || source.reg().is_none_or(|reg| reg.is_constant()) {
                    continue;
                }
                let is_kept = |reg: &sass::Reg| source.regs.contains(reg);
                // Another operation may read the same entry of the cache through another position.
                let takes = |inst: &Inst| match inst.op == keeper.op {
                    true => inst.src(position).regs.iter().any(is_kept),
                    false => inst.uses().iter().any(is_kept),
                };
                let ends = |inst: &Inst| {
                    inst.defs().iter().any(is_kept)
                        || matches!(inst.op, Op::BRA | Op::BRX | Op::CALL | Op::RET)
                };
                let next =
                    self.insts[index + 1..].iter().take(FARTHEST).find(|inst| takes(inst) || ends(inst));
                if ends(keeper) || !next.is_some_and(takes) {
                    let (note, line) =
                        (format!("{} is no longer kept for reuse", source.regs[0]), self.statement_of(index));
                    notes.extend(line.map(|statement| Message::at(statement.line, note)));
                    self.insts[index].src_flags_mut(position).remove(Flags::REUSE);
                }
            }
        }
        self.encode()
    }
}

fn is_label_piece(piece: &str) -> bool {
    bare(piece).split('-').next().is_some_and(is_label)
}
