//! `warpas-tools run`: executes a launch file on the CPU.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use emulator::accesses::{Origin, Waste, wasteful_accesses};
use emulator::{Launch, Outcome, Settings, Trace};

use crate::files::read_cubin;

#[derive(clap::Args)]
pub struct Args {
    /// The launch: kernel, shape, arguments and expected results
    launch: PathBuf,
    /// The code to run
    #[arg(long)]
    cubin: PathBuf,
    /// Chooses the garbage in registers and memory, and how warps interleave
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Switch between the diverged paths of a warp at any instruction, not only where one waits or yields
    #[arg(long)]
    preempt: bool,
    /// Give up after this many warp instructions
    #[arg(long, value_name = "COUNT", default_value_t = Settings::default().instruction_limit)]
    limit: u64,
    /// Print every instruction of one thread with its results; both numbers are linear
    #[arg(long, value_name = "[BLOCK:]THREAD", value_parser = parse_thread)]
    trace: Option<Trace>,
    /// Print how often each instruction ran
    #[arg(long)]
    profile: bool,
    /// Report uncoalesced global accesses and shared-memory bank conflicts, by PTX line with -lineinfo
    #[arg(long)]
    accesses: bool,
    /// Print the contents of this buffer afterwards
    #[arg(long, value_name = "BUFFER")]
    print: Vec<usize>,
}

fn parse_thread(text: &str) -> Result<Trace, std::num::ParseIntError> {
    let (block, thread) = text.split_once(':').unwrap_or(("0", text));
    Ok(Trace { block: block.parse()?, thread: thread.parse()? })
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (launch, cubin) = (Launch::read(&args.launch)?, read_cubin(&args.cubin)?);
    let settings = Settings {
        seed: args.seed,
        preempts: args.preempt,
        instruction_limit: args.limit,
        trace: args.trace,
        measure_accesses: args.accesses,
        model_cycles: false,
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
    if args.accesses {
        print_wastes(&mut out, &wasteful_accesses(&cubin, &launch.entry, &outcome))?;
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

fn print_wastes(out: &mut impl Write, wastes: &[Waste]) -> Result<()> {
    for Waste { origin, is_shared, cost } in wastes {
        match origin {
            Origin::Line(line, text) => writeln!(out, "line {line}: {text}")?,
            Origin::Instruction(offset, text) => writeln!(out, "/*{offset:04x}*/ {text}")?,
        }
        let (problem, unit) =
            if *is_shared { ("bank conflicts", "passes") } else { ("uncoalesced", "sectors") };
        writeln!(out, "  {problem}: {} {unit} where {} would do", cost.actual, cost.ideal)?;
    }
    match wastes.first().map(|waste| &waste.origin) {
        None => writeln!(out, "no uncoalesced access and no bank conflict")?,
        Some(Origin::Instruction(..)) => writeln!(out, "assemble with -lineinfo to see the PTX lines")?,
        Some(Origin::Line(..)) => {}
    }
    Ok(())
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
