//! A model of the time that one warp would take with a scheduler to itself.
//!
//! An instruction waits for the stall of the one before, for the scoreboards that it names and for its pipe.
//! Results take the typical times of [`sass::latency`]. Other warps, caches and barriers are not modelled.

use std::collections::VecDeque;

use sass::latency::{Latencies, Pipe};
use sass::{Inst, Op, SCOREBOARDS, Target};

use crate::operand::Arg;

/// A scoreboard counts no higher.
pub const MOST_PENDING: usize = 63;

pub struct Clock {
    latencies: Latencies,
    pub now: u64,
    /// By scoreboard: when each instruction that it counts is done, with all before it.
    pending: [VecDeque<u64>; SCOREBOARDS as usize],
    pipes_free_at: [u64; Pipe::COUNT],
}

impl Clock {
    pub fn new(target: Target) -> Self {
        let (now, pending, pipes_free_at) = Default::default();
        Self { latencies: Latencies::new(target), now, pending, pipes_free_at }
    }

    /// An instruction whose guard fails in every lane is not `active`, and has no result to wait for.
    pub fn issue(&mut self, inst: &Inst, srcs: &[Arg], is_active: bool) {
        let (class, control) = (self.latencies.class(inst), inst.control);
        let mut drained = u32::from(control.wait);
        if inst.op == Op::DEPBAR {
            self.wait(srcs[0].value() as usize, srcs[1].value() as usize);
            drained |= srcs[2].value();
        }
        (0..self.pending.len()).filter(|number| drained >> number & 1 == 1).for_each(|it| self.wait(it, 0));

        let (pipe, busy) = self.latencies.pipe(class);
        let started = self.now.max(self.pipes_free_at[pipe as usize]);
        self.pipes_free_at[pipe as usize] = started + u64::from(busy);
        if !pipe.is_queued() {
            self.now = started;
        }
        let read = self.latencies.source_cycles(class);
        let written = if is_active { self.latencies.result_cycles(class) } else { read };
        for (scoreboard, cycles) in [(control.read_scoreboard, read), (control.write_scoreboard, written)] {
            if let Some(pending) = scoreboard.and_then(|number| self.pending.get_mut(usize::from(number))) {
                pending.push_back(pending.back().copied().unwrap_or(0).max(started + u64::from(cycles)));
                pending.drain(..pending.len().saturating_sub(MOST_PENDING));
            }
        }
        self.now += u64::from(control.stall.max(1));
    }

    /// Until the scoreboard counts at most `left`.
    fn wait(&mut self, scoreboard: usize, left: usize) {
        if let Some(pending) = self.pending.get_mut(scoreboard) {
            self.now = pending.drain(..pending.len().saturating_sub(left)).fold(self.now, u64::max);
        }
    }
}
