//! The values of one block before allocation, and how many of them are live along an order.

use ir::settings::Scheduling;
use sass::File;
use sass::latency::Class;

use crate::graph::{Graph, Lists, NodeId, reset};
use crate::list::{Limit, Move};

/// A count for each register file but the barriers, whose instructions keep their order anyway.
pub type Counts = [i32; FILES];
const FILES: usize = 4;
pub const GENERAL: usize = File::General as usize;
const PREDICATE: usize = File::Predicate as usize;

/// A value, numbered within its block.
pub type ValueId = u32;

/// The places of the profile that are searched at once.
const CHUNK: usize = 64;

#[derive(Clone, Copy)]
pub struct Value {
    pub file: u8,
    pub is_live_out: bool,
    pub def: Option<NodeId>,
    /// The instructions that read it.
    pub user_count: u32,
    /// The values of the fragment that it was loaded with, as the first and the one after the last.
    pub fragment: (ValueId, ValueId),
}

impl Value {
    #[inline]
    pub fn is_used(&self) -> bool {
        self.is_live_out || self.user_count > 0
    }
}

#[derive(Default)]
pub struct Values {
    pub values: Vec<Value>,
    /// For each node, the values that it reads, each once, and then those that it defines.
    pub operands: Vec<ValueId>,
    pub bounds: Vec<[u32; 3]>,
    pub live_in: Counts,
    /// For each node, the values that it defines and that something uses.
    births: Vec<Counts>,
}

impl Values {
    #[inline]
    pub fn uses(&self, node: NodeId) -> &[ValueId] {
        let [start, end, _] = self.bounds[node as usize];
        &self.operands[start as usize..end as usize]
    }

    #[inline]
    pub fn defs(&self, node: NodeId) -> &[ValueId] {
        let [_, start, end] = self.bounds[node as usize];
        &self.operands[start as usize..end as usize]
    }

    #[inline]
    pub fn get(&self, value: ValueId) -> &Value {
        &self.values[value as usize]
    }

    /// The readers that each value has yet to see. One that is live out never runs out of them.
    pub fn count_readers(&self, readers: &mut Vec<u32>) {
        readers.clear();
        readers.extend(self.values.iter().map(|value| value.user_count + u32::from(value.is_live_out)));
    }

    /// How the node changes the live values if it runs next.
    #[inline]
    pub fn change(&self, node: NodeId, readers: &[u32]) -> Counts {
        let mut change = self.births[node as usize];
        for &value in self.uses(node) {
            let death = Self::unit(self.get(value).file, readers[value as usize] == 1);
            change = std::array::from_fn(|file| change[file] - death[file]);
        }
        change
    }

    /// One register of the file, or none.
    #[inline]
    fn unit(file: u8, counts: bool) -> Counts {
        static UNITS: [Counts; 8] =
            [[0; 4], [1, 0, 0, 0], [0; 4], [0, 1, 0, 0], [0; 4], [0, 0, 1, 0], [0; 4], [0, 0, 0, 1]];
        UNITS[usize::from(file % 4 * 2) + usize::from(counts)]
    }

    /// To be called once every node is there.
    pub fn count_births(&mut self) {
        let births = |node| {
            self.defs(node).iter().map(|&def| self.get(def)).fold(Counts::default(), |sum, value| {
                let birth = Self::unit(value.file, value.is_used());
                std::array::from_fn(|file| sum[file] + birth[file])
            })
        };
        self.births = (0..self.bounds.len() as NodeId).map(births).collect();
    }

    /// Calls `visit` with what is live after each node of `order`, and returns the most that ever is.
    #[inline]
    pub fn walk(
        &self,
        order: &[NodeId],
        readers: &mut Vec<u32>,
        mut visit: impl FnMut(NodeId, Counts),
    ) -> Counts {
        self.count_readers(readers);
        let (mut live, mut peak) = (self.live_in, self.live_in);
        for &node in order {
            let births = self.births[node as usize];
            live = std::array::from_fn(|file| live[file] + births[file]);
            for &value in self.uses(node) {
                readers[value as usize] -= 1;
                let death = Self::unit(self.get(value).file, readers[value as usize] == 0);
                live = std::array::from_fn(|file| live[file] - death[file]);
            }
            peak = std::array::from_fn(|file| peak[file].max(live[file]));
            visit(node, live);
        }
        peak
    }
}

/// The general registers that hold the predicates which find no room. Each takes a bit, but words are rarely full.
pub fn predicate_words(live: Counts) -> i32 {
    const TYPICAL_BITS: u32 = 12;
    (live[PREDICATE] as u32).saturating_sub(File::Predicate.size()).div_ceil(TYPICAL_BITS) as i32
}

/// Allows a move only if the rest of the base order still fits in the registers afterwards. The scheduler
/// can therefore never get stuck, and never needs more than the limit or the base order does.
#[derive(Default)]
pub struct Profile {
    /// For each file, what is live after each place of the base order, given the moves so far.
    live_after: [Vec<i16>; FILES],
    live_now: Counts,
    readers: Vec<u32>,
    /// The places of each value's readers, and how many of these remain once the scheduled ones at the
    /// end are dropped.
    reader_places: Lists<u32>,
    reader_ends: Vec<u32>,
    is_scheduled: Vec<bool>,
    /// The registers that slow loads define before each place, and those that scheduled ones have defined.
    loaded_before: Vec<i32>,
    loaded: i32,
}

pub struct Bounded<'a> {
    profile: &'a mut Profile,
    values: &'a Values,
    settings: &'a Scheduling,
    limits: Counts,
    has_run_out: bool,
    has_delayed_load: bool,
    is_for_loads_alone: bool,
}

impl Bounded<'_> {
    /// Whether a move was refused for lack of general registers.
    pub fn has_run_out(&self) -> bool {
        self.has_run_out
    }

    /// Whether such a move was that of a slow load, or led to one.
    pub fn has_delayed_load(&self) -> bool {
        self.has_delayed_load
    }

    /// Gives the free registers to slow loads and what leads to them, and to nothing else.
    pub fn for_loads_alone(self) -> Self {
        Self { is_for_loads_alone: true, ..self }
    }

    #[inline]
    fn refuses_change(&mut self, change: Counts, step: Move) -> Option<u32> {
        let Move { place, frontier, feeds_load, due_from, .. } = step;
        let (distance, settings) = (place - frontier, self.settings);
        for file in (0..FILES).filter(|&file| change[file] > 0) {
            let due_from = if self.is_for_loads_alone {
                place
            } else {
                due_from.max(place.saturating_sub(settings.plain_hoist_limit))
            };
            if !feeds_load && frontier < due_from {
                return Some(due_from);
            }
            let reserve = match file {
                GENERAL if distance > settings.short_move && feeds_load => settings.short_move_reserve,
                GENERAL if distance > settings.short_move => {
                    settings.short_move_reserve + self.profile.loads_to_come(frontier, settings.load_horizon)
                }
                _ => 0,
            };
            let most = self.limits[file] - reserve - change[file];
            let crossed = &self.profile.live_after[file][frontier as usize..place as usize];
            let is_full = |counts: &[i16]| i32::from(counts.iter().copied().fold(0, i16::max)) > most;
            if self.profile.live_now[file] > most || crossed.chunks(CHUNK).any(is_full) {
                self.has_run_out |= file == GENERAL;
                self.has_delayed_load |= file == GENERAL && feeds_load;
                // Backing off by a share of the distance bounds the number of attempts.
                if crossed.len() > 4 * CHUNK {
                    return Some(frontier + distance / 3);
                }
                let last_full = crossed.iter().rposition(|&count| i32::from(count) > most + reserve);
                return Some(frontier + last_full.map_or(0, |offset| offset as u32 + 1).max(distance / 6));
            }
        }
        None
    }
}

impl Profile {
    pub fn start<'a>(
        &'a mut self,
        graph: &Graph,
        values: &'a Values,
        base: &[NodeId],
        mut limits: Counts,
        settings: &'a Scheduling,
    ) -> Bounded<'a> {
        self.live_after.iter_mut().for_each(Vec::clear);
        let peak = values.walk(base, &mut self.readers, |_, live| {
            self.live_after
                .iter_mut()
                .zip(live)
                .for_each(|(list, count)| list.push(count.min(0x3fff) as i16));
        });
        // Where predicates are spilled anyway, the carries and guards of loads must still be able to move.
        if peak[PREDICATE] > File::Predicate.size() as i32 {
            limits[PREDICATE] = peak[PREDICATE];
            limits[GENERAL] -= predicate_words(peak);
        }
        values.count_readers(&mut self.readers);
        let reads = base
            .iter()
            .zip(0..)
            .flat_map(|(&node, place)| values.uses(node).iter().map(move |&value| (value, place)));
        self.reader_places.fill(values.values.len(), reads);
        self.reader_ends.clear();
        self.reader_ends.extend(values.values.iter().map(|value| value.user_count));
        reset(&mut self.is_scheduled, base.len(), false);
        self.live_now = values.live_in;
        reset(&mut self.loaded_before, 1, 0);
        self.loaded = 0;
        self.loaded_before.extend(base.iter().scan(0, |sum, &node| {
            *sum +=
                if graph.class(node) == Class::Global { values.births[node as usize][GENERAL] } else { 0 };
            Some(*sum)
        }));
        Bounded {
            profile: self,
            values,
            settings,
            limits,
            has_run_out: false,
            has_delayed_load: false,
            is_for_loads_alone: false,
        }
    }

    /// The registers that slow loads will soon want, which matter more than any other long move.
    #[inline]
    fn loads_to_come(&self, frontier: u32, horizon: usize) -> i32 {
        let horizon = (frontier as usize + horizon).min(self.loaded_before.len() - 1);
        (self.loaded_before[horizon] - self.loaded).max(0)
    }

    #[inline]
    fn shift(&mut self, file: usize, from: u32, to: u32, amount: i32) {
        if amount != 0 && from < to {
            let counts = &mut self.live_after[file][from as usize..to as usize];
            counts.iter_mut().for_each(|count| *count = count.wrapping_add(amount as i16));
        }
    }
}

impl Limit for Bounded<'_> {
    fn notice(&self) -> i64 {
        self.settings.notice
    }

    #[inline]
    fn refuses(&mut self, step: Move) -> Option<u32> {
        self.refuses_change(self.values.change(step.node, &self.profile.readers), step)
    }

    fn sole_reader(&self, node: NodeId) -> Option<u32> {
        let defs = self.values.defs(node).iter().map(|&id| (id, self.values.get(id)));
        let mut readers = defs
            .filter(|(_, value)| usize::from(value.file) == PREDICATE && value.is_used())
            .map(|(id, value)| match *self.profile.reader_places.get(id) {
                [place] if !value.is_live_out => Some(place),
                _ => None,
            });
        let first = readers.next()?;
        first.filter(|_| self.settings.moves_pairs && readers.all(|other| other == first))
    }

    fn allows_pair(&mut self, first: Move, reader: Move) -> bool {
        let [early, late] = [first, reader].map(|step| self.values.change(step.node, &self.profile.readers));
        let mut most: Counts =
            std::array::from_fn(|file| early[file].max(late[file]).max(early[file] + late[file]));
        // Between the two, the predicate that the limit holds back is free as well.
        let room =
            self.limits[PREDICATE].max(File::Predicate.size() as i32) - self.profile.live_now[PREDICATE];
        most[PREDICATE] = early[PREDICATE] + late[PREDICATE];
        early[PREDICATE] <= room && self.refuses_change(most, reader).is_none()
    }

    #[inline]
    fn commit(&mut self, Move { node, place, frontier, .. }: Move) {
        let profile = &mut *self.profile;
        let change = self.values.change(node, &profile.readers);
        profile.is_scheduled[place as usize] = true;
        profile.loaded += profile.loaded_before[place as usize + 1] - profile.loaded_before[place as usize];
        for (file, amount) in change.into_iter().enumerate() {
            profile.live_now[file] += amount;
            profile.shift(file, frontier, place, amount);
        }
        for &id in self.values.uses(node) {
            profile.readers[id as usize] -= 1;
            let value = self.values.get(id);
            if place == frontier || value.is_live_out || profile.readers[id as usize] == 0 {
                continue;
            }
            // If this was its last reader in the base order, the value now dies at the one before.
            let (places, end) = (profile.reader_places.get(id), &mut profile.reader_ends[id as usize]);
            if places[*end as usize - 1] == place {
                while profile.is_scheduled[places[*end as usize - 1] as usize] {
                    *end -= 1;
                }
                let last = places[*end as usize - 1];
                profile.shift(value.file.into(), last, place, -1);
            }
        }
    }
}
