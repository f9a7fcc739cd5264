//! Linking: from the finished code of each function to a cubin.

mod data;
mod lines;
mod prologue;
mod prototypes;
mod section;

use cubin::{Cubin, Home, Launch, Parameter, PointeeSpace, Relocation, RelocationKind, Subroutine};
use ir::{FunctionId, FunctionKind, Opaque, Space, Symbol};

use self::data::{Symbols, binding};
use self::section::Referent;
pub(crate) use self::section::{Resolved, Section, resolve};
use crate::diagnostic::Problem;
use crate::graph::CallGraph;
use crate::layout::Layout;
use crate::{Resources, Source};

const WORD_BYTES: u32 = 16;

/// A section, and the figures that its code does not show.
pub(crate) struct Linked {
    pub section: Section,
    pub register_limit: u32,
    /// With the frames, the spills and the stack; [`Linker::link`] fills in the rest.
    pub resources: Resources,
}

pub(crate) struct Linker<'module> {
    /// The functions need no bodies any more.
    pub module: &'module ir::Module,
    /// Of the optimised module.
    pub graph: &'module CallGraph,
    pub layout: &'module Layout,
    /// The input, if line tables are wanted.
    pub line_sources: Option<&'module [Source<'module>]>,
}

impl Linker<'_> {
    pub fn link(&self, sections: Vec<Linked>) -> Result<(Cubin, Vec<Resources>), Problem> {
        let layout = self.layout;
        let mut cubin = Cubin::new(layout.target, self.module.ptx_target as u8, layout.relocatable);
        let owners: Vec<_> = sections.iter().map(|linked| linked.section.members[0]).collect();
        let mut symbols = Symbols::new(self.module, layout, owners.iter().copied());
        let (mut reports, mut positions, mut pending) = (Vec::new(), Vec::new(), Vec::new());
        for Linked { section, register_limit, resources } in sections {
            let Section { members, mut function, relocations, positions: runs } = section;
            self.describe(&members, register_limit, &resources, &mut function);
            cubin.functions.push(function);
            reports.push(resources);
            positions.push(runs);
            pending.push((members, relocations));
        }
        symbols.define_variables(layout, &mut cubin);
        cubin.constants = symbols.initial_data(Home::Constants, layout, &mut cubin)?;
        cubin.initialized_globals = symbols.initial_data(Home::InitializedGlobals, layout, &mut cubin)?;
        cubin.addresses = symbols.address_slots(layout, &mut cubin);
        for (index, (members, relocations)) in pending.into_iter().enumerate() {
            relocate_code(index, relocations, &mut symbols, &mut cubin);
            self.add_externs(index, &members, &mut symbols, &mut cubin);
            self.add_handles(index, members[0], &mut symbols, &mut cubin);
            self.complete_report(members[0], &cubin.functions[index], &mut reports[index]);
        }
        if layout.relocatable {
            prototypes::add_call_graph(self, &owners, &mut symbols, &mut cubin);
            self.add_aliases(&mut symbols, &mut cubin);
        }
        cubin.debug_sections.push(cubin::frames::section(&cubin));
        if let Some(sources) = self.line_sources.filter(|_| !positions.is_empty()) {
            let tables = lines::sections(sources, &self.module.debug, &positions, layout.relocatable);
            cubin.debug_sections.extend(tables);
        }
        Ok((cubin, reports))
    }

    fn describe(&self, members: &[FunctionId], limit: u32, resources: &Resources, out: &mut cubin::Function) {
        let source = &self.module.functions[members[0]];
        out.binding = binding(source.linkage);
        (out.frame_bytes, out.stack_bytes) = (resources.frame_bytes, resources.stack_bytes);
        for (subroutine, callee) in out.subroutines.iter_mut().zip(&resources.callees) {
            subroutine.frame_bytes = callee.frame_bytes;
        }
        if source.kind == FunctionKind::Device {
            return;
        }
        let (signature, bounds) = (&source.signature, &source.bounds);
        let bank = self.layout.target.param_bank();
        let base = bank.base(signature);
        out.is_kernel = true;
        out.register_limit = Some(limit as u16);
        out.shared =
            self.layout.shared[members[0]].with_spills(resources.shared_spill_bytes, self.layout.target).0;
        out.bank0.bytes = vec![0; (base + bank.bytes(signature)) as usize];
        out.parameter_base = base;
        let placed = signature.params.iter().zip(bank.offsets(signature));
        out.parameters = placed.map(|(param, offset)| parameter(param, offset, self.layout.target)).collect();
        out.launch = Launch {
            max_threads: bounds.max_threads,
            required_threads: bounds.required_threads,
            cluster_shape: bounds.cluster_size,
            explicit_cluster: bounds.explicit_cluster,
            blocks_are_clusters: bounds.blocks_are_clusters,
            max_cluster_rank: bounds.max_cluster_rank,
        };
    }

    /// Lists the undefined functions that the section calls; the driver adds their needs to the kernel's.
    fn add_externs(&self, index: usize, members: &[FunctionId], symbols: &mut Symbols, cubin: &mut Cubin) {
        let mut callees: Vec<_> =
            members.iter().flat_map(|&member| &self.graph.uses[member].callees).collect();
        callees.sort_unstable();
        callees.dedup();
        for &callee in callees {
            let is_extern = self.module.functions[callee].linkage == ir::Linkage::Extern;
            if is_extern || self.layout.address_slots.contains_key(&Symbol::Function(callee)) {
                let symbol = symbols.get(Symbol::Function(callee), cubin);
                cubin.functions[index].externs.push(symbol);
                if !self.layout.relocatable {
                    cubin.call_graph.calls.push((cubin::Symbol::Function(index), symbol));
                }
            }
        }
    }

    /// Asks the loader to put the handles of the textures and surfaces that a kernel names into its bank 0.
    fn add_handles(&self, index: usize, owner: FunctionId, symbols: &mut Symbols, cubin: &mut Cubin) {
        if self.layout.handles.is_empty() || !cubin.functions[index].is_kernel {
            return;
        }
        let tree = self.graph.reachable([owner]);
        let named: std::collections::BTreeSet<_> =
            tree.iter().flat_map(|&function| self.graph.uses[function].variables()).collect();
        for (variable, &offset) in
            named.into_iter().filter_map(|id| Some((id, self.layout.handles.get(&id)?)))
        {
            let kind = match self.module.variables[variable].opaque {
                Some(Opaque::Surface) => RelocationKind::SURFACE_HANDLE,
                _ => RelocationKind::TEXTURE_HANDLE,
            };
            let symbol = symbols.get(Symbol::Variable(variable), cubin);
            let bank = &mut cubin.functions[index].bank0;
            bank.bytes.resize(offset as usize + 8, 0);
            bank.relocations.push(Relocation { offset: offset.into(), kind, symbol, addend: 0 });
        }
    }

    fn add_aliases(&self, symbols: &mut Symbols, cubin: &mut Cubin) {
        for (name, aliased) in &self.module.aliases {
            if let cubin::Symbol::Function(index) = symbols.get(Symbol::Function(*aliased), cubin) {
                let function = &mut cubin.functions[index];
                function.subroutines.push(alias(function, name.clone(), function.binding));
            }
        }
    }

    fn complete_report(&self, owner: FunctionId, function: &cubin::Function, report: &mut Resources) {
        (report.registers, report.barriers) = (function.registers, function.barriers);
        report.shared_bytes = match function.shared {
            Some(extent) if self.layout.relocatable => extent.size as u32,
            _ => self.layout.shared[owner].with_spills(report.shared_spill_bytes, self.layout.target).1,
        };
        report.constant_banks = bank_sizes([(0, &function.bank0), (2, &function.tables)]);
    }
}

fn alias(function: &cubin::Function, name: String, binding: cubin::Binding) -> Subroutine {
    let (size, frame_bytes) = (function.code.bytes.len() as u32, function.frame_bytes);
    Subroutine { name, binding, offset: 0, size, frame_bytes }
}

/// The number and size of those banks that are not empty.
pub(crate) fn bank_sizes(banks: [(u8, &cubin::Data); 2]) -> Vec<(u8, u32)> {
    let sizes = banks.into_iter().map(|(number, data)| (number, data.bytes.len() as u32));
    sizes.filter(|&(_, size)| size != 0).collect()
}

fn relocate_code(
    index: usize,
    pending: Vec<section::PendingRelocation>,
    symbols: &mut Symbols,
    cubin: &mut Cubin,
) {
    let mut tables = None;
    for relocation in pending {
        let symbol = match relocation.referent {
            Referent::Symbol(symbol) => symbols.get(symbol, cubin),
            Referent::PointerBias => symbols.pointer_bias(cubin),
            Referent::Tables => *tables.get_or_insert_with(|| define_tables(index, cubin)),
        };
        let (offset, kind, addend) = (relocation.offset.into(), relocation.kind, relocation.addend);
        cubin.functions[index].code.relocations.push(Relocation { offset, kind, symbol, addend });
    }
}

/// nvlink moves a function's bank 2 into that of each kernel that calls it, symbol by symbol.
fn define_tables(index: usize, cubin: &mut Cubin) -> cubin::Symbol {
    let function = &cubin.functions[index];
    cubin.variables.push(cubin::Variable {
        name: format!("{}.const_opt.0.{}", function.name, function.tables.bytes.len()),
        binding: cubin::Binding::Local,
        home: Home::Tables(index),
        offset: 0,
        size: function.tables.bytes.len() as u64,
        managed: false,
    });
    cubin::Symbol::Variable(cubin.variables.len() - 1)
}

fn parameter(param: &ir::Param, offset: u32, target: sass::Target) -> Parameter {
    use ir::Pointee::{Handle, Memory};
    let pointee = param.pointee.map(|(pointee, _)| match pointee {
        Memory(Space::Local) => PointeeSpace::Local,
        Memory(Space::Shared) => PointeeSpace::Shared,
        // ptxas records a pointer to constants as a global one on sm_90.
        Memory(Space::Const) if target.records_const_pointees() => PointeeSpace::Const,
        Memory(Space::Const | Space::Global) => PointeeSpace::Global,
        Memory(_) => PointeeSpace::Generic,
        Handle(ir::Opaque::Texture) => PointeeSpace::Texture,
        Handle(ir::Opaque::Surface) => PointeeSpace::Surface,
        Handle(ir::Opaque::Sampler) => PointeeSpace::Sampler,
    });
    let pointee_log_align = param.pointee.and_then(|(_, align)| align.checked_ilog2()).unwrap_or(0) as u8;
    Parameter { offset, size: param.size, pointee, pointee_log_align }
}
