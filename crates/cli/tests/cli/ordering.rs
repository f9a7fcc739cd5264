//! Fences, waits and distances that the emulator, which has no caches and no clock, cannot miss.

use sass::{Inst, Mod, Op};

use crate::support::{Folder, body, instructions};

/// `%r0` differs by thread, `%own` and `%shared` point to the thread's own memory, and `%p` holds in some lanes.
fn compile_with(options: &str, functions: &str, code: &str) -> Vec<Inst> {
    let start = ".reg .b64 %own, %w<6>; .reg .b32 %shared; .reg .pred %p; mov.u32 %r0, %tid.x;
        mad.wide.u32 %own, %r0, 128, %a; shl.b32 %shared, %r0, 7; setp.lt.u32 %p, %r0, 5;";
    let target = options.split(' ').next().unwrap();
    let kernel = body("k", "", &format!("{start}\n{code}"));
    let ptx = format!(".version 8.8\n.target {target}\n.address_size 64\n{functions}\n{kernel}");
    instructions(&Folder::new().compile(&ptx, &format!("-arch={options} --verify-each")))
}

fn compile(code: &str) -> Vec<Inst> {
    compile_with("sm_90a", "", code)
}

#[track_caller]
fn position(insts: &[Inst], op: Op) -> usize {
    insts.iter().position(|inst| inst.op == op).unwrap_or_else(|| panic!("no {op:?}"))
}

/// Whether something waits for the scoreboard after the first `from`, up to and including the next `to`.
#[track_caller]
fn is_awaited(insts: &[Inst], from: Op, to: Op, scoreboard: impl Fn(&Inst) -> Option<u8>) -> bool {
    let (first, rest) = insts[position(insts, from)..].split_first().unwrap();
    let between = &rest[..=position(rest, to)];
    scoreboard(first).is_some_and(|number| between.iter().any(|inst| inst.control.wait >> number & 1 == 1))
}

fn reduces(insts: &[Inst]) -> bool {
    let count = |op| insts.iter().filter(|inst| inst.op == op).count();
    assert_eq!(count(Op::RED) + count(Op::ATOMG), 1);
    count(Op::RED) == 1
}

const ATOM: &str = "atom.global.or.b32 %r1, [%own], %r0;";
const AGAIN: &str = "add.u32 %r0, %r0, -1; setp.ne.u32 %p, %r0, 0; @%p bra top;";

#[test]
fn a_read_that_nothing_uses_ends_before_the_accesses_after_an_acquire_fence() {
    let reads = [
        (ATOM, Op::ATOMG),
        ("@%p atom.release.sys.global.max.u32 _, [%own], %r0;", Op::ATOMG),
        ("atom.global.add.u32 %r1, [%a], 1;", Op::ATOMG),
        ("atom.global.add.v2.f32 _, [%own], {%f0, %f1};", Op::ATOMG),
        ("atom.and.b32 %r1, [%own], %r0;", Op::ATOMG),
        ("ld.global.u64 %w0, [%own]; atom.and.b32 %r1, [%w0], %r0;", Op::ATOM),
        ("atom.shared.add.u32 %r1, [%shared], 1;", Op::ATOMS),
        ("ld.relaxed.gpu.global.u32 %r1, [%own];", Op::LDG),
        ("ld.volatile.shared.u32 %r1, [%shared];", Op::LDS),
        ("multimem.ld_reduce.relaxed.sys.global.add.u32 %r1, [%own];", Op::LDGMC),
    ];
    for (read, op) in reads {
        for fence in ["acquire.gpu", "acq_rel.sys", "sc.gpu", "acquire.cta", "acq_rel.cta"] {
            let insts = compile(&format!("{read} fence.{fence}; st.global.u32 [%own+64], %r0;"));
            let end = if fence.ends_with("cta") { Op::STG } else { Op::CCTL };
            assert!(is_awaited(&insts, op, end, |inst| inst.control.write_scoreboard), "{read} {fence}");
        }
    }
}

#[test]
fn an_unused_atom_is_a_reduction_only_where_no_acquire_fence_can_follow() {
    let cases = [
        (ATOM.to_owned(), true),
        (format!("membar.gl; {ATOM}"), true),
        (format!("{ATOM} fence.release.gpu; bar.sync 0; ld.acquire.gpu.global.u32 %r1, [%own];"), true),
        ("red.global.or.b32 [%own], %r0; membar.gl;".to_owned(), true),
        ("red.add.f32 [%own], %f0; membar.gl;".to_owned(), true),
        (format!("{ATOM} membar.cta;"), false),
        (format!("{ATOM} fence.proxy.tensormap::generic.acquire.gpu [%a], 128;"), false),
        (format!("{ATOM} @%p bra skip; bar.warp.sync %r0; membar.gl; skip:"), false),
        (format!("top: .pragma \"nounroll\"; membar.gl; {ATOM} {AGAIN}"), false),
    ];
    for (code, expected) in cases {
        assert_eq!(reduces(&compile(&code)), expected, "{code}");
    }
}

#[test]
fn the_acquire_fence_may_be_in_another_function() {
    let function = |code: &str| {
        format!(
            ".func f() {{ .reg .b64 %own; .reg .b32 %r<2>; mov.u32 %r0, %tid.x; mul.wide.u32 %own, %r0, 4; {code} ret; }}"
        )
    };
    let calls = format!("{ATOM} call f;");
    assert!(reduces(&compile_with("sm_80 --skip=inline", &function("nanosleep.u32 9;"), &calls)));
    assert!(!reduces(&compile_with("sm_80 --skip=inline", &function("membar.gl;"), &calls)));
    assert!(!reduces(&compile_with("sm_80 -c", ".extern .func f();", &calls)));
    assert!(reduces(&compile_with("sm_80 --skip=inline", &function(ATOM), "call f;")));
    assert!(!reduces(&compile_with("sm_80 --skip=inline", &function(ATOM), "call f; membar.gl;")));
}

#[test]
fn a_tensor_map_has_left_the_cache_when_its_acquire_fence_ends() {
    for (guard, map) in [("", "%a"), ("@%p", "%a"), ("", "%own"), ("@%p", "%own")] {
        let insts = compile(&format!(
            "{guard} fence.proxy.tensormap::generic.acquire.gpu [{map}], 128;
             cp.async.bulk.prefetch.tensor.1d.L2.global [%a, {{0}}];"
        ));
        let is_part =
            |inst: &&Inst| matches!(inst.op, Op::DEPBAR | Op::UTMACCTL | Op::UTMACMDFLUSH | Op::UTMAPF);
        let parts: Vec<_> = insts.iter().filter(is_part).collect();
        let ops: Vec<_> = parts.iter().map(|inst| inst.op).collect();
        assert_eq!(
            ops,
            [Op::DEPBAR, Op::UTMACCTL, Op::UTMACMDFLUSH, Op::DEPBAR, Op::UTMAPF],
            "{guard} {map}"
        );
        let (flush, wait) = (parts[2], parts[3]);
        assert!(wait.has(Mod::LE));
        assert_eq!(
            [wait.src(0).imm(), wait.src(1).imm()],
            [flush.control.read_scoreboard.map(u32::from), Some(0)]
        );
    }
}

#[test]
fn a_tensor_map_is_published_to_the_system_without_an_atomic() {
    let insts = compile(
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.sys.sync.aligned [%a], [%r9], 128;",
    );
    assert!(insts.iter().all(|inst| inst.op != Op::ATOMG));
    let after = &insts[position(&insts, Op::STG)..];
    assert!(after[position(after, Op::MEMBAR)].has(Mod::SYS));
}

#[test]
fn a_new_address_clears_bit_85_of_a_tensor_map() {
    let folder = Folder::new();
    let code = "tensormap.replace.tile.global.global_address.b1024.b64 [%a], 0x700000100;";
    folder.compile(
        &(".version 8.8\n.target sm_90a\n.address_size 64\n".to_owned() + &body("k", "", code)),
        "-arch=sm_90a",
    );
    folder.write(
        "k.json",
        r#"{"ptx": "in.ptx", "entry": "k", "grid": 1, "block": 1, "params": [{"buffer": 0}],
            "buffers": [{"type": "s32", "init": [-1, -1, -1, -1], "expect": [256, 7, -2097153, -1]}]}"#,
    );
    folder.run(crate::support::TOOLS, "run k.json --cubin out.cubin").exits(0).prints("match");
}

#[test]
fn a_warp_does_not_exit_before_the_copy_unit_has_read_its_registers() {
    for guard in ["", "@%p"] {
        let insts = compile(&format!("{guard} cp.async.bulk.global.shared::cta.bulk_group [%a], [%r9], 64;"));
        assert!(is_awaited(&insts, Op::UBLKCP, Op::EXIT, |inst| inst.control.read_scoreboard), "{guard}");
    }
}

#[test]
fn a_path_does_not_give_way_before_the_copy_unit_has_read_its_registers() {
    let copy = "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%shared], [%own], 64, [%r8];";
    let poll = "{ .reg .pred %q; poll: mbarrier.try_wait.parity.shared.b64 %q, [%r8], 0; @!%q bra poll; }";
    let arms = format!("@%p bra other; {copy} bra join; other: {poll} {copy} join: bar.sync 0;");
    for code in [format!("@%p bra join; {copy} {poll} join: {copy}"), arms] {
        let insts = compile(&code);
        let copies = insts.iter().enumerate().filter(|(_, inst)| inst.op == Op::UBLKCP);
        assert_eq!(copies.clone().count(), 2);
        for (place, copy) in copies {
            let rest = &insts[place + 1..];
            let pauses = |inst: &Inst| matches!(inst.op, Op::YIELD | Op::BSYNC | Op::WARPSYNC | Op::EXIT);
            let until = &rest[..=rest.iter().position(pauses).unwrap()];
            let scoreboard = copy.control.read_scoreboard.unwrap();
            assert!(until.iter().any(|inst| inst.control.wait >> scoreboard & 1 == 1), "{code}");
        }
    }
}

#[test]
fn each_lane_copies_once_the_last_one_has() {
    let insts =
        compile("cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%r9], [%a], 64, [%r8];");
    let control = insts[position(&insts, Op::UBLKCP)].control;
    assert_eq!(control.wait >> control.read_scoreboard.unwrap() & 1, 1);
}

/// From the first `from` to the next `to`.
fn distance(insts: &[Inst], from: Op, to: Op) -> u32 {
    let rest = &insts[position(insts, from)..];
    rest[..=position(&rest[1..], to)].iter().map(|inst| u32::from(inst.control.stall)).sum()
}

#[test]
fn doubles_keep_the_distances_of_ptxas_before_hopper() {
    let load = "ld.global.v2.f64 {%w0, %w1}, [%own];";
    let mma = "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%w2, %w3}, {%w0}, {%w1}, {%w0, %w1};";
    let store = "st.global.v2.f64 [%own], {%w2, %w3};";
    for target in ["sm_80", "sm_86", "sm_89"] {
        let compile = |code: String| compile_with(target, "", &format!("{load} {code} {store}"));
        let insts = compile(format!("{mma} {}", mma.replace("{%w0}", "{%w3}")));
        assert!(distance(&insts, Op::DMMA, Op::DMMA) >= 26);
        assert!(distance(&compile(format!("{mma} xor.b64 %w2, %w2, %w3;")), Op::DMMA, Op::LOP3) >= 25);
        let insts = compile(format!(
            "mov.b64 %w2, %w0; mov.b64 %w3, %w1; top: .pragma \"nounroll\"; mul.f64 %w2, %w2, %w3; cvt.rni.f64.f64 %w2, %w2; {AGAIN}"
        ));
        assert_eq!(insts[position(&insts, Op::DMUL)].defs(), insts[position(&insts, Op::FRND)].defs());
        assert!(distance(&insts, Op::DMUL, Op::FRND) >= 10);
    }
}
