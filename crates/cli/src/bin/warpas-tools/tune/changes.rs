//! The changes that the search tries.

use cubin::Cubin;
use emulator::Launch;
use fastrand::Rng;
use sass::occupancy::{Demand, steps};
use warpas::internal::{Move, Settings, Tuning};

use super::kernel::{Candidate, Kernel};

/// The passes that read these run before multiplications are fused, so they could change a float's rounding.
const BEFORE_CONTRACTION: [&str; 5] = ["inline", "shared-bounds", "indexed", "rotation", "full-unroll"];
/// The instructions of one block that are emulated, to see where the time goes.
const SAMPLE: u64 = 400_000;
const HOT_LOOPS: usize = 3;
const UNROLL_FACTORS: [u32; 5] = [1, 2, 4, 8, 16];
const FARTHEST_MOVE: u32 = 48;

/// Settings that often matter, with values worth a try: first those that a loop can have of its own.
const PER_LOOP: [(&str, &[&str]); 7] = [
    ("optimizer.if-conversion-limit", &["0", "6", "48", "128"]),
    ("scheduling.notice", &["0", "16", "128", "512"]),
    ("scheduling.plain-hoist-limit", &["0", "32", "1024"]),
    ("scheduling.load-horizon", &["0", "1024"]),
    ("scheduling.pipe-memory", &["0", "64"]),
    ("scheduling.waiting-stores", &["0", "32"]),
    ("allocation.late-read-rest", &["0", "64"]),
];
const PER_KERNEL: [(&str, &[&str]); 9] = [
    ("selection.uniform", &["false"]),
    ("selection.speculate", &["false"]),
    ("selection.hoist-pressure-limit", &["0", "255"]),
    ("selection.remat-instruction-limit", &["0", "16"]),
    ("optimizer.hoist-speculation-limit", &["0", "20", "1000"]),
    ("optimizer.vectorize-distance", &["0"]),
    ("allocation.spread", &["0", "64"]),
    ("scheduling.yield-period", &["0", "1", "2", "8", "16", "64"]),
    ("scheduling.reuse-gap", &["0", "4"]),
];

#[derive(Clone)]
pub enum Change {
    /// For the kernel, or for one of its loops.
    Set(Option<usize>, Vec<String>),
    Move(Vec<Move>),
}

impl Change {
    pub fn applied_to(&self, tuning: &Tuning) -> Tuning {
        let mut tuning = tuning.clone();
        match self {
            Self::Set(place, assignments) => {
                let name = |text: &str| text.split('=').next().map(str::to_owned);
                tuning
                    .settings
                    .retain(|(at, old)| at != place || assignments.iter().all(|new| name(new) != name(old)));
                tuning.settings.extend(assignments.iter().map(|text| (*place, text.clone())));
                tuning.moves.clear();
            }
            Self::Move(moves) => tuning.moves.extend(moves),
        }
        tuning
    }
}

/// How often each of the kernel's instructions runs in the first block; once, if the emulator cannot tell.
pub fn counts(candidate: &Candidate, launch: &Launch) -> Vec<u64> {
    let settings = emulator::Settings { samples: true, instruction_limit: SAMPLE, ..Default::default() };
    let outcome =
        Cubin::read(&candidate.cubin).ok().and_then(|cubin| emulator::run(&cubin, launch, &settings).ok());
    let mut counts = vec![u64::from(outcome.is_none()); candidate.identity.positions.len()];
    for executed in outcome.iter().flat_map(|outcome| &outcome.profile) {
        let index = executed.offset / sass_encoders::INSTRUCTION_BYTES;
        counts.get_mut(index as usize).into_iter().for_each(|count| *count = executed.count);
    }
    counts
}

/// The kernel as a whole, and its busiest loops if it has several.
pub fn places(default: &Candidate, counts: &[u64]) -> Vec<Option<usize>> {
    let (identity, mut weights) = (&default.identity, vec![0; default.identity.loops.len()]);
    for (pos, count) in identity.positions.iter().zip(counts) {
        identity
            .loops
            .iter()
            .position(|span| span.contains(pos))
            .into_iter()
            .for_each(|at| weights[at] += count);
    }
    let mut hot: Vec<usize> = (0..weights.len()).filter(|&at| weights[at] > 0 && weights.len() > 1).collect();
    hot.sort_by_key(|&at| std::cmp::Reverse(weights[at]));
    [None].into_iter().chain(hot.into_iter().take(HOT_LOOPS).map(Some)).collect()
}

/// The most promising first.
pub fn systematic(
    kernel: &Kernel,
    launch: &Launch,
    places: &[Option<usize>],
    multiprocessors: u32,
) -> Vec<Change> {
    let single = |place, name: &str, value: &dyn std::fmt::Display| {
        Change::Set(place, vec![format!("{name}={value}")])
    };
    let targets = register_targets(kernel, launch, multiprocessors);
    let mut changes: Vec<_> =
        targets.iter().map(|count| single(None, "scheduling.register-target", count)).collect();
    for &place in places.iter().filter(|_| !kernel.default.identity.loops.is_empty()) {
        changes.extend(UNROLL_FACTORS.map(|factor| {
            let factors = ["factor", "short-factor", "mma-factor"].map(|name| format!("{name}={factor}"));
            let all = factors.into_iter().chain(["limit=4096", "pressure-percent=100"].map(Into::into));
            Change::Set(place, all.map(|text| format!("optimizer.partial-unroll-{text}")).collect())
        }));
    }
    let per_loop = places.iter().flat_map(|&place| PER_LOOP.map(|row| (place, row)));
    for (place, (name, values)) in PER_KERNEL.map(|row| (None, row)).into_iter().chain(per_loop) {
        changes.extend(values.iter().map(|value| single(place, name, value)));
    }
    changes
}

/// The most registers for each number of resident blocks that this launch can use, and the counts around the default's.
fn register_targets(kernel: &Kernel, launch: &Launch, multiprocessors: u32) -> Vec<u32> {
    let Candidate { resources, identity, .. } = &kernel.default;
    let grid: u64 = launch.grid.iter().map(|&extent| u64::from(extent)).product();
    let blocks = |registers| {
        let shared_bytes = resources.shared_bytes.saturating_add(launch.shared_bytes);
        let demand = Demand {
            threads: launch.block.iter().product(),
            registers,
            shared_bytes,
            barriers: resources.barriers,
        };
        u64::from(demand.blocks(kernel.target).0).min(grid.div_ceil(multiprocessors.into()))
    };
    let counts = Vec::from_iter(steps(kernel.target).map(|count| count.min(identity.register_limit)));
    let is_useful = |&count: &u32| {
        let is_last =
            counts.iter().find(|&&next| next > count).is_none_or(|&next| blocks(next) < blocks(count));
        blocks(count) > 0 && (is_last || count.abs_diff(resources.registers) <= resources.registers / 2)
    };
    counts.iter().copied().filter(is_useful).collect()
}

/// A few settings, each at a multiple of its default or at an end of its range.
pub fn random_settings(random: &mut Rng, places: &[Option<usize>]) -> Change {
    let place = places[random.usize(..places.len())];
    let is_allowed =
        |name: &str| !BEFORE_CONTRACTION.iter().any(|start| name.starts_with(&format!("optimizer.{start}")));
    let rows = Vec::from_iter(
        Settings::rows().filter(|row| is_allowed(&row.name()) && (place.is_none() || row.is_per_loop)),
    );
    let assignment = |_| {
        let row = rows[random.usize(..rows.len())];
        let default = row.read(&Settings::default()).to_string();
        let [least, most] = row.range();
        let (name, default) = default.split_once('=').unwrap_or_default();
        let value = match [default, &least, &most].map(str::parse::<f64>) {
            [Ok(number), Ok(least), Ok(most)] if random.u8(..4) > 0 => {
                let scaled = (number * 4f64.powf(2.0 * random.f64() - 1.0)).clamp(least, most);
                if default.contains('.') { format!("{scaled:.3}") } else { scaled.round().to_string() }
            }
            _ => {
                if random.bool() {
                    least
                } else {
                    most
                }
            }
        };
        format!("{name}={value}")
    };
    let mut assignments: Vec<String> = (0..4).map(assignment).collect();
    assignments.sort();
    assignments.dedup_by(|first, second| first.split('=').next() == second.split('=').next());
    Change::Set(place, assignments)
}

/// A few instructions, chosen by how often they run. `totals` has the running sums of the counts.
pub fn random_moves(random: &mut Rng, totals: &[u64]) -> Change {
    let (all, count) = (totals.last().map_or(1, |&all| all.max(1)), random.usize(1..4));
    let one = |_| {
        let drawn = random.u64(..all);
        let distance = f64::from(FARTHEST_MOVE).powf(random.f64()).ceil() as i32;
        let by = if random.bool() { distance } else { -distance };
        Move { from: totals.partition_point(|&total| total <= drawn) as u32, by }
    };
    Change::Move((0..count).map(one).collect())
}
