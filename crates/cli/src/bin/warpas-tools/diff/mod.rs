//! `warpas-tools diff`: the golden-file comparison of two cubins.

mod interface;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::files::read_cubin;

#[derive(clap::Args)]
pub struct Args {
    ours: PathBuf,
    theirs: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let differences = interface::compare(&read_cubin(&args.ours)?, &read_cubin(&args.theirs)?);
    let mut out = std::io::stdout().lock();
    for each in &differences {
        let [ours, theirs] = [&each.ours, &each.theirs].map(|side| side.as_deref().unwrap_or("absent"));
        writeln!(out, "{}, {}: {ours} | {theirs}", each.subject, each.property)?;
    }
    Ok(if differences.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
