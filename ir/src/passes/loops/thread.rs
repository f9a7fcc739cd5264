//! Jump threading: an edge that decides the branch of its target gets a copy of that block, which then folds.
//!
//! Lanes that came together at the block must still do so before they do any work, so an edge is threaded only to
//! where the branch's paths meet anyway, or to a successor that no other edge can lead to.

use super::EdgeId;
use super::copier::Copier;
use crate::passes::cost::total_cost;
use crate::ssa::{Cfg, Incoming, Instruction, Terminator};
use crate::{Block, Cond, Function, Op, Settings, Value};

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function, settings: &Settings) -> bool {
    if function.body.blocks.len() < 4 {
        return false;
    }
    let cfg = Cfg::new(&function.body);
    let incoming = Incoming::new(&cfg);
    let (mut threaded, mut is_taken) = (Vec::new(), vec![false; cfg.block_count()]);
    for &block in
        cfg.order().iter().filter(|&&block| cfg.predecessors(block).len() > 1 && !cfg.is_cycle_entry(block))
    {
        let data = &function.body[block];
        let Terminator::Branch(test, ref edges) = data.terminator else { continue };
        if cfg.predecessors(block).iter().any(|from| is_taken[from.as_u32() as usize])
            || edges.iter().any(|edge| cfg.is_cycle_entry(edge.target))
            || total_cost(&data.insts, &function.values)
                >= settings.at(data.end_pos).optimizer.threading_limit
            || data.insts.iter().any(|inst| !inst.effects().is_empty())
        {
            continue;
        }
        let outcomes: Vec<_> = (incoming.of(block).iter())
            .map(|&(from, index)| EdgeId(from, index as usize))
            .map(|edge| (edge, known(function, &cfg, edge, test, 4).map(|bits| 1 - bits as usize)))
            .collect();
        let rivals = [0, 1].map(|way| outcomes.iter().filter(|it| it.1 != Some(1 - way)).count());
        let keeps_lanes = |way: usize| rivals[way] == 1 || cfg.predecessors(edges[way].target).len() > 1;
        let chosen: Vec<_> =
            outcomes.iter().filter(|it| it.1.is_some_and(keeps_lanes)).map(|it| it.0).collect();
        if !chosen.is_empty() {
            is_taken[block.as_u32() as usize] = true;
            // One edge keeps the original reachable.
            threaded.push((block, chosen[..chosen.len().min(outcomes.len() - 1)].to_vec()));
        }
    }
    if threaded.is_empty() {
        return false;
    }
    let mut copier = Copier::new(function, threaded.iter().map(|(block, _)| std::slice::from_ref(block)));
    for (block, edges) in &threaded {
        for edge in edges {
            let copy = copier.copy(function, &[*block]);
            edge.redirect(function, copy);
        }
    }
    copier.finish(function);
    true
}

/// The bits that a value has at the end of the edge's target.
fn known(function: &Function, cfg: &Cfg, edge: EdgeId, value: Value, depth: u32) -> Option<u64> {
    let data = &function.body[edge.get(function).target];
    let operand = |value| known(function, cfg, edge, value, depth.checked_sub(1)?);
    if let Some(place) = data.params.iter().position(|&param| param == value) {
        return function.values.bits(edge.get(function).args[place]);
    }
    let Some(inst) = data.insts.iter().find(|inst| inst.results() == [value]) else {
        return function.values.bits(value).or_else(|| decided(function, cfg, edge, value));
    };
    match (inst.op, inst.args()) {
        (Op::Xor, &[left, right]) => Some(operand(left)? ^ operand(right)?),
        (Op::And, &[left, right]) => Some(operand(left)? & operand(right)?),
        (Op::Compare(Cond::Eq), &[left, right]) => Some((operand(left)? == operand(right)?).into()),
        (Op::Compare(Cond::Ne), &[left, right]) => Some((operand(left)? != operand(right)?).into()),
        _ => None,
    }
}

/// The predicate's value, if the edge or the only one before it is a way of a branch on it.
fn decided(function: &Function, cfg: &Cfg, EdgeId(from, index): EdgeId, predicate: Value) -> Option<u64> {
    let tests = |block: Block| matches!(function.body[block].terminator, Terminator::Branch(test, _) if test == predicate);
    match *cfg.predecessors(from) {
        _ if tests(from) => Some((index == 0).into()),
        [before] if tests(before) => Some((cfg.successors(before)[0] == from).into()),
        _ => None,
    }
}
