//! The explanation as one page. Everything that comes from the input goes through [`Escaped`].

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use ir::{Module, Pos};
use sass::Op;
use sass_encoders::INSTRUCTION_BYTES;

use super::liveness::registers_in_use;
use super::{Places, Report, tables, unlinked};
use crate::report::Table;

/// The text of each source file that could be read, by its number.
type Files = BTreeMap<u32, String>;

/// Lines of PTX that made no code are shown if they lie in a gap no longer than this.
const LONGEST_GAP: usize = 12;
/// A table with more rows starts folded.
const MOST_OPEN_ROWS: usize = 12;

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '<' | '>' | '&' | '"' | '\'' => write!(out, "&#{};", u32::from(letter)),
            '\t' => out.write_str("  "),
            _ if letter.is_control() => out.write_char(char::REPLACEMENT_CHARACTER),
            _ => out.write_char(letter),
        })
    }
}

/// The attributes by which everything about one line of PTX or of the source finds the rest.
fn link(places: &Places<'_>, pos: Pos) -> String {
    let line = places.line_index(pos).map(|index| format!(" data-line=\"{index}\""));
    let source = places.origin(pos).map(|it| format!(" data-source=\"{}:{}\"", it.file, it.line));
    line.into_iter().chain(source).collect()
}

pub(super) fn render(reports: &[Report<'_>], places: &Places<'_>, module: &Module, files: &Files) -> String {
    let mut page = String::new();
    // Writing to a string cannot fail.
    let _ = write_page(&mut page, reports, places, module, files);
    page
}

fn write_page(
    page: &mut String,
    reports: &[Report<'_>],
    places: &Places<'_>,
    module: &Module,
    files: &Files,
) -> fmt::Result {
    page.push_str(concat!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
        "<meta http-equiv=\"Content-Security-Policy\" ",
        "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n",
        "<title>warpas: registers, spills and stalls</title>\n<style>\n",
        include_str!("page.css"),
        "</style>\n"
    ));
    if reports.is_empty() {
        page.push_str("<p>The module has no function to explain.</p>\n");
    }
    for (number, report) in reports.iter().enumerate() {
        let open = if number == 0 { " open" } else { "" };
        writeln!(
            page,
            "<details class=\"function\"{open}><summary>{}</summary>\n<dl>",
            Escaped(&report.title())
        )?;
        for (label, value) in report.summary(places) {
            writeln!(page, "<dt>{label}</dt><dd>{}</dd>", Escaped(&value))?;
        }
        page.push_str("</dl>\n");
        let in_use = registers_in_use(&report.details.code);
        write_plot(page, report, &in_use)?;
        page.push_str("<div class=\"panes\">\n");
        write_source(page, report, places, files)?;
        page.push_str(concat!(
            "<section><h2>PTX: lines with <span class=\"spill\">spills</span> are marked, ",
            "and grey ones made no code of their own</h2>\n"
        ));
        write_ptx(page, report, places)?;
        page.push_str("</section>\n<section><h2>Registers in use, stall cycles, SASS</h2>\n");
        write_sass(page, report, places, &in_use, module)?;
        page.push_str("</section></div>\n");
        tables::all(report, places).iter().try_for_each(|table| write_table(page, table, places))?;
        page.push_str("</details>\n");
    }
    page.push_str(concat!("<script>\n", include_str!("page.js"), "</script>\n</html>\n"));
    Ok(())
}

fn scale(in_use: &[u32]) -> u32 {
    in_use.iter().copied().max().unwrap_or(0).max(1)
}

fn write_plot(page: &mut String, report: &Report<'_>, in_use: &[u32]) -> fmt::Result {
    let (count, most) = (in_use.len().max(1), scale(in_use));
    writeln!(
        page,
        "<h2>Registers in use along the {count} instructions: at most {most}. Loops are shaded, spills marked.</h2>"
    )?;
    write!(
        page,
        "<svg role=\"img\" aria-label=\"Registers in use\" viewBox=\"0 0 {count} {most}\" preserveAspectRatio=\"none\">"
    )?;
    write!(page, "<path d=\"M0 {most}")?;
    in_use
        .chunk_by(|first, second| first == second)
        .try_for_each(|run| write!(page, "V{}h{}", most - run[0], run.len()))?;
    write!(page, "V{most}z\"/>")?;
    for cost in &report.loops {
        let start = u64::from(cost.code.start) / INSTRUCTION_BYTES as u64;
        write!(
            page,
            "<rect class=\"loop\" x=\"{start}\" width=\"{}\" height=\"{most}\"/>",
            cost.instructions
        )?;
    }
    let is_spill = spill_test(report);
    for (place, _) in report.details.code.insts.iter().enumerate().filter(|(_, inst)| is_spill(inst)) {
        write!(page, "<rect class=\"spill\" x=\"{place}\" y=\"85%\" width=\"1\" height=\"15%\"/>")?;
    }
    writeln!(page, "<path class=\"cursor\"/></svg>")
}

fn spill_test(report: &Report<'_>) -> impl Fn(&sass::Inst) -> bool + use<> {
    let spills: BTreeSet<_> =
        report.details.allocation.spills.iter().map(|spill| (spill.pos, spill.is_store)).collect();
    move |inst| matches!(inst.op, Op::LDL | Op::STL) && spills.contains(&(inst.pos, inst.op == Op::STL))
}

/// The lines that made code, and short gaps between them.
fn write_source(page: &mut String, report: &Report<'_>, places: &Places<'_>, files: &Files) -> fmt::Result {
    let origin = |pos| places.origin(pos).map(|origin| (origin.file, origin.line as usize));
    let used: BTreeSet<_> = report.details.code.insts.iter().filter_map(|inst| origin(inst.pos)).collect();
    let spilling: BTreeSet<_> =
        report.details.allocation.spills.iter().filter_map(|it| origin(it.pos)).collect();
    if !used.iter().any(|(file, _)| files.contains_key(file)) {
        return Ok(());
    }
    page.push_str("<section><h2>Source</h2>\n<div class=\"pane source\">\n");
    for (&file, text) in files {
        let within = |first, last| used.range((file, first)..=(file, last)).next().is_some();
        if !within(0, usize::MAX) {
            continue;
        }
        writeln!(page, "<div class=\"file\">{}</div>", Escaped(places.file_name(file).unwrap_or_default()))?;
        for (number, line) in (1usize..).zip(text.lines()) {
            let class = match (file, number) {
                _ if !within(number.saturating_sub(LONGEST_GAP / 2), number + LONGEST_GAP / 2) => continue,
                place if spilling.contains(&place) => " class=\"spill\"",
                place if used.contains(&place) => "",
                _ => " class=\"idle\"",
            };
            writeln!(
                page,
                "<div{class} data-source=\"{file}:{number}\"><b>{number}</b>{}</div>",
                Escaped(line)
            )?;
        }
    }
    writeln!(page, "</div></section>")
}

fn write_ptx(page: &mut String, report: &Report<'_>, places: &Places<'_>) -> fmt::Result {
    let (details, peak) = (report.details, &report.details.allocation.peak);
    let positions = details.code.insts.iter().map(|inst| inst.pos).chain(peak.definitions.iter().copied());
    let used: BTreeSet<usize> =
        positions.chain([peak.pos]).filter_map(|pos| places.line_index(pos)).collect();
    let spilling: BTreeSet<usize> =
        details.allocation.spills.iter().filter_map(|spill| places.line_index(spill.pos)).collect();
    page.push_str("<div class=\"pane ptx\">\n");
    let mut next = None;
    for &index in &used {
        let first = next.filter(|&next| index - next <= LONGEST_GAP).unwrap_or(index);
        if next.is_some_and(|next| next != first) {
            page.push_str("<div class=\"idle\"><b></b>&#8942;</div>\n");
        }
        for shown in first..=index {
            let class = match shown {
                _ if places.line_index(peak.pos) == Some(shown) => " class=\"peak\"",
                _ if spilling.contains(&shown) => " class=\"spill\"",
                _ if shown != index => " class=\"idle\"",
                _ => "",
            };
            let line = &places.lines[shown];
            writeln!(
                page,
                "<div{class}{}><b>{}</b>{}</div>",
                link(places, Pos((line.start + line.text.len().saturating_sub(1)) as u32)),
                line.number,
                Escaped(line.text)
            )?;
        }
        next = Some(index + 1);
    }
    writeln!(page, "</div>")
}

fn write_sass(
    page: &mut String,
    report: &Report<'_>,
    places: &Places<'_>,
    in_use: &[u32],
    module: &Module,
) -> fmt::Result {
    let (details, most, is_spill) = (report.details, scale(in_use), spill_test(report));
    page.push_str("<div class=\"pane sass\">\n");
    for ((inst, &count), offset) in
        details.code.insts.iter().zip(in_use).zip((0..).step_by(INSTRUCTION_BYTES as usize))
    {
        let class = if is_spill(inst) { " class=\"spill\"" } else { "" };
        let (share, stall, text) =
            (100 * count / most, inst.control.stall, unlinked::text(inst, offset, details, module));
        write!(page, "<div{class}{}><b>{offset:04x}</b>", link(places, inst.pos))?;
        writeln!(page, "<i style=\"--share:{share}%\">{count}</i><u>{stall}</u>{}</div>", Escaped(&text))?;
    }
    writeln!(page, "</div>")
}

fn write_table(page: &mut String, table: &Table, places: &Places<'_>) -> fmt::Result {
    let open = if table.rows.len() <= MOST_OPEN_ROWS { " open" } else { "" };
    write!(page, "<details{open}><summary>{} ({})</summary><table>\n<tr>", table.title, table.rows.len())?;
    table.heads.iter().try_for_each(|head| write!(page, "<th>{head}</th>"))?;
    for (pos, cells) in &table.rows {
        write!(page, "</tr>\n<tr{}>", pos.map(|pos| link(places, pos)).unwrap_or_default())?;
        cells.iter().try_for_each(|cell| write!(page, "<td>{}</td>", Escaped(&cell.to_string())))?;
    }
    writeln!(page, "</tr>\n</table></details>")
}
