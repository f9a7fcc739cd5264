use insta::assert_snapshot;
use sass::{Op, Target};

use crate::{count, listing, select};

#[test]
fn arithmetic_is_fused() {
    assert_snapshot!(listing(&select(
        Target::Sm89,
        "add.u32 %d, %a, %b; sub.u32 %d, %d, %c; st.global.u32 [%P], %d;
         and.b32 %d, %a, %b; not.b32 %e, %c; xor.b32 %d, %d, %e; st.global.u32 [%P+4], %d;
         shl.b32 %d, %a, 3; add.u32 %d, %d, %n; st.global.u32 [%P+8], %d;
         shr.u32 %d, %a, 8; and.b32 %d, %d, 255; mul.wide.s32 %A, %b, 12; add.u64 %A, %A, %P;
         setp.lt.s32 %p, %n, %a; setp.eq.u32 %q, %b, 7; not.pred %q, %q; and.pred %p, %p, %q;
         @%p st.global.u32 [%A], %d;"
    )));
}

#[test]
fn an_offset_beyond_24_bits_is_added() {
    let stores = |offset| select(Target::Sm90, &format!("st.global.u32 [%P+{offset}], %a;"));
    assert_eq!(count(&stores(0x7f_fffc), Op::IADD3), 0);
    assert_eq!(count(&stores(0x80_0000), Op::IADD3), 2);
}

#[test]
fn release_and_acquire_get_their_fences() {
    assert_snapshot!(listing(&select(
        Target::Sm90,
        "atom.acq_rel.gpu.global.add.u32 %d, [%P], %a; st.global.u32 [%P+4], %d;"
    )));
}

#[test]
fn a_shared_float_sum_is_a_loop() {
    assert_snapshot!(listing(&select(
        Target::Sm89,
        "atom.shared.add.f32 %d, [%a], %b; st.global.u32 [%P], %d;"
    )));
}

#[test]
fn a_uniform_term_of_a_shared_address_is_promoted() {
    assert_snapshot!(listing(&select(
        Target::Sm89,
        "mov.u32 %e, %ctaid.x; and.b32 %e, %e, 1020; add.u32 %e, %e, %a; ld.shared.u32 %d, [%e]; st.global.u32 [%P], %d;"
    )));
}

#[test]
fn a_vector_atomic_is_one_instruction() {
    let atomic = "setp.eq.u32 %p, %c, 0; @%p atom.add.v2.f32 {%d, %e}, [%P], {%a, %b};";
    let counts = |body: &str| [Op::RED, Op::ATOMG].map(|op| count(&select(Target::Sm90, body), op));
    assert_eq!(counts("red.add.v2.f32 [%P], {%a, %b};"), [1, 0]);
    assert_eq!(counts(&format!("{atomic} st.global.u32 [%P+8], %e;")), [0, 1]);
}

#[test]
fn a_reducing_load_names_its_operation_and_type() {
    let text = listing(&select(
        Target::Sm90,
        "multimem.ld_reduce.add.acc::f32.v2.bf16x2 {%d, %e}, [%P]; multimem.red.min.s32 [%P], %e;",
    ));
    assert!(
        text.contains("LDGMC.E.F32ADD.BF16x4.RN.STRONG.SYS") && text.contains("RED.E.MIN.S32.STRONG.SYS"),
        "{text}"
    );
}

#[test]
fn a_barrier_gets_a_register_for_a_constant_that_does_not_fit() {
    let functions = select(Target::Sm80, "mov.u32 %d, 17; mov.u32 %e, 0; bar.arrive %d, %e;");
    let mut insts = functions[0].body.blocks.values().flat_map(|data| &data.insts);
    let barrier = insts.find(|inst| inst.op == Op::BAR).unwrap();
    assert!(barrier.src(0).reg().is_some() && barrier.src(0).reg() == barrier.src(1).reg());
}

#[test]
fn a_result_may_go_to_the_sink() {
    let functions = select(Target::Sm90, "mbarrier.arrive.shared.b64 _, [%a];");
    assert_eq!(count(&functions, Op::SYNCS_ARRIVE), 1);
}

#[test]
fn hints_and_fences_are_no_weaker_than_ptxas_makes_them() {
    let has = |target, body: &str, wanted: &str| {
        let text = listing(&select(target, &format!("{body} st.global.u32 [%P+4], %d;")));
        assert!(text.contains(wanted), "{text}");
    };
    let hinted = ".reg .b64 %policy; createpolicy.fractional.L2::evict_last.b64 %policy;
                  ld.global.L2::cache_hint.u32 %d, [%P], %policy;";
    has(Target::Sm86, hinted, "LDG.E.EXPLICIT_DESC");
    has(Target::Sm75, "ld.relaxed.gpu.global.L1::no_allocate.u32 %d, [%P];", "LDG.E.NA.STRONG.SYS");
    has(Target::Sm90, "fence.proxy.tensormap::generic.release.cta;", "MEMBAR.ALL.GPU");
}

#[test]
fn a_sample_number_comes_before_the_layer() {
    let body = "tex.a2dms.v4.u32.s32 {%d, _, _, _}, [%P, {%a, %b, %c, %c}]; st.global.u32 [%P], %d;
                st.shared.u32 [%n], %a;";
    let functions = select(Target::Sm90, body);
    let find = |op| functions[0].body.blocks.values().flat_map(|data| &data.insts).find(|inst| inst.op == op);
    assert_eq!(find(Op::TLD).unwrap().src(1).regs, find(Op::STS).unwrap().src(sass::Src::Data).regs);
}

#[test]
fn the_order_of_modifiers_does_not_change_the_instruction() {
    let barrier = select(Target::Sm90, "mbarrier.shared.b64.init [%n], 32;");
    assert_eq!((count(&barrier, Op::SYNCS_EXCH), count(&barrier, Op::SYNCS_ARRIVE)), (1, 0));
    let fetch =
        select(Target::Sm80, "tex.v4.s32.s32.1d {%b, %c, %d, %e}, [%P, {%a}]; st.global.b32 [%P], %b;");
    assert_eq!((count(&fetch, Op::TLD), count(&fetch, Op::TEX)), (1, 0));
}

#[test]
fn minima_and_maxima_are_fused() {
    assert_snapshot!(listing(&select(
        Target::Sm90,
        "min.u32 %d, %a, 9; min.u32 %d, %d, %b; st.global.u32 [%P], %d;
         sub.s32 %d, %a, %b; max.relu.s32 %d, %d, %c; st.global.u32 [%P+4], %d;
         max.s32 %d, %a, %b; min.s32 %d, %d, %c; st.global.u32 [%P+8], %d;
         min.s32 %d, %b, %c; min.u32 %d, %d, %a; st.global.u32 [%P+12], %d;
         add.s16x2 %d, %a, %b; min.s16x2 %d, %d, %c; st.global.u32 [%P+16], %d;
         add.s32 %d, %a, %c; min.u16x2 %d, %d, %b; st.global.u32 [%P+20], %d;
         vabsdiff4.u32.u32.u32.add %d, %a, %b, %c; st.global.u32 [%P+24], %d;
         and.b32 %e, %b, 31; shr.s32 %d, %a, %e; st.global.u32 [%P+28], %d;"
    )));
}

#[test]
fn constants_at_a_uniform_address_are_loaded_once_for_the_warp() {
    let indexed_loads = |index: &str| {
        let loads =
            [0, 16, 32].map(|at| format!("ld.const.u32 %d, [{index}+{at}]; st.global.u32 [%P+{at}], %d;"));
        let functions = select(Target::Sm89, &loads.concat());
        let insts = || functions[0].body.blocks.values().flat_map(|data| &data.insts);
        [Op::ULDC, Op::LDC].map(|op| insts().filter(|inst| inst.op == op && !inst.uses().is_empty()).count())
    };
    assert_eq!([indexed_loads("%n"), indexed_loads("%a")], [[3, 0], [0, 3]]);
}

#[test]
fn one_lane_does_the_atomics_of_a_warp_at_one_address() {
    let exchanges = |target, body: &str| {
        let functions = select(target, body);
        [Op::REDUX, Op::SHFL, Op::POPC].map(|op| count(&functions, op))
    };
    let (sum, used) = ("red.global.add.u32 [%P], %a;", "st.global.u32 [%P+4], %d;");
    assert_eq!([exchanges(Target::Sm80, sum), exchanges(Target::Sm75, sum)], [[1, 0, 0], [0, 5, 0]]);
    let in_one_arm =
        format!("setp.lt.u32 %p, %b, %a; @%p bra L; {sum} bra END; L: st.global.u32 [%P+4], %a; END:");
    assert_eq!(exchanges(Target::Sm80, &in_one_arm), [0, 5, 0]);
    assert_eq!(exchanges(Target::Sm80, &format!("atom.shared.add.u32 %d, [%n], %a; {used}")), [0, 6, 0]);
    assert_eq!(exchanges(Target::Sm80, &format!("atom.global.add.u32 %d, [%P], %n; {used}")), [0, 1, 2]);
    for left_alone in [
        "red.shared.add.u32 [%b], %a;".into(),
        "red.release.gpu.global.add.u32 [%P], %a;".into(),
        "red.global.add.f32 [%P], %a;".into(),
        format!("atom.global.max.u32 %d, [%P], %a; {used}"),
        format!("setp.eq.u32 %p, %a, 0; @%p {sum}"),
    ] {
        assert_eq!(exchanges(Target::Sm80, &left_alone), [0; 3], "{left_alone}");
    }
}
