//! Keeps each block within the registers that `USETMAXREG` leaves it.

use ir::Block;
use ir::ssa::{BlockData, Edge, Terminator};
use sass::budgets::counts_by_block;
use sass::occupancy::HIDDEN_REGISTERS;
use sass::{Function, Inst, Mod, Op};

use crate::convention::Convention;
use crate::flow::Flow;

/// Starts a block at each release of registers, and after each request for more that is not retried
/// by a branch.
pub fn split_blocks(function: &mut Function) {
    let mut next = 0;
    while next < function.body.blocks.len() {
        let (block, tail_block) = (Block::from_u32(next as u32), function.body.blocks.next_key());
        next += 1;
        let data = &mut function.body[block];
        let cut_at = |(at, inst): (usize, &Inst)| match inst.op {
            Op::USETMAXREG if inst.has(Mod::DEALLOC) => (at > 0).then_some(at),
            Op::USETMAXREG => (inst.defs().iter().all(|def| !def.is_virtual()) && at + 1 < data.insts.len())
                .then_some(at + 1),
            _ => None,
        };
        let Some(cut) = data.insts.iter().enumerate().find_map(cut_at) else { continue };
        let terminator = std::mem::replace(&mut data.terminator, Terminator::Jump(Edge::to(tail_block)));
        let (insts, cold, divergent) = (data.insts.split_off(cut), data.cold, data.divergent);
        let tail = BlockData { insts, cold, divergent, ..BlockData::new(terminator, data.end_pos) };
        function.body.blocks.push(tail);
    }
}

/// Brings the convention up to date with the blocks of the function.
pub fn update(function: &Function, flow: &Flow, convention: &mut Convention) {
    if let Some(at_launch) = convention.usable_at_launch {
        let counts = counts_by_block(function, &flow.cfg, at_launch + HIDDEN_REGISTERS);
        convention.set_budgets(counts.into_iter().map(|count| count - HIDDEN_REGISTERS).collect());
    }
}
