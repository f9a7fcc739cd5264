//! The text that the overlay writes: its ptxas, its nvcc, nvcc's profile, and the variables for a shell.

use std::path::Path;

use anyhow::{Context, Result};
use warpas::{CudaRelease, Target};
use warpas_cli::{LOG_VARIABLE, PROFILE_VARIABLE};

use super::name;
use super::nvcc::Nvcc;
use super::toolkit::Identity;
use crate::programs::XLA_STARTS_PTXAS;

/// Compiler caches tell compilers apart by the contents of their files. Were nvcc a plain link, sccache
/// would answer with objects that NVIDIA's ptxas made; so each script names the build of warpas.
fn script(build: &str, release: CudaRelease, commands: &str) -> String {
    format!("#!/bin/sh\n# For {build}, over CUDA {release}\n{commands}")
}

/// Stops once the toolkit has been replaced by another release, whose PTX may mean something else. The stamp
/// spares an unchanged toolkit the question.
pub fn guard(identity: &Identity, stamp: &Path) -> Result<String> {
    let [program, stamp, line] = [unicode(identity.program)?, unicode(stamp)?, &identity.line].map(quoted);
    Ok(format!(
        r#"if [ {program} -nt {stamp} ] || [ {program} -ot {stamp} ]; then
    case $({program} --version 2>&1) in *{line}*) ;; *)
        echo 'ptxas fatal   : The toolkit under this overlay has changed; run warpas-tools overlay again' >&2
        exit 255
    esac
fi
"#
    ))
}

/// Applies the overlay's copy of a profile. A compiler cache knows only the scripts, which name that copy by its
/// digest, so they stop once the original differs.
pub fn tuning(original: &str, copy: &Path) -> Result<String> {
    let [original, copy] = [original, unicode(copy)?].map(quoted);
    Ok(format!(
        r#"if ! cmp -s {original} {copy}; then
    echo 'ptxas fatal   : The profile of this overlay has changed; run warpas-tools overlay again' >&2
    exit 255
fi
export {PROFILE_VARIABLE}={copy}
"#
    ))
}

/// Picks the assembler by the architecture alone, never because warpas refused the PTX. It is no link, since
/// clang follows a link to ptxas in order to find the toolkit around it.
pub fn ptxas(
    build: &str,
    guard: &str,
    ours: &Path,
    release: CudaRelease,
    theirs: Option<&Path>,
) -> Result<String> {
    let ours = format!("exec {} --cuda-release={release} \"$@\"", quoted(unicode(ours)?));
    let Some(theirs) = theirs else { return Ok(script(build, release, &format!("{guard}{ours}\n"))) };
    let theirs = quoted(unicode(theirs)?);
    let supported: Vec<_> = Target::ALL.iter().map(|target| target.name().replace("sm", "*")).collect();
    let supported = supported.join(" | ");
    let commands = format!(
        r#"{guard}arch= previous=
for word; do
    case $previous in -arch | --gpu-name) arch=$word ;; esac
    case $word in -arch=* | --gpu-name=*) arch=${{word#*=}} ;; esac
    previous=$word
done
case $arch in '' | {supported}) {ours} ;; esac
printf 'ptxas info    : warpas lacks %s, so %s assembles this\n' "$arch" "the toolkit's ptxas" >&2
case $arch:${LOG_VARIABLE} in sm_*:?*)
    printf 'passed-on\t%s\t%s\n' "$arch" "$(printf %s "$*" | tr '\t\n' '  ')" >>"${LOG_VARIABLE}" || exit 255
esac
exec {theirs} "$@"
"#
    );
    Ok(script(build, release, &commands))
}

pub fn nvcc(build: &str, tuning: &str, link: &Path, release: CudaRelease, nvcc: &Nvcc) -> Result<String> {
    let [before, after] = [&nvcc.before, &nvcc.after]
        .map(|words| words.iter().map(|word| format!(" {}", quoted(word))).collect::<String>());
    Ok(script(build, release, &format!("{tuning}exec {}{before} \"$@\"{after}\n", quoted(unicode(link)?))))
}

/// The toolkit's profile, with the overlay's `bin` first wherever it sets `PATH`; conda's would put the real
/// one there. nvcc goes by the last such line, and sccache by the first.
pub fn profile(toolkit: &Path) -> Result<String> {
    let path = toolkit.join("bin").join(name::PROFILE);
    let theirs = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines = theirs.lines().map(|line| match line.split_once("+=") {
        Some((name, folders)) if name.trim() == "PATH" => format!("PATH += $(_HERE_):{}\n", folders.trim()),
        _ => format!("{line}\n"),
    });
    Ok(lines.collect::<String>() + "PATH += $(_HERE_):\n")
}

pub fn variables(overlay: &Path, has_nvcc: bool, for_triton: &str) -> Result<String> {
    let root = unicode(overlay)?;
    let [nvcc, ptxas] = [name::NVCC, for_triton].map(|name| quoted(&format!("{root}/bin/{name}")));
    let bin = quoted(&format!("{root}/bin"));
    let xla = quoted(&format!("--xla_gpu_cuda_data_dir=\"{root}\" {XLA_STARTS_PTXAS}"));
    let root = quoted(root);
    let nvcc = if has_nvcc { format!("export NVCC={nvcc} CUDACXX={nvcc}\n") } else { String::new() };
    Ok(format!(
        "export PATH={bin}:\"$PATH\"\n\
         export CUDA_HOME={root} CUDA_PATH={root} CUDA_ROOT={root}\n\
         {nvcc}\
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
