//! Finds the stalls that keep every fixed distance, on every path.
//!
//! Needs the final order and the waits. Each span is first timed alone. What is still in flight at its end
//! is then followed into its successors, and a missing cycle is added just before the instruction that
//! needs it. A longer stall never breaks another distance, so one pass is enough.

use ir::Settings;
use sass::latency::{Class, MAX_DISTANCE, Pipe, Read};
use sass::{File, Inst, Op};

use crate::access::Cell;
use crate::gaps::Gaps;
use crate::program::{MAX_STALL, Program};

#[derive(Clone, Copy)]
struct CellUse {
    written_at: u32,
    read_at: u32,
    /// The last reads by an MMA and by the uniform unit, which outlast later reads.
    mma_read_at: u32,
    uniform_read_at: u32,
    writer: Class,
    reader: Class,
}

const UNIT_CLASSES: [Class; 4] = [Class::AsyncCopy, Class::Commit, Class::GroupArrive, Class::GroupMma];

/// When everything was last used. Moving the clock on by `MAX_DISTANCE` forgets it all.
struct History<'a> {
    program: &'a Program,
    cells: [CellUse; Cell::COUNT],
    units: [u32; UNIT_CLASSES.len()],
    /// The scoreboards that the last instruction counted up, and when.
    counted: (u8, u32),
    /// When the last result so far can be used by anything.
    settled_at: u32,
    /// When the last general register so far has been written, which a warpgroup's arrival waits for.
    written_at: u32,
    has_groups: bool,
}

impl History<'_> {
    #[inline]
    fn earliest(&self, place: usize, now: u32) -> u32 {
        let Program { latencies, accesses, .. } = self.program;
        let (inst, class) = (&self.program.insts[place], self.program.classes[place]);
        let mut time = now;
        if inst.control.wait & self.counted.0 != 0 {
            time = time.max(self.counted.1 + latencies.target().scoreboard_distance());
        }
        if self.settled_at <= now {
            return time;
        }
        let operands = accesses.operands(place).iter().map(|&cell| (cell, Read::Operand));
        for (cell, read) in
            operands.chain(accesses.early_reads(place).iter().map(|&cell| (cell, Read::Early)))
        {
            let last = &self.cells[cell.index()];
            if last.written_at + MAX_DISTANCE > now {
                time = time
                    .max(last.written_at + latencies.read_after_write(last.writer, cell.file(), class, read));
            }
        }
        for &cell in accesses.writes(place) {
            let (last, file) = (&self.cells[cell.index()], cell.file());
            if last.written_at + MAX_DISTANCE > now {
                time = time.max(last.written_at + latencies.write_after_write(last.writer, file, class));
            }
            if last.read_at + MAX_DISTANCE > now {
                time = time.max(last.read_at + latencies.write_after_read(last.reader, file, class));
                time = time.max(last.mma_read_at + latencies.write_after_read(Class::Mma24, file, class));
                let unit = if file.is_uniform() { Class::Uniform } else { Class::ToUniform };
                time = time.max(last.uniform_read_at + latencies.write_after_read(unit, file, class));
            }
        }
        if class >= Class::GroupMma {
            for (&unit, &issued) in UNIT_CLASSES.iter().zip(&self.units) {
                time = time.max(issued + latencies.unit_distance(unit, class));
            }
            if matches!(inst.op, Op::CALL | Op::RET) {
                time = time.max(self.settled_at - latencies.least_stall(inst, class));
            } else if class == Class::GroupArrive {
                time = time.max(self.written_at);
            } else if inst.op == Op::USETMAXREG {
                time = time.max(self.settled_at);
            }
        }
        time
    }

    #[inline]
    fn record(&mut self, place: usize, now: u32) {
        let Program { latencies, accesses, .. } = self.program;
        let (control, class) = (self.program.insts[place].control, self.program.classes[place]);
        for cell in accesses.reads(place) {
            let last = &mut self.cells[cell.index()];
            (last.read_at, last.reader) = (now, class);
            if class.is_mma() {
                last.mma_read_at = now;
            } else if matches!(class, Class::Uniform | Class::ToUniform) {
                last.uniform_read_at = now;
            }
        }
        let mut longest = if class.is_mma() { MAX_DISTANCE } else { 9 };
        for cell in accesses.writes(place) {
            let last = &mut self.cells[cell.index()];
            (last.written_at, last.writer) = (now, class);
            longest = longest.max(latencies.longest_distance(class, cell.file()));
        }
        self.settled_at = self.settled_at.max(now + longest);
        if self.has_groups
            && class < Class::GroupMma
            && accesses.writes(place).first().is_some_and(|cell| cell.file() == File::General)
        {
            let distance = latencies.read_after_write(class, File::General, Class::Alu, Read::Operand);
            self.written_at = self.written_at.max(now + distance + 1);
        }
        if let Some(unit) = UNIT_CLASSES.iter().position(|&unit| unit == class) {
            self.units[unit] = now;
        }
        let bit = |scoreboard: Option<u8>| scoreboard.map_or(0, |number| 1 << number);
        self.counted = (bit(control.write_scoreboard) | bit(control.read_scoreboard), now);
    }
}

pub fn compute(program: &Program, settings: &Settings) -> Gaps {
    let least = |(inst, &class): (&Inst, _)| {
        let asked = if settings.serialize { MAX_STALL } else { inst.control.stall.into() };
        asked.max(program.latencies.least_stall(inst, class))
    };
    let mut gaps = Gaps {
        after: program.insts.iter().zip(&program.classes).map(least).collect(),
        before_span: vec![0; program.spans.len()],
        yields: Vec::new(),
    };
    let unused = CellUse {
        written_at: 0,
        read_at: 0,
        mma_read_at: 0,
        uniform_read_at: 0,
        writer: Class::Pseudo,
        reader: Class::Pseudo,
    };
    let mut history = History {
        program,
        cells: [unused; Cell::COUNT],
        units: [0; 4],
        counted: (0, 0),
        settled_at: 0,
        written_at: 0,
        has_groups: program.classes.contains(&Class::GroupArrive),
    };
    let mut now = 0;
    for span in &program.spans {
        now += 2 * MAX_DISTANCE;
        // The hardware would wait for a busy pipe by itself; counting that wait shortens later stalls.
        let mut pipes_free_at = [0; Pipe::COUNT];
        for place in span.insts.clone() {
            let (pipe, busy) = program.latencies.pipe(program.classes[place]);
            let time = history.earliest(place, now).max(pipes_free_at[pipe as usize]);
            if time > now {
                gaps.after[place - 1] += time - now;
            }
            history.record(place, time);
            pipes_free_at[pipe as usize] = time + if pipe.is_queued() { 2 } else { busy };
            now = time + gaps.after[place];
        }
    }
    let mut paths = Vec::new();
    for (index, span) in program.spans.iter().enumerate().filter(|(_, span)| !span.successors.is_empty()) {
        now += 2 * MAX_DISTANCE;
        let (mut tail, mut elapsed) = (span.insts.end, 0);
        while tail > span.insts.start && elapsed < MAX_DISTANCE {
            tail -= 1;
            elapsed += gaps.after[tail];
        }
        for place in tail..span.insts.end {
            history.record(place, now);
            now += gaps.after[place];
        }
        paths.extend(span.successors.iter().map(|&next| (index, next, now)));
        follow(&history, &mut paths, &mut gaps, settings.scheduling.shared_delay);
    }
    gaps.yields = choose_yields(program, &gaps.after, settings.scheduling.yield_period);
    gaps
}

/// Walks along each edge, entered at its time, until nothing is in flight.
fn follow(history: &History<'_>, paths: &mut Vec<(usize, usize, u32)>, gaps: &mut Gaps, shared_delay: u32) {
    let spans = &history.program.spans;
    while let Some((from, index, mut now)) = paths.pop() {
        let span = &spans[index];
        now += gaps.before_span[index];
        for place in span.insts.clone() {
            if now >= history.settled_at {
                break;
            }
            let missing = history.earliest(place, now) - now;
            let source = &spans[from];
            if place > span.insts.start {
                gaps.after[place - 1] += missing;
            } else if !source.insts.is_empty()
                && (missing <= shared_delay || source.successors.len() == 1)
                && gaps.after[source.insts.end - 1] + missing <= MAX_STALL
            {
                gaps.after[source.insts.end - 1] += missing;
            } else {
                gaps.before_span[index] += missing;
            }
            now += missing + gaps.after[place];
        }
        if now < history.settled_at {
            paths.extend(span.successors.iter().map(|&next| (index, next, now)));
        }
    }
}

/// A warp that waits for its own result lets another go first.
fn choose_yields(program: &Program, after: &[u32], period: u32) -> Vec<bool> {
    let mut since = 0;
    let yields = |(&class, &gap): (&Class, &u32)| {
        let yields = (gap > 2 || (gap == 2 && since >= period)) && class < Class::Mma14;
        since = if yields { 0 } else { since + 1 };
        yields
    };
    program.classes.iter().zip(after).map(yields).collect()
}
