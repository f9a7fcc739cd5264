//! Control fields for code that is written out already, in its final order and with its branches.
//!
//! The passes are those of a compile. Fields that the author gave are kept, and only grow: a stall may become
//! longer, and an instruction may gain a wait or a scoreboard.

use ir::{Effects, Settings};
use sass::{Control, Flags, Inst, Mod, Op, Target};

use crate::precedent::Precedents;
use crate::program::{MAX_STALL, Program, Span, push_nops, set_stall};
use crate::{reuse, scoreboards, stalls, waits};

/// How far on the last of a run of loads is looked for.
const LONGEST_RUN: usize = 256;

/// One instruction of a listing.
pub struct Line {
    pub inst: Inst,
    /// Whether its control fields were given.
    pub has_control: bool,
    /// The lines that it can jump to.
    pub targets: Vec<usize>,
    /// Whether control can go on to the next line.
    pub falls_through: bool,
}

/// For each line, the `NOP`s that have to go before it, and then its instruction.
pub fn fill_controls(target: Target, lines: &[Line]) -> Vec<Vec<Inst>> {
    let settings = Settings::default();
    let mut program = Program::of_spans(target, bare_instructions(lines), spans(lines));
    scoreboards::assign(&mut program);
    restore_given(&mut program, lines);
    scoreboards::chain_fences(&mut program, target);
    waits::insert(&mut program);
    let mut gaps = stalls::compute(&program, &settings);
    let precedents = Precedents::of(&program);
    precedents.iter().for_each(|precedents| precedents.lengthen(&program, &mut gaps));
    if lines.iter().all(|line| !line.has_control) {
        reuse::mark(&mut program, &mut gaps, precedents.as_ref(), &settings.scheduling);
    }
    let mut before = vec![0; lines.len() + 1];
    for (span, cycles) in program.spans.iter().zip(gaps.before_span) {
        before[span.insts.start] = cycles;
    }
    let finish = |(place, (mut inst, line)): (usize, (Inst, &Line))| {
        let (gap, given) = (gaps.after[place], line.inst.control);
        before[place + 1] += gap.saturating_sub(MAX_STALL);
        if inst.has(Mod::VOLATILE) {
            inst.mods.remove(Mod::VOLATILE);
        }
        set_stall(&mut inst, gap, if line.has_control { given.yields } else { gaps.yields[place] });
        // With the yield flag, a stall of 0 is the longest.
        if line.has_control && given.yields && given.stall == 0 {
            inst.control.stall = 0;
        } else if inst.control.yields && !(line.has_control && given.yields) {
            clear_reuse(&mut inst);
        }
        let mut insts = Vec::with_capacity(1);
        push_nops(&mut insts, before[place], inst.pos);
        insts.push(inst);
        insts
    };
    program.insts.into_iter().zip(lines).enumerate().map(finish).collect()
}

fn clear_reuse(inst: &mut Inst) {
    (0..inst.src_count()).for_each(|index| inst.src_flags_mut(index).remove(Flags::REUSE));
}

fn bare_instructions(lines: &[Line]) -> Vec<Inst> {
    let mut insts: Vec<Inst> = lines.iter().map(|line| line.inst.clone()).collect();
    // The word of a load from shared memory does not say that it acquires; only the marker after it does.
    let mut before_marker = false;
    for (inst, line) in insts.iter_mut().zip(lines).rev() {
        inst.control = Control::default();
        if !line.has_control {
            clear_reuse(inst);
        }
        if inst.op == Op::LDS && before_marker && !line.has_control {
            inst.mods.push(Mod::VOLATILE);
        }
        if inst.effects().intersects(Effects::FENCE) {
            before_marker = matches!(inst.op, Op::NOP | Op::CCTL);
        }
    }
    insts
}

fn spans(lines: &[Line]) -> Vec<Span> {
    let mut starts = vec![0, lines.len()];
    for (place, line) in lines.iter().enumerate() {
        starts.extend(&line.targets);
        if !line.targets.is_empty() || !line.falls_through || matches!(line.inst.op, Op::CALL | Op::EXIT) {
            starts.push(place + 1);
        }
    }
    starts.sort_unstable();
    starts.dedup();
    let span = |bounds: &[usize]| {
        let last = &lines[bounds[1] - 1];
        let places = last.targets.iter().copied().chain(last.falls_through.then_some(bounds[1]));
        let within = places.filter(|&place| place < lines.len());
        let successors = within.map(|place| starts.partition_point(|&start| start < place)).collect();
        Span { insts: bounds[0]..bounds[1], successors, divergent: true }
    };
    starts.windows(2).map(span).collect()
}

/// ptxas gives a scoreboard only to the last of a run of accesses that keep their order. The others share it here.
fn restore_given(program: &mut Program, lines: &[Line]) {
    for (place, line) in lines.iter().enumerate().filter(|(_, line)| line.has_control) {
        let (control, given) = (&mut program.insts[place].control, line.inst.control);
        let later = lines[place + 1..].iter().take(LONGEST_RUN);
        let run = later.filter(|later| later.has_control && later.inst.op == line.inst.op);
        let of_run = |wanted: Option<u8>, field: fn(Control) -> Option<u8>| {
            wanted.map(|own| run.clone().find_map(|later| field(later.inst.control)).unwrap_or(own))
        };
        let write = given.write_scoreboard.or(of_run(control.write_scoreboard, |it| it.write_scoreboard));
        let read = given.read_scoreboard.or(of_run(control.read_scoreboard, |it| it.read_scoreboard)
            .filter(|_| given.write_scoreboard.is_none()));
        *control = Control { write_scoreboard: write, read_scoreboard: read, ..given };
    }
}
