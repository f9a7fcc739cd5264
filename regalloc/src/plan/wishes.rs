//! What calls and register banks would like of the plan.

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
struct Rival {
    place: Place,
    has_fixed_bank: bool,
    cost: u64,
    next: u32,
}

#[derive(Default)]
pub struct Wishes {
    /// The base that saves a set a copy to or from a register of the convention.
    fixed: FxHashMap<u32, u32>,
    /// The registers that a value should avoid if it lives across one of the calls at these points.
    calls: Vec<(RegSet, Vec<u32>)>,
    /// A linked list for each set.
    first_rivals: Vec<u32>,
    rivals: Vec<Rival>,
    /// By set: whether it has a rival in a hotter block than those that define it.
    is_invariant: Vec<bool>,
    /// The general registers whose first use costs a save and a restore.
    pub preserved: RegMask,
}

impl Wishes {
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
        let mut wish = |regs: &[Reg], numbers: &[u32], hottest: u32| {
            for (&value, &number) in regs.iter().zip(numbers).filter(|&(&value, _)| is_value(value)) {
                let place = sets.place_of(value);
                if let Some(base) = number.checked_sub(place.lane)
                    && sets.sets[place.set as usize].weight <= hottest
                {
                    self.fixed.entry(place.set).or_insert(base);
                }
            }
        };
        wish(&function.body[Block::ENTRY].params, &convention.parameters, u32::MAX);
        for &block in flow.order() {
            let data = &function.body[block];
            if let Terminator::Return(results) = &data.terminator {
                wish(results, &convention.returned, u32::MAX);
            }
            if convention.calls.is_empty() {
                continue;
            }
            for (inst, point) in
                data.insts.iter().zip(ranges.start(block) + 1..).filter(|it| it.0.op == Op::INVOKE)
            {
                let call = convention.call(inst);
                let hottest = if data.cold { flow.weight(block) } else { u32::MAX };
                wish(inst.uses(), &call.arguments, hottest);
                wish(inst.defs(), &call.results, hottest);
                match self.calls.iter_mut().find(|calls| calls.0 == call.clobbers) {
                    Some((_, points)) => points.push(point),
                    None => self.calls.push((call.clobbers, vec![point])),
                }
            }
        }
    }

    pub fn add_banks(&mut self, function: &Function, flow: &Flow, sets: &mut MergeSets) {
        self.first_rivals = vec![END; sets.sets.len()];
        self.is_invariant = vec![false; sets.sets.len()];
        for &block in flow.order().iter().filter(|&&block| !function.body[block].cold) {
            banks::rivals(&function.body[block].insts, |first, second, cost| {
                let (first, second) = (sets.place_of(first), sets.place_of(second));
                let is_wide = |place: Place| sets.sets[place.set as usize].lanes.len() > 1;
                let cost = u64::from(cost) * u64::from(flow.weight(block));
                for (ours, place) in
                    [(first, second), (second, first)].into_iter().filter(|pair| !is_wide(pair.0))
                {
                    let own_weight = sets.sets[ours.set as usize].weight;
                    self.is_invariant[ours.set as usize] |= own_weight < flow.weight(block);
                    let next = std::mem::replace(
                        &mut self.first_rivals[ours.set as usize],
                        self.rivals.len() as u32,
                    );
                    self.rivals.push(Rival { place, has_fixed_bank: is_wide(place), cost, next });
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
        let mut next = *self.first_rivals.get(set as usize)?;
        while let Some(rival) = self.rivals.get(next as usize) {
            let base = if rival.has_fixed_bank { 0 } else { base_of(rival.place.set) };
            if base != NOWHERE && rival.place.set != set {
                costs[(u32::from(base) + rival.place.lane) as usize % 2] += rival.cost;
            }
            next = rival.next;
        }
        (costs[0] != costs[1]).then_some(u32::from(costs[1] < costs[0]))
    }
}
