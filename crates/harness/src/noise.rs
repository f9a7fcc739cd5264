//! Measures differences in a buffer of unknown type: which words differ, and how far if they are floats.

const WORD: usize = 4;
/// The elements from which the typical magnitude of a buffer is taken.
const SCALE_SAMPLE: usize = 1 << 16;
/// A larger relative error is no matter of rounding, whatever ptxas does.
const LARGEST_ROUNDING: f64 = 0.05;
/// How many times ptxas's own error, and its own count of stray words, other code may show by chance.
const ERROR_MARGIN: f64 = 16.0;
const COUNT_MARGIN: usize = 4;

/// A float type that a buffer may hold.
#[derive(Clone, Copy)]
pub struct Float {
    pub name: &'static str,
    bytes: usize,
    mantissa_bits: u32,
    /// The relative error that another choice of fused operations explains.
    pub tolerance: f64,
    /// Small integers look like subnormals of the wider exponents, in which real data is rare.
    takes_subnormals: bool,
    decode: fn(u64) -> f64,
}

const FLOATS: [Float; 4] = [
    Float {
        name: "f64",
        bytes: 8,
        mantissa_bits: 52,
        tolerance: 1e-11,
        takes_subnormals: false,
        decode: f64::from_bits,
    },
    Float {
        name: "f32",
        bytes: 4,
        mantissa_bits: 23,
        tolerance: 5e-5,
        takes_subnormals: false,
        decode: |bits| f32::from_bits(bits as u32).into(),
    },
    Float {
        name: "f16",
        bytes: 2,
        mantissa_bits: 10,
        tolerance: 2e-3,
        takes_subnormals: true,
        decode: |bits| half::f16::from_bits(bits as u16).into(),
    },
    Float {
        name: "bf16",
        bytes: 2,
        mantissa_bits: 7,
        tolerance: 2e-2,
        takes_subnormals: false,
        decode: |bits| half::bf16::from_bits(bits as u16).into(),
    },
];

/// The float types that a module names.
pub fn floats_in(ptx: &str) -> Vec<Float> {
    FLOATS.into_iter().filter(|float| ptx.contains(&format!(".{}", float.name))).collect()
}

impl Float {
    fn elements(self, bytes: &[u8]) -> impl Iterator<Item = u64> {
        let bits = |element: &[u8]| element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        bytes.chunks(self.bytes).map(bits)
    }

    fn magnitude(self, bits: u64) -> u64 {
        bits & (u64::MAX >> (65 - 8 * self.bytes))
    }

    fn is_subnormal(self, bits: u64) -> bool {
        (1..1 << self.mantissa_bits).contains(&self.magnitude(bits))
    }

    /// Negative integers look like the other NaNs.
    fn is_usual_nan(self, bits: u64) -> bool {
        let mantissa = (1 << self.mantissa_bits) - 1;
        (self.decode)(bits).is_nan() && [mantissa, mantissa / 2 + 1].contains(&(bits & mantissa))
    }

    /// The median magnitude of the normal numbers that the launch wrote.
    fn scale(self, initial: &[u8], want: &[u8]) -> f64 {
        let written = self.elements(want).zip(self.elements(initial)).filter(|(new, old)| new != old);
        let numbers = written.take(SCALE_SAMPLE).filter(|&(bits, _)| !self.is_subnormal(bits));
        let mut sizes: Vec<_> =
            numbers.map(|(bits, _)| (self.decode)(bits).abs()).filter(|it| it.is_normal()).collect();
        sizes.sort_unstable_by(f64::total_cmp);
        // The lower of two: read as the wrong type, some are huge.
        sizes.get(sizes.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
    }

    /// The largest `|got - want| / (|want| + scale)`, if all differences could come from rounding.
    fn error(self, got: &[u8], want: &[u8], scale: f64) -> Option<f64> {
        let differing = self.elements(got).zip(self.elements(want)).filter(|(got, want)| got != want);
        let mut numbers =
            differing.filter(|&(got, want)| !(self.is_usual_nan(got) && self.is_usual_nan(want)));
        numbers.try_fold(0.0, |largest: f64, (got, want)| {
            let is_data = self.takes_subnormals || !(self.is_subnormal(got) || self.is_subnormal(want));
            let (got, want) = ((self.decode)(got), (self.decode)(want));
            let error = if got == want { 0.0 } else { (got - want).abs() / (want.abs() + scale) };
            (is_data && error <= LARGEST_ROUNDING).then_some(largest.max(error))
        })
    }
}

/// One way to read a buffer.
struct View {
    float: Float,
    scale: f64,
    /// ptxas's largest error against itself, while that could be rounding.
    own_error: Option<f64>,
}

/// How ptxas's results in one buffer vary around its first.
pub struct Noise<'a> {
    want: &'a [u8],
    views: Vec<View>,
    /// For each word, how many other runs differ there. Empty while none has differed.
    hits: Vec<u8>,
}

impl<'a> Noise<'a> {
    pub fn new(initial: &[u8], want: &'a [u8], floats: &[Float]) -> Self {
        let view = |&float: &Float| View { float, scale: float.scale(initial, want), own_error: Some(0.0) };
        Self { want, views: floats.iter().map(view).collect(), hits: Vec::new() }
    }

    /// Takes in another result of ptxas's, which differs from the first.
    pub fn observe(&mut self, other: &[u8]) {
        self.hits.resize(self.want.len().div_ceil(WORD), 0);
        for word in differing_words(other, self.want) {
            self.hits[word] = self.hits[word].saturating_add(1);
        }
        for View { float, scale, own_error } in &mut self.views {
            *own_error = own_error.and_then(|own| Some(own.max(float.error(other, self.want, *scale)?)));
        }
    }

    /// The type and the error, if `got` differs by no more than rounding.
    pub fn rounding(&self, got: &[u8]) -> Option<(Float, f64)> {
        self.views.iter().find_map(|&View { float, scale, .. }| {
            float.error(got, self.want, scale).filter(|&error| error <= float.tolerance).map(|it| (float, it))
        })
    }

    /// Whether `got` could be one more of ptxas's results.
    pub fn explains(&self, got: &[u8]) -> bool {
        if self.hits.is_empty() {
            return false;
        }
        let mut numeric = self.views.iter().filter_map(|view| Some((view, view.own_error?))).peekable();
        if numeric.peek().is_some() {
            return numeric.all(|(view, own)| {
                view.float.error(got, self.want, view.scale).is_some_and(|error| error <= ERROR_MARGIN * own)
            });
        }
        // The words that differed in just one run tell how many new ones a further run would bring.
        let seen_once = self.hits.iter().filter(|&&hits| hits == 1).count();
        differing_words(got, self.want).filter(|&word| self.hits[word] == 0).count()
            <= COUNT_MARGIN * seen_once
    }
}

fn differing_words(got: &[u8], want: &[u8]) -> impl Iterator<Item = usize> {
    let pairs = got.chunks(WORD).zip(want.chunks(WORD)).enumerate();
    pairs.filter(|(_, (got, want))| got != want).map(|(word, _)| word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floats(values: [f32; 4]) -> Vec<u8> {
        values.map(f32::to_le_bytes).concat()
    }

    fn integers(values: [i32; 4]) -> Vec<u8> {
        values.map(i32::to_le_bytes).concat()
    }

    fn noise<'a>(want: &'a [u8], others: &[Vec<u8>]) -> Noise<'a> {
        let mut noise = Noise::new(&[0; 16], want, &FLOATS[..2]);
        others.iter().for_each(|other| noise.observe(other));
        noise
    }

    #[test]
    fn only_small_errors_of_floats_are_rounding() {
        let want = floats([1.0, 2.0, 0.0, f32::NAN]);
        let rounding = |got| noise(&want, &[]).rounding(&floats(got)).map(|(float, _)| float.name);
        assert_eq!(rounding([1.0, 2.000_001, 1e-7, -f32::NAN]), Some("f32"));
        assert_eq!(rounding([1.0, 2.01, 0.0, f32::NAN]), None);
        assert_eq!(rounding([1.0, 2.0, 0.0, 3.0]), None);
    }

    #[test]
    fn integers_among_floats_are_not_rounded() {
        let one = 1f32.to_bits() as i32;
        let want = integers([one, 1_000_000, one, -5]);
        for got in [[one, 1_000_001, one, -5], [one, 1_000_000, one, -6]] {
            assert!(noise(&want, &[]).rounding(&integers(got)).is_none());
        }
    }

    #[test]
    fn unordered_sums_explain_only_errors_of_their_size() {
        let want = floats([1.0, 2.0, 3.0, 4.0]);
        let noise = noise(&want, &[floats([1.0002, 2.0002, 3.0002, 4.0002])]);
        assert!(noise.explains(&floats([1.0005, 2.0, 3.0, 4.0])));
        assert!(!noise.explains(&floats([1.03, 2.0, 3.0, 4.0])));
    }

    #[test]
    fn a_race_in_one_word_explains_no_other() {
        let want = integers([1, 2, 3, 4]);
        assert!(!noise(&want, &[]).explains(&integers([9, 2, 3, 4])));
        let noise = noise(&want, &[integers([7, 2, 3, 4]), integers([8, 2, 3, 4])]);
        assert!(noise.explains(&integers([9, 2, 3, 4])));
        assert!(!noise.explains(&integers([9, 2, 5, 4])));
    }
}
