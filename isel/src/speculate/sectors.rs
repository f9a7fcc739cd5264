//! Finds loads that read on in the sectors of earlier ones.
//!
//! Each lane then has sectors of its own. They crowd the cache, so one may be gone before its next load, and more
//! resident warps would only make that worse.

use std::cell::OnceCell;

use ir::Block;
use ir::ssa::{Cfg, SsaValue};
use sass::{Function, Inst, Op, Reg, Src};

const LOADS_SEARCHED: usize = 16;
const SECTOR_BYTES: u32 = 32;

#[derive(Default)]
pub(super) struct Sectors {
    /// By value: a guess at whether it differs between lanes.
    varies: OnceCell<Vec<bool>>,
}

impl Sectors {
    pub fn are_shared(&self, function: &Function, cfg: &Cfg, earlier: Block, later: Block) -> bool {
        let loads = |block: Block| function.body[block].insts.iter().filter(|inst| inst.op == Op::LDG);
        let is_near = |first: &Inst, second: &Inst| {
            first.src(Src::Base).regs == second.src(Src::Base).regs
                && first.offset().zip(second.offset()).is_some_and(|(a, b)| a.abs_diff(b) < SECTOR_BYTES)
        };
        loads(later).take(LOADS_SEARCHED).any(|load| {
            loads(earlier).rev().take(LOADS_SEARCHED).any(|first| is_near(first, load))
                && is_any_set(self.varies.get_or_init(|| guess(function, cfg)), load.src(Src::Base).regs)
        })
    }
}

fn is_any_set(flags: &[bool], regs: &[Reg]) -> bool {
    regs.iter().filter_map(|reg| reg.index()).any(|index| flags[index])
}

fn guess(function: &Function, cfg: &Cfg) -> Vec<bool> {
    let mut varies = vec![false; function.virtuals.count()];
    let mut pass_on = |from: &[Reg], to: &[Reg], is_source: bool| {
        if is_source || is_any_set(&varies, from) {
            to.iter().filter_map(|reg| reg.index()).for_each(|index| varies[index] = true);
        }
    };
    pass_on(&[], &function.body[Block::ENTRY].params, true);
    for data in cfg.order().iter().map(|&block| &function.body[block]) {
        data.insts.iter().for_each(|inst| pass_on(inst.uses(), inst.defs(), inst.op == Op::S2R));
        for edge in data.terminator.edges() {
            let pairs = edge.args.iter().zip(&function.body[edge.target].params);
            pairs.for_each(|(&arg, &param)| pass_on(&[arg], &[param], false));
        }
    }
    varies
}
