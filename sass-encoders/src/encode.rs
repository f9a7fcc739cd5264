//! Instructions to words.

use sass::{Control, File, Flags, Inst, Kind, Mod, OperandRef, Reg, SCOREBOARDS, Target};

use crate::error::{Misfit, Problem};
use crate::field::*;
use crate::form::Form;
use crate::modifiers::{Choice, signature};
use crate::slot::{self, Absent, Address, CodeBase, Codec, FlagFields, Flexible, Position, Slot};
use crate::targets::HOPPER;
use crate::{INSTRUCTION_BYTES, exceptions, table};

/// The first form that fits, and the word without its control fields.
#[inline]
pub fn find_form(target: Target, inst: &Inst, address: u32) -> Result<(&'static Form, u128), Misfit> {
    let mut nearest = Misfit::Operation;
    for form in table::of_op(inst.op).filter(|form| form.targets.has(target)) {
        match Encoder::new(target, form, inst, address).run() {
            Ok(word) => return Ok((form, word)),
            Err(misfit) if misfit.nearness() > nearest.nearness() => nearest = misfit,
            Err(_) => {}
        }
    }
    Err(nearest)
}

pub fn control_bits(control: Control) -> Result<u128, Misfit> {
    let longest_stall = if control.yields { 15 } else { 11 };
    if control.stall > longest_stall || (control.stall == 0 && !control.yields) {
        return Err(Misfit::Control("the stall must be 1 to 11, or 0 to 15 with yield"));
    }
    let scoreboard = |scoreboard: Option<u8>| match scoreboard {
        None => Ok(NO_SCOREBOARD),
        Some(number) if number < SCOREBOARDS => Ok(number.into()),
        Some(_) => Err(Misfit::Control("there is no such scoreboard")),
    };
    Ok(STALL.place(control.stall.into())
        | STAYS.place((!control.yields).into())
        | WRITE_SCOREBOARD.place(scoreboard(control.write_scoreboard)?)
        | READ_SCOREBOARD.place(scoreboard(control.read_scoreboard)?)
        | WAIT.place_unsigned(control.wait.into()).ok_or(Misfit::Control("there is no such scoreboard"))?)
}

/// An attempt to put one instruction into one form.
pub struct Encoder<'a> {
    target: Target,
    form: &'a Form,
    inst: &'a Inst,
    address: u32,
    word: u128,
    /// Text names only the first register of a tuple.
    checks_widths: bool,
}

type Fit<T = ()> = Result<T, Problem>;

impl<'a> Encoder<'a> {
    #[inline]
    pub fn new(target: Target, form: &'a Form, inst: &'a Inst, address: u32) -> Self {
        Self { target, form, inst, address, word: form.fixed, checks_widths: true }
    }

    pub fn ignoring_widths(self) -> Self {
        Self { checks_widths: false, ..self }
    }

    #[inline]
    pub fn run(mut self) -> Result<u128, Misfit> {
        self.modifiers()?;
        // Backwards, since a texture's channel mask comes last and gives its results their widths.
        for slot in self.form.slots.iter().rev() {
            self.slot(slot).map_err(|problem| Misfit::Operand(slot.position, problem))?;
        }
        self.refuse_spare_operands()?;
        exceptions::check(self.target, self.inst)?;
        if !VARIANT.is_set(self.word) {
            self.word |= VARIANT.place(1);
        }
        if self.form.is_twin && self.form.fixed_mask & HAS_UNIFORM.mask() == 0 {
            self.word |= HAS_UNIFORM.mask();
        }
        let (guard, negated) = match self.inst.guard() {
            None => (slot::TRUE.into(), false),
            Some(guard) if self.is_guard(guard.predicate) => (guard.predicate.number(), guard.negated),
            Some(_) => return Err(Misfit::Guard),
        };
        Ok(self.word | GUARD.place(guard.into()) | GUARD_NEGATED.place(negated.into()))
    }

    fn is_guard(&self, reg: Reg) -> bool {
        !reg.is_virtual() && reg.file() == self.form.guard_file && reg.number() <= slot::TRUE.into()
    }

    /// Each field takes the longest of its choices that the modifiers not yet taken can supply.
    #[inline]
    fn modifiers(&mut self) -> Result<(), Misfit> {
        let mods: &[Mod] = &self.inst.mods;
        let present = signature(mods);
        let mut left = (1u32 << mods.len()) - 1;
        for field in self.form.mods.iter().filter(|field| field.targets.has(self.target)) {
            let mut best: Option<(&Choice, u32)> = None;
            let choices = if left == 0 { &[] } else { field.choices };
            for choice in choices.iter().filter(|choice| choice.signature & !present == 0) {
                if best.is_none_or(|(known, _)| choice.mods().len() > known.mods().len())
                    && let Some(rest) = take(mods, left, choice.mods())
                {
                    best = Some((choice, rest));
                }
            }
            let value = match (best, field.default) {
                (Some((choice, rest)), _) => {
                    left = rest;
                    choice.value
                }
                (None, Some(default)) => default,
                (None, None) => return Err(Misfit::MissingModifier(field.choices[0].mods()[0])),
            };
            self.word |= field.field.place(value.into());
        }
        while left != 0 {
            let spare = mods[left.trailing_zeros() as usize];
            if spare != Mod::VOLATILE {
                return Err(Misfit::Modifier(spare));
            }
            left &= left - 1;
        }
        Ok(())
    }

    #[inline]
    fn refuse_spare_operands(&self) -> Result<(), Misfit> {
        let (dsts, srcs) = (self.inst.dst_count(), self.inst.src_count());
        if dsts > Position::MAX_DSTS || srcs >= Position::COUNT - Position::MAX_DSTS {
            return Err(Misfit::Operand(Position::Nowhere, Problem::Unexpected));
        }
        let given = ((1u16 << dsts) - 1) | ((1u16 << srcs) - 1) << Position::MAX_DSTS;
        let mut spare = given & !self.form.positions;
        while spare != 0 {
            let index = spare.trailing_zeros() as u8;
            let position =
                index.checked_sub(Position::MAX_DSTS as u8).map_or(Position::Dst(index), Position::Src);
            if !position.of(self.inst).is_absent() {
                return Err(Misfit::Operand(position, Problem::Unexpected));
            }
            spare &= spare - 1;
        }
        Ok(())
    }

    #[inline]
    fn slot(&mut self, slot: &Slot) -> Fit {
        let operand = slot.position.of(self.inst);
        if !slot.exists(&self.inst.mods) {
            self.word |= raw_value(self.form, slot, slot.idle);
            return if operand.is_absent() { Ok(()) } else { Err(Problem::Unexpected) };
        }
        if let (Kind::Absent, Absent::Shown(value) | Absent::Hidden(value)) = (operand.kind, slot.absent) {
            self.word |= raw_value(self.form, slot, value);
            return Ok(());
        }
        let mut flag_fields = &slot.flags;
        match (&slot.codec, operand.kind) {
            (&Codec::Register { file, start, invert }, _) => {
                let file = self.form.file(file);
                let number = self.tuple(operand, file, self.width(slot))?;
                self.word |= slot::register_field(file, start).place(number ^ u64::from(invert));
            }
            (Codec::Flexible(flexible), _) => flag_fields = self.flexible(slot, flexible, operand)?,
            (&Codec::Immediate { field, .. }, Kind::Imm(value)) => {
                self.put(field.place_unsigned(value.into()))?
            }
            (Codec::Address(address), _) => self.memory_address(slot, address)?,
            (&Codec::Constant { index }, Kind::Const { bank, offset }) => {
                self.indexed_constant(operand.regs, index, bank, offset)?;
            }
            (Codec::BoundHandle, Kind::Const { bank, offset }) if operand.regs.is_empty() => {
                self.constant_word(bank, offset, 1)?;
            }
            (Codec::Special, Kind::Special(special)) => self.word |= SPECIAL.place(special.0.into()),
            (&Codec::Code { field, shift, base }, Kind::Code(place)) => {
                let next = i64::from(self.address) + i64::from(INSTRUCTION_BYTES);
                let distance = i64::from(place) - if base == CodeBase::Zero { 0 } else { next };
                self.put(field.place_signed(distance >> shift).filter(|_| place % INSTRUCTION_BYTES == 0))?;
            }
            (&Codec::MatrixDescriptors { start, has_first }, Kind::Reg) => {
                let number = self.matrix_descriptors(operand, has_first)?;
                self.word |= slot::register_field(File::Uniform, start).place(number);
            }
            (&Codec::Repeat(first), Kind::Reg) if first.of(self.inst).regs == operand.regs => {}
            (Codec::Keyword(_) | Codec::AllPredicates, _) => {}
            _ => return Err(Problem::Kind),
        }
        if operand.flags.is_empty() { Ok(()) } else { self.flags(slot, flag_fields, operand) }
    }

    #[inline]
    fn put(&mut self, bits: Option<u128>) -> Fit {
        self.word |= bits.ok_or(Problem::Range)?;
        Ok(())
    }

    #[inline]
    fn width(&self, slot: &Slot) -> usize {
        slot.width.of(self.form.op, &self.inst.mods, self.word)
    }

    /// The number of the first register of a valid tuple.
    #[inline]
    fn tuple(&self, operand: OperandRef<'_>, file: File, width: usize) -> Fit<u64> {
        let first = operand.reg().filter(|reg| reg.file() == file).ok_or(Problem::Kind)?;
        let (number, count) = (first.number(), operand.regs.len() as u32);
        if first.is_constant() && count == 1 && file != File::Barrier {
            return Ok(number.into());
        }
        if count as usize != width && self.checks_widths {
            return Err(Problem::Width(width as u8));
        }
        let is_run = || (number..).zip(operand.regs).all(|(number, &reg)| reg == Reg::physical(file, number));
        let alignment = width.next_power_of_two().min(4) as u32;
        if number & (alignment - 1) != 0 || number + width as u32 > file.size() || !is_run() {
            return Err(Problem::Tuple);
        }
        Ok(number.into())
    }

    /// Returns where the operand's flags go.
    #[inline]
    fn flexible<'s>(
        &mut self,
        slot: &'s Slot,
        flexible: &'s Flexible,
        operand: OperandRef<'_>,
    ) -> Fit<&'s FlagFields> {
        let file = self.form.file(File::General);
        let is_moved = flexible.gives_way && slot.position.after(1).of(self.inst).file() != Some(file);
        if operand.file() == Some(file) {
            let start = if is_moved { 64 } else { flexible.home };
            let number = self.tuple(operand, file, self.width(slot))?;
            self.word |= slot::register_field(file, start).place(number);
            return Ok(if start == 64 { &flexible.high_flags } else { &slot.flags });
        }
        let kinds = if self.form.is_twin { flexible.kinds & slot::IMM } else { flexible.kinds };
        let takes = |kind: u8| kinds & kind != 0 && !is_moved;
        let (variant, flags) = match operand.kind {
            Kind::Imm(value) if takes(slot::IMM) => {
                self.word |= IMMEDIATE.place(value.into());
                (flexible.variants[0], &FlagFields::NONE)
            }
            Kind::Const { bank, offset } if takes(slot::CONST) && operand.regs.is_empty() => {
                self.constant_word(bank, offset, self.width(slot))?;
                (flexible.variants[1], &slot.flags)
            }
            Kind::Reg if takes(slot::UR) => {
                let number = self.tuple(operand, File::Uniform, self.width(slot))?;
                self.word |= slot::register_field(File::Uniform, 32).place(number) | HAS_UNIFORM.mask();
                (flexible.variants[2], &slot.flags)
            }
            _ => return Err(Problem::Kind),
        };
        self.word |= VARIANT.place(variant.into());
        Ok(flags)
    }

    fn constant_word(&mut self, bank: u8, offset: i32, width: usize) -> Fit {
        let is_aligned = offset % (4 * width as i32) == 0;
        self.put(CONSTANT_WORD.place_unsigned((offset / 4) as u64).filter(|_| is_aligned))?;
        self.put(CONSTANT_BANK.place_unsigned(bank.into()))
    }

    fn indexed_constant(&mut self, index: &[Reg], file: Option<File>, bank: u8, offset: i32) -> Fit {
        let index = Some(index).filter(|regs| regs.first().is_some_and(|reg| !reg.is_constant()));
        match (index, file) {
            (None, None) => {}
            (None, Some(File::General)) => self.word |= slot::register_field(File::General, 24).mask(),
            (Some(regs), Some(file)) => {
                let index = OperandRef { kind: Kind::Reg, flags: Flags::empty(), regs };
                self.word |= slot::register_field(file, 24).place(self.tuple(index, file, 1)?);
            }
            _ => return Err(Problem::Kind),
        }
        self.put(match index {
            Some(_) => CONSTANT_BYTE.place_signed(offset.into()),
            None => CONSTANT_BYTE.place_unsigned(offset as u64),
        })?;
        self.put(CONSTANT_BANK.place_unsigned(bank.into()))
    }

    fn memory_address(&mut self, slot: &Slot, address: &Address) -> Fit {
        let [base, uniform_base, offset] =
            [0, 1, 2].map(|distance| slot.position.after(distance).of(self.inst));
        let descriptor = if address.described.len() > 0 { slot.position.after(3) } else { Position::Nowhere }
            .of(self.inst);
        if !(uniform_base.flags | offset.flags | descriptor.flags).is_empty() {
            return Err(Problem::Flags);
        }
        match offset.kind {
            Kind::Absent => {}
            Kind::Imm(bits) => self.put(address.offset.place_signed((bits as i32).into()))?,
            _ => return Err(Problem::Kind),
        }

        let is_extended = address.wide.len() > 0 && self.inst.has(Mod::E);
        let whole_width = if is_extended { 2 } else { self.width(slot) };
        let uniform = match (uniform_base.is_absent(), descriptor.is_absent()) {
            (true, true) => None,
            (false, true) => {
                Some(self.tuple(uniform_base, File::Uniform, uniform_width(address, self.inst))?)
            }
            (true, false) if is_extended && self.target.descriptor_offset().is_some() => {
                self.word |= address.described.mask();
                Some(self.tuple(descriptor, File::Uniform, 2)?)
            }
            _ => return Err(Problem::Kind),
        };
        let has_uniform_field = uniform.is_some() || address.is_always_uniform();
        if has_uniform_field {
            let start = address.uniform.ok_or(Problem::Kind)?;
            let number = uniform.unwrap_or(Reg::URZ.number().into());
            self.word |= slot::register_field(File::Uniform, start).place(number);
        }
        if let Some(variants) = address.variants {
            self.word |= VARIANT.place(variants[usize::from(has_uniform_field)].into());
            self.word |= HAS_UNIFORM.place(has_uniform_field.into());
        }

        // Beside a 64-bit uniform base, one register is an unsigned offset.
        let is_narrow = !uniform_base.is_absent()
            && (base.regs.len() == 1 || (base.is_absent() && HOPPER.has(self.target)));
        if is_extended && has_uniform_field && !is_narrow {
            self.word |= address.wide.mask();
        }
        match address.base {
            Some(start) => {
                let width = if is_narrow && is_extended { 1 } else { whole_width };
                let number = match base.kind {
                    Kind::Absent => Reg::RZ.number().into(),
                    _ => self.tuple(base, File::General, width)?,
                };
                self.word |= slot::register_field(File::General, start).place(number);
                Ok(())
            }
            None if base.is_absent() => Ok(()),
            None => Err(Problem::Kind),
        }
    }

    /// The field names the first of four registers, even when only the last two are read.
    fn matrix_descriptors(&self, operand: OperandRef<'_>, has_first: bool) -> Fit<u64> {
        if has_first || operand.regs.len() != 2 {
            return self.tuple(operand, File::Uniform, 4);
        }
        let number = self.tuple(operand, File::Uniform, 2)?;
        if number % 4 == 2 { Ok(number - 2) } else { Err(Problem::Tuple) }
    }

    fn flags(&mut self, slot: &Slot, fields: &FlagFields, operand: OperandRef<'_>) -> Fit {
        let mut left = operand.flags;
        let can_reuse = operand.file() == Some(File::General);
        let (neg, not) = sign_fields(fields, self.inst);
        let reuse = if can_reuse { slot.reuse } else { Field::NONE };
        for (flag, field) in
            [(Flags::NEG, neg), (Flags::NOT, not), (Flags::ABS, fields.abs), (Flags::REUSE, reuse)]
        {
            if left.contains(flag) && field.len() > 0 {
                self.word |= field.mask();
                left.remove(flag);
            }
        }
        let selected = fields.selector.choices().iter().position(|&choice| choice == left);
        self.word |=
            selected.and_then(|value| fields.selected.place_unsigned(value as u64)).ok_or(Problem::Flags)?;
        Ok(())
    }
}

/// Removes `wanted` from the modifiers whose bits are set in `left`. Types must go in their order.
#[inline]
fn take(mods: &[Mod], mut left: u32, wanted: &[Mod]) -> Option<u32> {
    for &modifier in wanted {
        let (index, &found) = mods.iter().enumerate().find(|&(index, &present)| {
            left >> index & 1 != 0 && (present == modifier || (present.is_ordered() && modifier.is_ordered()))
        })?;
        if found != modifier {
            return None;
        }
        left &= !(1 << index);
    }
    Some(left)
}

/// The fields for `NEG` and for `NOT`.
pub fn sign_fields(fields: &FlagFields, inst: &Inst) -> (Field, Field) {
    if fields.neg.len() > 0 && inst.has(Mod::X) {
        (Field::NONE, fields.neg)
    } else {
        (fields.neg, fields.not)
    }
}

pub fn uniform_width(address: &Address, inst: &Inst) -> usize {
    if address.wide.len() > 0 && inst.has(Mod::E) { 2 } else { address.uniform_width.into() }
}

/// The field that holds a slot's default or idle value. A predicate's includes its negation.
pub fn raw_field(form: &Form, slot: &Slot) -> Field {
    match slot.codec {
        Codec::Register { file, start, .. } if file.is_predicate() => {
            slot::register_field(file, start).then(slot.flags.not)
        }
        Codec::Register { file, start, .. } => slot::register_field(form.file(file), start),
        Codec::Flexible(flexible) => slot::register_field(form.file(File::General), flexible.home),
        Codec::Immediate { field, .. } | Codec::Code { field, .. } => field,
        _ => Field::NONE,
    }
}

/// A zero register's number is all ones in any file, so the field may cut it short.
#[inline]
pub fn raw_value(form: &Form, slot: &Slot, value: u8) -> u128 {
    raw_field(form, slot).place(value.into())
}
