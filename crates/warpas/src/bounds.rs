//! Register limits, from the options and from a kernel's directives, by ptxas's rules of precedence.

use ir::{FunctionId, FunctionKind, LaunchBounds};
use sass::Target;
use sass::occupancy::{MAX_REGISTER_COUNT, MIN_REGISTER_LIMIT};

use crate::Options;
use crate::diagnostic::{Log, Problem};

pub(crate) struct Limits {
    pub target: Target,
    pub kernels: Vec<(FunctionId, u32)>,
    /// The kernels to which the options leave fewer registers than their own directives do.
    pub lowered: Vec<FunctionId>,
    /// For a device function that no kernel of this module bounds more tightly.
    pub functions: u32,
}

impl Limits {
    /// Also rewrites each kernel's bounds to those that hold.
    pub fn new(options: &Options, module: &mut ir::Module, roots: &[FunctionId], log: &mut Log) -> Self {
        let defaults = Defaults::new(options, log);
        let mut limits = Self {
            target: options.target.machine(),
            kernels: Vec::new(),
            lowered: Vec::new(),
            functions: defaults.functions,
        };
        for &id in roots {
            let function = &mut module.functions[id];
            if function.kind == FunctionKind::Kernel {
                let stated = sass::occupancy::count_limit(options.target.machine(), &function.bounds);
                let limit = defaults.apply(function, log);
                limits.kernels.push((id, limit));
                limits.lowered.extend(stated.is_some_and(|stated| limit < stated).then_some(id));
            }
        }
        limits
    }
}

/// The limits that the options set, checked.
struct Defaults<'options> {
    options: &'options Options,
    kernels: Option<u32>,
    functions: u32,
}

impl<'options> Defaults<'options> {
    fn new(options: &'options Options, log: &mut Log) -> Self {
        let kernels = checked_option(options.max_registers, "maxrregcount", options, log);
        let mut functions = None;
        if options.relocatable {
            let name = "device-function-maxrregcount";
            functions = checked_option(options.max_function_registers, name, options, log).or(kernels);
        } else if options.max_function_registers.is_some() {
            let message =
                "Option 'device-function-maxrregcount' applies only with --compile-only, and is ignored";
            log.add(Problem::warning(message));
        }
        let overruled = [
            ("maxntid", options.max_threads.is_some()),
            ("minnctapersm", options.min_blocks_per_sm.is_some()),
        ];
        for (name, _) in overruled.into_iter().filter(|&(_, given)| given && kernels.is_some()) {
            let message =
                format!("Conflicting options -maxrregcount and -{name} specified, ignoring -{name} option");
            log.add(Problem::warning(message));
        }
        Self { options, kernels, functions: functions.unwrap_or(MAX_REGISTER_COUNT) }
    }

    /// Merges the options into the kernel's bounds, drops those that cannot hold, and gives its limit.
    fn apply(&self, kernel: &mut ir::Function, log: &mut Log) -> u32 {
        self.merge(&mut kernel.bounds);
        let target = self.options.target.machine();
        drop_impossible(kernel, target, log);
        let bounds = &kernel.bounds;
        let by_shape = warps_per_block(bounds).map(|warps| {
            registers_for(warps.saturating_mul(bounds.min_blocks_per_sm.unwrap_or(1).into()), target)
        });
        let shape_is_binding = bounds.min_blocks_per_sm.is_some() || bounds.required_threads.is_some();
        match (bounds.max_registers, by_shape) {
            (Some(declared), Some(by_shape)) if shape_is_binding => declared.min(by_shape),
            (declared, _) => declared.or(by_shape).unwrap_or(MAX_REGISTER_COUNT),
        }
    }

    fn merge(&self, bounds: &mut LaunchBounds) {
        let options = self.options;
        if let Some(limit) = self.kernels {
            let has_own = bounds.max_registers.is_some() || warps_per_block(bounds).is_some();
            if options.override_directives || !has_own {
                (bounds.max_registers, bounds.min_blocks_per_sm) = (Some(limit), None);
            }
            return;
        }
        if bounds.required_threads.is_none() {
            bounds.max_threads = self.choose(options.max_threads, bounds.max_threads);
        }
        if warps_per_block(bounds).is_some() {
            bounds.min_blocks_per_sm = self.choose(options.min_blocks_per_sm, bounds.min_blocks_per_sm);
        }
    }

    fn choose<T>(&self, option: Option<T>, directive: Option<T>) -> Option<T> {
        if self.options.override_directives { option.or(directive) } else { directive.or(option) }
    }
}

fn checked_option(count: Option<u32>, name: &str, options: &Options, log: &mut Log) -> Option<u32> {
    let count = count?;
    if count > MAX_REGISTER_COUNT {
        log.add(Problem::warning(format!("Too big {name} value specified {count}, will be ignored")));
        return None;
    }
    Some(raised(count, &format!("profile {}", options.target), log))
}

fn raised(count: u32, subject: &str, log: &mut Log) -> u32 {
    if count < MIN_REGISTER_LIMIT {
        log.add(Problem::warning(format!(
            "For {subject} adjusting per thread register count of {count} to lower bound of {MIN_REGISTER_LIMIT}"
        )));
    }
    count.max(MIN_REGISTER_LIMIT)
}

fn drop_impossible(kernel: &mut ir::Function, target: Target, log: &mut Log) {
    let (name, bounds) = (&kernel.name, &mut kernel.bounds);
    if bounds.max_registers.take_if(|count| *count > MAX_REGISTER_COUNT).is_some() {
        log.add(Problem::warning(format!("Too many maxnreg specified for entry {name}, will be ignored")));
    }
    bounds.max_registers = bounds.max_registers.map(|count| raised(count, &format!("entry {name}"), log));
    let Some(blocks) = bounds.min_blocks_per_sm.take().filter(|&blocks| blocks != 0) else { return };
    let reason = match warps_per_block(bounds) {
        None => "it has neither .maxntid nor .reqntid".to_owned(),
        Some(_) if blocks > target.max_blocks_per_sm() => {
            format!("{target} holds at most {} blocks on a multiprocessor", target.max_blocks_per_sm())
        }
        Some(warps) if warps.saturating_mul(blocks.into()) > target.max_warps_per_sm().into() => {
            format!("{target} holds at most {} threads on a multiprocessor", target.max_warps_per_sm() * 32)
        }
        Some(_) => return bounds.min_blocks_per_sm = Some(blocks),
    };
    log.add(Problem::warning(format!(".minnctapersm of entry {name} will be ignored: {reason}")));
}

fn warps_per_block(bounds: &LaunchBounds) -> Option<u64> {
    let shape = bounds.required_threads.or(bounds.max_threads)?;
    Some(shape.into_iter().fold(1, |threads: u64, extent| threads.saturating_mul(extent.into())).div_ceil(32))
}

/// The most registers a thread with which `warps` fit one multiprocessor.
fn registers_for(warps: u64, target: Target) -> u32 {
    let share =
        u64::from(target.registers_per_lane()) / warps.div_ceil(target.partitions_per_sm().into()).max(1);
    (share as u32 / target.register_granule() * target.register_granule())
        .clamp(MIN_REGISTER_LIMIT, MAX_REGISTER_COUNT)
}
