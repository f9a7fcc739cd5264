//! `xtask occupancy`: holds the occupancy of `--explain` against the driver's, for a folder of launch files.

use anyhow::{Context, Result, anyhow, ensure};
use emulator::Launch;
use harness::cases::{Case, ptx_of};
use harness::gpu::Gpu;
use rayon::prelude::*;

use crate::assembler::Assemblers;
use crate::cases::Selection;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    assemblers: Assemblers,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let gpu = Gpu::open()?;
    let agrees = |case: &Case| {
        let (launch, report) = (Launch::read_outline(&case.path)?, tempfile::NamedTempFile::new()?);
        let Some(target) = launch.target_on(gpu.target()?) else { return Ok(None) };
        let flags = [("launch", &*case.path), ("json", report.path())]
            .map(|(option, path)| format!("--explain-{option}={}", path.display()));
        let cubin = arguments.assemblers.ours().assemble(&ptx_of(&launch)?, target, &flags)?;
        let theirs =
            gpu.load(&cubin.map_err(|refusal| anyhow!(refusal.summary()))?)?.resident_blocks(&launch)?;
        let report: serde_json::Value = serde_json::from_slice(&std::fs::read(&report)?)?;
        let kernel =
            report["functions"].as_array().and_then(|all| all.iter().find(|it| it["name"] == launch.entry));
        let ours = &kernel.context("the kernel is not explained")?["resident_blocks"];
        if *ours != theirs {
            println!("{}: {ours} blocks, and the driver says {theirs}", case.name);
        }
        Ok(Some(*ours == theirs))
    };
    let verdicts = arguments.selection.cases()?.par_iter().map(agrees).collect::<Result<Vec<_>>>()?;
    let (agreeing, all) =
        (verdicts.iter().filter(|&&it| it == Some(true)).count(), verdicts.iter().flatten().count());
    println!("{}: {agreeing} of {all} launches have the driver's occupancy", gpu.name()?);
    ensure!(agreeing == all, "{} differ", all - agreeing);
    Ok(())
}
