//! Links objects and runs their kernel `k`.

use std::path::Path;

use cubin::Cubin;
use emulator::launch::{Buffer, Parameter};
use emulator::{Launch, Settings};

use crate::support::*;

pub const HEADER_9: &str = ".version 9.0\n.target sm_80\n.address_size 64\n";

/// The words of a buffer that started as 0, 1, 2 and so on.
pub fn run(cubin: &Cubin, threads: u32) -> Vec<u32> {
    let launch = Launch {
        entry: "k".into(),
        grid: [1; 3],
        block: [threads, 1, 1],
        shared_bytes: 64,
        parameters: vec![Parameter::pointer_to(0)],
        buffers: vec![Buffer { initial: (0..256).flat_map(u32::to_le_bytes).collect(), ..Buffer::default() }],
        ..Launch::default()
    };
    let outcome =
        emulator::run(cubin, &launch, &Settings::default()).unwrap_or_else(|fault| panic!("{fault}"));
    outcome.buffers[0].as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

pub fn link(folder: &Folder, nvlink: &Path, target: &str, objects: &str) -> Cubin {
    folder.run(nvlink, &format!("-arch={target} {objects} -o linked.cubin")).exits(0);
    folder.cubin("linked.cubin")
}

/// The two modules linked, with the first, the second or both from warpas. Empty without NVIDIA's tools.
pub fn linked_each_way(target: &str, modules: [&str; 2]) -> Vec<Cubin> {
    let (Some(ptxas), Some(nvlink)) = (nvidia("ptxas"), nvidia("nvlink")) else { return Vec::new() };
    let folder = Folder::new();
    for (index, ptx) in modules.into_iter().enumerate() {
        folder.write("in.ptx", format!("{HEADER_9}{ptx}"));
        folder
            .assemble(&format!("-arch={target} -c --verify-each in.ptx -o our{index}.cubin"))
            .said_nothing();
        folder.run(&ptxas, &format!("-arch={target} -c in.ptx -o their{index}.cubin")).exits(0);
    }
    let ways = ["our0.cubin their1.cubin", "their0.cubin our1.cubin", "our0.cubin our1.cubin"];
    ways.map(|objects| link(&folder, &nvlink, target, objects)).into()
}
