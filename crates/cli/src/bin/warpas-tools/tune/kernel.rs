//! A kernel with its launches, and the code that each tuning gives it.

use anyhow::{Context, Result};
use emulator::Launch;
use harness::cases::Case;
use warpas::internal::{Entry, Identity, Tuning, identity, profile_of};
use warpas::{Options, Profile, Resources, Severity, Source};

use crate::files::{options_of, read_ptx};

pub struct Kernel {
    pub launches: Vec<Case>,
    pub default: Candidate,
    pub target: sass::Target,
    /// The name of its module, and the text.
    ptx: (String, String),
    options: Options,
}

#[derive(Clone)]
pub struct Candidate {
    pub tuning: Tuning,
    /// The one that gives this code.
    pub profile: Profile,
    pub cubin: Vec<u8>,
    pub resources: Resources,
    pub identity: Identity,
}

/// Launches belong together if a profile cannot tell their kernels apart.
pub fn kernels_of(cases: Vec<Case>, newest: sass::Target, reports: bool) -> Result<Vec<Kernel>> {
    let mut kernels: Vec<Kernel> = Vec::new();
    for case in cases {
        match Kernel::of(&case, newest) {
            Ok(kernel) => match kernels
                .iter_mut()
                .find(|known| known.default.identity.key == kernel.default.identity.key)
            {
                Some(known) if known.options.entries == kernel.options.entries => known.launches.push(case),
                Some(_) => {}
                None => kernels.push(Kernel { launches: vec![case], ..kernel }),
            },
            Err(error) if reports => {
                warpas_cli::stderr().put(&format!("{} is left out: {error:#}\n", case.name))?
            }
            Err(_) => {}
        }
    }
    Ok(kernels)
}

fn compile(
    (name, text): &(String, String),
    options: &Options,
    tuning: Tuning,
    profile: Profile,
) -> Result<Candidate> {
    let mut options = options.clone();
    options.profile = Some(profile.clone());
    let assembly = warpas::assemble_sources(&[Source::new(name, text)], &options)?;
    let resources = assembly.kernel(&options.entries[0]).context("the PTX lacks its kernel")?.clone();
    let identity = identity(&resources).context("the kernel has no identity")?.clone();
    let is_passed_over =
        |note: &warpas::Diagnostic| note.severity == Severity::Info && note.message.contains("profile");
    anyhow::ensure!(!assembly.warnings.iter().any(is_passed_over), "the tuning does not fit");
    Ok(Candidate { tuning, profile, cubin: assembly.cubin, resources, identity })
}

impl Kernel {
    fn of(case: &Case, newest: sass::Target) -> Result<Self> {
        let launch = Launch::read_outline(&case.path)?;
        let target = launch.target_on(newest).context("it needs another GPU")?;
        let (ptx, mut options) = (read_ptx(&launch)?, options_of(&launch, target.name().parse()?));
        options.threads = Some(std::num::NonZeroUsize::MIN);
        let default = compile(&ptx, &options, Tuning::default(), Profile::default())?;
        Ok(Self { launches: Vec::new(), default, target, ptx, options })
    }

    pub fn compile(&self, tuning: Tuning) -> Result<Candidate> {
        let entry = Entry { tuning: tuning.clone(), code: None, ..self.entry(&self.default, String::new()) };
        compile(&self.ptx, &self.options, tuning, profile_of(vec![entry]))
    }

    pub fn entry(&self, candidate: &Candidate, remark: String) -> Entry {
        Entry {
            kernel: self.options.entries[0].clone(),
            sm: self.target.sm(),
            key: self.default.identity.key,
            code: Some(candidate.identity.code),
            tuning: candidate.tuning.clone(),
            remark,
        }
    }

    pub fn is_subject_of(&self, entry: &Entry) -> bool {
        (entry.sm, entry.key) == (self.target.sm(), self.default.identity.key)
    }

    pub fn still_fits(&self, entry: &Entry) -> bool {
        self.compile(entry.tuning.clone()).is_ok_and(|again| Some(again.identity.code) == entry.code)
    }

    /// The same code from as few settings as will do.
    pub fn simplified(&self, mut candidate: Candidate) -> Candidate {
        for index in (0..candidate.tuning.settings.len()).rev() {
            let mut fewer = candidate.tuning.clone();
            fewer.settings.remove(index);
            candidate =
                self.compile(fewer).ok().filter(|other| other.cubin == candidate.cubin).unwrap_or(candidate);
        }
        candidate
    }
}
