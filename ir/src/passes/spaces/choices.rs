//! Splits an access through a pointer that is either global or local into one of each space, under opposite guards.
//!
//! It can then pass the accesses of shared memory, and the local variable no longer escapes.

use rustc_hash::FxHashMap;

use super::origins::{Origin, Origins};
use crate::ssa::{Cfg, Incoming, Instruction};
use crate::{Access, Function, Inst, Op, Order, Pos, Space, Type, Value, Values};

/// Whether the pointer is local, its value if so, and its value if not.
type Parts = [Value; 3];

/// Returns whether anything changed.
pub(super) fn split(function: &mut Function, cfg: &Cfg, incoming: &Incoming, origins: &Origins) -> bool {
    let is_choice = |value: Value| origins.get(value) == Origin::GlobalOrLocal;
    let splits = |inst: &Inst| matches!(inst.op, Op::Load(access) | Op::Store(access) if is_plain_generic(access) && is_choice(inst.args()[0]));
    if !function.insts().any(splits) {
        return false;
    }
    let Function { body, values, .. } = function;
    let choices = (0..values.count()).map(Value::from_index).filter(|&value| is_choice(value));
    let known: FxHashMap<Value, Parts> =
        choices.map(|value| (value, [Type::Pred, Type::B32, Type::B64].map(|ty| values.fresh(ty)))).collect();
    let parts = |value: Value, values: &mut Values, out: &mut Vec<Inst>, pos: Pos| match known.get(&value) {
        Some(&parts) => parts,
        None if origins.get(value).is_global() => {
            [values.constant(Type::Pred, 0), values.emit(out, Op::Undefined, Type::B32, &[], pos), value]
        }
        None => [
            values.constant(Type::Pred, 1),
            values.emit(out, Op::FromGeneric(Space::Local), Type::B32, &[value], pos),
            values.emit(out, Op::Undefined, Type::B64, &[], pos),
        ],
    };
    for &block in cfg.order() {
        for inst in std::mem::take(&mut body[block].insts) {
            let (out, pos) = (&mut body[block].insts, inst.pos);
            if splits(&inst) {
                split_access(&inst, known[&inst.args()[0]], values, out);
                continue;
            }
            if let Some(&results) = inst.results().first().and_then(|result| known.get(result)) {
                let args: [(Op, Vec<Value>); 3] = match (inst.op, inst.args()) {
                    (Op::Select, &[test, if_true, if_false]) => {
                        let [if_true, if_false] = [if_true, if_false].map(|arm| parts(arm, values, out, pos));
                        std::array::from_fn(|part| (Op::Select, vec![test, if_true[part], if_false[part]]))
                    }
                    (Op::Copy, &[source]) => known[&source].map(|part| (Op::Copy, vec![part])),
                    (op, args) => {
                        let (pointer, offset) =
                            if is_choice(args[0]) { (args[0], args[1]) } else { (args[1], args[0]) };
                        let [is_local, local, global] = known[&pointer];
                        let narrow = values.emit(out, Op::Low, Type::B32, &[offset], pos);
                        [(Op::Copy, vec![is_local]), (op, vec![local, narrow]), (op, vec![global, offset])]
                    }
                };
                out.extend(
                    results
                        .into_iter()
                        .zip(args)
                        .map(|(result, (op, args))| Inst::new(op, &[result], &args, pos)),
                );
            }
            out.push(inst);
        }
    }
    for &block in cfg.order() {
        for position in 0..body[block].params.len() {
            let Some(&params) = known.get(&body[block].params[position]) else { continue };
            body[block].params.extend(params);
            for &(from, index) in incoming.of(block) {
                let data = &mut body[from];
                let args = &mut data.terminator.edges_mut()[index as usize].args;
                args.extend(parts(args[position], values, &mut data.insts, data.end_pos));
            }
        }
    }
    true
}

fn is_plain_generic(access: Access) -> bool {
    access.space == Space::Generic && access.order == Order::Weak && !access.has_policy
}

/// The local access comes first, so that a load's results are ready when the global one is.
fn split_access(inst: &Inst, [is_local, local, global]: Parts, values: &mut Values, out: &mut Vec<Inst>) {
    let (pos, flip) = (inst.pos, values.constant(Type::Pred, 1));
    let is_global = values.emit(out, Op::Xor, Type::Pred, &[is_local, flip], pos);
    let mut fallbacks = inst.fallbacks().to_vec();
    let missing = &inst.results()[fallbacks.len()..];
    fallbacks
        .extend(missing.iter().map(|&result| values.emit(out, Op::Undefined, values.ty(result), &[], pos)));
    for (space, address, test) in [(Space::Local, local, is_local), (Space::Global, global, is_global)] {
        let mut part = inst.clone();
        part.op.access_mut().into_iter().for_each(|access| access.space = space);
        part.args_mut()[0] = address;
        let guard =
            inst.guard().map_or(test, |guard| values.emit(out, Op::And, Type::Pred, &[guard, test], pos));
        part.set_guard(guard, &fallbacks);
        if space == Space::Local {
            part.defs_mut().iter_mut().for_each(|result| *result = values.fresh(values.ty(*result)));
            fallbacks = part.results().to_vec();
        }
        out.push(part);
    }
}
