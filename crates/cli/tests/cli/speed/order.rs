//! What the schedule puts side by side, and what it starts early.

use sass::{Inst, Kind, Mod, Op};

use super::{count, repeated};
use crate::support::{Folder, HEADER, body, instructions};

fn compile(options: &str, code: &str) -> Vec<Inst> {
    let start = ".reg .b64 %w<40>; .reg .pred %p<8>; .reg .f64 %d<4>; .shared .align 128 .b8 tile[16384];
        mov.u32 %r0, %tid.x; mad.wide.u32 %a, %r0, 1024, %a;";
    let ptx = HEADER.replace("sm_75", "sm_90a") + &body("k", "", &format!("{start}\n{code}"));
    instructions(&Folder::new().compile(&ptx, &format!("-arch=sm_90a --verify-each {options}")))
}

fn places(insts: &[Inst], op: Op) -> Vec<usize> {
    (0..insts.len()).filter(|&place| insts[place].op == op).collect()
}

fn list(range: std::ops::Range<usize>) -> String {
    format!("{{{}}}", range.map(|index| format!("%r{index}")).collect::<Vec<_>>().join(", "))
}

#[test]
fn two_halves_of_a_sector_are_stored_together_though_much_lies_between() {
    let half = |first: usize| {
        let work =
            repeated(0..160, |index| format!("fma.rn.f32 %r{0}, %r{0}, %r{0}, %r0;", first + index % 4));
        format!("{work} st.global.v4.f32 [%a+{}], {};", 4 * first, list(first..first + 4))
    };
    let loads =
        format!("ld.global.v4.f32 {}, [%a+512]; ld.global.v4.f32 {}, [%a+528];", list(8..12), list(12..16));
    let stores = places(&compile("", &(loads + &half(8) + &half(12))), Op::STG);
    assert!(stores[1] - stores[0] < 8, "{stores:?}");
}

#[test]
fn read_only_loads_get_registers_before_the_others() {
    let term = |index: usize| {
        let offset = 128 * index;
        format!(
            "ld.global.f32 %f1, [%w0+{offset}]; ld.global.nc.f32 %f2, [%a+{offset}]; fma.rn.f32 %f0, %f1, %f2, %f0;"
        )
    };
    let code = format!(
        "ld.global.u64 %w0, [%a]; mov.b32 %f0, %r0; again: .pragma \"nounroll\"; {}
        add.u64 %a, %a, 4; add.u64 %w0, %w0, 4; setp.gt.f32 %p0, %f0, 0.0; @%p0 bra again; st.global.f32 [%a], %f0;",
        repeated(0..6, term)
    );
    let leading = |options: &str| {
        let insts = compile(&format!("--skip=reorder {options}"), &code);
        let loads = insts.iter().filter(|inst| inst.op == Op::LDG).skip(1);
        loads.take_while(|load| load.has(Mod::CONSTANT)).count()
    };
    assert_eq!(leading(""), 6);
    assert!(leading("--set scheduling.read-only-head-start=0") < 2);
}

#[test]
fn mmas_fill_the_stalls_before_a_barrier_once_the_warp_is_known_whole() {
    let mma = |index: usize| {
        let sums = list(8 + 4 * index..12 + 4 * index);
        format!(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {sums}, {}, {}, {sums};",
            list(1..5),
            list(5..7)
        )
    };
    let loads = repeated(1..40, |index| format!("ld.global.u32 %r{index}, [%a+{}];", 64 * index));
    let stores = repeated(8..40, |index| format!("st.global.u32 [%a+{}], %r{index};", 64 * index));
    let chain = "mov.u32 %r7, tile;".to_owned() + &"ld.volatile.shared.u32 %r7, [%r7];".repeat(3);
    let before_barrier = |options, written: usize| {
        let code = format!(
            "{loads} again: .pragma \"nounroll\"; {} {chain} bar.sync 0; {}
            setp.ne.u32 %p0, %r7, 0; @%p0 bra.uni again; {stores}",
            repeated(0..written, mma),
            repeated(written..8, mma)
        );
        let insts = compile(options, &code);
        count(&insts[..places(&insts, Op::BAR)[0]], Op::HMMA)
    };
    assert!(before_barrier("", 1) > 1);
    assert_eq!([before_barrier("--set scheduling.mmas-rise=false", 1), before_barrier("", 0)], [1, 0]);
}

#[test]
fn the_descriptors_of_a_warpgroup_mma_are_transferred_before_the_one_ahead() {
    let sums = list(8..12);
    let mma = |index: usize| {
        format!(
            "add.u32 %r2, %r1, {}; mov.b64 %w0, {{%r2, 64}};
            wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {sums}, %w0, %w0, 1, 1, 1, 0, 0;",
            2 * index
        )
    };
    let code = format!(
        "ld.global.u32 %r1, [%a]; ld.global.v4.u32 {sums}, [%a+16]; wgmma.fence.sync.aligned; {}
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; st.global.v4.u32 [%a], {sums};",
        repeated(0..4, mma)
    );
    let insts = compile("", &code);
    assert!(count(&insts[..places(&insts, Op::HGMMA)[0]], Op::R2UR) > 2);
}

#[test]
fn a_double_that_needs_registers_comes_as_immediates() {
    let insts =
        compile("", "ld.global.f64 %d0, [%a]; fma.rn.f64 %d0, %d0, 0.1, 0.3; st.global.f64 [%a], %d0;");
    let reads_literal =
        |inst: &&Inst| inst.srcs().any(|source| matches!(source.kind, Kind::Const { bank: 2, .. }));
    assert_eq!(insts.iter().filter(reads_literal).map(|inst| inst.op).collect::<Vec<_>>(), [Op::DFMA]);
}
