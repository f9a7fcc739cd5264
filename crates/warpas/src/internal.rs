//! What the `warpas` program needs beyond the public interface. It may change in any release.

use std::time::Duration;

pub use crate::explain::Explanation;
use crate::{Assembly, Diagnostic, Error, Options, Source};

/// Switches for finding faults in warpas itself.
#[derive(Clone, Debug, Default)]
pub struct Debugging {
    /// Names of passes, or `all`.
    pub dump_after: Vec<String>,
    /// Names of optional passes.
    pub skip: Vec<String>,
    pub time_passes: bool,
    pub verify_each: bool,
    pub serialize: bool,
    /// Keep what [`explanation`] gives.
    pub explain: bool,
    /// Refuse PTX old enough for `--legacy-bar-warp-wide-behavior` to matter.
    pub legacy_barriers: bool,
}

/// Is told what happens during a compile, from any thread.
pub trait Observer: Sync {
    fn progress(&self, _done: usize, _total: usize) {}
    fn dump(&self, _pass: &str, _text: &str) {}
    fn timed(&self, _pass: &'static str, _time: Duration) {}
}

impl Observer for () {}

pub fn assemble(
    sources: &[Source],
    options: &Options,
    debugging: &Debugging,
    observer: &dyn Observer,
) -> Result<Assembly, Error> {
    crate::driver::assemble(sources, options, debugging, observer)
}

/// [`crate::check`], for the options' release of CUDA.
pub fn check(sources: &[Source], options: &Options) -> Result<Vec<Diagnostic>, Error> {
    crate::driver::check(sources, options)
}

/// Present if [`Debugging::explain`] was set.
pub fn explanation(assembly: &Assembly) -> Option<&Explanation> {
    assembly.explanation.as_ref()
}
