//! Rematerialisation: lowers register pressure by computing cheap values again where they are used, instead of keeping them.
//!
//! Sharing and hoisting leave such values live for long: `x + 1` to `x + 15`, or a loop's invariant addresses.
//! The pressure is taken down one step of occupancy at a time, with the values that cost least first. The step
//! whose extra warps are worth most beyond the added instructions is kept.

mod candidates;
mod idle;
mod plan;
mod rewrite;

use cranelift_entity::EntityRef;
use ir::settings::Selection;
use ir::ssa::{Cfg, Dominators, Liveness, Loops, remove_dead_code};
use sass::budgets::{counts_by_block, is_warp_specialised};
use sass::occupancy::{Steps, usable_registers};
use sass::{File, Function, Op};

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
    let (settings, mut loops) = (&context.settings.selection, None);
    let mut liveness = Liveness::new(&function.body, cfg, function.virtuals.count());
    let mut all_peaks = peaks(function, cfg, &liveness, context);
    if idle::run(function, cfg, (&liveness, &all_peaks), steps, settings) {
        liveness = Liveness::new(&function.body, cfg, function.virtuals.count());
        all_peaks = peaks(function, cfg, &liveness, context);
    }
    let (lowest, limit) = (usable_registers(steps.first(0)), usable_registers(steps.register_limit));
    // A predicate that finds no room takes a general register, so predicates go first. What would still be
    // spilled gets a second round, for the operands that the first one has kept live.
    for (file, idle) in
        [(File::Predicate, File::Predicate.size()), (File::General, lowest), (File::General, limit)]
    {
        let mut own: Vec<u32> = all_peaks.iter().map(|peak| peak[file as usize]).collect();
        let has_budgets = file == File::General && is_warp_specialised(function);
        if has_budgets {
            // Each block is taken to be as far above `idle` as it is above its register budget.
            for (peak, count) in own.iter_mut().zip(counts_by_block(function, cfg, steps.register_limit)) {
                *peak = (*peak + idle).saturating_sub(usable_registers(count));
            }
        }
        if file == File::Predicate && cfg.has_cycle() {
            for &block in cfg.order() {
                let mut is_in_loop =
                    || loops.get_or_insert_with(|| Loops::new(cfg, &Dominators::new(cfg))).depth(block) > 0;
                if repeats_many_loads(function, cfg, block, settings)
                    || (is_crowded_with_comparisons(&function.body[block].insts, settings) && is_in_loop())
                {
                    own[block.index()] += settings.remat_predicate_reserve;
                }
            }
        }
        let peak = own.iter().copied().max().unwrap_or(0);
        if peak <= idle {
            continue;
        }
        let is_last = file == File::General && (has_budgets || peak <= limit || idle == limit);
        let loops = loops.get_or_insert_with(|| Loops::new(cfg, &Dominators::new(cfg)));
        // For occupancy alone they lose more than they gain, but a spill or a lost size of block is dearer.
        let takes_floats =
            file == File::General && (peak > limit || steps.lost_block_sizes(steps.first(peak)) > 0);
        let candidates = Candidates::find(function, loops, file, first_safe, takes_floats, settings);
        let mut plan = Plan::new(function, &candidates, loops, &liveness, own, idle, settings);
        let (checkpoint, goal) = if file == File::General && !has_budgets {
            let work = work(function, loops, settings) * settings.remat_occupancy_worth;
            let (checkpoint, goal) = descend(&mut plan, steps, peak, work);
            *left_step =
                left_step.or(Some(steps.first(peak)).filter(|&count| goal < usable_registers(count)));
            (checkpoint, goal)
        } else {
            plan.relieve(idle - 1);
            (plan.checkpoint(), idle)
        };
        let Some(chosen) = plan.finish(checkpoint, goal) else {
            if file == File::General {
                break;
            }
            continue;
        };
        rewrite::apply(function, &candidates, &chosen, settings);
        remove_dead_code(&mut function.body, function.virtuals.count());
        if is_last {
            return None;
        }
        liveness = Liveness::new(&function.body, cfg, function.virtuals.count());
        all_peaks = peaks(function, cfg, &liveness, context);
    }
    Some(all_peaks)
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
