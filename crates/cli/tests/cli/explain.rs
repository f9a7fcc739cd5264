//! `--explain`, and the warning about serialised warpgroup MMAs.

use crate::support::*;

#[test]
fn every_spill_has_a_line_and_the_totals_are_those_of_the_resource_report() {
    let folder = Folder::new();
    let ptx = greedy(".maxnreg 32").replacen("ld.volatile", ".loc 1 7 1\nld.volatile", 1)
        + ".file 1 \"/src/k.cu\"\n";
    let plain = folder.compile(&ptx, "-arch=sm_90");
    let outcome =
        folder.assemble("-arch=sm_90 -v --explain --explain-json k.json in.ptx -o explained.cubin").exits(0);
    assert_eq!(folder.cubin("explained.cubin"), plain);

    let report: serde_json::Value = serde_json::from_slice(&folder.read("k.json")).unwrap();
    let rows = report["functions"][0]["spills"].as_array().unwrap();
    assert!(rows.iter().all(|row| row["first_at"].as_str().unwrap().starts_with("in.ptx:")), "{rows:?}");
    let [stores, loads] = ["store_bytes", "load_bytes"]
        .map(|kind| rows.iter().map(|row| row[kind].as_u64().unwrap()).sum::<u64>());
    assert!(stores >= 4 * (100 - 29), "{rows:?}");
    let totals = format!("{stores} bytes spill stores, {loads} bytes spill loads");
    let outcome =
        outcome.says(&totals).prints(&totals).prints("32 of at most 32").prints("(k.cu:7)").prints("%r99");
    assert!(outcome.text().lines().count() < 20, "{}", outcome.text());
}

#[test]
fn each_lower_limit_has_its_spills_and_warps() {
    let folder = Folder::new();
    folder.write("in.ptx", greedy(""));
    folder.assemble("-arch=sm_90 --explain-json k.json --explain-block 32,4 in.ptx").said_nothing();
    let report: serde_json::Value = serde_json::from_slice(&folder.read("k.json")).unwrap();
    let rows = report["functions"][0]["limits"].as_array().unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["warps"])), [16, 20, 24, 28, 32, 36, 40, 48, 64]);
    for row in rows {
        let spills =
            format!("{} bytes spill stores, {} bytes", row["spill_store_bytes"], row["spill_load_bytes"]);
        folder.assemble(&format!("-arch=sm_90 -v -maxrregcount={} in.ptx", row["registers"])).says(&spills);
    }
}

#[test]
fn occupancy_follows_the_launch() {
    let folder = Folder::new();
    folder.write("k.json", r#"{"entry": "k", "grid": 1, "block": [16, 4], "shared_bytes": 50000}"#);
    let explain = |options: &str| folder.assemble(&format!("-arch=sm_90 --explain {options} k.ptx"));
    explain("--explain-launch k.json")
        .prints("8 of 64 warps in blocks of 64 threads, limited by 50000 bytes of shared");
    explain("--explain-block 1024 --explain-shared 120000")
        .prints("32 of 64 warps in blocks of 1024 threads");
    explain("--explain-launch none.json").fails("none.json");
    folder.write("k.ptx", HEADER.to_owned() + &body("k", ".reqntid 32", "bar.sync 15;"));
    explain("").prints("4 of 64 warps in blocks of 32 threads, limited by 16 barriers");
}

#[test]
fn the_page_shows_source_code_and_no_other_file() {
    let folder = Folder::new();
    folder.write("k.cu", "// far\n".repeat(20) + "out[1] = a<b;\n");
    folder.write("secret", "hidden\n");
    let code = ".loc 1 21 1\nld.global.u32 %r0, [%a];\n.loc 2 1 1\nst.global.u32 [%a+4], %r0;";
    let ptx = format!("{HEADER}{}.file 1 \"k.cu\"\n.file 2 \"secret\"\n", body("k", "", code));
    folder.compile(&ptx, "--explain-html k.html");
    let page = String::from_utf8(folder.read("k.html")).unwrap();
    assert!(
        page.contains("data-source=\"1:21\"><b>21</b>out[1] = a&#60;b;") && !page.contains("hidden<"),
        "{page}"
    );
    assert_eq!(page.matches("// far").count(), 6);
}

#[test]
fn occupancy_names_what_limits_it() {
    let folder = Folder::new();
    let explain = |ptx: String| {
        folder.write("in.ptx", ptx);
        folder.assemble("-arch=sm_90 --explain in.ptx").said_nothing()
    };
    explain(greedy(".reqntid 128"))
        .prints("16 of 64 warps in blocks of 128 threads, limited by registers: 96 would give 20 warps");
    let code = ".shared .b8 tile[40000];\nst.volatile.shared.u8 [tile], 1;";
    explain(HEADER.to_owned() + &body("k", "", code))
        .prints("40 of 64 warps if blocks have 256 threads, limited by 40000 bytes of static shared memory");
}

/// The figures are those of `cudaOccMaxActiveBlocksPerMultiprocessor`.
#[test]
fn shared_memory_comes_in_granules() {
    let folder = Folder::new();
    for (target, bytes, warps) in
        [(86, 33024, 24), (86, 33025, 16), (75, 21760, 24), (75, 21761, 16), (90, 45569, 32)]
    {
        let code = format!(".shared .b8 tile[{bytes}];\nst.volatile.shared.u8 [tile], 1;");
        folder.write("in.ptx", HEADER.to_owned() + &body("k", "", &code));
        folder.assemble(&format!("-arch=sm_{target} --explain in.ptx")).prints(&format!(" {warps} of "));
    }
}

#[test]
fn the_page_keeps_the_input_as_text() {
    let folder = Folder::new();
    let code =
        ".loc 1 3 1\nld.global.u32 %r0, [%a]; // </div><script>alert(1)</script>\nst.global.u32 [%a+4], %r0;";
    folder.compile(
        &format!("{HEADER}{}.file 1 \"<img src=x>.cu\"\n", body("k", "", code)),
        "--explain-html k.html",
    );
    let page = String::from_utf8(folder.read("k.html")).unwrap();
    assert!(page.contains("&#60;script&#62;alert(1)") && page.contains("&#60;img src=x&#62;.cu"), "{page}");
    assert_eq!((page.matches("<script").count(), page.matches("<img").count()), (1, 0));
    assert!(page.contains("LDG.E") && page.contains("<svg"));
}

#[test]
fn the_page_names_what_is_called() {
    let folder = Folder::new();
    let ptx = format!("{HEADER}.extern .func elsewhere();\n{}", body("k", "", "call elsewhere;"));
    folder.compile(&ptx, "-c --explain-html k.html");
    let page = String::from_utf8(folder.read("k.html")).unwrap();
    assert!(page.contains("CALL.ABS.NOINC 0x0  // elsewhere"), "{page}");
}

#[test]
fn touching_an_accumulator_in_flight_is_reported_with_its_line_and_name() {
    let mma = "wgmma.fence.sync.aligned;\n\
                   wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %a, %a, 0, 1, 1, 0, 0;\n\
                   wgmma.commit_group.sync.aligned;\n";
    let (wait, store) = ("wgmma.wait_group.sync.aligned 0;\n", "st.volatile.global.f32 [%a], %f2;\n");
    let ptx = |code: String| HEADER.replace("sm_75", "sm_90a") + &body("k", "", &code);
    let folder = Folder::new();
    folder.compile(&ptx(format!("{mma}{wait}{store}")), "-arch=sm_90a");
    folder.write("in.ptx", ptx(format!("{mma}{store}{wait}")));
    folder
        .assemble("-arch=sm_90a -Werror in.ptx")
        .exits(0)
        .says("info    : Potential Performance Loss")
        .says("serialized")
        .says("line 9")
        .says("register '%f2'");
}
