//! Loads, stores, atomics and fences.

mod address;
mod aggregate;
mod atomic;
mod constant;
mod hints;
mod multicast;
mod order;
mod stack;
mod window;

use ir::intrinsic::Reduction;
use ir::{Access, Space, Value};
use sass::{Inst, Mod, Mods, Op, Operand};

use crate::operands::build;
use crate::selector::{Selected, Selector};
use crate::word::Word;

pub(crate) fn size_mod(size: u8, signed: bool) -> Option<Mod> {
    match (size, signed) {
        (1, false) => Some(Mod::U8),
        (1, true) => Some(Mod::S8),
        (2, false) => Some(Mod::U16),
        (2, true) => Some(Mod::S16),
        (8, _) => Some(Mod::B64),
        (16, _) => Some(Mod::B128),
        _ => None,
    }
}

/// The data of a store or an atomic: the arguments between the address and the cache policy.
fn data_of<'a>(inst: &'a ir::Inst, access: &Access) -> &'a [Value] {
    &inst.args()[1..inst.args().len() - usize::from(access.has_policy)]
}

impl Selector<'_> {
    pub(crate) fn load(&mut self, inst: &ir::Inst, access: &Access) -> Selected {
        let op = match access.space {
            Space::Const | Space::Param => {
                self.load_constant(inst, access);
                return Ok(());
            }
            Space::Global => Op::LDG,
            Space::Generic | Space::SharedCluster => Op::LD,
            Space::Shared => Op::LDS,
            Space::Local => Op::LDL,
        };
        let mut mods = self.access_mods(access, true);
        if op == Op::LDS && self.target.marks_shared_loads_uniform() {
            mods.push(Mod::U);
        }
        let data = self.define_fresh(inst.results());
        let load = self.access(op, &mods, &[data.as_slice().into()], inst, access);
        self.emit_guarded(load, inst);
        self.acquire(inst, access.order, access.scope);
        Ok(())
    }

    pub(crate) fn store(&mut self, inst: &ir::Inst, access: &Access) -> Selected {
        let op = match access.space {
            Space::Global => Op::STG,
            Space::Generic | Space::SharedCluster => Op::ST,
            Space::Shared => Op::STS,
            Space::Local => Op::STL,
            Space::Const | Space::Param => return Err(self.unsupported("a store to read-only memory")),
        };
        let mods = self.access_mods(access, false);
        let data = self.data_operand(&self.all_words(data_of(inst, access)));
        let store = self.access(op, &mods, &[], inst, access).with_src(data);
        self.release(inst, access.order, access.scope);
        self.emit_guarded(store, inst);
        Ok(())
    }

    fn data_operand(&mut self, words: &[Word]) -> Operand {
        match words {
            _ if words.iter().all(|&word| word == Word::ZERO) => sass::Reg::RZ.into(),
            _ => self.tuple(words),
        }
    }

    /// An instruction with its address and, in the spaces that have one, its descriptor.
    fn access(&mut self, op: Op, mods: &[Mod], dsts: &[Operand], inst: &ir::Inst, access: &Access) -> Inst {
        let built = build(op, mods, dsts, &self.address(inst.args()[0], access.offset, access.space));
        match access.space {
            Space::Shared | Space::Local => built,
            _ if !access.has_policy => built.with_src(self.descriptor(None)),
            _ => {
                let descriptor = self.descriptor(inst.args().last().copied());
                built.with_mods(self.policy_mod(&descriptor)).with_src(descriptor)
            }
        }
    }

    fn access_mods(&self, access: &Access, is_load: bool) -> Mods {
        let size = size_mod(access.size, access.signed && is_load);
        if matches!(access.space, Space::Shared | Space::Local) {
            return size
                .into_iter()
                .chain((access.order != ir::Order::Weak).then_some(Mod::VOLATILE))
                .collect();
        }
        let prefetch = prefetch_mod(access.prefetch);
        let hints = order::eviction_mod(access).into_iter().chain(prefetch.filter(|_| is_load));
        [Mod::E]
            .into_iter()
            .chain(hints)
            .chain(size)
            .chain(self.order_mods(access).into_iter().flatten())
            .collect()
    }
}

/// `units` is as [`Access::prefetch`].
pub(crate) fn prefetch_mod(units: u8) -> Option<Mod> {
    match units {
        1 => Some(Mod::LTC64B),
        2 => Some(Mod::LTC128B),
        4 => Some(Mod::LTC256B),
        _ => None,
    }
}

pub(crate) fn reduction_mod(reduction: Reduction) -> Mod {
    match reduction {
        Reduction::Add => Mod::ADD,
        Reduction::Min => Mod::MIN,
        Reduction::Max => Mod::MAX,
        Reduction::Inc => Mod::INC,
        Reduction::Dec => Mod::DEC,
        Reduction::And => Mod::AND,
        Reduction::Or => Mod::OR,
        Reduction::Xor => Mod::XOR,
    }
}
