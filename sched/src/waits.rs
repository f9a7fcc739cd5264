//! Makes each instruction wait for the scoreboards that guard what it touches, by data flow over the graph.
//!
//! Needs a write scoreboard on every decoupled instruction with a result, and one of either kind on every
//! one whose source can be overwritten. Which ones they are decides the speed, and nothing else.

use ir::Effects;
use sass::latency::{Class, Queue};
use sass::{File, Inst, Mod, Op, SCOREBOARDS};

use crate::access::Cell;
use crate::claims::{Claim, Claims};
use crate::program::Program;

/// A byte of scoreboards each for the pending writes, and for the pending reads of each kind of queue.
type Pending = u32;

const WRITES: Pending = 0xff;

fn read_shift(queue: Option<Queue>) -> u32 {
    match queue {
        None => 8,
        Some(Queue::Global) => 16,
        Some(Queue::Shared) => 24,
    }
}

/// Whether everything in flight must have ended before it issues.
#[inline]
pub fn drains(inst: &Inst) -> bool {
    match inst.op {
        Op::CALL | Op::RET | Op::ENDCOLLECTIVE | Op::USETMAXREG => true,
        Op::WARPSYNC => inst.has(Mod::COLLECTIVE),
        _ => false,
    }
}

/// Whether another path of the warp may run next.
#[inline]
fn may_pause(inst: &Inst, class: Class) -> bool {
    class == Class::Control || matches!(inst.op, Op::BAR | Op::SYNCS_PHASECHK)
}

/// Whether it goes to the copy unit, which reads its uniform registers late. It always has a read scoreboard.
#[inline]
pub fn is_bulk(inst: &Inst, class: Class) -> bool {
    class == Class::Remote && inst.dst_count() == 0 && inst.src(0).file() == Some(File::Uniform)
}

/// The state outside the registers that the instruction completes through its write scoreboard.
#[inline]
pub fn signals(inst: &Inst, class: Class) -> Option<Cell> {
    match class {
        Class::Special if matches!(inst.op, Op::FENCE | Op::USETMAXREG) => Some(Cell::FENCED),
        Class::Remote if inst.op == Op::SYNCS_CCTL => Some(Cell::FENCED),
        Class::Remote if inst.op == Op::SYNCS_EXCH => Some(Cell::INITIALISED),
        Class::Remote if matches!(inst.op, Op::SYNCS_PHASECHK | Op::LDGMC) => Some(Cell::ACQUIRED),
        Class::Global | Class::Shared
            if inst.dst_count() > 0 && inst.effects().contains(Effects::ORDERED) =>
        {
            Some(Cell::ACQUIRED)
        }
        _ => None,
    }
}

/// The state outside the registers that must be complete before the instruction issues.
#[inline]
pub fn awaits(inst: &Inst, class: Class) -> &'static [Cell] {
    match class {
        Class::Control if matches!(inst.op, Op::CCTL | Op::NOP) => {
            &[Cell::ACQUIRED, Cell::FENCED, Cell::INITIALISED]
        }
        Class::Control if matches!(inst.op, Op::BRA | Op::BSSY | Op::BSYNC) => &[],
        Class::Control if inst.op == Op::EXIT => &[Cell::FENCED, Cell::INITIALISED, Cell::HANDED_OVER],
        Class::Remote if inst.op == Op::SYNCS_EXCH => &[Cell::FENCED],
        _ if class >= Class::Shared || class == Class::GroupMma || class == Class::GroupArrive => {
            &[Cell::FENCED, Cell::INITIALISED]
        }
        _ => &[],
    }
}

#[derive(Clone)]
struct State {
    cells: [Pending; Cell::COUNT],
    /// The cells with something pending, so that a wait does not visit them all.
    busy: Vec<Cell>,
}

impl State {
    #[inline]
    fn add(&mut self, cell: Cell, pending: Pending) {
        if self.cells[cell.index()] == 0 {
            self.busy.push(cell);
        }
        self.cells[cell.index()] |= pending;
    }

    fn release(&mut self, scoreboards: u8) {
        let kept = !Pending::from_ne_bytes([scoreboards; 4]);
        self.busy.retain(|cell| {
            self.cells[cell.index()] &= kept;
            self.cells[cell.index()] != 0
        });
    }
}

pub fn insert(program: &mut Program) {
    let (count, claims) = (program.spans.len(), Claims::new(program));
    // What is pending on entry to a span only grows, and a span is visited again whenever it has.
    let mut entries: Vec<Vec<(Cell, Pending)>> = vec![Vec::new(); count];
    let mut stale = vec![true; count];
    let mut state = State { cells: [0; Cell::COUNT], busy: Vec::new() };
    let mut fresh = [0; Cell::COUNT];
    let given: Vec<u8> = program.insts.iter().map(|inst| inst.control.wait).collect();
    let mut index = 0;
    while index < count {
        if !std::mem::take(&mut stale[index]) {
            index += 1;
            continue;
        }
        // A wait that a back edge adds can make a later one needless, which would then hold up unrelated loads.
        for place in program.spans[index].insts.clone() {
            program.insts[place].control.wait = given[place];
        }
        let enter = |state: &mut State| {
            state.release(u8::MAX);
            entries[index].iter().for_each(|&(cell, pending)| state.add(cell, pending));
        };
        enter(&mut state);
        clear_leftovers(program, index, &mut state);
        enter(&mut state);
        for place in program.spans[index].insts.clone() {
            step(program, place, program.spans[index].divergent, &mut state, &claims);
        }
        let mut next = index + 1;
        for &successor in &program.spans[index].successors {
            if join(&mut entries[successor], &state, &mut fresh) {
                stale[successor] = true;
                next = next.min(successor);
            }
        }
        index = next;
    }
}

fn scoreboards_of(pending: Pending) -> u8 {
    pending.to_ne_bytes().into_iter().fold(0, |all, byte| all | byte)
}

/// Another path may leave a register busy on a scoreboard that this span takes for a load before it overwrites the
/// register. Waiting there would wait for the load too, so the wait goes in front of it. `leftovers` is what is pending
/// on entry, and is used up.
fn clear_leftovers(program: &mut Program, span: usize, leftovers: &mut State) {
    let mut first_users = [None; SCOREBOARDS as usize];
    for place in program.spans[span].insts.clone() {
        if leftovers.busy.is_empty() {
            break;
        }
        let control = program.insts[place].control;
        let (needed, read) =
            (scoreboards_of(conflicts(program, place, leftovers)), awaited(program, place, leftovers));
        let overwritten = needed & !scoreboards_of(read) & !control.wait;
        for (number, user) in
            first_users.iter().enumerate().filter(|(number, _)| overwritten >> number & 1 == 1)
        {
            user.iter().for_each(|&user: &usize| program.insts[user].control.wait |= 1 << number);
        }
        if needed | control.wait != 0 {
            leftovers.release(needed | control.wait);
        }
        if let Some(number) = control.write_scoreboard {
            first_users[usize::from(number)].get_or_insert(place);
        }
    }
}

/// Adds `state` to `entry`, and tells whether that changed it. `known` is all zeros before and after.
fn join(entry: &mut Vec<(Cell, Pending)>, state: &State, known: &mut [Pending; Cell::COUNT]) -> bool {
    let mut changed = false;
    for (cell, pending) in entry.iter_mut() {
        changed |= state.cells[cell.index()] & !*pending != 0;
        *pending |= state.cells[cell.index()];
        known[cell.index()] = *pending;
    }
    let old = entry.len();
    let added = state.busy.iter().filter(|cell| known[cell.index()] == 0);
    entry.extend(added.map(|&cell| (cell, state.cells[cell.index()])));
    entry[..old].iter().for_each(|(cell, _)| known[cell.index()] = 0);
    changed || entry.len() > old
}

/// What is pending of all that it reads.
#[inline]
fn awaited(program: &Program, place: usize, state: &State) -> Pending {
    let beyond_registers = awaits(&program.insts[place], program.classes[place]);
    let reads = program.accesses.reads(place).iter().chain(beyond_registers);
    reads.fold(0, |all, cell| all | state.cells[cell.index()] & WRITES)
}

#[inline]
fn conflicts(program: &Program, place: usize, state: &State) -> Pending {
    let overtaken = program.queue(place).map_or(Pending::MAX, |queue| !(WRITES << read_shift(Some(queue))));
    let writes = program.accesses.writes(place).iter();
    writes.fold(awaited(program, place, state), |all, cell| all | state.cells[cell.index()] & overtaken)
}

fn step(program: &mut Program, place: usize, divergent: bool, state: &mut State, claims: &Claims) {
    let (inst, class) = (&program.insts[place], program.classes[place]);
    let mut needed = 0;
    if !state.busy.is_empty() {
        needed = conflicts(program, place, state);
        if may_pause(inst, class) {
            needed |= state.cells[Cell::EXPOSED.index()];
        }
        if drains(inst) {
            needed |= state.busy.iter().fold(0, |all, cell| all | state.cells[cell.index()]);
        } else if class == Class::GroupArrive {
            let Claim { read, written } = claims.of(place);
            let pending = |number: u32| state.cells[number as usize];
            needed |= read.iter().fold(0, |all, number| all | pending(number) & WRITES);
            needed |= written.iter().fold(0, |all, number| all | pending(number));
        }
    }
    let control = &mut program.insts[place].control;
    control.wait |= scoreboards_of(needed);
    let control = *control;
    if control.wait != 0 {
        state.release(control.wait);
    }
    let Some(after_reads) = control.read_scoreboard.or(control.write_scoreboard) else { return };
    for &cell in program.accesses.writes(place) {
        state.add(cell, 1 << control.write_scoreboard.unwrap_or(after_reads));
    }
    if let Some(scoreboard) = control.write_scoreboard
        && let Some(cell) = signals(&program.insts[place], class)
    {
        state.add(cell, 1 << scoreboard);
    }
    if is_bulk(&program.insts[place], class) {
        state.add(Cell::HANDED_OVER, 1 << after_reads);
    }
    for cell in program.accesses.late_reads(place) {
        state.add(cell, 1 << after_reads << read_shift(program.queue(place)));
        if divergent && class == Class::Remote && cell.file() == File::Uniform {
            state.add(Cell::EXPOSED, 1 << after_reads);
        }
    }
}
