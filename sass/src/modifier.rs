//! The dotted suffixes of a mnemonic.

macro_rules! modifiers {
    ($($name:ident $(= $text:literal)?),* $(,)?) => {
        /// Spelled as nvdisasm prints them. A default that it does not print has no modifier.
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u16)]
        pub enum Mod { $($name),* }

        impl Mod {
            pub const EVERY: &[Self] = &[$(Self::$name),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$name => modifiers!(@text $name $($text)?)),* }
            }
        }
    };
    (@text $name:ident) => { stringify!($name) };
    (@text $name:ident $text:literal) => { $text };
}

modifiers! {
    // Types and sizes.
    U8, S8, U16, S16, U32, S32, U64, S64, U4, S4, F16, BF16, TF32, F32, F64, E4M3, E5M2, BF16_V2,
    F16x2, F16x4, F16x8, BF16x2, BF16x4, BF16x8, F32x2, F32x4, U16x2, S16x2, U2, S2, SD32, SD64,
    B16x2 = "16x2", B16 = "16", B32 = "32", B64 = "64", B128 = "128",
    // Comparisons, and the ways to combine them.
    F, LT, EQ, LE, GT, NE, GE, NUM, NAN, LTU, EQU, LEU, GTU, NEU, GEU, T, AND, OR, XOR, EX, BF,
    // Integer arithmetic.
    X, HI, LO, L, R, W, SX32, SH, LUT, Dot4 = "4A", Dot2 = "2A", PAND, ACC, B1, B2, B3,
    F4E, B4E, RC8, ECL, ECR, RC16,
    // Floating point.
    FTZ, FMZ, SAT, RELU, RN, RM, RP, RZ, FLOOR, CEIL, TRUNC, NTZ, XORSIGN, MMA, SATFINITE,
    D2, D4, D8, M2, M4, M8, PACK_AB, PACK_AB_MERGE_C, PACK_B, UNPACK_B, UNPACK_B_MERGE_C, MERGE_C,
    OOB, H_AND, NDV,
    COS, SIN, EX2, LG2, RCP, RSQ, RCP64H, RSQ64H, SQRT, TANH,
    // Memory.
    E, U, CONSTANT, STRONG, MMIO, PRIVATE, CTA, SM, GPU, SYS, EF, EL, LU, EU, NA,
    LTC64B, LTC128B, LTC256B, BYPASS, ZFILL, SC, IVALL, PF1, PF2, G, S, D, VIEW, ASYNC,
    ADD, MIN, MAX, INC, DEC, EXCH, CAS, CAST, SPIN, POPC, SUM,
    // nvdisasm prints no `LDSM` that widens nibbles, so `S4TO8` and `M816` are our own names.
    M88, MT88, M816, S4TO8, Two = "2", Four = "4",
    VC, IV, WB, PML2, DML2, RML2, F32ADD,
    // Before sm_90, a descriptor that is not the default one. It changes only what nvdisasm prints.
    EXPLICIT_DESC,
    // Asynchronous copies and memory barriers.
    ARRIVE, TRANS64, TRYWAIT, TMASK, OPTOUT, A1T0, A0T1, A0TR, A0TX, ART0, LDGSTSBAR, ARVCNT, TRANSCNT,
    MULTICAST, IM2COL, L2, PF, IVALLP, WBALL,
    Dim1 = "1D", Dim2 = "2D", Dim3 = "3D", Dim4 = "4D", Dim5 = "5D",
    // Textures and surfaces. A texture's geometry and a query are printed among the operands.
    B, A, P, BA, SCR, LZ, LB, LL, AOFFI, DC, CL, MS, NODEP, IGN, CUBE, ARRAY_1D, ARRAY_2D, ARRAY_CUBE,
    Buffer1 = "1D_BUFFER", Array1 = "1D_ARRAY", Array2 = "2D_ARRAY", RG,
    TEX_HEADER_DIMENSION, TEX_HEADER_TEXTURE_TYPE, TEX_HEADER_SAMPLER_POS,
    // A hint to issue a run of fetches together, which nvdisasm does not print.
    BATCH_START, BATCH_END,
    // Shapes of warp MMAs.
    SP, M8N8K4 = "884", M8N8K16 = "8816", M8N8K32 = "8832", M8N8K128 = "88128", M16N8K4 = "1684",
    M16N8K8 = "1688", M16N8K16 = "16816", M16N8K32 = "16832", M16N8K64 = "16864", M16N8K128 = "168128",
    M16N8K256 = "168256", STEP0, STEP1, STEP2, STEP3,
    // DMMA's shapes on sm_90.
    D8x8x4 = "8x8x4", D16x8x4 = "16x8x4", D16x8x8 = "16x8x8", D16x8x16 = "16x8x16",
    // A warpgroup MMA's shape is two modifiers, printed as one. See `Mod::warpgroup_columns`.
    N8 = "64x8", N16 = "64x16", N24 = "64x24", N32 = "64x32", N40 = "64x40", N48 = "64x48",
    N56 = "64x56", N64 = "64x64", N72 = "64x72", N80 = "64x80", N88 = "64x88", N96 = "64x96",
    N104 = "64x104", N112 = "64x112", N120 = "64x120", N128 = "64x128", N136 = "64x136", N144 = "64x144",
    N152 = "64x152", N160 = "64x160", N168 = "64x168", N176 = "64x176", N184 = "64x184", N192 = "64x192",
    N200 = "64x200", N208 = "64x208", N216 = "64x216", N224 = "64x224", N232 = "64x232", N240 = "64x240",
    N248 = "64x248", N256 = "64x256",
    K8 = "x8", K16 = "x16", K32 = "x32", K64 = "x64", K256 = "x256",
    // Printed among the operands of a warpgroup MMA. `GSB0` ends a commit group.
    NegA = "negA", NegB = "negB", TransposeA = "tnspA", TransposeB = "tnspB", GSB0 = "gsb0",
    // Warps, barriers and control.
    IDX, UP, DOWN, BFLY, ALL, ANY, SYNC, ARV, RED, DEFER_BLOCKING, RESULT, COLLECTIVE,
    DIV, CONV, REL, ABS, NOINC, NODEC, CLEAR, TRAP, WARP, EXCLUSIVE, SYNCS, RAND,
    TRY_ALLOC, DEALLOC, CTAPOOL, KEEPREFCOUNT, PQUAD,
    // State that `BMOV` and `RPCMOV` reach, printed as an operand.
    MACTIVE, RpcLow = "Rpc.LO", RpcHigh = "Rpc.HI",
    // The compiler's own mark on a shared or local access that keeps its order. It has no encoding.
    VOLATILE,
}

impl Mod {
    /// Whether the place among its like matters: the names of types and of address spaces.
    pub const fn is_ordered(self) -> bool {
        self as u16 <= Self::B128 as u16 || matches!(self, Self::G | Self::S)
    }

    /// The modifier for a warpgroup MMA with this many columns: a multiple of 8, up to 256.
    pub const fn warpgroup_columns(columns: u32) -> Option<Self> {
        if columns == 0 || columns > 256 || !columns.is_multiple_of(8) {
            return None;
        }
        Some(Self::EVERY[Self::N8 as usize + columns as usize / 8 - 1])
    }

    /// The inverse of [`warpgroup_columns`](Self::warpgroup_columns).
    pub fn columns(self) -> Option<u32> {
        (Self::N8..=Self::N256).contains(&self).then(|| 8 * (self as u32 - Self::N8 as u32 + 1))
    }
}

/// The modifiers of one instruction. Order matters only among type names, which keep nvdisasm's.
#[derive(Clone, Copy)]
pub struct Mods {
    count: u16,
    items: [Mod; Self::CAPACITY],
}

impl Mods {
    pub const CAPACITY: usize = 11;

    /// No form has more than [`CAPACITY`](Self::CAPACITY) modifiers.
    #[inline]
    pub fn push(&mut self, modifier: Mod) {
        self.items[usize::from(self.count)] = modifier;
        self.count += 1;
    }

    #[inline]
    pub fn has(&self, modifier: Mod) -> bool {
        self.contains(&modifier)
    }

    pub fn remove(&mut self, modifier: Mod) {
        *self = self.iter().copied().filter(|&present| present != modifier).collect();
    }
}

impl Default for Mods {
    #[inline]
    fn default() -> Self {
        Self { count: 0, items: [Mod::U8; Self::CAPACITY] }
    }
}

impl std::ops::Deref for Mods {
    type Target = [Mod];

    #[inline]
    fn deref(&self) -> &[Mod] {
        &self.items[..self.count.into()]
    }
}

impl std::ops::DerefMut for Mods {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Mod] {
        &mut self.items[..self.count.into()]
    }
}

impl FromIterator<Mod> for Mods {
    fn from_iter<I: IntoIterator<Item = Mod>>(modifiers: I) -> Self {
        let mut mods = Self::default();
        modifiers.into_iter().for_each(|modifier| mods.push(modifier));
        mods
    }
}

impl PartialEq for Mods {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Mods {}

impl std::fmt::Debug for Mods {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.iter().try_for_each(|modifier| write!(out, ".{}", modifier.name()))
    }
}
