//! Asynchronous copies, memory barriers, clusters and their fences.

mod barrier;
mod bulk;
mod cluster;
mod copy;
mod each_lane;

use ir::{Intrinsic, Order, Scope};
use sass::{Inst, Mod, Op, Operand};

use crate::selector::{Selector, build, srcs};

const ALL_SCOREBOARDS: u32 = 0x3f;

pub(crate) fn is_asynchronous(intrinsic: &Intrinsic) -> bool {
    let first = intrinsic.parts().next().unwrap_or_default();
    matches!(
        first,
        "cp" | "mbarrier" | "barrier" | "fence" | "membar" | "elect" | "mapa" | "getctarank" | "st" | "red"
    ) || (first == "prefetch" && intrinsic.has("tensormap"))
}

fn scope_of(intrinsic: &Intrinsic) -> Scope {
    let named = [("cluster", Scope::Cluster), ("gpu", Scope::Gpu), ("sys", Scope::System)];
    named.into_iter().find(|(name, _)| intrinsic.has(name)).map_or(Scope::Cta, |(_, scope)| scope)
}

impl Selector<'_> {
    pub(crate) fn asynchronous(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) {
        match intrinsic.parts().next().unwrap_or_default() {
            "cp" if intrinsic.has("commit_group")
                || intrinsic.has("wait_group")
                || intrinsic.has("wait_all") =>
            {
                self.copy_group(inst, intrinsic)
            }
            "cp" if intrinsic.has("bulk") => self.bulk_copy(inst, intrinsic),
            "cp" if intrinsic.has("mbarrier") => self.arrive_after_copies(inst, intrinsic),
            "cp" => self.copy(inst, intrinsic),
            "mbarrier" => self.memory_barrier_op(inst, intrinsic),
            "barrier" => self.cluster_barrier(intrinsic),
            "elect" => self.elect(inst),
            "mapa" | "getctarank" => self.cluster_address(inst),
            "st" | "red" => self.remote_store(inst, intrinsic),
            "prefetch" => self.tensor_map_cache(inst, intrinsic, Mod::PF),
            _ => self.proxy_fence(inst, intrinsic),
        }
    }

    fn proxy_fence(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) {
        let view = |space| Inst::new(Op::FENCE).with_mods([Mod::VIEW, Mod::ASYNC, space]);
        if intrinsic.has("alias") {
            self.fence(inst, Order::SeqCst, Scope::System);
        } else if intrinsic.has("tensormap::generic") && intrinsic.has("release") {
            // The copy unit reads its maps from the L2 cache, whatever the scope.
            self.release(inst, Order::Release, scope_of(intrinsic).max(Scope::Gpu));
        } else if intrinsic.has("tensormap::generic") {
            self.emit_under_guard(
                build(Op::DEPBAR, &[], &[], &srcs![Operand::ABSENT, Operand::ABSENT, ALL_SCOREBOARDS]),
                inst,
            );
            self.tensor_map_cache(inst, intrinsic, Mod::IV);
            // The flush counts as a group, and the only one since that wait.
            self.await_groups(inst, 0);
        } else if intrinsic.has("mbarrier_init") || intrinsic.has("acquire") {
            // The hardware keeps this order by itself; the scheduler must too.
            self.emit(Inst::new(Op::NOP));
        } else if intrinsic.has("global") {
            self.emit_under_guard(view(Mod::G), inst);
        } else {
            let reach =
                if intrinsic.has("shared::cta") || intrinsic.has("release") { Mod::CTA } else { Mod::GPU };
            self.emit_under_guard(Inst::new(Op::MEMBAR).with_mods([Mod::ALL, reach]), inst);
            self.emit_under_guard(view(Mod::S), inst);
        }
    }
}
