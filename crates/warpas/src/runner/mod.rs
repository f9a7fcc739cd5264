//! Runs passes from the table, and times, dumps, skips and verifies them.

mod pass;
mod subject;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use sched::passes::Schedule;

pub(crate) use self::pass::{Pass, Run, optional, required};
use self::subject::Subject;
use crate::debugging::{Debugging, Observer};
use crate::diagnostic::Problem;
use crate::link::Resolved;
use crate::settings::ModuleSettings;
use crate::unit::{Compiled, Cost, Job, Unit};
use crate::{Options, listing};

pub(crate) struct Runner<'job> {
    /// Those that are to run.
    pub passes: &'job [Pass],
    pub options: &'job Options,
    pub debugging: &'job Debugging,
    pub observer: &'job dyn Observer,
    /// A compile within a search starts no search of its own, and its time is that search's.
    is_in_search: bool,
}

/// The table, less what the options leave out.
pub(crate) fn passes_to_run(
    table: &[Pass],
    options: &Options,
    debugging: &Debugging,
) -> Result<Vec<Pass>, Problem> {
    let optional = table.iter().filter(|pass| pass.is_optional).map(|pass| pass.name);
    check_names("skip", &debugging.skip, optional)?;
    let all = ["all", "translate"].into_iter().chain(table.iter().map(|pass| pass.name));
    check_names("dump-after", &debugging.dump_after, all)?;
    let is_skipped =
        |pass: &Pass| options.opt_level == 0 || debugging.skip.iter().any(|name| name == pass.name);
    Ok(table.iter().filter(|pass| !(pass.is_optional && is_skipped(pass))).copied().collect())
}

/// Turns a panic into a diagnostic, so that a fault of ours never takes down the caller's process.
pub(crate) fn guarded<T>(
    function: Option<&str>,
    work: impl FnOnce() -> Result<T, Problem>,
) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Problem::internal(function, text))
    })
}

impl<'job> Runner<'job> {
    pub fn new(
        passes: &'job [Pass],
        options: &'job Options,
        debugging: &'job Debugging,
        observer: &'job dyn Observer,
    ) -> Self {
        Self { passes, options, debugging, observer, is_in_search: false }
    }

    pub fn in_search(&self) -> Self {
        Self { is_in_search: true, ..*self }
    }

    /// Dumps come in order only from one thread.
    pub fn threads(&self) -> Option<NonZeroUsize> {
        if self.debugging.dump_after.is_empty() { self.options.threads } else { Some(NonZeroUsize::MIN) }
    }

    pub fn timed<T>(&self, name: &'static str, work: impl FnOnce() -> T) -> T {
        if !self.debugging.time_passes || self.is_in_search {
            return work();
        }
        let start = Instant::now();
        let result = work();
        self.observer.timed(name, start.elapsed());
        result
    }

    pub fn dump(&self, name: &str, text: impl FnOnce() -> String) {
        if self.debugging.dump_after.iter().any(|wanted| wanted == name || wanted == "all") {
            self.observer.dump(name, &text());
        }
    }

    fn run<S: Subject>(
        &self,
        pass: &Pass,
        subject: &mut S,
        work: impl FnOnce(&mut S) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.timed(pass.name, || work(subject))?;
        self.dump(pass.name, || subject.text());
        if self.debugging.verify_each {
            subject
                .verify()
                .map_err(|fault| Problem::internal(None, format_args!("after {}: {fault}", pass.name)))?;
        }
        Ok(())
    }

    pub fn on_module(
        &self,
        pass: &Pass,
        module: &mut ir::Module,
        settings: &ModuleSettings,
    ) -> Result<(), Problem> {
        let Run::Module(run) = pass.run else { return Ok(()) };
        self.run(pass, module, |module| run(module, self.options, settings))
    }

    pub fn on_function(
        &self,
        passes: &[Pass],
        function: &mut ir::Function,
        context: &ir::passes::Context,
    ) -> Result<(), Problem> {
        guarded(Some(&function.name.clone()), || {
            passes.iter().try_for_each(|pass| match pass.run {
                Run::Function(run) => self.run(pass, function, |function| {
                    run(function, context);
                    Ok(())
                }),
                _ => Ok(()),
            })
        })
    }

    /// Compiles one optimised function under the job's settings, and gives the code with its modelled cost.
    /// It gives up as soon as the cost is known, if that is not `accepted`.
    pub fn compile(
        &self,
        job: Job,
        source: &ir::Function,
        accepted: impl FnOnce(Cost) -> bool,
    ) -> Result<Option<Compiled>, Problem> {
        let searches = self.passes.iter().filter_map(|pass| match pass.run {
            Run::Search { applies, run } if !self.is_in_search && applies(&job) => Some((pass.name, run)),
            _ => None,
        });
        let mut unit = Unit::new(job, source.clone());
        if let Err(problem) = self.on_machine(&mut unit) {
            // A search has the first compile to fall back on.
            let settings = &unit.safer_settings().filter(|_| !self.is_in_search).ok_or(problem)?;
            return self.compile(Job { settings, ..job }, source, accepted);
        }
        let Some(allocation) = unit.allocation.take() else { return Ok(None) };
        let (name, cost) = (job.declaration.name.as_str(), Cost::of(&unit, &allocation));
        for (pass, search) in searches {
            let within = self.in_search();
            let better = match self.timed(pass, || search(&within, &unit, cost, source)) {
                // The first compile stands if the input does not fit the search's settings.
                Err(problem) if !problem.is_internal() => None,
                outcome => outcome?,
            };
            self.dump(pass, || match &better {
                Some(Compiled { code, cost, .. }) => {
                    format!("// {cost:?}\n{}", listing::code(name, job.target, &code.insts))
                }
                None => format!("// {cost:?}\n{}", unit.text()),
            });
            if let Some(better) = better {
                return Ok(accepted(better.cost).then_some(better));
            }
        }
        if !accepted(cost) {
            return Ok(None);
        }
        Ok(Some(Compiled { code: self.on_schedule(&job, unit.machine)?, allocation, cost }))
    }

    fn on_machine(&self, unit: &mut Unit) -> Result<(), Problem> {
        self.passes.iter().try_for_each(|pass| match pass.run {
            Run::Machine(run) => self.run(pass, unit, run),
            Run::Selected(run) => self.run(pass, unit, |unit| {
                unit.improve(run);
                Ok(())
            }),
            _ => Ok(()),
        })
    }

    fn on_schedule(&self, job: &Job, function: sass::Function) -> Result<sass::Code, Problem> {
        let mut named = (job.declaration.name.as_str(), Schedule::new(function));
        for pass in self.passes {
            if let Run::Schedule(run) = pass.run {
                self.run(pass, &mut named, |(_, schedule)| {
                    run(schedule, job.settings);
                    Ok(())
                })?;
            }
        }
        Ok(named.1.into_code())
    }

    pub fn on_section(&self, section: &mut Resolved) -> Result<(), Problem> {
        self.passes.iter().try_for_each(|pass| match pass.run {
            Run::Section(run) => self.run(pass, section, run),
            _ => Ok(()),
        })
    }
}

fn check_names(
    option: &str,
    given: &[String],
    known: impl Iterator<Item = &'static str> + Clone,
) -> Result<(), Problem> {
    let Some(unknown) = given.iter().find(|name| !known.clone().any(|each| each == *name)) else {
        return Ok(());
    };
    let mut seen = rustc_hash::FxHashSet::default();
    let names: Vec<_> = known.filter(|&name| seen.insert(name)).collect();
    Err(Problem::fatal(format!(
        "Value '{unknown}' is not defined for option '{option}', which takes {}",
        names.join(", ")
    )))
}
