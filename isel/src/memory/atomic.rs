//! The atomics that the hardware has. [`crate::expand`] has turned the others into loops.

use ir::{Access, AtomicOp, FloatFormat, Sign, Space};
use sass::{Inst, Mod, Mods, Op, Operand, Reg};

use super::{data_of, size_mod};
use crate::operands::{build, srcs};
use crate::selector::{Selected, Selector};
use crate::word::Word;

pub(super) struct Atomic<'a> {
    pub inst: &'a ir::Inst,
    pub op: AtomicOp,
    pub access: &'a Access,
    mods: Mods,
    /// Something uses the old value.
    pub returns: bool,
}

impl Selector<'_> {
    pub(crate) fn atomic(&mut self, inst: &ir::Inst, op: AtomicOp, access: &Access) -> Selected {
        let mods =
            operation_mods(op, access.size).ok_or_else(|| self.unsupported(format_args!("atomic {op:?}")))?;
        let returns = inst.results().iter().any(|&result| self.is_used(result));
        let atomic = Atomic { inst, op, access, mods, returns };
        let counts = access.space == Space::Shared
            && op == AtomicOp::Add
            && self.all_words(data_of(inst, access))[..] == [Word::Imm(1)]
            && !returns
            && self.target.has_counting_atomics();
        self.release(inst, access.order, access.scope);
        if counts {
            self.count_lanes(&atomic);
        } else if !(access.aggregates && self.aggregate(&atomic)) {
            self.atomic_in_each_lane(&atomic);
        }
        self.acquire(inst, access.order, access.scope);
        Ok(())
    }

    /// Adds the number of lanes that name each address, in one step.
    fn count_lanes(&mut self, &Atomic { inst, access, .. }: &Atomic<'_>) {
        let [base, _, offset] = self.address(inst.args()[0], access.offset, access.space);
        let mods = [Mod::POPC, Mod::INC, Mod::B32];
        self.emit_under_guard(build(Op::ATOMS, &mods, &srcs![Reg::RZ], &srcs![base, Reg::URZ, offset]), inst);
    }

    pub(super) fn atomic_in_each_lane(&mut self, atomic: &Atomic<'_>) {
        let (inst, words) = (atomic.inst, self.all_words(data_of(atomic.inst, atomic.access)));
        let old = self.define_fresh(inst.results());
        let built = self.build_atomic(atomic, &words, &old);
        if atomic.returns {
            self.emit_guarded(built, inst);
        } else {
            self.emit_under_guard(built, inst);
        }
    }

    /// The instruction with these words as its data, and no guard. It writes `old` if the result is used.
    pub(super) fn build_atomic(&mut self, atomic: &Atomic<'_>, words: &[Word], old: &[Reg]) -> Inst {
        let &Atomic { inst, op, access, mods: ref operation, returns } = atomic;
        let old: Operand = if returns { old.into() } else { Reg::RZ.into() };
        let mut atomic = if access.space == Space::Shared {
            build(Op::ATOMS, operation, &[old], &self.address(inst.args()[0], access.offset, access.space))
        } else {
            let order = [Mod::STRONG, self.scope_mod(access.scope)];
            let mods: Mods = [Mod::E].iter().chain(operation.iter()).chain(&order).copied().collect();
            let is_global = access.space == Space::Global || op.is_on_vector(access.size);
            let machine_op = if is_global { Op::ATOMG } else { Op::ATOM };
            let acquires = matches!(access.order, ir::Order::Acquire | ir::Order::AcqRel);
            match op {
                AtomicOp::CompareSwap => {
                    let address = self.address(inst.args()[0], access.offset, access.space);
                    build(machine_op, &mods, &srcs![old, Reg::PT], &address).with_src(Operand::ABSENT)
                }
                _ if is_global && inst.results().is_empty() && op != AtomicOp::Exchange && !acquires => {
                    self.access(Op::RED, &mods, &[], inst, access)
                }
                _ => self.access(machine_op, &mods, &srcs![old, Reg::PT], inst, access),
            }
        };
        for operand in words.chunks(usize::from(access.size).div_ceil(4)) {
            atomic.push_src(self.data_operand(operand).borrowed());
        }
        atomic
    }

    /// `(address, expected, new) -> stored`. It may fail for no reason, and is cheaper under contention.
    pub(crate) fn try_swap_shared(&mut self, inst: &ir::Inst) {
        let mut sources = self.address(inst.args()[0], 0, Space::Shared).to_vec();
        for &value in &inst.args()[1..] {
            sources.push(self.data_operand(&self.all_words(&[value])));
        }
        let stored = if self.ty(inst.args()[1]) == ir::Type::B64 {
            self.compute_pair(Op::ATOMS, &[Mod::CAST, Mod::SPIN, Mod::B64], sources)[0]
        } else {
            self.compute(Op::ATOMS, &[Mod::CAST, Mod::SPIN], sources)
        };
        let stored = self.compare_words(stored.into(), Word::Imm(1), ir::Cond::Eq);
        self.define(inst.results()[0], stored);
    }
}

fn operation_mods(op: AtomicOp, size: u8) -> Option<Mods> {
    let plain = |name: Mod| Some([name].into_iter().chain(size_mod(size, false)).collect());
    let listed = |mods: &[Mod]| Some(mods.iter().copied().collect());
    let signed = if size == 8 { Mod::S64 } else { Mod::S32 };
    match op {
        AtomicOp::Add => plain(Mod::ADD),
        AtomicOp::Min(Sign::Unsigned) => plain(Mod::MIN),
        AtomicOp::Max(Sign::Unsigned) => plain(Mod::MAX),
        AtomicOp::Min(Sign::Signed) => listed(&[Mod::MIN, signed]),
        AtomicOp::Max(Sign::Signed) => listed(&[Mod::MAX, signed]),
        AtomicOp::Inc => plain(Mod::INC),
        AtomicOp::Dec => plain(Mod::DEC),
        AtomicOp::And => plain(Mod::AND),
        AtomicOp::Or => plain(Mod::OR),
        AtomicOp::Xor => plain(Mod::XOR),
        AtomicOp::Exchange => plain(Mod::EXCH),
        AtomicOp::CompareSwap => plain(Mod::CAS),
        AtomicOp::FloatAdd(FloatFormat::F32) => {
            listed(&[Mod::ADD, float_type(FloatFormat::F32, size)?, Mod::FTZ, Mod::RN])
        }
        AtomicOp::FloatAdd(format) => listed(&[Mod::ADD, float_type(format, size)?, Mod::RN]),
        AtomicOp::UnflushedAdd => listed(&[Mod::ADD, float_type(FloatFormat::F32, size)?, Mod::RN]),
        AtomicOp::FloatMin(format) => listed(&[Mod::MIN, float_type(format, size)?, Mod::RN]),
        AtomicOp::FloatMax(format) => listed(&[Mod::MAX, float_type(format, size)?, Mod::RN]),
    }
}

pub(super) fn float_type(format: FloatFormat, size: u8) -> Option<Mod> {
    let by_size = match format {
        FloatFormat::F64 => return Some(Mod::F64),
        FloatFormat::F32 => [Mod::F32, Mod::F32x2, Mod::F32x4],
        FloatFormat::F16 | FloatFormat::F16x2 => [Mod::F16x2, Mod::F16x4, Mod::F16x8],
        FloatFormat::Bf16 | FloatFormat::Bf16x2 => [Mod::BF16x2, Mod::BF16x4, Mod::BF16x8],
    };
    [4, 8, 16].into_iter().zip(by_size).find_map(|(bytes, name)| (bytes == size).then_some(name))
}
