//! What a caller can choose.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use crate::{CudaRelease, Profile};

/// A GPU architecture to make code for.
///
/// ```
/// let target: warpas::Target = "sm_86".parse()?;
/// assert_eq!(target.compute_capability(), (8, 6));
/// assert!(target.runs_on(8, 9) && !target.runs_on(8, 7) && !target.runs_on(9, 0));
/// # Ok::<(), warpas::UnknownTarget>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Turing: T4, RTX 20.
    Sm75,
    /// Ampere: A100.
    Sm80,
    /// Ampere: A10, RTX 30.
    Sm86,
    /// Ampere: Jetson Orin.
    Sm87,
    /// Ampere, on a later Tegra chip.
    Sm88,
    /// Ada: L4, L40, RTX 40.
    Sm89,
    /// Hopper: H100, H200.
    Sm90,
    /// Hopper, with the instructions that no later architecture has, such as `wgmma`.
    Sm90a,
}

impl Target {
    /// Every target, oldest first.
    pub const ALL: &[Self] =
        &[Self::Sm75, Self::Sm80, Self::Sm86, Self::Sm87, Self::Sm88, Self::Sm89, Self::Sm90, Self::Sm90a];

    /// The name that `-arch` takes, such as `sm_90a`.
    pub fn name(self) -> &'static str {
        self.machine().name()
    }

    /// The major and minor number of the architecture.
    pub fn compute_capability(self) -> (u32, u32) {
        (self.machine().sm() / 10, self.machine().sm() % 10)
    }

    /// Whether a device of the given compute capability loads cubins made for this target.
    pub fn runs_on(self, major: u32, minor: u32) -> bool {
        let (own_major, own_minor) = self.compute_capability();
        let stands_alone = |target: &Self| target.machine().is_tegra();
        let device = Self::ALL.iter().find(|target| target.compute_capability() == (major, minor));
        let takes_older_code =
            !(self.machine().is_arch_specific() || stands_alone(&self) || device.is_some_and(stands_alone));
        major == own_major && (minor == own_minor || minor > own_minor && takes_older_code)
    }

    pub(crate) fn machine(self) -> sass::Target {
        match self {
            Self::Sm75 => sass::Target::Sm75,
            Self::Sm80 => sass::Target::Sm80,
            Self::Sm86 => sass::Target::Sm86,
            Self::Sm87 => sass::Target::Sm87,
            Self::Sm88 => sass::Target::Sm88,
            Self::Sm89 => sass::Target::Sm89,
            Self::Sm90 => sass::Target::Sm90,
            Self::Sm90a => sass::Target::Sm90a,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(name: &str) -> Result<Self, UnknownTarget> {
        Self::ALL
            .iter()
            .copied()
            .find(|target| target.name() == name)
            .ok_or_else(|| UnknownTarget(name.into()))
    }
}

/// The error of parsing a [`Target`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown target `{0}`; the targets are {all}", all = Target::ALL.iter().map(|each| each.name()).collect::<Vec<_>>().join(", "))]
pub struct UnknownTarget(String);

/// How to assemble. Each field names the ptxas option that it stands for.
///
/// ```
/// let mut options = warpas::Options::new(warpas::Target::Sm90);
/// options.max_registers = Some(64);
/// options.fmad = false;
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// `-arch`
    pub target: Target,
    /// `--cuda-release`: the toolkit whose ptxas to stand in for; the newest by default. It matters to an
    /// object for nvlink before 12.9, and to PTX for a toolkit before 12.5 that sets a tensor map's strides.
    pub cuda_release: CudaRelease,
    /// `-O`: 0 to 3, and 3 by default. A higher number counts as 3.
    pub opt_level: u8,
    /// `--fmad`: fuse a multiplication and an addition that name no rounding mode. On by default;
    /// level 0 never fuses.
    pub fmad: bool,
    /// The opposite of `--disable-optimizer-constants`: keep f64 constants in a constant bank. On by default.
    pub optimizer_constants: bool,
    /// `-c`: make an object for nvlink instead of a cubin for the driver.
    pub relocatable: bool,
    /// `-e`: the kernels to keep. Empty keeps all.
    pub entries: Vec<String>,
    /// `-lineinfo`: add tables from instructions to source and PTX lines. It changes no instruction.
    pub line_info: bool,
    /// `-maxrregcount`: registers a thread, for kernels whose directives set no limit.
    pub max_registers: Option<u32>,
    /// `-func-maxrregcount`: the same for the device functions of an object.
    pub max_function_registers: Option<u32>,
    /// `-maxntid`: the largest block, for kernels that declare none. `max_registers` overrules it.
    pub max_threads: Option<[u32; 3]>,
    /// `-minnctapersm`: blocks that must fit one multiprocessor. `max_registers` overrules it.
    pub min_blocks_per_sm: Option<u32>,
    /// `--override-directive-values`: the three limits above win over a kernel's own directives.
    pub override_directives: bool,
    /// `-dlcm`: the cache operator of global and generic loads that name none.
    pub load_cache: Option<LoadCache>,
    /// `-flcm`: apply `load_cache` also to loads that name another.
    pub force_load_cache: bool,
    /// `-dscm`: the cache operator of global and generic stores that name none.
    pub store_cache: Option<StoreCache>,
    /// `-fscm`: apply `store_cache` also to stores that name another.
    pub force_store_cache: bool,
    /// `-warn-spills`
    pub warn_on_spills: bool,
    /// `-warn-lmem-usage`
    pub warn_on_local_memory: bool,
    /// `-warn-double-usage`
    pub warn_on_double_precision: bool,
    /// `--profile`: what `warpas-tools tune` found best for each kernel.
    pub profile: Option<Profile>,
    /// `-split-compile`: the most threads to use; one for each core by default. It never changes the output.
    pub threads: Option<NonZeroUsize>,
}

impl Options {
    /// The defaults of ptxas, for `target`.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            cuda_release: CudaRelease::NEWEST,
            opt_level: 3,
            fmad: true,
            optimizer_constants: true,
            relocatable: false,
            entries: Vec::new(),
            line_info: false,
            max_registers: None,
            max_function_registers: None,
            max_threads: None,
            min_blocks_per_sm: None,
            override_directives: false,
            load_cache: None,
            force_load_cache: false,
            store_cache: None,
            force_store_cache: false,
            warn_on_spills: false,
            warn_on_local_memory: false,
            warn_on_double_precision: false,
            profile: None,
            threads: None,
        }
    }
}

/// The cache operators of PTX's `ld`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadCache {
    /// Cache at all levels.
    Ca,
    /// Cache in L2 only.
    Cg,
    /// Streaming: likely to be read once.
    Cs,
    /// Last use.
    Lu,
    /// Fetch again every time.
    Cv,
}

/// The cache operators of PTX's `st`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreCache {
    /// Write back.
    Wb,
    /// Cache in L2 only.
    Cg,
    /// Streaming: likely to be written once.
    Cs,
    /// Write through to system memory.
    Wt,
}
