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
    let reduces = function.insts().any(|inst| matches!(inst.op, Op::Reduce(_)));
    loop {
        let convergence = analyse(function, target, &[]);
        if !(reduces && reductions::expand_reductions(function, &convergence)) {
            return convergence;
        }
    }
}

/// Leaves the reductions, which [`share_exchanges`] must see. For `scattered`, see [`Convergence::new`].
fn analyse(function: &mut Function, target: Target, scattered: &[Kind]) -> Convergence {
    crate::texture::remove_guards(function);
    rewrite(
        function,
        |_, _, inst| atomics::needs_expansion(inst, target),
        |builder, inst| atomics::expand(builder, inst, target),
    );
    let graph = simplify_loops(function);
    Convergence::new(function, graph, scattered)
}
