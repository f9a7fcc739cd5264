//! Development tasks of warpas.

mod assembler;
mod conformance;
mod exhaustive;
mod gpu;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Runs every instruction form on edge and random values, beside ptxas
    Conformance(conformance::Arguments),
    /// Runs division and roots on all or billions of inputs on the GPU, beside ptxas
    Exhaustive(exhaustive::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Conformance(arguments) => conformance::run(&arguments),
        Task::Exhaustive(arguments) => exhaustive::run(&arguments),
    }
}
