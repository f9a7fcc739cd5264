//! A quick estimate of register pressure, for passes that run before exact liveness is worth its cost.
//!
//! A value counts as live from its definition to its last use in the order of [`Loops::order`], and
//! through every loop that it enters. That overstates the pressure in the arms of a branch.

use cranelift_entity::EntityRef;

use super::{Block, Body, Instruction, LoopId, Loops, SsaValue};

/// A value is followed out through so many loops, which keeps contrived nests linear.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug)]
pub struct Pressure {
    peaks: Vec<u32>,
}

impl Pressure {
    /// `weight` gives the registers that a value takes.
    pub fn new<I: Instruction>(
        body: &Body<I>,
        loops: &Loops,
        value_count: usize,
        weight: impl Fn(I::Value) -> u32,
    ) -> Self {
        #[derive(Clone, Copy, Default)]
        struct Interval {
            start: u32,
            end: u32,
            weight: u32,
        }
        // A block has one point for its parameters, one for each instruction and one for its terminator.
        let mut spans = vec![(0, 0); body.blocks.len()];
        let mut points = 0;
        for &block in loops.order() {
            let end = points + body[block].insts.len() as u32 + 1;
            spans[block.index()] = (points, end);
            points = end + 1;
        }
        let mut intervals = vec![Interval::default(); value_count];
        let mut nest = Vec::new();
        for &block in loops.order() {
            let (data, (start, end)) = (&body[block], spans[block.index()]);
            nest.clear();
            nest.extend(
                std::iter::successors(loops.innermost(block), |&id| loops.loops[id].parent)
                    .take(MAX_DEPTH)
                    .map(|id| {
                        let blocks = loops.blocks(id);
                        (spans[blocks[0].index()].0, spans[blocks[blocks.len() - 1].index()].1)
                    }),
            );
            let define = |intervals: &mut [Interval], value: I::Value, point: u32| {
                if let Some(index) = value.index() {
                    intervals[index] = Interval { start: point, end: point, weight: weight(value) };
                }
            };
            let read = |intervals: &mut [Interval], value: I::Value, point: u32| {
                if let Some(index) = value.index() {
                    let interval = &mut intervals[index];
                    let entered = nest.iter().take_while(|span| interval.start < span.0).last();
                    interval.end = interval.end.max(entered.map_or(point, |span| span.1));
                }
            };
            data.params.iter().for_each(|&param| define(&mut intervals, param, start));
            for (inst, point) in data.insts.iter().zip(start + 1..) {
                inst.uses().iter().for_each(|&value| read(&mut intervals, value, point));
                inst.defs().iter().for_each(|&value| define(&mut intervals, value, point));
            }
            data.terminator.uses().for_each(|&value| read(&mut intervals, value, end));
        }
        let mut changes = vec![0i32; points as usize + 1];
        for interval in intervals.iter().filter(|interval| interval.start < interval.end) {
            changes[interval.start as usize] += interval.weight as i32;
            changes[interval.end as usize] -= interval.weight as i32;
        }
        let mut peaks = vec![0; body.blocks.len()];
        let mut live = 0;
        for &block in loops.order() {
            let (start, end) = spans[block.index()];
            for change in &changes[start as usize..=end as usize] {
                live += change;
                peaks[block.index()] = peaks[block.index()].max(live as u32);
            }
        }
        Self { peaks }
    }

    pub fn of_block(&self, block: Block) -> u32 {
        self.peaks[block.index()]
    }

    pub fn of_loop(&self, loops: &Loops, id: LoopId) -> u32 {
        loops.blocks(id).iter().map(|&block| self.of_block(block)).max().unwrap_or(0)
    }

    pub fn of_function(&self) -> u32 {
        self.peaks.iter().copied().max().unwrap_or(0)
    }
}
