//! `xtask replay`: runs a folder of launch files on a real GPU, and times them beside ptxas's cubins.

use anyhow::{Context, Result, anyhow, ensure};
use emulator::Launch;
use rayon::prelude::*;
use sass::Target;

use crate::assembler::{Assembler, Assemblers};
use crate::cases::{Case, Selection, ptx_of};
use crate::gpu::Gpu;
use crate::statistics::geometric_mean;

/// A missing wait does not show on every run.
pub const CHECKED_RUNS: usize = 3;
const TIMED_PAIRS: usize = 15;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    assemblers: Assemblers,
    /// An option for warpas
    #[arg(long, allow_hyphen_values = true)]
    flag: Vec<String>,
    /// Time every case beside ptxas, not only the benchmarks
    #[arg(long)]
    time: bool,
}

/// The cubins of a case: warpas's, and ptxas's if it is timed.
struct Assembled {
    ours: Vec<u8>,
    theirs: Option<Vec<u8>>,
}

/// Medians; the times are in microseconds.
struct Timing {
    ours: f64,
    theirs: f64,
    ratio: f64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (gpu, cases) = (Gpu::open()?, arguments.selection.cases()?);
    let target = gpu.target()?;
    println!("{}, {target}", gpu.name()?);
    let assembled: Vec<_> = cases.par_iter().map(|case| arguments.assemble(case, target)).collect();
    let (mut passed, mut failed, mut ratios) = (0, 0, Vec::new());
    for (case, cubins) in cases.iter().zip(assembled) {
        let Some(cubins) = cubins.transpose() else { continue };
        match cubins.and_then(|cubins| replay(&gpu, case, &cubins)) {
            Ok(timing) => {
                passed += 1;
                if let Some(Timing { ours, theirs, ratio }) = timing {
                    println!("{ratio:6.3}x {ours:9.1} us, ptxas {theirs:9.1} us  {}", case.name);
                    ratios.push(ratio);
                }
            }
            Err(error) => {
                failed += 1;
                println!("FAIL {}: {error:#}", case.name);
                ensure!(gpu.is_usable(), "a fault ends the GPU's context; go on with --skip {}", case.name);
            }
        }
    }
    if !ratios.is_empty() {
        let mean = geometric_mean(ratios.iter().copied());
        let worst = ratios.into_iter().fold(0.0, f64::max);
        println!("kernel time over ptxas's: geometric mean {mean:.3}, worst {worst:.3}");
    }
    println!("{passed} passed, {failed} failed, {} need another GPU", cases.len() - passed - failed);
    ensure!(failed == 0, "{failed} cases failed");
    Ok(())
}

/// What to assemble a launch for, if a GPU whose target is `newest` can take it.
pub fn target_for(launch: &Launch, newest: Target) -> Option<Target> {
    match launch.target {
        Some(Target::Sm90a) if newest == Target::Sm90 => Some(Target::Sm90a),
        Some(oldest) if oldest > newest => None,
        _ => Some(newest),
    }
}

impl Arguments {
    /// Gives nothing for a case that the GPU cannot take.
    fn assemble(&self, case: &Case, newest: Target) -> Result<Option<Assembled>> {
        let launch = Launch::read(&case.path)?;
        let Some(target) = target_for(&launch, newest) else { return Ok(None) };
        let ptx = ptx_of(&launch)?;
        let with = |assembler: Assembler, flags: &[String]| {
            assembler
                .assemble(&ptx, target, flags)?
                .map_err(|refusal| anyhow!("not assembled: {}", refusal.summary()))
        };
        let theirs =
            (self.time || launch.is_benchmark).then(|| with(self.assemblers.theirs(), &[])).transpose()?;
        Ok(Some(Assembled { ours: with(self.assemblers.ours(), &self.flag)?, theirs }))
    }
}

fn replay(gpu: &Gpu, case: &Case, cubins: &Assembled) -> Result<Option<Timing>> {
    let (launch, ours) = (Launch::read(&case.path)?, gpu.load(&cubins.ours)?);
    if !launch.is_benchmark {
        for _ in 0..CHECKED_RUNS {
            launch.check_buffers(&ours.run(&launch)?).map_err(|difference| anyhow!(difference))?;
        }
    }
    let Some(theirs) = &cubins.theirs else { return Ok(None) };
    let theirs = gpu.load(theirs)?;
    if launch.is_benchmark {
        let want = theirs.run(&launch).context("ptxas's cubin")?;
        launch.compare(&ours.run(&launch)?, &want).map_err(|difference| anyhow!(difference))?;
    }
    let pairs = gpu.time_in_turns([&ours, &theirs], &launch, TIMED_PAIRS)?;
    let median = |value: fn(&[f64; 2]) -> f64| {
        let mut values: Vec<f64> = pairs.iter().map(value).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    Ok(Some(Timing {
        ours: median(|pair| pair[0]),
        theirs: median(|pair| pair[1]),
        ratio: median(|pair| pair[0] / pair[1]),
    }))
}
