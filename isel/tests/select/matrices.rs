//! What `wgmma` becomes: its shape is checked here.

use sass::{Inst, Mod, Op, Reg, Target};

use crate::select;

const FENCE: &str = "wgmma.fence.sync.aligned;";
const COMMIT: &str = "wgmma.commit_group.sync.aligned;";
const WAIT: &str = "wgmma.wait_group.sync.aligned 0;";

fn mma(accumulates: &str) -> String {
    format!(
        "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {{%a, %b}}, %P, %P, {accumulates}, 1, 1, 0, 0;"
    )
}

fn selected(op: Op, body: &str) -> Vec<Inst> {
    let function = select(Target::Sm90a, &format!("{body} st.global.v2.b32 [%P], {{%a, %b}};")).remove(0);
    function.body.blocks.values().flat_map(|data| &data.insts).filter(|inst| inst.op == op).cloned().collect()
}

fn marks(body: &str) -> Vec<bool> {
    selected(Op::HGMMA, body).iter().map(|mma| mma.has(Mod::GSB0)).collect()
}

#[test]
fn the_last_mma_of_a_group_carries_its_mark() {
    let mma = mma("1");
    assert_eq!(marks(&format!("{FENCE} {mma} {mma} {COMMIT} {WAIT}")), [false, true]);
}

#[test]
fn an_empty_mma_ends_a_group_whose_last_is_out_of_reach() {
    let mma = mma("1");
    assert_eq!(marks(&format!("{FENCE} {mma} {COMMIT} {COMMIT} {WAIT}")), [true, true]);
    assert_eq!(marks(&format!("{FENCE} {mma} {WAIT} {COMMIT} {WAIT}")), [false, true]);
}

#[test]
fn an_accumulator_is_tied_only_if_it_is_read() {
    let mmas = selected(Op::HGMMA, &format!("{FENCE} {} {} {COMMIT} {WAIT}", mma("0"), mma("1")));
    assert_eq!((mmas[0].src(sass::Src::Accumulator).reg(), mmas[0].kept()), (Some(Reg::RZ), &[][..]));
    assert_eq!(mmas[1].kept(), mmas[0].defs());
}

#[test]
fn the_deepest_mma_of_doubles_needs_no_tuple_of_sixteen() {
    let [a, b] = [8, 4].map(|count| vec!["%P"; count].join(", "));
    let body = format!(
        ".reg .f64 %d<4>; mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {{%d0, %d1, %d2, %d3}}, {{{a}}}, {{{b}}}, {{{b}}};
         st.global.f64 [%P+8], %d3;"
    );
    let halves = selected(Op::DMMA, &body);
    assert!(halves.iter().all(|half| half.has(Mod::D16x8x8)));
    assert_eq!(halves[1].src(sass::Src::Accumulator).regs, halves[0].defs());
}
