//! The dependences among the instructions of one block.

use sass::latency::{Class, Latencies, Pipe};
use sass::{Inst, Op};

/// An instruction, by its place in the block when the graph was built.
pub type NodeId = u32;

#[derive(Clone, Copy)]
pub struct Node {
    pub class: Class,
    pub pipe: Pipe,
    /// The cycles for which it holds its pipe, and for which it holds the warp.
    pub busy: u8,
    pub stall: u8,
    /// The cycles by which it should precede the end of the block.
    pub lead: u16,
    /// A store that should not run ahead of a later one to the same sectors.
    pub awaits_neighbour: bool,
    /// Where its edges start in [`Graph::edges`].
    first_edge: u32,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    pub latency: u32,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// Grouped by their heads, apart from those added with [`constrain`](Self::constrain).
    pub edges: Vec<Edge>,
    grouped: usize,
}

/// Whether it is a global load without a result.
#[inline]
pub fn prefetches_to_l1(inst: &Inst) -> bool {
    inst.op == Op::LDG && inst.defs().iter().all(|def| def.is_constant())
}

impl Graph {
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.edges.clear();
        self.grouped = 0;
    }

    #[inline]
    pub fn push(&mut self, inst: &Inst, latencies: Latencies) -> (NodeId, Class) {
        let class = latencies.class(inst);
        // Competing with the loads keeps a barrier from slipping into a gap between two urgent ones.
        let (pipe, busy) = if class == Class::Barrier { (Pipe::Memory, 1) } else { latencies.pipe(class) };
        let stall = if class == Class::Pseudo { 0 } else { latencies.least_stall(inst, class) as u8 };
        // Nothing reads a prefetch, so it would sink to the end, where it is of no use.
        self.nodes.push(Node {
            class,
            pipe,
            busy: busy as u8,
            stall,
            lead: if prefetches_to_l1(inst) { latencies.result_cycles(class) as u16 } else { 0 },
            awaits_neighbour: false,
            first_edge: self.edges.len() as u32,
        });
        (self.nodes.len() as NodeId - 1, class)
    }

    /// Makes the newest node follow `from`.
    #[inline]
    pub fn depend(&mut self, from: NodeId, latency: u32) {
        let to = self.nodes.len() as NodeId - 1;
        match self.edges.last_mut() {
            _ if from == to => {}
            Some(last) if (last.from, last.to) == (from, to) => last.latency = last.latency.max(latency),
            _ => self.edges.push(Edge { from, to, latency }),
        }
        self.grouped = self.edges.len();
    }

    /// Adds an edge that [`predecessors`](Self::predecessors) does not list, once all nodes are there.
    pub fn constrain(&mut self, from: NodeId, to: NodeId) {
        self.edges.push(Edge { from, to, latency: 0 });
    }

    #[inline]
    pub fn predecessors(&self, node: NodeId) -> &[Edge] {
        let end = self.nodes.get(node as usize + 1).map_or(self.grouped, |next| next.first_edge as usize);
        &self.edges[self.nodes[node as usize].first_edge as usize..end]
    }

    /// For each node, the edges of the longest path to it.
    pub fn depths(&self, depths: &mut Vec<u32>) {
        depths.clear();
        for node in 0..self.nodes.len() as NodeId {
            let inputs = self.predecessors(node).iter().map(|edge| depths[edge.from as usize] + 1);
            depths.push(inputs.max().unwrap_or(0));
        }
    }

    #[inline]
    pub fn class(&self, node: NodeId) -> Class {
        self.nodes[node as usize].class
    }
}

/// Lists of items, one for each key, in two flat arrays.
pub struct Lists<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { starts: Vec::new(), items: Vec::new() }
    }
}

impl<T: Copy + Default> Lists<T> {
    /// Each list keeps the order in which `pairs` gives its items.
    pub fn fill(&mut self, key_count: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) {
        self.starts.clear();
        self.starts.resize(key_count + 2, 0);
        pairs.clone().for_each(|(key, _)| self.starts[key as usize + 2] += 1);
        for key in 2..self.starts.len() {
            self.starts[key] += self.starts[key - 1];
        }
        self.items.clear();
        self.items.resize(self.starts[key_count + 1] as usize, T::default());
        pairs.for_each(|(key, item)| {
            let next = &mut self.starts[key as usize + 1];
            self.items[*next as usize] = item;
            *next += 1;
        });
    }

    #[inline]
    pub fn get(&self, key: u32) -> &[T] {
        &self.items[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}

/// Empties `items` and gives it `count` copies of `value`.
pub fn reset<T: Clone>(items: &mut Vec<T>, count: usize, value: T) {
    items.clear();
    items.resize(count, value);
}

/// Moves the instruction at `order[place]` to `place`, and leaves `order` as the identity.
pub fn permute(insts: &mut [Inst], order: &mut [NodeId]) {
    for start in 0..order.len() {
        let mut place = start;
        while order[place] as usize != start {
            let from = std::mem::replace(&mut order[place], place as NodeId) as usize;
            insts.swap(place, from);
            place = from;
        }
        order[place] = place as NodeId;
    }
}
