//! Climbs from the default to faster code: first by likely changes, then by random settings, then by moves of
//! single instructions. All cores compile changes to the best so far, while this thread times them.

use std::collections::{HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use harness::gpu::Contender;
use warpas::internal::{Digest, Tuning};

use super::bench::Bench;
use super::changes::{self, Change};
use super::kernel::{Candidate, Kernel};

/// The share of the time that goes to settings.
const SETTINGS_SHARE: f64 = 0.65;
/// A candidate whose modelled cost is this many times the default's is not run.
const HOPELESS: f32 = 2.0;
/// A candidate replaces the best if it takes less than this share of its time, in so many rounds and then in more.
const BETTER: f64 = 0.997;
const ROUNDS: [usize; 2] = [2, 8];
const MOST_MOVES: usize = 200;

/// What the compiling threads share.
struct Proposer {
    best: Tuning,
    /// How often the best has changed.
    generation: usize,
    queue: VecDeque<Change>,
    places: Vec<Option<usize>>,
    /// Once it is time for moves, the running sums of how often each instruction runs.
    totals: Option<Vec<u64>>,
    random: Rng,
    seen: HashSet<Digest>,
    has_ended: bool,
}

struct Proposal {
    change: Change,
    generation: usize,
    candidate: Candidate,
}

/// The winner unless that is the default, and how many candidates ran.
pub fn run(
    kernel: &Kernel,
    bench: &mut Bench,
    budget: Duration,
    multiprocessors: u32,
) -> Result<(Option<Candidate>, usize)> {
    let start = Instant::now();
    let places = changes::places(&kernel.default, &changes::counts(&kernel.default, bench.launch));
    let likely = changes::systematic(kernel, bench.launch, &places, multiprocessors);
    let proposer = &Mutex::new(Proposer {
        best: Tuning::default(),
        generation: 0,
        queue: likely.iter().cloned().collect(),
        places,
        totals: None,
        random: Rng::with_seed(0),
        seen: HashSet::from([kernel.default.identity.code]),
        has_ended: false,
    });
    let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get).max(2) - 1;
    let (sender, receiver) = mpsc::sync_channel(1);
    let mut climb = Climb { proposer, likely, best: None, times: vec![bench.time_default()?], tried: 1 };
    std::thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, threads) {
            scope.spawn(move || propose(kernel, proposer, &sender));
        }
        let mut work = || {
            while let Some(left) = budget.checked_sub(start.elapsed()) {
                if start.elapsed() > budget.mul_f64(SETTINGS_SHARE) && lock(proposer).totals.is_none() {
                    climb.turn_to_moves(kernel, bench);
                }
                if let Ok(proposal) = receiver.recv_timeout(left.min(budget / 16)) {
                    climb.consider(proposal, bench)?;
                }
            }
            anyhow::Ok(())
        };
        let outcome = work();
        lock(proposer).has_ended = true;
        drop(receiver);
        outcome
    })?;
    Ok((climb.best.map(|(best, _)| kernel.simplified(best)), climb.tried))
}

fn lock(proposer: &Mutex<Proposer>) -> MutexGuard<'_, Proposer> {
    proposer.lock().unwrap_or_else(PoisonError::into_inner)
}

fn propose(kernel: &Kernel, proposer: &Mutex<Proposer>, sender: &mpsc::SyncSender<Proposal>) {
    loop {
        let Some((change, tuning, generation)) = lock(proposer).next() else { return };
        // A register target may be too low for one of the instructions.
        let Ok(candidate) = kernel.compile(tuning) else { continue };
        let is_hopeless = candidate.identity.cost > HOPELESS * kernel.default.identity.cost;
        if !is_hopeless && lock(proposer).seen.insert(candidate.identity.code) {
            let _ = sender.send(Proposal { change, generation, candidate });
        }
    }
}

impl Proposer {
    fn next(&mut self) -> Option<(Change, Tuning, usize)> {
        let change = self.queue.pop_front().unwrap_or_else(|| match &self.totals {
            Some(totals) => changes::random_moves(&mut self.random, totals),
            None => changes::random_settings(&mut self.random, &self.places),
        });
        let tuning = change.applied_to(&self.best);
        (!self.has_ended && tuning.moves.len() <= MOST_MOVES).then_some((change, tuning, self.generation))
    }
}

struct Climb<'a, 'gpu> {
    proposer: &'a Mutex<Proposer>,
    likely: Vec<Change>,
    best: Option<(Candidate, Contender<'gpu>)>,
    /// The microseconds of the best of each generation.
    times: Vec<f64>,
    tried: usize,
}

impl<'gpu> Climb<'_, 'gpu> {
    fn turn_to_moves(&self, kernel: &Kernel, bench: &Bench) {
        let counts =
            changes::counts(self.best.as_ref().map_or(&kernel.default, |(best, _)| best), bench.launch);
        let totals = counts.into_iter().scan(0, |total, count| {
            *total += count;
            Some(*total)
        });
        lock(self.proposer).totals = Some(totals.collect());
    }

    fn consider(
        &mut self,
        Proposal { change, generation, candidate }: Proposal,
        bench: &mut Bench<'gpu>,
    ) -> Result<()> {
        let Some(contender) = bench.admit(&candidate)? else { return Ok(()) };
        self.tried += 1;
        let (time, newest) = (bench.time(&contender)?, self.times.len() - 1);
        let holder = self.best.as_ref().map_or(bench.default, |(_, contender)| contender);
        let mut won = Some(time).filter(|&time| time < self.times[newest] / BETTER);
        for rounds in ROUNDS {
            if won.is_some() {
                let timing = bench.duel(&contender, holder, rounds)?;
                self.times[newest] = timing.base;
                won = (timing.ratio < BETTER).then_some(timing.ratio * timing.base);
            }
        }
        let mut proposer = lock(self.proposer);
        if let Some(time) = won {
            self.times.push(time);
            (proposer.best, proposer.generation) = (candidate.tuning.clone(), newest + 1);
            // What did not help before may help now.
            if proposer.totals.is_none() && proposer.queue.len() < self.likely.len() {
                proposer.queue.extend(self.likely.iter().cloned());
            }
            self.best = Some((candidate, contender));
        } else if generation < newest && time < self.times[generation] * BETTER {
            // It improved on an earlier best, so it gets a try on this one.
            proposer.queue.push_front(change);
        }
        Ok(())
    }
}
