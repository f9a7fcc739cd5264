//! Runs the analyses over the blocks until what reaches each block stops growing.
//!
//! A state only ever gets worse, so a hazard that is found on the way lies on a real path.

use std::collections::{BTreeMap, BTreeSet};

use crate::arrival::Unannounced;
use crate::class::Queue;
use crate::in_flight::{InFlight, Likeness, Pending};
use crate::program::{Edge, Program};
use crate::recent::{Carried, Recent};
use crate::spacing::Table;
use crate::{Hazard, Pair, Section};

/// Code with this many hazards is not worth the time that finding the rest may take.
const ENOUGH_HAZARDS: usize = 10_000;

#[derive(Clone, Default)]
struct State {
    recent: Vec<Carried>,
    pending: Vec<Pending>,
    unannounced: Unannounced,
}

/// Adds each entry of `new` that no entry of `known` with the same key `covers`. Both are sorted by key.
/// Says whether any was added.
fn merge<T: Copy, K: Ord>(
    known: &mut Vec<T>,
    new: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
    covers: impl Fn(&T, &T) -> bool,
) -> bool {
    // The join of a large switch knows thousands, so nothing before the first new entry is walked or sorted.
    let (count, mut cursor, mut first_new) = (known.len(), 0, None);
    for entry in new {
        let wanted = key(&entry);
        cursor += known[cursor..count].partition_point(|each| key(each) < wanted);
        let is_alike = |each: &&T| key(each) == wanted;
        let mut alike = known[cursor..count]
            .iter()
            .take_while(is_alike)
            .chain(known[count..].iter().rev().take_while(is_alike));
        if !alike.any(|each| covers(each, &entry)) {
            first_new.get_or_insert(cursor);
            known.push(entry);
        }
    }
    if let Some(first) = first_new.filter(|&first| first < count) {
        known[first..].sort_by_key(key);
    }
    known.len() > count
}

/// A block that ends in a call within the section.
#[derive(Default)]
struct Call {
    /// The kinds of access that it leaves in flight, sorted.
    in_flight: Vec<Likeness>,
    /// The blocks that return to it.
    returns: Vec<usize>,
}

struct Flow<'a> {
    program: &'a Program,
    entering: Vec<State>,
    waiting: BTreeSet<usize>,
    calls: BTreeMap<usize, Call>,
}

impl Flow<'_> {
    fn follow(&mut self, edge: Edge, leaving: &State) {
        let (target, call) = match edge {
            Edge::To(target) => (target, None),
            Edge::Return { call } => (call + 1, self.calls.get(&call)),
        };
        // What one call left in flight does not come back after another.
        let caller = self.program.blocks[target].function;
        let arrives = |pending: &Pending| {
            call.is_none_or(|call| {
                pending.likeness.function() != caller
                    || call.in_flight.binary_search(&pending.likeness).is_ok()
            })
        };
        let known = &mut self.entering[target];
        let younger = merge(
            &mut known.recent,
            leaving.recent.iter().copied(),
            |each| (each.access, each.slot),
            |known, new| known.age <= new.age,
        );
        let more = merge(
            &mut known.pending,
            leaving.pending.iter().copied().filter(arrives),
            |each| each.likeness,
            Pending::covers,
        );
        if known.unannounced.add(leaving.unannounced) || younger || more {
            self.waiting.insert(target);
        }
    }
}

pub(crate) fn explore(section: &Section, hazards: &mut Vec<Hazard>, visit: Option<&mut dyn FnMut(Pair)>) {
    let program = Program::new(section, hazards);
    let mut recent = Recent::new(Table::of(section.target), &program.accesses, visit);
    let mut in_flight = InFlight::new(&program.accesses);
    let count = program.blocks.len();
    let mut flow = Flow {
        program: &program,
        entering: vec![State::default(); count],
        waiting: (0..count).collect(),
        calls: BTreeMap::new(),
    };
    // What the blocks that return last left, so that one call can be followed without all the others.
    let mut returned: BTreeMap<usize, State> = BTreeMap::new();
    for (index, block) in program.blocks.iter().enumerate() {
        for edge in &program.edges[block.edges.clone()] {
            if let Edge::Return { call } = *edge {
                flow.calls.entry(call).or_default().returns.push(index);
                returned.entry(index).or_default();
            }
        }
    }
    let has_warpgroup_products = program.steps.iter().any(|step| step.queue == Some(Queue::Warpgroup));
    let mut leaving = State::default();
    while let Some(index) = flow.waiting.pop_first().filter(|_| hazards.len() < ENOUGH_HAZARDS) {
        let (block, entering) = (&program.blocks[index], &flow.entering[index]);
        recent.begin(&entering.recent);
        leaving.unannounced = entering.unannounced;
        in_flight.begin(&entering.pending, block.function);
        for (inst, step) in section.insts[block.insts.clone()].iter().zip(&program.steps[block.insts.clone()])
        {
            in_flight.step(inst, step, hazards);
            recent.step(step.accesses.clone(), step.stall, hazards);
            if has_warpgroup_products {
                leaving.unannounced.step(inst, step, &in_flight, hazards);
            }
        }
        recent.carry(&mut leaving.recent);
        if block.escapes {
            recent.escape(&leaving.recent, block.insts.end - 1, hazards);
            in_flight.escape(block.insts.end - 1, hazards);
        }
        in_flight.carry(&mut leaving.pending);
        if let Some(kept) = returned.get_mut(&index) {
            kept.clone_from(&leaving);
        }
        if let Some(call) = flow.calls.get_mut(&index)
            && merge(
                &mut call.in_flight,
                leaving.pending.iter().map(|pending| pending.likeness),
                |&likeness| likeness,
                |_, _| true,
            )
        {
            for from in call.returns.clone() {
                flow.follow(Edge::Return { call: index }, &returned[&from]);
            }
        }
        program.edges[block.edges.clone()].iter().for_each(|&edge| flow.follow(edge, &leaving));
    }
}
