//! Turns an atomic whose result nothing uses into a reduction, which has none and is cheaper.
//!
//! A reduction is no read to the memory model. So an atomic stays one if a fence that acquires may follow it:
//! the two are an acquire pattern, whatever becomes of the value. An acquiring access needs no such care. It
//! forms a pattern only at the same address, and there it ends after the reduction has.

use cranelift_entity::EntityRef;

use crate::ssa::{Cfg, SsaValue, Terminator, use_counts};
use crate::{Callee, Function, FunctionId, Inst, IntrinsicOp, Module, Op, Order};

/// In an object, `is_open`, other modules may call and be called.
pub fn reduce_unread_atomics(module: &mut Module, is_open: bool) {
    let has_atomics = |function: &Function| function.insts().any(|inst| matches!(inst.op, Op::Atomic(..)));
    let candidates: Vec<FunctionId> =
        module.functions.iter().filter(|(_, function)| has_atomics(function)).map(|(id, _)| id).collect();
    if candidates.is_empty() {
        return;
    }
    let has_fence = |function: &Function| function.insts().any(|inst| is_acquire_fence(function, inst));
    let others_may_acquire = is_open || module.functions.values().any(has_fence);
    // The driver's functions, which a whole program leaves undefined, are no part of its synchronisation.
    let may_acquire: Vec<bool> = (module.functions.values())
        .map(|function| others_may_acquire && !function.is_arithmetic && (is_open || function.is_defined()))
        .collect();
    for id in candidates {
        reduce_in(&mut module.functions[id], &|other| match other {
            Callee::Direct(callee) => may_acquire[callee.index()],
            Callee::Indirect => others_may_acquire,
        });
    }
}

fn is_acquire_fence(function: &Function, inst: &Inst) -> bool {
    match inst.op {
        Op::Fence(order, _) => order != Order::Release,
        _ => matches!(function.intrinsic_op(inst), Some(IntrinsicOp::Fence(fence)) if fence.may_acquire()),
    }
}

/// `may_acquire` tells of a callee. The caller is as little known as an indirect one.
fn reduce_in(function: &mut Function, may_acquire: &dyn Fn(Callee) -> bool) {
    let acquires = |function: &Function, inst: &Inst| match inst.op {
        Op::Call(site) => may_acquire(function.calls[site].callee),
        _ => is_acquire_fence(function, inst),
    };
    let cfg = Cfg::new(&function.body);
    let mut acquires_after = vec![false; cfg.block_count()];
    let mut pending = Vec::new();
    for &block in cfg.order() {
        let data = &function.body[block];
        let leaves = matches!(data.terminator, Terminator::Return(_)) && may_acquire(Callee::Indirect);
        acquires_after[block.index()] = leaves;
        if leaves || data.insts.iter().any(|inst| acquires(function, inst)) {
            pending.push(block);
        }
    }
    while let Some(block) = pending.pop() {
        let earlier = cfg.predecessors(block).iter();
        pending.extend(earlier.filter(|from| !std::mem::replace(&mut acquires_after[from.index()], true)));
    }

    let counts = use_counts(&function.body, function.values.count());
    for &block in cfg.order().iter().filter(|block| !acquires_after[block.index()]) {
        let last_acquire = function.body[block].insts.iter().rposition(|inst| acquires(function, inst));
        for inst in &mut function.body[block].insts[last_acquire.unwrap_or(0)..] {
            let is_unread =
                || inst.results().iter().filter_map(|value| value.index()).all(|at| counts[at] == 0);
            if matches!(inst.op, Op::Atomic(..)) && is_unread() {
                let mut reduction = Inst::new(inst.op, &[], inst.args(), inst.pos);
                inst.guard().into_iter().for_each(|guard| reduction.set_guard(guard, &[]));
                *inst = reduction;
            }
        }
    }
}
