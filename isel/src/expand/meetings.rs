//! Finds the operations whose lanes may be waiting at another one of the same kind.
//!
//! A zone is a connected stretch of code in which the warp may be apart. It ends where the warp is converged
//! again, which includes an operation on all lanes that is the only one of its kind in the zone. So only
//! operations of one zone can meet, or those of other functions if the zone leads into one.

use cranelift_entity::EntityRef;
use ir::ssa::Terminator;
use ir::{Block, CallSite, Function, FunctionKind, Inst, Op, Value};
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};
use sass::Target;

use super::analyse;
use crate::convergence::{Convergence, Kind, Lanes, warp_op};

/// What is known of the other functions.
pub(super) struct Surroundings<'a> {
    /// Whether another function may hold an operation of this kind.
    pub may_hold: &'a dyn Fn(Kind) -> bool,
    /// Whether a call may reach an operation that is not aligned.
    pub may_wait: &'a dyn Fn(&CallSite) -> bool,
    /// The module is an object, so some are not known at all.
    pub is_open: bool,
}

/// An operation that is not aligned.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub kind: Kind,
    pub block: Block,
    pub position: usize,
    pub mask: Option<Value>,
    /// The mask or the barrier's number, if constant. Sites with different ones never meet.
    pub channel: Option<u64>,
}

/// In the order of blocks and positions. Leaves out those whose mask is the lanes that are there.
pub(super) fn sites(function: &Function) -> Vec<Site> {
    let (mut sites, mut present) = (Vec::new(), FxHashMap::default());
    for (block, data) in function.body.blocks.iter() {
        for (position, inst) in data.insts.iter().enumerate() {
            if inst.op == Op::ActiveMask {
                present.insert(inst.results()[0], block);
            } else if let Some(op) = warp_op(function, inst).filter(|op| !op.aligned)
                && op.mask.is_none_or(|mask| present.get(&mask) != Some(&block))
            {
                let (kind, channel) = (Kind::of(function, inst), channel(function, inst, op.mask));
                sites.push(Site { kind, block, position, mask: op.mask, channel });
            }
        }
    }
    sites
}

fn channel(function: &Function, inst: &Inst, mask: Option<Value>) -> Option<u64> {
    match inst.op {
        Op::Barrier { .. } => function.values.bits(inst.args()[0]),
        _ => mask.map_or(Some(u32::MAX.into()), |mask| function.values.bits(mask)),
    }
}

/// The sites that need a shared instruction, in the order of [`sites`]. `all` is what that returns.
pub(super) fn find(
    function: &mut Function,
    all: Vec<Site>,
    around: &Surroundings,
    target: Target,
) -> Vec<Site> {
    // Most functions have no pair even as one zone, and need no analysis.
    let leads_out = function.kind == FunctionKind::Device || function.calls.values().any(around.may_wait);
    if paired(all.into_iter().map(|site| (site, 0)).collect(), |_| leads_out, around).is_empty() {
        return Vec::new();
    }
    // A kind that has a pair no longer ends zones, which may then hold more pairs.
    let mut scattered = Vec::new();
    loop {
        let convergence = analyse(function, target, &scattered, around.is_open);
        let found = paired_in_zones(function, &convergence, around);
        let known = scattered.len();
        for site in &found {
            if !scattered.contains(&site.kind) {
                scattered.push(site.kind);
            }
        }
        if scattered.len() == known {
            return found;
        }
    }
}

fn paired_in_zones(function: &Function, convergence: &Convergence, around: &Surroundings) -> Vec<Site> {
    let all = sites(function);
    // The zone that a block starts in has the block's number.
    let (mut unused, mut links) = (function.body.blocks.len().., Vec::new());
    let mut leading_out =
        Vec::from_iter((function.kind == FunctionKind::Device).then_some(Block::ENTRY.index()));
    let mut placed = Vec::new();
    for &block in convergence.order() {
        let data = &function.body[block];
        let mut upcoming = all[all.partition_point(|site| site.block < block)..].iter().peekable();
        let mut lanes = convergence.lanes_at_start(block);
        let mut zone = (lanes != Lanes::Converged).then_some(block.index());
        for (position, inst) in data.insts.iter().enumerate() {
            lanes = convergence.lanes_after(function, inst, lanes);
            if lanes != Lanes::Converged && zone.is_none() {
                zone = unused.next();
            }
            let site = upcoming.next_if(|site| (site.block, site.position) == (block, position));
            placed.extend(site.copied().zip(zone));
            if matches!(inst.op, Op::Call(call) if (around.may_wait)(&function.calls[call])) {
                leading_out.extend(zone);
            }
            zone = zone.filter(|_| lanes != Lanes::Converged);
        }
        if zone.is_none() && !data.terminator.operands().iter().all(|&value| convergence.is_uniform(value)) {
            zone = unused.next();
        }
        let Some(zone) = zone else { continue };
        if function.kind == FunctionKind::Device && matches!(data.terminator, Terminator::Return(_)) {
            leading_out.push(zone);
        }
        let next = data.terminator.edges().iter().map(|edge| edge.target);
        let apart = next.filter(|&next| convergence.lanes_at_start(next) != Lanes::Converged);
        links.extend(apart.map(|next| (zone, next.index())));
    }
    let mut zones = UnionFind::new(unused.start);
    links.into_iter().for_each(|(zone, next)| _ = zones.union(zone, next));
    let zones = zones.into_labeling();
    let leading_out: FxHashSet<usize> = leading_out.into_iter().map(|zone| zones[zone]).collect();
    placed.iter_mut().for_each(|(_, zone)| *zone = zones[*zone]);
    placed.sort_by_key(|(site, _)| (site.block, site.position));
    paired(placed, |zone| leading_out.contains(&zone), around)
}

/// Of sites and their zones, those that may meet another.
fn paired(sites: Vec<(Site, usize)>, leads_out: impl Fn(usize) -> bool, around: &Surroundings) -> Vec<Site> {
    let computed = sites.iter().filter(|(site, _)| site.channel.is_none());
    let any_channel: FxHashSet<_> = computed.map(|(site, zone)| (*zone, site.kind)).collect();
    let group = |&(site, zone): &(Site, usize)| {
        (zone, site.kind, site.channel.filter(|_| !any_channel.contains(&(zone, site.kind))))
    };
    // The lanes of one mask go through a block in step, so its sites count as one place.
    let mut only_places = FxHashMap::default();
    for entry @ (site, _) in &sites {
        let place = Some((site.block, site.mask));
        let only = only_places.entry(group(entry)).or_insert(place);
        *only = place.filter(|_| *only == place);
    }
    let meets = |entry @ &(site, zone): &(Site, usize)| {
        only_places[&group(entry)].is_none() || (leads_out(zone) && (around.may_hold)(site.kind))
    };
    sites.iter().filter(|entry| meets(entry)).map(|&(site, _)| site).collect()
}
