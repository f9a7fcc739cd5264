//! The figures of one variant over all launches.

use std::collections::BTreeMap;
use std::fmt;

use harness::statistics::{extremes, geometric_mean, median};
use serde::Serialize;

use super::protocol::{Finding, Run, Verdict};

/// Below this the launch itself is much of the time.
const SHORTEST_MICROSECONDS: f64 = 10.0;
const LARGEST_SPREAD: f64 = 0.03;
/// The tail is the launches above each of these ratios.
const THRESHOLDS: [f64; 3] = [1.05, 1.10, 1.25];
const SLOWEST_NAMED: usize = 10;

/// Whether a time enters the mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Counts(f64),
    Short,
    Unsteady,
    /// Not timed, or the results are wrong.
    None,
}

impl Timing {
    pub fn of(finding: &Finding, reference: Run) -> Self {
        let Some(ratio) = finding.ratio.filter(|_| finding.verdict.agrees()) else { return Self::None };
        let is_short = |run: Run| run.microseconds < Some(SHORTEST_MICROSECONDS);
        if is_short(reference) && is_short(finding.run) {
            Self::Short
        } else if finding.spread.is_some_and(|spread| spread <= LARGEST_SPREAD) {
            Self::Counts(ratio)
        } else {
            Self::Unsteady
        }
    }

    /// Why it is left out.
    pub fn note(self) -> Option<String> {
        match self {
            Self::Short => Some(format!("under {SHORTEST_MICROSECONDS} us")),
            Self::Unsteady => Some(format!("not repeating within {}%", LARGEST_SPREAD * 100.0)),
            Self::Counts(_) | Self::None => None,
        }
    }
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub label: String,
    pub verdicts: BTreeMap<Verdict, usize>,
    /// The launches whose time counts, and those left out.
    counted: usize,
    short: usize,
    unsteady: usize,
    geometric_mean: Option<f64>,
    median: Option<f64>,
    best: Option<f64>,
    worst: Option<f64>,
    above: BTreeMap<String, usize>,
    #[serde(skip)]
    failures: Vec<(Verdict, String)>,
    /// The slowest first.
    #[serde(skip)]
    pub ratios: Vec<(f64, String)>,
}

impl Summary {
    pub fn new<'a>(label: &str, launches: impl Iterator<Item = (&'a str, &'a Finding, Run)>) -> Self {
        let mut summary = Self { label: label.into(), ..Self::default() };
        for (name, finding, reference) in launches {
            *summary.verdicts.entry(finding.verdict).or_default() += 1;
            if finding.verdict.is_failure() {
                summary.failures.push((finding.verdict, name.into()));
            }
            match Timing::of(finding, reference) {
                Timing::Counts(ratio) => summary.ratios.push((ratio, name.into())),
                Timing::Short => summary.short += 1,
                Timing::Unsteady => summary.unsteady += 1,
                Timing::None => {}
            }
        }
        summary.ratios.sort_by(|first, second| second.0.total_cmp(&first.0));
        let ratios: Vec<f64> = summary.ratios.iter().map(|&(ratio, _)| ratio).collect();
        let count_above =
            |limit| (format!("{limit:.2}"), ratios.iter().filter(|&&ratio| ratio > limit).count());
        let if_any = |figure| (!ratios.is_empty()).then_some(figure);
        let [best, worst] = extremes(&ratios).map(if_any);
        Self {
            counted: ratios.len(),
            geometric_mean: if_any(geometric_mean(ratios.iter().copied())),
            median: median(ratios.iter().copied()),
            best,
            worst,
            above: THRESHOLDS.map(count_above).into(),
            ..summary
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let verdicts = self.verdicts.iter().map(|(verdict, count)| format!("{count} {}", verdict.name()));
        writeln!(out, "{}: {}", self.label, verdicts.collect::<Vec<_>>().join(", "))?;
        for (verdict, name) in &self.failures {
            writeln!(out, "  {}: {name}", verdict.name())?;
        }
        if let [Some(mean), Some(median), Some(best), Some(worst)] =
            [self.geometric_mean, self.median, self.best, self.worst]
        {
            let figures =
                format!("geometric mean {mean:.3}, median {median:.3}, best {best:.3}, worst {worst:.3}");
            writeln!(out, "  time over ptxas's in {} of them: {figures}", self.counted)?;
            let tail = self.above.iter().map(|(limit, count)| format!("{count} above {limit}"));
            writeln!(out, "  {}", tail.collect::<Vec<_>>().join(", "))?;
        }
        for (ratio, name) in
            self.ratios.iter().take(SLOWEST_NAMED).filter(|(ratio, _)| *ratio > THRESHOLDS[0])
        {
            writeln!(out, "  {ratio:7.3} {name}")?;
        }
        for (count, timing) in [(self.short, Timing::Short), (self.unsteady, Timing::Unsteady)] {
            if let Some(note) = timing.note().filter(|_| count > 0) {
                writeln!(out, "  left out of the times: {count} {note}")?;
            }
        }
        Ok(())
    }
}
