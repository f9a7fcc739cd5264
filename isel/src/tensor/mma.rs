//! What the machine makes of an MMA's shape and types.

use ir::intrinsic::{Element, Mma};
use ir::{Rounding, Value};
use sass::{Mod, Target};

/// How many elements stand in a row of one tile.
pub(super) fn per_tile_row(element: Element) -> u32 {
    (128 / element.bits()).max(4)
}

/// Volta's MMA, of which a warp does four at once.
pub(super) fn is_by_quads(mma: &Mma) -> bool {
    mma.a == Element::F16 && mma.rows == 8
}

pub(super) fn is_native(mma: &Mma, target: Target) -> bool {
    let is_narrow = matches!(mma.a, Element::E4m3 | Element::E5m2) || mma.a.bits() == 4 || mma.is_xor;
    !(is_by_quads(mma) || (is_narrow && !target.has_narrow_mma()))
}

fn element_mod(element: Element) -> Option<Mod> {
    match element {
        Element::U4 => Some(Mod::U4),
        Element::S4 => Some(Mod::S4),
        Element::U8 => Some(Mod::U8),
        Element::S8 => Some(Mod::S8),
        Element::E4m3 => Some(Mod::E4M3),
        Element::E5m2 => Some(Mod::E5M2),
        Element::F16 => Some(Mod::F16),
        Element::Bf16 => Some(Mod::BF16),
        Element::Tf32 => Some(Mod::TF32),
        Element::F32 => Some(Mod::F32),
        Element::B1 | Element::S32 | Element::F64 => None,
    }
}

/// What a warp's and a warpgroup's MMA both spell out: everything but the shape.
pub(super) fn shared_modifiers(mma: &Mma) -> impl Iterator<Item = Mod> {
    let factors = match mma.a {
        Element::F16 => [None, None],
        Element::Bf16 | Element::Tf32 => [element_mod(mma.a), None],
        Element::B1 => [Some(if mma.is_xor { Mod::XOR } else { Mod::AND }), Some(Mod::POPC)],
        _ => [element_mod(mma.a), element_mod(mma.b)],
    };
    let rounding = match mma.rounding {
        Rounding::Zero => Some(Mod::RZ),
        Rounding::Down => Some(Mod::RM),
        Rounding::Up => Some(Mod::RP),
        Rounding::NearestEven | Rounding::NearestAway => None,
    };
    let others = [mma.is_sparse.then_some(Mod::SP), mma.saturates.then_some(Mod::SAT), rounding];
    [element_mod(mma.d)].into_iter().chain(factors).chain(others).flatten()
}

/// The sources of an MMA.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub a: &'a [Value],
    pub b: &'a [Value],
    pub c: &'a [Value],
    pub sparsity: Option<Sparsity>,
}

#[derive(Clone, Copy)]
pub(super) struct Sparsity {
    pub metadata: Value,
    pub selector: Value,
}

impl<'a> Operands<'a> {
    pub fn dense(a: &'a [Value], b: &'a [Value], c: &'a [Value]) -> Self {
        Self { a, b, c, sparsity: None }
    }

    /// From the operands of `mma` or `wmma.mma`.
    pub fn written(groups: &[&'a [Value]]) -> Self {
        match *groups {
            [a, b, c] => Self::dense(a, b, c),
            [a, b, c, &[metadata], &[selector]] => {
                Self { a, b, c, sparsity: Some(Sparsity { metadata, selector }) }
            }
            _ => unreachable!("an MMA with {} operands", groups.len()),
        }
    }

    /// The inverse of [`written`](Self::written).
    pub fn groups(&self) -> Vec<&[Value]> {
        let sparsity = self.sparsity.iter().flat_map(|sparsity| [&sparsity.metadata, &sparsity.selector]);
        [self.a, self.b, self.c].into_iter().chain(sparsity.map(std::slice::from_ref)).collect()
    }
}
