//! The two assemblers that the tasks compare.

use std::path::PathBuf;

pub use harness::assembler::{Assembler, Refusal, SIGNATURE};

#[derive(clap::Args)]
pub struct Assemblers {
    /// The assembler under test [default: the warpas beside this program]
    #[arg(long)]
    warpas: Option<PathBuf>,
    /// The reference
    #[arg(long, default_value = "ptxas")]
    ptxas: PathBuf,
}

impl Assemblers {
    pub fn ours(&self) -> Assembler {
        let beside = || Some(std::env::current_exe().ok()?.with_file_name("warpas"));
        Assembler(self.warpas.clone().or_else(beside).unwrap_or_else(|| "warpas".into()))
    }

    pub fn theirs(&self) -> Assembler {
        Assembler(self.ptxas.clone())
    }

    /// Further versions of ptxas, which `WARPAS_OLDER_PTXAS` lists in the manner of `PATH`.
    pub fn older(&self) -> Vec<Assembler> {
        let paths = std::env::var_os("WARPAS_OLDER_PTXAS").unwrap_or_default();
        std::env::split_paths(&paths).filter(|path| !path.as_os_str().is_empty()).map(Assembler).collect()
    }
}
