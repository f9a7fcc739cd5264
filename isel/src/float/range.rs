//! What the definition of an `f32` shows about its size. It spares approximate functions their scaling.

use ir::{FloatFlags, FloatFormat, FloatOp, Op, Scalar, Value};

use crate::selector::Selector;

const DEPTH: u32 = 6;
/// A sum that cancels an addend of at least 2^-70 leaves zero or at least 2^-118, even after a fused product.
const COARSE: f32 = f32::from_bits((127 - 70) << 23);

impl Selector<'_> {
    pub(super) fn may_be_subnormal(&self, value: Value) -> bool {
        let Some(def) = self.def(value) else {
            return self.single_constant(value).is_none_or(f32::is_subnormal);
        };
        let coarse =
            |&addend: &Value| self.single_constant(addend).is_some_and(|addend| addend.abs() >= COARSE);
        let never = match def.op {
            Op::Float(_, mode) if mode.format != FloatFormat::F32 => false,
            Op::Float(FloatOp::Add | FloatOp::Mul | FloatOp::Fma, mode)
                if mode.flags.contains(FloatFlags::FTZ) =>
            {
                true
            }
            Op::Float(FloatOp::Add, _) => def.args().iter().any(coarse),
            Op::Float(FloatOp::Fma, _) => {
                let [_, _, addend] = def.operands();
                coarse(&addend)
            }
            Op::Float(FloatOp::Sqrt | FloatOp::SqrtApprox | FloatOp::RsqrtApprox, _) => true,
            Op::Convert(conversion) => {
                conversion.to == Scalar::F32
                    && !matches!(conversion.from, Scalar::F32 | Scalar::F64 | Scalar::Bf16)
            }
            _ => false,
        };
        !never && self.lower_bound(value, DEPTH) < f32::MIN_POSITIVE
    }

    /// Whether it is, unless it is NaN.
    pub(super) fn is_at_least(&self, value: Value, bound: f32) -> bool {
        self.lower_bound(value, DEPTH) >= bound
    }

    /// A number that `value` is not below, unless it is NaN.
    fn lower_bound(&self, value: Value, depth: u32) -> f32 {
        if let Some(constant) = self.single_constant(value).filter(|constant| !constant.is_nan()) {
            return constant;
        }
        let def = self.def(value).filter(|_| depth > 0).map(|def| (def.op, def.args()));
        let Some((Op::Float(op, mode), args)) = def else { return f32::NEG_INFINITY };
        if mode.format != FloatFormat::F32 || mode.flags.intersects(FloatFlags::SAT | FloatFlags::XOR_SIGN) {
            return f32::NEG_INFINITY;
        }
        let bound = |arg: Value| self.lower_bound(arg, depth - 1);
        match (op, args) {
            (FloatOp::Abs | FloatOp::Exp2, _) => 0.0,
            (FloatOp::Mul, &[first, second]) if first == second => 0.0,
            (FloatOp::Fma, &[first, second, addend]) if first == second => bound(addend),
            (FloatOp::Add, &[first, second]) => match bound(first) {
                first if first >= 0.0 => Some(bound(second))
                    .filter(|&second| second >= 0.0)
                    .map_or(f32::NEG_INFINITY, |second| first.max(second)),
                _ => f32::NEG_INFINITY,
            },
            // A maximum drops a NaN, so only a constant bounds it.
            (FloatOp::Max, _) => {
                args.iter().filter_map(|&arg| self.single_constant(arg)).fold(f32::NEG_INFINITY, f32::max)
            }
            _ => f32::NEG_INFINITY,
        }
    }

    fn single_constant(&self, value: Value) -> Option<f32> {
        self.bits(value).map(|bits| f32::from_bits(bits as u32))
    }
}
