//! Rules for comparisons and selects.

use super::fold::{compare, number};
use super::{Args, Simplifier};
use crate::ssa::SsaValue;
use crate::{Cond, Op, Sign, Type, Value};

impl Simplifier<'_> {
    fn compared(&mut self, cond: Cond, left: Value, right: Value) -> Value {
        self.build(Op::Compare(cond), Type::Pred, &[left, right])
    }

    pub(super) fn compare(&mut self, cond: Cond, left: Value, right: Value) -> Option<Value> {
        let ty = self.ty(left);
        if left == right {
            return Some(self.constant(Type::Pred, compare(cond, ty, 0, 0).into()));
        }
        if let Some(opposite) = self.find(Op::Compare(cond.negated()), Type::Pred, left, right) {
            return Some(self.not(opposite));
        }
        if ty == Type::B64
            && let Some(narrowed) = self.compare_halves(cond, left, right)
        {
            return Some(narrowed);
        }
        let Some(bound) = self.bits(right) else {
            return self
                .compare_with_room(cond, left, right)
                .or_else(|| self.compare_with_room(cond.swapped(), right, left));
        };
        match (cond.sign(), self.def(left)) {
            (None, (Op::Sub | Op::Xor, [first, second, _])) if bound == 0 && self.is_used_once(left) => {
                Some(self.compared(cond, first, second))
            }
            (None, (Op::Shr(Sign::Unsigned), [whole, amount, _]))
                if let Some(amount) = self.bits(amount).filter(|&amount| amount < ty.bits().into())
                    && self.facts(whole).possible() & !(u64::MAX << amount) == 0
                    && (bound << amount & ty.mask()) >> amount == bound =>
            {
                let moved = self.constant(ty, bound << amount);
                Some(self.compared(cond, whole, moved))
            }
            // A test of bits against zero is a single instruction.
            (None, (Op::And, [_, mask, _])) if bound.is_power_of_two() && self.bits(mask) == Some(bound) => {
                let zero = self.constant(ty, 0);
                Some(self.compared(cond.negated(), left, zero))
            }
            (None, (Op::And, [shifted, mask, _]))
                if let Some((whole, amount)) = self.as_with_constant(Op::Shr(Sign::Unsigned), shifted)
                    && let Some(mask) = self.bits(mask).filter(|_| bound == 0 && self.is_used_once(left)) =>
            {
                let masked = self.with_constant(Op::And, whole, mask << amount.min(63));
                Some(self.compared(cond, masked, right))
            }
            (sign, _) => {
                let (base, offset) = self.as_sum(left)?;
                let moved = self.constant(ty, bound.wrapping_sub(offset as u64));
                let exists = |cond: Cond| self.find(Op::Compare(cond), Type::Pred, base, moved).is_some();
                // Comparing a loop's old counter would keep it alive beside the new one.
                if !self.is_used_once(left)
                    && self.def(base).0 == Op::Copy
                    && !exists(cond)
                    && !exists(cond.negated())
                {
                    return None;
                }
                if let Some(sign) = sign {
                    let moved = number(ty, sign, bound) - i128::from(offset);
                    if !self.adds_exactly(base, offset, sign) || number(ty, sign, moved as u64) != moved {
                        return None;
                    }
                }
                Some(self.compared(cond, base, moved))
            }
        }
    }

    /// Bounds checks of `x + 1`, `x + 2` and so on against one `bound` share the room that is left after `x`,
    /// which spares the sums.
    fn compare_with_room(&mut self, cond: Cond, index: Value, bound: Value) -> Option<Value> {
        let many = self.context.settings.optimizer.shared_bounds_checks;
        let (sign, (base, offset)) = (cond.sign()?, self.as_sum(index)?);
        let is_popular =
            |value: Value| value.index().is_some_and(|index| self.usage[index].bounds_checks >= many);
        if offset <= 0 || !is_popular(bound) || !is_popular(base) || !self.adds_exactly(base, offset, sign) {
            return None;
        }
        let end = self.binary(Op::Max(sign), bound, base);
        let room = self.binary(Op::Sub, end, base);
        let offset = self.constant(self.ty(base), offset as u64);
        Some(self.compared(cond.with_sign(Sign::Unsigned), offset, room))
    }

    fn compare_halves(&mut self, cond: Cond, left: Value, right: Value) -> Option<Value> {
        let (left_facts, right_facts) = (self.facts(left), self.facts(right));
        if let Some(extension) = left_facts.narrow_with(right_facts) {
            // Sign extension keeps both orders; zero extension makes the signed order the unsigned one.
            let cond = if extension == Sign::Unsigned { cond.with_sign(extension) } else { cond };
            let (left, right) = (self.low_half(left), self.low_half(right));
            return Some(self.compared(cond, left, right));
        }
        let low_half_is_idle = match cond {
            Cond::Lt(_) | Cond::Ge(_) => right_facts.possible() as u32 == 0,
            Cond::Le(_) | Cond::Gt(_) => right_facts.ones as u32 == u32::MAX,
            Cond::Eq | Cond::Ne => (left_facts.possible() | right_facts.possible()) as u32 == 0,
        };
        low_half_is_idle.then(|| {
            let (left, right) = (self.high_half(left), self.high_half(right));
            self.compared(cond, left, right)
        })
    }

    /// What `value` is where `predicate` has this truth.
    pub(super) fn given(&mut self, predicate: Value, truth: bool, value: Value) -> Value {
        match self.def(value) {
            _ if value == predicate => self.constant(Type::Pred, truth.into()),
            (Op::Select, [tested, if_true, if_false]) => {
                let (plain, truth) =
                    self.as_not(predicate).map_or((predicate, truth), |inner| (inner, !truth));
                if tested == plain { [if_false, if_true][usize::from(truth)] } else { value }
            }
            _ => value,
        }
    }

    pub(super) fn select(&mut self, tested: Value, if_true: Value, if_false: Value) -> Option<Value> {
        let ty = self.ty(if_true);
        if let Some(truth) = self.bits(tested) {
            return Some(if truth != 0 { if_true } else { if_false });
        }
        if if_true == if_false || self.def(if_false).0 == Op::Undefined {
            return Some(if_true);
        }
        if self.def(if_true).0 == Op::Undefined {
            return Some(if_false);
        }
        if let Some(plain) = self.as_not(tested) {
            return Some(self.build(Op::Select, ty, &[plain, if_false, if_true]));
        }
        let arms = (self.given(tested, true, if_true), self.given(tested, false, if_false));
        if arms != (if_true, if_false) {
            return Some(self.build(Op::Select, ty, &[tested, arms.0, arms.1]));
        }
        if ty == Type::Pred {
            let (op, negated, other) = match (self.bits(if_true), self.bits(if_false)) {
                (Some(1), _) => (Op::Or, false, if_false),
                (Some(_), _) => (Op::And, true, if_false),
                (_, Some(1)) => (Op::Or, true, if_true),
                (_, Some(_)) => (Op::And, false, if_true),
                (None, None) => return None,
            };
            let tested = if negated { self.not(tested) } else { tested };
            return Some(self.binary(op, tested, other));
        }
        if let Some(joined) = self.join_selects(tested, [if_true, if_false]) {
            return Some(joined);
        }
        if let Some((base, first)) = self.as_with_constant(Op::Add, if_true)
            && let Some((_, second)) =
                self.as_with_constant(Op::Add, if_false).filter(|found| found.0 == base)
            && ty == Type::B32
            && self.is_used_once(if_true)
            && self.is_used_once(if_false)
        {
            let args = [tested, self.constant(ty, first), self.constant(ty, second)];
            let addend = self.build(Op::Select, ty, &args);
            return Some(self.binary(Op::Add, base, addend));
        }
        let (Op::Compare(cond), [left, right, _]) = self.def(tested) else { return None };
        let cond = match (if_true, if_false) {
            arms if arms == (left, right) => cond,
            arms if arms == (right, left) => cond.swapped(),
            _ => return None,
        };
        match cond {
            Cond::Eq => Some(if_false),
            Cond::Ne => Some(if_true),
            // In 64 bits an extremum is this very select.
            _ if ty == Type::B64 => None,
            Cond::Lt(sign) | Cond::Le(sign) => Some(self.binary(Op::Min(sign), left, right)),
            Cond::Gt(sign) | Cond::Ge(sign) => Some(self.binary(Op::Max(sign), left, right)),
        }
    }

    /// `p ? (q ? a : b) : b` is `p && q ? a : b`, and the comparison behind `q` can do the `and` for nothing.
    fn join_selects(&mut self, outer: Value, arms: [Value; 2]) -> Option<Value> {
        let (side, inner, inner_side, chosen) = (0..2).find_map(|side| {
            let (Op::Select, [inner, if_true, if_false]) = self.def(arms[side]) else { return None };
            let shared = [if_true, if_false].iter().position(|&arm| arm == arms[1 - side])?;
            // A predicate that others read would stay live beside the new one. Two selects usually choose
            // a key and its index, and then both join.
            let is_own = self.is_used_once(arms[side])
                && self.is_defined_here(arms[side])
                && self.has_at_most_uses(inner, 2);
            is_own.then_some((side, inner, 1 - shared, [if_false, if_true][shared]))
        })?;
        let [outer, inner] = [(outer, side), (inner, inner_side)]
            .map(|(tested, side)| if side == 0 { tested } else { self.not(tested) });
        let both = self.binary(Op::And, outer, inner);
        Some(self.build(Op::Select, self.ty(chosen), &[both, chosen, arms[1 - side]]))
    }

    /// Applies an operation to both constants of a select, if its other operands are constants too.
    pub(super) fn through_select(&mut self, op: Op, ty: Type, args: Args) -> Option<Value> {
        let [_, second, third] = args;
        if op == Op::Select || !second.is_constant() || !third.is_constant() {
            return None;
        }
        let (Op::Select, [tested, if_true, if_false]) = self.def(args[0]) else { return None };
        let is_cheaper = ty == Type::Pred || (ty == Type::B32 && self.is_used_once(args[0]));
        if !(is_cheaper && if_true.is_constant() && if_false.is_constant()) {
            return None;
        }
        let if_true = self.evaluate(op, ty, [if_true, second, third])?;
        let if_false = self.evaluate(op, ty, [if_false, second, third])?;
        let args = [tested, self.constant(ty, if_true), self.constant(ty, if_false)];
        Some(self.build(Op::Select, ty, &args))
    }
}
