//! The graph and the values of one block in SSA form.

use ir::settings::Scheduling;
use ir::ssa::{Block, Cfg, Liveness, SsaValue, Subset, Terminator};
use sass::latency::{Class, Latencies, Pipe, Read};
use sass::{Family, File, Function, Inst, Mod, Op, Reg, Src};

use super::warpgroup::Wgmmas;
use crate::balance;
use crate::graph::{Graph, NodeId};
use crate::ordering::{Freedom, Ordering};
use crate::pressure::{Value, ValueId, Values};

/// A block, ready for the list scheduler.
#[derive(Default)]
pub struct Region {
    pub graph: Graph,
    pub values: Values,
    pub base: Vec<NodeId>,
    /// Pairs of a value and the instruction whose result should take over its register.
    pub handovers: Vec<(ValueId, NodeId)>,
    /// For [`let_mmas_rise`](crate::ordering::let_mmas_rise).
    pub needless_edges: Vec<(usize, Option<NodeId>)>,
    /// The registers that it loads from global memory and stores there.
    pub global_words: u32,
    /// How often it is assumed to run.
    pub weight: f32,
    /// The share of its waits for want of registers that a prefetch removes.
    pub hidden_share: f32,
    /// Its register count in a warp-specialised kernel.
    pub register_budget: Option<u32>,
    /// The registers that it may use beyond the count, for which allocation spills values that lie idle.
    pub overdraft: u32,
    /// Those in force in its loop.
    pub settings: Scheduling,
}

pub struct Builder<'a> {
    function: &'a Function,
    liveness: Liveness<Reg>,
    /// The values of each file.
    files: [Subset; File::ALL.len()],
    latencies: Latencies,
    ordering: Ordering,
    wgmmas: Wgmmas,
    /// For each virtual register, the last block that named it, its number there, and its last reader.
    locals: Vec<(Option<Block>, ValueId, NodeId)>,
}

impl<'a> Builder<'a> {
    pub fn new(function: &'a Function, cfg: &Cfg) -> Self {
        let liveness = Liveness::new(&function.body, cfg, function.virtuals.count());
        Self {
            function,
            files: File::ALL.map(|file| liveness.subset(|value| value.file() == file)),
            liveness,
            latencies: Latencies::new(function.target),
            ordering: Ordering::default(),
            wgmmas: Wgmmas::new(function, cfg),
            locals: vec![(None, 0, 0); function.virtuals.count()],
        }
    }

    pub fn build(&mut self, block: Block, settings: Scheduling) -> Region {
        let data = &self.function.body[block];
        let mut region = Region { settings, ..Region::default() };
        region.graph.nodes.reserve(data.insts.len());
        region.graph.edges.reserve(data.insts.len() * 3);
        region.values.values.reserve(data.insts.len() * 2);
        region.values.operands.reserve(data.insts.len() * 4);
        region.values.bounds.reserve(data.insts.len());
        self.ordering.start_block(&settings);
        self.wgmmas.start_block();
        // Beside other loads, the read-only ones are usually the stream from memory, and the others hit a cache.
        // That does not hold where the others are written back.
        let is_mixed = data.insts.iter().any(|inst| inst.op == Op::LDG && !is_read_only(inst))
            && data.insts.iter().all(|inst| inst.op != Op::STG);
        let head_start = if is_mixed { settings.read_only_head_start } else { 0 };
        data.insts.iter().for_each(|inst| self.add(block, inst, head_start, &mut region));
        region.needless_edges = self.ordering.take_needless_edges();
        region.values.count_births();

        let known = |reg: Reg| self.known(block, reg);
        let params = data
            .params
            .iter()
            .copied()
            .filter(|&param| known(param).is_some() || self.liveness.is_live_out(block, param));
        region.values.live_in =
            std::array::from_fn(|file| self.liveness.count_live_in(block, &self.files[file]) as i32);
        for reg in params.filter(|reg| reg.file() != File::Barrier) {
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
    fn add(&mut self, block: Block, inst: &Inst, head_start: u32, region: &mut Region) {
        let Region { graph, values, handovers, global_words, .. } = region;
        let latencies = self.latencies;
        let (node, class) = graph.push(inst, latencies);
        if class == Class::Global {
            *global_words += inst.dst(0).regs.len().max(inst.src_if_named(Src::Data).regs.len()) as u32;
        }
        if class == Class::Alu && balance::is_flexible(inst, self.function.target) {
            graph.nodes[node as usize].pipe = Pipe::None;
        }
        // The instructions that name barriers are all ordered.
        let is_tracked = |reg: &Reg| reg.is_virtual() && reg.file() != File::Barrier;
        let guard = inst.guard().map(|guard| guard.predicate);
        let start = values.operands.len() as u32;
        let mut factors = Vec::new();
        if class == Class::GroupMma {
            self.wgmmas.start(inst, node, self.function.target);
        } else if class == Class::GroupWait
            && let Some((first, cycles, held)) = self.wgmmas.end(inst)
        {
            graph.depend(first, cycles);
            factors = held;
        }
        for reg in inst.uses().iter().chain(&factors).copied().filter(is_tracked) {
            let (id, is_new) = self.name(block, reg, node, values);
            if !is_new {
                continue;
            }
            values.operands.push(id);
            values.values[id as usize].user_count += 1;
            if let Some(def) = values.get(id).def {
                let read = if Some(reg) == guard { Read::Early } else { Read::Operand };
                let is_streamed =
                    head_start > 0 && is_read_only(&self.function.body[block].insts[def as usize]);
                let latency = latencies.expected_distance(graph.class(def), reg.file(), class, read);
                graph.depend(def, latency + if is_streamed { head_start } else { 0 });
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
        let is_pinned = writes_physical || copies_barrier || inst.op.is(Family::PREDICATE_MASK);
        let freedom = match is_pinned {
            true => Freedom::Pinned,
            false if self.wgmmas.are_unrelated_to(inst) => Freedom::Unrelated,
            false => Freedom::Usual,
        };
        self.ordering.add(
            graph,
            inst,
            freedom,
            |reg| if reg.is_virtual() { reg.number() } else { u32::MAX - 1 },
        );
    }
}

fn is_read_only(inst: &Inst) -> bool {
    inst.op == Op::LDG && inst.has(Mod::CONSTANT)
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
