//! The registers that one instruction touches, and how each access is timed.

use std::ops::Range;

use sass::{File, Inst, Mod, Op, Reg, Target};

use crate::class::{Class, Queue, classify, reads_uniforms_late};
use crate::{Dependence, Port, Touch};

/// Registers of all files are numbered together.
pub const SLOTS: usize = 336;
const FILES: [(File, u16); 4] =
    [(File::General, 0), (File::Uniform, 256), (File::Predicate, 320), (File::UniformPredicate, 328)];
/// What a stall of 0 with the yield flag is known to exceed.
const LONG_SLEEP: u8 = 32;

/// Convergence barriers are interlocked, and constant registers never change.
#[inline]
fn slot_of(register: Reg) -> Option<u16> {
    let base = match register.file() {
        File::General => FILES[0].1,
        File::Uniform => FILES[1].1,
        File::Predicate => FILES[2].1,
        File::UniformPredicate => FILES[3].1,
        File::Barrier => return None,
    };
    (register.number() < register.file().size()).then_some(base + register.number() as u16)
}

pub fn register_at(slot: u16) -> Reg {
    let (file, base) = FILES.into_iter().rfind(|&(_, base)| base <= slot).unwrap_or(FILES[0]);
    Reg::physical(file, (slot - base).into())
}

#[inline]
pub(crate) fn is_predicate(slot: u16) -> bool {
    slot >= FILES[2].1
}

/// The lanes that run an instruction: a predicate's slot, doubled, plus 1 if it is negated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lanes(u16);

impl Lanes {
    pub const ALL: Lanes = Lanes(0);

    /// Whether no lane is in both, provided that the predicate has not changed in between.
    #[inline]
    pub fn excludes(self, other: Lanes) -> bool {
        self.0 ^ other.0 == 1
    }

    #[inline]
    pub fn depend_on(self, slot: u16) -> bool {
        self.0 >> 1 == slot
    }
}

/// A run of registers that one instruction reads or writes.
#[derive(Clone, Copy)]
pub struct Access {
    pub inst: u32,
    pub first: u16,
    pub count: u8,
    pub writes: bool,
    pub port: Port,
    pub class: Class,
    /// Set if the access happens at a time that only a scoreboard tells.
    pub queue: Option<Queue>,
    /// Whether the read scoreboard counts it.
    pub ends_with_reads: bool,
    pub(crate) lanes: Lanes,
}

impl Access {
    #[inline]
    pub fn slots(&self) -> Range<u16> {
        self.first..self.first + u16::from(self.count)
    }

    #[inline]
    pub fn needs_distance(&self) -> bool {
        self.queue.is_none()
            || matches!(self.class, Class::Fp64 | Class::Carryless | Class::Mma4 | Class::Mma8 | Class::Mma16)
            || (self.class == Class::SlowMma && self.writes)
    }

    /// What `later` is to this access, if either writes.
    #[inline]
    pub fn dependence(&self, later: &Access) -> Option<Dependence> {
        match (self.writes, later.writes) {
            (false, false) => None,
            (true, false) => Some(Dependence::ReadAfterWrite),
            (true, true) => Some(Dependence::WriteAfterWrite),
            (false, true) => Some(Dependence::WriteAfterRead),
        }
    }

    /// Whether this access comes before a dependent one of an instruction in `later`, with no wait.
    #[inline]
    pub fn keeps_order(&self, dependence: Dependence, later: Option<Queue>) -> bool {
        self.queue.zip(later).is_some_and(|(own, later)| match dependence {
            // MMAs that follow one another pass their accumulators on by themselves.
            Dependence::ReadAfterWrite => {
                own == later && matches!(own, Queue::Mma | Queue::Warpgroup | Queue::Fp64)
            }
            Dependence::WriteAfterWrite => own.writes_before(later),
            Dependence::WriteAfterRead => own.reads_before(later),
        })
    }

    pub(crate) fn touch(&self) -> Touch {
        Touch { inst: self.inst as usize, port: self.port, class: self.class }
    }
}

pub struct Step {
    /// Its reads, then its writes.
    pub accesses: Range<u32>,
    pub queue: Option<Queue>,
    pub stall: u8,
}

impl Step {
    /// Appends what the instruction at `index` touches to `accesses`.
    pub fn new(inst: &Inst, index: u32, target: Target, accesses: &mut Vec<Access>) -> Step {
        let (class, queue) = classify(inst, target);
        // ptxas's code for debugging has no scoreboards: each instruction sleeps until it is done.
        let queue = queue.filter(|&queue| queue == Queue::Warpgroup || !crate::words::is_long_sleep(inst));
        let start = accesses.len() as u32;
        let guard = inst.guard().and_then(|guard| Some((slot_of(guard.predicate)?, guard.negated)));
        let lanes = guard.map_or(Lanes::ALL, |(slot, negated)| Lanes(slot << 1 | u16::from(negated)));
        let mut add = |slot: u16, port: Port, class: Class| {
            let writes = port == Port::Result;
            // Predicates, and as a rule uniform registers, are read when the instruction issues.
            let queue = queue.filter(|_| {
                writes || slot < FILES[1].1 || (!is_predicate(slot) && reads_uniforms_late(inst.op))
            });
            let lanes = if matches!(class, Class::Guard | Class::UniformGuard) { Lanes::ALL } else { lanes };
            match accesses[start as usize..].last_mut() {
                Some(last)
                    if queue.is_some()
                        && (last.slots().end, last.port, last.queue, last.class)
                            == (slot, port, queue, class)
                        && last.count < u8::MAX =>
                {
                    last.count += 1
                }
                _ => accesses.push(Access {
                    inst: index,
                    first: slot,
                    count: 1,
                    writes,
                    port,
                    class,
                    queue,
                    // Whether a generic atomic could be done is known once its address has been read.
                    ends_with_reads: !writes || (inst.op == Op::ATOM && is_predicate(slot)),
                    lanes,
                }),
            }
        };
        if let Some((slot, _)) = guard {
            add(slot, Port::Guard, if class.is_uniform() { Class::UniformGuard } else { Class::Guard });
        }
        if !inst.guard().is_some_and(|guard| guard.predicate.is_constant() && guard.negated) {
            for (position, source) in inst.srcs().enumerate() {
                for (word, slot) in source.regs.iter().filter_map(|&register| slot_of(register)).enumerate() {
                    let reads_as_guard = is_predicate(slot) && matches!(inst.op, Op::VOTE | Op::VOTEU);
                    add(
                        slot,
                        Port::Source(position as u8),
                        if reads_as_guard { Class::Guard } else { class.of_source(inst, position, word) },
                    );
                }
            }
            if let Some((file, writes)) = implied_predicates(inst.op) {
                let mask = inst.src(1).imm().unwrap_or(u32::MAX);
                let slots = |mask: u32| {
                    let named = (0..file.size()).filter(move |number| mask >> number & 1 == 1);
                    named.filter_map(move |number| slot_of(Reg::physical(file, number)))
                };
                if inst.op == Op::R2P {
                    // It puts the other predicates back as it found them, which would undo a write in flight.
                    slots(!mask).for_each(|slot| add(slot, Port::Source(1), class));
                    slots(mask).for_each(|slot| add(slot, Port::Result, Class::Unpacked));
                } else {
                    slots(mask).for_each(|slot| {
                        add(slot, if writes { Port::Result } else { Port::Source(1) }, class)
                    });
                }
            }
            for (word, &register) in inst.defs().iter().enumerate() {
                let class = class.of_result(inst, word);
                slot_of(register).into_iter().for_each(|slot| add(slot, Port::Result, class));
            }
        }
        let stall = if crate::words::is_long_sleep(inst) { LONG_SLEEP } else { inst.control.stall.max(1) };
        Step { accesses: start..accesses.len() as u32, queue, stall }
    }
}

/// A `BAR` goes through the memory queue, and unless it defers, the warp waits for it there.
pub fn completes_memory_reads(inst: &Inst) -> bool {
    inst.op == Op::BAR && inst.guard().is_none() && !inst.has(Mod::DEFER_BLOCKING) && !inst.has(Mod::ARV)
}

/// The file whose predicates the operation touches by a mask, and whether it writes them.
fn implied_predicates(op: Op) -> Option<(File, bool)> {
    match op {
        Op::P2R => Some((File::Predicate, false)),
        Op::R2P => Some((File::Predicate, true)),
        Op::UP2UR => Some((File::UniformPredicate, false)),
        Op::UR2UP => Some((File::UniformPredicate, true)),
        _ => None,
    }
}
