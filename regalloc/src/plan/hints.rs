//! Allocation hints: the registers and the banks that calls and operands prefer.

use ir::Block;
use ir::ssa::Terminator;
use rustc_hash::FxHashMap;
use sass::{Function, Op, Reg, RegMask, RegSet};

use super::NOWHERE;
use crate::banks;
use crate::convention::Convention;
use crate::flow::Flow;
use crate::merge::{MergeSets, Place, Set};
use crate::operands::is_value;
use crate::ranges::{Ranges, Span};

const END: u32 = u32::MAX;

/// A lane that a set of one lane should not share a bank with.
struct BankConflict {
    place: Place,
    has_fixed_bank: bool,
    cost: u64,
    next: u32,
}

#[derive(Default)]
pub struct Hints {
    /// The base that saves a set a copy to or from a register of the convention.
    fixed: FxHashMap<u32, u32>,
    /// The registers that a value should avoid if it lives across one of the calls at these points.
    calls: Vec<(RegSet, Vec<u32>)>,
    /// A linked list for each set.
    first_conflicts: Vec<u32>,
    conflicts: Vec<BankConflict>,
    /// By set: whether it has a rival in a hotter block than those that define it.
    is_invariant: Vec<bool>,
    /// The general registers whose first use costs a save and a restore.
    pub preserved: RegMask,
}

impl Hints {
    pub fn add_calls(
        &mut self,
        function: &Function,
        flow: &Flow,
        ranges: &Ranges,
        sets: &mut MergeSets,
        convention: &Convention,
    ) {
        self.preserved = convention.preserved;
        // A cold call has no say about a value that hotter code defines.
        let mut hint = |regs: &[Reg], numbers: &[u32], hottest: u32| {
            for (&value, &number) in regs.iter().zip(numbers).filter(|&(&value, _)| is_value(value)) {
                let place = sets.place_of(value);
                if let Some(base) = number.checked_sub(place.lane)
                    && sets.sets[place.set as usize].weight <= hottest
                {
                    self.fixed.entry(place.set).or_insert(base);
                }
            }
        };
        hint(&function.body[Block::ENTRY].params, &convention.parameters, u32::MAX);
        for &block in flow.order() {
            let data = &function.body[block];
            if let Terminator::Return(results) = &data.terminator {
                hint(results, &convention.returned, u32::MAX);
            }
            if convention.calls.is_empty() {
                continue;
            }
            for (inst, point) in
                data.insts.iter().zip(ranges.start(block) + 1..).filter(|it| it.0.op == Op::INVOKE)
            {
                let call = convention.call(inst);
                let hottest = if data.cold { flow.weight(block) } else { u32::MAX };
                hint(inst.uses(), &call.arguments, hottest);
                hint(inst.defs(), &call.results, hottest);
                match self.calls.iter_mut().find(|calls| calls.0 == call.clobbers) {
                    Some((_, points)) => points.push(point),
                    None => self.calls.push((call.clobbers, vec![point])),
                }
            }
        }
    }

    pub fn add_banks(&mut self, function: &Function, flow: &Flow, sets: &mut MergeSets) {
        self.first_conflicts = vec![END; sets.sets.len()];
        self.is_invariant = vec![false; sets.sets.len()];
        for &block in flow.order().iter().filter(|&&block| !function.body[block].cold) {
            banks::conflicts(&function.body[block].insts, |first, second, cost| {
                let (first, second) = (sets.place_of(first), sets.place_of(second));
                let is_wide = |place: Place| sets.sets[place.set as usize].lanes.len() > 1;
                let cost = u64::from(cost) * u64::from(flow.weight(block));
                for (ours, place) in
                    [(first, second), (second, first)].into_iter().filter(|pair| !is_wide(pair.0))
                {
                    let own_weight = sets.sets[ours.set as usize].weight;
                    self.is_invariant[ours.set as usize] |= own_weight < flow.weight(block);
                    let next = std::mem::replace(
                        &mut self.first_conflicts[ours.set as usize],
                        self.conflicts.len() as u32,
                    );
                    self.conflicts.push(BankConflict { place, has_fixed_bank: is_wide(place), cost, next });
                }
            });
        }
    }

    #[inline]
    pub fn fixed(&self, set: u32) -> Option<u32> {
        if self.fixed.is_empty() { None } else { self.fixed.get(&set).copied() }
    }

    pub fn is_invariant(&self, set: u32) -> bool {
        self.is_invariant.get(set as usize) == Some(&true)
    }

    /// The registers that a call would change while the set is live.
    pub fn avoided(&self, set: &Set) -> RegMask {
        let mut avoided = RegMask::EMPTY;
        for (clobbers, points) in &self.calls {
            let crosses = |span: &Span| {
                points
                    .get(points.partition_point(|&point| point <= span.start))
                    .is_some_and(|&it| it < span.end)
            };
            if set.lanes.iter().flatten().any(crosses) {
                avoided |= clobbers[set.file];
            }
        }
        avoided
    }

    /// The better bank for a set, given the rivals for which `base_of` is not [`NOWHERE`].
    pub fn bank(&self, set: u32, base_of: impl Fn(u32) -> u8) -> Option<u32> {
        let mut costs = [0; 2];
        let mut next = *self.first_conflicts.get(set as usize)?;
        while let Some(conflict) = self.conflicts.get(next as usize) {
            let base = if conflict.has_fixed_bank { 0 } else { base_of(conflict.place.set) };
            if base != NOWHERE && conflict.place.set != set {
                costs[(u32::from(base) + conflict.place.lane) as usize % 2] += conflict.cost;
            }
            next = conflict.next;
        }
        (costs[0] != costs[1]).then_some(u32::from(costs[1] < costs[0]))
    }
}
