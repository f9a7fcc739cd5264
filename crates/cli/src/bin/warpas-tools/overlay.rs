//! `warpas-tools overlay`: a CUDA toolkit made of links, in which only `bin/ptxas` is ours.
//!
//! nvcc runs the ptxas that lies beside it, whatever `PATH` says, so this is the way to redirect it.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// Prints shell commands that point nvcc, clang, Triton and XLA at the new toolkit:
/// eval "$(warpas-tools overlay DIR)"
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder, or an earlier overlay to bring up to date
    directory: PathBuf,
    /// The toolkit to link to [default: that of the nvcc on PATH]
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// Hand the architectures that warpas lacks to the toolkit's ptxas, with a notice each time
    #[arg(long)]
    pass_through: bool,
}

/// Marks a folder as ours to rebuild, and holds the path of its toolkit.
const MARKER: &str = ".warpas-overlay";

pub fn run(args: Args) -> Result<ExitCode> {
    let toolkit = find_toolkit(args.toolkit)?;
    let warpas = env::current_exe()?.with_file_name(program("warpas"));
    ensure!(warpas.is_file(), "{} is missing; it is installed together with warpas-tools", warpas.display());
    let theirs = toolkit.join("bin").join(program("ptxas"));
    ensure!(
        !args.pass_through || theirs.is_file(),
        "--pass-through needs {}, which is missing",
        theirs.display()
    );
    ensure!(!args.pass_through || cfg!(unix), "--pass-through needs a POSIX shell");

    let overlay = prepare(&args.directory, &toolkit)?;
    let bin = overlay.join("bin");
    link_entries(&toolkit, &overlay, &["bin".into()])?;
    link_entries(&toolkit.join("bin"), &bin, &[program("ptxas"), program("warpas")])?;
    // A copy, since clang follows a link to ptxas in order to find the toolkit around it.
    let copy = bin.join(program(if args.pass_through { "warpas" } else { "ptxas" }));
    fs::copy(&warpas, &copy).with_context(|| format!("cannot copy warpas to {}", copy.display()))?;
    let version = Command::new(&warpas).arg("--version").output()?.stdout;
    let version = String::from_utf8_lossy(&version).lines().next().unwrap_or_default().to_owned();
    if args.pass_through {
        write_script(&bin.join("ptxas"), &version, &dispatcher(&copy, &theirs)?)?;
    }
    if cfg!(unix) && bin.join("nvcc").is_symlink() {
        // nvcc finds its tools by the path that it is run under, so the link stays in this folder.
        let link = bin.join("nvcc.toolkit");
        fs::rename(bin.join("nvcc"), &link)?;
        write_script(&bin.join("nvcc"), &version, &format!("exec {} \"$@\"\n", quoted(unicode(&link)?)))?;
    }
    eprintln!("{} is {}, with warpas as its ptxas", overlay.display(), toolkit.display());
    std::io::stdout().write_all(variables(&overlay)?.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn program(name: &str) -> String {
    format!("{name}{}", env::consts::EXE_SUFFIX)
}

fn find_toolkit(given: Option<PathBuf>) -> Result<PathBuf> {
    let on_path = || {
        let search = env::var_os("PATH")?;
        let nvcc =
            env::split_paths(&search).find_map(|folder| folder.join(program("nvcc")).canonicalize().ok())?;
        Some(nvcc.parent()?.parent()?.to_owned())
    };
    let toolkit =
        given.or_else(on_path).context("there is no nvcc on PATH; name a toolkit with --toolkit")?;
    // An overlay stands for the toolkit that it was made from.
    let toolkit = fs::read_to_string(toolkit.join(MARKER)).map_or(toolkit, PathBuf::from);
    ensure!(
        toolkit.join("bin").is_dir(),
        "{} is not a CUDA toolkit: it has no bin folder",
        toolkit.display()
    );
    Ok(toolkit.canonicalize()?)
}

/// Makes the folder, or takes out of an earlier overlay what we put there and nothing else.
fn prepare(directory: &Path, toolkit: &Path) -> Result<PathBuf> {
    let existing = std::path::absolute(directory)?.ancestors().find_map(|path| path.canonicalize().ok());
    ensure!(
        existing.is_none_or(|path| !path.starts_with(toolkit)),
        "the overlay must lie outside the toolkit"
    );
    fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
    let overlay = directory.canonicalize()?;
    let is_usable = overlay.join(MARKER).is_file() || fs::read_dir(&overlay)?.next().is_none();
    ensure!(is_usable, "{} is neither empty nor an overlay; it was left as it is", overlay.display());
    fs::write(overlay.join(MARKER), unicode(toolkit)?)?;
    let bin = overlay.join("bin");
    remove_links(&overlay)?;
    fs::create_dir_all(&bin)?;
    remove_links(&bin)?;
    for ours in
        ["ptxas", "warpas", "nvcc"].map(|name| bin.join(program(name))).iter().filter(|path| path.exists())
    {
        fs::remove_file(ours)?;
    }
    Ok(overlay)
}

fn remove_links(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_symlink() {
            // Windows counts a link to a folder as a folder.
            fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))?;
        }
    }
    Ok(())
}

fn link_entries(from: &Path, into: &Path, except: &[String]) -> Result<()> {
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let name = entry?.file_name();
        if !except.iter().any(|excepted| OsStr::new(excepted) == name) {
            let link = into.join(&name);
            symlink(&from.join(&name), &link).with_context(|| format!("cannot create {}", link.display()))?;
        }
    }
    Ok(())
}

#[cfg(unix)]
fn symlink(original: &Path, link: &Path) -> std::io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

#[cfg(windows)]
fn symlink(original: &Path, link: &Path) -> std::io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if original.is_dir() { symlink_dir(original, link) } else { symlink_file(original, link) }
}

/// Compiler caches tell compilers apart by the contents of their files. Were nvcc a plain link, sccache
/// would answer with objects that NVIDIA's ptxas made; so each script names the build of warpas.
fn write_script(path: &Path, version: &str, commands: &str) -> Result<()> {
    fs::write(path, format!("#!/bin/sh\n# For {version}\n{commands}"))?;
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(())
}

/// A script that picks the assembler by the architecture alone, never because warpas refused the PTX.
fn dispatcher(ours: &Path, theirs: &Path) -> Result<String> {
    let numbers = warpas::Target::ALL.iter().map(|target| target.name().replace("sm", "*"));
    let supported = numbers.collect::<Vec<_>>().join(" | ");
    let (ours, theirs) = (quoted(unicode(ours)?), quoted(unicode(theirs)?));
    Ok(format!(
        r#"arch= previous=
for word; do
    case $previous in -arch | --gpu-name) arch=$word ;; esac
    case $word in -arch=* | --gpu-name=*) arch=${{word#*=}} ;; esac
    previous=$word
done
case $arch in '' | {supported}) exec {ours} "$@" ;; esac
echo "ptxas info    : warpas lacks $arch, so the toolkit's ptxas assembles this" >&2
exec {theirs} "$@"
"#
    ))
}

fn variables(overlay: &Path) -> Result<String> {
    let root = unicode(overlay)?;
    let [bin, nvcc, ptxas] = ["bin", "bin/nvcc", "bin/ptxas"].map(|part| quoted(&format!("{root}/{part}")));
    // Left to itself, XLA assembles in its own process with NVIDIA's libraries.
    let xla = quoted(&format!(
        "--xla_gpu_cuda_data_dir=\"{root}\" --xla_gpu_enable_libnvptxcompiler=false --xla_gpu_enable_libnvjitlink=false"
    ));
    let root = quoted(root);
    Ok(format!(
        "export PATH={bin}:\"$PATH\"\n\
         export CUDA_HOME={root} CUDA_PATH={root} CUDA_ROOT={root}\n\
         export NVCC={nvcc} CUDACXX={nvcc}\n\
         export TRITON_PTXAS_PATH={ptxas} TRITON_PTXAS_BLACKWELL_PATH={ptxas}\n\
         export XLA_FLAGS=\"${{XLA_FLAGS:+$XLA_FLAGS }}\"{xla}\n"
    ))
}

fn unicode(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not Unicode", path.display()))
}

/// As one word of a POSIX shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
