//! Words to instructions.

use sass::{Control, File, Flags, Guard, Inst, Kind, Mod, Mods, Operand, Reg, SpecialReg, Target};

use crate::encode::{self, control_bits, find_form};
use crate::field::*;
use crate::form::Form;
use crate::slot::{self, Absent, Address, CodeBase, Codec, FlagFields, Flexible, Position, Slot};
use crate::{Error, INSTRUCTION_BYTES, table};

/// The instruction that [`encode`](crate::encode) turns into exactly this word.
pub fn decode(target: Target, word: u128, address: u32) -> Result<Inst, Error> {
    let control = read_control(word);
    let inst = control_bits(control).ok().and_then(|bits| decode_operation(target, word ^ bits, address));
    let mut inst = inst.ok_or(Error::Decode { target, word })?;
    inst.control = control;
    Ok(inst)
}

/// Decodes a word whose control fields are zero.
pub fn decode_operation(target: Target, word: u128, address: u32) -> Option<Inst> {
    table::of_opcode(OPCODE.get(word))
        .filter(|form| form.targets.has(target) && word & form.fixed_mask == form.fixed)
        .filter_map(|form| read_form(target, form, word, address))
        .find(|inst| find_form(target, inst, address).is_ok_and(|(_, again)| again == word))
}

fn read_control(word: u128) -> Control {
    let scoreboard = |field: Field| Some(field.get(word)).filter(|&number| number != NO_SCOREBOARD);
    Control {
        stall: STALL.get(word) as u8,
        yields: !STAYS.is_set(word),
        write_scoreboard: scoreboard(WRITE_SCOREBOARD).map(|number| number as u8),
        read_scoreboard: scoreboard(READ_SCOREBOARD).map(|number| number as u8),
        wait: WAIT.get(word) as u8,
    }
}

/// Operands by [`Position::index`], while an instruction is put together in any order.
#[derive(Clone)]
pub struct Operands([Operand; Position::COUNT]);

impl Operands {
    pub const NONE: Self = Self([const { Operand::ABSENT }; Position::COUNT]);

    pub fn set(&mut self, position: Position, operand: Operand) {
        self.0[position.index()] = operand;
    }

    pub fn add_to(&self, inst: &mut Inst) {
        fn trimmed(operands: &[Operand]) -> &[Operand] {
            &operands[..operands.iter().rposition(|operand| !operand.is_absent()).map_or(0, |last| last + 1)]
        }
        let (dsts, srcs) = self.0[..Position::Nowhere.index()].split_at(Position::MAX_DSTS);
        trimmed(dsts).iter().for_each(|operand| inst.push_dst(operand.borrowed()));
        trimmed(srcs).iter().for_each(|operand| inst.push_src(operand.borrowed()));
    }
}

/// What the fields of `form` say. Bits outside them are not looked at.
pub fn read_form(target: Target, form: &Form, word: u128, address: u32) -> Option<Inst> {
    let mut inst = Inst::new(form.op);
    for field in form.mods.iter().filter(|field| field.targets.has(target)) {
        let mods = field.read(word)?;
        if inst.mods.len() + mods.len() > Mods::CAPACITY {
            return None;
        }
        mods.iter().for_each(|&modifier| inst.mods.push(modifier));
    }
    let mut decoder = Decoder { form, inst: &inst, word, address, operands: Operands::NONE };
    for slot in form.slots.iter().filter(|slot| slot.exists(&inst.mods)) {
        let operand = decoder.slot(slot)?;
        decoder.operands.set(slot.position, operand);
    }
    let operands = decoder.operands;
    operands.add_to(&mut inst);
    let predicate = Reg::physical(form.guard_file, GUARD.get(word) as u32);
    let negated = GUARD_NEGATED.is_set(word);
    inst.set_guard((negated || !predicate.is_constant()).then_some(Guard { predicate, negated }));
    Some(inst)
}

struct Decoder<'a> {
    form: &'a Form,
    /// Has its modifiers, and no operands yet.
    inst: &'a Inst,
    word: u128,
    address: u32,
    operands: Operands,
}

impl Decoder<'_> {
    fn slot(&mut self, slot: &Slot) -> Option<Operand> {
        let word = self.word;
        if let Absent::Hidden(value) = slot.absent
            && word & encode::raw_field(self.form, slot).mask() == encode::raw_value(self.form, slot, value)
        {
            return Some(Operand::ABSENT);
        }
        let width = slot.width.of(self.form.op, &self.inst.mods, word);
        let mut flag_fields = &slot.flags;
        let mut operand = match &slot.codec {
            &Codec::Register { file, start, invert } => {
                let file = self.form.file(file);
                tuple(file, slot::register_field(file, start).get(word) ^ u64::from(invert), width)
            }
            Codec::Repeat(first) => self.operands.0[first.index()].clone(),
            Codec::Immediate { field, .. } => (field.get(word) as u32).into(),
            Codec::Flexible(flexible) => {
                let (operand, flags) = self.flexible(slot, flexible, width);
                flag_fields = flags;
                operand
            }
            &Codec::Constant { index } => {
                let index = index.and_then(|file| self.register(file, 24, 1).reg());
                let index = index.filter(|reg| !reg.is_constant());
                let offset = match index {
                    Some(_) => CONSTANT_BYTE.get_signed(word) as i32,
                    None => CONSTANT_BYTE.get(word) as i32,
                };
                let constant = Operand::constant(CONSTANT_BANK.get(word) as u8, offset);
                Operand { regs: index.into_iter().collect(), ..constant }
            }
            Codec::BoundHandle => self.constant_word(),
            Codec::Address(address) => self.memory_address(slot, address, width),
            Codec::Special => Kind::Special(SpecialReg(SPECIAL.get(word) as u8)).into(),
            &Codec::Code { field, shift, base } => {
                let next = i64::from(self.address) + i64::from(INSTRUCTION_BYTES);
                let origin = if base == CodeBase::Zero { 0 } else { next };
                Kind::Code(u32::try_from(origin + (field.get_signed(word) << shift)).ok()?).into()
            }
            &Codec::MatrixDescriptors { start, has_first } => {
                let number = slot::register_field(File::Uniform, start).get(word);
                match has_first || number == Reg::URZ.number().into() {
                    true => tuple(File::Uniform, number, 4),
                    false => tuple(File::Uniform, number + 2, 2),
                }
            }
            Codec::Keyword(_) | Codec::AllPredicates => Operand::ABSENT,
        };
        let (neg, not) = encode::sign_fields(flag_fields, self.inst);
        operand.flags = *flag_fields.selector.choices().get(flag_fields.selected.get(word) as usize)?;
        operand.flags.set(Flags::NEG, neg.is_set(word));
        operand.flags.set(Flags::NOT, not.is_set(word));
        operand.flags.set(Flags::ABS, flag_fields.abs.is_set(word));
        operand.flags.set(Flags::REUSE, slot.reuse.is_set(word));
        Some(operand)
    }

    fn register(&self, file: File, start: u8, width: usize) -> Operand {
        tuple(file, slot::register_field(file, start).get(self.word), width)
    }

    fn constant_word(&self) -> Operand {
        Operand::constant(CONSTANT_BANK.get(self.word) as u8, 4 * CONSTANT_WORD.get(self.word) as i32)
    }

    fn flexible<'s>(
        &self,
        slot: &'s Slot,
        flexible: &'s Flexible,
        width: usize,
    ) -> (Operand, &'s FlagFields) {
        let variant = VARIANT.get(self.word) as u8;
        let file = self.form.file(File::General);
        match flexible.variants.iter().position(|&own| own == variant) {
            Some(0) => ((IMMEDIATE.get(self.word) as u32).into(), &FlagFields::NONE),
            Some(1) => (self.constant_word(), &slot.flags),
            Some(_) => (self.register(File::Uniform, 32, width), &slot.flags),
            None if flexible.home == 64 || (flexible.gives_way && slot::VARIANTS_OF_C.contains(&variant)) => {
                (self.register(file, 64, width), &flexible.high_flags)
            }
            None => (self.register(file, flexible.home, width), &slot.flags),
        }
    }

    /// Returns the base, and records the operands after it.
    fn memory_address(&mut self, slot: &Slot, address: &Address, width: usize) -> Operand {
        let word = self.word;
        let offset = address.offset.get_signed(word);
        if offset != 0 {
            self.operands.set(slot.position.after(2), (offset as u32).into());
        }
        let uniform = address.uniform.filter(|_| address.is_always_uniform() || HAS_UNIFORM.is_set(word));
        let mut has_uniform_base = false;
        match uniform {
            Some(start) if address.described.is_set(word) => {
                self.operands.set(slot.position.after(3), self.register(File::Uniform, start, 2));
            }
            Some(start) => {
                let base = self.register(File::Uniform, start, encode::uniform_width(address, self.inst));
                has_uniform_base = !(address.is_always_uniform() && base.reg() == Some(Reg::URZ));
                if has_uniform_base {
                    self.operands.set(slot.position.after(1), base);
                }
            }
            None => {}
        }
        let is_extended = address.wide.len() > 0 && self.inst.has(Mod::E);
        let is_narrow = is_extended && has_uniform_base && !address.wide.is_set(word);
        let width = if is_extended { 2 - usize::from(is_narrow) } else { width };
        let base = address.base.map_or(Operand::ABSENT, |start| self.register(File::General, start, width));
        let is_only_part = !has_uniform_base && offset == 0;
        let is_shown =
            is_narrow || is_only_part || address.described.is_set(word) || slot.flags.selected.is_set(word);
        if base.reg() == Some(Reg::RZ) && !is_shown { Operand::ABSENT } else { base }
    }
}

fn tuple(file: File, first: u64, width: usize) -> Operand {
    let first = first as u32;
    let width = if first == file.size() { 1 } else { width.max(1) as u32 };
    let regs = (first..first + width).map(|number| Reg::physical(file, number)).collect();
    Operand { kind: Kind::Reg, flags: Flags::empty(), regs }
}
