//! Where each value is live, and how many registers each block needs.
//!
//! A *point* is the gap at the start of a block or after an instruction, and an instruction goes by
//! the point after it. A value is live from the point of its definition up to, not including, that of
//! its last use; one that is never used still has the point of its definition.

use ir::ssa::Liveness;
use ir::{Block, Pos};
use sass::{File, Function, Op, Reg, RegMask, RegSet, Src};
use smallvec::SmallVec;

use crate::Peak;
use crate::flow::Flow;
use crate::operands::{extra_demand, general_values, index, is_value, values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

/// In order, and never touching.
pub type Spans = SmallVec<[Span; 2]>;

type PerFile = [u32; File::ALL.len()];

pub struct Ranges {
    pub liveness: Liveness<Reg>,
    /// By value, until merging takes them.
    pub spans: Vec<Spans>,
    pub point_count: u32,
    starts: Vec<u32>,
    /// The values that die at point `p` are `dying[dying_ends[p + 1]..dying_ends[p]]`.
    dying: Vec<Reg>,
    dying_ends: Vec<u32>,
    block_demands: Vec<PerFile>,
    live_in_counts: Vec<PerFile>,
    /// By how much the demand exceeds the limit at worst.
    excess: PerFile,
    /// The most general values that are live at once, and the first place where they are.
    pub pressure: u32,
    peak_place: (Block, usize),
    /// Last first.
    pub crossings: Vec<Crossing>,
}

/// A call, by its point and its number, and how many general values and predicates live across it.
pub struct Crossing {
    pub point: u32,
    pub call: u32,
    pub values: u32,
    pub predicates: u32,
}

impl Ranges {
    /// Demand is exact only where it exceeds the number of registers that the block is allowed.
    pub fn new(function: &Function, flow: &Flow, allowed_in: impl Fn(Block) -> RegSet) -> Self {
        let (body, value_count) = (&function.body, function.virtuals.count());
        let mut starts = vec![0; body.blocks.len()];
        let mut point_count = 0;
        for &block in flow.order() {
            starts[block.as_u32() as usize] = point_count;
            point_count += body[block].insts.len() as u32 + 1;
        }
        let mut ranges = Self {
            liveness: Liveness::new(body, &flow.cfg, value_count),
            spans: std::iter::repeat_with(Spans::new).take(value_count).collect(),
            point_count,
            starts,
            dying: Vec::with_capacity(value_count),
            dying_ends: vec![0; point_count as usize + 1],
            block_demands: vec![PerFile::default(); body.blocks.len()],
            live_in_counts: vec![PerFile::default(); body.blocks.len()],
            excess: PerFile::default(),
            pressure: 0,
            peak_place: (Block::ENTRY, 0),
            crossings: Vec::new(),
        };

        // Where the span that is being traced back ends; 0 for a value that is not live.
        let mut ends = vec![0; value_count];
        let mut next = None;
        for &block in flow.order().iter().rev() {
            let (allowed, end) =
                (allowed_in(block), ranges.start(block) + body[block].insts.len() as u32 + 1);
            let live = ranges.trace_gap(block, next.replace(block), end, &mut ends);
            ranges.trace_block(
                function,
                block,
                live,
                &File::ALL.map(|file| allowed[file].count()),
                &mut ends,
            );
        }
        debug_assert_eq!(ranges.live_in_counts[0], PerFile::default(), "a value has no definition");
        ranges.spans.iter_mut().filter(|spans| spans.len() > 1).for_each(|spans| spans.reverse());
        ranges
    }

    /// For a function whose homes are still values.
    pub fn unlimited(function: &Function, flow: &Flow) -> Self {
        let mut all = RegSet::default();
        File::ALL.into_iter().for_each(|file| all[file] = RegMask::run(0, 256));
        Self::new(function, flow, |_| all)
    }

    /// Goes back from the start of `next` to the end of `block`, and returns how many values are live there.
    /// Those that are live on both sides cost nothing.
    fn trace_gap(&mut self, block: Block, next: Option<Block>, point: u32, ends: &mut [u32]) -> PerFile {
        let mut live = next.map_or_else(PerFile::default, |next| self.live_in_counts[next.as_u32() as usize]);
        let mut change = |value: Reg, is_live: bool| {
            if is_live {
                ends[index(value)] = point;
                live[value.file() as usize] += 1;
            } else {
                prepend(&mut self.spans[index(value)], point, std::mem::take(&mut ends[index(value)]));
                live[value.file() as usize] -= 1;
            }
        };
        match next {
            Some(next) => self.liveness.for_each_difference(block, next, change),
            None => self.liveness.live_out(block).for_each(|value| change(value, true)),
        }
        live
    }

    fn trace_block(
        &mut self,
        function: &Function,
        block: Block,
        mut live: PerFile,
        limits: &PerFile,
        ends: &mut [u32],
    ) {
        let (data, start) = (&function.body[block], self.start(block));
        let mut demand = live;
        for (at, inst) in data.insts.iter().enumerate().rev() {
            let point = start + 1 + at as u32;
            self.define(inst.defs(), point, ends, &mut live, &mut demand, (block, at + 1));
            if inst.op == Op::INVOKE {
                let call = inst.immediate(Src::Site);
                let (values, predicates) = (live[File::General as usize], live[File::Predicate as usize]);
                self.crossings.push(Crossing { point, call, values, predicates });
            }
            for value in values(inst.uses()) {
                if ends[index(value)] == 0 {
                    ends[index(value)] = point;
                    live[value.file() as usize] += 1;
                    self.dying.push(value);
                }
            }
            self.dying_ends[point as usize] = self.dying.len() as u32;
            let operand_count = (inst.defs().len() + inst.uses().len()) as u32;
            for file in [File::General, File::Uniform, File::Predicate, File::UniformPredicate] {
                let (live, demand) = (live[file as usize], &mut demand[file as usize]);
                let may_add = !file.is_predicate() || !inst.kept().is_empty();
                let matters = may_add && live + operand_count > limits[file as usize];
                let extra =
                    if matters { extra_demand(inst, file, |value| ends[index(value)] == point) } else { 0 };
                *demand = (live + extra).max(*demand);
            }
        }
        self.define(&data.params, start, ends, &mut live, &mut demand, (block, 0));
        self.dying_ends[start as usize] = self.dying.len() as u32;
        self.live_in_counts[block.as_u32() as usize] = live;
        self.block_demands[block.as_u32() as usize] = demand;
        self.excess =
            std::array::from_fn(|file| self.excess[file].max(demand[file].saturating_sub(limits[file])));
    }

    #[inline]
    fn define(
        &mut self,
        defs: &[Reg],
        point: u32,
        ends: &mut [u32],
        live: &mut PerFile,
        demand: &mut PerFile,
        place: (Block, usize),
    ) {
        for value in values(defs).filter(|&value| ends[index(value)] == 0) {
            self.dying.push(value);
            live[value.file() as usize] += 1;
        }
        if live[File::General as usize] >= self.pressure {
            (self.pressure, self.peak_place) = (live[File::General as usize], place);
        }
        for value in values(defs) {
            let file = value.file() as usize;
            demand[file] = demand[file].max(live[file]);
            live[file] -= 1;
            prepend(
                &mut self.spans[index(value)],
                point,
                std::mem::take(&mut ends[index(value)]).max(point + 1),
            );
        }
    }

    /// The point before the block's first instruction.
    #[inline]
    pub fn start(&self, block: Block) -> u32 {
        self.starts[block.as_u32() as usize]
    }

    /// The values that are read here for the last time, or defined here and never read.
    #[inline]
    pub fn dying(&self, point: u32) -> &[Reg] {
        &self.dying[self.dying_ends[point as usize + 1] as usize..self.dying_ends[point as usize] as usize]
    }

    /// By point: how many of the chosen general values are live.
    pub fn live_counts(&self, function: &Function, is_chosen: impl Fn(Reg) -> bool) -> Vec<u32> {
        let mut changes = vec![0i32; self.point_count as usize + 1];
        for value in general_values(function).filter(|&value| is_chosen(value)) {
            for span in &self.spans[index(value)] {
                changes[span.start as usize] += 1;
                changes[span.end as usize] -= 1;
            }
        }
        let add = |live: &mut i32, change: i32| {
            *live += change;
            Some(*live as u32)
        };
        changes.into_iter().scan(0, add).collect()
    }

    pub fn crosses_call(&self, span: &Span) -> bool {
        let earlier = self.crossings.partition_point(|call| call.point >= span.end);
        self.crossings.get(earlier).is_some_and(|call| call.point > span.start)
    }

    pub fn excess(&self, file: File) -> u32 {
        self.excess[file as usize]
    }

    pub fn live_in_count(&self, block: Block, file: File) -> usize {
        self.live_in_counts[block.as_u32() as usize][file as usize] as usize
    }

    pub fn block_demand(&self, block: Block, file: File) -> u32 {
        self.block_demands[block.as_u32() as usize][file as usize]
    }

    pub fn peak(&self, function: &Function, flow: &Flow) -> Peak {
        let (peak_block, at) = self.peak_place;
        let point = self.start(peak_block) + at as u32;
        let pos_at = |block: Block, at: usize| {
            let data = &function.body[block];
            data.insts.get(at.saturating_sub(1)).map_or(data.end_pos, |inst| inst.pos)
        };
        let mut origins: Vec<Option<Pos>> = vec![None; function.virtuals.count()];
        for &block in flow.order() {
            let data = &function.body[block];
            for param in values(&data.params).filter(|param| param.file() == File::General) {
                origins[index(param)].get_or_insert(if block == Block::ENTRY {
                    function.pos
                } else {
                    pos_at(block, 0)
                });
            }
            for inst in &data.insts {
                let defs = values(inst.defs()).filter(|def| def.file() == File::General);
                defs.for_each(|def| origins[index(def)] = Some(inst.pos));
            }
            // A parameter goes by its last argument, which in a loop is the one that the body computes.
            for edge in data.terminator.edges() {
                for (&param, &arg) in
                    function.body[edge.target].params.iter().zip(&edge.args).filter(|it| is_value(*it.1))
                {
                    origins[index(param)] = origins[index(arg)];
                }
            }
        }
        let is_live = |spans: &Spans| spans.iter().any(|span| (span.start..span.end).contains(&point));
        let live = origins.into_iter().zip(&self.spans).filter(|(_, spans)| is_live(spans));
        let definitions = live.filter_map(|(origin, _)| origin).collect();
        Peak { pos: pos_at(peak_block, at), pressure: self.pressure, definitions }
    }
}

/// The spans are in reverse order while they are traced.
#[inline]
fn prepend(spans: &mut Spans, start: u32, end: u32) {
    match spans.last_mut() {
        Some(next) if next.start == end => next.start = start,
        _ => spans.push(Span { start, end }),
    }
}
