//! Builds SSA form for variables that are assigned in several blocks, by looking backwards from each read
//! (Braun et al., "Simple and Efficient Construction of Static Single Assignment Form"), with a work list in
//! place of recursion. Redundant parameters are left for a later pass to remove.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use crate::ssa::{Cfg, Dominators, Incoming};
use crate::{Block, Function, Inst, Op, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct VarId(u32);
entity_impl!(VarId, "var");

struct Var {
    ty: Type,
    /// The block of all its assignments, while there is only one such block.
    only_home: Option<Block>,
    is_assigned: bool,
    undefined: Option<Value>,
}

/// All assignments come before the first read, and no edge changes in between.
pub(super) struct Reconstruction {
    incoming: Incoming,
    dominators: Dominators,
    vars: PrimaryMap<VarId, Var>,
    at_end: FxHashMap<(Block, VarId), Value>,
    at_start: FxHashMap<(Block, VarId), Value>,
    /// New parameters, in the order in which their arguments must be appended.
    params: Vec<(Block, VarId)>,
    undefined: Vec<Inst>,
}

impl Reconstruction {
    pub fn new(cfg: &Cfg) -> Self {
        Self {
            incoming: Incoming::new(cfg),
            dominators: Dominators::new(cfg),
            vars: PrimaryMap::new(),
            at_end: FxHashMap::default(),
            at_start: FxHashMap::default(),
            params: Vec::new(),
            undefined: Vec::new(),
        }
    }

    pub fn declare(&mut self, ty: Type) -> VarId {
        self.vars.push(Var { ty, only_home: None, is_assigned: false, undefined: None })
    }

    /// The variable holds `value` at the end of the block, unless it is assigned there again.
    pub fn assign(&mut self, block: Block, var: VarId, value: Value) {
        let data = &mut self.vars[var];
        data.only_home = (!data.is_assigned || data.only_home == Some(block)).then_some(block);
        data.is_assigned = true;
        self.at_end.insert((block, var), value);
    }

    /// The latest assignment in the block.
    pub fn assigned(&self, block: Block, var: VarId) -> Option<Value> {
        self.at_end.get(&(block, var)).copied()
    }

    pub fn read_at_start(&mut self, function: &mut Function, start: Block, var: VarId) -> Value {
        if let Some(home) = self.vars[var].only_home
            && home != start
            && self.dominators.dominates(home, start)
        {
            return self.at_end[&(home, var)];
        }
        let mut block = start;
        let value = loop {
            if let Some(&known) = self.at_start.get(&(block, var)) {
                break known;
            }
            let Var { ty, is_assigned, undefined, .. } = &mut self.vars[var];
            match *self.incoming.of(block) {
                [(from, _)] if *is_assigned => match self.assigned(from, var) {
                    Some(value) => break value,
                    None => block = from,
                },
                [_, _, ..] if *is_assigned => {
                    let param = function.values.fresh(*ty);
                    function.body[block].params.push(param);
                    self.params.push((block, var));
                    self.at_start.insert((block, var), param);
                    break param;
                }
                _ => {
                    let mut emit =
                        || function.values.emit(&mut self.undefined, Op::Undefined, *ty, &[], function.pos);
                    break *undefined.get_or_insert_with(&mut emit);
                }
            }
        };
        self.at_start.insert((start, var), value);
        value
    }

    /// Gives the new parameters their arguments. Unreachable blocks must have no edges.
    pub fn finish(mut self, function: &mut Function) {
        let mut fed = 0;
        while let Some(&(block, var)) = self.params.get(fed) {
            for place in 0..self.incoming.of(block).len() {
                let (from, index) = self.incoming.of(block)[place];
                let arg = self.assigned(from, var).unwrap_or_else(|| self.read_at_start(function, from, var));
                function.body[from].terminator.edges_mut()[index as usize].args.push(arg);
            }
            fed += 1;
        }
        function.body[Block::ENTRY].insts.splice(..0, self.undefined);
    }
}
