//! Passes a word along an edge whole, and extracts its fields on the other side.
//!
//! LLVM splits a vector of halves that lives around a loop into a variable for each, and packs them again
//! where they are used. With the shift behind the edge, the simplifier cancels the two. Where the halves
//! no longer look like a word and its top, the packing moves ahead of the edge instead.

use rustc_hash::FxHashMap;

use crate::ssa::{Cfg, Incoming, SsaValue, retain_params, use_counts};
use crate::{Block, Function, Inst, Op, Type, Value};

/// Returns whether anything changed.
pub(super) fn run(function: &mut Function) -> bool {
    if function.body.blocks.values().skip(1).all(|data| data.params.len() < 2) {
        return false;
    }
    let cfg = Cfg::new(&function.body);
    let incoming = Incoming::new(&cfg);
    extract_behind_edges(function, &cfg, &incoming) | pack_ahead_of_edges(function, &cfg, &incoming)
}

/// Replaces two parameters that only one permutation reads by its result, if all their arguments are fields.
fn pack_ahead_of_edges(function: &mut Function, cfg: &Cfg, incoming: &Incoming) -> bool {
    /// Each edge gets a copy of the permutation.
    const MAX_EDGES: usize = 3;
    let Function { body, values, .. } = function;
    let is_packing = |inst: &Inst| {
        inst.op == Op::Permute
            && inst.guard().is_none()
            && matches!(inst.args(), [_, _, selector] if selector.is_constant())
    };
    let packs = |block: &Block| {
        body[*block].params.len() >= 2
            && incoming.of(*block).len() <= MAX_EDGES
            && body[*block].insts.iter().any(is_packing)
    };
    let blocks: Vec<Block> = cfg.order()[1..].iter().copied().filter(packs).collect();
    if blocks.is_empty() {
        return false;
    }
    let uses = use_counts(body, values.count());
    let (mut is_field, mut is_packed) = (vec![false; values.count()], vec![false; values.count()]);
    for inst in body.blocks.values().flat_map(|data| &data.insts) {
        if let (Op::Permute | Op::And | Op::Shr(_) | Op::Shl, [result]) = (inst.op, inst.results()) {
            result.index().into_iter().for_each(|index| is_field[index] = true);
        }
    }
    for block in blocks {
        let receives_fields = |position: usize| {
            let mut args = incoming.edges(body, block).map(|edge| edge.args[position]);
            args.all(|arg| arg.index().is_none_or(|index| is_field.get(index) == Some(&true)))
        };
        let is_read_once = |param: Value| param.index().is_some_and(|index| uses[index] == 1);
        let params = body[block].params.iter().copied().zip(0..);
        let positions: FxHashMap<Value, usize> =
            params.filter(|&(param, position)| is_read_once(param) && receives_fields(position)).collect();
        let joins_two = |inst: &mut Inst| {
            is_packing(inst) && inst.args()[..2].iter().all(|arg| positions.contains_key(arg))
        };
        let packings: Vec<Inst> = body[block].insts.extract_if(.., joins_two).collect();
        for packing in packings {
            let &[low, high, selector] = packing.args() else {
                unreachable!("a permutation has three arguments")
            };
            for &(from, index) in incoming.of(block) {
                let word = values.fresh(Type::B32);
                let args = &mut body[from].terminator.edges_mut()[index as usize].args;
                let halves = [args[positions[&low]], args[positions[&high]], selector];
                args.push(word);
                body[from].insts.push(Inst::new(Op::Permute, &[word], &halves, packing.pos));
            }
            body[block].params.push(packing.results()[0]);
            [low, high].iter().filter_map(|half| half.index()).for_each(|index| is_packed[index] = true);
        }
    }
    retain_params(body, |param| param.index().is_none_or(|index| !is_packed[index]));
    is_packed.contains(&true)
}

fn extract_behind_edges(function: &mut Function, cfg: &Cfg, incoming: &Incoming) -> bool {
    let mut shifts = vec![None; function.values.count()];
    for inst in function.insts() {
        if let (Op::Shr(sign), [result], &[whole, amount]) = (inst.op, inst.results(), inst.args())
            && let Some(index) = result.index().filter(|_| amount.is_constant())
        {
            shifts[index] = Some((whole, (sign, amount)));
        }
    }
    let shift_of = |value: Value| shifts[value.index()?];
    let body = &mut function.body;
    let mut extractions: Vec<(Block, Inst)> = Vec::new();
    let mut is_extracted = vec![false; shifts.len()];
    for &block in &cfg.order()[1..] {
        let (data, edges) = (&body[block], incoming.edges(body, block));
        let Some(first) = edges.clone().next() else { continue };
        let mut places: Vec<(Value, usize)> = Vec::new();
        for (position, &param) in data.params.iter().enumerate() {
            let Some((whole, shift @ (sign, amount))) = shift_of(first.args[position]) else { continue };
            if places.is_empty() {
                places.extend(first.args.iter().copied().zip(0..));
                places.sort_unstable();
            }
            // A word that is itself a field would have to be extracted first.
            if shift_of(whole).is_none()
                && let Ok(found) = places.binary_search_by_key(&whole, |place| place.0)
                && let source = places[found].1
                && edges.clone().all(|edge| shift_of(edge.args[position]) == Some((edge.args[source], shift)))
            {
                let args = [data.params[source], amount];
                extractions.push((block, Inst::new(Op::Shr(sign), &[param], &args, data.end_pos)));
                param.index().into_iter().for_each(|index| is_extracted[index] = true);
            }
        }
    }
    retain_params(body, |param| param.index().is_none_or(|index| !is_extracted[index]));
    for group in extractions.chunk_by(|first, second| first.0 == second.0) {
        body[group[0].0].insts.splice(..0, group.iter().map(|(_, inst)| inst.clone()));
    }
    !extractions.is_empty()
}
