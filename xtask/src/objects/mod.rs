//! Links our objects with ptxas's, both ways, and runs them against values that the host works out.

mod meetings;
mod signatures;

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cubin::Cubin;
use emulator::launch::{Buffer, Launch, Parameter};
use rayon::prelude::*;
use sass::Target;

use crate::assembler::{Assembler, Assemblers};
use crate::gpu::Gpu;

const SIGNATURES_PER_MODULE: u64 = 20;
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Arguments {
    /// How many random signatures to call, besides the cases in which lanes meet
    #[arg(long, default_value_t = 100)]
    count: u64,
    /// The seed of the first signature
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Targets to emulate
    #[arg(long, value_delimiter = ',', value_parser = crate::cases::parse_target, default_value = "sm_90", conflicts_with = "gpu")]
    target: Vec<Target>,
    /// Also run on the GPU what passes in the emulator
    #[arg(long)]
    gpu: bool,
    /// The reference is warpas 0.1, so leave out what its objects cannot do
    #[arg(long)]
    earlier_release: bool,
    #[arg(long, default_value = "nvlink")]
    nvlink: PathBuf,
    /// Where to write the PTX of what fails
    #[arg(long)]
    keep: Option<PathBuf>,
    #[command(flatten)]
    assemblers: Assemblers,
}

/// Two modules, and launches of the kernels of the first.
struct Pair {
    name: String,
    modules: [String; 2],
    /// With what each is about.
    launches: Vec<(String, Launch)>,
    /// Whether both objects hold weak functions, of which nvlink keeps the first.
    depends_on_order: bool,
    /// Whether the reference cannot take part, so that only our objects are linked.
    is_ours_only: bool,
}

fn header(target: Target) -> String {
    format!(".version 9.0\n.target {target}\n.address_size 64\n")
}

fn launch(entry: String, threads: u32, initial: Vec<u8>, expected: Vec<u8>) -> Launch {
    Launch {
        entry,
        grid: [1; 3],
        block: [threads, 1, 1],
        parameters: vec![Parameter::pointer_to(0)],
        buffers: vec![Buffer { initial, expected: Some(expected), ..Buffer::default() }],
        ..Launch::default()
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut gpu = arguments.gpu.then(Gpu::open).transpose()?;
    gpu.iter_mut().for_each(|gpu| gpu.patience = PATIENCE);
    let targets = gpu.as_ref().map_or(Ok(arguments.target.clone()), |gpu| gpu.target().map(|it| vec![it]))?;
    let place = gpu.as_ref().map_or(Ok("the emulator".into()), Gpu::name)?;
    let mut failed = 0;
    for target in targets {
        let end = arguments.seed + arguments.count;
        let calls = (arguments.seed..end).step_by(SIGNATURES_PER_MODULE as usize).map(|first| {
            signatures::pair(first..end.min(first + SIGNATURES_PER_MODULE), target, arguments.earlier_release)
        });
        let groups = [
            ("signatures", calls.collect()),
            ("meetings", meetings::pairs(target, arguments.earlier_release)),
        ];
        for (what, pairs) in groups {
            let check = |pair: &Pair| Linker { arguments, target, gpu: gpu.as_ref() }.check(pair);
            let failures: usize = pairs.par_iter().map(check).sum::<Result<_>>()?;
            let count: usize = pairs.iter().map(|pair| pair.launches.len()).sum();
            println!("{target}, {place}: {} of {count} {what} link and run both ways", count - failures);
            for pair in pairs.iter().filter(|pair| pair.is_ours_only) {
                println!("    of those, the {} {} only between our objects", pair.launches.len(), pair.name);
            }
            failed += failures;
        }
    }
    ensure!(failed == 0, "{failed} failed");
    Ok(())
}

struct Linker<'a> {
    arguments: &'a Arguments,
    target: Target,
    gpu: Option<&'a Gpu>,
}

impl Linker<'_> {
    /// Prints what is wrong, and returns how many launches that concerns.
    fn check(&self, pair: &Pair) -> Result<usize> {
        let assemblers = &self.arguments.assemblers;
        let ours = self.objects(&assemblers.ours(), pair, &["-c", "--verify-each"])?;
        let theirs = self.objects(&assemblers.theirs(), pair, &["-c"])?;
        let ways = [
            ("we call", &ours, &theirs),
            ("the reference calls", &theirs, &ours),
            ("both ours", &ours, &ours),
        ];
        let mut is_wrong = vec![false; pair.launches.len()];
        for (way, caller, callee) in ways.into_iter().skip(if pair.is_ours_only { 2 } else { 0 }) {
            for order in [[0, 1], [1, 0]].into_iter().take(1 + usize::from(pair.depends_on_order)) {
                let verdicts = self
                    .link(order.map(|at| [&caller[0], &callee[1]][at]))
                    .and_then(|linked| self.run(&linked, pair));
                match verdicts {
                    Ok(failures) => {
                        for (index, error) in failures {
                            let (about, launch) = &pair.launches[index];
                            println!("{} {}, {way}: {about}: {error:#}", self.target, launch.entry);
                            is_wrong[index] = true;
                        }
                    }
                    Err(error) => {
                        println!("{} {}, {way}: {error:#}", self.target, pair.name);
                        is_wrong.fill(true);
                    }
                }
            }
        }
        if let Some(folder) = self.arguments.keep.as_ref().filter(|_| is_wrong.contains(&true)) {
            std::fs::create_dir_all(folder)?;
            for (part, ptx) in ["caller", "callee"].iter().zip(&pair.modules) {
                std::fs::write(folder.join(format!("{}_{}_{part}.ptx", pair.name, self.target)), ptx)?;
            }
        }
        Ok(is_wrong.iter().filter(|&&wrong| wrong).count())
    }

    fn objects(
        &self,
        assembler: &Assembler,
        pair: &Pair,
        flags: &[&str],
    ) -> Result<Vec<Result<Vec<u8>, String>>> {
        let flags: Vec<String> = flags.iter().map(|&flag| flag.into()).collect();
        let object = |ptx: &String| {
            Ok(assembler.assemble(ptx, self.target, &flags)?.map_err(|refusal| refusal.summary()))
        };
        pair.modules.iter().map(object).collect()
    }

    fn link(&self, objects: [&Result<Vec<u8>, String>; 2]) -> Result<Vec<u8>> {
        let folder = tempfile::tempdir()?;
        let mut command = Command::new(&self.arguments.nvlink);
        command.arg(format!("-arch={}", self.target));
        for (index, object) in objects.into_iter().enumerate() {
            let path = folder.path().join(format!("{index}.cubin"));
            std::fs::write(&path, object.as_ref().map_err(|refusal| anyhow!("no object: {refusal}"))?)?;
            command.arg(path);
        }
        let linked = folder.path().join("linked.cubin");
        let finished = command.arg("-o").arg(&linked).output().context("cannot run nvlink")?;
        if !finished.status.success() {
            bail!("{}", String::from_utf8_lossy(&finished.stderr).lines().next().unwrap_or("nvlink failed"));
        }
        Ok(std::fs::read(linked)?)
    }

    /// The launches that fail. The emulator goes first, since a fault or a hang would end the GPU's context.
    fn run(&self, linked: &[u8], pair: &Pair) -> Result<Vec<(usize, anyhow::Error)>> {
        let (cubin, loaded) = (Cubin::read(linked)?, self.gpu.map(|gpu| gpu.load(linked)).transpose()?);
        let run = |launch: &Launch| -> Result<()> {
            let settings =
                emulator::Settings { instruction_limit: 1_000_000, ..emulator::Settings::strict() };
            launch.check(&emulator::run(&cubin, launch, &settings)?).map_err(|wrong| anyhow!(wrong))?;
            let Some(loaded) = &loaded else { return Ok(()) };
            launch.check_buffers(&loaded.run(launch)?).map_err(|wrong| anyhow!("on the GPU, {wrong}"))
        };
        let launches = pair.launches.iter().enumerate();
        Ok(launches.filter_map(|(index, (_, launch))| Some((index, run(launch).err()?))).collect())
    }
}
