//! Finds the loop nests in which some lanes can overtake others and then wait for them.
//!
//! A `YIELD` in an inner loop lets go of the lanes that have left it. They start the outer loop's next round, set
//! barrier registers that the others still use, and may wait there at a `WARPSYNC`. If the others first have to
//! synchronise among themselves, Hopper has been seen to hang. So no region of such a nest may hold a wait.

use cranelift_entity::EntityRef;
use ir::Function;

use super::{Graph, warp_op};

/// By block: whether it lies in such a nest.
pub(super) fn nests(function: &Function, graph: &Graph, yields: &[bool]) -> Vec<bool> {
    let mut in_nest = vec![false; yields.len()];
    let waits_for_some = |inst: &ir::Inst| warp_op(function, inst).is_some_and(|op| op.mask.is_some());
    for (id, _) in graph.loops.loops.iter().filter(|(_, data)| data.parent.is_none()) {
        let blocks = graph.loops.blocks(id);
        if blocks.iter().any(|&block| yields[block.index()] && graph.loops.depth(block) > 1)
            && blocks.iter().flat_map(|&block| &function.body[block].insts).any(waits_for_some)
        {
            blocks.iter().for_each(|block| in_nest[block.index()] = true);
        }
    }
    in_nest
}
