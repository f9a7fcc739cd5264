//! `warpas`: the assembler, with the command line of ptxas.

mod arguments;
mod files;
mod heap;
mod jobs;
mod json;
mod messages;
mod records;
mod request;
mod signals;
mod watch;

use std::hash::{DefaultHasher, Hasher};
use std::process::ExitCode;
use std::time::Instant;

use warpas::{Assembly, CudaRelease, Profile, Source, Target};
use warpas_cli::table;

use self::arguments::Arguments;
use self::messages::{Fatal, Messages};
use self::request::Request;
use self::watch::Watcher;

/// What ptxas returns for every failure that it diagnoses.
const FAILURE: u8 = 255;

/// The last minor version of each major version of PTX that is complete.
const LAST_MINORS: [u32; 8] = [5, 3, 2, 3, 1, 5, 8, 8];

fn main() -> ExitCode {
    heap::keep_freed_memory();
    let mut messages = Messages::default();
    let outcome = run(&mut messages).map_err(|fatal| messages.fatal(fatal));
    if messages.print().is_ok() && outcome.is_ok() { ExitCode::SUCCESS } else { FAILURE.into() }
}

fn run(messages: &mut Messages) -> Result<(), Fatal> {
    let start = Instant::now();
    let arguments = Arguments::parse(std::env::args_os().skip(1), messages)?;
    messages.hide_warnings = arguments.has("disable-warnings");
    messages.warnings_are_errors = arguments.has("warning-as-error");
    if let Some(text) = information(&arguments, request::cuda_release(&arguments)?)? {
        return files::print(&text);
    }
    let mut request = Request::new(&arguments, messages)?;
    if arguments.inputs.is_empty() && !arguments.has("input-as-string") {
        return files::print(&table::help());
    }
    let contents: Vec<_> =
        arguments.inputs.iter().map(|path| files::read_input(path)).collect::<Result<_, _>>()?;
    // Bytes that are not text, as in a comment from another locale, become U+FFFD.
    let texts = contents.iter().map(|bytes| encoding_rs::UTF_8.decode(bytes).0);
    let mut inputs: Vec<_> =
        arguments.inputs.iter().map(|path| path.display().to_string()).zip(texts).collect();
    let strings = arguments.texts("input-as-string").into_iter();
    inputs.extend(strings.map(|text| ("application ptx input".to_owned(), text.into())));
    let sources: Vec<_> = inputs.iter().map(|(name, text)| Source::new(name, text)).collect();

    let Some(output) = &request.output else {
        let outcome = warpas::internal::check(&sources, &request.options);
        write_json(&request, || json::checked(outcome.as_deref()))?;
        return report(outcome.as_deref(), messages);
    };
    let slots = arguments.has("jobserver").then(|| jobs::borrow_slots(&mut request.options.threads));
    let assembly = assemble(&sources, &request, messages);
    drop(slots);
    // A caller's probe for the newest ISA fails on purpose, and names no target.
    let assembly = assembly.inspect_err(|_| {
        if arguments.has("gpu-name") {
            records::log("refused", request.options.target).unwrap_or_else(|fatal| messages.fatal(fatal));
        }
    })?;
    describe(&assembly, &request, messages)?;
    request.time_trace.iter().try_for_each(|trace| trace.add(start.elapsed()))?;
    records::log("assembled", request.options.target)?;
    // Last, so that no failure leaves a cubin.
    files::write_output(output, &assembly.cubin)
}

fn assemble(sources: &[Source], request: &Request, messages: &mut Messages) -> Result<Assembly, Fatal> {
    let watcher = Watcher::default();
    let assembly = watcher
        .during(|| warpas::internal::assemble(sources, &request.options, &request.debugging, &watcher));
    let watched = watcher.finish();
    write_json(request, || {
        assembly.as_ref().map_or_else(|error| json::checked(Err(error)), json::assembled)
    })?;
    report(assembly.as_ref().map(|assembly| &*assembly.warnings), messages)?;
    watched.and(assembly.map_err(|_| Fatal::aborted()))
}

fn write_json(request: &Request, text: impl Fn() -> String) -> Result<(), Fatal> {
    request.json_report.iter().try_for_each(|path| files::write_output(path, text().as_bytes()))
}

/// Writes the reports that were asked for.
fn describe(assembly: &Assembly, request: &Request, messages: &mut Messages) -> Result<(), Fatal> {
    if request.is_verbose {
        messages.resources(assembly, request.options.target);
    }
    if let Some(explanation) = warpas::internal::explanation(assembly) {
        if request.prints_explanation {
            files::print(&explanation.text)?;
        }
        if let Some(page) = &request.explanation_page {
            files::write_output(page, explanation.html.as_bytes())?;
        }
        if let Some(path) = &request.explanation_json {
            files::write_output(path, json::explained(explanation).as_bytes())?;
        }
    }
    messages.print()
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
fn information(arguments: &Arguments, release: CudaRelease) -> Result<Option<String>, Fatal> {
    Ok(if arguments.has("help") {
        Some(table::help())
    } else if arguments.has("version") {
        Some(version(release, request::profile(arguments)?))
    } else if arguments.has("list-version") {
        let lasts = (1..).zip(LAST_MINORS.into_iter().chain([9]));
        let all = lasts.flat_map(|(major, last)| (0..=last).map(move |minor| (major, minor)));
        let known = all.take_while(|&version| version <= release.ptx_isa());
        Some(known.map(|(major, minor)| format!("{major}.{minor}\n")).collect())
    } else if arguments.has("list-settings") {
        Some(warpas::internal::list_settings())
    } else if arguments.has("list-arch") {
        let mut numbers: Vec<_> = Target::ALL.iter().map(|target| target.compute_capability()).collect();
        numbers.dedup();
        Some(numbers.into_iter().map(|(major, minor)| format!("{major}{minor}\n")).collect())
    } else {
        None
    })
}

/// Callers choose the PTX that they write by the second line, and key their caches on the whole text. The
/// digest of the program makes that text change with every build, and with every profile.
fn version(release: CudaRelease, profile: Option<Profile>) -> String {
    let mut digest = DefaultHasher::new();
    digest.write(&std::env::current_exe().and_then(std::fs::read).unwrap_or_default());
    profile.iter().for_each(|profile| digest.write(profile.to_string().as_bytes()));
    let (major, minor) = release.number();
    format!(
        "warpas {} (build {:016x}), a PTX assembler\nStands in for ptxas of CUDA release {major}.{minor}, V{release}\n",
        env!("CARGO_PKG_VERSION"),
        digest.finish()
    )
}
