//! The programs that the tools run.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Left to itself, XLA assembles in its own process with NVIDIA's libraries.
#[cfg(unix)]
pub const XLA_STARTS_PTXAS: &str =
    "--xla_gpu_enable_libnvptxcompiler=false --xla_gpu_enable_libnvjitlink=false";

pub fn warpas_beside() -> Result<PathBuf> {
    let warpas = std::env::current_exe()?.with_file_name(format!("warpas{}", std::env::consts::EXE_SUFFIX));
    ensure!(warpas.is_file(), "{} is missing; it is installed together with warpas-tools", warpas.display());
    Ok(warpas)
}

/// What a program printed on both streams, if it succeeded.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{program} failed ({}):\n{}", output.status, text.trim_end());
    Ok(text)
}

/// The profile that an option or the variable names, by its full path, since builds change directory.
#[cfg(unix)]
pub fn profile_path(given: Option<&std::path::Path>) -> Result<Option<String>> {
    let named =
        std::env::var_os(warpas_cli::PROFILE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
    let Some(path) = given.or(named.as_deref()) else { return Ok(None) };
    let path = std::path::absolute(path)?;
    Ok(Some(path.to_str().with_context(|| format!("the path {} is not Unicode", path.display()))?.into()))
}
