//! `warpas-tools check`: the hazard checker, on any cubin.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use sass_encoders::{INSTRUCTION_BYTES, decode, print_with_control};

use crate::modules::Choice;

#[derive(clap::Args)]
pub struct Args {
    /// Cubins, or fat binaries, host objects, libraries or programs that hold some
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    choice: Choice,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut out, mut total, mut instructions) = (warpas_cli::stdout(), 0, 0);
    for path in &args.files {
        args.choice.for_each(path, |module| {
            let cubin = &module.cubin;
            for function in &cubin.functions {
                let place = format!("{}: {}", module.place(path), function.name);
                let decoded =
                    function.words().zip((0..).step_by(INSTRUCTION_BYTES as usize)).map(|(word, address)| {
                        decode(cubin.target, word, address)
                            .with_context(|| format!("{place}: cannot check past {address:#x}"))
                    });
                let insts = decoded.collect::<Result<Vec<_>>>()?;
                let print = |index: usize| {
                    print_with_control(cubin.target, &insts[index], index as u32 * INSTRUCTION_BYTES)
                };
                for hazard in hazards::check(&hazards::Section::new(cubin.target, &insts, function)) {
                    writeln!(out, "{place}: {}", hazard.describe(print))?;
                    total += 1;
                }
                instructions += insts.len();
            }
            Ok(())
        })?;
    }
    writeln!(out, "{total} hazard{} in {instructions} instructions", if total == 1 { "" } else { "s" })?;
    Ok(if total == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
