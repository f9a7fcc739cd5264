//! Prefetches into the L2 cache what the same thread of a later block will load.
//!
//! A thread that loads a word or two and ends keeps too few bytes in flight to fill the memory system. The address is
//! the load's own, computed for that block and under that block's conditions, so the program reads it anyway.

use rustc_hash::FxHashMap;

use crate::passes::Context;
use crate::passes::cost::cost;
use crate::passes::prefetcher::{LINE_BYTES, Level, Prefetcher};
use crate::ssa::{Cfg, Dominators, Instruction, LoopId, Loops, SsaValue, Terminator};
use crate::{Block, Cond, Function, FunctionKind, Inst, Op, Pos, Sign, Special, Type, Value, Values};

/// A load is looked at only under so many branches.
const MAX_DEPTH: usize = 6;

bitflags::bitflags! {
    /// What a value follows from.
    #[derive(Clone, Copy, PartialEq)]
    struct Sources: u8 {
        const BLOCK = 1;
        const THREAD = 2;
        /// The first iteration of the kernel's first loop, which is often its only one.
        const LOOP = 4;
        /// Anything else, such as memory or a second dimension.
        const UNKNOWN = 8;
    }
}

/// Neighbouring loads.
struct Stream {
    /// The instruction before which the prefetch goes.
    home: (Block, usize),
    pos: Pos,
    address: Value,
    offset: i32,
    /// Each with the value that it must have.
    conditions: Vec<(Value, bool)>,
}

impl Stream {
    fn roots(&self) -> impl Iterator<Item = Value> {
        self.conditions.iter().map(|&(test, _)| test).chain([self.address])
    }
}

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function, context: &Context) -> bool {
    let settings = &context.settings.optimizer;
    let bytes = || function.insts().filter_map(Inst::global_load).map(|access| u32::from(access.size)).sum();
    if function.kind != FunctionKind::Kernel
        || !context.hardware.gains_by_prefetch
        || function.body.inst_count() > settings.prefetch_kernel_limit
        || !(1..=settings.prefetch_byte_limit).contains(&bytes())
    {
        return false;
    }
    let (slices, mut streams) = find_streams(function);
    let slice = slices.of(streams.iter().flat_map(Stream::roots));
    let added = slice.iter().filter(|inst| slices.sources(inst.results()[0]).contains(Sources::BLOCK));
    let is_cheap =
        added.map(|inst| cost(inst, &function.values)).sum::<u32>() <= settings.prefetch_cost_limit;
    if !is_cheap || streams.is_empty() {
        return false;
    }
    let prefetcher = Prefetcher::new(function, Level::L2);
    // From the last to the first, so that the places stay valid.
    streams.sort_by_key(|stream| std::cmp::Reverse(stream.home.1));
    for stream in &streams {
        let insts = emit(
            stream,
            &slices.of(stream.roots()),
            prefetcher,
            settings.prefetch_distance,
            &mut function.values,
        );
        let (block, place) = stream.home;
        function.body[block].insts.splice(place..place, insts);
    }
    true
}

fn find_streams(function: &Function) -> (Slices, Vec<Stream>) {
    let (body, cfg) = (&function.body, Cfg::new(&function.body));
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(&cfg, &dominators);
    let first_loop = cfg.order().iter().find_map(|&block| loops.innermost(block));
    let (slices, mut streams) = (Slices::new(function, &cfg, &loops, first_loop), Vec::<Stream>::new());
    for &block in cfg.order().iter().filter(|&&block| !body[block].cold) {
        let (known, before_loop) = match loops.innermost(block) {
            None => (Sources::BLOCK | Sources::THREAD, None),
            Some(id) if Some(id) == first_loop => {
                (Sources::UNKNOWN.complement(), dominators.parent(loops.loops[id].header))
            }
            Some(_) => continue,
        };
        for (place, load) in body[block].insts.iter().enumerate() {
            let Some(access) = load.global_load().filter(|_| !load.effects().must_run()) else { continue };
            let home = before_loop.map_or((block, place + 1), |above| (above, body[above].insts.len()));
            let (address, offset) = (load.args()[0], access.offset);
            let is_near = |other: &&mut Stream| {
                other.address == address && other.offset.abs_diff(offset) < LINE_BYTES as u32
            };
            if let Some(stream) = streams.iter_mut().find(is_near) {
                stream.home = if stream.home.0 == home.0 { home } else { stream.home };
            } else if let Some(mut conditions) = conditions(function, &cfg, &dominators, block) {
                conditions.extend(load.guard().map(|guard| (guard, true)));
                let stream = Stream { home, pos: load.pos, address, offset, conditions };
                let is_known = stream.roots().all(|root| known.contains(slices.sources(root)));
                let is_spread = slices.sources(address).contains(Sources::BLOCK | Sources::THREAD);
                streams.extend((is_known && is_spread).then_some(stream));
            }
        }
    }
    (slices, streams)
}

/// The branches that a thread has taken if it is in the block. `None` unless they are all that it takes to get there.
fn conditions(
    function: &Function,
    cfg: &Cfg,
    dominators: &Dominators,
    mut block: Block,
) -> Option<Vec<(Value, bool)>> {
    let mut found = Vec::new();
    for _ in 0..MAX_DEPTH {
        let Some(above) = dominators.parent(block) else { return Some(found) };
        let entries =
            cfg.predecessors(block).iter().filter(|&&from| !dominators.dominates(block, from)).count();
        let rejoins = |&next: &Block| next == block || cfg.successors(next) == [block];
        match &function.body[above].terminator {
            _ if cfg.successors(above).iter().all(rejoins) => {}
            Terminator::Branch(test, [taken, _]) if entries == 1 => {
                found.push((*test, taken.target == block))
            }
            _ => return None,
        }
        block = above;
    }
    None
}

/// The pure instructions that lead to each value.
struct Slices {
    sources: Vec<Sources>,
    defs: FxHashMap<Value, Inst>,
}

impl Slices {
    fn new(function: &Function, cfg: &Cfg, loops: &Loops, first_loop: Option<LoopId>) -> Self {
        let mut slices =
            Self { sources: vec![Sources::UNKNOWN; function.values.count()], defs: FxHashMap::default() };
        let entry = first_loop.and_then(|id| {
            let header = loops.loops[id].header;
            let mut entries = cfg.predecessors(header).iter().filter(|&&from| !loops.contains(id, from));
            entries.next().filter(|_| entries.next().is_none()).map(|&from| (from, header))
        });
        for &block in cfg.order() {
            let data = &function.body[block];
            for inst in data.insts.iter().filter(|inst| inst.effects().is_empty()) {
                let own = match inst.op {
                    Op::Special(Special::Ctaid(0)) => Sources::BLOCK,
                    Op::Special(Special::Tid(0) | Special::LaneId) => Sources::THREAD,
                    Op::Special(Special::Ntid(_) | Special::Nctaid(_)) => Sources::empty(),
                    Op::Special(_) | Op::Undefined | Op::Intrinsic(..) => Sources::UNKNOWN,
                    _ => Sources::empty(),
                };
                slices.add(inst.clone(), own);
            }
            for edge in data.terminator.edges().iter().filter(|edge| entry == Some((block, edge.target))) {
                for (&param, &arg) in function.body[edge.target].params.iter().zip(&edge.args) {
                    slices.add(Inst::new(Op::Copy, &[param], &[arg], data.end_pos), Sources::LOOP);
                }
            }
        }
        slices
    }

    fn add(&mut self, inst: Inst, own: Sources) {
        let &[result] = inst.results() else { return };
        let sources = inst.args().iter().fold(own, |all, &arg| all | self.sources(arg));
        result.index().into_iter().for_each(|index| self.sources[index] = sources);
        self.defs.insert(result, inst);
    }

    fn sources(&self, value: Value) -> Sources {
        value.index().map_or(Sources::empty(), |index| self.sources[index])
    }

    /// The instructions that lead to the values, each after its operands.
    fn of(&self, roots: impl Iterator<Item = Value>) -> Vec<&Inst> {
        let mut slice = Vec::new();
        roots.for_each(|root| self.collect(root, &mut slice));
        slice
    }

    fn collect<'a>(&'a self, value: Value, slice: &mut Vec<&'a Inst>) {
        if let Some(inst) =
            self.defs.get(&value).filter(|_| slice.iter().all(|seen| seen.results() != [value]))
        {
            inst.args().iter().for_each(|&arg| self.collect(arg, slice));
            slice.push(inst);
        }
    }
}

/// All of the slice is copied; the simplifier merges what does not depend on the block.
fn emit(
    stream: &Stream,
    slice: &[&Inst],
    prefetcher: Prefetcher,
    distance: u32,
    values: &mut Values,
) -> Vec<Inst> {
    let (mut out, pos) = (Vec::new(), stream.pos);
    let (distance, flip) = (values.constant(Type::B32, distance.into()), values.constant(Type::Pred, 1));
    let types = Vec::from_iter(slice.iter().map(|inst| values.ty(inst.results()[0])));
    let mut emit = |op, ty, args: &[Value]| values.emit(&mut out, op, ty, args, pos);
    let [threads, here, count] = [Special::Ntid(0), Special::Ctaid(0), Special::Nctaid(0)]
        .map(|it| emit(Op::Special(it), Type::B32, &[]));
    let log = emit(Op::FindHighBit(Sign::Unsigned), Type::B32, &[threads]);
    let blocks = emit(Op::Shr(Sign::Unsigned), Type::B32, &[distance, log]);
    let later = emit(Op::Add, Type::B32, &[here, blocks]);
    let mut guard = emit(Op::Compare(Cond::Lt(Sign::Unsigned)), Type::Pred, &[later, count]);

    let mut names = FxHashMap::default();
    for (inst, ty) in slice.iter().zip(types) {
        let args = Vec::from_iter(inst.args().iter().map(|arg| *names.get(arg).unwrap_or(arg)));
        let is_block = inst.op == Op::Special(Special::Ctaid(0));
        names.insert(inst.results()[0], if is_block { later } else { emit(inst.op, ty, &args) });
    }
    let name = |value: Value| *names.get(&value).unwrap_or(&value);
    for &(test, truth) in &stream.conditions {
        let test = if truth { name(test) } else { emit(Op::Xor, Type::Pred, &[name(test), flip]) };
        guard = emit(Op::And, Type::Pred, &[guard, test]);
    }
    prefetcher.emit(name(stream.address), stream.offset, guard, pos, values, &mut out);
    out
}
