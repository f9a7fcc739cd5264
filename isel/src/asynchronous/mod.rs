//! Asynchronous copies, memory barriers, clusters and their fences.

mod barrier;
mod bulk;
mod cluster;
mod copy;
mod each_lane;
mod one_lane;

use ir::intrinsic::Fence;
use ir::{Order, Scope, Space};
use sass::{Inst, Mod, Op, Operand};

use crate::operands::{build, srcs};
use crate::selector::Selector;

const ALL_SCOREBOARDS: u32 = 0x3f;

impl Selector<'_> {
    pub(crate) fn proxy_fence(&mut self, inst: &ir::Inst, fence: Fence) {
        let barrier = |reach| Inst::new(Op::MEMBAR).with_mods([Mod::ALL, reach]);
        let view = |space| Inst::new(Op::FENCE).with_mods([Mod::VIEW, Mod::ASYNC, space]);
        let drain = || build(Op::DEPBAR, &[], &[], &srcs![Operand::ABSENT, Operand::ABSENT, ALL_SCOREBOARDS]);
        let mut emit =
            |insts: &[Inst]| insts.iter().for_each(|each| self.emit_under_guard(each.clone(), inst));
        match fence {
            Fence::AsyncGlobal => emit(&[view(Mod::G)]),
            Fence::AsyncSharedCluster => emit(&[barrier(Mod::GPU), view(Mod::S)]),
            Fence::AsyncSharedCta | Fence::ReleaseSharedCta => emit(&[barrier(Mod::CTA), view(Mod::S)]),
            // Only the reads before it have to be over.
            Fence::ReleaseAliasReads | Fence::ReleaseSharedClusterReads => emit(&[drain()]),
            Fence::ReleaseAlias => emit(&[barrier(Mod::SYS)]),
            Fence::AcquireAlias => self.acquire(inst, Order::Acquire, Scope::System),
            Fence::Alias => self.fence(inst, Order::SeqCst, Scope::System),
            // The copy unit reads its maps from the L2 cache, whatever the scope.
            Fence::ReleaseTensorMap(scope) => self.release(inst, Order::Release, scope.max(Scope::Gpu)),
            Fence::AcquireTensorMap => {
                emit(&[drain()]);
                self.tensor_map_cache(inst, Space::Generic, Mod::IV);
                // The flush counts as a group, and the only one since that wait.
                self.await_groups(inst, 0);
            }
            // The hardware keeps this order by itself; the scheduler must too.
            Fence::ReleaseMbarrierInit | Fence::AcquireSharedCluster => self.emit(Inst::new(Op::NOP)),
        }
    }
}
