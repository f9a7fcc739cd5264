//! Rewrites, in the IR, the operations that need control flow of their own.

mod atomics;
mod builder;
mod reductions;

use ir::Function;
use sass::Target;

pub(crate) use atomics::TRY_SWAP_SHARED;
pub(crate) use builder::Builder;
pub(crate) use reductions::expand_reductions;

pub(crate) fn expand(function: &mut Function, target: Target) {
    builder::rewrite(
        function,
        |_, _, inst| atomics::needs_expansion(inst, target),
        |builder, inst| atomics::expand(builder, inst, target),
    );
}
