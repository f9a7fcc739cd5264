//! The instructions that allocation adds.

use ir::Pos;
use sass::{File, Flags, Inst, Mod, Op, Operand, Reg, RegMask};

const TABLE_FIRST: u32 = 0x80;
const TABLE_XOR_OF_TWO: u32 = 0x28;
const TABLE_AND: u32 = 0xc0;
const TABLE_XOR: u32 = 0x3c;

fn never(file: File) -> Operand {
    Operand::from(Reg::constant(file)).toggled(Flags::NOT)
}

fn predicate_logic(to: Reg, first: Reg, second: Reg, table: u32) -> Inst {
    let op = if to.file().is_uniform() { Op::UPLOP3 } else { Op::PLOP3 };
    let always = Reg::constant(to.file());
    let inst = Inst::new(op).with_mods([Mod::LUT]).with_dst(to).with_dst(always);
    inst.with_src(first).with_src(second).with_src(always).with_src(table).with_src(0)
}

/// Copies within a file, or between a file and the one that it spills into. There, a predicate that
/// holds is zero, so that the constant of one file stands for the constant of the other.
pub fn copy(to: Reg, from: Reg) -> Inst {
    let simple = |op| Inst::new(op).with_dst(to).with_src(from);
    let select =
        |op| Inst::new(op).with_dst(to).with_src(Reg::constant(to.file())).with_src(1).with_src(from);
    let is_zero = |op| {
        let always = Reg::constant(to.file());
        let inst = Inst::new(op).with_mods([Mod::EQ, Mod::U32, Mod::AND]).with_dst(to).with_dst(always);
        inst.with_src(from).with_src(Reg::constant(from.file())).with_src(always)
    };
    match (to.file(), from.file()) {
        (File::General, File::Predicate) => select(Op::SEL),
        (File::Uniform, File::UniformPredicate) => select(Op::USEL),
        (File::Predicate, File::General) => is_zero(Op::ISETP),
        (File::UniformPredicate, File::Uniform) => is_zero(Op::UISETP),
        (File::Predicate | File::UniformPredicate, _) => {
            predicate_logic(to, from, Reg::constant(to.file()), TABLE_FIRST)
        }
        (File::Uniform, File::General) => simple(Op::R2UR),
        (File::Uniform, _) => simple(Op::UMOV),
        (File::General, File::Barrier) => simple(Op::BMOV).with_mods([Mod::B32, Mod::CLEAR]),
        (File::Barrier, _) => simple(Op::BMOV).with_mods([Mod::B32]),
        (File::General, _) => simple(Op::MOV),
    }
}

fn bits(predicates: RegMask) -> u32 {
    predicates.iter().map(|number| 1 << number).sum()
}

pub fn pack_predicates(to: Reg, predicates: RegMask) -> Inst {
    Inst::new(Op::P2R).with_dst(to).with_src(Reg::RZ).with_src(bits(predicates))
}

pub fn unpack_predicates(predicates: RegMask, from: Reg) -> Inst {
    Inst::new(Op::R2P).with_src(from).with_src(bits(predicates))
}

/// Doubles a word, and sets its lowest bit if the predicate holds.
pub fn shift_in(to: Reg, word: Reg, predicate: Reg) -> Inst {
    let inst = Inst::new(Op::IADD3).with_mods([Mod::X]).with_dst(to).with_src(word).with_src(word);
    inst.with_src(Reg::RZ).with_src(predicate).with_src(never(File::Predicate))
}

pub fn test_bit(to: Reg, word: Reg, bit: u32) -> Inst {
    let inst = Inst::new(Op::LOP3).with_mods([Mod::LUT]).with_dst(Reg::RZ).with_dst(to).with_src(word);
    inst.with_src(1u32 << bit).with_src(Reg::RZ).with_src(TABLE_AND).with_src(never(File::Predicate))
}

pub fn constant(to: Reg, operand: impl Into<Operand>) -> Inst {
    Inst::new(Op::MOV).with_dst(to).with_src(operand)
}

pub fn xor_into(to: Reg, other: Reg) -> Inst {
    if to.file().is_predicate() {
        predicate_logic(to, to, other, TABLE_XOR_OF_TWO)
    } else {
        logic(to, to, other, TABLE_XOR)
    }
}

pub fn logic(to: Reg, first: Reg, second: impl Into<Operand>, table: u32) -> Inst {
    let (op, flags) = if to.file().is_uniform() {
        (Op::ULOP3, File::UniformPredicate)
    } else {
        (Op::LOP3, File::Predicate)
    };
    let inst = Inst::new(op).with_mods([Mod::LUT]).with_dst(to).with_src(first).with_src(second);
    inst.with_src(Reg::constant(to.file())).with_src(table).with_src(never(flags))
}

pub fn add(to: Reg, from: Reg, amount: i32) -> Inst {
    Inst::new(Op::IADD3).with_dst(to).with_src(from).with_src(amount as u32).with_src(Reg::RZ)
}

/// Adds to a pair in place.
pub fn add_wide([low, high]: [Reg; 2], amount: Operand, carry: Reg) -> [Inst; 2] {
    let first =
        Inst::new(Op::IADD3).with_dst(low).with_dst(carry).with_src(low).with_src(amount).with_src(Reg::RZ);
    let second = Inst::new(Op::IADD3).with_mods([Mod::X]).with_dst(high).with_src(Reg::RZ).with_src(high);
    [first, second.with_src(Reg::RZ).with_src(carry).with_src(never(File::Predicate))]
}

fn size(words: usize) -> Option<Mod> {
    match words {
        2 => Some(Mod::B64),
        4 => Some(Mod::B128),
        _ => None,
    }
}

pub fn load_constant(to: &[Reg], constant: Operand) -> Inst {
    let op = if to[0].file().is_uniform() { Op::ULDC } else { Op::LDC };
    Inst::new(op).with_mods(size(to.len())).with_dst(to).with_src(constant)
}

pub fn load(to: &[Reg], base: Reg, offset: i32) -> Inst {
    let inst = Inst::new(Op::LDL).with_mods(size(to.len())).with_dst(to);
    inst.with_src(base).with_src(Operand::ABSENT).with_src(offset as u32)
}

pub fn store(base: Reg, offset: i32, from: &[Reg]) -> Inst {
    let inst = Inst::new(Op::STL).with_mods(size(from.len()));
    inst.with_src(base).with_src(Operand::ABSENT).with_src(offset as u32).with_src(from)
}

pub fn general(number: u32) -> Reg {
    Reg::physical(File::General, number)
}

pub fn pair(file: File, first: u32) -> [Reg; 2] {
    [first, first + 1].map(|number| Reg::physical(file, number))
}

/// Instructions to add to one block, each before the instruction with the given index.
#[derive(Default)]
pub struct Insertions {
    pending: Vec<(usize, Inst)>,
}

impl Insertions {
    /// The indices must not decrease.
    pub fn push(&mut self, before: usize, pos: Pos, inst: Inst) {
        self.pending.push((before, inst.at(pos)));
    }

    pub fn extend(&mut self, before: usize, pos: Pos, insts: impl IntoIterator<Item = Inst>) {
        self.pending.extend(insts.into_iter().map(|inst| (before, inst.at(pos))));
    }

    pub fn apply(&mut self, insts: &mut Vec<Inst>) {
        if self.pending.is_empty() {
            return;
        }
        let merged = Vec::with_capacity(insts.len() + self.pending.len());
        let mut old = std::mem::replace(insts, merged).into_iter();
        let mut taken = 0;
        for (before, inst) in self.pending.drain(..) {
            insts.extend(old.by_ref().take(before - taken));
            taken = before;
            insts.push(inst);
        }
        insts.extend(old);
    }
}
