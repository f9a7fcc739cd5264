//! Runs candidates for one launch: it checks their results against the default's, and times them.

use anyhow::Result;
use emulator::Launch;
use harness::cases::Case;
use harness::gpu::{Contender, Expected, Gpu, Instruments, Stage};
use harness::statistics::median;

use super::kernel::Candidate;
use crate::compare::judge::{Judge, Results};
use crate::compare::protocol::Verdict;
use crate::compare::worker::registers;

/// Further runs of the default, to see whether its own results vary.
const REPEATS: usize = 4;

/// Is told what is about to run, and what went wrong with it.
pub trait Witness {
    fn running(&self, launch: &str, candidate: Option<&Candidate>) -> Result<()>;
    fn differs(&self, how: &str) -> Result<()>;
}

pub struct Bench<'a> {
    pub launch: &'a Launch,
    name: &'a str,
    stage: &'a Stage<'a>,
    instruments: &'a Instruments<'a>,
    witness: &'a dyn Witness,
    pub default: &'a Contender<'a>,
    expected: Expected,
    /// For results that are not the same bytes.
    judge: Judge<'a>,
    varies: bool,
    results: Results,
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub ratio: f64,
    /// The microseconds that it is a ratio to.
    pub base: f64,
    /// How far the ratio differs between the two halves of the rounds.
    pub noise: f64,
}

impl<'a> Bench<'a> {
    pub fn with<T>(
        gpu: &Gpu,
        instruments: &Instruments,
        witness: &dyn Witness,
        (case, default): (&Case, &Candidate),
        work: impl FnOnce(&mut Bench) -> Result<T>,
    ) -> Result<T> {
        let launch = &Launch::read(&case.path)?;
        registers(&default.cubin, launch)?;
        witness.running(&case.name, None)?;
        let (stage, mut want) = (&Stage::new(gpu, launch)?, Results::new());
        let default = &stage.load(&default.cubin)?;
        stage.run(default, &mut want)?;
        let (name, expected, judge) = (&case.name, stage.keep(default)?, Judge::new(launch, &want));
        let results = Results::new();
        let mut bench = Bench {
            launch,
            name,
            stage,
            instruments,
            witness,
            default,
            expected,
            judge,
            varies: false,
            results,
        };
        bench.study_default()?;
        work(&mut bench)
    }

    fn study_default(&mut self) -> Result<()> {
        for _ in 0..REPEATS {
            self.time(self.default)?;
            if self.varies || !self.stage.matches(self.default, &self.expected, self.instruments)? {
                self.stage.read(self.default, &mut self.results)?;
                self.judge.observe(&self.results, "from run to run");
                self.varies = true;
            }
        }
        Ok(())
    }

    /// Runs it once. `None` if its results are wrong.
    pub fn admit(&mut self, candidate: &Candidate) -> Result<Option<Contender<'a>>> {
        self.witness.running(self.name, Some(candidate))?;
        let contender = self.stage.load(&candidate.cubin)?;
        self.time(&contender)?;
        if self.stage.matches(&contender, &self.expected, self.instruments)? {
            return Ok(Some(contender));
        }
        let mut got = Results::new();
        self.stage.read(&contender, &mut got)?;
        let is_right = |bench: &mut Self| {
            let finding = bench.judge.judge(&got);
            let is_right =
                finding.verdict == Verdict::Identical || (bench.varies && finding.verdict.agrees());
            if is_right { Ok(()) } else { Err(finding.detail) }
        };
        // The default may vary only now and then.
        if is_right(self).is_err() {
            self.study_default()?;
            if let Err(how) = is_right(self) {
                return self.witness.differs(&how).map(|()| None);
            }
        }
        Ok(Some(contender))
    }

    /// In microseconds.
    pub fn time(&self, contender: &Contender) -> Result<f64> {
        self.stage.time(contender, self.instruments)
    }

    pub fn time_default(&self) -> Result<f64> {
        self.time(self.default)
    }

    /// The two take turns.
    pub fn duel(&self, challenger: &Contender, holder: &Contender, rounds: usize) -> Result<Timing> {
        let round = |_| Ok([self.time(holder)?, self.time(challenger)?]);
        let rounds = (0..rounds).map(round).collect::<Result<Vec<_>>>()?;
        let ratio = |rounds: &[[f64; 2]]| median(rounds.iter().map(|[held, new]| new / held)).unwrap_or(1.0);
        let (early, late) = rounds.split_at(rounds.len() / 2);
        let base = median(rounds.iter().map(|[held, _]| *held)).unwrap_or(0.0);
        Ok(Timing { ratio: ratio(&rounds), base, noise: (ratio(early) - ratio(late)).abs() })
    }

    pub fn against_default(&mut self, candidate: &Candidate, rounds: usize) -> Result<Option<Timing>> {
        self.admit(candidate)?.map(|contender| self.duel(&contender, self.default, rounds)).transpose()
    }
}
