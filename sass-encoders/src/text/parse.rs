//! Text to instructions.
//!
//! The text does not say which operands are left out or how wide a tuple is. So each form is tried with
//! each way to give it the operands; the first that encodes is decoded again, which fills in the rest.

use sass::{Control, File, Flags, Guard, Inst, Kind, Mod, Mods, Op, Operand, Reg, SpecialReg, Target};

use super::literal::{Notation, parse_integer};
use super::{FLAG_SUFFIXES, MATRIX_SUFFIXES, hides_packed_types, mnemonic};
use crate::decode::{Operands, decode_operation};
use crate::encode::Encoder;
use crate::error::Misfit;
use crate::form::Form;
use crate::slot::{Absent, Address, CodeBase, Codec, Literal, Slot};
use crate::{Error, INSTRUCTION_BYTES, table};

/// Reads what [`print`](crate::print) or [`print_with_control`](crate::print_with_control) writes.
/// Without control fields, the instruction has a stall of 1.
pub fn parse(target: Target, line: &str, address: u32) -> Result<Inst, Error> {
    parse_line(target, line, address).map_err(|reason| Error::Parse { line: line.trim().into(), reason })
}

/// Reads one instruction from each line, the first at address 0. `//` starts a comment. A line may start
/// with `name:`, and the name may then stand wherever an address does.
pub fn parse_listing(target: Target, text: &str) -> Result<Vec<Inst>, Error> {
    let (mut labels, mut lines) = (Vec::new(), Vec::new());
    let address_of = |index: usize| index as u32 * INSTRUCTION_BYTES;
    for line in text.lines() {
        let mut line = line.split("//").next().unwrap_or_default().trim();
        if let Some((label, rest)) = line.split_once(':').filter(|(label, _)| !label.contains(['[', ' '])) {
            labels.push((label, address_of(lines.len())));
            line = rest.trim();
        }
        if !line.is_empty() {
            lines.push(line.trim_end_matches([';', ' ']));
        }
    }
    let resolved = |line: &str| {
        let (rest, last) = line.rsplit_once(' ')?;
        labels.iter().find(|(label, _)| *label == last).map(|(_, address)| format!("{rest} {address:#x}"))
    };
    let parsed = |(index, line): (usize, &&str)| {
        parse(target, resolved(line).as_deref().unwrap_or(line), address_of(index))
    };
    lines.iter().enumerate().map(parsed).collect()
}

fn parse_line(target: Target, line: &str, address: u32) -> Result<Inst, String> {
    let line = line.trim().trim_end_matches(';').replace("] [0x", "][0x").replace("] [-0x", "][-0x");
    let mut words =
        line.split_whitespace().map(|word| word.trim_end_matches(',')).filter(|word| !word.is_empty());
    let mut next = || words.next().ok_or("there is no mnemonic");
    let mut word = next()?;
    let mut control = Control { stall: 1, ..Control::default() };
    if word.starts_with('[') {
        control = parse_control(word).ok_or("the control fields do not look like [B01----:R-:W2:Y:S04]")?;
        word = next()?;
    }
    let mut guard = None;
    if let Some(text) = word.strip_prefix('@') {
        let predicate = parse_register(text.trim_start_matches('!')).ok_or("the guard is not a predicate")?;
        guard = Some(Guard { predicate, negated: text.starts_with('!') });
        word = next()?;
    }
    let (op, mods) = parse_mnemonic(target, word)?;
    let pieces: Vec<&str> = words.collect();

    let mut parser = Parser { target, address, guard, nearest: None };
    let partial = Partial { mods, operands: Operands::NONE };
    let word = table::of_op(op)
        .filter(|form| form.targets.has(target))
        .find_map(|form| parser.assign(form, form.slots, &pieces, &partial));
    let mut inst = word.and_then(|word| decode_operation(target, word, address)).ok_or_else(|| {
        parser.nearest.map_or(format!("no form on {target} has these operands"), |misfit| misfit.to_string())
    })?;
    inst.control = control;
    Ok(inst)
}

fn parse_control(text: &str) -> Option<Control> {
    let fields: Vec<&str> = text.strip_prefix("[B")?.strip_suffix(']')?.split(':').collect();
    let [waits, read, write, yields @ ("Y" | "-"), stall] = fields[..] else { return None };
    let scoreboard = |text: &str| if text == "-" { Some(None) } else { text.parse().ok().map(Some) };
    let mut waited = waits.chars().filter(|&digit| digit != '-');
    Some(Control {
        stall: stall.strip_prefix('S')?.parse().ok()?,
        yields: yields == "Y",
        write_scoreboard: scoreboard(write.strip_prefix('W')?)?,
        read_scoreboard: scoreboard(read.strip_prefix('R')?)?,
        wait: waited.try_fold(0, |wait, digit| Some(wait | 1 << digit.to_digit(6)?))?,
    })
}

fn modifier_named(name: &str) -> Option<Mod> {
    Mod::EVERY.iter().copied().find(|modifier| modifier.name() == name)
}

fn push(mods: &mut Mods, modifier: Mod) -> Option<()> {
    (mods.len() < Mods::CAPACITY).then(|| mods.push(modifier))
}

fn parse_mnemonic(target: Target, text: &str) -> Result<(Op, Mods), String> {
    let first_letters = text.get(..2).unwrap_or(text);
    let (op, suffixes) = (Op::ALL.iter())
        .filter(|op| op.info().name.starts_with(first_letters))
        .filter_map(|&op| Some((op, text.strip_prefix(&mnemonic(target, op))?)))
        .filter(|(_, rest)| rest.is_empty() || rest.starts_with('.'))
        .min_by_key(|(_, rest)| rest.len())
        .ok_or("there is no such operation")?;
    let mut names = Vec::new();
    for name in suffixes.split('.').skip(1) {
        match name.rfind('x').filter(|_| name.starts_with("64x")) {
            Some(depth) => names.extend([&name[..depth], &name[depth..]]),
            None if op == Op::IMAD && matches!(name, "MOV" | "SHL" | "IADD") => {}
            None => names.push(name),
        }
    }
    if hides_packed_types(target, op) && !names.contains(&"F32") {
        names.extend(if names.contains(&"BF16") { &["F32"][..] } else { &["F16", "F32"] });
    }
    let mut mods = Mods::default();
    for name in names {
        let modifier = modifier_named(name).ok_or_else(|| format!("there is no modifier .{name}"))?;
        push(&mut mods, modifier).ok_or("there are too many modifiers")?;
    }
    Ok((op, mods))
}

fn parse_register(text: &str) -> Option<Reg> {
    File::ALL.into_iter().find_map(|file| {
        let number = text.strip_prefix(file.prefix())?;
        if file != File::Barrier && number == if file.is_predicate() { "T" } else { "Z" } {
            return Some(Reg::constant(file));
        }
        number.parse().ok().filter(|&number| number < file.size()).map(|number| Reg::physical(file, number))
    })
}

/// A register or a constant, with its flags.
fn parse_flagged(text: &str) -> Option<Operand> {
    let mut flags = match text.chars().next()? {
        '-' => Flags::NEG,
        '!' | '~' => Flags::NOT,
        _ => Flags::empty(),
    };
    flags.set(Flags::ABS, text.contains('|'));
    let mut parts = text.trim_start_matches(['-', '!', '~']).split('.').map(|part| part.trim_matches('|'));
    let core = parts.next()?;
    for suffix in parts {
        let known = FLAG_SUFFIXES.iter().chain(&[(Flags::REUSE, "reuse")]).find(|(_, name)| *name == suffix);
        flags |= known?.0;
    }
    let operand = parse_register(core).map(Operand::from).or_else(|| parse_constant(core))?;
    Some(Operand { flags, ..operand })
}

fn parse_constant(text: &str) -> Option<Operand> {
    let (bank, place) = text.strip_prefix("c[")?.strip_suffix(']')?.split_once("][")?;
    let (mut index, mut offset) = (None, 0);
    for part in place.split('+') {
        match parse_register(part) {
            Some(reg) => index = Some(reg).filter(|reg| !reg.is_constant()),
            None => offset = i32::try_from(parse_integer(part)?).ok()?,
        }
    }
    // With no index, nvdisasm prints the upper half of a bank as negative offsets.
    let offset = if index.is_none() && (-0x8000..0).contains(&offset) { offset + 0x1_0000 } else { offset };
    let constant = Operand::constant(u8::try_from(parse_integer(bank)?).ok()?, offset);
    Some(Operand { regs: index.into_iter().collect(), ..constant })
}

/// Makes a register into a pair, where that decides between forms.
fn widen(operand: &mut Operand) {
    match operand.reg() {
        Some(reg) if reg.is_constant() => {}
        Some(reg) => operand.regs.push(Reg::physical(reg.file(), reg.number() + 1)),
        None => {}
    }
}

#[derive(Clone)]
struct Partial {
    mods: Mods,
    operands: Operands,
}

struct Parser {
    target: Target,
    address: u32,
    guard: Option<Guard>,
    nearest: Option<Misfit>,
}

impl Parser {
    /// The word for some way to give `pieces` to `slots`. Recursion is as deep as a form has slots.
    fn assign(&mut self, form: &Form, slots: &[Slot], pieces: &[&str], partial: &Partial) -> Option<u128> {
        let Some((slot, later)) = slots.split_first() else {
            return if pieces.is_empty() { self.finish(form, partial) } else { None };
        };
        let exists = slot.exists(&partial.mods);
        if exists && !pieces.is_empty() {
            let mut extended = partial.clone();
            if let Some(used) = self.slot(form, slot, pieces, &mut extended)
                && let Some(word) = self.assign(form, later, &pieces[used..], &extended)
            {
                return Some(word);
            }
        }
        if matches!(form.op, Op::R2P | Op::UR2UP) && later.is_empty() {
            let mut extended = partial.clone();
            extended.operands.set(slot.position, 0xff.into());
            return self.assign(form, later, pieces, &extended);
        }
        let may_be_left_out =
            matches!(slot.absent, Absent::Hidden(_)) || matches!(slot.codec, Codec::Keyword(_));
        if !exists || may_be_left_out { self.assign(form, later, pieces, partial) } else { None }
    }

    fn finish(&mut self, form: &Form, partial: &Partial) -> Option<u128> {
        let mut inst = Inst::new(form.op);
        inst.mods = partial.mods;
        partial.operands.add_to(&mut inst);
        inst.set_guard(self.guard);
        let word = Encoder::new(self.target, form, &inst, self.address).ignoring_widths().run();
        if let Err(misfit) = word
            && self.nearest.is_none_or(|nearest| misfit.nearness() > nearest.nearness())
        {
            self.nearest = Some(misfit);
        }
        word.ok()
    }

    /// Reads the first of `pieces` into `partial`, and returns how many it took.
    fn slot(&self, form: &Form, slot: &Slot, pieces: &[&str], partial: &mut Partial) -> Option<usize> {
        let (before, after) = slot.decoration.text();
        let text = pieces[0].strip_prefix(before)?;
        let text = text.strip_suffix(after).or((after == ".ROW").then_some(text))?;
        let mods = partial.mods;
        let number = |literal: Literal| {
            let notation = Notation::new(literal, form.op, &mods);
            Some((notation.parse(pieces)?.into(), notation.pieces()))
        };
        let (operand, used) = match &slot.codec {
            Codec::Register { .. } | Codec::Repeat(_) | Codec::Constant { .. } => (parse_flagged(text)?, 1),
            Codec::Immediate { literal, .. } => number(*literal)?,
            Codec::Flexible(flexible) => {
                parse_flagged(text).map(|operand| (operand, 1)).or_else(|| number(flexible.literal))?
            }
            Codec::BoundHandle => {
                let bank = u8::try_from(parse_integer(text)?).ok()?;
                (
                    Operand::constant(
                        bank,
                        4 * i32::from(u16::try_from(parse_integer(pieces.get(1)?)?).ok()?),
                    ),
                    2,
                )
            }
            Codec::Address(address) => (parse_address(form, slot, address, text, &mut partial.operands)?, 1),
            Codec::Special => {
                let numbered = || Some(SpecialReg(text.strip_prefix("SR")?.parse().ok()?));
                (Kind::Special(SpecialReg::from_name(text).or_else(numbered)?).into(), 1)
            }
            Codec::Code { base, .. } => {
                let next = i64::from(self.address) + i64::from(INSTRUCTION_BYTES);
                let origin = if *base == CodeBase::NextShownAsDistance { next } else { 0 };
                (Kind::Code(u32::try_from(origin + parse_integer(text)?).ok()?).into(), 1)
            }
            Codec::MatrixDescriptors { .. } => {
                let (reg, suffixes) = text.strip_prefix("gdesc[")?.split_once(']')?;
                for name in suffixes.split('.').skip(1) {
                    push(
                        &mut partial.mods,
                        modifier_named(name).filter(|known| MATRIX_SUFFIXES.contains(known))?,
                    )?;
                }
                (parse_register(reg)?.into(), 1)
            }
            Codec::Keyword(_) => {
                push(&mut partial.mods, modifier_named(text)?)?;
                (Operand::ABSENT, 1)
            }
            Codec::AllPredicates => (matches!(text, "PR" | "UPR").then_some(Operand::ABSENT)?, 1),
        };
        partial.operands.set(slot.position, operand);
        Some(used)
    }
}

/// Returns the base, and records the operands after it.
fn parse_address(
    form: &Form,
    slot: &Slot,
    address: &Address,
    text: &str,
    operands: &mut Operands,
) -> Option<Operand> {
    let (descriptor, text) = match text.strip_prefix("desc[") {
        Some(rest) => {
            rest.split_once(']').and_then(|(reg, rest)| Some((Some(parse_register(reg)?), rest)))?
        }
        None => (None, text),
    };
    // The descriptor after a shared base shows only in the text, where it picks the form.
    let has_paired_base = matches!(form.slots[0].codec, Codec::Address(first) if first.uniform_width == 2);
    match descriptor {
        Some(reg) if address.described.len() > 0 => operands.set(slot.position.after(3), reg.into()),
        _ if has_paired_base && address.uniform_width == 2 => {}
        _ if has_paired_base == descriptor.is_some() => {}
        _ => return None,
    }
    let mut base = Operand::ABSENT;
    for part in text.strip_prefix('[')?.strip_suffix(']')?.split('+') {
        if let Some(offset) = parse_integer(part) {
            let is_alone = base.is_absent() && !text.contains("UR");
            let unused =
                if is_alone && offset >> address.offset.len() == 0 { 64 - address.offset.len() } else { 0 };
            operands.set(slot.position.after(2), ((offset << unused >> unused) as u32).into());
        } else if part.starts_with("UR") {
            let reg = parse_register(part)?;
            if !(reg.is_constant() && address.is_always_uniform()) {
                operands.set(slot.position.after(1), reg.into());
            }
        } else {
            base = parse_flagged(&part.replace(".64", "").replace(".U32", ""))?;
            if part.contains(".64") {
                widen(&mut base);
            }
        }
    }
    Some(base)
}
