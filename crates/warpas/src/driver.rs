//! Takes a module from text to a cubin: the order of the phases, and the passes on `ir`.

use ir::FunctionId;

use crate::backend::Backend;
use crate::bounds::Limits;
use crate::debugging::{Debugging, Observer};
use crate::diagnostic::{Failed, Log, Problem};
use crate::layout::Layout;
use crate::link::{Linker, bank_sizes};
use crate::passes::PIPELINE;
use crate::program::Program;
use crate::runner::{Pass, Run, Runner, guarded, passes_to_run};
use crate::settings::ModuleSettings;
use crate::tuned::Tuned;
use crate::workers::Workers;
use crate::{Assembly, Diagnostic, Error, Options, Resources, Source, explain, prepare, text};

pub(crate) fn assemble(
    sources: &[Source],
    options: &Options,
    debugging: &Debugging,
    observer: &dyn Observer,
) -> Result<Assembly, Error> {
    let mut tuned = Tuned::default();
    loop {
        let mut outcome = logged(sources, |log| {
            let passes = passes_to_run(PIPELINE, options, debugging).map_err(|problem| log.fail(problem))?;
            let runner = Runner::new(&passes, options, debugging, observer);
            let module = runner.timed("translate", || translate(sources, options, log))?;
            runner.dump("translate", || module.to_string());
            compile(module, sources, (&runner, options), &mut tuned, log)
        });
        if !tuned.review(outcome.as_mut().ok().map(|(assembly, _)| &mut assembly.functions[..])) {
            return outcome.map(|(assembly, warnings)| Assembly { warnings, ..assembly });
        }
    }
}

pub(crate) fn check(sources: &[Source], options: &Options) -> Result<Vec<Diagnostic>, Error> {
    logged(sources, |log| translate(sources, options, log)).map(|(_, warnings)| warnings)
}

fn logged<T>(
    sources: &[Source],
    work: impl FnOnce(&mut Log) -> Result<T, Failed>,
) -> Result<(T, Vec<Diagnostic>), Error> {
    let mut log = Log::new(sources);
    let outcome = guarded(None, || Ok(work(&mut log))).unwrap_or_else(|problem| Err(log.fail(problem)));
    match outcome {
        Ok(value) => Ok((value, log.diagnostics)),
        Err(Failed) => Err(Error { diagnostics: log.diagnostics }),
    }
}

fn translate(sources: &[Source], options: &Options, log: &mut Log) -> Result<ir::Module, Failed> {
    if let Some(problem) = text::find_lone_carriage_return(sources) {
        return Err(log.fail(problem));
    }
    let texts: Vec<&str> = sources.iter().map(|source| source.text).collect();
    let target = options.target.machine();
    let options = ptx_frontend::Options {
        param_bank: target.param_bank(),
        claimed_isa: options.cuda_release.ptx_isa(),
        ..ptx_frontend::Options::new(target.sm(), target.is_arch_specific())
    };
    match ptx_frontend::translate(&texts, &options) {
        Ok(translation) => {
            log.add_frontend(translation.warnings);
            Ok(translation.module)
        }
        Err(diagnostics) => {
            match text::find_cause_of_failure(sources) {
                Some(problem) => log.add(problem),
                None => log.add_frontend(diagnostics),
            }
            Err(Failed)
        }
    }
}

fn compile<'a>(
    module: ir::Module,
    sources: &[Source],
    (runner, options): (&Runner, &'a Options),
    tuned: &mut Tuned<'a>,
    log: &mut Log,
) -> Result<Assembly, Failed> {
    let settings = ModuleSettings::new(options, runner.debugging, &module, sources);
    let mut settings = settings.map_err(|problem| log.fail(problem))?;
    let roots = prepare::roots(&module, options, log)?;
    let mut program = Program::new(module, roots, options.relocatable);
    prepare::apply_options(&mut program, options, runner.debugging, log)?;
    let limits = Limits::new(options, &mut program.module, &program.roots, log);
    tuned.apply(options, &program.module, &limits, &mut settings, log);
    let mode = (options.target.machine(), options.relocatable);
    let mut layout = Layout::new(&program.module, &program.graph, &program.roots, mode, log);
    log.check()?;

    layout.settle_alignments(&mut program.module);
    program.free_dead();
    let sizes = program.live.iter().map(|&id| program.graph.uses[id].instruction_count);
    let workers = Workers::new(runner.threads(), sizes);
    let first_routine = program.module.functions.len();
    optimise(&mut program, &settings, runner, &workers, log)?;
    crate::register_budgets::drop_unusable(&mut program.module, &limits, first_routine, log);
    layout.assign_slots(&program.module, &program.graph, &program.live, log);
    log.check()?;
    let sections =
        Backend::new(runner, &settings, &layout, &limits, &program).run(&mut program, &workers, log)?;

    let line_sources = options.line_info.then_some(sources);
    let linker = Linker { module: &program.module, graph: &program.graph, layout: &layout, line_sources };
    let assembly = runner.timed("write", || {
        let (cubin, functions) = linker.link(sections)?;
        let (major, minor) = options.cuda_release.number();
        Ok(Assembly {
            cubin: cubin.write_for(10 * major + minor).map_err(|error| Problem::error(error.to_string()))?,
            explanation: runner
                .debugging
                .explain
                .then(|| explain::explain(&functions, sources, &program.module, runner)),
            functions,
            global_bytes: layout.initialized_globals.extent.size + layout.zeroed_globals.extent.size,
            constant_banks: bank_sizes([(3, &cubin.constants), (4, &cubin.addresses)]),
            warnings: Vec::new(),
        })
    });
    let assembly = assembly.map_err(|problem| log.fail(problem))?;
    warn_on_resources(&assembly.functions, options, log);
    report_serialized_mmas(&assembly.functions, sources, log);
    Ok(assembly)
}

/// Runs the part of the table that works on `ir`. Each run of function passes is done for one function
/// after another, while that function is in the cache.
fn optimise(
    program: &mut Program,
    settings: &ModuleSettings,
    runner: &Runner,
    workers: &Workers,
    log: &mut Log,
) -> Result<(), Failed> {
    let on_function = |pass: &Pass| matches!(pass.run, Run::Function(_));
    for passes in runner.passes.chunk_by(|first, second| on_function(first) && on_function(second)) {
        match passes[0].run {
            Run::Function(_) => run_on_functions(program, passes, settings, runner, workers, log)?,
            Run::Module(_) => runner
                .on_module(&passes[0], &mut program.module, settings)
                .map_err(|found| log.fail(found))?,
            _ => break,
        }
        program.refresh();
    }
    Ok(())
}

fn run_on_functions(
    program: &mut Program,
    passes: &[Pass],
    settings: &ModuleSettings,
    runner: &Runner,
    workers: &Workers,
    log: &mut Log,
) -> Result<(), Failed> {
    let (variables, hardware) =
        (&program.module.variables, &sass::occupancy::hardware(runner.options.target.machine()));
    let functions =
        program.module.functions.iter_mut().filter(|(_, function)| function.is_defined()).collect();
    let size = |(id, _): &(FunctionId, _)| program.graph.uses[*id].instruction_count;
    let results = workers.map(functions, size, |(_, function)| {
        let context = ir::passes::Context { variables, settings: settings.of(function), hardware };
        runner.on_function(passes, function, &context)
    });
    results.into_iter().filter_map(Result::err).for_each(|problem| log.add(problem));
    log.check()
}

/// Once for each function: the first cause usually brings the others about.
fn report_serialized_mmas(functions: &[Resources], sources: &[Source], log: &mut Log) {
    for function in functions.iter().flat_map(|function| std::iter::once(function).chain(&function.callees)) {
        let Some(cause) = function.serializations.first() else { continue };
        let name =
            explain::register_in_group(sources, cause.wgmma, usize::from(!cause.is_accumulator), cause.lane);
        let register =
            name.map_or_else(|| cause.register.to_string(), |name| format!("'{name}' ({})", cause.register));
        let message = format!(
            "Potential Performance Loss: wgmma.mma_async instructions are serialized in function '{}', because \
             register {register} is needed here while one of them still uses it",
            function.name
        );
        log.add(
            Problem::info(message)
                .at(cause.pos)
                .hint("use it after a wgmma.wait_group, or allow more registers"),
        );
    }
}

fn warn_on_resources(functions: &[Resources], options: &Options, log: &mut Log) {
    let mut seen = rustc_hash::FxHashSet::default();
    let all = functions.iter().flat_map(|function| std::iter::once(function).chain(&function.callees));
    for function in all.filter(|function| function.frame_bytes != 0 && seen.insert(&function.name)) {
        let Resources { name, spill_store_bytes: stores, spill_load_bytes: loads, frame_bytes, .. } =
            function;
        if options.warn_on_spills && stores + loads != 0 {
            log.add(Problem::warning(format!(
                "Registers are spilled to local memory in function '{name}', {stores} bytes spill stores, \
                 {loads} bytes spill loads"
            )));
        }
        if options.warn_on_local_memory {
            log.add(Problem::warning(format!(
                "Local memory used for function '{name}', size of stack frame: {frame_bytes} bytes"
            )));
        }
    }
}
