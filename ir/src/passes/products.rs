//! Computes both halves of a 32-bit product with one wide multiplication, and joins the two steps of a
//! carry chain that add those halves into one 64-bit step, which the machine has as a single instruction.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ssa::{Instruction, SsaValue, use_counts};
use crate::{Function, Inst, Op, Sign, Type, Value, Values};

/// Returns whether anything changed.
pub(super) fn run(function: &mut Function) -> bool {
    let Function { body, values, .. } = function;
    let mut halves = FxHashMap::default();
    let mut has_carries = false;
    for data in body.blocks.values_mut() {
        if data.insts.iter().any(|inst| matches!(inst.op, Op::MulHigh(_))) {
            share_products(&mut data.insts, values, &mut halves);
            has_carries |= data.insts.iter().any(|inst| inst.op == Op::AddCarry);
        }
    }
    if has_carries && !halves.is_empty() {
        let counts = use_counts(body, values.count());
        body.blocks.values_mut().for_each(|data| join_carries(&mut data.insts, values, &halves, &counts));
    }
    !halves.is_empty()
}

/// Notes in `halves` the wide product of each half, and whether it is `Low` or `High`.
fn share_products(insts: &mut Vec<Inst>, values: &mut Values, halves: &mut FxHashMap<Value, (Op, Value)>) {
    let factors = |inst: &Inst, values: &Values| match *inst.args() {
        [left, right] if values.ty(left) == Type::B32 => Some((left.min(right), left.max(right))),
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
    for inst in std::mem::take(insts) {
        let product = factors(&inst, values).filter(|_| matches!(inst.op, Op::Mul | Op::MulHigh(_)));
        match product.and_then(|key| products.get_mut(&key)) {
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
            let link = second.args()[2];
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
            &[product, addend, first.args()[2]],
            pos,
        ));
        insts.push(Inst::new(Op::Low, &first.results()[..1], &[sum], pos));
        insts.push(Inst::new(Op::High, &second.results()[..1], &[sum], pos));
    }
}
