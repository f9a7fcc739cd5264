//! `xtask chart`: a table and a chart, by folder, of the ratios that `compile-time` printed.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::chart::{self, Rows};
use harness::statistics::{extremes, geometric_mean};

#[derive(clap::Args)]
pub struct Arguments {
    /// The output of that task
    log: PathBuf,
    /// Where to write the chart, as SVG
    #[arg(short, long)]
    output: PathBuf,
    #[arg(long, default_value = "Compile time over ptxas's")]
    title: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let log = std::fs::read_to_string(&arguments.log)?;
    let folders = ratios(&log);
    ensure!(!folders.is_empty(), "{} has no line that starts with a ratio", arguments.log.display());
    println!("| Folder | Cases | Geometric mean | Best | Worst |\n|---|---|---|---|---|");
    let all: Vec<f64> = folders.values().flatten().copied().collect();
    for (name, ratios) in folders.iter().chain([(&"All".into(), &all)]) {
        let [best, worst] = extremes(ratios);
        let mean = geometric_mean(ratios.iter().copied());
        println!("| {name} | {} | {mean:.3} | {best:.2} | {worst:.2} |", ratios.len());
    }
    Ok(std::fs::write(&arguments.output, chart::draw(&arguments.title, &folders))?)
}

/// A case's line starts with its ratio and ends with its name.
fn ratios(log: &str) -> Rows {
    let mut folders = Rows::new();
    for line in log.lines() {
        let mut words = line.split_whitespace();
        let ratio = words.next().filter(|word| word.contains('.'));
        if let Some(Ok(ratio @ f64::MIN_POSITIVE..)) = ratio.map(|word| word.parse())
            && let Some(name) = words.next_back()
        {
            folders.entry(chart::folder_of(name).into()).or_default().push(ratio);
        }
    }
    folders
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_lines_of_cases_count() {
        let log = "ratio name\n0.500 1.0 2.0  a/one\n2.000 4.0 2.0  a/two\n\
            0.079 1.0 9.0 0.2 6.0 30.0  three\n3 passed, 0 failed\n96 files: 8.09 s";
        let folders = super::ratios(log);
        assert_eq!(
            Vec::from_iter(folders.clone()),
            [(".".into(), vec![0.079]), ("a".into(), vec![0.5, 2.0])]
        );
        assert_eq!(super::geometric_mean(folders["a"].iter().copied()), 1.0);
    }
}
