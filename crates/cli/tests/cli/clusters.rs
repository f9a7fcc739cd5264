//! A block's place in its cluster, in grids too large to emulate.

use sass::{Inst, Kind, Op, SpecialReg};

use crate::support::{Folder, TOOLS, body, instructions};

#[test]
fn the_cluster_of_a_block_is_exact_in_the_widest_grid() {
    let code = "mov.u32 %r0, %clusterid.x; mov.u32 %r1, %cluster_ctaid.x; st.global.v2.u32 [%a], {%r0, %r1};";
    let folder = Folder::new();
    let ptx = ".version 8.0\n.target sm_90\n.address_size 64\n".to_owned() + &body("k", "", code);
    let cubin = folder.compile(&ptx, "-arch=sm_90");
    let reads_block = |inst: &Inst| inst.src(0).kind == Kind::Special(SpecialReg::CTAID_X);
    for block in [0, 20, (1 << 24) + 1, 1_000_000_007, i32::MAX as u32 - 1] {
        // Every block is told that it has this index.
        let mut patched = cubin.clone();
        let words = patched.functions[0].code.bytes.as_chunks_mut::<16>().0;
        for (inst, word) in instructions(&cubin).iter().zip(words).filter(|(inst, _)| reads_block(inst)) {
            let op = if inst.op == Op::S2UR { "UMOV" } else { "MOV" };
            let constant =
                sass_encoders::parse(cubin.target, &format!("{op} {}, {block:#x}", inst.defs()[0]), 0);
            *word = sass_encoders::encode(cubin.target, &constant.unwrap(), 0).unwrap().to_le_bytes();
        }
        folder.write("patched.cubin", patched.write().unwrap());
        for size in [1, 2, 3, 7, 8] {
            let expected = [block / size, block % size];
            let launch = format!(
                r#"{{"entry": "k", "grid": {size}, "cluster": {size}, "block": 1, "params": [{{"buffer": 0}}],
                    "buffers": [{{"type": "u32", "expect": {expected:?}}}]}}"#
            );
            folder.write("k.json", launch);
            folder.run(TOOLS, "run k.json --cubin patched.cubin").exits(0).prints("match");
        }
    }
}
