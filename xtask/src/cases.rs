//! A folder of launch files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use emulator::Launch;
use sass::Target;

#[derive(clap::Args)]
pub struct Selection {
    /// Searched for launch files, with its subfolders
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures"))]
    pub folder: PathBuf,
    /// Keep the cases whose name contains one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out the cases whose name contains one of these
    #[arg(long, value_delimiter = ',')]
    skip: Vec<String>,
}

pub struct Case {
    /// Its path within the folder, without the extension.
    pub name: String,
    pub path: PathBuf,
}

impl Selection {
    pub fn cases(&self) -> Result<Vec<Case>> {
        self.files("json")
    }

    pub fn files(&self, wanted: &str) -> Result<Vec<Case>> {
        let (mut cases, mut folders) = (Vec::new(), vec![self.folder.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
                let path = entry?.path();
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|extension| extension == wanted) {
                    let name = path.strip_prefix(&self.folder)?.with_extension("").display().to_string();
                    cases.push(Case { name, path });
                }
            }
        }
        let any_in = |parts: &[String], name: &str| parts.iter().any(|part| name.contains(part));
        cases.retain(|case| {
            (self.only.is_empty() || any_in(&self.only, &case.name)) && !any_in(&self.skip, &case.name)
        });
        cases.sort_by(|first, second| first.name.cmp(&second.name));
        ensure!(!cases.is_empty(), "no .{wanted} file in {} matches", self.folder.display());
        Ok(cases)
    }
}

pub fn ptx_of(launch: &Launch) -> Result<String> {
    let path: &Path = launch.ptx.as_ref().context("the launch file names no PTX")?;
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse_target(name: &str) -> Result<Target, String> {
    Target::from_name(name).ok_or_else(|| format!("`{name}` is not a target"))
}
