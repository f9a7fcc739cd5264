//! The dependences that no register shows: memory, convergence, and what nothing may cross.
//!
//! The stores of each space keep their order, and follow its earlier loads. A load passes the stores that
//! [lie apart](Address::is_apart_from) from it. The number of edges is linear in the number of instructions.

use ir::Effects;
use ir::settings::Scheduling;
use sass::latency::Class;
use sass::{Inst, Mod, Op, Reg, Src};

use crate::address::Address;
use crate::graph::{Graph, NodeId};

/// How many stores a load is compared with.
const STORES_SEARCHED: usize = 24;
/// How many stores may lie between two that are kept together.
const NEIGHBOURS_SEARCHED: usize = 4;
const SPACES: [(Effects, Effects); 3] = [
    (Effects::READS_GLOBAL, Effects::WRITES_GLOBAL),
    (Effects::READS_SHARED, Effects::WRITES_SHARED),
    (Effects::READS_LOCAL, Effects::WRITES_LOCAL),
];

#[derive(Default)]
struct Space {
    stores: Vec<(NodeId, Option<Address>)>,
    /// The loads since the last store.
    loads: Vec<NodeId>,
}

impl Space {
    /// Marks the stores from a recent one to the same sectors on.
    fn join_run(&self, graph: &mut Graph, address: &Address) {
        let recent = self.stores.iter().rev().take(NEIGHBOURS_SEARCHED);
        let mut known = recent.clone().map_while(|(_, stored)| stored.as_ref());
        if let Some(age) = known.position(|stored| address.shares_sectors_with(stored)) {
            recent.take(age + 1).for_each(|&(store, _)| graph.nodes[store as usize].awaits_neighbour = true);
        }
    }
}

/// A kind of instruction that others do not cross, and those others since the last of its kind.
#[derive(Default)]
struct SchedulingBarrier {
    last: Option<NodeId>,
    held: Vec<NodeId>,
}

impl SchedulingBarrier {
    #[inline]
    fn follow(&self, graph: &mut Graph) {
        if let Some(last) = self.last {
            graph.depend(last, 0);
        }
    }

    #[inline]
    fn hold(&mut self, graph: &mut Graph, node: NodeId) {
        self.follow(graph);
        self.held.push(node);
    }

    fn raise(&mut self, graph: &mut Graph, node: NodeId) {
        self.follow(graph);
        self.held.drain(..).for_each(|held| graph.depend(held, 0));
        self.last = Some(node);
    }

    fn clear(&mut self) {
        self.last = None;
        self.held.clear();
    }
}

/// The asynchronous copies in flight. A wait for them takes long, so other work should go in front of it.
#[derive(Default)]
struct Copies {
    cycles: u32,
    /// The last copy since a commit.
    open: Option<NodeId>,
    /// The last copy of each committed group.
    groups: Vec<Option<NodeId>>,
}

impl Copies {
    #[inline]
    fn add(&mut self, graph: &mut Graph, node: NodeId, inst: &Inst) {
        match inst.op {
            Op::LDGSTS => self.open = Some(node),
            Op::LDGDEPBAR => self.groups.push(self.open.take()),
            Op::DEPBAR if inst.has(Mod::LE) => {
                let ended = self.groups.len().saturating_sub(inst.immediate(Src::Count) as usize);
                if let Some(copy) = self.groups.drain(..ended).flatten().next_back() {
                    graph.depend(copy, self.cycles);
                }
            }
            _ => {}
        }
    }
}

/// How freely an instruction moves, beyond what its operation says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freedom {
    /// Nothing crosses it.
    Pinned,
    Usual,
    /// It touches nothing that a warpgroup MMA uses, and so may rise above one.
    Unrelated,
}

#[derive(Default)]
pub struct Ordering {
    spaces: [Space; 3],
    last_ordered: Option<NodeId>,
    /// Nothing crosses it.
    total: SchedulingBarrier,
    /// Only arithmetic that is uniform or unrelated crosses it: warpgroup MMAs use registers after they have issued.
    group: SchedulingBarrier,
    /// What depends on the active lanes does not cross a point where they can change.
    lanes: SchedulingBarrier,
    /// A barrier, which an MMA may sink below: the warp is as converged there as it was above.
    barrier: SchedulingBarrier,
    /// Once an MMA has shown that the warp is whole: the barrier before that MMA. Later barriers change nothing.
    whole_since: Option<Option<NodeId>>,
    /// The edges from such a later barrier to an MMA, and the barrier that would do instead.
    needless: Vec<(usize, Option<NodeId>)>,
    /// The wait for an earlier kernel, which even read-only loads stay behind.
    launch: SchedulingBarrier,
    in_collective: bool,
    copies: Copies,
}

const DESCRIPTOR: Reg = Reg::physical(sass::File::Uniform, sass::abi::DESCRIPTOR);

/// Whether no instruction at all may cross it.
fn is_full_barrier(inst: &Inst, class: Class) -> bool {
    match class {
        Class::Control => !matches!(
            inst.op,
            Op::BSSY
                | Op::BREAK
                | Op::WARPSYNC
                | Op::YIELD
                | Op::DEPBAR
                | Op::MEMBAR
                | Op::CCTL
                | Op::NOP
                | Op::ACQBULK
        ),
        // Reads of a clock, of the program counter, and a change of the register count.
        Class::Dispatch | Class::Special => inst.effects() == Effects::ORDERED || inst.op == Op::USETMAXREG,
        _ => false,
    }
}

/// Lets MMAs fill the stalls before a barrier. This must wait for the base order, which would put them all there.
pub fn let_mmas_rise(graph: &mut Graph, needless: &[(usize, Option<NodeId>)]) {
    for &(edge, earlier) in needless.iter().rev() {
        match earlier {
            Some(barrier) => graph.edges[edge].from = barrier,
            None => _ = graph.edges.swap_remove(edge),
        }
    }
}

impl Ordering {
    pub fn start_block(&mut self, settings: &Scheduling) {
        for space in &mut self.spaces {
            space.stores.clear();
            space.loads.clear();
        }
        [&mut self.total, &mut self.group, &mut self.lanes, &mut self.barrier, &mut self.launch]
            .into_iter()
            .for_each(SchedulingBarrier::clear);
        (self.last_ordered, self.whole_since, self.in_collective) = (None, None, false);
        self.needless.clear();
        self.copies = Copies { cycles: settings.copy_cycles, ..Copies::default() };
    }

    /// Adds the edges of the newest node. `name` gives equal numbers only to registers with equal contents.
    #[inline]
    pub fn add(&mut self, graph: &mut Graph, inst: &Inst, freedom: Freedom, name: impl Fn(Reg) -> u32) {
        let node = graph.nodes.len() as NodeId - 1;
        let class = graph.class(node);
        if inst.op == Op::WARPSYNC || inst.op == Op::ENDCOLLECTIVE {
            self.in_collective = inst.has(Mod::COLLECTIVE);
        }
        if freedom == Freedom::Pinned || self.in_collective || is_full_barrier(inst, class) {
            self.total.raise(graph, node);
            self.whole_since = None;
            return;
        }
        self.total.hold(graph, node);
        let is_uniform = inst.defs().first().is_some_and(|def| def.file().is_uniform());
        let effects = inst.effects();
        match class {
            Class::GroupMma | Class::GroupArrive | Class::GroupWait => self.group.raise(graph, node),
            _ if is_uniform && effects.is_empty() => {}
            // Otherwise each MMA would wait for the transfer of its descriptors.
            _ if freedom == Freedom::Unrelated && (effects.is_empty() || inst.op == Op::R2UR) => {
                self.group.held.push(node)
            }
            _ => self.group.hold(graph, node),
        }
        match inst.op {
            Op::WARPSYNC | Op::YIELD => self.lanes.raise(graph, node),
            // While it waits, another path of the warp may write the uniform registers.
            Op::SYNCS_PHASECHK if inst.has(Mod::TRYWAIT) => self.lanes.raise(graph, node),
            _ if is_uniform || effects.contains(Effects::CONVERGENT) => self.lanes.hold(graph, node),
            // Foreign code on another path may put something else there.
            _ if inst.uses().contains(&DESCRIPTOR) => self.lanes.hold(graph, node),
            _ => {}
        }
        if self.lanes.last == Some(node) {
            self.whole_since = None;
        }
        match inst.op {
            Op::BAR => self.barrier.raise(graph, node),
            _ if class.is_mma() => self.add_mma(graph, inst),
            _ if is_uniform || effects.contains(Effects::CONVERGENT) => self.barrier.hold(graph, node),
            _ => {}
        }
        self.copies.add(graph, node, inst);
        if inst.op == Op::ACQBULK {
            self.launch.raise(graph, node);
        } else if !effects.is_empty() {
            self.launch.follow(graph);
        }
        if !effects.is_empty() {
            self.add_access(graph, node, effects, Address::of(inst, &name));
        }
    }

    fn add_mma(&mut self, graph: &mut Graph, mma: &Inst) {
        let edge = graph.edges.len();
        self.barrier.follow(graph);
        match self.whole_since {
            Some(earlier) if earlier != self.barrier.last && edge < graph.edges.len() => {
                self.needless.push((edge, earlier))
            }
            None if mma.guard().is_none() => self.whole_since = Some(self.barrier.last),
            _ => {}
        }
    }

    /// What [`let_mmas_rise`] needs, for the block that was added last.
    pub fn take_needless_edges(&mut self) -> Vec<(usize, Option<NodeId>)> {
        std::mem::take(&mut self.needless)
    }

    fn add_access(&mut self, graph: &mut Graph, node: NodeId, effects: Effects, address: Option<Address>) {
        let is_ordered = effects.contains(Effects::ORDERED);
        if is_ordered && let Some(last) = self.last_ordered.replace(node) {
            graph.depend(last, 0);
        }
        for (space, (reads, writes)) in self.spaces.iter_mut().zip(SPACES) {
            if effects.contains(writes) {
                space.stores.last().into_iter().for_each(|&(store, _)| graph.depend(store, 0));
                space.loads.drain(..).for_each(|load| graph.depend(load, 0));
                if let Some(address) = address.filter(|address| !is_ordered && address.sector_bytes > 0) {
                    space.join_run(graph, &address);
                }
                space.stores.push((node, address));
            } else if effects.contains(reads) {
                let conflicts = |(age, (_, stored)): &(usize, &(NodeId, Option<Address>))| {
                    let is_apart =
                        address.zip(*stored).is_some_and(|(ours, theirs)| ours.is_apart_from(&theirs));
                    !is_apart || is_ordered || *age >= STORES_SEARCHED
                };
                if let Some((_, &(store, _))) = space.stores.iter().rev().enumerate().find(conflicts) {
                    graph.depend(store, 0);
                }
                space.loads.push(node);
            }
        }
    }
}
