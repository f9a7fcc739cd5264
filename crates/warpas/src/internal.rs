//! What the `warpas` program needs beyond the public interface. It may change in any release.

pub use ir::Settings;

pub use crate::debugging::{Debugging, LaunchShape, Observer};
pub use crate::profile::{Digest, Entry, Move, Tuning};
pub use crate::report::{Cell, Explanation, Facts, Identity, Table};
pub use crate::settings::list_settings;
use crate::{Assembly, Diagnostic, Error, Options, Profile, Resources, Source};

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

/// The name of each row of the pass table, and whether it can be skipped.
pub fn passes() -> impl Iterator<Item = (&'static str, bool)> {
    crate::passes::PIPELINE.iter().map(|pass| (pass.name, pass.is_optional))
}

/// Present for a kernel if [`Options::profile`] was set.
pub fn identity(kernel: &Resources) -> Option<&Identity> {
    kernel.identity.as_ref()
}

pub fn entries(profile: &Profile) -> &[Entry] {
    &profile.0
}

pub fn profile_of(entries: Vec<Entry>) -> Profile {
    Profile(entries.into())
}
