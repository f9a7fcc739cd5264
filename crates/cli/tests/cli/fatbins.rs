//! The tools on the cubins inside other files.

use crate::support::*;

/// Has `fill.o` and `lz4.fatbin`, each with a kernel `fill` for sm_89 and sm_90a.
fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("fill.o", include_bytes!("../../../cubin/tests/cubin/fatbins/fill.o"));
    folder.write("lz4.fatbin", include_bytes!("../../../cubin/tests/cubin/fatbins/lz4.fatbin"));
    folder
}

#[test]
fn disasm_and_check_read_every_cubin_or_those_chosen() {
    let folder = folder();
    let all = folder.run(TOOLS, "disasm --verify fill.o").said_nothing();
    all.prints("// module 0, sm_89\n\nfill:").prints("// module 0, sm_90a\n\nfill:");
    assert!(!folder.run(TOOLS, "disasm lz4.fatbin --arch sm_89").said_nothing().text().contains("sm_90a"));
    folder.run(TOOLS, "check fill.o lz4.fatbin").said_nothing().prints("0 hazards in ");
    folder
        .run(TOOLS, "disasm fill.o --arch sm_80")
        .fails("it holds PTX for sm_89, PTX for sm_90a, cubins for sm_89");
    folder.run(TOOLS, "disasm fill.o --module 1").fails("in modules 0 to 0");
    folder.run(TOOLS, "disasm fill.o --editable").fails("choose one with --arch");
    folder.run(TOOLS, &format!("disasm {TOOLS}")).fails("it holds no device code");
}

#[test]
fn diff_pairs_the_cubins_of_two_files() {
    let folder = folder();
    let both = folder.run(TOOLS, "diff fill.o lz4.fatbin").said_nothing();
    assert_eq!(
        both.prints("== fill.o (module 0, sm_89) and lz4.fatbin")
            .text()
            .matches("interfaces are equal")
            .count(),
        2
    );

    folder.write(
        "fill.sass",
        folder.run(TOOLS, "disasm --editable --arch sm_90a fill.o").said_nothing().stdout,
    );
    folder.run(TOOLS, "asm fill.sass -o fill.cubin").said_nothing();
    let one = folder.run(TOOLS, "diff --json fill.cubin lz4.fatbin").said_nothing();
    let report: serde_json::Value = serde_json::from_slice(&one.stdout).unwrap();
    assert_eq!(report["modules"].as_array().unwrap().len(), 1);
    assert_eq!(report["modules"][0]["places"][1], "lz4.fatbin (module 0, sm_90a)");

    folder.assemble("-arch=sm_89 k.ptx -o k.cubin").said_nothing();
    folder.run(TOOLS, "diff k.cubin fill.o").exits(1).prints("no match for k.cubin");
}
