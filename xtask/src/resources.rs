//! `xtask resources`: spills, occupancy and serialised `wgmma` beside ptxas, over a folder of PTX.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cubin::Cubin;
use rayon::prelude::*;
use sass::occupancy::resident_warps;
use sass::{Inst, Kind, Op, Target};

use crate::assembler::{Assembler, Assemblers, Refusal};
use crate::cases::{Selection, parse_target};
use crate::index::{Defaults, Job};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    assemblers: Assemblers,
    #[command(flatten)]
    defaults: Defaults,
    /// Keep the files that are for one of these targets
    #[arg(long, value_delimiter = ',', value_parser = parse_target)]
    only_targets: Vec<Target>,
    /// Also list the kernels on a lower step of occupancy
    #[arg(long, short)]
    verbose: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Spills {
    store_bytes: u64,
    load_bytes: u64,
    /// `LDL` and `STL` instructions inside loops, those of local arrays included.
    in_loops: u64,
    /// Functions whose `wgmma` instructions are serialised.
    serialized: u64,
}

/// What one assembler made of one file.
struct Usage {
    spills: Spills,
    /// By kernel.
    registers: BTreeMap<String, u32>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut jobs = arguments.defaults.jobs(&arguments.selection)?;
    jobs.retain(|job| arguments.only_targets.is_empty() || arguments.only_targets.contains(&job.target));
    let measure = |job| -> Result<_> {
        Ok([usage_of(&arguments.assemblers.ours(), job)?, usage_of(&arguments.assemblers.theirs(), job)?])
    };
    let results: Vec<_> = jobs.par_iter().map(measure).collect();

    println!(
        "Each pair is ours, then ptxas's.\n   bytes stored    bytes loaded  LDL, STL in loops  serialised"
    );
    let mut groups = BTreeMap::<_, [Spills; 2]>::new();
    let (mut kernels, mut lower, mut higher, mut failed) = (0, Vec::new(), 0, 0);
    for (job, result) in jobs.iter().zip(results) {
        let name = &job.file.name;
        let Ok([ours, theirs]) = result.inspect_err(|error| println!("FAIL {name}: {error:#}")) else {
            failed += 1;
            continue;
        };
        let spills = [ours.spills, theirs.spills];
        if spills != [Spills::default(); 2] {
            print_row(spills, name);
        }
        let group = ["-g", "-c"].into_iter().find(|group| job.flags.iter().any(|flag| flag == group));
        groups.entry(group).or_default().iter_mut().zip(spills).for_each(|(total, part)| total.add(part));
        for (kernel, &count) in &ours.registers {
            let Some(&reference) = theirs.registers.get(kernel) else { continue };
            let [our_warps, their_warps] = [count, reference].map(|count| resident_warps(job.target, count));
            kernels += 1;
            higher += usize::from(our_warps > their_warps);
            lower.extend(
                (our_warps < their_warps).then(|| format!("{count:7} {reference:7}  {name} {kernel}")),
            );
        }
    }
    for (group, totals) in groups {
        print_row(totals, &group.map_or("all whole programs".into(), |flag| format!("all with {flag}")));
    }
    lower.iter().filter(|_| arguments.verbose).for_each(|line| println!("{line}"));
    let share = 100.0 * lower.len() as f64 / f64::from(kernels.max(1));
    println!(
        "{kernels} kernels: {} ({share:.1}%) on a lower step of occupancy, {higher} on a higher one",
        lower.len()
    );
    ensure!(failed == 0, "{failed} files were not assembled");
    Ok(())
}

fn print_row([ours, theirs]: [Spills; 2], name: &str) {
    println!(
        "{:7} {:7} {:7} {:7} {:10} {:7} {:7} {:3}  {name}",
        ours.store_bytes,
        theirs.store_bytes,
        ours.load_bytes,
        theirs.load_bytes,
        ours.in_loops,
        theirs.in_loops,
        ours.serialized,
        theirs.serialized
    );
}

impl Spills {
    fn add(&mut self, other: Self) {
        self.store_bytes += other.store_bytes;
        self.load_bytes += other.load_bytes;
        self.in_loops += other.in_loops;
        self.serialized += other.serialized;
    }

    /// From what `-v` prints.
    fn reported(log: &str) -> Self {
        let total = |unit: &str| {
            let figures = log.split(['\n', ',']).filter_map(|part| part.trim().strip_suffix(unit));
            figures.filter_map(|bytes| bytes.parse::<u64>().ok()).sum()
        };
        Self {
            store_bytes: total(" bytes spill stores"),
            load_bytes: total(" bytes spill loads"),
            in_loops: 0,
            serialized: log.matches("wgmma.mma_async instructions are serialized").count() as u64,
        }
    }
}

fn usage_of(assembler: &Assembler, job: &Job) -> Result<Usage> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("output.cubin");
    let mut command = Command::new(assembler.path());
    command.arg("-v").args(job.options()).arg(&job.file.path).arg("-o").arg(&output);
    let finished = command.output().with_context(|| format!("cannot run {}", assembler.path().display()))?;
    let log = String::from_utf8_lossy(&finished.stderr).into_owned();
    ensure!(finished.status.success(), "{}", Refusal(log).summary());

    let cubin = Cubin::read(&std::fs::read(&output)?)?;
    let mut spills = Spills::reported(&log);
    for function in &cubin.functions {
        let decode = |(word, offset)| sass_encoders::decode(cubin.target, word, offset).ok();
        let insts = function.words().zip((0..).step_by(16)).map(decode);
        spills.in_loops += local_accesses_in_loops(&insts.collect::<Vec<_>>());
    }
    let registers = cubin.kernels().map(|kernel| (kernel.name.clone(), kernel.registers)).collect();
    Ok(Usage { spills, registers })
}

/// A word that cannot be decoded falls through.
fn local_accesses_in_loops(insts: &[Option<Inst>]) -> u64 {
    let is_local = |at: &usize| insts[*at].as_ref().is_some_and(|inst| matches!(inst.op, Op::LDL | Op::STL));
    let edges = (0..).zip(insts).flat_map(|(at, inst): (u32, _)| {
        let (op, is_guarded) = inst.as_ref().map_or((Op::NOP, false), |inst| {
            (
                inst.op,
                inst.guard().is_some()
                    || inst.op == Op::BRA && inst.uses().iter().any(|it| !it.is_constant()),
            )
        });
        let target =
            inst.iter().filter(|_| op == Op::BRA).flat_map(Inst::srcs).find_map(|source| match source.kind {
                Kind::Code(offset) => Some(offset / 16),
                _ => None,
            });
        let goes_on = is_guarded || !matches!(op, Op::BRA | Op::EXIT | Op::RET);
        goes_on.then_some(at + 1).into_iter().chain(target).map(move |next| (at, next))
    });
    let cycles = petgraph::algo::kosaraju_scc(&petgraph::graph::DiGraph::<(), ()>::from_edges(edges));
    let members = cycles.iter().filter(|cycle| cycle.len() > 1).flatten();
    members.map(|node| node.index()).filter(is_local).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spills_of_all_functions_add_up() {
        let log = "    8 bytes stack frame, 4 bytes spill stores, 12 bytes spill loads\n\
                   ptxas info    : Used 32 registers\n\
                   16 bytes stack frame, 16 bytes spill stores, 20 bytes spill loads\n";
        assert_eq!(Spills::reported(log), Spills { store_bytes: 20, load_bytes: 32, ..Spills::default() });
    }

    #[test]
    fn only_accesses_on_a_cycle_are_in_a_loop() {
        let listing =
            "STL [R1], R0\nagain:\nLDL R0, [R1]\n@P0 BRA again\ncold:\nLDL R2, [R1]\nEXIT\nBRA cold";
        let insts = sass_encoders::parse_listing(Target::Sm89, listing).unwrap();
        assert_eq!(local_accesses_in_loops(&insts.into_iter().map(Some).collect::<Vec<_>>()), 1);
    }
}
