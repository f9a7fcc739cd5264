//! Computes both halves of a product at once, with wide multiplications, and joins the two steps of a
//! carry chain that add those halves into one 64-bit step, which the machine has as a single instruction.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ssa::{Instruction, SsaValue, use_counts};
use crate::{Function, Inst, Op, Sign, Type, Value, Values};

/// Returns whether anything may have changed. It leaves copies and dead code.
pub(super) fn run(function: &mut Function) -> bool {
    let Function { body, values, .. } = function;
    let mut halves = FxHashMap::default();
    let (mut has_products, mut has_carries) = (false, false);
    for data in body.blocks.values_mut() {
        if data.insts.iter().any(|inst| matches!(inst.op, Op::MulHigh(_))) {
            share_products(&mut data.insts, values, &mut halves);
            has_products = true;
            has_carries |= data.insts.iter().any(|inst| inst.op == Op::AddCarry);
        }
    }
    if has_carries && !halves.is_empty() {
        let counts = use_counts(body, values.count());
        body.blocks.values_mut().for_each(|data| join_carries(&mut data.insts, values, &halves, &counts));
    }
    has_products
}

/// Notes in `halves` the wide product of each half, and whether it is `Low` or `High`.
fn share_products(insts: &mut Vec<Inst>, values: &mut Values, halves: &mut FxHashMap<Value, (Op, Value)>) {
    let factors = |inst: &Inst, values: &Values| match *inst.args() {
        [left, right] if values.ty(left) == Type::B32 || inst.op != Op::MulHigh(Sign::Signed) => {
            Some((left.min(right), left.max(right)))
        }
        _ => None,
    };
    let lows: FxHashSet<_> =
        insts.iter().filter(|inst| inst.op == Op::Mul).filter_map(|inst| factors(inst, values)).collect();
    let mut products: FxHashMap<(Value, Value), (Sign, Option<Value>)> = FxHashMap::default();
    for inst in insts.iter() {
        if let (Op::MulHigh(sign), Some(key)) =
            (inst.op, factors(inst, values).filter(|key| lows.contains(key)))
        {
            products.insert(key, (sign, None));
        }
    }
    let mut long_products = FxHashMap::default();
    for inst in std::mem::take(insts) {
        let product = factors(&inst, values).filter(|_| matches!(inst.op, Op::Mul | Op::MulHigh(_)));
        match product.and_then(|key| products.get_mut(&key)) {
            Some((Sign::Unsigned, _)) if values.ty(inst.args()[0]) == Type::B64 => {
                let key = (inst.args()[0].min(inst.args()[1]), inst.args()[0].max(inst.args()[1]));
                let parts = *long_products.entry(key).or_insert_with(|| long_product(&inst, values, insts));
                insts.push(Inst::new(
                    Op::Copy,
                    inst.results(),
                    &[parts[usize::from(inst.op != Op::Mul)]],
                    inst.pos,
                ));
            }
            Some((sign, wide)) if [Op::Mul, Op::MulHigh(*sign)].contains(&inst.op) => {
                let wide = *wide.get_or_insert_with(|| {
                    values.emit(insts, Op::MulWide(*sign), Type::B64, inst.args(), inst.pos)
                });
                let half = if inst.op == Op::Mul { Op::Low } else { Op::High };
                halves.insert(inst.results()[0], (half, wide));
                insts.push(Inst::new(half, inst.results(), &[wide], inst.pos));
            }
            _ => insts.push(inst),
        }
    }
}

/// The low and the high half of the unsigned product of two `B64` arguments, from four wide products.
fn long_product(inst: &Inst, values: &mut Values, out: &mut Vec<Inst>) -> [Value; 2] {
    let (no_carry, zero, one) =
        (values.constant(Type::Pred, 0), values.constant(Type::B32, 0), values.constant(Type::B32, 1));
    // Gives the first result, and the carry if there is one.
    let mut emit = |op: Op, ty: Type, args: &[Value]| {
        let results = [values.fresh(ty), values.fresh(Type::Pred)];
        out.push(Inst::new(op, &results[..1 + usize::from(op == Op::AddCarry)], args, inst.pos));
        (results[0], results[1])
    };
    let [left, right] =
        [0, 1].map(|side| [Op::Low, Op::High].map(|half| emit(half, Type::B32, &[inst.args()[side]]).0));
    let [lowest, first_cross, second_cross, highest] =
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(from_left, from_right)| {
            emit(Op::MulWide(Sign::Unsigned), Type::B64, &[left[from_left], right[from_right]]).0
        });
    let (middle, middle_carry) = emit(Op::AddCarry, Type::B64, &[first_cross, second_cross, no_carry]);
    let [lowest, middle] =
        [lowest, middle].map(|wide| [Op::Low, Op::High].map(|half| emit(half, Type::B32, &[wide]).0));
    let (second_word, low_carry) = emit(Op::AddCarry, Type::B32, &[lowest[1], middle[0], no_carry]);
    let top = emit(Op::Select, Type::B32, &[middle_carry, one, zero]).0;
    let carried = emit(Op::Pack, Type::B64, &[middle[1], top]).0;
    [
        emit(Op::Pack, Type::B64, &[lowest[0], second_word]).0,
        emit(Op::AddCarry, Type::B64, &[highest, carried, low_carry]).0,
    ]
}

fn join_carries(
    insts: &mut Vec<Inst>,
    values: &mut Values,
    halves: &FxHashMap<Value, (Op, Value)>,
    counts: &[u32],
) {
    /// How far apart the two steps may be.
    const REACH: usize = 8;
    // The product that a step adds this half of, and the other addend.
    let adds = |inst: &Inst, half: Op| {
        let (Op::AddCarry, &[left, right, _]) = (inst.op, inst.args()) else { return None };
        [(left, right), (right, left)].into_iter().find_map(|(term, other)| {
            halves.get(&term).filter(|found| found.0 == half).map(|found| (found.1, other))
        })
    };
    for second in std::mem::take(insts) {
        let pair = adds(&second, Op::High).and_then(|(product, high_addend)| {
            let link = carry_in(&second);
            let distance = insts.iter().rev().take(REACH).position(|inst| inst.results().contains(&link))?;
            let position = insts.len() - 1 - distance;
            let (same, low_addend) = adds(&insts[position], Op::Low)?;
            // The first step moves down to the second.
            let low_sum = insts[position].results()[0];
            let is_read_early =
                insts[position + 1..].iter().chain([&second]).any(|inst| inst.uses().contains(&low_sum));
            (same == product && counts[link.index()?] == 1 && !is_read_early).then_some((
                position,
                product,
                [low_addend, high_addend],
            ))
        });
        let Some((position, product, addends)) = pair else {
            insts.push(second);
            continue;
        };
        let (first, pos) = (insts.remove(position), second.pos);
        let (addend, sum) = (values.emit(insts, Op::Pack, Type::B64, &addends, pos), values.fresh(Type::B64));
        insts.push(Inst::new(
            Op::AddCarry,
            &[sum, second.results()[1]],
            &[product, addend, carry_in(&first)],
            pos,
        ));
        insts.push(Inst::new(Op::Low, &first.results()[..1], &[sum], pos));
        insts.push(Inst::new(Op::High, &second.results()[..1], &[sum], pos));
    }
}

fn carry_in(addition: &Inst) -> Value {
    let &[_, _, carry] = addition.args() else { unreachable!("an addition with carry has three arguments") };
    carry
}
