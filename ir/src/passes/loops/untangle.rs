//! Makes a loop of each cycle that has several entries, so that lanes meet again in it and after it.
//!
//! The edges to those entries go to a new header instead, with a number that says where to go on.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::ssa::{BlockData, Cfg, Dominators, Edge, Loops, Terminator};
use crate::{Block, Function, Type, Value};

/// Each level costs a walk over its blocks. Deeper cycles stay as they are.
const MAX_DEPTH: u32 = 16;
/// Every edge carries as many arguments as the widest entry takes, so very many entries are left alone too.
const MAX_ENTRIES: usize = 32;

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(&function.body);
    if !cfg.has_cycle() {
        return false;
    }
    let dominators = Dominators::new(&cfg);
    if Loops::new(&cfg, &dominators).is_reducible() {
        return false;
    }
    let mut tangles = Vec::new();
    let mut regions = vec![(cfg.order().to_vec(), 0)];
    while let Some((region, depth)) = regions.pop() {
        for mut cycle in cycles(&cfg, &region) {
            cycle.sort_unstable();
            let is_outside = |from: &Block| cycle.binary_search(from).is_err();
            let (entries, inside): (Vec<_>, Vec<_>) =
                cycle.iter().partition(|&&block| cfg.predecessors(block).iter().any(is_outside));
            regions.extend((depth < MAX_DEPTH).then_some((inside, depth + 1)));
            tangles.extend((2..=MAX_ENTRIES).contains(&entries.len()).then_some(entries));
        }
    }
    tangles.iter().for_each(|entries| add_header(function, &cfg, entries));
    !tangles.is_empty()
}

/// The strongly connected parts of the region that have more than one block.
fn cycles(cfg: &Cfg, region: &[Block]) -> Vec<Vec<Block>> {
    let mut graph = DiGraph::<Block, ()>::new();
    let nodes: FxHashMap<Block, NodeIndex> =
        region.iter().map(|&block| (block, graph.add_node(block))).collect();
    for block in region {
        for &next in cfg.successors(*block).iter().filter_map(|next| nodes.get(next)) {
            graph.add_edge(nodes[block], next, ());
        }
    }
    let parts = kosaraju_scc(&graph).into_iter().filter(|part| part.len() > 1);
    parts.map(|part| part.into_iter().map(|node| graph[node]).collect()).collect()
}

/// No value loses its dominance: each entry could already be reached without passing through the cycle.
fn add_header(function: &mut Function, cfg: &Cfg, entries: &[Block]) {
    let Function { body, values, .. } = function;
    let choice_type = if entries.len() == 2 { Type::Pred } else { Type::B32 };
    let mut params: Vec<Value> = vec![values.fresh(choice_type)];
    let (header, mut onward) = (body.blocks.next_key(), Vec::new());
    // The entries share the header's parameters, as far as their types agree.
    let mut by_type: FxHashMap<Type, Vec<usize>> = FxHashMap::default();
    let mut places: Vec<Vec<usize>> = Vec::new();
    for &entry in entries {
        let mut taken: FxHashMap<Type, usize> = FxHashMap::default();
        let mut own = Vec::new();
        for &param in &body[entry].params {
            let ty = values.ty(param);
            let (known, next) = (by_type.entry(ty).or_default(), taken.entry(ty).or_default());
            if *next == known.len() {
                known.push(params.len());
                params.push(values.fresh(ty));
            }
            own.push(known[*next]);
            *next += 1;
        }
        onward.push(Edge { target: entry, args: own.iter().map(|&place| params[place]).collect() });
        places.push(own);
    }
    let zeros: Vec<Value> = params.iter().map(|&param| values.constant(values.ty(param), 0)).collect();
    for (number, (&entry, places)) in (0..).zip(entries.iter().zip(&places)) {
        let mut sources = cfg.predecessors(entry).to_vec();
        sources.dedup();
        // An entry's loop on itself stays an inner loop.
        for from in sources.into_iter().filter(|&from| from != entry) {
            for edge in body[from].terminator.edges_mut().iter_mut().filter(|edge| edge.target == entry) {
                let mut args = zeros.clone();
                args[0] = values.constant(choice_type, number);
                places.iter().zip(&edge.args).for_each(|(&place, &arg)| args[place] = arg);
                *edge = Edge { target: header, args };
            }
        }
    }
    let terminator = match <[_; 2]>::try_from(onward) {
        Ok([first, second]) => Terminator::Branch(params[0], [second, first]),
        Err(onward) => Terminator::Switch(params[0], onward),
    };
    let (pos, cold) = (body[entries[0]].end_pos, entries.iter().all(|&entry| body[entry].cold));
    body.blocks.push(BlockData { params, cold, no_unroll: true, ..BlockData::new(terminator, pos) });
}
