//! Writes to uniform registers that happen while other paths of the warp are under way.
//!
//! The allocator keeps such a write off the values that are live on its own path, but knows nothing of the other
//! paths. So whatever those hold in uniform registers must be live across the write as well.

use cranelift_entity::EntityRef;
use ir::Block;
use ir::ssa::{Cfg, Edge, Liveness, Terminator};
use sass::{Function, Inst, Op, Reg};

use super::Facts;
use crate::convergence::Lanes;

/// Each costs a walk over the graph.
const MAX_WRITING_BLOCKS: usize = 32;

/// The blocks with such writes. `None` if there is no telling what is overwritten, or when.
pub(crate) fn find(function: &Function, facts: &Facts) -> Option<Vec<Block>> {
    let mut writers = Vec::new();
    for (block, data) in
        function.body.blocks.iter().filter(|&(block, _)| facts.lanes(block) == Lanes::Diverged)
    {
        let leads_to_trap = |edge: &Edge<Reg>| {
            matches!(function.body[edge.target].terminator, Terminator::Trap | Terminator::Unreachable)
        };
        let is_general_call =
            |inst: &Inst| inst.op == Op::INVOKE && !function.calls[inst.call_site()].is_slow_path;
        if data.insts.iter().any(is_general_call) && !data.terminator.edges().iter().all(leads_to_trap) {
            return None;
        }
        let writes = |inst: &Inst| inst.defs().iter().any(|def| def.is_virtual() && def.file().is_uniform());
        writers.extend(data.insts.iter().any(writes).then_some(block));
    }
    (function.kind == ir::FunctionKind::Kernel && writers.len() <= MAX_WRITING_BLOCKS).then_some(writers)
}

/// Whether none of them can overwrite a register that is numbered from `first_new`.
pub(crate) fn are_harmless(function: &Function, facts: &Facts, writers: &[Block], first_new: usize) -> bool {
    let cfg = Cfg::new(&function.body);
    let liveness = Liveness::new(&function.body, &cfg, function.virtuals.count());
    let is_apart = |block: Block| facts.lanes(block) != Lanes::Converged;
    let is_join = |block: Block| function.body[block].insts.first().is_some_and(|inst| inst.op == Op::BSYNC);
    let is_promoted = |reg: &Reg| reg.file().is_uniform() && reg.number() as usize >= first_new;
    writers.iter().all(|&writer| {
        // The rest of the warp does not wait for lanes that are sure to trap, and so could be anywhere.
        let onward = reach(&cfg, vec![writer], Cfg::successors, |_| true);
        let exits = onward.iter().any(|&block| function.body[block].terminator == Terminator::Exit);
        // Otherwise it has come from where the warp was last whole, and waits where it next will be.
        let mut forks = reach(&cfg, vec![writer], Cfg::predecessors, is_apart);
        forks.retain(|&block| !is_apart(block));
        let mut others = reach(&cfg, forks, Cfg::successors, is_apart);
        others.retain(|&block| facts.lanes(block) != Lanes::Alone || is_join(block));
        let mut held = others.into_iter().flat_map(|block| liveness.live_in(block)).filter(is_promoted);
        exits && held.all(|reg| liveness.is_live_in(writer, reg) && liveness.is_live_out(writer, reg))
    })
}

/// The blocks that are one or more steps from `starts`, through blocks that `passes` allows.
fn reach(
    cfg: &Cfg,
    mut starts: Vec<Block>,
    neighbours: fn(&Cfg, Block) -> &[Block],
    passes: impl Fn(Block) -> bool,
) -> Vec<Block> {
    let (mut found, mut is_found) = (Vec::new(), vec![false; cfg.block_count()]);
    while let Some(block) = starts.pop() {
        for &next in neighbours(cfg, block) {
            if !std::mem::replace(&mut is_found[next.index()], true) {
                found.push(next);
                starts.extend(passes(next).then_some(next));
            }
        }
    }
    found
}
