//! The dotted suffixes of a mnemonic.

macro_rules! modifiers {
    ($($name:ident $(= $text:literal)?),* $(,)?) => {
        /// Spelled as nvdisasm prints them. A default that it does not print has no modifier.
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u16)]
        pub enum Mod { $($name),* }

        impl Mod {
            pub const ALL: &[Self] = &[$(Self::$name),*];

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
    F16x2, BF16x2, B16 = "16", B32 = "32", B64 = "64", B128 = "128",
    // Comparisons, and the ways to combine them.
    F, LT, EQ, LE, GT, NE, GE, NUM, NAN, LTU, EQU, LEU, GTU, NEU, GEU, T, AND, OR, XOR, EX, BF,
    // Integer arithmetic.
    X, HI, LO, L, R, W, SX32, SH, LUT, Dot4 = "4A", Dot2 = "2A",
    // Floating point.
    FTZ, FMZ, SAT, RELU, RN, RM, RP, RZ, FLOOR, CEIL, TRUNC, NTZ, XORSIGN, MMA, SATFINITE,
    D2, D4, D8, M2, M4, M8, PACK_AB, PACK_AB_MERGE_C, PACK_B, UNPACK_B, MERGE_C,
    COS, SIN, EX2, LG2, RCP, RSQ, RCP64H, RSQ64H, SQRT, TANH,
    // Memory.
    E, U, CONSTANT, STRONG, MMIO, PRIVATE, CTA, SM, GPU, SYS, EF, EL, LU, EU, NA,
    LTC64B, LTC128B, LTC256B, BYPASS, ZFILL, SC, IVALL, PF1, PF2, G, S, D, VIEW, ASYNC,
    ADD, MIN, MAX, INC, DEC, EXCH, CAS, CAST, SPIN, POPC, SUM,
    M88, MT88, Two = "2", Four = "4",
    // Warps, barriers and control.
    IDX, UP, DOWN, BFLY, ALL, ANY, SYNC, ARV, RED, DEFER_BLOCKING, RESULT, COLLECTIVE,
    DIV, CONV, REL, ABS, NOINC, NODEC, CLEAR, TRAP, WARP,
    // The compiler's own mark on a shared or local access that keeps its order. It has no encoding.
    VOLATILE,
}

/// The modifiers of one instruction. Order matters only among type names, which keep nvdisasm's.
#[derive(Clone, Copy)]
pub struct Mods {
    count: u16,
    items: [Mod; Self::CAPACITY],
}

impl Mods {
    pub const CAPACITY: usize = 9;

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
