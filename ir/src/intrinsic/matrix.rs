//! Matrix multiply-accumulate (MMA), and the transfers of its fragments.

use smallvec::SmallVec;

use super::IntrinsicOp;
use super::modifiers::{Class, Modifiers, class};
use crate::{Rounding, Space, Type};

class!(
    /// The type of a matrix's elements.
    Element {
        B1 = "b1", U4 = "u4", S4 = "s4", U8 = "u8", S8 = "s8", E4m3 = "e4m3", E5m2 = "e5m2", F16 = "f16",
        Bf16 = "bf16", Tf32 = "tf32", F32 = "f32", S32 = "s32", F64 = "f64",
    }
);

impl Element {
    pub fn bits(self) -> u32 {
        match self {
            Self::B1 => 1,
            Self::U4 | Self::S4 => 4,
            Self::U8 | Self::S8 | Self::E4m3 | Self::E5m2 => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::Tf32 | Self::F32 | Self::S32 => 32,
            Self::F64 => 64,
        }
    }

    pub fn value_type(self) -> Type {
        if self == Self::F64 { Type::B64 } else { Type::B32 }
    }
}

/// `mMnNkK`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub rows: u32,
    pub columns: u32,
    pub depth: u32,
}

impl Class for Shape {
    fn named(name: &str) -> Option<Self> {
        let mut numbers = name.strip_prefix('m')?.split(['n', 'k']).map(|number| number.parse().ok());
        Some(Self { rows: numbers.next()??, columns: numbers.next()??, depth: numbers.next()?? })
    }
}

/// `D = A * B + C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mma {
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
    pub rounding: Rounding,
}

const DIRECTED: [(&str, Rounding); 3] =
    [("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)];

impl Mma {
    fn decode(modifiers: &mut Modifiers) -> Option<Self> {
        let Shape { rows, columns, depth } = modifiers.ignore(&["and", "popc", "rn"]).next()?;
        let types: SmallVec<[Element; 4]> = std::iter::from_fn(|| modifiers.next()).collect();
        let [d, a, b, c] = match types[..] {
            [d, c] => [d, Element::F16, Element::F16, c],
            [d, a, b] => [d, a, b, d],
            [d, a, b, c] => [d, a, b, c],
            _ => return None,
        };
        Some(Self {
            rows,
            columns,
            depth,
            d,
            a,
            b,
            c,
            transposed: [("col", "row"), ("row", "col")]
                .map(|(transposed, plain)| modifiers.either(transposed, plain) == Some(true)),
            is_sparse: modifiers.take("sp") || modifiers.take("sp::ordered_metadata"),
            saturates: modifiers.take("satfinite"),
            is_xor: modifiers.take("xor"),
            rounding: modifiers.choose(&DIRECTED).unwrap_or(Rounding::NearestEven),
        })
    }

    /// The name of the `mma` that computes it, if neither factor is transposed.
    pub fn name(&self) -> String {
        let rounding = DIRECTED.iter().find(|(_, rounding)| *rounding == self.rounding);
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
}

class!(
    /// A, B and C are loaded; D is stored.
    Fragment { A = "a", B = "b", C = "c", D = "d" }
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FragmentTransfer {
    pub fragment: Fragment,
    pub shape: Shape,
    pub element: Element,
    pub is_row_major: bool,
    pub space: Space,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wgmma {
    Mma(Mma),
    Fence,
    Commit,
    Wait,
}

pub(super) fn decode(opcode: &str, modifiers: &mut Modifiers) -> Option<IntrinsicOp> {
    modifiers.ignore(&["sync"]);
    Some(match opcode {
        "mma" => IntrinsicOp::Mma(Mma::decode(modifiers)?),
        "wmma" if modifiers.take("mma") => IntrinsicOp::WmmaMma(Mma::decode(modifiers)?),
        "wmma" => IntrinsicOp::WmmaTransfer(FragmentTransfer {
            fragment: modifiers.ignore(&["load", "store"]).next()?,
            shape: modifiers.next()?,
            element: modifiers.next()?,
            is_row_major: modifiers.either("row", "col")?,
            space: modifiers.space(),
        }),
        "wgmma" if modifiers.take("mma_async") => IntrinsicOp::Wgmma(Wgmma::Mma(Mma::decode(modifiers)?)),
        "wgmma" => IntrinsicOp::Wgmma(modifiers.choose(&[
            ("fence", Wgmma::Fence),
            ("commit_group", Wgmma::Commit),
            ("wait_group", Wgmma::Wait),
        ])?),
        "ldmatrix" | "stmatrix" => IntrinsicOp::MatrixTransfer {
            space: modifiers.ignore(&["m8n8", "m8n16", "x1", "x2", "x4", "b16", "s8"]).space(),
            transposes: modifiers.take("trans"),
            widens_nibbles: modifiers.take("s4"),
        },
        "movmatrix" => modifiers.ignore(&["m8n8", "b16"]).choose(&[("trans", IntrinsicOp::Movmatrix)])?,
        "setmaxnreg" => IntrinsicOp::Setmaxnreg { grows: modifiers.ignore(&["u32"]).either("inc", "dec")? },
        _ => return None,
    })
}
