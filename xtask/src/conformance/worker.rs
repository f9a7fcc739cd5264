//! Runs the GPU's forms in a second process. A kernel's fault ruins the CUDA context of its process for good,
//! so the worker then ends, and another takes the forms that are left.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::gpu::Gpu;

/// A kernel takes a millisecond.
const HANG: Duration = Duration::from_secs(5);

/// A line of the worker's output, about the form of that number.
#[derive(Serialize, Deserialize)]
enum Report {
    Launching(usize),
    Finished(usize, Outcome),
}

/// Starts workers, with this process's arguments, until each of `count` forms has an outcome.
pub(super) fn supervise(count: usize) -> Result<Vec<Outcome>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).arg("--worker");
    collect(&mut command, count)
}

fn collect(command: &mut Command, count: usize) -> Result<Vec<Outcome>> {
    let mut outcomes: Vec<Option<Outcome>> = (0..count).map(|_| None).collect();
    loop {
        let left: Vec<_> = (0..count).filter(|&number| outcomes[number].is_none()).collect();
        if left.is_empty() {
            return Ok(outcomes.into_iter().flatten().collect());
        }
        let mut worker = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        worker.stdin.take().context("no pipe")?.write_all(&serde_json::to_vec(&left)?)?;
        let lines = BufReader::new(worker.stdout.take().context("no pipe")?).lines();
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut running = None;
        loop {
            match receiver.recv_timeout(HANG) {
                Ok(line) => match serde_json::from_str(&line) {
                    Ok(Report::Launching(number)) => running = Some(number),
                    Ok(Report::Finished(number, outcome)) => {
                        running = running.filter(|&each| each != number);
                        outcomes[number] = Some(outcome);
                    }
                    Err(_) => eprintln!("{line}"),
                },
                Err(RecvTimeoutError::Timeout) if running.is_none() => {}
                Err(RecvTimeoutError::Timeout) => break worker.kill()?,
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let status = worker.wait()?;
        if let Some(number) = running {
            outcomes[number] = Some(Outcome::Failed(format!("hangs, or ends its process ({status})")));
        }
        ensure!(left.iter().any(|&number| outcomes[number].is_some()), "the worker failed ({status})");
    }
}

/// The numbers of the forms that this worker is to run.
pub(super) fn assignment() -> Result<Vec<usize>> {
    Ok(serde_json::from_reader(std::io::stdin().lock())?)
}

pub(super) fn finish(number: usize, outcome: Outcome) {
    send(&Report::Finished(number, outcome));
}

fn send(report: &Report) {
    println!("{}", serde_json::json!(report));
}

/// Keeps the other threads off the GPU, so that a fault is never laid to the wrong form.
pub(super) fn alone<T>(work: impl FnOnce() -> T) -> T {
    static GPU: Mutex<()> = Mutex::new(());
    let _turn = GPU.lock().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// Reports the outcome of `launches`, and ends the process if they faulted.
pub(super) fn judge(gpu: &Gpu, number: usize, launches: impl FnOnce() -> Outcome) {
    alone(|| {
        send(&Report::Launching(number));
        finish(number, launches());
        if !gpu.is_usable() {
            std::process::exit(1);
        }
    });
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_form_that_ends_its_worker_hides_no_other() {
        let script = r#"for n in $(tr -c 0-9 ' '); do
            echo "{\"Launching\":$n}"; [ $n = 1 ] && exit 1; echo "{\"Finished\":[$n,\"Identical\"]}"; done"#;
        let outcomes = collect(Command::new("sh").args(["-c", script]), 3).unwrap();
        assert!(matches!(outcomes[..], [Outcome::Identical, Outcome::Failed(_), Outcome::Identical]));
    }

    #[test]
    fn a_worker_that_does_nothing_is_an_error() {
        assert!(collect(Command::new("sh").args(["-c", "cat >/dev/null"]), 1).is_err());
    }
}
