//! What a warp's waits prove to be done. All else is taken to be still in flight.

use std::collections::VecDeque;

use hazards::timing::{Access, Queue, completes_memory_reads};
use sass::{Inst, Mod, Op, SCOREBOARDS};

use crate::clock::MOST_PENDING;

/// A scoreboard shows an increment after this many cycles.
const INCREMENT_CYCLES: u64 = 2;

/// One issue of an instruction.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub time: u64,
    read_scoreboard: Option<u8>,
    write_scoreboard: Option<u8>,
}

struct Increment {
    time: u64,
    queue: Queue,
    is_of_result: bool,
}

/// Each instruction issues at a time of its own, so "done before" a time names a set of them.
#[derive(Default)]
pub struct Scoreboards {
    pub now: u64,
    increments: [VecDeque<Increment>; SCOREBOARDS as usize],
    counted_down_before: [u64; SCOREBOARDS as usize],
    /// By queue: the reads, and the results, that later ones have brought with them.
    done_before: [[Option<(u64, Queue)>; 2]; Queue::COUNT],
}

impl Scoreboards {
    pub fn ticket(&self, inst: &Inst) -> Ticket {
        let sass::Control { read_scoreboard, write_scoreboard, .. } = inst.control;
        Ticket { time: self.now, read_scoreboard, write_scoreboard }
    }

    pub fn is_pending(&self, access: &Access, ticket: &Ticket) -> bool {
        let Some(queue) = access.queue else { return false };
        let is_counted_down = |scoreboard: Option<u8>| {
            scoreboard
                .and_then(|it| self.counted_down_before.get(usize::from(it)))
                .is_some_and(|&end| ticket.time < end)
        };
        let is_followed = |&(end, later): &(u64, Queue)| {
            ticket.time < end
                && if access.writes { queue.writes_before(later) } else { queue.reads_before(later) }
        };
        !(is_counted_down(ticket.write_scoreboard)
            || (access.ends_with_reads && is_counted_down(ticket.read_scoreboard))
            || self.done_before.iter().flat_map(|ends| &ends[usize::from(access.writes)]).any(is_followed))
    }

    pub fn wait_for_all(&mut self, mask: u32) {
        crate::lanes::lanes(mask).for_each(|scoreboard| self.wait(scoreboard, 0));
    }

    /// Until the scoreboard shows at most `left`.
    fn wait(&mut self, scoreboard: usize, left: usize) {
        while let Some(increments) = self.increments.get_mut(scoreboard).filter(|each| each.len() > left)
            && let Some(done) = increments.pop_front_if(|oldest| oldest.time + INCREMENT_CYCLES <= self.now)
        {
            self.counted_down_before[scoreboard] = done.time + 1;
            self.finish(&done);
        }
    }

    fn finish(&mut self, &Increment { time, queue, is_of_result }: &Increment) {
        for end in &mut self.done_before[queue as usize][..=usize::from(is_of_result)] {
            *end = Some((end.map_or(0, |end| end.0).max(time + 1), queue));
        }
    }

    pub fn issue(&mut self, inst: &Inst, queue: Option<Queue>, is_active: bool) {
        let (time, number) = (self.now, |position: usize| inst.src(position).imm().unwrap_or(0));
        if inst.op == Op::DEPBAR && is_active {
            // It sees the increments of the instruction just before it: ptxas puts it there.
            self.now += INCREMENT_CYCLES;
            self.wait(number(0) as usize, if inst.has(Mod::LE) { number(1) as usize } else { usize::MAX });
            self.wait_for_all(number(2));
            self.now = time;
        } else if completes_memory_reads(inst) {
            self.finish(&Increment { time, queue: Queue::Shared, is_of_result: false });
        }
        let Some(queue) = queue else { return };
        for (scoreboard, is_of_result) in
            [(inst.control.read_scoreboard, false), (inst.control.write_scoreboard, true)]
        {
            if let Some(scoreboard) = scoreboard.map(usize::from).filter(|&it| it < self.increments.len()) {
                self.wait(scoreboard, MOST_PENDING - 1);
                self.increments[scoreboard].push_back(Increment { time, queue, is_of_result });
            }
        }
    }
}
