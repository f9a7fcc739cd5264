//! The process that uses the GPU: it runs the cubins of one job after another.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use cubin::Cubin;
use emulator::Launch;
use harness::assembler::Assembler;
use harness::cases::options_for;
use harness::gpu::{CHECKED_RUNS, Contender, Expected, Gpu, Instruments, Stage};

use super::judge::{self, Judge, Results};
use super::protocol::{Code, Device, Finding, Job, Measurement, Reply, Run, Start, Verdict, target_named};
use super::timing::Rounds;

pub const SUBCOMMAND: &str = "compare-worker";

/// Further runs of ptxas's cubin, once a difference has to be explained.
const REPEATS: usize = 4;
/// With these ptxas rounds and schedules differently, which brings out races and uninitialised values.
const VARIATIONS: [&str; 3] = ["--fmad=false", "-O1", "-O0"];

pub fn run() -> Result<ExitCode> {
    if let Err(error) = serve() {
        send(&Reply::Failed { message: format!("{error:#}"), ends_worker: true })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn send(reply: &Reply) -> Result<()> {
    // The driver may have left a line unfinished.
    Ok(warpas_cli::stderr().put(&format!("\n{}\n", serde_json::to_string(reply)?))?)
}

pub fn instruments(gpu: &Gpu) -> Result<Instruments<'_>> {
    let options = warpas::Options::new(gpu.target()?.name().parse()?);
    Instruments::new(gpu, &warpas::assemble(Instruments::PTX, &options)?.cubin)
}

fn serve() -> Result<()> {
    let mut lines = std::io::stdin().lines();
    let Start { patience } = serde_json::from_str(&lines.next().context("no supervisor")??)?;
    let mut gpu = Gpu::open()?;
    gpu.patience = patience;
    let target = gpu.target()?.name();
    let instruments = instruments(&gpu)?;
    send(&Reply::Ready(Device { name: gpu.name()?, target: target.into() }))?;
    for line in lines {
        match measure(&gpu, &instruments, &serde_json::from_str(&line?)?) {
            Ok(measurement) => send(&Reply::Done(measurement))?,
            Err(error) if gpu.is_usable() => {
                send(&Reply::Failed { message: format!("{error:#}"), ends_worker: false })?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// A cubin on the stage.
struct Entrant<'a> {
    code: Code,
    contender: Contender<'a>,
}

struct Trial<'a> {
    job: &'a Job,
    launch: &'a Launch,
    stage: Stage<'a>,
    instruments: &'a Instruments<'a>,
}

fn measure(gpu: &Gpu, instruments: &Instruments, job: &Job) -> Result<Measurement> {
    let launch = Launch::read(&job.launch)?;
    let read = |path: &Path| {
        let cubin = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::Ok((Run { registers: registers(&cubin, &launch)?, microseconds: None }, cubin))
    };
    let theirs = job.reference.as_deref().map(read).transpose()?;
    let ours = job.candidates.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?;
    let trial = Trial { job, launch: &launch, stage: Stage::new(gpu, &launch)?, instruments };
    let reference = theirs.as_ref().map(|(_, cubin)| trial.enter(Code::Reference, cubin)).transpose()?;
    let candidates =
        ours.iter().enumerate().map(|(index, (_, cubin))| trial.enter(Code::Candidate(index), cubin));
    let candidates = candidates.collect::<Result<Vec<_>>>()?;

    let mut measurement = match reference.as_ref().filter(|_| launch.is_benchmark) {
        Some(reference) => trial.compare(reference, &candidates)?,
        None => trial.check(&candidates)?,
    };
    measurement.reference = theirs.map(|(run, _)| run).unwrap_or_default();
    for (finding, (run, _)) in measurement.candidates.iter_mut().zip(ours) {
        finding.run = run;
    }
    if let Some(reference) = &reference {
        let entrants: Vec<_> = [reference].into_iter().chain(&candidates).collect();
        let time = |index: usize| trial.time(entrants[index]);
        Rounds::take(entrants.len(), job.rounds, time)?.enter_in(&mut measurement);
    }
    Ok(measurement)
}

/// The kernel's register count. The driver would read past parameters that do not match the kernel's.
pub fn registers(cubin: &[u8], launch: &Launch) -> Result<Option<u32>> {
    // A ptxas may be newer than the reader.
    let Ok(cubin) = Cubin::read(cubin) else { return Ok(None) };
    let kernel =
        cubin.kernel(&launch.entry).with_context(|| format!("there is no kernel `{}`", launch.entry))?;
    let declared: Vec<_> = kernel.parameters.iter().map(|parameter| parameter.size as usize).collect();
    let given: Vec<_> = launch.parameters.iter().map(|parameter| parameter.bytes.len()).collect();
    ensure!(declared == given, "the kernel takes parameters of {declared:?} bytes, not {given:?}");
    Ok(Some(kernel.registers))
}

impl<'a> Trial<'a> {
    fn enter(&self, code: Code, cubin: &[u8]) -> Result<Entrant<'a>> {
        send(&Reply::Running(code))?;
        Ok(Entrant { code, contender: self.stage.load(cubin)? })
    }

    fn run(&self, entrant: &Entrant, results: &mut Results) -> Result<()> {
        send(&Reply::Running(entrant.code))?;
        self.stage.run(&entrant.contender, results)
    }

    fn time(&self, entrant: &Entrant) -> Result<f64> {
        send(&Reply::Running(entrant.code))?;
        self.stage.time(&entrant.contender, self.instruments)
    }

    /// The worst that `judge` finds in a few runs of each candidate. Results that are `expected` stay on the GPU.
    fn findings(
        &self,
        candidates: &[Entrant],
        expected: Option<&Expected>,
        mut judge: impl FnMut(&Results) -> Result<Finding>,
    ) -> Result<Vec<Finding>> {
        let mut got = Results::new();
        let mut finding_of = |candidate: &Entrant| {
            let mut worst = Finding::new(Verdict::Identical, "");
            for _ in 0..CHECKED_RUNS {
                self.time(candidate)?;
                let matches = |expected| self.stage.matches(&candidate.contender, expected, self.instruments);
                if expected.map_or(Ok(false), matches)? {
                    continue;
                }
                self.stage.read(&candidate.contender, &mut got)?;
                worst.worsen(judge(&got)?);
            }
            Ok(worst)
        };
        candidates.iter().map(&mut finding_of).collect()
    }

    /// Against the results in the launch file.
    fn check(&self, candidates: &[Entrant]) -> Result<Measurement> {
        let candidates = self.findings(candidates, None, |got| Ok(judge::against_file(self.launch, got)))?;
        Ok(Measurement { candidates, ..Measurement::default() })
    }

    /// Against the results of the reference.
    fn compare(&self, reference: &Entrant, candidates: &[Entrant]) -> Result<Measurement> {
        let mut want = Results::new();
        self.run(reference, &mut want)?;
        let writes_nothing = self.launch.buffers.iter().map(|buffer| &buffer.initial).eq(&want);
        let (mut judge, mut is_studied) = (Judge::new(self.launch, &want), false);
        let expected = self.stage.keep(&reference.contender)?;
        let candidates = self.findings(candidates, Some(&expected), |got| {
            let finding = judge.judge(got);
            if finding.verdict.agrees() || std::mem::replace(&mut is_studied, true) {
                return Ok(finding);
            }
            self.study(reference, &mut judge)?;
            Ok(judge.judge(got))
        })?;
        Ok(Measurement { candidates, writes_nothing, ..Measurement::default() })
    }

    /// Shows the judge how far ptxas differs from itself.
    fn study(&self, reference: &Entrant, judge: &mut Judge) -> Result<()> {
        let mut other = Results::new();
        for _ in 0..REPEATS {
            self.run(reference, &mut other)?;
            judge.observe(&other, "from run to run");
        }
        let (Some(ptxas), Some(ptx)) = (&self.job.ptxas, &self.launch.ptx) else { return Ok(()) };
        for variation in VARIATIONS {
            send(&Reply::Running(Code::Variation))?;
            let options = [options_for(self.launch), vec![variation.into()]].concat();
            let target = target_named(&self.job.target)?;
            if let Ok(cubin) = Assembler(ptxas.clone()).assemble_file(ptx, target, &options)? {
                self.run(&self.enter(Code::Variation, &cubin)?, &mut other)?;
                judge.observe(&other, &format!("under {variation}"));
            }
        }
        Ok(())
    }
}
