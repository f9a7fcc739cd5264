//! Gives every loop a preheader and one latch of its own, and a function one return, where lanes can be gathered.

use ir::ssa::{BlockData, Edge, Terminator};
use ir::{Block, Function, FunctionKind};

use super::Graph;

pub(crate) fn simplify_loops(function: &mut Function) -> Graph {
    merge_returns(function);
    if function.kind == FunctionKind::Device && !function.calls.is_empty() {
        separate_exits(function);
    }
    let graph = Graph::new(function);
    let block_count = function.body.blocks.len();
    for (id, data) in graph.loops.loops.iter() {
        let predecessors = graph.cfg.predecessors(data.header).iter();
        let (latches, entries): (Vec<Block>, Vec<Block>) =
            predecessors.partition(|&&from| graph.loops.contains(id, from));
        let is_preheader =
            |block| graph.cfg.successors(block).len() == 1 && graph.loops.innermost(block) == data.parent;
        if !matches!(entries[..], [only] if is_preheader(only)) {
            funnel(function, &entries, data.header);
        }
        if !matches!(latches[..], [only] if graph.loops.innermost(only) == Some(id)) {
            funnel(function, &latches, data.header);
        }
    }
    if function.body.blocks.len() == block_count { graph } else { Graph::new(function) }
}

/// A return restores the caller's barrier registers, so no lane should get there while others use them.
fn merge_returns(function: &mut Function) {
    let returns = |block: &Block| matches!(function.body[*block].terminator, Terminator::Return(_));
    let blocks: Vec<Block> = function.body.blocks.keys().filter(returns).collect();
    let [first, _, ..] = blocks[..] else { return };
    let (values, data) = (&mut function.values, &function.body[first]);
    let params: Vec<_> =
        data.terminator.operands().iter().map(|&result| values.fresh(values.ty(result))).collect();
    let last =
        BlockData { params: params.clone(), ..BlockData::new(Terminator::Return(params), data.end_pos) };
    let target = function.body.blocks.push(last);
    for block in blocks {
        let terminator = &mut function.body[block].terminator;
        *terminator = Terminator::Jump(Edge { target, args: terminator.operands().to_vec() });
    }
}

/// Gives the lanes that exit a last edge, on which they can leave the region around the whole function.
fn separate_exits(function: &mut Function) {
    for block in function.body.blocks.keys() {
        let data = &function.body[block];
        if data.terminator == Terminator::Exit && !data.insts.is_empty() {
            let exit = function.body.blocks.push(BlockData::new(Terminator::Exit, data.end_pos));
            function.body[block].terminator = Terminator::Jump(Edge::to(exit));
        }
    }
}

/// Leads the edges from `sources` to `target` through one new block.
fn funnel(function: &mut Function, sources: &[Block], target: Block) {
    if let [only] = *sources {
        let edges = function.body[only].terminator.edges();
        if let Some(index) = edges.iter().position(|edge| edge.target == target) {
            function.body.split_edge(only, index);
        }
        return;
    }
    let values = &mut function.values;
    let params: Vec<_> =
        function.body[target].params.iter().map(|&param| values.fresh(values.ty(param))).collect();
    let (jump, data) = (Terminator::Jump(Edge { target, args: params.clone() }), &function.body[target]);
    let middle = function.body.blocks.push(BlockData {
        params,
        cold: data.cold,
        ..BlockData::new(jump, data.end_pos)
    });
    for &source in sources {
        let edges = function.body[source].terminator.edges_mut().iter_mut();
        edges.filter(|edge| edge.target == target).for_each(|edge| edge.target = middle);
    }
}
