//! Finds the toolkit under an overlay, and keeps a record of it there.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use warpas::CudaRelease;

use super::nvcc::{self, Nvcc};
use super::output_of;

/// Marks a folder as ours to rebuild, and holds its [`Toolkit`].
pub const MARKER: &str = ".warpas-overlay";
/// Version 1 is the path of the toolkit as plain text.
const MARKER_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Toolkit {
    pub version: u32,
    pub root: PathBuf,
    /// pip's packages of CUDA 12 have none.
    pub nvcc: Option<Nvcc>,
    pub ptxas: Option<PathBuf>,
}

/// What one of the toolkit's programs says of its release.
pub struct Identity<'a> {
    pub program: &'a Path,
    /// The line of `--version` that names it.
    pub line: String,
    pub release: CudaRelease,
}

impl Toolkit {
    pub fn find(given: Option<&Path>, wants_nvcc: bool) -> Result<Self> {
        let nvcc = match given {
            Some(root) => root.join("bin/nvcc"),
            None => search("nvcc", env::split_paths(&env::var_os("PATH").unwrap_or_default()))
                .next()
                .context("there is no nvcc on PATH; name a toolkit with --toolkit")?,
        };
        let nvcc = std::path::absolute(nvcc)?;
        let root = match given {
            Some(root) => root.to_owned(),
            None => nvcc.canonicalize()?.ancestors().nth(2).context("nvcc is in no toolkit")?.to_owned(),
        };
        // An overlay stands for the toolkit that it was made from, and for a wrapper that added options.
        let mut toolkit = match Self::under(&root)? {
            Some(recorded) if recorded.nvcc.as_ref().is_some_and(Nvcc::has_options) => recorded,
            Some(Self { root, .. }) => Self::of(&root.join("bin/nvcc"), &root, wants_nvcc)?,
            None => Self::of(&nvcc, &root, wants_nvcc)?,
        };
        toolkit.nvcc.take_if(|_| !wants_nvcc);
        Ok(toolkit)
    }

    /// The toolkit that `nvcc` uses, or else the one at `root`.
    fn of(nvcc: &Path, root: &Path, wants_nvcc: bool) -> Result<Self> {
        if !(wants_nvcc && nvcc.is_file()) {
            return Self::at(root, None, Vec::new());
        }
        let found = nvcc::inspect(nvcc)?;
        let root = found.bin.parent().unwrap_or(root);
        // A wrapper may go by CUDA_HOME, which names the overlay once that is in use.
        match Self::under(root)? {
            Some(recorded) if recorded.nvcc.is_some() => Ok(recorded),
            _ => Self::at(root, Some(found.nvcc), found.search_path),
        }
    }

    /// Debian has ptxas apart from nvcc, on the path that nvcc searches.
    fn at(root: &Path, nvcc: Option<Nvcc>, search_path: Vec<PathBuf>) -> Result<Self> {
        ensure!(root.join("bin").is_dir(), "{} is not a CUDA toolkit: it has no bin folder", root.display());
        let root = root.canonicalize()?;
        let is_theirs = |ptxas: &PathBuf| !ptxas.with_file_name("..").join(MARKER).exists();
        let ptxas = search("ptxas", [root.join("bin")].into_iter().chain(search_path)).find(is_theirs);
        Ok(Self { version: MARKER_VERSION, nvcc, ptxas: ptxas.map(std::path::absolute).transpose()?, root })
    }

    /// The record in `folder`, if that is an overlay.
    pub fn under(folder: &Path) -> Result<Option<Self>> {
        let marker = folder.join(MARKER);
        if !marker.is_file() {
            return Ok(None);
        }
        let read = || {
            let text = fs::read_to_string(&marker)?;
            if text.starts_with('/') {
                return Ok(Self { version: 1, root: text.into(), nvcc: None, ptxas: None });
            }
            let toolkit: Self = serde_json::from_str(&text)?;
            ensure!(toolkit.version == MARKER_VERSION, "a later release of warpas wrote it");
            Ok(toolkit)
        };
        read().map(Some).with_context(|| format!("cannot read {}", marker.display()))
    }

    pub fn identify(&self) -> Result<Identity<'_>> {
        let program = self.ptxas.as_ref().or(self.nvcc.as_ref().map(|nvcc| &nvcc.program));
        let program = program
            .with_context(|| format!("{} is not a CUDA toolkit: it has no ptxas", self.root.display()))?;
        let text = output_of(Command::new(program).arg("--version"))?;
        let release = CudaRelease::from_version_text(&text)
            .with_context(|| format!("warpas cannot stand in for {}", program.display()))?;
        let line = text.lines().find(|line| line.contains(" release ")).unwrap_or(text.trim());
        Ok(Identity { program, line: line.into(), release })
    }
}

fn search(name: &str, folders: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    folders.map(move |folder| folder.join(name)).filter(|path| path.is_file())
}
