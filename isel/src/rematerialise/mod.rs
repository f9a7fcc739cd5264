//! Rematerialisation: lowers register pressure by computing cheap values again where they are used, instead of keeping them.
//!
//! Sharing and hoisting leave such values live for long: `x + 1` to `x + 15`, or a loop's invariant addresses.
//! The pressure is taken down one step of occupancy at a time, with the values that cost least first. The step
//! whose extra warps are worth most beyond the added instructions is kept.

mod candidates;
mod idle;
mod plan;
mod rewrite;

use std::cell::OnceCell;

use cranelift_entity::EntityRef;
use ir::settings::Selection;
use ir::ssa::{Cfg, Dominators, Liveness, Loops, remove_dead_code};
use sass::budgets::{counts_by_block, is_warp_specialised};
use sass::occupancy::{Steps, usable_registers};
use sass::{File, Function, Op, Reg};

use crate::Context;
use crate::pressure::{Peaks, peaks};
use candidates::Candidates;
use plan::{Checkpoint, Plan};

/// Returns the pressure, if that is still known.
/// `left_step` becomes the count that the function needed, if it now needs a lower one.
/// Uniform values that are numbered below `first_safe` live no longer than before.
pub(crate) fn run(
    function: &mut Function,
    cfg: &Cfg,
    steps: Steps,
    first_safe: usize,
    left_step: &mut Option<u32>,
    context: &Context<'_>,
) -> Option<Peaks> {
    let mut rounds = Rounds { cfg, steps, first_safe, context, loops: OnceCell::new(), left_step };
    let mut pressure = Pressure::of(function, cfg, context);
    if idle::run(function, cfg, (&pressure.liveness, &pressure.peaks), steps, &context.settings.selection) {
        pressure = Pressure::of(function, cfg, context);
    }
    // A predicate that finds no room takes a general register, so predicates go first.
    if rounds.relieve_predicates(function, &pressure) {
        pressure = Pressure::of(function, cfg, context);
    }
    let (lowest, limit) = (usable_registers(steps.first(0)), usable_registers(steps.register_limit));
    let is_changed = if is_warp_specialised(function) {
        rounds.meet_budgets(function, &pressure, lowest)
    } else {
        rounds.gain_occupancy(function, &pressure, lowest)
    };
    if !is_changed {
        return Some(pressure.peaks);
    }
    // What would still be spilled gets a second round, for the operands that the first one has kept live.
    if is_warp_specialised(function) || lowest == limit || highest(&pressure.of_file(File::General)) <= limit
    {
        return None;
    }
    pressure = Pressure::of(function, cfg, context);
    (!rounds.gain_occupancy(function, &pressure, limit)).then_some(pressure.peaks)
}

struct Pressure {
    liveness: Liveness<Reg>,
    peaks: Peaks,
}

impl Pressure {
    fn of(function: &Function, cfg: &Cfg, context: &Context<'_>) -> Self {
        let liveness = Liveness::new(&function.body, cfg, function.virtuals.count());
        Self { peaks: peaks(function, cfg, &liveness, context), liveness }
    }

    fn of_file(&self, file: File) -> Vec<u32> {
        self.peaks.iter().map(|peak| peak[file as usize]).collect()
    }
}

fn highest(peaks: &[u32]) -> u32 {
    peaks.iter().copied().max().unwrap_or(0)
}

/// Each round returns whether it changed the function, and leaves alone the blocks whose peak is at most `idle`.
struct Rounds<'a> {
    cfg: &'a Cfg,
    steps: Steps,
    first_safe: usize,
    context: &'a Context<'a>,
    loops: OnceCell<Loops>,
    left_step: &'a mut Option<u32>,
}

impl Rounds<'_> {
    fn loops(&self) -> &Loops {
        self.loops.get_or_init(|| Loops::new(self.cfg, &Dominators::new(self.cfg)))
    }

    fn relieve_predicates(&self, function: &mut Function, pressure: &Pressure) -> bool {
        let (settings, mut peaks) = (&self.context.settings.selection, pressure.of_file(File::Predicate));
        let has_cycle = self.cfg.has_cycle();
        for &block in self.cfg.order().iter().filter(|_| has_cycle) {
            if repeats_many_loads(function, self.cfg, block, settings)
                || is_crowded_with_comparisons(&function.body[block].insts, settings)
                    && self.loops().depth(block) > 0
            {
                peaks[block.index()] += settings.remat_predicate_reserve;
            }
        }
        let idle = File::Predicate.size();
        self.round(function, pressure, File::Predicate, (peaks, idle), |plan, _| get_below(plan, idle))
    }

    fn meet_budgets(&self, function: &mut Function, pressure: &Pressure, idle: u32) -> bool {
        let mut peaks = pressure.of_file(File::General);
        // Each block is taken to be as far above `idle` as it is above its register budget.
        for (peak, count) in
            peaks.iter_mut().zip(counts_by_block(function, self.cfg, self.steps.register_limit))
        {
            *peak = (*peak + idle).saturating_sub(usable_registers(count));
        }
        self.round(function, pressure, File::General, (peaks, idle), |plan, _| get_below(plan, idle))
    }

    fn gain_occupancy(&mut self, function: &mut Function, pressure: &Pressure, idle: u32) -> bool {
        let (settings, peaks) = (&self.context.settings.selection, pressure.of_file(File::General));
        let (steps, peak, mut left_step) = (self.steps, highest(&peaks), None);
        let is_changed = self.round(function, pressure, File::General, (peaks, idle), |plan, function| {
            let work = work(function, self.loops(), settings) * settings.remat_occupancy_worth;
            let (checkpoint, goal) = descend(plan, steps, peak, work);
            left_step = Some(steps.first(peak)).filter(|&count| goal < usable_registers(count));
            (checkpoint, goal)
        });
        *self.left_step = self.left_step.or(left_step);
        is_changed
    }

    /// `choose` returns the point of the plan to keep, and the pressure there.
    fn round(
        &self,
        function: &mut Function,
        pressure: &Pressure,
        file: File,
        (peaks, idle): (Vec<u32>, u32),
        choose: impl FnOnce(&mut Plan<'_>, &Function) -> (Checkpoint, u32),
    ) -> bool {
        let (settings, steps, peak) = (&self.context.settings.selection, self.steps, highest(&peaks));
        if peak <= idle {
            return false;
        }
        // For occupancy alone they lose more than they gain, but a spill or a lost size of block is dearer.
        let takes_floats = file == File::General
            && (peak > usable_registers(steps.register_limit)
                || steps.lost_block_sizes(steps.first(peak)) > 0);
        let candidates =
            Candidates::find(function, self.loops(), file, self.first_safe, takes_floats, settings);
        let mut plan =
            Plan::new(function, &candidates, self.loops(), &pressure.liveness, peaks, idle, settings);
        let (checkpoint, goal) = choose(&mut plan, function);
        let Some(chosen) = plan.finish(checkpoint, goal) else { return false };
        rewrite::apply(function, &candidates, &chosen, settings);
        remove_dead_code(&mut function.body, function.virtuals.count());
        true
    }
}

fn get_below(plan: &mut Plan<'_>, goal: u32) -> (Checkpoint, u32) {
    plan.relieve(goal - 1);
    (plan.checkpoint(), goal)
}

/// Whether the block is a loop whose loads the scheduler will want to start together. Each takes a predicate
/// for the carry of its address or for a test of its value, and with only one to go round they run in turn.
fn repeats_many_loads(function: &Function, cfg: &Cfg, block: ir::Block, settings: &Selection) -> bool {
    let loads = function.body[block].insts.iter().filter(|inst| inst.op == Op::LDG && inst.guard().is_none());
    let repeats = |&next: &ir::Block| next == block || cfg.successors(next) == [block];
    cfg.successors(block).iter().any(repeats) && loads.count() >= settings.remat_many_loads
}

/// A guard is read long after its comparison, so several have to be on their way at once.
fn is_crowded_with_comparisons(insts: &[sass::Inst], settings: &Selection) -> bool {
    let comparisons = insts.iter().filter(|inst| matches!(inst.op, Op::ISETP | Op::FSETP)).count();
    comparisons >= settings.remat_many_comparisons && 3 * comparisons >= insts.len()
}

/// Returns the best point of the plan, and the pressure there.
fn descend(plan: &mut Plan<'_>, steps: Steps, peak: u32, work: f32) -> (Checkpoint, u32) {
    // Any instruction is cheaper than a spill.
    let mut count = steps.first(peak);
    plan.relieve(usable_registers(count));
    let unavoidable = plan.cost();
    let time = |count: u32, cost: f32| (cost - unavoidable) / work + steps.exposed_latency(count);
    let mut best = (steps.exposed_latency(count), count, plan.checkpoint());
    while let Some(lower) =
        steps.before(count).filter(|&lower| work > 0.0 && plan.relieve(usable_registers(lower)))
    {
        count = lower;
        if time(count, plan.cost()) < best.0 {
            best = (time(count, plan.cost()), count, plan.checkpoint());
        }
    }
    (best.2, usable_registers(best.1))
}

/// Roughly the cycles that one warp takes of the pipes and of the memory system.
fn work(function: &Function, loops: &Loops, settings: &Selection) -> f32 {
    let cycles = |inst: &sass::Inst| match inst.op {
        Op::LDG | Op::STG | Op::LD | Op::ST => settings.remat_global_access_cycles,
        _ if inst.effects().is_empty() => 1.0,
        _ => settings.remat_effect_cycles,
    };
    let of_block = |&block: &ir::Block| {
        function.frequency(loops, block) * function.body[block].insts.iter().map(cycles).sum::<f32>()
    };
    loops.order().iter().map(of_block).sum::<f32>().max(1.0)
}
