//! Spills and plans until the values fit their registers.
//!
//! With every register taken, aligned tuples rarely find a place, and the copies that mend this can
//! cost more than a few further spills. So a function near its limit is tried with growing slack.

use ir::Settings;
use sass::occupancy::{HIDDEN_REGISTERS, MIN_REGISTER_LIMIT, REGISTERS_PER_GAP};
use sass::{File, Function, Inst, Reg};

use crate::convention::Convention;
use crate::flow::Flow;
use crate::merge::MergeSets;
use crate::plan::{self, Plan};
use crate::ranges::Ranges;
use crate::spill::Aim;
use crate::{Allocation, Error, Request, Spill, assign, budgets, spill};

/// The general registers that spilling leaves free, in the order in which they are tried.
const SLACKS: [u32; 4] = [0, 2, 4, 7];

/// What assignment needs. It describes the function as `run` leaves it.
pub struct Fit {
    pub flow: Flow,
    pub ranges: Ranges,
    pub plan: Plan,
    pub spills: Vec<Spill>,
}

impl Fit {
    fn cost(&self, settings: &Settings) -> u64 {
        let accesses = self.spills.iter().map(|spill| u64::from(Flow::weight_at_depth(spill.loop_depth)));
        self.plan.loss + settings.allocation.spill_cost * accesses.sum::<u64>()
    }
}

pub fn run(
    function: &mut Function,
    mut flow: Flow,
    convention: &mut Convention,
    request: &Request<'_>,
    allocation: &mut Allocation,
) -> Result<Fit, Error> {
    let settings = request.settings;
    let mut ranges = measure(function, &flow, convention);
    if request.explains {
        allocation.peak = ranges.peak(function, &flow);
    }
    allocation.has_evicted = File::ALL.into_iter().any(|file| ranges.excess(file) > 0);
    // Each file spills into one that comes later.
    for file in [File::UniformPredicate, File::Predicate, File::Uniform] {
        if ranges.excess(file) > 0 {
            spill::run(
                function,
                &flow,
                &ranges,
                file,
                &|_| convention.allowed[file].count(),
                settings,
                &mut Vec::new(),
            )?;
            flow = Flow::new(&function.body);
            ranges = measure(function, &flow, convention);
        }
    }
    let must_spill = ranges.excess(File::General) > 0;
    let slacks = &SLACKS[usize::from(ranges.excess(File::General) > settings.allocation.small_excess)..];
    // Without spilling, a first attempt leaves the function as good as it was.
    let mut original = must_spill.then(|| function.clone());
    let mut best = attempt(function, flow, ranges, convention, request, slacks[0])?;
    for &slack in &slacks[1..] {
        if best.plan.is_good || settings.opt_level == 0 {
            break;
        }
        let mut other = original.get_or_insert_with(|| function.clone()).clone();
        let flow = Flow::new(&other.body);
        let ranges = measure(&other, &flow, convention);
        let fit = attempt(&mut other, flow, ranges, convention, request, slack)?;
        let is_last = fit.plan.is_good;
        if fit.cost(settings) < best.cost(settings) {
            (*function, best) = (other, fit);
        }
        budgets::update(function, &best.flow, convention);
        if is_last {
            break;
        }
    }
    Ok(best)
}

fn measure(function: &Function, flow: &Flow, convention: &mut Convention) -> Ranges {
    budgets::update(function, flow, convention);
    Ranges::new(function, flow, |block| convention.allowed_in(block))
}

fn attempt(
    function: &mut Function,
    mut flow: Flow,
    mut ranges: Ranges,
    convention: &mut Convention,
    request: &Request<'_>,
    slack: u32,
) -> Result<Fit, Error> {
    let mut spills = Vec::new();
    let mut has_changed = slack > 0 || ranges.excess(File::General) > 0;
    if has_changed {
        let limit_in = |block| convention.allowed_in(block)[File::General].count() - slack;
        spill::run(function, &flow, &ranges, File::General, &limit_in, request.settings, &mut spills)?;
    } else if let Some(goal) = request.goal.filter(|_| !convention.has_budgets()) {
        // The stack pointer takes one register, and aligned tuples leave gaps.
        let (limit, gaps) =
            (goal.max(MIN_REGISTER_LIMIT) - HIDDEN_REGISTERS - 1, 1 + goal / REGISTERS_PER_GAP);
        let aim = Aim {
            limit: (ranges.pressure + gaps > limit).then_some((limit, gaps)),
            sheds_at_calls: !ranges.crossings.is_empty()
                && (!convention.preserved.is_empty() || convention.end_for_calls(&ranges) > limit + 1),
        };
        has_changed = (aim.limit.is_some() || aim.sheds_at_calls)
            && spill::rematerialize(function, &flow, &ranges, aim, request.settings)?;
    }
    if has_changed {
        flow = Flow::new(&function.body);
        ranges = measure(function, &flow, convention);
    }
    let fit = plan(function, flow, ranges, convention, request, false);
    let fit = if fit.plan.has_risen && request.goal.is_some() {
        tighten(function, fit, convention, request)
    } else {
        fit
    };
    Ok(Fit { spills, ..fit })
}

fn plan(
    function: &Function,
    flow: Flow,
    mut ranges: Ranges,
    convention: &Convention,
    request: &Request<'_>,
    keeps_to_goal: bool,
) -> Fit {
    let sets = MergeSets::new(function, &flow, &mut ranges, request.settings, |_| true);
    let plan = Plan::new(function, &flow, &ranges, sets, convention, request, keeps_to_goal);
    Fit { flow, ranges, plan, spills: Vec::new() }
}

/// A plan can only guess what its gaps cost. Before a step of occupancy is given up, assignment counts it.
fn tighten(function: &Function, roomy: Fit, convention: &mut Convention, request: &Request<'_>) -> Fit {
    let flow = Flow::new(&function.body);
    let ranges = measure(function, &flow, convention);
    let mut tight = plan(function, flow, ranges, convention, request, true);
    let copy_weight = |fit: &Fit| {
        let (mut trial, mut allocation) = (function.clone(), Allocation::default());
        assign::run(
            &mut trial,
            &fit.flow,
            &fit.ranges,
            &fit.plan,
            convention,
            request.settings,
            &mut allocation,
        )
        .ok()?;
        let mut defs = trial.body.blocks.values().flat_map(|data| &data.insts).flat_map(Inst::defs);
        let is_cheap = |&def: &Reg| {
            def.file() != File::General
                || def.is_constant()
                || def.number() < fit.plan.cheap[File::General].end()
        };
        defs.all(is_cheap).then_some(allocation.copy_weight)
    };
    let affordable =
        || copy_weight(&roomy).unwrap_or(0) + plan::tolerance(function, &roomy.flow, request.settings);
    if copy_weight(&tight).is_none_or(|weight| weight > affordable()) {
        return roomy;
    }
    tight.plan.is_good = true;
    tight
}
