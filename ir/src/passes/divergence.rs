//! A guess at which values differ between the lanes of a warp. It ignores control flow, so it may steer
//! heuristics but proves nothing.

use crate::ssa::{Cfg, Instruction, SsaValue};
use crate::{Block, Function, Inst, Op, Space, Special, Value, Values};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spread {
    Uniform,
    /// The index of the thread, or of its warp.
    Index,
    /// A predicate that singles out the first threads of the block, and so is uniform in most warps.
    Selects,
    /// The index times a value that all lanes share.
    Multiple,
    /// A bound on such a multiple, which fewer threads may meet than all.
    MaySelect,
    Varies,
}

pub(super) struct Divergence(Vec<Spread>);

impl Divergence {
    pub fn guess(function: &Function, cfg: &Cfg) -> Self {
        let mut found = Self(vec![Spread::Uniform; function.values.count()]);
        function.body[Block::ENTRY].params.iter().for_each(|&param| found.set(param, Spread::Varies));
        for &block in cfg.order() {
            let data = &function.body[block];
            for inst in &data.insts {
                let spread = found.of_results(inst, &function.values);
                inst.results().iter().for_each(|&result| found.set(result, spread));
            }
            for edge in data.terminator.edges() {
                let is_entry = cfg.is_cycle_entry(edge.target);
                for (&arg, &param) in edge.args.iter().zip(&function.body[edge.target].params) {
                    // Paths that meet with different constants have usually diverged.
                    if found.of(arg) != Spread::Uniform || (!is_entry && arg.is_constant()) {
                        found.set(param, Spread::Varies);
                    }
                }
            }
        }
        found
    }

    fn of_results(&self, inst: &Inst, values: &Values) -> Spread {
        let with_constant = || Some((self.of(*inst.args().first()?), values.bits(*inst.args().get(1)?)?));
        match inst.op {
            Op::Special(Special::Ntid(_) | Special::Ctaid(_) | Special::Nctaid(_)) => Spread::Uniform,
            Op::Special(Special::Tid(_)) => Spread::Index,
            Op::Special(_) | Op::Atomic(..) | Op::Call(_) | Op::Intrinsic(..) => Spread::Varies,
            Op::Load(access) if matches!(access.space, Space::Local | Space::Generic) => Spread::Varies,
            _ if inst.uses().iter().all(|&value| self.of(value) == Spread::Uniform) => Spread::Uniform,
            Op::Shr(_) if matches!(with_constant(), Some((Spread::Index, _))) => Spread::Index,
            Op::Compare(_) if matches!(with_constant(), Some((Spread::Index, ..=32))) => Spread::Selects,
            // As in a tree of sums, whose steps leave ever fewer warps at work.
            Op::Compare(_) if self.pairs_with_variable(inst, Spread::Index, values) => Spread::Selects,
            Op::Mul if self.pairs_with_variable(inst, Spread::Index, values) => Spread::Multiple,
            Op::Compare(_) if self.pairs_with_variable(inst, Spread::Multiple, values) => Spread::MaySelect,
            Op::Xor if let Some((spread @ (Spread::Selects | Spread::MaySelect), _)) = with_constant() => {
                spread
            }
            _ => Spread::Varies,
        }
    }

    /// Whether one operand has this spread, and the other is uniform but no constant.
    fn pairs_with_variable(&self, inst: &Inst, spread: Spread, values: &Values) -> bool {
        let [left, right] = inst.operands();
        let spreads = [self.of(left), self.of(right)];
        values.bits(right).is_none()
            && [[spread, Spread::Uniform], [Spread::Uniform, spread]].contains(&spreads)
    }

    fn set(&mut self, value: Value, spread: Spread) {
        if let Some(index) = value.index() {
            self.0[index] = spread;
        }
    }

    /// A value that was made after the guess varies.
    pub fn of(&self, value: Value) -> Spread {
        value.index().map_or(Spread::Uniform, |index| self.0.get(index).copied().unwrap_or(Spread::Varies))
    }
}
