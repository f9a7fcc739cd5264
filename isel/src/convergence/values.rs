//! Which results of an instruction can differ between the lanes that run it together.

use ir::ssa::{Instruction, SsaValue};
use ir::{Cond, Effects, Function, Inst, Op, ShuffleMode, Space, Special, Value};

use super::Graph;

const WARP_SIZE: u32 = 32;

/// `together`: no other path of the warp is running, so nothing can happen between two lanes' accesses.
/// `varies` tells of each operand.
pub(super) fn results_vary(
    function: &Function,
    graph: &Graph,
    inst: &Inst,
    together: bool,
    varies: impl Fn(Value) -> bool,
) -> bool {
    let args = inst.args();
    let any_operand = || inst.uses().iter().any(|&value| varies(value));
    match inst.op {
        Op::Special(special) => special_varies(function, special),
        Op::Load(access) => match access.space {
            Space::Local | Space::Generic => true,
            Space::Const | Space::Param => any_operand(),
            _ => !(together || access.invariant) || any_operand(),
        },
        Op::Vote(_) | Op::Reduce(_) => !together || varies(args[1]),
        Op::ActiveMask | Op::Barrier { .. } => !together,
        Op::Shuffle(mode) => {
            let [_, lane, clamp, mask] = inst.operands();
            let broadcasts =
                mode == ShuffleMode::Index && function.values.bits(clamp) == Some(u64::from(WARP_SIZE - 1));
            !together || !broadcasts || varies(lane) || varies(mask)
        }
        Op::Atomic(..) | Op::Call(_) | Op::Match { .. } => true,
        Op::Peers => !together || any_operand(),
        Op::Intrinsic(id, effects) => {
            let polls = function.intrinsics[id].op.tests_phase();
            !(effects == Effects::empty() || (polls && together)) || any_operand()
        }
        _ => any_operand() && !ignores_lane(function, &graph.thread_indices, inst),
    }
}

/// By value, whether it is `tid.x` with some bits changed, so that the lanes of a warp differ only in its low five.
/// That takes a known width of the block; without one the list is empty.
pub(super) fn thread_indices(function: &Function) -> Vec<bool> {
    if special_varies(function, Special::Tid(1)) {
        return Vec::new();
    }
    let mut indices = vec![false; function.values.count()];
    for inst in function.insts() {
        let is_index = match (inst.op, inst.args()) {
            (Op::Special(Special::Tid(0)), _) => true,
            (Op::And | Op::Or | Op::Xor, [left, right]) => {
                right.is_constant() && left.index().is_some_and(|index| indices[index])
            }
            _ => false,
        };
        if is_index {
            mark(&mut indices, inst.results());
        }
    }
    indices
}

/// Whether the instruction compares a thread's index with the boundary between two warps.
fn ignores_lane(function: &Function, thread_indices: &[bool], inst: &Inst) -> bool {
    let &[left, right] = inst.args() else { return false };
    let is_index = left.index().is_some_and(|index| thread_indices.get(index) == Some(&true));
    let Some(constant) = function.values.bits(right).filter(|_| is_index) else { return false };
    let lane = constant as u32 % WARP_SIZE;
    match inst.op {
        Op::Compare(Cond::Lt(_) | Cond::Ge(_)) => lane == 0,
        Op::Compare(Cond::Le(_) | Cond::Gt(_)) => lane == WARP_SIZE - 1,
        _ => false,
    }
}

fn special_varies(function: &Function, special: Special) -> bool {
    use Special::*;
    match special {
        Tid(0) | LaneId | LaneMaskEq | LaneMaskLt | LaneMaskLe | LaneMaskGt | LaneMaskGe => true,
        Tid(_) => function.bounds.required_threads.is_none_or(|[x, ..]| x % WARP_SIZE != 0),
        _ => special.is_volatile(),
    }
}

/// Sets the flags of `values`, and tells whether any was clear.
pub(super) fn mark(flags: &mut [bool], values: &[Value]) -> bool {
    let indices = values.iter().filter_map(|value| value.index());
    indices.fold(false, |changed, index| changed | !std::mem::replace(&mut flags[index], true))
}
