//! Asynchronous copies, memory barriers, clusters and their fences.

mod barrier;
mod bulk;
mod cluster;
mod copy;
mod each_lane;

use ir::{Intrinsic, Order, Scope};
use sass::{Inst, Mod, Op, Operand};

use crate::selector::{Selected, Selector, build, srcs};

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
    pub(crate) fn asynchronous(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) -> Selected {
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
            _ => return self.proxy_fence(inst, intrinsic),
        }
        Ok(())
    }

    /// Each fence is known by all its modifiers, so that a new one cannot pass for another.
    fn proxy_fence(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic) -> Selected {
        let is_told_apart =
            |part: &&str| !matches!(*part, "proxy" | "async::generic" | "cta" | "cluster" | "gpu" | "sys");
        let mut modifiers: Vec<&str> = intrinsic.parts().skip(1).filter(is_told_apart).collect();
        modifiers.sort_unstable();
        let barrier = |reach| Inst::new(Op::MEMBAR).with_mods([Mod::ALL, reach]);
        let view = |space| Inst::new(Op::FENCE).with_mods([Mod::VIEW, Mod::ASYNC, space]);
        let drain = || build(Op::DEPBAR, &[], &[], &srcs![Operand::ABSENT, Operand::ABSENT, ALL_SCOREBOARDS]);
        let mut emit =
            |insts: &[Inst]| insts.iter().for_each(|each| self.emit_under_guard(each.clone(), inst));
        match modifiers[..] {
            ["async", "global"] => emit(&[view(Mod::G)]),
            ["async"] | ["async", "shared::cluster"] => emit(&[barrier(Mod::GPU), view(Mod::S)]),
            ["async", "shared::cta"] | ["release", "sync_restrict::shared::cta"] => {
                emit(&[barrier(Mod::CTA), view(Mod::S)])
            }
            // Only the reads before it have to be over.
            ["alias", "release", "sync_restrict::read"]
            | ["release", "sync_restrict::shared::cluster::read"] => emit(&[drain()]),
            ["alias", "release"] => emit(&[barrier(Mod::SYS)]),
            ["acquire", "alias"] => self.acquire(inst, Order::Acquire, Scope::System),
            ["alias"] => self.fence(inst, Order::SeqCst, Scope::System),
            // The copy unit reads its maps from the L2 cache, whatever the scope.
            ["release", "tensormap::generic"] => {
                self.release(inst, Order::Release, scope_of(intrinsic).max(Scope::Gpu))
            }
            ["acquire", "tensormap::generic"] => {
                emit(&[drain()]);
                self.tensor_map_cache(inst, intrinsic, Mod::IV);
                // The flush counts as a group, and the only one since that wait.
                self.await_groups(inst, 0);
            }
            // The hardware keeps this order by itself; the scheduler must too.
            ["mbarrier_init", "release"] | ["acquire", "sync_restrict::shared::cluster"] => {
                self.emit(Inst::new(Op::NOP))
            }
            _ => return Err(self.unsupported(format_args!("Instruction '{}'", intrinsic.name))),
        }
        Ok(())
    }
}
