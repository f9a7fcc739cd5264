//! Copies of a loop's instructions that compute the values of another iteration.

use rustc_hash::FxHashMap;

use crate::ssa::Instruction;
use crate::{Inst, Value, Values};

/// The names that the loop's values have in that iteration.
pub(super) struct Iteration(FxHashMap<Value, Value>);

impl Iteration {
    /// Appends to `out` what `insts` compute when the header's `params` are `args`.
    pub fn new(
        params: &[Value],
        args: &[Value],
        insts: &[Inst],
        values: &mut Values,
        out: &mut Vec<Inst>,
    ) -> Self {
        let mut iteration = Self(params.iter().copied().zip(args.iter().copied()).collect());
        out.extend(insts.iter().map(|inst| iteration.copy(inst, values)));
        iteration
    }

    pub fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }

    pub fn copy(&mut self, inst: &Inst, values: &mut Values) -> Inst {
        let mut copy = inst.clone();
        copy.uses_mut().iter_mut().for_each(|value| *value = self.get(*value));
        for result in copy.defs_mut() {
            let fresh = values.fresh(values.ty(*result));
            self.0.insert(std::mem::replace(result, fresh), fresh);
        }
        copy
    }
}
