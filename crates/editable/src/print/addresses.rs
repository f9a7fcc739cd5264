//! Finds the addresses of code that hide in immediates and in tables, so that they can become labels.
//!
//! A place whose address is somewhere unknown is *pinned*: after an edit, a jump at the old address leads to it.
//! Where even that cannot help, the function is *fixed*, and takes no edit.

use std::collections::BTreeMap;

use cubin::Function;
use sass::abi::RETURN_ADDRESS;
use sass::{Flags, Inst, Mod, Op, Reg, Src};

use crate::WORD_BYTES;
use crate::vocabulary::{adds_register, code_operand, reads_own_address};

/// What an immediate stands for.
#[derive(Clone, Copy)]
pub enum Address {
    Of(u32),
    /// The place of an `LEPC`.
    Anchor(u32),
    FromAnchor {
        to: u32,
        anchor: u32,
    },
}

#[derive(Default)]
pub struct Addresses {
    /// By the index of the instruction.
    pub immediates: BTreeMap<usize, Address>,
    /// The offsets in bank 2 of the words of jump tables.
    pub table_words: BTreeMap<usize, u32>,
    /// The old address, and the place that it leads to.
    pub pins: Vec<(u32, u32)>,
    /// The words at the start that only serve the pins of an earlier edit.
    pub jumps: usize,
    pub fixed: Option<&'static str>,
}

fn offset_of(index: usize) -> u32 {
    index as u32 * WORD_BYTES
}

fn immediate(inst: &Inst) -> Option<u32> {
    inst.srcs().find_map(|source| source.imm())
}

/// The constant that the instruction puts into a register.
fn moved(inst: &Inst) -> Option<u32> {
    match inst.op {
        Op::MOV => inst.src(0).imm(),
        Op::IMAD if inst.src(0).reg() == Some(Reg::RZ) => inst.src(2).imm(),
        _ => None,
    }
}

struct Finder<'a> {
    function: &'a Function,
    insts: &'a [Inst],
    /// The registers by which each subroutine returns, by its offset.
    returns: BTreeMap<u32, Vec<Reg>>,
    found: Addresses,
}

pub fn find(function: &Function, insts: &[Inst]) -> Addresses {
    let mut returns: BTreeMap<_, _> = function.subroutines.iter().map(|it| (it.offset, Vec::new())).collect();
    for (index, inst) in insts.iter().enumerate().filter(|(_, inst)| inst.op == Op::RET) {
        if let Some((_, registers)) = returns.range_mut(..=offset_of(index)).next_back() {
            registers.extend(inst.src(Src::A).reg().filter(|reg| !registers.contains(reg)));
        }
    }
    let mut finder = Finder { function, insts, returns, found: Addresses::default() };
    let (mut after_call, mut calls_by_register) = (0, false);
    for (index, inst) in insts.iter().enumerate() {
        if adds_register(inst) && code_operand(inst).is_some_and(|base| base != 0) {
            finder.found.fixed = Some("a jump adds a register to a place within the code");
        }
        if inst.op == Op::CALL && finder.is_call(inst) {
            finder.follow_anchors(after_call, index);
            if !inst.has(Mod::ABS) {
                finder.find_return_address(after_call, index);
                calls_by_register |= adds_register(inst);
            }
            after_call = index + 1;
        }
    }
    if insts[after_call..].iter().any(reads_own_address) {
        finder.found.fixed = Some(UNKNOWN_ANCHOR);
    }
    // A pointer to a function can be its offset, in any data or immediate.
    if calls_by_register {
        finder.found.pins.extend(finder.returns.keys().map(|&offset| (offset, offset)));
    }
    finder.find_jump_tables();
    finder.take_earlier_pins();
    finder.found
}

const UNKNOWN_ANCHOR: &str = "the code computes with its own address";

impl Finder<'_> {
    /// ptxas also uses a guarded `CALL` as a branch.
    fn is_call(&self, inst: &Inst) -> bool {
        let is_entry = |target| target == 0 || self.returns.contains_key(&target);
        inst.guard().is_none() || code_operand(inst).is_none_or(is_entry)
    }

    /// The last instruction from `first` to before `end` that writes `reg`.
    fn writer(&self, reg: Reg, first: usize, end: usize) -> Option<usize> {
        (first..end).rfind(|&index| self.insts[index].defs().contains(&reg))
    }

    fn find_return_address(&mut self, first: usize, call: usize) {
        let (back, inst) = (offset_of(call + 1), &self.insts[call]);
        let mut holders: Vec<(usize, Reg)> = Vec::new();
        for (index, inst) in self.insts.iter().enumerate().take(call).skip(first) {
            holders.retain(|(_, reg)| !inst.defs().contains(reg));
            holders.extend(inst.dst(0).reg().filter(|_| moved(inst) == Some(back)).map(|reg| (index, reg)));
        }
        // An argument may happen to be the same number.
        if holders.len() > 1 {
            let own =
                code_operand(inst).filter(|_| !adds_register(inst)).and_then(|it| self.returns.get(&it));
            holders.retain(|(_, reg)| own.map_or(reg.number() == RETURN_ADDRESS, |own| own.contains(reg)));
        }
        match holders[..] {
            [(index, _)] => drop(self.found.immediates.insert(index, Address::Of(back))),
            _ => self.found.pins.push((back, back)),
        }
    }

    fn follow_anchors(&mut self, first: usize, call: usize) {
        let mut anchors = (first..call).filter(|&index| reads_own_address(&self.insts[index]));
        let Some(anchor) = anchors.next() else { return };
        match self.distance_from(anchor, first, call).filter(|_| anchors.next().is_none()) {
            Some(immediates) => self.found.immediates.extend(immediates),
            None => self.found.fixed = Some(UNKNOWN_ANCHOR),
        }
    }

    /// We add the distance to the return point. ptxas adds that point's offset, and subtracts the anchor's.
    fn distance_from(&self, lepc: usize, first: usize, call: usize) -> Option<Vec<(usize, Address)>> {
        let (anchor, to, low) = (offset_of(lepc), offset_of(call + 1), self.insts[lepc].dst(0).reg()?);
        let sum = (lepc + 1..call).find(|&index| self.insts[index].uses().contains(&low))?;
        let inst = Some(&self.insts[sum]).filter(|inst| inst.op == Op::IADD3)?;
        if immediate(inst) == Some(to - anchor) {
            return Some(vec![(sum, Address::FromAnchor { to, anchor })]);
        }
        let term = |value: u32, is_negated: bool| {
            let terms = inst.srcs().filter(|source| source.flags.contains(Flags::NEG) == is_negated);
            let mut writers = terms.filter_map(|source| self.writer(source.reg()?, first, sum));
            writers.find(|&index| moved(&self.insts[index]) == Some(value))
        };
        Some(vec![(term(to, false)?, Address::Of(to)), (term(anchor, true)?, Address::Anchor(anchor))])
    }

    /// A table holds the targets that the cubin lists, in their order.
    fn find_jump_tables(&mut self) {
        let words = self.function.tables.bytes.as_chunks::<4>().0.iter();
        let words: Vec<u32> = words.map(|word| u32::from_le_bytes(*word)).collect();
        let branches = &self.function.indirect_branches;
        let jumps = self.insts.iter().filter(|inst| matches!(inst.op, Op::BRX | Op::BRXU));
        let mut all_found = jumps.count() == branches.len() && words.len() <= usize::from(u16::MAX);
        for targets in
            branches.iter().map(|branch| &branch.targets[..]).filter(|_| all_found).collect::<Vec<_>>()
        {
            let starts = (0..words.len()).filter(|&start| words[start..].starts_with(targets));
            let places: Vec<usize> = starts.collect();
            all_found &= !places.is_empty() && !targets.is_empty();
            for start in places {
                self.found.table_words.extend((4 * start..).step_by(4).zip(targets.iter().copied()));
            }
        }
        if !all_found {
            self.found.fixed = Some("the table of an indirect branch was not found");
        }
    }

    /// An earlier edit may have left its jumps at the start, and what the code holds then leads to those.
    fn take_earlier_pins(&mut self) {
        let jump = |inst: &Inst| code_operand(inst).filter(|_| inst.op == Op::BRA && inst.guard().is_none());
        let Some(end) = self.insts.first().and_then(jump).map(|end| (end / WORD_BYTES) as usize) else {
            return;
        };
        let Some([_, stubs @ ..]) = self.insts.get(..end) else { return };
        let leads_on = |inst: &Inst| jump(inst).is_some_and(|target| target >= offset_of(end));
        let is_named = |inst: &Inst| code_operand(inst).is_some_and(|it| (1..offset_of(end)).contains(&it));
        if stubs.last().is_some_and(leads_on)
            && stubs.iter().all(|inst| inst.op == Op::NOP || leads_on(inst))
            && !self.insts.iter().any(is_named)
        {
            let pins =
                stubs.iter().zip(1..).filter_map(|(inst, index)| Some((offset_of(index), jump(inst)?)));
            (self.found.pins, self.found.jumps) = (pins.collect(), end);
        }
    }
}
