//! `xtask fuzz`: runs random programs from warpas and from ptxas, and shrinks those that disagree.

mod judge;
mod shrink;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use sass::Target;
use serde_json::json;
use suites::random::{Program, generate, module};

use self::judge::{Finding, Judge, Kind};
use crate::assembler::Assemblers;
use crate::cases::parse_target;
use crate::gpu::Gpu;

/// A program that ends in the emulator takes milliseconds on the GPU.
const PATIENCE: Duration = Duration::from_secs(4);
/// Programs in one module. They share their options, which their seeds choose from this list.
const BATCH: u64 = 16;
const OPTIONS: &[&[&str]] = &[
    &[],
    &["-maxrregcount=24"],
    &["--verify-each"],
    &["-O0"],
    &[],
    &["-maxrregcount=40", "--verify-each"],
    &[],
    &["-O1"],
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Programs for each target
    #[arg(long, default_value_t = 128)]
    count: u64,
    /// Start no further program after this long
    #[arg(long)]
    seconds: Option<f64>,
    #[arg(long, value_delimiter = ',', default_value = "sm_90a", value_parser = parse_target)]
    target: Vec<Target>,
    /// Also run our code on the GPU
    #[arg(long)]
    gpu: bool,
    /// Compare with warpas at -O0, which is quicker and needs no ptxas
    #[arg(long)]
    no_ptxas: bool,
    #[command(flatten)]
    assemblers: Assemblers,
    /// Shrink this many failures, and write them to --out
    #[arg(long, default_value_t = 0)]
    shrink: usize,
    /// The longest time to spend on shrinking one
    #[arg(long, default_value_t = 60.0)]
    shrink_seconds: f64,
    #[arg(long, default_value = "target/fuzz")]
    out: PathBuf,
    /// Print the programs instead of running them
    #[arg(long)]
    print: bool,
    /// Write the programs and their launch files to --out instead
    #[arg(long)]
    save: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut gpu = arguments.gpu.then(Gpu::open).transpose()?;
    gpu.iter_mut().for_each(|gpu| gpu.patience = PATIENCE);
    let targets = match &gpu {
        Some(gpu) => {
            vec![Some(gpu.target()?).filter(|&target| target != Target::Sm90).unwrap_or(Target::Sm90a)]
        }
        None => arguments.target.clone(),
    };
    let mut failures = 0;
    for target in targets {
        let (ours, assemblers) = (arguments.assemblers.ours(), &arguments.assemblers);
        let theirs = if arguments.no_ptxas { assemblers.ours() } else { assemblers.theirs() };
        let (older, reference_is_ours) = (assemblers.older(), arguments.no_ptxas);
        let judge = Judge { ours, theirs, older, reference_is_ours, target, gpu: gpu.as_ref() };
        failures += arguments.run_target(&judge)?;
    }
    ensure!(failures == 0, "{failures} programs failed");
    Ok(())
}

fn options_for(seed: u64) -> Vec<String> {
    OPTIONS[(seed / BATCH) as usize % OPTIONS.len()].iter().map(|&option| option.into()).collect()
}

impl Arguments {
    fn run_target(&self, judge: &Judge) -> Result<usize> {
        let (target, seeds) = (judge.target, self.seed..self.seed + self.count);
        if self.print {
            let programs: Vec<_> = seeds.map(|seed| generate(seed, target)).collect();
            print!("{}", module(&programs, target));
            return Ok(0);
        }
        if self.save {
            seeds.into_iter().try_for_each(|seed| self.save(judge, &generate(seed, target)).map(drop))?;
            return Ok(0);
        }
        let (started, tried) = (Instant::now(), AtomicU64::new(0));
        // After a fault on the GPU, every later launch fails too.
        let goes_on = |_: &u64| {
            self.seconds.is_none_or(|limit| started.elapsed().as_secs_f64() < limit)
                && judge.gpu.is_none_or(Gpu::is_usable)
        };
        let batch = |index: u64| {
            let batch_seeds = (index * BATCH..(index + 1) * BATCH).filter(|seed| seeds.contains(seed));
            let programs: Vec<_> = batch_seeds.map(|seed| generate(seed, target)).collect();
            let options = options_for(index * BATCH);
            let findings = judge.try_all(&programs, &options)?;
            tried.fetch_add(programs.len() as u64, Ordering::Relaxed);
            for (program, finding) in &findings {
                println!("{target} seed {} {}: {finding}", program.seed, options.join(" "));
            }
            Ok(findings)
        };
        let batches = (seeds.start / BATCH..seeds.end.div_ceil(BATCH)).take_while(goes_on);
        let mut findings: Vec<_> = batches.par_bridge().map(batch).collect::<Result<Vec<_>>>()?.concat();
        findings.sort_by_key(|(program, _)| program.seed);
        let total = findings.len();
        let blames_ptxas = |finding: &Finding| finding.kind == Kind::ReferenceWrong;
        let (tried, failed) =
            (tried.into_inner(), findings.iter().filter(|(_, finding)| !blames_ptxas(finding)).count());
        println!(
            "{target}: {tried} programs from seed {}, {failed} failed, {} settled by a ptxas at -O0",
            self.seed,
            total - failed
        );
        // One of each kind of message comes before a second of any.
        let mut seen = BTreeMap::new();
        findings.sort_by_cached_key(|(_, finding)| {
            (
                blames_ptxas(finding),
                *seen.entry(finding.signature()).and_modify(|count| *count += 1).or_insert(0),
            )
        });
        findings.truncate(self.shrink);
        findings
            .into_par_iter()
            .try_for_each(|(program, finding)| self.save_shrunk(judge, program, &finding))?;
        Ok(failed)
    }

    fn save_shrunk(&self, judge: &Judge, program: Program, finding: &Finding) -> Result<()> {
        let options = options_for(program.seed);
        let (started, mut fails) = (Instant::now(), judge.reproducer(finding, &options));
        let program = shrink::shrink(program, |smaller| {
            started.elapsed().as_secs_f64() < self.shrink_seconds && fails(smaller)
        });
        let (path, lines) = self.save(judge, &program)?;
        let finding = judge
            .try_all(&[program], &options)?
            .pop()
            .map_or_else(|| "passes now".into(), |(_, finding)| finding.to_string());
        println!("{}.ptx {}, {lines} lines: {finding}", path.display(), options.join(" "));
        Ok(())
    }

    /// Returns the path without an extension, and the number of lines.
    fn save(&self, judge: &Judge, program: &Program) -> Result<(PathBuf, usize)> {
        let ptx = module(std::slice::from_ref(program), judge.target);
        std::fs::create_dir_all(&self.out)?;
        let path = self.out.join(format!("{}_{}", program.entry(), judge.target));
        std::fs::write(path.with_extension("ptx"), &ptx)?;
        if let Some(expected) = judge.expected(program) {
            write_launch(&path, program, judge.target, &expected)?;
        }
        Ok((path, ptx.lines().count()))
    }
}

/// A launch file for `warpas-tools run`, with every value in it.
fn write_launch(path: &Path, program: &Program, target: Target, expected: &[Vec<u8>]) -> Result<()> {
    let launch = program.launch();
    let words = |bytes: &[u8]| {
        let mut words: Vec<u32> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        words.truncate(if words.iter().all(|&word| word == 0) { 1 } else { words.len() });
        words
    };
    let buffer = |(buffer, expected): (&emulator::launch::Buffer, &Vec<u8>)| {
        let expect = (*expected != buffer.initial).then(|| words(expected));
        json!({"bytes": buffer.initial.len(), "init": words(&buffer.initial), "expect": expect})
    };
    let pointers = (0..launch.buffers.len()).map(|index| json!({"buffer": index}));
    let file = json!({
        "ptx": path.with_extension("ptx").file_name().map(|name| name.to_string_lossy()),
        "entry": launch.entry,
        "target": target.name(),
        "grid": launch.grid,
        "block": launch.block,
        "cluster": launch.cluster,
        "stack_bytes": launch.stack_bytes,
        "params": pointers.chain(program.arguments.map(|value| json!({"u32": value}))).collect::<Vec<_>>(),
        "buffers": launch.buffers.iter().zip(expected).map(buffer).collect::<Vec<_>>(),
    });
    Ok(std::fs::write(path.with_extension("json"), file.to_string())?)
}
