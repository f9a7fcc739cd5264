//! Operations in which half of each warp waits in one object, and half in the other.

use std::fmt::Write;

use emulator::Launch;
use sass::Target;

use super::{Pair, header, launch};

const THREADS: u32 = 64;

/// `%in` is the thread's number plus 100. `%low` holds in the first half of each warp, which stays in the kernel.
/// `%even` is the mask of the lanes of the thread's own parity, and `%one` is 1 in a way that hides it.
const PROLOGUE: &str = ".reg .b32 %thread, %in, %out, %own, %other, %t, %even, %one; .reg .b64 %wide; .reg .pred %low, %p;
    mov.u32 %thread, %tid.x; add.u32 %in, %thread, 100; and.b32 %t, %thread, 16; setp.eq.u32 %low, %t, 0;
    mov.u32 %t, slots; mad.lo.u32 %own, %thread, 4, %t; xor.b32 %other, %thread, 16; mad.lo.u32 %other, %other, 4, %t;
    and.b32 %t, %thread, 1; shl.b32 %even, 0x55555555, %t; mov.u32 %one, %nctaid.x; mov.u32 %out, 0;";

/// By thread.
type Expected = fn(u32) -> u32;
/// The oldest target, the code that sets `%out`, and its value.
type Case = (u32, String, Expected);

fn of_other_half(thread: u32) -> u32 {
    (thread ^ 16) + 100
}

fn inputs_of_warp(thread: u32) -> std::ops::Range<u32> {
    (thread & !31) + 100..(thread & !31) + 132
}

fn through_memory(barrier: &str) -> String {
    format!("st.shared.u32 [%own], %in; {barrier} ld.shared.u32 %out, [%other];")
}

fn exchanges() -> Vec<Case> {
    let case = |code: &str, expected: Expected| (75, code.to_owned(), expected);
    let flagged =
        |code: &str, expected: Expected| (75, format!("{code} @%p add.u32 %out, %out, 1000;"), expected);
    let equal = "shr.u32 %t, %thread, 5; mul.lo.u32 %t, %t, %thread; mov.b64 %wide, {%one, %t};";
    let by_position = "and.b32 %t, %thread, 15; mov.b64 %wide, {%one, %t};";
    let of_position: Expected = |thread| 0x1_0001 << (thread % 16);
    vec![
        case("shfl.sync.bfly.b32 %out, %in, 16, 31, -1;", of_other_half),
        case("shfl.sync.bfly.b32 %out|%p, %in, 16, 31, %even;", of_other_half),
        case("shfl.sync.idx.b32 %out, %in, 20, 31, -1;", |thread| (thread & !31) + 120),
        flagged("shfl.sync.up.b32 %out|%p, %in, 9, 0, -1;", |thread| {
            thread + if thread % 32 < 9 { 100 } else { 1091 }
        }),
        flagged("shfl.sync.down.b32 %out|%p, %in, 9, 31, -1;", |thread| {
            thread + if thread % 32 > 22 { 100 } else { 1109 }
        }),
        case("vote.sync.ballot.b32 %out, %low, %even;", |thread| 0x5555 << (thread % 2)),
        flagged("setp.ne.u32 %p, %thread, 20; vote.sync.all.pred %p, %p, -1;", |thread| thread / 32 * 1000),
        flagged("setp.eq.u32 %p, %thread, 35; vote.sync.any.pred %p, %p, -1;", |thread| thread / 32 * 1000),
        flagged("setp.lt.u32 %p, %thread, 16; vote.sync.uni.pred %p, %p, -1;", |thread| thread / 32 * 1000),
        case(&format!("{by_position} match.any.sync.b32 %out, %t, -1;"), of_position),
        case(&format!("{by_position} match.any.sync.b64 %out, %wide, -1;"), of_position),
        case(
            &format!("{equal} match.all.sync.b32 %out, %t, -1;"),
            |thread| if thread < 32 { u32::MAX } else { 0 },
        ),
        flagged(&format!("{equal} match.all.sync.b64 %out|%p, %wide, -1;"), |thread| {
            if thread < 32 { 999 } else { 0 }
        }),
        case(&through_memory("bar.warp.sync -1;"), of_other_half),
        case(&through_memory("bar.warp.sync %even;"), of_other_half),
        case(&through_memory("barrier.sync 0;"), of_other_half),
        case(&through_memory("barrier.sync 3, 64;"), of_other_half),
        case(&through_memory("barrier.arrive 4, 64; bar.warp.sync -1;"), of_other_half),
        (90, through_memory("barrier.cluster.arrive; barrier.cluster.wait;"), of_other_half),
        (90, "elect.sync %out|%p, -1; @%p add.u32 %out, %out, 1;".into(), |thread| {
            u32::from(thread % 32 == 0)
        }),
    ]
}

fn reductions() -> Vec<Case> {
    let case = |operation: &str, expected: Expected| {
        (80, format!("sub.u32 %t, %in, 110; redux.sync.{operation};"), expected)
    };
    vec![
        case("add.s32 %out, %in, -1", |thread| inputs_of_warp(thread).sum()),
        case("add.u32 %out, %in, %even", |thread| {
            inputs_of_warp(thread).filter(|it| it % 2 == thread % 2).sum()
        }),
        case("min.s32 %out, %t, -1", |thread| (thread & !31).wrapping_sub(10)),
        case("min.u32 %out, %t, -1", |thread| (thread & !31).saturating_sub(10)),
        case("max.s32 %out, %t, -1", |thread| (thread & !31) + 21),
        case("max.u32 %out, %t, -1", |thread| if thread < 32 { u32::MAX } else { 53 }),
        case("and.b32 %out, %in, -1", |thread| inputs_of_warp(thread).fold(u32::MAX, |all, it| all & it)),
        case("or.b32 %out, %in, -1", |thread| inputs_of_warp(thread).fold(0, |all, it| all | it)),
        case("xor.b32 %out, %thread, %even", |_| 0),
    ]
}

fn barrier_reductions() -> Vec<Case> {
    let flag =
        |code: &str| format!("setp.ne.u32 %p, %thread, 20; barrier.red.{code}; selp.u32 %out, 7, 8, %p;");
    vec![
        (75, "barrier.red.popc.u32 %out, 0, %low;".into(), |_| 32),
        (75, flag("and.pred %p, 2, %p"), |_| 8),
        (75, flag("or.pred %p, 2, 64, !%p"), |_| 7),
    ]
}

/// In a module of their own, since they change where its other barriers wait.
fn computed_barriers() -> Vec<Case> {
    let barriers = ["barrier.sync %one;", "shl.b32 %t, %one, 6; barrier.sync %one, %t;", "barrier.sync 5;"];
    barriers.map(|barrier| -> Case { (75, through_memory(barrier), of_other_half) }).into()
}

pub(super) fn pairs(target: Target, earlier_release: bool) -> Vec<Pair> {
    // On sm_90 the earlier release reduces by shuffles, and each site of ptxas 13 picks its own register for the
    // result of a barrier, so that it does not even agree with itself.
    let groups = [
        ("exchanges", exchanges(), false),
        ("computed_barriers", computed_barriers(), false),
        ("reductions", reductions(), target.sm() >= 90 && earlier_release),
        ("barrier_reductions", barrier_reductions(), target.sm() >= 90 && !earlier_release),
    ];
    let pairs = groups
        .into_iter()
        .map(|(name, cases, is_ours_only)| Pair { is_ours_only, ..pair(name, cases, target) });
    pairs.filter(|pair| !pair.launches.is_empty()).collect()
}

fn pair(name: &str, cases: Vec<Case>, target: Target) -> Pair {
    let slots = ".shared .align 4 .b8 slots[256];\n";
    let [mut caller, mut callee] =
        [".extern", ".visible"].map(|linkage| format!("{}{linkage} {slots}", header(target)));
    let mut launches = Vec::new();
    for (index, (_, code, expected)) in
        cases.into_iter().enumerate().filter(|(_, case)| case.0 <= target.sm())
    {
        let function = format!(".func (.reg .b32 %result) elsewhere_{index}()");
        _ = writeln!(callee, ".visible {function} {{ {PROLOGUE}\n{code}\nmov.u32 %result, %out; ret; }}");
        _ = writeln!(
            caller,
            ".extern {function};\n.visible .entry meet_{index}(.param .u64 results) {{ {PROLOGUE}
            @%low bra LOW; call (%out), elsewhere_{index}; bra END;\nLOW: {code}
            END: ld.param.u64 %wide, [results]; mad.wide.u32 %wide, %thread, 4, %wide; st.u32 [%wide], %out; ret; }}"
        );
        let expected: Vec<u8> = (0..THREADS).map(expected).flat_map(u32::to_le_bytes).collect();
        let plain = launch(format!("meet_{index}"), THREADS, vec![0xee; expected.len()], expected);
        // Outside a cluster launch, the block's barrier stands in.
        if code.contains("cluster") {
            launches
                .push((format!("{code} in a cluster"), Launch { cluster: Some([1; 3]), ..plain.clone() }));
        }
        launches.push((code, plain));
    }
    Pair {
        name: name.into(),
        modules: [caller, callee],
        launches,
        depends_on_order: true,
        is_ours_only: false,
    }
}
