//! Rewrites, in the IR, the operations that need control flow of their own.

mod atomics;
mod builder;
mod exchanges;
mod meeting_points;
mod meetings;
mod reductions;

use ir::{Function, IntrinsicOp, Op, Type};
use sass::Target;

use crate::convergence::{Convergence, Kind, simplify_loops};
pub(crate) use builder::{Builder, rewrite};
pub use exchanges::share_exchanges;

/// Expands what needs it, and returns the analysis of the result.
pub(crate) fn settle(function: &mut Function, target: Target, is_open: bool) -> Convergence {
    let reduces = function.insts().any(|inst| matches!(inst.op, Op::Reduce(_)));
    loop {
        let convergence = analyse(function, target, &[], is_open);
        if !(reduces && reductions::expand_reductions(function, &convergence)) {
            return convergence;
        }
    }
}

/// Leaves the reductions, which [`share_exchanges`] must see. For `scattered` and `is_open`, see [`Convergence::new`].
fn analyse(function: &mut Function, target: Target, scattered: &[Kind], is_open: bool) -> Convergence {
    unguard_textures(function);
    rewrite(
        function,
        |_, _, inst| atomics::needs_expansion(inst, target),
        |builder, inst| atomics::expand(builder, inst, target),
    );
    let graph = simplify_loops(function);
    Convergence::new(function, graph, scattered, is_open)
}

/// Turns the guards of texture and surface instructions into branches: most take several machine instructions.
fn unguard_textures(function: &mut Function) {
    let is_texture = |op| matches!(op, IntrinsicOp::Texture(_));
    if !function.intrinsics.values().any(|intrinsic| is_texture(intrinsic.op)) {
        return;
    }
    rewrite(
        function,
        |function, _, inst| inst.guard().is_some() && function.intrinsic_op(inst).is_some_and(is_texture),
        |builder, inst| {
            let types: Vec<Type> = inst.results().iter().map(|&result| builder.ty(result)).collect();
            builder.op_with_results(inst.op, &types, inst.args())
        },
    );
}
