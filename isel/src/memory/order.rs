//! The memory model: the order and scope of an access, and the fences around it.

use ir::{Access, CacheOp, Eviction, Order, Scope};
use sass::{Inst, Mod, Op};

use crate::selector::{Selector, guard_of};

pub(super) fn eviction_mod(access: &Access) -> Option<Mod> {
    match (access.cache, access.eviction) {
        (CacheOp::Cs, _) | (_, Eviction::First) => Some(Mod::EF),
        (CacheOp::Lu, _) => Some(Mod::LU),
        (_, Eviction::Last) => Some(Mod::EL),
        (_, Eviction::Unchanged) => Some(Mod::EU),
        (_, Eviction::NoAllocate) => Some(Mod::NA),
        (_, Eviction::Normal) => None,
    }
}

impl Selector<'_> {
    pub(crate) fn scope_mod(&self, scope: Scope) -> Mod {
        match scope {
            Scope::Cta if !self.target.has_sm_scope() => Mod::CTA,
            Scope::Cta => Mod::SM,
            Scope::Cluster | Scope::Gpu => Mod::GPU,
            Scope::System => Mod::SYS,
        }
    }

    pub(super) fn order_mods(&self, access: &Access) -> [Option<Mod>; 2] {
        let strong = |scope| [Some(Mod::STRONG), Some(self.scope_mod(scope))];
        let weak_scope = self.target.weak_accesses_name_scope().then_some(Mod::SYS);
        match (access.order, access.cache) {
            (Order::Weak, CacheOp::Cg) => strong(Scope::Gpu),
            (Order::Weak, _) if access.invariant && access.space == ir::Space::Global => {
                [Some(Mod::CONSTANT), weak_scope]
            }
            (Order::Weak, CacheOp::Ca | CacheOp::Wb) => strong(Scope::Cta),
            (Order::Weak, CacheOp::Cv | CacheOp::Wt) | (Order::Volatile, _) => strong(Scope::System),
            (Order::Weak, _) => [None, weak_scope],
            (Order::Mmio, _) => [Some(Mod::MMIO), Some(Mod::SYS)],
            _ if self.target.uncached_accesses_are_system_wide()
                && access.eviction == Eviction::NoAllocate =>
            {
                strong(Scope::System)
            }
            _ => strong(access.scope),
        }
    }

    pub(crate) fn fence(&mut self, inst: &ir::Inst, order: Order, scope: Scope) {
        if order != Order::Acquire {
            self.memory_barrier(inst, if order == Order::SeqCst { Mod::SC } else { Mod::ALL }, scope);
        }
        let waits_in_block =
            order == Order::Acquire || (order == Order::AcqRel && self.target.block_fence_skips_reads());
        if order != Order::Release && (scope != Scope::Cta || waits_in_block) {
            self.acquire(inst, Order::Acquire, scope);
        }
    }

    /// What goes before an access of this order.
    pub(crate) fn release(&mut self, inst: &ir::Inst, order: Order, scope: Scope) {
        if matches!(order, Order::Release | Order::AcqRel | Order::SeqCst) {
            self.memory_barrier(inst, Mod::ALL, scope);
        }
    }

    /// What goes after an access of this order. The scheduler makes it wait for the access.
    pub(crate) fn acquire(&mut self, inst: &ir::Inst, order: Order, scope: Scope) {
        if matches!(order, Order::Acquire | Order::AcqRel | Order::SeqCst) {
            let drop_cache = Inst::new(Op::CCTL).with_mods([Mod::IVALL]);
            self.emit_under_guard(if scope == Scope::Cta { Inst::new(Op::NOP) } else { drop_cache }, inst);
        }
    }

    fn memory_barrier(&mut self, inst: &ir::Inst, kind: Mod, scope: Scope) {
        let reach = if scope == Scope::Cta { Mod::CTA } else { self.scope_mod(scope) };
        self.emit_under_guard(Inst::new(Op::MEMBAR).with_mods([kind, reach]), inst);
        if scope != Scope::Cta {
            self.emit_under_guard(Inst::new(Op::ERRBAR), inst);
            if self.target.has_clusters() {
                self.emit_under_guard(Inst::new(Op::CGAERRBAR), inst);
            }
        }
    }

    /// Emits an instruction that writes no register under the guard of `original`.
    pub(crate) fn emit_under_guard(&mut self, mut inst: Inst, original: &ir::Inst) {
        inst.set_guard(original.guard().map(|predicate| guard_of(self.word(predicate))));
        self.emit(inst);
    }
}
