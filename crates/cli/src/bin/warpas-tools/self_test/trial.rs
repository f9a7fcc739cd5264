//! Runs one check, and if it fails, finds out what can be learnt about why.

use anyhow::{Result, anyhow};
use cubin::Cubin;
use emulator::Settings;
use harness::cases::with_directive;
use harness::gpu::{CHECKED_RUNS, Gpu};
use sass::Target;
use suites::mutation::Subject as Mutant;
use warpas::Source;
use warpas::internal::Debugging;

use super::checks::{Check, Reference, Subject};
use super::report::Outcome;

type Buffers = Vec<Vec<u8>>;

pub struct Bench<'a> {
    pub gpu: &'a Gpu,
    pub target: Target,
    /// By how many cycles to shorten the stalls of the probes.
    pub cut: u8,
}

/// A check with all that the CPU can do for it.
pub struct Trial<'a> {
    check: &'a Check,
    subject: Subject,
    cubin: Vec<u8>,
    known: Known,
}

enum Known {
    Results(Buffers),
    /// Those of this cubin on the GPU.
    Code(Vec<u8>),
}

impl Bench<'_> {
    fn assemble(&self, subject: &Subject, serialize: bool) -> Result<Result<Vec<u8>, warpas::Error>> {
        let mut options = warpas::Options::new(self.target.name().parse()?);
        subject.build.apply(&mut options);
        let (source, debugging) =
            (Source::new("test.ptx", &subject.ptx), Debugging { serialize, ..Debugging::default() });
        Ok(warpas::internal::assemble(&[source], &options, &debugging, &()).map(|assembly| assembly.cubin))
    }

    /// Nothing if the check is for another target.
    pub fn prepare<'a>(&self, check: &'a Check) -> Result<Option<Trial<'a>>> {
        let Some(subject) = check.subject(self.target)? else { return Ok(None) };
        let mut cubin = match self.assemble(&subject, false)? {
            // The list has the forms of every target, and mixes of modifiers that none takes.
            Err(refusal)
                if matches!(check, Check::Form(_)) && !refusal.to_string().contains("Internal error") =>
            {
                return Ok(None);
            }
            cubin => cubin?,
        };
        let known = match subject.reference {
            Reference::LaunchFile => {
                let buffers = subject.launch.buffers.iter();
                Known::Results(
                    buffers.map(|each| each.expected.as_ref().unwrap_or(&each.initial).clone()).collect(),
                )
            }
            Reference::Emulator => {
                let outcome = emulator::run(&Cubin::read(&cubin)?, &subject.launch, &Settings::strict());
                let results = outcome.and_then(emulator::Outcome::into_buffers);
                Known::Results(results.map_err(|fault| anyhow!("in the emulator: {fault}"))?)
            }
            Reference::Serialised => Known::Code(self.assemble(&subject, true)??),
        };
        if self.cut > 0 && matches!(check, Check::Probe(_)) {
            let mut mutant = Mutant::new(cubin)?;
            mutant.shorten_stalls(self.cut);
            cubin = mutant.bytes()?;
        }
        Ok(Some(Trial { check, subject, cubin, known }))
    }

    pub fn judge(&self, trial: &Trial) -> Outcome {
        self.run(trial).unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")))
    }

    fn run(&self, Trial { check, subject, cubin, known }: &Trial) -> Result<Outcome> {
        let (launch, is_emulated) = (&subject.launch, subject.reference == Reference::Emulator);
        let want = match known {
            Known::Results(results) => results,
            Known::Code(cubin) => &self.gpu.load(cubin)?.run(launch)?,
        };
        let module = self.gpu.load(cubin)?;
        let runs = (0..CHECKED_RUNS).map(|_| module.run(launch)).collect::<Result<Vec<_>>>()?;
        let first_difference = |want: &Buffers, is_emulated| {
            runs.iter().find_map(|got| check.compare(launch, got, want, is_emulated).err())
        };
        let Some(difference) = first_difference(want, is_emulated) else { return Ok(Outcome::Passed) };
        if subject.reference == Reference::Serialised {
            return Ok(Outcome::Failed(difference));
        }
        // The known results are Hopper's, and PTX lets another chip round its MMAs and approximations differently.
        let drivers = match self.with_drivers_code(subject) {
            Ok(theirs) if first_difference(&theirs, false).is_none() => {
                return Ok(Outcome::LikeDriver(difference));
            }
            Ok(_) => "the driver's own code gives other results".into(),
            Err(error) => format!("{error:#}"),
        };
        let serialised = self.gpu.load(&self.assemble(subject, true)??)?.run(launch)?;
        let verdict =
            if check.compare(launch, &serialised, want, is_emulated).is_ok() { "right" } else { "wrong too" };
        Ok(Outcome::Failed(format!("{difference}; {drivers}; with --serialize it is {verdict}")))
    }

    fn with_drivers_code(&self, subject: &Subject) -> Result<Buffers> {
        let (major, minor) = self.gpu.driver_release()?;
        let (major, minor) = format!("{major}.{minor}").parse::<warpas::CudaRelease>()?.ptx_isa();
        self.gpu
            .compile(&with_directive(&subject.ptx, ".version", &format!("{major}.{minor}")))?
            .run(&subject.launch)
    }
}
