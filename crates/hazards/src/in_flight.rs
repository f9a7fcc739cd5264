//! Dependences that scoreboards keep apart: the accesses that may not have happened yet.
//!
//! An access is done once a wait has seen it, or a later one of a queue that keeps its order, counted down.

use sass::{Inst, Mod, Op};

use crate::access::{Access, Lanes, SLOTS, Step, completes_memory_reads, is_predicate, register_at};
use crate::class::Queue;
use crate::{Fault, Hazard};

/// The scoreboard of warpgroup products, after the six of the control fields.
const GROUP_SCOREBOARD: u8 = 6;
const DEEPEST_COUNT: u8 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pending {
    access: u32,
    pub likeness: Likeness,
    /// `Lanes::ALL` once the guard's predicate has been written again.
    lanes: Lanes,
    /// For each scoreboard, how many of its increments cannot be undone before this access is done.
    behind: [u8; 8],
}

impl Pending {
    /// Whether every hazard with `other`, which is alike, is a hazard with this one too.
    pub fn covers(&self, other: &Pending) -> bool {
        (self.lanes == Lanes::ALL || self.lanes == other.lanes)
            && self.behind.iter().zip(&other.behind).all(|(own, theirs)| own <= theirs)
    }
}

/// The function, the registers, the direction and the queue of an access. Where paths join, one access stands
/// for those that are alike, so that what is in flight is bounded by the registers and not by the code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Likeness(u64);

impl Likeness {
    fn of(access: &Access, queue: Queue, function: u32) -> Likeness {
        let kind = (queue as u64) << 1 | u64::from(access.writes);
        Likeness(
            u64::from(function) << 32 | u64::from(access.first) << 16 | u64::from(access.count) << 8 | kind,
        )
    }

    pub fn function(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

pub(crate) struct InFlight<'a> {
    accesses: &'a [Access],
    pending: Vec<Pending>,
    function: u32,
    /// How many pending reads and writes each register has.
    counts: [[u32; 2]; SLOTS],
}

impl<'a> InFlight<'a> {
    pub fn new(accesses: &'a [Access]) -> Self {
        InFlight { accesses, pending: Vec::new(), function: 0, counts: [[0; 2]; SLOTS] }
    }

    pub fn begin(&mut self, pending: &[Pending], function: u32) {
        self.function = function;
        self.release(|_, _| true);
        pending.iter().for_each(|&each| self.add(each));
    }

    pub fn accesses_of(&self, step: &Step) -> &'a [Access] {
        &self.accesses[step.accesses.start as usize..step.accesses.end as usize]
    }

    pub fn pending(&self) -> impl Iterator<Item = &Access> {
        self.pending.iter().map(|pending| &self.accesses[pending.access as usize])
    }

    fn add(&mut self, pending: Pending) {
        let access = &self.accesses[pending.access as usize];
        access.slots().for_each(|slot| self.counts[usize::from(slot)][usize::from(access.writes)] += 1);
        self.pending.push(pending);
    }

    #[inline]
    fn release(&mut self, is_done: impl Fn(&Pending, &Access) -> bool) {
        self.pending.retain(|pending| {
            let access = &self.accesses[pending.access as usize];
            let done = is_done(pending, access);
            if done {
                access
                    .slots()
                    .for_each(|slot| self.counts[usize::from(slot)][usize::from(access.writes)] -= 1);
            }
            !done
        });
    }

    fn wait_for_all(&mut self, mask: u32) {
        let bytes =
            u64::from_le_bytes(std::array::from_fn(
                |scoreboard| if mask >> scoreboard & 1 == 1 { 0xff } else { 0 },
            ));
        self.release(|pending, _| u64::from_le_bytes(pending.behind) & bytes != 0);
    }

    fn wait_until(&mut self, scoreboard: u32, count: u32) {
        self.release(|pending, _| {
            pending.behind.get(scoreboard as usize).is_some_and(|&behind| u32::from(behind) > count)
        });
    }

    #[inline]
    pub fn step(&mut self, inst: &Inst, step: &Step, hazards: &mut Vec<Hazard>) {
        if inst.control.wait != 0 {
            self.wait_for_all(u32::from(inst.control.wait) & !(!0 << GROUP_SCOREBOARD));
        }
        for access in self.accesses_of(step) {
            let is_busy = |slot: u16| {
                self.counts[usize::from(slot)][1] > 0
                    || (access.writes && self.counts[usize::from(slot)][0] > 0)
            };
            if access.slots().any(is_busy) {
                self.check(access, step.queue, hazards);
            }
            if access.writes && is_predicate(access.first) {
                let stale = self
                    .pending
                    .iter_mut()
                    .filter(|pending| access.slots().any(|slot| pending.lanes.depend_on(slot)));
                stale.for_each(|pending| pending.lanes = Lanes::ALL);
            }
        }
        let number = |position: usize| inst.src(position).imm().unwrap_or(0);
        match (inst.op, step.queue) {
            _ if completes_memory_reads(inst) => {
                self.release(|_, access| {
                    !access.writes && access.queue.is_some_and(|own| own.reads_before(Queue::Shared))
                });
                self.issue(inst, step, Queue::Other);
            }
            (_, Some(queue)) => self.issue(inst, step, queue),
            _ if inst.guard().is_some_and(|guard| guard.negated || !guard.predicate.is_constant()) => {}
            (Op::DEPBAR, _) => {
                self.wait_until(number(0), if inst.has(Mod::LE) { number(1) } else { u32::MAX });
                self.wait_for_all(number(2));
            }
            (Op::WARPGROUP_DEPBAR, _) => self.wait_until(GROUP_SCOREBOARD.into(), number(0)),
            _ => {}
        }
    }

    fn check(&self, later: &Access, queue: Option<Queue>, hazards: &mut Vec<Hazard>) {
        for pending in &self.pending {
            let earlier = &self.accesses[pending.access as usize];
            let shared = earlier.first.max(later.first)..earlier.slots().end.min(later.slots().end);
            let is_open = |&dependence: &_| {
                !(shared.is_empty()
                    || pending.lanes.excludes(later.lanes)
                    || earlier.keeps_order(dependence, queue))
            };
            let Some(dependence) = earlier.dependence(later).filter(is_open) else { continue };
            let fault = Fault::NotAwaited { register: register_at(shared.start), dependence };
            hazards.push(Hazard { at: later.inst as usize, earlier: Some(earlier.inst as usize), fault });
        }
    }

    fn issue(&mut self, inst: &Inst, step: &Step, queue: Queue) {
        let valid = |scoreboard: Option<u8>| scoreboard.filter(|&number| number < GROUP_SCOREBOARD);
        let on_write =
            if inst.has(Mod::GSB0) { Some(GROUP_SCOREBOARD) } else { valid(inst.control.write_scoreboard) };
        let on_read = valid(inst.control.read_scoreboard);
        let count = |behind: &mut [u8; 8], scoreboard: Option<u8>| {
            if let Some(scoreboard) = scoreboard {
                behind[usize::from(scoreboard)] = (behind[usize::from(scoreboard)] + 1).min(DEEPEST_COUNT);
            }
        };
        if on_write.is_some() || on_read.is_some() {
            for pending in &mut self.pending {
                let earlier = &self.accesses[pending.access as usize];
                match (earlier.writes, earlier.queue) {
                    (true, Some(own)) if own.writes_before(queue) => count(&mut pending.behind, on_write),
                    (false, Some(own)) if own.reads_before(queue) => {
                        count(&mut pending.behind, on_write);
                        count(&mut pending.behind, on_read);
                    }
                    _ => {}
                }
            }
        }
        let accesses = self.accesses;
        for index in step.accesses.clone().filter(|&index| accesses[index as usize].queue.is_some()) {
            let access = &accesses[index as usize];
            let rewrites_guard =
                self.accesses_of(step).iter().any(|own| own.writes && access.lanes.depend_on(own.first));
            let mut new = Pending {
                access: index,
                likeness: Likeness::of(access, queue, self.function),
                lanes: if rewrites_guard { Lanes::ALL } else { access.lanes },
                behind: [0; 8],
            };
            count(&mut new.behind, on_write);
            count(&mut new.behind, on_read.filter(|_| access.ends_with_reads));
            // An access stands for its earlier twins in a queue that keeps order, which keeps the list short.
            let keeps_order =
                if access.writes { queue.writes_before(queue) } else { queue.reads_before(queue) };
            if keeps_order && self.counts[usize::from(access.first)][usize::from(access.writes)] > 0 {
                let is_twin = |old: &Access| {
                    (old.slots(), old.writes, old.queue) == (access.slots(), access.writes, access.queue)
                };
                self.release(|pending, old| {
                    is_twin(old) && (new.lanes == Lanes::ALL || new.lanes == pending.lanes)
                });
            }
            self.add(new);
        }
    }

    /// What is in flight at the end of the block, sorted.
    pub fn carry(&self, carried: &mut Vec<Pending>) {
        carried.clone_from(&self.pending);
        carried.sort_unstable_by_key(|pending| (pending.likeness, pending.access));
    }

    /// Code that is not known waits for nothing.
    pub fn escape(&mut self, at: usize, hazards: &mut Vec<Hazard>) {
        for pending in &self.pending {
            let access = &self.accesses[pending.access as usize];
            hazards.push(Hazard {
                at,
                earlier: Some(access.inst as usize),
                fault: Fault::InUseAtCall { register: register_at(access.first) },
            });
        }
        self.release(|_, _| true);
    }
}
