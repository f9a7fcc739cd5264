//! Assembles PTX into cubins for NVIDIA GPUs, as `ptxas` does, with no CUDA toolkit and no GPU.
//!
//! ```
//! use warpas::{Options, Target};
//!
//! let ptx = "
//!     .version 8.0
//!     .target sm_75
//!     .address_size 64
//!     .visible .entry answer(.param .u64 out) {
//!         .reg .b64 address;
//!         ld.param.u64 address, [out];
//!         st.u32 [address], 42;
//!         ret;
//!     }";
//! let assembly = warpas::assemble(ptx, &Options::new(Target::Sm90))?;
//! assert!(assembly.cubin.starts_with(b"\x7fELF"));
//!
//! let kernel = assembly.kernel("answer").unwrap();
//! assert!(kernel.registers <= 16 && kernel.spill_store_bytes == 0);
//! # Ok::<(), warpas::Error>(())
//! ```
//!
//! The functions keep no state, so any number of threads can call them at once. The same PTX and options
//! always give the same bytes. For a build script, see the crate `warpas-build`.

#![warn(missing_docs)]

mod backend;
mod bounds;
mod conventions;
#[doc(hidden)]
mod debugging;
mod diagnostic;
mod driver;
mod explain;
mod graph;
#[doc(hidden)]
pub mod internal;
mod layout;
mod link;
mod listing;
mod options;
mod passes;
mod prepare;
mod profile;
mod program;
mod register_budgets;
mod relax;
mod release;
mod report;
mod routines;
mod runner;
mod settings;
mod shared_spills;
mod squeeze;
mod text;
mod tuned;
mod unit;
mod unspill;
mod workers;

pub use diagnostic::{Diagnostic, Error, Location, Severity};
pub use options::{LoadCache, Options, StoreCache, Target, UnknownTarget};
pub use profile::{Profile, ProfileError};
pub use release::{CudaRelease, UnknownRelease};
pub use report::{Assembly, Resources};

/// PTX text, with the name by which diagnostics refer to it.
#[derive(Clone, Copy, Debug)]
pub struct Source<'text> {
    name: &'text str,
    text: &'text str,
}

impl<'text> Source<'text> {
    /// `name` is usually a path. It has no effect on the cubin.
    pub fn new(name: &'text str, text: &'text str) -> Self {
        Self { name, text }
    }
}

/// Assembles one module of PTX.
///
/// # Errors
///
/// If the PTX is not valid for the target, uses something that warpas does not support, or exceeds a
/// limit of the hardware.
///
/// ```
/// let ptx = ".version 8.0\n.target sm_75\n.address_size 64\n.entry oops() { rett; }";
/// let error = warpas::assemble(ptx, &warpas::Options::new(warpas::Target::Sm75)).unwrap_err();
///
/// let first = &error.diagnostics[0];
/// assert_eq!(first.location.as_ref().unwrap().line, 4);
/// assert!(first.hint.as_ref().unwrap().contains("ret"));
/// ```
pub fn assemble(ptx: &str, options: &Options) -> Result<Assembly, Error> {
    assemble_sources(&[Source::new("input.ptx", ptx)], options)
}

/// Assembles several named texts into one cubin. Each has its own header, and may call the others' functions.
///
/// # Errors
///
/// As for [`assemble`].
///
/// ```
/// use warpas::{Options, Source, Target};
///
/// let header = ".version 8.0\n.target sm_75\n.address_size 64\n";
/// let [first, second] = ["a", "b"].map(|name| format!("{header}.visible .entry {name}() {{ ret; }}"));
/// let sources = [Source::new("a.ptx", &first), Source::new("b.ptx", &second)];
/// let assembly = warpas::assemble_sources(&sources, &Options::new(Target::Sm89))?;
/// assert_eq!(assembly.functions.len(), 2);
/// # Ok::<(), warpas::Error>(())
/// ```
pub fn assemble_sources(sources: &[Source], options: &Options) -> Result<Assembly, Error> {
    driver::assemble(sources, options, &internal::Debugging::default(), &())
}

/// Checks that PTX is valid for `target` and gives the warnings, without making code.
///
/// # Errors
///
/// If the syntax, the types or the use of names are wrong, or an instruction needs a newer target.
///
/// ```
/// use warpas::{Source, Target};
///
/// let source = Source::new("empty.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n");
/// assert!(warpas::check(&[source], Target::Sm80).is_ok());
/// assert!(warpas::check(&[source], Target::Sm75).is_err());
/// ```
pub fn check(sources: &[Source], target: Target) -> Result<Vec<Diagnostic>, Error> {
    driver::check(sources, &Options::new(target))
}
