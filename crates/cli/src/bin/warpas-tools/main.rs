//! `warpas-tools`: one subcommand per module, each with an `Args` and a `run`.

mod asm;
mod check;
mod compare;
mod diff;
mod disasm;
#[cfg(target_os = "linux")]
mod exec;
mod files;
mod manual;
mod modules;
#[cfg(unix)]
mod overlay;
mod programs;
#[cfg(target_os = "linux")]
mod record;
mod run;
mod self_test;
#[cfg(target_os = "linux")]
mod sizes;
mod tune;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Make a cubin from what `disasm --editable` prints
    Asm(asm::Args),
    /// Find missing stalls and waits, misaligned tuples and registers above the declared count
    Check(check::Args),
    /// Run launch files on the GPU with warpas's code and with ptxas's, and compare results and time
    Compare(compare::Args),
    #[command(name = compare::worker::SUBCOMMAND, hide = true)]
    CompareWorker,
    /// Compare the interfaces and the code of two cubins
    Diff(diff::Args),
    /// Run a build or a program with warpas in place of ptxas, of NVRTC's assembler and of the driver's
    #[cfg(target_os = "linux")]
    Exec(exec::Args),
    /// Run a CUDA program, and write launch files for its kernels
    #[cfg(target_os = "linux")]
    Record(record::Args),
    /// Run a kernel on the CPU and compare its results with those of a launch file
    Run(run::Args),
    /// Test warpas's code on this machine's GPU, with nothing but the driver, and write a report
    SelfTest(self_test::Args),
    /// Make a CUDA toolkit of links, with warpas as its ptxas
    #[cfg(unix)]
    Overlay(overlay::Args),
    /// Print the machine code of a cubin, with its control fields
    Disasm(disasm::Args),
    /// Search on the GPU for the fastest code of each recorded kernel, and write a profile
    Tune(tune::Args),
    /// Write shell completions and manual pages for both programs
    Manual(manual::Args),
}

const COULD_NOT_RUN: u8 = 255;

fn main() -> ExitCode {
    let outcome = match CommandLine::try_parse() {
        Ok(command_line) => match command_line.tool {
            Tool::Asm(args) => asm::run(args),
            Tool::Check(args) => check::run(args),
            Tool::Compare(args) => compare::run(args),
            Tool::CompareWorker => compare::worker::run(),
            Tool::Diff(args) => diff::run(args),
            #[cfg(target_os = "linux")]
            Tool::Exec(args) => exec::run(args),
            #[cfg(target_os = "linux")]
            Tool::Record(args) => record::run(args),
            Tool::SelfTest(args) => self_test::run(&args),
            Tool::Run(args) => run::run(args),
            #[cfg(unix)]
            Tool::Overlay(args) => overlay::run(args),
            Tool::Disasm(args) => disasm::run(args),
            Tool::Tune(args) => tune::run(args),
            Tool::Manual(args) => manual::run(&args, CommandLine::command()),
        },
        Err(mistake) if mistake.use_stderr() => {
            let _ = mistake.print();
            return COULD_NOT_RUN.into();
        }
        Err(help) => write!(warpas_cli::stdout(), "{help}").map(|()| ExitCode::SUCCESS).map_err(Into::into),
    };
    let outcome = outcome.and_then(|code| Ok(warpas_cli::stdout().flush().map(|()| code)?));
    outcome.unwrap_or_else(|error| {
        let _ = warpas_cli::stderr().put(&format!("warpas-tools: {error:#}\n"));
        COULD_NOT_RUN.into()
    })
}
