//! `--explain`: why each function has the registers, the spills and the stalls that it has.

mod html;
mod liveness;
mod occupancy;
mod places;
mod tables;
mod text;
mod unlinked;

use ir::Module;
use sched::LoopCost;

use self::occupancy::Occupancy;
use self::places::Places;
pub(crate) use self::places::register_in_group;
use crate::debugging::LaunchShape;
use crate::report::{Details, Explanation, Facts};
use crate::runner::Runner;
use crate::{Resources, Source};

struct Report<'a> {
    resources: &'a Resources,
    details: &'a Details,
    /// Of a kernel.
    occupancy: Option<Occupancy>,
    loops: Vec<LoopCost>,
}

pub(crate) fn explain(
    functions: &[Resources],
    sources: &[Source],
    module: &Module,
    runner: &Runner,
) -> Explanation {
    let places = Places::new(sources, &module.debug);
    let mut seen = rustc_hash::FxHashSet::default();
    let all = functions.iter().flat_map(|function| std::iter::once(function).chain(&function.callees));
    let distinct = all.filter(|function| seen.insert(&function.name));
    let reports: Vec<_> =
        distinct.filter_map(|function| Report::new(function, &runner.debugging.launch)).collect();
    let files =
        module.debug.files.iter().filter_map(|file| Some((file.number, runner.observer.source(&file.path)?)));
    Explanation {
        functions: reports.iter().map(|report| report.facts(&places)).collect(),
        text: text::render(&reports, &places),
        html: html::render(&reports, &places, module, &files.collect()),
    }
}

impl<'a> Report<'a> {
    fn new(resources: &'a Resources, launch: &LaunchShape) -> Option<Self> {
        let details = resources.details.as_deref()?;
        Some(Self {
            resources,
            details,
            occupancy: resources.is_kernel.then(|| Occupancy::of(resources, details, launch)),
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
        let (stores, loads) = (allocation.spill_store_bytes, allocation.spill_load_bytes);
        rows.push(("spills", format!("{stores} bytes spill stores, {loads} bytes spill loads")));
        rows
    }

    fn facts(&self, places: &Places<'_>) -> Facts {
        let (details, allocation) = (self.details, &self.details.allocation);
        let mut figures = vec![
            ("name", self.resources.name.clone().into()),
            ("registers", self.resources.registers.into()),
            ("register limit", details.register_limit.into()),
            ("pressure", allocation.peak.pressure.into()),
            ("peak at", places.describe(allocation.peak.pos).into()),
            ("copies", allocation.copies.into()),
            ("copies in loops", allocation.copies_in_loops.into()),
            ("spill store bytes", allocation.spill_store_bytes.into()),
            ("spill load bytes", allocation.spill_load_bytes.into()),
        ];
        if let Some(Occupancy { demand, .. }) = &self.occupancy {
            let (blocks, limiter) = demand.blocks(details.target);
            figures.extend([
                ("block threads", demand.threads.into()),
                ("resident blocks", blocks.into()),
                ("resident warps", demand.warps(details.target).into()),
                ("limited by", format!("{limiter:?}").into()),
            ]);
        }
        Facts { figures, tables: tables::all(self, places) }
    }
}
