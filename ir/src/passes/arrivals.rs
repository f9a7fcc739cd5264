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
    let Function { body, values, intrinsics, .. } = function;
    if intrinsics.is_empty() {
        return;
    }
    let is_twin = |first: &Inst, second: &Inst| {
        let names = [first, second].map(|inst| match inst.op {
            Op::Intrinsic(id, _) => Some(&intrinsics[id].name),
            _ => None,
        });
        names[0] == names[1] && first.args()[0] == second.args()[0] && first.guard() == second.guard()
    };
    for insts in body.blocks.values_mut().map(|data| &mut data.insts) {
        let (mut arrival, mut expectation, mut merged) = (None::<usize>, None::<usize>, Vec::new());
        for place in 0..insts.len() {
            let inst = &insts[place];
            let intrinsic = if let Op::Intrinsic(id, _) = inst.op { Some(&intrinsics[id].op) } else { None };
            match intrinsic {
                Some(IntrinsicOp::ArriveAfterCopies { increments: true }) => {
                    merged.extend(arrival.replace(place).filter(|&last| is_twin(&insts[last], inst)));
                }
                Some(IntrinsicOp::Mbarrier(Mbarrier::ExpectTx)) => {
                    let bytes = |inst: &Inst| values.bits(inst.args()[1]);
                    let sum = expectation
                        .filter(|&first| is_twin(&insts[first], inst))
                        .and_then(|first| Some((first, bytes(&insts[first])? + bytes(inst)?)));
                    match sum.filter(|&(_, sum)| sum <= MAX_BYTES) {
                        Some((first, sum)) => {
                            insts[first].uses_mut()[1] = values.constant(Type::B32, sum);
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
        if !merged.is_empty() {
            merged.sort_unstable();
            let mut places = 0..;
            insts.retain(|_| places.next().is_some_and(|place| merged.binary_search(&place).is_err()));
        }
    }
}
