//! `warpas-tools overlay`, on a stand-in toolkit that has only a ptxas, and on the nvcc on `PATH`.

#![cfg(unix)]

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::support::*;

fn write_script(folder: &Folder, path: &str, commands: &str) {
    folder.write(path, format!("#!/bin/sh\n{commands}\n"));
    std::fs::set_permissions(folder.path(path), PermissionsExt::from_mode(0o755)).unwrap();
}

fn add_toolkit(folder: &Folder, name: &str, release: &str) {
    folder.write(&format!("{name}/include/cuda.h"), name);
    let version = format!("echo 'Cuda compilation tools, release {release}, V{release}.7'");
    write_script(folder, &format!("{name}/bin/ptxas"), &format!("{version}\necho their ptxas \"$@\""));
}

fn with_toolkit() -> Folder {
    let folder = Folder::new();
    add_toolkit(&folder, "cuda", "12.9");
    folder
}

/// Has the real nvcc in `cuda`, laid out as by conda: its profile puts that `bin` first, by a way that leads
/// out of any overlay.
fn with_nvcc() -> Option<Folder> {
    let theirs = nvidia("nvcc")?.canonicalize().unwrap();
    let (folder, bin) = (Folder::new(), theirs.parent().unwrap());
    let link_all = |from: &Path, into: &str, except: &str| {
        for entry in std::fs::read_dir(from).unwrap().flatten().filter(|entry| entry.file_name() != except) {
            symlink(entry.path(), folder.path(into).join(entry.file_name())).unwrap();
        }
    };
    let profile = std::fs::read_to_string(bin.join("nvcc.profile")).unwrap();
    folder.write("cuda/bin/nvcc.profile", profile + "\nPATH += $(_HERE_)/../conda/../bin:\n");
    folder.write("cuda/conda/file", "");
    folder.write("cuda/conda-meta/history", "");
    write_script(&folder, "cuda/bin/python", "");
    link_all(bin.parent().unwrap(), "cuda", "bin");
    link_all(bin, "cuda/bin", "nvcc.profile");
    Some(folder)
}

/// Runs a script in which `$0` is `warpas-tools`.
fn shell(folder: &Folder, script: &str) -> Outcome {
    folder.run_with("sh", &["-ec", script, TOOLS], b"")
}

#[test]
fn only_ptxas_is_replaced_and_the_variables_lead_to_it() {
    let folder = with_toolkit();
    let script = r#"eval "$("$0" overlay "it's here" --toolkit cuda)"
                    ptxas --version; "$TRITON_PTXAS_BLACKWELL_PATH" k.ptx; echo "$XLA_FLAGS""#;
    let outcome = shell(&folder, script).exits(0).prints("warpas ").prints("release 12.9, V12.9.7");
    outcome.prints("--xla_gpu_enable_libnvptxcompiler=false").says("and no nvcc");
    assert!(folder.cubin("elf.o").kernel("k").is_some());
    assert_eq!(folder.read("it's here/include/cuda.h"), b"cuda");
    assert!(!folder.path("it's here/bin/ptxas").is_symlink());
}

#[test]
fn triton_is_told_a_release_whose_strides_it_gets_right() {
    let folder = Folder::new();
    for (release, for_triton) in [("12.4", "12.4"), ("12.5", "12.4"), ("12.6", "12.4"), ("12.8", "12.8")] {
        add_toolkit(&folder, "cuda", release);
        let script = r#"eval "$("$0" overlay new --toolkit cuda)"; "$TRITON_PTXAS_PATH" --version"#;
        shell(&folder, script).exits(0).prints(&format!("release {for_triton},"));
        folder.run(folder.path("new/bin/ptxas"), "--version").prints(&format!("release {release},"));
    }
}

#[test]
fn a_toolkit_replaced_by_another_release_stops_the_overlay() {
    for options in ["", "--pass-through=false"] {
        let folder = with_toolkit();
        folder.run(TOOLS, &format!("overlay new --toolkit cuda {options}")).exits(0);
        let ptxas = folder.path("new/bin/ptxas");
        for (release, time) in [("12.9", "200101010000"), ("12.4", "200101010000"), ("12.4", "203701010000")]
        {
            add_toolkit(&folder, "cuda", release);
            shell(&folder, &format!("touch -t {time} cuda/bin/ptxas")).exits(0);
            let outcome = folder.run(&ptxas, "-arch=sm_90 k.ptx");
            match release {
                "12.9" => outcome.said_nothing(),
                _ => outcome.exits(255).says("run warpas-tools overlay again"),
            };
        }
        folder.run(TOOLS, &format!("overlay new --toolkit cuda {options}")).exits(0);
        folder.run(&ptxas, "--version").prints("release 12.4,");
    }
}

#[test]
fn only_unknown_architectures_pass_through() {
    let folder = with_toolkit();
    folder.run(TOOLS, "overlay new --toolkit cuda").exits(0);
    let ptxas = folder.path("new/bin/ptxas");
    for arch in ["-arch=sm_100", "--gpu-name sm_72", "-arch=sm_90 -arch compute_120"] {
        let outcome = folder.run(&ptxas, &format!("{arch} k.ptx")).exits(0).says("warpas lacks");
        outcome.prints(&format!("their ptxas {arch} k.ptx"));
    }
    folder.run(&ptxas, "-arch sm_90a k.ptx").said_nothing();
    assert_eq!(folder.cubin("elf.o").target, sass::Target::Sm90a);
    assert!(folder.run(&ptxas, "-arch=sm_90 absent.ptx").exits(255).stdout.is_empty());

    let script = "export WARPAS_LOG=log; for arch in sm_52 sm_80 compute_100; do new/bin/ptxas -arch=$arch k.ptx; done";
    shell(&folder, script).exits(0);
    assert_eq!(
        String::from_utf8(folder.read("log")).unwrap(),
        "passed-on\tsm_52\t-arch=sm_52 k.ptx\nassembled\tsm_80\t--cuda-release=12.9.7 -arch=sm_80 k.ptx\n"
    );
    shell(&folder, "WARPAS_LOG=absent/log new/bin/ptxas -arch=sm_52 k.ptx").exits(255);

    folder.run(TOOLS, "overlay --pass-through new --toolkit cuda").exits(0);
    folder.run(TOOLS, "overlay new --toolkit cuda --pass-through=false").exits(0);
    folder.run(&ptxas, "-arch=sm_100 k.ptx").fails("is not defined for option");
}

#[test]
fn a_refresh_changes_only_what_is_ours() {
    let folder = with_toolkit();
    add_toolkit(&folder, "next", "13.0");
    folder.write("cuda/bin/nvlink", "");
    folder.write("next/share/file", "");
    folder.run(TOOLS, "overlay new --toolkit cuda").exits(0);
    folder.write("new/notes.txt", "mine");
    let links = [("new/lib64", "cuda/include"), ("new/bin/g++", "k.ptx"), ("new/share", "nowhere")];
    links.iter().for_each(|(link, to)| symlink(folder.path(to), folder.path(link)).unwrap());
    folder.run(TOOLS, "overlay new --toolkit new").exits(0);
    assert!(folder.path("new/bin/nvlink").exists());
    folder.run(TOOLS, "overlay new --toolkit next").exits(0).says("share is yours");
    assert!(!folder.path("new/bin/nvlink").is_symlink());
    assert_eq!(folder.read("new/include/cuda.h"), b"next");
    assert_eq!(folder.read("new/notes.txt"), b"mine");
    links.iter().for_each(|(link, to)| assert_eq!(folder.path(link).read_link().unwrap(), folder.path(to)));

    std::fs::remove_dir_all(folder.path("new/bin")).unwrap();
    symlink(folder.path("cuda/bin"), folder.path("new/bin")).unwrap();
    folder.run(TOOLS, "overlay new --toolkit next").fails("is a link of yours");
    folder.run(folder.path("cuda/bin/ptxas"), "").prints("their ptxas");
}

#[test]
fn an_overlay_of_the_first_form_is_brought_up_to_date() {
    let folder = with_toolkit();
    let toolkit = folder.path("cuda").canonicalize().unwrap();
    folder.write("old/.warpas-overlay", toolkit.to_str().unwrap());
    folder.write("old/bin/ptxas", "a script");
    folder.write("old/bin/warpas", "an old copy");
    symlink(toolkit.join("include"), folder.path("old/include")).unwrap();
    symlink("include", folder.path("old/mine")).unwrap();
    folder.run(TOOLS, "overlay old --toolkit old").exits(0);
    folder.run(folder.path("old/bin/ptxas"), "k.ptx").said_nothing();
    assert_eq!(folder.read("old/mine/cuda.h"), b"cuda");
    assert!(!folder.path("old/bin/warpas").exists());
}

#[test]
fn an_unfit_place_or_toolkit_is_refused_and_nothing_is_made() {
    let folder = with_toolkit();
    add_toolkit(&folder, "old", "11.8");
    folder.write("work/bin/ptxas", "mine");
    symlink("cuda/include", folder.path("headers")).unwrap();
    for (line, cause) in [
        ("work --toolkit cuda", "neither empty nor an overlay"),
        ("cuda/new --toolkit cuda", "outside the toolkit"),
        ("new/../cuda/new --toolkit cuda", "outside the toolkit"),
        ("headers/../new --toolkit cuda", "outside the toolkit"),
        ("new/a:b --toolkit cuda", "would split it in PATH"),
        ("new/$HOME --toolkit cuda", "shell syntax"),
        ("new --toolkit k.ptx", "not a CUDA toolkit"),
        ("new --toolkit old", "`11.8.7` is not a release of CUDA from 12.0 on"),
    ] {
        folder.run(TOOLS, &format!("overlay {line}")).fails(cause);
    }
    assert!(!folder.path("new").exists() && !folder.path("cuda/new").exists());
    assert_eq!(folder.read("work/bin/ptxas"), b"mine");
    shell(&folder, r#"eval "$("$0" overlay work --toolkit cuda)" || echo stopped"#).prints("stopped");
}

#[test]
fn nvcc_runs_warpas_despite_its_profile_and_keeps_the_options_of_a_wrapper() {
    let Some(folder) = with_nvcc() else { return };
    write_script(&folder, "site/nvcc", r#""$REAL/bin/nvcc" '-DFIRST=1 + 1' "$@" -DLAST=3 || exit"#);
    folder.write("k.cu", "static_assert(FIRST + LAST == 5, \"\");\n__global__ void k() {}\n");
    let script = r#"export REAL=$PWD/cuda PATH=$PWD/site:$PATH
                    eval "$("$0" overlay new)"; eval "$("$0" overlay new)"
                    nvcc -arch=sm_90 -cubin -jobserver --fdevice-time-trace=trace k.cu; grep -c 'by warpas' k.cubin"#;
    shell(&folder, script).exits(0);
    let trace: serde_json::Value = serde_json::from_slice(&folder.read("trace.json")).unwrap();
    assert!(trace["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == "warpas"));
    assert!(folder.path("new/bin/nvlink").exists() && !folder.path("new/bin/python").exists());
    assert_ne!(folder.read("new/bin/nvcc"), folder.read("cuda/bin/nvcc"), "a cache would confuse them");
}

#[test]
fn an_overlay_that_would_not_work_says_so() {
    let Some(folder) = with_nvcc() else { return };
    write_script(&folder, "site/bin/nvcc", r#"NVCC_APPEND_FLAGS=-fmad=false exec "$PWD/cuda/bin/nvcc" "$@""#);
    folder.run(TOOLS, "overlay new --toolkit site").fails("the overlay would lose").says("-fmad=0");

    // With no profile, nvcc takes the ptxas on PATH. A wrapper's options keep a refresh from asking nvcc again.
    write_script(&folder, "site/bin/nvcc", r#"exec "$PWD/cuda/bin/nvcc" -DSITE "$@""#);
    let script = r#""$0" overlay new --toolkit site; export CICC_PATH=$PWD/cuda/nvvm/bin
                    export NVCC_APPEND_FLAGS="-noprof -ldir=$PWD/cuda/nvvm/libdevice -I$PWD/cuda/include"
                    "$0" overlay new --toolkit new"#;
    shell(&folder, script).fails("another ptxas assembled it").prints("\nfalse\n");

    write_script(&folder, "cuda/bin/nvcc.broken", "exit 1");
    std::fs::rename(folder.path("cuda/bin/nvcc.broken"), folder.path("cuda/bin/nvcc")).unwrap();
    folder.run(TOOLS, "overlay new --toolkit cuda").fails("--without-nvcc");
    folder.run(TOOLS, "overlay new --toolkit cuda --without-nvcc").exits(0);
    assert!(!folder.path("new/bin/nvcc").exists());
}
