//! Replaces single IR instructions by code that may span several blocks.

use std::ops::Range;

use ir::ssa::{BlockData, Edge, Terminator};
use ir::{Block, Function, Inst, Op, Pos, Type, Value};

pub(crate) struct Builder<'a> {
    pub function: &'a mut Function,
    /// Where instructions are appended.
    pub block: Block,
    pos: Pos,
}

/// Calls `expand` for each instruction that `wanted(function, its block, it)` picks, with its guard turned
/// into a branch. `expand` returns the values of the results. Returns whether anything was picked.
pub(crate) fn rewrite(
    function: &mut Function,
    mut wanted: impl FnMut(&Function, Block, &Inst) -> bool,
    mut expand: impl FnMut(&mut Builder<'_>, &Inst) -> Vec<Value>,
) -> bool {
    let mut changed = false;
    for block in function.body.blocks.keys() {
        let insts = function.body[block].insts.iter().enumerate();
        let picked: Vec<_> = insts
            .filter(|(_, inst)| wanted(function, block, inst))
            .map(|(index, _)| index..index + 1)
            .collect();
        if !picked.is_empty() {
            changed = true;
            Builder::rebuild(function, block, picked, |builder, run| {
                run.into_iter().for_each(|inst| builder.replace(inst, &mut expand))
            });
        }
    }
    changed
}

impl<'a> Builder<'a> {
    pub fn at_end_of(function: &'a mut Function, block: Block) -> Self {
        Self { pos: function.body[block].end_pos, function, block }
    }

    /// Emits the block's instructions again, with `replace` emitting something else for each of `runs`.
    pub fn rebuild(
        function: &'a mut Function,
        block: Block,
        runs: Vec<Range<usize>>,
        mut replace: impl FnMut(&mut Self, Vec<Inst>),
    ) {
        let data = &mut function.body[block];
        let (mut insts, end_pos) = (std::mem::take(&mut data.insts).into_iter(), data.end_pos);
        let terminator = std::mem::replace(&mut data.terminator, Terminator::Unreachable);
        let (mut builder, mut done) = (Self::at_end_of(function, block), 0);
        for run in runs {
            insts.by_ref().take(run.start - done).for_each(|inst| builder.push(inst));
            let taken: Vec<Inst> = insts.by_ref().take(run.len()).collect();
            (builder.pos, done) = (taken[0].pos, run.end);
            replace(&mut builder, taken);
        }
        insts.for_each(|inst| builder.push(inst));
        builder.pos = end_pos;
        builder.end(terminator);
    }

    fn replace(&mut self, mut inst: Inst, expand: &mut impl FnMut(&mut Self, &Inst) -> Vec<Value>) {
        let results = match inst.guard() {
            Some(guard) => {
                let fallbacks = inst.fallbacks().to_vec();
                inst.clear_guard();
                self.choose(guard, |builder| expand(builder, &inst), |_| fallbacks)
            }
            None => expand(self, &inst),
        };
        for (&result, value) in inst.results().iter().zip(results) {
            self.push(Inst::new(Op::Copy, &[result], &[value], self.pos));
        }
    }

    pub fn push(&mut self, inst: Inst) {
        self.function.body[self.block].insts.push(inst);
    }

    pub fn ty(&self, value: Value) -> Type {
        self.function.values.ty(value)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.values.constant(ty, bits)
    }

    pub fn word(&mut self, bits: u32) -> Value {
        self.constant(Type::B32, bits.into())
    }

    pub fn op(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.op_with_results(op, &[ty], args)[0]
    }

    pub fn op_with_results(&mut self, op: Op, types: &[Type], args: &[Value]) -> Vec<Value> {
        let results: Vec<Value> = types.iter().map(|&ty| self.function.values.fresh(ty)).collect();
        self.push(Inst::new(op, &results, args, self.pos));
        results
    }

    /// An operation whose result has the type of its first argument, and whose second is a constant.
    pub fn with_constant(&mut self, op: Op, value: Value, bits: u64) -> Value {
        let ty = self.ty(value);
        let constant = self.constant(if matches!(op, Op::Shl | Op::Shr(_)) { Type::B32 } else { ty }, bits);
        self.op(op, if matches!(op, Op::Compare(_)) { Type::Pred } else { ty }, &[value, constant])
    }

    fn new_block(&mut self, like: &[Value]) -> Block {
        let params = like.iter().map(|&value| self.function.values.fresh(self.ty(value))).collect();
        let cold = self.function.body[self.block].cold;
        self.function.body.blocks.push(BlockData {
            params,
            cold,
            ..BlockData::new(Terminator::Unreachable, self.pos)
        })
    }

    pub fn end(&mut self, terminator: Terminator<Value>) {
        let data = &mut self.function.body[self.block];
        (data.terminator, data.end_pos) = (terminator, self.pos);
    }

    fn enter(&mut self, block: Block) -> Vec<Value> {
        self.block = block;
        self.function.body[block].params.clone()
    }

    /// `if predicate { if_true } else { if_false }`, each arm giving values of the same types.
    pub fn choose(
        &mut self,
        predicate: Value,
        if_true: impl FnOnce(&mut Self) -> Vec<Value>,
        if_false: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let arms = [self.new_block(&[]), self.new_block(&[])];
        self.end(Terminator::Branch(predicate, arms.map(Edge::to)));
        self.block = arms[0];
        let args = if_true(self);
        let join = self.new_block(&args);
        self.function.body[join].cold = self.function.body[arms[1]].cold;
        self.end(Terminator::Jump(Edge { target: join, args }));
        self.block = arms[1];
        let args = if_false(self);
        self.end(Terminator::Jump(Edge { target: join, args }));
        self.enter(join)
    }

    /// Runs `body` on the carried values until it says that it is done, and returns the last of them.
    pub fn repeat(
        &mut self,
        initial: Vec<Value>,
        body: impl FnOnce(&mut Self, &[Value]) -> (Value, Vec<Value>),
    ) -> Vec<Value> {
        let (header, exit) = (self.new_block(&initial), self.new_block(&[]));
        self.end(Terminator::Jump(Edge { target: header, args: initial }));
        let carried = self.enter(header);
        let (done, args) = body(self, &carried);
        self.end(Terminator::Branch(done, [Edge::to(exit), Edge { target: header, args: args.clone() }]));
        self.block = exit;
        args
    }
}
