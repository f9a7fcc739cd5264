//! When a buffer counts as right.

use super::Element;

/// The elements from which the typical magnitude of a buffer is taken.
const SCALE_SAMPLE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Comparison {
    #[default]
    Exact,
    /// Of unknown type, as in a recording. It is exact, unless a tool looks further into a difference.
    Auto,
    /// Not compared.
    Scratch,
    /// `|got - want| <= tolerance * (|want| + scale)`, where `scale` is the median nonzero `|want|`.
    Within { element: Element, tolerance: f64 },
}

impl Comparison {
    pub(super) fn compare(self, got: &[u8], want: &[u8], shown_as: Element) -> Result<(), String> {
        let (element, tolerance) = match self {
            _ if got == want => return Ok(()),
            Self::Scratch => return Ok(()),
            Self::Exact | Self::Auto => (shown_as, None),
            Self::Within { element, tolerance } => (element, Some(tolerance)),
        };
        let count = want.len().div_ceil(element.size());
        let scale = tolerance.map_or(0.0, |_| typical_magnitude(want, element, count));
        let differs = |&index: &usize| {
            let (got, want) = (element.read(got, index), element.read(want, index));
            let Some(tolerance) = tolerance else { return got != want };
            let (got, want) = (element.decode(got), element.decode(want));
            let close = want.is_finite() && (got - want).abs() <= tolerance * (want.abs() + scale);
            !(close || got == want || (got.is_nan() && want.is_nan()))
        };
        let mut wrong = (0..count).filter(differs);
        let Some(first) = wrong.next() else { return Ok(()) };
        let [got, want] = [got, want].map(|bytes| {
            let bits = element.read(bytes, first);
            format!("{} ({bits:#x})", element.show(bits))
        });
        Err(format!(
            "{} of {count} elements differ; element {first} (byte {}) is {got}, want {want}",
            1 + wrong.count(),
            first * element.size()
        ))
    }
}

fn typical_magnitude(bytes: &[u8], element: Element, count: usize) -> f64 {
    let mut magnitudes: Vec<f64> = (0..count.min(SCALE_SAMPLE))
        .map(|index| element.decode(element.read(bytes, index)).abs())
        .filter(|magnitude| magnitude.is_finite() && *magnitude > 0.0)
        .collect();
    magnitudes.sort_unstable_by(f64::total_cmp);
    match magnitudes.len() {
        0 => 0.0,
        length => magnitudes[(length - 1) / 2].midpoint(magnitudes[length / 2]),
    }
}
