//! `xtask audit`: holds our code to what ptxas is seen to do on the same target.
//!
//! The scheduler and the hazard checker could share a wrong figure, and so would strict mode. So every
//! form that we emit has to occur in ptxas's output, and no distance may be below the smallest that ptxas leaves.

mod chains;
mod implicit;
mod pairs;
mod precedent;
mod probes;
mod record;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use cubin::Cubin;
use hazards::{Pair, Section};
use rayon::prelude::*;
use sass::{Flags, Inst, Kind, Mod, Op, OperandRef, Role, Target};
use sass_encoders::{INSTRUCTION_BYTES, decode, print};

use crate::assembler::{Assembler, Assemblers};
use crate::cases::parse_target;
use implicit::Bystanders;
use pairs::Pairs;
use precedent::Pairing;
use record::Record;

#[derive(clap::Args)]
pub struct Arguments {
    /// Folders that are searched for PTX files
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures"))]
    folders: Vec<PathBuf>,
    #[arg(long, value_delimiter = ',', default_value = "sm_75,sm_89,sm_90", value_parser = parse_target)]
    target: Vec<Target>,
    #[command(flatten)]
    assemblers: Assemblers,
    /// An option for warpas
    #[arg(long, allow_hyphen_values = true)]
    flag: Vec<String>,
    /// Also take the kernels of the conformance suite
    #[arg(long)]
    conformance: bool,
    /// What ptxas has been seen to do
    #[arg(long, value_name = "FILE", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/src/audit/ptxas.txt"))]
    evidence: PathBuf,
    /// Holds the exact pairs that it has been seen to use, as TARGET.txt; a target without a file has no such audit
    #[arg(long, value_name = "FOLDER", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../sched/src/precedent"))]
    pairs: PathBuf,
    /// Audit nothing: add ptxas's output for the PTX files and for generated probes to the evidence
    #[arg(long)]
    record: bool,
    /// Also record the cubins in this folder, which must be ptxas's
    #[arg(long, value_name = "FOLDER", requires = "record")]
    reference: Vec<PathBuf>,
    /// List every form and distance, not only those that fail
    #[arg(long, short)]
    verbose: bool,
}

/// One thing that an instruction's form consists of. Comparisons, types and the like combine freely with the
/// kinds of operand, so they are audited one by one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Trait {
    /// A letter for each operand's kind, and its width in registers.
    Operands(Vec<(char, usize)>),
    Modifier(Mod),
    /// A source's position, and the name of one of its flags.
    Flag(usize, &'static str),
}

/// What a body of code contains, each with an example.
#[derive(Default)]
struct Inventory {
    forms: BTreeMap<(Op, Trait), String>,
    distances: BTreeMap<Pairing, (u8, String)>,
    pairs: Pairs,
    bystanders: Bystanders,
    /// The shortest stall on each operation itself.
    stalls: BTreeMap<Op, u8>,
    instructions: usize,
}

fn operand_kind(operand: OperandRef) -> (char, usize) {
    let letter = match (operand.kind, operand.file()) {
        (_, Some(file)) if file.is_uniform() && !operand.regs[0].is_constant() => {
            if file.is_predicate() {
                'Q'
            } else {
                'U'
            }
        }
        (Kind::Const { .. }, _) if operand.regs.iter().any(|index| !index.is_constant()) => 'X',
        (Kind::Const { .. }, _) => 'C',
        (Kind::Imm(_), _) => 'I',
        // A register field holds a register, or zero; which of them is no part of the form.
        _ => '-',
    };
    (letter, if letter == 'U' { operand.regs.len() } else { 0 })
}

fn traits(inst: &Inst) -> impl Iterator<Item = Trait> {
    let is_uniform = inst.op.info().dsts.first().is_some_and(|role| matches!(role, Role::U | Role::Up));
    let kind = |(source, role): (OperandRef, &Role)| match operand_kind(source) {
        _ if *role == Role::I => ('-', 0),
        ('U' | 'Q', _) if is_uniform => ('-', 0),
        kind => kind,
    };
    let mut kinds: Vec<_> = inst.srcs().zip(inst.op.info().srcs).map(kind).collect();
    while kinds.pop_if(|kind| kind.0 == '-').is_some() {}
    let flags =
        inst.srcs().enumerate().filter(|(_, source)| !source.file().is_some_and(sass::File::is_predicate));
    let flags = flags.flat_map(|(position, source)| {
        (source.flags - Flags::REUSE).iter_names().map(move |(name, _)| Trait::Flag(position, name))
    });
    [Trait::Operands(kinds)].into_iter().chain(inst.mods.iter().copied().map(Trait::Modifier)).chain(flags)
}

impl std::fmt::Display for Trait {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Trait::Operands(kinds) => {
                write!(out, " with sources [{}]", kinds.iter().map(|kind| kind.0).collect::<String>())
            }
            Trait::Modifier(modifier) => write!(out, ".{}", modifier.name()),
            Trait::Flag(position, name) => write!(out, " with {name} on source {position}"),
        }
    }
}

impl Inventory {
    fn of(cubin: &Cubin, origin: &Path) -> Inventory {
        let (mut inventory, target) = (Inventory::default(), cubin.target);
        for function in &cubin.functions {
            let addresses = (0..).step_by(INSTRUCTION_BYTES as usize);
            let insts = function.words().zip(addresses).map(|(word, address)| decode(target, word, address));
            // Our own code always decodes; what we cannot read of ptxas's is no evidence.
            let Ok(insts) = insts.collect::<Result<Vec<_>, _>>() else { continue };
            let text = |index: usize| print(target, &insts[index], index as u32 * INSTRUCTION_BYTES);
            for (index, inst) in insts.iter().enumerate() {
                if inst.control.stall > 0 {
                    inventory.add_stall(inst.op, inst.control.stall);
                }
                for each in traits(inst) {
                    inventory
                        .forms
                        .entry((inst.op, each))
                        .or_insert_with(|| format!("{} in {}", text(index), origin.display()));
                }
            }
            let example =
                |earlier, later| format!("{}; {} in {}", text(earlier), text(later), origin.display());
            inventory.bystanders.add(target, &insts, example);
            let numbers = inventory.pairs.numbers(&insts);
            inventory.pairs.add_reuse(target, &insts, &numbers, example);
            hazards::for_each_pair(&Section::new(target, &insts, function), &mut |pair| {
                let example = || example(pair.earlier.inst, pair.later.inst);
                inventory.pairs.add_dependence(target, (&insts, &numbers), pair, example);
                inventory.add_distance(pair, example);
            });
            inventory.instructions += insts.len();
        }
        inventory
    }

    fn add_distance(&mut self, pair: Pair, example: impl FnOnce() -> String) {
        let is_closer =
            |pairing: &Pairing| self.distances.get(pairing).is_none_or(|known| pair.distance < known.0);
        if let Some(pairing) = Pairing::of(pair).filter(is_closer) {
            self.distances.insert(pairing, (pair.distance, example()));
        }
    }

    fn add_stall(&mut self, op: Op, stall: u8) {
        self.stalls.entry(op).and_modify(|known| *known = stall.min(*known)).or_insert(stall);
    }

    fn merged(mut self, other: Inventory) -> Inventory {
        for (form, example) in other.forms {
            self.forms.entry(form).or_insert(example);
        }
        for (pairing, found) in other.distances {
            if self.distances.get(&pairing).is_none_or(|known| found.0 < known.0) {
                self.distances.insert(pairing, found);
            }
        }
        self.pairs.merge(other.pairs);
        self.bystanders.merge(other.bystanders);
        other.stalls.into_iter().for_each(|(op, stall)| self.add_stall(op, stall));
        self.instructions += other.instructions;
        self
    }

    /// `make` gives the cubin for a file, or nothing if the target cannot take it.
    fn collect(
        files: &[PathBuf],
        target: Target,
        make: impl Fn(&Path) -> Result<Option<Vec<u8>>> + Sync,
    ) -> Result<Inventory> {
        let of_file = |path: &PathBuf| {
            let cubin = make(path)?
                .map(|bytes| Cubin::read(&bytes))
                .transpose()
                .with_context(|| path.display().to_string())?;
            Ok(cubin
                .filter(|cubin| cubin.target.sm() == target.sm())
                .map(|cubin| Inventory::of(&cubin, path))
                .unwrap_or_default())
        };
        files.par_iter().map(of_file).try_reduce(Inventory::default, |first, second| Ok(first.merged(second)))
    }

    fn assembled(
        (files, conformance): (&[PathBuf], bool),
        target: Target,
        assembler: &Assembler,
        flags: &[String],
    ) -> Result<Inventory> {
        let machine = fullest(target);
        let of_files = Inventory::collect(files, target, |path| {
            Ok(assembler.assemble(&std::fs::read_to_string(path)?, machine, flags)?.ok())
        })?;
        let suite =
            if conformance { crate::conformance::cubins(assembler, flags, machine)? } else { Vec::new() };
        let of_module = |(family, bytes): &(&str, Vec<u8>)| {
            anyhow::Ok(Inventory::of(&Cubin::read(bytes)?, Path::new(family)))
        };
        let of_suite = suite
            .par_iter()
            .map(of_module)
            .try_reduce(Inventory::default, |first, second| Ok(first.merged(second)))?;
        let of_probe = |ptx: String| {
            let bytes = assembler.assemble(&ptx, machine, flags)?;
            let bytes = bytes.map_err(|refusal| anyhow!("a probe is refused: {}", refusal.summary()))?;
            anyhow::Ok(Inventory::of(&Cubin::read(&bytes)?, Path::new("the probes")))
        };
        let of_probes = [vec![probes::module(machine)], chains::modules(machine)]
            .concat()
            .into_par_iter()
            .map(of_probe)
            .try_reduce(Inventory::default, |first, second| Ok(first.merged(second)))?;
        Ok(of_files.merged(of_suite).merged(of_probes))
    }
}

/// sm_90a takes all that sm_90 does, and counts as that target.
fn fullest(target: Target) -> Target {
    if target == Target::Sm90 { Target::Sm90a } else { target }
}

fn files_in(folders: &[PathBuf], extension: &str) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), folders.to_vec());
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
            let path = entry?.path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|own| own == extension) {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

fn name_of(pairing: Pairing) -> String {
    format!("{:?} {:?} {:?} to {:?}", pairing.dependence, pairing.file, pairing.earlier, pairing.later)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (sources, mut record) = (files_in(&arguments.folders, "ptx")?, Record::read(&arguments.evidence)?);
    if arguments.record {
        for &target in &arguments.target {
            let theirs = observe(arguments, &sources, target)?;
            theirs.forms.keys().for_each(|(op, each)| record.add(format!("{op:?}{each}"), target, 0));
            theirs
                .distances
                .iter()
                .for_each(|(&pairing, found)| record.add(name_of(pairing), target, found.0));
            theirs
                .stalls
                .iter()
                .for_each(|(op, &stall)| record.add(format!("Stall of {op:?}"), target, stall));
            for (name, floor) in theirs.bystanders.floors() {
                if floor.is_telling(theirs.instructions) || record.get(&name, target).is_some() {
                    record.add(name, target, floor.distance);
                }
            }
            if let Some(mut exact) = arguments.exact_record(target)? {
                theirs.pairs.record_in(&mut exact);
                std::fs::write(arguments.exact_path(target), exact.to_string())?;
            }
            println!("{target}: {} instructions recorded", theirs.instructions);
        }
        return record.write(&arguments.evidence);
    }
    let mut failures = 0;
    for &target in &arguments.target {
        let ours = Inventory::assembled(
            (&sources, arguments.conformance),
            target,
            &arguments.assemblers.ours(),
            &arguments.flag,
        )?;
        ensure!(ours.instructions > 0, "warpas assembled nothing for {target}");
        let (new, short) = (
            new_forms(target, &ours, &record, arguments.verbose),
            short_distances(target, &ours, &record, arguments.verbose),
        );
        let (forms, distances) = (ours.forms.len(), ours.distances.len());
        println!(
            "{target}: {} instructions; {new} of {forms} forms are new, {short} of {distances} distances short",
            ours.instructions
        );
        failures += new + short;
        if let Some(exact) = arguments.exact_record(target)? {
            let (unproven, pairs) = ours.pairs.audit(target, exact);
            println!("{target}: {unproven} of {pairs} exact pairs lack a precedent");
            failures += unproven;
        }
    }
    ensure!(failures == 0, "{failures} forms or distances have no precedent");
    Ok(())
}

impl Arguments {
    fn exact_path(&self, target: Target) -> PathBuf {
        self.pairs.join(format!("{}.txt", record::recorded_as(target)))
    }

    fn exact_record(&self, target: Target) -> Result<Option<sched::precedent::Record>> {
        let path = self.exact_path(target);
        if sched::precedent::record_of(target).is_none() && !path.exists() {
            return Ok(None);
        }
        let text =
            std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        sched::precedent::Record::parse(&text).map(Some).map_err(|line| anyhow!("malformed line: {line}"))
    }
}

fn observe(arguments: &Arguments, sources: &[PathBuf], target: Target) -> Result<Inventory> {
    let ptxas = arguments.assemblers.theirs();
    let stored = Inventory::collect(&files_in(&arguments.reference, "cubin")?, target, |path| {
        Ok(Some(std::fs::read(path)?))
    })?;
    let assembled = Inventory::assembled((sources, arguments.conformance), target, &ptxas, &[])?;
    Ok(stored.merged(assembled))
}

fn new_forms(target: Target, ours: &Inventory, record: &Record, verbose: bool) -> usize {
    let mut failures = 0;
    for ((op, each), example) in &ours.forms {
        let name = format!("{op:?}{each}");
        match record.get(&name, target) {
            Some(_) if verbose => println!("ok    {target} {name}"),
            Some(_) => {}
            None if precedent::is_mirror_image(*op, each) => {
                println!("note  {target} {name} occurs only as its mirror image")
            }
            None if precedent::is_vouched_for_by_gpu(target, each) => {
                println!("note  {target} {name} has only the GPU's word")
            }
            None => {
                failures += 1;
                println!("NEW   {target} {name}: {example}");
            }
        }
    }
    failures
}

fn short_distances(target: Target, ours: &Inventory, record: &Record, verbose: bool) -> usize {
    let mut failures = 0;
    for (op, &stall) in ours.stalls.iter().filter(|(op, _)| precedent::stall_may_matter(**op)) {
        if let Some(smallest) =
            record.get(&format!("Stall of {op:?}"), target).filter(|&smallest| stall < smallest)
        {
            failures += 1;
            println!("SHORT {target} Stall of {op:?}: {stall}, ptxas {smallest}");
        }
    }
    for (name, implicit::Floor { distance, example, .. }) in ours.bystanders.floors() {
        if let Some(smallest) = record.get(&name, target).filter(|&it| implicit::binds(it) && *distance < it)
        {
            failures += 1;
            println!("SHORT {target} {name}: {distance}, ptxas {smallest}: {example}");
        }
    }
    for (&pairing, &(distance, ref example)) in &ours.distances {
        let precedents = precedent::stronger_than(pairing);
        let line = format!("{target} {}: {distance}", name_of(pairing));
        match precedents.filter_map(|known| record.get(&name_of(known), target)).min() {
            Some(smallest) if distance >= smallest && verbose => println!("ok    {line}, ptxas {smallest}"),
            Some(smallest) if distance >= smallest => {}
            Some(smallest) if precedent::is_safe_at_once(pairing) => {
                println!("note  {line}, ptxas {smallest} for the rate of the unit")
            }
            Some(smallest) => {
                failures += 1;
                println!("SHORT {line}, ptxas {smallest}: {example}");
            }
            None => println!("ALONE {line}, ptxas has no such pair: {example}"),
        }
    }
    failures
}
