//! `xtask cycles`: checks the cycle model against the GPU's clock.
//!
//! A loop runs with two trip counts, so that whatever comes before and after it cancels. One warp shows the
//! latency, and a full block shows the throughput.

mod loops;

use anyhow::{Context, Result, anyhow};
use cubin::Cubin;
use emulator::Settings;
use rayon::prelude::*;
use sass::{Code, Target};

use self::loops::Loop;
use crate::assembler::{Assembler, Assemblers};
use crate::cases::parse_target;
use crate::gpu::Gpu;
use crate::statistics::geometric_mean;

const FULL_BLOCK_WARPS: u32 = 32;
const WARPS_PER_SCHEDULER: f64 = FULL_BLOCK_WARPS as f64 / 4.0;
const TIMED_TRIPS: u32 = 200;
const MEASURES: [&str; 2] = ["one warp", "a full block"];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    assemblers: Assemblers,
    /// How many random mixtures of operations to add
    #[arg(long, default_value_t = 200)]
    mixtures: u64,
    /// Print the model's cycles for this target, and use no GPU
    #[arg(long, value_name = "TARGET", value_parser = parse_target)]
    model_only: Option<Target>,
}

/// The cycles of one iteration, for each of [`MEASURES`]. Those of a full block are for each warp of a scheduler.
type Cycles = [f64; 2];

pub fn run(arguments: &Arguments) -> Result<()> {
    let gpu = arguments.model_only.is_none().then(Gpu::open).transpose()?;
    let target = gpu.as_ref().map(Gpu::target).transpose()?.or(arguments.model_only).context("no target")?;
    let mixtures = (0..arguments.mixtures).map(|seed| loops::mixture(seed, target));
    let all: Vec<Loop> = loops::pure(target).chain(mixtures).collect();
    let assemble = |assembler: Assembler| -> Result<Vec<Vec<u8>>> {
        let cubin = |each: &Loop| {
            let cubin = assembler.assemble(&each.ptx(target), target, &[])?;
            cubin.map_err(|refusal| anyhow!("{}: {}", each.name, refusal.summary()))
        };
        all.par_iter().map(cubin).collect()
    };
    let ours = assemble(arguments.assemblers.ours())?;
    let modelled = ours.par_iter().map(|cubin| model(cubin, target)).collect::<Result<Vec<_>>>()?;
    let Some(gpu) = gpu else {
        for (each, [alone, full]) in all.iter().zip(modelled) {
            println!("{alone:6.0} {full:6.0}  {}", each.name);
        }
        return Ok(());
    };
    let measure_all =
        |cubins: &[Vec<u8>]| cubins.iter().map(|it| measure(&gpu, it)).collect::<Result<Vec<_>>>();
    let (measured, rival) = (measure_all(&ours)?, measure_all(&assemble(arguments.assemblers.theirs())?)?);
    println!(
        "{}; cycles by the model, the GPU and ptxas's code, for {}",
        gpu.name()?,
        MEASURES.join(" and ")
    );
    for (at, each) in all.iter().enumerate() {
        let [alone, full] = [0, 1]
            .map(|it| format!("{:6.0} {:6.0} {:6.0}", modelled[at][it], measured[at][it], rival[at][it]));
        println!("{alone} | {full}  {}", each.name);
    }
    for (at, measure) in MEASURES.into_iter().enumerate() {
        let ratios = |over: &[Cycles], under: &[Cycles]| -> Vec<f64> {
            over.iter().zip(under).map(|(over, under)| over[at] / under[at]).collect()
        };
        println!("{measure}, the model over the GPU: {}", summary(ratios(&modelled, &measured)));
        println!("{measure}, our code over ptxas's: {}", summary(ratios(&measured, &rival)));
    }
    Ok(())
}

fn summary(mut ratios: Vec<f64>) -> String {
    ratios.sort_by(f64::total_cmp);
    let [low, median, high] = [5, 50, 95].map(|percent| ratios[(ratios.len() - 1) * percent / 100]);
    let mean = geometric_mean(ratios.into_iter());
    format!("geometric mean {mean:.3}, median {median:.3}, nine in ten from {low:.2} to {high:.2}")
}

fn model(cubin: &[u8], target: Target) -> Result<Cycles> {
    let (cubin, settings) = (Cubin::read(cubin)?, Settings { model_cycles: true, ..Settings::default() });
    let run =
        |trips| emulator::run(&cubin, &loops::launch(1, trips), &settings).map_err(|it| anyhow!("{it}"));
    let (short, long) = (run(4)?, run(8)?);
    // The kernel has no other branch, so every instruction is in the profile.
    let code = Code { insts: long.profile.into_iter().map(|it| it.inst).collect(), ..Code::default() };
    let cost = sched::loop_costs(&code, target).pop().context("the loop is gone")?;
    Ok([(long.cycles - short.cycles) as f64 / 4.0, cost.throughput_cycles.into()])
}

fn measure(gpu: &Gpu, cubin: &[u8]) -> Result<Cycles> {
    let module = gpu.load(cubin)?;
    // The card may be shared, and an interruption only ever adds time.
    let least = |warps: u32, trips: u32| {
        (0..3).try_fold(f64::INFINITY, |least, _| -> Result<f64> {
            Ok(least.min(loops::elapsed(&module.run(&loops::launch(warps, trips))?[0])))
        })
    };
    let per_trip = |warps: u32| -> Result<f64> {
        Ok((least(warps, 2 * TIMED_TRIPS)? - least(warps, TIMED_TRIPS)?) / f64::from(TIMED_TRIPS))
    };
    Ok([per_trip(1)?, per_trip(FULL_BLOCK_WARPS)? / WARPS_PER_SCHEDULER])
}
