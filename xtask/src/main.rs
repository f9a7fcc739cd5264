//! Development tasks of warpas.

mod assembler;
mod audit;
mod cases;
mod chart;
mod compile_time;
mod conformance;
mod cycles;
mod emulate;
mod evidence;
mod exhaustive;
mod fuzz;
mod golden;
mod grammar;
mod index;
mod integration;
mod mutate_code;
mod mutate_inputs;
mod objects;
mod occupancy;
mod package;
mod resources;
mod retarget;
mod sweep;

use std::process::ExitCode;

use clap::Parser;
use harness::{gpu, statistics};

#[derive(Parser)]
enum Task {
    /// Compares our instruction forms and smallest distances with those in ptxas's output
    Audit(audit::Arguments),
    /// Spoils stalls, waits and reuse flags, runs the code on the GPU, and expects the checker and strict mode to notice
    MutateCode(mutate_code::Arguments),
    /// Feeds damaged PTX, cubins and launch files to both programs, and expects no crash and no hang
    MutateInputs(mutate_inputs::Arguments),
    /// Assembles a folder of launch files and runs them in the emulator
    Emulate(emulate::Arguments),
    /// Runs the first blocks of recorded launches on the GPU, and in the emulator as code for older targets
    Retarget(retarget::Arguments),
    /// Decodes, checks, runs and compares both assemblers' cubins of a folder of launch files
    Evidence(evidence::Arguments),
    /// Runs a folder of launch files on the GPU under each register limit
    Sweep(sweep::Arguments),
    /// Holds the occupancy of --explain against the driver's
    Occupancy(occupancy::Arguments),
    /// Times generated loops on the GPU, and compares their cycles with the model's
    Cycles(cycles::Arguments),
    /// Measures CPU time and peak memory beside ptxas, over a folder of PTX
    CompileTime(compile_time::Arguments),
    /// Makes a table and a chart of what `compile-time` printed
    Chart(chart::Arguments),
    /// Compares spills and occupancy with ptxas's, over a folder of PTX
    Resources(resources::Arguments),
    /// Measures what ten times the input costs
    Scaling(compile_time::scaling::Arguments),
    /// Remakes the golden cubins and the expected results of the fixtures
    Golden(golden::Arguments),
    /// Generates the parser of PTX from its grammar
    Grammar(grammar::Arguments),
    /// Runs random programs beside ptxas, and shrinks those that fail
    Fuzz(fuzz::Arguments),
    /// Links our objects with ptxas's both ways, and runs random signatures and warps that wait in both
    Objects(objects::Arguments),
    /// Builds and runs programs through nvcc, clang, sccache, Triton, PyTorch and JAX, with warpas as their ptxas
    Integration(integration::Arguments),
    /// Installs from git and from the packages, and builds a new crate with warpas-build
    Package(package::Arguments),
    /// Runs every instruction form on edge and random values, beside ptxas
    Conformance(conformance::Arguments),
    /// Runs division and roots on all or billions of inputs on the GPU, beside ptxas
    Exhaustive(exhaustive::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Fuzz(arguments) => fuzz::run(&arguments),
        Task::Objects(arguments) => objects::run(&arguments),
        Task::Audit(arguments) => audit::run(&arguments),
        Task::MutateCode(arguments) => mutate_code::run(&arguments),
        Task::MutateInputs(arguments) => mutate_inputs::run(&arguments),
        Task::Emulate(arguments) => emulate::run(&arguments),
        Task::Retarget(arguments) => retarget::run(&arguments),
        Task::Occupancy(arguments) => occupancy::run(&arguments),
        Task::Sweep(arguments) => sweep::run(&arguments),
        Task::CompileTime(arguments) => compile_time::run(&arguments),
        Task::Cycles(arguments) => cycles::run(&arguments),
        Task::Chart(arguments) => chart::run(&arguments),
        Task::Resources(arguments) => resources::run(&arguments),
        Task::Scaling(arguments) => compile_time::scaling::run(&arguments),
        Task::Golden(arguments) => golden::run(&arguments),
        Task::Grammar(arguments) => grammar::run(&arguments),
        Task::Evidence(arguments) => evidence::run(&arguments),
        Task::Integration(arguments) => integration::run(&arguments),
        Task::Package(arguments) => package::run(&arguments),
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
