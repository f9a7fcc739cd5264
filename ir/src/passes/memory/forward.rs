//! Replaces a load by the value that an earlier load or store of the same bytes left in a register.
//! It looks back through blocks that have one predecessor, and past writes that cannot overlap.

use cranelift_entity::EntityRef;

use super::{Location, Pointers, is_plain};
use crate::passes::Context;
use crate::ssa::{Cfg, Instruction};
use crate::{Effects, Function, Inst, Op, Value};

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function, context: &Context) -> bool {
    if !has_repeated_address(function) {
        return false;
    }
    let cfg = Cfg::new(&function.body);
    let pointers = Pointers::new(function, &cfg, context);
    let mut at_end: Vec<Vec<(Location, Value)>> = vec![Vec::new(); cfg.block_count()];
    let mut changed = false;
    for &block in cfg.order() {
        let mut held = match *cfg.predecessors(block) {
            [only] => at_end[only.index()].clone(),
            _ => Vec::new(),
        };
        for inst in &mut function.body[block].insts {
            let effects = inst.effects();
            if effects.is_empty() {
                continue;
            }
            let place = Location::of(inst, &pointers);
            if effects.intersects(Effects::WRITES) {
                held.retain(|(known, _)| !known.is_written_by(effects, place.as_ref()));
            }
            let (Some(place), Some(data)) = (place, whole_data(inst)) else { continue };
            let is_same = |known: &Location| {
                (known.base, known.access.space, known.bytes())
                    == (place.base, place.access.space, place.bytes())
            };
            if let (Op::Load(_), Some(&(_, value))) =
                (inst.op, held.iter().rfind(|(known, _)| is_same(known)))
            {
                *inst = match inst.guard() {
                    Some(guard) => {
                        Inst::new(Op::Select, &[data], &[guard, value, inst.fallbacks()[0]], inst.pos)
                    }
                    None => Inst::new(Op::Copy, &[data], &[value], inst.pos),
                };
                changed = true;
            } else if inst.guard().is_none() {
                held.drain(..held.len().saturating_sub(context.settings.optimizer.forward_window - 1));
                held.push((place, data));
            }
        }
        at_end[block.index()] = held;
    }
    changed
}

/// The one value that a plain access of 4 or 8 bytes moves.
fn whole_data(inst: &Inst) -> Option<Value> {
    match (inst.op, inst.results(), inst.args()) {
        (Op::Load(access), &[data], _) | (Op::Store(access), _, &[_, data])
            if access.size >= 4 && is_plain(inst) =>
        {
            Some(data)
        }
        _ => None,
    }
}

/// Optimised input seldom has one, and this test is far cheaper than the pass.
fn has_repeated_address(function: &Function) -> bool {
    let mut seen = rustc_hash::FxHashSet::default();
    function.insts().any(|inst| match inst.op {
        Op::Store(access) if whole_data(inst).is_some() => {
            seen.insert((inst.args()[0], access.offset));
            false
        }
        Op::Load(access) if !inst.effects().is_empty() && whole_data(inst).is_some() => {
            !seen.insert((inst.args()[0], access.offset))
        }
        _ => false,
    })
}
