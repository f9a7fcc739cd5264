//! Applies a profile: finds each kernel's entry, and afterwards checks that it gave the code that was timed.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use ir::settings::{Assignment, LoopOverride};
use ir::{Module, Pos, Settings};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::bounds::Limits;
use crate::diagnostic::{Log, Problem};
use crate::profile::{Digest, Entry};
use crate::settings::{ModuleSettings, loop_spans};
use crate::{Options, Resources};

#[derive(Default)]
pub(crate) struct Tuned<'a> {
    /// By the name of the kernel.
    kernels: FxHashMap<String, Kernel<'a>>,
    /// The entries that an earlier attempt found to be stale.
    stale: BTreeSet<Digest>,
}

struct Kernel<'a> {
    key: Digest,
    loops: Vec<RangeInclusive<Pos>>,
    applied: Option<&'a Entry>,
}

impl<'a> Tuned<'a> {
    pub fn apply(
        &mut self,
        options: &'a Options,
        module: &Module,
        limits: &Limits,
        settings: &mut ModuleSettings,
        log: &mut Log,
    ) {
        let Some(profile) = &options.profile else { return };
        let entries = || profile.0.iter().filter(|entry| entry.sm == options.target.machine().sm());
        let by_key: FxHashMap<Digest, &Entry> = entries().map(|entry| (entry.key, entry)).collect();
        let is_changed = |entry: &&Entry| entry.tuning != Default::default();
        let names: FxHashSet<&str> =
            entries().filter(is_changed).map(|entry| entry.kernel.as_str()).collect();
        for &(id, register_limit) in &limits.kernels {
            let function = &module.functions[id];
            let (key, loops) = (Digest::of_kernel(module, id, register_limit, options), loop_spans(function));
            let mut pass_over = |why: &str| {
                let message =
                    format!("The profile's entry for '{}' is passed over, since {why}", function.name);
                log.add(Problem::info(message).hint("`warpas-tools tune` renews it"));
                None
            };
            let applied = match by_key.get(&key).copied() {
                None if names.contains(function.name.as_str()) => pass_over("it is for other PTX or options"),
                Some(_) if self.stale.contains(&key) => {
                    pass_over("it no longer gives the code that was timed")
                }
                Some(entry) if is_changed(&entry) => match tune(settings.of(function), entry, &loops) {
                    Ok(tuned) => {
                        settings.replace(function, tuned);
                        Some(entry)
                    }
                    Err(why) => pass_over(&why),
                },
                _ => None,
            };
            self.kernels.insert(function.name.clone(), Kernel { key, loops, applied });
        }
    }

    /// Fills in the identities. Returns whether the module has to be compiled again, without some entries.
    pub fn review(&mut self, functions: Option<&mut [Resources]>) -> bool {
        let (kernels, known) = (std::mem::take(&mut self.kernels), self.stale.len());
        let Some(functions) = functions else {
            let checked =
                kernels.values().filter_map(|kernel| kernel.applied).filter(|entry| entry.code.is_some());
            self.stale.extend(checked.map(|entry| entry.key));
            return self.stale.len() > known;
        };
        for function in functions {
            let (Some(kernel), Some(identity)) = (kernels.get(&function.name), &mut function.identity) else {
                continue;
            };
            (identity.key, identity.loops) = (kernel.key, kernel.loops.clone());
            if kernel.applied.and_then(|entry| entry.code).is_some_and(|timed| timed != identity.code) {
                self.stale.insert(kernel.key);
            }
        }
        self.stale.len() > known
    }
}

fn tune(settings: &Settings, entry: &Entry, loops: &[RangeInclusive<Pos>]) -> Result<Settings, String> {
    let mut settings = Settings { moves: entry.tuning.moves.clone(), ..settings.clone() };
    for (place, text) in &entry.tuning.settings {
        let assignment = text.parse::<Assignment>().map_err(|error| error.to_string())?;
        match place.map(|number| loops.get(number).filter(|_| assignment.row().is_per_loop)) {
            None => assignment.apply(&mut settings),
            Some(Some(span)) => settings.override_loop(LoopOverride { span: span.clone(), assignment }),
            Some(None) => return Err(format!("'{text}' does not fit its loop")),
        }
    }
    Ok(settings)
}
