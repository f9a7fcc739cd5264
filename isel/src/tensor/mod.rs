//! Matrix multiply-accumulate (MMA), and the transfers of its fragments.
//!
//! [`expand_matrices`] rewrites, in the IR, all that the target has no single instruction for: `wmma`, and
//! the MMAs that Hopper dropped. What remains are `mma`, `ldmatrix`, `stmatrix`, `movmatrix` and
//! `wgmma` intrinsics with one machine instruction each.
//!
//! A *tile* is eight rows of a matrix with 128 bits in each, held in one register of the whole warp: lane
//! `4 * row + part` has that part of the row. Doubles take a pair. The B matrix is tiled by its columns.

mod emulated;
mod fragments;
mod mma;
mod native;
mod quads;
mod warpgroup;
mod wmma;

use cranelift_entity::EntityRef;
use ir::intrinsic::{FragmentTransfer, Mma};
use ir::{Effects, Function, Inst, Intrinsic, IntrinsicOp, Op, Space, Type, Value};
use sass::Target;

use crate::expand::{Builder, rewrite};
use mma::{Operands, is_native};

/// Best run before optimisation, which then shares and hoists the address arithmetic.
pub fn expand_matrices(function: &mut Function, target: Target) {
    let treatments: Vec<Treatment> =
        function.intrinsics.values().map(|each| Treatment::of(each, target)).collect();
    if treatments.iter().all(|&treatment| treatment == Treatment::Keep) {
        return;
    }
    let treatment = |inst: &Inst| match inst.op {
        Op::Intrinsic(id, _) => treatments.get(id.index()).copied().unwrap_or(Treatment::Keep),
        _ => Treatment::Keep,
    };
    rewrite(
        function,
        |_, _, inst| treatment(inst).applies_to(inst),
        |builder, inst| {
            let Op::Intrinsic(id, effects) = inst.op else { return Vec::new() };
            let intrinsic = builder.function.intrinsics[id].clone();
            let groups = intrinsic.group(inst.args());
            let types: Vec<Type> = inst.results().iter().map(|&result| builder.ty(result)).collect();
            let mut expander = Expander { builder, target };
            match treatment(inst) {
                Treatment::Emulate(mma) => expander.multiply(mma, Operands::written(&groups)),
                Treatment::WmmaMma(mma) => expander.multiply_fragments(mma, Operands::written(&groups)),
                Treatment::WmmaTransfer(transfer) => expander.transfer_fragment(transfer, &groups),
                Treatment::GenericTransfer(op) => {
                    let mut args = inst.args().to_vec();
                    args[0] = builder.op(Op::FromGeneric(Space::Shared), Type::B32, &[args[0]]);
                    let id = builder.function.intrinsics.push(Intrinsic {
                        op,
                        name: intrinsic.name + ".shared",
                        ..intrinsic
                    });
                    builder.op_with_results(Op::Intrinsic(id, effects), &types, &args)
                }
                Treatment::Keep | Treatment::Unguard => builder.op_with_results(inst.op, &types, inst.args()),
            }
        },
    );
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Treatment {
    Keep,
    /// Has no guarded form, so that a guard becomes a branch.
    Unguard,
    /// `ldmatrix` or `stmatrix` with a generic address, and the same for shared memory.
    GenericTransfer(IntrinsicOp),
    WmmaMma(Mma),
    WmmaTransfer(FragmentTransfer),
    Emulate(Mma),
}

impl Treatment {
    fn of(intrinsic: &Intrinsic, target: Target) -> Self {
        match intrinsic.op {
            IntrinsicOp::Wgmma(_) | IntrinsicOp::Setmaxnreg { .. } => Self::Unguard,
            IntrinsicOp::WmmaMma(mma) => Self::WmmaMma(mma),
            IntrinsicOp::WmmaTransfer(transfer) => Self::WmmaTransfer(transfer),
            IntrinsicOp::MatrixTransfer { space: Space::Generic, transposes, widens_nibbles } => {
                Self::GenericTransfer(IntrinsicOp::MatrixTransfer {
                    space: Space::Shared,
                    transposes,
                    widens_nibbles,
                })
            }
            IntrinsicOp::Mma(mma) if !is_native(&mma, target) => Self::Emulate(mma),
            _ => Self::Keep,
        }
    }

    fn applies_to(self, inst: &Inst) -> bool {
        self != Self::Keep && (self != Self::Unguard || inst.guard().is_some())
    }
}

struct Expander<'a, 'f> {
    builder: &'a mut Builder<'f>,
    target: Target,
}

impl Expander<'_, '_> {
    /// Appends a warp-wide intrinsic with one destination operand.
    fn intrinsic(
        &mut self,
        (op, name): (IntrinsicOp, String),
        effects: Effects,
        results: &[Type],
        groups: &[&[Value]],
    ) -> Vec<Value> {
        let arg_groups = groups.iter().map(|group| group.len() as u8).collect();
        let intrinsic =
            Intrinsic { op, aligned: true, name, result_groups: vec![results.len() as u8], arg_groups };
        let table = &mut self.builder.function.intrinsics;
        let known = table.iter().rev().find(|(_, known)| **known == intrinsic).map(|(id, _)| id);
        let id = known.unwrap_or_else(|| table.push(intrinsic));
        self.builder.op_with_results(
            Op::Intrinsic(id, effects | Effects::CONVERGENT),
            results,
            &groups.concat(),
        )
    }

    fn word_op(&mut self, op: Op, args: &[Value]) -> Value {
        self.builder.op(op, Type::B32, args)
    }

    fn with(&mut self, op: Op, value: Value, constant: u32) -> Value {
        self.builder.with_constant(op, value, constant.into())
    }

    /// `(lane >> shift) & mask`.
    fn lane_bits(&mut self, shift: u32, mask: u32) -> Value {
        let lane = self.word_op(Op::Special(ir::Special::LaneId), &[]);
        let shifted = self.with(Op::Shr(ir::Sign::Unsigned), lane, shift);
        self.with(Op::And, shifted, mask)
    }

    fn permute(&mut self, low: Value, high: Value, selector: u32) -> Value {
        let selector = self.builder.word(selector);
        self.word_op(Op::Permute, &[low, high, selector])
    }

    fn convert(&mut self, to: ir::Scalar, from: ir::Scalar, args: &[Value]) -> Value {
        let conversion =
            ir::Conversion { to, from, rounding: ir::Rounding::NearestEven, flags: ir::FloatFlags::empty() };
        self.word_op(Op::Convert(conversion), args)
    }

    /// The low or the high half of a word, converted.
    fn convert_half(&mut self, to: ir::Scalar, from: ir::Scalar, word: Value, is_high: bool) -> Value {
        let half = if is_high { self.with(Op::Shr(ir::Sign::Unsigned), word, 16) } else { word };
        self.convert(to, from, &[half])
    }

    /// Each pair of halves as two singles.
    fn widen_halves(&mut self, words: &[Value]) -> Vec<Value> {
        let halves = words.iter().flat_map(|&word| [(word, false), (word, true)]);
        halves
            .map(|(word, is_high)| self.convert_half(ir::Scalar::F32, ir::Scalar::F16, word, is_high))
            .collect()
    }

    fn narrow_to_halves(&mut self, singles: &[Value]) -> Vec<Value> {
        let pack = |pair: &[Value; 2]| {
            let [low, high] = pair.map(|single| self.convert(ir::Scalar::F16, ir::Scalar::F32, &[single]));
            self.permute(low, high, 0x5410)
        };
        singles.as_chunks().0.iter().map(pack).collect()
    }

    fn float(&mut self, op: ir::FloatOp, format: ir::FloatFormat, args: &[Value]) -> Value {
        self.word_op(Op::Float(op, ir::FloatMode::plain(format)), args)
    }
}
