//! The test compile that shows an overlay to work.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use warpas_cli::LOG_VARIABLE;

use super::folder::Folder;
use super::nvcc::with_help;
use super::{name, output_of};

const CUDA: &str = "__global__ void proof(int *out) { *out = 1; }\n";
const PTX: &str = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry proof() { ret; }\n";

/// Fails unless warpas assembles a kernel for the overlay's nvcc and the toolkit links it; with no nvcc,
/// unless the overlay's ptxas is warpas.
pub fn compile(overlay: &Folder, has_nvcc: bool) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let log = scratch.path().join("log");
    let run = |program: &str, line: &str| {
        let mut command = Command::new(overlay.in_bin(program));
        output_of(command.args(line.split(' ')).current_dir(&scratch).env(LOG_VARIABLE, &log))
    };
    if has_nvcc {
        fs::write(scratch.path().join("proof.cu"), CUDA)?;
        run(name::NVCC, "-arch=sm_90 -rdc=true -c proof.cu -o proof.o").map_err(with_help)?;
    } else {
        fs::write(scratch.path().join("proof.ptx"), PTX)?;
        run(name::PTXAS, "-arch=sm_90 proof.ptx")?;
    }
    let is_ours =
        fs::read_to_string(&log).is_ok_and(|log| log.lines().any(|line| line.starts_with("assembled")));
    ensure!(is_ours, "a test compile succeeded, but another ptxas assembled it");
    if has_nvcc {
        run(name::NVCC, "-arch=sm_90 -dlink --cudadevrt=none proof.o -o linked.o")?;
    }
    Ok(())
}
