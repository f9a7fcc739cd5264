//! Runs passes from the table, and times, dumps, skips and verifies them.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use ir::Settings;

use crate::backend::Unit;
use crate::diagnostic::Problem;
use crate::internal::{Debugging, Observer};
use crate::link::Resolved;
use crate::passes::{Pass, Run, pipeline};
use crate::{Options, listing};

pub(crate) struct Runner<'job> {
    pub options: &'job Options,
    pub debugging: &'job Debugging,
    pub observer: &'job dyn Observer,
    pub settings: Settings,
    /// Those that are to run.
    pub passes: Vec<Pass>,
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
        options: &'job Options,
        debugging: &'job Debugging,
        observer: &'job dyn Observer,
    ) -> Result<Self, Problem> {
        let mut passes = pipeline();
        let optional = passes.iter().filter(|pass| pass.is_optional).map(|pass| pass.name);
        check_names("skip", &debugging.skip, optional)?;
        let all = ["all", "translate"].into_iter().chain(passes.iter().map(|pass| pass.name));
        check_names("dump-after", &debugging.dump_after, all)?;
        let is_skipped =
            |pass: &Pass| options.opt_level == 0 || debugging.skip.iter().any(|name| name == pass.name);
        passes.retain(|pass| !(pass.is_optional && is_skipped(pass)));
        let settings = Settings {
            opt_level: options.opt_level.min(3),
            contract: options.fmad && options.opt_level > 0,
            bank_literals: options.optimizer_constants,
            serialize: debugging.serialize,
            ..Settings::default()
        };
        Ok(Self { options, debugging, observer, settings, passes })
    }

    /// Dumps come in order only from one thread.
    pub fn threads(&self) -> Option<NonZeroUsize> {
        if self.debugging.dump_after.is_empty() { self.options.threads } else { Some(NonZeroUsize::MIN) }
    }

    pub fn timed<T>(&self, name: &'static str, work: impl FnOnce() -> T) -> T {
        if !self.debugging.time_passes {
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

    pub fn on_module(&self, pass: &Pass, module: &mut ir::Module) -> Result<(), Problem> {
        let Run::Module(run) = pass.run else { return Ok(()) };
        self.run(pass, module, |module| run(module, self.options, &self.settings))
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

    pub fn on_machine(&self, unit: &mut Unit) -> Result<(), Problem> {
        self.passes.iter().try_for_each(|pass| match pass.run {
            Run::Machine(run) => self.run(pass, unit, run),
            _ => Ok(()),
        })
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

/// What a pass works on.
trait Subject {
    fn text(&self) -> String;
    fn verify(&self) -> Result<(), String>;
}

impl Subject for ir::Module {
    fn text(&self) -> String {
        self.to_string()
    }

    fn verify(&self) -> Result<(), String> {
        self.functions.values().filter(|function| function.is_defined()).try_for_each(ir::verify)
    }
}

impl Subject for ir::Function {
    fn text(&self) -> String {
        self.to_string()
    }

    fn verify(&self) -> Result<(), String> {
        ir::verify(self)
    }
}

impl Subject for Unit<'_> {
    fn text(&self) -> String {
        match &self.code {
            Some(code) => listing::code(&self.declaration.name, self.machine.target, &code.insts),
            None => listing::function(&self.machine),
        }
    }

    /// The allocator has a checker of its own, and finished code goes through the hazard checker.
    fn verify(&self) -> Result<(), String> {
        if self.allocation.is_some() {
            return Ok(());
        }
        ir::ssa::verify_ssa(&self.machine.body, self.machine.virtuals.count())
            .map_err(|fault| format!("{}: {fault}", self.declaration.name))
    }
}

impl Subject for Resolved {
    fn text(&self) -> String {
        listing::code(self.name(), self.target, &self.insts)
    }

    fn verify(&self) -> Result<(), String> {
        Ok(())
    }
}
