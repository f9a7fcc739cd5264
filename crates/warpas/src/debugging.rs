//! The switches that only the `warpas` program sets, and what it is told during a compile.

use std::time::Duration;

/// Switches for finding faults in warpas itself.
#[derive(Clone, Debug, Default)]
pub struct Debugging {
    /// Names of passes, or `all`.
    pub dump_after: Vec<String>,
    /// Names of optional passes.
    pub skip: Vec<String>,
    /// Settings, each as `[FUNCTION[@LINE]:]NAME=VALUE`.
    pub set: Vec<String>,
    pub time_passes: bool,
    pub verify_each: bool,
    pub serialize: bool,
    /// Keep what [`explanation`](crate::internal::explanation) gives.
    pub explain: bool,
    /// What the explanation is to assume.
    pub launch: LaunchShape,
    /// Refuse PTX old enough for `--legacy-bar-warp-wide-behavior` to matter.
    pub legacy_barriers: bool,
}

#[derive(Clone, Debug, Default)]
pub struct LaunchShape {
    /// The one kernel that it holds for.
    pub kernel: Option<String>,
    pub threads: Option<u32>,
    pub dynamic_shared_bytes: u32,
}

/// Is told what happens during a compile, from any thread.
pub trait Observer: Sync {
    fn progress(&self, _done: usize, _total: usize) {}
    fn dump(&self, _pass: &str, _text: &str) {}
    fn timed(&self, _pass: &'static str, _time: Duration) {}

    /// The text of a file that `.file` names, for the page of the explanation.
    fn source(&self, _path: &str) -> Option<String> {
        None
    }
}

impl Observer for () {}
