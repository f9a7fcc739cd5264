//! Chooses the order of the blocks, and removes the jumps that allocation left on edges.
//!
//! Needs an allocated body. The blocks of a loop lie side by side and cold blocks come last. No edge leads
//! to a block that only jumps on, and a few moves or breaks on one side of a branch run under its predicate.

use cranelift_entity::EntityRef;
use ir::settings::Scheduling;
use ir::ssa::{Block, Body, Cfg, Dominators, Edge, Loops, Terminator};
use sass::{Family, File, Guard, Inst, Op, Reg, RegMask};

/// Returns the reachable blocks in the order of the code.
pub fn arrange(body: &mut Body<Inst>, settings: &Scheduling) -> Vec<Block> {
    if body.blocks.len() == 1 {
        return vec![Block::ENTRY];
    }
    thread_jumps(body);
    guard_edge_blocks(body, settings);
    thread_jumps(body);
    merge_chains(body);
    let cfg = Cfg::new(body);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let mut cold = vec![false; body.blocks.len()];
    for &block in &cfg.order()[1..] {
        let mut forward = cfg.predecessors(block).iter().filter(|&&from| cfg.rank(from) < cfg.rank(block));
        let aborts = matches!(body[block].terminator, Terminator::Trap | Terminator::Unreachable);
        cold[block.index()] = body[block].cold || aborts || forward.all(|from| cold[from.index()]);
    }
    let mut order = loops.order().to_vec();
    order.sort_by_key(|block| cold[block.index()]);
    order
}

fn thread_jumps(body: &mut Body<Inst>) {
    let next = |block: Block| match &body[block].terminator {
        Terminator::Jump(edge) if body[block].insts.is_empty() => Some(edge.target),
        _ => None,
    };
    let mut ends: Vec<Option<Block>> = vec![None; body.blocks.len()];
    let mut path = Vec::new();
    for start in body.blocks.keys() {
        let mut block = start;
        // Each block on the path stands for itself meanwhile, which ends the walk around an empty loop.
        while ends[block.index()].is_none() {
            ends[block.index()] = Some(block);
            path.push(block);
            block = next(block).unwrap_or(block);
        }
        let end = ends[block.index()];
        path.drain(..).for_each(|passed| ends[passed.index()] = end);
    }
    for data in body.blocks.values_mut() {
        for edge in data.terminator.edges_mut() {
            edge.target = ends[edge.target.index()].unwrap_or(edge.target);
        }
        if let Terminator::Branch(predicate, [taken, other]) = &data.terminator
            && (taken.target == other.target || *predicate == Reg::PT)
        {
            data.terminator = Terminator::Jump(Edge::to(taken.target));
        }
    }
}

fn can_be_guarded(inst: &Inst) -> bool {
    let writes_general = inst.defs().iter().all(|def| def.file() == File::General);
    inst.guard().is_none() && writes_general && matches!(inst.op, Op::MOV | Op::BREAK)
}

fn guard_edge_blocks(body: &mut Body<Inst>, settings: &Scheduling) {
    let cfg = Cfg::new(body);
    // On the other side of the branch, an MMA may own its registers, whatever the guard of what names them.
    let named = |inst: &Inst| RegMask::general(inst.defs().iter().chain(inst.uses()).copied());
    let wgmmas =
        body.blocks.values().flat_map(|data| &data.insts).filter(|inst| inst.op.is(Family::WARPGROUP_MMA));
    let owned = wgmmas.fold(RegMask::default(), |all, wgmma| all | named(wgmma));
    let may_move = |inst: &Inst| can_be_guarded(inst) && (named(inst) & owned).is_empty();
    for &block in cfg.order() {
        for side in 0..2 {
            let Terminator::Branch(predicate, edges) = &body[block].terminator else { break };
            let (guard, middle) = (Guard { predicate: *predicate, negated: side == 1 }, edges[side].target);
            let data = &body[middle];
            let leaves = matches!(data.terminator, Terminator::Jump(_) | Terminator::Exit);
            let is_small = data.insts.len() <= settings.guarded_edge_limit && data.insts.iter().all(may_move);
            if !(leaves && is_small && cfg.predecessors(middle).len() == 1) {
                continue;
            }
            let mut insts = std::mem::take(&mut body[middle].insts);
            insts.iter_mut().for_each(|inst| inst.set_guard(Some(guard)));
            body[block].insts.append(&mut insts);
        }
    }
}

/// Joins a block to its only predecessor, so that the scheduler sees both. A `BSYNC` keeps its label.
fn merge_chains(body: &mut Body<Inst>) {
    let cfg = Cfg::new(body);
    for &block in cfg.order() {
        while let Terminator::Jump(Edge { target, .. }) = body[block].terminator
            && target != block
            && cfg.predecessors(target).len() == 1
            && !matches!(body[target].terminator, Terminator::Switch(..))
            && !body[target].insts.iter().any(|inst| inst.op == Op::BSYNC)
        {
            let mut insts = std::mem::take(&mut body[target].insts);
            body[block].insts.append(&mut insts);
            body[block].terminator = std::mem::replace(&mut body[target].terminator, Terminator::Unreachable);
            body[block].end_pos = body[target].end_pos;
        }
    }
}
