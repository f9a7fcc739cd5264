//! `xtask integration`: builds the programs of `tests/integration` through an overlay, as their users would,
//! proves that warpas made their device code, and runs them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::assembler::{Assemblers, SIGNATURE};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    assemblers: Assemblers,
    /// Build the programs but run none, which needs no GPU; leaves out the sanitizer and the frameworks
    #[arg(long)]
    compile_only: bool,
    /// Only the checks whose name starts with one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Work in this new folder, and leave the programs there
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// The GPU's architecture
    #[arg(long, default_value_t = 90)]
    sm: u32,
    #[arg(long, default_value = "tests/integration")]
    sources: PathBuf,
}

/// The name, the program that it needs, and the work.
type Check = (&'static str, &'static str, fn(&Job) -> Result<()>);

const CHECKS: &[Check] = &[
    ("nvcc", "nvcc", |job| whole_program(job, "")),
    ("nvcc-lineinfo", "nvcc", |job| whole_program(job, "-lineinfo")),
    ("nvcc-debug", "nvcc", |job| whole_program(job, "-G")),
    ("nvcc-rdc", "nvcc", separate_compilation),
    ("nvcc-pass-through", "nvcc", pass_through),
    ("nvcc-libraries", "nvcc", libraries),
    ("nvcc-launches", "nvcc", device_launches),
    ("sanitizer", SANITIZER, sanitizer),
    ("clang-O0", "clang", |job| clang(job, "-O0")),
    ("clang-O2", "clang", |job| clang(job, "-O2")),
    ("sccache", "sccache", sccache),
    ("triton", PYTHON, |job| python(job, "triton_kernels.py")),
    ("torch", PYTHON, |job| python(job, "torch_training.py")),
    ("jax", PYTHON, jax),
];

const PYTHON: &str = "python3";
const SANITIZER: &str = "compute-sanitizer";

struct Job<'run> {
    arguments: &'run Arguments,
    folder: PathBuf,
    sources: &'run Path,
    /// What `warpas-tools overlay` printed.
    variables: &'run str,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let root = std::path::absolute(arguments.keep.as_deref().unwrap_or(scratch.path()))?;
    let sources = arguments.sources.canonicalize().context("run this in the root of the repository")?;
    let tools = arguments.assemblers.ours().path().with_file_name("warpas-tools");
    let variables = output_of(Command::new(tools).arg("overlay").arg(root.join("toolkit")))?;
    let is_wanted = |(name, program, _): &&Check| {
        (arguments.only.is_empty() || arguments.only.iter().any(|wanted| name.starts_with(wanted)))
            && !(arguments.compile_only && [PYTHON, SANITIZER].contains(program))
    };
    let passes = |&(name, program, check): &Check| {
        if Command::new(program).arg("--version").output().is_err() {
            println!("{name}: not checked, since {program} is not on PATH");
            return std::env::var_os("CI").is_none();
        }
        let (start, job) = (
            Instant::now(),
            Job { arguments, folder: root.join(name), sources: &sources, variables: &variables },
        );
        let outcome = std::fs::create_dir(&job.folder).map_err(Into::into).and_then(|()| check(&job));
        let success = if arguments.compile_only { "built" } else { "passed" };
        let verdict = outcome.as_ref().map_or_else(|error| format!("FAILED: {error:#}"), |()| success.into());
        println!("{name} ({:.0} s): {verdict}", start.elapsed().as_secs_f32());
        outcome.is_ok()
    };
    let failed = CHECKS.par_iter().filter(is_wanted).filter(|check| !passes(check)).count();
    ensure!(failed == 0, "{failed} checks failed");
    Ok(())
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{}:\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

impl Job<'_> {
    /// Runs a shell command in the job's folder, with the toolkit as it was found.
    fn plain(&self, script: &str) -> Result<String> {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.folder).env("SOURCES", self.sources);
        // No PTX for the driver to fall back on, and no compression to hide the signature.
        let sm = self.arguments.sm;
        command.env("CODE", format!("-gencode=arch=compute_{sm},code=sm_{sm} -Xfatbin=-compress=false"));
        output_of(&mut command).with_context(|| script.lines().last().unwrap_or_default().to_owned())
    }

    fn overlaid(&self, script: &str) -> Result<String> {
        self.plain(&format!("{}{script}", self.variables))
    }

    fn is_ours(&self, file: &str) -> Result<bool> {
        Ok(std::fs::read(self.folder.join(file))?.windows(SIGNATURE.len()).any(|part| part == SIGNATURE))
    }

    fn prove(&self, file: &str) -> Result<()> {
        ensure!(self.is_ours(file)?, "warpas did not make the device code of {file}");
        Ok(())
    }

    /// The program checks its own results, and its kernel prints `line`.
    fn execute(&self, program: &str, line: &str) -> Result<()> {
        if !self.arguments.compile_only {
            let printed = self.plain(&format!("./{program}"))?;
            ensure!(printed.lines().any(|each| each == line), "{program} printed:\n{printed}");
        }
        Ok(())
    }
}

/// NVIDIA's Python wheels have their libraries where nvcc does not look.
const LIBRARIES: &str = r#"-L"$CUDA_HOME/lib" -L"$CUDA_HOME/lib64""#;

fn whole_program(job: &Job, flags: &str) -> Result<()> {
    job.overlaid(&format!(r#"nvcc $CODE {flags} "$SOURCES/program.cu" {LIBRARIES} -o program"#))?;
    job.prove("program")?;
    job.execute("program", "device says 4 corners 0.50")
}

/// nvlink drops the signature, so the proof is in the objects.
fn separate_compilation(job: &Job) -> Result<()> {
    for part in ["caller", "callee"] {
        let compile = |whose| format!(r#"nvcc $CODE -rdc=true -c "$SOURCES/{part}.cu" -o {whose}_{part}.o"#);
        job.overlaid(&compile("our"))?;
        job.plain(&compile("their"))?;
        job.prove(&format!("our_{part}.o"))?;
        ensure!(!job.is_ours(&format!("their_{part}.o"))?, "the nvcc on PATH is itself an overlay's");
    }
    for (caller, callee) in [("our", "our"), ("our", "their"), ("their", "our")] {
        let program = format!("{caller}_calls_{callee}");
        job.overlaid(&format!("nvcc $CODE {caller}_caller.o {callee}_callee.o {LIBRARIES} -o {program}"))?;
        job.execute(&program, "device says 28")?;
    }
    Ok(())
}

fn pass_through(job: &Job) -> Result<()> {
    let known = job.plain("nvcc --list-gpu-code")?;
    let lacking = known.lines().find(|name| sass::Target::from_name(name).is_none());
    let lacking = lacking.context("the toolkit has no architecture that warpas lacks")?;
    let other = format!("-gencode=arch={},code={lacking}", lacking.replace("sm", "compute"));
    job.overlaid(&format!(
        r#"WARPAS_LOG="$PWD/log" nvcc $CODE {other} "$SOURCES/histogram.cu" {LIBRARIES} -o program"#
    ))?;
    let log = job.plain("cut -f 1,2 log | sort")?;
    ensure!(
        log == format!("assembled\tsm_{}\npassed-on\t{lacking}\n", job.arguments.sm),
        "the log says:\n{log}"
    );
    job.prove("program")?;
    job.execute("program", "device says 77")
}

/// Without contraction both assemblers must give the same bits.
fn libraries(job: &Job) -> Result<()> {
    let build = |name| format!(r#"nvcc $CODE -fmad=false "$SOURCES/libraries.cu" {LIBRARIES} -o {name}"#);
    job.overlaid(&build("ours"))?;
    job.prove("ours")?;
    if !job.arguments.compile_only {
        job.plain(&build("theirs"))?;
        let (ours, theirs) = (job.plain("./ours")?, job.plain("./theirs")?);
        ensure!(ours == theirs, "with warpas it prints\n{ours}and with ptxas\n{theirs}");
    }
    Ok(())
}

fn device_launches(job: &Job) -> Result<()> {
    job.overlaid(r#"nvcc $CODE -rdc=true -c "$SOURCES/launches.cu" -o launches.o"#)?;
    job.prove("launches.o")?;
    job.overlaid(&format!("nvcc $CODE launches.o {LIBRARIES} -lcudadevrt -o launches"))?;
    job.execute("launches", "device says 480")
}

fn sanitizer(job: &Job) -> Result<()> {
    job.overlaid(&format!(r#"nvcc $CODE -lineinfo "$SOURCES/out_of_bounds.cu" {LIBRARIES} -o program"#))?;
    job.prove("program")?;
    let report = job.plain(&format!("{SANITIZER} ./program || true"))?;
    ensure!(report.contains("out_of_bounds.cu:4"), "the report does not name the line:\n{report}");
    Ok(())
}

fn clang(job: &Job, level: &str) -> Result<()> {
    let device = format!("--cuda-gpu-arch=sm_{} --no-cuda-include-ptx=all", job.arguments.sm);
    // clang includes this header of cuRAND's unasked, and a toolkit made of Python wheels may lack it.
    std::fs::write(job.folder.join("curand_mtgp32_kernel.h"), "")?;
    job.overlaid(&format!(
        r#"clang {level} {device} -idirafter . -fPIC -c "$SOURCES/histogram.cu" -o histogram.o"#
    ))?;
    job.prove("histogram.o")?;
    job.overlaid(&format!("nvcc --no-device-link histogram.o {LIBRARIES} -o histogram"))?;
    job.execute("histogram", "device says 77")
}

/// Uses a server and a cache of its own. The cache is first filled by NVIDIA's ptxas, which must not count.
fn sccache(job: &Job) -> Result<()> {
    let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let server =
        format!(r#"export SCCACHE_SERVER_PORT={port} SCCACHE_DIR="$PWD/cache" SCCACHE_IDLE_TIMEOUT=300; "#);
    let compile = |output| {
        format!(r#"{server} sccache "$(command -v nvcc)" $CODE -c "$SOURCES/histogram.cu" -o {output}"#)
    };
    let build_twice = || {
        job.plain(&compile("their.o"))?;
        job.overlaid(&compile("first.o"))?;
        job.plain(&format!("{server} sccache --zero-stats"))?;
        job.overlaid(&compile("second.o"))?;
        job.plain(&format!("{server} sccache --show-stats --stats-format=json"))
    };
    job.plain(&format!("{server} sccache --start-server"))?;
    let statistics = build_twice();
    job.plain(&format!("{server} sccache --stop-server"))?;
    let statistics: serde_json::Value = serde_json::from_str(&statistics?)?;
    let kinds = |name: &str| statistics["stats"][name]["counts"].as_object().map_or(0, |counts| counts.len());
    ensure!(
        kinds("cache_hits") > 0 && kinds("cache_misses") == 0,
        "the second build missed the cache: {statistics}"
    );
    job.prove("first.o")?;
    job.prove("second.o")
}

/// The script checks its results, and who made its code.
fn python(job: &Job, script: &str) -> Result<()> {
    let fresh = r#"TRITON_CACHE_DIR="$PWD/triton" TORCHINDUCTOR_CACHE_DIR="$PWD/inductor""#;
    job.overlaid(&format!(r#"{fresh} {PYTHON} "$SOURCES/{script}""#)).map(drop)
}

/// XLA compresses its executables, which hides the signature, so the proof is its log of the commands that it ran.
fn jax(job: &Job) -> Result<()> {
    let logging = "TF_CPP_MIN_LOG_LEVEL=0 TF_CPP_VMODULE=subprocess_compilation=3";
    let log = job.overlaid(&format!(
        r#"{logging} XLA_PYTHON_CLIENT_PREALLOCATE=false {PYTHON} "$SOURCES/jax_program.py" 2>&1"#
    ))?;
    let ours = job.overlaid(r#"printf '] %s/bin/ptxas ' "$CUDA_HOME""#)?;
    let mut commands = log.lines().filter(|line| line.contains(" -arch=sm_")).peekable();
    ensure!(commands.peek().is_some(), "XLA ran no assembler:\n{log}");
    ensure!(commands.all(|command| command.contains(&ours)), "XLA ran another assembler:\n{log}");
    Ok(())
}
