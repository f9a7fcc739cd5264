//! Unrolls completely the innermost loops with a small constant trip count.
//!
//! The count is found by running the instructions that decide an exit. That many copies are put in front of
//! the loop with all their tests, so the result is right whatever the count; the simplifier folds the tests.

use rustc_hash::{FxHashMap, FxHashSet};

use super::copier::Copier;
use super::{EdgeId, Nest, Simple};
use crate::passes::simplify::evaluate_integer;
use crate::ssa::Terminator;
use crate::{Block, Function, Inst, Settings, Space, Value};

/// The most blocks of a loop whose exits are run.
const MAX_EXITS_TRIED: usize = 8;
/// A loop is crowded with loads of constants if it has one for so many instructions.
const CROWDED_SPACING: u32 = 8;

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function, settings: &Settings) -> bool {
    let Some(nest) = Nest::new(function) else { return false };
    let plan = |found: Simple<'_>| {
        let [entry] = nest.entries(&found)[..] else { return None };
        let insts = || found.blocks.iter().flat_map(|&block| &function.body[block].insts);
        let indexes_locals = !function.slots.is_empty()
            && insts()
                .filter_map(|inst| inst.op.access())
                .any(|access| matches!(access.space, Space::Local | Space::Generic));
        let settings = found.settings(function, settings);
        let cost = found.cost(function);
        let accesses = insts().filter_map(|inst| inst.op.access());
        let bonus = match accesses.filter(|access| access.space == Space::Const).count() as u32 {
            _ if indexes_locals => settings.full_unroll_array_bonus,
            loads if loads * CROWDED_SPACING >= cost => settings.full_unroll_constant_bonus,
            _ => 1,
        };
        let limit = (settings.full_unroll_limit * bonus / cost).clamp(1, settings.full_unroll_trips);
        let always_run =
            found.blocks.iter().filter(|&&block| nest.dominators.dominates(block, found.latch.0));
        let trips = always_run
            .take(MAX_EXITS_TRIED)
            .filter_map(|&block| trip_count(function, &nest, &found, entry, block, limit))
            .min()?;
        Some((found.id, found.latch, trips))
    };
    let plans: Vec<_> = nest.unrollable_loops(function).filter_map(plan).collect();
    if plans.is_empty() {
        return false;
    }
    let mut copier = Copier::new(function, plans.iter().map(|&(id, ..)| nest.loops.blocks(id)));
    // The loop itself serves as the first iteration, so the edges into it stay as they are. The last copy
    // is the loop that remains.
    for &(id, latch, trips) in &plans {
        let blocks = nest.loops.blocks(id);
        let copies: Vec<_> =
            (0..trips).map(|_| (copier.copy(function, blocks), copier.latest_block(latch.0))).collect();
        let mut previous = latch;
        for &(header, end) in &copies {
            previous.redirect(function, header);
            previous = EdgeId(end, latch.1);
        }
        if let Some(&(header, _)) = copies.last() {
            previous.redirect(function, header);
            function.body[header].no_unroll = true;
        }
    }
    copier.finish(function);
    true
}

/// How often the header runs before `exiting` leaves the loop, if that is a constant up to `limit`.
fn trip_count(
    function: &Function,
    nest: &Nest,
    found: &Simple,
    entry: EdgeId,
    exiting: Block,
    limit: u32,
) -> Option<u32> {
    let Terminator::Branch(tested, edges) = &function.body[exiting].terminator else { return None };
    let leaves = edges.iter().position(|edge| !nest.loops.contains(found.id, edge.target))?;
    let params = &function.body[found.blocks[0]].params;
    let (initial, next) = (&entry.get(function).args, &found.latch.get(function).args);
    let counters: Vec<usize> =
        (0..params.len()).filter(|&position| initial[position].is_constant()).collect();
    if counters.is_empty() {
        return None;
    }
    // Only what depends on constants and such parameters alone can be run.
    let mut runnable: FxHashSet<Value> = counters.iter().map(|&position| params[position]).collect();
    let mut slice: Vec<&Inst> = Vec::new();
    for inst in found.blocks.iter().flat_map(|&block| &function.body[block].insts) {
        if let (&[result], 1..=3) = (inst.results(), inst.args().len())
            && inst.op.effects().is_empty()
            && inst.args().iter().all(|arg| arg.is_constant() || runnable.contains(arg))
        {
            runnable.insert(result);
            slice.push(inst);
        }
    }
    runnable.contains(tested).then_some(())?;
    let mut known: FxHashMap<Value, u64> = FxHashMap::default();
    let mut incoming = initial;
    for trips in 1..=limit {
        let read = |known: &FxHashMap<Value, u64>, value| {
            function.values.bits(value).or_else(|| known.get(&value).copied())
        };
        known = counters
            .iter()
            .filter_map(|&position| Some((params[position], read(&known, incoming[position])?)))
            .collect();
        for inst in &slice {
            let mut args = [0; 3];
            let has_args = inst
                .args()
                .iter()
                .zip(&mut args)
                .all(|(&arg, bits)| read(&known, arg).map(|read| *bits = read).is_some());
            if has_args
                && let Some(bits) = evaluate_integer(inst.op, function.values.ty(inst.args()[0]), args)
            {
                known.insert(inst.results()[0], bits & function.values.ty(inst.results()[0]).mask());
            }
        }
        if (*known.get(tested)? == 0) == (leaves == 1) {
            return Some(trips);
        }
        incoming = next;
    }
    None
}
