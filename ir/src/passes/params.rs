//! Narrows block parameters that only ever receive widened values, and merges those that receive the same
//! values. A loop that counts in 32 bits and indexes in 64 then keeps one counter.

use rustc_hash::FxHashMap;

use crate::ssa::{Cfg, Incoming, SsaValue, Substitution, retain_params};
use crate::{Function, Inst, Op, Sign, Type, Value};

/// Returns whether anything changed.
pub(super) fn run(function: &mut Function) -> bool {
    if function.body.blocks.values().skip(1).all(|data| data.params.is_empty()) {
        return false;
    }
    let cfg = Cfg::new(&function.body);
    let incoming = Incoming::new(&cfg);
    let mut widenings = vec![None; function.values.count()];
    for inst in function.insts() {
        if let (Op::Widen(sign), Some(index)) =
            (inst.op, inst.results().first().and_then(|result| result.index()))
        {
            widenings[index] = Some((sign, inst.args()[0]));
        }
    }
    let Function { body, values, .. } = function;
    let mut twins = Substitution::new(values.count());
    let mut narrowed = false;
    for &block in &cfg.order()[1..] {
        let mut by_args: FxHashMap<Vec<Value>, Value> = FxHashMap::default();
        let mut prologue = Vec::new();
        for position in 0..body[block].params.len() {
            let param = body[block].params[position];
            let mut args: Vec<Value> = incoming.edges(body, block).map(|edge| edge.args[position]).collect();
            let widening = |value: Value| *widenings.get(value.index()?)?;
            let mut narrow = |sign: Sign, arg: Value| match values.bits(arg) {
                Some(bits) => {
                    let extended = if sign == Sign::Signed {
                        Type::B32.signed(bits) as u64
                    } else {
                        bits & Type::B32.mask()
                    };
                    (extended == bits).then(|| values.constant(Type::B32, bits))
                }
                None => widening(arg).filter(|found| found.0 == sign).map(|found| found.1),
            };
            if let Some((sign, _)) = args.iter().find_map(|&arg| widening(arg))
                && let Some(sources) =
                    args.iter().map(|&arg| narrow(sign, arg)).collect::<Option<Vec<Value>>>()
            {
                args = sources;
                for (&(from, index), &arg) in incoming.of(block).iter().zip(&args) {
                    body[from].terminator.edges_mut()[index as usize].args[position] = arg;
                }
                body[block].params[position] = values.fresh(Type::B32);
                prologue.push(Inst::new(
                    Op::Widen(sign),
                    &[param],
                    &[body[block].params[position]],
                    body[block].end_pos,
                ));
                narrowed = true;
            }
            let param = body[block].params[position];
            twins.replace(param, *by_args.entry(args).or_insert(param));
        }
        body[block].insts.splice(..0, prologue);
    }
    if !twins.is_empty() {
        retain_params(body, |param| twins.resolve(param) == param);
        twins.apply(body);
    }
    narrowed || !twins.is_empty()
}
