//! What the name of a matrix instruction says.

use ir::{Intrinsic, Type};
use sass::{Mod, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    B1,
    U4,
    S4,
    U8,
    S8,
    E4m3,
    E5m2,
    F16,
    Bf16,
    Tf32,
    F32,
    S32,
    F64,
}

/// In the order of [`Element`]: the name in PTX, the bits, and the machine's modifier.
const ELEMENTS: [(Element, &str, u32, Option<Mod>); 13] = [
    (Element::B1, "b1", 1, None),
    (Element::U4, "u4", 4, Some(Mod::U4)),
    (Element::S4, "s4", 4, Some(Mod::S4)),
    (Element::U8, "u8", 8, Some(Mod::U8)),
    (Element::S8, "s8", 8, Some(Mod::S8)),
    (Element::E4m3, "e4m3", 8, Some(Mod::E4M3)),
    (Element::E5m2, "e5m2", 8, Some(Mod::E5M2)),
    (Element::F16, "f16", 16, Some(Mod::F16)),
    (Element::Bf16, "bf16", 16, Some(Mod::BF16)),
    (Element::Tf32, "tf32", 32, Some(Mod::TF32)),
    (Element::F32, "f32", 32, Some(Mod::F32)),
    (Element::S32, "s32", 32, None),
    (Element::F64, "f64", 64, None),
];

impl Element {
    /// The types in an instruction's name, in order.
    pub fn all_in(intrinsic: &Intrinsic) -> impl Iterator<Item = Self> {
        intrinsic.parts().filter_map(|part| ELEMENTS.iter().find(|row| row.1 == part).map(|row| row.0))
    }

    fn name(self) -> &'static str {
        ELEMENTS[self as usize].1
    }

    pub fn bits(self) -> u32 {
        ELEMENTS[self as usize].2
    }

    pub fn modifier(self) -> Option<Mod> {
        ELEMENTS[self as usize].3
    }

    pub fn value_type(self) -> Type {
        if self == Self::F64 { Type::B64 } else { Type::B32 }
    }

    /// How many stand in a row of one tile.
    pub fn per_tile_row(self) -> u32 {
        (128 / self.bits()).max(4)
    }

    pub fn is_byte_float(self) -> bool {
        matches!(self, Self::E4m3 | Self::E5m2)
    }
}

/// The rows, columns and depth in an instruction's name.
pub(super) fn shape_in(intrinsic: &Intrinsic) -> Option<[u32; 3]> {
    intrinsic.parts().find_map(|part| {
        let mut numbers = part.strip_prefix('m')?.split(['n', 'k']).map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
    })
}

/// `D = A * B + C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Product {
    pub rows: u32,
    pub columns: u32,
    pub depth: u32,
    pub d: Element,
    pub a: Element,
    pub b: Element,
    pub c: Element,
    /// Whether A is column-major, and whether B is row-major.
    pub transposed: [bool; 2],
    pub is_sparse: bool,
    pub saturates: bool,
    /// Single bits are combined by exclusive or, rather than by and.
    pub is_xor: bool,
    pub rounding: Option<Mod>,
}

const ROUNDINGS: [(&str, Mod); 3] = [("rz", Mod::RZ), ("rm", Mod::RM), ("rp", Mod::RP)];

impl Product {
    /// Reads the name of an `mma`, a `wmma.mma` or a `wgmma.mma_async`.
    pub fn named(intrinsic: &Intrinsic) -> Option<Self> {
        let [rows, columns, depth] = shape_in(intrinsic)?;
        let types: smallvec::SmallVec<[Element; 4]> = Element::all_in(intrinsic).collect();
        let [d, a, b, c] = match types[..] {
            [d, c] => [d, Element::F16, Element::F16, c],
            [d, a, b] => [d, a, b, d],
            [d, a, b, c] => [d, a, b, c],
            _ => return None,
        };
        let mut layouts = intrinsic.parts().filter(|part| matches!(*part, "row" | "col"));
        Some(Self {
            rows,
            columns,
            depth,
            d,
            a,
            b,
            c,
            transposed: [layouts.next() == Some("col"), layouts.next() == Some("row")],
            is_sparse: intrinsic.has("sp") || intrinsic.has("sp::ordered_metadata"),
            saturates: intrinsic.has("satfinite"),
            is_xor: intrinsic.has("xor"),
            rounding: ROUNDINGS.iter().find(|(name, _)| intrinsic.has(name)).map(|&(_, rounding)| rounding),
        })
    }

    /// The name of the `mma` that computes it.
    pub fn name(&self) -> String {
        let rounding = ROUNDINGS.iter().find(|(_, rounding)| Some(*rounding) == self.rounding);
        let shape = format!("m{}n{}k{}", self.rows, self.columns, self.depth);
        let mut parts = vec!["mma", "sync", "aligned", &shape, "row", "col"];
        parts.extend(self.is_sparse.then_some("sp"));
        parts.extend(self.saturates.then_some("satfinite"));
        parts.extend(rounding.map(|(name, _)| name));
        parts.extend([self.d, self.a, self.b, self.c].map(Element::name));
        if self.a == Element::B1 {
            parts.extend([if self.is_xor { "xor" } else { "and" }, "popc"]);
        }
        parts.join(".")
    }

    /// Volta's product, of which a warp does four at once.
    pub fn is_by_quads(&self) -> bool {
        self.a == Element::F16 && self.rows == 8
    }

    pub fn is_native(&self, target: Target) -> bool {
        let left_hopper = self.a.is_byte_float() || self.a.bits() == 4 || self.is_xor;
        !(self.is_by_quads() || (left_hopper && target.sm() >= 90))
    }
}
