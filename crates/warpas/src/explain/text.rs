//! The explanation for a terminal.

use std::fmt::Write;

use super::{Places, Report, Table};

pub(super) fn render(reports: &[Report<'_>], places: &Places<'_>) -> String {
    let mut text = String::new();
    for report in reports {
        let _ = writeln!(text, "{}{}", if text.is_empty() { "" } else { "\n" }, report.title());
        for (label, value) in report.summary(places) {
            let _ = writeln!(text, "  {label:10} {value}");
        }
        report.tables(places).iter().for_each(|table| write_table(&mut text, table));
    }
    // Names and statements come from the input, and must not steer the terminal.
    text.replace(|letter: char| letter.is_control() && letter != '\n', "?")
}

fn write_table(text: &mut String, table: &Table) {
    let heads: Vec<String> = table.heads.iter().map(|&head| head.to_owned()).collect();
    let rows = || std::iter::once(&heads).chain(table.rows.iter().map(|(_, cells)| cells));
    let width = |column: usize| rows().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..heads.len()).map(width).collect();
    let _ = writeln!(text, "\n  {}:", table.title);
    for cells in rows() {
        let padded = cells.iter().zip(&widths).map(|(cell, &width)| match cell.parse::<u32>() {
            Ok(_) => format!("{cell:>width$}"),
            Err(_) => format!("{cell:width$}"),
        });
        let _ = writeln!(text, "    {}", padded.collect::<Vec<_>>().join("  ").trim_end());
    }
}
