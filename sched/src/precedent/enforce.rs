//! Lengthens the stalls of each pair that is closer than its precedent allows.

use sass::{File, Guard, Inst, Reg};
use smallvec::SmallVec;

use super::record::{Key, Port, Record, Relation};
use super::safe::safe_distance;
use super::stored::record_of;
use crate::access::{Cell, masked_reads, masked_writes};
use crate::gaps::Gaps;
use crate::program::Program;

/// A register that an instruction touches.
#[derive(Clone, Copy)]
struct Touch {
    cell: Cell,
    port: Port,
    /// The distance from which no later instruction needs a precedent.
    safe: u8,
}

/// A summary of some touches, which rules out most pairs of instructions at once.
#[derive(Clone, Copy, Default)]
struct Cells {
    /// A bit for each cell, modulo 128.
    all: u128,
    written: u128,
    /// The largest among the touches.
    safe: u8,
}

impl Cells {
    fn of(touches: &[Touch]) -> Self {
        touches.iter().fold(Self::default(), |Self { all, written, safe }, touch| {
            let bit = 1 << (touch.cell.index() % 128);
            let written = written | if touch.port.writes() { bit } else { 0 };
            Self { all: all | bit, written, safe: safe.max(touch.safe) }
        })
    }
}

/// The operations of a program, as a record knows them.
pub struct Precedents {
    record: &'static Record,
    numbers: Vec<u16>,
}

impl Precedents {
    pub fn of(program: &Program) -> Option<Self> {
        let record = record_of(program.latencies.target())?;
        Some(Self { record, numbers: program.insts.iter().map(|inst| record.number(inst)).collect() })
    }

    pub fn lengthen(&self, program: &Program, gaps: &mut Gaps) {
        let mut walk =
            Walk { program, precedents: self, touches: Vec::new(), starts: vec![0], cells: Vec::new() };
        for (inst, &class) in program.insts.iter().zip(&program.classes) {
            for_each_port(inst, |cell, port| {
                let safe = safe_distance(program.latencies.target(), class, cell.file(), port.writes()) as u8;
                walk.touches.push(Touch { cell, port, safe });
            });
            walk.starts.push(walk.touches.len() as u32);
            walk.cells.push(Cells::of(walk.touches_of(walk.cells.len())));
        }
        let mut paths = Vec::new();
        for (span, insts) in program.spans.iter().map(|span| span.insts.clone()).enumerate() {
            for place in insts {
                let open = SmallVec::from_slice(walk.touches_of(place));
                walk.follow(
                    place,
                    Path { span, from: place + 1, elapsed: gaps.after[place], open },
                    gaps,
                    &mut paths,
                );
                while let Some(path) = paths.pop() {
                    walk.follow(place, path, gaps, &mut paths);
                }
            }
        }
    }

    /// Whether ptxas keeps this source of the one operation for the other, and past what stands between them.
    pub fn allow_reuse(&self, keeper: usize, reader: usize, port: Port) -> bool {
        let is_seen =
            |relation, later| self.floor(relation, File::General, (keeper, port), (later, port)).is_some();
        is_seen(Relation::Reuse, reader)
            && (keeper + 1..reader).all(|between| is_seen(Relation::ReusePast, between))
    }

    /// `earlier` and `later` are places in the program.
    #[inline]
    fn floor(
        &self,
        relation: Relation,
        file: File,
        earlier: (usize, Port),
        later: (usize, Port),
    ) -> Option<u32> {
        let [earlier, later] = [earlier, later].map(|(place, port)| (self.numbers[place], port));
        self.record.floor(Key { relation, file, earlier, later })
    }
}

struct Walk<'a> {
    program: &'a Program,
    precedents: &'a Precedents,
    touches: Vec<Touch>,
    /// Where the touches of each instruction start.
    starts: Vec<u32>,
    cells: Vec<Cells>,
}

/// A path on which some touches of one instruction may still be too close.
struct Path {
    span: usize,
    from: usize,
    elapsed: u32,
    open: SmallVec<[Touch; 8]>,
}

impl Walk<'_> {
    fn touches_of(&self, place: usize) -> &[Touch] {
        &self.touches[self.starts[place] as usize..self.starts[place + 1] as usize]
    }

    fn follow(&self, first: usize, mut path: Path, gaps: &mut Gaps, paths: &mut Vec<Path>) {
        let span = &self.program.spans[path.span];
        let ours = self.cells[first];
        for place in path.from..span.insts.end {
            if path.elapsed >= ours.safe.into() {
                return;
            }
            let theirs = &self.cells[place];
            if ours.written & theirs.all | ours.all & theirs.written == 0 {
                path.elapsed += gaps.after[place];
                continue;
            }
            path.open.retain(|touch| path.elapsed < touch.safe.into());
            if path.open.is_empty() {
                return;
            }
            let missing = self.needed(first, &mut path.open, place).saturating_sub(path.elapsed);
            match place > span.insts.start {
                true => gaps.after[place - 1] += missing,
                false => gaps.before_span[path.span] += missing,
            }
            path.elapsed += missing + gaps.after[place];
        }
        path.open.retain(|touch| path.elapsed < touch.safe.into());
        for &next in span.successors.iter().filter(|_| !path.open.is_empty()) {
            let (from, elapsed) =
                (self.program.spans[next].insts.start, path.elapsed + gaps.before_span[next]);
            paths.push(Path { span: next, from, elapsed, open: path.open.clone() });
        }
    }

    /// The distance between the two places. Drops from `open` what the second one writes in every lane.
    fn needed(&self, first: usize, open: &mut SmallVec<[Touch; 8]>, second: usize) -> u32 {
        let [earlier, later] = [first, second].map(|place| &self.program.insts[place]);
        let mut needed = 0;
        for touch in self.touches_of(second) {
            for before in open.iter().filter(|before| before.cell == touch.cell) {
                let relation = match (before.port.writes(), touch.port.writes()) {
                    (true, false) => Relation::Read,
                    (true, true) => Relation::Rewrite,
                    (false, true) => Relation::Overwrite,
                    (false, false) => continue,
                };
                if ![before.port, touch.port].contains(&Port::GUARD) && have_opposite_guards(earlier, later) {
                    continue;
                }
                let floor = self.precedents.floor(
                    relation,
                    touch.cell.file(),
                    (first, before.port),
                    (second, touch.port),
                );
                needed = needed.max(floor.unwrap_or(u32::MAX).min(before.safe.into()));
            }
            if touch.port.writes() && later.guard().is_none() {
                open.retain(|before| before.cell != touch.cell);
            }
        }
        needed
    }
}

/// Then no lane runs both. The distances of the classes still hold between them.
fn have_opposite_guards(first: &Inst, second: &Inst) -> bool {
    first.guard().is_some_and(|guard| second.guard() == Some(Guard { negated: !guard.negated, ..guard }))
}

/// Reads, then writes, each with the operand that it goes through. Convergence barriers are left out.
#[inline]
fn for_each_port(inst: &Inst, mut visit: impl FnMut(Cell, Port)) {
    let cell_of = |reg: Reg| Cell::of(reg).filter(|_| reg.file() != File::Barrier);
    inst.guard()
        .and_then(|guard| cell_of(guard.predicate))
        .into_iter()
        .for_each(|cell| visit(cell, Port::GUARD));
    for (position, source) in inst.srcs().enumerate() {
        for (word, &reg) in source.regs.iter().enumerate() {
            cell_of(reg).into_iter().for_each(|cell| visit(cell, Port::of_source(inst, position, word)));
        }
    }
    masked_reads(inst).for_each(|cell| visit(cell, Port::of_source(inst, 1, 0)));
    for (word, &reg) in inst.defs().iter().enumerate() {
        cell_of(reg).into_iter().for_each(|cell| visit(cell, Port::of_result(inst, word)));
    }
    masked_writes(inst).for_each(|cell| visit(cell, Port::of_result(inst, 0)));
}
