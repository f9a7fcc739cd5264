//! Shares the six scoreboards among the decoupled instructions.
//!
//! Each result and each late read is a *signal*, pending from its instruction to the first one that needs
//! it in the order of the code. Signals with one first need form a group. While more groups are pending
//! than there are scoreboards, the two whose union delays a wait the least are merged. The groups are then
//! intervals that never overlap too deeply, and take their scoreboards from left to right.
//!
//! The order of the code only approximates the paths. [`waits`](crate::waits) makes any choice correct.

use sass::latency::{Class, Pipe};
use sass::{File, Inst, Mod, Op, SCOREBOARDS, Target};

use crate::access::{Cell, CellSet};
use crate::program::Program;
use crate::waits::{awaits, drains, is_bulk, signals};

const NEVER: u32 = u32::MAX;
/// Counts the groups of asynchronous copies, where there are any.
const GROUP_SCOREBOARD: u8 = 0;
/// Shared with other instructions, since a fence waits for those anyway.
const FENCE_SCOREBOARD: u8 = SCOREBOARDS - 1;
/// A scoreboard counts to 63.
const MAX_SIGNALS: u32 = 60;

#[derive(Clone, Copy, Default)]
struct Wanted {
    write: bool,
    read: bool,
}

/// Gives the instructions that count asynchronous groups their scoreboard. Returns the first free one.
fn reserve_for_groups(program: &mut Program) -> u8 {
    let mut first_free = 0;
    for inst in &mut program.insts {
        match inst.op {
            Op::LDGDEPBAR => inst.control.write_scoreboard = Some(GROUP_SCOREBOARD),
            Op::UTMACMDFLUSH => inst.control.read_scoreboard = Some(GROUP_SCOREBOARD),
            Op::DEPBAR => {}
            _ => continue,
        }
        first_free = GROUP_SCOREBOARD + 1;
    }
    first_free
}

fn has_scoreboard(inst: &Inst) -> bool {
    inst.control.write_scoreboard.or(inst.control.read_scoreboard).is_some()
}

/// Which instructions have a result, and which a source that something later can overwrite.
fn find_wanted(program: &Program) -> Vec<Wanted> {
    let note = |place: usize, touched: &mut CellSet| {
        let (inst, class) = (&program.insts[place], program.classes[place]);
        program.accesses.writes(place).iter().for_each(|&cell| touched.insert(cell));
        awaits(inst, class).iter().for_each(|&cell| touched.insert(cell));
        if drains(inst) {
            *touched = CellSet::ALL;
        }
    };
    let mut from_start = vec![CellSet::default(); program.spans.len()];
    for (span, touched) in program.spans.iter().zip(&mut from_start) {
        span.insts.clone().for_each(|place| note(place, touched));
    }
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, span) in program.spans.iter().enumerate().rev() {
            let mut touched = from_start[index];
            span.successors.iter().for_each(|&next| touched.add_all(&from_start[next]));
            changed |= std::mem::replace(&mut from_start[index], touched) != touched;
        }
    }
    let mut wanted = vec![Wanted::default(); program.insts.len()];
    for span in &program.spans {
        let mut touched = CellSet::default();
        span.successors.iter().for_each(|&next| touched.add_all(&from_start[next]));
        for place in span.insts.clone().rev() {
            let (inst, class) = (&program.insts[place], program.classes[place]);
            if class == Class::Barrier {
                wanted[place].read = program.accesses.late_reads(place).any(|cell| touched.contains(cell));
            } else if program.latencies.is_decoupled(class) && !has_scoreboard(inst) {
                let writes = program.accesses.writes(place);
                // A move to a barrier is done once it has read its source.
                let to_barrier = writes.iter().any(|cell| cell.file() == File::Barrier);
                // A move from one cannot have a read scoreboard: that is no legal instruction.
                let from_barrier = inst.op == Op::BMOV && !to_barrier;
                let signal =
                    signals(inst, class).is_some_and(|cell| cell != Cell::ACQUIRED || touched.contains(cell));
                wanted[place] = Wanted {
                    write: (!writes.is_empty() && !to_barrier) || signal,
                    read: to_barrier
                        || is_bulk(inst, class)
                        || !from_barrier
                            && program.accesses.late_reads(place).any(|cell| touched.contains(cell)),
                };
            }
            note(place, &mut touched);
        }
    }
    wanted
}

/// Lets no instruction issue before the last one has ended.
pub fn assign_serial(program: &mut Program) {
    let first_free = reserve_for_groups(program);
    let wanted = find_wanted(program);
    for (inst, wanted) in program.insts.iter_mut().zip(wanted) {
        inst.control.wait = 0b11 << first_free;
        if wanted.write {
            inst.control.write_scoreboard = Some(first_free);
        }
        if wanted.read {
            inst.control.read_scoreboard = Some(first_free + 1);
        }
    }
}

/// Adds the waits that no register asks for. A proxy fence waits for the `MEMBAR` before it. Whatever follows a
/// change of the register count waits for that, and on some targets so it does for a fence of the block.
/// A bulk operation that loops over lanes waits for its last round.
pub fn chain_fences(program: &mut Program, target: Target) {
    let short_loops =
        program.spans.iter().enumerate().filter(|(index, span)| span.successors.contains(index));
    for place in short_loops.flat_map(|(_, span)| span.insts.clone()) {
        let inst = &mut program.insts[place];
        if is_bulk(inst, program.classes[place]) {
            inst.control.wait |= inst.control.read_scoreboard.map_or(0, |number| 1 << number);
        }
    }
    let mut membar = None;
    for place in 0..program.insts.len() {
        let (op, scoreboard) = (program.insts[place].op, program.insts[place].control.write_scoreboard);
        let mask = scoreboard.map_or(0, |number| 1 << number);
        match (op, membar) {
            (Op::MEMBAR, _) if target.awaits_block_fence() && program.insts[place].has(Mod::CTA) => {
                program.insts[place].control.read_scoreboard = Some(FENCE_SCOREBOARD);
                let next = program.insts.get_mut(place + 1);
                next.into_iter().for_each(|next| next.control.wait |= 1 << FENCE_SCOREBOARD);
                membar = None;
            }
            (Op::MEMBAR, _) => membar = Some(place),
            (Op::FENCE, Some(membar)) => {
                program.insts[membar].control.read_scoreboard = scoreboard;
                program.insts[place].control.wait |= mask;
            }
            (Op::USETMAXREG, _) => {
                program.insts.get_mut(place + 1).into_iter().for_each(|next| next.control.wait |= mask)
            }
            _ => {}
        }
        if matches!(op, Op::FENCE | Op::BAR | Op::BRA | Op::EXIT) {
            membar = None;
        }
    }
}

struct Signal {
    place: u32,
    is_read: bool,
    /// The first instruction that needs it. One that is not after `place` is reached around a loop.
    need: u32,
    /// The loop that it is carried around, as its first instruction and the one after its last.
    around: Option<(u32, u32)>,
    done_at: u32,
}

/// The next instruction, in the order of the code, to read and to write each cell.
struct NextUses {
    reads: [u32; Cell::COUNT],
    writes: [u32; Cell::COUNT],
    drain: u32,
}

impl NextUses {
    const NONE: Self = Self { reads: [NEVER; Cell::COUNT], writes: [NEVER; Cell::COUNT], drain: NEVER };

    #[inline]
    fn note(&mut self, program: &Program, place: usize) {
        let (inst, class) = (&program.insts[place], program.classes[place]);
        for cell in program.accesses.reads(place).iter().chain(awaits(inst, class)) {
            self.reads[cell.index()] = place as u32;
        }
        program.accesses.writes(place).iter().for_each(|cell| self.writes[cell.index()] = place as u32);
        if drains(inst) {
            self.drain = place as u32;
        }
    }

    fn need(&self, program: &Program, place: usize, is_read: bool) -> u32 {
        let class = program.classes[place];
        if is_read {
            let overtakes = |&writer: &u32| {
                writer == NEVER
                    || program.queue(place).is_none()
                    || program.queue(writer as usize) != program.queue(place)
            };
            let writers = program.accesses.late_reads(place).map(|cell| self.writes[cell.index()]);
            return writers.filter(overtakes).fold(self.drain, u32::min);
        }
        let signal = signals(&program.insts[place], class).map_or(NEVER, |cell| self.reads[cell.index()]);
        let uses = program.accesses.writes(place).iter();
        uses.map(|cell| self.reads[cell.index()].min(self.writes[cell.index()]))
            .fold(self.drain.min(signal), u32::min)
    }
}

/// The signals in the order of the code.
fn find_signals(program: &Program, wanted: &[Wanted]) -> Vec<Signal> {
    let mut found = Vec::new();
    let mut next = NextUses::NONE;
    // The loops around the instruction, innermost last, each with the signals that outlast an iteration.
    let mut loops: Vec<(u32, u32, Vec<usize>)> = Vec::new();
    for (index, span) in program.spans.iter().enumerate().rev() {
        let start = span.insts.start as u32;
        if let Some(&header) = span.successors.iter().filter(|&&next| next <= index).max() {
            let first = program.spans[header].insts.start as u32;
            if loops.last().is_none_or(|&(outer, ..)| outer < first) {
                loops.push((first, span.insts.end as u32, Vec::new()));
            }
        }
        for place in span.insts.clone().rev() {
            for is_read in [true, false] {
                if !(if is_read { wanted[place].read } else { wanted[place].write }) {
                    continue;
                }
                let need = next.need(program, place, is_read);
                if let Some((_, end, carried)) = loops.last_mut()
                    && need >= *end
                {
                    carried.push(found.len());
                }
                found.push(Signal { place: place as u32, is_read, need, around: None, done_at: 0 });
            }
            next.note(program, place);
        }
        while let Some((first, end, carried)) = loops.pop_if(|(first, ..)| *first >= start) {
            for signal in carried {
                let signal = &mut found[signal];
                let need = next.need(program, signal.place as usize, signal.is_read);
                if need <= signal.place {
                    (signal.need, signal.around) = (need, Some((first, end)));
                }
            }
        }
    }
    found.reverse();
    drop_covered_reads(program, &mut found);
    found
}

/// The end of a result is also the end of its reads, so these need no signal unless they matter sooner: in the
/// order of the code or, where the result is slow, on a path that jumps over its first reader.
fn drop_covered_reads(program: &Program, found: &mut Vec<Signal>) {
    // For each instruction, the place of the nearest branch that jumps over it.
    let mut skipped_by = vec![None; program.insts.len()];
    let mut jumps: Vec<(usize, u32)> = Vec::new();
    for (index, span) in program.spans.iter().enumerate() {
        while jumps.pop_if(|&mut (target, _)| target <= index).is_some() {}
        skipped_by[span.insts.clone()].fill(jumps.last().map(|&(_, branch)| branch));
        jumps.extend(span.successors.iter().max().map(|&target| (target, span.insts.end as u32)));
    }
    let mut result: Option<(u32, (bool, u32))> = None;
    found.retain(|signal| {
        let when = (signal.around.is_some() || signal.need == NEVER, signal.need);
        if !signal.is_read {
            let is_skipped = program.classes[signal.place as usize] == Class::Global
                && !when.0
                && skipped_by[signal.need as usize].is_some_and(|branch| branch > signal.place);
            result = (!is_skipped).then_some((signal.place, when));
        }
        !signal.is_read || result.is_none_or(|(place, result)| place != signal.place || when < result)
    });
}

/// Signals that share a scoreboard. Times are in cycles.
#[derive(Clone, Copy)]
struct Group {
    start: u32,
    /// The instruction that waits for it, or the end of the loop that it is carried around.
    end: u32,
    needed_at: u32,
    done_at: u32,
    size: u32,
    /// The group that it became part of.
    parent: usize,
    /// The group at the top of the loop that continues it.
    continued_by: Option<usize>,
}

impl Group {
    /// The cycles by which sharing a scoreboard delays the earlier wait, then how far apart the waits are.
    fn merge_cost(&self, other: &Self) -> (u32, u32) {
        let (early, late) = if self.needed_at <= other.needed_at { (self, other) } else { (other, self) };
        if self.size + other.size > MAX_SIGNALS && late.needed_at != NEVER {
            return (NEVER, self.size + other.size);
        }
        (late.done_at.saturating_sub(early.needed_at.max(early.done_at)), late.needed_at - early.needed_at)
    }
}

struct Sweep {
    groups: Vec<Group>,
    pending: Vec<usize>,
    capacity: usize,
}

impl Sweep {
    fn merge(&mut self, kept: usize, gone: usize) {
        let (other, group) = (self.groups[gone], &mut self.groups[kept]);
        group.start = group.start.min(other.start);
        group.end = group.end.min(other.end);
        group.needed_at = group.needed_at.min(other.needed_at);
        group.done_at = group.done_at.max(other.done_at);
        group.size += other.size;
        group.continued_by = group.continued_by.or(other.continued_by);
        self.groups[gone].parent = kept;
        self.pending.retain(|&id| id != gone);
    }

    fn add(&mut self, mut group: Group) -> usize {
        let id = self.groups.len();
        group.parent = id;
        self.pending.retain(|&other| self.groups[other].end > group.start);
        let twin = self.pending.iter().copied().find(|&other| {
            let other = &self.groups[other];
            (other.end, other.needed_at) == (group.end, group.needed_at)
                && (other.size < MAX_SIGNALS || other.needed_at == NEVER)
        });
        self.groups.push(group);
        self.pending.push(id);
        if let Some(twin) = twin {
            self.merge(twin, id);
        } else if self.pending.len() > self.capacity {
            let pairs = (self.pending.iter().enumerate()).flat_map(|(rank, &first)| {
                self.pending[rank + 1..].iter().map(move |&second| (first, second))
            });
            let cost =
                |&(first, second): &(usize, usize)| self.groups[first].merge_cost(&self.groups[second]);
            if let Some((first, second)) = pairs.min_by_key(cost) {
                self.merge(first, second);
            }
        }
        id
    }

    fn root(&self, mut id: usize) -> usize {
        while self.groups[id].parent != id {
            id = self.groups[id].parent;
        }
        id
    }

    /// The scoreboard of each group that is its own parent, counting from zero.
    fn colour(&self) -> Vec<usize> {
        let roots = || (0..self.groups.len()).filter(|&id| self.groups[id].parent == id);
        let mut returns_at = vec![NEVER; self.groups.len()];
        for id in roots().rev() {
            if let Some(head) = self.groups[id].continued_by {
                returns_at[self.root(head)] = self.groups[id].start;
            }
        }
        let mut colours = vec![0; self.groups.len()];
        let (mut free_at, mut claimed_at) = ([0; SCOREBOARDS as usize], [NEVER; SCOREBOARDS as usize]);
        for id in roots() {
            let group = &self.groups[id];
            let inherited = group.continued_by.map(|head| self.root(head)).filter(|&head| head != id);
            // The scoreboard that has been free the longest is the least likely to be pending on another path.
            let badness = |&colour: &usize| {
                let claim = claimed_at[colour];
                let claimed = (group.start..group.end).contains(&claim);
                (free_at[colour] > group.start, if claimed { NEVER - claim } else { 0 }, free_at[colour])
            };
            let colour =
                inherited.map(|head| colours[head]).or_else(|| (0..self.capacity).min_by_key(badness));
            let colour = colour.expect("some scoreboard is not reserved");
            colours[id] = colour;
            free_at[colour] = group.end;
            if returns_at[id] != NEVER {
                claimed_at[colour] = returns_at[id];
            }
        }
        colours
    }
}

/// When each instruction would issue if there were a scoreboard for every signal. Also times the signals.
fn ideal_clock(program: &Program, found: &mut [Signal]) -> Vec<u32> {
    let latencies = program.latencies;
    let mut clock = vec![0; program.insts.len() + 1];
    let mut queues_free_at = [0; Pipe::COUNT];
    let mut signals = found.iter_mut().peekable();
    for (place, &class) in program.classes.iter().enumerate() {
        let (now, (pipe, busy)) = (clock[place], latencies.pipe(class));
        let mut started = now;
        if pipe.is_queued() {
            // A wide access holds the unit for longer.
            let words = program.accesses.writes(place).len().max(program.accesses.operands(place).len() / 2);
            started = now.max(queues_free_at[pipe as usize]);
            queues_free_at[pipe as usize] = started + busy.max(2 * words as u32);
        }
        clock[place + 1] = clock[place + 1].max(now + if pipe.is_queued() { 2 } else { busy });
        while let Some(signal) = signals.next_if(|signal| signal.place as usize == place) {
            let cycles =
                if signal.is_read { latencies.source_cycles(class) } else { latencies.result_cycles(class) };
            signal.done_at = started + cycles;
            if let Some(needed) = clock.get_mut(signal.need as usize).filter(|_| signal.around.is_none()) {
                *needed = (*needed).max(signal.done_at);
            }
        }
    }
    clock
}

pub fn assign(program: &mut Program) {
    let first_free = reserve_for_groups(program);
    let mut found = find_signals(program, &find_wanted(program));

    let clock = ideal_clock(program, &mut found);
    let time = |place: u32| clock.get(place as usize).copied().unwrap_or(NEVER);

    // A signal that is carried around a loop appears twice: at the top, and from its instruction down.
    let heads = found.iter().enumerate().filter_map(|(index, signal)| Some((signal.around?.0, false, index)));
    let mut events: Vec<_> =
        found.iter().enumerate().map(|(index, signal)| (signal.place, true, index)).collect();
    events.extend(heads);
    events.sort_unstable();
    let mut sweep = Sweep {
        groups: Vec::with_capacity(events.len()),
        pending: Vec::new(),
        capacity: (SCOREBOARDS - first_free).into(),
    };
    let (mut group_of, mut heads_of) = (vec![0; found.len()], vec![None; found.len()]);
    for (start, issues, index) in events {
        let signal = &found[index];
        let (needed_at, done_at) = (time(signal.need), signal.done_at);
        let mut group =
            Group { start, end: signal.need, needed_at, done_at, size: 1, parent: 0, continued_by: None };
        if let Some((first, end)) = signal.around {
            let period = time(end) - time(first);
            if issues {
                heads_of[index] = Some(group_of[index]);
                group = Group {
                    end,
                    needed_at: needed_at + period,
                    continued_by: Some(group_of[index]),
                    ..group
                };
            } else {
                group.done_at = done_at.saturating_sub(period);
                group.end = group.end.max(start + 1);
            }
        }
        group_of[index] = sweep.add(group);
    }
    let colours = sweep.colour();
    let mut has_fresh_signal = vec![false; sweep.groups.len()];
    group_of.iter().for_each(|&group| has_fresh_signal[sweep.root(group)] = true);
    for (index, (signal, group)) in found.iter().zip(group_of).enumerate() {
        let control = &mut program.insts[signal.place as usize].control;
        let field = if signal.is_read { &mut control.read_scoreboard } else { &mut control.write_scoreboard };
        *field = Some(first_free + colours[sweep.root(group)] as u8);
        // The signal may be over before the loop comes round, but others at the top count on this wait to end.
        if let Some(head) = heads_of[index].map(|head| sweep.root(head))
            && sweep.groups[head].end == signal.need
            && has_fresh_signal[head]
        {
            program.insts[signal.need as usize].control.wait |= 1 << (first_free + colours[head] as u8);
        }
    }
}
