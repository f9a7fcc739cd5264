//! Sees through whatever is called `nvcc`, be it the program, a link or a wrapper script.
//!
//! The overlay cannot run a wrapper, which would start nvcc in the real toolkit. It runs the program behind
//! it, with the options that the wrapper adds.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{name, output_of};

#[derive(Serialize, Deserialize)]
pub struct Nvcc {
    pub program: PathBuf,
    /// What a wrapper puts on either side of its own arguments.
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl Nvcc {
    pub fn has_options(&self) -> bool {
        !(self.before.is_empty() && self.after.is_empty())
    }
}

pub struct Found {
    pub nvcc: Nvcc,
    /// The folder with nvcc's profile.
    pub bin: PathBuf,
    /// Where nvcc looks for its tools.
    pub search_path: Vec<PathBuf>,
}

/// Adds the usual remedies to a failure of nvcc.
pub fn with_help(error: anyhow::Error) -> anyhow::Error {
    anyhow!(
        "{error:#}\n  help: if nvcc needs another host compiler, export NVCC_PREPEND_FLAGS=-ccbin=COMPILER; \
         if you do not use nvcc, give --without-nvcc"
    )
}

const DRY_RUN: [&str; 5] = ["--dryrun", "-c", "-x", "cu", "/dev/null"];

pub fn inspect(entry: &Path) -> Result<Found> {
    let plan = output_of(Command::new(entry).args(DRY_RUN)).map_err(with_help)?;
    let variable = |name| steps(&plan).filter_map(|line| line.strip_prefix(name)).last();
    let here = variable("_HERE_=")
        .map(Path::new)
        .with_context(|| format!("{} is no nvcc: its --dryrun names no toolkit", entry.display()))?;
    let nvcc = match watch(entry) {
        Some(nvcc) => nvcc,
        None => Nvcc { program: here.join("nvcc").canonicalize()?, before: Vec::new(), after: Vec::new() },
    };
    if nvcc.program != entry.canonicalize()? {
        let mut direct = Command::new(&nvcc.program);
        direct.arg0(here.join("nvcc")).args(&nvcc.before).args(DRY_RUN).args(&nvcc.after);
        let direct_plan = output_of(&mut direct).map_err(with_help)?;
        let lost: Vec<_> = words(&plan).difference(&words(&direct_plan)).copied().collect();
        ensure!(
            lost.is_empty(),
            "the wrapper {} changes what nvcc does in a way that the overlay would lose ({}); export the \
             variables that it sets, and try again",
            entry.display(),
            lost.join(" ")
        );
    }
    // Run through a lone link, nvcc finds no profile.
    let bin = if here.join(name::PROFILE).is_file() { here } else { nvcc.program.parent().unwrap_or(here) };
    let search_path = env::split_paths(variable("PATH=").unwrap_or_default()).collect();
    Ok(Found { bin: bin.canonicalize()?, search_path, nvcc })
}

/// The lines of a dry run: variables, then commands.
fn steps(plan: &str) -> impl Iterator<Item = &str> {
    plan.lines().filter_map(|line| line.strip_prefix("#$ "))
}

/// The words of a dry run's commands, without the names of temporary files.
fn words(plan: &str) -> BTreeSet<&str> {
    let commands =
        steps(plan).filter(|line| line.split(' ').next().is_some_and(|first| !first.contains('=')));
    commands.flat_map(str::split_whitespace).filter(|word| !word.contains("tmpxft")).collect()
}

/// Has nvcc wait for options from a pipe, and meanwhile reads from `/proc` how it was started.
fn watch(entry: &Path) -> Option<Nvcc> {
    const WAIT: [&str; 2] = ["--options-file", "/dev/stdin"];
    /// More than a pipe holds, so that the write ends only once nvcc reads.
    const PADDING_BYTES: usize = (1 << 20) + 1;

    fn deepest(process: &str) -> Option<Nvcc> {
        let line = fs::read_to_string(format!("/proc/{process}/cmdline")).ok()?;
        let words: Vec<_> = line.split_terminator('\0').skip(1).map(str::to_owned).collect();
        let place = words.windows(WAIT.len()).position(|pair| pair == WAIT)?;
        let children = fs::read_to_string(format!("/proc/{process}/task/{process}/children")).ok()?;
        children.split_whitespace().find_map(deepest).or_else(|| {
            let (before, after) = (words[..place].to_vec(), words[place + WAIT.len()..].to_vec());
            Some(Nvcc { program: fs::read_link(format!("/proc/{process}/exe")).ok()?, before, after })
        })
    }

    let mut command = Command::new(entry);
    let mut child =
        command.args(WAIT).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
    let padded = child.stdin.as_mut().and_then(|pipe| pipe.write_all(&vec![b' '; PADDING_BYTES]).ok());
    let nvcc = padded.and_then(|()| deepest(&child.id().to_string()));
    child.wait().ok().and(nvcc)
}
