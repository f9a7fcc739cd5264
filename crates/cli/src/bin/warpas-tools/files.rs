//! Reading the files that the tools are given.

use std::path::Path;

use anyhow::{Context, Result};
use cubin::Cubin;

pub fn read_cubin(path: &Path) -> Result<Cubin> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Cubin::read(&bytes).with_context(|| path.display().to_string())
}
