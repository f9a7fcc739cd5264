//! The target and flags of each PTX file in a folder.

use anyhow::{Result, anyhow};
use sass::Target;

use crate::cases::{Case, Selection, parse_target};

#[derive(clap::Args)]
pub struct Defaults {
    /// For files that no index.tsv lists; PTX for sm_90a is always assembled for sm_90a
    #[arg(long, default_value = "sm_90", value_parser = parse_target)]
    target: Target,
    /// An option for both assemblers
    #[arg(long, allow_hyphen_values = true)]
    flag: Vec<String>,
}

pub struct Job {
    pub file: Case,
    pub target: Target,
    pub flags: Vec<String>,
}

impl Job {
    pub fn options(&self) -> Vec<String> {
        std::iter::once(format!("-arch={}", self.target)).chain(self.flags.iter().cloned()).collect()
    }
}

impl Defaults {
    /// A row of the folder's `index.tsv` is the path, the target and the flags or `-`, separated by tabs.
    pub fn jobs(&self, selection: &Selection) -> Result<Vec<Job>> {
        let index = std::fs::read_to_string(selection.folder.join("index.tsv")).unwrap_or_default();
        let job = |file: Case| {
            let mut rows = index.lines().map(|line| line.split('\t').collect::<Vec<_>>());
            let row = rows.find(|row| row.len() > 2 && row[0].strip_suffix(".ptx") == Some(&file.name));
            let (target, flags) = match row {
                Some(row) => (parse_target(row[1]).map_err(|problem| anyhow!(problem))?, row[2]),
                None if std::fs::read_to_string(&file.path)?.contains(".target sm_90a") => {
                    (Target::Sm90a, "-")
                }
                None => (self.target, "-"),
            };
            let flags = flags.split(' ').filter(|&flag| flag != "-").map(String::from);
            Ok(Job { file, target, flags: flags.chain(self.flag.iter().cloned()).collect() })
        };
        selection.files("ptx")?.into_iter().map(job).collect()
    }
}
