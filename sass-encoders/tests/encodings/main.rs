//! The encoder and the decoder against words that ptxas wrote, and against what they must refuse.

use sass::{Control, File, Flags, Inst, Kind, Mod, Op, Operand, Reg, Target};
use warpas_sass_encoders::{decode, encode, parse, parse_listing, print};

fn ptxas_words() -> impl Iterator<Item = (Target, u128, &'static str)> {
    include_str!("ptxas.txt").lines().filter(|line| !line.starts_with('#')).map(|line| {
        let [target, word, text] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        (Target::from_name(target).unwrap(), u128::from_str_radix(word, 16).unwrap(), text)
    })
}

fn r(number: u32) -> Reg {
    Reg::physical(File::General, number)
}

fn scheduled(op: Op) -> Inst {
    let mut inst = Inst::new(op);
    inst.control.stall = 1;
    inst
}

#[track_caller]
fn assert_refused(target: Target, inst: &Inst, reason: &str) {
    let error = encode(target, inst, 0).unwrap_err().to_string();
    assert!(error.ends_with(reason), "{error}");
}

#[test]
fn ptxas_words_decode_to_nvdisasm_text_and_encode_again() {
    for (target, word, text) in ptxas_words() {
        let inst = decode(target, word, 0).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(print(target, &inst, 0), text);
        assert_eq!(encode(target, &inst, 0), Ok(word), "{text}");
    }
}

#[test]
fn no_bit_of_a_word_is_ignored() {
    for (target, word, text) in ptxas_words().step_by(7) {
        for changed in (0..128).map(|bit| word ^ 1 << bit) {
            if let Ok(inst) = decode(target, changed, 0) {
                assert_eq!(encode(target, &inst, 0), Ok(changed), "{text}");
            }
        }
        assert!(decode(target, word | 1 << 127, 0).is_err(), "{text}");
    }
}

#[test]
fn the_decoder_lists_every_register_of_a_tuple() {
    let widths = |target, text| {
        let inst = parse(target, text, 0).unwrap();
        inst.dsts().chain(inst.srcs()).map(|operand| operand.regs.len()).collect::<Vec<_>>()
    };
    assert_eq!(widths(Target::Sm90, "LDG.E.128 R4, desc[UR4][R2.64]"), [4, 2, 0, 0, 2]);
    assert_eq!(widths(Target::Sm75, "LDG.E.SYS R0, [R3.U32+UR4]"), [1, 1, 2]);
    assert_eq!(widths(Target::Sm89, "F2F.F32.F64 R0, R2"), [1, 2]);
    assert_eq!(widths(Target::Sm80, "HMMA.16816.F16 R0, R4, R8, R0"), [2, 4, 2, 2]);
    assert_eq!(widths(Target::Sm90, "DMMA.16x8x16 R8, R16, R32, R8"), [8, 16, 8, 8]);
    assert_eq!(widths(Target::Sm90a, "HGMMA.64x256x16.F32 R24, gdesc[UR4], R24, gsb0"), [128, 0, 4, 128]);
}

#[test]
fn modifiers_may_come_in_any_order_except_types() {
    let convert =
        |mods: &[Mod]| scheduled(Op::F2F).with_mods(mods.iter().copied()).with_dst(r(0)).with_src(r(1));
    let printed = |mods| print(Target::Sm89, &convert(mods), 0);
    assert_eq!(printed(&[Mod::RZ, Mod::F16, Mod::FTZ, Mod::F32]), "F2F.FTZ.F16.F32.RZ R0, R1");
    assert!(encode(Target::Sm89, &convert(&[Mod::F32, Mod::F16]), 0).is_err());
}

#[test]
fn bad_tuples_are_refused() {
    let load = |regs: &[Reg]| scheduled(Op::LDS).with_mods([Mod::B64]).with_dst(regs).with_src(r(0));
    assert!(encode(Target::Sm90, &load(&[r(4), r(5)]), 0).is_ok());
    assert_refused(Target::Sm90, &load(&[r(4)]), "destination 0 must have 2 register(s)");
    let virtuals = [4, 5].map(|number| Reg::new_virtual(File::General, number));
    for regs in [[r(5), r(6)], [r(4), r(6)], [r(254), Reg::RZ], virtuals] {
        assert_refused(Target::Sm90, &load(&regs), "is not an aligned run of physical registers");
    }
}

#[test]
fn values_that_do_not_fit_are_refused() {
    let load = |offset: i32| {
        scheduled(Op::LDS).with_dst(r(0)).with_src(r(1)).with_src(Operand::ABSENT).with_src(offset as u32)
    };
    assert!(encode(Target::Sm90, &load(-1 << 23), 0).is_ok());
    assert_refused(Target::Sm90, &load(1 << 23), "does not fit its field");
    let copy = |source: Operand| scheduled(Op::MOV).with_dst(r(0)).with_src(source);
    for constant in [Operand::constant(0, 2), Operand::constant(0, 0x1_0000), Operand::constant(32, 0)] {
        assert_refused(Target::Sm89, &copy(constant), "does not fit its field");
    }
    assert_refused(
        Target::Sm89,
        &copy(Operand::from(r(1)).toggled(Flags::NEG)),
        "a flag that cannot be encoded",
    );
    assert_refused(Target::Sm89, &copy(r(1).into()).with_mods([Mod::FTZ]), "it does not take .FTZ here");
    assert_refused(Target::Sm89, &copy(Kind::Reference(0).into()), "is missing or of the wrong kind");
    let product = scheduled(Op::FFMA).with_dst(r(0)).with_src(r(1)).with_src(1).with_src(2);
    assert_refused(Target::Sm90, &product, "source 1 is missing or of the wrong kind");
    assert_refused(Target::Sm89, &scheduled(Op::ACQBULK), "the target has no such instruction");
}

#[test]
fn illegal_control_fields_are_refused() {
    let legal = Control { stall: 11, ..Control::default() };
    for control in [
        Control { stall: 12, ..legal },
        Control { stall: 0, ..legal },
        Control { write_scoreboard: Some(6), ..legal },
        Control { wait: 64, ..legal },
    ] {
        let mut inst = Inst::new(Op::NOP);
        inst.control = control;
        assert!(encode(Target::Sm90, &inst, 0).is_err(), "{control:?}");
    }
}

#[test]
fn a_listing_has_labels_and_comments() {
    let text = "top: NOP // waits\n[B0-----:R-:W-:Y:S05] @!P1 BRA top;\nBSSY B0, end\nend:\nEXIT";
    let code = parse_listing(Target::Sm90, text).unwrap();
    assert_eq!((code[1].src(0).kind, code[2].src(0).kind), (Kind::Code(0), Kind::Code(48)));
    assert_eq!(code[1].control, Control { stall: 5, yields: true, wait: 1, ..Control::default() });
}

#[test]
fn damaged_text_is_an_error_and_never_a_panic() {
    for (target, _, text) in ptxas_words().step_by(11) {
        for cut in 0..text.len() {
            for damaged in [&text[..cut], &format!("{}{}", &text[..cut], &text[cut + 1..])] {
                if let Ok(inst) = parse(target, damaged, 0) {
                    assert!(encode(target, &inst, 0).is_ok(), "{damaged}");
                }
            }
        }
    }
}

#[test]
fn a_return_of_ptxas_may_have_a_condition_beside_its_guard() {
    let (word, address) = (0x000fea0004c3ffffffffffdc04008950, 0x23f0);
    let inst = decode(Target::Sm90, word, address).unwrap();
    assert_eq!(print(Target::Sm90, &inst, address), "@!P0 RET.REL.NODEC !P1, R4 0x0");
    assert_eq!(encode(Target::Sm90, &inst, address), Ok(word));
}
