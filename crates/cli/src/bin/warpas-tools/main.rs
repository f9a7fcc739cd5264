//! `warpas-tools`: one subcommand per module, each with an `Args` and a `run`.

mod check;
mod diff;
mod disasm;
mod files;
mod overlay;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tools for cubins, from warpas or from ptxas.
///
/// The exit code is 0 if all is well, 1 if the tool found a fault or a difference, and 255 if it could not
/// do its job.
#[derive(Parser)]
#[command(name = "warpas-tools", version)]
struct CommandLine {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(Subcommand)]
enum Tool {
    /// Find missing stalls and waits, misaligned tuples and registers above the declared count
    Check(check::Args),
    /// Compare the interfaces and the code of two cubins
    Diff(diff::Args),
    /// Run a kernel on the CPU and compare its results with those of a launch file
    Run(run::Args),
    /// Make a CUDA toolkit of links, with warpas as its ptxas
    Overlay(overlay::Args),
    /// Print the machine code of a cubin, with its control fields
    Disasm(disasm::Args),
}

const COULD_NOT_RUN: u8 = 255;

fn main() -> ExitCode {
    let command_line = match CommandLine::try_parse() {
        Ok(command_line) => command_line,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { COULD_NOT_RUN.into() } else { ExitCode::SUCCESS };
        }
    };
    let outcome: anyhow::Result<ExitCode> = match command_line.tool {
        Tool::Check(args) => check::run(args),
        Tool::Diff(args) => diff::run(args),
        Tool::Run(args) => run::run(args),
        Tool::Overlay(args) => overlay::run(args),
        Tool::Disasm(args) => disasm::run(args),
    };
    outcome.unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, is no failure.
        let io_error = error.downcast_ref::<std::io::Error>();
        if io_error.is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("warpas-tools: {error:#}");
        COULD_NOT_RUN.into()
    })
}
