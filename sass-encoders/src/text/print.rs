//! Instructions to text.

use sass::{
    Control, Dst, File, Flags, Inst, Kind, Mod, Op, OperandRef, Reg, SCOREBOARDS, Src, SrcIndex, Target,
};

use super::literal::{Notation, hex};
use super::{FLAG_SUFFIXES, MATRIX_SUFFIXES, hides_packed_types, mnemonic};
use crate::INSTRUCTION_BYTES;
use crate::decode::decode_operation;
use crate::encode::find_form;
use crate::field::bit;
use crate::form::Form;
use crate::slot::{Address, CodeBase, Codec, Decoration, Literal, Position, Slot};
use crate::targets::{AMPERE_AND_ADA, BEFORE_HOPPER, HOPPER, TURING};

/// What nvdisasm prints, without the semicolon. What cannot be encoded is [described](describe) instead.
pub fn print(target: Target, inst: &Inst, address: u32) -> String {
    text(target, inst, address, false)
}

/// The full text, from which [`parse`](crate::parse) gets the same word again.
pub fn print_with_control(target: Target, inst: &Inst, address: u32) -> String {
    format!("{} {}", control_text(inst.control), text(target, inst, address, true))
}

/// Any instruction, valid or not, with every operand in its position and every tuple in full.
pub fn describe(inst: &Inst) -> String {
    let list = |operands: &mut dyn Iterator<Item = OperandRef<'_>>| {
        let texts: Vec<_> = operands.map(|operand| with_flags(describe_operand(operand), operand)).collect();
        texts.join(", ")
    };
    let (dsts, srcs) = (list(&mut inst.dsts()), list(&mut inst.srcs()));
    let separator = if dsts.is_empty() { "" } else { " = " };
    format!("{}{}{:?} {dsts}{separator}{srcs}", guard_text(inst), inst.op.info().name, inst.mods)
        .trim_end()
        .into()
}

fn describe_operand(operand: OperandRef<'_>) -> String {
    match (operand.kind, operand.regs) {
        (Kind::Absent, _) => "_".into(),
        (Kind::Reg, [reg]) => reg.to_string(),
        (Kind::Reg, regs) => format!("{regs:?}"),
        _ => plain_operand(operand),
    }
}

fn text(target: Target, inst: &Inst, address: u32, is_full: bool) -> String {
    // Decoding settles what is left out, whichever way the instruction was built.
    let settled = find_form(target, inst, address)
        .ok()
        .and_then(|(form, word)| Some((form, word, decode_operation(target, word, address)?)));
    match settled {
        Some((form, word, inst)) => Printer { target, form, word, inst: &inst, address, is_full }.run(),
        None => describe(inst),
    }
}

fn control_text(control: Control) -> String {
    let digit = |number: Option<u8>| number.map_or("-".into(), |number| number.to_string());
    let waits: String =
        (0..SCOREBOARDS).map(|number| digit((control.wait >> number & 1 != 0).then_some(number))).collect();
    let (read, write) = (digit(control.read_scoreboard), digit(control.write_scoreboard));
    format!("[B{waits}:R{read}:W{write}:{}:S{:02}]", if control.yields { 'Y' } else { '-' }, control.stall)
}

fn guard_text(inst: &Inst) -> String {
    inst.guard().map_or(String::new(), |guard| {
        format!("@{}{} ", if guard.negated { "!" } else { "" }, guard.predicate)
    })
}

/// An operand without its flags; a tuple is its first register.
fn plain_operand(operand: OperandRef<'_>) -> String {
    match (operand.kind, operand.regs.first()) {
        (Kind::Reg, Some(reg)) => reg.to_string(),
        (Kind::Imm(bits) | Kind::Code(bits), _) => hex(bits.into()),
        (Kind::Const { bank, offset }, None) => format!("c[{bank:#x}][{}]", hex((offset as i16).into())),
        (Kind::Const { bank, offset: 0 }, Some(index)) => format!("c[{bank:#x}][{index}]"),
        (Kind::Const { bank, offset }, Some(index)) => {
            format!("c[{bank:#x}][{index}+{}]", hex(offset.into()))
        }
        (Kind::Special(special), _) => special.name().map_or_else(|| format!("SR{}", special.0), Into::into),
        (kind, _) => format!("{kind:?}"),
    }
}

fn with_flags(mut text: String, operand: OperandRef<'_>) -> String {
    let mut flags = operand.flags;
    if flags.contains(Flags::ABS) {
        text = format!("|{text}|");
    }
    if flags.contains(Flags::REUSE) {
        text += ".reuse";
    }
    for (flag, suffix) in FLAG_SUFFIXES {
        if flags.contains(flag) {
            flags.remove(flag);
            text = format!("{text}.{suffix}");
        }
    }
    let sign = match operand.file() {
        _ if flags.contains(Flags::NEG) => "-",
        _ if !flags.contains(Flags::NOT) => "",
        Some(file) if file.is_predicate() => "!",
        _ => "~",
    };
    format!("{sign}{text}")
}

struct Printer<'a> {
    target: Target,
    form: &'a Form,
    word: u128,
    inst: &'a Inst,
    address: u32,
    is_full: bool,
}

impl Printer<'_> {
    fn run(&self) -> String {
        let mut text = guard_text(self.inst) + &mnemonic(self.target, self.inst.op) + self.multiply_alias();
        for field in self.form.mods.iter().filter(|field| field.targets.has(self.target)) {
            for &modifier in field.read(self.word).unwrap_or_default() {
                let is_hidden = match modifier {
                    Mod::EXPLICIT_DESC | Mod::BATCH_START | Mod::BATCH_END => !self.is_full,
                    Mod::F16 | Mod::F32 => hides_packed_types(self.target, self.inst.op),
                    _ => field.apart,
                };
                if !is_hidden {
                    // A warpgroup MMA's depth continues the name of its shape.
                    text += if modifier.name().starts_with('x') { "" } else { "." };
                    text += modifier.name();
                }
            }
        }
        let mut separator = " ";
        for slot in self.form.slots.iter().filter(|slot| slot.exists(&self.inst.mods)) {
            if let Some(operand) = self.slot(slot) {
                text += if slot.decoration == Decoration::Joined { " " } else { separator };
                text += &operand;
                separator = ", ";
            }
        }
        text
    }

    /// nvdisasm names the simpler operation that an `IMAD` amounts to.
    fn multiply_alias(&self) -> &'static str {
        let inst = self.inst;
        if inst.op != Op::IMAD || inst.has(Mod::X) || inst.srcs().any(|src| src.file() == Some(File::Uniform))
        {
            return "";
        }
        let is_zero = |index| inst.src(index).reg() == Some(Reg::RZ);
        match inst.src(1).imm() {
            _ if is_zero(0) || is_zero(1) => ".MOV",
            Some(0) => ".MOV",
            Some(1) if is_zero(2) => ".MOV",
            Some(1) => ".IADD",
            Some(0x1_0000 | 0x8000_0000) => "",
            Some(factor) if factor.is_power_of_two() && is_zero(2) => ".SHL",
            _ => "",
        }
    }

    fn slot(&self, slot: &Slot) -> Option<String> {
        let operand = slot.position.of(self.inst);
        let number =
            |literal, bits| Notation::new(literal, self.inst.op, &self.inst.mods).print(bits, self.is_full);
        let is_predicate_mask = matches!(self.inst.op, Op::R2P | Op::UR2UP) && !self.is_full;
        let text = match (&slot.codec, operand.kind) {
            (Codec::Keyword(field), _) => {
                return Some(self.form.mods[usize::from(*field)].read(self.word)?.first()?.name().into());
            }
            (Codec::AllPredicates, _) => {
                return Some(if self.form.guard_file.is_uniform() { "UPR" } else { "PR" }.into());
            }
            (Codec::Address(address), _) => return Some(self.memory_address(slot, address)),
            // The second of two results that are left out when discarded needs the first in its place.
            (_, Kind::Absent) if self.is_full && self.precedes_second_carry(slot) => {
                Reg::constant(self.form.file(File::Predicate)).to_string()
            }
            (_, Kind::Reg) if self.hides_low_result(slot) => return None,
            (_, Kind::Absent) if self.inst.op == Op::R2UR && self.inst.has(Mod::OR) => Reg::PT.to_string(),
            (_, Kind::Absent) => return None,
            (_, Kind::Imm(0xff)) if is_predicate_mask => return None,
            (_, Kind::Imm(bits)) if self.inst.op == Op::P2R && BEFORE_HOPPER.has(self.target) => {
                hex((bits as i32).into())
            }
            (_, Kind::Imm(bits)) if self.inst.op == Op::HADD2 && TURING.has(self.target) && !self.is_full => {
                Notation::new(Literal::HalfPair, Op::HMUL2, &self.inst.mods).print(bits, false)
            }
            (Codec::Immediate { literal, .. }, Kind::Imm(bits)) => number(*literal, bits),
            (Codec::Flexible(flexible), Kind::Imm(bits)) => number(flexible.literal, bits),
            (Codec::Flexible(_), Kind::Const { .. }) if self.takes_suffix(slot) => {
                plain_operand(operand).replace("][", "] [")
            }
            (Codec::Constant { index: Some(File::General) }, Kind::Const { bank, offset: 0 })
                if operand.regs.is_empty() =>
            {
                format!("c[{bank:#x}][RZ]")
            }
            (Codec::BoundHandle, Kind::Const { bank, offset }) => format!("{bank:#x}, {:#x}", offset / 4),
            (Codec::Code { base: CodeBase::NextShownAsDistance, .. }, Kind::Code(place)) => {
                hex(i64::from(place) - i64::from(self.address) - i64::from(INSTRUCTION_BYTES))
            }
            (Codec::MatrixDescriptors { .. }, _) => {
                let first = operand.reg()?;
                let first = if first.is_constant() {
                    first
                } else {
                    Reg::physical(File::Uniform, first.number() & !3)
                };
                let suffixes = MATRIX_SUFFIXES.iter().filter(|&&modifier| self.inst.has(modifier));
                suffixes.fold(format!("gdesc[{first}]"), |text, modifier| text + "." + modifier.name())
            }
            _ => plain_operand(operand),
        };
        // nvdisasm does not show the reuse of a sparse MMA's metadata.
        if slot.reuse == bit(125) && !self.is_full {
            return Some(text);
        }
        // Only a general register of a half-precision operation has its selector outside the bars.
        if operand.flags.contains(Flags::ABS)
            && (self.converts_float() || operand.file() != Some(File::General))
        {
            let outer = operand.flags & (Flags::ABS | Flags::NEG);
            let inner = with_flags(text, operand.toggled(outer));
            return Some(with_flags(inner, OperandRef { flags: outer, ..operand }));
        }
        let decoration = if operand.flags.contains(Flags::COL) { Decoration::None } else { slot.decoration };
        let (before, after) = decoration.text();
        Some(format!("{before}{}{after}", with_flags(text, operand)))
    }

    /// nvdisasm puts a space in a constant that could have a suffix.
    fn takes_suffix(&self, slot: &Slot) -> bool {
        let has_selector = slot.flags.selected.len() > 0;
        slot.decoration == Decoration::Sign
            || (has_selector && (self.converts_half() || !self.converts_float()))
    }

    fn converts_float(&self) -> bool {
        matches!(self.inst.op, Op::F2F | Op::F2I | Op::FRND | Op::MUFU)
    }

    fn converts_half(&self) -> bool {
        matches!(self.inst.mods.iter().rfind(|modifier| modifier.is_ordered()), Some(Mod::F16 | Mod::BF16))
    }

    fn hides_low_result(&self, slot: &Slot) -> bool {
        let operand = slot.position.of(self.inst);
        TURING.has(self.target)
            && self.inst.op == Op::ISETP
            && slot.position == Position::Src(Src::LowResult.position(Op::ISETP) as u8)
            && (operand.reg(), operand.flags) == (Some(Reg::PT), Flags::empty())
            && !self.is_full
    }

    fn precedes_second_carry(&self, slot: &Slot) -> bool {
        matches!(self.inst.op, Op::IADD3 | Op::UIADD3)
            && slot.position == Position::Dst(1)
            && !self.inst.dst(Dst::SecondCarry).is_absent()
    }

    fn memory_address(&self, slot: &Slot, address: &Address) -> String {
        let [base, uniform_base, offset] =
            [0, 1, 2].map(|distance| slot.position.after(distance).of(self.inst));
        let descriptor = match address.described.len() {
            0 => self.descriptor_after_shared_base(slot),
            _ => slot.position.after(3).of(self.inst).reg(),
        };
        let shows_descriptor = self.is_full || HOPPER.has(self.target) || self.inst.has(Mod::EXPLICIT_DESC);
        let prefix =
            descriptor.filter(|_| shows_descriptor).map_or(String::new(), |reg| format!("desc[{reg}]"));

        let has_uniform_field =
            descriptor.is_some() || !uniform_base.is_absent() || address.is_always_uniform();
        let size = match address.wide.len() {
            0 if slot.width == crate::width::Width::Fixed(2) => ".64",
            0 => "",
            _ if self.inst.op == Op::LDGSTS && address.uniform.is_none() => ".64",
            _ if !has_uniform_field => "",
            _ if address.wide.is_set(self.word) => ".64",
            _ => ".U32",
        };
        let uniform = uniform_base.reg().or((address.shows_zero && descriptor.is_none()).then_some(Reg::URZ));
        let hides_base = base.reg() == Some(Reg::RZ)
            && match (base.flags.is_empty(), size) {
                (false, _) => uniform.is_none() && !offset.is_absent() && !self.is_full,
                (true, ".U32") => AMPERE_AND_ADA.has(self.target) && !self.is_full,
                (true, _) => uniform.is_some(),
            };
        let parts = [
            base.reg().filter(|_| !hides_base).map(|reg| with_flags(format!("{reg}{size}"), base)),
            uniform.map(|reg| reg.to_string()),
            offset.imm().map(|bits| match (base.is_absent() || hides_base) && uniform.is_none() {
                true if !self.is_full && !matches!(self.inst.op, Op::LDSM | Op::STSM) => {
                    hex(address.offset.get(self.word) as i64)
                }
                _ => hex((bits as i32).into()),
            }),
        ];
        format!("{prefix}[{}]", parts.into_iter().flatten().collect::<Vec<_>>().join("+"))
    }

    /// The global address of an `LDGSTS` may take its descriptor from the shared address's uniform pair.
    fn descriptor_after_shared_base(&self, slot: &Slot) -> Option<Reg> {
        let is_source = self.inst.op == Op::LDGSTS && slot.position != Position::Src(0);
        self.inst.src(1).regs.get(1).copied().filter(|_| is_source)
    }
}
