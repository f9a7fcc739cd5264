//! `warpas-tools self-test`: runs the built-in test kernels on the GPU, against known results.
//!
//! This process only counts and reports. The checks run in [workers], since a fault ends a process's use of the GPU.

mod checks;
mod report;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use harness::gpu::Gpu;
use harness::workers;
use sass::Target;

use self::checks::Check;
use self::report::{Outcome, Report};
use self::trial::Bench;

/// A kernel takes a millisecond, but the driver may need seconds to assemble one.
const PATIENCE: Duration = Duration::from_secs(60);

/// The exit code is 1 if a check fails.
#[derive(clap::Args)]
pub struct Args {
    /// Where to write the report
    #[arg(short, long, value_name = "FILE", default_value = "warpas-self-test.json")]
    output: PathBuf,
    /// Run only the checks whose name contains this; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// How many random programs to run
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    programs: u32,
    /// Shorten the stalls of the distance probes by this much, to see them fail
    #[arg(long, value_name = "CYCLES", default_value_t = 0)]
    cut: u8,
    #[arg(long, hide = true)]
    worker: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let gpu = Gpu::open()?;
    // It takes all that sm_90 does, and runs on the same chips.
    let target = Some(gpu.target()?).filter(|&target| target != Target::Sm90).unwrap_or(Target::Sm90a);
    let mut checks = checks::all(target, args.programs.into());
    checks.retain(|check| args.only.is_empty() || args.only.iter().any(|part| check.name().contains(part)));
    ensure!(!checks.is_empty(), "no check has such a name");
    if args.worker {
        return work(&Bench { gpu: &gpu, target, cut: args.cut }, &checks).map(|()| ExitCode::SUCCESS);
    }
    let mut report = Report::new(&gpu, target, args.cut)?;
    drop(gpu);
    // A file that cannot be written should be known before the work, not after it.
    report.save(&args.output)?;
    report.print_heading()?;
    let mut note = |number: usize, outcome: &Outcome| report.add(&checks[number], outcome, checks.len());
    workers::supervise(checks.len(), PATIENCE, Outcome::Failed, &mut note)?;
    report.conclude(&args.output)
}

fn work(bench: &Bench, checks: &[Check]) -> Result<()> {
    let left = Mutex::new(workers::assignment()?.into_iter());
    let next = || left.lock().ok()?.next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                for (number, check) in std::iter::from_fn(next).filter_map(|it| Some((it, checks.get(it)?))) {
                    match bench.prepare(check) {
                        Ok(Some(trial)) => workers::judge(bench.gpu, number, || bench.judge(&trial)),
                        Ok(None) => workers::finish(number, Outcome::OtherTarget),
                        Err(error) => workers::finish(number, Outcome::Failed(format!("{error:#}"))),
                    }
                }
            });
        }
    });
    Ok(())
}
