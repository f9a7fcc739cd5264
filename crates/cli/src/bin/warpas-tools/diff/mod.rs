//! `warpas-tools diff`: the golden-file comparison of two cubins.

mod code;
mod interface;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use cubin::{Binding, Cubin};
use emulator::Launch;
use serde::Serialize;

use self::code::{Comparison, Summary};
use self::interface::Difference;
use crate::modules::{Choice, Module};

/// Exits with 1 if the interfaces differ: kernels, parameters, shared memory, launch attributes, and
/// variables with their initial data. Different code, registers or stack are shown, but are no difference.
#[derive(clap::Args)]
pub struct Args {
    /// A cubin, or a fat binary, host object, library or program that holds some
    ours: PathBuf,
    theirs: PathBuf,
    #[command(flatten)]
    choice: Choice,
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
struct Reports {
    equal: bool,
    modules: Vec<Report>,
    /// The cubins that the other file has no match for.
    unmatched: Vec<String>,
}

#[derive(Serialize)]
struct Report {
    /// Where the two cubins are, if either is part of a larger file.
    #[serde(skip_serializing_if = "Option::is_none")]
    places: Option<[String; 2]>,
    /// Whether these two leave the exit code at 0.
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
    let (ours, theirs) = (args.choice.all(&args.ours)?, args.choice.all(&args.theirs)?);
    let launch = args.launch.as_deref().map(Launch::read).transpose()?;
    let are_bare = [&ours, &theirs].map(|modules| modules[0].number.is_none());
    let (pairs, alone) = pair(&ours, &theirs);
    // A bare cubin is compared with its match, and the rest of the other file does not count.
    let sides = alone.iter().zip([&args.ours, &args.theirs]).zip([are_bare[1], are_bare[0]]);
    let unmatched = sides.filter(|(_, ignored)| !ignored);
    let unmatched: Vec<_> =
        unmatched.flat_map(|((side, path), _)| side.iter().map(|it| it.place(path))).collect();
    let compare = |&[ours, theirs]: &[&Module; 2]| {
        let places = (are_bare != [true; 2]).then(|| [ours.place(&args.ours), theirs.place(&args.theirs)]);
        let (ours, theirs) = (&ours.cubin, &theirs.cubin);
        let launch =
            launch.as_ref().filter(|launch| pairs.len() == 1 || ours.kernel(&launch.entry).is_some());
        let (interface, launch) =
            (interface::compare(ours, theirs), launch.map(|it| run_both(it, [ours, theirs])));
        let equal = interface.is_empty() && launch.as_ref().is_none_or(|runs| runs.difference.is_none());
        Report { places, equal, interface, functions: code::compare(ours, theirs, args.listing), launch }
    };
    let modules: Vec<Report> = pairs.iter().map(compare).collect();
    if let Some(launch) = &launch {
        ensure!(
            modules.iter().any(|it| it.launch.is_some()),
            "no pair of cubins has the kernel {}",
            launch.entry
        );
    }
    let reports =
        Reports { equal: unmatched.is_empty() && modules.iter().all(|it| it.equal), modules, unmatched };
    let mut out = io::BufWriter::new(warpas_cli::stdout());
    if args.json && are_bare == [true; 2] {
        writeln!(out, "{}", serde_json::to_string_pretty(&reports.modules[0])?)?;
    } else if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&reports)?)?;
    } else {
        reports.modules.iter().try_for_each(|report| print(&mut out, report))?;
        reports
            .unmatched
            .iter()
            .try_for_each(|place| writeln!(out, "The other file has no match for {place}."))?;
    }
    out.flush()?;
    Ok(if reports.equal { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The pairs, and what is left of each side. Two cubins match if they have one target and share a name, or have none.
fn pair<'a>(ours: &'a [Module], theirs: &'a [Module]) -> (Vec<[&'a Module; 2]>, [Vec<&'a Module>; 2]) {
    if let ([ours], [theirs]) = (ours, theirs) {
        return (vec![[ours, theirs]], Default::default());
    }
    let names = |module: &'a Module| -> BTreeSet<&str> {
        let functions =
            module.cubin.functions.iter().filter(|it| it.is_kernel || it.binding == Binding::Global);
        functions.map(|function| function.name.as_str()).collect()
    };
    let mut left: Vec<_> = theirs.iter().map(|module| (module, names(module))).collect();
    let (mut pairs, mut alone) = (Vec::new(), Vec::new());
    for module in ours {
        let own = names(module);
        let find = |fits: &dyn Fn(&BTreeSet<&str>) -> bool| {
            left.iter().position(|(other, names)| other.cubin.target == module.cubin.target && fits(names))
        };
        match find(&|names| *names == own).or_else(|| find(&|names| !names.is_disjoint(&own))) {
            Some(place) => pairs.push([module, left.remove(place).0]),
            None => alone.push(module),
        }
    }
    (pairs, [alone, left.into_iter().map(|(module, _)| module).collect()])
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
    if let Some([ours, theirs]) = &report.places {
        writeln!(out, "== {ours} and {theirs}")?;
    }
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
