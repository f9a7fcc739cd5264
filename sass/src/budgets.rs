//! Warp specialisation: the register budgets that `USETMAXREG` gives the parts of a kernel.

use cranelift_entity::EntityRef;
use ir::Block;
use ir::ssa::Cfg;

use crate::occupancy::{MAX_REGISTER_COUNT, MIN_REGISTER_LIMIT};
use crate::{Function, Inst, Op};

fn count_after(inst: &Inst) -> Option<u32> {
    let count = inst.src(0).imm().filter(|_| inst.op == Op::USETMAXREG)?;
    Some(count.clamp(MIN_REGISTER_LIMIT, MAX_REGISTER_COUNT))
}

pub fn is_warp_specialised(function: &Function) -> bool {
    let mut insts = function.body.blocks.values().flat_map(|data| &data.insts);
    function.target.has_register_reallocation() && insts.any(|inst| inst.op == Op::USETMAXREG)
}

/// For each block, the register count that holds throughout it. Where paths meet, the lowest.
pub fn counts_by_block(function: &Function, cfg: &Cfg, at_launch: u32) -> Vec<u32> {
    let changes = |block: Block| function.body[block].insts.iter().filter_map(count_after);
    let last_changes: Vec<_> = function.body.blocks.keys().map(|block| changes(block).next_back()).collect();
    let mut counts = vec![u32::MAX; last_changes.len()];
    counts[Block::ENTRY.index()] = at_launch;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in cfg.order() {
            let on_exit = last_changes[block.index()].unwrap_or(counts[block.index()]);
            for &next in cfg.successors(block) {
                changed |= on_exit < counts[next.index()];
                counts[next.index()] = counts[next.index()].min(on_exit);
            }
        }
    }
    function.body.blocks.keys().map(|block| changes(block).fold(counts[block.index()], u32::min)).collect()
}
