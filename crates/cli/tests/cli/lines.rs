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

/// `outer` is inlined twice, and `inner` into it each time.
fn inlined_ptx(kernels: [&str; 2], [outer, inner]: [&str; 2]) -> String {
    let code = ".loc 1 10 3
        .loc 2 20 1, function_name $outer, inlined_at 1 10 3\nld.global.u32 %r0, [%a];
        .loc 2 21 1, function_name $outer, inlined_at 1 10 3
        .loc 2 40 1, function_name $inner+2, inlined_at 2 21 1\npopc.b32 %r0, %r0;
        .loc 1 11 3
        .loc 2 21 1, function_name $outer, inlined_at 1 11 3
        .loc 2 41 1, function_name $inner+2, inlined_at 2 21 1\nbrev.b32 %r0, %r0;
        .loc 1 12 3\nst.global.u32 [%a+4], %r0;";
    let bytes = |name: &str| name.bytes().map(|byte| format!("{byte}, ")).collect::<String>() + "0";
    format!(
        "{HEADER}{}.file 1 \"k.cu\"\n.file 2 \"h.h\"\n.section .debug_str {{ $outer: .b8 {}\n$inner: .b16 0\n.b8 {} }}\n",
        kernels.map(|name| body(name, "", code)).concat(),
        bytes(outer),
        bytes(inner)
    )
}

#[test]
fn nvdisasm_finds_where_each_instruction_was_inlined() {
    let Some(nvdisasm) = nvidia("nvdisasm") else { return };
    let ptx = inlined_ptx(["j", "k"], ["outer", "inner"]);
    with_both(|folder| {
        for options in ["-arch=sm_75", "-arch=sm_90", "-arch=sm_90 -c"] {
            folder.compile(&ptx, &format!("-lineinfo {options}"));
            let listing = folder.run(&nvdisasm, "-c -gi out.cubin").exits(0).text().replace('"', "");
            for function in listing.split("\n.text.").skip(1) {
                let places = |opcode| {
                    let lines = function.split_once(opcode).unwrap().0.lines().rev();
                    let notes = lines.map(|line| line.trim().strip_prefix("//## File "));
                    notes.skip_while(Option::is_none).map_while(|note| note).collect::<Vec<_>>()
                };
                let first = "k.cu, line 10";
                let [inner, again] = [40, 41].map(|line| format!("h.h, line {line} inlined at h.h, line 21"));
                assert_eq!(places(" LDG"), [first, "h.h, line 20 inlined at k.cu, line 10"]);
                assert_eq!(places(" POPC"), [first, "h.h, line 21 inlined at k.cu, line 10", &inner]);
                assert_eq!(
                    places(" BREV"),
                    ["k.cu, line 11", "h.h, line 21 inlined at k.cu, line 11", &again]
                );
                assert_eq!(places(" STG"), ["k.cu, line 12"]);
            }
            assert_eq!(listing.matches("\n.text.").count(), 2);
        }
    });
}

#[test]
fn inlined_functions_keep_their_names_and_change_no_instruction() {
    let (folder, ptx) = (Folder::new(), inlined_ptx(["j", "k"], ["outer", "inner"]));
    let (plain, with_lines) = (folder.compile(&ptx, ""), folder.compile(&ptx, "-lineinfo"));
    assert_eq!(plain.functions, with_lines.functions);
    let section = |name| &with_lines.debug_sections.iter().find(|each| each.name == name).unwrap().data.bytes;
    assert_eq!(section(".debug_str"), b"outer\0\0\0inner\0");
    let contexts = section(".debug_line").windows(5).filter(|bytes| bytes[..3] == [0, 3, 0x90]);
    let mut names: Vec<_> = contexts.filter(|bytes| bytes[3] != 0).map(|bytes| bytes[4]).collect();
    names.dedup();
    assert_eq!(names, [0, 8].repeat(4));
}

#[test]
fn an_inlined_line_needs_its_call_and_its_name() {
    let ptx = inlined_ptx(["j", "k"], ["outer", "inner"]);
    with_both(|folder| {
        folder.write("call.ptx", ptx.replace(".loc 1 11 3", ""));
        folder.assemble("call.ptx").fails("Source location 1 11 3 used in inlined_at directive");
        folder.write("name.ptx", ptx.replace("$outer:", "$other:"));
        folder.assemble("name.ptx").fails("Unresolved label '$outer'");
    });
}

#[test]
fn cuobjdump_finds_the_frame_of_each_kernel() {
    let Some(cuobjdump) = nvidia("cuobjdump") else { return };
    let folder = Folder::new();
    let cubin = folder.compile(&(greedy("") + &kernel("second")), "-maxrregcount=32");
    let dump = folder.run(cuobjdump, "-elf out.cubin").exits(0).prints("function:               second");
    dump.prints(&format!("DW_CFA_def_cfa register R1, offset {}", cubin.functions[0].frame_bytes));
}
