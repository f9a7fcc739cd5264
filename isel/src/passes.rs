//! The passes on selected code, in the order in which they run. Only [`make_moves_real`] is required.

use ir::ssa::{self, Cfg, Liveness};
use ir::{Block, LaunchBounds};
use sass::budgets::is_warp_specialised;
use sass::occupancy::{Steps, usable_registers};
use sass::{File, Function, Inst, Op, Reg};

use crate::pressure::{Peaks, peaks};
use crate::uniform::{self, Facts};
use crate::{Context, moves, rematerialise, speculate};

pub type Pass = fn(&mut Function, &mut Notes, &Context<'_>);

/// What selection and each pass leave for the passes after them.
pub struct Notes {
    facts: Facts,
    bounds: LaunchBounds,
    promotion: Promotion,
    /// From rematerialisation to speculation: the graph, and the register pressure if it is still valid.
    pressure: Option<(Cfg, Option<Peaks>)>,
    /// The step of occupancy that rematerialisation has added instructions to get below.
    pub left_step: Option<u32>,
}

enum Promotion {
    NotTried,
    Safe,
    /// These blocks write uniform registers while the warp is divergent, so promotion may have to be undone.
    Tentative {
        writers: Vec<Block>,
        original: Box<Function>,
    },
    Undone,
}

impl Notes {
    pub(crate) fn new(facts: Facts, bounds: LaunchBounds) -> Self {
        Self { facts, bounds, promotion: Promotion::NotTried, pressure: None, left_step: None }
    }

    fn steps(&self, function: &Function, context: &Context<'_>) -> Steps {
        let Context { register_limit, placement, settings, .. } = *context;
        Steps::of(function, register_limit, &self.bounds, placement, &settings.scheduling)
    }
}

fn is_shareable(inst: &Inst) -> bool {
    !matches!(inst.op, Op::COPY | Op::UNDEF) && inst.kept().is_empty()
}

/// A predicate is scarce, and cheap to compute again.
fn is_predicate(inst: &Inst) -> bool {
    inst.defs().iter().any(|def| def.is_virtual() && def.file().is_predicate())
}

/// Removes the redundancy that selection creates.
pub fn number_values(function: &mut Function, _: &mut Notes, _: &Context<'_>) {
    ssa::number_values(&mut function.body, function.virtuals.count(), |earlier, earlier_block, _, block| {
        is_shareable(earlier) && (earlier_block == block || !(is_predicate(earlier) || earlier.op == Op::MOV))
    });
}

pub fn combine(function: &mut Function, notes: &mut Notes, context: &Context<'_>) {
    crate::combine::combine(function, &notes.facts, &context.settings.selection);
}

/// Moves out of loops what does not change in them.
pub fn hoist_invariants(function: &mut Function, notes: &mut Notes, context: &Context<'_>) {
    let count = function.virtuals.count();
    let weight = |reg: Reg| u32::from(reg.file() == File::General);
    let limit = context.register_limit.min(context.settings.selection.hoist_pressure_limit);
    let steps = notes.steps(function, context);
    let limit = |peak: u32| match steps.lost_block_sizes(steps.first(limit))
        > steps.lost_block_sizes(steps.first(peak))
    {
        true => usable_registers(limit),
        false => limit,
    };
    let may_move = |inst: &Inst, _, _| is_shareable(inst) && !is_predicate(inst);
    if ssa::hoist_invariants(&mut function.body, count, limit, &context.settings.optimizer, weight, may_move)
    {
        ssa::number_values(&mut function.body, count, |earlier, earlier_block, _, block| {
            earlier_block == block && is_shareable(earlier)
        });
    }
}

pub fn make_moves_real(function: &mut Function, _: &mut Notes, _: &Context<'_>) {
    moves::make_real(function);
}

/// Moves values to the uniform registers. [`confirm_uniform`] must follow.
pub fn promote_uniform(function: &mut Function, notes: &mut Notes, context: &Context<'_>) {
    if !context.settings.selection.uniform {
        return;
    }
    let Some(writers) = uniform::divergent_writes::find(function, &notes.facts) else { return };
    notes.promotion = match writers.is_empty() {
        true => Promotion::Safe,
        false => Promotion::Tentative { writers, original: Box::new(function.clone()) },
    };
    uniform::promote(function, &notes.facts, &context.settings.selection);
}

/// Frees registers where they are dear, by computing cheap values again.
pub fn rematerialise(function: &mut Function, notes: &mut Notes, context: &Context<'_>) {
    let cfg = Cfg::new(&function.body);
    // A divergent write can hit a uniform value that only another path holds. That is confirmed for promoted ones alone.
    let first_safe = match &notes.promotion {
        Promotion::Safe => 0,
        Promotion::Tentative { original, .. } => original.virtuals.count(),
        Promotion::NotTried | Promotion::Undone => usize::MAX,
    };
    let steps = notes.steps(function, context);
    let peaks = rematerialise::run(function, &cfg, steps, first_safe, &mut notes.left_step, context);
    notes.pressure = Some((cfg, peaks));
}

/// Spends the registers that are not dear, on moving slow instructions above branches.
pub fn speculate(function: &mut Function, notes: &mut Notes, context: &Context<'_>) {
    let (cfg, known) = notes.pressure.take().unwrap_or_else(|| (Cfg::new(&function.body), None));
    let settings = context.settings;
    if settings.selection.speculate
        && settings.opt_level > 1
        && cfg.order().len() > 2
        && !is_warp_specialised(function)
    {
        let peaks = known.unwrap_or_else(|| {
            let liveness = Liveness::new(&function.body, &cfg, function.virtuals.count());
            peaks(function, &cfg, &liveness, context)
        });
        let steps = notes.steps(function, context);
        speculate::run(function, &cfg, &peaks, steps, context);
    }
}

/// Completes [`promote_uniform`] now that live ranges are known. If a divergent write could hit a promoted
/// value, the function goes back to what it was before promotion.
pub fn confirm_uniform(function: &mut Function, notes: &mut Notes, context: &Context<'_>) {
    if matches!(notes.promotion, Promotion::NotTried) {
        return;
    }
    if context.target.prefers_uniform_constants() {
        uniform::load_constants(function, &context.settings.selection);
    }
    if let Promotion::Tentative { writers, original } =
        std::mem::replace(&mut notes.promotion, Promotion::Safe)
        && !uniform::divergent_writes::are_harmless(
            function,
            &notes.facts,
            &writers,
            original.virtuals.count(),
        )
    {
        (*function, notes.promotion) = (*original, Promotion::Undone);
    }
}

/// [`rematerialise`], if [`confirm_uniform`] has undone it.
pub fn rematerialise_again(function: &mut Function, notes: &mut Notes, context: &Context<'_>) {
    if matches!(notes.promotion, Promotion::Undone) {
        rematerialise(function, notes, context);
    }
}

/// [`speculate`], likewise.
pub fn speculate_again(function: &mut Function, notes: &mut Notes, context: &Context<'_>) {
    if matches!(notes.promotion, Promotion::Undone) {
        speculate(function, notes, context);
    }
}
