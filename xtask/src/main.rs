//! Development tasks of warpas.

mod assembler;
mod cases;
mod conformance;
mod emulate;
mod exhaustive;
mod fuzz;
mod gpu;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Assembles a folder of launch files and runs them in the emulator
    Emulate(emulate::Arguments),
    /// Runs random programs beside ptxas, and shrinks those that fail
    Fuzz(fuzz::Arguments),
    /// Runs every instruction form on edge and random values, beside ptxas
    Conformance(conformance::Arguments),
    /// Runs division and roots on all or billions of inputs on the GPU, beside ptxas
    Exhaustive(exhaustive::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Fuzz(arguments) => fuzz::run(&arguments),
        Task::Emulate(arguments) => emulate::run(&arguments),
        Task::Conformance(arguments) => conformance::run(&arguments),
        Task::Exhaustive(arguments) => exhaustive::run(&arguments),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
