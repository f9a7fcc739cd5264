//! What a module may assume of the functions that it calls, and what `.abi_preserve` asks of it.

use ir::ssa::{Terminator, clean_up_control_flow, remove_redundant_params};
use ir::{Callee, Function, Module, Op, Preserve};
use sass::abi::Layout;

use crate::diagnostic::Problem;

/// In a whole program both ends of every call are ours, and what is not defined is the driver's.
pub(crate) fn settle_for_whole_program(module: &mut Module) {
    // It ends the kernel. Triton says so, and nvcc does not.
    let is_assertion = |function: &Function| function.name == "__assertfail" && !function.is_defined();
    let assertion = module.functions.iter().find(|(_, function)| is_assertion(function)).map(|(id, _)| id);
    for function in module.functions.values_mut() {
        function.signature.preserve = Preserve::default();
        function.calls.values_mut().for_each(|site| site.signature.preserve = Preserve::default());
        if let Some(assertion) = assertion {
            end_paths_at(function, Callee::Direct(assertion));
        }
    }
}

fn end_paths_at(function: &mut Function, callee: Callee) {
    if function.calls.values().all(|site| site.callee != callee) {
        return;
    }
    let is_call =
        |inst: &ir::Inst| matches!(inst.op, Op::Call(site) if function.calls[site].callee == callee);
    for data in function.body.blocks.values_mut() {
        if let Some(position) = data.insts.iter().position(is_call) {
            data.insts.truncate(position + 1);
            data.terminator = Terminator::Unreachable;
        }
    }
    clean_up_control_flow(&mut function.body);
    remove_redundant_params(&mut function.body, function.values.count(), |_, _| true);
}

/// Whether the conventions of a function and of those that it calls fit its register limit.
pub(crate) fn check(function: &Function, limit: u32) -> Result<(), Problem> {
    let calls = function.insts().filter_map(|inst| match inst.op {
        Op::Call(site) => Some((&function.calls[site].signature, inst.pos)),
        _ => None,
    });
    let all = [(&function.signature, function.pos)].into_iter().chain(calls);
    for (signature, pos) in all.filter(|(signature, _)| signature.preserve.data.is_some()) {
        let (what, hint) = match Layout::of(signature).register_count() {
            Some(count) if count <= limit => continue,
            Some(count) => (
                format!("takes {count} registers, and the limit is {limit}"),
                "preserve fewer registers, pass fewer words, or raise the limit",
            ),
            None => ("puts parameters over the return address".into(), "preserve at least 2 registers"),
        };
        let message = format!("In function '{}', the convention of '.abi_preserve' {what}", function.name);
        return Err(Problem::error(message).at(pos).hint(hint));
    }
    Ok(())
}
