//! Prefetches what the next iteration of a loop will load.
//!
//! Unlike a load that starts early, a prefetch holds no register and may pass stores. It is guarded by the loop's own
//! test, so only lines that the program reads are fetched.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ahead::Ahead;
use super::{Nest, Simple};
use crate::intrinsic::{CacheControl, IntrinsicOp};
use crate::passes::Context;
use crate::passes::prefetcher::{LINE_BYTES, Level, Prefetcher};
use crate::passes::strides::Strides;
use crate::ssa::{self, Instruction, SsaValue};
use crate::{Block, CacheOp, Effects, Eviction, Function, FunctionKind, Inst, Op, Type, Value};

struct Plan {
    ahead: Ahead,
    /// One for each line.
    loads: Vec<Inst>,
    /// The instruction before which the prefetches go.
    home: (Block, usize),
    level: Level,
}

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function, context: &Context) -> bool {
    if function.kind != FunctionKind::Kernel || !context.hardware.gains_by_prefetch {
        return false;
    }
    let Some(nest) = Nest::new(function) else { return false };
    let loops = &nest.loops;
    let is_short = |found: &Simple| {
        let limit = found.settings(function, context.settings).prefetch_loop_limit;
        found.blocks.len() <= limit as usize && found.cost(function) <= limit
    };
    let found: Vec<_> = (nest.simple_loops().filter(is_short))
        .filter_map(|found| Some((Ahead::new(function, &nest, &found)?, found)))
        .collect();
    if found.is_empty() {
        return false;
    }
    let heads = |block| {
        Some(&loops.loops[loops.innermost(block)?]).filter(|it| it.header == block).map(|it| it.depth)
    };
    let strides = Strides::guess(function, loops.order(), heads);
    let planner = Planner {
        function,
        nest: &nest,
        second_passes: second_passes(function, &nest, &strides),
        strides,
        use_counts: OnceCell::new(),
        kernel_forbids_l1: OnceCell::new(),
    };
    let plans: Vec<_> =
        found.into_iter().filter_map(|(ahead, found)| planner.plan(ahead, &found, context)).collect();
    plans.iter().for_each(|plan| plan.apply(function));
    !plans.is_empty()
}

/// The addresses of loads through a pointer that an earlier loop has read, before a reduction or a barrier.
fn second_passes(function: &Function, nest: &Nest, strides: &Strides) -> FxHashSet<Value> {
    let (mut first_reads, mut found, mut meetings) = (FxHashMap::default(), FxHashSet::default(), 0);
    for &block in nest.loops.order() {
        let id = nest.loops.innermost(block);
        for inst in &function.body[block].insts {
            meetings += u32::from(inst.effects().contains(Effects::CONVERGENT));
            if let Some(base) = inst.global_load().and(id).and_then(|_| strides.base(inst.args()[0])) {
                let (reader, time) = *first_reads.entry(base).or_insert((id, meetings));
                found.extend((reader != id && time < meetings).then_some(inst.args()[0]));
            }
        }
    }
    found
}

struct Planner<'a> {
    function: &'a Function,
    nest: &'a Nest,
    strides: Strides,
    second_passes: FxHashSet<Value>,
    use_counts: OnceCell<Vec<u32>>,
    kernel_forbids_l1: OnceCell<bool>,
}

impl Planner<'_> {
    fn plan(&self, ahead: Ahead, found: &Simple, context: &Context) -> Option<Plan> {
        let Self { function, nest, strides, second_passes, .. } = self;
        let (depth, steps) = (nest.loops.depth(ahead.header), ahead.steps(function));
        let settings = found.settings(function, context.settings);
        let written = self.written_ahead(found);
        let (mut loads, mut scalars, mut lines, mut home) =
            (Vec::new(), Vec::new(), FxHashSet::default(), None);
        let (mut has_stored, mut is_serial, mut bytes) = (false, false, 0);
        for block in found.blocks.iter().copied().filter(|&block| nest.always_runs(found, block)) {
            for (place, inst) in function.body[block].insts.iter().enumerate() {
                has_stored |= inst.effects().contains(Effects::WRITES_GLOBAL);
                let Some(access) = inst.global_load().filter(|_| !inst.effects().must_run()) else {
                    continue;
                };
                let address = inst.args()[0];
                let advances = inst.guard().into_iter().chain([address]).all(|value| ahead.is_early(value))
                    && steps.get(&address).is_some_and(|&step| step >= LINE_BYTES as u64 / 2)
                    && !second_passes.contains(&address)
                    && strides.base(address).is_none_or(|base| !written.contains(&base));
                // A scale or a count beside each row adds little traffic, but would keep the iteration waiting.
                if advances
                    && scalars.len() < settings.prefetch_loop_scalars
                    && strides.is_scalar_of_block(address, depth)
                {
                    scalars.extend(lines.insert(line_of(inst)).then(|| inst.clone()));
                    continue;
                }
                bytes += u32::from(access.size);
                if !advances || strides.coalesced(address).is_none() || !strides.is_read_once(address, depth)
                {
                    continue;
                }
                is_serial |= has_stored && !access.invariant;
                if home.is_none_or(|(first, _)| first == block && !has_stored) {
                    home = Some((block, place + 1));
                }
                if lines.insert(line_of(inst)) {
                    loads.push(inst.clone());
                }
            }
        }
        let (most_bytes, most_lines) = match is_serial {
            true => (settings.prefetch_serial_bytes, settings.prefetch_serial_lines),
            false => (settings.prefetch_loop_bytes, settings.prefetch_loop_lines),
        };
        let home = home.filter(|_| bytes <= most_bytes && loads.len() <= most_lines)?;
        loads.append(&mut scalars);
        let level = if self.may_store_to(&loads, &ahead, found) { Level::L2 } else { self.level(found) };
        Some(Plan { level, ahead, loads, home })
    }

    /// The pointers through which the loop writes where it has not just read. Its next iteration may read that, and a
    /// prefetch would only make the store wait for the old bytes.
    fn written_ahead(&self, found: &Simple) -> FxHashSet<Value> {
        let (mut read, mut bases) = (FxHashSet::default(), FxHashSet::default());
        for inst in found.blocks.iter().flat_map(|&block| &self.function.body[block].insts) {
            let Some(line) = line_of(inst) else { continue };
            if matches!(inst.op, Op::Load(_)) {
                read.insert(line);
            } else if !read.contains(&line) {
                bases.extend(self.strides.base(line.0));
            }
        }
        bases
    }

    /// Whether an iteration may write a line that it has prefetched, through any pointer. A store to a line that is on
    /// its way to the L1 cache holds up the whole SM.
    fn may_store_to(&self, loads: &[Inst], ahead: &Ahead, found: &Simple) -> bool {
        let body = &self.function.body;
        let insts = || found.blocks.iter().flat_map(|&block| &body[block].insts);
        let params = &body[ahead.header].params;
        let varies = |value: Value| {
            !ahead.is_early(value)
                || params.contains(&value)
                || ahead.early.iter().any(|inst| inst.results().contains(&value))
        };
        loads.iter().any(|load| load.effects().contains(Effects::READS_GLOBAL))
            && insts().any(|inst| {
                inst.effects().contains(Effects::WRITES_GLOBAL)
                    && inst.args().first().is_none_or(|&it| varies(it))
            })
    }

    fn level(&self, found: &Simple) -> Level {
        let insts = || found.blocks.iter().flat_map(|&block| &self.function.body[block].insts);
        // At a barrier it learns what the other warps have, wherever they are.
        let kernel_forbids = || {
            *self.kernel_forbids_l1.get_or_init(|| self.function.insts().any(|inst| self.forbids_l1(inst)))
        };
        match insts().any(|inst| self.forbids_l1(inst) || inst.is_barrier() && kernel_forbids()) {
            true => Level::L2,
            false => Level::L1,
        }
    }

    /// Whether it may end the thread, learns of another block's writes, or wants to keep data out of the L1 cache.
    fn forbids_l1(&self, inst: &Inst) -> bool {
        let Self { function, use_counts, .. } = self;
        let is_read = |value: &Value| {
            let counts = use_counts.get_or_init(|| ssa::use_counts(&function.body, function.values.count()));
            value.index().is_some_and(|index| counts[index] > 0)
        };
        match inst.op {
            _ if inst.is_barrier() => false,
            Op::Intrinsic(id, _)
                if function.intrinsics[id].op == IntrinsicOp::CacheControl(CacheControl::PrefetchL2) =>
            {
                false
            }
            Op::Call(site) => !function.calls[site].is_slow_path,
            Op::Atomic(..) => inst.effects().contains(Effects::FENCE) || inst.results().iter().any(is_read),
            Op::Load(access) if access.has_policy || access.eviction != Eviction::Normal => true,
            Op::Load(access) if !matches!(access.cache, CacheOp::Default | CacheOp::Ca) => true,
            _ => inst.effects().intersects(Effects::ORDERED | Effects::ASYNC),
        }
    }
}

/// Equal for accesses that probably share a line.
fn line_of(inst: &Inst) -> Option<(Value, i32)> {
    inst.op.access().map(|access| (inst.args()[0], access.offset.div_euclid(LINE_BYTES)))
}

impl Plan {
    fn apply(&self, function: &mut Function) {
        let (prefetcher, mut out) = (Prefetcher::new(function, self.level), Vec::new());
        let (next, goes_on) = self.ahead.next(function, &mut out);
        let values = &mut function.values;
        for load in &self.loads {
            let guard = load.guard().map_or(goes_on, |guard| {
                values.emit(&mut out, Op::And, Type::Pred, &[next.get(guard), goes_on], load.pos)
            });
            let offset = load.op.access().map_or(0, |access| access.offset);
            prefetcher.emit(next.get(load.args()[0]), offset, guard, load.pos, values, &mut out);
        }
        let (block, place) = self.home;
        function.body[block].insts.splice(place..place, out);
    }
}
