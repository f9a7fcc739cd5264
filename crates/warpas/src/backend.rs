//! Takes the optimised functions to code sections: device functions first, callees before callers, so
//! that a caller knows which registers a call changes; then the kernels.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use cranelift_entity::SecondaryMap;
use ir::{FunctionId, FunctionKind, Linkage, Symbol};
use regalloc::{Allocation, Callee};
use sass::occupancy::MIN_REGISTER_LIMIT;
use sass::{Code, Place, RegSet};

use crate::Resources;
use crate::bounds::Limits;
use crate::diagnostic::{Failed, Log, Problem};
use crate::layout::Layout;
use crate::link::{self, Linked};
use crate::profile::Digest;
use crate::program::{Program, take_definition};
use crate::report::{Details, Identity};
use crate::runner::{Runner, guarded};
use crate::settings::ModuleSettings;
use crate::unit::{Compiled, Cost, Job};
use crate::workers::Workers;

/// The driver's functions for texture fetches, and the registers that ptxas leaves them.
const DRIVER_FETCH: &str = "__cuda_syscall_tex";
const DRIVER_FETCH_REGISTERS: u32 = 32;

struct Finished {
    code: Code,
    clobbers: RegSet,
    resources: Resources,
}

pub(crate) struct Backend<'job> {
    runner: &'job Runner<'job>,
    settings: &'job ModuleSettings,
    layout: &'job Layout,
    register_limits: SecondaryMap<FunctionId, u32>,
    keeps_convention: SecondaryMap<FunctionId, bool>,
    /// Whether a warp that runs the function may also run code that is not ours.
    meets_foreign_code: SecondaryMap<FunctionId, bool>,
    /// In a whole program, the finished device functions.
    callees: BTreeMap<FunctionId, Finished>,
    /// The stack that a call of each of those needs.
    depths: SecondaryMap<FunctionId, u32>,
    /// What a call of a finished function changes, where its callers may know that.
    clobbers: BTreeMap<FunctionId, RegSet>,
    done: AtomicUsize,
    total: usize,
}

impl<'job> Backend<'job> {
    pub fn new(
        runner: &'job Runner,
        settings: &'job ModuleSettings,
        layout: &'job Layout,
        limits: &Limits,
        program: &Program,
    ) -> Self {
        let graph = &program.graph;
        // A device function is compiled once, so it obeys the tightest of its kernels.
        let mut register_limits = SecondaryMap::with_default(limits.functions);
        let mut meets_foreign_code = SecondaryMap::with_default(layout.relocatable);
        for &(kernel, limit) in &limits.kernels {
            let budget = crate::register_budgets::lowest_budget(&program.module.functions[kernel]);
            let for_callees = budget.map_or(limit, |budget| budget.clamp(MIN_REGISTER_LIMIT, limit));
            let tree = graph.reachable([kernel]);
            let is_driver = |&callee: &FunctionId| !program.module.functions[callee].is_defined();
            let calls_driver = tree.iter().any(|&member| graph.uses[member].callees.iter().any(is_driver));
            for callee in tree {
                meets_foreign_code[callee] |= calls_driver;
                register_limits[callee] = for_callees.min(register_limits[callee]);
            }
            register_limits[kernel] = limit;
        }
        let mut keeps_convention = SecondaryMap::with_default(layout.relocatable);
        let is_cycle = |members: &Vec<FunctionId>| {
            members.len() > 1 || graph.uses[members[0]].callees.contains(&members[0])
        };
        let recursive = graph.components(false).into_iter().filter(is_cycle).flatten();
        recursive.chain(graph.pointer_targets.iter().copied()).for_each(|id| keeps_convention[id] = true);
        let (callees, depths, clobbers, done) = Default::default();
        Self {
            runner,
            settings,
            layout,
            register_limits,
            keeps_convention,
            meets_foreign_code,
            callees,
            depths,
            clobbers,
            done,
            total: program.defined().len(),
        }
    }

    /// Gives the sections in source order, and leaves only declarations in the module.
    pub fn run(
        mut self,
        program: &mut Program,
        workers: &Workers,
        log: &mut Log,
    ) -> Result<Vec<Linked>, Failed> {
        let (owners, copied): (Vec<_>, Vec<_>) = (program.defined().into_iter()).partition(|&id| {
            self.layout.relocatable || program.module.functions[id].kind == FunctionKind::Kernel
        });
        // No other object can replace these, so their callers may count on what they change.
        let is_private_leaf = |id: &FunctionId| {
            let (function, uses) = (&program.module.functions[*id], &program.graph.uses[*id]);
            (function.kind, function.linkage) == (FunctionKind::Device, Linkage::Internal)
                && uses.callees.is_empty()
                && uses.indirect_calls.is_empty()
        };
        let (leaves, others): (Vec<_>, Vec<_>) = owners.iter().copied().partition(is_private_leaf);
        for round in program.graph.rounds(&copied) {
            let compiled = self.for_each(&round, program, workers, log, |program, id, source| {
                self.compile(program, id, source)
            })?;
            self.clobbers.extend(round.iter().zip(&compiled).map(|(&id, compiled)| (id, compiled.clobbers)));
            self.callees.extend(round.into_iter().zip(compiled));
        }
        self.measure_stacks(program);
        let mut linked = self.sections(&leaves, program, workers, log)?;
        self.clobbers.extend(linked.iter().map(|(id, clobbers, _)| (*id, *clobbers)));
        linked.extend(self.sections(&others, program, workers, log)?);
        linked.sort_by_key(|(id, ..)| *id);
        Ok(linked.into_iter().map(|(.., section)| section).collect())
    }

    fn sections(
        &self,
        owners: &[FunctionId],
        program: &mut Program,
        workers: &Workers,
        log: &mut Log,
    ) -> Result<Vec<(FunctionId, RegSet, Linked)>, Failed> {
        self.for_each(owners, program, workers, log, |program, id, source| {
            let compiled = self.compile(program, id, source)?;
            Ok((id, compiled.clobbers, self.link(program, id, compiled)?))
        })
    }

    fn for_each<T: Send>(
        &self,
        functions: &[FunctionId],
        program: &mut Program,
        workers: &Workers,
        log: &mut Log,
        work: impl Fn(&Program, FunctionId, ir::Function) -> Result<T, Problem> + Sync,
    ) -> Result<Vec<T>, Failed> {
        let taken =
            functions.iter().map(|&id| (id, take_definition(&mut program.module.functions[id]))).collect();
        let size = |(id, _): &(FunctionId, _)| program.graph.uses[*id].instruction_count;
        self.runner.observer.progress(self.done.load(Ordering::Relaxed), self.total);
        let results = workers.map(taken, size, |(id, source)| {
            let result = guarded(Some(&program.module.functions[id].name), || work(program, id, source));
            self.runner.observer.progress(self.done.fetch_add(1, Ordering::Relaxed) + 1, self.total);
            result
        });
        let finished =
            results.into_iter().filter_map(|result| result.map_err(|found| log.add(found)).ok()).collect();
        log.check().map(|()| finished)
    }

    fn callee(&self, program: &Program, caller: FunctionId, callee: FunctionId) -> Callee {
        let function = &program.module.functions[callee];
        let by_driver = || sass::abi::changed_by_driver(self.layout.target, &function.name);
        match (self.clobbers.get(&callee), self.layout.place(caller, Symbol::Function(callee))) {
            (Some(&clobbers), _) => Callee::Known(clobbers),
            (_, Some(Place::Slot { bank, offset })) => {
                Callee::External { bank, offset, clobbers: by_driver() }
            }
            // In an object even `malloc` may come from another object, and not from the driver.
            _ => Callee::Conventional,
        }
    }

    fn callee_registers(&self, program: &Program, caller: FunctionId) -> Option<u32> {
        if self.layout.relocatable || program.module.functions[caller].kind != FunctionKind::Kernel {
            return None;
        }
        let mut callees = program
            .graph
            .reachable([caller])
            .into_iter()
            .filter(|&member| member != caller && program.module.functions[member].is_defined());
        callees.try_fold(0, |most, callee| Some(most.max(self.callees.get(&callee)?.resources.registers)))
    }

    fn compile(&self, program: &Program, id: FunctionId, source: ir::Function) -> Result<Finished, Problem> {
        let start = Instant::now();
        let declaration = &program.module.functions[id];
        crate::conventions::check(&source, self.register_limits[id])?;
        let (settings, is_kernel) = (self.settings.of(declaration), declaration.kind == FunctionKind::Kernel);
        let register_limit = match settings.scheduling.register_target {
            // `setmaxnreg` shares out exactly the registers of the launch.
            target @ 1.. if is_kernel && crate::register_budgets::lowest_budget(&source).is_none() => {
                target.max(MIN_REGISTER_LIMIT).min(self.register_limits[id])
            }
            _ => self.register_limits[id],
        };
        let job = Job {
            module: &program.module,
            declaration,
            settings,
            target: self.layout.target,
            placement: &self.layout.placement(&program.module, id, &program.graph.uses[id]),
            register_limit,
            time_limit: None,
            known_outline: None,
            relocatable: self.layout.relocatable,
            meets_foreign_code: self.meets_foreign_code[id],
            verifies: self.runner.debugging.verify_each,
            explains: self.runner.debugging.explain,
            keeps_convention: self.keeps_convention[id],
            callee: &|callee| self.callee(program, id, callee),
            callee_registers: self.callee_registers(program, id),
        };
        let Compiled { code, allocation, cost } = if source.is_collective {
            let code = crate::routines::collectives::compile(&source, self.layout.target)?;
            let (register_count, clobbers) = (MIN_REGISTER_LIMIT, sass::abi::caller_saved());
            let allocation = Allocation { register_count, clobbers, ..Allocation::default() };
            Compiled { code, allocation, cost: Cost::default() }
        } else {
            self.runner.compile(job, &source, |_| true)?.expect("any cost is accepted")
        };
        let resources = Resources {
            name: declaration.name.clone(),
            is_kernel,
            registers: allocation.register_count,
            frame_bytes: allocation.frame_bytes,
            spill_store_bytes: allocation.spill_store_bytes,
            spill_load_bytes: allocation.spill_load_bytes,
            shared_spill_bytes: allocation.shared_bytes,
            compile_time: start.elapsed(),
            serializations: allocation.serializations.clone(),
            details: self.runner.debugging.explain.then(|| {
                Arc::new(Details {
                    allocation: allocation.clone(),
                    code: code.clone(),
                    target: self.layout.target,
                    register_limit: self.register_limits[id],
                    block_threads: sass::occupancy::block_threads(&declaration.bounds),
                    spills_by_limit: self.spills_under_lower_limits(job, &source, allocation.register_count),
                })
            }),
            identity: (is_kernel && self.runner.options.profile.is_some()).then(|| {
                let digest = Digest::of_code(&code);
                let positions = code.insts.iter().map(|inst| inst.pos).collect();
                let register_limit = self.register_limits[id];
                Identity {
                    key: digest,
                    code: digest,
                    loops: Vec::new(),
                    positions,
                    register_limit,
                    cost: cost.work,
                }
            }),
            ..Resources::default()
        };
        Ok(Finished { code, clobbers: allocation.clobbers, resources })
    }

    fn spills_under_lower_limits(
        &self,
        job: Job,
        source: &ir::Function,
        count: u32,
    ) -> Vec<(u32, Option<[u32; 2]>)> {
        let may_vary =
            source.kind == FunctionKind::Kernel && crate::register_budgets::lowest_budget(source).is_none();
        let spills = |register_limit| {
            let compiled = self.runner.in_search().compile(Job { register_limit, ..job }, source, |_| true);
            compiled.ok()?.map(|it| [it.allocation.spill_store_bytes, it.allocation.spill_load_bytes])
        };
        let limits = sass::occupancy::steps(job.target).take_while(|&limit| may_vary && limit < count);
        limits.map(|limit| (limit, spills(limit))).collect()
    }

    /// A recursion has no bound that we could know, so each of its functions counts once; the rest comes
    /// out of the stack that the driver gives every thread.
    fn measure_stacks(&mut self, program: &Program) {
        if self.callees.is_empty() {
            return;
        }
        for members in program.graph.components(true) {
            let frames = members.iter().filter_map(|id| Some(self.callees.get(id)?.resources.frame_bytes));
            let deepest = members.iter().map(|&member| self.deepest_callee(program, member)).max();
            let depth = frames.fold(deepest.unwrap_or(0), u32::saturating_add);
            members.into_iter().for_each(|member| self.depths[member] = depth);
        }
    }

    fn deepest_callee(&self, program: &Program, caller: FunctionId) -> u32 {
        program.graph.successors(caller).map(|callee| self.depths[callee]).max().unwrap_or(0)
    }

    fn link(&self, program: &Program, id: FunctionId, compiled: Finished) -> Result<Linked, Problem> {
        let Finished { code, mut resources, .. } = compiled;
        let tree = if self.layout.relocatable { Vec::new() } else { program.graph.reachable([id]) };
        let by_pointer = tree.iter().any(|&member| !program.graph.uses[member].indirect_calls.is_empty());
        let callees = || tree.iter().filter_map(|&member| Some((member, self.callees.get(&member)?)));
        resources.callees = callees().map(|(_, callee)| callee.resources.clone()).collect();
        let stack_bytes = resources.frame_bytes.saturating_add(self.deepest_callee(program, id));
        let most = self.layout.target.max_stack_kib() << 10;
        if stack_bytes > most {
            return Err(Problem::error(format!(
                "Function '{}' uses too much local data ({stack_bytes:#x} bytes, {most:#x} max)",
                resources.name
            )));
        }
        resources.stack_bytes = if self.layout.relocatable { 0 } else { stack_bytes };
        let codes: Vec<_> = callees().map(|(member, callee)| (member, &callee.code)).collect();
        let resolve = || link::resolve(&program.module, self.layout, (id, code), &codes, by_pointer);
        let mut resolved = self.runner.timed("link", resolve)?;
        let uses = || tree.iter().chain([&id]).map(|&member| &program.graph.uses[member]);
        let is_fetch = |&callee: &FunctionId| program.module.functions[callee].name.starts_with(DRIVER_FETCH);
        let fetches = uses().flat_map(|uses| &uses.callees).any(is_fetch);
        let fewest = if fetches { DRIVER_FETCH_REGISTERS } else { MIN_REGISTER_LIMIT };
        resolved.declare_registers(fewest, self.register_limits[id])?;
        if uses().any(|uses| uses.reserved_shared) {
            resolved.declare_reserved_shared();
        }
        self.runner.on_section(&mut resolved)?;
        let section = resolved.into_section(self.runner.options.line_info);
        Ok(Linked { section, register_limit: self.register_limits[id], resources })
    }
}
