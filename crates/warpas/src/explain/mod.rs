//! `--explain`: why each function has the registers, the spills and the stalls that it has.

mod html;
mod liveness;
mod occupancy;
mod places;
mod text;
mod unlinked;

use std::collections::BTreeMap;

use ir::{Module, Pos};
use sched::LoopCost;

use self::occupancy::Occupancy;
use self::places::Places;
pub(crate) use self::places::register_in_group;
use crate::report::{Details, Explanation};
use crate::{Resources, Source};

/// The spill instructions of one PTX line, in one direction.
struct SpillRow {
    pos: Pos,
    is_store: bool,
    count: u32,
    bytes: u32,
    loop_depth: u32,
}

/// The live values that one PTX instruction defines.
struct LiveRow {
    pos: Pos,
    words: u32,
}

struct Report<'a> {
    resources: &'a Resources,
    details: &'a Details,
    /// Of a kernel.
    occupancy: Option<Occupancy>,
    live_at_peak: Vec<LiveRow>,
    spills: Vec<SpillRow>,
    loops: Vec<LoopCost>,
}

pub(crate) fn explain(functions: &[Resources], sources: &[Source], module: &Module) -> Explanation {
    let places = Places::new(sources, &module.debug);
    let mut seen = rustc_hash::FxHashSet::default();
    let all = functions.iter().flat_map(|function| std::iter::once(function).chain(&function.callees));
    let distinct = all.filter(|function| seen.insert(&function.name));
    let reports: Vec<_> = distinct.filter_map(|function| Report::new(function, &places)).collect();
    Explanation { text: text::render(&reports, &places), html: html::render(&reports, &places, module) }
}

impl<'a> Report<'a> {
    fn new(resources: &'a Resources, places: &Places<'_>) -> Option<Self> {
        let details = resources.details.as_deref()?;
        let mut live = BTreeMap::new();
        details.allocation.peak.definitions.iter().for_each(|&pos| *live.entry(pos).or_insert(0) += 1);
        let mut spills = BTreeMap::new();
        for spill in &details.allocation.spills {
            let (pos, is_store, loop_depth) = (spill.pos, spill.is_store, spill.loop_depth);
            let empty = SpillRow { pos, is_store, count: 0, bytes: 0, loop_depth };
            let row = spills.entry((places.line_index(pos), is_store, loop_depth)).or_insert(empty);
            (row.count, row.bytes) = (row.count + 1, row.bytes + spill.bytes);
        }
        Some(Self {
            resources,
            details,
            occupancy: resources.is_kernel.then(|| Occupancy::of(resources, details)),
            live_at_peak: live.into_iter().map(|(pos, words)| LiveRow { pos, words }).collect(),
            spills: spills.into_values().collect(),
            loops: sched::loop_costs(&details.code, details.target),
        })
    }

    fn title(&self) -> String {
        let kind = if self.resources.is_kernel { "kernel" } else { "function" };
        format!("{kind} {} for {}", self.resources.name, self.details.target)
    }

    /// The headline figures, each with its label.
    fn summary(&self, places: &Places<'_>) -> Vec<(&'static str, String)> {
        let (resources, allocation) = (self.resources, &self.details.allocation);
        let mut rows = vec![(
            "registers",
            format!("{} of at most {}", resources.registers, self.details.register_limit),
        )];
        rows.extend(self.occupancy.iter().map(|occupancy| ("occupancy", occupancy.to_string())));
        let (pressure, place) = (allocation.peak.pressure, places.describe(allocation.peak.pos));
        rows.push(("pressure", format!("{pressure} words live at {place}, before any spilling")));
        rows.push((
            "copies",
            format!("{} added, {} of them in loops", allocation.copies, allocation.copies_in_loops),
        ));
        let total = |is_store| {
            self.spills.iter().filter(|row| row.is_store == is_store).map(|row| row.bytes).sum::<u32>()
        };
        rows.push((
            "spills",
            format!("{} bytes spill stores, {} bytes spill loads", total(true), total(false)),
        ));
        rows
    }

    fn tables(&self, places: &Places<'_>) -> Vec<Table> {
        let live = self.live_at_peak.iter().map(|row| {
            (row.pos, vec![row.words.to_string(), places.describe(row.pos), places.destination(row.pos)])
        });
        let spills = self.spills.iter().map(|row| {
            let kind = if row.is_store { "store" } else { "load" }.to_owned();
            let [count, bytes, depth] =
                [row.count, row.bytes, row.loop_depth].map(|number| number.to_string());
            (row.pos, vec![kind, count, bytes, depth, places.describe(row.pos), places.statement(row.pos)])
        });
        let loops = self.loops.iter().map(|cost| {
            let mut cells = vec![format!("{:04x}-{:04x}", cost.code.start, cost.code.end)];
            cells.extend(
                [cost.instructions, cost.stall_cycles, cost.wait_cycles, cost.throughput_cycles]
                    .map(|it| it.to_string()),
            );
            cells.extend([pipe_name(cost.bottleneck), places.describe(cost.pos)]);
            (cost.pos, cells)
        });
        let tables = [
            Table {
                title: "live at the peak",
                heads: &["words", "defined at", "PTX register"],
                rows: live.collect(),
            },
            Table {
                title: "spills",
                heads: &["kind", "count", "bytes", "loop depth", "at", "PTX"],
                rows: spills.collect(),
            },
            Table {
                title: "loops, in modelled cycles for one round of one warp",
                heads: &["code", "instructions", "stalls", "waits", "throughput", "bound by", "closes at"],
                rows: loops.collect(),
            },
        ];
        tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
    }
}

struct Table {
    title: &'static str,
    heads: &'static [&'static str],
    /// Each with the place that it is about.
    rows: Vec<(Pos, Vec<String>)>,
}

fn pipe_name(pipe: sass::latency::Pipe) -> String {
    if pipe == sass::latency::Pipe::None { "issue".to_owned() } else { format!("{pipe:?}").to_lowercase() }
}
