//! Where a wait or a commit may be added: only where all threads of the warpgroup run together.
//!
//! That is known only beside an instruction of the warpgroup, in the same block with no change of lanes in between.

use cranelift_entity::EntitySet;
use ir::Block;
use ir::ssa::Cfg;
use sass::{Function, Inst, Op};

use super::is_wgmma;

fn is_of_warpgroup(inst: &Inst) -> bool {
    (is_wgmma(inst) || matches!(inst.op, Op::WARPGROUP_ARRIVE | Op::WARPGROUP_DEPBAR))
        && inst.guard().is_none()
}

fn changes_lanes(inst: &Inst) -> bool {
    use Op::*;
    matches!(inst.op, CALL | RET | BRA | BRX | EXIT | BSYNC | WARPSYNC | ENDCOLLECTIVE)
}

/// The last places with the warpgroup together, on all paths to the place before instruction `at`.
/// There are none if it is together there.
pub fn upstream(function: &Function, cfg: &Cfg, block: Block, at: usize) -> Vec<(Block, usize)> {
    let insts = &function.body[block].insts;
    let is_together = insts[at..].iter().take_while(|inst| !changes_lanes(inst)).any(is_of_warpgroup);
    let own = last_site(&insts[..at]);
    if is_together || own == Some(at) {
        return Vec::new();
    }
    let (mut sites, mut seen) = (Vec::from_iter(own.map(|at| (block, at))), EntitySet::new());
    let mut pending = if own.is_some() { Vec::new() } else { cfg.predecessors(block).to_vec() };
    while let Some(block) = pending.pop() {
        if seen.insert(block) {
            match last_site(&function.body[block].insts) {
                Some(at) => sites.push((block, at)),
                None => pending.extend(cfg.predecessors(block)),
            }
        }
    }
    sites
}

fn last_site(insts: &[Inst]) -> Option<usize> {
    let last = insts.iter().rposition(is_of_warpgroup)?;
    Some(last + insts[last..].iter().take_while(|inst| !changes_lanes(inst)).count())
}
