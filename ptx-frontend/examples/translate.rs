//! Translates PTX files and verifies the result: `translate [--print] FILE...`.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use warpas_ptx_frontend::{Options, translate};

fn main() -> std::io::Result<ExitCode> {
    let (flags, paths): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word == "--print");
    let options = Options { allow_private: true, ..Options::new(90, true) };
    let (mut spent, mut bytes, mut faults) = (Duration::ZERO, 0, 0);
    for path in paths {
        let text = std::fs::read_to_string(&path)?;
        let start = Instant::now();
        let outcome = translate(&[&text], &options);
        (spent, bytes) = (spent + start.elapsed(), bytes + text.len());
        let messages: Vec<String> = match outcome {
            Err(diagnostics) => diagnostics.iter().map(ToString::to_string).collect(),
            Ok(translation) => {
                if !flags.is_empty() {
                    write!(std::io::stdout(), "{}", translation.module)?;
                }
                let defined = translation.module.functions.values().filter(|function| function.is_defined());
                defined
                    .filter_map(|function| ir::verify(function).err())
                    .map(|fault| format!(" {fault}"))
                    .collect()
            }
        };
        faults += messages.len();
        messages.iter().for_each(|message| eprintln!("{path}:{message}"));
    }
    eprintln!("{bytes} bytes in {spent:.2?}, {faults} faults");
    Ok(if faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
