//! Copies fast paths into a function, in place of the instructions that they implement.

use ir::ssa::{BlockData, Edge, Instruction, SsaValue, Terminator};
use ir::{Block, CallSite, Callee, Function, Inst, Op, Pos, Value, Values};

use super::FastPath;

/// Replaces every instruction for which `choose` names a fast path. One without branches stays in its block.
pub(super) fn replace<'a>(function: &mut Function, choose: impl Fn(&Inst, &Values) -> Option<&'a FastPath>) {
    for original in function.body.blocks.keys() {
        if function.body[original].insts.iter().all(|inst| choose(inst, &function.values).is_none()) {
            continue;
        }
        let mut block = original;
        for inst in std::mem::take(&mut function.body[original].insts) {
            let Some(path) = choose(&inst, &function.values) else {
                function.body[block].insts.push(inst);
                continue;
            };
            let mut copier = Copier::new(function, path, &inst);
            let (result, entry) = (inst.results()[0], &path.function.body[Block::ENTRY]);
            if let Terminator::Return(returned) = &entry.terminator {
                copier.copy_insts(&entry.insts, block);
                let returned = copier.value(returned[0]);
                function.body[block].insts.push(Inst::new(Op::Copy, &[result], &[returned], inst.pos));
            } else {
                block = copier.copy_blocks(block, result);
            }
        }
    }
}

struct Copier<'a> {
    function: &'a mut Function,
    path: &'a FastPath,
    pos: Pos,
    /// The copy of each of the fast path's values.
    copies: Vec<Option<Value>>,
}

impl<'a> Copier<'a> {
    fn new(function: &'a mut Function, path: &'a FastPath, replaced: &Inst) -> Self {
        let mut copies = vec![None; path.function.values.count()];
        let params = &path.function.body[Block::ENTRY].params;
        for (param, &arg) in params.iter().rev().zip(replaced.args().iter().rev()) {
            param.index().into_iter().for_each(|index| copies[index] = Some(arg));
        }
        Self { function, path, pos: replaced.pos, copies }
    }

    fn value(&mut self, original: Value) -> Value {
        let (theirs, ours) = (&self.path.function.values, &mut self.function.values);
        let ty = theirs.ty(original);
        match original.index() {
            Some(index) => *self.copies[index].get_or_insert_with(|| ours.fresh(ty)),
            None => ours.constant(ty, theirs.bits(original).unwrap_or(0)),
        }
    }

    fn copy_insts(&mut self, insts: &[Inst], into: Block) {
        for original in insts {
            let mut inst = original.clone();
            inst.pos = self.pos;
            inst.defs_mut().iter_mut().for_each(|value| *value = self.value(*value));
            inst.uses_mut().iter_mut().for_each(|value| *value = self.value(*value));
            let source = &self.path.function;
            match (&mut inst.op, self.path.slow_path) {
                (Op::Call(site), Some(slow_path)) => {
                    let original = source.calls[*site].clone();
                    *site =
                        self.function.calls.push(CallSite { callee: Callee::Direct(slow_path), ..original });
                }
                (Op::Intrinsic(id, _), _) => {
                    *id = self.function.intrinsics.push(source.intrinsics[*id].clone())
                }
                _ => {}
            }
            self.function.body[into].insts.push(inst);
        }
    }

    /// Continues `start` with the fast path's entry block. Returns the block that goes on from where
    /// `start` ended, with `result` as its parameter.
    fn copy_blocks(&mut self, start: Block, result: Value) -> Block {
        let (source, pos) = (&self.path.function.body, self.pos);
        let blocks = &mut self.function.body.blocks;
        let cold = blocks[start].cold;
        let mut new_block =
            |cold| blocks.push(BlockData { cold, ..BlockData::new(Terminator::Unreachable, pos) });
        let later = source.blocks.values().skip(1).map(|data| new_block(cold || data.cold));
        let copies: Vec<Block> = std::iter::once(start).chain(later).collect();
        let rest = new_block(cold);
        blocks[rest].params.push(result);
        blocks[rest].terminator = std::mem::replace(&mut blocks[start].terminator, Terminator::Unreachable);
        blocks[rest].end_pos = std::mem::replace(&mut blocks[start].end_pos, pos);

        for (data, &copy) in source.blocks.values().zip(&copies) {
            if copy != start {
                self.function.body[copy].params =
                    data.params.iter().map(|&param| self.value(param)).collect();
            }
            self.copy_insts(&data.insts, copy);
            let mut terminator = data.terminator.clone();
            terminator.uses_mut().for_each(|value| *value = self.value(*value));
            for edge in terminator.edges_mut() {
                edge.target = copies[edge.target.as_u32() as usize];
            }
            self.function.body[copy].terminator = match terminator {
                Terminator::Return(args) => Terminator::Jump(Edge { target: rest, args }),
                other => other,
            };
        }
        rest
    }
}
