//! What the self-test prints, and the file that it writes.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use harness::gpu::Gpu;
use sass::Target;
use serde::{Deserialize, Serialize};

use super::checks::Check;

const FORMAT_VERSION: u32 = 1;
/// The file has all.
const FAILURES_SHOWN: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    OtherTarget,
    /// It differs from the known results in this way, and so does the code that the driver makes.
    LikeDriver(String),
    Failed(String),
}

#[derive(Default, Serialize)]
struct Counts {
    passed: usize,
    like_driver: usize,
    failed: usize,
    other_target: usize,
}

/// It holds nothing about the machine but the card and its driver.
#[derive(Serialize)]
pub struct Report {
    version: u32,
    warpas: &'static str,
    gpu: String,
    driver: String,
    target: &'static str,
    cut: u8,
    /// Absent until all checks have run.
    seconds: Option<f64>,
    suites: BTreeMap<&'static str, Counts>,
    /// By check, all that did not simply pass.
    findings: BTreeMap<String, Outcome>,
    #[serde(skip)]
    started: Instant,
    #[serde(skip)]
    done: usize,
}

impl Report {
    pub fn new(gpu: &Gpu, target: Target, cut: u8) -> Result<Self> {
        let (major, minor) = gpu.driver_release()?;
        Ok(Self {
            version: FORMAT_VERSION,
            warpas: env!("CARGO_PKG_VERSION"),
            gpu: gpu.name()?,
            driver: format!("{major}.{minor}"),
            target: target.name(),
            cut,
            seconds: None,
            suites: BTreeMap::new(),
            findings: BTreeMap::new(),
            started: Instant::now(),
            done: 0,
        })
    }

    pub fn print_heading(&self) -> Result<()> {
        let Self { warpas, gpu, target, driver, .. } = self;
        writeln!(
            warpas_cli::stdout(),
            "warpas {warpas} for {target}, on {gpu} with a driver for CUDA {driver}"
        )?;
        Ok(warpas_cli::stdout().flush()?)
    }

    pub fn add(&mut self, check: &Check, outcome: &Outcome, total: usize) -> Result<()> {
        let counts = self.suites.entry(check.suite()).or_default();
        *match outcome {
            Outcome::Passed => &mut counts.passed,
            Outcome::OtherTarget => &mut counts.other_target,
            Outcome::LikeDriver(_) => &mut counts.like_driver,
            Outcome::Failed(_) => &mut counts.failed,
        } += 1;
        if matches!(outcome, Outcome::LikeDriver(_) | Outcome::Failed(_)) {
            self.findings.insert(check.name(), outcome.clone());
        }
        self.done += 1;
        if std::io::stderr().is_terminal() {
            let line =
                if self.done < total { format!("{} of {total} checks", self.done) } else { String::new() };
            write!(std::io::stderr(), "\r\x1b[K{line}")?;
        }
        Ok(())
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        std::fs::write(path, serde_json::to_string_pretty(self)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn conclude(mut self, path: &Path) -> Result<ExitCode> {
        let seconds = *self.seconds.insert(self.started.elapsed().as_secs_f64().round());
        self.save(path)?;
        let mut out = warpas_cli::stdout();
        let failures = self.findings.iter().filter_map(|(name, outcome)| match outcome {
            Outcome::Failed(why) => Some((name, why)),
            _ => None,
        });
        for (name, why) in failures.clone().take(FAILURES_SHOWN) {
            writeln!(out, "FAILED {name}\n    {why}")?;
        }
        for (suite, Counts { passed, like_driver, failed, .. }) in &self.suites {
            let like = (*like_driver > 0)
                .then(|| format!(", {like_driver} differ from Hopper as the driver's code does"));
            writeln!(out, "{suite:<10} {passed:>5} passed, {failed} failed{}", like.unwrap_or_default())?;
        }
        let others: usize = self.suites.values().map(|counts| counts.other_target).sum();
        ensure!(others < self.done, "none of these checks is for {}", self.target);
        let (verdict, code) = if failures.count() == 0 { ("passed", 0) } else { ("FAILED", 1) };
        writeln!(out, "{verdict} in {seconds} s; the report is in {}", path.display())?;
        Ok(code.into())
    }
}
