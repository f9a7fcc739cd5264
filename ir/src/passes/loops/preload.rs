//! Starts a loop's global loads an iteration early, so that the rest of the iteration hides their latency.
//!
//! The first iteration's loads go before the loop. The others start once their registers are free, guarded by the
//! loop's own test, so nothing is read that the program would not have read.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ahead::Ahead;
use super::iteration::Iteration;
use super::{EdgeId, Nest, Simple};
use crate::passes::Context;
use crate::passes::cost::{cost, limit_from, registers};
use crate::ssa::{Instruction, Pressure, Substitution};
use crate::{Block, Effects, Function, FunctionKind, Inst, Op, Type, Value};

/// What a barrier, an inner loop or a global load counts as, among the work that hides a load.
const LONG_WAIT: u32 = 64;

/// An instruction's block and its index there.
type Place = (Block, usize);

struct Plan {
    ahead: Ahead,
    entry: EdgeId,
    /// Each load, and the instruction before which that of the next iteration starts.
    loads: Vec<(Inst, Place)>,
}

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function, context: &Context) -> bool {
    let Some(nest) = Nest::new(function) else { return false };
    let planner = Planner { function, nest: &nest, barriers_order_global: OnceCell::new() };
    let mut plans: Vec<_> =
        nest.simple_loops().filter_map(|found| Some((found.id, planner.plan(&found, context)?))).collect();
    if plans.is_empty() {
        return false;
    }
    let weight = |value| registers(&function.values, value);
    let pressure = Pressure::new(&function.body, &nest.loops, function.values.count(), weight);
    let available = limit_from(function, context.hardware)(pressure.of_function());
    let mut taken = FxHashSet::default();
    plans.retain(|(id, plan)| {
        let added: u32 = plan.loads.iter().flat_map(|(load, _)| load.results()).map(|&it| weight(it)).sum();
        let blocks = nest.loops.blocks(*id);
        let percent =
            context.settings.at(function.body[plan.ahead.latch.0].end_pos).optimizer.preload_pressure_percent;
        let is_kept = pressure.of_loop(&nest.loops, *id) + added < available * percent / 100
            && !blocks.iter().any(|block| taken.contains(block));
        taken.extend(blocks.iter().copied().filter(|_| is_kept));
        is_kept
    });
    let mut replaced = Vec::new();
    for (_, plan) in &plans {
        plan.apply(function, &mut replaced);
    }
    let mut substitution = Substitution::new(function.values.count());
    replaced.into_iter().for_each(|(result, param)| substitution.replace(result, param));
    substitution.apply(&mut function.body);
    !plans.is_empty()
}

/// Whether it writes global memory, or may learn that another thread has.
fn may_change_global(inst: &Inst) -> bool {
    inst.effects().intersects(Effects::WRITES_GLOBAL | Effects::ORDERED | Effects::ASYNC)
        && !inst.is_barrier()
}

/// Whether a barrier can make a write to global memory visible. Warps may meet at different barrier instructions,
/// so this is a property of the whole kernel.
fn barriers_order_global(function: &Function, nest: &Nest) -> bool {
    let mut pending = Vec::new();
    for &block in nest.loops.order() {
        let insts = &function.body[block].insts;
        let Some(first) = insts.iter().position(may_change_global) else { continue };
        // A callee or an intrinsic may be a barrier too.
        if insts[first..].iter().any(|inst| inst.effects().contains(Effects::FENCE)) {
            return true;
        }
        pending.push(block);
    }
    let mut is_reached = vec![false; function.body.blocks.len()];
    while let Some(block) = pending.pop() {
        for next in function.body[block].terminator.edges().iter().map(|edge| edge.target) {
            if !std::mem::replace(&mut is_reached[next.as_u32() as usize], true) {
                if function.body[next].insts.iter().any(|inst| inst.effects().contains(Effects::FENCE)) {
                    return true;
                }
                pending.push(next);
            }
        }
    }
    function.kind != FunctionKind::Kernel
}

struct Planner<'a> {
    function: &'a Function,
    nest: &'a Nest,
    barriers_order_global: OnceCell<bool>,
}

impl Planner<'_> {
    fn plan(&self, found: &Simple, context: &Context) -> Option<Plan> {
        let (body, loops) = (&self.function.body, &self.nest.loops);
        let (header, settings) = (found.blocks[0], found.settings(self.function, context.settings));
        let depth = loops.depth(header);
        // Early loads hold registers, which such a loop is not worth.
        if body[header].light {
            return None;
        }
        let &[entry] = &self.nest.entries(found)[..] else { return None };
        let ahead = Ahead::new(self.function, self.nest, found)?;
        let insts = || found.blocks.iter().flat_map(|&block| &body[block].insts);
        // Even read-only data may come from an earlier kernel that the loop waits for, and a clock may time the load.
        let is_ordered = |inst: &Inst| match inst.op {
            Op::Special(special) => special.is_volatile(),
            _ => inst.effects().contains(Effects::FENCE) && !inst.is_barrier(),
        };
        if insts().any(is_ordered) {
            return None;
        }
        let barriers_order_global =
            || *self.barriers_order_global.get_or_init(|| barriers_order_global(self.function, self.nest));
        let may_change =
            insts().any(|inst| may_change_global(inst) || inst.is_barrier() && barriers_order_global());

        let mut loads = Vec::new();
        for &block in found.blocks.iter().filter(|&&block| loops.depth(block) == depth && !body[block].cold) {
            let is_first = |inst: &&Inst| {
                inst.global_load().is_some() && inst.uses().iter().all(|&it| ahead.is_early(it))
            };
            for load in body[block].insts.iter().filter(is_first) {
                let effects = load.effects();
                // One that stays behind would make the iteration wait as long as before.
                if !self.nest.always_runs(found, block)
                    || effects.must_run()
                    || may_change && effects.intersects(Effects::READS)
                {
                    return None;
                }
                loads.push((load.clone(), block));
            }
        }
        let (starts, hiding) = self.starts(found, &loads)?;
        let loads = loads.into_iter().map(|(load, _)| load).zip(starts).collect();
        (hiding >= settings.preload_least_work).then_some(Plan { ahead, entry, loads })
    }

    /// Where each load's registers become free, and the least work that follows such a place.
    fn starts(&self, found: &Simple, loads: &[(Inst, Block)]) -> Option<(Vec<Place>, u32)> {
        let Function { body, values, .. } = self.function;
        let owners: FxHashMap<Value, usize> = (loads.iter().enumerate())
            .flat_map(|(index, (load, _))| load.results().iter().map(move |&result| (result, index)))
            .collect();
        let mut starts = vec![None; loads.len()];
        let (mut free_from, mut work) = ((found.latch.0, body[found.latch.0].insts.len(), 0), 0);
        for &block in found.blocks.iter().rev() {
            let (data, is_always_run) = (&body[block], self.nest.always_runs(found, block));
            let mut note = |value: &Value, free_from| {
                owners.get(value).into_iter().for_each(|&index| _ = starts[index].get_or_insert(free_from));
            };
            free_from = if is_always_run { (block, data.insts.len(), work) } else { free_from };
            // A value that an edge carries lives on under another name.
            data.terminator.uses().for_each(|value| note(value, (block, 0, 0)));
            for (index, inst) in data.insts.iter().enumerate().rev() {
                inst.uses().iter().chain(inst.results()).for_each(|value| note(value, free_from));
                let is_long = inst.is_barrier()
                    || inst.global_load().is_some() && !owners.contains_key(&inst.results()[0]);
                work += if data.cold {
                    0
                } else if is_long {
                    LONG_WAIT
                } else {
                    cost(inst, values)
                };
                free_from = if is_always_run { (block, index, work) } else { free_from };
            }
            work += if self.nest.loops.innermost(block) == Some(found.id) { 0 } else { LONG_WAIT };
        }
        let starts: Vec<_> = starts.into_iter().collect::<Option<_>>()?;
        let hiding = starts.iter().map(|start| start.2).min().filter(|&work| work > 0)?;
        Some((starts.into_iter().map(|(block, index, _)| (block, index)).collect(), hiding))
    }
}

impl Plan {
    /// The original loads become dead once `replaced` is applied, and so do the early instructions that no load needs.
    fn apply(&self, function: &mut Function, replaced: &mut Vec<(Value, Value)>) {
        let Ahead { header, latch, ref early, .. } = self.ahead;
        let (params, firsts) = (function.body[header].params.clone(), self.entry.get(function).args.clone());
        let before = function.body.split_edge(self.entry.0, self.entry.1);
        let mut first =
            Iteration::new(&params, &firsts, early, &mut function.values, &mut function.body[before].insts);
        let (mut ahead, pos) = (Vec::new(), function.body[latch.0].end_pos);
        let (mut next, goes_on) = self.ahead.next(function, &mut ahead);
        let Function { body, values, .. } = function;

        // From the last to the first, so that the places stay valid.
        let mut loads: Vec<_> = self.loads.iter().collect();
        loads.sort_by_key(|(_, place)| *place);
        for &&(ref load, (block, index)) in loads.iter().rev() {
            let (outside, mut inside, mut insts) =
                (first.copy(load, values), next.copy(load, values), Vec::new());
            let (guard, fallbacks) = match inside.guard() {
                Some(guard) => (
                    values.emit(&mut insts, Op::And, Type::Pred, &[guard, goes_on], pos),
                    inside.fallbacks().to_vec(),
                ),
                None => (
                    goes_on,
                    load.results()
                        .iter()
                        .map(|&it| values.emit(&mut insts, Op::Undefined, values.ty(it), &[], pos))
                        .collect(),
                ),
            };
            inside.set_guard(guard, &fallbacks);
            for &result in load.results() {
                let param = values.fresh(values.ty(result));
                body[header].params.push(param);
                replaced.push((result, param));
            }
            body[before].terminator.edges_mut()[0].args.extend(outside.results());
            body[latch.0].terminator.edges_mut()[latch.1].args.extend(inside.results());
            body[before].insts.push(outside);
            insts.push(inside);
            body[block].insts.splice(index..index, insts);
        }
        body[header].insts.splice(0..0, ahead);
    }
}
