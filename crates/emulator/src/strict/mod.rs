//! Strict mode: the traps of a pipeline without interlocks.
//!
//! Instructions still run at once. Beside that a warp remembers the accesses that the hardware may not have made
//! yet. A reader that comes too early gets the old value, and a late result lands on top of a newer one. A source
//! cannot be read again, so overwriting one too early stops the run. Time is the sum of the stalls, which is the
//! least that a GPU takes; the distances and the orders of queues are those of [`hazards::timing`].

mod cache;
mod registers;
mod scoreboards;

use std::fmt;

use hazards::Dependence;
use hazards::timing::{Access, CachedRead, Queue, SLOTS, Table, cached_reads, register_at};
use sass::{Inst, Op, Reg, Target};

use self::cache::OperandCaches;
pub use self::registers::Registers;
use self::scoreboards::{Scoreboards, Ticket};
use crate::fault::{Exec, stop};
use crate::lanes::{Lanes, Mask};

/// The cycles that pass, at the least, when a warp turns to another of its paths.
const SWITCH_CYCLES: u64 = 32;

/// What strict mode needs to know of an instruction.
pub struct Timing {
    index: u32,
    accesses: Vec<Access>,
    cached_reads: Vec<CachedRead>,
    queue: Option<Queue>,
    stall: u8,
}

impl Timing {
    pub fn new(target: Target, inst: &Inst, index: u32) -> Self {
        let mut accesses = Vec::new();
        let step = hazards::timing::Step::new(inst, index, target, &mut accesses);
        // The registers of a `wgmma` are late in every mode.
        accesses.retain(|access| access.queue != Some(Queue::Warpgroup));
        let cached_reads = cached_reads(target, inst).collect();
        Self { index, accesses, cached_reads, queue: step.queue, stall: step.stall }
    }
}

/// An instruction met a value that a right schedule would not have left there.
#[derive(Clone, Copy, Debug)]
pub struct Stale {
    pub register: Reg,
    pub cause: Cause,
    pub lanes: Mask,
    /// The indices of the instruction that was not done, and of the one that did not wait for it.
    pub earlier: u32,
    pub later: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    EarlyRead,
    LateWrite,
    Reuse,
}

impl fmt::Display for Stale {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.cause {
            Cause::EarlyRead => "was read before its new value had arrived",
            Cause::LateWrite => "was overwritten by an earlier result that arrived late",
            Cause::Reuse => "came from the operand cache after it had been written",
        };
        write!(out, "{} {what}", self.register)
    }
}

/// An access to one register that may not have been made yet.
struct Unfinished {
    access: Access,
    lanes: Mask,
    ticket: Ticket,
    /// What the register held before the instruction.
    old: Lanes,
}

/// What a register is to hold in some lanes once the running instruction is done.
struct Undo {
    register: Reg,
    lanes: Mask,
    values: Lanes,
}

/// A register that the running instruction writes while an earlier one still needs it.
struct Clash {
    earlier: u32,
    writes: bool,
    held: Undo,
}

pub struct Pipeline {
    table: &'static Table,
    path: Mask,
    scoreboards: Scoreboards,
    caches: OperandCaches,
    unfinished: Vec<Vec<Unfinished>>,
    /// The registers that hold an old value for the running instruction.
    aged: Vec<Undo>,
    clashes: Vec<Clash>,
    pub first_stale: Option<Stale>,
}

impl Pipeline {
    pub fn new(target: Target) -> Self {
        let (path, scoreboards, caches, aged, clashes, first_stale) = Default::default();
        let unfinished = (0..SLOTS).map(|_| Vec::new()).collect();
        Self { table: Table::of(target), path, scoreboards, caches, unfinished, aged, clashes, first_stale }
    }

    /// Lets the waits of the instruction pass. Call it before its guard is read.
    pub fn begin(&mut self, inst: &Inst, timing: &Timing, path: Mask, registers: &mut Registers) {
        if std::mem::replace(&mut self.path, path) != path {
            self.scoreboards.now += SWITCH_CYCLES;
            self.caches.clear();
        }
        self.scoreboards.wait_for_all(inst.control.wait.into());
        for guard in timing.accesses.iter().take_while(|access| access.port == hazards::Port::Guard) {
            self.touch(guard, timing, self.path, registers);
        }
    }

    /// Gives the sources the values that the hardware would find in them.
    pub fn issue(&mut self, inst: &Inst, timing: &Timing, active: Mask, registers: &mut Registers) {
        self.scoreboards.issue(inst, timing.queue, active != 0);
        let operands = timing.accesses.iter().filter(|access| access.port != hazards::Port::Guard);
        // The results come last in the list, and have to be seen before any source is aged.
        for access in operands.rev().filter(|_| active != 0) {
            self.touch(access, timing, active, registers);
        }
        for hit in self.caches.read(&timing.cached_reads, timing.index, registers) {
            self.age(hit.register, active, &hit.values, (Cause::Reuse, hit.keeper, timing.index), registers);
        }
        let ticket = self.scoreboards.ticket(inst);
        for access in timing.accesses.iter().filter(|_| active != 0) {
            self.remember(access, active, ticket, registers);
        }
    }

    /// Puts back what was aged, and lets what is late happen.
    pub fn retire(&mut self, inst: &Inst, timing: &Timing, active: Mask, registers: &mut Registers) -> Exec {
        self.scoreboards.now += u64::from(timing.stall);
        for Undo { register, lanes, values } in self.aged.drain(..).rev() {
            // `R2P` writes back the predicates that it does not name.
            let is_written =
                inst.defs().contains(&register) || (inst.op == Op::R2P && register.file().is_predicate());
            registers.set(
                register,
                &values,
                if is_written { lanes & !reach(register, active) } else { lanes },
            );
        }
        while let Some(Clash { earlier, writes, held: Undo { register, lanes, values } }) = self.clashes.pop()
        {
            if registers.differences(register, &values) & lanes == 0 {
                continue;
            } else if !writes {
                let offset = earlier * 16;
                return stop(format!(
                    "{register} is overwritten before the instruction at /*{offset:04x}*/ has read it"
                ));
            }
            registers.set(register, &values, lanes);
            self.first_stale.get_or_insert(Stale {
                register,
                cause: Cause::LateWrite,
                lanes,
                earlier,
                later: timing.index,
            });
        }
        Ok(())
    }

    fn touch(&mut self, later: &Access, timing: &Timing, active: Mask, registers: &mut Registers) {
        for slot in later.slots() {
            if self.unfinished[usize::from(slot)].is_empty() {
                continue;
            }
            let (register, mut unfinished) =
                (register_at(slot), std::mem::take(&mut self.unfinished[usize::from(slot)]));
            let is_predicate = register.file().is_predicate();
            unfinished.retain(|Unfinished { access, ticket, .. }| {
                let reach = self.table.reach(access.writes, is_predicate, access.class);
                self.scoreboards.is_pending(access, ticket) || self.is_within(access, ticket, reach)
            });
            for Unfinished { access, lanes, ticket, old } in unfinished.iter().rev() {
                let lanes = lanes & reach(register, active);
                let Some(dependence) = access.dependence(later).filter(|_| lanes != 0) else { continue };
                let needed = self.table.needed(dependence, is_predicate, access.class, later.class);
                let is_awaited = !self.scoreboards.is_pending(access, ticket)
                    || access.keeps_order(dependence, timing.queue);
                if is_awaited && !self.is_within(access, ticket, needed) {
                    continue;
                } else if dependence == Dependence::ReadAfterWrite {
                    self.age(register, lanes, old, (Cause::EarlyRead, access.inst, later.inst), registers);
                } else {
                    let held = Undo { register, lanes, values: registers.get(register) };
                    self.clashes.push(Clash { earlier: access.inst, writes: access.writes, held });
                }
            }
            self.unfinished[usize::from(slot)] = unfinished;
        }
    }

    fn is_within(&self, access: &Access, ticket: &Ticket, distance: u8) -> bool {
        access.needs_distance() && self.scoreboards.now - ticket.time < distance.into()
    }

    fn age(
        &mut self,
        register: Reg,
        lanes: Mask,
        old: &Lanes,
        (cause, earlier, later): (Cause, u32, u32),
        registers: &mut Registers,
    ) {
        let lanes = lanes & registers.differences(register, old);
        if lanes != 0 {
            self.first_stale.get_or_insert(Stale { register, cause, lanes, earlier, later });
            self.aged.push(Undo { register, lanes, values: registers.get(register) });
            registers.set(register, old, lanes);
        }
    }

    fn remember(&mut self, access: &Access, active: Mask, ticket: Ticket, registers: &Registers) {
        let is_predicate = register_at(access.first).file().is_predicate();
        let is_done =
            access.queue.is_none() && self.table.reach(access.writes, is_predicate, access.class) <= 1;
        for slot in access.slots() {
            let (register, unfinished) = (register_at(slot), &mut self.unfinished[usize::from(slot)]);
            let lanes = reach(register, active);
            // A write has been judged against the older writes and the reads at a fixed time, and stands for them.
            // So does a read for those of its queue, so that a loop without a wait leaves few.
            unfinished.retain_mut(|older| {
                let is_replaced = match access.writes {
                    true => older.access.writes || older.access.queue.is_none(),
                    false => {
                        !older.access.writes && access.queue.is_some() && older.access.queue == access.queue
                    }
                };
                if is_replaced {
                    older.lanes &= !lanes;
                }
                older.lanes != 0
            });
            if !is_done {
                unfinished.push(Unfinished { access: *access, lanes, ticket, old: registers.get(register) });
            }
        }
    }
}

/// The lanes in which an instruction touches a register: a uniform one belongs to the whole warp.
fn reach(register: Reg, active: Mask) -> Mask {
    if register.file().is_uniform() && active != 0 { Mask::MAX } else { active }
}
