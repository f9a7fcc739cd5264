//! Has a load fetch the whole line of the L2 cache where its warp reads only a part.
//!
//! Another warp or block reads the rest soon after, and memory serves one long burst faster than two short ones.

use crate::passes::Context;
use crate::passes::prefetcher::LINE_BYTES;
use crate::passes::strides::Strides;
use crate::ssa::{Cfg, Instruction};
use crate::{Function, FunctionKind, Inst, Op, Special};

const WARP_SIZE: i32 = 32;

pub(in crate::passes) fn run(function: &mut Function, context: &Context) {
    let may_be_short = |inst: &Inst| {
        matches!(inst.op, Op::Special(Special::Tid(1..)))
            || inst.global_load().is_some_and(|access| access.size < 4)
    };
    if function.kind != FunctionKind::Kernel
        || !context.hardware.gains_by_prefetch
        || !context.settings.optimizer.fetches_lines
        || !function.insts().any(may_be_short)
    {
        return;
    }
    let strides = Strides::guess(function, Cfg::new(&function.body).order(), |_| None);
    for inst in function.body.blocks.values_mut().flat_map(|data| &mut data.insts) {
        let Some(access) = inst.global_load().filter(|_| !inst.effects().must_run()) else { continue };
        let address = inst.args()[0];
        let is_short = |stride: i32| stride * WARP_SIZE < LINE_BYTES || strides.has_rows(address);
        if access.prefetch == 0 && strides.coalesced(address).is_some_and(is_short) {
            inst.op = Op::Load(crate::Access { prefetch: (LINE_BYTES / 64) as u8, ..access });
        }
    }
}
