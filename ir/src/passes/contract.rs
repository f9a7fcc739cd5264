//! Fuses a multiplication into the additions that use it, where neither names a rounding mode.
//!
//! As in ptxas, a product is fused only if every use is such an addition in the same block. Of two
//! products in one sum, one that has no other use is preferred, and then the first.

use crate::ssa::{Instruction, SsaValue, use_counts};
use crate::{FloatFlags, FloatMode, FloatOp, Function, Inst, Op, Rounding, Value};

#[derive(Clone, Copy)]
struct Product {
    factors: [Value; 2],
    mode: FloatMode,
    is_negated: bool,
    /// The result of the multiplication, which this value is or negates.
    root: usize,
}

/// The mode of a fusable instruction, without the flags that only touch its result.
fn fusable(inst: &Inst, wanted: FloatOp) -> Option<FloatMode> {
    let Op::Float(op, mode) = inst.op else { return None };
    (op == wanted && mode.flags.contains(FloatFlags::CONTRACT) && mode.rounding == Rounding::NearestEven)
        .then_some(FloatMode { flags: mode.flags - FloatFlags::SAT, ..mode })
}

pub(super) fn run(function: &mut Function) {
    if !function.insts().any(|inst| fusable(inst, FloatOp::Mul).is_some()) {
        return;
    }
    let Function { body, values, .. } = function;
    let counts = use_counts(body, values.count());
    // By root: the uses, through negations, that are not fusable additions.
    let mut other_uses = counts.clone();
    let mut products: Vec<Option<Product>> = vec![None; values.count()];
    for data in body.blocks.values_mut() {
        let product_of = |products: &[Option<Product>], value: Value| *products.get(value.index()?)?;
        let mut found = Vec::new();
        for inst in &data.insts {
            let Some(index) = inst.defs().first().and_then(|def| def.index()) else { continue };
            match (inst.op, inst.args()) {
                (Op::Float(_, mode), &[left, right]) if fusable(inst, FloatOp::Mul) == Some(mode) => {
                    products[index] =
                        Some(Product { factors: [left, right], mode, is_negated: false, root: index });
                    found.push(index);
                }
                (Op::Float(FloatOp::Neg, mode), &[source])
                    if let Some(product) = product_of(&products, source)
                        && product.mode.format == mode.format
                        && product.mode.flags.contains(mode.flags) =>
                {
                    products[index] = Some(Product { is_negated: !product.is_negated, ..product });
                    other_uses[product.root] = other_uses[product.root] - 1 + counts[index];
                    found.push(index);
                }
                (_, &[left, right])
                    if let Some(mode) = fusable(inst, FloatOp::Add).filter(|_| left != right) =>
                {
                    for product in [left, right].into_iter().filter_map(|arg| product_of(&products, arg)) {
                        other_uses[product.root] -= u32::from(product.mode == mode);
                    }
                }
                _ => {}
            }
        }
        if found.is_empty() {
            continue;
        }
        for mut inst in std::mem::take(&mut data.insts) {
            if let (Op::Float(_, mode), Some(_), &[left, right]) =
                (inst.op, fusable(&inst, FloatOp::Add), inst.args())
            {
                let candidate =
                    |arg| product_of(&products, arg).filter(|product| other_uses[product.root] == 0);
                let mut choices = [(candidate(left), right), (candidate(right), left)];
                if let [(Some(first), _), (Some(second), _)] = choices {
                    if counts[first.root] > 1 && counts[second.root] == 1 {
                        choices.swap(0, 1);
                    }
                    // The other product has to be computed after all.
                    choices[1].0.iter().for_each(|loser| other_uses[loser.root] = 1);
                }
                if let Some((product, addend)) =
                    choices.into_iter().find_map(|(product, addend)| Some((product?, addend)))
                {
                    let [mut first, mut second] = product.factors;
                    if first.is_constant() {
                        (first, second) = (second, first);
                    }
                    if product.is_negated {
                        let negate = Op::Float(FloatOp::Neg, FloatMode::plain(mode.format));
                        first = values.emit(
                            &mut data.insts,
                            negate,
                            mode.format.value_type(),
                            &[first],
                            inst.pos,
                        );
                    }
                    let fma = Op::Float(
                        FloatOp::Fma,
                        FloatMode { flags: mode.flags - FloatFlags::CONTRACT, ..mode },
                    );
                    inst = Inst::new(fma, inst.results(), &[first, second, addend], inst.pos);
                }
            }
            data.insts.push(inst);
        }
        found.into_iter().for_each(|index| products[index] = None);
    }
}
