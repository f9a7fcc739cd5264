//! Idioms that take fewer instructions than their PTX, and operands that cost no extra cycle.

use sass::{File, Flags, Inst, Kind, Mod, Op};

use super::{compile, count, in_loop, repeated};
use crate::support::{Folder, HEADER, body, instructions};

/// From `%r1` to `%r4`, with `%r1` and `%r2` as the results.
fn on_words(code: &str) -> Vec<Inst> {
    let code =
        format!("ld.global.v4.u32 {{%r1, %r2, %r3, %r4}}, [%a]; {code} st.global.v2.u32 [%a], {{%r1, %r2}};");
    compile("sm_90", &code).1
}

fn with_table(code: &str) -> Vec<Inst> {
    let code =
        format!(".reg .pred %p; mov.u32 %r0, %tid.x; mov.u32 %r1, table; {code} st.global.u32 [%a], %r0;");
    let ptx = format!("{HEADER}.const .align 4 .b8 table[4096];\n{}", body("k", "", &code));
    instructions(&Folder::new().compile(&ptx, "-arch=sm_90 --verify-each"))
}

#[test]
fn a_sign_is_copied_by_one_instruction() {
    assert_eq!(count(&on_words("copysign.f32 %r1, %r3, %r4;"), Op::LOP3), 1);
}

#[test]
fn a_signed_byte_is_converted_in_place() {
    let insts = on_words(
        "bfe.s32 %r1, %r3, 16, 8; cvt.rn.f32.s8 %r1, %r1; prmt.b32 %r2, %r4, 0, 0x9991; cvt.rn.f32.s16 %r2, %r2;",
    );
    assert_eq!([Op::I2F, Op::PRMT, Op::SHF, Op::SGXT].map(|op| count(&insts, op)), [2, 0, 0, 0]);
}

#[test]
fn a_rotation_joins_its_sum() {
    let insts = on_words("shf.r.wrap.b32 %r1, %r1, %r1, 7; add.u32 %r1, %r1, %r3;");
    let shift = insts.iter().find(|inst| inst.op == Op::LEA && inst.has(Mod::HI)).map(|sum| sum.src(3).imm());
    assert_eq!((count(&insts, Op::SHF), shift), (0, Some(Some(25))));
}

#[test]
fn a_comparison_of_pairs_gives_its_word_at_once() {
    for result in ["f16x2", "u32"] {
        let insts = on_words(&format!("set.gt.{result}.f16x2 %r1, %r3, %r4;"));
        let forms: Vec<_> =
            insts.iter().filter(|inst| inst.op == Op::HSET2).map(|set| set.has(Mod::BF)).collect();
        assert_eq!((forms, count(&insts, Op::SEL)), (vec![result == "f16x2"], 0));
    }
}

#[test]
fn opposite_comparisons_of_floats_are_one() {
    let code = |second: &str| {
        format!(
            "setp.ge.f32 %p1, %r3, %r4; setp.{second}.f32 %p2, %r3, %r4; selp.b32 %r1, 3, %r2, %p1; selp.b32 %r2, 5, %r2, %p2;"
        )
    };
    assert_eq!(["ltu", "lt"].map(|second| count(&on_words(&code(second)), Op::FSETP)), [1, 2]);
}

#[test]
fn a_key_and_its_index_are_each_chosen_once() {
    let insts = on_words(
        "setp.gt.f32 %p1, %r1, %r3; setp.lt.s32 %p2, %r2, %r4;
         selp.b32 %r5, %r1, %r3, %p2; selp.b32 %r6, %r2, %r4, %p2; selp.b32 %r1, %r1, %r5, %p1; selp.b32 %r2, %r2, %r6, %p1;",
    );
    let choices = insts.iter().filter(|inst| inst.op == Op::SEL || inst.guard().is_some());
    assert_eq!((choices.count(), count(&insts, Op::PLOP3)), (2, 0));
}

#[test]
fn an_extended_short_converts_as_a_word() {
    let insts = on_words(".reg .b16 %h; ld.global.s8 %h, [%a+16]; cvt.rn.f32.s16 %r1, %h;");
    assert_eq!([Op::I2FP, Op::I2F].map(|op| count(&insts, op)), [1, 0]);
}

#[test]
fn neighbouring_constants_load_in_pairs() {
    let insts = with_table(
        "mad.lo.u32 %r1, %r0, 8, %r1; ld.const.u32 %r2, [%r1]; ld.const.u32 %r3, [%r1+4]; xor.b32 %r0, %r2, %r3;",
    );
    let indexed = insts.iter().filter(|inst| inst.op == Op::LDC && !inst.src(0).regs.is_empty());
    assert_eq!(indexed.map(|load| load.has(Mod::B64)).collect::<Vec<_>>(), [true]);
}

#[test]
fn a_long_loop_over_constants_reads_them_in_place() {
    let sums =
        repeated(0..200, |index| format!("ld.const.u32 %r2, [%r4+{}]; add.u32 %r0, %r0, %r2;", 16 * index));
    let insts = with_table(&format!(
        "mov.u32 %r3, 0; again: add.u32 %r4, %r1, %r3; {sums} add.u32 %r3, %r3, 4; setp.lt.u32 %p, %r3, 16; @%p bra again;"
    ));
    let reads_table =
        |inst: &&Inst| inst.srcs().any(|source| matches!(source.kind, Kind::Const { bank: 3, .. }));
    let sums = insts.iter().filter(reads_table).filter(|inst| matches!(inst.op, Op::IADD3 | Op::VIADD));
    assert_eq!(sums.count(), 800);
}

#[test]
fn two_factors_lie_in_different_banks() {
    for chains in [1, 2, 4] {
        let round = repeated(10..10 + chains, |at| {
            format!("fma.rn.f32 %r2, %r{at}, %r5, 0f3f800000; mul.rn.f32 %r{at}, %r{at}, %r2;")
        });
        let (_, insts) = compile(
            "sm_90",
            &format!(
                "ld.global.v4.u32 {{%r10, %r11, %r12, %r13}}, [%a]; ld.global.u32 %r5, [%a+16]; {}
                 {} {}",
                repeated(10..14, |at| format!("add.rn.f32 %r{at}, %r{at}, %r5;")),
                in_loop(&round.repeat(8)),
                repeated(10..14, |at| format!("st.global.u32 [%a+{}], %r{at};", 64 * at)),
            ),
        );
        let products = insts.iter().filter(|inst| matches!(inst.op, Op::FFMA | Op::FMUL));
        let bank = |inst: &Inst, at: usize| {
            inst.src(at).reg().filter(|reg| reg.file() == File::General).map(|reg| reg.number() % 2)
        };
        assert_eq!(products.filter(|inst| bank(inst, 0) == bank(inst, 1)).count(), 0, "{chains}");
    }
}

#[test]
fn a_source_beside_an_immediate_is_kept_for_reuse() {
    let insts = on_words("fma.rn.f32 %r1, %r1, 0f40400000, %r3; fma.rn.f32 %r2, %r2, 0f40a00000, %r3;");
    let first = insts.iter().find(|inst| inst.op == Op::FFMA).unwrap();
    assert!(first.src(2).flags.contains(Flags::REUSE));
}

#[test]
fn arms_that_each_load_and_store_stay_apart() {
    let arm = |at: usize| {
        format!("ld.global.u32 %r1, [%a+{at}]; add.u32 %r1, %r1, {at}; st.global.u32 [%a+{at}], %r1;")
    };
    let code =
        format!("setp.lt.u32 %p1, %r0, %r3; @%p1 bra other; {} bra end; other: {} end:", arm(64), arm(128));
    assert!(on_words(&code).iter().all(|inst| inst.op != Op::LDG || inst.guard().is_none()));
}

#[test]
fn a_first_test_leaves_before_another_special_register_is_read() {
    let code =
        "setp.gt.u32 %p1, %r0, 9; @%p1 bra end; mov.u32 %r1, %tid.y; setp.gt.u32 %p2, %r1, 9; @%p2 bra end;
        st.global.u32 [%a], %r1; st.global.u32 [%a+64], %r1; st.global.u32 [%a+128], %r1; end:";
    let (_, insts) = compile("sm_90", code);
    let exit = insts.iter().position(|inst| inst.op == Op::EXIT).unwrap();
    assert_eq!(count(&insts[..exit], Op::S2R), 1);
}

#[test]
fn a_floor_joins_its_conversion() {
    assert_eq!(count(&on_words("cvt.rmi.f32.f32 %r1, %r3; cvt.rzi.s32.f32 %r1, %r1;"), Op::FRND), 0);
}

#[test]
fn no_reciprocal_is_estimated_that_is_known() {
    let estimates = |code: &str| {
        let insts = on_words(code);
        count(&insts[..insts.iter().position(|inst| inst.op == Op::EXIT).unwrap()], Op::MUFU)
    };
    assert_eq!(estimates("div.rn.f32 %r1, %r3, 3.0;"), 0);
    assert_eq!(estimates("mov.b64 %w0, {%r3, %r4}; div.rn.f64 %w0, %w0, 3.0; mov.b64 {%r1, %r2}, %w0;"), 0);
    assert_eq!(estimates("div.approx.f32 %r1, %r1, %r3; div.approx.f32 %r2, %r2, %r3;"), 1);
    let of_power = |mode| format!("ex2.approx.ftz.f32 %r1, %r3; rcp.{mode}.ftz.f32 %r1, %r1;");
    // A correctly rounded one starts from the hardware's estimate.
    assert_eq!(["approx", "rn"].map(|mode| estimates(&of_power(mode))), [1, 2]);
}

#[test]
fn a_distance_and_a_first_bit_are_one_instruction_each() {
    let insts = on_words("sad.u32 %r1, %r3, %r4, %r1; bfind.shiftamt.u32 %r2, %r2;");
    assert_eq!([Op::VABSDIFF, Op::FLO, Op::VIMNMX, Op::SEL].map(|op| count(&insts, op)), [1, 1, 0, 0]);
}

#[test]
fn a_barrier_that_all_lanes_name_is_named_once() {
    let insts = on_words(".shared .b64 gate; mbarrier.arrive.shared.b64 _, [gate], 1;");
    let arrival = insts.iter().find(|inst| inst.op == Op::SYNCS_ARRIVE).unwrap();
    assert!(
        arrival.has(Mod::A1T0)
            && arrival.uses().iter().all(|reg| reg.is_constant() || reg.file() == File::Uniform)
    );
}
