//! Outputs that fail, and the records that a run adds to.

#![cfg(target_os = "linux")]

use std::os::unix::fs::symlink;

use crate::support::*;

/// Runs a script in which `$0` is `warpas` and `$1` is `warpas-tools`.
fn shell(folder: &Folder, script: &str) -> Outcome {
    folder.run_with("sh", &["-c", script, WARPAS, TOOLS], b"")
}

/// Has `k.cubin`, and launches of it whose expected result is right and wrong.
fn with_launches() -> Folder {
    let folder = Folder::new();
    folder.assemble("k.ptx -o k.cubin").said_nothing();
    for (name, result) in [("right.json", 8), ("wrong.json", 9)] {
        let buffer = format!(r#"{{"type": "u32", "init": [7, 0], "expect": [7, {result}]}}"#);
        let shape = r#""entry": "k", "grid": 1, "block": 1, "params": [{"buffer": 0}]"#;
        folder.write(name, format!(r#"{{{shape}, "buffers": [{buffer}]}}"#));
    }
    folder
}

/// The exit code of a run whose two streams are a pipe that nobody reads.
fn code_with_no_reader(folder: &Folder, program: &str, line: &str) -> Option<i32> {
    let (_, writer) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
    let mut command = std::process::Command::new(program);
    command.args(line.split(' ')).current_dir(folder.path(""));
    command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code()
}

#[test]
fn a_reader_that_leaves_does_not_change_the_verdict() {
    let folder = with_launches();
    let mut hazardous = folder.cubin("k.cubin");
    hazardous.functions[0].registers = 1;
    folder.write("hazardous.cubin", hazardous.write().unwrap());
    let mut unknown = folder.cubin("k.cubin");
    unknown.functions[0].code.bytes[..16].fill(0);
    folder.write("unknown.cubin", unknown.write().unwrap());
    folder.compile(&(HEADER.to_owned() + &kernel("other")), "");
    for (line, code) in [
        ("run wrong.json --cubin k.cubin --profile --trace 0", 1),
        ("run right.json --cubin k.cubin --profile --trace 0", 0),
        ("check hazardous.cubin", 1),
        ("disasm --verify unknown.cubin", 1),
        ("diff k.cubin out.cubin", 1),
        ("check absent.cubin", 255),
    ] {
        assert_eq!(code_with_no_reader(&folder, TOOLS, line), Some(code), "{line}");
    }
    assert_eq!(code_with_no_reader(&folder, WARPAS, "k.ptx -v --explain --dump-after=all"), Some(0));
    assert!(folder.read("elf.o") == folder.read("k.cubin"));
    assert_eq!(code_with_no_reader(&folder, WARPAS, "k.ptx -o /dev/stdout"), Some(255));
}

#[test]
fn a_report_that_is_lost_is_a_failure() {
    let folder = with_launches();
    for option in ["--explain", "--dump-after=all", "--version", "--help", "--list-arch"] {
        shell(&folder, &format!("\"$0\" k.ptx {option} >/dev/full"))
            .fails("Standard output could not be written");
    }
    for option in ["-v", "--time-passes", "-maxrregcount=8", "--explain-html /dev/full"] {
        shell(&folder, &format!("\"$0\" k.ptx {option} 2>/dev/full")).exits(255);
    }
    assert!(!folder.path("elf.o").exists());
    for line in [
        "run right.json --cubin k.cubin",
        "check k.cubin",
        "disasm k.cubin",
        "diff k.cubin k.cubin",
        "--help",
    ] {
        shell(&folder, &format!("\"$1\" {line} >/dev/full")).fails("No space left");
    }
    for line in ["run right.json --cubin k.cubin --trace 0", "check absent.cubin"] {
        shell(&folder, &format!("\"$1\" {line} 2>/dev/full")).exits(255);
    }
}

#[test]
fn a_dangling_link_is_written_through_and_survives_a_failure() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("out")).unwrap();
    symlink("second", folder.path("out/first")).unwrap();
    symlink("k.cubin", folder.path("out/second")).unwrap();
    shell(&folder, "ulimit -f 1; exec \"$0\" k.ptx -o out/first").fails("could not be written");
    assert_eq!(std::fs::read_dir(folder.path("out")).unwrap().count(), 2, "only the links are left");
    folder.assemble("k.ptx -o out/first").said_nothing();
    assert!(folder.path("out/first").is_symlink() && folder.path("out/second").is_symlink());
    assert!(folder.cubin("out/k.cubin").kernel("k").is_some());
}

#[test]
fn the_page_replaces_neither_the_input_nor_the_cubin() {
    let folder = Folder::new();
    for name in ["k.ptx", "elf.o"] {
        folder.assemble(&format!("k.ptx --explain-html {name}")).fails("needs a file of its own");
    }
}

#[test]
fn launch_files_are_read_in_the_encodings_of_windows() {
    let folder = with_launches();
    for (name, code) in [("right.json", 0), ("wrong.json", 1)] {
        for variant in with_byte_order_marks(&String::from_utf8(folder.read(name)).unwrap()) {
            folder.write("saved.json", variant);
            folder.run(TOOLS, "run saved.json --cubin k.cubin").exits(code);
        }
    }
    folder.write("saved.json", b"{\"entry\": \"\xe9\"}");
    folder.run(TOOLS, "run saved.json --cubin k.cubin").fails("neither UTF-8 nor UTF-16");
    folder.write("saved.json", "{\n  // größe\n}");
    folder.run(TOOLS, "run saved.json --cubin k.cubin").fails("\"// größe\" is not JSON");
}

#[test]
fn the_log_has_a_line_for_each_module() {
    let folder = Folder::new();
    folder.write("bad.ptx", "nonsense");
    let script = r#"export WARPAS_LOG=log; "$0" -arch=sm_86 k.ptx; "$0" -arch=sm_90 bad.ptx
                    "$0" -ias '.version 99.99'; "$0" -arch=compute_90 k.ptx; "$0" k.ptx -o 'two
lines'"#;
    shell(&folder, script).exits(0);
    assert_eq!(
        String::from_utf8(folder.read("log")).unwrap(),
        "assembled\tsm_86\t-arch=sm_86 k.ptx\nrefused\tsm_90\t-arch=sm_90 bad.ptx\nassembled\tsm_75\tk.ptx -o two lines\n"
    );
    shell(&folder, "WARPAS_LOG=/dev/full \"$0\" k.ptx -o unlogged")
        .fails("of WARPAS_LOG could not be written");
    assert!(!folder.path("unlogged").exists());
}

#[test]
fn the_run_is_added_to_a_time_trace() {
    let folder = Folder::new();
    folder
        .write("trace", r#"{"traceEvents":[{"name":"A","ts":100,"dur":20},{"name":"B","ts":500,"dur":1}]}"#);
    folder
        .assemble("k.ptx --fdevice-time-trace trace --use-trace-pid 9 --ftrace-phase-after=A")
        .said_nothing();
    let trace: serde_json::Value = serde_json::from_slice(&folder.read("trace")).unwrap();
    let [_, _, ours] = trace["traceEvents"].as_array().unwrap().as_slice() else { panic!("{trace}") };
    assert!(ours["name"] == "warpas" && ours["pid"] == 9 && ours["ts"] == 120 && ours["dur"] != 0, "{ours}");
    let ptx = folder.read("k.ptx");
    folder.assemble("k.ptx --fdevice-time-trace k.ptx").fails("The time trace 'k.ptx' could not be written");
    assert_eq!(folder.read("k.ptx"), ptx);
}

#[test]
fn job_slots_go_back_to_make() {
    let script = r#"mkfifo slots; exec 3<>slots; printf ab >&3
                    MAKEFLAGS="-j3 --jobserver-auth=fifo:$PWD/slots" "$0" -jobserver -split-compile=8 k.ptx || exit
                    echo . >&3; read -r left <&3; echo "$left""#;
    let left = shell(&Folder::new(), script).said_nothing().text();
    assert!(["ab.\n", "ba.\n"].contains(&&*left), "{left}");
}

#[test]
fn the_json_report_has_the_figures_or_the_errors() {
    let folder = Folder::new();
    let report = || serde_json::from_slice::<serde_json::Value>(&folder.read("r.json")).unwrap();
    let said = folder.assemble("k.ptx -v --report-json r.json").stderr;
    let kernel = &report()["functions"][0];
    assert_eq!(kernel["name"], "k");
    assert!(said.contains(&format!("Used {} registers", kernel["registers"])), "{said}");

    folder.write("bad.ptx", ".version 8.0\n.target sm_75\n.address_size 64\n.entry k() { rett; }");
    for target in ["sm_75", "compute_75"] {
        folder.write("r.json", "");
        assert_eq!(folder.assemble(&format!("bad.ptx -arch={target} --report-json r.json")).code, Some(255));
        let place = serde_json::json!({"file": "bad.ptx", "line": 4, "column": 14});
        assert_eq!(report()["diagnostics"][0]["location"], place);
        assert!(report().get("functions").is_none());
    }

    let source = folder.read("k.ptx");
    assert_eq!(folder.assemble("k.ptx --report-json k.ptx").code, Some(255));
    assert_eq!(folder.read("k.ptx"), source);
}
