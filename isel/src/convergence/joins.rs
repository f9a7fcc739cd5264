//! Where the paths out of each block meet again.
//!
//! A join is a postdominator in a graph without cycles, in which a loop's exits all leave from its latch.
//! So a branch in a loop joins within the iteration even if one arm can break out, and a latch's join is
//! where the lanes that leave the loop meet. Paths that end without meeting the others are left out too.

use cranelift_entity::EntityRef;
use ir::ssa::{LoopId, Terminator};
use ir::{Block, Function};
use smallvec::SmallVec;

use super::Graph;

pub(super) struct Joins {
    join: Vec<Option<Block>>,
    /// The block exits at once or is sure to trap, so its lanes are as good as gone.
    gone: Vec<bool>,
    /// More than one path leads on from the block to its join.
    forks: Vec<bool>,
}

impl Joins {
    pub fn new(function: &Function, graph: &Graph) -> Self {
        let gone = gone_blocks(function, graph);
        let mut successors = acyclic_successors(graph, &gone);
        drop_dead_ends(graph, &gone, &mut successors);
        let mut join: Vec<Option<Block>> = vec![None; gone.len()];
        for &block in graph.loops.order().iter().rev() {
            let meet = |mut a: Option<Block>, mut b: Option<Block>| {
                while a? != b? {
                    let behind = if graph.loops.place(a?) < graph.loops.place(b?) { &mut a } else { &mut b };
                    *behind = join[(*behind)?.index()];
                }
                a
            };
            join[block.index()] =
                successors[block.index()].iter().map(|&next| Some(next)).reduce(meet).flatten();
        }
        Self { join, gone, forks: successors.iter().map(|next| next.len() > 1).collect() }
    }

    pub fn of_branch(&self, block: Block) -> Option<Block> {
        self.join[block.index()].filter(|_| self.forks[block.index()])
    }

    pub fn of_loop(&self, graph: &Graph, id: LoopId) -> Option<Block> {
        self.join[latch(graph, id).index()]
    }

    pub fn is_gone(&self, block: Block) -> bool {
        self.gone[block.index()]
    }
}

pub(super) fn latch(graph: &Graph, id: LoopId) -> Block {
    let header = graph.loops.loops[id].header;
    let mut predecessors = graph.cfg.predecessors(header).iter().copied();
    predecessors.rfind(|&from| graph.loops.contains(id, from)).unwrap_or(header)
}

/// The loops that an edge leaves, innermost first.
pub(super) fn loops_left(graph: &Graph, from: Block, to: Block) -> impl Iterator<Item = LoopId> {
    let enclosing = std::iter::successors(graph.loops.innermost(from), |&id| graph.loops.loops[id].parent);
    enclosing.take_while(move |&id| !graph.loops.contains(id, to))
}

fn gone_blocks(function: &Function, graph: &Graph) -> Vec<bool> {
    let mut exits = vec![false; graph.cfg.block_count()];
    let mut traps = exits.clone();
    for &block in graph.cfg.order().iter().rev() {
        let data = &function.body[block];
        let next = graph.cfg.successors(block);
        exits[block.index()] = data.insts.is_empty()
            && match &data.terminator {
                Terminator::Jump(edge) => exits[edge.target.index()],
                other => *other == Terminator::Exit,
            };
        traps[block.index()] = matches!(data.terminator, Terminator::Trap | Terminator::Unreachable)
            || (!next.is_empty() && next.iter().all(|next| traps[next.index()]));
    }
    exits.iter().zip(traps).map(|(&exits, traps)| exits || traps).collect()
}

fn acyclic_successors(graph: &Graph, gone: &[bool]) -> Vec<SmallVec<[Block; 2]>> {
    let mut successors = vec![SmallVec::<[Block; 2]>::new(); gone.len()];
    for &block in graph.loops.order() {
        for &next in graph.cfg.successors(block).iter().filter(|next| !gone[next.index()]) {
            let from = loops_left(graph, block, next).last().map_or(block, |id| latch(graph, id));
            if graph.loops.place(from) < graph.loops.place(next)
                && successors[from.index()].last() != Some(&next)
            {
                successors[from.index()].push(next);
            }
        }
    }
    successors
}

/// A dead end is a block from which no path leads to a block that it does not dominate. Where all
/// successors are dead ends, the largest stays.
fn drop_dead_ends(graph: &Graph, gone: &[bool], successors: &mut [SmallVec<[Block; 2]>]) {
    let dominators = &graph.dominators;
    let mut depths = vec![0u32; gone.len()];
    for &block in dominators.preorder() {
        depths[block.index()] = dominators.parent(block).map_or(0, |parent| depths[parent.index()] + 1);
    }
    let mut shallowest_reached = vec![u32::MAX; gone.len()];
    for &block in dominators.preorder().iter().rev() {
        let targets = graph.cfg.successors(block).iter().filter(|next| !gone[next.index()]);
        let shallowest =
            targets.map(|next| depths[next.index()]).fold(shallowest_reached[block.index()], u32::min);
        shallowest_reached[block.index()] = shallowest;
        if let Some(parent) = dominators.parent(block) {
            shallowest_reached[parent.index()] = shallowest_reached[parent.index()].min(shallowest);
        }
    }
    for next in successors.iter_mut().filter(|next| next.len() > 1) {
        let is_shared = |block: Block| graph.cfg.predecessors(block).len() > 1;
        let goes_on =
            |block: Block| shallowest_reached[block.index()] <= depths[block.index()] || is_shared(block);
        let largest = next.iter().copied().max_by_key(|&block| dominators.subtree(block).len());
        next.retain(|block| goes_on(*block));
        if next.is_empty() {
            next.extend(largest);
        }
    }
}
