//! The list of checks, and the kernel and launch of each.

use anyhow::Result;
use emulator::Launch;
use sass::Target;
use suites::forms::{self, Agreement, BLOCK, Form, Kernel};
use suites::links::Writer;
use suites::{fixtures, probes, random};

/// Enough to force spills in most kernels.
const FEW_REGISTERS: u32 = 24;

pub enum Check {
    Fixture(&'static str, Build),
    Probe(Writer),
    Form(Box<Form>),
    Random(u64),
}

#[derive(Clone, Copy)]
pub enum Build {
    Default,
    Unoptimised,
    Squeezed,
}

/// Where the results that a launch must give come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reference {
    LaunchFile,
    Emulator,
    /// The same GPU, with every instruction done before the next. That holds however the chip rounds.
    Serialised,
}

pub struct Subject {
    pub ptx: String,
    pub launch: Launch,
    pub build: Build,
    pub reference: Reference,
}

const BUILDS: [Build; 3] = [Build::Default, Build::Unoptimised, Build::Squeezed];

pub fn all(target: Target, programs: u64) -> Vec<Check> {
    let fixtures = fixtures::names().flat_map(|name| BUILDS.map(|build| Check::Fixture(name, build)));
    let probes = probes::writers(target).into_iter().map(Check::Probe);
    let forms =
        forms::all().into_iter().filter(|form| form.is_emulated(target)).map(|form| Check::Form(form.into()));
    fixtures.chain(probes).chain(forms).chain((0..programs).map(Check::Random)).collect()
}

impl Build {
    pub fn apply(self, options: &mut warpas::Options) {
        match self {
            Self::Default => {}
            Self::Unoptimised => options.opt_level = 0,
            Self::Squeezed => options.max_registers = Some(FEW_REGISTERS),
        }
    }
}

fn kernel_of(form: &Form) -> Kernel<'_> {
    Kernel::new(form, 0, 2 * BLOCK, 0)
}

impl Check {
    pub fn suite(&self) -> &'static str {
        match self {
            Self::Fixture(..) => "fixtures",
            Self::Probe(_) => "distances",
            Self::Form(_) => "forms",
            Self::Random(_) => "programs",
        }
    }

    pub fn name(&self) -> String {
        let own = match self {
            Self::Fixture(name, Build::Default) => (*name).into(),
            Self::Fixture(name, Build::Unoptimised) => format!("{name} at -O0"),
            Self::Fixture(name, Build::Squeezed) => format!("{name} in {FEW_REGISTERS} registers"),
            Self::Probe(writer) => writer.text.clone(),
            Self::Form(form) => form.text.clone(),
            Self::Random(seed) => format!("seed {seed}"),
        };
        format!("{}: {own}", self.suite())
    }

    /// Nothing if it needs a later target.
    pub fn subject(&self, target: Target) -> Result<Option<Subject>> {
        let (ptx, launch, build, reference) = match self {
            Self::Fixture(name, build) => {
                let folder = tempfile::tempdir()?;
                fixtures::unpack(folder.path())?;
                let launch = Launch::read(&folder.path().join(format!("{name}.json")))?;
                if launch.target > Some(target) {
                    return Ok(None);
                }
                (harness::cases::ptx_of(&launch)?, launch, *build, Reference::LaunchFile)
            }
            Self::Probe(writer) => (
                probes::module(writer, target),
                probes::launch(writer),
                Build::Default,
                Reference::Serialised,
            ),
            Self::Form(form) => {
                let kernel = kernel_of(form);
                (forms::module(&[&kernel], target), kernel.launch(), Build::Default, Reference::Emulator)
            }
            Self::Random(seed) => {
                let program = random::generate(*seed, target);
                let build = if seed % 4 == 3 { Build::Squeezed } else { Build::Default };
                let ptx = random::module(std::slice::from_ref(&program), target);
                (ptx, program.launch(), build, Reference::Emulator)
            }
        };
        Ok(Some(Subject { ptx, launch, build, reference }))
    }

    /// `is_emulated` says that `want` is from the emulator, whose approximations are not the hardware's.
    pub fn compare(
        &self,
        launch: &Launch,
        got: &[Vec<u8>],
        want: &[Vec<u8>],
        is_emulated: bool,
    ) -> Result<(), String> {
        match self {
            Self::Fixture(..) | Self::Random(_) => launch.compare(got, want),
            Self::Probe(writer) => {
                match &probes::differing(writer, &got[0], &want[0]).collect::<Vec<_>>()[..] {
                    [] => Ok(()),
                    [first, others @ ..] => {
                        Err(format!("wrong after `{first}`, and {} more readers", others.len()))
                    }
                }
            }
            Self::Form(form) => {
                let verdict = kernel_of(form).compare(got, want, is_emulated);
                if verdict.agreement == Agreement::Different { Err(verdict.example) } else { Ok(()) }
            }
        }
    }
}
