//! A chart of ratios to ptxas, as SVG.

use std::collections::BTreeMap;

use crate::statistics::{extremes, geometric_mean};

const PLOT_WIDTH: f64 = 610.0;
const RIGHT_MARGIN: f64 = 20.0;
const LETTER_WIDTH: f64 = 7.5;
const ROW: f64 = 28.0;
const TICKS: [f64; 13] = [0.02, 0.05, 0.1, 0.2, 0.33, 0.5, 0.67, 0.8, 1.0, 1.25, 2.0, 5.0, 10.0];

/// The ratios under each label.
pub type Rows = BTreeMap<String, Vec<f64>>;

/// The top folder in the name of a case.
pub fn folder_of(name: &str) -> &str {
    name.split_once('/').map_or(".", |(folder, _)| folder)
}

/// A row for each label, on a logarithmic axis.
pub fn draw(title: &str, rows: &Rows) -> String {
    let [least, most] = extremes(&rows.values().flatten().copied().collect::<Vec<_>>());
    let (low, high) = (least.min(1.0) / 1.05, most.max(1.0) * 1.05);
    let longest = rows.keys().map(|label| label.chars().count()).max().unwrap_or(0);
    let margin = (longest as f64 * LETTER_WIDTH + 20.0).max(90.0).round();
    let x_of = |ratio: f64| (margin + PLOT_WIDTH * (ratio / low).ln() / (high / low).ln()).round();
    let escape = |text: &str| {
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
    };
    let bottom = ROW * (rows.len() as f64 + 1.5);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{margin}' y='20'>{}: a dot is a case, a bar the geometric mean. Left is better.</text>\n",
        margin + PLOT_WIDTH + RIGHT_MARGIN,
        bottom + ROW,
        escape(title)
    );
    for tick in TICKS.into_iter().filter(|tick| (low..high).contains(tick)) {
        let (x, colour) = (x_of(tick), if tick == 1.0 { "#333" } else { "#ddd" });
        svg += &format!("<path d='M{x} 34V{bottom}' stroke='{colour}'/>\n");
        svg += &format!("<text x='{x}' y='{}' text-anchor='middle'>{tick}</text>\n", bottom + 16.0);
    }
    for ((label, ratios), row) in rows.iter().zip(2..) {
        let y = ROW * f64::from(row);
        svg += &format!("<text x='10' y='{}'>{}</text>\n", y + 4.0, escape(label));
        for &ratio in ratios {
            svg +=
                &format!("<circle cx='{}' cy='{y}' r='4' fill='#1f6fb2' fill-opacity='0.5'/>\n", x_of(ratio));
        }
        let mean = x_of(geometric_mean(ratios.iter().copied()));
        svg += &format!("<path d='M{mean} {}v20' stroke='#d9480f' stroke-width='3'/>\n", y - 10.0);
    }
    svg + "</svg>\n"
}
