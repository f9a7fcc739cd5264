//! Dependences that stalls keep apart: the accesses of the last few cycles.

use crate::access::{Access, Lanes, SLOTS, is_predicate, register_at};
use crate::spacing::Table;
use crate::{Class, Dependence, Fault, Hazard, Pair};

/// No figure is as large as this.
const HORIZON: u8 = 32;
/// Within this many cycles, two guards on one predicate see the same value of it.
const GUARD_IS_STEADY: u32 = 12;
const NONE: u32 = u32::MAX;

/// An access that may still matter where a block begins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Carried {
    pub access: u32,
    pub slot: u16,
    pub age: u8,
}

#[derive(Clone, Copy)]
struct Event {
    access: u32,
    time: u32,
    /// The event before it of the same kind on the same register.
    previous: u32,
    slot: u16,
    reach: u8,
    writes: bool,
}

pub(crate) struct Recent<'a, 'visit> {
    table: &'static Table,
    accesses: &'a [Access],
    visit: Option<&'visit mut dyn FnMut(Pair)>,
    now: u32,
    events: Vec<Event>,
    /// The latest read and the latest write of each register.
    latest: [[u32; 2]; SLOTS],
}

impl<'a, 'visit> Recent<'a, 'visit> {
    pub fn new(
        table: &'static Table,
        accesses: &'a [Access],
        visit: Option<&'visit mut dyn FnMut(Pair)>,
    ) -> Self {
        Recent { table, accesses, visit, now: 0, events: Vec::new(), latest: [[NONE; 2]; SLOTS] }
    }

    pub fn begin(&mut self, carried: &[Carried]) {
        for event in self.events.drain(..) {
            self.latest[usize::from(event.slot)] = [NONE; 2];
        }
        self.now = HORIZON.into();
        let mut oldest_first = carried.to_vec();
        oldest_first.sort_unstable_by_key(|each| std::cmp::Reverse(each.age));
        for Carried { access, slot, age } in oldest_first {
            self.record(access, slot, self.now - u32::from(age));
        }
    }

    #[inline]
    fn record(&mut self, index: u32, slot: u16, time: u32) {
        let Access { writes, class, .. } = self.accesses[index as usize];
        let reach =
            if self.visit.is_some() { HORIZON } else { self.table.reach(writes, is_predicate(slot), class) };
        if reach > 1 {
            let previous = std::mem::replace(
                &mut self.latest[usize::from(slot)][usize::from(writes)],
                self.events.len() as u32,
            );
            self.events.push(Event { access: index, time, previous, slot, reach, writes });
        }
    }

    /// Checks and records the accesses of one instruction, and lets its stall pass.
    #[inline]
    pub fn step(&mut self, own: std::ops::Range<u32>, stall: u8, hazards: &mut Vec<Hazard>) {
        let accesses = self.accesses;
        for access in &accesses[own.start as usize..own.end as usize] {
            for slot in access.slots() {
                if access.writes {
                    self.check(access, slot, Dependence::WriteAfterWrite, hazards);
                    self.check(access, slot, Dependence::WriteAfterRead, hazards);
                } else {
                    self.check(access, slot, Dependence::ReadAfterWrite, hazards);
                }
            }
        }
        for index in own {
            let access = &accesses[index as usize];
            for slot in access.slots() {
                // What came before a write of every lane was checked against that write.
                if access.writes && access.lanes == Lanes::ALL {
                    self.latest[usize::from(slot)] = [NONE; 2];
                }
                if access.needs_distance() || self.visit.is_some() {
                    self.record(index, slot, self.now);
                }
            }
        }
        self.now += u32::from(stall);
    }

    #[inline]
    fn check(&mut self, later: &Access, slot: u16, dependence: Dependence, hazards: &mut Vec<Hazard>) {
        let mut next = self.latest[usize::from(slot)][usize::from(dependence != Dependence::WriteAfterRead)];
        while let Some(event) =
            self.events.get(next as usize).filter(|event| self.now - event.time < HORIZON.into())
        {
            next = event.previous;
            let (earlier, distance) = (&self.accesses[event.access as usize], self.now - event.time);
            if distance >= event.reach.into()
                || (earlier.lanes.excludes(later.lanes) && distance < GUARD_IS_STEADY)
            {
                continue;
            }
            let (distance, at, before) = (distance as u8, later.inst as usize, earlier.inst as usize);
            let needed = self.table.needed(dependence, is_predicate(slot), earlier.class, later.class);
            if distance < needed {
                let fault = Fault::TooClose { register: register_at(slot), dependence, distance, needed };
                hazards.push(Hazard { at, earlier: Some(before), fault });
            }
            if let Some(visit) = &mut self.visit {
                let (file, needs_distance) = (register_at(slot).file(), earlier.needs_distance());
                visit(Pair {
                    dependence,
                    file,
                    earlier: earlier.touch(),
                    later: later.touch(),
                    distance,
                    needs_distance,
                });
            }
        }
    }

    /// What still matters at the end of the block, sorted.
    pub fn carry(&self, carried: &mut Vec<Carried>) {
        carried.clear();
        for (index, event) in self
            .events
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, event)| self.now - event.time < HORIZON.into())
        {
            let (age, head) =
                (self.now - event.time, self.latest[usize::from(event.slot)][usize::from(event.writes)]);
            let mut chain = std::iter::successors(Some(head as usize), |&at| {
                Some(self.events.get(at)?.previous as usize)
            });
            if age < event.reach.into() && chain.any(|at| at == index) {
                carried.push(Carried { access: event.access, slot: event.slot, age: age as u8 });
            }
        }
        carried.sort_unstable();
        carried.dedup_by_key(|each| (each.access, each.slot));
    }

    /// Code that is not known may read any general register in its first instruction.
    pub fn escape(&self, carried: &[Carried], at: usize, hazards: &mut Vec<Hazard>) {
        for each in carried {
            let (access, register) = (&self.accesses[each.access as usize], register_at(each.slot));
            let needed = self.table.needed(Dependence::ReadAfterWrite, false, access.class, Class::Alu);
            if access.writes && register.file() == sass::File::General && each.age < needed {
                hazards.push(Hazard {
                    at,
                    earlier: Some(access.inst as usize),
                    fault: Fault::InUseAtCall { register },
                });
            }
        }
    }
}
