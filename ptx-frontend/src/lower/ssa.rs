//! SSA construction: pruned, without recursion, for any control flow.
//!
//! While a body is lowered, each register remembers its value in the current block, and a read that finds none
//! gets a placeholder. [`Registers::connect`] then replaces the placeholders. Block parameters are candidates at
//! the iterated dominance frontier of a register's writes (Cytron et al.), and are made only when a read reaches
//! them, which prunes them without a liveness analysis.

use ir::ssa::{Cfg, Dominators, Frontiers, SsaValue};
use ir::{Block, Function, Inst, Op, Type, Value, Values};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug)]
pub(super) struct Register(pub u32);

impl Register {
    /// The registers of one variable are consecutive.
    pub fn plus(self, count: u32) -> Register {
        Register(self.0 + count)
    }
}

const NONE: u32 = u32::MAX;

struct State {
    ty: Type,
    current: Option<(Block, Value)>,
    /// The heads of this register's lists in `Registers::events`.
    last_write: u32,
    last_read: u32,
}

/// The last write in a block, or a read that no write precedes in its block.
#[derive(Clone, Copy)]
struct Event {
    block: Block,
    value: Value,
    previous: u32,
}

#[derive(Default)]
pub(super) struct Registers {
    states: Vec<State>,
    events: Vec<Event>,
}

impl Registers {
    pub fn add(&mut self, ty: Type, count: u32) -> Register {
        let first = Register(self.states.len() as u32);
        self.states.extend((0..count).map(|_| State {
            ty,
            current: None,
            last_write: NONE,
            last_read: NONE,
        }));
        first
    }

    pub fn ty(&self, register: Register) -> Type {
        self.states[register.0 as usize].ty
    }

    #[inline]
    pub fn read(&mut self, register: Register, block: Block, values: &mut Values) -> Value {
        let state = &mut self.states[register.0 as usize];
        match state.current {
            Some((known_in, value)) if known_in == block => value,
            _ => {
                let value = values.fresh(state.ty);
                self.events.push(Event { block, value, previous: state.last_read });
                (state.last_read, state.current) = (self.events.len() as u32 - 1, Some((block, value)));
                value
            }
        }
    }

    #[inline]
    pub fn write(&mut self, register: Register, block: Block, value: Value) {
        let state = &mut self.states[register.0 as usize];
        state.current = Some((block, value));
        match self.events.get_mut(state.last_write as usize) {
            Some(event) if event.block == block => event.value = value,
            _ => {
                self.events.push(Event { block, value, previous: state.last_write });
                state.last_write = self.events.len() as u32 - 1;
            }
        }
    }

    fn reachable_events(&self, head: u32, cfg: &Cfg) -> impl Iterator<Item = &Event> {
        let first = self.events.get(head as usize);
        std::iter::successors(first, |event| self.events.get(event.previous as usize))
            .filter(|event| cfg.is_reachable(event.block))
    }

    /// Leaves the reachable blocks in SSA form. The others are left as they were.
    pub fn connect(&self, function: &mut Function, cfg: &Cfg, dominators: &Dominators) {
        let mut replacements: Vec<Value> = (0..function.values.count()).map(Value::from_index).collect();
        let mut placer = Placer::new(function, cfg, dominators);
        let mut writes = Vec::new();
        for state in self.states.iter().filter(|state| state.last_read != NONE) {
            writes.clear();
            writes.extend(self.reachable_events(state.last_write, cfg).copied());
            let mut is_prepared = false;
            for read in self.reachable_events(state.last_read, cfg) {
                let value = match writes[..] {
                    [only] if only.block != read.block && dominators.dominates(only.block, read.block) => {
                        only.value
                    }
                    _ => {
                        if !std::mem::replace(&mut is_prepared, true) {
                            placer.prepare(state.ty, &writes);
                        }
                        placer.value_at_entry(read.block)
                    }
                };
                replacements[read.value.index().unwrap_or_default()] = value;
            }
            placer.add_parameters();
        }
        let undefined =
            placer.undefined.map(|value| Some(Inst::new(Op::Undefined, &[value?], &[], function.pos)));
        function.body[Block::ENTRY].insts.splice(0..0, undefined.into_iter().flatten());
        replace_uses(function, cfg, &mut replacements);
    }
}

fn replace_uses(function: &mut Function, cfg: &Cfg, replacements: &mut [Value]) {
    use ir::ssa::Instruction;
    // A placeholder can stand for another, when one register was copied to the next.
    let mut chain = Vec::new();
    for start in 0..replacements.len() {
        let mut value = Value::from_index(start);
        while let Some(index) =
            value.index().filter(|&index| replacements.get(index).is_some_and(|&next| next != value))
        {
            chain.push(index);
            value = replacements[index];
        }
        chain.drain(..).for_each(|index| replacements[index] = value);
    }
    let replace = |value: &mut Value| {
        *value = *value.index().and_then(|index| replacements.get(index)).unwrap_or(value)
    };
    for &block in cfg.order() {
        let data = &mut function.body[block];
        data.insts.iter_mut().flat_map(|inst| inst.uses_mut()).for_each(replace);
        data.terminator.uses_mut().for_each(replace);
    }
}

/// A block that writes the current register, or where different values of it meet.
struct Site {
    block: Block,
    written: Option<Value>,
    is_join: bool,
    parameter: Option<Value>,
}

/// Finds the value of one register at a time at any block.
struct Placer<'a> {
    function: &'a mut Function,
    dominators: &'a Dominators,
    /// By block: its place in the preorder of the dominator tree, its frontier, and the edges that enter it.
    places: Vec<u32>,
    frontiers: Frontiers,
    incoming: Vec<SmallVec<[(Block, u32); 2]>>,
    /// By block: its index in `sites`, which counts only if that site names the block.
    site_indices: Vec<u32>,
    undefined: [Option<Value>; 3],
    ty: Type,
    sites: Vec<Site>,
    /// From each of these places in the preorder on, the nearest dominating site.
    nearest: Vec<(u32, u32)>,
    /// Sites whose parameter has no arguments yet.
    unfinished: Vec<usize>,
}

fn at(block: Block) -> usize {
    block.as_u32() as usize
}

impl<'a> Placer<'a> {
    fn new(function: &'a mut Function, cfg: &Cfg, dominators: &'a Dominators) -> Self {
        let count = cfg.block_count();
        let (mut places, mut incoming) = (vec![0; count], vec![SmallVec::new(); count]);
        for (place, &block) in dominators.preorder().iter().enumerate() {
            places[at(block)] = place as u32;
            for (index, edge) in function.body[block].terminator.edges().iter().enumerate() {
                incoming[at(edge.target)].push((block, index as u32));
            }
        }
        Placer {
            function,
            dominators,
            places,
            frontiers: Frontiers::new(cfg, dominators),
            incoming,
            site_indices: vec![NONE; count],
            undefined: [None; 3],
            ty: Type::B32,
            sites: Vec::new(),
            nearest: Vec::new(),
            unfinished: Vec::new(),
        }
    }

    fn site_of(&self, block: Block) -> Option<usize> {
        let index = self.site_indices[at(block)] as usize;
        self.sites.get(index).is_some_and(|site| site.block == block).then_some(index)
    }

    fn add_site(&mut self, block: Block, written: Option<Value>) -> usize {
        self.site_indices[at(block)] = self.sites.len() as u32;
        self.sites.push(Site { block, written, is_join: false, parameter: None });
        self.sites.len() - 1
    }

    fn prepare(&mut self, ty: Type, writes: &[Event]) {
        self.ty = ty;
        self.sites.clear();
        for write in writes {
            self.add_site(write.block, Some(write.value));
        }
        let mut visited = 0;
        while let Some(&Site { block, .. }) = self.sites.get(visited) {
            for member in 0..self.frontiers.of(block).len() {
                let join = self.frontiers.of(block)[member];
                let index = self.site_of(join).unwrap_or_else(|| self.add_site(join, None));
                self.sites[index].is_join = true;
            }
            visited += 1;
        }
        self.sites.sort_unstable_by_key(|site| self.places[at(site.block)]);
        self.nearest.clear();
        self.nearest.push((0, NONE));
        // The sites whose subtrees are still open, with the end of each.
        let mut open: SmallVec<[(u32, u32); 16]> = SmallVec::new();
        for index in 0..=self.sites.len() {
            let block = self.sites.get(index).map(|site| site.block);
            let start = block.map_or(NONE, |block| self.places[at(block)]);
            while let Some(&(end, _)) = open.last().filter(|(end, _)| *end <= start) {
                open.pop();
                self.nearest.push((end, open.last().map_or(NONE, |outer| outer.1)));
            }
            if let Some(block) = block {
                self.site_indices[at(block)] = index as u32;
                open.push((start + self.dominators.subtree(block).len() as u32, index as u32));
                self.nearest.push((start, index as u32));
            }
        }
    }

    fn value_at_entry(&mut self, block: Block) -> Value {
        match (self.site_of(block), self.dominators.parent(block)) {
            (Some(index), _) if self.sites[index].is_join => self.parameter(index),
            (_, Some(parent)) => self.value_at_exit(parent),
            (_, None) => self.undefined(),
        }
    }

    fn value_at_exit(&mut self, block: Block) -> Value {
        let after = self.nearest.partition_point(|&(from, _)| from <= self.places[at(block)]);
        let index = self.nearest[after - 1].1 as usize;
        match self.sites.get(index) {
            Some(&Site { written: Some(value), .. }) => value,
            Some(_) => self.parameter(index),
            None => self.undefined(),
        }
    }

    fn undefined(&mut self) -> Value {
        *self.undefined[self.ty as usize].get_or_insert_with(|| self.function.values.fresh(self.ty))
    }

    fn parameter(&mut self, index: usize) -> Value {
        *self.sites[index].parameter.get_or_insert_with(|| {
            self.unfinished.push(index);
            self.function.values.fresh(self.ty)
        })
    }

    fn add_parameters(&mut self) {
        while let Some(index) = self.unfinished.pop() {
            let Site { block, parameter, .. } = self.sites[index];
            self.function.body[block].params.extend(parameter);
            for entering in 0..self.incoming[at(block)].len() {
                let (from, edge) = self.incoming[at(block)][entering];
                let value = self.value_at_exit(from);
                self.function.body[from].terminator.edges_mut()[edge as usize].args.push(value);
            }
        }
    }
}
