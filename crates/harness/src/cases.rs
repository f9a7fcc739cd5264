//! A folder of launch files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use emulator::Launch;

#[derive(clap::Args)]
pub struct Filter {
    /// Keep the cases whose name contains one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out the cases whose name contains one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    skip: Vec<String>,
}

pub struct Case {
    /// Its path within the folder, without the extension.
    pub name: String,
    pub path: PathBuf,
}

impl Filter {
    /// The files with the extension `wanted` in `root` and its subfolders, by name.
    pub fn files(&self, root: &Path, wanted: &str) -> Result<Vec<Case>> {
        let (mut cases, mut folders) = (Vec::new(), vec![root.to_owned()]);
        let mut seen = HashSet::new();
        while let Some(folder) = folders.pop() {
            // A link may lead back to a folder above it.
            if folder.canonicalize().is_ok_and(|real| !seen.insert(real)) {
                continue;
            }
            for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
                let path = entry?.path();
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|extension| extension == wanted) {
                    let name = path.strip_prefix(root)?.with_extension("").display().to_string();
                    cases.push(Case { name, path });
                }
            }
        }
        let any_in = |parts: &[String], name: &str| parts.iter().any(|part| name.contains(part));
        cases.retain(|case| {
            (self.only.is_empty() || any_in(&self.only, &case.name)) && !any_in(&self.skip, &case.name)
        });
        cases.sort_by(|first, second| first.name.cmp(&second.name));
        ensure!(!cases.is_empty(), "no .{wanted} file in {} matches", root.display());
        Ok(cases)
    }
}

pub fn ptx_of(launch: &Launch) -> Result<String> {
    let path: &Path = launch.ptx.as_ref().context("the launch file names no PTX")?;
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The architecture in a module's `.target`.
pub fn target_of(ptx: &str) -> Option<&str> {
    let directive = ptx.lines().find_map(|line| line.trim_start().strip_prefix(".target"))?;
    directive.trim_start().split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').next()
}

/// The module with another `.version` or `.target`.
pub fn with_directive(ptx: &str, directive: &str, value: &str) -> String {
    let replace = |line: &str| match line.trim_start().starts_with(directive) {
        true => format!("{directive} {value}\n"),
        false => format!("{line}\n"),
    };
    ptx.lines().map(replace).collect()
}

/// The options that make a cubin of the launch's kernel alone, as its program was built.
pub fn options_for(launch: &Launch) -> Vec<String> {
    [launch.assembler_options(), vec![format!("--entry={}", launch.entry)]].concat()
}
