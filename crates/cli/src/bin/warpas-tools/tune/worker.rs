//! The process that searches: it goes through the kernels, and saves the profile after each.

use std::cell::RefCell;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use harness::gpu::{Gpu, Instruments};
use warpas::Profile;
use warpas::internal::{Entry, entries, profile_of};

use super::bench::{Bench, Witness};
use super::kernel::{Candidate, Kernel, kernels_of};
use super::{Args, Progress, search};
use crate::compare::launch_files;
use crate::compare::worker::instruments;

pub const EXIT_ON_FAULT: i32 = 125;
/// The winner must be this much faster when it is timed afresh, and by twice the noise.
const LEAST_GAIN: f64 = 0.005;
const FINAL_ROUNDS: usize = 24;

struct Worker<'a> {
    args: &'a Args,
    gpu: &'a Gpu,
    instruments: Instruments<'a>,
    progress: RefCell<Progress>,
    progress_path: &'a Path,
}

pub fn run(args: &Args, progress_path: &Path) -> Result<ExitCode> {
    let (cases, mut saved) = (launch_files(&args.filter, &args.folder)?, read_profile(&args.output)?);
    let mut gpu = Gpu::open()?;
    gpu.patience = args.timeout;
    save(&args.output, &saved)?;
    let progress = Progress::read(progress_path)?;
    let (kernels, begun) = (kernels_of(cases, gpu.target()?, progress.begun == 0)?, progress.begun);
    let worker =
        Worker { args, gpu: &gpu, instruments: instruments(&gpu)?, progress: progress.into(), progress_path };
    for (index, kernel) in kernels.iter().enumerate().skip(begun) {
        worker.progress.borrow_mut().begun = index + 1;
        let known = saved.iter().position(|entry| kernel.is_subject_of(entry));
        let line = match known.filter(|&known| !args.again && kernel.still_fits(&saved[known])) {
            Some(_) => "is in the profile already".into(),
            None => match worker.tune(kernel) {
                Ok(entry) => {
                    let line = entry.remark.clone();
                    known.map(|known| saved.remove(known));
                    saved.push(entry);
                    saved
                        .sort_by(|first, second| (&first.kernel, first.sm).cmp(&(&second.kernel, second.sm)));
                    save(&args.output, &saved)?;
                    line
                }
                Err(_) if !gpu.is_usable() => return Ok((EXIT_ON_FAULT as u8).into()),
                Err(error) => format!("is left out: {error:#}"),
            },
        };
        warpas_cli::stdout().put(&format!(
            "[{}/{}] {} {line}\n",
            index + 1,
            kernels.len(),
            kernel.launches[0].name
        ))?;
        worker.progress.borrow().write(progress_path)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn read_profile(path: &Path) -> Result<Vec<Entry>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let profile = crate::files::read_text(path)?.parse::<Profile>();
    Ok(entries(&profile.with_context(|| format!("{} was left as it is", path.display()))?).into())
}

/// Whole or not at all, and through a link.
fn save(path: &Path, entries: &[Entry]) -> Result<()> {
    let write = || {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(profile_of(entries.into()).to_string().as_bytes())?;
        file.persist(&path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

impl Witness for Worker<'_> {
    fn running(&self, launch: &str, candidate: Option<&Candidate>) -> Result<()> {
        let mut progress = self.progress.borrow_mut();
        progress.running = Some((launch.into(), candidate.map(|candidate| candidate.profile.to_string())));
        progress.write(self.progress_path)
    }

    fn differs(&self, how: &str) -> Result<()> {
        self.progress.borrow_mut().fail(self.args, &format!("gives other results than the default ({how})"))
    }
}

impl Worker<'_> {
    fn on_launch<T>(
        &self,
        kernel: &Kernel,
        index: usize,
        work: impl FnOnce(&mut Bench) -> Result<T>,
    ) -> Result<T> {
        Bench::with(self.gpu, &self.instruments, self, (&kernel.launches[index], &kernel.default), work)
    }

    /// Searches on the launch that takes longest, and then times the winner on all.
    fn tune(&self, kernel: &Kernel) -> Result<Entry> {
        let mut longest = (0.0, 0);
        for index in (0..kernel.launches.len()).filter(|_| kernel.launches.len() > 1) {
            let time = self.on_launch(kernel, index, |bench| bench.time_default())?;
            longest = if time > longest.0 { (time, index) } else { longest };
        }
        let multiprocessors = self.gpu.multiprocessors()?;
        let (winner, tried, first) = self.on_launch(kernel, longest.1, |bench| {
            let (winner, tried) = search::run(kernel, bench, self.args.seconds, multiprocessors)?;
            let first =
                winner.as_ref().map(|winner| bench.against_default(winner, FINAL_ROUNDS)).transpose()?;
            Ok((winner, tried, first.flatten()))
        })?;
        let mut kept =
            winner.zip(first).filter(|(_, timing)| 1.0 - timing.ratio > LEAST_GAIN.max(2.0 * timing.noise));
        for index in (0..kernel.launches.len()).filter(|&index| index != longest.1) {
            let Some((winner, _)) = &kept else { break };
            let timing =
                self.on_launch(kernel, index, |bench| bench.against_default(winner, FINAL_ROUNDS))?;
            kept = kept.filter(|_| timing.is_some_and(|timing| timing.ratio <= 1.0 + timing.noise));
        }
        self.progress.borrow_mut().ratios.push(kept.as_ref().map_or(1.0, |(_, timing)| timing.ratio));
        let gpu = self.gpu.name()?;
        Ok(match kept {
            Some((winner, timing)) => kernel.entry(
                &winner,
                format!("takes {:.3} of {:.1} us on {gpu}, the best of {tried}", timing.ratio, timing.base),
            ),
            None => kernel.entry(&kernel.default, format!("keeps its default on {gpu}, the best of {tried}")),
        })
    }
}
