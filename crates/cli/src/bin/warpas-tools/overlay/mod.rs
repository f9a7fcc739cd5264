//! `warpas-tools overlay`: a CUDA toolkit made of links, in which `bin/ptxas` is ours.
//!
//! nvcc runs the ptxas that its own profile leads to, whatever `PATH` says, so this is the way to redirect it.

mod folder;
mod nvcc;
mod proof;
mod scripts;
mod toolkit;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use warpas::CudaRelease;

use self::folder::Folder;
use self::toolkit::Toolkit;
use crate::programs::{output_of, profile_path, warpas_beside};

/// Proves the overlay with a test compile, then prints shell commands that point nvcc, clang, Triton and XLA
/// at it: eval "$(warpas-tools overlay DIR)"
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder, or an earlier overlay to bring up to date
    directory: PathBuf,
    /// The toolkit to link to [default: that of the nvcc on PATH]
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// Hand the architectures that warpas lacks to the toolkit's ptxas, with a notice each time
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pass_through: bool,
    /// Leave nvcc out, as on a machine that has no C++ compiler for it
    #[arg(long)]
    without_nvcc: bool,
    /// Apply what `tune` found [default: $WARPAS_PROFILE]
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

/// The files of `bin` that the overlay writes.
mod name {
    pub const PTXAS: &str = "ptxas";
    /// A copy, under a name that does not hide a later `warpas` on `PATH`.
    pub const WARPAS: &str = "ptxas.warpas";
    pub const PTXAS_FOR_TRITON: &str = "ptxas.triton";
    pub const NVCC: &str = "nvcc";
    pub const PROFILE: &str = "nvcc.profile";
    /// A link. nvcc finds its profile by the path that it is run under.
    pub const THEIR_NVCC: &str = "nvcc.toolkit";
    /// An empty file with the modification time of the toolkit's ptxas.
    pub const STAMP: &str = "ptxas.stamp";
    /// A copy of the profile that `tune` made.
    pub const TUNING: &str = "ptxas.tuning";
    pub const ALL: [&str; 8] = [PTXAS, WARPAS, PTXAS_FOR_TRITON, NVCC, PROFILE, THEIR_NVCC, STAMP, TUNING];
}

pub fn run(args: Args) -> Result<ExitCode> {
    // `eval` of no text succeeds, and the build after it would use NVIDIA's ptxas.
    let variables = make(&args).inspect_err(|_| drop(warpas_cli::stdout().put("false\n")))?;
    warpas_cli::stdout().put(&variables)?;
    Ok(ExitCode::SUCCESS)
}

fn make(args: &Args) -> Result<String> {
    let warpas = warpas_beside()?;
    let toolkit = Toolkit::find(args.toolkit.as_deref(), !args.without_nvcc)?;
    let identity = toolkit.identify()?;
    let release = identity.release;
    let missing = "the toolkit has no ptxas to pass other architectures to; give --pass-through=false";
    let theirs = args.pass_through.then(|| toolkit.ptxas.as_deref().context(missing)).transpose()?;
    let tuning = profile_path(args.profile.as_deref())?;
    let option = tuning.iter().map(|path| format!("--profile={path}"));
    let version = output_of(Command::new(&warpas).args(option).arg("--version"))?;
    let build = version.lines().next().unwrap_or_default();

    let folder = Folder::link(&args.directory, &toolkit)?;
    folder.write(name::WARPAS, &fs::read(&warpas)?)?;
    folder.write(name::STAMP, &[])?;
    let stamp = folder.in_bin(name::STAMP);
    fs::File::open(&stamp)?.set_modified(identity.program.metadata()?.modified()?)?;
    folder.write_or_remove(name::TUNING, tuning.as_ref().map(fs::read).transpose()?)?;
    let tuning = tuning
        .map(|path| scripts::tuning(&path, &folder.in_bin(name::TUNING)))
        .transpose()?
        .unwrap_or_default();
    let guard = scripts::guard(&identity, &stamp)? + &tuning;
    let ptxas = |release| scripts::ptxas(build, &guard, &folder.in_bin(name::WARPAS), release, theirs);
    folder.write(name::PTXAS, ptxas(release)?.as_bytes())?;
    let for_triton = release_for_triton(release);
    folder.write_or_remove(name::PTXAS_FOR_TRITON, for_triton.map(ptxas).transpose()?)?;
    let nvcc = toolkit.nvcc.as_ref();
    let script =
        nvcc.map(|nvcc| scripts::nvcc(build, &tuning, &folder.in_bin(name::THEIR_NVCC), release, nvcc));
    folder.write_or_remove(name::NVCC, script.transpose()?)?;
    folder.write_or_remove(name::PROFILE, nvcc.map(|_| scripts::profile(&toolkit.root)).transpose()?)?;

    proof::compile(&folder, nvcc.is_some())
        .with_context(|| format!("{} does not work as an overlay", folder.root.display()))?;
    let limit = if nvcc.is_some() { "" } else { " and no nvcc" };
    note(&format!(
        "{} is {}, with warpas as its ptxas {release}{limit}",
        folder.root.display(),
        toolkit.root.display()
    ))?;
    let triton = if for_triton.is_some() { name::PTXAS_FOR_TRITON } else { name::PTXAS };
    scripts::variables(&folder.root, nvcc.is_some(), triton)
}

/// Triton shifts the strides of tensor maps for every ptxas of ISA 8.5 or older, though those of 8.5 take
/// bytes. It gets the last release that does what it expects.
fn release_for_triton(release: CudaRelease) -> Option<CudaRelease> {
    "12.4".parse().ok().filter(|_| release.ptx_isa() == (8, 5))
}

fn note(text: &str) -> Result<()> {
    Ok(warpas_cli::stderr().put(&format!("{text}\n"))?)
}
