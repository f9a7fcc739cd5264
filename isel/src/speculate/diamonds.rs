//! Control-equivalent blocks: pairs with a short branch between them.

use ir::ssa::Cfg;
use ir::{Block, CallSiteId, Callee, Effects};
use sass::{Function, Inst, Op};
use smallvec::SmallVec;

use crate::Context;

/// Bounds the search for a join.
const MAX_BLOCKS: usize = 10;

pub(super) struct Diamond {
    pub join: Block,
    pub between: SmallVec<[Block; MAX_BLOCKS]>,
}

/// Where all paths from `head` first meet again, unless one ends or goes round, or another path comes in.
pub(super) fn after(cfg: &Cfg, head: Block) -> Option<Diamond> {
    let (mut between, mut ahead) = (SmallVec::new(), SmallVec::<[Block; 4]>::new());
    let mut last = head;
    while between.len() < MAX_BLOCKS {
        let successors = cfg.successors(last);
        if successors.is_empty() || successors.iter().any(|&next| cfg.rank(next) <= cfg.rank(last)) {
            return None;
        }
        ahead.extend_from_slice(successors);
        ahead.sort_unstable_by_key(|&block| std::cmp::Reverse(cfg.rank(block)));
        ahead.dedup();
        last = ahead.pop()?;
        if !cfg.predecessors(last).iter().all(|from| *from == head || between.contains(from)) {
            return None;
        }
        if ahead.is_empty() {
            return Some(Diamond { join: last, between });
        }
        between.push(last);
    }
    None
}

/// What an instruction means to those that are hoisted above it.
pub(super) fn effects_to_cross(inst: &Inst, function: &Function, context: &Context<'_>) -> Effects {
    let calls_arithmetic = || {
        let callee = inst.src(0).imm().map(|site| function.calls[CallSiteId::from_u32(site)].callee);
        matches!(callee, Some(Callee::Direct(id)) if context.module.functions[id].is_arithmetic)
    };
    match inst.op {
        Op::BSSY | Op::BSYNC => Effects::empty(),
        Op::INVOKE if calls_arithmetic() => Effects::empty(),
        _ => inst.effects(),
    }
}
