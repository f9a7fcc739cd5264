//! Orders each block before allocation.
//!
//! Needs SSA form, and moves nothing from one block to another. Each block first gets the order that needs
//! the fewest registers. The fullest block then sets a register count for the function, and the list
//! scheduler spends what that count leaves over on hiding latency.

use ir::Settings;
use ir::ssa::{Block, Cfg, Liveness, SsaValue, Terminator};
use sass::latency::{Class, Latencies, Pipe, Read};
use sass::{File, Function, Inst, Op, Reg};

use crate::balance;
use crate::graph::{Graph, Lists, NodeId, permute, reset};
use crate::lazy::Lazy;
use crate::list::Scheduler;
use crate::ordering::Ordering;
use crate::pressure::{Counts, GENERAL, Profile, Value, ValueId, Values};
use crate::target::{self, Budget, Demand};

/// The limits of the predicates, the uniform registers and the uniform predicates, a little below their sizes.
const SMALL_FILE_LIMITS: [i32; 3] = [6, 52, 5];
/// A load gains nothing from issuing more instructions than this before its first reader.
const GLOBAL_LOAD_REACH: usize = 256;
const OTHER_LOAD_REACH: usize = 24;

/// A block, ready for the list scheduler.
#[derive(Default)]
struct Region {
    graph: Graph,
    values: Values,
    base: Vec<NodeId>,
    /// Pairs of a value and the instruction whose result should take over its register.
    handovers: Vec<(ValueId, NodeId)>,
}

struct Builder<'a> {
    function: &'a Function,
    liveness: Liveness<Reg>,
    latencies: Latencies,
    ordering: Ordering,
    /// For each virtual register, the last block that named it, its number there, and its last reader.
    locals: Vec<(Option<Block>, ValueId, NodeId)>,
}

/// Returns the register count aimed at, which is the last of a step of occupancy or the limit.
pub fn order(function: &mut Function, _settings: &Settings, budget: Budget) -> u32 {
    let cfg = Cfg::new(&function.body);
    let mut builder = Builder {
        function,
        liveness: Liveness::new(&function.body, &cfg, function.virtuals.count()),
        latencies: Latencies::new(function.target),
        ordering: Ordering::default(),
        locals: vec![(None, 0, 0); function.virtuals.count()],
    };
    let mut scratch = Scratch::default();
    let mut demand = Demand::default();
    let mut regions = Vec::new();
    for &block in cfg.order() {
        let mut region = builder.build(block);
        let own = scratch.choose_base(&mut region);
        demand.least = demand.least.max(own.least);
        demand.eager = demand.eager.max(if function.body[block].cold { own.least } else { own.eager });
        if region.base.len() > 1 {
            regions.push((block, region));
        }
    }
    let count = target::choose(function.target, budget, demand);
    let [predicates, uniforms, uniform_predicates] = SMALL_FILE_LIMITS;
    let limits = [target::usable(count) as i32, predicates, uniforms, uniform_predicates];
    let (mut scheduler, mut profile, mut order) = (Scheduler::default(), Profile::default(), Vec::new());
    for (block, mut region) in regions {
        scratch.add_handover_edges(&mut region);
        let mut limit = profile.start(&region.values, &region.base, limits);
        scheduler.run(&region.graph, &region.base, &mut limit, &mut order);
        permute(&mut function.body[block].insts, &mut order);
    }
    count
}

impl Builder<'_> {
    fn build(&mut self, block: Block) -> Region {
        let data = &self.function.body[block];
        let mut region = Region::default();
        region.graph.nodes.reserve(data.insts.len());
        region.graph.edges.reserve(data.insts.len() * 3);
        region.values.values.reserve(data.insts.len() * 2);
        region.values.operands.reserve(data.insts.len() * 4);
        region.values.bounds.reserve(data.insts.len());
        self.ordering.clear();
        data.insts.iter().for_each(|inst| self.add(block, inst, &mut region));

        let known = |reg: Reg| self.known(block, reg);
        let params = data
            .params
            .iter()
            .copied()
            .filter(|&param| known(param).is_some() || self.liveness.is_live_out(block, param));
        for reg in self.liveness.live_in(block).chain(params).filter(|reg| reg.file() != File::Barrier) {
            region.values.live_in[reg.file() as usize] += 1;
        }
        let def_of = |reg: Reg| known(reg).and_then(|id| region.values.get(id).def);
        if let Terminator::Branch(predicate, _) = data.terminator
            && let Some(def) = def_of(predicate)
        {
            let node = &mut region.graph.nodes[def as usize];
            node.lead = node.lead.max(self.latencies.longest_distance(node.class, File::Predicate) as u16);
        }
        for edge in data.terminator.edges() {
            // The edge that closes a loop may have been split.
            let target = &self.function.body[edge.target];
            let onward =
                target.terminator.edges().first().filter(|_| target.insts.is_empty() && edge.args.is_empty());
            let edge = onward.unwrap_or(edge);
            let pairs = self.function.body[edge.target].params.iter().zip(&edge.args);
            region.handovers.extend(pairs.filter_map(|(&param, &arg)| known(param).zip(def_of(arg))));
        }
        region
    }

    fn known(&self, block: Block, reg: Reg) -> Option<ValueId> {
        let (owner, id, _) = self.locals[reg.index()?];
        (owner == Some(block)).then_some(id)
    }

    /// The number of a virtual register in this block, unless `node` has named it already.
    #[inline]
    fn name(&mut self, block: Block, reg: Reg, node: NodeId, values: &mut Values) -> (ValueId, bool) {
        let local = &mut self.locals[reg.number() as usize];
        if local.0 == Some(block) {
            return (local.1, std::mem::replace(&mut local.2, node) != node);
        }
        *local = (Some(block), values.values.len() as ValueId, node);
        let is_live_out = self.liveness.leaves_its_block(reg) && self.liveness.is_live_out(block, reg);
        values.values.push(Value { file: reg.file() as u8, is_live_out, def: None, user_count: 0 });
        (local.1, true)
    }

    #[inline]
    fn add(&mut self, block: Block, inst: &Inst, region: &mut Region) {
        let Region { graph, values, handovers, .. } = region;
        let latencies = self.latencies;
        let (node, class) = graph.push(inst, latencies);
        if class == Class::Alu && balance::is_flexible(inst, self.function.target) {
            graph.nodes[node as usize].pipe = Pipe::None;
        }
        // The instructions that name barriers are all ordered.
        let is_tracked = |reg: &Reg| reg.is_virtual() && reg.file() != File::Barrier;
        let guard = inst.guard().map(|guard| guard.predicate);
        let start = values.operands.len() as u32;
        for reg in inst.uses().iter().copied().filter(is_tracked) {
            let (id, is_new) = self.name(block, reg, node, values);
            if !is_new {
                continue;
            }
            values.operands.push(id);
            values.values[id as usize].user_count += 1;
            if let Some(def) = values.get(id).def {
                let read = if Some(reg) == guard { Read::Early } else { Read::Operand };
                graph.depend(def, latencies.expected_distance(graph.class(def), reg.file(), class, read));
            }
        }
        handovers.extend(inst.kept().iter().filter_map(|&kept| Some((self.known(block, kept)?, node))));
        let middle = values.operands.len() as u32;
        for reg in inst.defs().iter().copied().filter(is_tracked) {
            let (id, _) = self.name(block, reg, node, values);
            values.operands.push(id);
            values.values[id as usize].def = Some(node);
            if values.get(id).is_live_out && latencies.is_decoupled(class) {
                graph.nodes[node as usize].lead = latencies.result_cycles(class) as u16;
            }
        }
        values.bounds.push([start, middle, values.operands.len() as u32]);
        let writes_physical = inst.defs().iter().any(|def| !def.is_virtual() && !def.is_constant());
        let copies_barrier =
            class == Class::Pseudo && inst.defs().iter().any(|def| def.file() == File::Barrier);
        let is_pinned =
            writes_physical || copies_barrier || matches!(inst.op, Op::P2R | Op::R2P | Op::UP2UR | Op::UR2UP);
        self.ordering.add(
            graph,
            inst,
            is_pinned,
            |reg| if reg.is_virtual() { reg.number() } else { u32::MAX - 1 },
        );
    }
}

#[derive(Default)]
struct Scratch {
    lazy: Lazy,
    written: Vec<NodeId>,
    readers: Vec<u32>,
    places: Vec<u32>,
    live: Vec<i32>,
    users: Lists<NodeId>,
}

/// What an order costs in general registers, a predicate too many counting as one and its moves.
fn weight([general, predicates, ..]: Counts) -> i32 {
    general + 2 * (predicates - File::Predicate.size() as i32).max(0)
}

impl Scratch {
    fn choose_base(&mut self, region: &mut Region) -> Demand {
        let Region { graph, values, base, .. } = region;
        self.written.clear();
        self.written.extend(0..graph.nodes.len() as NodeId);
        self.lazy.run(graph, values, base);
        let as_written = values.walk(&self.written, &mut self.readers, |_, _| {});
        if weight(as_written) < weight(values.walk(base, &mut self.readers, |_, _| {})) {
            base.copy_from_slice(&self.written);
        }
        self.live.clear();
        let peak = values.walk(base, &mut self.readers, |_, live| self.live.push(live[GENERAL]));

        // Lengthen the life of each load's result as far as its latency reaches, and find the new peak.
        let mut steps = vec![0; base.len() + 1];
        let mut floor = 0;
        for (place, &node) in base.iter().enumerate() {
            let reach = match graph.class(node) {
                Class::Global => GLOBAL_LOAD_REACH,
                Class::Shared | Class::Shuffle | Class::Local => OTHER_LOAD_REACH,
                Class::Barrier => {
                    floor = place;
                    continue;
                }
                _ => continue,
            };
            let size = values.defs(node).len() as i32;
            steps[place.saturating_sub(reach).max(floor)] += size;
            steps[place] -= size;
        }
        let early = steps.iter().scan(0, |sum, step| {
            *sum += step;
            Some(*sum)
        });
        let eager = early.zip(&self.live).map(|(early, live)| early + live).fold(peak[GENERAL], i32::max);
        let spilled_predicates = (peak[File::Predicate as usize] - File::Predicate.size() as i32).max(0);
        Demand {
            least: (peak[GENERAL] + spilled_predicates) as u32,
            eager: (eager + spilled_predicates) as u32,
        }
    }

    /// Where the base order lets a value die before its successor is born, the final order must too:
    /// otherwise they need two registers and a copy.
    fn add_handover_edges(&mut self, region: &mut Region) {
        let Region { graph, values, base, handovers } = region;
        if handovers.is_empty() {
            return;
        }
        reset(&mut self.places, base.len(), 0);
        base.iter().zip(0..).for_each(|(&node, place)| self.places[node as usize] = place);
        let reads = base.iter().flat_map(|&node| values.uses(node).iter().map(move |&value| (value, node)));
        self.users.fill(values.values.len(), reads);
        for &(value, heir) in handovers.iter() {
            let users = self.users.get(value);
            if users.last().is_some_and(|&last| self.places[last as usize] <= self.places[heir as usize]) {
                users.iter().filter(|&&user| user != heir).for_each(|&user| graph.constrain(user, heir));
            }
        }
    }
}
