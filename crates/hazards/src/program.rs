//! A section in the form that the analyses walk: what each instruction touches, and where control goes.

use std::ops::Range;

use sass::{File, Inst, Kind, Mod, Op, Reg};

use crate::class::{Class, Queue, classify, reads_uniforms_late};
use crate::{Fault, Hazard, Port, Section, Touch};

pub(crate) const WORD_BYTES: usize = 16;
/// Registers of all files are numbered together.
pub(crate) const SLOTS: usize = 336;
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

pub(crate) fn register_at(slot: u16) -> Reg {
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
pub(crate) struct Access {
    pub inst: u32,
    pub first: u16,
    pub count: u8,
    pub writes: bool,
    pub port: Port,
    pub class: Class,
    /// Set if the access happens at a time that only a scoreboard tells.
    pub queue: Option<Queue>,
    pub lanes: Lanes,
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

    pub fn touch(&self) -> Touch {
        Touch { inst: self.inst as usize, port: self.port, class: self.class }
    }
}

pub(crate) struct Step {
    /// Its reads, then its writes.
    pub accesses: Range<u32>,
    pub queue: Option<Queue>,
    pub stall: u8,
}

#[derive(Clone, Copy)]
pub(crate) enum Edge {
    To(usize),
    /// From a `RET` to the block after the block `call`.
    Return {
        call: usize,
    },
}

pub(crate) struct Block {
    pub insts: Range<usize>,
    pub edges: Range<usize>,
    /// Which function of the section it lies in.
    pub function: u32,
    /// It ends by passing control to code that is not known.
    pub escapes: bool,
}

pub(crate) struct Program {
    pub steps: Vec<Step>,
    pub accesses: Vec<Access>,
    pub blocks: Vec<Block>,
    pub edges: Vec<Edge>,
}

fn is_unconditional(inst: &Inst) -> bool {
    let is_true = |register: Reg, negated: bool| register.is_constant() && !negated;
    let mut predicates = inst.srcs().filter(|source| source.file().is_some_and(File::is_predicate));
    inst.guard().is_none_or(|guard| is_true(guard.predicate, guard.negated))
        && predicates.all(|source| is_true(source.regs[0], source.flags.contains(sass::Flags::NOT)))
        && !(inst.has(Mod::DIV) || inst.has(Mod::CONV))
}

fn transfers_control(inst: &Inst) -> bool {
    matches!(inst.op, Op::BRA | Op::BRX | Op::CALL | Op::RET | Op::EXIT)
        || (inst.op == Op::BPT && inst.has(Mod::TRAP))
}

/// The byte offset that a branch or a call names, unless it is indirect or leaves the section.
fn direct_target(inst: &Inst) -> Option<u32> {
    let is_local_call =
        inst.op == Op::CALL && !inst.has(Mod::ABS) && inst.src(1).reg().is_none_or(Reg::is_constant);
    match inst.src(0).kind {
        Kind::Code(offset) if inst.op == Op::BRA || is_local_call => Some(offset),
        _ => None,
    }
}

impl Program {
    pub fn new(section: &Section, hazards: &mut Vec<Hazard>) -> Program {
        let count = section.insts.len();
        let mut program = Program {
            steps: Vec::with_capacity(count),
            accesses: Vec::with_capacity(4 * count),
            blocks: Vec::new(),
            edges: Vec::new(),
        };
        for inst in section.insts {
            program.add_step(inst, section.target);
        }
        program.add_blocks(section, hazards);
        program
    }

    fn add_step(&mut self, inst: &Inst, target: sass::Target) {
        let (class, queue) = classify(inst, target);
        // ptxas's code for debugging has no scoreboards: each instruction sleeps until it is done.
        let queue = queue.filter(|&queue| queue == Queue::Warpgroup || !crate::words::is_long_sleep(inst));
        let (start, index) = (self.accesses.len() as u32, self.steps.len() as u32);
        let guard = inst.guard().and_then(|guard| Some((slot_of(guard.predicate)?, guard.negated)));
        let lanes = guard.map_or(Lanes::ALL, |(slot, negated)| Lanes(slot << 1 | u16::from(negated)));
        let mut add = |slot: u16, port: Port, class: Class| {
            let writes = port == Port::Result;
            // Predicates, and as a rule uniform registers, are read when the instruction issues.
            let queue = queue.filter(|_| {
                writes || slot < FILES[1].1 || (!is_predicate(slot) && reads_uniforms_late(inst.op))
            });
            let lanes = if matches!(class, Class::Guard | Class::UniformGuard) { Lanes::ALL } else { lanes };
            match self.accesses[start as usize..].last_mut() {
                Some(last)
                    if queue.is_some()
                        && (last.slots().end, last.port, last.queue, last.class)
                            == (slot, port, queue, class)
                        && last.count < u8::MAX =>
                {
                    last.count += 1
                }
                _ => self.accesses.push(Access {
                    inst: index,
                    first: slot,
                    count: 1,
                    writes,
                    port,
                    class,
                    queue,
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
        self.steps.push(Step { accesses: start..self.accesses.len() as u32, queue, stall });
    }

    fn add_blocks(&mut self, section: &Section, hazards: &mut Vec<Hazard>) {
        let insts = section.insts;
        let index_of = |offset: u32| {
            Some(offset as usize / WORD_BYTES)
                .filter(|&index| index < insts.len() && index * WORD_BYTES == offset as usize)
        };
        let mut entries: Vec<usize> =
            section.subroutines.iter().filter_map(|&offset| index_of(offset)).chain([0]).collect();
        entries.sort_unstable();
        let mut tables = section.indirect_branches.clone();
        tables.sort_unstable_by_key(|table| table.0);
        let mut starts = entries.clone();
        starts.extend(tables.iter().flat_map(|table| table.1).filter_map(|&offset| index_of(offset)));
        let mut callers = Vec::new();
        for (index, inst) in insts.iter().enumerate().filter(|(_, inst)| transfers_control(inst)) {
            let target = direct_target(inst).and_then(index_of);
            starts.extend(target.into_iter().chain([index + 1]));
            callers.extend(
                target
                    .filter(|target| inst.op == Op::CALL && entries.binary_search(target).is_ok())
                    .map(|entry| (entry, index)),
            );
        }
        starts.push(insts.len());
        starts.sort_unstable();
        starts.dedup();
        callers.sort_unstable();
        let block_of = |index: usize| starts.partition_point(|&start| start <= index) - 1;
        for (block, bounds) in starts.windows(2).enumerate() {
            let (last, first_edge) = (bounds[1] - 1, self.edges.len());
            let (inst, mut escapes) = (&insts[last], false);
            let mut is_lost = false;
            let mut jump = |edges: &mut Vec<Edge>, offset: u32| match index_of(offset) {
                Some(index) => edges.push(Edge::To(block_of(index))),
                None => is_lost = true,
            };
            match (inst.op, direct_target(inst)) {
                (_, Some(offset)) => jump(&mut self.edges, offset),
                (Op::BRX, _) => {
                    match tables.binary_search_by_key(&((last * WORD_BYTES) as u32), |table| table.0) {
                        Ok(found) => tables[found].1.iter().for_each(|&offset| jump(&mut self.edges, offset)),
                        Err(_) => is_lost = true,
                    }
                }
                (Op::CALL, _) => escapes = true,
                (Op::RET, _) => {
                    let entry = entries[entries.partition_point(|&entry| entry <= last) - 1];
                    let own = callers[callers.partition_point(|caller| caller.0 < entry)..]
                        .iter()
                        .take_while(|caller| caller.0 == entry);
                    self.edges.extend(
                        own.filter(|caller| caller.1 + 1 < insts.len())
                            .map(|caller| Edge::Return { call: block_of(caller.1) }),
                    );
                    escapes = self.edges.len() == first_edge;
                }
                _ => {}
            }
            if !transfers_control(inst) || !is_unconditional(inst) || (inst.op == Op::CALL && escapes) {
                match bounds[1] < insts.len() {
                    true => self.edges.push(Edge::To(block + 1)),
                    false => is_lost |= insts[bounds[0]..].iter().any(|padding| padding.op != Op::NOP),
                }
            }
            hazards.extend(is_lost.then_some(Hazard {
                at: last,
                earlier: None,
                fault: Fault::LeavesSection,
            }));
            self.blocks.push(Block {
                insts: bounds[0]..bounds[1],
                edges: first_edge..self.edges.len(),
                function: entries.partition_point(|&entry| entry <= last) as u32,
                escapes,
            });
        }
    }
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
