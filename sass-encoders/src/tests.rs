//! Tests of the table itself, which visit every form on every target.

use std::collections::BTreeMap;
use std::process::Command;

use sass::{File, Inst, Op, Target};

use crate::decode::{decode_operation, read_form};
use crate::encode::{Encoder, raw_field};
use crate::field::*;
use crate::form::Form;
use crate::slot::{Codec, FlagFields, Position, Slot, register_field};
use crate::{INSTRUCTION_BYTES, encode, parse, print, print_with_control, table};

fn forms_of(target: Target) -> impl Iterator<Item = &'static Form> {
    table::ALL.iter().filter(move |form| form.targets.has(target))
}

fn flag_bits(flags: &FlagFields) -> u128 {
    flags.neg.mask() | flags.not.mask() | flags.abs.mask() | flags.selected.mask()
}

/// The bits of a slot when every flexible source is a register, and the bits of its other alternatives.
fn slot_bits(form: &Form, slot: &Slot) -> (u128, u128) {
    let register =
        |file: File, start: Option<u8>| start.map_or(0, |start| register_field(file, start).mask());
    let own = raw_field(form, slot).mask() | slot.reuse.mask();
    let with_flags = own | flag_bits(&slot.flags);
    let constant = CONSTANT_BYTE.mask() | CONSTANT_BANK.mask();
    match slot.codec {
        Codec::Flexible(flexible) if flexible.home == 64 => {
            (own | flag_bits(&flexible.high_flags), IMMEDIATE.mask())
        }
        Codec::Flexible(_) => (with_flags, IMMEDIATE.mask()),
        Codec::Constant { index } => (constant | index.map_or(0, |file| register(file, Some(24))), 0),
        Codec::BoundHandle => (CONSTANT_WORD.mask() | CONSTANT_BANK.mask(), 0),
        Codec::Address(address) => {
            let modes = address.uniform.map_or(0, |_| address.wide.mask() | address.described.mask());
            let registers = register(File::General, address.base) | register(File::Uniform, address.uniform);
            (with_flags | registers | modes | address.offset.mask(), 0)
        }
        Codec::Special => (SPECIAL.mask(), 0),
        Codec::MatrixDescriptors { start, .. } => (register(File::Uniform, Some(start)), 0),
        _ => (with_flags, 0),
    }
}

/// The bits that two fields of the form both claim.
fn overlap(target: Target, form: &Form) -> u128 {
    let shared =
        [GUARD, GUARD_NEGATED, STALL, STAYS, WRITE_SCOREBOARD, READ_SCOREBOARD, WAIT].map(Field::mask);
    let mods = form.mods.iter().filter(|field| field.targets.has(target)).map(|field| field.field.mask());
    let (flexible, plain): (Vec<_>, Vec<_>) =
        form.slots.iter().map(|slot| slot_bits(form, slot)).partition(|&(_, alternatives)| alternatives != 0);
    let (mut claimed, mut twice) = (form.fixed_mask, 0);
    for mask in shared.into_iter().chain(mods).chain(plain.iter().map(|&(bits, _)| bits)) {
        twice |= claimed & mask;
        claimed |= mask;
    }
    twice |= flexible.iter().fold(0, |all, (_, alternatives)| all | alternatives) & claimed;
    for (mask, _) in flexible {
        twice |= claimed & mask;
        claimed |= mask;
    }
    twice
}

#[test]
fn no_fields_overlap() {
    for target in Target::ALL {
        for form in forms_of(target) {
            assert_eq!(overlap(target, form), 0, "{:?} {:#x} on {target}", form.op, form.fixed);
        }
    }
}

#[test]
fn an_overlap_is_noticed() {
    const CLASHING: Form = crate::form::form(Op::MOV, 0x002)
        .mods(&[flag!(17 SAT), flag!(40 FTZ)])
        .slots(&[crate::slot::RESULT, crate::slot::b(0)]);
    assert_eq!(overlap(Target::Sm90, &CLASHING), 1 << 17 | 1 << 40);
}

#[test]
fn every_choice_fits_its_field_and_has_a_value_of_its_own() {
    for field in table::ALL.iter().flat_map(|form| form.mods) {
        for (index, choice) in field.choices.iter().enumerate() {
            assert!(field.field.place_unsigned(choice.value.into()).is_some(), "{:?}", choice.mods());
            assert!(
                field.choices[..index].iter().all(|other| other.value != choice.value),
                "{:?}",
                choice.mods()
            );
        }
    }
}

#[test]
fn slots_stay_within_the_row_of_their_operation() {
    for form in &table::ALL {
        for slot in form.slots {
            let is_within = match slot.position {
                Position::Dst(index) => usize::from(index) < form.op.info().dsts.len(),
                Position::Src(index) => usize::from(index) < form.op.info().srcs.len(),
                Position::Nowhere => true,
            };
            assert!(is_within, "{} of {:?}", slot.position, form.op);
        }
    }
}

/// An instruction that the form takes, with random modifiers and operands.
fn sample(random: &mut fastrand::Rng, target: Target, form: &Form, address: u32) -> Option<Inst> {
    (0..2000).find_map(|_| {
        let mut word = (0..random.u8(1..4)).fold(u128::MAX, |word, _| word & random.u128(..));
        word = word & !VARIANT.mask() | VARIANT.place(random.u64(1..8));
        for start in [16, 24, 32, 64] {
            word &= !bits(start, start + 1).mask();
        }
        for field in form.mods.iter().filter(|field| field.targets.has(target)) {
            let named = random.choice(field.choices).map(|choice| choice.value);
            let value = field.default.filter(|_| random.bool()).or(named).or(field.default)?;
            word = word & !field.field.mask() | field.field.place(value.into());
        }
        for slot in form.slots {
            if let Codec::Code { field, shift, .. } = slot.codec {
                word = word & !field.mask() | field.place(random.u64(..4096) << (4 - shift));
            }
        }
        let inst = read_form(target, form, word & !form.fixed_mask | form.fixed, address)?;
        let word = Encoder::new(target, form, &inst, address).run().ok()?;
        let mut inst = decode_operation(target, word, address)?;
        inst.control.stall = 1;
        Some(inst)
    })
}

/// Words from every form of the target, each with its instruction.
fn samples(target: Target) -> Vec<(u128, Inst)> {
    let mut random = fastrand::Rng::with_seed(target as u64);
    let mut samples = Vec::new();
    for form in forms_of(target) {
        for _ in 0..12 {
            let address = samples.len() as u32 * INSTRUCTION_BYTES;
            let inst = sample(&mut random, target, form, address);
            let inst =
                inst.unwrap_or_else(|| panic!("{:?} {:#x} takes nothing on {target}", form.op, form.fixed));
            let word = encode(target, &inst, address).unwrap();
            samples.push((word, inst));
        }
    }
    samples
}

#[test]
fn the_full_text_of_every_form_gives_its_word_again() {
    for target in Target::ALL {
        for (index, (word, inst)) in samples(target).iter().enumerate() {
            let address = index as u32 * INSTRUCTION_BYTES;
            let text = print_with_control(target, inst, address);
            let again = parse(target, &text, address).and_then(|inst| encode(target, &inst, address));
            assert_eq!(again, Ok(*word), "{text} on {target}");
        }
    }
}

/// nvdisasm's text by address, or nothing if it is not installed.
fn nvdisasm(
    target: Target,
    words: impl Iterator<Item = u128>,
) -> Option<Result<BTreeMap<u32, String>, String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, words.flat_map(u128::to_le_bytes).collect::<Vec<u8>>()).unwrap();
    let architecture = target.name().replace("sm_", "SM");
    let output =
        Command::new("nvdisasm").args(["-ndf", "-b", &architecture]).arg(file.path()).output().ok()?;
    if !output.status.success() {
        return Some(Err(String::from_utf8_lossy(&output.stderr).into()));
    }
    let listing = String::from_utf8_lossy(&output.stdout);
    let lines = listing.lines().filter_map(|line| {
        let (address, text) = line.trim().strip_prefix("/*")?.split_once("*/")?;
        Some((u32::from_str_radix(address, 16).ok()?, text.trim_end_matches(';').to_owned()))
    });
    Some(Ok(lines.collect()))
}

#[test]
fn nvdisasm_prints_what_we_print() {
    let squeezed = |text: &str| text.replace(' ', "");
    let mut differences = Vec::new();
    for target in Target::ALL {
        let samples: Vec<_> = samples(target);
        let Some(listing) = nvdisasm(target, samples.iter().map(|&(word, _)| word)) else {
            assert!(std::env::var_os("CI").is_none(), "nvdisasm is not on PATH");
            return eprintln!("skipped: nvdisasm is not on PATH");
        };
        let ours = |address: u32| print(target, &samples[(address / INSTRUCTION_BYTES) as usize].1, address);
        match listing {
            Err(errors) => differences.extend(errors.lines().map(|line| {
                let address = line
                    .split_once("address 0x")
                    .and_then(|(_, hex)| u32::from_str_radix(hex.get(..8)?, 16).ok());
                format!("{target}: {line}: {}", address.map(ours).unwrap_or_default())
            })),
            Ok(listing) => {
                for address in (0..samples.len() as u32).map(|index| index * INSTRUCTION_BYTES) {
                    let (ours, theirs) =
                        (ours(address), listing.get(&address).map_or("", |text| text.trim()));
                    // We name only the special registers that PTX can read, and on every target.
                    let is_numbered = |text: &str| {
                        text.rsplit_once(", SR").is_some_and(|(_, rest)| rest.parse::<u8>().is_ok())
                    };
                    // No nvdisasm shows the widening `LDSM`, and only the newer ones show `CLMAD`.
                    let is_hidden = theirs.is_empty() && (ours.contains("S4TO8") || ours.contains("CLMAD"));
                    let is_excused = is_hidden || is_numbered(&ours) || is_numbered(theirs);
                    if squeezed(&ours) != squeezed(theirs) && !is_excused {
                        differences.push(format!("{target}: {ours}  <>  {theirs}"));
                    }
                }
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
