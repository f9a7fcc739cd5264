//! Block parameters: the edges that feed them, and removing those that say nothing.

use cranelift_entity::EntityRef;

use super::{Block, Body, Cfg, Edge, Instruction, Substitution};

/// For each block, the edges that reach it from reachable blocks, as the source and the edge's index there.
#[derive(Clone, Debug)]
pub struct Incoming {
    starts: Vec<u32>,
    edges: Vec<(Block, u32)>,
}

impl Incoming {
    pub fn new(cfg: &Cfg) -> Self {
        // Each start is first written one place late, where it serves as the cursor of its block.
        let mut starts = vec![0u32; cfg.block_count() + 1];
        let mut total = 0;
        for index in 0..cfg.block_count() {
            starts[index + 1] = total;
            total += cfg.predecessors(Block::new(index)).len() as u32;
        }
        let mut edges = vec![(Block::ENTRY, 0); total as usize];
        for &from in cfg.order() {
            for (edge_index, target) in cfg.successors(from).iter().enumerate() {
                let cursor = &mut starts[target.index() + 1];
                edges[*cursor as usize] = (from, edge_index as u32);
                *cursor += 1;
            }
        }
        Self { starts, edges }
    }

    /// In the order of [`Cfg::predecessors`].
    #[inline]
    pub fn of(&self, block: Block) -> &[(Block, u32)] {
        &self.edges[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }

    pub fn edges<'a, I: Instruction>(
        &'a self,
        body: &'a Body<I>,
        block: Block,
    ) -> impl Iterator<Item = &'a Edge<I::Value>> + Clone {
        self.of(block).iter().map(|&(from, index)| &body[from].terminator.edges()[index as usize])
    }
}

/// Drops the parameters that `keep` rejects, with their arguments. Those of the entry block all stay.
pub fn retain_params<I: Instruction>(body: &mut Body<I>, keep: impl Fn(I::Value) -> bool) {
    let loses: Vec<bool> = body
        .blocks
        .iter()
        .map(|(block, data)| block != Block::ENTRY && !data.params.iter().all(|&param| keep(param)))
        .collect();
    if !loses.contains(&true) {
        return;
    }
    for from in body.blocks.keys() {
        for edge_index in 0..body[from].terminator.edges().len() {
            let edge = &mut body[from].terminator.edges_mut()[edge_index];
            if loses[edge.target.index()] {
                let (target, mut args) = (edge.target, std::mem::take(&mut edge.args));
                let mut params = body[target].params.iter();
                args.retain(|_| params.next().is_some_and(|&param| keep(param)));
                body[from].terminator.edges_mut()[edge_index].args = args;
            }
        }
    }
    for (_, data) in body.blocks.iter_mut().filter(|(block, _)| loses[block.index()]) {
        data.params.retain(|&param| keep(param));
    }
}

/// Replaces each parameter that only ever receives one value, or itself, by that value, where
/// `allow(parameter, value)` agrees. Returns whether anything changed.
pub fn remove_redundant_params<I: Instruction>(
    body: &mut Body<I>,
    value_count: usize,
    mut allow: impl FnMut(I::Value, I::Value) -> bool,
) -> bool {
    /// A round resolves one level of a loop nest; the bound keeps contrived nests linear.
    const MAX_ROUNDS: usize = 16;
    if body.blocks.values().skip(1).all(|data| data.params.is_empty()) {
        return false;
    }
    let cfg = Cfg::new(body);
    let incoming = Incoming::new(&cfg);
    let mut substitution = Substitution::new(value_count);
    for _ in 0..MAX_ROUNDS {
        let mut changed = false;
        for &block in &cfg.order()[1..] {
            for (position, &param) in body[block].params.iter().enumerate() {
                if substitution.resolve(param) != param {
                    continue;
                }
                let mut args = incoming
                    .edges(body, block)
                    .map(|edge| substitution.resolve(edge.args[position]))
                    .filter(|&arg| arg != param);
                if let Some(only) = args.next()
                    && args.all(|arg| arg == only)
                    && allow(param, only)
                {
                    substitution.replace(param, only);
                    changed = true;
                }
            }
        }
        if !changed {
            break;
        }
    }
    if !substitution.is_empty() {
        retain_params(body, |param| substitution.resolve(param) == param);
        substitution.apply(body);
    }
    !substitution.is_empty()
}
