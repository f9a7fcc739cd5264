//! `warpas-tools record`: runs a CUDA program, and writes launch files for its kernels.

mod folder;
mod interface;
mod recorder;
mod snapshot;
mod source;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use emulator::launch::MAX_BUFFER_BYTES;
use interpose::protocol::{Request, Role};

use self::folder::Folder;
use self::recorder::Recorder;
use crate::sizes::parse_size;

/// The exit code is the command's if that fails, and else 1 if no launch was recorded.
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder for the launch files
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Which launches are recorded.
#[derive(clap::Args)]
struct Choice {
    /// Keep the kernels whose name contains one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out the kernels whose name contains one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    skip: Vec<String>,
    /// Let this many launches of each kernel go by first
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    after: u64,
    /// Record the first launch of each kernel in up to this many shapes of grid and block
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    shapes: u32,
    /// Leave out a launch whose buffers hold more; a size may end in K, M or G
    #[arg(long, value_name = "SIZE", default_value = "512M", value_parser = parse_size)]
    max_launch_size: u64,
    /// The most that the folder may hold
    #[arg(long, value_name = "SIZE", default_value = "4G", value_parser = parse_size)]
    max_size: u64,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(args.choice.max_launch_size <= MAX_BUFFER_BYTES, "the buffers of a launch file hold at most 2G");
    let recorder =
        Mutex::new(Recorder::new(&args.choice, Folder::create(&args.output, args.choice.max_size)?));
    let mut command = Command::new(&args.command[0]);
    // Triton loads cubins, which hold their PTX only together with line tables.
    command.args(&args.command[1..]).env("TRITON_DISABLE_LINE_INFO", "0");
    let status = interpose::run(&mut command, Role::Record, |event, program| {
        let interest = recorder.lock().unwrap_or_else(PoisonError::into_inner).handle(event, program);
        program.answer(&Request::Resume(interest));
    })?;
    let recorder = recorder.into_inner().unwrap_or_else(PoisonError::into_inner);
    warpas_cli::stderr().put(&recorder.summary())?;
    let recorded = recorder.finish()?;
    Ok(match interpose::exit_code(status) {
        0 if recorded == 0 => ExitCode::FAILURE,
        code => code.into(),
    })
}
