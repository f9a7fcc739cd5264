//! The conformance suite: every instruction form, assembled by warpas and by ptxas, and run on the same
//! edge and random values, on the GPU or in the emulator.

mod forms;
mod kernel;
mod matrices;
mod report;
mod values;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use emulator::launch::{Launch, Parameter};
use rayon::prelude::*;
use sass::Target;

use crate::assembler::{Assembler, Assemblers};
use crate::gpu::textures::Textures;
use crate::gpu::{self, Gpu};
use forms::Form;
use kernel::{BLOCK, Kernel};
use values::Agreement;

const KERNELS_PER_MODULE: usize = 48;
const HEADER_LINES: usize = 3;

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

enum Outcome {
    /// ptxas does not take the form for this target, or it assembles and needs what only the GPU has.
    Skipped,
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

    let gpu = arguments.gpu.then(Gpu::open).transpose()?;
    let mut machines: Vec<_> =
        arguments.emulate.iter().map(|&target| Machine { target, gpu: None }).collect();
    if let Some(gpu) = &gpu {
        machines.push(Machine { target: gpu.target()?, gpu: Some(gpu) });
    }
    let mut columns = Vec::new();
    for machine in machines {
        let threads = if machine.gpu.is_some() { 24 * BLOCK } else { 4 * BLOCK };
        let kernels: Vec<_> = forms
            .iter()
            .enumerate()
            .map(|(number, form)| Kernel::new(form, number, threads, arguments.seed))
            .collect();
        let modules = kernels
            .par_chunks(KERNELS_PER_MODULE)
            .map(|kernels| machine.suited_to(kernels).test(kernels, arguments));
        let outcomes = modules.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let place = machine.gpu.map_or(Ok("emulator".into()), Gpu::name)?;
        let column = report::Column { title: format!("{}, {place}", machine.target), outcomes };
        column.print(&forms, arguments.verbose);
        columns.push(column);
    }
    if let Some(path) = &arguments.coverage {
        std::fs::write(path, report::coverage(&forms, &columns))?;
    }
    ensure!(columns.iter().all(|column| column.passed(&forms)), "some forms failed or were refused");
    Ok(())
}

impl<'a> Machine<'a> {
    /// `wgmma` needs sm_90a.
    fn suited_to(self, kernels: &[Kernel]) -> Self {
        let has_wgmma = kernels.iter().any(|kernel| kernel.form.opcode() == "wgmma");
        if has_wgmma && self.target == Target::Sm90 { Self { target: Target::Sm90a, ..self } } else { self }
    }

    fn test(self, kernels: &[Kernel], arguments: &Arguments) -> Result<Vec<Outcome>> {
        let mut outcomes: Vec<_> = kernels.iter().map(|_| Outcome::Skipped).collect();
        let all: Vec<_> = kernels.iter().enumerate().collect();
        for theirs in self.assemble(&arguments.assemblers.theirs(), &[], all, &mut |_, _| {})? {
            let mut refuse =
                |index: usize, message: &str| outcomes[index] = Outcome::Refused(message.to_owned());
            let modules = match arguments.test_emulator {
                true => vec![Assembled { kernels: theirs.kernels, cubin: theirs.cubin.clone() }],
                false => {
                    self.assemble(&arguments.assemblers.ours(), &arguments.flag, theirs.kernels, &mut refuse)?
                }
            };
            let reference = self.load(&theirs.cubin)?;
            for ours in modules {
                if let Some(folder) = &arguments.keep {
                    let stem = folder.join(format!("{}_{}", self.target, ours.kernels[0].1.name));
                    std::fs::create_dir_all(folder)?;
                    std::fs::write(stem.with_extension("ptx"), self.module_text(&ours.kernels))?;
                    std::fs::write(stem.with_extension("warpas.cubin"), &ours.cubin)?;
                    std::fs::write(stem.with_extension("ptxas.cubin"), &theirs.cubin)?;
                }
                let loaded =
                    Self { gpu: self.gpu.filter(|_| !arguments.test_emulator), ..self }.load(&ours.cubin)?;
                for (index, kernel) in ours.kernels {
                    let outcome = compare(kernel, &loaded, &reference);
                    outcomes[index] = outcome.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")));
                }
            }
        }
        Ok(outcomes)
    }

    fn module_text(self, kernels: &[(usize, &Kernel)]) -> String {
        let lines: Vec<_> = kernels.iter().map(|(_, kernel)| kernel.ptx()).collect();
        let binds = kernels.iter().any(|(_, kernel)| kernel.form.uses_textures());
        let references =
            if binds { ".global .texref bound_texture; .global .surfref bound_surface;" } else { "" };
        format!(
            ".version 8.8\n.target {}\n.address_size 64 {references}\n{}\n",
            self.target,
            lines.join("\n")
        )
    }

    /// Assembles as many of the kernels as it can, in as few modules as it can.
    fn assemble<'k>(
        self,
        assembler: &Assembler,
        flags: &[String],
        kernels: Vec<(usize, &'k Kernel<'k>)>,
        refuse: &mut dyn FnMut(usize, &str),
    ) -> Result<Vec<Assembled<'k>>> {
        let (mut pending, mut modules) = (vec![kernels], Vec::new());
        while let Some(mut kernels) = pending.pop() {
            if kernels.is_empty() {
                continue;
            }
            let refusal = match assembler.assemble(&self.module_text(&kernels), self.target, flags)? {
                Ok(cubin) => {
                    modules.push(Assembled { kernels, cubin });
                    continue;
                }
                Err(refusal) => refusal,
            };
            let (count, mut line) = (kernels.len(), HEADER_LINES);
            kernels.retain(|&(index, _)| {
                line += 1;
                let error = refusal.errors().find(|&(at, _)| at == line);
                error.inspect(|(_, message)| refuse(index, message)).is_none()
            });
            if kernels.len() < count {
                pending.push(kernels);
            } else if let [(index, _)] = kernels[..] {
                refuse(index, &refusal.0.split_whitespace().take(60).collect::<Vec<_>>().join(" "));
            } else {
                pending.extend([kernels.split_off(count / 2), kernels]);
            }
        }
        Ok(modules)
    }

    fn load(self, cubin: &[u8]) -> Result<Loaded<'a>> {
        Ok(match self.gpu {
            Some(gpu) => Loaded::Gpu(gpu.load(cubin)?),
            None => Loaded::Emulator(Box::new(cubin::Cubin::read(cubin)?)),
        })
    }
}

struct Assembled<'k> {
    kernels: Vec<(usize, &'k Kernel<'k>)>,
    cubin: Vec<u8>,
}

fn compare(kernel: &Kernel, ours: &Loaded, theirs: &Loaded) -> Result<Outcome> {
    let (launch, textured) = (kernel.launch(), kernel.form.uses_textures());
    if (textured || kernel.form.text.contains(".oob")) && matches!(ours, Loaded::Emulator(_)) {
        return Ok(Outcome::Skipped);
    }
    // For sm_75 ptxas adds these products on the tensor cores, which round in a way that PTX leaves open.
    let is_turing = matches!(ours, Loaded::Emulator(cubin) if cubin.target == Target::Sm75);
    if is_turing && kernel.form.text.contains("m8n8k4.") && kernel.form.text.contains(".f32.f16.f16.") {
        return Ok(Outcome::Skipped);
    }
    let want = theirs.run(&launch, textured).context("ptxas's code")?;
    let verdict = kernel.compare(&ours.run(&launch, textured)?, &want);
    Ok(match verdict.agreement {
        Agreement::Identical => Outcome::Identical,
        Agreement::Equivalent => Outcome::Equivalent(verdict.example),
        Agreement::Different => Outcome::Failed(verdict.example),
    })
}

impl Loaded<'_> {
    fn run(&self, launch: &Launch, textured: bool) -> Result<Vec<Vec<u8>>> {
        match self {
            Self::Gpu(module) if textured => {
                let (textures, mut launch) = (Textures::new(module)?, launch.clone());
                let bytes =
                    textures.handles.as_flattened().iter().flat_map(|handle| handle.to_le_bytes()).collect();
                launch.parameters.push(Parameter { bytes, pointers: Vec::new() });
                module.run(&launch)
            }
            Self::Gpu(module) => module.run(launch),
            Self::Emulator(cubin) => {
                let outcome = emulator::run(cubin, launch, &emulator::Settings::default());
                Ok(outcome.map_err(|fault| anyhow!("{}", fault.to_string().replace('\n', " ")))?.buffers)
            }
        }
    }
}
