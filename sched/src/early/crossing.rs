//! Finds the results that are best computed before a store or a barrier.
//!
//! Such an effect follows the loads that are written before it. If their readers are put off, all that they loaded
//! is live there at once.

use sass::latency::Class;

use crate::graph::{Graph, NodeId};
use crate::lazy::Walk;
use crate::pressure::Values;

/// Puts off no result that is computed from a load of the block, and still needed after the next effect.
pub fn compute_early(graph: &Graph, values: &Values) -> Option<Walk> {
    let count = graph.nodes.len();
    let (mut is_computed, mut is_needed_later) = (vec![false; count], vec![false; count]);
    let is_load = |node: NodeId| matches!(graph.class(node), Class::Global | Class::Shared);
    let mut last_effect = 0;
    for node in 0..count as NodeId {
        if values.defs(node).is_empty() {
            last_effect = node;
        }
        for def in values.uses(node).iter().filter_map(|&id| values.get(id).def) {
            is_computed[node as usize] |= !is_load(node) && (is_load(def) || is_computed[def as usize]);
            is_needed_later[def as usize] |= def < last_effect;
        }
    }
    let is_prompt = |node: usize| is_computed[node] && is_needed_later[node];
    (0..count).any(is_prompt).then(|| (0..count).map(|node| (node as NodeId, is_prompt(node))).collect())
}
