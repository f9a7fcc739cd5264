//! Textures and surfaces.

use super::modifiers::{Modifiers, class};
use super::{DataType, Reduction};
use crate::CacheOp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Texture {
    /// `tex` and `tld4`.
    Fetch(Fetch),
    /// `txq` and `suq` of the size along an axis.
    QuerySize {
        axis: u8,
    },
    /// `txq` and `suq` of anything else.
    QueryProperty,
    Surface(Surface),
}

class!(Geometry {
    Line = "1d", Plane = "2d", Volume = "3d", LineArray = "a1d", PlaneArray = "a2d", Cube = "cube",
    CubeArray = "acube", Multisample = "2dms", MultisampleArray = "a2dms",
});

impl Geometry {
    /// The coordinates, without the layer and the sample.
    pub fn dimensions(self) -> usize {
        match self {
            Self::Line | Self::LineArray => 1,
            Self::Plane | Self::PlaneArray | Self::Multisample | Self::MultisampleArray => 2,
            Self::Volume | Self::Cube | Self::CubeArray => 3,
        }
    }

    pub fn is_layered(self) -> bool {
        matches!(self, Self::LineArray | Self::PlaneArray | Self::CubeArray | Self::MultisampleArray)
    }

    pub fn is_multisampled(self) -> bool {
        matches!(self, Self::Multisample | Self::MultisampleArray)
    }

    pub fn is_cube(self) -> bool {
        matches!(self, Self::Cube | Self::CubeArray)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fetch {
    pub geometry: Geometry,
    pub lod: Lod,
    /// The channel that `tld4` gathers.
    pub gathers: Option<Channel>,
    pub texel: DataType,
    pub coordinate: DataType,
}

class!(
    /// How the level of detail is chosen.
    Lod { Base = "base", Level = "level", Gradients = "grad" }
);

class!(Channel { Red = "r", Green = "g", Blue = "b", Alpha = "a" });

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Surface {
    pub op: SurfaceOp,
    pub geometry: Geometry,
    /// `.p`, and not `.b`.
    pub is_formatted: bool,
    pub ty: DataType,
    pub elements: u32,
    pub cache: CacheOp,
    pub out_of_range: OutOfRange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SurfaceOp {
    Load,
    Store,
    Reduce(Reduction),
}

class!(OutOfRange { Trap = "trap", Clamp = "clamp", Zero = "zero" });

const PROPERTIES: &[&str] = &[
    "channel_data_type",
    "channel_order",
    "normalized_coords",
    "array_size",
    "num_mipmap_levels",
    "num_samples",
    "force_unnormalized_coords",
    "filter_mode",
    "addr_mode_0",
    "addr_mode_1",
    "addr_mode_2",
    "memory_layout",
];

impl Texture {
    pub(super) fn decode(opcode: &str, modifiers: &mut Modifiers) -> Option<Self> {
        Some(match opcode {
            "tex" | "tld4" => Self::Fetch(Fetch {
                geometry: modifiers.ignore(&["v2", "v4"]).next()?,
                lod: modifiers.next().unwrap_or(Lod::Base),
                gathers: if opcode == "tld4" { Some(modifiers.next()?) } else { None },
                texel: modifiers.next()?,
                coordinate: modifiers.next()?,
            }),
            "txq" | "suq" => {
                modifiers.ignore(&["b32", "level"]).ignore(PROPERTIES);
                let axis = modifiers.choose(&[("width", 0), ("height", 1), ("depth", 2)]);
                axis.map_or(Self::QueryProperty, |axis| Self::QuerySize { axis })
            }
            "suld" => Self::Surface(Surface::decode(SurfaceOp::Load, modifiers)?),
            "sust" => Self::Surface(Surface::decode(SurfaceOp::Store, modifiers)?),
            "sured" => Self::Surface(Surface::decode(SurfaceOp::Reduce(modifiers.next()?), modifiers)?),
            _ => return None,
        })
    }
}

impl Surface {
    fn decode(op: SurfaceOp, modifiers: &mut Modifiers) -> Option<Self> {
        use CacheOp::*;
        let cache =
            modifiers.choose(&[("ca", Ca), ("cg", Cg), ("cs", Cs), ("cv", Cv), ("wb", Wb), ("wt", Wt)]);
        Some(Self {
            op,
            geometry: modifiers.next()?,
            is_formatted: modifiers.either("p", "b")?,
            ty: modifiers.next()?,
            elements: modifiers.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1),
            cache: cache.unwrap_or(Default),
            out_of_range: modifiers.next()?,
        })
    }
}
