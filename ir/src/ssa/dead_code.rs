//! Removes instructions and block parameters that no effect and no branch depends on, cycles included.
//! Unreachable blocks are emptied.

use cranelift_entity::EntityRef;

use super::{Block, Body, Cfg, Incoming, Instruction, SsaValue, Terminator, retain_params};

#[derive(Clone, Copy)]
enum Origin {
    Param(Block, u32),
    Inst(Block, u32),
}

const UNSEEN: u32 = 0;
const LIVE: u32 = 1;
const FIRST_PASSED: u32 = 2;

struct Marks {
    /// By value: one of the first two constants, or from the third on its place in `passed`.
    states: Vec<u32>,
    /// The definitions that the backward sweep has passed and found unused.
    passed: Vec<Origin>,
    revived: Vec<Origin>,
}

impl Marks {
    #[inline]
    fn mark<'a, V: SsaValue + 'a>(&mut self, values: impl IntoIterator<Item = &'a V>) {
        for index in values.into_iter().filter_map(|value| value.index()) {
            if let Some(place) = std::mem::replace(&mut self.states[index], LIVE).checked_sub(FIRST_PASSED) {
                self.revived.push(self.passed[place as usize]);
            }
        }
    }

    #[inline]
    fn is_live(&self, value: impl SsaValue) -> bool {
        value.index().is_some_and(|index| self.states[index] == LIVE)
    }

    #[inline]
    fn is_needed(&self, inst: &impl Instruction) -> bool {
        inst.defs().iter().any(|&def| self.is_live(def)) || inst.effects().must_run()
    }

    #[inline]
    fn pass(&mut self, value: impl SsaValue, origin: Origin) {
        if let Some(index) = value.index() {
            self.states[index] = FIRST_PASSED + self.passed.len() as u32;
            self.passed.push(origin);
        }
    }
}

pub fn remove_dead_code<I: Instruction>(body: &mut Body<I>, value_count: usize) {
    let cfg = Cfg::new(body);
    let incoming = Incoming::new(&cfg);
    let mut marks = Marks { states: vec![UNSEEN; value_count], passed: Vec::new(), revived: Vec::new() };
    let mut doubtful = vec![false; cfg.block_count()];
    for &block in cfg.order().iter().rev() {
        let data = &body[block];
        marks.mark(data.terminator.operands());
        for (position, inst) in data.insts.iter().enumerate().rev() {
            if marks.is_needed(inst) {
                marks.mark(inst.uses());
            } else {
                doubtful[block.index()] = true;
                inst.defs().iter().for_each(|&def| marks.pass(def, Origin::Inst(block, position as u32)));
            }
        }
        for (position, &param) in data.params.iter().enumerate() {
            let origin = Origin::Param(block, position as u32);
            if marks.is_live(param) { marks.revived.push(origin) } else { marks.pass(param, origin) }
        }
        while let Some(origin) = marks.revived.pop() {
            match origin {
                Origin::Inst(block, position) => marks.mark(body[block].insts[position as usize].uses()),
                Origin::Param(block, position) => {
                    marks.mark(incoming.edges(body, block).map(|edge| &edge.args[position as usize]));
                }
            }
        }
    }
    for (block, data) in body.blocks.iter_mut() {
        if !cfg.is_reachable(block) {
            data.insts = Vec::new();
            data.terminator = Terminator::Unreachable;
        } else if doubtful[block.index()] {
            data.insts.retain(|inst| marks.is_needed(inst));
        }
    }
    retain_params(body, |param| marks.is_live(param));
}
