//! Orders each block before allocation.
//!
//! Needs SSA form, and moves nothing from one block to another. Each block first gets the order that needs
//! the fewest registers. The fullest block then sets a register count for the function, and the list
//! scheduler spends what that count leaves over on hiding latency.

mod base;
mod chains;
mod crossing;
mod region;
mod search;
mod stores;
mod warpgroup;

use ir::Settings;
use ir::ssa::{Cfg, Dominators, Loops};
use rustc_hash::FxHashSet;
use sass::budgets::{counts_by_block, is_warp_specialised};
use sass::occupancy::{Steps, usable_registers};
use sass::{Function, Inst, Mod, Op};

use crate::graph::{permute, prefetches_to_l1};
use crate::ordering::let_mmas_rise;
use base::Scratch;
use region::Builder;

/// The general registers that an order was made for.
#[derive(Clone, Copy, Debug)]
pub struct Aim {
    /// The last count of a step of occupancy, or the limit.
    pub count: u32,
    /// The most values that are live at once in the most frugal order that was found.
    pub live_values: u32,
    /// The modelled cycles for each warp, over all launches.
    pub time: f32,
}

fn is_prefetch(inst: &Inst) -> bool {
    prefetches_to_l1(inst) || inst.op == Op::CCTL && inst.has(Mod::PF2)
}

pub fn order(function: &mut Function, steps: Steps, settings: &Settings) -> Aim {
    for data in function.body.blocks.values_mut() {
        stores::sort(&mut data.insts, &settings.at(data.end_pos).scheduling);
    }
    let cfg = Cfg::new(&function.body);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let (mut builder, mut scratch) = (Builder::new(function, &cfg), Scratch::default());
    let budgets =
        is_warp_specialised(function).then(|| counts_by_block(function, &cfg, steps.register_limit));
    let prefetches = |block: &&ir::Block| function.body[**block].insts.iter().any(is_prefetch);
    let prefetching: FxHashSet<_> =
        cfg.order().iter().filter(prefetches).filter_map(|&block| loops.innermost(block)).collect();
    let (mut least, mut blocks, mut regions) = (0, Vec::new(), Vec::new());
    for &block in cfg.order() {
        let mut region = builder.build(block, settings.at(function.body[block].end_pos).scheduling);
        region.register_budget = budgets.as_ref().map(|counts| counts[block.as_u32() as usize]);
        let enough = least.max(usable_registers(steps.first(0)));
        let enough = region.register_budget.map_or(enough, |count| enough.min(usable_registers(count)));
        let limit = usable_registers(region.register_budget.unwrap_or(steps.register_limit));
        least = least.max(scratch.choose_base(&mut region, enough, limit));
        if region.base.len() > 1 {
            region.weight = function.frequency(&loops, block);
            if loops.innermost(block).is_some_and(|id| prefetching.contains(&id)) {
                region.hidden_share = region.settings.prefetch_hidden_share;
            }
            if loops.depth(block) > 0 && region.global_words > 0 {
                region.overdraft = region.settings.loop_overdraft;
            }
            blocks.push(block);
            regions.push(region);
        }
    }
    for region in &mut regions {
        scratch.gather_stores(region, usable_registers(region.register_budget.unwrap_or(steps.first(least))));
        scratch.add_handover_edges(region);
        // Beside global loads they would hide the want of registers from the model.
        if region.settings.mmas_rise && region.global_words == 0 {
            let_mmas_rise(&mut region.graph, &region.needless_edges);
        }
    }
    let (count, time, orders) = search::run(&regions, steps, least, &settings.scheduling);
    for (block, mut order) in blocks.into_iter().zip(orders) {
        permute(&mut function.body[block].insts, &mut order);
    }
    Aim { count, live_values: least, time }
}
