//! Lets lanes exchange data, or wait for each other, from different places in the code.
//!
//! PTX lets a `shfl.sync` or a `bar.warp.sync` in one arm of a branch meet one in the other arm, but the hardware
//! gathers only lanes at one instruction. Where that could happen, a run of such operations first tests
//! whether all of its lanes are present. If not, it calls a function that all those places share.
//! Afterwards the lanes of every operation reach the same instruction, which selection relies on.

use std::ops::Range;

use ir::ssa::Instruction;
use ir::{Callee, Cond, Function, FunctionId, Inst, Module, Op, Type, Value};
use rustc_hash::FxHashMap;
use sass::Target;

use super::Builder;
use super::meeting_points::MeetingPoints;
use super::meetings::{self, Site, Surroundings};
use crate::convergence::{Kind, Tiles, warp_op};

/// A run ends after this many instructions of other kinds, which bounds what is duplicated.
const MAX_GAP: usize = 24;

/// Runs on the whole module after optimisation, because it adds functions.
pub fn share_exchanges(module: &mut Module, target: Target, relocatable: bool) {
    let sites: Vec<Vec<Site>> = module.functions.values().map(meetings::sites).collect();
    if sites.iter().all(Vec::is_empty) {
        return;
    }
    let may_wait: Vec<bool> = (module.functions.values().zip(&sites))
        .map(|(function, sites)| match function.is_defined() {
            true => !sites.is_empty() || function.insts().any(|inst| matches!(inst.op, Op::Call(_))),
            false => relocatable,
        })
        .collect();
    let may_wait = |call: &ir::CallSite| match call.callee {
        Callee::Direct(callee) => may_wait[callee.as_u32() as usize],
        Callee::Indirect => true,
    };
    // By kind, the function that holds it, if there is only one.
    let mut holders: FxHashMap<Kind, Option<FunctionId>> = FxHashMap::default();
    for (id, sites) in module.functions.keys().zip(&sites) {
        for site in sites {
            let holder = holders.entry(site.kind).or_insert(Some(id));
            *holder = holder.filter(|&holder| holder == id);
        }
    }
    let mut points = MeetingPoints::new(module, sites.iter().flatten(), target, relocatable);
    for ((id, function), sites) in
        module.functions.iter_mut().zip(sites).filter(|(_, sites)| !sites.is_empty())
    {
        let may_hold = |kind: Kind| relocatable || holders.get(&kind) != Some(&Some(id));
        let around = Surroundings { may_hold: &may_hold, may_wait: &may_wait, is_open: relocatable };
        let sites = meetings::find(function, sites, &around, target);
        if !sites.is_empty() {
            guard_sites(function, &sites, &mut points);
        }
    }
    points.add_to(module);
}

fn guard_sites(function: &mut Function, sites: &[Site], points: &mut MeetingPoints) {
    let tiles = Tiles::new(function);
    for of_block in sites.chunk_by(|a, b| a.block == b.block) {
        let runs = runs(function, of_block);
        Builder::rebuild(function, of_block[0].block, runs, |builder, run| {
            guard_run(builder, &run, &tiles, points)
        });
    }
}

/// `sites` are those of one block.
fn runs(function: &Function, sites: &[Site]) -> Vec<Range<usize>> {
    let insts = &function.body[sites[0].block].insts;
    let is_plain = |inst: &Inst| warp_op(function, inst).is_none() && !matches!(inst.op, Op::Call(_));
    let continues = |last: &Site, next: &Site| {
        let between = &insts[last.position + 1..next.position];
        last.mask == next.mask && between.len() <= MAX_GAP && between.iter().all(is_plain)
    };
    sites.chunk_by(continues).map(|run| run[0].position..run[run.len() - 1].position + 1).collect()
}

fn guard_run(builder: &mut Builder<'_>, run: &[Inst], tiles: &Tiles, points: &mut MeetingPoints) {
    let mask = warp_op(builder.function, &run[0]).and_then(|op| op.mask);
    let mask = mask.unwrap_or_else(|| builder.word(u32::MAX));
    // A lane that is here with another mask is at another operation: in another round of a loop, say.
    let here = match tiles.contains(mask) {
        true => builder.op(Op::ActiveMask, Type::B32, &[]),
        false => builder.op(Op::Peers, Type::B32, &[mask]),
    };
    let present = builder.op(Op::And, Type::B32, &[here, mask]);
    let all_present = builder.op(Op::Compare(Cond::Eq), Type::Pred, &[present, mask]);
    let apart = |builder: &mut Builder<'_>| {
        builder.function.body[builder.block].cold = true;
        copy_run(builder, run, |builder, inst| match warp_op(builder.function, &inst) {
            Some(_) => points.call(builder, &inst),
            None => builder.push(inst),
        })
    };
    builder.choose(all_present, |builder| copy_run(builder, run, Builder::push), apart);
    builder.function.body[builder.block].params = run.iter().flat_map(Inst::results).copied().collect();
}

/// Emits the run with new names for its results, and returns those.
fn copy_run<'a>(
    builder: &mut Builder<'a>,
    run: &[Inst],
    mut emit: impl FnMut(&mut Builder<'a>, Inst),
) -> Vec<Value> {
    let mut names = Vec::new();
    let mut renamed = FxHashMap::default();
    for mut inst in run.iter().cloned() {
        inst.uses_mut().iter_mut().for_each(|value| *value = *renamed.get(value).unwrap_or(value));
        for result in inst.defs_mut() {
            let fresh = builder.function.values.fresh(builder.ty(*result));
            renamed.insert(*result, fresh);
            names.push(fresh);
            *result = fresh;
        }
        emit(builder, inst);
    }
    names
}
