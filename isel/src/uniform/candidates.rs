//! Which values could be in uniform registers.

use ir::ssa::{Cfg, SsaValue};
use sass::{File, Function, Kind, Op, Reg};

use super::{Facts, uniform_op};
use crate::convergence::Lanes;

/// Bounds the search for a fixed point.
const MAX_SWEEPS: usize = 6;
/// A uniform instruction needs a load for each constant that a vector instruction would read in place. So a chain of
/// more than this many is no gain.
const MAX_CHAINED_CONSTANTS: u8 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    No,
    /// Computed in a general register, from which an `R2UR` can take it.
    Transferred,
    /// Computed by uniform instructions, from some values that are transferred.
    Derived,
    /// Computed by uniform instructions alone.
    Native,
}

pub(super) struct Levels(Vec<Level>);

impl Levels {
    #[inline]
    pub fn of(&self, reg: Reg) -> Level {
        match reg.index() {
            Some(index) => self.0[index],
            None if reg.is_constant() => Level::Native,
            None => Level::No,
        }
    }

    /// The level of what uniform instructions compute from `reg`.
    fn through(&self, reg: Reg) -> Level {
        match self.of(reg) {
            Level::Transferred => Level::Derived,
            other => other,
        }
    }

    /// Returns whether that changed anything.
    fn lower(&mut self, reg: Reg, level: Level) -> bool {
        reg.index().is_some_and(|index| {
            level < self.0[index] && std::mem::replace(&mut self.0[index], level) != level
        })
    }
}

pub(super) fn find(function: &Function, facts: &Facts, cfg: &Cfg) -> Levels {
    let mut levels = Levels(vec![Level::Native; function.virtuals.count()]);
    let mut homes = vec![ir::Block::ENTRY; function.virtuals.count()];
    let mut chains = vec![0u8; function.virtuals.count()];
    for sweep in 0.. {
        let mut again = false;
        for &block in cfg.order() {
            let data = &function.body[block];
            let may_write = facts.lanes(block) != Lanes::Diverged && !data.cold;
            let or_transferred = |reg: Reg, level: Level| match level {
                Level::No if may_write && reg.file() == File::General && facts.is_uniform(reg) => {
                    Level::Transferred
                }
                _ => level,
            };
            // The copies for a parameter are made on its edges, so the warp has to be whole on all of them.
            let takes_uniform_params = sweep < MAX_SWEEPS
                && may_write
                && cfg
                    .predecessors(block)
                    .iter()
                    .chain([&block])
                    .all(|&block| facts.lanes(block) == Lanes::Converged)
                && data.insts.first().is_none_or(|inst| inst.op != Op::BSYNC);
            for &param in
                data.params.iter().filter(|param| !takes_uniform_params || param.file() != File::General)
            {
                levels.lower(param, or_transferred(param, Level::No));
            }
            for inst in &data.insts {
                // Uniform predicates are few, so they stay in their block.
                let is_foreign_predicate = |reg: &Reg| {
                    reg.file().is_predicate() && reg.index().is_some_and(|index| homes[index] != block)
                };
                let before = inst.uses().iter().filter_map(|reg| Some(chains[reg.index()?])).max();
                let reads_constant = inst.srcs().any(|source| matches!(source.kind, Kind::Const { .. }));
                let chain = before.unwrap_or(0).saturating_add(reads_constant.into());
                let level = match uniform_op(inst, function.target).filter(|_| chain <= MAX_CHAINED_CONSTANTS)
                {
                    Some(_) if may_write && !inst.uses().iter().any(is_foreign_predicate) => {
                        inst.uses().iter().map(|&reg| levels.through(reg)).min().unwrap_or(Level::Native)
                    }
                    _ => Level::No,
                };
                // ptxas is not seen to index a `ULDC` by what an `R2UR` has brought.
                let level = if inst.op == Op::LDC && level != Level::Native { Level::No } else { level };
                for (def, index) in inst.defs().iter().filter_map(|&def| Some((def, def.index()?))) {
                    (homes[index], chains[index]) = (block, if level == Level::No { 0 } else { chain });
                    if !def.file().is_uniform() {
                        levels.lower(def, or_transferred(def, level));
                    }
                }
            }
            for edge in data.terminator.edges() {
                for (&arg, &param) in edge.args.iter().zip(&function.body[edge.target].params) {
                    let level = match levels.through(arg) {
                        Level::No if facts.is_uniform(param) => Level::Transferred,
                        level => level,
                    };
                    again |= levels.lower(param, level) && cfg.rank(edge.target) <= cfg.rank(block);
                }
            }
        }
        if !again {
            break;
        }
    }
    levels
}
