//! Control-flow clean-up: bypasses empty blocks, turns a branch whose edges agree into a jump, merges a
//! block into its only predecessor, and drops unreachable blocks. Blocks are renumbered, in their old order.
//!
//! A block with parameters is not merged, so [`remove_redundant_params`](super::remove_redundant_params)
//! should run first. An empty block where paths meet before a loop header stays: lanes reconverge there.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::{Block, BlockData, Body, Cfg, Edge, Instruction, Terminator};

/// Returns whether anything changed.
pub fn clean_up_control_flow<I: Instruction>(body: &mut Body<I>) -> bool {
    if body.blocks.len() < 2 {
        return false;
    }
    let mut cfg = Cfg::new(body);
    let bypassed = bypass_empty_blocks(body, &cfg);
    if bypassed {
        cfg = Cfg::new(body);
    }
    let mut kept: Vec<bool> = body.blocks.keys().map(|block| cfg.is_reachable(block)).collect();
    for &block in cfg.order() {
        while let Terminator::Jump(edge) = &body[block].terminator
            && edge.args.is_empty()
            && cfg.predecessors(edge.target).len() == 1
        {
            let (next, end_pos) = (edge.target, body[block].end_pos);
            let mut merged =
                std::mem::replace(&mut body[next], BlockData::new(Terminator::Unreachable, end_pos));
            let data = &mut body[block];
            data.insts.append(&mut merged.insts);
            (data.terminator, data.end_pos) = (merged.terminator, merged.end_pos);
            data.no_unroll |= merged.no_unroll;
            data.cold |= merged.cold && block != Block::ENTRY;
            kept[next.index()] = false;
        }
    }
    let drops = kept.contains(&false);
    if drops {
        retain_blocks(body, &kept);
    }
    bypassed || drops
}

/// Works in postorder, so that a whole chain or nest of empty blocks goes in one sweep.
fn bypass_empty_blocks<I: Instruction>(body: &mut Body<I>, cfg: &Cfg) -> bool {
    let mut is_bypassable = vec![false; cfg.block_count()];
    let mut changed = false;
    for &block in cfg.order().iter().rev() {
        for (edge_index, &middle) in cfg.successors(block).iter().enumerate() {
            if is_bypassable[middle.index()] {
                let onward: Edge<I::Value> = body[middle].terminator.edges()[0].clone();
                body[block].terminator.edges_mut()[edge_index] = onward;
                changed = true;
            }
        }
        let data = &mut body[block];
        if let [first, rest @ ..] = data.terminator.edges()
            && !matches!(data.terminator, Terminator::Jump(_))
            && rest.iter().all(|edge| edge == first)
        {
            data.terminator = Terminator::Jump(first.clone());
            changed = true;
        }
        if let Terminator::Jump(edge) = &data.terminator
            && data.insts.is_empty()
            && data.params.is_empty()
            && !data.no_unroll
            && !cfg.is_cycle_entry(block)
        {
            is_bypassable[block.index()] =
                cfg.predecessors(block).len() == 1 || !cfg.is_cycle_entry(edge.target);
        }
    }
    changed
}

fn retain_blocks<I: Instruction>(body: &mut Body<I>, kept: &[bool]) {
    let mut renumbered = vec![Block::ENTRY; kept.len()];
    let old = std::mem::replace(&mut body.blocks, PrimaryMap::with_capacity(kept.len()));
    for (block, data) in old.into_iter().filter(|(block, _)| kept[block.index()]) {
        renumbered[block.index()] = body.blocks.push(data);
    }
    for edge in body.blocks.values_mut().flat_map(|data| data.terminator.edges_mut()) {
        edge.target = renumbered[edge.target.index()];
    }
}
