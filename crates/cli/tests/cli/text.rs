//! The text and the exit codes that other programs match on.

use crate::support::*;

#[test]
fn the_version_names_a_cuda_release_once() {
    let text = Folder::new().assemble("--version").said_nothing().prints("release 13.5, V13.5.37").text();
    assert!(text.is_ascii() && text.starts_with(concat!("warpas ", env!("CARGO_PKG_VERSION"), " (build ")));
    // Callers take the first match of `release N.N` or `VN.N.N`.
    assert_eq!((text.matches("release ").count(), text.matches('V').count()), (1, 1));
}

#[cfg(target_os = "linux")]
#[test]
fn the_version_changes_with_the_build() {
    let folder = Folder::new();
    let other = folder.path("other");
    std::fs::copy(WARPAS, &other).unwrap();
    folder.write("other", [folder.read("other"), b"another build".to_vec()].concat());
    assert_ne!(folder.run(&other, "--version").exits(0).text(), folder.assemble("--version").text());
}

#[test]
fn the_isa_probe_quotes_only_the_newest_isa() {
    with_both(|folder| {
        let outcome = folder.pipe(&["--input-as-string", ".version 99.99"], b"").exits(255);
        assert_eq!(outcome.stderr.split('\'').collect::<Vec<_>>()[1..].split_last().unwrap().1, ["9.5"]);
    });
}

#[test]
fn an_unknown_target_reads_as_too_old_an_assembler() {
    with_both(|folder| {
        folder
            .assemble("-arch=sm_42 k.ptx")
            .fails("ptxas fatal   : Value 'sm_42' is not defined for option 'gpu-name'");
    });
    Folder::new().assemble("-arch=sm_100 k.ptx").fails("is not defined for option 'gpu-name'").says("sm_90a");
}

#[test]
fn running_out_of_registers_reads_as_exhaustion() {
    let sums: Vec<_> = (0..64).map(|index| format!("%r{index}")).collect();
    let stores: String = sums.iter().map(|sum| format!("st.volatile.global.u32 [%a], {sum};\n")).collect();
    let code = format!(
        "wgmma.fence.sync.aligned;\n\
         wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8 {{{}}}, %a, %a, 0;\n\
         wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n{stores}",
        sums.join(", ")
    );
    let folder = Folder::new();
    folder.write("in.ptx", HEADER.replace("sm_75", "sm_90a") + &body("k", "", &code));
    let outcome = folder.assemble("-arch=sm_90a -maxrregcount=32 in.ptx");
    outcome
        .fails("ptxas fatal   : ")
        .says("Register allocation failed")
        .says("a limit of 90 or more would do");
    folder.assemble("-arch=sm_90a -maxrregcount=90 in.ptx").exits(0);
}

#[test]
fn spills_are_reported_with_their_bytes() {
    with_both(|folder| {
        folder.write("in.ptx", greedy(""));
        let outcome = folder.assemble("in.ptx -maxrregcount=32 --warn-on-spills -v");
        let warning = "Registers are spilled to local memory in function 'greedy', ";
        let outcome = outcome.warns(warning);
        let bytes = outcome.stderr.split(warning).nth(1).unwrap().lines().next().unwrap();
        assert!(bytes.contains(" bytes spill stores, ") && !bytes.starts_with('0'), "{bytes}");
        assert!(outcome.stderr.contains(&format!(" bytes stack frame, {bytes}\n")));
    });
}

#[test]
fn semantic_errors_accumulate() {
    with_both(|folder| {
        folder.write("in.ptx", HEADER.to_owned() + &body("k", "", "add.u32 %r0, %r1;\nmov.u32 %r0, %nope;"));
        let outcome = folder.assemble("in.ptx").fails("ptxas in.ptx, line 6; error   : ");
        let outcome = outcome.says("ptxas in.ptx, line 7; error   : ");
        assert!(outcome.stdout.is_empty());
        assert!(outcome.stderr.ends_with("ptxas fatal   : Ptx assembly aborted due to errors\n"));
    });
}

#[test]
fn a_syntax_error_stops_at_once() {
    with_both(|folder| {
        folder
            .write("in.ptx", HEADER.to_owned() + &body("k", "", "add.u32 %r0, , %r1;\nmov.u32 %r0, %nope;"));
        let outcome = folder.assemble("in.ptx").fails("ptxas in.ptx, line 6; fatal   : ");
        assert!(!outcome.stderr.contains("line 7"));
    });
}

#[test]
fn a_diagnostic_shows_the_line_and_a_fix() {
    let folder = Folder::new();
    folder.write("in.ptx", HEADER.to_owned() + &body("k", "", "addd.u32 %r0, %r1, 1;"));
    folder.assemble("in.ptx").fails("6 | addd.u32 %r0, %r1, 1;").says("^^^^").says("help: did you mean `add");
}

/// The report with its figures for registers and time masked.
fn masked(report: &str) -> String {
    let mask = |line: &str| match (line.split_once("Used "), line.split_once("time = ")) {
        (Some((start, rest)), _) => format!("{start}Used N {}\n", rest.split_once(' ').unwrap().1),
        (_, Some((start, _))) => format!("{start}time = T\n"),
        _ => format!("{line}\n"),
    };
    report.lines().map(mask).collect()
}

#[test]
fn verbose_has_the_format_of_ptxas() {
    let code = ".shared .u32 s[10];\nld.const.u32 %r0, [c];\nst.shared.u32 [s], %r0;\nbar.sync 1;\n\
                ld.volatile.shared.u32 %r0, [s+4];\nst.global.u32 [g], %r0;";
    let ptx = format!(
        "{HEADER}.global .u32 g[3];\n.const .u32 c;\n{}{}",
        kernel("first"),
        body("second", "", code)
    );
    let expected = "\
ptxas info    : 12 bytes gmem, 4 bytes cmem[3], 8 bytes cmem[4]
ptxas info    : Compiling entry function 'second' for 'sm_89'
ptxas info    : Function properties for second
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used N registers, used 2 barriers, 40 bytes smem, 360 bytes cmem[0]
ptxas info    : Compile time = T
ptxas info    : Compiling entry function 'first' for 'sm_89'
ptxas info    : Function properties for first
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used N registers, used 0 barriers, 360 bytes cmem[0]
ptxas info    : Compile time = T
";
    with_both(|folder| {
        folder.write("in.ptx", &ptx);
        assert_eq!(masked(&folder.assemble("-v -arch=sm_89 in.ptx").exits(0).stderr), expected);
        let hopper = folder.assemble("-v -arch=sm_90 in.ptx").exits(0);
        let registers = folder.cubin("elf.o").kernel("second").unwrap().registers;
        let hopper = hopper.says(&format!("Used {registers} registers, used 2 barriers, 40 bytes smem\n"));
        assert!(!hopper.stderr.contains("cmem"));
    });
}

#[test]
fn no_arguments_give_the_help() {
    with_both(|folder| {
        folder.assemble("").said_nothing().prints("--gpu-name").prints("'sm_90a'");
    });
}

#[test]
fn the_help_quotes_exactly_the_targets() {
    let help = Folder::new().assemble("--help").said_nothing().text();
    let quoted: Vec<_> = help.split('\'').filter(|part| part.starts_with("sm_")).collect();
    assert_eq!(quoted, ["sm_75", "sm_80", "sm_86", "sm_87", "sm_88", "sm_89", "sm_90", "sm_90a"]);
}

#[test]
fn a_range_of_branch_targets_is_its_list() {
    let with = |list: &str| {
        let code = format!(
            "mov.u32 %r0, %tid.x; table: .branchtargets {list}, last; brx.idx %r0, table;
            L0: st.global.u32 [%a], 1; ret; L1: st.global.u32 [%a+4], 2; ret; last: st.global.u32 [%a+8], 3;"
        );
        HEADER.to_owned() + &body("k", "", &code)
    };
    let folder = Folder::new();
    let [range, list] =
        ["L<2>", "L0, L1"].map(|list| instructions(&folder.compile(&with(list), "-arch=sm_75")));
    assert_eq!(format!("{range:?}"), format!("{list:?}"));
    folder.write("long.ptx", with("L<4000000000>"));
    folder.assemble("-arch=sm_75 long.ptx").fails("Unknown symbol 'L2'");
}
