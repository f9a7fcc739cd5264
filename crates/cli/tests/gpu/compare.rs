//! The reference is warpas too, unless a test says otherwise. `./broken` is a warpas that makes wrong code.

use serde_json::{Value, json};

use crate::folder_with_driver;
use crate::support::{Folder, HEADER, Outcome, TOOLS, WARPAS, body, nvidia};

/// Each thread stores its number in a word of its own.
const NUMBER: &str = "mov.u32 %r0, %tid.x; mad.wide.u32 %a, %r0, 4, %a; st.global.u32 [%a], %r0;";
/// Each thread does the same with a ticket, which depends on the order of the warps.
const TICKET: &str =
    "atom.global.add.u32 %r1, [%a+1024], 1; mov.u32 %r0, %tid.x; mad.wide.u32 %a, %r0, 4, %a;
    st.global.u32 [%a], %r1;";
const SPIN: &str = "again: ld.volatile.global.u32 %r5, [%a+1028]; setp.eq.u32 %p, %r5, 0; @%p bra again;";

fn folder() -> Folder {
    let folder = folder_with_driver();
    // It assembles the comments that start with a question mark.
    folder.script(
        "broken",
        &format!(
            r#"for word; do shift; case $word in *.ptx) sed 's,//?,,' "$word" >$$.ptx; word=$$.ptx ;; esac; set -- "$@" "$word"; done
            exec {WARPAS} "$@""#
        ),
    );
    folder
}

fn add(folder: &Folder, name: &str, code: &str, more: Value) {
    folder.write(
        &format!("cases/{name}.ptx"),
        HEADER.to_owned() + &body("k", "", &format!(".reg .pred %p;\n{code}\n")),
    );
    let mut launch = json!({
        "version": 2, "kind": "bench", "ptx": format!("{}.ptx", name.rsplit('/').next().unwrap()), "entry": "k",
        "grid": 1, "block": 256, "params": [{"buffer": 0}], "buffers": [{"count": 512, "compare": "auto"}],
    });
    launch.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    folder.write(&format!("cases/{name}.json"), launch.to_string());
}

fn compare(folder: &Folder, options: &str) -> Outcome {
    folder.tools(&format!("compare cases --json cases/report.json --rounds 2 --ptxas {WARPAS} {options}"))
}

/// The name of each launch, with the verdict on each variant.
fn verdicts(folder: &Folder) -> Vec<String> {
    let line = |launch: &Value| {
        let results = launch["results"].as_array().unwrap().iter().map(|result| &result["verdict"]);
        [&launch["name"]]
            .into_iter()
            .chain(results)
            .map(|word| word.as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    folder.json("cases/report.json")["launches"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_failure_is_named_and_the_run_goes_on() {
    let folder = folder();
    add(&folder, "a-fault", &format!("{NUMBER}\n//? trap;"), json!({}));
    add(&folder, "b-hang", &format!("//? {SPIN}\n{NUMBER}"), json!({"block": 1}));
    add(&folder, "c-wrong", &format!("{NUMBER}\n//? st.global.u32 [%a], 7;"), json!({}));
    add(&folder, "d-refused", &format!("{NUMBER}\n//? nonsense;"), json!({}));
    add(&folder, "e-always-faults", "trap;", json!({}));
    add(&folder, "f-right", NUMBER, json!({}));
    compare(&folder, &format!("--warpas ./broken --warpas {WARPAS} --timeout 3"))
        .exits(1)
        .prints("[6/6] identical")
        .prints("a-fault #1 (the kernel failed")
        .prints("b-hang #1 (it still runs after 3s)")
        .prints("255 of 512 elements differ; element 0 (byte 0) is 7 (0x7), want 0")
        .prints("e-always-faults #2 (ptxas's code faults")
        .prints(
            "./broken: 1 identical, 1 skipped, 1 refused, 1 differs, 1 faults, 1 hangs\n  faults: a-fault\n",
        );
    let want = [
        "a-fault faults identical",
        "b-hang hangs identical",
        "c-wrong differs identical",
        "d-refused refused identical",
        "e-always-faults skipped skipped",
        "f-right identical identical",
    ];
    assert_eq!(verdicts(&folder), want);
}

#[test]
fn races_and_rounding_are_told_from_wrong_code() {
    let folder = folder();
    let float = "mov.f32 %f0, 3.0;\n//? add.f32 %f0, %f0, STEP;\nst.global.f32 [%a], %f0;";
    let beside_race = format!("st.global.u32 [%b], 1;\n//? st.global.u32 [%b], 2;\n{TICKET}");
    add(&folder, "float-far", &float.replace("STEP", "0.01"), json!({}));
    add(&folder, "float-near", &float.replace("STEP", "0.000001"), json!({}));
    add(&folder, "float-strict", &float.replace("STEP", "0.000001"), json!({"buffers": [{"count": 1}]}));
    add(&folder, "race", TICKET, json!({}));
    add(
        &folder,
        "race-and-wrong",
        &format!(".reg .b64 %b; ld.global.u64 %b, [%a+2040];\n{beside_race}"),
        json!({"buffers": [
            {"count": 512, "compare": "auto", "pointers": [{"at": 2040, "buffer": 1}]},
            {"count": 1, "compare": "auto"},
        ]}),
    );
    compare(&folder, "--warpas ./broken")
        .exits(1)
        .prints("float-near (buffer 0: within 2e-7 as f32)")
        .prints("race (buffer 0: ptxas differs from itself as much from run to run)")
        .prints("race-and-wrong (buffer 1: 1 of 1 elements differ");
    let want = [
        "float-far differs",
        "float-near close",
        "float-strict differs",
        "race unstable",
        "race-and-wrong differs",
    ];
    assert_eq!(verdicts(&folder), want);
    compare(&folder, "--only race").exits(0);
}

#[test]
fn variants_are_timed_and_short_kernels_are_left_out() {
    let folder = folder();
    let wasteful = "mov.u32 %r0, %tid.x;".to_owned()
        + &"xor.b32 %r0, %r0, 1;".repeat(20)
        + NUMBER.split_once(';').unwrap().1;
    add(&folder, "<one>/long", &wasteful, json!({"grid": 20}));
    add(&folder, "<one>/short", "", json!({"block": 1}));
    compare(&folder, "--variant=-O0 --chart chart.svg")
        .exits(0)
        .prints("#2 is warpas -O0")
        .prints("<one>/short #1 (it writes nothing) (under 10 us)")
        .prints("warpas: 2 identical\n  time over ptxas's in 1 of them: geometric mean 1.000")
        .prints("1 above 1.05, 1 above 1.10, 1 above 1.25")
        .prints("left out of the times: 1 under 10 us");
    let report = folder.json("cases/report.json");
    let (long, slow) = (&report["launches"][0], &report["variants"][1]);
    let quotient = long["results"][1]["microseconds"].as_f64().unwrap()
        / long["ptxas"]["microseconds"].as_f64().unwrap();
    assert!(quotient > 1.5 && (slow["geometric_mean"].as_f64().unwrap() - quotient).abs() < 1e-9, "{report}");
    assert_eq!((&report["version"], &slow["counted"], &slow["short"]), (&json!(1), &json!(1), &json!(1)));
    // The report of the first run is not taken for a launch.
    compare(&folder, "--flag=-O0 --chart chart.svg").exits(0).prints("warpas -O0: 2 identical");
    let chart = String::from_utf8(folder.read("chart.svg")).unwrap();
    assert!(chart.contains(">&lt;one&gt;</text>") && chart.matches("<circle").count() == 1, "{chart}");
}

#[test]
fn expected_results_are_checked_without_ptxas() {
    let folder = folder();
    let expecting =
        |step| json!({"kind": "check", "buffers": [{"count": 256, "expect": {"start": 0, "step": step}}]});
    add(&folder, "bench", NUMBER, json!({}));
    add(&folder, "right", NUMBER, expecting(1));
    add(&folder, "wrong", NUMBER, expecting(2));
    let without = |only| {
        folder.on_gpu(&[
            "PATH=/nonexistent",
            TOOLS,
            "compare",
            "cases",
            "--json=cases/report.json",
            "--only",
            only,
        ])
    };
    without("").exits(1).prints("only expected results are checked");
    assert_eq!(verdicts(&folder), ["bench skipped", "right identical", "wrong differs"]);
    without("bench").fails("no launch could be compared");
}

#[test]
fn fixtures_agree_beside_nvidias_ptxas() {
    if nvidia("ptxas").is_some() {
        let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");
        let outcome = folder().on_gpu(&[TOOLS, "compare", fixtures, "--only=saxpy,atomics", "--rounds=2"]);
        outcome.exits(0).prints("Emulated GPU, against ptxas 1").prints("[2/2] identical   ");
    }
}

#[test]
fn mistakes_are_explained() {
    let folder = folder();
    add(&folder, "good", NUMBER, json!({}));
    compare(&folder, "--flag=--nonsense").fails("cannot use `warpas --nonsense`");
    compare(&folder, "--chart missing/chart.svg").fails("cannot write missing/chart.svg");
    compare(&folder, "--only other").fails("no .json file in cases matches");
    folder.tools("compare cases --ptxas ./missing").fails("cannot run ./missing");
    folder.script("bin/ptxas", &format!("exec {WARPAS} \"$@\""));
    folder.on_gpu(&["PATH=bin", TOOLS, "compare", "cases"]).fails("the ptxas on PATH is warpas");

    add(&folder, "later", NUMBER, json!({"version": 3, "novelty": 1}));
    add(&folder, "no-ptx", NUMBER, json!({"ptx": "missing.ptx"}));
    add(&folder, "parameters", NUMBER, json!({"params": []}));
    compare(&folder, "")
        .fails("some launch files are invalid")
        .prints("it has version 3, and this release reads 1 to 2")
        .prints("missing.ptx")
        .prints("takes parameters of [8] bytes, not []");
    assert_eq!(
        verdicts(&folder),
        ["good identical", "later invalid", "no-ptx invalid", "parameters invalid"]
    );
}
