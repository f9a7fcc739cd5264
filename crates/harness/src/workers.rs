//! Runs numbered checks on the GPU in a second process. A kernel's fault ruins the CUDA context of its process for
//! good, so the worker then ends, and another takes the checks that are left.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::gpu::Gpu;

/// A line of the worker's output, about the check of that number.
#[derive(Serialize, Deserialize)]
enum Report<Outcome> {
    Launching(usize),
    Finished(usize, Outcome),
}

/// Is told the number and the outcome of each check as it ends.
pub type Progress<'a, Outcome> = &'a mut dyn FnMut(usize, &Outcome) -> Result<()>;

/// Starts workers, with this process's arguments and `--worker`, until each of `count` checks has an outcome.
/// One that runs for longer than `patience`, or ends its worker, has `failed`.
pub fn supervise<Outcome: DeserializeOwned>(
    count: usize,
    patience: Duration,
    failed: fn(String) -> Outcome,
    progress: Progress<Outcome>,
) -> Result<Vec<Outcome>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).arg("--worker");
    collect(&mut command, count, patience, failed, progress)
}

fn collect<Outcome: DeserializeOwned>(
    command: &mut Command,
    count: usize,
    patience: Duration,
    failed: fn(String) -> Outcome,
    progress: Progress<Outcome>,
) -> Result<Vec<Outcome>> {
    let mut outcomes: Vec<Option<Outcome>> = (0..count).map(|_| None).collect();
    loop {
        let left: Vec<_> = (0..count).filter(|&number| outcomes[number].is_none()).collect();
        if left.is_empty() {
            return Ok(outcomes.into_iter().flatten().collect());
        }
        let mut worker = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        worker.stdin.take().context("no pipe")?.write_all(&serde_json::to_vec(&left)?)?;
        let lines = BufReader::new(worker.stdout.take().context("no pipe")?).split(b'\n');
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut running = None;
        loop {
            match receiver.recv_timeout(patience) {
                Ok(line) => match serde_json::from_slice(&line) {
                    Ok(Report::Launching(number)) => running = Some(number),
                    Ok(Report::Finished(number, outcome)) => {
                        running = running.filter(|&each| each != number);
                        progress(number, outcomes[number].insert(outcome))?;
                    }
                    // Kernels print to the same stream.
                    Err(_) => {}
                },
                Err(RecvTimeoutError::Timeout) if running.is_none() => {}
                Err(RecvTimeoutError::Timeout) => break worker.kill()?,
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let status = worker.wait()?;
        if let Some(number) = running {
            let outcome = failed(format!("hangs, or ends its process ({status})"));
            progress(number, outcomes[number].insert(outcome))?;
        }
        ensure!(left.iter().any(|&number| outcomes[number].is_some()), "the worker failed ({status})");
    }
}

/// The numbers of the checks that this worker is to run.
pub fn assignment() -> Result<Vec<usize>> {
    Ok(serde_json::from_reader(std::io::stdin().lock())?)
}

pub fn finish(number: usize, outcome: impl Serialize) {
    send(&Report::Finished(number, outcome));
}

/// A worker whose supervisor has gone ends.
fn send(report: &Report<impl Serialize>) {
    if writeln!(std::io::stdout(), "\n{}", serde_json::json!(report)).is_err() {
        std::process::exit(1);
    }
}

/// Keeps the other threads off the GPU, so that a fault is never laid to the wrong check.
pub fn alone<T>(work: impl FnOnce() -> T) -> T {
    static GPU: Mutex<()> = Mutex::new(());
    let _turn = GPU.lock().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// Reports the outcome of `launches`, and ends the process if they faulted.
pub fn judge<Outcome: Serialize>(gpu: &Gpu, number: usize, launches: impl FnOnce() -> Outcome) {
    alone(|| {
        send(&Report::<()>::Launching(number));
        finish(number, launches());
        if !gpu.is_usable() {
            std::process::exit(1);
        }
    });
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn outcomes(script: &str, count: usize) -> Result<Vec<String>> {
        collect(
            Command::new("sh").args(["-c", script]),
            count,
            Duration::from_secs(5),
            |why| why,
            &mut |_, _| Ok(()),
        )
    }

    #[test]
    fn a_check_that_ends_its_worker_hides_no_other() {
        let script = r#"for n in $(tr -c 0-9 ' '); do
            echo "{\"Launching\":$n}"; [ $n = 1 ] && exit 1; echo "{\"Finished\":[$n,\"right\"]}"; done"#;
        assert_eq!(
            outcomes(script, 3).unwrap(),
            ["right", "hangs, or ends its process (exit status: 1)", "right"]
        );
    }

    #[test]
    fn a_worker_that_does_nothing_is_an_error() {
        assert!(outcomes("cat >/dev/null", 1).is_err());
    }
}
