//! Passes a word along an edge whole, and extracts its fields on the other side.
//!
//! LLVM splits a vector of halves that lives around a loop into a variable for each, and packs them again
//! where they are used. With the shift behind the edge, the simplifier cancels the two. Where the halves
//! no longer look like a word and its top, the packing moves ahead of the edge instead.

use rustc_hash::FxHashMap;

use crate::ssa::{Cfg, Incoming, SsaValue, retain_params, use_counts};
use crate::{Block, Function, Inst, Op, Sign, Type, Value};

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

/// A word, and how it is shifted right.
type Field = (Value, (Sign, Value));

/// Replaces each parameter that is always a shift of a neighbour by that shift.
fn extract_behind_edges(function: &mut Function, cfg: &Cfg, incoming: &Incoming) -> bool {
    let mut fields: Vec<Option<Field>> = vec![None; function.values.count()];
    for inst in function.insts() {
        if let (Op::Shr(sign), [result], &[whole, amount]) = (inst.op, inst.results(), inst.args())
            && let Some(index) = result.index().filter(|_| amount.is_constant() && inst.guard().is_none())
        {
            fields[index] = Some((whole, (sign, amount)));
        }
    }
    let mut guesses = guess_fields(function, cfg, incoming, &mut fields);
    if !refute(function, incoming, &mut guesses, &mut fields) {
        return false;
    }
    let body = &mut function.body;
    let mut is_extracted = vec![false; fields.len()];
    for group in guesses.chunk_by(|first, second| first.block == second.block) {
        let data = &mut body[group[0].block];
        let extract = |&Guess { position, source, shift: (sign, amount), .. }: &Guess| {
            data.params[position].index().into_iter().for_each(|index| is_extracted[index] = true);
            Inst::new(Op::Shr(sign), &[data.params[position]], &[data.params[source], amount], data.end_pos)
        };
        let extractions: Vec<Inst> = group.iter().map(extract).collect();
        data.insts.splice(..0, extractions);
    }
    retain_params(body, |param| param.index().is_none_or(|index| !is_extracted[index]));
    true
}

/// That the parameter at `position` is a shift of the one at `source`.
struct Guess {
    block: Block,
    position: usize,
    source: usize,
    shift: (Sign, Value),
}

/// Goes by one edge for each parameter, and enters the guesses in `fields`.
fn guess_fields(
    function: &Function,
    cfg: &Cfg,
    incoming: &Incoming,
    fields: &mut [Option<Field>],
) -> Vec<Guess> {
    /// The later ones reach the headers of outer loops.
    const SWEEPS: usize = 3;
    let (body, mut guesses) = (&function.body, Vec::new());
    let mut is_source = vec![false; fields.len()];
    for _ in 0..SWEEPS {
        let known = guesses.len();
        for &block in cfg.order()[1..].iter().filter(|&&block| body[block].params.len() >= 2) {
            let params = &body[block].params;
            for edge in incoming.edges(body, block) {
                let mut places: FxHashMap<Value, usize> = FxHashMap::default();
                for (position, (param, arg)) in params.iter().zip(&edge.args).enumerate() {
                    let Some((whole, shift)) = arg.index().and_then(|index| fields[index]) else { continue };
                    if places.is_empty() {
                        places.extend(edge.args.iter().copied().zip(0..));
                    }
                    // A word that is itself a field would have to be extracted first.
                    if let Some(&source) = places.get(&whole).filter(|&&source| source != position)
                        && let (Some(own), Some(word)) = (param.index(), params[source].index())
                        && fields[own].is_none()
                        && fields[word].is_none()
                        && !is_source[own]
                    {
                        (fields[own], is_source[word]) = (Some((params[source], shift)), true);
                        guesses.push(Guess { block, position, source, shift });
                    }
                }
            }
        }
        if guesses.len() == known {
            break;
        }
    }
    guesses.sort_by_key(|guess| guess.block);
    guesses
}

/// Drops the guesses that some edge contradicts. Returns whether any are left, and are proved.
fn refute(
    function: &Function,
    incoming: &Incoming,
    guesses: &mut Vec<Guess>,
    fields: &mut [Option<Field>],
) -> bool {
    const MAX_ROUNDS: usize = 8;
    let Function { body, values, .. } = function;
    for _ in 0..MAX_ROUNDS {
        let known = guesses.len();
        guesses.retain(|&Guess { block, position, source, shift }| {
            let holds = incoming.edges(body, block).all(|edge| {
                let (arg, whole) = (edge.args[position], edge.args[source]);
                match arg.index() {
                    Some(index) => fields[index] == Some((whole, shift)),
                    None => [arg, whole].map(|value| values.bits(value)) == [Some(0); 2],
                }
            });
            if let Some(index) = body[block].params[position].index().filter(|_| !holds) {
                fields[index] = None;
            }
            holds
        });
        if guesses.len() == known {
            return known > 0;
        }
    }
    false
}
