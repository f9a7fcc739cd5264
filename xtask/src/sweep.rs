//! `xtask sweep`: runs a folder of launch files on the GPU under every register limit.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cubin::Cubin;
use emulator::Launch;
use rayon::prelude::*;
use sass::Target;

use crate::assembler::Assemblers;
use crate::cases::{Case, Selection, ptx_of};
use crate::gpu::{CHECKED_RUNS, Gpu};

/// For benchmarks without `wgmma`, whose large buffers make each run slow.
const FEW_LIMITS: [u32; 4] = [24, 32, 64, 128];
const REGISTERS_PER_BLOCK: u32 = 1 << 16;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    assemblers: Assemblers,
    /// An option for warpas
    #[arg(long, allow_hyphen_values = true)]
    flag: Vec<String>,
}

/// Pairs of a case and a limit.
#[derive(Default)]
struct Tally {
    right: usize,
    /// Those of them whose code differs from that under every lower limit.
    distinct: usize,
    /// An instruction needs more registers than the limit, or the block more than a multiprocessor has.
    unfit: usize,
    failed: usize,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (gpu, cases) = (Gpu::open()?, arguments.selection.cases()?);
    println!("{}, {}", gpu.name()?, gpu.target()?);
    let sweep = |case: &Case| arguments.sweep(&gpu, case).with_context(|| case.name.clone());
    let tallies = cases.par_iter().with_max_len(1).map(sweep).collect::<Result<Vec<_>>>()?;
    let sum = |field: fn(&Tally) -> usize| tallies.iter().flatten().map(field).sum::<usize>();
    let (swept, failed) = (tallies.iter().flatten().count(), sum(|it| it.failed));
    println!(
        "{swept} cases: {} limits right ({} different cubins), {failed} failed, {} do not fit; {} cases need another GPU",
        sum(|it| it.right),
        sum(|it| it.distinct),
        sum(|it| it.unfit),
        cases.len() - swept
    );
    ensure!(failed == 0, "{failed} limits failed");
    Ok(())
}

impl Arguments {
    fn sweep(&self, gpu: &Gpu, case: &Case) -> Result<Option<Tally>> {
        let launch = Launch::read(&case.path)?;
        let Some(target) = launch.target_on(gpu.target()?) else { return Ok(None) };
        let ptx = ptx_of(&launch)?;
        let limits: Vec<u32> = match launch.is_benchmark && target != Target::Sm90a {
            true => FEW_LIMITS.into(),
            false => (24..=248).step_by(8).collect(),
        };
        let reference = || {
            let cubin = self.assemblers.theirs().assemble(&ptx, target, &[])?;
            gpu.load(&cubin.map_err(|refusal| anyhow!(refusal.summary()))?)?.run(&launch)
        };
        let want = launch.is_benchmark.then(reference).transpose().context("ptxas's cubin")?;
        let (mut tally, mut passed) = (Tally::default(), HashSet::new());
        for limit in limits {
            let outcome = self.assemble(&ptx, target, limit, &launch).and_then(|fitting| {
                let Some((cubin, code)) = fitting else { return Ok(false) };
                if !passed.contains(&code) {
                    check(gpu, &cubin, &launch, want.as_deref())?;
                    passed.insert(code);
                }
                Ok(true)
            });
            match outcome {
                Ok(true) => tally.right += 1,
                Ok(false) => tally.unfit += 1,
                Err(error) => {
                    tally.failed += 1;
                    println!("FAIL {} in {limit} registers: {error:#}", case.name);
                    ensure!(gpu.is_usable(), "a fault has ended the GPU's context");
                }
            }
        }
        Ok(Some(Tally { distinct: passed.len(), ..tally }))
    }

    /// The cubin, with its register count and code, unless the kernel does not fit.
    fn assemble(
        &self,
        ptx: &str,
        target: Target,
        limit: u32,
        launch: &Launch,
    ) -> Result<Option<(Vec<u8>, Code)>> {
        let limiting = [format!("-maxrregcount={limit}"), "--override-directive-values".into()];
        let bytes =
            match self.assemblers.ours().assemble(ptx, target, &[&self.flag[..], &limiting].concat())? {
                Ok(bytes) => bytes,
                Err(refusal) if refusal.lacks_registers() => return Ok(None),
                Err(refusal) => bail!("not assembled: {}", refusal.summary()),
            };
        let functions = Cubin::read(&bytes)?.functions;
        let kernel =
            functions.into_iter().find(|it| it.name == launch.entry).context("the kernel is missing")?;
        // Warps are dealt to four register files.
        let threads = launch.block.iter().product::<u32>().next_multiple_of(4 * 32);
        let fits = kernel.registers.next_multiple_of(8) * threads <= REGISTERS_PER_BLOCK;
        Ok(fits.then_some((bytes, (kernel.registers, kernel.code.bytes))))
    }
}

type Code = (u32, Vec<u8>);

fn check(gpu: &Gpu, cubin: &[u8], launch: &Launch, want: Option<&[Vec<u8>]>) -> Result<()> {
    let module = gpu.load(cubin)?;
    (0..CHECKED_RUNS).try_for_each(|_| {
        let got = module.run(launch)?;
        let verdict = want.map_or_else(|| launch.check_buffers(&got), |want| launch.compare(&got, want));
        verdict.map_err(|difference| anyhow!(difference))
    })
}
