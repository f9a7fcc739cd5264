//! Loop-invariant motion.
//!
//! A pure instruction leaves as many loops as its operands allow, and so does a shuffle of a converged warp.
//! A load leaves a loop that orders nothing
//! and does not write its space, if every iteration runs it. Cold blocks are left alone, and so is an
//! instruction whose results would raise the loop's estimated pressure above the limit. Little leaves a block
//! under a condition: many loops run only once or twice, and it would run where it had not.

use cranelift_entity::EntityRef;

use super::{Block, Body, Cfg, Dominators, Instruction, LoopId, Loops, Pressure, SsaValue, use_counts};
use crate::Effects;
use crate::settings::Optimizer;

/// The union of the effects in each loop, by [`LoopId`].
pub fn loop_effects<I: Instruction>(body: &Body<I>, loops: &Loops) -> Vec<Effects> {
    let mut effects = vec![Effects::empty(); loops.loops.len()];
    for &block in loops.order() {
        if let Some(id) = loops.innermost(block) {
            effects[id.index()] |= body[block].insts.iter().map(Instruction::effects).collect();
        }
    }
    for (id, data) in loops.loops.iter() {
        if let Some(parent) = data.parent {
            effects[parent.index()] = effects[parent.index()] | effects[id.index()];
        }
    }
    effects
}

struct Home<I> {
    /// The immediate dominator of the header.
    above: Block,
    /// Whether the only way in is one edge from `above`.
    single_entry: bool,
    /// The last block that every iteration runs.
    always_run: Block,
    /// Whether the warp is whole both in `above` and in the header.
    is_converged: bool,
    spare_registers: i64,
    shuffles: u32,
    speculated: u32,
    hoisted: Vec<I>,
}

/// `register_limit` is told the most that are live so far.
/// `weight` gives the registers that a value takes. `allow(instruction, its block, loop header)` can veto
/// each step outward. Edges are split where a preheader is needed. Returns whether anything moved.
pub fn hoist_invariants<I: Instruction>(
    body: &mut Body<I>,
    value_count: usize,
    register_limit: impl FnOnce(u32) -> u32,
    settings: &Optimizer,
    weight: impl Fn(I::Value) -> u32,
    mut allow: impl FnMut(&I, Block, Block) -> bool,
) -> bool {
    let cfg = Cfg::new(body);
    if !cfg.has_cycle() {
        return false;
    }
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(&cfg, &dominators);
    let effects_of_loops = loop_effects(body, &loops);
    let pressure = Pressure::new(body, &loops, value_count, &weight);
    let register_limit = register_limit(pressure.of_function());
    let mut homes: Vec<Home<I>> = (loops.loops.keys())
        .map(|id| {
            let spare = i64::from(register_limit) - i64::from(pressure.of_loop(&loops, id));
            home(body, &cfg, &dominators, &loops, id, spare)
        })
        .collect();
    // A value that outlives a call takes a register that is dear, and saves little beside that call.
    for &block in loops.order().iter().filter(|&&block| !body[block].cold) {
        let around = loops.innermost(block).filter(|_| body[block].insts.iter().any(I::is_call));
        for id in std::iter::successors(around, |&id| loops.loops[id].parent) {
            homes[id.index()].spare_registers = 0;
        }
    }
    let conditions = conditions_above(&cfg, &dominators, &loops);
    let mut remaining_uses = use_counts(body, value_count);
    let mut def_blocks = vec![Block::ENTRY; value_count];

    for &block in loops.order() {
        let mut define = |values: &[I::Value], place: Block| {
            values.iter().filter_map(|value| value.index()).for_each(|index| def_blocks[index] = place);
        };
        define(&body[block].params, block);
        body[block].insts.iter().for_each(|inst| define(inst.defs(), block));
        let Some(innermost) = loops.innermost(block).filter(|_| !body[block].cold) else { continue };
        let (mut destinations, is_converged) = (Vec::new(), !body[block].divergent);
        let leaving = body[block].insts.extract_if(.., |inst| {
            let operands = || inst.uses().iter().filter_map(|&value| Some((value, value.index()?)));
            let varies = |id| operands().any(|(_, index)| loops.contains(id, def_blocks[index]));
            let is_shuffle = inst.is_shuffle() && is_converged;
            let effects = if is_shuffle { Effects::empty() } else { inst.effects() };
            if varies(innermost) || effects.must_run() || effects.contains(Effects::CONVERGENT) {
                return false;
            }
            let gained: u32 =
                inst.defs().iter().filter(|def| def.index().is_some()).map(|&def| weight(def)).sum();
            let freed: u32 = operands()
                .filter(|&(_, index)| remaining_uses[index] == 1)
                .map(|(value, _)| weight(value))
                .sum();
            let cost = i64::from(gained) - i64::from(freed);
            let (mut left, mut next, mut place) = (None, Some(innermost), block);
            while let Some(id) = next.filter(|&id| !varies(id)) {
                let home = &mut homes[id.index()];
                let around = effects_of_loops[id.index()];
                let safe = (effects.is_empty() && (home.is_converged || !is_shuffle))
                    || (!is_shuffle
                        && left.is_none()
                        && home.single_entry
                        && dominators.dominates(block, home.always_run)
                        && !around.intersects(Effects::ORDERED | Effects::ASYNC)
                        && !around.clobbered_reads().intersects(effects));
                let has_room = cost <= home.spare_registers.max(0)
                    || is_shuffle && home.shuffles < settings.hoist_sure_shuffles;
                let has_home = home.single_entry || loops.innermost(home.above) == loops.loops[id].parent;
                let header = loops.loops[id].header;
                let rarity = conditions[place.index()].saturating_sub(conditions[header.index()]);
                let pays = rarity == 0 || home.speculated * rarity < settings.hoist_speculation_limit;
                if !(safe && has_room && has_home && pays && allow(inst, block, header)) {
                    break;
                }
                home.spare_registers -= cost;
                home.speculated += u32::from(rarity > 0);
                home.shuffles += u32::from(is_shuffle);
                (left, next, place) = (Some(id), loops.loops[id].parent, home.above);
            }
            let Some(id) = left else { return false };
            operands().for_each(|(_, index)| remaining_uses[index] -= 1);
            inst.defs().iter().filter_map(|def| def.index()).for_each(|index| def_blocks[index] = place);
            destinations.push(id);
            true
        });
        let leaving: Vec<I> = leaving.collect();
        for (inst, id) in leaving.into_iter().zip(destinations) {
            homes[id.index()].hoisted.push(inst);
        }
    }

    let mut changed = false;
    for (data, home) in loops.loops.values().zip(homes).filter(|(_, home)| !home.hoisted.is_empty()) {
        let successors = cfg.successors(home.above);
        let preheader = match successors.iter().position(|&target| target == data.header) {
            Some(edge_index) if home.single_entry && successors.len() > 1 => {
                body.split_edge(home.above, edge_index)
            }
            _ => home.above,
        };
        body[preheader].insts.extend(home.hoisted);
        changed = true;
    }
    changed
}

/// By block: how many branches lead to it that an iteration of its loops could also take the other way.
fn conditions_above(cfg: &Cfg, dominators: &Dominators, loops: &Loops) -> Vec<u32> {
    let (mut conditions, mut chooses) = (vec![0; cfg.block_count()], vec![false; cfg.block_count()]);
    for &block in cfg.order() {
        let stays = |next: &&Block| loops.innermost(block).is_none_or(|id| loops.contains(id, **next));
        chooses[block.index()] = cfg.successors(block).iter().filter(stays).count() > 1;
        let Some(parent) = dominators.parent(block) else { continue };
        let is_choice = cfg.predecessors(block).len() == 1 && chooses[parent.index()];
        conditions[block.index()] = conditions[parent.index()] + u32::from(is_choice);
    }
    conditions
}

fn home<I: Instruction>(
    body: &Body<I>,
    cfg: &Cfg,
    dominators: &Dominators,
    loops: &Loops,
    id: LoopId,
    spare_registers: i64,
) -> Home<I> {
    let header = loops.loops[id].header;
    let ends_iteration = |block: &Block| {
        cfg.successors(*block).iter().any(|&next| next == header || !loops.contains(id, next))
    };
    let ends = loops.blocks(id).iter().copied().filter(ends_iteration);
    let above = dominators.parent(header).unwrap_or(Block::ENTRY);
    Home {
        above,
        is_converged: !body[above].divergent && !body[header].divergent,
        single_entry: cfg.predecessors(header).iter().filter(|&&from| !loops.contains(id, from)).count() == 1,
        always_run: ends.reduce(|first, second| dominators.common(first, second)).unwrap_or(header),
        spare_registers,
        shuffles: 0,
        speculated: 0,
        hoisted: Vec::new(),
    }
}
