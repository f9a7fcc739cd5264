//! The conformance suite: every instruction form, assembled by warpas and by ptxas, and run on the same
//! edge and random values, on the GPU or in the emulator.

mod report;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use emulator::launch::{Launch, Parameter};
use harness::workers;
use rayon::prelude::*;
use sass::Target;
use suites::forms::{self, Agreement, BLOCK, Form, HEADER_LINES, Kernel, transfers};

use crate::assembler::{Assembler, Assemblers};
use crate::gpu::textures::Textures;
use crate::gpu::{self, Gpu};

const KERNELS_PER_MODULE: usize = 48;
/// A kernel takes a millisecond.
const HANG: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    assemblers: Assemblers,
    /// Targets to run in the emulator
    #[arg(long, value_delimiter = ',', value_parser = parse_target, required_unless_present = "gpu")]
    emulate: Vec<Target>,
    /// Run on the GPU
    #[arg(long)]
    gpu: bool,
    /// Test the emulator instead of warpas: run ptxas's code in it, beside the GPU
    #[arg(long, requires = "gpu")]
    test_emulator: bool,
    /// Only the forms that contain this text, or whose family does
    #[arg(long, default_value = "")]
    only: String,
    /// Only one form in this many, chosen by the seed
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    one_in: u64,
    /// Chooses the immediates and the random values
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// An option for warpas, such as -O0
    #[arg(long, allow_hyphen_values = true)]
    flag: Vec<String>,
    /// Also list the forms that differ only in a NaN's bits or within an approximation's bound
    #[arg(long)]
    verbose: bool,
    /// Write each module's PTX and both cubins into this folder
    #[arg(long)]
    keep: Option<PathBuf>,
    /// Write the coverage table to this file
    #[arg(long)]
    coverage: Option<PathBuf>,
    #[arg(long, hide = true)]
    worker: bool,
}

fn parse_target(name: &str) -> Result<Target> {
    Target::from_name(name).context("no such target")
}

#[derive(Clone, Copy)]
struct Machine<'a> {
    target: Target,
    /// The emulator if `None`.
    gpu: Option<&'a Gpu>,
}

enum Loaded<'a> {
    Gpu(gpu::Module<'a>),
    Emulator(Box<cubin::Cubin>),
}

#[derive(serde::Serialize, serde::Deserialize)]
enum Outcome {
    /// ptxas does not take the form for this target, or it assembles and needs what only the GPU has.
    Skipped,
    /// The driver refuses ptxas's cubin, so there is nothing to compare with.
    NoReference(String),
    Identical,
    Equivalent(String),
    Refused(String),
    Failed(String),
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut forms = forms::all();
    let mut random = fastrand::Rng::with_seed(arguments.seed);
    let wanted = |form: &Form| form.text.contains(&arguments.only) || form.family.contains(&arguments.only);
    forms.retain(|form| random.u64(..arguments.one_in) == 0 && wanted(form));
    ensure!(!forms.is_empty(), "no form is selected");

    let kernels = |numbers: Vec<usize>, blocks: usize| -> Vec<_> {
        let kernel = |number| Kernel::new(&forms[number], number, blocks * BLOCK, arguments.seed);
        numbers.into_iter().map(kernel).collect()
    };
    let gpu = arguments.gpu.then(Gpu::open).transpose()?;
    if let Some(gpu) = gpu.as_ref().filter(|_| arguments.worker) {
        let machine = Machine { target: gpu.target()?, gpu: Some(gpu) };
        return machine.test_all(&kernels(workers::assignment()?, 24), arguments).map(drop);
    }
    let mut columns = Vec::new();
    let mut add_column = |title, outcomes| {
        let column = report::Column { title, outcomes };
        column.print(&forms, arguments.verbose);
        columns.push(column);
    };
    for &target in &arguments.emulate {
        let kernels = kernels((0..forms.len()).collect(), 4);
        let mut outcomes = Machine { target, gpu: None }.test_all(&kernels, arguments)?;
        outcomes.sort_by_key(|&(number, _)| number);
        add_column(format!("{target}, emulator"), outcomes.into_iter().map(|(_, outcome)| outcome).collect());
    }
    if let Some(gpu) = &gpu {
        let outcomes = workers::supervise(forms.len(), HANG, Outcome::Failed, &mut |_, _| Ok(()))?;
        add_column(format!("{}, {}", gpu.target()?, gpu.name()?), outcomes);
    }
    if let Some(path) = &arguments.coverage {
        std::fs::write(path, report::coverage(&forms, &columns))?;
    }
    ensure!(columns.iter().any(report::Column::has_results), "no form was run");
    ensure!(columns.iter().all(|column| column.passed(&forms)), "some forms failed or were refused");
    Ok(())
}

/// The cubins that an assembler makes of all the forms that it takes, each with the family of its first.
pub fn cubins(
    assembler: &Assembler,
    flags: &[String],
    target: Target,
) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let forms = forms::all();
    let numbered = forms.iter().enumerate();
    let kernels: Vec<_> = numbered.map(|(number, form)| Kernel::new(form, number, BLOCK, 0)).collect();
    let machine = Machine { target, gpu: None };
    let modules = kernels.par_chunks(KERNELS_PER_MODULE).map(|kernels| {
        let modules = machine.assemble(assembler, flags, kernels.iter().collect(), &mut |_, _| {})?;
        Ok(modules
            .into_iter()
            .map(|module| (module.kernels[0].form.family, module.cubin))
            .collect::<Vec<_>>())
    });
    Ok(modules.collect::<Result<Vec<_>>>()?.concat())
}

impl<'a> Machine<'a> {
    /// The outcomes by form number, or none on the GPU, where each goes to the supervisor at once.
    fn test_all(self, kernels: &[Kernel], arguments: &Arguments) -> Result<Vec<(usize, Outcome)>> {
        let modules = kernels.par_chunks(KERNELS_PER_MODULE).map(|kernels| {
            let mut outcomes = Vec::new();
            let mut record = |number, outcome| match self.gpu {
                Some(_) => workers::finish(number, outcome),
                None => outcomes.push((number, outcome)),
            };
            self.suited_to(kernels).test(kernels.iter().collect(), arguments, &mut record)?;
            Ok(outcomes)
        });
        Ok(modules.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn suited_to(self, kernels: &[Kernel]) -> Self {
        let is_specific = kernels.iter().any(|kernel| kernel.form.needs_sm_90a());
        if is_specific && self.target == Target::Sm90 { Self { target: Target::Sm90a, ..self } } else { self }
    }

    fn test(self, kernels: Vec<&Kernel>, arguments: &Arguments, record: Record) -> Result<()> {
        let mut skip = |number, _: &str| record(number, Outcome::Skipped);
        for theirs in self.assemble(&arguments.assemblers.theirs(), &[], kernels, &mut skip)? {
            let mut refuse = |number, message: &str| record(number, Outcome::Refused(message.to_owned()));
            let modules = match arguments.test_emulator {
                true => vec![Assembled { kernels: theirs.kernels, cubin: theirs.cubin.clone() }],
                false => {
                    self.assemble(&arguments.assemblers.ours(), &arguments.flag, theirs.kernels, &mut refuse)?
                }
            };
            for ours in modules {
                self.test_module(ours, &theirs.cubin, arguments, record)?;
            }
        }
        Ok(())
    }

    fn test_module(
        self,
        ours: Assembled,
        theirs: &[u8],
        arguments: &Arguments,
        record: Record,
    ) -> Result<()> {
        if let Some(folder) = &arguments.keep {
            let stem = folder.join(format!("{}_{}", self.target, ours.kernels[0].name));
            std::fs::create_dir_all(folder)?;
            std::fs::write(stem.with_extension("ptx"), forms::module(&ours.kernels, self.target))?;
            std::fs::write(stem.with_extension("warpas.cubin"), &ours.cubin)?;
            std::fs::write(stem.with_extension("ptxas.cubin"), theirs)?;
        }
        let tested = Self { gpu: self.gpu.filter(|_| !arguments.test_emulator), ..self };
        match (tested.load(&ours.cubin), self.load(theirs), &ours.kernels[..]) {
            (Ok(loaded), Ok(reference), kernels) => {
                kernels.iter().for_each(|kernel| self.judge(kernel, &loaded, &reference, record));
            }
            (_, Err(error), [kernel]) => record(kernel.number, Outcome::NoReference(format!("{error:#}"))),
            (Err(error), _, [kernel]) => record(kernel.number, Outcome::Failed(format!("{error:#}"))),
            (.., kernels) => {
                for half in kernels.chunks(kernels.len().div_ceil(2)) {
                    self.test(half.to_vec(), arguments, record)?;
                }
            }
        }
        Ok(())
    }

    fn judge(self, kernel: &Kernel, ours: &Loaded, theirs: &Loaded, record: Record) {
        if !ours.can_run(kernel.form) {
            return record(kernel.number, Outcome::Skipped);
        }
        let (launch, form) = (kernel.launch(), kernel.form);
        // The emulator is slow, and need not wait for its turn on the GPU.
        let emulated = matches!(ours, Loaded::Emulator(_)).then(|| ours.run(&launch, form));
        let compare = || -> Result<Outcome> {
            let want = theirs.run(&launch, form).context("ptxas's code")?;
            let is_emulated = emulated.is_some() && self.gpu.is_some();
            let got = emulated.unwrap_or_else(|| ours.run(&launch, form))?;
            let verdict = kernel.compare(&got, &want, is_emulated);
            Ok(match verdict.agreement {
                Agreement::Identical => Outcome::Identical,
                Agreement::Equivalent => Outcome::Equivalent(verdict.example),
                Agreement::Different => Outcome::Failed(verdict.example),
            })
        };
        let outcome = || compare().unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")));
        match self.gpu {
            Some(gpu) => workers::judge(gpu, kernel.number, outcome),
            None => record(kernel.number, outcome()),
        }
    }

    /// Assembles as many of the kernels as it can, in as few modules as it can.
    fn assemble<'k>(
        self,
        assembler: &Assembler,
        flags: &[String],
        kernels: Vec<&'k Kernel<'k>>,
        refuse: &mut dyn FnMut(usize, &str),
    ) -> Result<Vec<Assembled<'k>>> {
        let (mut pending, mut modules) = (vec![kernels], Vec::new());
        while let Some(mut kernels) = pending.pop() {
            if kernels.is_empty() {
                continue;
            }
            let refusal =
                match assembler.assemble(&forms::module(&kernels, self.target), self.target, flags)? {
                    Ok(cubin) => {
                        modules.push(Assembled { kernels, cubin });
                        continue;
                    }
                    Err(refusal) => refusal,
                };
            let (count, mut line) = (kernels.len(), HEADER_LINES);
            kernels.retain(|kernel| {
                line += 1;
                let error = refusal.errors().find(|&(at, _)| at == line);
                error.inspect(|(_, message)| refuse(kernel.number, message)).is_none()
            });
            if kernels.len() < count {
                pending.push(kernels);
            } else if let [kernel] = kernels[..] {
                refuse(kernel.number, &refusal.0.split_whitespace().take(60).collect::<Vec<_>>().join(" "));
            } else {
                pending.extend([kernels.split_off(count / 2), kernels]);
            }
        }
        Ok(modules)
    }

    fn load(self, cubin: &[u8]) -> Result<Loaded<'a>> {
        Ok(match self.gpu {
            Some(gpu) => Loaded::Gpu(workers::alone(|| gpu.load(cubin))?),
            None => Loaded::Emulator(Box::new(cubin::Cubin::read(cubin)?)),
        })
    }
}

struct Assembled<'k> {
    kernels: Vec<&'k Kernel<'k>>,
    cubin: Vec<u8>,
}

type Record<'r> = &'r mut dyn FnMut(usize, Outcome);

impl Loaded<'_> {
    fn can_run(&self, form: &Form) -> bool {
        // That load needs memory which several GPUs share.
        let Self::Emulator(cubin) = self else { return !form.text.contains("ld_reduce") };
        form.is_emulated(cubin.target)
    }

    fn run(&self, launch: &Launch, form: &Form) -> Result<Vec<Vec<u8>>> {
        match self {
            Self::Gpu(module) if form.uses_textures() => {
                let (textures, mut launch) = (Textures::new(module)?, launch.clone());
                let bytes =
                    textures.handles.as_flattened().iter().flat_map(|handle| handle.to_le_bytes()).collect();
                launch.parameters.push(Parameter { bytes, pointers: Vec::new() });
                module.run(&launch)
            }
            Self::Gpu(module) => {
                let mut launch = launch.clone();
                if let Some(rank) = transfers::rank_of("%columns", &form.text) {
                    let strides: Vec<_> = (0..rank - 1).map(transfers::stride_after).collect();
                    let bytes = gpu::tensor_maps::im2col(&transfers::TENSOR_SIZES[..rank], &strides)?;
                    launch.parameters.push(Parameter { bytes, ..Parameter::pointer_to(2) });
                }
                module.run(&launch)
            }
            Self::Emulator(cubin) => {
                let outcome = emulator::run(cubin, launch, &emulator::Settings::strict());
                let buffers = outcome.and_then(emulator::Outcome::into_buffers);
                buffers.map_err(|fault| anyhow!("{}", fault.to_string().replace('\n', " ")))
            }
        }
    }
}
