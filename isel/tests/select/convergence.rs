use insta::assert_snapshot;
use sass::{Op, Target};

use crate::{count, listing, select};

fn barriers_and_syncs(body: &str) -> [usize; 3] {
    let functions = select(Target::Sm89, body);
    [Op::BSSY, Op::BREAK, Op::WARPSYNC].map(|op| count(&functions, op))
}

const SHUFFLE: &str = "shfl.sync.bfly.b32 %d, %a, 1, 31, -1; st.global.u32 [%P], %d;";

#[test]
fn a_uniform_branch_and_an_early_exit_keep_the_warp_converged() {
    let uniform = format!("setp.eq.u32 %p, %n, 0; @%p bra L; st.global.u32 [%P+4], %a; L: {SHUFFLE}");
    assert_eq!(barriers_and_syncs(&uniform), [0, 0, 0]);
    assert_eq!(
        barriers_and_syncs(&format!("setp.ge.u32 %p, %a, %n; @%p bra END; {SHUFFLE} END:")),
        [0, 0, 0]
    );
}

#[test]
fn a_divergent_branch_is_joined() {
    let body = format!("setp.eq.u32 %p, %a, 0; @%p bra L; st.global.u32 [%P+4], %a; L: {SHUFFLE}");
    assert_eq!(barriers_and_syncs(&body), [1, 0, 0]);
}

#[test]
fn a_counter_is_not_uniform_after_a_divergent_exit() {
    let body = format!(
        "mov.u32 %e, 0; LOOP: add.u32 %e, %e, 1; st.global.u32 [%P+8], %e; setp.lt.u32 %p, %e, %a; @%p bra LOOP;
         setp.eq.u32 %q, %e, 3; @%q bra L; st.global.u32 [%P+4], %e; L: {SHUFFLE}"
    );
    assert_eq!(barriers_and_syncs(&body), [2, 0, 0]);
    assert_eq!(count(&select(Target::Sm89, &body), Op::UIADD3), 0);
}

#[test]
fn a_lane_that_leaves_the_loop_breaks_out_of_the_inner_region() {
    assert_snapshot!(listing(&select(
        Target::Sm89,
        "LOOP: setp.eq.u32 %p, %a, %b; @%p bra NEXT;
         ld.global.u32 %e, [%P]; setp.eq.u32 %q, %e, %c; @%q bra OUT; st.global.u32 [%P], %a;
         NEXT: add.u32 %b, %b, 1; setp.lt.u32 %p, %b, %n; @%p bra LOOP;
         OUT: st.global.u32 [%P+4], %b;"
    )));
}

#[test]
fn a_spin_loop_yields_and_its_join_is_not_trusted() {
    let body =
        format!("SPIN: atom.global.cas.b32 %e, [%P], 0, 1; setp.ne.u32 %p, %e, 0; @%p bra SPIN; {SHUFFLE}");
    assert_eq!(barriers_and_syncs(&body), [1, 0, 1]);
    assert_eq!(count(&select(Target::Sm89, &body), Op::YIELD), 1);
}

#[test]
fn shuffles_in_two_arms_share_one_instruction_when_the_lanes_are_apart() {
    let body = format!("setp.eq.u32 %p, %a, 0; @%p bra L; {SHUFFLE} bra END; L: {SHUFFLE} END:");
    let functions = select(Target::Sm89, &body);
    assert_eq!(
        (functions.len(), count(&functions[..1], Op::INVOKE), count(&functions[1..], Op::SHFL)),
        (2, 2, 1)
    );
}

#[test]
fn lanes_that_break_out_do_not_reuse_the_barrier_that_they_left() {
    let functions = select(
        Target::Sm89,
        "setp.eq.u32 %p, %a, 0; @%p bra JOIN; setp.eq.u32 %q, %b, 0; @%q bra AWAY; st.global.u32 [%P], %a;
         JOIN: st.global.u32 [%P+4], %a; ret;
         AWAY: setp.eq.u32 %p, %c, 0; @%p bra LAST; st.global.u32 [%P+8], %a; LAST: st.global.u32 [%P+12], %a;",
    );
    let insts = || functions[0].body.blocks.values().flat_map(|data| &data.insts);
    let left = insts().find(|inst| inst.op == Op::BREAK).unwrap().uses()[0];
    assert_eq!((count(&functions, Op::BSSY), left), (2, sass::Reg::physical(sass::File::Barrier, 11)));
}

#[test]
fn a_function_that_calls_gathers_its_lanes_before_its_one_return() {
    let functions = select(
        Target::Sm89,
        "call f; ret; }
         .func f() { .reg .b32 %t; .reg .pred %r; mov.u32 %t, %tid.x; setp.eq.u32 %r, %t, 0; @%r ret; call f;",
    );
    let blocks = functions.iter().flat_map(|function| function.body.blocks.values());
    let returns = blocks.filter(|data| matches!(data.terminator, ir::ssa::Terminator::Return(_)));
    assert_eq!(returns.map(|data| data.insts[0].op).collect::<Vec<_>>(), [Op::BSYNC]);
}

#[test]
fn an_invariant_shuffle_leaves_only_a_loop_that_the_whole_warp_runs() {
    let is_in_loop = |bound: &str, mask: &str| {
        let body = format!(
            "mov.u32 %d, 0; again: shfl.sync.idx.b32 %e, %a, 0, 31, {mask}; st.volatile.global.u32 [%P], %e;
             add.u32 %d, %d, 1; setp.lt.u32 %p, %d, {bound}; @%p bra again; bar.sync 0;"
        );
        let body = select(Target::Sm90, &body).remove(0).body;
        let cfg = ir::ssa::Cfg::new(&body);
        let loops = ir::ssa::Loops::new(&cfg, &ir::ssa::Dominators::new(&cfg));
        let shuffles = |block: &ir::Block| body[*block].insts.iter().any(|inst| inst.op == Op::SHFL);
        body.blocks.keys().filter(shuffles).map(|block| loops.depth(block) > 0).collect::<Vec<_>>()
    };
    assert_eq!([is_in_loop("%n", "-1"), is_in_loop("%b", "%c")], [[false], [true]]);
}

#[test]
fn a_choice_of_warps_is_uniform_if_the_block_is_whole_warps_wide() {
    let joins = |bounds: &str, test: &str| {
        let body = format!("{test} @%p bra L; st.global.u32 [%P+4], %a; L: {SHUFFLE}");
        count(&crate::select_with(Target::Sm89, bounds, &body), Op::BSSY)
    };
    let by_warp = ["setp.lt.u32 %p, %a, 64;", "and.b32 %e, %a, 127; setp.gt.s32 %p, %e, 31;"];
    for test in by_warp {
        assert_eq!(
            [".reqntid 128", ".reqntid 48, 2", ".maxntid 128"].map(|bounds| joins(bounds, test)),
            [0, 1, 1]
        );
    }
    let by_lane = [
        "setp.le.u32 %p, %a, 64;",
        "setp.eq.u32 %p, %a, 32;",
        "add.u32 %e, %a, 1; setp.lt.u32 %p, %e, 32;",
        "shr.u32 %e, %a, 4; setp.eq.u32 %p, %e, %n;",
        "and.b32 %e, %a, 48; setp.eq.u32 %p, %e, %n;",
    ];
    assert_eq!(by_lane.map(|test| joins(".reqntid 128", test)), [1; 5]);
}

#[test]
fn a_diverged_write_to_a_uniform_register_stops_promotion_only_if_it_could_overwrite() {
    let uniform_sums = |ending: &str| {
        let body = format!(
            "mul.lo.u32 %e, %n, 48; setp.eq.u32 %p, %a, 0; @!%p bra L;
             nanosleep.u32 10; prefetch.tensormap [%P]; cp.async.bulk.prefetch.L2.global [%P], 64; {ending}
             L: bar.sync 0; mov.u32 %d, 0;
             LOOP: cp.async.bulk.prefetch.L2.global [%P], %e; add.u32 %e, %e, 16; setp.lt.u32 %p, %e, 4096; @%p bra LOOP;"
        );
        count(&select(Target::Sm90, &body), Op::UIADD3)
    };
    assert!(uniform_sums("") > 0);
    assert_eq!([uniform_sums("ret;"), uniform_sums("trap;")], [0, 0]);
}

#[test]
fn lanes_with_equal_operands_share_a_store_but_not_a_reduction() {
    let comparisons = |copy: &str| {
        let functions = select(Target::Sm90, &format!("{copy} [%P], [%a], 16;"));
        listing(&functions).matches("ISETP.NE.OR").count()
    };
    assert_eq!(comparisons("cp.async.bulk.global.shared::cta.bulk_group"), 1);
    assert_eq!(comparisons("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32"), 0);
}

#[test]
fn a_lane_leaves_the_inner_of_two_regions_first() {
    let functions = select(
        Target::Sm89,
        "LOOP: setp.eq.u32 %p, %a, %b; @%p bra NEXT; ld.global.u32 %e, [%P]; setp.lt.u32 %p, %a, %e; @%p bra INNER;
         setp.eq.u32 %q, %a, %c; @%q bra OUT; st.global.u32 [%P], %a;
         INNER: st.global.u32 [%P+8], %a;
         NEXT: add.u32 %b, %b, 1; setp.lt.u32 %p, %b, %n; @%p bra LOOP;
         OUT: st.global.u32 [%P+4], %b;",
    );
    let insts = || functions[0].body.blocks.values().flat_map(|data| &data.insts);
    let opened: Vec<_> = insts().filter(|inst| inst.op == Op::BSSY).map(|inst| inst.defs()[0]).collect();
    let left: Vec<_> = insts().filter(|inst| inst.op == Op::BREAK).map(|inst| inst.uses()[0]).collect();
    assert_eq!(left, [opened[2], opened[1]]);
}

#[test]
fn operations_that_cannot_meet_need_no_shared_function() {
    let spin = |label: &str| {
        format!("{label}: atom.global.cas.b32 %e, [%P], 0, 1; setp.ne.u32 %p, %e, 0; @%p bra {label};")
    };
    let arms = |left: &str, right: &str| {
        format!("setp.lt.u32 %p, %a, 16; @%p bra L; {left} bra END; L: {right} END:")
    };
    for body in [
        format!("{} bar.warp.sync -1; {} bar.warp.sync -1;", spin("FIRST"), spin("SECOND")),
        arms("bar.warp.sync 0xffff0000;", "bar.warp.sync 0xffff;"),
        arms("barrier.sync 1, 32;", "barrier.sync 2, 32;"),
        arms("activemask.b32 %e; bar.warp.sync %e;", "activemask.b32 %d; bar.warp.sync %d;"),
    ] {
        let functions = select(Target::Sm89, &body);
        assert_eq!((functions.len(), count(&functions, Op::WARPSYNC)), (1, 2), "{body}");
    }
}

#[test]
fn a_converged_warp_waits_only_for_masks_that_may_overlap() {
    let syncs = |mask: &str| {
        let body = format!("{mask} shfl.sync.bfly.b32 %d, %a, 1, 31, %e; st.global.u32 [%P], %d;");
        count(&select(Target::Sm89, &body), Op::WARPSYNC)
    };
    let groups = [
        "mov.u32 %e, %n;",
        "and.b32 %e, %a, 24; shl.b32 %e, 0xff, %e;",
        "setp.lt.u32 %p, %a, 16; selp.b32 %e, 0xffff, 0xffff0000, %p;",
        "match.any.sync.b32 %e, %b, -1;",
    ];
    let others = [
        "mov.u32 %e, %b;",
        "and.b32 %e, %a, 28; shl.b32 %e, 0xff, %e;",
        "setp.lt.u32 %p, %a, 16; selp.b32 %e, 0xffff, -1, %p;",
    ];
    assert_eq!((groups.map(syncs), others.map(syncs)), ([0; 4], [1; 3]));
}

#[test]
fn lanes_that_never_return_hold_back_those_that_would_restore_the_barriers() {
    let functions = select(
        Target::Sm89,
        "call f; ret; }
         .func f() { .reg .b32 %t; .reg .pred %r; mov.u32 %t, %tid.x; setp.eq.u32 %r, %t, 0; @%r ret; call f; exit;",
    );
    let blocks = || functions.iter().flat_map(|function| function.body.blocks.values());
    let last = blocks().find(|data| matches!(data.terminator, ir::ssa::Terminator::Return(_))).unwrap();
    let left = blocks().flat_map(|data| &data.insts).find(|inst| inst.op == Op::BREAK).unwrap();
    assert_eq!((last.insts[0].op, last.insts[0].uses()), (Op::BSYNC, left.uses()));
}

#[test]
fn only_a_loop_that_can_spin_yields() {
    let yields = |body: &str, test: &str| {
        let text =
            format!("mov.u32 %d, 0; AGAIN: {body} add.u32 %d, %d, 1; {test} @%p bra AGAIN; END: {SHUFFLE}");
        count(&select(Target::Sm89, &text)[..1], Op::YIELD)
    };
    let (poll, counts) = ("ld.volatile.global.u32 %e, [%P];", "setp.lt.u32 %p, %d, %a;");
    assert_eq!(yields(poll, counts), 0);
    let spins = [
        "setp.lt.u32 %p, %d, %e;".into(),
        format!("add.u32 %d, %d, %e; {counts}"),
        format!("setp.ne.u32 %q, %e, 0; @%q bra END; {counts}"),
        format!("setp.ne.u32 %q, %e, 0; @%q bra AGAIN; {counts}"),
        format!("st.global.u32 [%P+4], %e; ld.global.u32 %d, [%P+4]; {counts}"),
    ];
    for test in spins {
        assert_eq!(yields(&format!("{poll} add.u32 %e, %e, %a;"), &test), 1, "{test}");
    }
    let inner =
        format!("mov.u32 %b, 0; INNER: {poll} add.u32 %b, %b, 1; setp.lt.u32 %q, %b, %a; @%q bra INNER;");
    assert_eq!([yields(&inner, counts), yields(&inner, "setp.ne.u32 %p, %e, %a;")], [0, 1]);
}

#[test]
fn a_bounded_search_through_memory_does_not_yield() {
    let yields = |address: &str, test: &str| {
        let text = format!(
            "mov.u32 %d, 0; AGAIN: {address} ld.volatile.shared.u32 %e, [%c]; setp.ne.u32 %q, %e, 0; @%q bra END;
             add.u32 %d, %d, 4; {test} @%p bra AGAIN; END: {SHUFFLE}"
        );
        count(&select(Target::Sm89, &text)[..1], Op::YIELD)
    };
    let (walks, counts) = ("add.u32 %c, %d, %b;", "setp.lt.u32 %p, %d, %a;");
    assert_eq!([yields(walks, counts), yields("ld.shared.u32 %c, [%d];", counts)], [0, 0]);
    // A ring and a single flag are read again, and without a bound the search may go on for ever.
    assert_eq!([yields("and.b32 %c, %d, 12;", counts), yields("mov.u32 %c, %b;", counts)], [1, 1]);
    assert_eq!(yields(walks, "ld.shared.u32 %c, [%d]; setp.lt.u32 %p, %c, %a;"), 1);
}

#[test]
fn a_function_that_polls_yields_for_its_caller() {
    let yields = |order: &str| {
        let body = format!(
            "call f; ret; }} .func f() {{ .reg .b32 %t; mov.u32 %t, 0; ld{order}.shared.u32 %t, [%t]; st.shared.u32 [%t], 1;"
        );
        select(Target::Sm89, &body)
            .iter()
            .map(|function| count(std::slice::from_ref(function), Op::YIELD))
            .sum::<usize>()
    };
    assert_eq!([".volatile", ""].map(yields), [1, 0]);
}

#[test]
fn a_copy_by_one_lane_needs_no_loop_over_lanes() {
    let has_loop = |bounds: &str, test: &str| {
        let copy = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%b], [%P], 16, [%c];";
        [format!("{test} @%p {copy}"), format!("{test} @!%p bra END; {copy} END:")].map(|body| {
            ir::ssa::Cfg::new(&crate::select_with(Target::Sm90, bounds, &body)[0].body).has_cycle()
        })
    };
    let first = "setp.eq.u32 %p, %a, 0;";
    assert_eq!(has_loop("", "elect.sync _|%q, -1; setp.lt.and.u32 %p, %a, 32, %q;"), [false; 2]);
    assert_eq!(has_loop("", "mov.u32 %d, %laneid; setp.eq.u32 %p, %d, 3;"), [false; 2]);
    assert_eq!(has_loop(".reqntid 128", first), [false; 2]);
    assert_eq!([has_loop("", first), has_loop(".reqntid 16, 8", first)], [[true; 2]; 2]);
    assert_eq!(has_loop("", "elect.sync _|%q, -1; not.pred %p, %q;"), [true; 2]);
    assert_eq!(has_loop("", "elect.sync _|%p, %b;"), [true; 2]);
}

#[test]
fn a_call_in_a_counted_loop_does_not_make_it_yield() {
    let yields = |test: &str| {
        let body = format!(
            "mov.u32 %d, 0; AGAIN: call f; add.u32 %d, %d, 1; ld.global.u32 %e, [%P]; {test} @%p bra AGAIN; ret; }} .func f() {{"
        );
        count(&select(Target::Sm89, &body), Op::YIELD)
    };
    assert_eq!(["setp.lt.u32 %p, %d, %a;", "setp.lt.u32 %p, %e, %a;"].map(yields), [0, 1]);
}
