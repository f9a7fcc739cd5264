//! Gives the homes of general values their places on the stack, and turns their copies into `STL` and `LDL`.
//!
//! Slots are coalesced as registers are, so that a spilled parameter rarely needs a copy on an edge and
//! a tuple is reloaded in one access.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ir::ssa::retain_params;
use ir::{FunctionKind, Pos, Settings};
use sass::{File, Function, Inst, Op, Reg, abi};

use super::rewrite::block_on_edge;
use crate::flow::Flow;
use crate::merge::MergeSets;
use crate::operands::{index, is_value};
use crate::parallel_copy::{Move, sequence};
use crate::ranges::Ranges;
use crate::{Spill, emit};

pub fn lower(function: &mut Function, homes: &[bool], settings: &Settings, spills: &mut Vec<Spill>) {
    let is_slot = |reg: Reg| is_value(reg) && homes.get(index(reg)) == Some(&true);
    let flow = Flow::new(&function.body);
    let mut sets =
        MergeSets::new(function, &flow, &mut Ranges::unlimited(function, &flow), settings, is_slot);
    let align =
        if function.kind == FunctionKind::Kernel { abi::KERNEL_STACK_ALIGN } else { abi::STACK_ALIGN };
    let (offsets, mut end) = lay_out(&sets, function.frame_bytes, align);
    if sets.sets.iter().any(|set| set.lanes.len() > 2) {
        function.frame_align = function.frame_align.max(align);
    }
    let mut offset_of = |slot: Reg| {
        let place = sets.place_of(slot);
        offsets[place.set as usize] + 4 * place.lane
    };

    let scratch = end;
    for &block in flow.order() {
        let mut lowered = Lowered { insts: Vec::new(), spills, loop_depth: flow.loops.depth(block) };
        let data = &mut function.body[block];
        if data.insts.iter().any(|inst| inst.op == Op::COPY) {
            for inst in std::mem::take(&mut data.insts) {
                if inst.op != Op::COPY {
                    lowered.insts.push(inst);
                    continue;
                }
                let is_store = is_slot(inst.defs()[0]);
                let (slots, regs) =
                    if is_store { (inst.defs(), inst.uses()) } else { (inst.uses(), inst.defs()) };
                let offsets: smallvec::SmallVec<[u32; 4]> =
                    slots.iter().map(|&slot| offset_of(slot)).collect();
                let mut lane = 0;
                while lane < regs.len() {
                    let is_run = |&width: &usize| {
                        let (first, bytes) = (offsets[lane], 4 * width as u32);
                        let follows = (0..width)
                            .all(|next| offsets.get(lane + next) == Some(&(first + 4 * next as u32)));
                        follows && lane % width == 0 && first % bytes == 0 && bytes <= align
                    };
                    let width = [4, 2].into_iter().find(is_run).unwrap_or(1);
                    lowered.access(is_store, &regs[lane..lane + width], offsets[lane], inst.pos);
                    lane += width;
                }
            }
            data.insts = std::mem::take(&mut lowered.insts);
        }
        for edge_index in 0..function.body[block].terminator.edges().len() {
            let (edge, pos) =
                (&function.body[block].terminator.edges()[edge_index], function.body[block].end_pos);
            let pairs =
                function.body[edge.target].params.iter().zip(&edge.args).filter(|(_, arg)| is_slot(**arg));
            let moves = pairs.map(|(&param, &arg)| Move { to: offset_of(param), from: offset_of(arg) });
            let moves: Vec<_> = moves.filter(|copy| copy.to != copy.from).collect();
            let scratch_for = |_| {
                end = scratch + 4;
                Some(scratch)
            };
            sequence(&moves, scratch_for, |Move { to, from }, _| {
                let carrier = function.virtuals.fresh(File::General);
                lowered.access(false, &[carrier], from, pos);
                lowered.access(true, &[carrier], to, pos);
            });
            if !moves.is_empty() {
                let on_edge = block_on_edge(&mut function.body, block, edge_index);
                function.body[on_edge].insts.append(&mut lowered.insts);
            }
        }
    }
    function.frame_bytes = end;
    retain_params(&mut function.body, |param| !is_slot(param));
}

/// A linear scan in which a slot is reused only for a set of the same width. Returns the offset of
/// each set, and the end of all.
fn lay_out(sets: &MergeSets, start: u32, align: u32) -> (Vec<u32>, u32) {
    let used = sets.sets.iter().enumerate().filter(|(_, set)| !set.lanes.is_empty());
    let mut order: Vec<_> = used.map(|(id, set)| (4 * set.lanes.len() as u32, set.hull(), id)).collect();
    order.sort_unstable_by_key(|&(bytes, hull, id)| (Reverse(bytes), hull.start, id));
    let (mut offsets, mut end) = (vec![0; sets.sets.len()], start);
    for same_width in order.chunk_by(|first, second| first.0 == second.0) {
        let mut busy: BinaryHeap<Reverse<(u32, u32)>> = BinaryHeap::new();
        for &(bytes, hull, id) in same_width {
            offsets[id] = match busy.peek() {
                Some(&Reverse((until, offset))) if until <= hull.start => {
                    busy.pop();
                    offset
                }
                _ => {
                    end = end.next_multiple_of(bytes.min(align)) + bytes;
                    end - bytes
                }
            };
            busy.push(Reverse((hull.end, offsets[id])));
        }
    }
    (offsets, end)
}

struct Lowered<'a> {
    insts: Vec<Inst>,
    spills: &'a mut Vec<Spill>,
    loop_depth: u32,
}

impl Lowered<'_> {
    fn access(&mut self, is_store: bool, regs: &[Reg], offset: u32, pos: Pos) {
        let offset = offset as i32;
        let inst =
            if is_store { emit::store(Reg::SP, offset, regs) } else { emit::load(regs, Reg::SP, offset) };
        self.insts.push(inst.at(pos));
        self.spills.push(Spill { pos, is_store, bytes: 4 * regs.len() as u32, loop_depth: self.loop_depth });
    }
}
