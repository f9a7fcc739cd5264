//! One instruction of the target-independent language.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use crate::ssa::Instruction;
use crate::{Access, Effects, Op, Pos, Space, Value};

/// Only an instruction with effects has a guard; a guarded pure one is written with a `Select`.
#[derive(Debug)]
pub struct Inst {
    pub op: Op,
    pub pos: Pos,
    result_count: u16,
    guarded: bool,
    /// Results, arguments, and if guarded the predicate and one fallback for each result.
    values: SmallVec<[Value; 4]>,
}

/// The derived one copies the list item by item, which takes several times as long.
impl Clone for Inst {
    #[inline]
    fn clone(&self) -> Self {
        Self { values: SmallVec::from_slice(&self.values), ..*self }
    }
}

impl Inst {
    #[inline]
    pub fn new(op: Op, results: &[Value], args: &[Value], pos: Pos) -> Self {
        let values = match (results, args) {
            (&[result], &[first]) => SmallVec::from_buf_and_len([result, first, first, first], 2),
            (&[result], &[first, second]) => SmallVec::from_buf_and_len([result, first, second, second], 3),
            (&[result], &[first, second, third]) => SmallVec::from_buf([result, first, second, third]),
            _ => results.iter().chain(args).copied().collect(),
        };
        Self { op, pos, result_count: results.len() as u16, guarded: false, values }
    }

    /// With the first `count` of `args`. Unlike [`new`](Self::new), it does not branch on their number.
    #[inline]
    pub(crate) fn pure(
        op: Op,
        result: Value,
        [first, second, third]: [Value; 3],
        count: usize,
        pos: Pos,
    ) -> Self {
        let values = SmallVec::from_buf_and_len([result, first, second, third], 1 + count);
        Self { op, pos, result_count: 1, guarded: false, values }
    }

    /// Runs the instruction only where `predicate` holds; elsewhere its results are `fallbacks`.
    /// Replaces any earlier guard.
    pub fn set_guard(&mut self, predicate: Value, fallbacks: &[Value]) {
        debug_assert_eq!(fallbacks.len(), usize::from(self.result_count));
        self.clear_guard();
        self.values.push(predicate);
        self.values.extend_from_slice(fallbacks);
        self.guarded = true;
    }

    pub fn clear_guard(&mut self) {
        self.values.truncate(self.args_end());
        self.guarded = false;
    }

    #[inline]
    fn args_end(&self) -> usize {
        self.values.len() - if self.guarded { 1 + usize::from(self.result_count) } else { 0 }
    }

    #[inline]
    pub fn results(&self) -> &[Value] {
        &self.values[..self.result_count.into()]
    }

    #[inline]
    pub fn args(&self) -> &[Value] {
        &self.values[self.result_count.into()..self.args_end()]
    }

    /// The arguments, to be named by a pattern. Any other number of them is an internal error.
    #[inline]
    #[track_caller]
    pub fn operands<const N: usize>(&self) -> [Value; N] {
        self.args().try_into().expect("an instruction has the arguments that its operation defines")
    }

    #[inline]
    pub fn args_mut(&mut self) -> &mut [Value] {
        let end = self.args_end();
        &mut self.values[self.result_count.into()..end]
    }

    #[inline]
    pub fn guard(&self) -> Option<Value> {
        self.guarded.then(|| self.values[self.args_end()])
    }

    /// The access, if this is a load from global memory.
    #[inline]
    pub fn global_load(&self) -> Option<Access> {
        if let Op::Load(access) = self.op { (access.space == Space::Global).then_some(access) } else { None }
    }

    /// Whether threads of the block or of the warp wait for each other here.
    pub fn is_barrier(&self) -> bool {
        matches!(self.op, Op::Barrier { .. } | Op::WarpSync)
    }

    /// Empty without a guard.
    pub fn fallbacks(&self) -> &[Value] {
        if self.guarded { &self.values[self.args_end() + 1..] } else { &[] }
    }
}

impl Instruction for Inst {
    type Value = Value;

    #[inline]
    fn defs(&self) -> &[Value] {
        self.results()
    }

    #[inline]
    fn defs_mut(&mut self) -> &mut [Value] {
        &mut self.values[..self.result_count.into()]
    }

    #[inline]
    fn uses(&self) -> &[Value] {
        &self.values[self.result_count.into()..]
    }

    #[inline]
    fn uses_mut(&mut self) -> &mut [Value] {
        &mut self.values[self.result_count.into()..]
    }

    #[inline]
    fn effects(&self) -> Effects {
        self.op.effects()
    }

    /// The types of the results are not compared; they matter where the operands do not imply them.
    #[inline]
    fn is_call(&self) -> bool {
        matches!(self.op, Op::Call(_))
    }

    fn same_computation(&self, other: &Self) -> bool {
        self.op == other.op
            && (self.result_count, self.guarded) == (other.result_count, other.guarded)
            && self.uses() == other.uses()
    }

    fn hash_computation(&self, state: &mut impl Hasher) {
        (self.op, self.uses()).hash(state);
    }
}
