//! `xtask emulate`: assembles a folder of launch files and runs them in the emulator.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cubin::Cubin;
use emulator::{Launch, Settings};
use rayon::prelude::*;
use sass::Target;

use crate::assembler::Assemblers;
use crate::cases::{Case, Selection, parse_target, ptx_of};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, value_delimiter = ',', default_value = "sm_90", value_parser = parse_target)]
    target: Vec<Target>,
    #[command(flatten)]
    assemblers: Assemblers,
    /// An option for warpas
    #[arg(long, allow_hyphen_values = true)]
    flag: Vec<String>,
    /// Run FOLDER/NAME.cubin instead of assembling; `{}` in it stands for the target
    #[arg(long, value_name = "FOLDER")]
    cubins: Option<String>,
    /// Also run FOLDER/NAME.cubin, and compare the numbers of executed instructions
    #[arg(long, value_name = "FOLDER")]
    beside: Option<String>,
    /// How many interleavings to try
    #[arg(long, default_value_t = 1)]
    seeds: u64,
    /// Give up after this many warp instructions
    #[arg(long, default_value_t = 30_000_000)]
    limit: u64,
    /// Print a line for every case
    #[arg(long, short)]
    verbose: bool,
}

/// Executed instructions.
struct Counts {
    own: u64,
    beside: Option<u64>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (cases, mut failures) = (arguments.selection.cases()?, 0);
    for &target in &arguments.target {
        let verdicts: Vec<_> = cases.par_iter().map(|case| arguments.replay(case, target)).collect();
        let (mut passed, mut failed, mut logarithms) = (0, 0, Vec::new());
        for (case, verdict) in cases.iter().zip(verdicts) {
            match verdict {
                Ok(None) => {}
                Ok(Some(Counts { own, beside })) => {
                    passed += 1;
                    let ratio = beside.map(|beside| own as f64 / beside as f64);
                    logarithms.extend(ratio.map(f64::ln));
                    if arguments.verbose {
                        let ratio = ratio.map_or_else(String::new, |ratio| format!("{ratio:.3}x"));
                        println!("ok   {own:>9} {ratio} {target} {}", case.name);
                    }
                }
                Err(error) => {
                    failed += 1;
                    println!("FAIL {target} {}: {error:#}", case.name);
                }
            }
        }
        println!(
            "{target}: {passed} passed, {failed} failed, {} need another target",
            cases.len() - passed - failed
        );
        if !logarithms.is_empty() {
            let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
            println!("{target}: executed instructions, geometric mean of the ratios: {mean:.3}");
        }
        failures += failed;
    }
    ensure!(failures == 0, "{failures} runs failed");
    Ok(())
}

fn stored_cubin(folder: &str, case: &Case, target: Target) -> Result<Vec<u8>> {
    let path = PathBuf::from(folder.replace("{}", target.name())).join(format!("{}.cubin", case.name));
    std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
}

impl Arguments {
    /// Gives nothing for a case that the target cannot take.
    fn replay(&self, case: &Case, target: Target) -> Result<Option<Counts>> {
        let launch = Launch::read(&case.path)?;
        if launch.target > Some(target) {
            return Ok(None);
        }
        let cubin = match &self.cubins {
            Some(folder) => stored_cubin(folder, case, target)?,
            None => match self.assemblers.ours().assemble(&ptx_of(&launch)?, target, &self.flag)? {
                Ok(cubin) => cubin,
                Err(refusal) => bail!("not assembled: {}", refusal.summary()),
            },
        };
        let own = self.execute(&cubin, &launch, self.cubins.is_none())?;
        let beside = |folder: &String| {
            self.execute(&stored_cubin(folder, case, target)?, &launch, false).context("--beside")
        };
        Ok(Some(Counts { own, beside: self.beside.as_ref().map(beside).transpose()? }))
    }

    fn execute(&self, cubin: &[u8], launch: &Launch, preempts: bool) -> Result<u64> {
        let (cubin, mut instructions) = (Cubin::read(cubin)?, 0);
        for seed in 0..self.seeds {
            let settings = Settings {
                seed,
                preempts: preempts && seed % 2 == 0,
                instruction_limit: self.limit,
                ..Settings::default()
            };
            let failure = |problem: String| {
                if seed == 0 { anyhow!(problem) } else { anyhow!("seed {seed}: {problem}") }
            };
            let outcome =
                emulator::run(&cubin, launch, &settings).map_err(|fault| failure(fault.to_string()))?;
            launch.check(&outcome).map_err(failure)?;
            instructions = outcome.instructions();
        }
        Ok(instructions)
    }
}
