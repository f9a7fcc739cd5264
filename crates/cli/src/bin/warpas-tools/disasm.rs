//! `warpas-tools disasm`: machine code as text.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use cubin::{Cubin, Function};
use sass::Target;
use sass_encoders::INSTRUCTION_BYTES;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "FILE.cubin")]
    cubin: PathBuf,
    /// Encode each word again, and exit with 1 if one is unknown or any bit differs
    #[arg(long)]
    verify: bool,
    /// Print only this function
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Print each word after its instruction
    #[arg(long)]
    hex: bool,
    /// Print no listing, only what --verify finds
    #[arg(long, short, requires = "verify")]
    quiet: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let cubin = crate::files::read_cubin(&args.cubin)?;
    let is_wanted = |function: &&Function| args.function.as_ref().is_none_or(|name| *name == function.name);
    let functions: Vec<&Function> = cubin.functions.iter().filter(is_wanted).collect();
    if let Some(name) = args.function.as_ref().filter(|_| functions.is_empty()) {
        bail!("{} has no function named {name}", args.cubin.display());
    }
    if !args.quiet {
        let mut out = BufWriter::new(warpas_cli::stdout());
        writeln!(out, "// {}", cubin.target)?;
        functions.iter().try_for_each(|function| list(&mut out, &cubin, function, args.hex))?;
        out.flush()?;
    }
    if !args.verify {
        return Ok(ExitCode::SUCCESS);
    }
    let faults: Vec<String> = functions.iter().flat_map(|function| faults(cubin.target, function)).collect();
    faults
        .iter()
        .try_for_each(|fault| writeln!(warpas_cli::stderr(), "{}: {fault}", args.cubin.display()))?;
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn placed_words(function: &Function) -> impl Iterator<Item = (u32, u128)> + '_ {
    (0..).step_by(INSTRUCTION_BYTES as usize).zip(function.words())
}

fn list(out: &mut impl Write, cubin: &Cubin, function: &Function, hex: bool) -> std::io::Result<()> {
    writeln!(out, "\n{}:  // {} registers", function.name, function.registers)?;
    let mut subroutines: Vec<_> = function.subroutines.iter().collect();
    subroutines.sort_by_key(|subroutine| subroutine.offset);
    let mut subroutines = subroutines.into_iter().peekable();
    let mut relocations = function.code.relocations.iter().peekable();
    for (address, word) in placed_words(function) {
        while let Some(subroutine) = subroutines.next_if(|subroutine| subroutine.offset <= address) {
            writeln!(out, "{}:", subroutine.name)?;
        }
        let text = match sass_encoders::decode(cubin.target, word, address) {
            Ok(inst) => sass_encoders::print_with_control(cubin.target, &inst, address),
            Err(_) => format!("unknown word {word:#034x}"),
        };
        match hex {
            true => write!(out, "  /*{address:04x}*/ {text:<90} // {word:#034x}")?,
            false => write!(out, "  /*{address:04x}*/ {text}")?,
        }
        let end = u64::from(address) + u64::from(INSTRUCTION_BYTES);
        while let Some(relocation) = relocations.next_if(|relocation| relocation.offset < end) {
            write!(out, "  // relocated: {}{:+}", cubin.name_of(relocation.symbol), relocation.addend)?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn faults(target: Target, function: &Function) -> Vec<String> {
    let mut faults = Vec::new();
    for (address, word) in placed_words(function) {
        let inst = sass_encoders::decode(target, word, address);
        match inst.and_then(|inst| sass_encoders::encode(target, &inst, address)) {
            Ok(again) if again == word => {}
            Ok(again) => {
                faults.push(format!("{}+{address:#x}: {word:#034x} became {again:#034x}", function.name))
            }
            Err(error) => faults.push(format!("{}+{address:#x}: {error}", function.name)),
        }
    }
    if !function.code.bytes.len().is_multiple_of(INSTRUCTION_BYTES as usize) {
        faults.push(format!("{}: the code ends in the middle of a word", function.name));
    }
    faults
}
