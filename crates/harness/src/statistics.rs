//! Summaries of ratios to ptxas.

pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

/// The least and the most.
pub fn extremes(ratios: &[f64]) -> [f64; 2] {
    ratios.iter().fold([f64::MAX, 0.0], |[least, most], &ratio| [least.min(ratio), most.max(ratio)])
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[values.len() / 2]))
}
