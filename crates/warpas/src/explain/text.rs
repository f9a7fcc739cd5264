//! The explanation for a terminal.

use std::fmt::Write;

use super::{Places, Report, tables};
use crate::report::{Cell, Table};

const ROWS_SHOWN: usize = 8;

pub(super) fn render(reports: &[Report<'_>], places: &Places<'_>) -> String {
    let mut text = String::new();
    for report in reports {
        let _ = writeln!(text, "{}{}", if text.is_empty() { "" } else { "\n" }, report.title());
        for (label, value) in report.summary(places) {
            let _ = writeln!(text, "  {label:10} {value}");
        }
        tables::all(report, places).iter().for_each(|table| write_table(&mut text, table));
    }
    // Names and statements come from the input, and must not steer the terminal.
    text.replace(|letter: char| letter.is_control() && letter != '\n', "?")
}

fn write_table(text: &mut String, table: &Table) {
    let heads: Vec<Cell> = table.heads.iter().map(|&head| head.to_owned().into()).collect();
    let rows = || std::iter::once(&heads).chain(table.rows.iter().take(ROWS_SHOWN).map(|(_, cells)| cells));
    let width =
        |column: usize| rows().map(|cells| cells[column].to_string().chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..heads.len()).map(width).collect();
    let _ = writeln!(text, "\n  {}:", table.title);
    for cells in rows() {
        let padded = cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}"));
        let _ = writeln!(text, "    {}", padded.collect::<Vec<_>>().join("  ").trim_end());
    }
    if let more @ 1.. = table.rows.len().saturating_sub(ROWS_SHOWN) {
        let _ = writeln!(text, "    and {more} more, which --explain-html and --explain-json list");
    }
}
