//! Copies regions of a function, and then repairs SSA form for the values that are used outside them.

use cranelift_entity::{EntityRef, SecondaryMap};

use crate::passes::reconstruct::{Reconstruction, VarId};
use crate::ssa::{BlockData, Cfg, Instruction, SsaValue};
use crate::{Block, Function, Inst, Value};

pub(super) struct Copier {
    /// The region of each block, copies included.
    owners: SecondaryMap<Block, Option<u32>>,
    /// The region that defines each original value.
    homes: Vec<Option<u32>>,
    /// For each original value that is used outside its region, its variable.
    escaping: Vec<Option<VarId>>,
    escaped: Vec<Value>,
    assignments: Vec<(Block, VarId, Value)>,
    /// The values and blocks of the latest copy. They are read only for the region that it was made of.
    renamed: Vec<Value>,
    relabelled: SecondaryMap<Block, Option<Block>>,
}

fn definitions(data: &BlockData<Inst>) -> impl Iterator<Item = Value> {
    data.params.iter().chain(data.insts.iter().flat_map(Inst::results)).copied()
}

impl Copier {
    /// The regions must not overlap.
    pub fn new<'a>(function: &Function, regions: impl Iterator<Item = &'a [Block]>) -> Self {
        let count = function.values.count();
        let mut copier = Self {
            owners: SecondaryMap::new(),
            homes: vec![None; count],
            escaping: vec![None; count],
            escaped: Vec::new(),
            assignments: Vec::new(),
            renamed: (0..count).map(Value::from_index).collect(),
            relabelled: SecondaryMap::new(),
        };
        let mut def_blocks = vec![Block::ENTRY; count];
        for (blocks, region) in regions.zip(0..) {
            for &block in blocks {
                copier.owners[block] = Some(region);
                for index in definitions(&function.body[block]).filter_map(Value::index) {
                    (copier.homes[index], def_blocks[index]) = (Some(region), block);
                }
            }
        }
        for (block, data) in function.body.blocks.iter() {
            for &value in data.insts.iter().flat_map(Inst::uses).chain(data.terminator.uses()) {
                if let Some(index) =
                    copier.foreign(value, block).filter(|&index| copier.escaping[index].is_none())
                {
                    let var = VarId::new(copier.escaped.len());
                    copier.escaping[index] = Some(var);
                    copier.escaped.push(value);
                    copier.assignments.push((def_blocks[index], var, value));
                }
            }
        }
        copier
    }

    /// The index of an original value of a region that `block` is not part of.
    fn foreign(&self, value: Value, block: Block) -> Option<usize> {
        let index = value.index()?;
        (Some((*self.homes.get(index)?)?) != self.owners[block]).then_some(index)
    }

    /// Copies a region whose first block is its only entry, and returns the copy of that block. Edges back to
    /// the first block, like those that leave the region, keep their targets.
    pub fn copy(&mut self, function: &mut Function, blocks: &[Block]) -> Block {
        let first = function.body.blocks.next_key();
        for (offset, &block) in blocks.iter().enumerate() {
            let copy = Block::new(first.index() + offset);
            (self.relabelled[block], self.owners[copy]) = (Some(copy), self.owners[block]);
            for value in definitions(&function.body[block]) {
                let (Some(index), fresh) = (value.index(), function.values.fresh(function.values.ty(value)))
                else {
                    continue;
                };
                self.renamed[index] = fresh;
                self.assignments.extend(self.escaping[index].map(|var| (copy, var, fresh)));
            }
        }
        for &block in blocks {
            let mut data = function.body[block].clone();
            let rename = |value: &mut Value| *value = self.latest(*value, block);
            data.params.iter_mut().chain(data.terminator.uses_mut()).for_each(rename);
            for inst in &mut data.insts {
                inst.defs_mut().iter_mut().for_each(rename);
                inst.uses_mut().iter_mut().for_each(rename);
            }
            for edge in data.terminator.edges_mut() {
                if edge.target != blocks[0] && self.owners[edge.target] == self.owners[block] {
                    edge.target = self.relabelled[edge.target].unwrap_or(edge.target);
                }
            }
            function.body.blocks.push(data);
        }
        first
    }

    /// What stands for `value` in the latest copy of the region of `block`.
    pub fn latest(&self, value: Value, block: Block) -> Value {
        let is_own = |&index: &usize| self.homes.get(index) == Some(&self.owners[block]);
        value.index().filter(is_own).map_or(value, |index| self.renamed[index])
    }

    /// The latest copy of a block.
    pub fn latest_block(&self, block: Block) -> Block {
        self.relabelled[block].unwrap_or(block)
    }

    /// Every block must be reachable.
    pub fn finish(self, function: &mut Function) {
        if self.escaped.is_empty() {
            return;
        }
        let mut reconstruction = Reconstruction::new(&Cfg::new(&function.body));
        self.escaped.iter().for_each(|&value| _ = reconstruction.declare(function.values.ty(value)));
        self.assignments.iter().for_each(|&(block, var, value)| reconstruction.assign(block, var, value));
        for block in function.body.blocks.keys() {
            let mut insts = std::mem::take(&mut function.body[block].insts);
            let mut terminator = function.body[block].terminator.clone();
            for value in insts.iter_mut().flat_map(Inst::uses_mut).chain(terminator.uses_mut()) {
                if let Some(var) = self.foreign(*value, block).and_then(|index| self.escaping[index]) {
                    *value = reconstruction.read_at_start(function, block, var);
                }
            }
            (function.body[block].insts, function.body[block].terminator) = (insts, terminator);
        }
        reconstruction.finish(function);
    }
}
