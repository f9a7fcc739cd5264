//! The simplifier: one sweep that folds constants, propagates copies, applies algebraic rules, merges equal
//! pure instructions, folds branches, and moves constants out of addresses into the offsets of accesses.
//!
//! Blocks are visited in dominator order and rebuilt. Every pure instruction goes through
//! [`Simplifier::build`], so a rule sees simplified operands and what it builds is simplified in turn.
//! Every rule is exact for all inputs, wrap-around included; the exceptions are what PTX leaves open
//! (division by zero, the payload of a NaN, approximate division). Dead code is left behind.

mod address;
mod arithmetic;
mod blocks;
mod bytes;
mod compare;
mod divide;
mod facts;
mod float;
mod fold;
mod logic;
mod transfer;
mod wide;

use std::hash::{Hash, Hasher};

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHasher;

use self::facts::Facts;
pub(super) use self::fold::integer as evaluate_integer;
use super::Context;
use crate::ssa::{Cfg, Dominators, Incoming, Instruction, SsaValue};
use crate::{
    Block, Function, FunctionKind, Inst, LaunchBounds, Op, Pos, Sign, SlotId, StackSlot, Type, Value, Values,
};

/// Rules that build on rules stop at this depth.
const MAX_DEPTH: u32 = 12;

/// Unused places repeat a constant.
type Args = [Value; 3];

#[derive(Clone, Copy)]
struct Node {
    /// `Copy` if the definition is not a pure instruction with one result.
    op: Op,
    args: Args,
    block: Block,
    facts: Facts,
}

/// What is looked up at every use, kept apart from the larger [`Node`].
#[derive(Clone, Copy)]
struct Usage {
    replacement: Value,
    /// Approximate: it steers choices, never correctness.
    count: u32,
    /// A predicate's value in the blocks that this one dominates.
    assumed: Option<(Block, bool)>,
    feeds_address: bool,
    /// How many comparisons of variables read the value, or it plus a constant.
    bounds_checks: u32,
}

struct Simplifier<'a> {
    context: &'a Context<'a>,
    values: &'a mut Values,
    slots: &'a PrimaryMap<SlotId, StackSlot>,
    bounds: &'a LaunchBounds,
    is_kernel: bool,
    dominators: Dominators,
    nodes: Vec<Node>,
    usage: Vec<Usage>,
    /// The values of pure instructions by their computation; `padding` marks a free place.
    table: Vec<Value>,
    table_load: usize,
    padding: Value,
    /// The block being rebuilt, and its instructions so far.
    block: Block,
    out: Vec<Inst>,
    pos: Pos,
    /// Whether the instruction being rebuilt computes part of an address.
    in_address: bool,
    depth: u32,
}

/// Returns whether a branch was folded.
pub(crate) fn sweep(function: &mut Function, context: &Context) -> bool {
    let Function { body, values, slots, bounds, kind, .. } = function;
    let cfg = Cfg::new(body);
    let padding = values.constant(Type::Pred, 0);
    let mut simplifier = Simplifier {
        context,
        nodes: Vec::with_capacity(values.count() * 5 / 4),
        usage: Vec::with_capacity(values.count() * 5 / 4),
        values,
        slots,
        bounds,
        is_kernel: *kind == FunctionKind::Kernel,
        dominators: Dominators::new(&cfg),
        table: vec![padding; (body.inst_count() * 2 + 16).next_power_of_two()],
        table_load: 0,
        padding,
        block: Block::ENTRY,
        out: Vec::new(),
        pos: Pos(0),
        in_address: false,
        depth: 0,
    };
    simplifier.declare_new_values();
    simplifier.survey(body, &cfg);
    simplifier.rebuild_blocks(body, &cfg, &Incoming::new(&cfg))
}

impl Simplifier<'_> {
    fn declare_new_values(&mut self) {
        let new = (self.nodes.len()..self.values.count()).map(Value::from_index);
        let (args, block) = ([self.padding; 3], self.block);
        let node = |value| Node { op: Op::Copy, args, block, facts: Facts::unknown(self.values.ty(value)) };
        self.nodes.extend(new.clone().map(node));
        self.usage.extend(new.map(|replacement| Usage {
            replacement,
            count: 0,
            assumed: None,
            feeds_address: false,
            bounds_checks: 0,
        }));
    }

    #[inline]
    fn ty(&self, value: Value) -> Type {
        self.values.ty(value)
    }

    #[inline]
    fn bits(&self, value: Value) -> Option<u64> {
        self.values.bits(value)
    }

    fn signed(&self, value: Value) -> Option<i64> {
        self.bits(value).map(|bits| self.ty(value).signed(bits))
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.values.constant(ty, bits)
    }

    /// How the value is computed; `Copy` if that is not known.
    #[inline]
    fn def(&self, value: Value) -> (Op, Args) {
        value
            .index()
            .map_or((Op::Copy, [self.padding; 3]), |index| (self.nodes[index].op, self.nodes[index].args))
    }

    /// The operands of `value`, if it is `op` of something and a constant.
    #[inline]
    fn as_with_constant(&self, op: Op, value: Value) -> Option<(Value, u64)> {
        let node = &self.nodes[value.index()?];
        let bits = self.bits(node.args[1])?;
        (node.op == op).then_some((node.args[0], bits))
    }

    #[inline]
    fn facts(&self, value: Value) -> Facts {
        match value.index() {
            Some(index) => self.nodes[index].facts,
            None => Facts::constant(self.ty(value), self.bits(value).unwrap_or(0)),
        }
    }

    fn is_used_once(&self, value: Value) -> bool {
        self.has_at_most_uses(value, 1)
    }

    fn has_at_most_uses(&self, value: Value, most: u32) -> bool {
        value.index().is_some_and(|index| self.usage[index].count <= most)
    }

    fn is_defined_here(&self, value: Value) -> bool {
        value.index().is_some_and(|index| self.nodes[index].block == self.block)
    }

    /// What stands for the value in the current block.
    #[inline]
    fn resolve(&mut self, value: Value) -> Value {
        let Some(index) = value.index() else { return value };
        let value = self.usage[index].replacement;
        match value.index().and_then(|index| self.usage[index].assumed) {
            Some((block, truth)) if self.dominators.dominates(block, self.block) => {
                self.constant(Type::Pred, truth.into())
            }
            _ => value,
        }
    }

    fn replace(&mut self, old: Value, new: Value) {
        let Some(index) = old.index().filter(|_| old != new) else { return };
        self.usage[index].replacement = new;
        if let Some(new_index) = new.index() {
            self.usage[new_index].bounds_checks += self.usage[index].bounds_checks;
            // Usually one use of `new` goes away with `old`.
            self.usage[new_index].count =
                self.usage[new_index].count.saturating_sub(1) + self.usage[index].count;
        }
    }

    fn rebuild(&mut self, inst: &mut Inst) {
        self.pos = inst.pos;
        // Most instructions are arithmetic, which is built anew and so need not be written to.
        if let (op, &[result], operands @ [_, ..]) = (inst.op, inst.results(), inst.uses())
            && operands.len() <= 3
            && !matches!(op, Op::Copy | Op::Load(_))
            && op.effects().is_empty()
            && inst.guard().is_none()
        {
            let args =
                [0, 1, 2].map(|place| operands.get(place).map_or(self.padding, |&arg| self.resolve(arg)));
            return self.rebuild_pure(op, result, &args[..operands.len()]);
        }
        for value in inst.uses_mut() {
            *value = self.resolve(*value);
        }
        if inst.guard().is_some() && !self.simplify_guard(inst) {
            return;
        }
        self.fold_offsets(inst);
        self.in_address = false;
        match (inst.op, inst.results(), inst.args()) {
            (Op::Copy, &[result], &[source]) => self.replace(result, source),
            (op, &[result], args) if args.len() <= 3 && op.effects().is_empty() => {
                self.rebuild_pure(op, result, args)
            }
            (Op::InsertBits, &[result], &[field, base, start, length])
                if let Some(value) = self.insert_bits(field, base, start, length) =>
            {
                self.replace(result, value);
            }
            (Op::AddCarry, &[sum, carry], &[left, right, carry_in])
                if let Some(addend) = self.bits(carry_in)
                    && carry.index().is_some_and(|index| self.usage[index].count == 0) =>
            {
                let partial = self.binary(Op::Add, left, right);
                let value = self.with_constant(Op::Add, partial, addend);
                self.replace(sum, value);
            }
            _ => {
                for (position, result) in inst.results().iter().enumerate() {
                    let facts = self.opaque_facts(inst, position);
                    if let Some(index) = result.index() {
                        self.nodes[index] =
                            Node { op: Op::Copy, args: [self.padding; 3], block: self.block, facts };
                    }
                }
                self.out.push(inst.clone());
            }
        }
    }

    #[inline]
    fn rebuild_pure(&mut self, op: Op, result: Value, args: &[Value]) {
        self.in_address = result.index().is_some_and(|index| self.usage[index].feeds_address);
        let value = self.build_as(op, self.ty(result), args, Some(result));
        self.replace(result, value);
    }

    /// Returns false if the instruction never runs, and has been replaced by its fallbacks.
    fn simplify_guard(&mut self, inst: &mut Inst) -> bool {
        let Some(guard) = inst.guard() else { return true };
        match self.bits(guard) {
            Some(0) => {
                inst.results()
                    .iter()
                    .zip(inst.fallbacks())
                    .for_each(|(&result, &kept)| self.replace(result, kept));
                return false;
            }
            Some(_) => inst.clear_guard(),
            None => {
                let arg_count = inst.args().len();
                for (position, value) in inst.uses_mut().iter_mut().enumerate() {
                    if position != arg_count {
                        *value = self.given(guard, position < arg_count, *value);
                    }
                }
            }
        }
        true
    }

    fn build(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.build_as(op, ty, args, None)
    }

    /// An operation whose result has the type of its first operand.
    fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        self.build(op, self.ty(left), &[left, right])
    }

    fn with_constant(&mut self, op: Op, left: Value, bits: u64) -> Value {
        let ty = if matches!(op, Op::Shl | Op::Shr(_)) { Type::B32 } else { self.ty(left) };
        let right = self.constant(ty, bits);
        self.binary(op, left, right)
    }

    /// The simplest value for a pure operation. If an instruction is needed, it defines `result`.
    fn build_as(&mut self, op: Op, ty: Type, operands: &[Value], result: Option<Value>) -> Value {
        let mut args = [0, 1, 2].map(|place| operands.get(place).copied().unwrap_or(self.padding));
        let op = put_in_order(op, &mut args);
        if operands.iter().all(|operand| operand.is_constant())
            && let Some(bits) = self.evaluate(op, ty, args)
        {
            return self.constant(ty, bits);
        }
        let facts = self.transfer(op, ty, args);
        if let Some(bits) = facts.value() {
            return self.constant(ty, bits);
        }
        if self.depth < MAX_DEPTH {
            self.depth += 1;
            let simpler = self.apply_rules(op, ty, args, facts);
            self.depth -= 1;
            if let Some(value) = simpler {
                return value;
            }
        }
        let place = self.place_of(op, ty, args);
        if let Some(twin) = self.available_at(place).filter(|_| op != Op::Undefined) {
            return twin;
        }
        let result = result.unwrap_or_else(|| {
            let fresh = self.values.fresh(ty);
            self.declare_new_values();
            fresh
        });
        if let Some(index) = result.index() {
            self.nodes[index] = Node { op, args, block: self.block, facts };
        }
        self.out.push(Inst::pure(op, result, args, operands.len(), self.pos));
        self.enter(place, result);
        result
    }

    fn apply_rules(&mut self, op: Op, ty: Type, args: Args, facts: Facts) -> Option<Value> {
        let [left, right, third] = args;
        if self.in_address
            && let Some(value) = self.pull_constant(op, ty, left, right)
        {
            return Some(value);
        }
        let specific = match op {
            Op::Add => self.add(left, right),
            Op::Sub => self.subtract(left, right),
            Op::Mul => self.multiply(left, right),
            Op::MulWide(sign) => self.multiply_wide(sign, left, right),
            Op::Div(sign) => self.divide(sign, left, right),
            Op::Rem(sign) => self.remainder(sign, left, right),
            Op::Min(sign) | Op::Max(sign) => self.extremum(op, sign, left, right),
            Op::Abs => self.facts(left).is_non_negative().then_some(left),
            Op::And | Op::Or | Op::Xor => self.bitwise(op, left, right),
            Op::Shl => self.shift_left(left, right),
            Op::Shr(sign) => self.shift_right(sign, left, right),
            Op::Funnel { left: leftward, wrap } => self.funnel(leftward, wrap, args),
            Op::ExtractBits(sign) => self.extract_bits(sign, left, right, third),
            Op::SignExtend(bits) => self.facts(left).fits_signed(bits.into()).then_some(left),
            Op::Widen(sign) => self.widen(sign, left),
            Op::Low => self.low(left),
            Op::High => self.high(left),
            Op::Pack => self.pack(left, right),
            Op::Compare(cond) => self.compare(cond, left, right),
            Op::Select => self.select(left, right, third),
            Op::Float(op, mode) => return self.float(op, mode, left, right),
            Op::FromGeneric(space) => return self.leave_generic(space, left),
            Op::FloatCompare(cond, mode) => self.compare_floats(cond, mode, left, right),
            Op::Convert(conversion) => self.convert(conversion, ty, left),
            Op::MulHigh(Sign::Signed) if [left, right].iter().all(|&it| self.facts(it).is_non_negative()) => {
                Some(self.binary(Op::MulHigh(Sign::Unsigned), left, right))
            }
            Op::Permute | Op::PopCount | Op::MulHigh(_) => None,
            _ => return None,
        };
        specific.or_else(|| self.through_select(op, ty, args)).or_else(|| match ty {
            Type::B64 => self.narrow(op, args, facts),
            Type::B32 => self.move_bytes(op, args),
            Type::Pred => None,
        })
    }

    /// The place in the table that holds this computation, or the free one where it belongs.
    fn place_of(&self, op: Op, ty: Type, args: Args) -> usize {
        let mut hasher = FxHasher::default();
        let [first, second, third] = args;
        (std::mem::discriminant(&op), first, second, third).hash(&mut hasher);
        let mut place = hasher.finish() as usize & (self.table.len() - 1);
        while let Some(index) = self.table[place].index()
            && !(self.nodes[index].args == args
                && self.nodes[index].op == op
                && self.ty(self.table[place]) == ty)
        {
            place = (place + 1) & (self.table.len() - 1);
        }
        place
    }

    fn available_at(&self, place: usize) -> Option<Value> {
        let home = self.nodes[self.table[place].index()?].block;
        self.dominators.dominates(home, self.block).then_some(self.table[place])
    }

    /// An existing value for this computation, if one dominates the current place.
    fn find(&self, op: Op, ty: Type, left: Value, right: Value) -> Option<Value> {
        self.available_at(self.place_of(op, ty, [left, right, self.padding]))
    }

    fn enter(&mut self, place: usize, value: Value) {
        self.table_load += usize::from(std::mem::replace(&mut self.table[place], value) == self.padding);
        if self.table_load * 4 > self.table.len() * 3 {
            let larger = vec![self.padding; self.table.len() * 2];
            for entry in
                std::mem::replace(&mut self.table, larger).into_iter().filter(|entry| !entry.is_constant())
            {
                let (op, args) = self.def(entry);
                let place = self.place_of(op, self.ty(entry), args);
                self.table[place] = entry;
            }
        }
    }
}

/// Sorts the operands of a symmetric integer operation, which puts a constant on the right.
fn put_in_order(op: Op, args: &mut Args) -> Op {
    use Op::*;
    if args[0] <= args[1] {
        return op;
    }
    match op {
        Add | Mul | MulHigh(_) | MulWide(_) | Min(_) | Max(_) | And | Or | Xor => args.swap(0, 1),
        Compare(cond) => {
            args.swap(0, 1);
            return Compare(cond.swapped());
        }
        _ => {}
    }
    op
}
