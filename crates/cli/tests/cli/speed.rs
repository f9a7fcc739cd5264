//! Properties of the code that decide its speed on the GPU.

mod blocks;
mod idioms;
mod order;
mod registers;
mod waits;

use sass::{Inst, Op};

use crate::support::{Folder, HEADER, body, instructions};

/// `%r0` differs by thread, and `%a` points to the thread's own memory.
fn compile(target: &str, code: &str) -> (u32, Vec<Inst>) {
    let start = ".reg .b64 %w<40>; .reg .pred %p<40>; mov.u32 %r0, %tid.x; mad.wide.u32 %a, %r0, 1024, %a;";
    let header = HEADER.replace("sm_75", target);
    let ptx = header + &body("k", "", &format!("{start}\n{code}"));
    let cubin = Folder::new().compile(&ptx, &format!("-arch={target} --verify-each"));
    (cubin.functions[0].registers, instructions(&cubin))
}

fn repeated(range: std::ops::Range<usize>, line: impl Fn(usize) -> String) -> String {
    range.map(|index| line(index) + "\n").collect()
}

fn in_loop(code: &str) -> String {
    format!(
        "again: .pragma \"nounroll\"; {code} ld.volatile.global.u32 %r1, [%a]; setp.ne.u32 %p0, %r1, 0; @%p0 bra again;"
    )
}

fn count(insts: &[Inst], op: Op) -> usize {
    insts.iter().filter(|inst| inst.op == op).count()
}

#[test]
fn a_chain_of_invariant_addresses_is_not_kept_through_a_loop() {
    let chain = repeated(1..30, |index| format!("add.u64 %w{index}, %w{}, %w39;", index - 1));
    let stores = repeated(1..30, |index| format!("st.global.u32 [%w{index}], %r0;"));
    let code = format!("ld.global.v2.u64 {{%w0, %w39}}, [%a]; {chain} {}", in_loop(&stores));
    let (registers, _) = compile("sm_90", &code);
    assert!(registers <= 40, "{registers}");
}

#[test]
fn invariant_predicates_are_compared_again_instead_of_spilled() {
    let tests = repeated(1..40, |index| format!("setp.lt.u32 %p{index}, %r0, {};", 3 * index));
    let stores = repeated(1..40, |index| format!("@%p{index} st.global.u32 [%a+{}], %r0;", 64 * index));
    let (registers, insts) = compile("sm_90", &(tests + &in_loop(&stores)));
    assert!(registers <= 32, "{registers}");
    assert_eq!(count(&insts, Op::SEL), 0);
}

#[test]
fn a_thread_that_loads_little_prefetches_for_a_later_block() {
    let prefetches = |target, load: &str| {
        let code = format!(
            "mov.u32 %r1, %ctaid.x; mad.wide.u32 %a, %r1, 65536, %a; {load} st.global.v4.u32 [%a], {{%r1, %r2, %r3, %r4}};"
        );
        let insts = compile(target, &code).1;
        insts.iter().filter(|inst| inst.op == Op::CCTL && inst.guard().is_some()).count()
    };
    let word = "ld.global.u32 %r1, [%a];";
    assert_eq!([prefetches("sm_90", word), prefetches("sm_89", word)], [1, 0]);
    assert_eq!(prefetches("sm_90", "ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%a];"), 0);
    assert_eq!(prefetches("sm_90", "ld.volatile.global.u32 %r1, [%a];"), 0);
}

#[test]
fn warps_that_exit_at_once_do_not_read_their_place_in_a_cluster() {
    let code =
        ".shared .b32 cell; setp.gt.u32 %p1, %r0, 9; @%p1 exit; mov.u32 %r1, cell; st.shared.u32 [%r1], %r0;";
    let insts = compile("sm_90", code).1;
    let order = insts.iter().map(|inst| inst.op).filter(|op| matches!(op, Op::S2R | Op::S2UR | Op::EXIT));
    assert_eq!(order.take_while(|&op| op != Op::EXIT).count(), 1);
}

#[test]
fn stores_to_one_sector_issue_together() {
    let offsets = [0, 128, 4, 132, 8, 136];
    let code = repeated(0..6, |index| {
        format!("sin.approx.ftz.f32 %r0, %r0; st.global.u32 [%a+{}], %r0;", offsets[index] + 4)
    });
    let (_, insts) = compile("sm_90", &code);
    let slow: Vec<_> = insts.iter().filter(|inst| matches!(inst.op, Op::STG | Op::MUFU)).collect();
    let runs = slow.split(|inst| inst.op == Op::MUFU).filter(|run| !run.is_empty());
    assert!(runs.clone().all(|run| run.len() % 3 == 0));
    let offsets: Vec<_> = runs.flatten().map(|store| store.src(2).imm().unwrap()).collect();
    assert_eq!(offsets, [4, 8, 12, 132, 136, 140]);
}

#[test]
fn a_full_alu_hands_sums_of_three_to_the_multiplier() {
    let round = "shf.l.wrap.b32 %r1, %r1, %r2, 7; xor.b32 %r2, %r2, %r1; add.u32 %r3, %r3, %r1; add.u32 %r3, %r3, %r2;
        shf.l.wrap.b32 %r2, %r2, %r3, 9;";
    let code =
        format!("ld.global.v4.u32 {{%r1, %r2, %r3, _}}, [%a]; {} st.global.u32 [%a], %r2;", round.repeat(30));
    let (_, insts) = compile("sm_90", &code);
    assert!(count(&insts, Op::IMAD) >= 40, "{}", count(&insts, Op::IMAD));
}

#[test]
fn counting_needs_no_selection() {
    let code = "ld.global.v2.u32 {%r1, %r2}, [%a]; setp.lt.u32 %p1, %r1, 9; selp.u32 %r3, 1, 0, %p1;
        add.u32 %r2, %r2, %r3; st.global.u32 [%a], %r2;";
    assert_eq!(count(&compile("sm_89", code).1, Op::SEL), 0);
}

#[test]
fn unrelated_work_fills_the_wait_for_a_warpgroup() {
    let code = "ld.param.u64 %w0, [p]; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %w0, %w0, 0, 1, 1, 0, 0;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        ex2.approx.ftz.f32 %r1, %r0; add.rn.f32 %f0, %f0, %r1; st.global.f32 [%a], %f0;";
    let (_, insts) = compile("sm_90a", code);
    let place = |op| insts.iter().position(|inst| inst.op == op).unwrap();
    assert!(place(Op::MUFU) < place(Op::WARPGROUP_DEPBAR) && place(Op::WARPGROUP_DEPBAR) < place(Op::FADD));
}

#[test]
fn a_small_array_with_a_variable_index_stays_in_registers() {
    let code =
        ".local .align 16 .b32 four[4]; mov.u64 %w0, four; ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%a];
        st.local.v4.u32 [%w0], {%r1, %r2, %r3, %r4}; mad.wide.u32 %w1, %r0, 4, %w0; st.local.u32 [%w1], 7;
        mad.wide.u32 %w2, %r1, 4, %w0; ld.local.u32 %r5, [%w2]; st.global.u32 [%a], %r5;";
    let (_, insts) = compile("sm_89", code);
    assert_eq!([Op::LDL, Op::STL].map(|op| count(&insts, op)), [0, 0]);
}

#[test]
fn a_copy_of_all_or_nothing_only_needs_a_predicate() {
    let code = "setp.lt.u32 %p1, %r0, 40; setp.ne.u32 %p2, %r0, 9; selp.b32 %r1, 16, 0, %p1; selp.b32 %r1, %r1, 0, %p2;
        shl.b32 %r2, %r0, 4; cp.async.cg.shared.global [%r2], [%a], 16, %r1;";
    let (_, insts) = compile("sm_89", code);
    assert_eq!([Op::LDGSTS, Op::SEL, Op::LOP3].map(|op| count(&insts, op)), [1, 0, 0]);
}

#[test]
fn a_barrier_does_not_draw_all_fragments_in_before_their_mmas() {
    let loads = repeated(0..40, |index| {
        format!(
            "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{%x{index}, %y{index}, %z{index}, %t{index}}}, [%r0+{}];",
            512 * index
        )
    });
    let mmas = repeated(0..40, |index| {
        format!(
            "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {{%r1, %r2}},
                {{%x{index}, %y{index}, %z{index}, %t{index}}}, {{%r3, %r4}}, {{%r1, %r2}};"
        )
    });
    let code = format!(
        ".reg .b32 %x<40>, %y<40>, %z<40>, %t<40>; mov.b32 %r1, 0; mov.b32 %r2, 0; {loads}
        ldmatrix.sync.aligned.m8n8.x2.shared.b16 {{%r3, %r4}}, [%r0+32768]; {mmas}
        bar.sync 0; st.shared.v2.b32 [%r0], {{%r1, %r2}};"
    );
    let (registers, _) = compile("sm_89", &code);
    assert!(registers <= 64, "{registers}");
}

#[test]
fn a_run_of_barrier_initialisations_shares_its_fence_and_its_wait() {
    let inits =
        |range| repeated(range, |index| format!("@%p1 mbarrier.init.shared.b64 [bars+{}], 1;", 8 * index));
    let code = format!(
        ".shared .align 8 .b64 bars[8]; setp.eq.u32 %p1, %r0, 0; {} st.shared.u32 [bars+32], %r0; {} bar.sync 0;",
        inits(0..4),
        inits(4..8)
    );
    let (_, insts) = compile("sm_90", &code);
    assert_eq!([Op::FENCE, Op::SYNCS_EXCH].map(|op| count(&insts, op)), [2, 8]);
    // The scoreboards of the initialisations that nothing has waited for yet, at each later access.
    let mut pending = 0;
    let mut seen = Vec::new();
    for inst in &insts {
        pending &= !inst.control.wait;
        match inst.op {
            Op::SYNCS_EXCH => {
                seen.push(pending != 0);
                pending |= 1 << inst.control.write_scoreboard.unwrap();
            }
            Op::STS | Op::BAR => assert_eq!(pending, 0),
            _ => {}
        }
    }
    assert!(seen.contains(&true));
}

#[test]
fn a_role_with_more_registers_has_more_loads_in_flight() {
    let loads = repeated(0..150, |index| format!("ld.global.f32 %x{index}, [%a+{}];", 512 * index));
    let sums = repeated(0..150, |index| format!("add.rn.f32 %r0, %r0, %x{index};"));
    let code = format!(
        ".reg .b32 %x<150>; mov.u32 %r0, %tid.x; mad.wide.u32 %a, %r0, 4, %a; setmaxnreg.inc.sync.aligned.u32 200;
        {loads} {sums} st.global.f32 [%a], %r0;"
    );
    let ptx = HEADER.replace("sm_75", "sm_90a") + &body("k", ".maxntid 1024", &code);
    let insts = instructions(&Folder::new().compile(&ptx, "-arch=sm_90a --verify-each"));
    let first_sum = insts.iter().position(|inst| inst.op == Op::FADD).unwrap();
    assert!(count(&insts[..first_sum], Op::LDG) > 64, "{}", count(&insts[..first_sum], Op::LDG));
}

#[test]
fn predicates_without_room_share_a_register() {
    let tests = repeated(1..40, |index| {
        format!(
            "ld.volatile.global.u32 %r1, [%a]; setp.lt.u32 %p{index}, %r0, %r1; @%p{index} st.global.u32 [%a], 1;"
        )
    });
    let stores = repeated(1..40, |index| format!("@%p{index} st.global.u32 [%a+{}], %r0;", 64 * index));
    let ptx = HEADER.to_owned()
        + &body("k", "", &format!(".reg .pred %p<40>; mov.u32 %r0, %tid.x; {tests} {}", in_loop(&stores)));
    let cubin = Folder::new().compile(&ptx, "-arch=sm_90 --verify-each --maxrregcount=24");
    assert_eq!(count(&instructions(&cubin), Op::STL), 0);
}

#[test]
fn a_kernel_just_above_a_steep_step_of_occupancy_is_brought_down_to_it() {
    let loads = repeated(2..27, |index| format!("ld.volatile.global.u32 %r{index}, [%a];"));
    let sums = repeated(1..60, |index| {
        format!("ld.global.f32 %f1, [%a+{}]; add.rn.f32 %f0, %f0, %f1;", 512 * index)
    });
    let stores = repeated(2..27, |index| format!("st.volatile.global.u32 [%a], %r{index};"));
    let code = format!(
        "mov.u32 %r0, %tid.x; mad.wide.u32 %a, %r0, 4, %a; ld.global.f32 %f0, [%a]; {loads} bar.sync 0;
        {sums} st.global.f32 [%a], %f0; bar.sync 0; {stores}"
    );
    let ptx = HEADER.to_owned() + &body("k", ".reqntid 1024", &code);
    let compile =
        |options: &str| Folder::new().compile(&ptx, &format!("-arch=sm_90 --verify-each {options}"));
    assert!(compile("--skip=squeeze").functions[0].registers > 32);
    let cubin = compile("");
    assert_eq!((cubin.functions[0].registers, count(&instructions(&cubin), Op::STL)), (32, 0));
}

#[test]
fn a_wide_division_of_a_uniform_counter_stays_in_uniform_registers() {
    let code = "mov.u64 %w0, 0; again: .pragma \"nounroll\"; rem.u64 %w1, %w0, 3; cvt.u32.u64 %r1, %w1;
        shl.b32 %r1, %r1, 3; mbarrier.init.shared.b64 [%r1], 1; add.u64 %w0, %w0, 1;
        ld.param.u64 %w2, [p]; setp.ne.u64 %p0, %w0, %w2; @%p0 bra again;";
    let (_, insts) = compile("sm_90", code);
    assert_eq!([Op::R2UR, Op::IMAD_WIDE].map(|op| count(&insts, op)), [0, 0]);
}

#[test]
fn loads_rise_above_divisions_but_not_above_stores_or_fences() {
    let loads_before_first_check = |between: &str| {
        let quotients = repeated(0..4, |index| {
            format!("ld.global.f32 %f1, [%a+{}]; div.rn.f32 %f0, %f1, %f0; {between}", 64 * index)
        });
        let (_, insts) = compile("sm_90", &format!("mov.b32 %f0, %r0; {quotients} st.global.f32 [%a], %f0;"));
        count(&insts[..insts.iter().position(|inst| inst.op == Op::BRA).unwrap()], Op::LDG)
    };
    assert_eq!(loads_before_first_check(""), 4);
    assert_eq!(loads_before_first_check("st.shared.f32 [%r0], %f0;"), 4);
    assert_eq!(loads_before_first_check("mad.wide.u32 %w1, %r0, 4, %a; st.global.f32 [%w1], %f0;"), 1);
    assert_eq!(loads_before_first_check("membar.gl;"), 1);
}

#[test]
fn a_long_invariant_under_a_condition_stays_there() {
    let chain = repeated(0..80, |_| "sin.approx.ftz.f32 %f0, %f0;".into());
    let rare = format!(
        "ld.volatile.global.u32 %r2, [%a]; setp.ne.u32 %p1, %r2, 7; @%p1 bra next;
        mov.b32 %f0, %r0; {chain} st.global.f32 [%a+4], %f0; next:"
    );
    let (_, insts) = compile("sm_90", &in_loop(&rare));
    let first_load = insts.iter().position(|inst| inst.op == Op::LDG).unwrap();
    assert!(count(&insts[first_load..], Op::MUFU) >= 40, "{}", count(&insts[first_load..], Op::MUFU));
}
