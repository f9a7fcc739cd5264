//! Checks a function: SSA form, the types of every operation, edge and return, and the use of guards.

use crate::ssa::{Instruction, Terminator, verify_ssa};
use crate::{Access, AtomicOp, Callee, FloatOp, Function, Inst, Op, Param, Scalar, Type, Value};

/// The error names the function, the block and what is wrong.
pub fn verify(function: &Function) -> Result<(), String> {
    verify_ssa(&function.body, function.values.count())
        .and_then(|()| verify_types(function))
        .map_err(|fault| format!("in {}: {fault}", function.name))
}

fn carriers(params: &[Param]) -> Vec<Type> {
    params.iter().flat_map(|param| param.value_types()).collect()
}

fn verify_types(function: &Function) -> Result<(), String> {
    let types = |values: &[Value]| values.iter().map(|&value| function.values.ty(value)).collect::<Vec<_>>();
    for (block, data) in function.body.blocks.iter() {
        for inst in &data.insts {
            let (results, args) = (types(inst.results()), types(inst.args()));
            let fault = if !is_well_typed(function, inst, &results, &args) {
                "has the wrong types"
            } else if inst.results().iter().any(|result| result.is_constant()) {
                "defines a constant"
            } else if inst.guard().is_some_and(|guard| function.values.ty(guard) != Type::Pred)
                || (inst.guard().is_some() && types(inst.fallbacks()) != results)
            {
                "has a guard or fallbacks of the wrong type"
            } else if inst.guard().is_some() && inst.effects().is_empty() {
                "is pure, yet guarded"
            } else {
                continue;
            };
            return Err(format!(
                "{block}: {:?} = {} {fault}: {args:?} -> {results:?}",
                inst.results(),
                inst.op
            ));
        }
        let expected = match data.terminator {
            Terminator::Branch(..) => vec![Type::Pred],
            Terminator::Switch(..) => vec![Type::B32],
            Terminator::Return(_) => carriers(&function.signature.results),
            _ => Vec::new(),
        };
        let mut edges = data.terminator.edges().iter();
        if types(data.terminator.operands()) != expected
            || edges.any(|edge| types(&edge.args) != types(&function.body[edge.target].params))
        {
            return Err(format!("{block}: the terminator has the wrong types"));
        }
    }
    Ok(())
}

fn is_well_typed(function: &Function, inst: &Inst, results: &[Type], args: &[Type]) -> bool {
    use Type::{B32, B64, Pred};
    let is = |wanted_results: &[Type], wanted_args: &[Type]| results == wanted_results && args == wanted_args;
    let any = args.last().copied().unwrap_or(B32);
    let integer = if args.first() == Some(&B64) { B64 } else { B32 };
    let scalar = |scalar| if matches!(scalar, Scalar::U64 | Scalar::S64 | Scalar::F64) { B64 } else { B32 };
    match inst.op {
        Op::Copy => is(&[any], &[any]),
        Op::Undefined | Op::Special(_) | Op::Address(_) => results.len() == 1 && args.is_empty(),
        Op::Add | Op::Sub | Op::Mul | Op::MulHigh(_) | Op::Div(_) | Op::Rem(_) | Op::Min(_) | Op::Max(_) => {
            is(&[integer], &[integer; 2])
        }
        Op::MulWide(_) | Op::Pack => is(&[B64], &[B32; 2]),
        Op::Abs | Op::ReverseBits => is(&[integer], &[integer]),
        Op::AddCarry => is(&[integer, Pred], &[integer, integer, Pred]),
        Op::Dot4(..) | Op::Dot2 { .. } | Op::Logic3(_) | Op::Funnel { .. } | Op::Permute => {
            is(&[B32], &[B32; 3])
        }
        Op::AddHalves | Op::MinHalves(_) | Op::MaxHalves(_) => is(&[B32], &[B32; 2]),
        Op::ByteDifferences { .. } => is(&[B32], &[B32; 3]),
        Op::And | Op::Or | Op::Xor => is(&[any], &[any; 2]),
        Op::Shl | Op::Shr(_) => is(&[integer], &[integer, B32]),
        Op::ExtractBits(_) => is(&[integer], &[integer, B32, B32]),
        Op::InsertBits => is(&[integer], &[integer, integer, B32, B32]),
        Op::ShiftToTop(_) => is(&[B32], &[B32]),
        Op::PopCount | Op::FindHighBit(_) => is(&[B32], &[integer]),
        Op::SignExtend(bits) => is(&[B32], &[B32]) && matches!(bits, 8 | 16),
        Op::Widen(_) => is(&[B64], &[B32]),
        Op::Low | Op::High => is(&[B32], &[B64]),
        Op::Compare(_) => is(&[Pred], &[integer; 2]),
        Op::Select => is(&[any], &[Pred, any, any]),
        Op::Float(op, mode) => {
            use FloatOp::*;
            let count = match op {
                Fma => 3,
                Add | Mul | Min | Max | Div | DivApprox | DivFull => 2,
                _ => 1,
            };
            is(&[mode.format.value_type()], &[mode.format.value_type(); 3][..count])
        }
        Op::FloatCompare(_, mode) => {
            matches!(results, [Pred] | [Pred, Pred]) && args == [mode.format.value_type(); 2]
        }
        Op::Convert(conversion) => {
            let (to, from) = (scalar(conversion.to), scalar(conversion.from));
            is(&[to], &[from]) || is(&[to], &[from; 2])
        }
        Op::SlotAddress(slot) => is(&[B32], &[]) && function.slots.is_valid(slot),
        Op::ToGeneric(space) => is(&[B64], &[space.address_type()]),
        Op::FromGeneric(space) => is(&[space.address_type()], &[B64]),
        Op::IsSpace(_) => is(&[Pred], &[B64]),
        Op::Load(access) => data_of(access, args) == Some(&[]) && fills(access, results, 1),
        Op::Store(access) => {
            results.is_empty() && data_of(access, args).is_some_and(|data| fills(access, data, 1))
        }
        Op::Atomic(op, access) => {
            let copies = if op == AtomicOp::CompareSwap { 2 } else { 1 };
            (results.is_empty() || fills(access, results, 1))
                && data_of(access, args).is_some_and(|data| fills(access, data, copies))
        }
        Op::Fence(..) => is(&[], &[]),
        Op::Barrier { .. } => results.len() <= 1 && args.first() == Some(&B32),
        Op::WarpSync => is(&[], &[B32]),
        Op::Shuffle(_) => is(&[B32, Pred], &[B32; 4]) || is(&[B32], &[B32; 4]),
        Op::Vote(_) => results.len() == 1 && args == [Pred, B32],
        Op::Match { all } => is(&[B32], &[integer, B32]) || all && is(&[B32, Pred], &[integer, B32]),
        Op::Reduce(_) => is(&[B32], &[B32; 2]),
        Op::Peers => is(&[B32], &[B32]),
        Op::ActiveMask => is(&[B32], &[]),
        Op::Call(site) => function.calls.get(site).is_some_and(|site| {
            let passed = args.get(usize::from(site.callee == Callee::Indirect)..);
            passed == Some(&carriers(&site.signature.params)) && results == carriers(&site.signature.results)
        }),
        Op::Intrinsic(id, _) => function.intrinsics.is_valid(id),
    }
}

/// The arguments between the address and the cache policy, if those two have the right types.
fn data_of(access: Access, args: &[Type]) -> Option<&[Type]> {
    let rest = args.strip_prefix(&[access.space.address_type()])?;
    if access.has_policy { rest.strip_suffix(&[Type::B64]) } else { Some(rest) }
}

fn fills(access: Access, data: &[Type], copies: u32) -> bool {
    !data.contains(&Type::Pred)
        && data.iter().map(|ty| ty.bits() / 8).sum::<u32>() == u32::from(access.size.max(4)) * copies
}
