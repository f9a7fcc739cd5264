//! How many instructions lie between the start of a block and the next use of each live value.

use ir::Block;
use ir::ssa::BlockData;
use sass::{File, Function, Inst, Reg};

use crate::flow::Flow;
use crate::operands::{index, is_value, values};
use crate::ranges::Ranges;

/// The length of an edge that leaves a loop or enters cold code.
pub const DETOUR: u32 = 1 << 20;
/// The greatest distance of a live value.
pub const FAR: u32 = 1 << 28;
pub const DEAD: u32 = u32::MAX;
const ROUNDS: usize = 3;
/// Where more values than this are live, only so many are listed. All of them are needed before any other, and no
/// file holds them all, so the others would be evicted anyway.
pub const MOST_LISTED: usize = 320;

pub struct Distances {
    /// For each block, its parameters and then the values that are live into it.
    on_entry: Vec<Vec<(Reg, u32)>>,
    file: File,
}

/// The least distance that has been noted for each of some values.
struct Nearest {
    distances: Vec<u32>,
    noted: Vec<Reg>,
}

impl Nearest {
    #[inline]
    fn note(&mut self, value: Reg, distance: u32) {
        let known = &mut self.distances[index(value)];
        if *known == DEAD {
            self.noted.push(value);
        }
        *known = distance.min(*known);
    }

    fn note_uses(&mut self, data: &BlockData<Inst>, file: File) {
        let operands = data.insts.iter().map(Inst::uses).chain([data.terminator.operands()]);
        for (at, uses) in (0..).zip(operands) {
            values(uses).filter(|value| value.file() == file).for_each(|value| self.note(value, at));
        }
    }

    /// Makes a block's list, and forgets everything.
    fn take(
        &mut self,
        params: &[Reg],
        block: Block,
        ranges: &Ranges,
        file: File,
        most: usize,
    ) -> Vec<(Reg, u32)> {
        let entry =
            |value: Reg| (value.file() == file).then(|| (value, self.distances[index(value)].min(FAR)));
        let mut list: Vec<_> = params.iter().copied().filter_map(entry).collect();
        let param_count = list.len();
        if ranges.live_in_count(block, file) <= most {
            list.extend(ranges.liveness.live_in(block).filter_map(entry));
        } else {
            let live = self.noted.iter().copied().filter(|&value| ranges.liveness.is_live_in(block, value));
            list.extend(live.filter_map(entry));
            if list.len() > param_count + most {
                list[param_count..].select_nth_unstable_by_key(most, |&(value, distance)| (distance, value));
                list.truncate(param_count + most);
            }
        }
        self.noted.drain(..).for_each(|value| self.distances[index(value)] = DEAD);
        list
    }
}

impl Distances {
    /// Lists `most` of the values that are live into a block.
    pub fn new(function: &Function, flow: &Flow, ranges: &Ranges, file: File, most: usize) -> Self {
        let mut distances = Self { on_entry: vec![Vec::new(); function.body.blocks.len()], file };
        let mut nearest = Nearest { distances: vec![DEAD; function.virtuals.count()], noted: Vec::new() };
        let is_header =
            |block: Block| flow.cfg.predecessors(block).iter().any(|&from| !flow.comes_before(from, block));
        for &block in flow.order().iter().filter(|&&block| is_header(block)) {
            let data = &function.body[block];
            nearest.note_uses(data, file);
            distances.on_entry[block.as_u32() as usize] =
                nearest.take(&data.params, block, ranges, file, most);
        }
        for _ in 0..ROUNDS {
            // Only what a block has not seen yet, because it came round a loop, calls for another round.
            let mut is_stale = false;
            for &block in flow.order().iter().rev() {
                let data = &function.body[block];
                nearest.note_uses(data, file);
                distances.for_each_on_exit(
                    function,
                    flow,
                    block,
                    |_, _| true,
                    |value, distance| nearest.note(value, distance),
                );
                let list = nearest.take(&data.params, block, ranges, file, most);
                is_stale |= is_header(block) && list != distances.on_entry(block);
                distances.on_entry[block.as_u32() as usize] = list;
            }
            if !is_stale {
                break;
            }
        }
        distances
    }

    pub fn on_entry(&self, block: Block) -> &[(Reg, u32)] {
        &self.on_entry[block.as_u32() as usize]
    }

    /// Visits the uses in the block's successors, counted from the start of the block.
    /// Only values that `arrive` there in a register count.
    pub fn for_each_on_exit(
        &self,
        function: &Function,
        flow: &Flow,
        block: Block,
        arrives: impl Fn(Block, Reg) -> bool,
        mut visit: impl FnMut(Reg, u32),
    ) {
        let data = &function.body[block];
        for edge in data.terminator.edges() {
            let target = &function.body[edge.target];
            let left =
                flow.loops.innermost(block).is_some_and(|inner| !flow.loops.contains(inner, edge.target));
            let length = data.insts.len() as u32 + 1 + DETOUR * u32::from(left || target.cold && !data.cold);
            let mut args =
                edge.args.iter().zip(&target.params).filter(|(_, param)| param.file() == self.file);
            for &(value, distance) in self.on_entry(edge.target) {
                let source = args.next().map_or(value, |(&arg, _)| arg);
                if is_value(source) && arrives(edge.target, value) {
                    visit(source, length + distance);
                }
            }
        }
    }
}
