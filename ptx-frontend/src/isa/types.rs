//! PTX's types.

use ir::{FloatFormat, Scalar, Sign};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Pred,
    Bits(u8),
    Unsigned(u8),
    Signed(u8),
    Float(FloatFormat),
    /// `.u16x2` and `.s16x2`.
    Halves(Sign),
    Tf32,
    E4m3x2,
    E5m2x2,
}

use Type::{Bits, Float, Signed, Unsigned};

impl Type {
    pub const B32: Type = Bits(32);
    pub const B64: Type = Bits(64);
    pub const U32: Type = Unsigned(32);
    pub const S32: Type = Signed(32);
    pub const F32: Type = Float(FloatFormat::F32);
    pub const F64: Type = Float(FloatFormat::F64);

    /// Those that a variable can have come first.
    const NAMES: [(&str, Type); 25] = [
        ("b32", Bits(32)),
        ("u32", Unsigned(32)),
        ("s32", Signed(32)),
        ("f32", Type::F32),
        ("b64", Bits(64)),
        ("u64", Unsigned(64)),
        ("s64", Signed(64)),
        ("f64", Type::F64),
        ("pred", Type::Pred),
        ("b16", Bits(16)),
        ("u16", Unsigned(16)),
        ("s16", Signed(16)),
        ("b8", Bits(8)),
        ("u8", Unsigned(8)),
        ("s8", Signed(8)),
        ("b128", Bits(128)),
        ("f16", Float(FloatFormat::F16)),
        ("f16x2", Float(FloatFormat::F16x2)),
        ("bf16", Float(FloatFormat::Bf16)),
        ("bf16x2", Float(FloatFormat::Bf16x2)),
        ("u16x2", Type::Halves(Sign::Unsigned)),
        ("s16x2", Type::Halves(Sign::Signed)),
        ("tf32", Type::Tf32),
        ("e4m3x2", Type::E4m3x2),
        ("e5m2x2", Type::E5m2x2),
    ];

    pub fn named(name: &str) -> Option<Type> {
        Type::NAMES.iter().find(|(known, _)| *known == name).map(|&(_, ty)| ty)
    }

    pub fn name(self) -> &'static str {
        Type::NAMES.iter().find(|(_, known)| *known == self).map_or("?", |(name, _)| name)
    }

    pub fn declarable_names() -> impl Iterator<Item = &'static str> {
        Type::NAMES[..18].iter().map(|&(name, _)| name)
    }

    pub fn integer(sign: Sign, bits: u32) -> Type {
        if sign == Sign::Signed { Signed(bits as u8) } else { Unsigned(bits as u8) }
    }

    pub fn bits(self) -> u32 {
        match self {
            Type::Pred => 1,
            Bits(bits) | Unsigned(bits) | Signed(bits) => bits.into(),
            Float(FloatFormat::F16 | FloatFormat::Bf16) | Type::E4m3x2 | Type::E5m2x2 => 16,
            Float(FloatFormat::F64) => 64,
            Float(_) | Type::Halves(_) | Type::Tf32 => 32,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn sign(self) -> Sign {
        match self {
            Signed(_) => Sign::Signed,
            Type::Halves(sign) => sign,
            _ => Sign::Unsigned,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Signed(_) | Unsigned(_))
    }

    /// The type of the value that holds it; a `.b128` is two such values.
    pub fn held_as(self) -> ir::Type {
        match self.bits() {
            1 => ir::Type::Pred,
            ..=32 => ir::Type::B32,
            _ => ir::Type::B64,
        }
    }

    /// Whether a register declared as `declared` has the right kind to hold this type. Sizes are not compared.
    pub fn suits_kind(self, declared: Type) -> bool {
        match (self, declared) {
            (Type::Pred, _) | (_, Type::Pred) => self == declared,
            (Bits(_), _) | (_, Bits(_)) => true,
            // As in ptxas, a pair of halves passes for an integer.
            (Signed(_) | Unsigned(_) | Type::Halves(_), Float(FloatFormat::F16x2)) => true,
            _ => self == declared || (self.is_integer() && declared.is_integer()),
        }
    }

    pub fn scalar(self) -> Scalar {
        match self {
            Signed(8) => Scalar::S8,
            Signed(16) => Scalar::S16,
            Signed(32) => Scalar::S32,
            Signed(_) => Scalar::S64,
            Unsigned(8) => Scalar::U8,
            Unsigned(16) => Scalar::U16,
            Unsigned(64) => Scalar::U64,
            Float(FloatFormat::F16) => Scalar::F16,
            Float(FloatFormat::F16x2) => Scalar::F16x2,
            Float(FloatFormat::Bf16) => Scalar::Bf16,
            Float(FloatFormat::Bf16x2) => Scalar::Bf16x2,
            Float(FloatFormat::F32) => Scalar::F32,
            Float(FloatFormat::F64) => Scalar::F64,
            Type::Tf32 => Scalar::Tf32,
            Type::E4m3x2 => Scalar::E4m3x2,
            Type::E5m2x2 => Scalar::E5m2x2,
            _ => Scalar::U32,
        }
    }
}
