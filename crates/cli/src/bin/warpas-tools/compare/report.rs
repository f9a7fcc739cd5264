//! The table, the JSON file and the chart.

use std::io::{Read, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use harness::chart::{self, Rows};
use serde::Serialize;

use super::protocol::{Finding, Run, Verdict};
use super::summary::{Summary, Timing};

/// The first field of the JSON file, by which it is told from a launch file beside it.
const FORMAT: &str = "warpas-tools compare";
const VERSION: u32 = 1;

pub struct Report {
    gpu: String,
    ptxas: Option<String>,
    labels: Vec<String>,
    rows: Vec<Row>,
}

/// One launch.
#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub entry: String,
    pub writes_nothing: bool,
    pub ptxas: Run,
    /// Why ptxas's code did not run.
    pub no_reference: Option<String>,
    /// One for each variant.
    pub results: Vec<Finding>,
}

#[derive(Serialize)]
struct Document<'a> {
    format: &'a str,
    version: u32,
    gpu: &'a str,
    ptxas: &'a Option<String>,
    variants: &'a [Summary],
    launches: &'a [Row],
}

pub fn is_report(path: &Path) -> bool {
    let opening = format!("{{\n  \"format\": \"{FORMAT}\"");
    let mut start = vec![0; opening.len()];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == opening.as_bytes()
}

fn cell(value: Option<impl std::fmt::Display>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

impl Report {
    pub fn new(gpu: String, ptxas: Option<String>, labels: Vec<String>) -> Self {
        Self { gpu, ptxas, labels, rows: Vec::new() }
    }

    pub fn print_heading(&self) -> Result<()> {
        let mut out = warpas_cli::stdout();
        match &self.ptxas {
            Some(ptxas) => writeln!(out, "{}, against {ptxas}", self.gpu)?,
            None => writeln!(out, "{}, with no ptxas on PATH: only expected results are checked", self.gpu)?,
        }
        for (label, number) in self.labels.iter().zip(1..).filter(|_| self.labels.len() > 1) {
            writeln!(out, "#{number} is {label}")?;
        }
        Ok(out.put("            results     ratio  warpas us   ptxas us  registers  launch\n")?)
    }

    /// Prints its lines, as one of `total`.
    pub fn add(&mut self, row: Row, total: usize) -> Result<()> {
        let mut out = warpas_cli::stdout();
        let mut progress = format!("[{}/{total}]", self.rows.len() + 1);
        for (finding, number) in row.results.iter().zip(1..) {
            let variant = if row.results.len() > 1 { format!(" #{number}") } else { String::new() };
            let notes = [
                Some(finding.detail.clone()).filter(|detail| !detail.is_empty()),
                row.no_reference.clone().filter(|why| self.ptxas.is_some() && *why != finding.detail),
                row.writes_nothing.then(|| "it writes nothing".into()),
                Timing::of(finding, row.ptxas).note(),
            ];
            writeln!(
                out,
                "{:>11} {:<9} {:>7} {:>10} {:>10}  {:>4} {:>4}  {}{variant}{}",
                std::mem::take(&mut progress),
                finding.verdict.name(),
                cell(finding.ratio, 3),
                cell(finding.run.microseconds, 1),
                cell(row.ptxas.microseconds, 1),
                cell(finding.run.registers, 0),
                cell(row.ptxas.registers, 0),
                row.name,
                notes.iter().flatten().map(|note| format!(" ({note})")).collect::<String>(),
            )?;
        }
        self.rows.push(row);
        Ok(out.flush()?)
    }

    fn summaries(&self) -> Vec<Summary> {
        let summary = |(index, label): (usize, &String)| {
            Summary::new(
                label,
                self.rows.iter().map(|row| (row.name.as_str(), &row.results[index], row.ptxas)),
            )
        };
        self.labels.iter().enumerate().map(summary).collect()
    }

    pub fn save(&self, json: Option<&Path>, chart: Option<&Path>) -> Result<()> {
        let write = |path: &Path, text: String| {
            std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        let (Self { gpu, ptxas, rows: launches, .. }, variants) = (self, &self.summaries());
        if let Some(path) = json {
            let document = Document { format: FORMAT, version: VERSION, gpu, ptxas, variants, launches };
            write(path, serde_json::to_string_pretty(&document)? + "\n")?;
        }
        let Some(path) = chart else { return Ok(()) };
        let mut rows = Rows::new();
        for summary in variants {
            for (ratio, name) in &summary.ratios {
                let label = if variants.len() > 1 { &summary.label } else { chart::folder_of(name) };
                rows.entry(label.into()).or_default().push(*ratio);
            }
        }
        write(path, chart::draw("Kernel time over ptxas's", &rows))
    }

    pub fn conclude(&self) -> Result<ExitCode> {
        let mut out = warpas_cli::stdout();
        for summary in self.summaries() {
            write!(out, "\n{summary}")?;
        }
        out.flush()?;
        let verdicts = || self.rows.iter().flat_map(|row| &row.results).map(|finding| finding.verdict);
        if verdicts().any(Verdict::is_failure) {
            return Ok(ExitCode::FAILURE);
        }
        ensure!(verdicts().all(|verdict| verdict != Verdict::Invalid), "some launch files are invalid");
        ensure!(verdicts().any(Verdict::agrees), "no launch could be compared");
        Ok(ExitCode::SUCCESS)
    }
}
