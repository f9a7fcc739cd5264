//! `warpas`: the assembler, with the command line of ptxas.

mod arguments;
mod files;
mod heap;
mod messages;
mod request;
mod table;
mod watch;

use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::process::ExitCode;

use warpas::Source;

use self::arguments::Arguments;
use self::messages::{Fatal, Messages};
use self::request::Request;
use self::watch::Watcher;

/// What ptxas returns for every failure that it diagnoses.
const FAILURE: u8 = 255;

/// The minor versions of PTX, by major version.
const NEWEST_MINORS: [(u8, u8); 9] = [(1, 5), (2, 3), (3, 2), (4, 3), (5, 1), (6, 5), (7, 8), (8, 8), (9, 0)];

fn main() -> ExitCode {
    heap::keep_freed_memory();
    let mut messages = Messages::default();
    let outcome = run(&mut messages).map_err(|fatal| messages.fatal(fatal));
    messages.print();
    if outcome.is_ok() { ExitCode::SUCCESS } else { FAILURE.into() }
}

fn run(messages: &mut Messages) -> Result<(), Fatal> {
    let arguments = Arguments::parse(std::env::args_os().skip(1), messages)?;
    messages.hide_warnings = arguments.has("disable-warnings");
    messages.warnings_are_errors = arguments.has("warning-as-error");
    if let Some(text) = information(&arguments) {
        let _ = std::io::stdout().write_all(text.as_bytes());
        return Ok(());
    }
    let request = Request::new(&arguments, messages)?;
    if arguments.inputs.is_empty() && !arguments.has("input-as-string") {
        let _ = std::io::stdout().write_all(table::help().as_bytes());
        return Ok(());
    }
    let mut inputs = Vec::new();
    for path in &arguments.inputs {
        inputs.push((path.display().to_string(), files::read_input(path)?));
    }
    let strings = arguments.texts("input-as-string").into_iter();
    inputs.extend(strings.map(|text| ("application ptx input".to_owned(), text)));
    let sources: Vec<_> = inputs.iter().map(|(name, text)| Source::new(name, text)).collect();
    assemble(&sources, &request, arguments.has("verbose"), messages)
}

fn assemble(
    sources: &[Source],
    request: &Request,
    verbose: bool,
    messages: &mut Messages,
) -> Result<(), Fatal> {
    let Some(output) = &request.output else {
        let checked = warpas::check(sources, request.options.target);
        return report(checked.as_deref(), messages);
    };
    let watcher = Watcher::default();
    let assembly = watcher
        .during(|| warpas::internal::assemble(sources, &request.options, &request.debugging, &watcher));
    watcher.print_times();
    report(assembly.as_ref().map(|assembly| &*assembly.warnings), messages)?;
    let assembly = assembly.map_err(|_| Fatal::aborted())?;
    if verbose {
        messages.resources(&assembly, request.options.target);
    }
    if let Some(explanation) = warpas::internal::explanation(&assembly) {
        if request.prints_explanation {
            let _ = std::io::stdout().write_all(explanation.text.as_bytes());
        }
        if let Some(page) = &request.explanation_page {
            files::write_output(page, explanation.html.as_bytes())?;
        }
    }
    files::write_output(output, &assembly.cubin)
}

/// Passes on the warnings or the errors, and fails if they forbid an output.
fn report(
    outcome: Result<&[warpas::Diagnostic], &warpas::Error>,
    messages: &mut Messages,
) -> Result<(), Fatal> {
    messages.diagnostics(outcome.unwrap_or_else(|error| &error.diagnostics));
    if outcome.is_err() || messages.has_failing_warning() { Err(Fatal::aborted()) } else { Ok(()) }
}

/// The answer to an option that asks about the program itself.
fn information(arguments: &Arguments) -> Option<String> {
    if arguments.has("help") {
        Some(table::help())
    } else if arguments.has("version") {
        Some(version())
    } else if arguments.has("list-version") {
        let versions = NEWEST_MINORS
            .into_iter()
            .flat_map(|(major, newest)| (0..=newest).map(move |minor| (major, minor)));
        Some(versions.map(|(major, minor)| format!("{major}.{minor}\n")).collect())
    } else {
        None
    }
}

/// Callers choose the PTX that they write by the second line, and key their caches on the whole text. The
/// digest of the program makes that text change with every build.
fn version() -> String {
    let mut digest = DefaultHasher::new();
    digest.write(&std::env::current_exe().and_then(std::fs::read).unwrap_or_default());
    format!(
        "warpas {} (build {:016x}), a PTX assembler\nStands in for ptxas of CUDA release 13.0, V13.0.88\n",
        env!("CARGO_PKG_VERSION"),
        digest.finish()
    )
}
