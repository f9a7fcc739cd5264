//! Builds SSA form for variables that are assigned in several blocks. Parameters can be needed only in the
//! iterated dominance frontier of the assignments (Cytron et al.), and are made only where a read reaches them.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use crate::ssa::{Cfg, Dominators, Frontiers, Incoming};
use crate::{Block, Function, Inst, Op, Type, Value};

/// With up to this many sites, testing each is faster than climbing the dominator tree.
const FEW_SITES: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct VarId(u32);
entity_impl!(VarId, "var");

struct Var {
    ty: Type,
    /// The blocks that assign it; from its first read on, also those where assignments meet.
    sites: Vec<Block>,
    is_read: bool,
    undefined: Option<Value>,
}

#[derive(Clone, Copy, Default)]
struct Site {
    is_meeting: bool,
    param: Option<Value>,
    assigned: Option<Value>,
}

/// All assignments come before the first read, and no edge changes in between.
pub(super) struct Reconstruction {
    incoming: Incoming,
    dominators: Dominators,
    frontiers: Frontiers,
    vars: PrimaryMap<VarId, Var>,
    sites: FxHashMap<(Block, VarId), Site>,
    /// New parameters, in the order in which their arguments must be appended.
    params: Vec<(Block, VarId)>,
    undefined: Vec<Inst>,
}

impl Reconstruction {
    pub fn new(cfg: &Cfg) -> Self {
        let dominators = Dominators::new(cfg);
        let frontiers = Frontiers::new(cfg, &dominators);
        Self {
            incoming: Incoming::new(cfg),
            dominators,
            frontiers,
            vars: PrimaryMap::new(),
            sites: FxHashMap::default(),
            params: Vec::new(),
            undefined: Vec::new(),
        }
    }

    pub fn declare(&mut self, ty: Type) -> VarId {
        self.vars.push(Var { ty, sites: Vec::new(), is_read: false, undefined: None })
    }

    fn site(&mut self, block: Block, var: VarId) -> &mut Site {
        self.sites.entry((block, var)).or_insert_with(|| {
            self.vars[var].sites.push(block);
            Site::default()
        })
    }

    /// The variable holds `value` at the end of the block, unless it is assigned there again.
    pub fn assign(&mut self, block: Block, var: VarId, value: Value) {
        self.site(block, var).assigned = Some(value);
    }

    /// The latest assignment in the block.
    pub fn assigned(&self, block: Block, var: VarId) -> Option<Value> {
        self.sites.get(&(block, var))?.assigned
    }

    fn find_meetings(&mut self, var: VarId) {
        let mut visited = 0;
        while let Some(&block) = self.vars[var].sites.get(visited) {
            for place in 0..self.frontiers.of(block).len() {
                self.site(self.frontiers.of(block)[place], var).is_meeting = true;
            }
            visited += 1;
        }
    }

    /// The nearest site that strictly dominates the block.
    fn site_above(&self, block: Block, var: VarId) -> Option<Block> {
        let (sites, dominators) = (&self.vars[var].sites, &self.dominators);
        let parent = dominators.parent(block)?;
        if sites.len() <= FEW_SITES {
            let above = sites.iter().copied().filter(|&site| dominators.dominates(site, parent));
            return above.min_by_key(|&site| dominators.subtree(site).len());
        }
        std::iter::successors(Some(parent), |&block| dominators.parent(block))
            .find(|&block| self.sites.contains_key(&(block, var)))
    }

    pub fn read_at_start(&mut self, function: &mut Function, block: Block, var: VarId) -> Value {
        if !std::mem::replace(&mut self.vars[var].is_read, true) {
            self.find_meetings(var);
        }
        let ty = self.vars[var].ty;
        let meeting = match self.site_above(block, var) {
            _ if self.sites.get(&(block, var)).is_some_and(|site| site.is_meeting) => block,
            Some(above) if let Some(value) = self.assigned(above, var) => return value,
            Some(above) => above,
            None => {
                let emit = || function.values.emit(&mut self.undefined, Op::Undefined, ty, &[], function.pos);
                return *self.vars[var].undefined.get_or_insert_with(emit);
            }
        };
        *self.sites.entry((meeting, var)).or_default().param.get_or_insert_with(|| {
            let param = function.values.fresh(ty);
            function.body[meeting].params.push(param);
            self.params.push((meeting, var));
            param
        })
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
