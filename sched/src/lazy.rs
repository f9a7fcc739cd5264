//! An order of a block that needs few registers, whatever the latencies.
//!
//! The written order is followed, but an instruction is put off until another needs it, unless it has an
//! effect or is the last reader of a live value. Code written one operation at a time over many elements,
//! as tile compilers write it, thereby becomes one element at a time.
//!
//! That alone computes one result after another, and keeps their common inputs alive meanwhile. The thorough
//! mode therefore also looks at the *cone* of a value: its remaining readers and what they still need. A
//! small cone that frees as many registers as it takes is emitted at once.

use sass::latency::Class;

use crate::graph::{Graph, Lists, NodeId, reset};
use crate::pressure::{Counts, ValueId, Values};

/// With more inputs than this, a node is a scheduling barrier, and its inputs keep their order.
const MAX_SORTED_INPUTS: usize = 12;
const MAX_CONE: usize = 10;
const MAX_CONE_READERS: u32 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Plain,
    Thorough,
    /// MMAs are not put off. Otherwise a barrier can draw in all their loads before the first of them.
    PromptMma,
}

/// All nodes in some order, each with whether it must not be put off.
pub type Walk = Vec<(NodeId, bool)>;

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
    is_thorough: bool,
    users: Lists<NodeId>,
    /// The values whose cones are worth a look.
    touched: Vec<ValueId>,
    cone: Vec<NodeId>,
}

impl Lazy {
    pub fn run(&mut self, graph: &Graph, values: &Values, mode: Mode, order: &mut Vec<NodeId>) {
        let is_prompt = |node| mode == Mode::PromptMma && graph.class(node).is_mma();
        let walk = (0..graph.nodes.len() as NodeId).map(|node| (node, is_prompt(node)));
        self.run_along(graph, values, mode, walk, order);
    }

    /// Follows a [`Walk`] in place of the written order.
    pub fn run_along(
        &mut self,
        graph: &Graph,
        values: &Values,
        mode: Mode,
        walk: impl IntoIterator<Item = (NodeId, bool)>,
        order: &mut Vec<NodeId>,
    ) {
        let count = graph.nodes.len();
        self.is_thorough = mode == Mode::Thorough;
        if self.is_thorough {
            let reads = (0..count as NodeId)
                .flat_map(|node| values.uses(node).iter().map(move |&value| (value, node)));
            self.users.fill(values.values.len(), reads);
        }
        reset(&mut self.is_emitted, count, false);
        reset(&mut self.last_readers, values.values.len(), 0);
        values.count_readers(&mut self.readers);
        graph.depths(&mut self.depths);
        for node in 0..count as NodeId {
            values.uses(node).iter().for_each(|&value| self.last_readers[value as usize] ^= node);
        }
        order.clear();
        order.reserve(count);
        for (node, is_prompt) in walk {
            let is_live = |def: Option<NodeId>| def.is_none_or(|def| self.is_emitted[def as usize]);
            let kills = |&id: &u32| self.readers[id as usize] == 1 && is_live(values.get(id).def);
            let has_effect = values.defs(node).is_empty() || graph.class(node) == Class::GroupMma;
            if has_effect || is_prompt || values.uses(node).iter().any(kills) {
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
                while let Some(value) = self.touched.pop() {
                    if self.find_cone(graph, values, value) && self.cone_pays(values) {
                        self.cone.sort_unstable();
                        (0..self.cone.len())
                            .for_each(|index| self.emit(graph, values, self.cone[index], root, order));
                    }
                }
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

    /// Whether the cone is small, and made of arithmetic alone.
    fn find_cone(&mut self, graph: &Graph, values: &Values, value: ValueId) -> bool {
        let users = self.users.get(value);
        if values.get(value).is_live_out || users.len() > 4 * MAX_CONE {
            return false;
        }
        self.cone.clear();
        self.cone.extend(users.iter().filter(|&&user| !self.is_emitted[user as usize]));
        let mut visited = 0;
        while let Some(&node) = self.cone.get(visited) {
            let inputs = graph.predecessors(node);
            if self.cone.len() > MAX_CONE
                || inputs.len() > MAX_SORTED_INPUTS
                || graph.class(node) > Class::Transcendental
            {
                return false;
            }
            for input in inputs.iter().map(|edge| edge.from) {
                if !self.is_emitted[input as usize] && !self.cone.contains(&input) {
                    self.cone.push(input);
                }
            }
            visited += 1;
        }
        visited > 0
    }

    fn cone_pays(&mut self, values: &Values) -> bool {
        let mut total = Counts::default();
        for &node in &self.cone {
            total.iter_mut().zip(values.change(node, &self.readers)).for_each(|(sum, change)| *sum += change);
            values.uses(node).iter().for_each(|&value| self.readers[value as usize] -= 1);
        }
        self.cone
            .iter()
            .flat_map(|&node| values.uses(node))
            .for_each(|&value| self.readers[value as usize] += 1);
        let [general, predicates, ..] = total;
        general + predicates <= 0 && predicates <= 1
    }

    /// Emits a node, and then those put off earlier that now take no more registers than they free.
    fn emit(&mut self, graph: &Graph, values: &Values, first: NodeId, root: NodeId, order: &mut Vec<NodeId>) {
        let mut next = Some(first).filter(|_| !self.is_emitted[first as usize]);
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
                if self.is_thorough && (1..=MAX_CONE_READERS).contains(&self.readers[value as usize]) {
                    self.touched.push(value);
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
