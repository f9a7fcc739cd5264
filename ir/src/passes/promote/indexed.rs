//! Replaces an access at a varying place in a small slot by one guarded access for each place that it could be.

use super::escape::{Escapes, Place};
use crate::{Access, Cond, Function, Inst, Op, Space, Type, Value};

pub(super) fn expand(function: &mut Function, escapes: &Escapes) {
    let Function { body, values, slots, .. } = function;
    for data in body.blocks.values_mut() {
        for inst in std::mem::take(&mut data.insts) {
            let out = &mut data.insts;
            let Some((access, Place { slot, offset, index: Some(mut index) })) =
                escapes.private_access(&inst)
            else {
                out.push(inst);
                continue;
            };
            let (pos, is_load) = (inst.pos, matches!(inst.op, Op::Load(_)));
            if values.ty(index) == Type::B64 {
                index = values.emit(out, Op::Low, Type::B32, &[index], pos);
            }
            let mut args = inst.args().to_vec();
            args[0] = values.emit(out, Op::SlotAddress(slot), Space::Local.address_type(), &[], pos);
            let mut loaded = inst.fallbacks().to_vec();
            for &result in &inst.results()[loaded.len()..] {
                loaded.push(values.emit(out, Op::Undefined, values.ty(result), &[], pos));
            }
            let size = i32::from(access.size);
            for start in (0..slots[slot].size as i32 / size).map(|element| element * size) {
                let wanted = values.constant(Type::B32, u64::from(start.wrapping_sub(offset) as u32));
                let mut guard = values.emit(out, Op::Compare(Cond::Eq), Type::Pred, &[index, wanted], pos);
                if let Some(own) = inst.guard() {
                    guard = values.emit(out, Op::And, Type::Pred, &[guard, own], pos);
                }
                let results: Vec<Value> = loaded.iter().map(|&old| values.fresh(values.ty(old))).collect();
                let access = Access { space: Space::Local, offset: start, ..access };
                let op = if is_load { Op::Load(access) } else { Op::Store(access) };
                let mut single = Inst::new(op, &results, &args, pos);
                single.set_guard(guard, &std::mem::replace(&mut loaded, results));
                out.push(single);
            }
            let copies = inst.results().iter().zip(loaded);
            out.extend(copies.map(|(&result, value)| Inst::new(Op::Copy, &[result], &[value], pos)));
        }
    }
}
