//! Merges neighbouring accesses of known alignment into wider ones, and narrows loads that are partly unused.
//!
//! Merged loads take the place of the first of them, and merged stores that of the last.

use super::{Location, Pointers, is_plain};
use crate::passes::Context;
use crate::ssa::{Cfg, Instruction, SsaValue, use_counts};
use crate::{Access, Effects, Function, Inst, Op, Space, Value, Values};

/// The most groups that are open at once.
const MAX_GROUPS: usize = 32;
/// How many instructions an access may move past, which bounds the registers that merging costs.
const MAX_DISTANCE: usize = 400;

/// Accesses that differ only in their offsets and sizes, and that nothing between them keeps apart.
struct Group {
    /// With no offset and no size.
    kind: Op,
    guard: Option<Value>,
    /// The positions in the block.
    members: Vec<(Location, usize)>,
}

fn data(inst: &Inst) -> &[Value] {
    if matches!(inst.op, Op::Load(_)) { inst.results() } else { &inst.args()[1..] }
}

/// The access with its offset and size left out, if it can be merged.
fn kind(inst: &Inst) -> Option<Op> {
    let access = inst.op.access().filter(|access| matches!(access.size, 4 | 8) && is_plain(inst))?;
    let is_wide_space = matches!(access.space, Space::Global | Space::Shared | Space::Local);
    // The fallbacks of a later load would have to exist at the place of the first.
    let mut kind =
        Some(inst.op).filter(|_| is_wide_space && inst.fallbacks().iter().all(|kept| kept.is_constant()))?;
    *kind.access_mut()? = Access { offset: 0, size: 0, ..access };
    Some(kind)
}

pub(in crate::passes) fn merge(function: &mut Function, context: &Context) {
    if !has_neighbours(function) {
        return;
    }
    let cfg = Cfg::new(&function.body);
    let pointers = Pointers::new(function, &cfg, context);
    for &block in cfg.order() {
        let insts = &mut function.body[block].insts;
        let mut merged_away = Vec::new();
        for mut group in groups(insts, &pointers, &function.values) {
            group.members.sort_by_key(|(place, _)| place.access.offset);
            let mut rest = &group.members[..];
            while !rest.is_empty() {
                let count =
                    [16, 8].into_iter().find_map(|size| run_of(rest, size, &pointers, &function.values));
                if let Some(count) = count {
                    fuse(insts, &rest[..count], &mut merged_away);
                }
                rest = &rest[count.unwrap_or(1)..];
            }
        }
        merged_away.sort_unstable();
        let (mut positions, mut merged_away) = (0.., merged_away.into_iter().peekable());
        insts
            .retain(|_| positions.next().is_some_and(|position| merged_away.next_if_eq(&position).is_none()));
    }
}

/// A cheap test that spares most functions the analysis.
fn has_neighbours(function: &Function) -> bool {
    let mut seen = rustc_hash::FxHashSet::default();
    function.insts().filter(|inst| kind(inst).is_some()).any(|inst| {
        let Some(Access { offset, size, .. }) = inst.op.access() else { return false };
        let key = |offset: i32| (inst.args()[0], inst.results().is_empty(), offset);
        seen.insert(key(offset));
        [-1, 1].iter().any(|side| seen.contains(&key(offset.wrapping_add(side * i32::from(size)))))
    })
}

fn groups(insts: &[Inst], pointers: &Pointers, values: &Values) -> Vec<Group> {
    let (mut open, mut closed) = (Vec::<Group>::new(), Vec::new());
    for (position, inst) in insts.iter().enumerate() {
        let effects = inst.effects();
        if effects.is_empty() {
            continue;
        }
        let place = Location::of(inst, pointers);
        let own_kind = kind(inst)
            .zip(place)
            .filter(|(_, place)| [0, 4].iter().any(|&skew| pointers.is_aligned(place.base, skew, 8, values)));
        let is_own = |group: &Group| {
            own_kind.is_some_and(|(kind, place)| {
                (kind, inst.guard(), place.base) == (group.kind, group.guard, group.members[0].0.base)
            })
        };
        let is_kept_apart = |group: &Group| {
            let first = &group.members[0].0;
            let is_store = matches!(group.kind, Op::Store(_));
            let crossed = effects.clobbered_reads() | if is_store { effects } else { Effects::empty() };
            if position - group.members[0].1 > MAX_DISTANCE || effects.contains(Effects::FENCE) {
                return true;
            }
            if first.access.invariant || !crossed.intersects(first.access.space.reads()) {
                return false;
            }
            match place.filter(|_| is_plain(inst)) {
                // Stores move down, so only the members so far cross this access.
                Some(place) if is_store => group.members.iter().any(|(member, _)| member.may_overlap(&place)),
                // Any later load would cross this store.
                Some(place) => !first.object.excludes(place.object),
                None => true,
            }
        };
        closed.extend(
            open.extract_if(.., |group| is_kept_apart(group)).filter(|group| group.members.len() > 1),
        );
        let Some((kind, place)) = own_kind else { continue };
        match open.iter().position(is_own) {
            Some(index) => open[index].members.push((place, position)),
            None => {
                closed.extend(open.drain(..open.len().saturating_sub(MAX_GROUPS - 1)));
                open.push(Group { kind, guard: inst.guard(), members: vec![(place, position)] });
            }
        }
    }
    closed.append(&mut open);
    closed
}

/// How many of the first members fill an aligned access of `size` bytes, if at least two do.
fn run_of(members: &[(Location, usize)], size: i32, pointers: &Pointers, values: &Values) -> Option<usize> {
    let first = members[0].0;
    let mut end = first.access.offset;
    let adjacent = members.iter().take_while(|(place, _)| {
        let follows = place.access.offset == end && place.bytes().end - first.access.offset <= size;
        end = if follows { place.bytes().end } else { end };
        follows
    });
    let count = adjacent.count();
    (count > 1
        && end - first.access.offset == size
        && pointers.is_aligned(first.base, first.access.offset, size, values))
    .then_some(count)
}

fn fuse(insts: &mut [Inst], members: &[(Location, usize)], merged_away: &mut Vec<usize>) {
    let parts = || members.iter().map(|&(_, position)| &insts[position]);
    let (first, model) = (members[0].0, &insts[members[0].1]);
    let access = Access { size: members.iter().map(|(place, _)| place.access.size).sum(), ..first.access };
    let moved: Vec<Value> = parts().flat_map(data).copied().collect();
    let positions = members.iter().map(|&(_, position)| position);
    let (mut fused, kept) = match model.op {
        Op::Load(_) => {
            (Inst::new(Op::Load(access), &moved, &[first.base], model.pos), positions.clone().min())
        }
        _ => (
            Inst::new(Op::Store(access), &[], &[&[first.base], &moved[..]].concat(), model.pos),
            positions.clone().max(),
        ),
    };
    if let Some(guard) = model.guard() {
        fused.set_guard(guard, &parts().flat_map(Inst::fallbacks).copied().collect::<Vec<_>>());
    }
    merged_away.extend(positions.filter(|&position| Some(position) != kept));
    if let Some(kept) = kept {
        insts[kept] = fused;
    }
}

/// Halves a vector load for as long as one half is unused.
pub(in crate::passes) fn narrow(function: &mut Function) {
    let is_vector = |inst: &Inst| matches!(inst.op, Op::Load(_)) && inst.results().len() > 1;
    if !function.insts().any(is_vector) {
        return;
    }
    let counts = use_counts(&function.body, function.values.count());
    let is_unused = |results: &[Value]| {
        results.iter().all(|result| result.index().is_some_and(|index| counts[index] == 0))
    };
    for inst in function.body.blocks.values_mut().flat_map(|data| &mut data.insts) {
        while let (Op::Load(access), true) = (inst.op, is_vector(inst) && !inst.effects().must_run()) {
            let (results, size) = (inst.results(), access.size / 2);
            let middle = results.len() / 2;
            let (kept, offset) = match (is_unused(&results[..middle]), is_unused(&results[middle..])) {
                _ if results
                    .iter()
                    .any(|&result| function.values.ty(result) != function.values.ty(results[0])) =>
                {
                    break;
                }
                (_, true) => (0..middle, access.offset),
                (true, _) if access.offset < 1 << 14 => {
                    (middle..results.len(), access.offset + i32::from(size))
                }
                _ => break,
            };
            let op = Op::Load(Access { size, offset, ..access });
            let mut narrowed = Inst::new(op, &results[kept.clone()], inst.args(), inst.pos);
            if let Some(guard) = inst.guard() {
                narrowed.set_guard(guard, &inst.fallbacks()[kept]);
            }
            *inst = narrowed;
        }
    }
}
