//! The instructions of one function, with their labels and marks.

use std::collections::{BTreeMap, BTreeSet};

use cubin::{Function, Symbol};
use sass::{Inst, Kind, Op, Target};

use super::addresses::{self, Address, Addresses};
use super::{Printer, binding, line};
use crate::WORD_BYTES;
use crate::marks::Mark;
use crate::vocabulary::{START, adds_register, checksum, code_operand, is_label};

/// A function's words, taken apart.
pub struct Code {
    words: Vec<u128>,
    /// A `NOP` stands for each word that is not known.
    pub insts: Vec<Inst>,
    unknown: BTreeSet<usize>,
    pub addresses: Addresses,
    labels: BTreeMap<u32, String>,
    /// The words after the last instruction, unless they are as many as we would write.
    pub padding: Option<usize>,
}

fn padded(insts: &[Inst], target: Target) -> Vec<Inst> {
    let mut insts = insts.to_vec();
    cubin::stock::pad(&mut insts, target);
    insts
}

impl Code {
    /// `index` is the function's place in the module.
    pub fn new(target: Target, index: usize, function: &Function) -> Self {
        let (mut words, mut unknown): (Vec<u128>, _) = (function.words().collect(), BTreeSet::new());
        let decoded = words.iter().enumerate().map(|(index, &word)| {
            sass_encoders::decode(target, word, index as u32 * WORD_BYTES).unwrap_or_else(|_| {
                unknown.insert(index);
                Inst::new(Op::NOP)
            })
        });
        let mut insts: Vec<Inst> = decoded.collect();
        let last = insts.iter().rposition(|inst| inst.op != Op::NOP).unwrap_or(0);
        let usual = padded(&insts[..last], target);
        let is_padding = (last..words.len()).all(|index| {
            let expected = &usual[index.min(last + 1)];
            sass_encoders::encode(target, expected, index as u32 * WORD_BYTES) == Ok(words[index])
        });
        let length = if is_padding { last } else { words.len() };
        let padding = (!is_padding || usual.len() != words.len()).then_some(words.len() - length);
        insts.truncate(length);
        words.truncate(length);
        let mut addresses = addresses::find(function, &insts);
        if !unknown.is_empty() {
            addresses.fixed = Some("it has words that warpas cannot decode");
        }
        let mut code = Self { words, insts, unknown, addresses, labels: BTreeMap::new(), padding };
        code.name_places(index, function);
        code
    }

    fn name_places(&mut self, index: usize, function: &Function) {
        let (addresses, end) = (&self.addresses, self.bytes());
        let jumps = self.insts[addresses.jumps..].iter().filter(|inst| !adds_register(inst));
        let mut places: BTreeSet<u32> = jumps.filter_map(code_operand).collect();
        places.extend(function.indirect_branches.iter().flat_map(|branch| &branch.targets));
        places.extend(addresses.pins.iter().map(|&(_, place)| place));
        places.extend(addresses.immediates.values().filter_map(|address| match *address {
            Address::Of(to) | Address::FromAnchor { to, .. } => Some(to),
            Address::Anchor(_) => None,
        }));
        let own = function.code.relocations.iter().filter(|it| it.symbol == Symbol::Function(index));
        places.extend(own.filter_map(|it| u32::try_from(it.addend).ok().filter(|&addend| addend != 0)));
        places.retain(|&place| place <= end && place.is_multiple_of(WORD_BYTES));
        let mut names = BTreeSet::new();
        for subroutine in &function.subroutines {
            if subroutine.name.starts_with('$')
                && is_label(&subroutine.name)
                && names.insert(&subroutine.name)
            {
                places.remove(&subroutine.offset);
                self.labels.insert(subroutine.offset, subroutine.name.clone());
            }
        }
        self.labels.extend(places.into_iter().zip(1..).map(|(place, number)| (place, format!(".L{number}"))));
    }

    pub fn bytes(&self) -> u32 {
        self.words.len() as u32 * WORD_BYTES
    }

    pub fn checksum(&self) -> u64 {
        checksum(self.words[self.addresses.jumps..].iter().copied())
    }

    /// A place that can have no label stays a number, which the assembler refuses.
    pub fn label(&self, place: u32) -> String {
        self.labels.get(&place).cloned().unwrap_or_else(|| format!("{place:#x}"))
    }

    fn instruction(&self, target: Target, index: usize) -> String {
        if self.unknown.contains(&index) {
            return format!(".raw {:#034x}", self.words[index]);
        }
        let inst = &self.insts[index];
        let text = sass_encoders::print_with_control(target, inst, index as u32 * WORD_BYTES);
        if let Some((place, (before, _))) = code_operand(inst).zip(text.rsplit_once(' ')) {
            let name = if place == 0 && adds_register(inst) { START.into() } else { self.label(place) };
            return format!("{before} {name}");
        }
        let (value, name) = match self.addresses.immediates.get(&index) {
            None => return text,
            Some(&Address::Of(place)) => (place, self.label(place)),
            Some(&Address::Anchor(place)) => (place, anchor_label(place)),
            Some(&Address::FromAnchor { to, anchor }) => {
                (to - anchor, format!("{}-{}", self.label(to), anchor_label(anchor)))
            }
        };
        debug_assert!(inst.srcs().any(|source| source.kind == Kind::Imm(value)));
        text.replacen(&format!(" {value:#x}"), &format!(" {name}"), 1)
    }
}

fn anchor_label(place: u32) -> String {
    format!(".Lpc{}", place / WORD_BYTES)
}

impl Printer<'_> {
    pub(super) fn code(&mut self, index: usize, code: &Code, marks: &[Mark]) {
        let (function, target) = (&self.cubin.functions[index], self.cubin.target);
        // What stands before an instruction, and what stands after it on its line.
        let mut heads: BTreeMap<u32, String> = BTreeMap::new();
        let mut tails: BTreeMap<u32, String> = BTreeMap::new();
        for (position, subroutine) in function.subroutines.iter().enumerate() {
            let starts = function.subroutines.iter().map(|other| other.offset);
            let end = starts.filter(|&start| start > subroutine.offset).min().unwrap_or(code.bytes());
            let name = self.name(Symbol::Subroutine { function: index, index: position });
            let head = heads.entry(subroutine.offset).or_default();
            *head += &format!(
                "\n.subroutine {name}{} frame={}",
                binding(subroutine.binding),
                subroutine.frame_bytes
            );
            if end.checked_sub(subroutine.offset) != Some(subroutine.size) {
                *head += &format!(" size={}", subroutine.size);
            }
            *head += "\n";
        }
        for (&place, label) in &code.labels {
            line!(heads.entry(place).or_default(), "{label}:");
        }
        for (old, place) in &code.addresses.pins {
            line!(heads.entry(*place).or_default(), ".pin {old:#x}");
        }
        for address in code.addresses.immediates.values() {
            if let Address::Anchor(anchor) | Address::FromAnchor { anchor, .. } = *address {
                line!(heads.entry(anchor).or_default(), "{}:", anchor_label(anchor));
            }
        }
        let mut note = |offset: u32, text: String| *tails.entry(offset).or_default() += &format!(" ; {text}");
        for relocation in &function.code.relocations {
            let is_place = relocation.symbol == Symbol::Function(index) && relocation.addend != 0;
            let label = is_place.then(|| code.label(relocation.addend as u32));
            note(relocation.offset as u32, self.relocation(relocation, label));
        }
        for branch in &function.indirect_branches {
            let targets: Vec<_> = branch.targets.iter().map(|&place| code.label(place)).collect();
            note(branch.offset, format!("targets {}", targets.join(" ")));
        }
        function.system_call_offsets.iter().for_each(|&offset| note(offset, "system_call".into()));
        for Mark { list, offset, details } in marks {
            let mut text = list.name.to_owned();
            text.extend(details.iter().map(|word| format!(" {word:#x}")));
            // The word of a branch changes whenever its target moves.
            let position = (offset / WORD_BYTES) as usize;
            if !details.is_empty() && code_operand(&code.insts[position]).is_none() {
                text += &format!(" for={:#x}", checksum([code.words[position]]) as u32);
            }
            note(*offset, text);
        }
        line!(self.text, ".code");
        for position in code.addresses.jumps..=code.words.len() {
            let offset = position as u32 * WORD_BYTES;
            self.text.extend(heads.remove(&offset));
            if position < code.words.len() {
                let tail = tails.remove(&offset).unwrap_or_default();
                line!(self.text, "    {}{tail}", code.instruction(target, position));
            }
        }
    }
}
