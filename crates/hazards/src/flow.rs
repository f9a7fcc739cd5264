//! Runs the analyses over the blocks until what reaches each block stops growing.
//!
//! A state only ever gets worse, so a hazard that is found on the way lies on a real path.

use std::collections::{BTreeMap, BTreeSet};

use crate::arrival::Unannounced;
use crate::in_flight::{InFlight, Pending};
use crate::program::{Edge, Program};
use crate::recent::{Carried, Recent};
use crate::spacing::Table;
use crate::{Closest, Hazard, Pairing, Section};

/// Code with this many hazards is not worth the time that finding the rest may take.
const ENOUGH_HAZARDS: usize = 10_000;

#[derive(Clone, Default)]
struct State {
    recent: Vec<Carried>,
    pending: Vec<Pending>,
    unannounced: Unannounced,
}

/// Adds the entries of `new` to `known`; both are sorted by `key`. Says whether that changed anything.
fn merge<T: Copy + PartialEq, K: Ord>(
    known: &mut Vec<T>,
    new: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
    meet: impl Fn(T, T) -> T,
) -> bool {
    let (count, mut cursor, mut changed) = (known.len(), 0, false);
    for entry in new {
        while cursor < count && key(&known[cursor]) < key(&entry) {
            cursor += 1;
        }
        if cursor < count && key(&known[cursor]) == key(&entry) {
            let met = meet(known[cursor], entry);
            changed |= std::mem::replace(&mut known[cursor], met) != met;
        } else {
            known.push(entry);
        }
    }
    if known.len() > count && count > 0 {
        known.sort_by_key(key);
    }
    changed || known.len() > count
}

pub(crate) fn explore(
    section: &Section,
    hazards: &mut Vec<Hazard>,
    closest: Option<&mut BTreeMap<Pairing, Closest>>,
) {
    let program = Program::new(section, hazards);
    let mut recent = Recent::new(Table::of(section.target), &program.accesses, closest);
    let mut in_flight = InFlight::new(&program.accesses);
    let mut entering = vec![State::default(); program.blocks.len()];
    // For a block that ends in a call: what it had in flight, and the blocks that return to it.
    let mut at_call: BTreeMap<usize, (Vec<u32>, Vec<usize>)> = BTreeMap::new();
    for (index, block) in program.blocks.iter().enumerate() {
        for edge in &program.edges[block.edges.clone()] {
            if let Edge::Return { call } = *edge {
                at_call.entry(call).or_default().1.push(index);
            }
        }
    }
    let mut entries: Vec<u32> =
        section.subroutines.iter().map(|&offset| offset / crate::program::WORD_BYTES as u32).collect();
    entries.sort_unstable();
    let function_of = |inst: u32| entries.partition_point(|&entry| entry <= inst);
    let has_warpgroup_products =
        program.steps.iter().any(|step| step.queue == Some(crate::class::Queue::Warpgroup));
    let (mut leaving, mut waiting) = (State::default(), (0..program.blocks.len()).collect::<BTreeSet<_>>());
    while let Some(index) = waiting.pop_first().filter(|_| hazards.len() < ENOUGH_HAZARDS) {
        let block = &program.blocks[index];
        recent.begin(&entering[index].recent);
        in_flight.begin(&entering[index].pending);
        for (inst, step) in section.insts[block.insts.clone()].iter().zip(&program.steps[block.insts.clone()])
        {
            in_flight.step(inst, step, hazards);
            recent.step(step.accesses.clone(), step.stall, hazards);
        }
        if has_warpgroup_products {
            leaving.unannounced = entering[index].unannounced.through(section, &program, block, hazards);
        }
        recent.carry(&mut leaving.recent);
        if block.escapes {
            recent.escape(&leaving.recent, block.insts.end - 1, hazards);
            in_flight.escape(block.insts.end - 1, hazards);
        }
        in_flight.carry(&mut leaving.pending);
        if let Some((known, returns)) = at_call.get_mut(&index)
            && merge(
                known,
                leaving.pending.iter().map(|pending| pending.access),
                |&access| access,
                |same, _| same,
            )
        {
            waiting.extend(returns.iter().copied());
        }
        for &edge in &program.edges[block.edges.clone()] {
            let (target, call) = match edge {
                Edge::To(target) => (target, None),
                Edge::Return { call } => (call + 1, at_call.get(&call)),
            };
            // What one caller left in flight does not come back to another.
            let function = function_of(program.blocks[target].insts.start as u32);
            let arrives = |pending: &Pending| {
                call.is_none_or(|(own, _)| {
                    function_of(program.accesses[pending.access as usize].inst) != function
                        || own.binary_search(&pending.access).is_ok()
                })
            };
            let known = &mut entering[target];
            let younger = merge(
                &mut known.recent,
                leaving.recent.iter().copied(),
                |each| (each.access, each.slot),
                Ord::min,
            );
            let more = merge(
                &mut known.pending,
                leaving.pending.iter().copied().filter(arrives),
                |each| each.access,
                Pending::meet,
            );
            if known.unannounced.add(leaving.unannounced) || younger || more {
                waiting.insert(target);
            }
        }
    }
}
