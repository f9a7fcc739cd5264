//! Each kernel's static shared memory.
//!
//! Its size is part of the interface, since a launch must fit it and the dynamic part into one limit. So
//! the rules are ptxas's: a variable counts if the unoptimised code of the kernel or a callee names or
//! declares it, and the order, which decides the padding, is the same.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use cubin::Extent;
use ir::{FunctionId, Linkage, Space, VariableId};
use sass::Target;

use super::Packer;
use crate::diagnostic::{Log, Problem};
use crate::graph::CallGraph;
use crate::shared_spills;

#[derive(Clone, Default)]
pub(crate) struct SharedLayout {
    /// Offsets in the window, reserved bytes included.
    pub offsets: BTreeMap<VariableId, u32>,
    /// The section, if the kernel has one.
    pub extent: Option<Extent>,
    /// The same size without the reserved bytes.
    pub static_bytes: u32,
}

impl SharedLayout {
    /// The section and the static size, with so many bytes of spills after the variables.
    pub fn with_spills(&self, bytes: u32, target: Target) -> (Option<Extent>, u32) {
        if bytes == 0 {
            return (self.extent, self.static_bytes);
        }
        let size = self.static_bytes.next_multiple_of(shared_spills::ALIGN) + bytes;
        let align = self.extent.map_or(0, |extent| extent.align).max(shared_spills::ALIGN.into());
        (Some(Extent { size: (target.reserved_shared_bytes() + size).into(), align }), size)
    }
}

const DYNAMIC_ALIGN: u64 = 16;

fn static_limit(target: Target) -> u64 {
    u64::from(target.max_static_shared_kib()) << 10
}

pub(super) fn lay_out(
    module: &ir::Module,
    graph: &CallGraph,
    kernels: impl Iterator<Item = FunctionId>,
    target: Target,
    log: &mut Log,
) -> SecondaryMap<FunctionId, SharedLayout> {
    let mut layouts = SecondaryMap::new();
    let mut declared: SecondaryMap<FunctionId, Vec<VariableId>> = SecondaryMap::new();
    let mut dynamic = Vec::new();
    for (id, variable) in module.variables.iter().filter(|(_, variable)| variable.space == Space::Shared) {
        match variable.owner {
            _ if variable.is_dynamic_shared() => dynamic.push(id),
            Some(owner) => declared[owner].push(id),
            None => {}
        }
    }
    let dynamic_align = dynamic.iter().map(|&id| DYNAMIC_ALIGN.max(module.variables[id].align.into())).max();
    let reserved = u64::from(target.reserved_shared_bytes());
    for kernel in kernels {
        let variables = static_variables(module, graph, &declared, kernel);
        if variables.is_empty() && dynamic.is_empty() {
            continue;
        }
        // Alignment counts from the start of the window. ptxas's counts from here, and so fails above 1 KiB.
        let mut packer = Packer::default();
        packer.reserve(reserved, 0);
        let mut offsets = BTreeMap::new();
        for id in variables {
            offsets.insert(id, packer.place(&module.variables[id]) as u32);
        }
        let size = packer.reserve(0, dynamic_align.unwrap_or(1)) - reserved;
        if size > static_limit(target) {
            let problem = Problem::error(format!(
                "Entry function '{}' uses too much shared data ({size:#x} bytes, {:#x} max)",
                module.functions[kernel].name,
                static_limit(target)
            ));
            log.add(problem.hint("a kernel can have more as dynamic shared memory (.extern .shared)"));
            continue;
        }
        offsets.extend(dynamic.iter().map(|&id| (id, (reserved + size) as u32)));
        let extent = Some(Extent { size: reserved + size, align: packer.extent.align });
        layouts[kernel] = SharedLayout { offsets, extent, static_bytes: size as u32 };
    }
    layouts
}

fn static_variables(
    module: &ir::Module,
    graph: &CallGraph,
    declared: &SecondaryMap<FunctionId, Vec<VariableId>>,
    kernel: FunctionId,
) -> Vec<VariableId> {
    let mut is_named = BTreeMap::new();
    for function in graph.reachable([kernel]) {
        is_named.extend(declared[function].iter().map(|&id| (id, false)));
        is_named.extend(graph.uses[function].variables().map(|id| (id, true)));
    }
    let rank = |id: VariableId| match &module.variables[id] {
        _ if !is_named[&id] => 3,
        variable if variable.linkage != Linkage::Internal => 0,
        variable if variable.owner == Some(kernel) => 1,
        _ => 2,
    };
    let is_static =
        |variable: &ir::Variable| variable.space == Space::Shared && !variable.is_dynamic_shared();
    let mut variables: Vec<_> =
        is_named.keys().copied().filter(|&id| is_static(&module.variables[id])).collect();
    variables.sort_by_key(|&id| rank(id));
    variables
}
