//! `xtask compile-time`: CPU time and peak memory beside ptxas, over a folder of PTX.

pub mod scaling;
mod usage;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::assembler::{Assembler, Assemblers};
use crate::cases::Selection;
use crate::index::{Defaults, Job};
use usage::Usage;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    assemblers: Assemblers,
    #[command(flatten)]
    defaults: Defaults,
    /// Take the least of this many runs
    #[arg(long, default_value_t = 1)]
    runs: u32,
    /// Files measured at the same time
    #[arg(long, default_value_t = 1)]
    jobs: usize,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let files = arguments.defaults.jobs(&arguments.selection)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(arguments.jobs).build()?;
    let measure = |job: &Job| -> Result<[Usage; 2]> {
        let usage = |assembler| usage_of(&assembler, &job.options(), &job.file.path, arguments.runs);
        Ok([usage(arguments.assemblers.ours())?, usage(arguments.assemblers.theirs())?])
    };
    let results: Vec<_> = pool.install(|| files.par_iter().map(measure).collect());

    println!("  time   ours ms  ptxas ms   memory  ours MB ptxas MB");
    let (mut totals, mut worst, mut failed) = ([0.0; 2], [0.0f64; 2], 0);
    for (Job { file, .. }, result) in files.iter().zip(results) {
        let Ok([ours, theirs]) = result.inspect_err(|error| println!("FAIL {}: {error:#}", file.name)) else {
            failed += 1;
            continue;
        };
        let (time, memory) = (ours.seconds / theirs.seconds, ours.megabytes / theirs.megabytes);
        let (our_ms, their_ms) = (ours.seconds * 1e3, theirs.seconds * 1e3);
        println!(
            "{time:6.3} {our_ms:9.1} {their_ms:9.1} {memory:8.2} {:8.1} {:8.1}  {}",
            ours.megabytes, theirs.megabytes, file.name
        );
        totals = [totals[0] + ours.seconds, totals[1] + theirs.seconds];
        worst = [worst[0].max(time), worst[1].max(memory)];
    }
    let ([ours, theirs], [time, memory]) = (totals, worst);
    println!(
        "{} files: {ours:.2} s against {theirs:.2} s, ratio {:.3}; worst time {time:.3}, worst memory {memory:.2}",
        files.len() - failed,
        ours / theirs
    );
    ensure!(failed == 0, "{failed} files were not assembled");
    Ok(())
}

fn usage_of(assembler: &Assembler, options: &[String], ptx: &Path, runs: u32) -> Result<Usage> {
    let folder = tempfile::tempdir()?;
    let output: PathBuf = folder.path().join("output.cubin");
    usage::least_of(runs, Command::new(assembler.path()).args(options).arg(ptx).arg("-o").arg(output))
}
