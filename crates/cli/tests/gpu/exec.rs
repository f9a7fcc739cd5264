//! `exec`, over the driver, NVRTC and ptxas.

use std::path::PathBuf;

use harness::assembler::is_from_warpas;

use crate::support::{Folder, HEADER, Outcome, TOOLS, WARPAS, kernel, nvidia};
use crate::{SCALED, folder_with_program};

const TEMPLATE: &str = "template <int N> __global__ void k(int *out) { out[threadIdx.x] = N * threadIdx.x; }";

impl Folder {
    fn exec_with(&self, line: &str, stdin: &str) -> Outcome {
        let variables = [("LD_LIBRARY_PATH", "driver"), ("XDG_CACHE_HOME", "caches"), ("HOME", "home")]
            .map(|(name, folder)| format!("{name}={}", self.path(folder).display()));
        let words =
            variables.iter().map(String::as_str).chain([TOOLS, "exec"]).chain(line.split_whitespace());
        self.run_with("env", &Vec::from_iter(words), stdin.as_bytes())
    }

    fn exec(&self, line: &str) -> Outcome {
        self.exec_with(line, "")
    }

    fn cached(&self) -> Vec<PathBuf> {
        let entries = self.path("caches/warpas/cubins-1").read_dir().into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}

#[test]
fn ptx_that_the_driver_is_given_is_assembled_once() {
    let folder = folder_with_program();
    let first = folder.exec("-- ./program linked kernels.ptx").exits(0).prints(SCALED);
    assert_eq!(first.stderr, "warpas-tools: warpas assembled 1 of 1 module\n  1 in place of the driver\n");
    folder
        .exec("--strict -- ./program opened kernels.ptx")
        .exits(0)
        .prints(SCALED)
        .says("1 of these came from the cache");

    let [entry] = &folder.cached()[..] else { panic!("{:?}", folder.cached()) };
    let whole = std::fs::read(entry).unwrap();
    std::fs::write(entry, &whole[..whole.len() / 2]).unwrap();
    assert_eq!(folder.exec("-- ./program linked kernels.ptx").exits(0).prints(SCALED).stderr, first.stderr);
    assert_eq!(std::fs::read(entry).unwrap(), whole);
}

#[test]
fn the_cache_is_bounded_and_shared() {
    let folder = folder_with_program();
    for number in 0..6 {
        folder.write(&format!("{number}.ptx"), format!("{}// {number}\n", include_str!("kernels.ptx")));
    }
    folder.script("all", "for n in 0 1 2 3 4 5 0 1; do ./program linked $n.ptx & done; wait");
    let outcome = folder.exec("-- ./all").exits(0).says("assembled 8 of 8 modules");
    assert_eq!((outcome.text().matches(SCALED).count(), folder.cached().len()), (8, 6));

    let size = folder.cached()[0].metadata().unwrap().len();
    folder.exec(&format!("--cache-size {} -- ./program linked kernels.ptx", 3 * size)).exits(0);
    assert_eq!(folder.cached().len(), 2);
    folder.exec("-- ./program linked kernels.ptx").says("from the cache");
    assert!(!folder.exec("--cache-size 0 -- ./program linked kernels.ptx").exits(0).stderr.contains("cache"));
}

#[test]
fn a_fat_binary_is_assembled_only_if_it_lacks_a_cubin() {
    let (folder, Some(nvcc)) = (folder_with_program(), nvidia("nvcc")) else { return };
    folder.run(&nvcc, "-fatbin -arch=sm_75 -Xfatbin=-compress-all kernels.ptx -o older.fatbin").exits(0);
    folder.exec("-- ./program runtime older.fatbin").exits(0).prints(SCALED).says("1 in place of the driver");
    folder
        .exec("-- ./program rdc older.fatbin")
        .exits(0)
        .prints(SCALED)
        .says("1 left to the driver: it is relocatable");
    folder.exec("--strict -- ./program rdc older.fatbin").exits(3).says("1 kept from the driver");

    folder.run(&nvcc, "-fatbin -arch=sm_90 kernels.ptx -o ready.fatbin").exits(0);
    folder
        .exec("--strict -- ./program runtime ready.fatbin")
        .exits(0)
        .prints(SCALED)
        .says("no module reached");
    folder.run(&nvcc, "-cubin -arch=sm_90 kernels.ptx -o theirs.cubin").exits(0);
    folder.exec("-- ./program linked theirs.cubin").exits(0).says("1 cubin that warpas did not make");
}

#[test]
fn any_ptxas_that_starts_becomes_warpas() {
    let (folder, Some(ptxas), Some(nvcc)) = (Folder::new(), nvidia("ptxas"), nvidia("nvcc")) else { return };
    let (ptxas, nvcc) = (ptxas.display(), nvcc.display());
    folder.write("k.cu", format!("{TEMPLATE} template __global__ void k<3>(int *);"));
    folder
        .exec(&format!("--strict -- {nvcc} -cubin -arch=sm_89 -Xptxas -v k.cu"))
        .exits(0)
        .says("registers")
        .says("1 in place of ptxas");
    assert!(is_from_warpas(&folder.read("k.cubin")));
    let version =
        |options| folder.exec(&format!("{options} -- {ptxas} --version")).exits(0).prints("warpas").text();
    assert_ne!(version(""), version("--strict"));

    folder
        .exec(&format!("-- {ptxas} -arch sm_100 k.ptx"))
        .exits(0)
        .says("1 left to ptxas: warpas has no target sm_100");
    assert!(!is_from_warpas(&folder.read("elf.o")));
    folder.run(WARPAS, "-arch=sm_90 -ewp k.ptx").exits(255);
    let outcome = folder.exec(&format!("-- {ptxas} -arch=sm_90 -ewp k.ptx -o theirs.o")).exits(0);
    assert!(!outcome.says("left to ptxas: warpas refuses it: Option").stderr.contains("fatal"));
    assert!(!is_from_warpas(&folder.read("theirs.o")));

    // Also if the program takes the failure in its stride.
    folder.script("lenient", &format!("{ptxas} -arch=sm_90 -ewp k.ptx -o none.o; exit 0"));
    folder.exec("--strict -- ./lenient").exits(1).says("--strict keeps a module from ptxas");
    assert!(!folder.path("none.o").exists());
    folder
        .exec_with(&format!("-- {ptxas} -arch=sm_90 /dev/stdin"), &(HEADER.to_owned() + &kernel("k")))
        .exits(0);
    folder.exec_with(&format!("-- {ptxas} -arch=sm_90 /dev/stdin"), "oops").exits(255);
}

#[test]
fn sccache_is_bypassed_for_cuda() {
    let (folder, Some(_), Some(nvcc)) = (Folder::new(), nvidia("sccache"), nvidia("nvcc")) else { return };
    folder.write("k.cu", format!("{TEMPLATE} template __global__ void k<3>(int *);"));
    folder
        .exec(&format!("-- sccache {} -c -arch=sm_90 k.cu", nvcc.display()))
        .exits(0)
        .says("1 in place of ptxas");
    folder.exec("-- sccache --version").exits(0).prints("sccache");
}

#[test]
fn nvrtc_gives_the_cubin_of_warpas() {
    let (folder, Some(nvcc)) = (Folder::new(), nvidia("nvcc")) else { return };
    let library = nvcc.with_file_name("../lib/libnvrtc.so.13").display().to_string();
    let libraries = library.trim_end_matches("/libnvrtc.so.13");
    folder.write("compiler.c", include_str!("compiler.c"));
    let flags = format!(
        "-std=gnu11 compiler.c -o compiler {library} -ldl -Wl,--disable-new-dtags,-rpath,{libraries}"
    );
    folder.run("cc", &flags).exits(0);
    for way in ["linked", "opened"] {
        let compile = |exec: &str, options: &str, source: &str| {
            folder.exec_with(&format!("{exec} -- ./compiler {way} {library} {options}"), source)
        };
        compile("--strict", "-arch sm_89 --maxrregcount=24 -lineinfo", TEMPLATE)
            .exits(0)
            .prints("_Z1kILi3EEvPi")
            .says("1 in place of NVRTC");
        let cubin = folder.cubin("out.cubin");
        assert!(is_from_warpas(&folder.read("out.cubin")) && !cubin.debug_sections.is_empty());
        assert_eq!((cubin.target.name(), cubin.functions[0].register_limit), ("sm_89", Some(24)));

        for (options, reason) in [
            ("-arch=sm_100", "warpas has no target sm_100"),
            ("-arch=sm_90 -rdc=true", "it is relocatable"),
            ("-arch=sm_90 -Xptxas=-preserve-relocs", "warpas refuses it"),
        ] {
            compile("", options, TEMPLATE)
                .exits(0)
                .prints("_Z1kILi3EEvPi")
                .says(&format!("1 left to NVRTC: {reason}"));
            let theirs = folder.read("out.cubin");
            assert!(theirs.starts_with(b"\x7fELF") && !is_from_warpas(&theirs));
            compile("--strict", options, TEMPLATE).exits(2).says("--strict keeps a module from NVRTC");
        }
        compile("--strict", "-arch=compute_90", TEMPLATE).exits(0).says("no module reached");
        compile("", "-arch=sm_90", "oops").exits(2).prints("k.cu(1): error").says("no module reached");
    }
}

#[test]
fn frameworks_get_caches_of_their_own_and_known_flags() {
    let folder = Folder::new();
    let variables = folder
        .exec("-- env")
        .exits(0)
        .prints("/home/.cupy/kernel_cache/warpas-")
        .prints("/caches/torch/kernels/warpas-");
    assert_ne!(variables.text(), folder.exec("--strict -- env").exits(0).prints("-strict\n").text());

    let python =
        |version| folder.script("python9", &format!("[ $1 = -c ] && echo {version} || echo $XLA_FLAGS"));
    python("0.11.2");
    folder.exec("-- ./python9 x.py").exits(0).prints("libnvjitlink=false");
    python("0.99.0");
    assert_eq!(folder.exec("-- ./python9 x.py").exits(0).says("does not know JAX 0.99.0").text(), "\n");
    folder.exec("--strict -- ./python9 x.py").fails("--strict does not allow");
}
