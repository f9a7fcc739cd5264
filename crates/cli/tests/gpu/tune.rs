//! `tune` with the cycle model as the clock, and what takes its profile.

use harness::assembler::is_from_warpas;

use crate::folder_with_driver;
use crate::support::{Folder, HEADER, TOOLS, body, kernel, nvidia, with_byte_order_marks};

/// Each round waits for its own load, unless the loop is unrolled further than by default.
const SUM: &str = ".reg .pred %p; .reg .b64 %at; ld.global.u32 %r1, [%a]; mov.u32 %r0, 0; mov.b32 %f0, 0;
    again: mad.wide.u32 %at, %r0, 4, %a; ld.global.f32 %f1, [%at+8]; fma.rn.f32 %f0, %f0, 0.5, %f1;
    add.u32 %r0, %r0, 1; setp.lt.u32 %p, %r0, %r1; @%p bra again;
    st.global.f32 [%a+4], %f0;";
const LAUNCH: &str = r#"{"ptx": "../sum.ptx", "entry": "sum", "kind": "bench", "grid": 1, "block": 1,
    "params": [{"buffer": 0}], "buffers": [{"count": 300, "init": 256}]}"#;

fn tuned() -> Folder {
    let folder = folder_with_driver();
    folder.write("sum.ptx", HEADER.to_owned() + &body("sum", "", SUM));
    folder.write("launches/long.json", LAUNCH);
    folder.write("launches/other.json", LAUNCH.replace("256", "128"));
    folder
        .tools("tune launches -o best.txt --seconds 3")
        .exits(0)
        .prints("1 of the 1 kernels searched are faster");
    folder
}

fn code(folder: &Folder, options: &str, note: &str) -> Vec<u8> {
    let outcome = folder.assemble(&format!("-arch=sm_90 -Werror {options} -o out.cubin")).exits(0).says(note);
    assert_eq!(outcome.stderr.is_empty(), note.is_empty(), "{}", outcome.stderr);
    folder.cubin("out.cubin").functions.pop().unwrap().code.bytes
}

#[test]
fn the_profile_gives_the_faster_code_wherever_the_kernel_stands() {
    let folder = tuned();
    let (default, best) = (code(&folder, "sum.ptx", ""), code(&folder, "--profile best.txt sum.ptx", ""));
    assert_ne!(default, best);
    let options = format!("--ptxas {} --flag=--profile=best.txt --json times.json", crate::support::WARPAS);
    folder.tools(&format!("compare launches {options}")).exits(0).prints("2 identical");
    assert!(folder.json("times.json")["launches"][0]["results"][0]["ratio"].as_f64().unwrap() < 0.95);

    let moved =
        format!("{HEADER}// more\n.global .u32 unused;\n{}{}", kernel("first"), body("renamed", "", SUM));
    folder.write("moved.ptx", moved.replace("%at", "%place"));
    assert_eq!(code(&folder, "--profile best.txt -lineinfo moved.ptx", ""), best);
    let text = String::from_utf8(folder.read("best.txt")).unwrap();
    for bytes in with_byte_order_marks(&text.replace('\n', "\r\n")) {
        folder.write("saved.txt", bytes);
        assert_eq!(code(&folder, "--profile saved.txt sum.ptx", ""), best);
    }

    let mut options = warpas::Options::new(warpas::Target::Sm90);
    options.profile = Some(text.parse().unwrap());
    let assembly = warpas::assemble(&String::from_utf8(folder.read("sum.ptx")).unwrap(), &options).unwrap();
    assert_eq!(assembly.cubin, folder.read("out.cubin"));

    folder.tools("tune launches -o best.txt").exits(0).prints("is in the profile already");
    assert_eq!(folder.read("best.txt"), text.as_bytes());
}

#[test]
fn an_entry_that_no_longer_fits_is_passed_over_with_a_note() {
    let folder = tuned();
    let text = String::from_utf8(folder.read("best.txt")).unwrap();
    folder.write("changed.ptx", HEADER.to_owned() + &body("sum", "", &SUM.replace("0.5", "0.25")));
    let passed_over = |options: &str, why: &str| {
        assert_eq!(code(&folder, &format!("--profile stale.txt {options}"), why), code(&folder, options, ""));
    };
    folder.write("stale.txt", &text);
    passed_over("changed.ptx", "it is for other PTX or options");
    passed_over("-maxrregcount=32 sum.ptx", "it is for other PTX or options");
    for (line, why) in [
        ("set optimizer.gone=1", "there is no setting 'optimizer.gone'"),
        ("loop 7 scheduling.notice=0", "does not fit its loop"),
        ("code 0123", "it no longer gives the code that was timed"),
    ] {
        folder.write("stale.txt", format!("{text}  {line}\n"));
        passed_over("sum.ptx", why);
    }
    folder.tools("tune launches -o stale.txt --seconds 0.2").exits(0).prints("of the 1 kernels searched");

    for (text, problem) in [
        ("warpas profile 2\n", "line 1: it has version 2"),
        ("warpas profile 1\n\nset x=1", "line 3: expected"),
    ] {
        folder.write("bad.txt", text);
        folder.assemble("--profile bad.txt sum.ptx").fails(problem);
        folder.tools("tune launches -o bad.txt").fails("bad.txt was left as it is");
        assert_eq!(folder.read("bad.txt"), text.as_bytes());
    }
}

#[test]
fn caches_and_builds_notice_the_profile() {
    let (folder, Some(nvcc)) = (tuned(), nvidia("nvcc")) else { return };
    let version = |options| folder.assemble(&format!("{options} --version")).exits(0).text();
    assert_ne!(version(""), version("--profile best.txt"));
    let best = code(&folder, "--profile best.txt sum.ptx", "");
    let is_best =
        |name| is_from_warpas(&folder.read(name)) && folder.cubin(name).functions[0].code.bytes == best;
    folder
        .run(
            TOOLS,
            &format!(
                "exec --profile best.txt -- {} -cubin -arch=sm_90 sum.ptx -o exec.cubin",
                nvcc.display()
            ),
        )
        .exits(0);
    assert!(is_best("exec.cubin"));

    let build = || folder.run(folder.path("overlay/bin/nvcc"), "-cubin -arch=sm_90 sum.ptx -o overlay.cubin");
    folder.run(TOOLS, "overlay overlay --profile best.txt").exits(0);
    build().exits(0);
    let script = folder.read("overlay/bin/nvcc");
    assert!(is_best("overlay.cubin"));
    folder.write("best.txt", "warpas profile 1\n");
    build().fails("The profile of this overlay has changed");
    folder.run(TOOLS, "overlay overlay --profile best.txt").exits(0);
    build().exits(0);
    assert!(!is_best("overlay.cubin") && folder.read("overlay/bin/nvcc") != script);
}

#[test]
fn other_results_are_reported_and_a_fault_does_not_end_the_run() {
    let folder = folder_with_driver();
    // The clock makes the results depend on the code, as a fault of the compiler's would.
    let telling = format!("{SUM} mov.u32 %r2, %clock; st.global.u32 [%a+8], %r2;");
    folder.write(
        "sum.ptx",
        HEADER.to_owned() + &body("sum", "", &telling) + &body("wild", "", "st.global.u32 [%a+4000000], 0;"),
    );
    folder.write("launches/a.json", LAUNCH.replace("\"sum\"", "\"wild\""));
    folder.write("launches/b.json", LAUNCH);
    folder
        .tools("tune launches -o best.txt --seconds 1")
        .exits(1)
        .says("a: left out, since its default code faults")
        .says("FAULT in b: a candidate gives other results")
        .says("--flag=--profile=best.txt.fault-1");
    assert_ne!(
        code(&folder, "--profile best.txt.fault-1 -e sum sum.ptx", ""),
        code(&folder, "-e sum sum.ptx", "")
    );
}
