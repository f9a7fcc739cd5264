//! What the options ask for.

use std::fmt::Display;
use std::path::PathBuf;

use emulator::Launch;
use warpas::internal::{Debugging, LaunchShape};
use warpas::{CudaRelease, LoadCache, Options, Profile, ProfileError, StoreCache, Target};

use crate::arguments::Arguments;
use crate::messages::{Fatal, Messages};
use crate::records::TimeTrace;
use warpas_cli::table::{Class, OPTIONS};

pub struct Request {
    pub options: Options,
    pub debugging: Debugging,
    /// None for a virtual architecture, which asks only for a check.
    pub output: Option<PathBuf>,
    pub is_verbose: bool,
    pub time_trace: Option<TimeTrace>,
    pub prints_explanation: bool,
    pub explanation_page: Option<PathBuf>,
    pub explanation_json: Option<PathBuf>,
    pub json_report: Option<PathBuf>,
}

impl Request {
    pub fn new(arguments: &Arguments, messages: &mut Messages) -> Result<Self, Fatal> {
        let release = cuda_release(arguments)?;
        refuse_unsupported(arguments, release)?;
        check_ignored_values(arguments)?;
        let (target, is_virtual) = target(arguments)?;
        let mut options = Options::new(target);
        options.cuda_release = release;
        options.optimizer_constants = !arguments.has("disable-optimizer-constants");
        options.relocatable = arguments.has("compile-only");
        options.entries = arguments.texts("entry");
        options.fmad = arguments.boolean("fmad")?.unwrap_or(true);
        options.threads =
            arguments.parsed("split-compile", number)?.and_then(|n| (n as usize).try_into().ok());
        options.warn_on_spills = arguments.has("warn-on-spills");
        options.warn_on_local_memory = arguments.has("warn-on-local-memory-usage");
        options.warn_on_double_precision = arguments.has("warn-on-double-precision-use");
        options.profile = profile(arguments)?;
        read_optimisation(arguments, &mut options, messages)?;
        read_limits(arguments, &mut options)?;
        read_caching(arguments, &mut options, messages)?;
        let prints_explanation = arguments.has("explain");
        let explanation_page = arguments.all("explain-html").last().map(PathBuf::from);
        let explanation_json = arguments.all("explain-json").last().map(PathBuf::from);
        let debugging = Debugging {
            explain: prints_explanation || explanation_page.is_some() || explanation_json.is_some(),
            launch: launch_shape(arguments)?,
            dump_after: arguments.texts("dump-after"),
            skip: arguments.texts("skip"),
            set: arguments.texts("set"),
            time_passes: arguments.has("time-passes"),
            verify_each: arguments.has("verify-each"),
            serialize: arguments.has("serialize"),
            legacy_barriers: arguments.has("legacy-bar-warp-wide-behavior"),
        };
        let output = arguments.all("output-file").last().map_or("elf.o".into(), PathBuf::from);
        let json_report = arguments.all("report-json").last().map(PathBuf::from);
        let mut taken: Vec<&PathBuf> = arguments.inputs.iter().chain([&output]).collect();
        for (path, what) in [
            (&explanation_page, "page of 'explain-html'"),
            (&explanation_json, "report of 'explain-json'"),
            (&json_report, "report of 'report-json'"),
        ] {
            if path.as_ref().is_some_and(|path| taken.contains(&path)) {
                return Err(Fatal::new(format!("The {what} needs a file of its own")));
            }
            taken.extend(path);
        }
        let (process, after) =
            (arguments.parsed("use-trace-pid", number)?, arguments.text("ftrace-phase-after"));
        let trace_path = arguments.all("fdevice-time-trace").last().map(PathBuf::from);
        Ok(Self {
            is_verbose: arguments.has("verbose") || arguments.has("verbose2"),
            time_trace: trace_path.map(|path| TimeTrace { path, process: process.unwrap_or(0), after }),
            options,
            debugging,
            output: (!is_virtual).then_some(output),
            prints_explanation,
            explanation_page,
            explanation_json,
            json_report,
        })
    }
}

pub fn cuda_release(arguments: &Arguments) -> Result<CudaRelease, Fatal> {
    let release = arguments.parsed("cuda-release", |text| text.parse().ok());
    Ok(release.map_err(|fatal| fatal.hint("name a release from 12.0 on"))?.unwrap_or(CudaRelease::NEWEST))
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok()
}

fn not_defined(value: &str, option: &str) -> Fatal {
    Fatal::new(format!("Value '{value}' is not defined for option '{option}'"))
}

fn refuse_unsupported(arguments: &Arguments, release: CudaRelease) -> Result<(), Fatal> {
    let refuse = |what: &str| Err(Fatal::new(format!("Option '{what}' is not supported by warpas")));
    if let Some(spec) = OPTIONS.iter().find(|spec| spec.class == Class::Refused && arguments.has(spec.long)) {
        return refuse(spec.long);
    }
    if arguments.boolean("device-stack-protector")? == Some(true) {
        return refuse("device-stack-protector=true");
    }
    // A whole program has no relocation in its code; an object does. ptxas 13.5 ignores the request.
    let heeds_pic = release.number() < (13, 5);
    if arguments.boolean("position-independent-code")? == Some(true)
        && arguments.has("compile-only")
        && heeds_pic
    {
        return refuse("position-independent-code=true with compile-only");
    }
    match arguments.text("machine") {
        Some(bits) if bits != "64" => Err(not_defined(&bits, "machine")),
        _ => Ok(()),
    }
}

/// A mistake in a build's flags should not come to light only when it goes back to ptxas.
fn check_ignored_values(arguments: &Arguments) -> Result<(), Fatal> {
    arguments.boolean("allow-expensive-optimizations")?;
    arguments.boolean("enable-func-clone-sc")?;
    arguments.parsed("register-usage-level", number)?;
    arguments.parsed("regAllocOptLevel", number)?;
    arguments.parsed("Ofast-compile", |text| ["0", "min", "mid", "max"].contains(&text).then_some(()))?;
    Ok(())
}

/// The target, and whether it was given as a virtual architecture.
fn target(arguments: &Arguments) -> Result<(Target, bool), Fatal> {
    let Some(name) = arguments.text("gpu-name") else { return Ok((Target::Sm75, false)) };
    let number = name.strip_prefix("compute_").or(name.strip_prefix("lto_"));
    match number.map_or(name.clone(), |number| format!("sm_{number}")).parse() {
        Ok(target) => Ok((target, number.is_some())),
        Err(_) => {
            let known: Vec<_> = Target::ALL.iter().map(|target| target.name()).collect();
            Err(not_defined(&name, "gpu-name").hint(format!("warpas makes code for {}", known.join(", "))))
        }
    }
}

fn read_optimisation(
    arguments: &Arguments,
    options: &mut Options,
    messages: &mut Messages,
) -> Result<(), Fatal> {
    let level = arguments.parsed("opt-level", number)?;
    let (debug, lines) = (arguments.has("device-debug"), arguments.has("generate-line-info"));
    if debug && level.is_some_and(|level| level > 0) {
        return Err(Fatal::new("Optimized debugging not supported").hint("-lineinfo goes with any level"));
    }
    if debug && lines {
        messages.warn(
            "Conflicting options --device-debug and --generate-line-info specified, ignoring --generate-line-info option",
        );
    }
    options.opt_level = if debug { 0 } else { level.unwrap_or(3).min(3) as u8 };
    options.line_info = (debug || lines) && !arguments.has("suppress-debug-info");
    if debug && options.line_info {
        messages.notice("warpas gives a debugger line tables, but not the locations of variables");
    }
    Ok(())
}

fn read_limits(arguments: &Arguments, options: &mut Options) -> Result<(), Fatal> {
    let registers = |text: &str| match text {
        "archmin" => Some(32),
        "archmax" => Some(255),
        _ => number(text),
    };
    options.max_registers = arguments.parsed("maxrregcount", registers)?;
    options.max_function_registers = arguments.parsed("device-function-maxrregcount", registers)?;
    options.min_blocks_per_sm = arguments.parsed("minnctapersm", number)?;
    options.override_directives = arguments.has("override-directive-values");
    options.max_threads = arguments.parsed("maxntid", block)?;
    Ok(())
}

fn block(text: &str) -> Option<[u32; 3]> {
    let mut shape = [1; 3];
    for (axis, extent) in text.split(',').enumerate() {
        *shape.get_mut(axis)? = number(extent).filter(|&extent| extent > 0)?;
    }
    Some(shape)
}

fn launch_shape(arguments: &Arguments) -> Result<LaunchShape, Fatal> {
    let launch = arguments.all("explain-launch").last().map(|path| Launch::read_outline(path.as_ref()));
    let launch = launch.transpose().map_err(|error| Fatal::new(format!("In the launch file {error}")))?;
    let block = arguments.parsed("explain-block", block)?.or(launch.as_ref().map(|launch| launch.block));
    let shared =
        arguments.parsed("explain-shared", number)?.or(launch.as_ref().map(|launch| launch.shared_bytes));
    Ok(LaunchShape {
        kernel: launch.map(|launch| launch.entry),
        threads: block.map(|block| block.into_iter().fold(1, u32::saturating_mul)),
        dynamic_shared_bytes: shared.unwrap_or(0),
    })
}

pub fn profile(arguments: &Arguments) -> Result<Option<Profile>, Fatal> {
    let path =
        arguments.all("profile").last().cloned().or_else(|| std::env::var_os(warpas_cli::PROFILE_VARIABLE));
    let Some(path) = path.filter(|path| !path.is_empty()).map(PathBuf::from) else { return Ok(None) };
    let fatal =
        |error: &dyn Display| Fatal::new(format!("The profile '{}' cannot be read: {error}", path.display()));
    let bytes = crate::files::read_limited(&path).map_err(|error| fatal(&error))?;
    encoding_rs::UTF_8.decode(&bytes).0.parse().map(Some).map_err(|error: ProfileError| fatal(&error))
}

fn read_caching(arguments: &Arguments, options: &mut Options, messages: &mut Messages) -> Result<(), Fatal> {
    (options.load_cache, options.force_load_cache) = cache_operator(arguments, "load", messages, |text| {
        use LoadCache::*;
        [("ca", Ca), ("cg", Cg), ("cs", Cs), ("lu", Lu), ("cv", Cv)].into_iter().find(|row| row.0 == text)
    })?;
    (options.store_cache, options.force_store_cache) =
        cache_operator(arguments, "store", messages, |text| {
            use StoreCache::*;
            [("wb", Wb), ("cg", Cg), ("cs", Cs), ("wt", Wt)].into_iter().find(|row| row.0 == text)
        })?;
    Ok(())
}

/// The operator for `access`, and whether it is forced.
fn cache_operator<T>(
    arguments: &Arguments,
    access: &str,
    messages: &mut Messages,
    find: impl Fn(&str) -> Option<(&'static str, T)>,
) -> Result<(Option<T>, bool), Fatal> {
    let (default, force) = (format!("def-{access}-cache"), format!("force-{access}-cache"));
    let is_forced = arguments.has(&force);
    if is_forced && arguments.has(&default) {
        messages
            .warn(format!("Conflicting options {force} and {default} specified, ignoring {default} option"));
    }
    let operator = arguments.parsed(if is_forced { &force } else { &default }, find)?;
    Ok((operator.map(|(_, operator)| operator), is_forced))
}
