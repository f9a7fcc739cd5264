//! An assembler, run as a program.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sass::Target;

/// Every cubin from warpas holds these words.
pub const SIGNATURE: &[u8] = b"assembled by warpas";

pub fn is_from_warpas(cubin: &[u8]) -> bool {
    cubin.windows(SIGNATURE.len()).any(|bytes| bytes == SIGNATURE)
}

pub struct Assembler(pub PathBuf);

/// What an assembler printed when it refused its input.
pub struct Refusal(pub String);

impl Assembler {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The outer error is a failure to run the program at all.
    pub fn assemble(&self, ptx: &str, target: Target, flags: &[String]) -> Result<Result<Vec<u8>, Refusal>> {
        let folder = tempfile::tempdir()?;
        let input = folder.path().join("input.ptx");
        std::fs::write(&input, ptx)?;
        self.assemble_file(&input, target, flags)
    }

    pub fn assemble_file(
        &self,
        ptx: &Path,
        target: Target,
        flags: &[String],
    ) -> Result<Result<Vec<u8>, Refusal>> {
        let folder = tempfile::tempdir()?;
        // A relative path could start with a hyphen.
        let (input, output) = (std::path::absolute(ptx)?, folder.path().join("output.cubin"));
        let mut command = Command::new(&self.0);
        command.arg(format!("-arch={target}")).args(flags).arg(&input).arg("-o").arg(&output);
        let finished = command.output().with_context(|| format!("cannot run {}", self.path().display()))?;
        if !finished.status.success() {
            return Ok(Err(Refusal(String::from_utf8_lossy(&finished.stderr).into_owned())));
        }
        Ok(Ok(std::fs::read(&output)?))
    }
}

impl Refusal {
    /// The newest `.version` that the assembler takes, if the input's was newer.
    pub fn newest_version(&self) -> Option<&str> {
        self.0.split_once("current version is '")?.1.split('\'').next()
    }

    pub fn lacks_registers(&self) -> bool {
        ["Register allocation failed", "Insufficient registers"].iter().any(|words| self.0.contains(words))
    }

    /// The first lines of what was printed, from the first error on.
    pub fn summary(&self) -> String {
        let is_chatter = |line: &&str| {
            line.is_empty() || line.trim() == "|" || line.contains("ptxas info") || line.contains("warning :")
        };
        let first = self.0.lines().position(|line| line.contains("error   :") || line.contains("fatal   :"));
        let lines = self.0.lines().skip(first.unwrap_or(0)).filter(|line| !is_chatter(line)).take(2);
        lines.map(|line| line.chars().take(240).collect::<String>()).collect::<Vec<_>>().join(" | ")
    }

    /// The line number and the message of each error that has a place.
    pub fn errors(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0.lines().filter_map(|text| {
            let (line, rest) = text.split_once(", line ")?.1.split_once(';')?;
            let (severity, message) = rest.split_once(':')?;
            matches!(severity.trim(), "error" | "fatal").then_some((line.parse().ok()?, message.trim()))
        })
    }
}
