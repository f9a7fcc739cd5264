//! `warpas-tools disasm`: machine code as text.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use cubin::{Cubin, Function};
use sass::Target;
use sass_encoders::INSTRUCTION_BYTES;

use crate::modules::{Choice, Module};

#[derive(clap::Args)]
pub struct Args {
    /// A cubin, or a fat binary, host object, library or program that holds some
    file: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// Print the whole module as text that `asm` takes; with --function, the module that has it
    #[arg(long, conflicts_with_all = ["verify", "hex"])]
    editable: bool,
    /// Leave out the control fields, so that `asm` computes them
    #[arg(long, requires = "editable")]
    no_control: bool,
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
    let is_wanted = |function: &&Function| args.function.as_ref().is_none_or(|name| *name == function.name);
    let mut out = BufWriter::new(warpas_cli::stdout());
    let (mut is_found, mut is_sound, mut to_edit) = (false, true, None::<Module>);
    args.choice.for_each(&args.file, |module| {
        let functions: Vec<&Function> = module.cubin.functions.iter().filter(is_wanted).collect();
        // Every program has a module of the runtime's with nothing in it.
        if functions.is_empty() && (args.function.is_some() || args.editable && module.number.is_some()) {
            return Ok(());
        }
        is_found = true;
        if args.editable {
            let second = module.label();
            return to_edit.replace(module).map_or(Ok(()), |first| {
                let (file, first) = (args.file.display(), first.label());
                bail!("{file} has several cubins ({first}; {second}): choose one with --arch, --module or --function")
            });
        } else if !args.quiet {
            writeln!(out, "// {}", module.label())?;
            functions.iter().try_for_each(|function| list(&mut out, &module.cubin, function, args.hex))?;
            out.flush()?;
        }
        for fault in functions.iter().filter(|_| args.verify).flat_map(|it| faults(module.cubin.target, it)) {
            writeln!(warpas_cli::stderr(), "{}: {fault}", module.place(&args.file))?;
            is_sound = false;
        }
        Ok(())
    })?;
    if !is_found {
        let named = args.function.map_or(String::new(), |name| format!(" named {name}"));
        bail!("{} has no function{named}", args.file.display());
    }
    if let Some(module) = to_edit {
        let place = module.place(&args.file);
        let printed = editable::print(module.cubin, &module.omitted).with_context(|| place.clone())?;
        printed.notes.iter().try_for_each(|note| writeln!(warpas_cli::stderr(), "{place}: note: {note}"))?;
        let text = if args.no_control { editable::without_controls(&printed.text) } else { printed.text };
        out.write_all(text.as_bytes())?;
        out.flush()?;
    }
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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
