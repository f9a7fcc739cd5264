//! Compiles CUDA C++ to PTX with nvcc or clang.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{CudaRelease, Error, Target};

pub(crate) struct Compiler<'build> {
    program: PathBuf,
    args: &'build [OsString],
    /// That of an nvcc.
    pub release: Option<CudaRelease>,
}

pub(crate) struct Compiled {
    /// What the compiler printed.
    pub messages: String,
    pub dependencies: Vec<String>,
}

pub(crate) fn is_cuda(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "cu")
}

impl<'build> Compiler<'build> {
    pub fn find(chosen: Option<&Path>, args: &'build [OsString]) -> Result<Self, Error> {
        for name in ["NVCC", "CUDA_HOME", "CUDA_PATH"].into_iter().filter(|_| chosen.is_none()) {
            crate::tell_cargo("rerun-if-env-changed", name)?;
        }
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let existing = |directory: PathBuf, name: &str| {
            Some(directory.join(name).with_extension(env::consts::EXE_EXTENSION))
                .filter(|path| path.is_file())
        };
        let in_toolkit = |name| existing(variable(name)?.join("bin"), "nvcc");
        let on_path =
            |name| env::split_paths(&env::var_os("PATH")?).find_map(|directory| existing(directory, name));
        let program = (chosen.map(Path::to_owned))
            .or_else(|| variable("NVCC"))
            .or_else(|| ["CUDA_HOME", "CUDA_PATH"].into_iter().find_map(in_toolkit))
            .or_else(|| ["nvcc", "clang++"].into_iter().find_map(on_path));
        let missing =
            "a .cu file needs nvcc or clang++, and neither is on PATH; set NVCC, or build from PTX instead";
        let program = program.ok_or_else(|| Error::new(missing.into()))?;
        let version = Command::new(&program).arg("--version").output();
        let version = version.map_err(|error| Error::io("run", &program, &error))?.stdout;
        let release = CudaRelease::from_version_text(&String::from_utf8_lossy(&version)).ok();
        Ok(Self { program, args, release })
    }

    pub fn compile(&self, source: &Path, target: Target, ptx: &Path) -> Result<Compiled, Error> {
        let rules = ptx.with_extension("d");
        let mut command = Command::new(&self.program);
        if self.program.file_name().is_some_and(|name| name.to_string_lossy().contains("clang")) {
            command.args([
                "-x",
                "cuda",
                "--cuda-device-only",
                "-S",
                "-O3",
                &format!("--cuda-gpu-arch={target}"),
            ]);
        } else {
            command.args(["--ptx", &format!("-arch={}", target.name().replace("sm", "compute"))]);
        }
        command.args(["-MD", "-MF"]).arg(&rules).args(self.args).arg(source).arg("-o").arg(ptx);
        let output = command.output().map_err(|error| Error::io("run", &self.program, &error))?;
        let messages = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if !output.status.success() {
            let (program, source) = (self.program.display(), source.display());
            return Err(Error::new(format!("{program} failed on {source}:\n{}", messages.trim_end())));
        }
        let rules = std::fs::read_to_string(&rules).map_err(|error| Error::io("read", &rules, &error))?;
        Ok(Compiled { messages, dependencies: prerequisites(&rules) })
    }
}

/// The files after the colon of a rule for make.
fn prerequisites(rule: &str) -> Vec<String> {
    // The colon of a drive letter has no space after it.
    let files = rule.split_once(": ").map_or("", |(_, files)| files);
    let files = files.replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    files.split_whitespace().filter(|&word| word != "\\").map(|word| word.replace('\0', " ")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rule_may_span_lines_and_have_spaces_in_names() {
        let rule = "C:\\out\\k.ptx : k.cu \\\r\n    C:\\my\\ headers\\a.h \\\n /usr/include/b.h\n";
        assert_eq!(super::prerequisites(rule), ["k.cu", "C:\\my headers\\a.h", "/usr/include/b.h"]);
    }
}
