//! A function as one list of instructions, branches included, that still knows its control flow.

use std::ops::Range;

use cranelift_entity::EntityRef;
use ir::Pos;
use ir::ssa::{Block, Terminator};
use sass::latency::{Class, Latencies, Queue};
use sass::{Code, Function, Guard, Inst, Kind, Mod, Op, Operand, Reference, Reg, Target};
use smallvec::SmallVec;

use crate::access::Accesses;
use crate::gaps::Gaps;
use crate::padding;

pub const INST_BYTES: u32 = 16;
pub const MAX_STALL: u32 = 15;
/// A longer stall is encoded only together with the yield flag.
const MAX_STALL_WITHOUT_YIELD: u32 = 11;

/// A run of instructions that control enters at the top and leaves at the bottom.
pub struct Span {
    pub insts: Range<usize>,
    /// Indices of spans.
    pub successors: SmallVec<[usize; 2]>,
    /// Other paths of the warp may exist.
    pub divergent: bool,
}

pub struct Program {
    pub latencies: Latencies,
    pub insts: Vec<Inst>,
    pub classes: Vec<Class>,
    pub accesses: Accesses,
    pub spans: Vec<Span>,
    /// The span at which each block starts, if it is reachable.
    starts: Vec<Option<usize>>,
    jump_tables: Vec<Vec<Block>>,
}

impl Program {
    pub fn new(mut function: Function, order: &[Block]) -> Self {
        padding::insert(&mut function, order);
        let mut body = function.body;
        let latencies = Latencies::new(function.target);
        let tables = body.blocks.values().filter_map(|data| match &data.terminator {
            Terminator::Switch(_, edges) => Some(edges.iter().map(|edge| edge.target).collect()),
            _ => None,
        });
        let jump_tables: Vec<Vec<Block>> = tables.collect();
        let mut is_exit: Vec<bool> = body
            .blocks
            .values()
            .map(|data| data.insts.is_empty() && data.terminator == Terminator::Exit)
            .collect();
        jump_tables.iter().flatten().chain([&Block::ENTRY]).for_each(|block| is_exit[block.index()] = false);
        let order: Vec<Block> = order.iter().copied().filter(|block| !is_exit[block.index()]).collect();

        let size = order.iter().map(|&block| body[block].insts.len() + 2).sum();
        let starts = vec![None; body.blocks.len()];
        let mut builder = Builder { insts: Vec::with_capacity(size), spans: Vec::new(), is_exit, starts };
        let mut divergent = Vec::new();
        for (place, &block) in order.iter().enumerate() {
            builder.starts[block.index()] = Some(builder.spans.len());
            let data = &mut body[block];
            builder.insts.append(&mut std::mem::take(&mut data.insts));
            builder.end_block(&data.terminator, data.end_pos, order.get(place + 1).copied());
            divergent.resize(builder.spans.len(), data.divergent);
        }
        let Builder { insts, spans, starts, .. } = builder;
        let spans = spans.into_iter().enumerate().map(|(index, (insts, targets, falls))| {
            let jumps = targets.iter().filter_map(|target| starts[target.index()]);
            let successors = jumps.chain(falls.then_some(index + 1)).collect();
            Span { insts, successors, divergent: divergent[index] }
        });
        let spans = spans.collect();
        let classes = insts.iter().map(|inst| latencies.class(inst)).collect();
        let accesses = Accesses::new(&insts);
        Self { latencies, insts, classes, accesses, spans, starts, jump_tables }
    }

    /// Code whose branches are instructions already. It has no blocks, so [`Self::into_code`] is not for it.
    pub fn of_spans(target: Target, insts: Vec<Inst>, spans: Vec<Span>) -> Self {
        let (latencies, accesses) = (Latencies::new(target), Accesses::new(&insts));
        let classes = insts.iter().map(|inst| latencies.class(inst)).collect();
        Self { latencies, insts, classes, accesses, spans, starts: Vec::new(), jump_tables: Vec::new() }
    }

    #[inline]
    pub fn queue(&self, place: usize) -> Option<Queue> {
        self.latencies.queue(self.insts[place].op)
    }

    /// Writes the stalls, with `NOP`s where a field is too small, and turns labels into offsets.
    pub fn into_code(mut self, gaps: &Gaps, references: Vec<Reference>) -> Code {
        let mut span_offsets = Vec::with_capacity(self.spans.len());
        let mut after_sync = vec![None; self.spans.len()];
        let (mut insts, mut labelled, mut nops) =
            (std::mem::take(&mut self.insts), Vec::new(), Nops::default());
        for (index, span) in self.spans.iter().enumerate() {
            let start = span.insts.start;
            span_offsets.push(nops.shift(start) as u32 * INST_BYTES);
            nops.add(
                start,
                gaps.before_span[index],
                insts.get(start).map_or(Pos::default(), |inst| inst.pos),
            );
            for place in span.insts.clone() {
                let (inst, gap) = (&mut insts[place], gaps.after[place]);
                match inst.op {
                    Op::BSYNC => after_sync[index] = Some((nops.shift(place) as u32 + 1) * INST_BYTES),
                    _ if matches!(self.classes[place], Class::Control | Class::Dispatch) => {
                        labelled.push(nops.shift(place));
                    }
                    _ => {}
                }
                if inst.has(Mod::VOLATILE) {
                    inst.mods.remove(Mod::VOLATILE);
                }
                set_stall(inst, gap, gaps.yields[place]);
                nops.add(place + 1, gap.saturating_sub(MAX_STALL), inst.pos);
            }
        }
        let mut insts = nops.insert_into(insts);
        let offset = |block: Block| self.starts.get(block.index())?.map(|span| span_offsets[span]);
        for place in labelled {
            let Some((slot, block)) = label_of(&insts[place]) else { continue };
            let next = place + 1;
            let resolved = match insts[place].op {
                Op::BSSY => self.starts[block.index()].and_then(|span| after_sync[span]),
                Op::WARPSYNC => (insts[next..].iter().position(|inst| inst.op == Op::ENDCOLLECTIVE))
                    .map(|distance| (next + distance + 1) as u32 * INST_BYTES),
                _ => offset(block),
            };
            // A region whose join is never reached may name any place.
            let code = Kind::Code(resolved.unwrap_or(next as u32 * INST_BYTES));
            insts[place].set_src(slot, Operand::from(code).borrowed());
        }
        // Only the table of a switch that layout has cut off names a block without a place.
        let table = |blocks: &Vec<Block>| blocks.iter().map(|&block| offset(block).unwrap_or(0)).collect();
        Code { insts, references, jump_tables: self.jump_tables.iter().map(table).collect() }
    }
}

fn label_of(inst: &Inst) -> Option<(usize, Block)> {
    inst.srcs().enumerate().find_map(|(slot, src)| match src.kind {
        Kind::Label(block) => Some((slot, block)),
        _ => None,
    })
}

pub fn set_stall(inst: &mut Inst, gap: u32, yields: bool) {
    // With the yield flag, a stall of 0 is the longest: it is what ptxas gives `ERRBAR`.
    let longest = inst.op == Op::ERRBAR;
    inst.control.stall = if longest { 0 } else { gap.min(MAX_STALL) as u8 };
    inst.control.yields = yields || longest || gap > MAX_STALL_WITHOUT_YIELD;
}

pub fn push_nops(insts: &mut Vec<Inst>, mut cycles: u32, pos: Pos) {
    while cycles > 0 {
        let mut nop = Inst::new(Op::NOP).at(pos);
        set_stall(&mut nop, cycles, true);
        cycles = cycles.saturating_sub(MAX_STALL);
        insts.push(nop);
    }
}

/// The `NOP`s of a program, in order. Most have none, and then no instruction moves.
#[derive(Default)]
struct Nops {
    insts: Vec<Inst>,
    /// The instruction that each goes in front of.
    places: Vec<usize>,
}

impl Nops {
    fn add(&mut self, place: usize, cycles: u32, pos: Pos) {
        if cycles > 0 {
            push_nops(&mut self.insts, cycles, pos);
            self.places.resize(self.insts.len(), place);
        }
    }

    /// Where an instruction ends up that follows all those added so far.
    fn shift(&self, place: usize) -> usize {
        place + self.insts.len()
    }

    fn insert_into(self, others: Vec<Inst>) -> Vec<Inst> {
        if self.insts.is_empty() {
            return others;
        }
        let mut merged = Vec::with_capacity(self.shift(others.len()));
        let (mut others, mut taken) = (others.into_iter(), 0);
        for (place, nop) in self.places.into_iter().zip(self.insts) {
            merged.extend(others.by_ref().take(place - std::mem::replace(&mut taken, place)));
            merged.push(nop);
        }
        merged.extend(others);
        merged
    }
}

struct Builder {
    insts: Vec<Inst>,
    /// The instructions, the blocks jumped to, and whether control can run into the next span.
    spans: Vec<(Range<usize>, SmallVec<[Block; 2]>, bool)>,
    /// The blocks that do nothing but exit, and so need no place.
    is_exit: Vec<bool>,
    starts: Vec<Option<usize>>,
}

impl Builder {
    fn end_span(&mut self, targets: impl IntoIterator<Item = Block>, falls: bool) {
        let start = self.spans.last().map_or(0, |(insts, ..)| insts.end);
        self.spans.push((start..self.insts.len(), targets.into_iter().collect(), falls));
    }

    fn jump(&mut self, target: Block, guard: Option<Guard>, pos: Pos) {
        let exits = self.is_exit[target.index()];
        let mut inst =
            if exits { Inst::new(Op::EXIT) } else { Inst::new(Op::BRA).with_src(Kind::Label(target)) };
        inst.set_guard(guard);
        self.insts.push(inst.at(pos));
        self.end_span((!exits).then_some(target), guard.is_some());
    }

    fn end_block(&mut self, terminator: &Terminator<Reg>, pos: Pos, next: Option<Block>) {
        match terminator {
            Terminator::Jump(edge) if Some(edge.target) == next => self.end_span(None, true),
            Terminator::Jump(edge) => self.jump(edge.target, None, pos),
            &Terminator::Branch(predicate, ref edges) => {
                let targets = [edges[0].target, edges[1].target];
                let placed = |block: Block| self.starts[block.index()].is_some();
                // The guarded jump goes to the side that cannot be fallen into; failing that, to the
                // side that loops, so that an iteration issues one branch.
                let negated = Some(targets[0]) == next || (Some(targets[1]) != next && placed(targets[1]));
                let (taken, other) = (targets[usize::from(negated)], targets[usize::from(!negated)]);
                self.jump(taken, Some(Guard { predicate, negated }), pos);
                if Some(other) != next {
                    self.jump(other, None, pos);
                }
            }
            Terminator::Switch(_, edges) => self.end_span(edges.iter().map(|edge| edge.target), false),
            Terminator::Return(_) => self.end_span(None, false),
            Terminator::Exit | Terminator::Trap | Terminator::Unreachable => {
                if *terminator == Terminator::Trap {
                    self.insts.push(Inst::new(Op::BPT).with_mods([Mod::TRAP]).with_src(1).at(pos));
                }
                self.insts.push(Inst::new(Op::EXIT).at(pos));
                self.end_span(None, false);
            }
        }
    }
}
