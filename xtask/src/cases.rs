//! The folder of launch files that a task works on.

use std::path::PathBuf;

use anyhow::Result;
use harness::cases::Filter;
pub use harness::cases::{Case, ptx_of};
use sass::Target;

#[derive(clap::Args)]
pub struct Selection {
    /// Searched for launch files, with its subfolders
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures"))]
    pub folder: PathBuf,
    #[command(flatten)]
    filter: Filter,
}

impl Selection {
    pub fn cases(&self) -> Result<Vec<Case>> {
        self.files("json")
    }

    pub fn files(&self, wanted: &str) -> Result<Vec<Case>> {
        self.filter.files(&self.folder, wanted)
    }
}

pub fn parse_target(name: &str) -> Result<Target, String> {
    Target::from_name(name).ok_or_else(|| format!("`{name}` is not a target"))
}
