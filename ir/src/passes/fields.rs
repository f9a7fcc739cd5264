//! Passes a word along an edge whole, and extracts its fields on the other side.
//!
//! LLVM splits a vector of halves that lives around a loop into a variable for each, and packs them again
//! where they are used. With the shift behind the edge, the simplifier cancels the two.

use crate::ssa::{Cfg, Incoming, SsaValue, retain_params};
use crate::{Block, Function, Inst, Op, Value};

/// Returns whether anything changed.
pub(super) fn run(function: &mut Function) -> bool {
    if function.body.blocks.values().skip(1).all(|data| data.params.len() < 2) {
        return false;
    }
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
    let cfg = Cfg::new(body);
    let incoming = Incoming::new(&cfg);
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
