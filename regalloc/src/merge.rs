//! Coalescing: joins values into sets that get neighbouring registers.
//!
//! A set has one *lane* for each register, and the values of a lane are never live together. Results
//! of one tuple start as a set. Ties, block parameters and source tuples then join sets, hottest
//! first, if the narrower one fits into the wider at an aligned place. Where that fails, the lane
//! keeps a span of one point for the copy that assignment will make. A join is also refused if it
//! would put a value into the wrong bank in a much hotter place.

use std::cmp::Reverse;

use ir::{Block, Settings};
use rustc_hash::FxHashMap;
use sass::{Family, File, Function, Inst, Reg, Src};
use smallvec::{SmallVec, smallvec};

use crate::banks;
use crate::flow::Flow;
use crate::operands::{
    Tuple, alignment, destinations, floor, index, is_value, source_tuples, updated_in_place, values,
};
use crate::ranges::{Ranges, Span, Spans};

pub struct Set {
    /// Empty once the set has joined another, or if it was never wanted.
    pub lanes: SmallVec<[Spans; 1]>,
    pub file: File,
    /// The lowest register that the first lane may have.
    pub floor: u8,
    /// Holds a parameter of a loop header.
    pub carried: bool,
    /// Of the hottest block that defines a member.
    pub weight: u32,
    /// For one lane: how much it gains by being odd rather than even, in quarter cycles times weight.
    bias: i64,
    size: u32,
}

impl Set {
    fn new(file: File, lanes: SmallVec<[Spans; 1]>) -> Self {
        Self { lanes, file, floor: 0, carried: false, weight: 0, bias: 0, size: 1 }
    }

    /// From the first point of any lane to the last.
    pub fn hull(&self) -> Span {
        let ends = self.lanes.iter().filter_map(|spans| Some((spans.first()?.start, spans.last()?.end)));
        let (start, end) = ends.fold((u32::MAX, 0), |hull, lane| (hull.0.min(lane.0), hull.1.max(lane.1)));
        Span { start: start.min(end), end }
    }
}

/// A lane of a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub set: u32,
    pub lane: u32,
}

/// A source tuple that needs a copy, and the place of its first member.
pub struct Gathering {
    pub point: u32,
    pub start: usize,
    pub place: Place,
}

pub struct MergeSets {
    /// One for each value, then one for each source tuple that needed it.
    pub sets: Vec<Set>,
    /// Where the first lane of each set went.
    parents: Vec<Place>,
    pub gatherings: Vec<Gathering>,
    /// What a copy would cost at the place whose hints are being followed, in the unit of a bias.
    copy_cost: i64,
    copy_reach: u32,
    /// The lane and the point of each value's latest copy into a tuple.
    last_copies: FxHashMap<Reg, (Place, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hint {
    Ties,
    Edge,
    Tuples,
    Chains,
    Banks,
}

impl MergeSets {
    /// Takes the spans out of `ranges`. Only `wanted` values get a set.
    pub fn new(
        function: &Function,
        flow: &Flow,
        ranges: &mut Ranges,
        settings: &Settings,
        wanted: impl Fn(Reg) -> bool,
    ) -> Self {
        let empty = || Set::new(File::General, SmallVec::new());
        let count = function.virtuals.count() as u32;
        let mut merged = Self {
            sets: (0..count).map(|_| empty()).collect(),
            parents: (0..count).map(|set| Place { set, lane: 0 }).collect(),
            gatherings: Vec::new(),
            copy_cost: 0,
            copy_reach: settings.allocation.copy_reach,
            last_copies: FxHashMap::default(),
        };
        let mut spans = std::mem::take(&mut ranges.spans);
        let mut hints = Vec::new();
        for &block in flow.order() {
            let data = &function.body[block];
            let weight = flow.weight(block);
            hints.push((Reverse(weight), Hint::Chains, block, 0));
            if weight > Flow::ONCE {
                hints.push((Reverse(weight), Hint::Banks, block, 0));
            }
            let carried = flow.cfg.predecessors(block).iter().any(|&from| !flow.comes_before(from, block));
            for param in values(&data.params).filter(|&param| wanted(param)) {
                merged.start_set(&[param], weight, &mut spans).carried = carried;
            }

            for (at, inst) in data.insts.iter().enumerate() {
                for defs in
                    destinations(inst).map(|destination| destination.defs).filter(|defs| wanted(defs[0]))
                {
                    merged.start_set(defs, weight, &mut spans).floor =
                        floor(function.target, inst, defs) as u8;
                }
                if inst.op.is(Family::WARPGROUP_MMA) {
                    for source in values(inst.uses()).filter(|&source| wanted(source)) {
                        let set = merged.place_of(source).set as usize;
                        merged.sets[set].floor = floor(function.target, inst, &[source]) as u8;
                    }
                }
                if !inst.kept().is_empty() {
                    hints.push((Reverse(weight), Hint::Ties, block, at));
                }
                let mut files = source_tuples(inst).map(|tuple| tuple.members[0].file());
                if let Some(first) = files.next() {
                    // No copy could mend a uniform tuple here.
                    if data.divergent && (first == File::Uniform || files.any(|file| file == File::Uniform)) {
                        hints.push((Reverse(u32::MAX), Hint::Tuples, block, at));
                    }
                    hints.push((Reverse(weight), Hint::Tuples, block, at));
                }
            }
            for (at, edge) in
                data.terminator.edges().iter().enumerate().filter(|(_, edge)| !edge.args.is_empty())
            {
                hints.push((Reverse(flow.edge_weight(block, edge.target)), Hint::Edge, block, at));
            }
        }
        hints.sort_by_key(|&(weight, hint, ..)| (weight, hint));
        for (Reverse(weight), hint, block, at) in hints {
            let (data, point) = (&function.body[block], ranges.start(block) + 1 + at as u32);
            merged.copy_cost = settings.allocation.copy_cost * i64::from(weight);
            match hint {
                Hint::Chains => merged.join_chains(function, flow, ranges, block, &wanted),
                Hint::Banks => banks::conflicts(&data.insts, |first, second, cost| {
                    merged.add_bias(first, second, i64::from(cost) * i64::from(weight));
                }),
                Hint::Ties => merged.join_ties(&data.insts[at], point, &wanted),
                Hint::Edge => {
                    let edge = &data.terminator.edges()[at];
                    for (&param, &arg) in function.body[edge.target].params.iter().zip(&edge.args) {
                        if is_value(arg) && wanted(arg) {
                            merged.join_values(param, arg);
                        }
                    }
                }
                Hint::Tuples => {
                    let inst = &data.insts[at];
                    for tuple in source_tuples(inst).filter(|tuple| wanted(tuple.members[0])) {
                        let is_urgent = data.divergent && tuple.members[0].file() == File::Uniform;
                        if is_urgent == (weight == u32::MAX) && updated_in_place(inst, tuple).is_none() {
                            merged.join_tuple(tuple, point);
                        }
                    }
                }
            }
        }

        merged.gatherings.sort_unstable_by_key(|gathering| gathering.point);
        merged
    }

    #[inline]
    pub fn place_of(&mut self, value: Reg) -> Place {
        self.resolve(Place { set: value.number(), lane: 0 })
    }

    #[inline]
    pub fn resolve(&mut self, start: Place) -> Place {
        let mut root = Place { set: start.set, lane: 0 };
        while let parent = self.parents[root.set as usize]
            && parent.set != root.set
        {
            root = Place { set: parent.set, lane: root.lane + parent.lane };
        }
        self.parents[start.set as usize] = root;
        Place { set: root.set, lane: root.lane + start.lane }
    }

    fn start_set(&mut self, defs: &[Reg], weight: u32, spans: &mut [Spans]) -> &mut Set {
        let set = &mut self.sets[index(defs[0])];
        (set.file, set.weight) = (defs[0].file(), weight);
        set.lanes.reserve_exact(defs.len());
        for (lane, &value) in (0..).zip(defs) {
            self.parents[index(value)] = Place { set: defs[0].number(), lane };
            set.lanes.push(std::mem::take(&mut spans[index(value)]));
        }
        set
    }

    fn join_values(&mut self, first: Reg, second: Reg) -> bool {
        let (first, second) = (self.place_of(first), self.place_of(second));
        self.join(first, second)
    }

    /// Makes two lanes one, if their sets allow it.
    fn join(&mut self, first: Place, second: Place) -> bool {
        if first.set == second.set {
            return first.lane == second.lane;
        }
        let rank =
            |place: Place| (self.sets[place.set as usize].lanes.len(), self.sets[place.set as usize].size);
        let (outer, inner) = if rank(first) >= rank(second) { (first, second) } else { (second, first) };
        let Ok([wide, narrow]) = self.sets.get_disjoint_mut([outer.set as usize, inner.set as usize]) else {
            return false;
        };
        let width = narrow.lanes.len();
        let Some(shift) = outer.lane.checked_sub(inner.lane).filter(|shift| shift % alignment(width) == 0)
        else {
            return false;
        };
        let bias_against = if shift % 2 == 0 { narrow.bias } else { -narrow.bias };
        if width == 1 && wide.lanes.len() > 1 && bias_against > self.copy_cost {
            return false;
        }
        let Some(lanes) = wide.lanes.get_mut(shift as usize..shift as usize + width) else { return false };
        if wide.file != narrow.file
            || lanes.iter().zip(&narrow.lanes).any(|(ours, theirs)| overlap(ours, theirs))
        {
            return false;
        }
        for (ours, theirs) in lanes.iter_mut().zip(std::mem::take(&mut narrow.lanes)) {
            theirs.into_iter().for_each(|span| insert(ours, span));
        }
        wide.floor = wide.floor.max(narrow.floor.saturating_sub(shift as u8));
        wide.carried |= narrow.carried;
        wide.weight = wide.weight.max(narrow.weight);
        wide.bias += narrow.bias;
        wide.size += narrow.size;
        self.parents[inner.set as usize] = Place { set: outer.set, lane: shift };
        true
    }

    /// A lane of a tuple has its bank already, so a rival that has none should take the other.
    fn add_bias(&mut self, first: Reg, second: Reg, cost: i64) {
        let (first, second) = (self.place_of(first), self.place_of(second));
        for (ours, theirs) in [(first, second), (second, first)] {
            if self.sets[theirs.set as usize].lanes.len() > 1 {
                self.sets[ours.set as usize].bias += if theirs.lane % 2 == 0 { cost } else { -cost };
            }
        }
    }

    fn lane_mut(&mut self, place: Place) -> &mut Spans {
        &mut self.sets[place.set as usize].lanes[place.lane as usize]
    }

    fn join_ties(&mut self, inst: &Inst, point: u32, wanted: &impl Fn(Reg) -> bool) {
        let ties =
            inst.defs().iter().zip(inst.kept()).filter(|(def, kept)| is_value(**def) && is_value(**kept));
        for (&def, &kept) in ties.filter(|(def, _)| wanted(**def)) {
            if !self.join_values(def, kept) {
                let (place, copy) = (self.place_of(def), Span { start: point - 1, end: point });
                let lane = self.lane_mut(place);
                if !overlap(lane, &[copy]) {
                    insert(lane, copy);
                }
            }
        }
    }

    fn join_tuple(&mut self, tuple: Tuple<'_>, point: u32) {
        let (members, width) = (tuple.members, tuple.members.len());
        let first = self.place_of(members[0]);
        let follows =
            |(lane, &member)| self.place_of(member) == Place { set: first.set, lane: first.lane + lane };
        if first.lane.is_multiple_of(alignment(width)) && (0..).zip(members).all(follows) {
            return;
        }
        let copy = Span { start: point - 1, end: point };
        let start = Place { set: self.sets.len() as u32, lane: 0 };
        let lanes =
            members.iter().map(|&member| if is_value(member) { smallvec![copy] } else { Spans::new() });
        self.sets.push(Set::new(members[0].file(), lanes.collect()));
        self.parents.push(start);

        // Members that already lie right beside each other come in together, the largest such group first.
        let mut groups: SmallVec<[(u32, i32, u32); 8]> = SmallVec::new();
        for (lane, &member) in (0..).zip(members).filter(|&(_, &member)| is_value(member)) {
            let place = self.place_of(member);
            groups.push((place.set, place.lane as i32 - lane as i32, lane));
        }
        groups.sort_unstable();
        let mut groups: SmallVec<[_; 4]> =
            groups.chunk_by(|ours, theirs| (ours.0, ours.1) == (theirs.0, theirs.1)).collect();
        groups.sort_by_key(|group| (Reverse(group.len()), self.sets[group[0].0 as usize].lanes.len()));
        let mut missing: SmallVec<[u32; 4]> = SmallVec::new();
        for group in groups {
            let base = self.resolve(start);
            let place_at = |lane: u32| Place { set: base.set, lane: base.lane + lane };
            group.iter().for_each(|&(.., lane)| remove(self.lane_mut(place_at(lane)), copy));
            let member = self.place_of(members[group[0].2 as usize]);
            if !self.join(place_at(group[0].2), member) {
                group.iter().for_each(|&(.., lane)| insert(self.lane_mut(place_at(lane)), copy));
                missing.extend(group.iter().map(|&(.., lane)| lane));
            }
        }
        for &lane in &missing {
            let member = members[lane as usize];
            self.keep_earlier_copy(member, Place { set: start.set, lane }, point);
        }
        if !missing.is_empty() || members.iter().any(|&member| !is_value(member)) {
            self.gatherings.push(Gathering { point, start: tuple.start, place: start });
        }
    }

    /// If the value was copied into this lane a little earlier, holds the lane so that one copy serves both.
    fn keep_earlier_copy(&mut self, value: Reg, place: Place, point: u32) {
        let place = self.resolve(place);
        let Some((earlier, since)) = self.last_copies.insert(value, (place, point)) else { return };
        let between = Span { start: since, end: point - 1 };
        if self.resolve(earlier) == place && (since + 1..since + self.copy_reach).contains(&between.end) {
            let lane = self.lane_mut(place);
            if !overlap(lane, &[between]) {
                insert(lane, between);
            }
        }
    }

    /// Keeps an accumulator in its registers from one update to the next, so that the gaps in its set
    /// need not be filled by chance.
    fn join_chains(
        &mut self,
        function: &Function,
        flow: &Flow,
        ranges: &Ranges,
        block: Block,
        wanted: &impl Fn(Reg) -> bool,
    ) {
        let in_loop = flow.loops.depth(block) > 0;
        for (inst, point) in function.body[block].insts.iter().zip(ranges.start(block) + 1..) {
            let is_mma = inst.op.is(Family::WARP_MMA);
            let Some(&def) = inst.defs().first().filter(|_| in_loop || is_mma) else { continue };
            if !is_value(def) || def.file() != File::General || !wanted(def) {
                continue;
            }
            let (result, width) = (self.place_of(def), inst.dst(0).regs.len());
            if is_mma {
                if let Some(addend) = inst.src(Src::Accumulator).reg().filter(|&addend| is_value(addend)) {
                    self.join_values(def, addend);
                }
                continue;
            }
            let set = &self.sets[result.set as usize];
            if set.carried || set.lanes.len() > width {
                continue;
            }
            let sources =
                inst.srcs().filter(|source| source.regs.len() == width).map(|source| source.regs[0]);
            let dying = sources.filter(|source| ranges.dying(point).contains(source) && wanted(*source));
            let carried = dying.filter_map(|source| {
                Some(self.place_of(source)).filter(|place| self.sets[place.set as usize].carried)
            });
            if let Some(source) = carried.last() {
                self.join(source, result);
            }
        }
    }
}

#[inline]
pub fn overlap(first: &[Span], second: &[Span]) -> bool {
    if let ([first], [second]) = (first, second) {
        return (first.start < second.end) & (second.start < first.end);
    }
    let (short, long) = if first.len() <= second.len() { (first, second) } else { (second, first) };
    short.iter().any(|span| {
        let next = long.partition_point(|other| other.end <= span.start);
        long.get(next).is_some_and(|other| other.start < span.end)
    })
}

fn insert(spans: &mut Spans, span: Span) {
    let next = spans.partition_point(|other| other.end <= span.start);
    let touches_previous = next > 0 && spans[next - 1].end == span.start;
    match (touches_previous, spans.get(next).is_some_and(|other| other.start == span.end)) {
        (true, true) => spans[next - 1].end = spans.remove(next).end,
        (true, false) => spans[next - 1].end = span.end,
        (false, true) => spans[next].start = span.start,
        (false, false) => spans.insert(next, span),
    }
}

/// `span` lies within one of the spans.
fn remove(spans: &mut Spans, span: Span) {
    let at = spans.partition_point(|other| other.end <= span.start);
    let whole = spans.remove(at);
    for part in [Span { start: span.end, end: whole.end }, Span { start: whole.start, end: span.start }] {
        if part.start < part.end {
            spans.insert(at, part);
        }
    }
}
