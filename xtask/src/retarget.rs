//! `xtask retarget`: runs the first blocks of recorded launches on the GPU, and in the emulator as code for other targets.

use std::cell::OnceCell;

use anyhow::{Context, Result, anyhow, ensure};
use cubin::Cubin;
use emulator::launch::Comparison;
use emulator::{Launch, Settings};
use harness::cases::{options_for, with_directive};
use harness::noise::{Noise, floats_in};
use rayon::prelude::*;
use sass::Target;

use crate::assembler::{Assembler, Assemblers};
use crate::cases::{Case, Selection, parse_target, ptx_of};
use crate::gpu::Gpu;

type Buffers = Vec<Vec<u8>>;

/// The interleavings in which ptxas's code has to be right before a difference is laid to ours.
const SEEDS: u64 = 8;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, value_delimiter = ',', default_value = "sm_75,sm_86,sm_89", value_parser = parse_target)]
    target: Vec<Target>,
    #[command(flatten)]
    assemblers: Assemblers,
    /// The most blocks that a launch keeps
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    blocks: u32,
    /// Leave out a launch that then still runs more warp instructions
    #[arg(long, default_value_t = 1_000_000)]
    limit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Identical,
    Close,
    /// The blocks write nothing, so their agreement says little.
    Idle,
    /// ptxas refuses the PTX for the target.
    Unfit,
    /// ptxas's code does not end in the emulator.
    Unemulated,
    /// The code of both assemblers differs from the GPU's, as with a race or an uninitialised value.
    Unsettled,
    Failed,
}

const VERDICTS: [(Verdict, &str); 7] = [
    (Verdict::Identical, "identical"),
    (Verdict::Close, "within rounding"),
    (Verdict::Failed, "failed"),
    (Verdict::Unsettled, "differ with both assemblers"),
    (Verdict::Idle, "write nothing"),
    (Verdict::Unemulated, "do not end in the emulator"),
    (Verdict::Unfit, "need another target"),
];

pub fn run(arguments: &Arguments) -> Result<()> {
    let (gpu, cases) = (Gpu::open()?, arguments.selection.cases()?);
    let judge = |case: &Case| arguments.verdicts(&gpu, case).with_context(|| case.name.clone());
    let verdicts = cases.par_iter().with_max_len(1).map(judge).collect::<Result<Vec<_>>>()?;
    for (index, target) in arguments.target.iter().enumerate() {
        let count = |wanted: Verdict| verdicts.iter().filter(|each| each[index] == wanted).count();
        let counts = VERDICTS.map(|(verdict, words)| format!("{} {words}", count(verdict)));
        println!("{target}, against an {}: {}", gpu.name()?, counts.join(", "));
    }
    ensure!(!verdicts.concat().contains(&Verdict::Failed), "some launches failed");
    Ok(())
}

/// One launch, cut short.
struct Trial<'a> {
    arguments: &'a Arguments,
    gpu: &'a Gpu,
    launch: Launch,
    ptx: String,
    /// What ptxas's code gives on the GPU.
    want: OnceCell<Result<Buffers, String>>,
}

impl Arguments {
    /// One for each target.
    fn verdicts(&self, gpu: &Gpu, case: &Case) -> Result<Vec<Verdict>> {
        let mut launch = Launch::read(&case.path)?;
        launch.grid = first_blocks(launch.grid, self.blocks);
        let trial = Trial { arguments: self, gpu, ptx: ptx_of(&launch)?, launch, want: OnceCell::new() };
        let mut verdicts = Vec::new();
        for &target in &self.target {
            if verdicts.contains(&Verdict::Unemulated) {
                verdicts.push(Verdict::Unemulated);
                continue;
            }
            // After a fault on the GPU every later launch fails too, so the first to say so is the cause.
            let (verdict, remark) =
                trial.judge(target).inspect_err(|error| println!("{}: {error:#}", case.name))?;
            if let Some(remark) = remark {
                println!("{verdict:?} {target} {}: {remark}", case.name);
            }
            verdicts.push(verdict);
        }
        Ok(verdicts)
    }
}

/// The largest corner of `grid` with at most `most` blocks that fills x before y.
fn first_blocks(grid: [u32; 3], most: u32) -> [u32; 3] {
    let mut left = most;
    grid.map(|extent| {
        let kept = extent.clamp(1, left);
        left /= kept;
        kept
    })
}

impl Trial<'_> {
    /// Only a launch that has ended in the emulator runs on the GPU, since it may wait for a block that was cut.
    fn judge(&self, target: Target) -> Result<(Verdict, Option<String>)> {
        let assemblers = &self.arguments.assemblers;
        let reference = match self.assemble(&assemblers.theirs(), target)? {
            Ok(cubin) if self.launch.cluster.is_none() => cubin,
            _ => return Ok((Verdict::Unfit, None)),
        };
        let limit = self.arguments.limit;
        let theirs = match self.emulate(&reference, 0, limit) {
            Ok(buffers) => buffers,
            Err(why) => return Ok((Verdict::Unemulated, Some(why))),
        };
        let want = self.want.get_or_init(|| self.on_gpu().map_err(|error| format!("{error:#}")));
        let want = want.as_ref().map_err(|why| anyhow!("on the GPU: {why}"))?;
        let theirs = self.compare(&theirs, want);
        let ours = self.assemble(&assemblers.ours(), target)?;
        // Our code may well be a little longer.
        let ours = match ours.and_then(|cubin| self.emulate(&cubin, 0, limit.saturating_mul(4))) {
            Ok(buffers) => self.compare(&buffers, want),
            Err(why) => return Ok((Verdict::Failed, Some(why))),
        };
        let is_idle = self.launch.buffers.iter().map(|buffer| &buffer.initial).eq(want);
        let differs =
            |seed| self.emulate(&reference, seed, limit).is_ok_and(|got| self.compare(&got, want).is_err());
        Ok(match (ours, theirs) {
            (Ok(_), Ok(_)) if is_idle => (Verdict::Idle, None),
            (Ok(verdict), theirs) => (verdict, theirs.err().map(|how| format!("ptxas's code has {how}"))),
            (Err(how), Ok(_)) if !(1..SEEDS).any(differs) => (Verdict::Failed, Some(how)),
            (Err(how), _) => (Verdict::Unsettled, Some(how)),
        })
    }

    /// The outer error is a failure to run the assembler at all.
    fn assemble(&self, assembler: &Assembler, target: Target) -> Result<Result<Vec<u8>, String>> {
        let ptx = match self.launch.target > Some(target) {
            true => &with_directive(&self.ptx, ".target", target.name()),
            false => &self.ptx,
        };
        let cubin = assembler.assemble(ptx, target, &options_for(&self.launch))?;
        Ok(cubin.map_err(|refusal| format!("not assembled: {}", refusal.summary())))
    }

    fn emulate(&self, cubin: &[u8], seed: u64, instruction_limit: u64) -> Result<Buffers, String> {
        let cubin = Cubin::read(cubin).map_err(|error| error.to_string())?;
        let settings = Settings { seed, instruction_limit, ..Settings::strict() };
        let outcome = emulator::run(&cubin, &self.launch, &settings);
        outcome.and_then(emulator::Outcome::into_buffers).map_err(|fault| fault.to_string())
    }

    fn on_gpu(&self) -> Result<Buffers> {
        let target = self.launch.target_on(self.gpu.target()?).context("it needs another GPU")?;
        let cubin = self.assemble(&self.arguments.assemblers.theirs(), target)?;
        self.gpu.load(&cubin.map_err(|why| anyhow!(why))?)?.run(&self.launch)
    }

    fn compare(&self, got: &Buffers, want: &Buffers) -> Result<Verdict, String> {
        let mut verdict = Verdict::Identical;
        for (index, (buffer, (got, want))) in self.launch.buffers.iter().zip(got.iter().zip(want)).enumerate()
        {
            if buffer.comparison == Comparison::Scratch || got == want {
                continue;
            }
            let is_rounded = buffer.comparison == Comparison::Auto
                && Noise::new(&buffer.initial, want, &floats_in(&self.ptx)).rounding(got).is_some();
            if !is_rounded {
                buffer.compare(got, want).map_err(|how| format!("a difference in buffer {index}: {how}"))?;
            }
            verdict = Verdict::Close;
        }
        Ok(verdict)
    }
}

#[cfg(test)]
mod tests {
    use super::first_blocks;

    #[test]
    fn a_cut_grid_keeps_its_corner() {
        assert_eq!(first_blocks([100, 100, 1], 4), [4, 1, 1]);
        assert_eq!(first_blocks([2, 100, 3], 5), [2, 2, 1]);
        assert_eq!(first_blocks([1, 1, 3], 8), [1, 1, 3]);
    }
}
