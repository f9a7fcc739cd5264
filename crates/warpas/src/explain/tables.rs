//! The tables of an explanation. Rows are grouped by the line of the source, and the most important come first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ir::Pos;
use sass::latency::Pipe;

use super::{Places, Report};
use crate::report::{Cell, Table};

const NAMES_SHOWN: usize = 4;

pub(super) fn all(report: &Report<'_>, places: &Places<'_>) -> Vec<Table> {
    let tables = [limits(report), live(report, places), spills(report, places), loops(report, places)];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

/// Without `.loc` each register has a line of its own, so the operation stands in for the line.
fn grouped<T>(items: impl Iterator<Item = (Pos, T)>, places: &Places<'_>) -> Vec<Vec<(Pos, T)>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (pos, item) in items {
        let key =
            places.origin(pos).map(|origin| (origin.file, origin.line)).ok_or_else(|| places.operation(pos));
        groups.entry(key).or_default().push((pos, item));
    }
    groups.values_mut().for_each(|group| group.sort_by_key(|&(pos, _)| pos));
    groups.into_values().collect()
}

fn limits(report: &Report<'_>) -> Table {
    let (resources, mut rows) = (report.resources, Vec::new());
    let own = (resources.registers, Some([resources.spill_store_bytes, resources.spill_load_bytes]));
    let mut most_warps = None;
    for &(limit, spills) in [&own].into_iter().chain(report.details.spills_by_limit.iter().rev()) {
        let warps = report.occupancy.as_ref().map(|occupancy| occupancy.warps_with(limit));
        if let (Some([stores, loads]), Some(count)) = (spills, warps.filter(|_| warps > most_warps)) {
            rows.push((None, [limit, count, stores, loads].map(Cell::from).into()));
            most_warps = warps;
        }
    }
    Table {
        name: "limits",
        title: "what a lower register limit would give",
        heads: &["registers", "warps", "spill store bytes", "spill load bytes"],
        rows: if rows.len() > 1 { rows } else { Vec::new() },
    }
}

fn live(report: &Report<'_>, places: &Places<'_>) -> Table {
    let mut groups = grouped(report.details.allocation.peak.definitions.iter().map(|&pos| (pos, ())), places);
    groups.sort_by_key(|group| (Reverse(group.len()), group[0].0));
    let row = |mut group: Vec<(Pos, ())>| {
        let (pos, words) = (group[0].0, group.len() as u32);
        group.dedup();
        let mut names: Vec<_> =
            group.iter().take(NAMES_SHOWN).map(|&(pos, ())| places.destination(pos)).collect();
        names.extend(
            group
                .get(NAMES_SHOWN..)
                .and_then(<[_]>::last)
                .map(|&(pos, ())| format!("... {}", places.destination(pos))),
        );
        let cells = [places.describe(pos), places.operation(pos).into(), names.join(", ")];
        (Some(pos), [words.into()].into_iter().chain(cells.map(Cell::from)).collect())
    };
    Table {
        name: "live",
        title: "live at the peak",
        heads: &["words", "first defined at", "by", "PTX registers"],
        rows: groups.into_iter().map(row).collect(),
    }
}

fn spills(report: &Report<'_>, places: &Places<'_>) -> Table {
    let mut by_depth: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for spill in &report.details.allocation.spills {
        by_depth.entry(spill.loop_depth).or_default().push((spill.pos, spill));
    }
    let mut rows = Vec::new();
    for (depth, spills) in by_depth {
        for group in grouped(spills.into_iter(), places) {
            let bytes = |is_store| {
                group.iter().filter(|(_, it)| it.is_store == is_store).map(|(_, it)| it.bytes).sum()
            };
            rows.push((depth, bytes(true), bytes(false), group[0].0));
        }
    }
    rows.sort_by_key(|&(depth, stores, loads, pos): &(u32, u32, u32, Pos)| {
        (Reverse((depth, stores + loads)), pos)
    });
    let row = |(depth, stores, loads, pos)| {
        let texts = [places.describe(pos), places.statement(pos)].map(Cell::from);
        (Some(pos), [stores, loads, depth].map(Cell::from).into_iter().chain(texts).collect())
    };
    Table {
        name: "spills",
        title: "spills",
        heads: &["store bytes", "load bytes", "loop depth", "first at", "PTX"],
        rows: rows.into_iter().map(row).collect(),
    }
}

fn loops(report: &Report<'_>, places: &Places<'_>) -> Table {
    let mut loops: Vec<_> = report.loops.iter().collect();
    loops.sort_by_key(|cost| Reverse(cost.throughput_cycles));
    let row = |cost: &sched::LoopCost| {
        let mut cells = vec![format!("{:04x}-{:04x}", cost.code.start, cost.code.end).into()];
        cells.extend(
            [cost.instructions, cost.stall_cycles, cost.wait_cycles, cost.throughput_cycles].map(Cell::from),
        );
        let pipe =
            if cost.bottleneck == Pipe::None { "issue".into() } else { format!("{:?}", cost.bottleneck) };
        cells.extend([pipe.to_lowercase(), places.describe(cost.pos)].map(Cell::from));
        (Some(cost.pos), cells)
    };
    Table {
        name: "loops",
        title: "loops, in modelled cycles for one round of one warp",
        heads: &["code", "instructions", "stalls", "waits", "throughput", "bound by", "closes at"],
        rows: loops.into_iter().map(row).collect(),
    }
}
