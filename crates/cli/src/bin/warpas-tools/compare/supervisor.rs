//! Hands launches to a worker, lays each failure to the code that was running, and starts another worker.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use harness::cases::Case;
use harness::gpu::EXIT_ON_HANG;
use serde::Serialize;

use super::assemble::{Assembled, Cubins};
use super::protocol::{Code, Device, Finding, Job, Measurement, Reply, Start, Verdict};
use super::report::Row;
use super::worker;

pub struct Supervisor {
    pub gpu: Device,
    worker: Option<Worker>,
    rounds: usize,
    patience: Duration,
}

/// It replies on standard error, since kernels print to standard output.
struct Worker {
    process: Child,
    replies: BufReader<ChildStderr>,
    /// The last line that was no reply, such as that of a failed `assert`.
    remark: String,
}

/// What went wrong, and in which code if in any.
struct Failure(Option<Code>, Finding);

impl Supervisor {
    pub fn start(rounds: usize, patience: Duration) -> Result<Self> {
        let (worker, gpu) = Worker::start(patience)?;
        Ok(Self { gpu, worker: Some(worker), rounds, patience })
    }

    pub fn compare(&mut self, case: &Case, assembled: Assembled) -> Result<Row> {
        let Assembled { outline, target, ptxas, cubins: Cubins { reference, variants } } = assembled;
        let mut candidates: Vec<PathBuf> = variants.iter().flatten().cloned().collect();
        candidates.sort();
        candidates.dedup();
        let (mut no_reference, reference) = (reference.clone().err(), reference.ok());
        let (launch, target) = (case.path.clone(), target.name().into());
        let mut job = Job { launch, reference, candidates, ptxas, target, rounds: self.rounds };
        let (mut findings, mut measured) = (BTreeMap::new(), Measurement::default());
        while !job.candidates.is_empty() {
            let outcome = match no_reference.as_ref().filter(|_| outline.is_benchmark) {
                Some(why) => Err(Failure(None, Finding::new(Verdict::Skipped, why))),
                None => self.attempt(&job)?,
            };
            match outcome {
                Ok(measurement) => {
                    measured = measurement;
                    findings.extend(job.candidates.drain(..).zip(measured.candidates.drain(..)));
                }
                Err(Failure(Some(Code::Candidate(index)), finding)) => {
                    findings.insert(job.candidates.remove(index), finding);
                }
                Err(Failure(Some(Code::Variation), _)) => job.ptxas = None,
                Err(Failure(Some(Code::Reference), finding)) => {
                    no_reference =
                        Some(format!("ptxas's code {}: {}", finding.verdict.name(), finding.detail));
                    job.reference = None;
                }
                Err(Failure(None, finding)) => {
                    findings.extend(job.candidates.drain(..).map(|cubin| (cubin, finding.clone())));
                }
            }
        }
        let finding_of = |variant: Result<PathBuf, Finding>| match variant {
            Ok(cubin) => findings.get(&cubin).cloned().context("the worker left out a cubin"),
            Err(finding) => Ok(finding),
        };
        Ok(Row {
            name: case.name.clone(),
            entry: outline.entry,
            writes_nothing: measured.writes_nothing,
            ptxas: measured.reference,
            no_reference,
            results: variants.into_iter().map(finding_of).collect::<Result<_>>()?,
        })
    }

    fn attempt(&mut self, job: &Job) -> Result<Result<Measurement, Failure>> {
        let mut worker =
            self.worker.take().map_or_else(|| Worker::start(self.patience).map(|it| it.0), Ok)?;
        worker.remark.clear();
        let mut running = None;
        if let Err(error) = worker.send(job) {
            return Ok(Err(Failure(None, Finding::new(Verdict::Invalid, format!("{error:#}")))));
        }
        let (verdict, detail) = loop {
            match worker.reply()? {
                Some(Reply::Running(code)) => running = Some(code),
                Some(Reply::Done(measurement)) => {
                    self.worker = Some(worker);
                    return Ok(Ok(measurement));
                }
                Some(Reply::Failed { message, ends_worker }) => {
                    let detail = worker.with_remark(message);
                    self.worker = (!ends_worker).then_some(worker);
                    break (Verdict::Faults, detail);
                }
                Some(Reply::Ready(_)) | None => match worker.process.wait()? {
                    status if status.code() == Some(EXIT_ON_HANG) => {
                        break (Verdict::Hangs, format!("it still runs after {:?}", self.patience));
                    }
                    status => {
                        break (Verdict::Faults, worker.with_remark(format!("the process ended ({status})")));
                    }
                },
            }
        };
        Ok(Err(Failure(running, Finding::new(running.map_or(Verdict::Invalid, |_| verdict), detail))))
    }
}

impl Worker {
    fn start(patience: Duration) -> Result<(Self, Device)> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(worker::SUBCOMMAND).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn().context("cannot start the worker")?;
        let replies = BufReader::new(process.stderr.take().context("the worker has no pipe")?);
        let mut worker = Self { process, replies, remark: String::new() };
        worker.send(&Start { patience })?;
        match worker.reply()? {
            Some(Reply::Ready(device)) => Ok((worker, device)),
            Some(Reply::Failed { message, .. }) => bail!(message),
            _ => bail!(worker.with_remark("the worker could not open the GPU".into())),
        }
    }

    fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let pipe = self.process.stdin.as_mut().context("the worker has no pipe")?;
        pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes()).context("the worker has ended")
    }

    /// `None` once the worker has ended.
    fn reply(&mut self) -> Result<Option<Reply>> {
        for line in (&mut self.replies).split(b'\n') {
            let line = line?;
            match serde_json::from_slice(&line) {
                Ok(reply) => return Ok(Some(reply)),
                Err(_) if line.is_empty() => {}
                Err(_) => self.remark = String::from_utf8_lossy(&line).into(),
            }
        }
        Ok(None)
    }

    fn with_remark(&self, message: String) -> String {
        if self.remark.is_empty() { message } else { format!("{message}; {}", self.remark) }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
