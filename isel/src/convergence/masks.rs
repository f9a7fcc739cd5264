//! Recognises member masks that cut the warp into groups: those of two lanes are equal or have no lane in common.
//!
//! With any other mask, a lane may name one that is at the same instruction with another mask, and has to wait
//! until that one comes again with its own.

use ir::ssa::SsaValue;
use ir::{Function, Inst, Op, Value};

/// How many definitions deep a shift count is searched.
const MAX_DEPTH: u32 = 4;

/// The masks that are one of a fixed set of groups, whenever and wherever they are computed.
pub(crate) struct Tiles {
    /// By value. Empty if no mask of the function is computed.
    flags: Vec<bool>,
}

impl Tiles {
    pub fn new(function: &Function) -> Self {
        let mut masks = function.insts().filter_map(|inst| super::warp_op(function, inst)?.mask);
        if masks.all(|mask| mask.is_constant()) {
            return Self { flags: Vec::new() };
        }
        let mut definitions = Definitions { function, of: vec![None; function.values.count()] };
        for inst in function.insts().filter(|inst| inst.guard().is_none()) {
            let indices = inst.results().iter().filter_map(|result| result.index());
            indices.for_each(|index| definitions.of[index] = Some(inst));
        }
        let is_tile = |inst: &Option<&Inst>| inst.is_some_and(|inst| definitions.makes_tile(inst));
        Self { flags: definitions.of.iter().map(is_tile).collect() }
    }

    pub fn contains(&self, mask: Value) -> bool {
        mask.index().is_none_or(|index| self.flags.get(index) == Some(&true))
    }
}

struct Definitions<'a> {
    function: &'a Function,
    of: Vec<Option<&'a Inst>>,
}

impl Definitions<'_> {
    fn makes_tile(&self, inst: &Inst) -> bool {
        let bits = |value: Value| self.function.values.bits(value);
        match (inst.op, inst.args()) {
            (Op::Shl, &[lanes, count]) => bits(lanes)
                .is_some_and(|lanes| lanes.checked_shr(1 << self.trailing_zeros(count, 0).min(5)) == Some(0)),
            (Op::Select, &[_, left, right]) => {
                bits(left).zip(bits(right)).is_some_and(|(left, right)| left & right == 0)
            }
            (Op::Special(ir::Special::LaneMaskEq), _) => true,
            _ => false,
        }
    }

    /// How many low bits are sure to be clear.
    fn trailing_zeros(&self, value: Value, depth: u32) -> u32 {
        let Some(index) = value.index() else {
            return self.function.values.bits(value).map_or(0, u64::trailing_zeros);
        };
        let Some(inst) = self.of[index].filter(|_| depth < MAX_DEPTH) else { return 0 };
        let zeros = |value: Value| self.trailing_zeros(value, depth + 1);
        match (inst.op, inst.args()) {
            (Op::And, &[left, right]) => zeros(left).max(zeros(right)),
            (Op::Add | Op::Sub | Op::Or | Op::Xor, &[left, right]) => zeros(left).min(zeros(right)),
            (Op::Mul, &[left, right]) => zeros(left) + zeros(right),
            (Op::Shl, &[left, count]) => {
                zeros(left) + self.function.values.bits(count).map_or(0, |count| count.min(32) as u32)
            }
            _ => 0,
        }
    }
}
