//! Times cubins in turns, so that a drift of the clock falls on all alike.

use anyhow::Result;
use harness::statistics::median;

use super::protocol::Measurement;

/// Slow kernels get no further round once each has had this many microseconds, and [`FEWEST_ROUNDS`].
const BUDGET: f64 = 250_000.0;
const FEWEST_ROUNDS: usize = 4;

/// The microseconds of each round: first the reference's, then those of each candidate.
pub struct Rounds(Vec<Vec<f64>>);

impl Rounds {
    pub fn take(cubins: usize, rounds: usize, mut time: impl FnMut(usize) -> Result<f64>) -> Result<Self> {
        let (mut taken, mut spent) = (Vec::new(), 0.0);
        while taken.len() < rounds && (taken.len() < FEWEST_ROUNDS || spent < BUDGET * cubins as f64) {
            let mut times = vec![0.0; cubins];
            for (cubin, slot) in times.iter_mut().enumerate() {
                *slot = time(cubin)?;
            }
            spent += times.iter().sum::<f64>();
            taken.push(times);
        }
        Ok(Self(taken))
    }

    pub fn enter_in(&self, measurement: &mut Measurement) {
        measurement.reference.microseconds = time_of(&self.0, 0);
        for (finding, cubin) in measurement.candidates.iter_mut().zip(1..) {
            finding.run.microseconds = time_of(&self.0, cubin);
            finding.ratio =
                median(self.0.iter().map(|times| times[cubin] / times[0])).filter(|it| it.is_normal());
            finding.spread = self.spread(0).zip(self.spread(cubin)).map(|(theirs, ours)| theirs.max(ours));
        }
    }

    fn spread(&self, cubin: usize) -> Option<f64> {
        let (early, late) = self.0.split_at(self.0.len() / 2);
        let (early, late) = (time_of(early, cubin)?, time_of(late, cubin)?);
        Some(early.max(late) / early.min(late) - 1.0)
    }
}

fn time_of(rounds: &[Vec<f64>], cubin: usize) -> Option<f64> {
    median(rounds.iter().map(|times| times[cubin]))
}

#[cfg(test)]
mod tests {
    use super::super::protocol::{Finding, Verdict};
    use super::*;

    fn timed(rounds: usize, mut times: impl Iterator<Item = f64>) -> Finding {
        let candidates = vec![Finding::new(Verdict::Identical, "")];
        let mut measurement = Measurement { candidates, ..Measurement::default() };
        Rounds::take(2, rounds, |_| Ok(times.next().unwrap())).unwrap().enter_in(&mut measurement);
        measurement.candidates.remove(0)
    }

    #[test]
    fn one_slow_round_changes_nothing_and_a_drift_shows() {
        let steady = timed(6, [20.0, 90.0].into_iter().chain([20.0, 10.0].into_iter().cycle()));
        assert_eq!(
            (steady.ratio, steady.spread, steady.run.microseconds),
            (Some(0.5), Some(0.0), Some(10.0))
        );
        let drifting = timed(4, [20.0, 10.0, 20.0, 10.0, 30.0, 15.0, 30.0, 15.0].into_iter());
        assert_eq!((drifting.ratio, drifting.spread), (Some(0.5), Some(0.5)));
    }

    #[test]
    fn a_slow_kernel_gets_few_rounds() {
        assert_eq!(timed(100, std::iter::repeat_n(1e6, 2 * FEWEST_ROUNDS)).ratio, Some(1.0));
    }
}
