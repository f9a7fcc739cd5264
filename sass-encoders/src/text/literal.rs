//! Immediates as text.

use rustc_apfloat::ieee::{BFloat, Double, Half};
use rustc_apfloat::{Float as Ieee, FloatConvert};
use sass::{Mod, Mods, Op};

use crate::slot::Literal;
use crate::width::conversion_is_wide;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Float {
    Half,
    Bfloat,
    Single,
    /// The high word.
    Double,
}

/// A [`Literal`] with what the instruction's modifiers add to it.
#[derive(Clone, Copy)]
pub struct Notation(Style);

#[derive(Clone, Copy)]
enum Style {
    Other(Literal),
    One(Float),
    Two(Float),
}

const QUAD_SIGNS: [&str; 4] = ["PP", "PN", "NP", "ZP"];

pub fn hex(value: i64) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

pub fn parse_integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    Some(sign * i64::from(magnitude.ok()?))
}

impl Notation {
    pub fn new(literal: Literal, op: Op, mods: &Mods) -> Self {
        let half = if mods.has(Mod::BF16_V2) { Float::Bfloat } else { Float::Half };
        Self(match literal {
            Literal::F32 => Style::One(Float::Single),
            Literal::F64 => Style::One(Float::Double),
            Literal::HalfPair if op == Op::HADD2 && mods.has(Mod::F32) => Style::One(half),
            Literal::HalfPair => Style::Two(half),
            Literal::SourceFloat => Style::One(source_float(op, mods)),
            Literal::Signed if matches!(op, Op::I2F | Op::I2FP) && mods.iter().any(is_unsigned) => {
                Style::Other(Literal::Unsigned)
            }
            _ => Style::Other(literal),
        })
    }

    /// How many comma-separated pieces the text has.
    pub fn pieces(self) -> usize {
        if let Style::Two(_) = self.0 { 2 } else { 1 }
    }

    /// With `exact`, nothing is lost: what has no exact text as a number is given as bits.
    pub fn print(self, bits: u32, exact: bool) -> String {
        match self.0 {
            Style::One(float) => float.print(bits, exact),
            Style::Two(float) => {
                format!("{}, {}", float.print(bits >> 16, exact), float.print(bits & 0xffff, exact))
            }
            Style::Other(Literal::Signed) => hex((bits as i32).into()),
            Style::Other(Literal::Scoreboard) => format!("SB{bits}"),
            Style::Other(Literal::ScoreboardSet) => {
                let members: Vec<_> =
                    (0..32).rev().filter(|n| bits >> n & 1 != 0).map(|n| n.to_string()).collect();
                format!("{{{}}}", members.join(","))
            }
            Style::Other(Literal::QuadSigns) => {
                (0..4).rev().map(|lane| QUAD_SIGNS[(bits >> (2 * lane) & 3) as usize]).collect()
            }
            Style::Other(_) => hex(bits.into()),
        }
    }

    pub fn parse(self, pieces: &[&str]) -> Option<u32> {
        let text = *pieces.first()?;
        match self.0 {
            Style::One(float) => float.parse(text),
            Style::Two(float) => {
                let half = |text| u16::try_from(float.parse(text)?).ok().map(u32::from);
                Some(half(text)? << 16 | half(pieces.get(1)?)?)
            }
            Style::Other(Literal::Scoreboard) => text.strip_prefix("SB")?.parse().ok(),
            Style::Other(Literal::ScoreboardSet) => {
                let mut members = text.strip_prefix('{')?.strip_suffix('}')?.split(',');
                members.try_fold(0, |set, member| Some(set | 1u32.checked_shl(member.parse().ok()?)?))
            }
            Style::Other(Literal::QuadSigns) if text.len() == 8 => (0..4).try_fold(0, |bits, lane| {
                let signs = text.get(2 * lane..2 * lane + 2)?;
                Some(bits << 2 | QUAD_SIGNS.iter().position(|&known| known == signs)? as u32)
            }),
            Style::Other(_) => {
                parse_integer(text).filter(|&value| value >= i32::MIN.into()).map(|value| value as u32)
            }
        }
    }
}

fn is_unsigned(modifier: &Mod) -> bool {
    matches!(modifier, Mod::U8 | Mod::U16 | Mod::U32 | Mod::U64)
}

fn source_float(op: Op, mods: &Mods) -> Float {
    if conversion_is_wide(op, mods).1 || mods.has(Mod::RCP64H) || mods.has(Mod::RSQ64H) {
        return Float::Double;
    }
    match mods.iter().rfind(|modifier| modifier.is_ordered()) {
        Some(Mod::F16) => Float::Half,
        Some(Mod::BF16) => Float::Bfloat,
        _ => Float::Single,
    }
}

impl Float {
    /// The positions of the sign and of the bit that makes a NaN quiet.
    fn layout(self) -> (u32, u32) {
        match self {
            Self::Half => (15, 9),
            Self::Bfloat => (15, 6),
            Self::Single => (31, 22),
            Self::Double => (31, 19),
        }
    }

    fn value(self, bits: u32) -> f64 {
        match self {
            Self::Half => f64::from_bits(converted::<Half, Double>((bits as u16).into())),
            Self::Bfloat => f32::from_bits(bits << 16).into(),
            Self::Single => f32::from_bits(bits).into(),
            Self::Double => f64::from_bits(u64::from(bits) << 32),
        }
    }

    fn bits(self, value: f64) -> Option<u32> {
        match self {
            Self::Half => Some(converted::<Double, Half>(value.to_bits()) as u32),
            Self::Bfloat => Some(converted::<Double, BFloat>(value.to_bits()) as u32),
            Self::Single => Some((value as f32).to_bits()),
            Self::Double => (value.to_bits() as u32 == 0).then_some((value.to_bits() >> 32) as u32),
        }
    }

    fn print(self, bits: u32, exact: bool) -> String {
        let (sign_bit, quiet_bit) = self.layout();
        let value = self.value(bits);
        let sign = if bits >> sign_bit & 1 != 0 { '-' } else { '+' };
        if exact && (value.is_nan() || bits >> sign_bit > 1) {
            hex(bits.into())
        } else if value.is_nan() {
            format!("{sign}{}NAN", if bits >> quiet_bit & 1 != 0 { 'Q' } else { 'S' })
        } else if value.is_infinite() {
            format!("{sign}INF")
        } else if value == 0.0 {
            if sign == '-' { "-0.0" } else { "0" }.into()
        } else {
            decimal(value)
        }
    }

    fn parse(self, text: &str) -> Option<u32> {
        if text.starts_with("0x") {
            return parse_integer(text).map(|bits| bits as u32);
        }
        let (sign_bit, quiet_bit) = self.layout();
        let sign = u32::from(text.starts_with('-')) << sign_bit;
        let infinity = self.bits(f64::INFINITY)?;
        match text.trim_start_matches(['+', '-']) {
            "INF" => Some(sign | infinity),
            "QNAN" => Some(sign | infinity | 1 << quiet_bit),
            "SNAN" => Some(sign | infinity | 1),
            _ => self.bits(text.parse().ok().filter(|value: &f64| value.is_finite())?),
        }
    }
}

/// As C's `%.20g`, or `%.20e` from a billion up.
fn decimal(value: f64) -> String {
    let scientific = |digits: usize| {
        let text = format!("{value:.digits$e}");
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        (mantissa.to_owned(), exponent.parse::<i32>().unwrap_or(0))
    };
    let trimmed = |text: &str| text.trim_end_matches('0').trim_end_matches('.').to_owned();
    if value.abs() >= 1e9 {
        let (mantissa, exponent) = scientific(20);
        return format!("{mantissa}e{exponent:+03}");
    }
    match scientific(19) {
        (mantissa, exponent) if exponent < -4 => format!("{}e{exponent:+03}", trimmed(&mantissa)),
        (_, exponent) => trimmed(&format!("{value:.*}", (19 - exponent) as usize)),
    }
}

fn converted<From: FloatConvert<To>, To: Ieee>(bits: u64) -> u64 {
    From::from_bits(bits.into()).convert(&mut false).value.to_bits() as u64
}
