//! The variables that send XLA to a ptxas, and keep the frameworks' caches apart from those of NVIDIA's code.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::cache::user_caches;
use super::journal::Journal;
use crate::programs::{XLA_STARTS_PTXAS, output_of};

/// XLA ends the process at a flag that it does not know.
const KNOWN_JAX: &str = "0.11.";
/// It imports nothing from the current folder.
const ASK_FOR_JAX: &str = "import sys; sys.path = [each for each in sys.path if each]\n\
                           import importlib.metadata as m; print(m.version('jaxlib'))";

/// `tag` names the build of warpas. Triton's and Inductor's keys already have the version of their ptxas.
pub fn prepare(command: &mut Command, tag: &str, journal: &Journal) -> Result<()> {
    let caches = [
        ("CUPY_CACHE_DIR", env::home_dir().map(|home| home.join(".cupy/kernel_cache"))),
        ("PYTORCH_KERNEL_CACHE_PATH", user_caches().map(|caches| caches.join("torch/kernels"))),
        ("JAX_COMPILATION_CACHE_DIR", None),
    ];
    for (variable, usual) in caches {
        let folder = value_of(variable).map(PathBuf::from).or(usual);
        command.envs(folder.map(|folder| (variable, folder.join(tag))));
    }
    command.env("CCACHE_NAMESPACE", followed_by("CCACHE_NAMESPACE", tag));
    match jax_version(command) {
        Some(version) if version.starts_with(KNOWN_JAX) => {
            command.env("XLA_FLAGS", followed_by("XLA_FLAGS", &format!(" {XLA_STARTS_PTXAS}")));
        }
        Some(version) => {
            let remark = format!("warpas does not know JAX {version}, which is left to assemble for itself");
            ensure!(!journal.is_strict, "{remark}; --strict does not allow that");
            journal.remark(remark);
        }
        None => {}
    }
    Ok(())
}

fn value_of(variable: &str) -> Option<OsString> {
    env::var_os(variable).filter(|value| !value.is_empty())
}

fn followed_by(variable: &str, text: &str) -> OsString {
    let mut value = value_of(variable).unwrap_or_default();
    value.push(text);
    value
}

/// That of the command, if it is a Python, or else of the Python on `PATH`.
fn jax_version(command: &Command) -> Option<String> {
    let program = Path::new(command.get_program());
    let is_python = program.file_name()?.as_encoded_bytes().starts_with(b"python");
    let mut python = Command::new(if is_python { program } else { "python3".as_ref() });
    let text = output_of(python.args(["-c", ASK_FOR_JAX])).ok()?;
    Some(text.lines().next()?.into())
}
