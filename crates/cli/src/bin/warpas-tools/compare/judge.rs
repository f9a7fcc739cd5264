//! Decides whether the results of a run are right.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use emulator::Launch;
use emulator::launch::{Buffer, Comparison};
use harness::cases::ptx_of;
use harness::noise::{Float, Noise, floats_in};

use super::protocol::{Finding, Verdict};

/// The buffers after a run.
pub type Results = Vec<Vec<u8>>;

/// Holds results against those of ptxas's first run.
pub struct Judge<'a> {
    launch: &'a Launch,
    want: &'a Results,
    floats: OnceCell<Vec<Float>>,
    /// By buffer, once one has differed.
    noise: BTreeMap<usize, Noise<'a>>,
    /// When ptxas first differed from itself in a buffer.
    causes: BTreeMap<usize, String>,
}

pub fn against_file(launch: &Launch, got: &Results) -> Finding {
    let mut worst = Finding::new(Verdict::Identical, "");
    for (index, (buffer, got)) in launch.buffers.iter().zip(got).enumerate() {
        let finding = by_rule(buffer, got, buffer.expected.as_ref().unwrap_or(&buffer.initial));
        worst.worsen(placed(finding, index, buffer));
    }
    worst
}

fn by_rule(buffer: &Buffer, got: &[u8], want: &[u8]) -> Finding {
    if buffer.comparison == Comparison::Scratch || got == want {
        return Finding::new(Verdict::Identical, "");
    }
    match buffer.compare(got, want) {
        Ok(()) => Finding::new(Verdict::Close, "within its tolerance"),
        Err(difference) => Finding::new(Verdict::Differs, difference),
    }
}

fn placed(finding: Finding, index: usize, buffer: &Buffer) -> Finding {
    let name = buffer.variable.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    Finding::new(finding.verdict, format!("buffer {index}{name}: {}", finding.detail))
}

impl<'a> Judge<'a> {
    pub fn new(launch: &'a Launch, want: &'a Results) -> Self {
        Self { launch, want, floats: OnceCell::new(), noise: BTreeMap::new(), causes: BTreeMap::new() }
    }

    /// Takes in other results of ptxas's.
    pub fn observe(&mut self, other: &Results, cause: &str) {
        for (index, (other, want)) in other.iter().zip(self.want).enumerate() {
            if other != want {
                self.noise(index).observe(other);
                self.causes.entry(index).or_insert_with(|| cause.into());
            }
        }
    }

    pub fn judge(&mut self, got: &Results) -> Finding {
        let mut worst = Finding::new(Verdict::Identical, "");
        for (index, (buffer, got)) in self.launch.buffers.iter().zip(got).enumerate() {
            worst.worsen(placed(self.judge_buffer(index, got), index, buffer));
        }
        worst
    }

    /// A buffer with a rule of its own is held to it.
    fn judge_buffer(&mut self, index: usize, got: &[u8]) -> Finding {
        let (buffer, want) = (&self.launch.buffers[index], &self.want[index]);
        let cause = self.causes.get(&index).cloned();
        if buffer.comparison == Comparison::Auto && got != want {
            let noise = self.noise(index);
            if let Some((float, error)) = noise.rounding(got) {
                return Finding::new(Verdict::Close, format!("within {error:.0e} as {}", float.name));
            } else if let Some(cause) = cause.as_ref().filter(|_| noise.explains(got)) {
                return Finding::new(Verdict::Unstable, format!("ptxas differs from itself as much {cause}"));
            }
        }
        let mut finding = by_rule(buffer, got, want);
        if let Some(cause) = cause.filter(|_| finding.verdict == Verdict::Differs) {
            finding.detail += &format!("; ptxas also differs from itself {cause}");
        }
        finding
    }

    fn noise(&mut self, index: usize) -> &mut Noise<'a> {
        let floats = self.floats.get_or_init(|| floats_in(&ptx_of(self.launch).unwrap_or_default()));
        let new = || Noise::new(&self.launch.buffers[index].initial, &self.want[index], floats);
        self.noise.entry(index).or_insert_with(new)
    }
}
