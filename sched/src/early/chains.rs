//! Interleaves long chains of accumulation, such as those of a matrix product without tensor cores.
//!
//! Tile compilers write all the loads, and then one sum after another. Each factor then lives from the first sum
//! to the last. If all sums take their first step, then their second and so on, it lives for one step.

use sass::latency::Class;

use crate::graph::{Graph, NodeId};
use crate::lazy::Walk;
use crate::pressure::{ValueId, Values};

/// Shorter chains are mostly the steps of one formula, which are best kept together.
const MIN_STEPS: u32 = 8;

/// Sorts the steps of the chains between any two effects by depth, and puts none of them off.
pub fn interleave(graph: &Graph, values: &Values) -> Option<Walk> {
    let is_step = find_steps(graph, values)?;
    let mut depths = Vec::new();
    graph.depths(&mut depths);
    let mut walk: Vec<NodeId> = (0..is_step.len() as NodeId).collect();
    for run in walk.split_mut(|&node| values.defs(node).is_empty()) {
        let mut steps: Vec<NodeId> = run.iter().copied().filter(|&node| is_step[node as usize]).collect();
        steps.sort_by_key(|&node| depths[node as usize]);
        let places = run.iter_mut().filter(|node| is_step[**node as usize]);
        places.zip(steps).for_each(|(place, step)| *place = step);
    }
    Some(walk.into_iter().map(|node| (node, is_step[node as usize])).collect())
}

fn find_steps(graph: &Graph, values: &Values) -> Option<Vec<bool>> {
    // For each node: the steps before it, and the last of them.
    let mut chains: Vec<(u32, Option<NodeId>)> = Vec::with_capacity(graph.nodes.len());
    for node in 0..graph.nodes.len() as NodeId {
        let class = graph.class(node);
        let is_continued = |id: &&ValueId| values.get(**id).user_count == 1 && !values.get(**id).is_live_out;
        let inputs = values.uses(node).iter().filter(|_| accumulates(class)).filter(is_continued);
        let previous = inputs.filter_map(|&id| values.get(id).def).filter(|&def| graph.class(def) == class);
        chains.push(previous.map(|def| (chains[def as usize].0 + 1, Some(def))).max().unwrap_or_default());
    }
    let mut is_step: Vec<bool> = chains.iter().map(|&(steps, _)| steps + 1 >= MIN_STEPS).collect();
    for (node, &(_, previous)) in chains.iter().enumerate().rev() {
        if let (true, Some(previous)) = (is_step[node], previous) {
            is_step[previous as usize] = true;
        }
    }
    is_step.contains(&true).then_some(is_step)
}

fn accumulates(class: Class) -> bool {
    matches!(class, Class::Float | Class::Multiply | Class::Wide | Class::Half | Class::Double)
}
