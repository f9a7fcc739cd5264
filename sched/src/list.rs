//! The list scheduler that runs both before and after allocation.
//!
//! It starts from a valid *base order* and only ever moves an instruction ahead of it. An instruction's
//! deadline is its time in that order, or earlier if a successor's latency or a crowded pipe asks for it.
//! In each cycle the available instruction with the earliest deadline issues. Deadlines keep independent
//! chains close to their base order, where plain critical paths would start them all at once.
//!
//! Predicates are so few that the carry of an address, or the guard of a load, often cannot move up alone.
//! It then moves together with its reader.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use sass::latency::{Class, Pipe};

use crate::graph::{Graph, Lists, NodeId, reset};

/// The farthest that an instruction moves, which bounds the work of each move.
const MAX_HOIST: u32 = 1024;
/// Deadlines are in this fraction of a cycle.
const TICKS: i64 = 64;
/// Only the edge from a global load to a reader of its result is longer.
const SLOW_LATENCY: u32 = 100;

/// An instruction that is about to move from `place` in the base order up to `frontier`.
#[derive(Clone, Copy)]
pub struct Move {
    pub node: NodeId,
    pub place: u32,
    pub frontier: u32,
    /// It is a slow load, or leads to one.
    pub feeds_load: bool,
    /// The frontier from which its deadline is near.
    pub due_from: u32,
}

/// What can forbid a move. The first unscheduled instruction of the base order is never asked about.
pub trait Limit {
    /// If the move is not allowed, the frontier from which it is worth asking again.
    fn refuses(&mut self, step: Move) -> Option<u32>;
    fn commit(&mut self, step: Move);
    /// The place of the one instruction that reads all the predicates which `node` defines.
    fn sole_reader(&self, node: NodeId) -> Option<u32>;
    /// Whether an instruction and that reader may move together, so that the predicates cross nothing.
    fn allows_pair(&mut self, first: Move, reader: Move) -> bool;
    /// A deadline is near from this many cycles before it.
    fn notice(&self) -> i64;
}

pub struct Unlimited;

impl Limit for Unlimited {
    fn refuses(&mut self, _: Move) -> Option<u32> {
        None
    }

    fn commit(&mut self, _: Move) {}

    fn sole_reader(&self, _: NodeId) -> Option<u32> {
        None
    }

    fn allows_pair(&mut self, _: Move, _: Move) -> bool {
        true
    }

    fn notice(&self) -> i64 {
        0
    }
}

#[derive(Clone, Copy, Default)]
struct Progress {
    place: u32,
    deadline: i32,
    height: u32,
    due_from: u32,
    ready_at: u32,
    unscheduled_inputs: u32,
    /// The instruction that would move together with this one, once this has its other inputs.
    awaited_by: Option<NodeId>,
    feeds_load: bool,
    is_scheduled: bool,
}

enum Pair {
    With(Move),
    /// The reader has its other inputs at this time.
    From(u32),
    None,
}

/// If no limit could allow the move, the frontier from which one might.
#[inline]
fn held_until(graph: &Graph, Move { node, place, frontier, .. }: Move) -> Option<u32> {
    let too_far = (place - frontier > MAX_HOIST).then(|| place - MAX_HOIST);
    graph.nodes[node as usize].awaits_neighbour.then_some(place).or(too_far)
}

/// A heap of places in the base order, the one with the least key on top.
#[derive(Default)]
struct Heap(BinaryHeap<Reverse<u64>>);

impl Heap {
    #[inline]
    fn push(&mut self, key: u32, place: u32) {
        self.0.push(Reverse(u64::from(key) << 32 | u64::from(place)));
    }

    #[inline]
    fn peek(&self) -> Option<(u32, u32)> {
        self.0.peek().map(|&Reverse(entry)| ((entry >> 32) as u32, entry as u32))
    }

    #[inline]
    fn pop_up_to(&mut self, bound: u32) -> Option<u32> {
        let (_, place) = self.peek().filter(|&(key, _)| key <= bound)?;
        self.0.pop();
        Some(place)
    }
}

/// In cycles, for one warp.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    pub cycles: u32,
    /// What no order could beat: the load of the fullest pipe, and the longest chain of latencies.
    pub throughput: u32,
    pub critical_path: u32,
}

/// The work space, kept from block to block.
#[derive(Default)]
pub struct Scheduler {
    successors: Lists<(NodeId, u32)>,
    progress: Vec<Progress>,
    /// By deadline, for each pipe; `filled` has a bit for each heap that is not empty. An instruction that moves
    /// in a pair leaves entries behind in these heaps and the next two.
    available: [Heap; Pipe::COUNT],
    filled: u32,
    /// By the time at which their operands arrive.
    waiting: Heap,
    /// By the frontier from which they may be tried again.
    refused: Heap,
}

impl Scheduler {
    /// Writes the new order to `order`, and returns what it takes by the model.
    pub fn run(
        &mut self,
        graph: &Graph,
        base: &[NodeId],
        limit: &mut impl Limit,
        order: &mut Vec<NodeId>,
    ) -> Timing {
        let mut timing = self.prepare(graph, base, limit.notice());
        order.clear();
        order.reserve(base.len());
        self.available
            .iter_mut()
            .chain([&mut self.waiting, &mut self.refused])
            .for_each(|heap| heap.0.clear());
        self.filled = 0;
        for &node in base {
            if self.progress[node as usize].unscheduled_inputs == 0 {
                self.offer(graph, node);
            }
        }
        let (mut now, mut frontier) = (0, 0);
        let mut pipes_free_at = [0; Pipe::COUNT];
        while (frontier as usize) < base.len() {
            while let Some(place) = self.waiting.pop_up_to(now).or_else(|| self.refused.pop_up_to(frontier)) {
                self.offer(graph, base[place as usize]);
            }
            let (pipe, place) = match self.pick(&pipes_free_at, now) {
                Ok(picked) => picked,
                Err(later) => {
                    now = later;
                    continue;
                }
            };
            self.available[pipe].0.pop();
            if self.available[pipe].0.is_empty() {
                self.filled &= !(1 << pipe);
            }
            let node = base[place as usize];
            if self.progress[node as usize].is_scheduled {
                continue;
            }
            let (step, mut reader) = (self.step(node, frontier), None);
            if place > frontier
                && let Some(retry) = held_until(graph, step).or_else(|| limit.refuses(step))
            {
                match self.pair(graph, base, limit, step, now) {
                    Pair::With(second) => reader = Some(second),
                    Pair::From(time) => self.waiting.push(time, place),
                    Pair::None => self.refused.push(retry.clamp(frontier + 1, place), place),
                }
                if reader.is_none() {
                    continue;
                }
            }
            for step in std::iter::once(step).chain(reader) {
                limit.commit(step);
                order.push(step.node);
                let info = graph.nodes[step.node as usize];
                // The order after allocation fills the gap within a pair.
                let issued_at = now.max(self.progress[step.node as usize].ready_at);
                if info.pipe != Pipe::None {
                    pipes_free_at[info.pipe as usize] = now + u32::from(info.busy);
                }
                self.release_successors(graph, step.node, issued_at);
                timing.cycles = timing.cycles.max(issued_at + u32::from(info.lead.max(1)));
                now += u32::from(info.stall);
            }
            while base.get(frontier as usize).is_some_and(|&node| self.progress[node as usize].is_scheduled) {
                frontier += 1;
            }
        }
        timing
    }

    #[inline]
    fn step(&self, node: NodeId, frontier: u32) -> Move {
        let Progress { place, feeds_load, due_from, .. } = self.progress[node as usize];
        Move { node, place, frontier, feeds_load, due_from }
    }

    /// Whether a move that was refused can be made together with the reader of its predicates.
    fn pair(
        &mut self,
        graph: &Graph,
        base: &[NodeId],
        limit: &mut impl Limit,
        first: Move,
        now: u32,
    ) -> Pair {
        let may_move = |step: &Move| step.feeds_load && held_until(graph, *step).is_none();
        let place = may_move(&first).then(|| limit.sole_reader(first.node)).flatten();
        let Some(reader) =
            place.map(|place| self.step(base[place as usize], first.frontier)).filter(may_move)
        else {
            return Pair::None;
        };
        let edges = self.successors.get(first.node).iter().filter(|edge| edge.0 == reader.node).count();
        let progress = &mut self.progress[reader.node as usize];
        if progress.unscheduled_inputs as usize > edges {
            progress.awaited_by = Some(first.node);
            Pair::None
        } else if progress.ready_at > now {
            Pair::From(progress.ready_at)
        } else if limit.allows_pair(first, reader) {
            Pair::With(reader)
        } else {
            Pair::None
        }
    }

    /// The pipe and the place of the most urgent instruction that can issue, or the next time to look.
    #[inline]
    fn pick(&self, pipes_free_at: &[u32; Pipe::COUNT], now: u32) -> Result<(usize, u32), u32> {
        let mut best: Option<((u32, u32), usize)> = None;
        let mut later = self.waiting.peek().map_or(u32::MAX, |(time, _)| time);
        let mut pipes = self.filled;
        while pipes != 0 {
            let pipe = pipes.trailing_zeros() as usize;
            pipes &= pipes - 1;
            if pipes_free_at[pipe] > now {
                later = later.min(pipes_free_at[pipe]);
            } else if let Some(top) = self.available[pipe].peek()
                && best.is_none_or(|(known, _)| top < known)
            {
                best = Some((top, pipe));
            }
        }
        best.map(|((_, place), pipe)| (pipe, place)).ok_or(later)
    }

    #[inline]
    fn offer(&mut self, graph: &Graph, node: NodeId) {
        let (progress, pipe) = (self.progress[node as usize], graph.nodes[node as usize].pipe as usize);
        self.available[pipe].push(progress.deadline.cast_unsigned() ^ (1 << 31), progress.place);
        self.filled |= 1 << pipe;
    }

    #[inline]
    fn release_successors(&mut self, graph: &Graph, node: NodeId, now: u32) {
        self.progress[node as usize].is_scheduled = true;
        for index in 0..self.successors.get(node).len() {
            let (next, latency) = self.successors.get(node)[index];
            let progress = &mut self.progress[next as usize];
            progress.ready_at = progress.ready_at.max(now + latency);
            progress.unscheduled_inputs -= 1;
            let awaited_by = progress.awaited_by.take();
            match progress.unscheduled_inputs {
                0 if progress.ready_at > now => self.waiting.push(progress.ready_at, progress.place),
                0 => self.offer(graph, next),
                _ => awaited_by.into_iter().for_each(|first| self.offer(graph, first)),
            }
        }
    }

    fn prepare(&mut self, graph: &Graph, base: &[NodeId], notice: i64) -> Timing {
        self.successors.fill(base.len(), graph.edges.iter().map(|edge| (edge.from, (edge.to, edge.latency))));
        reset(&mut self.progress, base.len(), Progress::default());
        graph.edges.iter().for_each(|edge| self.progress[edge.to as usize].unscheduled_inputs += 1);
        let mut loads = [0; Pipe::COUNT];
        graph.nodes.iter().for_each(|node| loads[node.pipe as usize] += i64::from(node.busy));
        let count = base.len() as i64;
        let end = loads.into_iter().fold(count, i64::max) * TICKS;
        let pace = end / count.max(1);
        let mut critical_path = 0;
        let mut pipes_needed_at = [i64::MAX; Pipe::COUNT];
        for (place, &node) in base.iter().enumerate().rev() {
            let info = graph.nodes[node as usize];
            let base_time = pace * place as i64;
            let mut deadline = base_time.min(end - i64::from(info.lead) * TICKS);
            let mut height = u32::from(info.lead);
            let mut feeds_load = info.class == Class::Global && info.lead > 0;
            for &(next, latency) in self.successors.get(node) {
                let next = &self.progress[next as usize];
                deadline = deadline.min(i64::from(next.deadline) - i64::from(latency) * TICKS);
                height = height.max(next.height + latency);
                feeds_load |= next.feeds_load || (info.class == Class::Global && latency > SLOW_LATENCY);
            }
            // The memory pipe is left out: one urgent load says nothing about the stores before it.
            if !matches!(info.pipe, Pipe::None | Pipe::Memory | Pipe::Alu | Pipe::Fma | Pipe::Uniform) {
                let needed_at = &mut pipes_needed_at[info.pipe as usize];
                let by_pipe = base_time.min(*needed_at - i64::from(info.busy) * TICKS);
                (*needed_at, deadline) = (by_pipe, deadline.min(by_pipe));
            }
            let progress = &mut self.progress[node as usize];
            progress.deadline = deadline.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
            (progress.place, progress.feeds_load, progress.height) = (place as u32, feeds_load, height);
            progress.due_from = (deadline - notice * TICKS).clamp(0, u32::MAX.into()) as u32 / pace as u32;
            critical_path = critical_path.max(height);
        }
        Timing { cycles: 0, throughput: (end / TICKS) as u32, critical_path }
    }
}
