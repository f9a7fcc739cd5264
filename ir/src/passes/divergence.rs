//! A guess at which values differ between the lanes of a warp. It ignores control flow, so it may steer
//! heuristics but proves nothing.

use crate::ssa::{Cfg, Instruction, SsaValue};
use crate::{Function, Op, Space, Special, Value};

pub(super) struct Divergence(Vec<bool>);

impl Divergence {
    pub fn guess(function: &Function, cfg: &Cfg) -> Self {
        let mut found = Self(vec![false; function.values.count()]);
        function.body[cfg.order()[0]].params.iter().for_each(|&param| found.mark(param));
        for &block in cfg.order() {
            let data = &function.body[block];
            for inst in &data.insts {
                let is_source = match inst.op {
                    Op::Special(special) => {
                        !matches!(special, Special::Ntid(_) | Special::Ctaid(_) | Special::Nctaid(_))
                    }
                    Op::Load(access) => matches!(access.space, Space::Local | Space::Generic),
                    op => matches!(op, Op::Atomic(..) | Op::Call(_) | Op::Intrinsic(..)),
                };
                if is_source || inst.uses().iter().any(|&value| found.varies(value)) {
                    inst.results().iter().for_each(|&result| found.mark(result));
                }
            }
            // Paths that meet with different constants have usually diverged.
            for edge in data.terminator.edges() {
                let is_entry = cfg.is_cycle_entry(edge.target);
                for (&arg, &param) in edge.args.iter().zip(&function.body[edge.target].params) {
                    if found.varies(arg) || (!is_entry && arg.is_constant()) {
                        found.mark(param);
                    }
                }
            }
        }
        found
    }

    fn mark(&mut self, value: Value) {
        if let Some(index) = value.index() {
            self.0[index] = true;
        }
    }

    /// True of a value that was made after the guess.
    pub fn varies(&self, value: Value) -> bool {
        value.index().is_some_and(|index| self.0.get(index).copied().unwrap_or(true))
    }
}
