//! `xtask chart`: a table and a chart, by folder, of the ratios that `replay` or `compile-time` printed.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::statistics::geometric_mean;

const WIDTH: f64 = 720.0;
const MARGIN: f64 = 90.0;
const ROW: f64 = 28.0;
const TICKS: [f64; 12] = [0.02, 0.05, 0.1, 0.2, 0.33, 0.5, 0.67, 0.8, 1.0, 1.25, 2.0, 5.0];

#[derive(clap::Args)]
pub struct Arguments {
    /// The output of one of those tasks
    log: PathBuf,
    /// Where to write the chart, as SVG
    #[arg(short, long)]
    output: PathBuf,
    #[arg(long, default_value = "Kernel time over ptxas's")]
    title: String,
}

type Folders<'a> = BTreeMap<&'a str, Vec<f64>>;

pub fn run(arguments: &Arguments) -> Result<()> {
    let log = std::fs::read_to_string(&arguments.log)?;
    let folders = ratios(&log);
    ensure!(!folders.is_empty(), "{} has no line that starts with a ratio", arguments.log.display());
    println!("| Folder | Cases | Geometric mean | Best | Worst |\n|---|---|---|---|---|");
    let all: Vec<f64> = folders.values().flatten().copied().collect();
    for (name, ratios) in folders.iter().chain([(&"All", &all)]) {
        let [best, worst] = extremes(ratios);
        let mean = geometric_mean(ratios.iter().copied());
        println!("| {name} | {} | {mean:.3} | {best:.2} | {worst:.2} |", ratios.len());
    }
    Ok(std::fs::write(&arguments.output, draw(&arguments.title, &folders, extremes(&all))?)?)
}

/// A case's line starts with its ratio and ends with its name.
fn ratios(log: &str) -> Folders<'_> {
    let mut folders = Folders::new();
    for line in log.lines() {
        let mut words = line.split_whitespace();
        let ratio = words.next().filter(|word| word.contains('.'));
        if let Some(Ok(ratio @ f64::MIN_POSITIVE..)) = ratio.map(|word| word.trim_end_matches('x').parse())
            && let Some(name) = words.next_back()
        {
            folders.entry(name.split_once('/').map_or(".", |(folder, _)| folder)).or_default().push(ratio);
        }
    }
    folders
}

fn extremes(ratios: &[f64]) -> [f64; 2] {
    ratios.iter().fold([f64::MAX, 0.0], |[least, most], &ratio| [least.min(ratio), most.max(ratio)])
}

/// A row for each folder, on a logarithmic axis.
fn draw(title: &str, folders: &Folders, [least, most]: [f64; 2]) -> Result<String> {
    let (low, high) = (least.min(1.0) / 1.05, most.max(1.0) * 1.05);
    let x_of =
        |ratio: f64| (MARGIN + (WIDTH - MARGIN - 20.0) * (ratio / low).ln() / (high / low).ln()).round();
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;");
    let bottom = ROW * (folders.len() as f64 + 1.5);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{MARGIN}' y='20'>{}: a dot is a case, a bar the geometric mean. Left is better.</text>\n",
        bottom + ROW,
        escape(title)
    );
    for tick in TICKS.into_iter().filter(|tick| (low..high).contains(tick)) {
        let (x, colour) = (x_of(tick), if tick == 1.0 { "#333" } else { "#ddd" });
        writeln!(svg, "<path d='M{x} 34V{bottom}' stroke='{colour}'/>")?;
        writeln!(svg, "<text x='{x}' y='{}' text-anchor='middle'>{tick}</text>", bottom + 16.0)?;
    }
    for ((name, ratios), row) in folders.iter().zip(2..) {
        let y = ROW * f64::from(row);
        writeln!(svg, "<text x='10' y='{}'>{}</text>", y + 4.0, escape(name))?;
        for &ratio in ratios {
            writeln!(svg, "<circle cx='{}' cy='{y}' r='4' fill='#1f6fb2' fill-opacity='0.5'/>", x_of(ratio))?;
        }
        let mean = x_of(geometric_mean(ratios.iter().copied()));
        writeln!(svg, "<path d='M{mean} {}v20' stroke='#d9480f' stroke-width='3'/>", y - 10.0)?;
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_lines_of_cases_count() {
        let log = "NVIDIA H200, sm_90\n 0.500x 1.0 us, ptxas 2.0 us  a/one\n 2.000x 4.0 us, ptxas 2.0 us  a/two\n\
            0.079 1.0 9.0 0.2 6.0 30.0  three\n3 passed, 0 failed\n96 files: 8.09 s";
        let folders = super::ratios(log);
        assert_eq!(Vec::from_iter(folders.clone()), [(".", vec![0.079]), ("a", vec![0.5, 2.0])]);
        assert_eq!(super::geometric_mean(folders["a"].iter().copied()), 1.0);
    }
}
