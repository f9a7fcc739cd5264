//! `warpas-tools diff`: the golden-file comparison of two cubins.

mod code;
mod interface;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use cubin::Cubin;
use emulator::Launch;
use serde::Serialize;

use self::code::{Comparison, Summary};
use self::interface::Difference;
use crate::files::read_cubin;

/// Exits with 1 if the interfaces differ: kernels, parameters, shared memory, launch attributes, and
/// variables with their initial data. Different code, registers or stack are shown, but are no difference.
#[derive(clap::Args)]
pub struct Args {
    ours: PathBuf,
    theirs: PathBuf,
    /// Run this launch file on both in the emulator, and also exit with 1 if the results differ
    #[arg(long, value_name = "FILE")]
    launch: Option<PathBuf>,
    /// Show the instructions side by side
    #[arg(long)]
    listing: bool,
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    /// Whether the exit code is 0.
    equal: bool,
    interface: Vec<Difference>,
    functions: Vec<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<Runs>,
}

#[derive(Serialize)]
struct Runs {
    /// The first thing that was not the same, a fault included.
    difference: Option<String>,
    /// Executed by all warps together: ours, then theirs.
    instructions: Option<[u64; 2]>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (ours, theirs) = (read_cubin(&args.ours)?, read_cubin(&args.theirs)?);
    let interface = interface::compare(&ours, &theirs);
    let functions = code::compare(&ours, &theirs, args.listing);
    let launch = args.launch.as_deref().map(Launch::read).transpose()?;
    let launch = launch.map(|launch| run_both(&launch, [&ours, &theirs]));
    let equal = interface.is_empty() && launch.as_ref().is_none_or(|runs| runs.difference.is_none());
    let report = Report { equal, interface, functions, launch };
    let mut out = io::BufWriter::new(warpas_cli::stdout());
    match args.json {
        true => writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?,
        false => print(&mut out, &report)?,
    }
    out.flush()?;
    Ok(if report.equal { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_both(launch: &Launch, cubins: [&Cubin; 2]) -> Runs {
    let failed = |side, fault| Runs {
        difference: Some(format!("{side} did not finish: {fault}")),
        instructions: None,
    };
    let (ours, theirs) =
        match cubins.map(|cubin| emulator::run(cubin, launch, &emulator::Settings::default())) {
            [Ok(ours), Ok(theirs)] => (ours, theirs),
            [Err(fault), _] => return failed("ours", fault),
            [_, Err(fault)] => return failed("theirs", fault),
        };
    // Threads print in any order.
    let [our_lines, their_lines] = [&ours, &theirs].map(|outcome| {
        let mut lines: Vec<_> = outcome.printed.lines().collect();
        lines.sort_unstable();
        lines
    });
    let printed = (our_lines != their_lines).then(|| "they print different lines".to_owned());
    Runs {
        difference: launch.compare(&ours.buffers, &theirs.buffers).err().or(printed),
        instructions: Some([ours.instructions(), theirs.instructions()]),
    }
}

fn print(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for function in &report.functions {
        print_function(out, function)?;
    }
    match &report.launch {
        Some(Runs { difference: Some(difference), .. }) => writeln!(out, "The results differ: {difference}")?,
        Some(Runs { instructions: Some([ours, theirs]), .. }) => {
            writeln!(
                out,
                "The results are equal, after {ours} warp instructions of ours and {theirs} of theirs."
            )?;
        }
        _ => {}
    }
    if report.interface.is_empty() {
        return writeln!(out, "The interfaces are equal.");
    }
    writeln!(out, "The interfaces differ (ours, then theirs):")?;
    for each in &report.interface {
        let [ours, theirs] = [&each.ours, &each.theirs].map(|side| side.as_deref().unwrap_or("absent"));
        writeln!(out, "  {}, {}: {ours} | {theirs}", each.subject, each.property)?;
    }
    Ok(())
}

fn print_function(out: &mut impl Write, Comparison { name, ours, theirs }: &Comparison) -> io::Result<()> {
    let figures = |side: &Summary| {
        [
            ("registers", side.registers as usize),
            ("barriers", side.barriers as usize),
            ("stack bytes", side.stack_bytes as usize),
            ("spill/local stores", side.local_store_bytes as usize),
            ("spill/local loads", side.local_load_bytes as usize),
            ("instructions", side.instructions),
        ]
    };
    writeln!(out, "{name}\n  {:20}{:>8}{:>8}", "", "ours", "theirs")?;
    for ((label, our), (_, their)) in figures(ours).into_iter().zip(figures(theirs)) {
        writeln!(out, "  {label:20}{our:8}{their:8}")?;
    }
    let opcodes: BTreeSet<_> = ours.mix.keys().chain(theirs.mix.keys()).collect();
    let counts = |opcode| [ours, theirs].map(|side| side.mix.get(opcode).copied().unwrap_or(0));
    let mut mix: Vec<_> = opcodes.into_iter().map(|opcode| (opcode, counts(opcode))).collect();
    mix.sort_by_key(|(_, [our, their])| std::cmp::Reverse(our + their));
    for (opcode, [our, their]) in mix {
        writeln!(out, "    {opcode:18}{our:8}{their:8}")?;
    }
    if let (Some(ours), Some(theirs)) = (&ours.listing, &theirs.listing) {
        let width = ours.iter().map(String::len).max().unwrap_or(0);
        writeln!(out)?;
        for row in 0..ours.len().max(theirs.len()) {
            let [our, their] = [ours, theirs].map(|side| side.get(row).map_or("", String::as_str));
            writeln!(out, "{}", format!("  {our:width$}    {their}").trim_end())?;
        }
    }
    writeln!(out)
}
