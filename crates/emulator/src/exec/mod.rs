//! Executes one instruction for the lanes of one path.
//!
//! A uniform operation runs as its vector twin: its sources are the same in every lane.

mod access;
mod asynchronous;
mod atomic;
mod collective;
mod control;
mod convert;
mod double;
mod integer;
mod matrix;
mod mbarrier;
mod mma;
mod packed;
mod program;
mod single;
mod special;
mod system;
mod table;
mod tensor_copy;
mod warpgroup;

use std::cmp::Ordering;
use std::fmt::Write;

pub use program::{Program, Step};

use sass::{Flags, Inst, Mod, Op};

use crate::block::Cluster;
use crate::device::Device;
use crate::fault::{Exec, LOST_TRACE, stop};
use crate::float::Rounding;
use crate::lanes::{Lanes, Mask, bit, per_lane};
use crate::operand::Source;
use crate::paths::Path;
use crate::warp::Warp;

pub type Handler = fn(&mut Context) -> Exec;

/// What the path does after an instruction.
#[derive(Clone, Copy)]
pub enum Flow {
    Next,
    Jump(u32),
    /// Its lanes have been parked, or have exited.
    Parked,
}

pub struct Context<'a, 'launch> {
    pub device: &'a mut Device<'launch>,
    pub program: &'a Program,
    pub cluster: &'a mut Cluster,
    pub warp: &'a mut Warp,
    pub step: &'a Step,
    pub path: Path,
    /// The lanes of the path whose guard holds.
    pub active: Mask,
    pub flow: Flow,
}

/// Whether an immediate operand is the upper word of an `f64`.
fn reads_doubles(inst: &Inst) -> bool {
    match inst.op {
        Op::DADD | Op::DMUL | Op::DFMA | Op::DSETP => true,
        Op::F2F | Op::F2I | Op::FRND => convert::float_types(&inst.mods).1 == Mod::F64,
        _ => false,
    }
}

impl Context<'_, '_> {
    #[inline]
    pub fn execute(&mut self) -> Exec<Flow> {
        if self.step.inst.control.wait & self.warp.copy_scoreboards != 0 {
            asynchronous::land_copies(self, 0);
        }
        let Step { inst, timing, .. } = self.step;
        if let Some(((pipeline, mut registers), timing)) = self.warp.strict().zip(timing.as_ref()) {
            pipeline.begin(inst, timing, self.path.lanes, &mut registers);
        }
        self.active = self.path.lanes & self.warp.predicate(&self.step.guard, true);
        if let Some(((pipeline, mut registers), timing)) = self.warp.strict().zip(timing.as_ref()) {
            pipeline.issue(inst, timing, self.active, &mut registers);
        }
        if let Some(clock) = &mut self.warp.clock {
            clock.issue(&self.step.inst, &self.step.srcs, self.active != 0);
        }
        if self.active != 0 {
            if self.step.registers > self.warp.registers {
                return stop(format!("the warp has only {} registers now", self.warp.registers));
            }
            if let Some(since_arrival) = &mut self.warp.since_arrival {
                since_arrival.note(&self.step.inst)?;
            }
            (self.step.handler)(self)?;
        }
        if let Some(((pipeline, mut registers), timing)) = self.warp.strict().zip(timing.as_ref()) {
            pipeline.retire(inst, timing, self.active, &mut registers)?;
        }
        if let Some(lane) = self.warp.traced_lane {
            self.trace(lane)?;
        }
        Ok(self.flow)
    }

    #[cold]
    fn trace(&self, lane: usize) -> Exec {
        if !bit(self.path.lanes, lane) {
            return Ok(());
        }
        let mut line = format!("{:08x} /*{:04x}*/ ", self.active, self.path.at * 16);
        let _ = write!(line, "{:<60}", self.program.text(self.path.at));
        for (arg, operand) in self.step.dsts.iter().zip(self.step.inst.dsts()) {
            for (word, reg) in operand.regs.iter().enumerate().filter(|_| bit(self.active, lane)) {
                let _ = match arg.source {
                    Source::Rows { .. } => write!(line, " {reg}={:#010x}", self.warp.word(arg, word)[lane]),
                    Source::Predicate(_) => {
                        write!(line, " {reg}={}", bit(self.warp.predicate(arg, true), lane))
                    }
                    _ => Ok(()),
                };
            }
        }
        match std::io::Write::write_all(&mut std::io::stderr(), format!("{}\n", line.trim_end()).as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                stop(format!("{LOST_TRACE}: {error}"))
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn has(&self, modifier: Mod) -> bool {
        self.step.has(modifier)
    }

    #[inline(always)]
    fn flagged(&self, source: usize, flags: Flags) -> bool {
        self.step.srcs[source].flags.intersects(flags)
    }

    /// A source without its modifiers.
    #[inline]
    fn raw(&self, source: usize) -> Lanes {
        self.warp.word(&self.step.srcs[source], 0)
    }

    fn raw_pair(&self, source: usize) -> Lanes<u64> {
        self.warp.pair(&self.step.srcs[source])
    }

    /// A source that is the same in every active lane.
    fn scalar(&self, source: usize) -> u32 {
        self.raw(source)[self.first_lane()]
    }

    fn first_lane(&self) -> usize {
        self.active.trailing_zeros() as usize % 32
    }

    #[inline]
    fn predicate(&self, source: usize, if_absent: bool) -> Mask {
        self.warp.predicate(&self.step.srcs[source], if_absent)
    }

    /// Writes the first destination.
    #[inline(always)]
    fn produce(&mut self, value: impl FnMut(usize) -> u32) -> Exec {
        self.set_word(0, &per_lane(value));
        Ok(())
    }

    /// Writes the first destination, which is a pair or takes only the low word.
    fn produce_pair(&mut self, values: &Lanes<u64>) -> Exec {
        self.set_word(0, &per_lane(|lane| values[lane] as u32));
        self.set_word(1, &per_lane(|lane| (values[lane] >> 32) as u32));
        Ok(())
    }

    fn set_word(&mut self, word: usize, values: &Lanes) {
        self.warp.set_word(&self.step.dsts[0], word, values, self.active);
    }

    fn set_predicate(&mut self, destination: usize, values: Mask) {
        self.warp.set_predicate(&self.step.dsts[destination], values, self.active);
    }

    /// Combines the results of a comparison with source 2.
    fn combine(&self, results: Mask) -> Mask {
        let other = self.predicate(2, true);
        match self.step.first_of(&[Mod::OR, Mod::XOR]) {
            Some(Mod::OR) => results | other,
            Some(_) => results ^ other,
            None => results & other,
        }
    }

    /// Sets the two results of a `SETP`.
    fn produce_comparison(&mut self, results: Mask) -> Exec {
        let (holds, fails) = (self.combine(results), self.combine(!results));
        self.set_predicate(0, holds);
        self.set_predicate(1, fails);
        Ok(())
    }

    fn condition(&self) -> Condition {
        let position = |modifier| CONDITIONS.iter().position(|condition| condition == modifier);
        Condition(self.step.inst.mods.iter().find_map(position).unwrap_or(0) as u8)
    }

    fn rounding(&self) -> Rounding {
        match self.step.first_of(&[Mod::RM, Mod::FLOOR, Mod::RP, Mod::CEIL, Mod::RZ, Mod::TRUNC]) {
            None => Rounding::Nearest,
            Some(Mod::RM | Mod::FLOOR) => Rounding::Down,
            Some(Mod::RP | Mod::CEIL) => Rounding::Up,
            Some(_) => Rounding::Zero,
        }
    }
}

/// In the order in which an index is a set of outcomes: less, equal, greater, unordered.
const CONDITIONS: &[Mod] = {
    use Mod::*;
    &[F, LT, EQ, LE, GT, NE, GE, NUM, NAN, LTU, EQU, LEU, GTU, NEU, GEU, T]
};

#[derive(Clone, Copy)]
struct Condition(u8);

impl Condition {
    #[inline(always)]
    fn holds(self, outcome: Option<Ordering>) -> bool {
        self.0 >> outcome.map_or(3, |ordering| ordering as i8 + 1) & 1 != 0
    }
}
