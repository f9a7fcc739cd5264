//! What registers are spent on: loads in flight, occupancy, and spills and copies where they run out.

use sass::{Inst, Op};

use super::{count, repeated};
use crate::support::{Folder, HEADER, body, instructions};

const START: &str = ".reg .b64 %w<40>; .reg .pred %p<8>; .reg .f64 %d<150>;
    mov.u32 %r0, %tid.x; mad.wide.u32 %a, %r0, 1024, %a;";

pub(super) fn compile(options: &str, ptx: &str) -> (u32, Vec<Inst>) {
    let ptx = HEADER.replace("sm_75", "sm_90") + ptx;
    let cubin = Folder::new().compile(&ptx, &format!("-arch=sm_90 --verify-each {options}"));
    (cubin.functions[0].registers, instructions(&cubin))
}

pub(super) fn kernel(directives: &str, code: &str) -> String {
    body("k", directives, &format!("{START}\n{code}"))
}

/// The most loads that issue with no arithmetic on their results in between.
fn loads_in_flight(insts: &[Inst]) -> usize {
    insts.split(|inst| inst.op == Op::FFMA).map(|run| count(run, Op::LDG)).max().unwrap_or(0)
}

/// Twelve wide loads, each with enough arithmetic to hide much of the next, if many warps are resident.
fn stream() -> String {
    let arithmetic =
        repeated(0..24, |index| format!("fma.rn.f32 %r{0}, %r{0}, %r{0}, %f{1};", 1 + index % 8, index % 4));
    let load = |index| format!("ld.global.v4.f32 {{%f0, %f1, %f2, %f3}}, [%a+{}]; {arithmetic}", 512 * index);
    let results = |line: &str| repeated(0..8, |index| line.replace('#', &(index + 1).to_string()));
    results("add.u32 %r#, %r0, #;") + &repeated(0..12, load) + &results("st.global.u32 [%a+#00], %r#;")
}

#[test]
fn registers_go_to_loads_where_more_warps_are_of_no_use() {
    let (usual, usual_insts) = compile("", &kernel(".maxntid 128", &stream()));
    let tile = "mov.u32 %r9, tile; cp.async.cg.shared.global [%r9], [%a], 16;";
    for ptx in [
        kernel(".maxntid 128 .minnctapersm 1", &stream()),
        kernel(".maxnreg 128", &stream()),
        kernel(".maxntid 128", &format!(".shared .align 16 .b8 tile[40000]; {} {tile}", stream())),
        ".extern .shared .align 16 .b8 tile[];".to_owned() + &kernel("", &(stream() + tile)),
    ] {
        let (registers, insts) = compile("", &ptx);
        assert!(registers > usual, "{registers} against {usual}");
        assert!(
            loads_in_flight(&insts) > loads_in_flight(&usual_insts).max(9),
            "{}",
            loads_in_flight(&insts)
        );
    }
}

#[test]
fn the_carry_of_an_address_rises_with_one_predicate_free() {
    let tests =
        repeated(0..6, |index| format!("ld.volatile.global.u32 %r1, [%a]; setp.lt.u32 %p{index}, %r1, 9;"));
    let loads = repeated(0..8, |_| {
        "add.u64 %w0, %w0, %w1; ld.global.f32 %f0, [%w0]; fma.rn.f32 %f1, %f1, %f1, %f0;".into()
    });
    let stores = repeated(0..6, |index| format!("@%p{index} st.global.f32 [%a+{}], %f1;", 64 * index));
    let code = format!(
        "ld.global.v2.u64 {{%w0, %w1}}, [%a]; mov.b32 %f1, %r0; {tests}
        again: .pragma \"nounroll\"; {loads} {stores} setp.ne.f32 %p6, %f1, 0.0; @%p6 bra again;"
    );
    let in_loop = |options| {
        let (_, insts) = compile(options, &kernel("", &code));
        let start = insts.iter().rposition(|inst| inst.op == Op::ISETP).unwrap();
        let last_load = insts.iter().rposition(|inst| inst.op == Op::LDG).unwrap();
        count(&insts[start..last_load], Op::FFMA)
    };
    assert_eq!(in_loop(""), 0);
    assert!(in_loop("--set scheduling.moves-pairs=false") > 0);
}

#[test]
fn doubles_that_spill_stay_in_their_pairs() {
    let loads = repeated(0..150, |index| format!("ld.global.f64 %d{index}, [%a+{}];", 256 * index));
    let updates = repeated(0..3000, |index| {
        let [own, near, far] = [index, index + 149, index * index / 7].map(|index| index % 150);
        format!("fma.rn.f64 %d{own}, %d{near}, %d{far}, %d{own};")
    });
    let stores = repeated(0..150, |index| format!("st.global.f64 [%a+{}], %d{index};", 256 * index));
    let (_, insts) = compile("", &kernel("", &(loads + &updates + &stores)));
    assert!(count(&insts, Op::STL) > 0);
    let moves = count(&insts, Op::MOV) + count(&insts, Op::IMAD);
    assert!(moves < 30, "{moves}");
}

#[test]
fn a_leaf_in_an_object_takes_more_registers_instead_of_saving_any() {
    let loads = repeated(0..24, |index| format!("ld.volatile.global.u32 %r{index}, [a];"));
    let stores = repeated(0..24, |index| format!("st.volatile.global.u32 [a], %r{index};"));
    let ptx = format!(".visible .func leaf(.reg .b64 a) {{ .reg .b32 %r<24>; {loads} {stores} ret; }}");
    let (registers, insts) = compile("-c", &ptx);
    assert_eq!(count(&insts, Op::STL), 0);
    assert!(registers <= 64, "{registers}");
    assert!(count(&compile("-c -maxrregcount=32", &ptx).1, Op::STL) > 0);
}

#[test]
fn a_deep_chain_of_calls_is_cut_into_a_few_functions() {
    let chain = |depth: usize| {
        let functions = repeated(0..depth, |level| {
            let call =
                level.checked_sub(1).map_or(String::new(), |callee| format!("call (y), f{callee}, (y);"));
            format!(
                ".func (.reg .b32 y) f{level}(.reg .b32 x) {{ mad.lo.u32 y, x, x, {level}; {call} xor.b32 y, y, x; ret; }}"
            )
        });
        let code = format!("call (%r0), f{}, (%r0); st.global.u32 [%a], %r0;", depth - 1);
        count(&compile("", &(functions + &kernel("", &code))).1, Op::CALL)
    };
    assert_eq!([60, 300].map(chain), [0, 4]);
}

#[test]
fn a_kernel_starved_of_warps_spills_a_little_unless_it_has_a_barrier() {
    let loads = repeated(0..86, |index| format!("ld.volatile.global.f64 %d{index}, [%a];"));
    let work = repeated(0..900, |index| format!("fma.rn.f64 %d{0}, %d{0}, %d0, %d1;", 2 + index % 40));
    let stores = repeated(0..86, |index| format!("st.volatile.global.f64 [%a], %d{index};"));
    let outcome = |barrier: &str| {
        let (registers, insts) =
            compile("", &body("k", "", &format!("{START} {loads} {work} {barrier} {stores}")));
        (registers <= 168, count(&insts, Op::STL) > 0)
    };
    assert_eq!([outcome(""), outcome("bar.sync 0;")], [(true, true), (false, false)]);
}

#[test]
fn values_are_not_recomputed_for_warps_that_the_schedule_gives_up() {
    let addends = repeated(1..9, |index| format!("add.u32 %r{index}, %r0, {index};"));
    let loads = repeated(0..20, |index| format!("ld.global.f32 %s{index}, [%a+{}];", 128 * index));
    let pass = repeated(0..20, |index| {
        let (offset, addend) = (128 * index, 1 + index % 8);
        format!(
            "ld.global.f32 %t{index}, [%a+{offset}]; fma.rn.f32 %s{index}, %s{index}, %t{index}, %r{addend};"
        )
    });
    let stores = repeated(0..20, |index| format!("st.global.f32 [%a+{}], %s{index};", 128 * index));
    let code = format!(
        ".reg .f32 %s<20>, %t<20>; {addends} {loads} again: .pragma \"nounroll\"; {pass}
        add.u64 %a, %a, 4; setp.ne.f32 %p0, %s0, 0.0; @%p0 bra again; {stores}"
    );
    let (registers, insts) = compile("", &kernel("", &code));
    let (first_registers, first) = compile("--set allocation.relax-tolerance=0", &kernel("", &code));
    assert!(registers < first_registers, "{registers} against {first_registers}");
    assert!(insts.len() <= first.len(), "{} against {}", insts.len(), first.len());
}

#[test]
fn many_bulk_copies_after_a_recursive_call_find_uniform_registers() {
    let callee = ".shared .align 16 .b8 slices[8192];
        .func (.reg .b32 %out) walk(.reg .b32 %depth) {
            .reg .pred %p; .reg .b32 %next;
            mov.b32 %out, 1; setp.eq.u32 %p, %depth, 0; @%p ret;
            sub.u32 %next, %depth, 1; call (%out), walk, (%next); add.u32 %out, %out, %depth; ret;
        }";
    let copies = repeated(0..18, |_| {
        "fence.proxy.async; @%p0 cp.async.bulk.global.shared::cta.bulk_group [%a], [%w0], 16;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
        ld.global.u32 %r2, [%a+20]; atom.global.cas.b32 %r3, [%a+8], %r2, %r1;"
            .into()
    });
    let code = format!(
        "mov.u64 %w0, slices; mad.wide.u32 %w0, %r0, 64, %w0; call (%r1), walk, (%r0);
        mov.u32 %r4, %laneid; setp.eq.u32 %p0, %r4, 5; {copies}"
    );
    let (_, insts) = compile("", &(callee.to_owned() + &kernel(".maxnreg 32", &code)));
    assert_eq!(count(&insts, Op::UBLKCP), 18);
}

#[test]
fn indices_that_lie_idle_through_a_loop_make_room_for_its_loads() {
    let names = ["tid.y", "tid.z", "ctaid.x", "ctaid.y", "ctaid.z", "laneid"];
    let reads = repeated(0..6, |index| format!("mov.u32 %r{}, %{};", 40 + index, names[index]));
    let stores = repeated(0..6, |index| format!("st.volatile.global.u32 [%a], %r{};", 40 + index));
    let loads = repeated(1..23, |index| format!("ld.global.f32 %r{index}, [%a+{}];", 128 * index));
    let sums = repeated(1..23, |index| format!("fma.rn.f32 %f0, %f0, %f0, %r{index};"));
    let code = format!(
        "{reads} mov.b32 %f0, %r0; again: .pragma \"nounroll\"; {loads} {sums}
        add.u64 %a, %a, 4; setp.ne.f32 %p0, %f0, 0.0; @%p0 bra again; {stores}"
    );
    let outcome = |options| {
        let (registers, insts) = compile(options, &kernel("", &code));
        (registers <= 32, loads_in_flight(&insts))
    };
    assert_eq!(outcome(""), (true, 22));
    assert_ne!(outcome("--set selection.remat-idle-loads=100"), (true, 22));
}

#[test]
fn a_loop_that_the_threads_share_in_long_strides_is_unrolled_within_the_fewest_registers() {
    let outcome = |first: &str| {
        let terms = repeated(0..4, |index| {
            format!(
                "ld.global.v2.f32 {{%f1, %f2}}, [%w0+{0}]; ld.global.f32 %f3, [%w2+{0}];
                fma.rn.f32 %f0, %f1, %f3, %f0; fma.rn.f32 %f0, %f2, %f3, %f0;",
                2048 * index
            )
        });
        let code = format!(
            "ld.param.u64 %w1, [p]; cvt.u32.u64 %r2, %w1; mov.u32 %r1, {first}; mov.b32 %f0, %r0;
            mov.u64 %w0, %a; add.u64 %w2, %a, %w1; again: {terms} add.u64 %w0, %w0, 8192; add.u64 %w2, %w2, 8192;
            add.u32 %r1, %r1, 1024; setp.lt.s32 %p0, %r1, %r2; @%p0 bra again; st.global.f32 [%a], %f0;"
        );
        let (registers, insts) = compile("", &kernel("", &code));
        (registers <= 32, count(&insts, Op::LDG))
    };
    assert_eq!([outcome("%r0"), outcome("0")], [(true, 40), (false, 40)]);
}

/// A counted loop around `code`, which reads at `%w0`.
fn counted(start: &str, code: &str) -> String {
    format!(
        "{start} ld.param.u32 %r9, [p]; mov.u32 %r8, 0;
        again: {code} add.u64 %w0, %w0, 4096; add.u32 %r8, %r8, 1; setp.lt.u32 %p0, %r8, %r9; @%p0 bra again;"
    )
}

#[test]
fn a_loop_is_not_unrolled_without_registers_for_its_loads() {
    let loads = |live: usize| {
        let each = |line: &str| repeated(20..20 + live, |index| line.replace('#', &index.to_string()));
        let sums = repeated(0..12, |index| {
            format!("ld.global.nc.f64 %d1, [%w0+{}]; add.rn.f64 %d0, %d0, %d1;", 256 * index)
        });
        let code = counted(
            &(each("ld.volatile.global.f64 %d#, [%a];") + "mov.b64 %w0, %a; mov.f64 %d0, 0.0;"),
            &sums,
        ) + &each("st.volatile.global.f64 [%a], %d#;")
            + "st.global.f64 [%a], %d0;";
        count(&compile("", &kernel("", &code)).1, Op::DADD)
    };
    assert_eq!([loads(1), loads(70)], [60, 12]);
}

#[test]
fn loads_of_one_sector_start_together_even_beyond_a_step_of_occupancy() {
    let loads_before_first_check = |distance: usize, streams: usize| {
        let each = |line: &str| repeated(10..26, |index| line.replace('#', &index.to_string()));
        let quotients = repeated(0..8, |index| {
            let offset = index % streams * 4096 + index / streams * distance;
            format!("ld.global.f32 %f1, [%a+{offset}]; div.rn.f32 %f0, %f1, %f0;")
        });
        let code = format!(
            "{} mov.b32 %f0, %r0; {quotients} st.global.f32 [%a], %f0; {}",
            each("ld.volatile.shared.u32 %r#, [%r0];"),
            each("st.volatile.shared.u32 [%r0], %r#;")
        );
        let insts = compile("", &kernel("", &code)).1;
        count(&insts[..insts.iter().position(|inst| inst.op == Op::BRA).unwrap()], Op::LDG)
    };
    for streams in [1, 2] {
        let [near, far] = [4, 64].map(|distance| loads_before_first_check(distance, streams));
        assert!(near > far, "{near} and {far}, of {streams} streams");
    }
}

/// A kernel that lacks uniform registers beside a call is compiled again under this limit, and refused if that fails.
#[test]
fn descriptors_are_not_all_transferred_at_once_where_uniform_registers_are_few() {
    let round = repeated(3..9, |index| {
        format!(
            "mad.wide.u32 %w0, %r0, {index}, %a; add.u64 %w1, %a, 1{index};
            wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{%f0, %f1, %f2, %f3}}, %w0, %w1, 1, 1, 1, 0, 0;"
        )
    });
    let code = format!(
        "ld.global.v4.f32 {{%f0, %f1, %f2, %f3}}, [%a]; wgmma.fence.sync.aligned; {}
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; st.global.v4.f32 [%a], {{%f0, %f1, %f2, %f3}};",
        round.repeat(3)
    );
    let ptx = HEADER.replace("sm_75", "sm_90a") + &kernel("", &code);
    let insts = instructions(&Folder::new().compile(&ptx, "-arch=sm_90a --set=scheduling.uniform-limit=8"));
    let most = insts.split(|inst| inst.op == Op::HGMMA).map(|run| count(run, Op::R2UR)).max();
    assert!(matches!(most, Some(1..=8)), "{most:?}");
}

#[test]
fn a_loop_that_prefetches_takes_no_registers_for_loads_that_hit_the_cache() {
    let sums = repeated(0..12, |index| {
        format!(
            "ld.global.nc.u8 %r2, [%w2+{index}]; ld.global.nc.u8 %r3, [%w3+{index}];
            mad.lo.u32 %r4, %r2, %r3, %r4; add.u32 %r5, %r5, %r2; add.u32 %r6, %r6, %r3;"
        )
    });
    let code = format!(
        "ld.param.u64 %w0, [p]; ld.global.v2.u64 {{%w4, %w5}}, [%w0]; mov.u32 %r8, %ctaid.x; mov.u32 %r9, %ntid.x;
        mad.lo.u32 %r1, %r8, %r9, %r0; mov.u32 %r8, %nctaid.x; mul.lo.u32 %r8, %r8, %r9;
        mov.u32 %r4, 0; mov.u32 %r5, 0; mov.u32 %r6, 0;
        again: mad.wide.u32 %w2, %r1, 12, %w4; mad.wide.u32 %w3, %r1, 12, %w5; {sums}
        add.u32 %r1, %r1, %r8; setp.lt.u32 %p0, %r1, 99999999; @%p0 bra again;
        st.global.v4.u32 [%a], {{%r4, %r5, %r6, %r1}};"
    );
    let ptx = kernel("", &code);
    let [usual, blind] =
        ["", "--set=scheduling.prefetch-hidden-share=0"].map(|options| compile(options, &ptx).0);
    assert!(usual <= 32 && blind > 32, "{usual} and {blind}");
}

#[test]
fn a_search_that_leaves_early_selects_nothing_before_its_first_exit() {
    let step =
        |index| format!("mov.u32 %r1, {index}; setp.lt.u32 %p0, %r2, {}; @%p0 bra found;", index * index + 1);
    let code = format!("ld.global.u32 %r2, [%a]; {} found: st.global.u32 [%a], %r1;", repeated(0..32, step));
    let (_, insts) = compile("", &kernel("", &code));
    let first_exit = insts.iter().position(|inst| inst.op == Op::BRA).unwrap();
    assert_eq!([Op::ISETP, Op::SEL].map(|op| count(&insts[..first_exit], op)), [1, 0]);
}
