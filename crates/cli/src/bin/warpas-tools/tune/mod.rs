//! `warpas-tools tune`: searches for the fastest code of each recorded kernel, and writes a profile.
//!
//! A kernel that faults or hangs takes its process with it. So a worker does the search, and notes in a file what
//! it is about to run; this process reports that if the worker dies, and starts another.

mod bench;
mod changes;
mod kernel;
mod search;
mod worker;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use harness::cases::Filter;
use serde::{Deserialize, Serialize};

use crate::compare::parse_seconds;

/// Each kernel is saved when it is done, so an interrupted run goes on where it stopped. The exit code is 1 if
/// a candidate gave other results, faulted or hung.
#[derive(clap::Args)]
pub struct Args {
    /// Searched for launch files, with its subfolders
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The profile to make, or to add to
    #[arg(short, long, value_name = "PROFILE")]
    output: PathBuf,
    #[command(flatten)]
    filter: Filter,
    /// How long to search for each kernel
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = parse_seconds)]
    seconds: Duration,
    /// Also search for the kernels that the profile already has
    #[arg(long)]
    again: bool,
    /// A kernel that runs for longer counts as hanging
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    timeout: Duration,
    /// The worker's file of `Progress`
    #[arg(long, hide = true)]
    progress: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The kernels that have been begun.
    begun: usize,
    /// The launch that is running, and the profile of the candidate unless it is the default.
    running: Option<(String, Option<String>)>,
    /// The time over the default's, for each kernel that was searched.
    ratios: Vec<f64>,
    faults: usize,
}

impl Progress {
    fn read(path: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(path)?)?)
    }

    fn write(&self, path: &Path) -> Result<()> {
        std::fs::write(path, serde_json::to_vec(self)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Reports that what is running has failed.
    fn fail(&mut self, args: &Args, what: &str) -> Result<()> {
        let text = match self.running.take().context("the worker failed outside any kernel")? {
            (launch, None) => format!("{launch}: left out, since its default code {what}\n"),
            (launch, Some(profile)) => {
                self.faults += 1;
                let mut path = OsString::from(&args.output);
                path.push(format!(".fault-{}", self.faults));
                std::fs::write(&path, profile).with_context(|| format!("cannot write {}", path.display()))?;
                format!(
                    "FAULT in {launch}: a candidate {what}.\n  \
                     Unless the kernel has a race, this is a fault in warpas; please report it with the launch.\n  \
                     To see it again, compare that launch with --flag=--profile={}\n",
                    path.display()
                )
            }
        };
        Ok(warpas_cli::stderr().put(&text)?)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(path) = &args.progress {
        return worker::run(&args, path);
    }
    let file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
    let mut progress = Progress::default();
    loop {
        progress.write(file.path())?;
        let mut worker = Command::new(std::env::current_exe()?);
        worker.args(["tune", "--progress"]).arg(file.path()).args(std::env::args_os().skip(2));
        let status = worker.status().context("cannot start the worker")?;
        progress = Progress::read(file.path())?;
        match status.code() {
            Some(0) => break,
            Some(harness::gpu::EXIT_ON_HANG) => progress.fail(&args, "hangs")?,
            Some(worker::EXIT_ON_FAULT) => progress.fail(&args, "faults")?,
            Some(code) => return Ok((code as u8).into()),
            None => bail!("the worker ended ({status}); run the same command to go on"),
        }
    }
    let (count, gained) =
        (progress.ratios.len(), progress.ratios.iter().filter(|&&ratio| ratio < 1.0).count());
    let mean = harness::statistics::geometric_mean(progress.ratios.iter().copied());
    let mean =
        if count > 0 { format!(", with a geometric mean of {mean:.3} over all") } else { String::new() };
    warpas_cli::stdout().put(&format!(
        "{}: {gained} of the {count} kernels searched are faster{mean}\n",
        args.output.display()
    ))?;
    Ok(if progress.faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
