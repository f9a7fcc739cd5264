//! The scalar types that a launch file can name.

use serde_json::Value;

use crate::float::{Format, Rounding};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    U8,
    S8,
    U16,
    S16,
    #[default]
    U32,
    S32,
    U64,
    S64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Element {
    pub fn from_name(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::S8 => 1,
            Self::U16 | Self::S16 | Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::S32 | Self::F32 => 4,
            Self::U64 | Self::S64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    fn narrow_format(self) -> Option<Format> {
        match self {
            Self::F16 => Some(Format::F16),
            Self::Bf16 => Some(Format::BF16),
            Self::F32 => Some(Format::F32),
            _ => None,
        }
    }

    /// The bits of `value`. An integer type rounds down and wraps.
    pub(super) fn encode(self, value: f64) -> u64 {
        match self.narrow_format() {
            Some(format) => format.encode(value, Rounding::Nearest).into(),
            None if self.is_float() => value.to_bits(),
            None => value.floor() as i128 as u64,
        }
    }

    /// The value of a float type's bits.
    pub(super) fn decode(self, bits: u64) -> f64 {
        self.narrow_format().map_or(f64::from_bits(bits), |format| format.decode(bits as u32))
    }

    /// The bits of a JSON number, of `"inf"`, `"-inf"` or `"nan"`, or of a string of bits such as `"0x7f"`.
    pub(super) fn parse(self, value: &Value) -> Result<u64, String> {
        let width = 8 * self.size() as u32;
        let bits = match value {
            Value::String(text) => match text.strip_prefix("0x") {
                Some(digits) => {
                    u64::from_str_radix(digits, 16).ok().filter(|&bits| u128::from(bits) >> width == 0)
                }
                None => text.parse().ok().filter(|_| self.is_float()).map(|value| self.encode(value)),
            },
            Value::Number(number) if self.is_float() => number.as_f64().map(|value| self.encode(value)),
            Value::Number(number) => {
                let lowest = if self.is_signed() { -1 << (width - 1) } else { 0 };
                let range = lowest..lowest + (1i128 << width);
                number.as_i128().filter(|value| range.contains(value)).map(|value| value as u64)
            }
            _ => None,
        };
        bits.ok_or_else(|| format!("{value} is not a value of type {}", format!("{self:?}").to_lowercase()))
    }

    /// The bits of element `index`; bytes past the end are zero.
    pub fn read(self, bytes: &[u8], index: usize) -> u64 {
        let element = bytes.iter().skip(index * self.size()).take(self.size());
        element.rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub fn show(self, bits: u64) -> String {
        let unused = 64 - 8 * self.size() as u32;
        match self {
            Self::F64 => format!("{:?}", self.decode(bits)),
            _ if self.is_float() => format!("{:?}", self.decode(bits) as f32),
            _ if self.is_signed() => (((bits << unused) as i64) >> unused).to_string(),
            _ => bits.to_string(),
        }
    }
}
