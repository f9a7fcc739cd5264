//! Merges neighbouring accesses of known alignment into wider ones, and narrows loads that are partly unused.
//!
//! Merged loads take the place of the first of them, and merged stores that of the last. Alignment is known from
//! declarations and arithmetic, and from a wider access through the same base.

use rustc_hash::FxHashSet;

use super::{Location, Pointers, is_plain};
use crate::passes::Context;
use crate::ssa::{Cfg, Dominators, Instruction, SsaValue, use_counts};
use crate::{Access, Effects, Function, Inst, Op, Sign, Space, Type, Value, Values};

/// The most groups that are open at once.
const MAX_GROUPS: usize = 32;

/// Accesses that differ only in their offsets and sizes, and that nothing between them keeps apart.
struct Group {
    /// With no offset, and a size that only tells whole words from parts of one.
    kind: Op,
    guard: Option<Value>,
    /// The positions in the block.
    members: Vec<(Location, usize)>,
}

fn data(inst: &Inst) -> &[Value] {
    if matches!(inst.op, Op::Load(_)) { inst.results() } else { &inst.args()[1..] }
}

/// The access with its offset and size left out, if it can be merged.
fn kind(inst: &Inst, values: &Values, undefined: &FxHashSet<Value>) -> Option<Op> {
    let access = inst.op.access().filter(|access| access.size < 16 && is_plain(inst))?;
    let is_constant_word = access.space == Space::Const && access.size >= 4;
    let is_wide_space =
        is_constant_word || matches!(access.space, Space::Global | Space::Shared | Space::Local);
    // The fallbacks of a later load would have to exist at the place of the first, and fit their part of a word.
    let can_move = |&kept: &Value| {
        values.bits(kept).map_or_else(|| undefined.contains(&kept), |bits| access.size >= 4 || bits < 0x80)
    };
    let mut kind = Some(inst.op).filter(|_| is_wide_space && inst.fallbacks().iter().all(can_move))?;
    *kind.access_mut()? = Access { offset: 0, size: u8::from(access.size < 4), signed: false, ..access };
    Some(kind)
}

/// Returns whether parts of words were merged, which leaves work for the simplifier.
pub(in crate::passes) fn merge(function: &mut Function, context: &Context) -> bool {
    let undefined: FxHashSet<Value> =
        function.insts().filter(|inst| inst.op == Op::Undefined).flat_map(Inst::results).copied().collect();
    if !has_neighbours(function, &undefined) {
        return false;
    }
    let mut merged_parts = false;
    let cfg = Cfg::new(&function.body);
    let mut pointers = Pointers::new(function, &cfg, context);
    let dominators = Dominators::new(&cfg);
    // The blocks above the current one, and what their accesses have shown.
    let mut scopes = Vec::new();
    for &block in dominators.preorder() {
        while let Some((_, earlier)) = scopes.pop_if(|(above, _)| !dominators.dominates(*above, block)) {
            pointers.forget(earlier);
        }
        let insts = &mut function.body[block].insts;
        scopes.push((block, pointers.learn(insts)));
        let mut replacements = Vec::new();
        for mut group in groups(
            insts,
            &pointers,
            &function.values,
            &undefined,
            context.settings.optimizer.vectorize_distance,
        ) {
            group.members.sort_by_key(|(place, _)| place.access.offset);
            let is_parts = group.members[0].0.access.size < 4;
            let widest = if is_parts { 4 } else { 16 };
            let may_skip =
                !is_parts && matches!(group.kind, Op::Load(access) if access.space == Space::Shared);
            let mut rest = &group.members[..];
            while !rest.is_empty() {
                let run = |size| run_of(rest, size, &pointers, &function.values).map(|count| (count, None));
                let found = run(widest)
                    .or_else(|| run_with_hole(rest, &pointers, &function.values).filter(|_| may_skip))
                    .or_else(|| run(8).filter(|_| !is_parts));
                let count = found.map(|(count, _)| count);
                if let Some((count, hole)) = found {
                    let members = &rest[..count];
                    let mut parts: Vec<&Inst> =
                        members.iter().map(|&(_, position)| &insts[position]).collect();
                    let filler = hole.map(|offset| unused_load(parts[0], offset, &mut function.values));
                    parts.extend(&filler);
                    parts.sort_by_key(|part| part.op.access().map(|access| access.offset));
                    let mut fused =
                        if is_parts { fuse_parts } else { fuse_words }(&parts, &mut function.values);
                    let mut positions: Vec<usize> = members.iter().map(|&(_, position)| position).collect();
                    positions.sort_unstable();
                    if matches!(group.kind, Op::Store(_)) {
                        positions.reverse();
                    }
                    replacements
                        .extend(positions.into_iter().map(|position| (position, std::mem::take(&mut fused))));
                    merged_parts |= is_parts;
                }
                rest = &rest[count.unwrap_or(1)..];
            }
        }
        if replacements.is_empty() {
            continue;
        }
        replacements.sort_unstable_by_key(|&(position, _)| position);
        let mut replacements = replacements.into_iter().peekable();
        for (position, inst) in std::mem::take(insts).into_iter().enumerate() {
            match replacements.next_if(|&(replaced, _)| replaced == position) {
                Some((_, fused)) => insts.extend(fused),
                None => insts.push(inst),
            }
        }
    }
    merged_parts
}

/// A cheap test that spares most functions the analysis.
fn has_neighbours(function: &Function, undefined: &FxHashSet<Value>) -> bool {
    let mut seen = FxHashSet::default();
    function.insts().filter(|inst| kind(inst, &function.values, undefined).is_some()).any(|inst| {
        let Some(Access { offset, size, .. }) = inst.op.access() else { return false };
        let key = |offset: i32| (inst.args()[0], inst.results().is_empty(), offset);
        seen.insert(key(offset));
        [-1, 1].iter().any(|side| seen.contains(&key(offset.wrapping_add(side * i32::from(size)))))
    })
}

fn groups(
    insts: &[Inst],
    pointers: &Pointers,
    values: &Values,
    undefined: &FxHashSet<Value>,
    max_distance: usize,
) -> Vec<Group> {
    let (mut open, mut closed) = (Vec::<Group>::new(), Vec::new());
    for (position, inst) in insts.iter().enumerate() {
        let effects = inst.effects();
        if effects.is_empty() {
            continue;
        }
        let place = Location::of(inst, pointers);
        let own_kind = kind(inst, values, undefined).zip(place).filter(|(_, place)| {
            pointers.known_alignment(place.base, values) >= (2 * place.access.size).max(4)
        });
        let is_own = |group: &Group| {
            own_kind.is_some_and(|(kind, place)| {
                (kind, inst.guard(), place.base) == (group.kind, group.guard, group.members[0].0.base)
            })
        };
        let is_kept_apart = |group: &Group| {
            let first = &group.members[0].0;
            let is_store = matches!(group.kind, Op::Store(_));
            let crossed = effects.clobbered_reads() | if is_store { effects } else { Effects::empty() };
            if position - group.members[0].1 > max_distance || effects.contains(Effects::FENCE) {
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

/// How many of the first members fill all but one word of an aligned 16 bytes, and the offset of that word.
/// In shared memory it is there to be read, and one access costs less than two.
fn run_with_hole(
    members: &[(Location, usize)],
    pointers: &Pointers,
    values: &Values,
) -> Option<(usize, Option<i32>)> {
    let first = members[0].0;
    let mut starts = [0, 4].into_iter().filter_map(|skipped| first.access.offset.checked_sub(skipped));
    let start = starts.find(|&start| pointers.is_aligned(first.base, start, 16, values))?;
    let window = start..start.checked_add(16)?;
    let inside = &members[..members.iter().take_while(|(place, _)| place.bytes().end <= window.end).count()];
    let bytes: usize = inside.iter().map(|(place, _)| place.bytes().len()).sum();
    let mut holes =
        window.step_by(4).filter(|word| !inside.iter().any(|(place, _)| place.bytes().contains(word)));
    let hole = holes.next().filter(|_| bytes == 12 && holes.next().is_none())?;
    Some((inside.len(), Some(hole)))
}

/// A load like `other` of one word that nothing reads.
fn unused_load(other: &Inst, offset: i32, values: &mut Values) -> Inst {
    let mut load = widened(other, 4, &[values.fresh(Type::B32)], &[values.constant(Type::B32, 0)]);
    load.op.access_mut().into_iter().for_each(|access| access.offset = offset);
    load
}

/// An access like `first`, of `size` bytes, that moves `data`.
fn widened(first: &Inst, size: u8, data: &[Value], fallbacks: &[Value]) -> Inst {
    let (mut op, base) = (first.op, first.args()[0]);
    if let Some(access) = op.access_mut() {
        (access.size, access.signed) = (size, false);
    }
    let mut inst = match op {
        Op::Load(_) => Inst::new(op, data, &[base], first.pos),
        _ => Inst::new(op, &[], &[&[base], data].concat(), first.pos),
    };
    if let Some(guard) = first.guard() {
        inst.set_guard(guard, fallbacks);
    }
    inst
}

fn fuse_words(parts: &[&Inst], values: &mut Values) -> Vec<Inst> {
    let size = parts.iter().filter_map(|part| part.op.access()).map(|access| access.size).sum();
    let moved: Vec<Value> = parts.iter().flat_map(|part| data(part)).copied().collect();
    let mut out = Vec::new();
    let renew = |&kept: &Value| match kept.is_constant() {
        true => kept,
        false => values.emit(&mut out, Op::Undefined, values.ty(kept), &[], parts[0].pos),
    };
    let fallbacks: Vec<Value> = parts.iter().flat_map(|part| part.fallbacks()).map(renew).collect();
    out.push(widened(parts[0], size, &moved, &fallbacks));
    out
}

/// One access of a word, with the instructions that take it apart or put it together.
fn fuse_parts(parts: &[&Inst], values: &mut Values) -> Vec<Inst> {
    let is_load = matches!(parts[0].op, Op::Load(_));
    let mut word = if is_load { values.fresh(Type::B32) } else { values.constant(Type::B32, 0) };
    let (mut out, mut start, mut fallback) = (Vec::new(), 0, 0);
    for (part, access) in parts.iter().filter_map(|part| Some((part, part.op.access()?))) {
        let length = 8 * u64::from(access.size);
        let field = [start, length].map(|bits| values.constant(Type::B32, bits));
        if is_load {
            let sign = if access.signed { Sign::Signed } else { Sign::Unsigned };
            out.push(Inst::new(Op::ExtractBits(sign), part.results(), &[word, field[0], field[1]], part.pos));
            fallback |= part.fallbacks().first().and_then(|&kept| values.bits(kept)).unwrap_or(0) << start;
        } else {
            word = values.emit(
                &mut out,
                Op::InsertBits,
                Type::B32,
                &[data(part)[0], word, field[0], field[1]],
                part.pos,
            );
        }
        start += length;
    }
    let fallbacks = Vec::from_iter(is_load.then(|| values.constant(Type::B32, fallback)));
    out.insert(if is_load { 0 } else { out.len() }, widened(parts[0], 4, &[word], &fallbacks));
    out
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
