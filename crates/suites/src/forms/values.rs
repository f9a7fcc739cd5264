//! The types of operands: their edge values, their random values, and when two results count as equal.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    /// Of the register; 1 for a predicate.
    pub bits: u32,
    /// Of one element of a pair.
    lane_bits: u32,
    kind: Kind,
    /// Whether an instruction takes a number in its place.
    takes_literal: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Integer,
    /// An integer in this range, with both ends.
    Within(i64, i64),
    /// An `f32` coordinate in and around a texture.
    Unit,
    Float {
        fraction_bits: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    Identical,
    /// Both NaN, or as close as an approximate instruction must be.
    Equivalent,
    Different,
}

impl Type {
    /// A PTX type, or `count`, `byte`, `lane`, `offset`, `texel` or `tap` for small integers, `unit`, or `bits16` or `bits32` for
    /// an integer that must be in a register.
    pub fn named(name: &str) -> Self {
        let element = name.trim_end_matches("x2");
        let width = element.trim_start_matches(char::is_alphabetic).parse().unwrap_or(32);
        let (lane_bits, kind) = match element {
            "pred" => (1, Kind::Within(0, 1)),
            "count" => (32, Kind::Within(-2, 70)),
            "byte" => (32, Kind::Within(0, 70)),
            "texel" => (32, Kind::Within(0, 2)),
            "tap" => (32, Kind::Within(-8, 7)),
            "unit" => (32, Kind::Unit),
            "lane" => (32, Kind::Within(0, 31)),
            "offset" => (32, Kind::Within(-32, 32)),
            "f16" => (16, Kind::Float { fraction_bits: 10 }),
            "bf16" => (16, Kind::Float { fraction_bits: 7 }),
            "f32" => (32, Kind::Float { fraction_bits: 23 }),
            "f64" => (64, Kind::Float { fraction_bits: 52 }),
            _ => (width.max(16), Kind::Integer),
        };
        let paired = element != name;
        let in_register = paired || name.starts_with("bits") || matches!(name, "pred" | "f16" | "bf16");
        Self { bits: lane_bits << u32::from(paired), lane_bits, kind, takes_literal: !in_register }
    }

    pub fn literal(self, bits: u64) -> Option<String> {
        self.takes_literal.then(|| match (self.kind, self.bits) {
            (Kind::Float { .. } | Kind::Unit, 32) => format!("0f{bits:08x}"),
            (Kind::Float { .. }, _) => format!("0d{bits:016x}"),
            _ => format!("{bits:#x}"),
        })
    }

    fn lane_mask(self) -> u64 {
        u64::MAX >> (64 - self.lane_bits)
    }

    pub fn edges(self) -> Vec<u64> {
        let lanes = self.lane_edges();
        let high = |index: usize| {
            if self.bits > self.lane_bits { lanes[(7 * index + 3) % lanes.len()] << 16 } else { 0 }
        };
        lanes.iter().enumerate().map(|(index, low)| low | high(index)).collect()
    }

    fn lane_edges(self) -> Vec<u64> {
        let mut edges: Vec<u64> = match self.kind {
            Kind::Within(low, high) => {
                let values = [-32, -2, -1, 0, 1, 2, 7, 8, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65];
                values
                    .into_iter()
                    .filter(|value| (low..=high).contains(value))
                    .map(|value| value as u64)
                    .collect()
            }
            Kind::Unit => [-0.5f32, 0.125, 0.5, 1.0, 1.5].map(|value| value.to_bits().into()).into(),
            Kind::Integer => {
                let powers = [7, 8, 15, 16, 24, 31, 32, 63]
                    .into_iter()
                    .flat_map(|power| [1 << power, (1 << power) - 1]);
                let small = [0, 1, 2, 3, 7, 10, -1, -2, -7, -128, -129, -32768, -(1 << 31), (1 << 24) + 1];
                small.into_iter().map(|value: i64| value as u64).chain(powers).collect()
            }
            Kind::Float { fraction_bits } => {
                let normal = 1u64 << fraction_bits;
                let infinity = self.infinity(fraction_bits);
                let one = (infinity >> 1) & infinity;
                let power = |exponent: u64| (one + exponent * normal).min(infinity - 2 * normal);
                let positive = [
                    0,
                    1,
                    normal - 1,
                    normal,
                    one - normal,
                    one - 1,
                    one,
                    one + 1,
                    one + normal / 2,
                    power(1),
                    power(1) + normal / 4,
                    power(1) + normal / 2,
                    power(7),
                    power(16) - 1,
                    power(31),
                    power(63),
                    infinity - normal,
                    infinity - 1,
                    infinity,
                    infinity + 1,
                    infinity + normal / 2 + 5,
                ];
                positive.into_iter().flat_map(|value| [value, value | 1 << (self.lane_bits - 1)]).collect()
            }
        };
        if self.lane_bits == 64 && matches!(self.kind, Kind::Float { .. }) {
            // Around the smallest normal `f32`, where conversions flush.
            edges.extend([
                0x380f_ffff_e000_0000,
                0x380f_ffff_e000_0001,
                0xb80f_ffff_efff_ffff,
                0xb80f_ffff_f000_0000,
            ]);
        }
        edges.iter_mut().for_each(|edge| *edge &= self.lane_mask());
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    fn infinity(self, fraction_bits: u32) -> u64 {
        self.lane_mask() >> 1 >> fraction_bits << fraction_bits
    }

    pub fn random(self, random: &mut Rng) -> u64 {
        let lanes = (0..self.bits).step_by(self.lane_bits as usize);
        lanes.map(|shift| (self.random_lane(random) & self.lane_mask()) << shift).sum()
    }

    fn random_lane(self, random: &mut Rng) -> u64 {
        let bits = random.u64(..);
        match self.kind {
            Kind::Within(low, high) => random.i64(low..=high) as u64,
            Kind::Unit => (2.0 * random.f32() - 0.5).to_bits().into(),
            _ if random.u8(..3) == 0 => bits,
            Kind::Integer => (bits as i64 >> random.u32(64 - self.lane_bits..64)) as u64,
            // Near 1, so that sums cancel, and often short, so that roundings tie.
            Kind::Float { fraction_bits } => {
                let infinity = self.infinity(fraction_bits);
                let bias = (infinity >> fraction_bits >> 1) as i64;
                let exponent = (bias + random.i64(-14..=15)) as u64;
                let cut = if random.bool() { random.u32(..fraction_bits) } else { 0 };
                (bits & !infinity) >> cut << cut | exponent << fraction_bits
            }
        }
    }

    /// Whether two `f32` or `f64` differ by at most these powers of two.
    pub fn is_within(self, [absolute, relative]: [i32; 2], ours: u64, theirs: u64) -> bool {
        let [ours, theirs] = match self.lane_bits {
            32 => [ours, theirs].map(|bits| f32::from_bits(bits as u32).into()),
            64 => [ours, theirs].map(f64::from_bits),
            _ => return false,
        };
        theirs.is_finite()
            && (ours - theirs).abs() <= 2f64.powi(absolute).max(2f64.powi(relative) * theirs.abs())
    }

    pub fn agreement(self, ours: u64, theirs: u64, approximate: bool) -> Agreement {
        let Kind::Float { fraction_bits } = self.kind else {
            return if ours == theirs { Agreement::Identical } else { Agreement::Different };
        };
        let is_nan = |bits: u64| bits & self.lane_mask() >> 1 > self.infinity(fraction_bits);
        let lane = |shift: u32| match [ours, theirs].map(|bits| bits >> shift & self.lane_mask()) {
            [ours, theirs] if ours == theirs => Agreement::Identical,
            [ours, theirs] if is_nan(ours) && is_nan(theirs) => Agreement::Equivalent,
            [ours, theirs] if approximate && ours.abs_diff(theirs) <= 2 && !is_nan(ours.max(theirs)) => {
                Agreement::Equivalent
            }
            _ => Agreement::Different,
        };
        (0..self.bits).step_by(self.lane_bits as usize).map(lane).max().unwrap_or(Agreement::Identical)
    }
}

/// The worst disagreement between two runs.
pub struct Verdict {
    pub agreement: Agreement,
    pub example: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_nans_and_approximations_may_differ() {
        let (single, halves) = (Type::named("f32"), Type::named("f16x2"));
        assert!(single.agreement(0x7fff_ffff, 0xffc0_0000, false) == Agreement::Equivalent);
        assert!(single.agreement(0x8000_0000, 0, true) == Agreement::Different);
        assert!(single.agreement(0x3f80_0001, 0x3f80_0000, false) == Agreement::Different);
        assert!(single.agreement(0x3f80_0001, 0x3f80_0000, true) == Agreement::Equivalent);
        assert!(halves.agreement(0x3c00_7fff, 0x3c01_7e00, false) == Agreement::Different);
    }
}
