//! What the options do to a module before it is optimised.

use ir::{CacheOp, FloatFormat, FunctionId, FunctionKind, Linkage, Op, Order, Scalar, Space};

use crate::debugging::Debugging;
use crate::diagnostic::{Failed, Log, Problem};
use crate::program::Program;
use crate::{LoadCache, Options, StoreCache};

/// The functions that get a section of their own whether or not anything calls them, in source order.
pub(crate) fn roots(
    module: &ir::Module,
    options: &Options,
    log: &mut Log,
) -> Result<Vec<FunctionId>, Failed> {
    let defined = || module.functions.iter().filter(|(_, function)| function.is_defined());
    for entry in &options.entries {
        if !defined().any(|(_, function)| function.kind == FunctionKind::Kernel && function.name == *entry) {
            return Err(log.fail(Problem::fatal(format!("Unknown function {entry}"))));
        }
    }
    let is_root = |id, function: &ir::Function| match function.kind {
        FunctionKind::Kernel => options.entries.is_empty() || options.entries.contains(&function.name),
        FunctionKind::Device => {
            let has_alias = || module.aliases.iter().any(|(_, aliased)| *aliased == id);
            options.relocatable && (function.linkage != Linkage::Internal || has_alias())
        }
    };
    Ok(defined().filter(|&(id, function)| is_root(id, function)).map(|(id, _)| id).collect())
}

pub(crate) fn apply_options(
    program: &mut Program,
    options: &Options,
    debugging: &Debugging,
    log: &mut Log,
) -> Result<(), Failed> {
    if debugging.legacy_barriers && ptx_frontend::predates_independent_threads(&program.module) {
        let message =
            "Option 'legacy-bar-warp-wide-behavior' is not supported by warpas for a .target below sm_70";
        return Err(log.fail(Problem::fatal(message)));
    }
    if options.warn_on_double_precision {
        warn_on_double_precision(&program.module, log);
    }
    apply_cache_operators(&mut program.module, options);
    if options.relocatable {
        return refuse_exported_handles(program, log);
    }
    crate::conventions::settle_for_whole_program(&mut program.module);
    resolve_externs(program, log)
}

/// Whether the driver supplies this function when it loads a cubin.
fn is_system_call(name: &str) -> bool {
    matches!(name, "vprintf" | "vfprintf" | "malloc" | "free" | "__assertfail" | "__profile")
        || name.starts_with("__cuda_syscall")
        || name.starts_with("cudaGraph")
}

/// A whole program has no linker after it, so what is undefined now stays so.
fn resolve_externs(Program { module, graph, live, .. }: &mut Program, log: &mut Log) -> Result<(), Failed> {
    for variable in module.variables.values_mut() {
        if variable.linkage == Linkage::Extern && !variable.is_dynamic_shared() && variable.opaque.is_none() {
            variable.linkage = Linkage::Visible;
            log.add(Problem::warning(format!(
                "Unresolved extern variable '{}' in whole program compilation, ignoring extern qualifier",
                variable.name
            )));
        }
    }
    for &id in live.iter() {
        let function = &module.functions[id];
        let name = &function.name;
        if !function.is_defined() && !is_system_call(name) {
            let problem = Problem::fatal(format!("Unresolved extern function '{name}'"));
            return Err(log.fail(problem.hint("define it, or assemble with -c and link with nvlink")));
        }
        if !function.is_defined() && graph.pointer_targets.contains(&id) {
            let message = format!("Taking the address of the driver's function '{name}' is not supported");
            return Err(log.fail(Problem::error(message).at(function.pos)));
        }
    }
    Ok(())
}

/// The handle of a texture or surface reference is in the kernel's bank 0, and another object's kernel
/// would not have it there.
fn refuse_exported_handles(
    Program { module, graph, roots, .. }: &Program,
    log: &mut Log,
) -> Result<(), Failed> {
    let exported = roots.iter().filter(|&&root| module.functions[root].kind == FunctionKind::Device);
    for id in graph.reachable(exported.chain(&graph.pointer_targets).copied()) {
        let mut variables = graph.uses[id].variables().map(|variable| &module.variables[variable]);
        if let Some(variable) = variables.find(|variable| variable.opaque.is_some()) {
            let (function, name) = (&module.functions[id], &variable.name);
            let message = format!(
                "The texture or surface reference '{name}' is not supported in '{}', which another object may call",
                function.name
            );
            return Err(
                log.fail(Problem::error(message).at(function.pos).hint("use a texture or surface object"))
            );
        }
    }
    Ok(())
}

fn apply_cache_operators(module: &mut ir::Module, options: &Options) {
    let load = options.load_cache.map(|operator| match operator {
        LoadCache::Ca => CacheOp::Ca,
        LoadCache::Cg => CacheOp::Cg,
        LoadCache::Cs => CacheOp::Cs,
        LoadCache::Lu => CacheOp::Lu,
        LoadCache::Cv => CacheOp::Cv,
    });
    let store = options.store_cache.map(|operator| match operator {
        StoreCache::Wb => CacheOp::Wb,
        StoreCache::Cg => CacheOp::Cg,
        StoreCache::Cs => CacheOp::Cs,
        StoreCache::Wt => CacheOp::Wt,
    });
    if load.is_none() && store.is_none() {
        return;
    }
    let blocks = module.functions.values_mut().flat_map(|function| function.body.blocks.values_mut());
    for inst in blocks.flat_map(|block| &mut block.insts) {
        let (access, operator, forced) = match &mut inst.op {
            Op::Load(access) => (access, load, options.force_load_cache),
            Op::Store(access) => (access, store, options.force_store_cache),
            _ => continue,
        };
        // Ordered and read-only accesses, and those with an eviction priority, take no operator.
        let takes_operator = matches!(access.space, Space::Global | Space::Generic)
            && (access.order, access.eviction, access.invariant)
                == (Order::Weak, ir::Eviction::Normal, false);
        if let Some(operator) =
            operator.filter(|_| takes_operator && (forced || access.cache == CacheOp::Default))
        {
            access.cache = operator;
        }
    }
}

fn warn_on_double_precision(module: &ir::Module, log: &mut Log) {
    let blocks = module.functions.values().flat_map(|function| function.body.blocks.values());
    for inst in blocks.flat_map(|block| &block.insts) {
        let is_double = match inst.op {
            Op::Float(_, mode) | Op::FloatCompare(_, mode) => mode.format == FloatFormat::F64,
            Op::Convert(conversion) => conversion.from == Scalar::F64 || conversion.to == Scalar::F64,
            Op::Atomic(ir::AtomicOp::FloatAdd(format), _) => format == FloatFormat::F64,
            _ => false,
        };
        if is_double {
            log.add(Problem::warning("Program is doing double precision computations.").at(inst.pos));
        }
    }
}
