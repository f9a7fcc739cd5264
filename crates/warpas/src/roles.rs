//! `setmaxnreg`, by which the warps of a kernel trade registers according to their roles.
//!
//! A callee cannot know its caller's role. So a kernel that still calls a function after inlining loses
//! the instruction and keeps to its limit throughout, and our own routines fit the lowest budget.

use ir::{Function, Inst, Module, Op};

fn sets_budget(
    intrinsics: &cranelift_entity::PrimaryMap<ir::IntrinsicId, ir::Intrinsic>,
    inst: &Inst,
) -> bool {
    matches!(inst.op, Op::Intrinsic(id, _) if intrinsics[id].has("setmaxnreg"))
}

fn may_set_budget(function: &Function) -> bool {
    function.intrinsics.values().any(|intrinsic| intrinsic.has("setmaxnreg"))
}

/// Runs after inlining, and before the routines add calls of their own.
pub(crate) fn drop_from_callers(module: &mut Module) {
    for function in module.functions.values_mut().filter(|function| may_set_budget(function)) {
        if function.insts().any(|inst| matches!(inst.op, Op::Call(_))) {
            for block in function.body.blocks.values_mut() {
                block.insts.retain(|inst| !sets_budget(&function.intrinsics, inst));
            }
        }
    }
}

/// The lowest budget of any role, which a routine that the kernel calls must fit.
pub(crate) fn lowest_budget(kernel: &Function) -> Option<u32> {
    let setters =
        may_set_budget(kernel).then(|| kernel.insts())?.filter(|inst| sets_budget(&kernel.intrinsics, inst));
    setters.filter_map(|inst| kernel.values.bits(*inst.args().first()?)?.try_into().ok()).min()
}
