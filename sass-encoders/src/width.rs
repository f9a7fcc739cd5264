//! How many registers an operand has, which the word says only through its modifiers.

use sass::{Mod, Mods, Op};

use crate::field::{Field, bits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Fixed(u8),
    /// Of the type or size that a memory access, a reduction or a match names.
    Data,
    /// A pair, unless the instruction has this modifier.
    PairUnless(Mod),
    /// Of a conversion's result and source.
    ConvertedTo,
    ConvertedFrom,
    /// One for each matrix of `LDSM` and `STSM`.
    Matrices,
    MatrixA,
    MatrixB,
    MatrixC,
    WarpgroupAccumulator,
    /// One for each dimension of a tensor copy, and this many more.
    TensorCoordinates(u8),
    BulkSource,
    SurfaceCoordinates,
    SurfaceChannels,
    TextureA,
    TextureB,
    FirstChannels,
    OtherChannels,
}

pub const CHANNEL_MASK: Field = bits(72, 75);

impl Width {
    /// Zero if the operand is unused, and so must be the zero register. Of `word`, only a texture's
    /// channel mask is read.
    #[inline]
    pub fn of(self, op: Op, mods: &Mods, word: u128) -> usize {
        match self {
            Self::Fixed(width) => width.into(),
            _ => self.by_modifiers(op, mods, word),
        }
    }

    fn by_modifiers(self, op: Op, mods: &Mods, word: u128) -> usize {
        let pair_if = |wide: bool| 1 + usize::from(wide);
        match self {
            Self::Fixed(width) => width.into(),
            Self::Data => mods.iter().map(|&modifier| data_words(modifier)).max().unwrap_or(1),
            Self::PairUnless(modifier) => pair_if(!mods.has(modifier)),
            Self::ConvertedTo => pair_if(conversion_is_wide(op, mods).0),
            Self::ConvertedFrom => pair_if(conversion_is_wide(op, mods).1),
            Self::Matrices if mods.has(Mod::Four) => 4,
            Self::Matrices => pair_if(mods.has(Mod::Two)),
            Self::MatrixA => fragments(op, mods)[0],
            Self::MatrixB => fragments(op, mods)[1],
            Self::MatrixC => fragments(op, mods)[2],
            Self::WarpgroupAccumulator => {
                let columns = mods.iter().find_map(|modifier| modifier.columns()).unwrap_or(8) as usize;
                columns / if mods.has(Mod::F16) { 4 } else { 2 }
            }
            Self::TensorCoordinates(more) => geometry(mods).0 + usize::from(more),
            Self::BulkSource => {
                pair_if(mods.iter().rfind(|space| matches!(space, Mod::G | Mod::S)) == Some(&Mod::G))
            }
            Self::SurfaceCoordinates => geometry(mods).0 + usize::from(geometry(mods).1),
            Self::SurfaceChannels if mods.has(Mod::R) => 1,
            Self::SurfaceChannels if mods.has(Mod::RG) => 2,
            Self::SurfaceChannels => 4,
            Self::TextureA => texture_sources(op, mods).0,
            Self::TextureB => texture_sources(op, mods).1,
            Self::FirstChannels => texture_results(mods, word).0,
            Self::OtherChannels => texture_results(mods, word).1,
        }
    }
}

fn data_words(modifier: Mod) -> usize {
    match modifier {
        Mod::B128 | Mod::F16x8 | Mod::BF16x8 | Mod::F32x4 => 4,
        Mod::B64 | Mod::U64 | Mod::S64 | Mod::F64 | Mod::SD64 | Mod::F16x4 | Mod::BF16x4 | Mod::F32x2 => 2,
        _ => 1,
    }
}

/// Whether the result and the source have 64 bits.
pub fn conversion_is_wide(op: Op, mods: &Mods) -> (bool, bool) {
    let (float, integer) = (mods.has(Mod::F64), mods.has(Mod::U64) || mods.has(Mod::S64));
    match op {
        Op::F2I => (integer, float),
        Op::I2F => (float, integer),
        Op::F2F => {
            let to_double = mods.iter().find(|modifier| modifier.is_ordered()) == Some(&Mod::F64);
            (to_double, float && !to_double)
        }
        _ => (float, float),
    }
}

/// The registers of A, B and the accumulator in a warp MMA.
fn fragments(op: Op, mods: &Mods) -> [usize; 3] {
    let shape = mods.iter().find_map(|modifier| match modifier {
        Mod::M8N8K4 | Mod::D8x8x4 => Some((8, 4)),
        Mod::M8N8K16 => Some((8, 16)),
        Mod::M8N8K32 => Some((8, 32)),
        Mod::M8N8K128 => Some((8, 128)),
        Mod::M16N8K4 | Mod::D16x8x4 => Some((16, 4)),
        Mod::M16N8K8 | Mod::D16x8x8 => Some((16, 8)),
        Mod::M16N8K16 | Mod::D16x8x16 => Some((16, 16)),
        Mod::M16N8K32 => Some((16, 32)),
        Mod::M16N8K64 => Some((16, 64)),
        Mod::M16N8K128 => Some((16, 128)),
        Mod::M16N8K256 => Some((16, 256)),
        _ => None,
    });
    let (rows, depth) = shape.unwrap_or((8, 4));
    let element_bits = match op {
        Op::DMMA => 64,
        Op::HMMA if mods.has(Mod::TF32) => 32,
        Op::HMMA => 16,
        Op::BMMA => 1,
        _ if mods.has(Mod::U4) || mods.has(Mod::S4) => 4,
        _ => 8,
    };
    let sum_bits = match op {
        Op::DMMA => 64,
        _ if mods.has(Mod::F16) => 16,
        _ => 32,
    };
    const WARP_BITS: usize = 32 * 32;
    let stored_depth = if mods.has(Mod::SP) { depth / 2 } else { depth };
    [rows * stored_depth * element_bits, 8 * depth * element_bits, rows * 8 * sum_bits]
        .map(|bits| bits / WARP_BITS)
}

/// The number of coordinates, and whether there is also a layer.
fn geometry(mods: &Mods) -> (usize, bool) {
    let named = mods.iter().find_map(|modifier| match modifier {
        Mod::Dim2 => Some((2, false)),
        Mod::Dim3 | Mod::CUBE => Some((3, false)),
        Mod::Dim4 => Some((4, false)),
        Mod::Dim5 => Some((5, false)),
        Mod::ARRAY_1D | Mod::Array1 => Some((1, true)),
        Mod::ARRAY_2D | Mod::Array2 => Some((2, true)),
        Mod::ARRAY_CUBE => Some((3, true)),
        _ => None,
    });
    named.unwrap_or((1, false))
}

fn texture_sources(op: Op, mods: &Mods) -> (usize, usize) {
    let count = |among: &[Mod]| mods.iter().filter(|modifier| among.contains(modifier)).count();
    let (coordinates, layered) = geometry(mods);
    match op {
        Op::TXQ => (1 + count(&[Mod::B]), 0),
        // The layer and the offsets share a register.
        Op::TXD => {
            (count(&[Mod::B]) + coordinates + usize::from(layered || mods.has(Mod::AOFFI)), 2 * coordinates)
        }
        _ => {
            // `TLD4` also calls the blue channel `B`.
            let has_channel = op != Op::TLD4 || count(&[Mod::R, Mod::G, Mod::A]) > 0;
            let handle = count(&[Mod::B]).saturating_sub(usize::from(!has_channel));
            let a = coordinates + usize::from(layered);
            let b = handle + count(&[Mod::LL, Mod::LB, Mod::AOFFI, Mod::DC, Mod::MS]);
            if mods.has(Mod::SCR) { ((a + b).div_ceil(2), (a + b) / 2) } else { (a, b) }
        }
    }
}

fn texture_results(mods: &Mods, word: u128) -> (usize, usize) {
    let channels = CHANNEL_MASK.get(word).count_ones() as usize;
    let (first, other) = (channels.min(2), channels.saturating_sub(2));
    if mods.has(Mod::F16) { (first.div_ceil(2), other.div_ceil(2)) } else { (first, other) }
}
