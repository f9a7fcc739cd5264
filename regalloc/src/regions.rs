//! The parts of a kernel to which `USETMAXREG` gives their own number of general registers.

use ir::Block;
use ir::ssa::{BlockData, Edge, Terminator};
use sass::occupancy::{HIDDEN_REGISTERS, MAX_REGISTER_COUNT, MIN_REGISTER_LIMIT};
use sass::{Function, Inst, Mod, Op};

use crate::convention::Convention;
use crate::flow::Flow;

fn usable_after(inst: &Inst) -> Option<u32> {
    let count = inst.src(0).imm().filter(|_| inst.op == Op::USETMAXREG)?;
    Some(count.clamp(MIN_REGISTER_LIMIT, MAX_REGISTER_COUNT) - HIDDEN_REGISTERS)
}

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
        convention.set_regions(usable_by_block(function, flow, at_launch));
    }
}

/// For each block, how many registers may be used throughout it. Where paths meet, the fewest.
fn usable_by_block(function: &Function, flow: &Flow, at_launch: u32) -> Vec<u32> {
    let place = |block: Block| block.as_u32() as usize;
    let changes = |block: Block| function.body[block].insts.iter().filter_map(usable_after);
    let last_changes: Vec<_> = function.body.blocks.keys().map(|block| changes(block).next_back()).collect();
    let mut usable = vec![u32::MAX; last_changes.len()];
    usable[place(Block::ENTRY)] = at_launch;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in flow.cfg.order() {
            let on_exit = last_changes[place(block)].unwrap_or(usable[place(block)]);
            for &next in flow.cfg.successors(block) {
                changed |= on_exit < usable[place(next)];
                usable[place(next)] = usable[place(next)].min(on_exit);
            }
        }
    }
    function.body.blocks.keys().map(|block| changes(block).fold(usable[place(block)], u32::min)).collect()
}
