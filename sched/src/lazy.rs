//! An order of a block that needs few registers, whatever the latencies.
//!
//! The written order is followed, but an instruction is put off until another needs it, unless it has an
//! effect or is the last reader of a live value. Code written one operation at a time over many elements,
//! as tile compilers write it, thereby becomes one element at a time.

use sass::latency::Class;

use crate::graph::{Graph, NodeId, reset};
use crate::pressure::Values;

/// With more inputs than this, a node is a wall, and its inputs keep their order.
const MAX_SORTED_INPUTS: usize = 12;

#[derive(Default)]
pub struct Lazy {
    depths: Vec<u32>,
    is_emitted: Vec<bool>,
    readers: Vec<u32>,
    /// The exclusive or of each value's remaining readers, which names the last one.
    last_readers: Vec<NodeId>,
    /// Nodes to emit, and whether their inputs have been pushed.
    stack: Vec<(NodeId, bool)>,
    eager: Vec<NodeId>,
}

impl Lazy {
    pub fn run(&mut self, graph: &Graph, values: &Values, order: &mut Vec<NodeId>) {
        let count = graph.nodes.len();
        reset(&mut self.is_emitted, count, false);
        reset(&mut self.last_readers, values.values.len(), 0);
        values.count_readers(&mut self.readers);
        self.depths.clear();
        for node in 0..count as NodeId {
            let inputs = graph.predecessors(node).iter().map(|edge| self.depths[edge.from as usize] + 1);
            self.depths.push(inputs.max().unwrap_or(0));
            values.uses(node).iter().for_each(|&value| self.last_readers[value as usize] ^= node);
        }
        order.clear();
        for node in 0..count as NodeId {
            let is_live = |def: Option<NodeId>| def.is_none_or(|def| self.is_emitted[def as usize]);
            let kills = |&id: &u32| self.readers[id as usize] == 1 && is_live(values.get(id).def);
            let has_effect = values.defs(node).is_empty() || graph.class(node) == Class::GroupMma;
            if has_effect || values.uses(node).iter().any(kills) {
                self.demand(graph, values, node, order);
            }
        }
        (0..count as NodeId).for_each(|node| self.demand(graph, values, node, order));
    }

    /// Emits a node after its inputs, the deepest input first.
    fn demand(&mut self, graph: &Graph, values: &Values, root: NodeId, order: &mut Vec<NodeId>) {
        self.stack.push((root, false));
        while let Some((node, is_expanded)) = self.stack.pop() {
            if self.is_emitted[node as usize] {
                continue;
            }
            if is_expanded {
                self.emit(graph, values, node, root, order);
                continue;
            }
            self.stack.push((node, true));
            let start = self.stack.len();
            let inputs = graph.predecessors(node).iter().map(|edge| edge.from);
            self.stack
                .extend(inputs.filter(|&input| !self.is_emitted[input as usize]).map(|input| (input, false)));
            let inputs = &mut self.stack[start..];
            if inputs.len() > MAX_SORTED_INPUTS {
                inputs.sort_unstable_by_key(|&(input, _)| !input);
            } else {
                inputs.sort_unstable_by_key(|&(input, _)| (self.depths[input as usize], !input));
            }
        }
    }

    /// Emits a node, and then those put off earlier that now take no more registers than they free.
    fn emit(&mut self, graph: &Graph, values: &Values, first: NodeId, root: NodeId, order: &mut Vec<NodeId>) {
        let mut next = Some(first);
        while let Some(node) = next {
            self.is_emitted[node as usize] = true;
            order.push(node);
            for &value in values.uses(node) {
                self.readers[value as usize] -= 1;
                self.last_readers[value as usize] ^= node;
            }
            for &value in values.uses(node).iter().chain(values.defs(node)) {
                if self.readers[value as usize] == 1 && !values.get(value).is_live_out {
                    self.eager.push(self.last_readers[value as usize]);
                }
            }
            next = None;
            while next.is_none()
                && let Some(reader) = self.eager.pop()
            {
                let inputs = graph.predecessors(reader);
                let is_free = reader < root
                    && !self.is_emitted[reader as usize]
                    && inputs.len() <= MAX_SORTED_INPUTS
                    && inputs.iter().all(|edge| self.is_emitted[edge.from as usize])
                    && values.change(reader, &self.readers).into_iter().all(|change| change <= 0);
                next = is_free.then_some(reader);
            }
        }
    }
}
