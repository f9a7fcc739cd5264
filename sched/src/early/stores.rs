//! Keeps stores together that each fill a part of the same sectors.
//!
//! The cache merges such stores only if they arrive close in time. Apart, each is a write of its own to the next
//! level, which was seen to more than double the traffic there.

use ir::Effects;
use ir::settings::Scheduling;
use sass::{Inst, Op, Reg};

use crate::address::Address;
use crate::graph::{Graph, NodeId};

/// Sorts each run of global stores through one base by address, at the place of its last. Needs SSA form.
pub fn sort(insts: &mut [Inst], settings: &Scheduling) {
    let mut run: Vec<(usize, Address)> = Vec::new();
    for place in 0..insts.len() {
        let effects = insts[place].effects();
        if (effects - Effects::MAY_FAULT).is_empty() {
            continue;
        }
        let is_plain = insts[place].op == Op::STG && !effects.contains(Effects::ORDERED);
        let address = is_plain.then(|| Address::of(&insts[place], &Reg::number)).flatten();
        let joins = |address: Address| run.iter().all(|(_, other)| address.is_apart_from(other));
        if !address.is_some_and(joins) || run.len() > settings.waiting_stores {
            sort_run(insts, &mut run, settings);
        }
        run.extend(address.map(|address| (place, address)));
    }
    sort_run(insts, &mut run, settings);
}

/// Leaves the run empty.
fn sort_run(insts: &mut [Inst], run: &mut Vec<(usize, Address)>, settings: &Scheduling) {
    let is_interleaved = |three: &[(usize, Address)]| {
        three[0].1.shares_sectors_with(&three[2].1) && !three[0].1.shares_sectors_with(&three[1].1)
    };
    if let [(first, _), .., (last, _)] = run[..]
        && last - first <= settings.store_delay
        && run.windows(3).any(is_interleaved)
    {
        let offset = |inst: &Inst| {
            Address::of(inst, &Reg::number).filter(|_| inst.op == Op::STG).map(|address| address.offset)
        };
        insts[first..=last].sort_by_cached_key(offset);
    }
    run.clear();
}

/// Writes `base` to `order`, with each store put off until the next of its run. Returns whether there is a run.
pub fn gather(graph: &Graph, base: &[NodeId], settings: &Scheduling, order: &mut Vec<NodeId>) -> bool {
    if !graph.nodes.iter().any(|node| node.awaits_neighbour) {
        return false;
    }
    order.clear();
    let (mut waiting, mut passed) = (Vec::new(), 0);
    for &node in base {
        let awaits = graph.nodes[node as usize].awaits_neighbour;
        let follows = || graph.predecessors(node).iter().any(|edge| waiting.contains(&edge.from));
        if !waiting.is_empty() && (passed == settings.store_delay || (!awaits && follows())) {
            order.append(&mut waiting);
        }
        passed = if waiting.is_empty() { 0 } else { passed + 1 };
        if awaits { &mut waiting } else { &mut *order }.push(node);
        if waiting.len() > settings.waiting_stores {
            order.append(&mut waiting);
        }
    }
    order.append(&mut waiting);
    true
}
