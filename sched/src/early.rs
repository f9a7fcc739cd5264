//! Orders each block before allocation.
//!
//! Needs SSA form, and moves nothing from one block to another. Each block first gets the order that needs
//! the fewest registers. The fullest block then sets a register count for the function, and the list
//! scheduler spends what that count leaves over on hiding latency.

use ir::Settings;
use ir::ssa::{Block, Cfg, Dominators, Liveness, Loops, SsaValue, Terminator};
use sass::latency::{Class, Latencies, Pipe, Read};
use sass::occupancy::step_ceiling;
use sass::{File, Function, Inst, Op, Reg};

use crate::balance;
use crate::graph::{Graph, Lists, NodeId, permute, reset};
use crate::lazy::Lazy;
use crate::list::{Scheduler, Timing};
use crate::ordering::Ordering;
use crate::pressure::{Counts, GENERAL, Profile, Value, ValueId, Values};
use crate::target::{self, Budget, Cost, Steps};

/// The limits of the predicates, the uniform registers and the uniform predicates, a little below their sizes.
const SMALL_FILE_LIMITS: [i32; 3] = [6, 52, 5];
/// How many times as often a loop's body is assumed to run as the code around it.
const LOOP_WEIGHT: f32 = 8.0;
/// The most steps of occupancy that are tried, and the share of the time that a higher one must save.
const MAX_STEPS: usize = 4;
const MIN_GAIN: f32 = 0.25;

/// How far the update of a loop's variable sinks to get below the last reader of the old value.
const MAX_SINK: usize = 512;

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
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let mut least = 0;
    let mut regions = Vec::new();
    for &block in cfg.order() {
        let mut region = builder.build(block);
        let own =
            scratch.choose_base(&mut region, least.max(target::usable(step_ceiling(function.target, 1))));
        least = least.max(own);
        if region.base.len() > 1 {
            scratch.add_handover_edges(&mut region);
            let depth = loops.depth(block).min(4);
            let weight = (0..depth)
                .fold(if function.body[block].cold { 0.0 } else { 1.0 }, |weight, _| weight * LOOP_WEIGHT);
            regions.push((block, weight, region));
        }
    }
    let steps = Steps { target: function.target, budget };
    let (count, orders) = search(&regions, &steps, least);
    for ((block, ..), mut order) in regions.into_iter().zip(orders) {
        permute(&mut function.body[block].insts, &mut order);
    }
    count
}

/// One block as scheduled for some register count.
#[derive(Clone, Default)]
struct Attempt {
    order: Vec<NodeId>,
    timing: Timing,
    /// More registers would have changed nothing.
    is_final: bool,
}

/// Schedules for one step of occupancy after another, while the model says that this can pay.
fn search(regions: &[(Block, f32, Region)], steps: &Steps, least: u32) -> (u32, Vec<Vec<NodeId>>) {
    let (mut scheduler, mut profile) = (Scheduler::default(), Profile::default());
    let mut attempts = vec![Attempt::default(); regions.len()];
    let mut best: (f32, u32, Vec<Vec<NodeId>>) = (f32::INFINITY, 0, Vec::new());
    let counts = std::iter::successors(Some(steps.first(least)), |&count| steps.after(count));
    for (round, count) in counts.take(MAX_STEPS).enumerate() {
        let [predicates, uniforms, uniform_predicates] = SMALL_FILE_LIMITS;
        let limits = [target::usable(count) as i32, predicates, uniforms, uniform_predicates];
        let (mut cost, mut hope) = (Cost::default(), Cost::default());
        for ((_, weight, region), attempt) in regions.iter().zip(&mut attempts) {
            if !attempt.is_final {
                let mut limit = profile.start(&region.graph, &region.values, &region.base, limits);
                attempt.timing = scheduler.run(&region.graph, &region.base, &mut limit, &mut attempt.order);
                attempt.is_final = !limit.has_run_out() || *weight == 0.0;
            }
            let Timing { cycles, throughput, critical_path } = attempt.timing;
            cost.latency += weight * cycles as f32;
            cost.throughput += weight * throughput as f32;
            hope.latency +=
                weight * if attempt.is_final { cycles } else { critical_path.max(throughput) } as f32;
        }
        hope.throughput = cost.throughput;
        let time = steps.time(count, cost);
        if round == 0 || time < best.0 * (1.0 - MIN_GAIN) {
            best = (time, count, attempts.iter().map(|attempt| attempt.order.clone()).collect());
        }
        if steps.after(count).is_none_or(|next| steps.time(next, hope) >= best.0 * (1.0 - MIN_GAIN)) {
            break;
        }
    }
    (best.1, best.2)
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

        region.values.count_births();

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
        values.values.push(Value {
            file: reg.file() as u8,
            is_live_out,
            def: None,
            user_count: 0,
            fragment: (0, 0),
        });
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
        if class.is_mma() {
            hold_fragments(values, start as usize);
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
        if inst.op == Op::LDSM
            && let [first, .., last] = values.operands[middle as usize..]
        {
            (first..=last).for_each(|id| values.values[id as usize].fragment = (first, last + 1));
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

/// Makes the newest node, whose operands begin at `start`, read the whole of each fragment that it reads a
/// part of: the dead half of an aligned quad is of no use to the next fragment.
fn hold_fragments(values: &mut Values, start: usize) {
    for index in start..values.operands.len() {
        let (first, end) = values.get(values.operands[index]).fragment;
        for id in first..end {
            if !values.operands[start..].contains(&id) {
                values.operands.push(id);
                values.values[id as usize].user_count += 1;
            }
        }
    }
}

#[derive(Default)]
struct Scratch {
    lazy: Lazy,
    rival: Vec<NodeId>,
    readers: Vec<u32>,
    places: Vec<u32>,
    has_successors: Vec<bool>,

    users: Lists<NodeId>,
}

/// What an order costs in general registers, a predicate too many counting as one and its moves.
fn weight([general, predicates, ..]: Counts) -> i32 {
    general + 2 * (predicates - File::Predicate.size() as i32).max(0)
}

impl Scratch {
    /// Returns the general registers that it needs. It is no use to get below `enough`.
    fn choose_base(&mut self, region: &mut Region, enough: u32) -> u32 {
        let Region { graph, values, base, .. } = region;
        self.lazy.run(graph, values, false, base);
        let mut peak = values.walk(base, &mut self.readers, |_, _| {});
        for is_written in [true, false] {
            if weight(peak) <= values.live_in[GENERAL] + 2 {
                break;
            } else if is_written {
                self.rival.clear();
                self.rival.extend(0..base.len() as NodeId);
            } else if weight(peak) > (enough as i32).max(values.live_in[GENERAL] + 4) {
                self.lazy.run(graph, values, true, &mut self.rival);
            } else {
                break;
            }
            let rival_peak = values.walk(&self.rival, &mut self.readers, |_, _| {});
            if weight(rival_peak) < weight(peak) {
                std::mem::swap(base, &mut self.rival);
                peak = rival_peak;
            }
        }
        let [general, predicates, ..] = peak;
        (general + (predicates - File::Predicate.size() as i32).max(0)) as u32
    }

    /// Lets a value die before its successor is born, where it can: otherwise they need a copy.
    fn add_handover_edges(&mut self, region: &mut Region) {
        let Region { graph, values, base, handovers } = region;
        if handovers.is_empty() {
            return;
        }
        reset(&mut self.places, base.len(), 0);
        reset(&mut self.has_successors, base.len(), false);
        graph.edges.iter().for_each(|edge| self.has_successors[edge.from as usize] = true);
        base.iter().zip(0..).for_each(|(&node, place)| self.places[node as usize] = place);
        let reads = base.iter().flat_map(|&node| values.uses(node).iter().map(move |&value| (value, node)));
        self.users.fill(values.values.len(), reads);
        for &(value, heir) in handovers.iter() {
            let users = self.users.get(value);
            let Some(last) = users.iter().map(|&user| self.places[user as usize] as usize).max() else {
                continue;
            };
            let place = self.places[heir as usize] as usize;
            if last > place {
                if self.has_successors[heir as usize] || last - place > MAX_SINK {
                    continue;
                }
                base[place..=last].rotate_left(1);
                (place..=last).for_each(|moved| self.places[base[moved] as usize] = moved as u32);
            }
            for &user in users.iter().filter(|&&user| user != heir) {
                graph.constrain(user, heir);
                self.has_successors[user as usize] = true;
            }
        }
    }
}
