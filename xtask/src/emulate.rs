//! `xtask emulate`: assembles a folder of launch files and runs them in the emulator.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use cubin::Cubin;
use emulator::{Launch, Settings};
use rayon::prelude::*;
use sass::Target;

use crate::assembler::{Assembler, Assemblers};
use crate::cases::{Case, Selection, parse_target, ptx_of};
use crate::statistics::geometric_mean;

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
    /// Also run ptxas's cubin, or FOLDER/NAME.cubin, and compare executed instructions and modelled cycles
    #[arg(long, value_name = "FOLDER")]
    beside: Option<Option<String>>,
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

const MEASURES: [&str; 2] = ["executed instructions", "modelled cycles"];
const WORST_SHOWN: usize = 5;

/// One of each measure.
struct Counts {
    own: [u64; 2],
    beside: Option<[u64; 2]>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (cases, mut failures) = (arguments.selection.cases()?, 0);
    for &target in &arguments.target {
        let verdicts: Vec<_> = cases.par_iter().map(|case| arguments.replay(case, target)).collect();
        let (mut passed, mut failed, mut ratios) = (0, 0, Vec::new());
        for (case, verdict) in cases.iter().zip(verdicts) {
            match verdict {
                Ok(None) => {}
                Ok(Some(Counts { own, beside })) => {
                    passed += 1;
                    let ratio = beside.map(|beside| [0, 1].map(|at| own[at] as f64 / beside[at] as f64));
                    ratios.extend(ratio.map(|ratio| (ratio, case.name.as_str())));
                    if arguments.verbose {
                        let ratio = ratio.map(|[count, cycles]| format!("{count:.3}x {cycles:.3}x"));
                        println!("ok   {:>9} {} {target} {}", own[0], ratio.unwrap_or_default(), case.name);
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
        print_ratios(target, ratios);
        failures += failed;
    }
    ensure!(failures == 0, "{failures} runs failed");
    Ok(())
}

fn print_ratios(target: Target, mut ratios: Vec<([f64; 2], &str)>) {
    for (at, measure) in MEASURES.into_iter().enumerate() {
        if ratios.is_empty() {
            return;
        }
        let mean = geometric_mean(ratios.iter().map(|(ratio, _)| ratio[at]));
        println!("{target}: {measure}, geometric mean of the ratios: {mean:.3}; the worst:");
        ratios.sort_by(|first, second| second.0[at].total_cmp(&first.0[at]));
        ratios.iter().take(WORST_SHOWN).for_each(|(ratio, name)| println!("    {:.3} {name}", ratio[at]));
    }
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
        let cubin_of = |folder: &Option<String>, assembler: Assembler, flags: &[String]| match folder {
            Some(folder) => stored_cubin(folder, case, target),
            None => (assembler.assemble(&ptx_of(&launch)?, target, flags)?)
                .map_err(|refusal| anyhow!("not assembled: {}", refusal.summary())),
        };
        // ptxas's code need not stand preemption, and a comparison has to treat both alike.
        let preempts = self.cubins.is_none() && self.beside.is_none();
        let own =
            self.execute(&cubin_of(&self.cubins, self.assemblers.ours(), &self.flag)?, &launch, preempts)?;
        let beside = |folder| self.execute(&cubin_of(folder, self.assemblers.theirs(), &[])?, &launch, false);
        Ok(Some(Counts { own, beside: self.beside.as_ref().map(beside).transpose().context("--beside")? }))
    }

    fn execute(&self, cubin: &[u8], launch: &Launch, preempts: bool) -> Result<[u64; 2]> {
        let (cubin, mut counts) = (Cubin::read(cubin)?, [0; 2]);
        for seed in 0..self.seeds {
            let settings = Settings {
                seed,
                preempts: preempts && seed % 2 == 0,
                instruction_limit: self.limit,
                model_cycles: self.beside.is_some(),
                ..Settings::strict()
            };
            let failure = |problem: String| {
                if seed == 0 { anyhow!(problem) } else { anyhow!("seed {seed}: {problem}") }
            };
            let outcome =
                emulator::run(&cubin, launch, &settings).map_err(|fault| failure(fault.to_string()))?;
            launch.check(&outcome).map_err(failure)?;
            counts = [outcome.instructions(), outcome.cycles];
        }
        Ok(counts)
    }
}
