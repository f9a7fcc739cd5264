//! What an instruction does to tokens. Copies, exchanges, constants and stack accesses mean what they
//! do; any other result is a hash of the operation and its inputs.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use ir::Pos;
use rustc_hash::FxHasher;
use sass::{Function, Inst, Kind, Mod, Op, OperandRef, Reg, SpecialReg, Src, Target, abi};
use smallvec::{SmallVec, smallvec};

pub type Token = u64;
pub type Tokens = SmallVec<[Token; 8]>;

/// A value that the original function leaves open, and all that is computed from it.
pub const UNDEFINED: Token = 0xdead_dead_dead_dead;
/// The stack pointer on entry.
pub const STACK_TOP: Token = 1 << 40;
const STACK_REACH: u64 = 1 << 28;
/// Stands for the end of the blocks from `alloca`, wherever that is.
const DYNAMIC_END: Token = STACK_TOP - (1 << 26);

pub fn mix(first: u64, second: u64) -> Token {
    let folded = (first ^ second.rotate_left(29) ^ 0x9e37_79b9_7f4a_7c15).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (folded ^ folded >> 31).wrapping_mul(0x94d0_49bb_1331_11eb).rotate_left(23)
}

pub fn constant_word(target: Target, bank: u8, offset: i32) -> Token {
    if (bank, offset) == (0, target.stack_pointer_offset() as i32) {
        STACK_TOP
    } else {
        mix(bank.into(), offset as u64)
    }
}

/// Something that both runs must do alike.
pub struct Event {
    /// `BRA` stands for any branch.
    pub op: Op,
    pub pos: Pos,
    pub inputs: Tokens,
    pub call: Option<ir::CallSiteId>,
}

impl Event {
    pub fn new(op: Op, pos: Pos, inputs: Tokens) -> Self {
        Self { op, pos, inputs, call: None }
    }
}

pub struct Memory {
    target: Target,
    pub stack: BTreeMap<Token, Token>,
    /// For a word of predicates: the word that was doubled, and the predicate that became its lowest bit.
    packed: BTreeMap<Token, [Token; 2]>,
    /// See [`Function::stack_end_slot`].
    end_slot: Option<u32>,
}

impl Memory {
    pub fn of(function: &Function) -> Self {
        Self {
            target: function.target,
            stack: BTreeMap::new(),
            packed: BTreeMap::new(),
            end_slot: function.stack_end_slot,
        }
    }

    pub fn read(&self, address: Token) -> Token {
        self.stack.get(&address).copied().unwrap_or(UNDEFINED)
    }

    /// Remembers what goes into a word of predicates, and gives it back to a test of its bit.
    fn follow_bits(&mut self, inst: &Inst, inputs: &[Token], results: &mut [Token]) {
        let is_plain = |count: usize| inst.srcs().take(count).all(|source| source.flags.is_empty());
        match (inst.op, inputs, results) {
            (Op::IADD3, &[word, same, 0, predicate, 0], &mut [longer]) if word == same && is_plain(4) => {
                self.packed.insert(longer, [word, predicate]);
            }
            (Op::LOP3, &[word, 0, 0], [_, result]) if inst.immediate(Src::Table) == 0xc0 && is_plain(3) => {
                let links = std::iter::successors(self.packed.get(&word), |link| self.packed.get(&link[0]));
                let bit = inst.src(1).imm().filter(|mask| mask.is_power_of_two()).map(u32::ilog2);
                *result = bit.and_then(|bit| links.clone().nth(bit as usize)).map_or(*result, |link| link[1]);
            }
            _ => {}
        }
    }
}

pub struct Outcome {
    /// One for each definition, unless the guard is false.
    pub results: Option<Tokens>,
    pub event: Option<Event>,
}

/// `time` tells apart the results of instructions with effects; `strict` spreads [`UNDEFINED`].
pub fn execute(
    inst: &Inst,
    read: impl Fn(Reg) -> Token,
    memory: &mut Memory,
    time: u64,
    strict: bool,
) -> Outcome {
    let operand_count = inst.uses().len() - inst.kept().len();
    let inputs: Tokens = inst.uses()[..operand_count].iter().map(|&reg| read(reg)).collect();
    let guard = inst.guard().map(|guard| (read(guard.predicate), guard.negated));
    if let Some(slot) = memory.end_slot
        && inst.op == Op::STL
        && (inst.src(Src::Base).reg(), inst.offset()) == (Some(Reg::SP), Some(slot as i32))
    {
        // The cell at the end holds the frame's address. What the end really is has to agree, like any effect.
        memory.stack.extend([(inputs[0].wrapping_add(slot.into()), DYNAMIC_END), (DYNAMIC_END, inputs[0])]);
        return Outcome { results: Some(Tokens::new()), event: Some(Event::new(inst.op, inst.pos, inputs)) };
    }
    if guard.is_none()
        && let Some(results) = access_stack(inst, &inputs, memory)
    {
        return Outcome { results: Some(results), event: None };
    }
    let has_effects =
        !inst.effects().is_empty() && !matches!(inst.op, Op::LDC | Op::ULDC | Op::BMOV | Op::R2UR | Op::LEPC);
    // Allocation may add fences, waits and empty commits.
    let is_ordering = matches!(inst.op, Op::WARPGROUP_ARRIVE | Op::WARPGROUP_DEPBAR)
        || inst.op == Op::HGMMA && inst.defs() == [Reg::RZ];
    let has_effects = has_effects && !is_ordering;
    let is_open = strict && inputs.contains(&UNDEFINED);
    // A predicate holds if its token is even, so the constant of every file is the token 0.
    let runs = guard
        .is_none_or(|(token, negated)| strict && token == UNDEFINED || token.is_multiple_of(2) != negated);
    let results = runs.then(|| {
        let mut hasher = FxHasher::default();
        (inst.op, &inst.mods[..], &inputs, has_effects.then_some(time)).hash(&mut hasher);
        inst.srcs().for_each(|source| (source.kind, source.flags).hash(&mut hasher));
        let result = |lane: usize| {
            known_result(memory.target, inst, &inputs, lane).unwrap_or(mix(hasher.finish(), lane as u64))
        };
        if is_open {
            return smallvec![UNDEFINED; inst.defs().len()];
        }
        let mut results: Tokens = (0..inst.defs().len()).map(result).collect();
        memory.follow_bits(inst, &inputs, &mut results);
        results
    });
    Outcome { results, event: has_effects.then(|| Event::new(inst.op, inst.pos, inputs)) }
}

fn access_stack(inst: &Inst, inputs: &[Token], memory: &mut Memory) -> Option<Tokens> {
    let is_plain = inst.mods.iter().all(|size| matches!(size, Mod::B64 | Mod::B128));
    if !matches!(inst.op, Op::LDL | Op::STL)
        || !is_plain
        || inst.src(0).regs.len() != 1
        || !inst.src(1).is_absent()
    {
        return None;
    }
    let address = inputs[0].wrapping_add(inst.offset()? as u64);
    if address.abs_diff(STACK_TOP) > STACK_REACH {
        return None;
    }
    let words = if inst.has(Mod::B128) { 4 } else { 1 + usize::from(inst.has(Mod::B64)) };
    let is_aligned = address.is_multiple_of(4 * words as u64);
    let addresses = (address..).step_by(4).take(words);
    if inst.op == Op::LDL {
        return Some(
            addresses.map(|address| if is_aligned { memory.read(address) } else { UNDEFINED }).collect(),
        );
    }
    let data = inputs[1..].iter().chain(std::iter::repeat(&0));
    memory.stack.extend(addresses.zip(data.map(|&token| if is_aligned { token } else { UNDEFINED })));
    Some(Tokens::new())
}

fn known_result(target: Target, inst: &Inst, inputs: &[Token], lane: usize) -> Option<Token> {
    let is_constant =
        |at: Src| inst.src(at).reg().is_some_and(Reg::is_constant) && inst.src(at).flags.is_empty();
    let is_register = |source: OperandRef<'_>| {
        source.regs.len() == 1 && source.kind == Kind::Reg && source.flags.is_empty()
    };
    let is_plain = |at: Src| is_register(inst.src(at));
    let imm = |at: Src| inst.src(at).imm();
    let is_word = inst.mods.iter().all(|&size| size == Mod::B64);
    match (inst.op, inst.src(0).kind) {
        (Op::LDC | Op::ULDC | Op::MOV, Kind::Const { bank, offset }) if is_word => match inputs.first() {
            Some(&index) if !inst.src(0).regs.is_empty() => (bank == abi::JUMP_TABLE_BANK).then_some(index),
            _ => Some(constant_word(target, bank, offset + 4 * lane as i32)),
        },
        (Op::CS2R, Kind::Special(SpecialReg::ZERO)) => Some(0),
        _ if lane > 0 || !is_register(inst.src(0)) => None,
        (Op::COPY | Op::MOV | Op::UMOV | Op::BMOV | Op::R2UR, _) => Some(inputs[0]),
        (Op::LEA, _) if matches!(inst.src(1).kind, Kind::Reference(_)) && imm(Src::Shift) == Some(2) => {
            Some(inputs[0])
        }
        (Op::SEL | Op::USEL, _)
            if is_constant(Src::A) && imm(Src::B) == Some(1) && is_plain(Src::Condition) =>
        {
            Some(inputs[1])
        }
        (Op::ISETP | Op::UISETP, _)
            if inst.mods[..] == [Mod::EQ, Mod::U32, Mod::AND]
                && is_constant(Src::B)
                && is_constant(Src::Combined) =>
        {
            Some(inputs[0])
        }
        (Op::PLOP3 | Op::UPLOP3, _) if is_plain(Src::B) && is_constant(Src::C) => {
            match inst.immediate(Src::Table) {
                0x80 if is_constant(Src::B) => Some(inputs[0]),
                0x28 => Some(inputs[0] ^ inputs[1]),
                _ => None,
            }
        }
        (Op::LOP3 | Op::ULOP3, _) if is_constant(Src::C) => match inst.immediate(Src::Table) {
            0x3c if is_plain(Src::B) => Some(inputs[0] ^ inputs[1]),
            0xc0 if inst.defs()[0] == Reg::SP => Some(inputs[0] & imm(Src::B)? as i32 as u64),
            _ => None,
        },
        (Op::IADD3, _) if inst.mods.is_empty() && is_constant(Src::C) => {
            Some(inputs[0].wrapping_add(imm(Src::B)? as i32 as u64))
        }
        _ => None,
    }
}
