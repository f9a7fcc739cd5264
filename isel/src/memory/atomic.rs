//! The atomics that the hardware has. [`crate::expand`] has turned the others into loops.

use ir::{Access, AtomicOp, FloatFormat, Sign, Space};
use sass::{Mod, Mods, Op, Operand, Reg};

use super::{data_of, size_mod};
use crate::operands::{build, srcs};
use crate::selector::{Selected, Selector};
use crate::word::Word;

impl Selector<'_> {
    pub(crate) fn atomic(&mut self, inst: &ir::Inst, op: AtomicOp, access: &Access) -> Selected {
        let operation =
            operation_mods(op, access.size).ok_or_else(|| self.unsupported(format_args!("atomic {op:?}")))?;
        let words = self.all_words(data_of(inst, access));
        let returns = inst.results().iter().any(|&result| self.is_used(result));
        let old = self.define_fresh(inst.results());
        let old: Operand = if returns { old.as_slice().into() } else { Reg::RZ.into() };
        let counts = op == AtomicOp::Add
            && words[..] == [Word::Imm(1)]
            && !returns
            && self.target.has_counting_atomics();
        let mut atomic = if access.space == Space::Shared {
            let [base, uniform_base, offset] = self.address(inst.args()[0], access.offset, access.space);
            if counts {
                // Adds the number of lanes that name each address, in one step.
                let atomic = build(
                    Op::ATOMS,
                    &[Mod::POPC, Mod::INC, Mod::B32],
                    &srcs![Reg::RZ],
                    &srcs![base, Reg::URZ, offset],
                );
                self.release(inst, access.order, access.scope);
                self.emit_under_guard(atomic, inst);
                self.acquire(inst, access.order, access.scope);
                return Ok(());
            }
            build(Op::ATOMS, &operation, &[old], &[base, uniform_base, offset])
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
        self.release(inst, access.order, access.scope);
        if returns {
            self.emit_guarded(atomic, inst);
        } else {
            self.emit_under_guard(atomic, inst);
        }
        self.acquire(inst, access.order, access.scope);
        Ok(())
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
