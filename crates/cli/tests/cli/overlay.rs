//! `warpas-tools overlay`, on a toolkit of stand-ins.

#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn with_toolkit() -> Folder {
    let folder = Folder::new();
    folder.write("cuda/include/cuda.h", "header");
    for name in ["nvcc", "ptxas"] {
        let path = format!("cuda/bin/{name}");
        folder.write(&path, format!("#!/bin/sh\necho their {name} \"$@\"\n"));
        std::fs::set_permissions(folder.path(&path), PermissionsExt::from_mode(0o755)).unwrap();
    }
    folder
}

#[test]
fn only_ptxas_is_replaced_and_the_variables_lead_to_it() {
    let folder = with_toolkit();
    let script = r#"PATH=$PWD/cuda/bin:$PATH; eval "$("$0" overlay "it's here")"
                    nvcc; ptxas --version; "$TRITON_PTXAS_BLACKWELL_PATH" k.ptx; echo "$XLA_FLAGS""#;
    let outcome = folder.run_with("sh", &["-c", script, TOOLS], b"").exits(0);
    outcome.prints("their nvcc").prints("warpas ").prints("--xla_gpu_enable_libnvptxcompiler=false");
    assert!(folder.cubin("elf.o").kernel("k").is_some());
    assert_eq!(folder.read("it's here/include/cuda.h"), b"header");
    assert!(!folder.path("it's here/bin/ptxas").is_symlink());
    assert_ne!(folder.read("it's here/bin/nvcc"), folder.read("cuda/bin/nvcc"), "a cache would confuse them");
    folder.run(folder.path("it's here/bin/ptxas"), "-arch=sm_100 k.ptx").fails("is not defined for option");
}

#[test]
fn only_unknown_architectures_pass_through() {
    let folder = with_toolkit();
    folder.run(TOOLS, "overlay new --toolkit cuda --pass-through").exits(0);
    let ptxas = folder.path("new/bin/ptxas");
    for arch in ["-arch=sm_100", "--gpu-name sm_87", "-arch=sm_90 -arch compute_120"] {
        let outcome = folder.run(&ptxas, &format!("{arch} k.ptx")).exits(0).says("warpas lacks");
        outcome.prints(&format!("their ptxas {arch} k.ptx"));
    }
    folder.run(&ptxas, "-arch sm_90a k.ptx").said_nothing();
    assert_eq!(folder.cubin("elf.o").target, sass::Target::Sm90a);
    assert!(folder.run(&ptxas, "-arch=sm_90 absent.ptx").exits(255).stdout.is_empty());
}

#[test]
fn an_overlay_can_be_rebuilt_and_nothing_else_is_touched() {
    let folder = with_toolkit();
    folder.run(TOOLS, "overlay new --toolkit cuda --pass-through").exits(0);
    folder.write("new/notes.txt", "mine");
    folder.run(TOOLS, "overlay new --toolkit new").exits(0);
    assert_eq!(folder.read("new/notes.txt"), b"mine");
    folder.run(folder.path("new/bin/ptxas"), "-arch=sm_100 k.ptx").exits(255);

    folder.write("work/bin/ptxas", "mine");
    folder.run(TOOLS, "overlay work --toolkit cuda").fails("neither empty nor an overlay");
    folder.run(TOOLS, "overlay cuda/inside --toolkit cuda").fails("outside the toolkit");
    folder.run(TOOLS, "overlay other --toolkit k.ptx").fails("not a CUDA toolkit");
    assert_eq!(folder.read("work/bin/ptxas"), b"mine");
    folder.run(folder.path("cuda/bin/ptxas"), "").prints("their ptxas");
}
