//! Finds the counter of a loop of one block.

use super::Simple;
use crate::ssa::Terminator;
use crate::{Cond, Function, Op, Value};

/// A loop that repeats while `tested cond bound`, where `tested` grows by `step` in each iteration.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    /// The position of the parameter that counts.
    pub position: usize,
    /// The parameter, or its next value.
    pub tested: Value,
    pub step: i64,
    pub cond: Cond,
    pub bound: Value,
}

pub(super) fn counter(function: &Function, found: &Simple) -> Option<Counter> {
    let data = &function.body[found.blocks[0]];
    let def = |value: Value| data.insts.iter().rev().find(|inst| inst.results().contains(&value));
    let Terminator::Branch(tested, _) = data.terminator else { return None };
    let (mut test, mut repeats_if) = (def(tested)?, found.latch.1 == 0);
    if test.op == Op::Xor && function.values.bits(test.args()[1]) == Some(1) {
        (test, repeats_if) = (def(test.args()[0])?, !repeats_if);
    }
    let (Op::Compare(cond), &[left, right]) = (test.op, test.args()) else { return None };
    let cond = if repeats_if { cond } else { cond.negated() };
    let nexts = &found.latch.get(function).args;
    [(left, cond, right), (right, cond.swapped(), left)].into_iter().find_map(|(tested, cond, bound)| {
        let position =
            data.params.iter().zip(nexts).position(|(&param, &next)| [param, next].contains(&tested))?;
        let advance = def(nexts[position])
            .filter(|inst| inst.op == Op::Add && inst.args()[0] == data.params[position])?;
        let step = function.values.ty(tested).signed(function.values.bits(advance.args()[1])?);
        let approaches = match cond {
            Cond::Lt(_) | Cond::Le(_) => step > 0,
            Cond::Gt(_) | Cond::Ge(_) => step < 0,
            Cond::Ne => step != 0,
            Cond::Eq => false,
        };
        let is_invariant = def(bound).is_none() && !data.params.contains(&bound);
        (approaches && is_invariant && step.unsigned_abs() < 1 << 24).then_some(Counter {
            position,
            tested,
            step,
            cond,
            bound,
        })
    })
}
