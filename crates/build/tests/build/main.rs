//! What a build script gets: the generated Rust is compiled and run.

use std::path::{Path, PathBuf};
use std::process::Command;

use warpas_build::{Build, Target};

const PTX: &str =
    "\u{feff}// Größe\n.version 8.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }\n";

fn write(folder: &Path, name: &str, text: &str) -> PathBuf {
    std::fs::write(folder.join(name), text).unwrap();
    folder.join(name)
}

/// Prints which image each device gets. The target's number and its `a` flag are in the ELF header.
const PROGRAM: &str = r#"
#![deny(warnings)]
mod kernels { include!("kernels.rs"); }
fn main() {
    let module = &kernels::SOFT_MAX;
    for (major, minor) in [(7, 0), (7, 5), (8, 0), (8, 6), (8, 7), (8, 8), (8, 9), (9, 0), (9, 1), (10, 0)] {
        let image = module.image(major, minor);
        match module.cubin(major, minor) {
            Some(cubin) => {
                assert!(cubin == image && cubin.as_ptr() as usize % 16 == 0);
                print!("{}{} ", cubin[48], if cubin[49] & 8 != 0 { "a" } else { "" });
            }
            None => {
                assert!(image.is_ascii() && image == [module.ptx().as_bytes(), &[0]].concat());
                print!("ptx ");
            }
        }
    }
    assert!(kernels::FILE_2D.ptx().contains(".entry idle"));
}
"#;

#[test]
fn each_device_gets_the_best_image() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let files = ["soft-max.ptx", "2d.ptx"].map(|name| write(folder, name, PTX));
    let targets = [Target::Sm90a, Target::Sm80, Target::Sm89, Target::Sm75, Target::Sm90];
    assert_eq!(Build::new(files, targets).out_dir(folder).try_run().unwrap(), folder.join("kernels.rs"));

    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.arg(write(folder, "main.rs", PROGRAM)).arg("--edition=2021").arg("-o").arg(folder.join("main.exe"));
    assert!(rustc.status().unwrap().success());
    let output = Command::new(folder.join("main.exe")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "ptx 75 80 80 ptx ptx 89 90a 90 ptx ");
    assert!(output.status.success());
}

#[test]
fn errors_name_file_and_line_once() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let files = [write(folder, "bad.ptx", &PTX.replace("ret;", "rett;")), folder.join("absent.ptx")];
    let error =
        Build::new(files, [Target::Sm75, Target::Sm90]).out_dir(folder).try_run().unwrap_err().to_string();
    assert_eq!(error.matches("bad.ptx:5:26: error: ").count(), 1, "{error}");
    assert!(error.contains("cannot read") && error.contains("absent.ptx"), "{error}");
    assert!(!folder.join("kernels.rs").exists());
}

#[test]
fn utf_16_gives_the_same_files() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(
        folder.join("wide.ptx"),
        PTX.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )
    .unwrap();
    let files = [write(folder, "narrow.ptx", PTX), folder.join("wide.ptx")];
    Build::new(files, [Target::Sm90]).out_dir(folder).try_run().unwrap();
    for ending in [".ptx", "-sm_90.cubin"] {
        let read = |name| std::fs::read(folder.join(format!("kernels/{name}{ending}"))).unwrap();
        assert_eq!(read("wide"), read("narrow"));
    }
}

#[test]
fn a_name_cannot_instruct_cargo() {
    let error = Build::new(["k\ncargo::rustc-cfg=x.ptx"], [Target::Sm90]).try_run().unwrap_err();
    assert!(error.to_string().contains("line break"), "{error}");
}

#[cfg(unix)]
#[test]
fn cuda_is_assembled_for_the_release_of_its_nvcc() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    // Its arguments end in `-MF RULES SOURCE -o PTX`.
    let script = "#!/bin/sh\necho 'Cuda compilation tools, release 12.4, V12.4.131'\n\
                  [ $# = 1 ] || { : >\"$5\"; cp \"$6\" \"$8\"; }\n";
    // Written by another process, since a child of another test could inherit it open and keep it from running.
    let (text, nvcc) = (write(folder, "script", script), folder.join("nvcc"));
    assert!(Command::new("install").arg(text).arg(&nvcc).status().unwrap().success());
    Build::new([write(folder, "k.cu", PTX)], [Target::Sm90])
        .compiler(nvcc)
        .out_dir(folder)
        .try_run()
        .unwrap();
    assert_eq!(std::fs::read(folder.join("kernels/k-sm_90.cubin")).unwrap()[20], 124, "e_version");
}

#[test]
fn two_files_cannot_share_a_name() {
    let error = Build::new(["a/k.ptx", "b/K.cu"], [Target::Sm90]).try_run().unwrap_err();
    assert_eq!(error.to_string(), "a/k.ptx and b/K.cu would both be the constant K; rename one");
}

#[test]
fn cuda_is_compiled_for_each_target() {
    if Command::new("nvcc").arg("--version").output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "nvcc is not on PATH");
        return std::io::Write::write_all(&mut std::io::stderr(), b"not checked: .cu files, without nvcc\n")
            .unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let source =
        "#ifdef __CUDA_ARCH__\n__global__ void k(int *out) { *out = __CUDA_ARCH__ + EXTRA; }\n#endif";
    let build = || Build::new([write(folder, "k.cu", source)], [Target::Sm75, Target::Sm89]).out_dir(folder);
    build().compiler("nvcc").compiler_arg("-DEXTRA=1").try_run().unwrap();
    let ptx = |name: &str| std::fs::read_to_string(folder.join("kernels").join(name)).unwrap();
    assert!(ptx("k.ptx").contains("751") && ptx("k-sm_89.ptx").contains("891"));
    let error = build().compiler("nvcc").try_run().unwrap_err().to_string();
    assert!(error.contains("k.cu(2)") && error.contains("EXTRA"), "{error}");
}

#[test]
fn an_error_keeps_its_diagnostics() {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "bad.ptx", &PTX.replace("ret;", "rett;"));
    let error =
        Build::new([&file], [Target::Sm75, Target::Sm90]).out_dir(folder.path()).try_run().unwrap_err();
    let [only] = error.diagnostics() else { panic!("{error}") };
    assert_eq!(only.location.as_ref().map(|place| (Path::new(&place.file), place.line)), Some((&*file, 5)));
}

#[test]
fn a_profile_is_applied() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let ptx = PTX
        .replace("idle() {", "idle(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p]; st.global.u32 [a], 1;");
    let mut options = warpas::Options::new(Target::Sm90);
    options.profile = Some(Default::default());
    let default = warpas::assemble(&ptx, &options).unwrap();
    let key = warpas::internal::identity(&default.functions[0]).unwrap().key;
    let text = format!("warpas profile 1\nkernel idle sm_90 {key}\nmove 0 +2\n");
    options.profile = Some(text.parse().unwrap());

    let build = Build::new([write(folder, "k.ptx", &ptx)], [Target::Sm90]).out_dir(folder);
    build.profile(write(folder, "profile.txt", &text)).try_run().unwrap();
    let cubin = std::fs::read(folder.join("kernels/k-sm_90.cubin")).unwrap();
    assert!(cubin != default.cubin && cubin == warpas::assemble(&ptx, &options).unwrap().cubin);
}
