//! Waits for memory that the code should not have, or should fill with work.

use sass::{Inst, Op, Reg};

use super::{count, repeated};
use crate::support::body;

/// `%a` points to neighbouring words for neighbouring threads, and `%r9` is a count that all share.
fn compile(options: &str, code: &str) -> (u32, Vec<Inst>) {
    let start = ".reg .b64 %w<4>; .reg .pred %p<4>; .reg .f64 %d<100>; .shared .align 16 .b8 tile[4096];
        ld.global.u32 %r9, [%a]; mov.u32 %r0, %tid.x; mov.u32 %r1, %ctaid.x; mov.u32 %r8, tile;
        mad.lo.u32 %r8, %r0, 16, %r8; mad.wide.u32 %a, %r0, 4, %a; mad.wide.u32 %a, %r1, 65536, %a; mov.b32 %f0, %r0;";
    super::registers::compile(options, &body("k", "", &format!("{start}\n{code}")))
}

fn counted_loop(code: &str) -> String {
    format!(
        "mov.u32 %r7, 0; again: {code} add.u32 %r7, %r7, 1; setp.lt.u32 %p0, %r7, %r9; @%p0 bra again;
        st.global.f32 [%a], %f0;"
    )
}

fn before(insts: &[Inst], is_end: impl Fn(&Inst) -> bool) -> &[Inst] {
    &insts[..insts.iter().rposition(is_end).unwrap()]
}

#[test]
fn arithmetic_goes_in_front_of_the_wait_for_a_copy() {
    let code = format!(
        "cp.async.cg.shared.global [%r8], [%a], 16; cp.async.wait_all; bar.sync 0; {}
        ld.shared.f32 %f1, [tile]; add.rn.f32 %f0, %f0, %f1; st.global.f32 [%a], %f0;",
        "fma.rn.f32 %f0, %f0, %f0, %f0;".repeat(30)
    );
    let overlapped =
        |options| count(before(&compile(options, &code).1, |inst| inst.op == Op::DEPBAR), Op::FFMA);
    assert_eq!(overlapped(""), 30);
    assert!(overlapped("--set scheduling.copy-cycles=0") < 15);
}

#[test]
fn prefetches_do_not_sink_below_the_work_of_their_iteration() {
    let rows = repeated(0..4, |row| {
        format!(
            "add.u32 %r2, %r7, {row}; mul.lo.u32 %r2, %r2, %r9; mad.wide.u32 %w0, %r2, 256, %a; ld.global.f32 %f1, [%w0];
            add.rn.f32 %f0, %f0, %f1; {}",
            "ex2.approx.ftz.f32 %f0, %f0;".repeat(4)
        )
    });
    let (_, insts) = compile("", &counted_loop(&format!(".pragma \"nounroll\"; {rows}")));
    let is_prefetch = |inst: &Inst| inst.op == Op::LDG && inst.defs() == [Reg::RZ];
    assert_eq!(insts.iter().filter(|inst| is_prefetch(inst)).count(), 4);
    assert_eq!(count(before(&insts, is_prefetch), Op::MUFU), 0);
}

#[test]
fn a_thread_that_reads_on_in_its_line_takes_no_more_registers_for_it() {
    let registers = |step: usize| {
        let loads = repeated(0..4, |index| {
            format!("ld.global.f32 %f1, [%a+{}]; max.f32 %f0, %f0, %f1;", index * step / 4)
        });
        compile("--skip=prefetch", &counted_loop(&format!("{loads} add.u64 %a, %a, {step};"))).0
    };
    assert!(registers(16) <= 32 && registers(4096) > 32, "{:?}", [16, 4096].map(registers));
}

#[test]
fn warps_branch_around_a_step_of_a_tree_that_is_not_theirs() {
    let branches = |test: &str, after: &str| {
        let code = format!(
            "bar.sync 0; {test} @%p1 bra next; ld.shared.u32 %r2, [%r8]; ld.shared.u32 %r3, [%r8+512];
            add.u32 %r2, %r2, %r3; st.shared.u32 [%r8], %r2; next: {after} st.global.f32 [%a], %f0;"
        );
        compile("", &code).1.iter().filter(|inst| inst.op == Op::BRA && inst.guard().is_some()).count()
    };
    let (first_warp, odd_lanes) =
        ("setp.gt.u32 %p1, %r0, 31;", "and.b32 %r4, %r0, 1; setp.eq.u32 %p1, %r4, 0;");
    assert_eq!(branches(first_warp, "bar.sync 0;"), 1);
    assert_eq!(branches("mul.lo.u32 %r4, %r0, %r9; setp.ge.u32 %p1, %r4, %r1;", "bar.sync 0;"), 1);
    assert_eq!([branches(first_warp, ""), branches(odd_lanes, "bar.sync 0;")], [0, 0]);
}

#[test]
fn a_squeezed_kernel_spills_idle_values_for_the_loads_of_its_loop() {
    let idle = |access: &str| repeated(10..88, |index| access.replace('#', &index.to_string()));
    let terms = repeated(0..8, |index| {
        format!("ld.global.f64 %d1, [%a+{}]; {}", 512 * index, "fma.rn.f64 %d0, %d0, %d0, %d1;".repeat(12))
    });
    let code = format!(
        "mov.f64 %d0, 1.0; {} {} st.global.f64 [%a], %d0; {}",
        idle("ld.volatile.global.f64 %d#, [%a];"),
        counted_loop(&format!(".pragma \"nounroll\"; {terms} add.u64 %a, %a, 8;")),
        idle("st.volatile.global.f64 [%a], %d#;")
    );
    let in_flight = |options| {
        let (registers, insts) = compile(&format!("--skip=preload {options}"), &code);
        assert_eq!(registers, 168);
        let first_sum = insts.iter().position(|inst| inst.op == Op::DFMA).unwrap();
        count(&insts[..first_sum], Op::LDG) - 79
    };
    let [with, without] = ["", "--set allocation.squeeze-overdraft=0"].map(in_flight);
    assert!(with > without + 3, "{with} against {without}");
}

#[test]
fn a_line_that_the_loop_may_write_is_prefetched_only_into_l2() {
    let levels = |start: &str, store: &str| {
        let code = format!(
            ".pragma \"nounroll\"; ld.global.f32 %f1, [%a]; add.f32 %f0, %f0, %f1; {store}
            add.u64 %a, %a, %w1; add.u64 %w0, %w0, %w1;"
        );
        let (_, insts) = compile(
            "--set optimizer.prefetch-byte-limit=0",
            &format!("ld.global.v2.u64 {{%w0, %w2}}, [%a]; {start} {}", counted_loop(&code)),
        );
        [insts.iter().any(|inst| inst.op == Op::LDG && inst.defs() == [Reg::RZ]), count(&insts, Op::CCTL) > 0]
    };
    let by = |size: &str| format!("mov.u32 %r2, %{size}.x; mul.wide.u32 %w1, %r2, 4096;");
    assert_eq!(levels(&by("ntid"), ""), [true, false]);
    assert_eq!(levels(&by("ntid"), "st.global.f32 [%w2], %f0;"), [true, false]);
    assert_eq!(levels(&by("ntid"), "st.global.f32 [%a], %f0;"), [false, true]);
    assert_eq!(levels(&by("ntid"), "st.global.f32 [%w0], %f0;"), [false, true]);
    assert_eq!(levels(&by("nctaid"), "st.global.f32 [%a], %f0;"), [false, true]);
}

#[test]
fn a_run_of_copies_tells_its_barrier_once() {
    let operations = |between: &str| {
        let copy = format!(
            "cp.async.cg.shared.global [%r8], [%a], 16; cp.async.mbarrier.arrive.shared.b64 [tile];
            mbarrier.expect_tx.shared.b64 [tile], 16; {between}"
        );
        let (_, insts) = compile("", &copy.repeat(4));
        [Op::ARRIVES, Op::SYNCS_ARRIVE].map(|op| count(&insts, op))
    };
    assert_eq!([operations(""), operations("bar.sync 0;")], [[1, 2], [4, 8]]);
}
