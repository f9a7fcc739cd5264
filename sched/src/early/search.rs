//! Chooses the register count: schedules for one step of occupancy after another, while a model says that it pays.

use ir::settings::Scheduling;
use sass::occupancy::{Steps, gap_registers, usable_registers};

use super::region::Region;
use crate::graph::NodeId;
use crate::list::{Scheduler, Timing};
use crate::pressure::{Counts, Profile};

/// The search ends after this many steps of occupancy in a row that led nowhere.
const PATIENCE: usize = 3;

/// What the blocks of a function cost, each weighted by how often it runs.
#[derive(Clone, Copy, Default)]
struct Cost {
    /// The cycles of one warp that has the machine to itself.
    latency: f32,
    /// The cycles of the fullest pipes, which no number of warps can hide.
    throughput: f32,
}

impl Cost {
    /// The modelled cycles for each warp: the latency is shared among the warps of a scheduler.
    fn time_among(self, warps: u32, steps: Steps, settings: &Scheduling) -> f32 {
        let schedulers = steps.target.partitions_per_sm() as f32;
        let exposed = self.latency * (schedulers / warps as f32 + settings.unhidden_share);
        (self.throughput * self.throughput + exposed * exposed).sqrt()
    }

    /// A geometric mean over the launches that fill the machine, and those that leave few warps resident anyway.
    fn time(self, steps: Steps, count: u32, settings: &Scheduling) -> f32 {
        let warps = steps.resident_warps(count);
        let [full, sparse] = [warps, warps.min(settings.small_launch_warps)]
            .map(|warps| self.time_among(warps, steps, settings));
        let full_share = steps.worth * (1.0 - settings.small_launch_share);
        weighted_mean(full, sparse, full_share)
    }
}

/// The geometric mean in which `first` has this share, to the nearest 1/256. Unlike `powf`, square roots are the
/// same on every host.
fn weighted_mean(first: f32, second: f32, share: f32) -> f32 {
    const BITS: u32 = 8;
    match (share * (1 << BITS) as f32).round() as u32 {
        parts if parts >> BITS != 0 => first,
        parts => (0..BITS)
            .fold(second, |mean, bit| mean.sqrt() * [second, first][(parts >> bit & 1) as usize].sqrt()),
    }
}

/// The share of the time that a higher count must save. The fewer warps remain, the more a wrong model costs.
fn least_gain(steps: Steps, count: u32, settings: &Scheduling) -> f32 {
    let has_many = steps.resident_warps(count) >= settings.many_warps;
    steps.worth * if has_many { settings.gain_with_many_warps } else { settings.gain_with_few_warps }
}

/// The small files are kept a little below their sizes.
fn limits(region: &Region, count: u32) -> Counts {
    let Scheduling { predicate_limit, uniform_limit, uniform_predicate_limit, .. } = region.settings;
    let general = usable_registers(region.register_budget.unwrap_or(count)) + region.overdraft;
    let general = general.saturating_sub(region.settings.spare_registers);
    [general as i32, predicate_limit, uniform_limit, uniform_predicate_limit]
}

/// One block as scheduled for some register count.
#[derive(Clone, Default)]
struct Attempt {
    order: Vec<NodeId>,
    timing: Timing,
    /// More registers would have changed nothing.
    is_final: bool,
    /// A slow load had to wait for registers.
    has_delayed_load: bool,
}

#[derive(Default)]
struct Search {
    scheduler: Scheduler,
    profile: Profile,
}

/// Returns the count, the modelled time, and the order of each region. `least` is what the fullest of their base orders needs.
pub fn run(
    regions: &[Region],
    steps: Steps,
    least: u32,
    settings: &Scheduling,
) -> (u32, f32, Vec<Vec<NodeId>>) {
    let mut search = Search::default();
    let mut attempts = vec![Attempt::default(); regions.len()];
    let (mut count, mut best) = (steps.first(least), (f32::INFINITY, (0, 0), Vec::new()));
    // Where the next step would lose a size of block, the last try counts on tuples that leave no gaps.
    let mut gaps_filled = 0;
    let (mut last_latency, mut vain_steps) = (f32::INFINITY, 0);
    loop {
        let (mut cost, mut hoped_latency) = (Cost::default(), 0.0);
        for (region, attempt) in regions.iter().zip(&mut attempts) {
            if !attempt.is_final {
                search.schedule(region, count + gaps_filled, attempt);
            }
            let Timing { cycles, throughput, critical_path } = attempt.timing;
            let traffic = region.global_words as f32 * steps.target.global_word_cycles();
            let ideal = critical_path.max(throughput) as f32;
            let latency = cycles as f32 - region.hidden_share * (cycles as f32 - ideal).max(0.0);
            cost.latency += region.weight * latency;
            cost.throughput += region.weight * traffic.max(throughput as f32);
            hoped_latency += region.weight * if attempt.is_final { latency } else { ideal };
        }
        let (time, hope) = (cost.time(steps, count, settings), Cost { latency: hoped_latency, ..cost });
        let beats = |cost: Cost, count: u32, rival: f32| {
            cost.time(steps, count, settings) < rival * (1.0 - least_gain(steps, count, settings))
        };
        let is_better = best.0.is_infinite() || beats(cost, count, best.0);
        let is_promising = cost.latency < last_latency * (1.0 - settings.gain_with_many_warps);
        (last_latency, vain_steps) =
            (cost.latency, if is_better || is_promising { 0 } else { vain_steps + 1 });
        let to_beat = if is_better { time } else { best.0 };
        let keeps_blocks = |&next: &u32| steps.lost_block_sizes(next) == steps.lost_block_sizes(count);
        let next = steps.after(count).filter(|_| gaps_filled == 0).map(|next| match keeps_blocks(&next) {
            true => (next, 0),
            false => (count, gap_registers(count)),
        });
        let next = next.filter(|&(next, _)| vain_steps < PATIENCE && beats(hope, next, to_beat));
        if is_better {
            let attempts = if next.is_some() { attempts.clone() } else { std::mem::take(&mut attempts) };
            best = (time, (count, gaps_filled), attempts);
        }
        let Some(next) = next else { break };
        (count, gaps_filled) = next;
    }
    let (time, (count, gaps_filled), attempts) = best;
    let finish = |(region, attempt): (&Region, Attempt)| match attempt.has_delayed_load {
        true => search.with_loads_first(region, count + gaps_filled, attempt),
        false => attempt.order,
    };
    (count, time, regions.iter().zip(attempts).map(finish).collect())
}

impl Search {
    fn schedule(&mut self, region: &Region, count: u32, attempt: &mut Attempt) {
        let mut limit = self.profile.start(
            &region.graph,
            &region.values,
            &region.base,
            limits(region, count),
            &region.settings,
        );
        attempt.timing = self.scheduler.run(&region.graph, &region.base, &mut limit, &mut attempt.order);
        attempt.is_final = !limit.has_run_out() || region.weight == 0.0 || region.register_budget.is_some();
        attempt.has_delayed_load = limit.has_delayed_load() && region.weight > 0.0;
    }

    /// Tries again in two steps, so that nothing takes a register from a load. The model overrates such an order,
    /// whose many small batches of loads share scoreboards, so it has no say in the count.
    fn with_loads_first(&mut self, region: &Region, count: u32, attempt: Attempt) -> Vec<NodeId> {
        let Region { graph, values, base, .. } = region;
        let (mut loads_first, mut order) = (Vec::new(), Vec::new());
        let mut limit = self
            .profile
            .start(graph, values, base, limits(region, count), &region.settings)
            .for_loads_alone();
        self.scheduler.run(graph, base, &mut limit, &mut loads_first);
        let mut limit =
            self.profile.start(graph, values, &loads_first, limits(region, count), &region.settings);
        let timing = self.scheduler.run(graph, &loads_first, &mut limit, &mut order);
        if timing.cycles < attempt.timing.cycles { order } else { attempt.order }
    }
}
