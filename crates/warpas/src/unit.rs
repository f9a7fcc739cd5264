//! One function between selection and allocation: what is asked of it, its state, and what comes of it.

use std::hash::BuildHasher;

use ir::ssa::{Cfg, Dominators, Loops};
use ir::{FunctionId, Settings};
use regalloc::{Allocation, Callee};
use rustc_hash::FxBuildHasher;
use sass::occupancy::Steps;
use sass::{Code, Placement, Target};

use crate::diagnostic::Problem;

/// All that the code of a function depends on, beside its body.
#[derive(Clone, Copy)]
pub(crate) struct Job<'job> {
    pub module: &'job ir::Module,
    pub declaration: &'job ir::Function,
    pub settings: &'job Settings,
    pub target: Target,
    pub placement: &'job Placement,
    pub register_limit: u32,
    /// Code that is modelled as slower is not even allocated.
    pub time_limit: Option<f32>,
    /// Code of this [outline](Unit::outline) has been compiled already, and goes no further.
    pub known_outline: Option<u64>,
    pub relocatable: bool,
    pub meets_foreign_code: bool,
    /// Whether a pass that has a checker of its own should run it.
    pub verifies: bool,
    pub explains: bool,
    /// Whether some caller knows only the calling convention, and not what this function changes.
    pub keeps_convention: bool,
    pub callee: &'job dyn Fn(FunctionId) -> Callee,
    /// For a kernel: the largest register count among the module's functions that it calls, if each is known.
    pub callee_registers: Option<u32>,
}

pub(crate) struct Compiled {
    pub code: Code,
    pub allocation: Allocation,
    pub cost: Cost,
}

/// The model by which two compiles of one function are compared.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    /// The instructions, each weighted by how often it is assumed to run.
    pub work: f32,
    /// Those of them that load from the stack or store there.
    pub stack_accesses: f32,
    pub registers: u32,
    pub spill_store_bytes: u32,
    /// As the first scheduler modelled it.
    pub time: f32,
}

impl Cost {
    pub fn of(unit: &Unit, allocation: &Allocation) -> Self {
        let function = &unit.machine;
        let cfg = Cfg::new(&function.body);
        let loops = Loops::new(&cfg, &Dominators::new(&cfg));
        let weigh = |counts: fn(&&sass::Inst) -> bool| {
            let count = |block| function.body[block].insts.iter().filter(counts).count() as f32;
            cfg.order().iter().map(|&block| function.frequency(&loops, block) * count(block)).sum()
        };
        Self {
            work: weigh(|_| true),
            stack_accesses: weigh(|inst| matches!(inst.op, sass::Op::LDL | sass::Op::STL)),
            registers: allocation.register_count,
            spill_store_bytes: allocation.spill_store_bytes,
            time: unit.register_aim.map_or(0.0, |aim| aim.time),
        }
    }
}

impl Job<'_> {
    fn with_context<T>(&self, work: impl FnOnce(&isel::Context<'_>) -> T) -> T {
        let Self { module, placement, target, settings, register_limit, .. } = *self;
        let callee_registers = &|id| match (self.callee)(id) {
            Callee::Known(clobbers) => clobbers[sass::File::General].count(),
            _ => 0,
        };
        work(&isel::Context { module, placement, target, settings, register_limit, callee_registers })
    }
}

pub(crate) struct Unit<'job> {
    pub job: Job<'job>,
    /// Until selection.
    source: Option<ir::Function>,
    /// From selection on.
    pub machine: sass::Function,
    notes: Option<isel::passes::Notes>,
    /// A hash of the number of values and the lengths of the blocks, before ordering. Hoisting and rematerialisation
    /// change it.
    pub outline: Option<u64>,
    pub register_aim: Option<sched::Aim>,
    pub allocation: Option<Allocation>,
    /// Allocation failed for want of uniform registers.
    lacks_uniform: bool,
}

impl<'job> Unit<'job> {
    pub fn new(job: Job<'job>, source: ir::Function) -> Self {
        let machine = sass::Function::new(String::new(), job.target, source.kind);
        Self {
            job,
            source: Some(source),
            machine,
            notes: None,
            outline: None,
            register_aim: None,
            allocation: None,
            lacks_uniform: false,
        }
    }

    pub fn steps(&self) -> Steps {
        let Job { register_limit, declaration, placement, settings, .. } = self.job;
        Steps::of(&self.machine, register_limit, &declaration.bounds, placement, &settings.scheduling)
    }

    /// After a failure, settings that may avoid it. Uniform registers cannot be spilled where the warp is divergent,
    /// and how many the callees leave is known only to the allocator.
    pub fn safer_settings(&self) -> Option<Settings> {
        const LEAST_USEFUL_LIMIT: u32 = 20;
        const LEAST_HOISTED: i32 = 8;
        if !self.lacks_uniform {
            return None;
        }
        let mut settings = self.job.settings.clone();
        let selection = &mut settings.selection;
        if !selection.uniform {
            // What is left are operands that must be uniform, which the scheduler hoisted.
            let before = std::mem::replace(&mut settings.scheduling.uniform_limit, LEAST_HOISTED);
            settings.scheduling.uniform_predicate_limit = 1;
            return (before > LEAST_HOISTED).then_some(settings);
        }
        selection.uniform_pressure_limit /= 2;
        selection.uniform_constant_pressure_limit /= 2;
        selection.remat_uniform_pressure_limit /= 2;
        selection.uniform = selection.uniform_pressure_limit >= LEAST_USEFUL_LIMIT;
        Some(settings)
    }

    pub fn step_left_by_rematerialisation(&self) -> Option<u32> {
        self.notes.as_ref()?.left_step
    }

    fn is_known(&self) -> bool {
        self.outline.is_some() && self.outline == self.job.known_outline
    }

    pub fn improve(&mut self, pass: isel::passes::Pass) {
        let notes = self.notes.as_mut().expect("selection comes first");
        self.job.with_context(|context| pass(&mut self.machine, notes, context));
    }
}

pub(crate) fn select(unit: &mut Unit) -> Result<(), Problem> {
    let source = unit.source.take().expect("selection runs once");
    let (machine, notes) = unit.job.with_context(|context| isel::select(source, context))?;
    (unit.machine, unit.notes) = (machine, Some(notes));
    Ok(())
}

pub(crate) fn order(unit: &mut Unit) -> Result<(), Problem> {
    let lengths: Vec<_> = unit.machine.body.blocks.values().map(|data| data.insts.len()).collect();
    unit.outline = Some(FxBuildHasher.hash_one((unit.machine.virtuals.count(), lengths)));
    if !unit.job.settings.serialize && !unit.is_known() {
        let steps = unit.steps();
        unit.register_aim = Some(sched::order(&mut unit.machine, steps, unit.job.settings));
    }
    Ok(())
}

pub(crate) fn allocate(unit: &mut Unit) -> Result<(), Problem> {
    let job = unit.job;
    if unit.is_known() || unit.register_aim.zip(job.time_limit).is_some_and(|(aim, limit)| aim.time > limit) {
        return Ok(());
    }
    let request = regalloc::Request {
        limit: job.register_limit,
        goal: unit.register_aim.map(|aim| aim.count),
        shared_room: crate::shared_spills::room(&job, &unit.machine),
        explains: job.explains,
        relocatable: job.relocatable,
        meets_foreign_code: job.meets_foreign_code,
        keeps_convention: job.keeps_convention,
        callee: job.callee,
        settings: job.settings,
    };
    let allocate = if job.verifies { regalloc::allocate_checked } else { regalloc::allocate };
    let outcome = allocate(&mut unit.machine, &request);
    unit.lacks_uniform = matches!(outcome, Err(regalloc::Error::DivergentWrite(_)));
    let allocation = outcome.map_err(|error| match error {
        regalloc::Error::DivergentWrite(pos) => Problem::error(error.to_string()).at(pos),
        regalloc::Error::Unsupported(unsupported) => unsupported.into(),
        // XLA looks for the first three words.
        regalloc::Error::OutOfRegisters { pos, .. } => Problem::fatal(format!(
            "Register allocation failed with register count of {} in function '{}'",
            job.register_limit, job.declaration.name
        ))
        .at(pos)
        .hint(match regalloc::sufficient_limit(&unit.machine, &request) {
            Some(limit) => {
                format!("this instruction needs more registers at once; a limit of {limit} or more would do")
            }
            None => "this instruction needs more registers at once than it can have here".into(),
        }),
    })?;
    unit.allocation = Some(allocation);
    Ok(())
}
