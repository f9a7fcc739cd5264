//! Line tables.

use crate::support::*;

fn ptx() -> String {
    let code = ".loc 1 10 3\nld.global.u32 %r0, [%a];\n.loc 2 700 1\npopc.b32 %r0, %r0;\n\
                .loc 1 12 3\nst.global.u32 [%a+4], %r0;";
    format!("{HEADER}{}.file 1 \"/src/k.cu\"\n.file 2 \"bits.h\", 1234, 99\n", body("k", "", code))
}

#[test]
fn line_tables_change_no_instruction_and_can_be_suppressed() {
    let folder = Folder::new();
    let (plain, with_lines) = (folder.compile(&ptx(), ""), folder.compile(&ptx(), "-lineinfo"));
    assert_eq!(plain.functions, with_lines.functions);
    let names: Vec<_> = with_lines.debug_sections.iter().map(|section| &section.name).collect();
    assert_eq!(names, [".debug_frame", ".debug_line", ".nv_debug_line_sass", ".nv_debug_ptx_txt"]);
    assert_eq!(folder.compile(&ptx(), "-lineinfo -suppress-debug-info"), plain);
}

#[test]
fn debugging_gives_unoptimised_code_with_lines_and_says_so() {
    let folder = Folder::new();
    let unoptimised = folder.compile(&ptx(), "-O0 -lineinfo");
    folder
        .assemble("-g --dont-merge-basicblocks --return-at-end in.ptx -Werror")
        .exits(0)
        .says("ptxas info    : ");
    assert_eq!(folder.cubin("elf.o"), unoptimised);
}

#[test]
fn nvdisasm_finds_the_source_and_the_ptx_of_each_instruction() {
    let Some(nvdisasm) = nvidia("nvdisasm") else { return };
    let folder = Folder::new();
    for options in ["-arch=sm_75", "-arch=sm_90", "-arch=sm_90 -c"] {
        folder.compile(&ptx(), &format!("-lineinfo {options}"));
        let places = |flag: &str| {
            let listing = folder.run(&nvdisasm, &format!("-c {flag} out.cubin")).exits(0).text();
            let place = |opcode| listing.split_once(opcode).unwrap().0.rsplit("//## File ").next().unwrap();
            [" LDG", " POPC", " STG"].map(|opcode| place(opcode).lines().next().unwrap().to_owned())
        };
        assert_eq!(
            places("-g"),
            ["\"/src/k.cu\", line 10", "\"bits.h\", line 700", "\"/src/k.cu\", line 12"]
        );
        assert_eq!(places("-gp").map(|place| place.rsplit(' ').next().unwrap().to_owned()), ["7", "9", "11"]);
    }
}

#[test]
fn cuobjdump_finds_the_frame_of_each_kernel() {
    let Some(cuobjdump) = nvidia("cuobjdump") else { return };
    let folder = Folder::new();
    let cubin = folder.compile(&(greedy("") + &kernel("second")), "-maxrregcount=32");
    let dump = folder.run(cuobjdump, "-elf out.cubin").exits(0).prints("function:               second");
    dump.prints(&format!("DW_CFA_def_cfa register R1, offset {}", cubin.functions[0].frame_bytes));
}
