//! `xtask grammar`: generates the parser of PTX from its grammar.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};

const SYNTAX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ptx-frontend/src/syntax");

#[derive(clap::Args)]
pub struct Arguments {
    /// Write nothing, and fail if the parser is out of date
    #[arg(long)]
    check: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (scratch, stored) = (tempfile::tempdir()?, Path::new(SYNTAX).join("grammar.rs"));
    let mut generator = lalrpop::Configuration::new();
    generator.emit_whitespace(false).log_quiet().set_in_dir(SYNTAX).set_out_dir(scratch.path());
    generator.process().map_err(|error| anyhow!("{error}"))?;
    let parser = std::fs::read(scratch.path().join("grammar.rs"))?;
    if arguments.check {
        ensure!(std::fs::read(stored)? == parser, "the parser is out of date; run `cargo xtask grammar`");
        return Ok(());
    }
    Ok(std::fs::write(stored, parser)?)
}
