//! A section in the form that the analyses walk: what each instruction touches, and where control goes.

use std::ops::Range;

use sass::{File, Inst, Kind, Mod, Op, Reg};

use crate::access::{Access, Step};
use crate::{Fault, Hazard, Section};

pub(crate) const WORD_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub(crate) enum Edge {
    To(usize),
    /// From a `RET` to the block after the block `call`.
    Return {
        call: usize,
    },
}

pub(crate) struct Block {
    pub insts: Range<usize>,
    pub edges: Range<usize>,
    /// Which function of the section it lies in.
    pub function: u32,
    /// It ends by passing control to code that is not known.
    pub escapes: bool,
}

pub(crate) struct Program {
    pub steps: Vec<Step>,
    pub accesses: Vec<Access>,
    pub blocks: Vec<Block>,
    pub edges: Vec<Edge>,
}

fn is_unconditional(inst: &Inst) -> bool {
    let is_true = |register: Reg, negated: bool| register.is_constant() && !negated;
    let mut predicates = inst.srcs().filter(|source| source.file().is_some_and(File::is_predicate));
    inst.guard().is_none_or(|guard| is_true(guard.predicate, guard.negated))
        && predicates.all(|source| is_true(source.regs[0], source.flags.contains(sass::Flags::NOT)))
        && !(inst.has(Mod::DIV) || inst.has(Mod::CONV))
}

fn transfers_control(inst: &Inst) -> bool {
    matches!(inst.op, Op::BRA | Op::BRX | Op::CALL | Op::RET | Op::EXIT)
        || (inst.op == Op::BPT && inst.has(Mod::TRAP))
}

/// The byte offset that a branch or a call names, unless it is indirect or leaves the section.
fn direct_target(inst: &Inst) -> Option<u32> {
    let is_local_call =
        inst.op == Op::CALL && !inst.has(Mod::ABS) && inst.src(1).reg().is_none_or(Reg::is_constant);
    match inst.src(0).kind {
        Kind::Code(offset) if inst.op == Op::BRA || is_local_call => Some(offset),
        _ => None,
    }
}

impl Program {
    pub fn new(section: &Section, hazards: &mut Vec<Hazard>) -> Program {
        let count = section.insts.len();
        let mut program = Program {
            steps: Vec::with_capacity(count),
            accesses: Vec::with_capacity(4 * count),
            blocks: Vec::new(),
            edges: Vec::new(),
        };
        for (index, inst) in (0..).zip(section.insts) {
            program.steps.push(Step::new(inst, index, section.target, &mut program.accesses));
        }
        program.add_blocks(section, hazards);
        program
    }

    fn add_blocks(&mut self, section: &Section, hazards: &mut Vec<Hazard>) {
        let insts = section.insts;
        let index_of = |offset: u32| {
            Some(offset as usize / WORD_BYTES)
                .filter(|&index| index < insts.len() && index * WORD_BYTES == offset as usize)
        };
        let mut entries: Vec<usize> =
            section.subroutines.iter().filter_map(|&offset| index_of(offset)).chain([0]).collect();
        entries.sort_unstable();
        let mut tables = section.indirect_branches.clone();
        tables.sort_unstable_by_key(|table| table.0);
        let mut starts = entries.clone();
        starts.extend(tables.iter().flat_map(|table| table.1).filter_map(|&offset| index_of(offset)));
        let mut callers = Vec::new();
        for (index, inst) in insts.iter().enumerate().filter(|(_, inst)| transfers_control(inst)) {
            let target = direct_target(inst).and_then(index_of);
            starts.extend(target.into_iter().chain([index + 1]));
            callers.extend(
                target
                    .filter(|target| inst.op == Op::CALL && entries.binary_search(target).is_ok())
                    .map(|entry| (entry, index)),
            );
        }
        starts.push(insts.len());
        starts.sort_unstable();
        starts.dedup();
        callers.sort_unstable();
        let block_of = |index: usize| starts.partition_point(|&start| start <= index) - 1;
        for (block, bounds) in starts.windows(2).enumerate() {
            let (last, first_edge) = (bounds[1] - 1, self.edges.len());
            let (inst, mut escapes) = (&insts[last], false);
            let mut is_lost = false;
            let mut jump = |edges: &mut Vec<Edge>, offset: u32| match index_of(offset) {
                Some(index) => edges.push(Edge::To(block_of(index))),
                None => is_lost = true,
            };
            match (inst.op, direct_target(inst)) {
                (_, Some(offset)) => jump(&mut self.edges, offset),
                (Op::BRX, _) => {
                    match tables.binary_search_by_key(&((last * WORD_BYTES) as u32), |table| table.0) {
                        Ok(found) => tables[found].1.iter().for_each(|&offset| jump(&mut self.edges, offset)),
                        Err(_) => is_lost = true,
                    }
                }
                (Op::CALL, _) => escapes = true,
                (Op::RET, _) => {
                    let entry = entries[entries.partition_point(|&entry| entry <= last) - 1];
                    let own = callers[callers.partition_point(|caller| caller.0 < entry)..]
                        .iter()
                        .take_while(|caller| caller.0 == entry);
                    self.edges.extend(
                        own.filter(|caller| caller.1 + 1 < insts.len())
                            .map(|caller| Edge::Return { call: block_of(caller.1) }),
                    );
                    escapes = self.edges.len() == first_edge;
                }
                _ => {}
            }
            if !transfers_control(inst) || !is_unconditional(inst) || (inst.op == Op::CALL && escapes) {
                match bounds[1] < insts.len() {
                    true => self.edges.push(Edge::To(block + 1)),
                    false => is_lost |= insts[bounds[0]..].iter().any(|padding| padding.op != Op::NOP),
                }
            }
            hazards.extend(is_lost.then_some(Hazard {
                at: last,
                earlier: None,
                fault: Fault::LeavesSection,
            }));
            self.blocks.push(Block {
                insts: bounds[0]..bounds[1],
                edges: first_edge..self.edges.len(),
                function: entries.partition_point(|&entry| entry <= last) as u32,
                escapes,
            });
        }
    }
}
