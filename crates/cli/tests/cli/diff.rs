//! `warpas-tools diff`.

use crate::support::*;

const MODULE: &str = "
.const .u32 weights[2] = {1, 2};
.visible .global .u32 cells[2];
.global .u64 pointer = generic(cells) + 4;
.func (.param .b32 r) one() { st.param.b32 [r], 1; ret; }
.func (.param .b32 r) two() { st.param.b32 [r], 2; ret; }
.global .u64 table[2] = {one, two};
.visible .entry k(.param .u64 p, .param .u32 n, .param .align 64 .b8 map[128], .param .u64 .ptr .global q) .maxntid 128 {
    .shared .align 1 .b8 odd[3];
    .shared .align 4 .b8 tile[64];
    .reg .b64 %a, %f;
    .reg .b32 %r;
    ld.param.u64 %a, [p];
    ld.global.u64 %f, [table+8];
    { .param .b32 r; shape: .callprototype (.param .b32 _) _ (); call (r), %f, (), shape; ld.param.b32 %r, [r]; }
    st.volatile.shared.u32 [tile], %r;
    st.global.u32 [%a], %r;
    ret;
}";

fn module(folder: &Folder, ptx: &str, options: &str, output: &str) {
    folder.write("in.ptx", HEADER.to_owned() + ptx);
    folder.assemble(&format!("{options} in.ptx -o {output}")).said_nothing();
}

#[test]
fn other_code_is_no_difference() {
    let folder = Folder::new();
    module(&folder, MODULE, "", "a");
    module(&folder, MODULE, "-O0 -lineinfo", "b");
    let outcome = folder.run(TOOLS, "diff a b --listing").exits(0).prints("The interfaces are equal.");
    outcome.prints("registers").prints("    STG ").prints("0000  ");
}

#[test]
fn each_part_of_the_interface_counts() {
    let folder = Folder::new();
    module(&folder, MODULE, "", "a");
    let changes = [
        (".entry k", ".entry j", "kernel j, definition: absent | present"),
        (".u32 n", ".u64 n", "kernel k, parameter 1: 4 bytes at offset 8 | 8 bytes at offset 8"),
        ("tile[64]", "tile[68]", "kernel k, shared bytes: 67 | 71"),
        (".maxntid 128", ".maxntid 64", "kernel k, .maxntid: [128, 1, 1] | [64, 1, 1]"),
        ("{1, 2}", "{1, 3}", "variable weights, initial byte 4: 0x02 | 0x03"),
        ("cells[2]", "cells[3]", "variable cells, size: 8 | 12"),
        (".visible .global", ".global", "variable cells, linkage: global | local"),
        (") + 4", ") + 0", "variable pointer, initial pointer at byte 0: cells+4"),
        ("{one, two}", "{one, one}", "variable table, initial byte 8"),
    ];
    for (from, to, finding) in changes {
        module(&folder, &MODULE.replace(from, to), "", "b");
        folder.run(TOOLS, "diff a b").exits(1).prints(finding);
    }
}

#[test]
fn the_interface_is_that_of_ptxas() {
    let Some(ptxas) = nvidia("ptxas") else { return };
    let folder = Folder::new();
    for options in ["-arch=sm_75", "-arch=sm_86", "-arch=sm_90a", "-arch=sm_89 -c", "-arch=sm_90 -c"] {
        module(&folder, MODULE, options, "ours");
        folder.run(&ptxas, &format!("{options} in.ptx -o theirs")).exits(0);
        folder.run(TOOLS, "diff ours theirs").exits(0);
    }
}

#[test]
fn a_launch_compares_results() {
    let folder = Folder::new();
    module(&folder, &kernel("k"), "", "a");
    module(&folder, &kernel("k"), "-O0", "b");
    module(&folder, &kernel("k").replace("%r0, 1", "%r0, 2"), "", "c");
    let launch = r#"{"entry": "k", "grid": 1, "block": 1, "params": [{"buffer": 0}],
                     "buffers": [{"type": "u32", "count": 2, "init": 40}]}"#;
    folder.write("launch.json", launch);
    folder.run(TOOLS, "diff a b --launch launch.json").exits(0).prints("The results are equal");
    folder.run(TOOLS, "diff a c").exits(0);
    let json = folder.run(TOOLS, "diff a c --launch launch.json --json").exits(1).stdout;
    let report: serde_json::Value = serde_json::from_slice(&json).unwrap();
    assert_eq!((&report["equal"], &report["functions"][0]["ours"]["mix"]["STG"]), (&false.into(), &1.into()));
    assert!(report["launch"]["difference"].as_str().unwrap().starts_with("buffer 0"));
}

#[test]
fn what_is_no_cubin_is_an_error() {
    Folder::new().run(TOOLS, "diff k.ptx k.ptx").fails("k.ptx: not a cubin");
}

#[test]
fn the_driver_learns_what_ptxas_tells_it() {
    with_both(|folder| {
        let reads_z = |axis| {
            let kernel = body("k", "", &format!("mov.u32 %r0, %ctaid.{axis};\nst.u32 [%a], %r0;"));
            folder.compile(&(HEADER.to_owned() + &kernel), "-arch=sm_89").functions[0].reads_block_z
        };
        assert_eq!(["y", "z"].map(reads_z), [false, true]);
        let kernel = body("k", ".reqntid 32 .reqnctapercluster 2 .blocksareclusters", "");
        let cubin = folder
            .compile(&format!(".version 9.0\n.target sm_90\n.address_size 64\n{kernel}"), "-arch=sm_90");
        assert!(cubin.functions[0].launch.blocks_are_clusters);
    });
}

#[test]
fn sparse_mmas_and_mbarriers_are_declared() {
    use cubin::{AttributeValue, attribute_id};
    let code = ".shared .b64 m;\nmbarrier.init.shared.b64 [m], 32;\nld.v4.u32 {%r0, %r1, %r2, %r3}, [%a];\n\
                mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r4, %r5}, {%r0, %r1}, {%r2, %r3}, {%r0, %r1}, %r3, 0;\n\
                st.v2.u32 [%a], {%r4, %r5};";
    with_both(|folder| {
        folder.write("in.ptx", HEADER.replace("sm_75", "sm_80") + &body("k", "", code));
        folder.assemble("-arch=sm_90 in.ptx").exits(0);
        let cubin = folder.cubin("elf.o");
        let value =
            |id| &cubin.functions[0].other_attributes.iter().find(|each| each.id == id).unwrap().value;
        assert_eq!(*value(attribute_id::SPARSE_MMA_MASK), AttributeValue::Half(0x10));
        assert!(matches!(value(attribute_id::MBARRIER_COUNT), AttributeValue::Half(1..)));
        let AttributeValue::Words(record) = value(attribute_id::MBARRIER_OFFSETS) else { panic!("no list") };
        let init = &instructions(&cubin)[record[0] as usize / 16];
        assert_eq!((init.op, record[3]), (sass::Op::SYNCS_EXCH, init.src(1).regs[0].number() << 16 | 0x100));
    });
}
