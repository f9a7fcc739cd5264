//! Atomics that the hardware lacks, as loops around compare-and-swap.

use ir::{
    Access, AtomicOp, Cond, Effects, FloatFormat, FloatMode, FloatOp, Inst, Intrinsic, IntrinsicOp, Op,
    Order, Sign, Space, Type, Value,
};
use sass::Target;

use super::Builder;

#[derive(PartialEq)]
enum Plan {
    Native,
    Loop,
    /// Native in global memory, a loop in shared memory.
    BySpace,
}

fn plan(op: AtomicOp, access: &Access, target: Target) -> Plan {
    let (format, in_global) = match op {
        AtomicOp::FloatAdd(format) => {
            (Some(format), format != FloatFormat::Bf16x2 || target.has_bf16_atomics())
        }
        AtomicOp::UnflushedAdd => (Some(FloatFormat::F32), true),
        _ => (None, true),
    };
    let in_shared =
        format.is_none() && (access.size == 4 || matches!(op, AtomicOp::Exchange | AtomicOp::CompareSwap));
    match access.space {
        _ if op.is_on_vector(access.size) => Plan::Native,
        _ if access.size < 4 || !in_global => Plan::Loop,
        _ if in_shared => Plan::Native,
        Space::Global => Plan::Native,
        Space::Generic => Plan::BySpace,
        _ => Plan::Loop,
    }
}

pub(super) fn needs_expansion(inst: &Inst, target: Target) -> bool {
    matches!(inst.op, Op::Atomic(op, access) if plan(op, &access, target) != Plan::Native)
}

pub(super) fn expand(builder: &mut Builder<'_>, inst: &Inst, target: Target) -> Vec<Value> {
    let Op::Atomic(op, access) = inst.op else { return Vec::new() };
    let data = &inst.args()[1..inst.args().len() - usize::from(access.has_policy)];
    let (access, returns) = (Access { has_policy: false, ..access }, !inst.results().is_empty());
    Atomic { op, access, address: inst.args()[0], returns, target }.build(builder, data)
}

#[derive(Clone, Copy)]
struct Atomic {
    op: AtomicOp,
    access: Access,
    address: Value,
    /// A reduction does not.
    returns: bool,
    target: Target,
}

impl Atomic {
    fn build(self, builder: &mut Builder<'_>, data: &[Value]) -> Vec<Value> {
        let mut results = match plan(self.op, &self.access, self.target) {
            Plan::Native => {
                let args: Vec<Value> = [self.address].iter().chain(data).copied().collect();
                let result = self.returns.then_some(builder.ty(data[0]));
                builder.op_with_results(Op::Atomic(self.op, self.access), result.as_slice(), &args)
            }
            Plan::Loop if self.access.size < 4 => vec![self.update_half(builder, data)],
            Plan::Loop => {
                vec![self.update(builder, builder.ty(data[0]), |builder, old| self.apply(builder, old, data))]
            }
            Plan::BySpace => {
                let shared = if self.target.has_clusters() { Space::SharedCluster } else { Space::Shared };
                let is_shared = builder.op(Op::IsSpace(shared), Type::Pred, &[self.address]);
                let in_space =
                    |space, address| Self { access: Access { space, ..self.access }, address, ..self };
                let in_shared = |builder: &mut Builder<'_>| {
                    let address = builder.op(Op::FromGeneric(shared), Type::B32, &[self.address]);
                    in_space(shared, address).build(builder, data)
                };
                builder.choose(is_shared, in_shared, |builder| {
                    in_space(Space::Global, self.address).build(builder, data)
                })
            }
        };
        results.truncate(self.returns.into());
        results
    }

    fn apply(self, builder: &mut Builder<'_>, old: Value, data: &[Value]) -> Value {
        let float = |op, format| Op::Float(op, FloatMode::plain(format));
        let op = match self.op {
            AtomicOp::CompareSwap => {
                let difference = builder.op(Op::Xor, Type::B32, &[old, data[0]]);
                let difference = builder.with_constant(Op::And, difference, 0xffff);
                let equal = builder.with_constant(Op::Compare(Cond::Eq), difference, 0);
                return builder.op(Op::Select, Type::B32, &[equal, data[1], old]);
            }
            // Increment and decrement are 32 bits wide, and so always native.
            AtomicOp::Exchange | AtomicOp::Inc | AtomicOp::Dec => return data[0],
            AtomicOp::Add => Op::Add,
            AtomicOp::Min(sign) => Op::Min(sign),
            AtomicOp::Max(sign) => Op::Max(sign),
            AtomicOp::And => Op::And,
            AtomicOp::Or => Op::Or,
            AtomicOp::Xor => Op::Xor,
            AtomicOp::FloatAdd(format) => float(FloatOp::Add, format),
            AtomicOp::UnflushedAdd => float(FloatOp::Add, FloatFormat::F32),
            AtomicOp::FloatMin(format) => float(FloatOp::Min, format),
            AtomicOp::FloatMax(format) => float(FloatOp::Max, format),
        };
        builder.op(op, builder.ty(old), &[old, data[0]])
    }

    /// Works on the aligned word that holds the 16 bits.
    fn update_half(self, builder: &mut Builder<'_>, data: &[Value]) -> Value {
        let address = builder.with_constant(Op::Add, self.address, i64::from(self.access.offset) as u64);
        let low = if builder.ty(address) == Type::B64 {
            builder.op(Op::Low, Type::B32, &[address])
        } else {
            address
        };
        let odd = builder.with_constant(Op::And, low, 2);
        let (start, length) = (builder.with_constant(Op::Shl, odd, 3), builder.word(16));
        let access = Access { size: 4, offset: 0, ..self.access };
        let whole = Self { access, address: builder.with_constant(Op::And, address, !3), ..self };
        let half =
            |builder: &mut Builder<'_>, word| builder.op(Op::Shr(Sign::Unsigned), Type::B32, &[word, start]);
        let old = whole.update(builder, Type::B32, |builder, word| {
            let old = half(builder, word);
            let new = self.apply(builder, old, data);
            builder.op(Op::InsertBits, Type::B32, &[new, word, start, length])
        });
        half(builder, old)
    }

    /// Replaces the value in memory by `change` of it, and returns what it was.
    fn update(
        self,
        builder: &mut Builder<'_>,
        ty: Type,
        change: impl FnOnce(&mut Builder<'_>, Value) -> Value,
    ) -> Value {
        let Self { access, address, .. } = self;
        if matches!(access.order, Order::Release | Order::AcqRel) {
            builder.op_with_results(Op::Fence(Order::AcqRel, access.scope), &[], &[]);
        }
        let relaxed = Access { order: Order::Relaxed, ..access };
        let old = if access.space == Space::Shared {
            let address = builder.with_constant(Op::Add, address, i64::from(access.offset) as u64);
            let intrinsic = Intrinsic {
                op: IntrinsicOp::TrySwapShared,
                aligned: false,
                name: "private.try_swap_shared".into(),
                result_groups: vec![1],
                arg_groups: vec![1; 3],
            };
            let effects =
                Effects::READS_SHARED | Effects::WRITES_SHARED | Effects::ORDERED | Effects::MAY_FAULT;
            let swap = Op::Intrinsic(builder.function.intrinsics.push(intrinsic), effects);
            let mut old = address;
            builder.repeat(Vec::new(), |builder, _| {
                // Weak, since the loop waits for nobody; the swap keeps the load inside it.
                old = builder.op(Op::Load(Access::plain(Space::Shared, access.size, 0)), ty, &[address]);
                let new = change(builder, old);
                (builder.op(swap, Type::Pred, &[address, old, new]), Vec::new())
            });
            old
        } else {
            let first = builder.op(Op::Load(relaxed), ty, &[address]);
            builder.repeat(vec![first], |builder, expected| {
                let new = change(builder, expected[0]);
                let found =
                    builder.op(Op::Atomic(AtomicOp::CompareSwap, relaxed), ty, &[address, expected[0], new]);
                (builder.op(Op::Compare(Cond::Eq), Type::Pred, &[found, expected[0]]), vec![found])
            })[0]
        };
        if matches!(access.order, Order::Acquire | Order::AcqRel) {
            builder.op_with_results(Op::Fence(Order::AcqRel, access.scope), &[], &[]);
        }
        old
    }
}
