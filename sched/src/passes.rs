//! The passes from an allocated function to code, in the order in which they run.
//!
//! Only [`reorder`], [`make_moves`] and [`mark_reuse`] are optional.

use ir::{Block, Settings};
use sass::{Code, Function, Inst, Reference, Target};

use crate::gaps::Gaps;
use crate::precedent::Precedents;
use crate::program::{MAX_STALL, Program};
use crate::{late, layout, reuse, scoreboards, stalls, waits};

pub type Pass = fn(&mut Schedule, &Settings);

const IN_ORDER: &str = "the required passes run in their order";

/// A function on its way through these passes.
///
/// A block that ends in `Switch` or `Return` must have its `BRX` or `RET` as its last instruction.
/// Jump tables are numbered in the order of the `Switch` blocks.
pub struct Schedule {
    target: Target,
    references: Vec<Reference>,
    /// Until [`assign_scoreboards`].
    function: Option<Function>,
    order: Vec<Block>,
    /// From then until [`emit`].
    program: Option<Program>,
    gaps: Option<Gaps>,
    precedents: Option<Precedents>,
    code: Option<Code>,
}

impl Schedule {
    pub fn new(function: Function) -> Self {
        let (target, references, order) = (function.target, Vec::new(), Vec::new());
        Self {
            target,
            references,
            function: Some(function),
            order,
            program: None,
            gaps: None,
            precedents: None,
            code: None,
        }
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// The function and the order of its blocks, while it is still a graph.
    pub fn graph(&self) -> Option<(&Function, &[Block])> {
        Some((self.function.as_ref()?, &self.order))
    }

    /// After that, its instructions with the control fields that are known so far.
    pub fn insts(&self) -> Vec<Inst> {
        let Some(program) = &self.program else {
            return self.code.as_ref().map_or_else(Vec::new, |code| code.insts.clone());
        };
        let mut insts = program.insts.clone();
        for (inst, &gap) in insts.iter_mut().zip(self.gaps.iter().flat_map(|gaps| &gaps.after)) {
            inst.control.stall = gap.min(MAX_STALL) as u8;
        }
        insts
    }

    /// Code that is safe to run on every path.
    pub fn into_code(self) -> Code {
        self.code.expect(IN_ORDER)
    }
}

pub fn lay_out(schedule: &mut Schedule, settings: &Settings) {
    schedule.order =
        layout::arrange(&mut schedule.function.as_mut().expect(IN_ORDER).body, &settings.scheduling);
}

/// Arranges each block again, around the stalls.
pub fn reorder(schedule: &mut Schedule, settings: &Settings) {
    if !settings.serialize {
        late::reorder(schedule.function.as_mut().expect(IN_ORDER), &schedule.order, settings);
    }
}

/// Moves the single instructions that a profile names.
pub fn make_moves(schedule: &mut Schedule, settings: &Settings) {
    for &each in settings.moves.iter().filter(|_| !settings.serialize) {
        late::make_move(schedule.function.as_mut().expect(IN_ORDER), &schedule.order, each);
    }
}

/// Joins the blocks into one list, and has each instruction wait for the results of variable latency.
pub fn assign_scoreboards(schedule: &mut Schedule, settings: &Settings) {
    let mut function = schedule.function.take().expect(IN_ORDER);
    schedule.references = std::mem::take(&mut function.references);
    let program = schedule.program.insert(Program::new(function, &schedule.order));
    if settings.serialize {
        scoreboards::assign_serial(program);
    } else {
        scoreboards::assign(program);
    }
    scoreboards::chain_fences(program, schedule.target);
    waits::insert(program);
}

pub fn compute_stalls(schedule: &mut Schedule, settings: &Settings) {
    let program = schedule.program.as_ref().expect(IN_ORDER);
    let gaps = schedule.gaps.insert(stalls::compute(program, settings));
    schedule.precedents = Precedents::of(program);
    if let Some(precedents) = &schedule.precedents {
        precedents.lengthen(program, gaps);
    }
}

/// Marks the operands that the next instruction can take from the reuse cache.
pub fn mark_reuse(schedule: &mut Schedule, settings: &Settings) {
    if !settings.serialize {
        reuse::mark(
            schedule.program.as_mut().expect(IN_ORDER),
            schedule.gaps.as_mut().expect(IN_ORDER),
            schedule.precedents.as_ref(),
            &settings.scheduling,
        );
    }
}

/// Writes the stalls into the instructions, and turns labels into offsets.
pub fn emit(schedule: &mut Schedule, _: &Settings) {
    let (program, gaps) = schedule.program.take().zip(schedule.gaps.take()).expect(IN_ORDER);
    schedule.code = Some(program.into_code(&gaps, std::mem::take(&mut schedule.references)));
}
