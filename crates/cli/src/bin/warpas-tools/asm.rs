//! `warpas-tools asm`: a cubin from what `disasm --editable` prints.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use cubin::Cubin;
use editable::{Checks, Message};

const MOST_MESSAGES: usize = 20;
const LONGEST_EXCERPT: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// The text, as `disasm --editable` prints it
    file: PathBuf,
    #[arg(short, long, value_name = "CUBIN")]
    output: PathBuf,
    /// Write the cubin even if it has hazards, for experiments on the hardware
    #[arg(long)]
    allow_hazards: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (input, output) = (args.file.display(), args.output.display());
    let text = crate::files::read_text(&args.file)?;
    let [from, to] = [&args.file, &args.output].map(|path| path.canonicalize().ok());
    ensure!(from.is_none() || from != to, "the cubin would replace its own text, {input}");
    ensure!(!text.contains('\0'), "{input} is not text in UTF-8, nor in UTF-16 with a byte order mark");
    let checks = if args.allow_hazards { Checks::Lenient } else { Checks::All };
    let assembled = match editable::assemble(&text, checks) {
        Ok(assembled) => assembled,
        Err(errors) => return show(&args.file, &text, "error", &errors).map(|()| ExitCode::FAILURE),
    };
    show(&args.file, &text, "note", &assembled.notes)?;
    let cubin = assembled.cubin.write().with_context(|| input.to_string())?;
    // The reader finds what lies outside its section.
    Cubin::read(&cubin).with_context(|| format!("{input} does not describe a sound cubin"))?;
    std::fs::write(&args.output, cubin).with_context(|| format!("cannot write {output}"))?;
    Ok(ExitCode::SUCCESS)
}

fn show(path: &Path, text: &str, severity: &str, messages: &[Message]) -> Result<()> {
    let lines: Vec<&str> = editable::lines(text).collect();
    let printable = |text: &str| -> String {
        let letters = text.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
        letters.take(LONGEST_EXCERPT).collect()
    };
    let mut out = BufWriter::new(warpas_cli::stderr());
    for message in messages.iter().take(MOST_MESSAGES) {
        writeln!(out, "{}:{}: {severity}: {}", path.display(), message.line, printable(&message.text))?;
        for line in message.earlier.into_iter().chain([message.line]) {
            writeln!(out, "{line:>6} | {}", printable(lines.get(line - 1).map_or("", |text| text.trim())))?;
        }
    }
    if messages.len() > MOST_MESSAGES {
        writeln!(out, "{}: and {} more", path.display(), messages.len() - MOST_MESSAGES)?;
    }
    Ok(out.flush()?)
}
