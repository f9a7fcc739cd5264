//! `--explain`, and the warning about serialised warpgroup MMAs.

use crate::support::*;

#[test]
fn every_spill_has_a_line_and_the_totals_are_those_of_the_resource_report() {
    let folder = Folder::new();
    let ptx = greedy(".maxnreg 32").replacen("ld.volatile", ".loc 1 7 1\nld.volatile", 1)
        + ".file 1 \"/src/k.cu\"\n";
    let plain = folder.compile(&ptx, "-arch=sm_90");
    let outcome = folder.assemble("-arch=sm_90 -v --explain in.ptx -o explained.cubin").exits(0);
    assert_eq!(folder.cubin("explained.cubin"), plain);

    let text = outcome.text();
    let bytes_of = |kind: &str| -> u32 {
        let rows = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let bytes = rows.filter(|cells| cells.first() == Some(&kind)).map(|cells| {
            assert!(cells[4].starts_with("in.ptx:"), "{cells:?}");
            cells[2].parse::<u32>().unwrap()
        });
        bytes.sum()
    };
    let (stores, loads) = (bytes_of("store"), bytes_of("load"));
    assert!(stores >= 4 * (100 - 29), "{text}");
    let totals = format!("{stores} bytes spill stores, {loads} bytes spill loads");
    outcome.says(&totals).prints(&totals).prints("32 of at most 32").prints("(k.cu:7)").prints("%r99");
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
