//! Reading the files that the tools are given.

use std::path::Path;

use anyhow::{Context, Result};
use cubin::Cubin;
use emulator::Launch;

pub fn read_cubin(path: &Path) -> Result<Cubin> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Cubin::read(&bytes).with_context(|| path.display().to_string())
}

/// In UTF-8, or in UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The name and the text.
pub fn read_ptx(launch: &Launch) -> Result<(String, String)> {
    let path = launch.ptx.as_ref().context("the launch file names no PTX")?;
    Ok((path.display().to_string(), read_text(path)?))
}

/// For the launch's kernel alone, as its program was built.
pub fn options_of(launch: &Launch, target: warpas::Target) -> warpas::Options {
    let mut options = warpas::Options::new(target);
    (options.max_registers, options.fmad) = (launch.max_registers, !launch.is_unfused);
    options.entries = vec![launch.entry.clone()];
    options
}
