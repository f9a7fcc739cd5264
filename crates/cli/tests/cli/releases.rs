//! Standing in for the ptxas of an older toolkit.

use crate::support::*;

#[test]
fn the_version_and_the_isa_are_those_of_the_release() {
    let folder = Folder::new();
    for (release, text, isa) in [
        ("12.0.76", "12.0, V12.0.76", "8.0"),
        ("12.5", "12.5, V12.5.0", "8.5"),
        ("12.6", "12.6, V12.6.0", "8.5"),
        ("12.9.86", "12.9, V12.9.86", "8.8"),
        ("13.1", "13.1, V13.1.0", "9.1"),
        ("13.9", "13.5, V13.5.37", "9.5"),
    ] {
        let option = format!("--cuda-release={release}");
        folder.pipe(&[&option, "--version"], b"").prints(&format!("release {text}\n"));
        folder.pipe(&[&option, "-ias", ".version 99.99"], b"").fails(&format!("current version is '{isa}'"));
        assert_eq!(folder.pipe(&[&option, "--list-version"], b"").text().lines().last(), Some(isa));
    }
    folder.assemble("--cuda-release=11.8 k.ptx").fails("from 12.0 on");
}

#[test]
fn an_object_names_no_later_toolkit_than_its_linker() {
    let folder = Folder::new();
    for (release, number) in [("12.0", 120), ("12.8", 128), ("12.9", 129), ("13.5", 129)] {
        folder.assemble(&format!("-c --cuda-release={release} k.ptx")).said_nothing();
        let object = folder.read("elf.o");
        assert_eq!(object[20..24], [number, 0, 0, 0], "e_version");
        assert!(
            object.windows(8).any(|record| record == [4, 0x37, 4, 0, number, 0, 0, 0]),
            "CUDA_API_VERSION"
        );
    }
}

#[test]
fn a_stride_is_in_bytes_from_12_5_on() {
    let folder = Folder::new();
    let code = "tensormap.replace.tile.global_stride.global.b1024.b64 [%a], 1, 0x1200000340;";
    let in_units = format!("{}, 0, 0, {}", 0x340, 0x20);
    let in_bytes = format!("{}, 0, 0, {}", 0x2000_0034, 0x10);
    for (release, isa, words) in [
        ("12.3", "8.3", &in_units),
        ("12.4", "8.4", &in_units),
        ("12.5", "8.4", &in_bytes),
        ("12.4", "8.5", &in_bytes),
    ] {
        let ptx = format!(".version {isa}\n.target sm_90a\n.address_size 64\n{}", body("k", "", code));
        folder.compile(&ptx, &format!("-arch=sm_90a --cuda-release={release}"));
        let buffer = format!(r#"{{"type": "u32", "init": 0, "expect": [0, 0, 0, 0, {words}]}}"#);
        let shape = r#""entry": "k", "grid": 1, "block": 1, "params": [{"buffer": 0}]"#;
        folder.write("k.json", format!(r#"{{{shape}, "buffers": [{buffer}]}}"#));
        folder.run(TOOLS, "run k.json --cubin out.cubin").exits(0).prints("the results match");
    }
}
