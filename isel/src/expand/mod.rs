//! Rewrites, in the IR, the operations that need control flow of their own.

mod atomics;
mod builder;
mod exchanges;
mod meeting_points;
mod meetings;
mod reductions;

use ir::{Function, Op};
use sass::Target;

use crate::convergence::{Convergence, Kind, simplify_loops};
pub(crate) use atomics::TRY_SWAP_SHARED;
pub(crate) use builder::{Builder, rewrite};
pub use exchanges::share_exchanges;

/// Expands what needs it, and returns the analysis of the result.
pub(crate) fn settle(function: &mut Function, target: Target) -> Convergence {
    settle_with(function, target, &[])
}

/// The same before [`share_exchanges`]: see [`Convergence::new`].
fn settle_with(function: &mut Function, target: Target, scattered: &[Kind]) -> Convergence {
    crate::texture::remove_guards(function);
    rewrite(
        function,
        |_, _, inst| atomics::needs_expansion(inst, target),
        |builder, inst| atomics::expand(builder, inst, target),
    );
    let reduces = function
        .body
        .blocks
        .values()
        .flat_map(|data| &data.insts)
        .any(|inst| matches!(inst.op, Op::Reduce(_)));
    loop {
        let graph = simplify_loops(function);
        let convergence = Convergence::new(function, graph, scattered);
        if !(reduces && reductions::expand_reductions(function, &convergence)) {
            return convergence;
        }
    }
}
