//! How many instructions lie between the start of a block and the next use of each live value.

use ir::Block;
use sass::{File, Function, Reg};

use crate::flow::Flow;
use crate::operands::{index, is_value, values};
use crate::ranges::Ranges;

/// The length of an edge that leaves a loop or enters cold code.
pub const DETOUR: u32 = 1 << 20;
/// The greatest distance of a live value.
pub const FAR: u32 = 1 << 28;
pub const DEAD: u32 = u32::MAX;
const ROUNDS: usize = 3;

pub struct Distances {
    /// For each block, its parameters and the values that are live into it.
    on_entry: Vec<Vec<(Reg, u32)>>,
    file: File,
}

impl Distances {
    pub fn new(function: &Function, flow: &Flow, ranges: &Ranges, file: File) -> Self {
        let mut distances = Self { on_entry: vec![Vec::new(); function.body.blocks.len()], file };
        let mut next_uses = vec![DEAD; function.virtuals.count()];
        for &block in flow.order() {
            let data = &function.body[block];
            let live = data.params.iter().copied().chain(ranges.liveness.live_in(block));
            let mut entries: Vec<_> =
                live.filter(|value| value.file() == file).map(|value| (value, FAR)).collect();
            entries.iter().for_each(|&(value, _)| next_uses[index(value)] = FAR);
            values(data.terminator.operands())
                .for_each(|value| next_uses[index(value)] = data.insts.len() as u32);
            for (at, inst) in data.insts.iter().enumerate().rev() {
                values(inst.uses()).for_each(|value| next_uses[index(value)] = at as u32);
            }
            entries.iter_mut().for_each(|(value, distance)| *distance = next_uses[index(*value)]);
            distances.on_entry[block.as_u32() as usize] = entries;
        }
        for _ in 0..if flow.cfg.has_cycle() { ROUNDS } else { 1 } {
            // Only what a block has not seen yet, because it came round a loop, calls for another round.
            let mut is_stale = false;
            for &block in flow.order().iter().rev() {
                distances.on_entry(block).iter().for_each(|&(value, _)| next_uses[index(value)] = FAR);
                distances.lower_to_exit(function, flow, block, &mut next_uses, |_, _| true);
                let is_header =
                    flow.cfg.predecessors(block).iter().any(|&from| !flow.comes_before(from, block));
                for (value, distance) in &mut distances.on_entry[block.as_u32() as usize] {
                    is_stale |= is_header && next_uses[index(*value)] < *distance;
                    *distance = next_uses[index(*value)].min(*distance);
                }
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

    /// Lowers `next_uses` to the uses in the block's successors, counted from the start of the block.
    /// Only values that `arrive` there in a register count.
    pub fn lower_to_exit(
        &self,
        function: &Function,
        flow: &Flow,
        block: Block,
        next_uses: &mut [u32],
        arrives: impl Fn(Block, Reg) -> bool,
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
                    next_uses[index(source)] = next_uses[index(source)].min(length + distance);
                }
            }
        }
    }
}
