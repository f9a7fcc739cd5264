//! `warpas-tools exec`: runs a command with warpas in place of NVIDIA's assemblers.

mod assembler;
mod cache;
mod driver;
mod frameworks;
mod journal;
mod nvrtc;
mod ptxas;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Result;
use interpose::protocol::{Event, Role};

use self::assembler::Assembler;
use self::cache::Cache;
use self::journal::Journal;
use crate::programs::profile_path;
use crate::sizes::parse_size;

/// At the end it says what warpas assembled and what NVIDIA's tools did. The exit code is the command's.
#[derive(clap::Args)]
pub struct Args {
    /// Fail where a module would go to NVIDIA's tools
    #[arg(long)]
    strict: bool,
    /// Apply what `tune` found [default: $WARPAS_PROFILE]
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// The most that the cache of cubins may hold; a size may end in K, M or G, and 0 turns the cache off
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = parse_size)]
    cache_size: u64,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let assembler = Assembler::new(
        Cache::open(args.cache_size),
        profile_path(args.profile.as_deref())?.map(|path| format!("--profile={path}")),
    )?;
    let journal = Journal::new(args.strict);
    let tag = format!("warpas-{}{}", assembler.identity(), if args.strict { "-strict" } else { "" });
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    frameworks::prepare(&mut command, &tag, &journal)?;
    let stand_in = ptxas::StandIns::new(assembler.words(), &tag);
    let status = interpose::run(&mut command, Role::Assemble, |event, program| match event {
        Event::Ptxas(invocation) => stand_in.serve(invocation, program, &journal),
        Event::Nvrtc(compilation) => nvrtc::serve(&compilation, program, &assembler, &journal),
        Event::Load(load) => driver::serve(&load, program, &assembler, &journal),
        Event::ForeignCubin => journal.count_foreign_cubin(),
        Event::Launch(_) | Event::Graph => {}
    })?;
    warpas_cli::stderr().put(&journal.summary())?;
    Ok(match interpose::exit_code(status) {
        // An autotuner drops a configuration whose assembler fails, and goes on.
        0 if journal.has_refused() => ExitCode::FAILURE,
        code => code.into(),
    })
}
