//! What the supervisor and its worker tell each other, as lines of JSON.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use sass::Target;
use serde::{Deserialize, Serialize};

/// One launch, with the cubins to run.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub launch: PathBuf,
    pub reference: Option<PathBuf>,
    pub candidates: Vec<PathBuf>,
    /// The ptxas that may make other code for the launch, to see what that changes.
    pub ptxas: Option<PathBuf>,
    pub target: String,
    pub rounds: usize,
}

/// The first line to a worker.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub patience: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Ready(Device),
    /// Whatever goes wrong from now on is laid to this code.
    Running(Code),
    Failed {
        message: String,
        ends_worker: bool,
    },
    Done(Measurement),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub target: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Code {
    Reference,
    /// ptxas's under other options.
    Variation,
    Candidate(usize),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Measurement {
    pub reference: Run,
    pub candidates: Vec<Finding>,
    /// Whether the reference left every buffer as it was, so that agreement shows little.
    pub writes_nothing: bool,
}

/// What is known of any cubin.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Run {
    pub registers: Option<u32>,
    pub microseconds: Option<f64>,
}

/// How one variant of warpas did on one launch.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub detail: String,
    #[serde(flatten)]
    pub run: Run,
    /// Its time over the reference's.
    pub ratio: Option<f64>,
    /// By what fraction its time or the reference's differs between the two halves of the rounds.
    pub spread: Option<f64>,
}

/// The best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Identical,
    Close,
    /// ptxas differs from itself as much.
    Unstable,
    /// There is nothing to compare with, or the launch needs another GPU.
    Skipped,
    /// The launch file is at fault.
    Invalid,
    Refused,
    Differs,
    Faults,
    Hangs,
}

impl Verdict {
    pub fn agrees(self) -> bool {
        self <= Self::Unstable
    }

    pub fn is_failure(self) -> bool {
        self >= Self::Refused
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Finding {
    pub fn new(verdict: Verdict, detail: impl Into<String>) -> Self {
        Self { verdict, detail: detail.into(), run: Run::default(), ratio: None, spread: None }
    }

    /// Keeps the first of two that are equally bad.
    pub fn worsen(&mut self, other: Self) {
        if other.verdict > self.verdict {
            *self = other;
        }
    }
}

impl Device {
    pub fn target(&self) -> Result<Target> {
        target_named(&self.target)
    }
}

pub fn target_named(name: &str) -> Result<Target> {
    Target::from_name(name).with_context(|| format!("`{name}` is not a target"))
}
