//! Assembles PTX into cubins from a build script, with no CUDA toolkit and no GPU.
//!
//! In `build.rs`:
//!
//! ```no_run
//! use warpas_build::Target;
//!
//! warpas_build::assemble(["kernels/saxpy.ptx"], [Target::Sm75, Target::Sm80, Target::Sm90]);
//! ```
//!
//! The crate then has a constant for each file, named after it:
//!
//! ```text
//! mod kernels {
//!     include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
//! }
//!
//! let image: &[u8] = kernels::SAXPY.image(major, minor); // for cuModuleLoadData
//! ```
//!
//! | Method of the constant | Gives |
//! |---|---|
//! | `cubin(major, minor)` | The best cubin for a device of that compute capability, if one fits |
//! | `ptx()` | The PTX, which the driver can compile for any newer device |
//! | `image(major, minor)` | That cubin, or else the PTX with a NUL at its end |
//!
//! The generated code depends on nothing but `core`.

#![warn(missing_docs)]

mod cuda;
mod generate;
mod jobs;

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

pub use warpas::{CudaRelease, Diagnostic, Location, Options, Severity, Target};

/// Assembles each file for each target with the default options; see [`Build::run`].
pub fn assemble(
    files: impl IntoIterator<Item = impl AsRef<Path>>,
    targets: impl IntoIterator<Item = Target>,
) {
    Build::new(files, targets).run();
}

/// A set of files to assemble, and how.
///
/// ```no_run
/// use warpas_build::{Build, Target};
///
/// Build::new(["kernels/softmax.cu"], [Target::Sm89, Target::Sm90a])
///     .compiler_arg("--use_fast_math")
///     .options(|options| options.line_info = true)
///     .run();
/// ```
#[must_use = "nothing happens until `run`"]
pub struct Build {
    files: Vec<PathBuf>,
    /// Oldest first.
    targets: Vec<Target>,
    /// All but their target.
    options: Options,
    profile: Option<PathBuf>,
    compiler: Option<PathBuf>,
    compiler_args: Vec<OsString>,
    out_dir: Option<PathBuf>,
    output_name: String,
}

/// Why a build failed. It displays as one or more diagnostics, each with its file and line.
#[derive(thiserror::Error)]
#[error("{text}")]
pub struct Error {
    text: String,
    diagnostics: Vec<Diagnostic>,
}

/// The same text as `Display`, since this is what a failing `main` shows.
impl std::fmt::Debug for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.text)
    }
}

impl Error {
    /// What the assembler said of the PTX, if that is why the build failed.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn new(text: String) -> Self {
        Self { text, diagnostics: Vec::new() }
    }

    fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        Self::new(format!("cannot {action} {}: {error}", path.display()))
    }
}

/// One file, assembled for one target.
struct Artifact {
    target: Target,
    cubin: PathBuf,
    ptx: String,
    warnings: Vec<String>,
    /// The headers that a `.cu` file included.
    dependencies: Vec<String>,
}

impl Build {
    /// A file whose name ends in `.cu` is CUDA C++, which needs nvcc or clang; any other is PTX.
    pub fn new(
        files: impl IntoIterator<Item = impl AsRef<Path>>,
        targets: impl IntoIterator<Item = Target>,
    ) -> Self {
        let mut targets: Vec<_> = targets.into_iter().collect();
        targets.sort_unstable();
        targets.dedup();
        Self {
            files: files.into_iter().map(|file| file.as_ref().to_owned()).collect(),
            targets,
            options: Options::new(Target::Sm75),
            profile: None,
            compiler: None,
            compiler_args: Vec::new(),
            out_dir: None,
            output_name: "kernels".into(),
        }
    }

    /// Changes the assembler's options. The target and the thread count are set for each job afterwards,
    /// and so is the release of CUDA for a file that nvcc compiles.
    pub fn options(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }

    /// Applies a profile from `warpas-tools tune`. The script runs again when the file changes.
    pub fn profile(mut self, file: impl Into<PathBuf>) -> Self {
        self.profile = Some(file.into());
        self
    }

    /// The nvcc or clang that compiles `.cu` files to PTX; it is taken for clang if its name says so.
    ///
    /// By default it is `$NVCC`, the nvcc of `$CUDA_HOME` or `$CUDA_PATH`, or else the first of `nvcc` and
    /// `clang++` that is on `PATH`.
    pub fn compiler(mut self, program: impl Into<PathBuf>) -> Self {
        self.compiler = Some(program.into());
        self
    }

    /// Adds an argument for that compiler, such as `-Iinclude`.
    pub fn compiler_arg(mut self, arg: impl Into<OsString>) -> Self {
        self.compiler_args.push(arg.into());
        self
    }

    /// Where the results go, instead of `$OUT_DIR`.
    pub fn out_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.out_dir = Some(directory.into());
        self
    }

    /// Writes `NAME.rs` instead of `kernels.rs`, for a script that makes several builds.
    pub fn output_name(mut self, name: impl Into<String>) -> Self {
        self.output_name = name.into();
        self
    }

    /// Builds, and on failure has cargo show the errors and ends the build script.
    pub fn run(self) {
        if let Err(error) = self.try_run() {
            let _ = error.text.lines().try_for_each(|line| tell_cargo("error", line));
            std::process::exit(1);
        }
    }

    /// Builds, tells cargo what to watch, and passes warnings on to it. Gives the path of the Rust file.
    ///
    /// # Errors
    ///
    /// If a file cannot be read, compiled or assembled. The errors of all files are gathered.
    pub fn try_run(mut self) -> Result<PathBuf, Error> {
        let mut inputs = self.files.iter().chain(&self.profile);
        inputs.try_for_each(|file| tell_cargo("rerun-if-changed", &file.to_string_lossy()))?;
        if let Some(path) = &self.profile {
            let profile = read_text(path)?.parse::<warpas::Profile>();
            self.options.profile =
                Some(profile.map_err(|error| Error::new(format!("{}: {error}", path.display())))?);
        }
        let names = generate::constant_names(&self.files)?;
        if self.targets.is_empty() {
            return Err(Error::new("the list of targets is empty".into()));
        }
        let directory = self.make_directory()?;
        let has_cuda = self.files.iter().any(|file| cuda::is_cuda(file));
        let compiler = has_cuda
            .then(|| cuda::Compiler::find(self.compiler.as_deref(), &self.compiler_args))
            .transpose()?;
        let files = self.files.iter().zip(&names);
        let work: Vec<_> =
            files.flat_map(|file| self.targets.iter().map(move |&target| (file, target))).collect();
        let results = jobs::map(&work, |&((file, name), target), threads| {
            let stem = directory.join(format!("{}-{target}", name.to_lowercase()));
            self.build_one(file, target, &stem, compiler.as_ref().filter(|_| cuda::is_cuda(file)), threads)
        });
        let artifacts = report(results)?;
        generate::write(&directory, names.iter().zip(artifacts.chunks(self.targets.len())))
    }

    fn make_directory(&self) -> Result<PathBuf, Error> {
        let out_dir = self.out_dir.clone().or_else(|| std::env::var_os("OUT_DIR").map(PathBuf::from));
        let out_dir = out_dir
            .ok_or_else(|| Error::new("OUT_DIR is not set; outside a build script, call `out_dir`".into()))?;
        let directory = out_dir.join(&self.output_name);
        std::fs::create_dir_all(&directory)
            .and_then(|()| std::path::absolute(&directory))
            .map_err(|error| Error::io("create", &directory, &error))
    }

    fn build_one(
        &self,
        file: &Path,
        target: Target,
        stem: &Path,
        compiler: Option<&cuda::Compiler>,
        threads: NonZeroUsize,
    ) -> Result<Artifact, Error> {
        let (mut ptx_path, mut warnings, mut dependencies) = (file.to_owned(), Vec::new(), Vec::new());
        if let Some(compiler) = compiler {
            ptx_path = stem.with_extension("ptx");
            let compiled = compiler.compile(file, target, &ptx_path)?;
            warnings.extend(Some(compiled.messages).filter(|text| !text.trim().is_empty()));
            dependencies = compiled.dependencies;
        }
        let ptx = read_text(&ptx_path)?;
        let mut options = self.options.clone();
        // The PTX from an nvcc is meant for the ptxas of its own toolkit.
        options.cuda_release = compiler.and_then(|compiler| compiler.release).unwrap_or(options.cuda_release);
        (options.target, options.threads) = (target, Some(threads));
        let name = ptx_path.display().to_string();
        let assembly =
            warpas::assemble_sources(&[warpas::Source::new(&name, &ptx)], &options).map_err(|error| {
                Error {
                    text: Vec::from_iter(describe(&name, &error.diagnostics)).join("\n"),
                    diagnostics: error.diagnostics,
                }
            })?;
        warnings.extend(describe(&name, &assembly.warnings));
        let cubin = stem.with_extension("cubin");
        generate::save(&cubin, &assembly.cubin)?;
        Ok(Artifact { target, cubin, ptx, warnings, dependencies })
    }
}

/// A lost instruction could leave cargo with stale cubins, so it is an error.
fn tell_cargo(instruction: &str, value: &str) -> Result<(), Error> {
    if value.contains('\n') {
        return Err(Error::new(format!(
            "cargo would take the line break in {value:?} for a new instruction"
        )));
    }
    writeln!(std::io::stdout(), "cargo::{instruction}={value}")
        .map_err(|error| Error::new(format!("cannot write to cargo: {error}")))
}

/// Each diagnostic as text that names its file, even where it has no line.
fn describe<'a>(file: &'a str, diagnostics: &'a [warpas::Diagnostic]) -> impl Iterator<Item = String> + 'a {
    diagnostics
        .iter()
        .map(move |each| if each.location.is_some() { each.to_string() } else { format!("{file}: {each}") })
}

/// Tells cargo of warnings and dependencies, and gathers the errors; what several targets share is said once.
fn report(results: Vec<Result<Artifact, Error>>) -> Result<Vec<Artifact>, Error> {
    let (mut artifacts, mut errors, mut diagnostics) = (Vec::new(), Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(artifact) => artifacts.push(artifact),
            Err(error) if !errors.contains(&error.text) => {
                errors.push(error.text);
                diagnostics.extend(error.diagnostics);
            }
            Err(_) => {}
        }
    }
    let mut said = std::collections::HashSet::new();
    for path in artifacts.iter().flat_map(|each| &each.dependencies).filter(|&path| said.insert(path)) {
        tell_cargo("rerun-if-changed", path)?;
    }
    for warning in artifacts.iter().flat_map(|each| &each.warnings).filter(|&text| said.insert(text)) {
        warning.lines().try_for_each(|line| tell_cargo("warning", line))?;
    }
    if errors.is_empty() { Ok(artifacts) } else { Err(Error { text: errors.join("\n"), diagnostics }) }
}

fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, &error))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
