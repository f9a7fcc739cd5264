//! Merges what a run of copies tells one `mbarrier`. The CUDA library does so after each copy.
//!
//! No other thread can know how far the run has got, so none can count on its first part alone. The last arrival
//! waits for all earlier copies, and the first expectation takes the bytes of the later ones.

use crate::intrinsic::Mbarrier;
use crate::ssa::Instruction;
use crate::{Effects, Function, Inst, IntrinsicOp, Op, Type};

/// A barrier counts at most so many bytes.
const MAX_BYTES: u64 = (1 << 20) - 1;

pub(super) fn run(function: &mut Function) {
    if function.intrinsics.is_empty() {
        return;
    }
    for block in function.body.blocks.keys() {
        let mut insts = std::mem::take(&mut function.body[block].insts);
        merge(function, &mut insts);
        function.body[block].insts = insts;
    }
}

fn merge(function: &mut Function, insts: &mut Vec<Inst>) {
    let (mut arrival, mut expectation, mut merged) = (None, None, Vec::new());
    for place in 0..insts.len() {
        let inst = &insts[place];
        let is_twin = |&earlier: &usize| are_twins(function, &insts[earlier], inst);
        match function.intrinsic_op(inst) {
            Some(IntrinsicOp::ArriveAfterCopies { increments: true }) => {
                merged.extend(arrival.replace(place).filter(is_twin));
            }
            Some(IntrinsicOp::Mbarrier(Mbarrier::ExpectTx)) => {
                let bytes = |inst: &Inst| function.values.bits(inst.args()[1]);
                let sum = expectation
                    .filter(is_twin)
                    .and_then(|first| Some((first, bytes(&insts[first])? + bytes(inst)?)));
                match sum.filter(|&(_, sum)| sum <= MAX_BYTES) {
                    Some((first, sum)) => {
                        insts[first].uses_mut()[1] = function.values.constant(Type::B32, sum);
                        merged.push(place);
                    }
                    None => expectation = Some(place),
                }
            }
            Some(IntrinsicOp::AsyncCopy(_) | IntrinsicOp::BulkCopy(_)) => {}
            _ if (inst.effects() - Effects::READS).is_empty() => {}
            _ => (arrival, expectation) = (None, None),
        }
    }
    merged.sort_unstable();
    let mut places = 0..;
    insts.retain(|_| places.next().is_some_and(|place| merged.binary_search(&place).is_err()));
}

/// Whether they are the same instruction, on one barrier and under one guard.
fn are_twins(function: &Function, first: &Inst, second: &Inst) -> bool {
    let (Op::Intrinsic(one, _), Op::Intrinsic(other, _)) = (first.op, second.op) else { return false };
    function.intrinsics[one].name == function.intrinsics[other].name
        && first.args()[0] == second.args()[0]
        && first.guard() == second.guard()
}
