//! `warpas-tools run`: executes a launch file on the CPU.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use cubin::Cubin;
use emulator::accesses::{Waste, wasteful_accesses};
use emulator::{Launch, Outcome, Settings, Trace};
use serde_json::json;

use crate::files::{options_of, read_cubin, read_ptx};

#[derive(clap::Args)]
pub struct Args {
    /// The launch: kernel, shape, arguments and expected results
    launch: PathBuf,
    /// The code to run [default: warpas's of the launch file's PTX]
    #[arg(long)]
    cubin: Option<PathBuf>,
    /// The target to assemble for [default: the launch file's, or else sm_90]
    #[arg(long, value_name = "sm_NN", conflicts_with = "cubin")]
    arch: Option<warpas::Target>,
    /// Chooses the garbage in registers and memory, and how warps interleave
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Switch between the diverged paths of a warp at any instruction, not only where one waits or yields
    #[arg(long)]
    preempt: bool,
    /// Act out stalls, scoreboards and reuse flags: a register that is read too early has its old value
    #[arg(long)]
    strict: bool,
    /// Give up after this many warp instructions
    #[arg(long, value_name = "COUNT", default_value_t = Settings::default().instruction_limit)]
    limit: u64,
    /// Print every instruction of one thread with its results; both numbers are linear
    #[arg(long, value_name = "[BLOCK:]THREAD", value_parser = parse_thread)]
    trace: Option<Trace>,
    /// Print how often each instruction ran
    #[arg(long)]
    profile: bool,
    /// Report uncoalesced global accesses and shared-memory bank conflicts, by line of the source
    #[arg(long)]
    accesses: bool,
    /// Write that report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    accesses_json: Option<PathBuf>,
    /// Print the contents of this buffer afterwards
    #[arg(long, value_name = "BUFFER")]
    print: Vec<usize>,
}

fn parse_thread(text: &str) -> Result<Trace, std::num::ParseIntError> {
    let (block, thread) = text.split_once(':').unwrap_or(("0", text));
    Ok(Trace { block: block.parse()?, thread: thread.parse()? })
}

pub fn run(args: Args) -> Result<ExitCode> {
    let launch = Launch::read(&args.launch)?;
    let cubin = args.cubin.as_deref().map_or_else(|| assemble(&launch, args.arch), read_cubin)?;
    let settings = Settings {
        seed: args.seed,
        preempts: args.preempt,
        strict: args.strict,
        instruction_limit: args.limit,
        trace: args.trace,
        measure_accesses: args.accesses || args.accesses_json.is_some(),
        ..Settings::default()
    };
    let mut out = warpas_cli::stdout();
    let outcome = match emulator::run(&cubin, &launch, &settings) {
        Ok(outcome) => outcome,
        Err(fault) if !fault.is_in_kernel() => return Err(fault.into()),
        Err(fault) => {
            writeln!(out, "{}fault: {fault}", fault.printed)?;
            return Ok(ExitCode::FAILURE);
        }
    };
    write!(out, "{}", outcome.printed)?;
    for executed in outcome.profile.iter().filter(|_| args.profile) {
        let text = sass_encoders::print(cubin.target, &executed.inst, executed.offset);
        writeln!(out, "{:>10} /*{:04x}*/ {text}", executed.count, executed.offset)?;
    }
    let wastes = wasteful_accesses(&cubin, &launch.entry, &outcome);
    if args.accesses {
        print_wastes(&mut out, &wastes)?;
    }
    if let Some(path) = &args.accesses_json {
        std::fs::write(path, as_json(&wastes)).with_context(|| format!("cannot write {}", path.display()))?;
    }
    for &index in &args.print {
        print_buffer(&mut out, &launch, &outcome, index)?;
    }
    if let Err(difference) = if launch.is_benchmark { Ok(()) } else { launch.check(&outcome) } {
        writeln!(out, "wrong result: {difference}")?;
        return Ok(ExitCode::FAILURE);
    }
    let verdict = if launch.is_benchmark { "ran, with no results to compare" } else { "the results match" };
    writeln!(out, "{}: {verdict} ({} warp instructions)", launch.entry, outcome.instructions())?;
    Ok(ExitCode::SUCCESS)
}

fn assemble(launch: &Launch, target: Option<warpas::Target>) -> Result<Cubin> {
    let target = target.map_or_else(|| launch.target.map_or("sm_90", sass::Target::name).parse(), Ok)?;
    let (name, ptx) = read_ptx(launch).context("no --cubin is named")?;
    let mut options = options_of(launch, target);
    options.line_info = true;
    Ok(Cubin::read(&warpas::assemble_sources(&[warpas::Source::new(&name, &ptx)], &options)?.cubin)?)
}

fn print_wastes(out: &mut impl Write, wastes: &[Waste]) -> Result<()> {
    for Waste { source, line, offset, text, instructions, is_shared, cost } in wastes {
        let place = line.map_or_else(|| format!("/*{offset:04x}*/"), |line| format!("line {line}:"));
        let source = source.as_ref().map(|source| format!("{source}, ")).unwrap_or_default();
        let more = if *instructions > 1 { format!(" and {} more", instructions - 1) } else { String::new() };
        writeln!(out, "{}", format!("{source}{place} {text}{more}").replace(char::is_control, "?"))?;
        let (problem, unit) =
            if *is_shared { ("bank conflicts", "passes") } else { ("uncoalesced", "sectors") };
        writeln!(out, "  {problem}: {} {unit} where {} would do", cost.actual, cost.ideal)?;
    }
    match wastes.first().map(|waste| waste.line) {
        None => writeln!(out, "no uncoalesced access and no bank conflict")?,
        Some(None) => writeln!(out, "assemble with -lineinfo to see the PTX lines")?,
        Some(Some(_)) => {}
    }
    Ok(())
}

fn as_json(wastes: &[Waste]) -> String {
    let describe = |Waste { source, line, offset, text, instructions, is_shared, cost }: &Waste| {
        json!({
            "source": source, "ptx_line": line, "offset": offset, "text": text, "instructions": instructions,
            "space": if *is_shared { "shared" } else { "global" }, "transactions": cost.actual, "ideal": cost.ideal,
        })
    };
    format!("{:#}\n", json!({"version": 1, "accesses": Vec::from_iter(wastes.iter().map(describe))}))
}

fn print_buffer(out: &mut impl Write, launch: &Launch, outcome: &Outcome, index: usize) -> Result<()> {
    const PER_LINE: usize = 8;
    let bytes = outcome.buffers.get(index).with_context(|| format!("there is no buffer {index}"))?;
    let element = launch.buffers[index].element;
    let count = bytes.len() / element.size();
    for first in (0..count).step_by(PER_LINE) {
        let values: Vec<_> =
            (first..count.min(first + PER_LINE)).map(|at| element.show(element.read(bytes, at))).collect();
        writeln!(out, "buffer {index}[{first}]: {}", values.join(" "))?;
    }
    Ok(())
}
