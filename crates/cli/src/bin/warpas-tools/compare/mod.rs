//! `warpas-tools compare`: runs launch files on the GPU with warpas's code and with ptxas's.
//!
//! This process assembles and reports. A worker process uses the GPU, since a kernel that faults or hangs
//! takes its process with it.

mod assemble;
pub mod judge;
pub mod protocol;
mod report;
mod summary;
mod supervisor;
mod timing;
pub mod worker;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::assembler::Assembler;
use harness::cases::{Case, Filter};

use self::assemble::{Assemblers, Maker, Variant};
use self::report::Report;
use self::supervisor::Supervisor;
use crate::programs::{output_of, warpas_beside};

/// A run that is interrupted loses only so much of its results.
const SAVE_PERIOD: Duration = Duration::from_secs(1);

/// The exit code is 1 if warpas refuses a launch, or its code faults, hangs or gives other results.
#[derive(clap::Args)]
pub struct Args {
    /// Searched for launch files, with its subfolders
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    filter: Filter,
    /// The reference [default: the ptxas on PATH]
    #[arg(long, value_name = "PROGRAM")]
    ptxas: Option<PathBuf>,
    /// The assembler under test; repeat it to try several [default: the warpas beside this program]
    #[arg(long, value_name = "PROGRAM")]
    warpas: Vec<PathBuf>,
    /// An option for warpas
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    flag: Vec<String>,
    /// Also try warpas with these further options, separated by spaces; may be repeated
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    variant: Vec<String>,
    /// Also try this cubin, which must hold the kernels; may be repeated
    #[arg(long, value_name = "FILE")]
    cubin: Vec<PathBuf>,
    /// How often each kernel is timed; 0 only compares results
    #[arg(long, value_name = "COUNT", default_value_t = 16, value_parser = clap::value_parser!(u16).range(..=10_000))]
    rounds: u16,
    /// A kernel that runs for longer counts as hanging
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    timeout: Duration,
    /// Write every result to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Draw the ratios in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number from 0.001 to 1000000")
}

pub fn launch_files(filter: &Filter, folder: &Path) -> Result<Vec<Case>> {
    let mut cases = filter.files(folder, "json")?;
    cases.retain(|case| !report::is_report(&case.path));
    ensure!(!cases.is_empty(), "{} has no launch file", folder.display());
    Ok(cases)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let cases = launch_files(&args.filter, &args.folder)?;
    let (reference, variants) = (reference(args.ptxas.as_deref())?, args.variants()?);
    let mut supervisor = Supervisor::start(args.rounds.into(), args.timeout)?;
    let (ptxas, release) = reference.unzip();
    let labels = variants.iter().map(|variant| variant.label.clone()).collect();
    let mut report = Report::new(supervisor.gpu.name.clone(), release, labels);
    let save =
        |report: &Report| report.save(args.json.as_deref(), args.chart.as_deref()).map(|()| Instant::now());
    // A file that cannot be written should be known before the work, not after it.
    let mut saved_at = save(&report)?;
    report.print_heading()?;
    let assemblers = Assemblers::new(ptxas, variants, supervisor.gpu.target()?)?;
    let outcome = assemblers.for_each(&cases, |case, assembled| {
        report.add(supervisor.compare(case, assembled)?, cases.len())?;
        // A pipe would get each version.
        if saved_at.elapsed() >= SAVE_PERIOD && args.json.iter().chain(&args.chart).all(|path| path.is_file())
        {
            saved_at = save(&report)?;
        }
        Ok(())
    });
    save(&report)?;
    outcome?;
    report.conclude()
}

/// ptxas and its release. Without one, only launches with expected results can be checked.
fn reference(given: Option<&Path>) -> Result<Option<(Assembler, String)>> {
    let program = given.unwrap_or("ptxas".as_ref());
    let version = match output_of(Command::new(program).arg("--version")) {
        Err(error) if given.is_none() && error.is::<std::io::Error>() => return Ok(None),
        version => version?,
    };
    ensure!(
        given.is_some() || !version.contains("warpas"),
        "the ptxas on PATH is warpas; name NVIDIA's with --ptxas"
    );
    let release = warpas::CudaRelease::from_version_text(&version).map(|release| format!("ptxas {release}"));
    let name = release.ok().filter(|_| !version.contains("warpas"));
    Ok(Some((Assembler(program.into()), name.unwrap_or_else(|| program.display().to_string()))))
}

impl Args {
    fn variants(&self) -> Result<Vec<Variant>> {
        let programs = if self.warpas.is_empty() { vec![warpas_beside()?] } else { self.warpas.clone() };
        let mut variants = Vec::new();
        for program in &programs {
            let name = if programs.len() > 1 { program.display().to_string() } else { "warpas".into() };
            for further in [""].into_iter().chain(self.variant.iter().map(String::as_str)) {
                let options = self.flag.iter().map(String::as_str).chain(further.split_whitespace());
                let options: Vec<String> = options.map(Into::into).collect();
                let label = [name.as_str(), &options.join(" ")].join(" ").trim_end().to_owned();
                output_of(Command::new(program).args(&options).arg("--version"))
                    .with_context(|| format!("cannot use `{label}`"))?;
                variants
                    .push(Variant { label, maker: Maker::Assembler(Assembler(program.clone()), options) });
            }
        }
        for path in &self.cubin {
            let cubin = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            cubin::Cubin::read(&cubin).with_context(|| path.display().to_string())?;
            variants.push(Variant { label: path.display().to_string(), maker: Maker::Cubin(cubin) });
        }
        Ok(variants)
    }
}
