//! Frees the registers that lie idle through a loop whose loads could use them.
//!
//! Thread indices, parameters and what is made from them alone are read again after the loop, at almost no cost.

use cranelift_entity::EntityRef;
use ir::Block;
use ir::settings::Selection;
use ir::ssa::{Cfg, Dominators, Liveness, Loops, SsaValue, remove_dead_code};
use sass::occupancy::{Steps, usable_registers};
use sass::{File, Function, Inst, Op, Reg};

use super::candidates::Candidates;
use super::rewrite;
use crate::pressure::{Peaks, is_cheap};

/// The most instructions that make one such value.
const MAX_CONE: u8 = 3;
/// The most blocks that make it again.
const MAX_READING_BLOCKS: u8 = 2;

/// Returns whether anything changed.
pub(super) fn run(
    function: &mut Function,
    cfg: &Cfg,
    (liveness, peaks): (&Liveness<Reg>, &Peaks),
    steps: Steps,
    settings: &Selection,
) -> bool {
    if !cfg.has_cycle() {
        return false;
    }
    let is_crowded = |block: &Block| {
        wants_registers(&function.body[*block].insts, peaks[block.index()][0], steps, settings)
    };
    let mut crowded: Vec<Block> = cfg.order().iter().copied().filter(is_crowded).collect();
    if crowded.is_empty() {
        return false;
    }
    let loops = Loops::new(cfg, &Dominators::new(cfg));
    crowded.retain(|&block| loops.depth(block) > 0);
    let count = function.virtuals.count();
    let (mut cones, mut reading_blocks) = (vec![0u8; count], vec![(0u8, None); count]);
    let mut candidates = Candidates::none(File::General, count);
    for &block in loops.order() {
        let (data, is_in_loop) = (&function.body[block], loops.depth(block) > 0);
        for inst in data.insts.iter().filter(|inst| !is_in_loop && is_repeatable(inst)) {
            let cone_of = |index: usize| if cones[index] == 0 { MAX_CONE } else { cones[index] };
            let inputs = inst.uses().iter().filter_map(|reg| reg.index()).map(cone_of);
            if let (cone @ ..=MAX_CONE, Some(index)) =
                (inputs.fold(1, u8::saturating_add), inst.defs()[0].index())
            {
                cones[index] = cone;
                candidates.push(inst, block);
            }
        }
        for &reg in data.insts.iter().flat_map(Inst::uses).chain(data.terminator.uses()) {
            if let (Some(place), Some(index)) = (candidates.place(reg), reg.index())
                && candidates.all[place].home != block
                && let (blocks, last) = &mut reading_blocks[index]
                && last.replace(block) != Some(block)
            {
                *blocks = if is_in_loop { u8::MAX } else { blocks.saturating_add(1) };
            }
        }
    }
    let mut chosen = vec![false; count];
    for index in crowded.iter().flat_map(|&block| liveness.live_in(block)).filter_map(SsaValue::index) {
        chosen[index] |= (1..=MAX_READING_BLOCKS).contains(&reading_blocks[index].0);
    }
    if !chosen.contains(&true) {
        return false;
    }
    // An input that a loop reads is live anyway, but perhaps not after it.
    for candidate in candidates.all.iter().rev() {
        if chosen[candidate.inst.defs()[0].number() as usize] {
            for index in candidate.inst.uses().iter().filter_map(|reg| reg.index()) {
                chosen[index] |= reading_blocks[index].0 <= MAX_READING_BLOCKS;
            }
        }
    }
    rewrite::apply(function, &candidates, &chosen, settings);
    remove_dead_code(&mut function.body, function.virtuals.count());
    true
}

/// Whether a block of this pressure has loads that more registers would let start together.
fn wants_registers(insts: &[Inst], peak: u32, steps: Steps, settings: &Selection) -> bool {
    let loads = insts.iter().filter(|inst| inst.op == Op::LDG);
    let (count, words) =
        loads.fold((0, 0), |(count, words), load| (count + 1, words + load.defs().len() as u32));
    if count < settings.remat_idle_loads || peak + words <= usable_registers(steps.first(0)) {
        return false;
    }
    // The steps between these are small, and leaving one of them gains as often as it loses.
    let step = steps.first(peak);
    steps.before(step).is_none_or(|lower| lower == steps.first(0))
        || steps.resident_warps(step) <= settings.remat_idle_warp_limit
}

fn is_repeatable(inst: &Inst) -> bool {
    let is_read = matches!(inst.op, Op::S2R | Op::LDC) && inst.guard().is_none() && inst.effects().is_empty();
    let is_conversion = matches!(inst.op, Op::HADD2 | Op::I2FP) && inst.guard().is_none();
    let Some((def, others)) = inst.defs().split_first() else { return false };
    def.is_virtual()
        && def.file() == File::General
        && others.iter().all(|other| other.is_constant())
        && inst.uses().iter().all(|reg| reg.is_virtual() || reg.is_constant())
        && (is_read || is_conversion || is_cheap(inst, File::General))
}
