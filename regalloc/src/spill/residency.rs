//! Decides which values are in registers at each place: when one has to go, it is the one whose next
//! use is farthest, weighed by what it costs to get back.

use std::cmp::Reverse;

use ir::ssa::Incoming;
use ir::{Block, Settings};
use sass::{File, Function, Inst, Op, Reg};
use smallvec::SmallVec;

use super::distances::{DEAD, DETOUR, Distances, FAR, MOST_LISTED};
use super::remat::Rematerializable;
use crate::flow::Flow;
use crate::operands::{extra_demand, index, is_value, source_tuples, values};
use crate::ranges::Ranges;
use crate::warpgroup;

#[derive(Clone, Default)]
pub struct BlockResidency {
    /// Both sorted. A parameter that is not resident on entry arrives in its home.
    pub on_entry: Vec<Reg>,
    pub on_exit: Vec<Reg>,
    /// What is reloaded before the instruction with each index, the terminator counting as the last.
    pub reloads: Vec<(usize, Reg)>,
}

pub struct Policy<'a> {
    pub file: File,
    pub limit_in: &'a dyn Fn(Block) -> u32,
    /// If not, only rematerialisable values give way, and the limit may be exceeded.
    pub may_store: bool,
    /// No rematerialisable value lives across a call.
    pub sheds_at_calls: bool,
}

pub struct Residency {
    blocks: Vec<BlockResidency>,
}

impl Residency {
    pub fn decide(
        function: &Function,
        flow: &Flow,
        ranges: &Ranges,
        remat: &Rematerializable,
        policy: Policy<'_>,
        settings: &Settings,
    ) -> Self {
        let Policy { file, limit_in, may_store, sheds_at_calls } = policy;
        let value_count = function.virtuals.count();
        let is_pinned = match file == File::General && function.target.has_warpgroup_mma() {
            true => warpgroup::pinned_values(function, flow),
            false => vec![false; value_count],
        };
        // A value that is not listed is evicted.
        let most_listed = if may_store && !is_pinned.contains(&true) { MOST_LISTED } else { usize::MAX };
        let mut decision = Decision {
            distances: Distances::new(function, flow, ranges, file, most_listed),
            incoming: Incoming::new(&flow.cfg),
            done: Self { blocks: vec![BlockResidency::default(); function.body.blocks.len()] },
            resident: Vec::new(),
            places: vec![ABSENT; value_count],
            next_uses: vec![DEAD; value_count],
            was_evicted: vec![false; value_count],
            is_pinned,
            other_halves: if file == File::General && may_store {
                other_halves(function)
            } else {
                Vec::new()
            },
            presence: vec![0; value_count],
            live_out: Vec::new(),
            defining_weights: vec![0; value_count],
            later_uses: Vec::new(),
            function,
            flow,
            ranges,
            remat,
            file,
            limit: 0,
            remat_preference: settings.allocation.remat_preference,
            may_store,
            sheds_at_calls,
        };
        for &block in flow.order() {
            decision.limit = limit_in(block) as usize;
            decision.block(block);
        }
        decision.done
    }

    pub fn of(&self, block: Block) -> &BlockResidency {
        &self.blocks[block.as_u32() as usize]
    }

    pub fn on_entry(&self, block: Block, value: Reg) -> bool {
        self.of(block).on_entry.binary_search(&value).is_ok()
    }

    pub fn on_exit(&self, block: Block, value: Reg) -> bool {
        self.of(block).on_exit.binary_search(&value).is_ok()
    }
}

/// By value: the other member of a pair in which it is read.
fn other_halves(function: &Function) -> Vec<Option<Reg>> {
    let mut halves = vec![None; function.virtuals.count()];
    for tuple in function.body.blocks.values().flat_map(|data| &data.insts).flat_map(source_tuples) {
        if let [low, high] = *tuple.members
            && is_value(low)
            && is_value(high)
        {
            (halves[index(low)], halves[index(high)]) = (Some(high), Some(low));
        }
    }
    halves
}

const ABSENT: u32 = u32::MAX;

struct Decision<'a> {
    function: &'a Function,
    flow: &'a Flow,
    ranges: &'a Ranges,
    remat: &'a Rematerializable,
    file: File,
    limit: usize,
    remat_preference: u64,
    may_store: bool,
    sheds_at_calls: bool,
    distances: Distances,
    incoming: Incoming,
    done: Residency,
    resident: Vec<Reg>,
    /// By value: its place in `resident`, and the index of its next use in or after the present block.
    places: Vec<u32>,
    next_uses: Vec<u32>,
    was_evicted: Vec<bool>,
    is_pinned: Vec<bool>,
    other_halves: Vec<Option<Reg>>,
    /// While a block's entry is chosen: the weight of the ways in that have the value in a register.
    presence: Vec<u64>,
    /// Those that the present block has on entry or names, in this file.
    live_out: Vec<Reg>,
    defining_weights: Vec<u32>,
    /// For each operand of the block, last first: the use that follows it.
    later_uses: Vec<u32>,
}

impl Decision<'_> {
    fn block(&mut self, block: Block) {
        let (data, file) = (&self.function.body[block], self.file);
        let is_ours = move |value: &Reg| value.file() == file;
        let weight = self.flow.weight(block);
        data.params.iter().for_each(|&param| self.defining_weights[index(param)] = weight);
        let mut on_entry = self.choose_entry(block);
        on_entry.sort_unstable();
        self.done.blocks[block.as_u32() as usize].on_entry = on_entry.clone();
        self.find_next_uses(block, &on_entry);
        for value in on_entry {
            if self.next_uses[index(value)] != DEAD {
                self.admit(value);
            }
        }
        let mut reloads = Vec::new();
        for (at, inst) in data.insts.iter().enumerate() {
            let uses = values(inst.uses()).filter(is_ours);
            self.reload(uses.clone(), at, &mut reloads);
            for value in uses.clone().chain(values(inst.defs()).filter(is_ours)) {
                self.next_uses[index(value)] = self.later_uses.pop().expect("each operand was counted");
            }
            self.make_room(inst, at, weight);
            for value in uses {
                if self.next_uses[index(value)] == DEAD {
                    self.dismiss(value);
                }
            }
            if inst.op == Op::INVOKE && self.sheds_at_calls {
                let rematerialized: Vec<Reg> =
                    self.resident.iter().copied().filter(|&it| self.remat.has(it)).collect();
                rematerialized.into_iter().for_each(|value| self.dismiss(value));
            }
            for value in values(inst.defs()).filter(is_ours) {
                self.defining_weights[index(value)] = weight;

                if self.next_uses[index(value)] != DEAD {
                    self.admit(value);
                }
            }
        }
        let (operands, end) = (data.terminator.operands(), data.insts.len());
        self.reload(values(operands).filter(is_ours), end, &mut reloads);
        self.evict(self.resident.len().saturating_sub(self.limit), operands, end, weight);

        let mut on_exit = std::mem::take(&mut self.resident);
        on_exit.iter().for_each(|&value| self.places[index(value)] = ABSENT);
        on_exit.sort_unstable();
        let done = &mut self.done.blocks[block.as_u32() as usize];
        (done.on_exit, done.reloads) = (on_exit, reloads);
        self.live_out.drain(..).for_each(|value| self.next_uses[index(value)] = DEAD);
    }

    fn find_next_uses(&mut self, block: Block, on_entry: &[Reg]) {
        let (data, file) = (&self.function.body[block], self.file);
        let is_ours = move |value: &&Reg| is_value(**value) && value.file() == file;
        let operands = data.insts.iter().flat_map(|inst| inst.defs().iter().chain(inst.uses()));
        let named = operands.chain(data.terminator.operands()).filter(is_ours).chain(on_entry);
        self.live_out.extend(named.filter(|&&value| self.ranges.liveness.is_live_out(block, value)));
        self.live_out.iter().for_each(|&value| self.next_uses[index(value)] = FAR);
        let arrives =
            |target, value| self.flow.comes_before(block, target) || self.done.on_entry(target, value);
        self.distances.for_each_on_exit(self.function, self.flow, block, arrives, |value, distance| {
            let next_use = &mut self.next_uses[index(value)];
            if *next_use != DEAD {
                *next_use = distance.min(*next_use);
            }
        });
        for &value in data.terminator.operands().iter().filter(is_ours) {
            self.next_uses[index(value)] = data.insts.len() as u32;
        }
        for (at, inst) in data.insts.iter().enumerate().rev() {
            for &value in inst.defs().iter().rev().filter(is_ours) {
                self.later_uses.push(std::mem::replace(&mut self.next_uses[index(value)], DEAD));
            }
            let uses = inst.uses().iter().rev().filter(is_ours);
            self.later_uses.extend(uses.clone().map(|&value| self.next_uses[index(value)]));
            uses.for_each(|&value| self.next_uses[index(value)] = at as u32);
        }
    }

    fn admit(&mut self, value: Reg) {
        self.places[index(value)] = self.resident.len() as u32;
        self.resident.push(value);
    }

    fn dismiss(&mut self, value: Reg) {
        let place = std::mem::replace(&mut self.places[index(value)], ABSENT);
        if place != ABSENT {
            self.resident.swap_remove(place as usize);
            if let Some(&moved) = self.resident.get(place as usize) {
                self.places[index(moved)] = place;
            }
        }
    }

    fn reload(&mut self, uses: impl Iterator<Item = Reg>, at: usize, reloads: &mut Vec<(usize, Reg)>) {
        for value in uses {
            if self.places[index(value)] == ABSENT {
                self.admit(value);
                reloads.push((at, value));
            }
        }
    }

    fn make_room(&mut self, inst: &Inst, at: usize, weight: u32) {
        if self.resident.len() + inst.defs().len() + inst.uses().len() <= self.limit {
            return;
        }
        let dies = |value: Reg| self.next_uses[index(value)] == DEAD;
        let is_ours = |value: &Reg| value.file() == self.file;
        let mut dying: SmallVec<[Reg; 16]> =
            values(inst.uses()).filter(|value| is_ours(value) && dies(*value)).collect();
        dying.sort_unstable();
        dying.dedup();
        let growth = values(inst.defs()).filter(is_ours).count().saturating_sub(dying.len());
        let demand = self.resident.len() + growth.max(extra_demand(inst, self.file, dies) as usize);
        self.evict(demand.saturating_sub(self.limit), inst.uses(), at, weight);
    }

    fn evict(&mut self, count: usize, operands: &[Reg], at: usize, weight: u32) {
        let remaining = self.resident.len().saturating_sub(count);
        while self.resident.len() > remaining {
            let mut best = (0, None);
            for &value in &self.resident {
                let distance = u64::from(self.next_uses[index(value)].min(FAR)).saturating_sub(at as u64) + 1;
                let is_stored =
                    self.was_evicted[index(value)] || self.defining_weights[index(value)] < weight;
                let score = match value {
                    _ if self.remat.has(value) => self.remat_preference * distance,
                    _ if !self.may_store => 0,
                    _ if self.is_pinned[index(value)] => 1,
                    _ => (2 + 2 * u64::from(is_stored)) * distance,
                };
                if score > best.0 && !operands.contains(&value) {
                    best = (score, Some(value));
                }
            }
            let Some(victim) = best.1 else { return };
            // The register of half a pair is of no use to another pair, and costs an access of its own.
            let is_alike = |&other: &Reg| {
                self.next_uses[index(other)] == self.next_uses[index(victim)]
                    && self.places[index(other)] != ABSENT
                    && self.remat.has(other) == self.remat.has(victim)
                    && !self.is_pinned[index(other)]
                    && !operands.contains(&other)
            };
            let other_half = self.other_halves.get(index(victim)).copied().flatten().filter(is_alike);
            for value in std::iter::once(victim).chain(other_half) {
                self.was_evicted[index(value)] = true;
                self.dismiss(value);
            }
        }
    }

    fn candidates(&mut self, block: Block) -> Vec<Candidate> {
        let (flow, body) = (self.flow, &self.function.body);
        let ways_in = || self.incoming.of(block).iter().filter(|way| flow.comes_before(way.0, block));
        let weight_from = |from: Block| u64::from(flow.edge_weight(from, block));
        for &(from, _) in ways_in() {
            self.done.of(from).on_exit.iter().for_each(|&it| self.presence[index(it)] += weight_from(from));
        }
        let total: u64 = ways_in().map(|way| weight_from(way.0)).sum();
        let params = &body[block].params;
        let mut param_places = (0..params.len()).filter(|&place| params[place].file() == self.file);
        let candidate = |&(value, distance): &(Reg, u32)| {
            let param_place = param_places.next();
            let presence = param_place.map_or(self.presence[index(value)], |place| {
                let has_it = |&&(from, edge): &&(Block, u32)| {
                    let arg = body[from].terminator.edges()[edge as usize].args[place];
                    !is_value(arg) || self.remat.has(arg) || self.done.on_exit(from, arg)
                };
                ways_in().filter(has_it).map(|way| weight_from(way.0)).sum()
            });
            // Taking it costs a reload on the ways that do not have it.
            Candidate { value, distance, is_param: param_place.is_some(), is_present: 2 * presence >= total }
        };
        let candidates = self.distances.on_entry(block).iter().map(candidate).collect();
        for &(from, _) in ways_in() {
            self.done.of(from).on_exit.iter().for_each(|&value| self.presence[index(value)] = 0);
        }
        candidates
    }

    fn choose_entry(&mut self, block: Block) -> Vec<Reg> {
        let (flow, params) = (self.flow, &self.function.body[block].params);
        if block == Block::ENTRY {
            // The convention brings them in registers, whatever the limit.
            return params.iter().copied().filter(|param| param.file() == self.file).collect();
        }
        let is_cycle = flow.cfg.predecessors(block).iter().any(|&from| !flow.comes_before(from, block));
        let mut candidates = self.candidates(block);
        let param_count = candidates.iter().filter(|it| it.is_param).count();
        let live_count = param_count + self.ranges.live_in_count(block, self.file);
        let mut room = self.limit;
        if is_cycle {
            candidates.retain(|candidate| candidate.is_present || candidate.distance < DETOUR);
            room = room.min(self.shed_for_loop(block, live_count, &mut candidates));
        } else {
            candidates.retain(|candidate| candidate.is_present);
            if candidates.len() > room {
                candidates
                    .sort_by_key(|candidate| (!self.is_pinned[index(candidate.value)], candidate.distance));
            }
        }
        if !self.may_store {
            candidates.sort_by_key(|candidate| self.remat.has(candidate.value));
            room = room.max(candidates.partition_point(|candidate| !self.remat.has(candidate.value)));
        }
        // One register stays free to carry the parameters that arrive in their homes.
        if candidates.iter().take(room).filter(|candidate| candidate.is_param).count() < param_count {
            room = room.min(self.limit - 1);
        }
        candidates.iter().skip(room).for_each(|candidate| self.was_evicted[index(candidate.value)] = true);
        candidates.into_iter().take(room).map(|candidate| candidate.value).collect()
    }

    /// Sorts the candidates, those to keep first, and returns how many can stay throughout the loop.
    fn shed_for_loop(&self, header: Block, live_count: usize, candidates: &mut [Candidate]) -> usize {
        let loops = &self.flow.loops;
        let id = loops.innermost(header).filter(|&id| loops.loops[id].header == header);
        let blocks = id.map_or(std::slice::from_ref(&header), |id| loops.blocks(id));
        let warm = blocks.iter().filter(|&&block| block == header || !self.function.body[block].cold);
        let demand =
            warm.map(|&block| self.ranges.block_demand(block, self.file)).max().unwrap_or(0) as usize;
        // An unused value costs nothing in the loop, an invariant one a reload, and a carried one a store too.
        candidates.sort_by_key(|candidate| {
            let is_unused = candidate.distance >= DETOUR;
            (
                !self.is_pinned[index(candidate.value)],
                is_unused,
                self.remat.has(candidate.value),
                Reverse(candidate.is_param),
                candidate.distance,
            )
        });
        let pinned = candidates.partition_point(|candidate| self.is_pinned[index(candidate.value)]);
        let lasting = live_count.saturating_sub(demand.saturating_sub(self.limit)).max(pinned);
        if id.is_some_and(|id| loops.loops[id].is_innermost) {
            return lasting;
        }
        lasting
            .max(pinned + candidates[pinned..].iter().filter(|candidate| candidate.distance < DETOUR).count())
    }
}

struct Candidate {
    value: Reg,
    distance: u32,
    is_param: bool,
    /// It is in a register on the likelier ways in.
    is_present: bool,
}
