//! Where variables, parameters and addresses are: decided once for a module, before instruction selection.

mod shared;

use std::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use cubin::{Extent, Home};
use ir::{FunctionId, FunctionKind, Linkage, Space, Symbol, VariableId};
use sass::{Place, Placement, Target};

pub(crate) use self::shared::SharedLayout;
use crate::diagnostic::{Log, Problem};
use crate::graph::{CallGraph, Uses};

const ADDRESS_BANK: u8 = 4;
const SLOT_BYTES: u32 = 8;
/// What the driver promises of an allocation. The reserved bytes of shared memory are a multiple of it too.
const ALLOCATION_ALIGN: u32 = 256;
/// Initialised variables are written out in full, zeros and all.
const MOST_INITIALIZED_BYTES: u64 = 1 << 31;

/// Puts objects one after another, each at its alignment. Sizes saturate, to be refused later.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packer {
    pub extent: Extent,
}

impl Packer {
    pub fn reserve(&mut self, size: u64, align: u64) -> u64 {
        let offset = self.extent.size.checked_next_multiple_of(align.max(1)).unwrap_or(u64::MAX);
        self.extent = Extent { size: offset.saturating_add(size), align: self.extent.align.max(align) };
        offset
    }

    pub fn place(&mut self, variable: &ir::Variable) -> u64 {
        self.reserve(variable.size, variable.align.into())
    }
}

pub(crate) struct Layout {
    pub target: Target,
    pub relocatable: bool,
    /// The section and offset of each global and constant variable that is defined here.
    pub homes: SecondaryMap<VariableId, Option<(Home, u64)>>,
    /// As declared; [`Self::settle_alignments`] changes those in the module.
    pub aligns: PrimaryMap<VariableId, u32>,
    pub constants: Packer,
    pub initialized_globals: Packer,
    pub zeroed_globals: Packer,
    /// By kernel; empty in an object, where nvlink does this.
    pub shared: SecondaryMap<FunctionId, SharedLayout>,
    /// In a whole program a pointer to a device function is the offset of its entry in a table at the
    /// start of bank 2, since every kernel has its own copy of the function. No entry is at 0.
    pub function_pointers: BTreeMap<FunctionId, u32>,
    /// Offsets in bank 4.
    pub address_slots: BTreeMap<Symbol, u32>,
    /// Offsets in bank 0 of the handles of textures and surfaces, past every kernel's parameters.
    pub handles: BTreeMap<VariableId, u32>,
}

impl Layout {
    pub fn bank_bytes(&self) -> u64 {
        self.target.const_bank_kib() << 10
    }

    /// Gives each variable the alignment that its address is sure to have, for the optimiser. That is less than
    /// the declared one where the loader or nvlink may not keep it, and more where every kernel's layout gives more.
    pub fn settle_alignments(&self, module: &mut ir::Module) {
        const WIDEST_ACCESS: u32 = 16;
        for variable in module.variables.values_mut() {
            let most = match variable.space {
                Space::Shared if !self.relocatable => continue,
                // nvlink before 13.5 gives dynamic shared memory no more, whatever the symbol asks for.
                Space::Shared if variable.is_dynamic_shared() => WIDEST_ACCESS,
                _ => ALLOCATION_ALIGN,
            };
            variable.align = variable.align.min(most);
        }
        let mut offset_bits = BTreeMap::new();
        for (&id, &offset) in self.shared.values().flat_map(|layout| &layout.offsets) {
            *offset_bits.entry(id).or_insert(WIDEST_ACCESS) |= offset;
        }
        for (id, home) in self.homes.iter().filter(|_| !self.relocatable) {
            if let Some((Home::Constants, offset)) = *home {
                offset_bits.insert(id, WIDEST_ACCESS | offset as u32);
            }
        }
        for (id, bits) in offset_bits {
            let align = &mut module.variables[id].align;
            *align = (*align).max(1 << bits.trailing_zeros());
        }
    }

    /// Places the variables. `graph` is that of the unoptimised module.
    pub fn new(
        module: &ir::Module,
        graph: &CallGraph,
        roots: &[FunctionId],
        (target, relocatable): (Target, bool),
        log: &mut Log,
    ) -> Self {
        let kernels =
            || roots.iter().copied().filter(|&id| module.functions[id].kind == FunctionKind::Kernel);
        let mut layout = Self {
            target,
            relocatable,
            homes: SecondaryMap::new(),
            aligns: module.variables.values().map(|variable| variable.align).collect(),
            constants: Packer::default(),
            initialized_globals: Packer::default(),
            zeroed_globals: Packer::default(),
            shared: SecondaryMap::new(),
            function_pointers: BTreeMap::new(),
            address_slots: BTreeMap::new(),
            handles: BTreeMap::new(),
        };
        if !relocatable {
            layout.shared = shared::lay_out(module, graph, kernels(), target, log);
            let entries = (1..).map(|index| index * SLOT_BYTES);
            layout.function_pointers = graph.pointer_targets.iter().copied().zip(entries).collect();
        }
        layout.place_variables(module, log);
        let signatures = kernels().map(|id| &module.functions[id].signature);
        let bank = target.param_bank();
        let ends = signatures.map(|each| bank.base(each).saturating_add(bank.bytes(each)));
        let end = ends.max().unwrap_or(target.param_base());
        if u64::from(end) > layout.bank_bytes() {
            log.add(Problem::error(
                "An entry function's parameters, once aligned, do not fit their constant bank",
            ));
            return layout;
        }
        let opaque = module.variables.iter().filter(|(_, variable)| variable.opaque.is_some());
        let offsets = (end.next_multiple_of(SLOT_BYTES)..).step_by(SLOT_BYTES as usize);
        layout.handles = opaque.map(|(id, _)| id).zip(offsets).collect();
        if layout.handles.values().any(|&offset| u64::from(offset) >= layout.bank_bytes()) {
            log.add(Problem::error("File has too many textures and surfaces for their constant bank"));
        }
        layout
    }

    fn place_variables(&mut self, module: &ir::Module, log: &mut Log) {
        for (id, variable) in module.variables.iter() {
            let is_initialized = variable.init.is_some() || !variable.addresses.is_empty();
            self.homes[id] = Some(match (variable.space, variable.linkage) {
                (Space::Shared, _) | (_, Linkage::Extern) => continue,
                _ if variable.opaque.is_some() => continue,
                (Space::Const, _) => (Home::Constants, self.constants.place(variable)),
                _ if is_initialized => (Home::InitializedGlobals, self.initialized_globals.place(variable)),
                (_, Linkage::Common) if self.relocatable => (Home::Common, variable.align.into()),
                _ => (Home::ZeroedGlobals, self.zeroed_globals.place(variable)),
            });
        }
        let limits = [
            ("global constant data", self.constants, self.bank_bytes()),
            ("initialized global data", self.initialized_globals, MOST_INITIALIZED_BYTES),
            ("global data", self.zeroed_globals, 1 << 48),
        ];
        for (what, Packer { extent: Extent { size, .. } }, limit) in limits {
            if size > limit {
                log.add(Problem::error(format!(
                    "File uses too much {what} ({size:#x} bytes, {limit:#x} max)"
                )));
            }
        }
    }

    /// Gives a slot in bank 4 to each address that the optimised functions `live` need from the loader.
    pub fn assign_slots(
        &mut self,
        module: &ir::Module,
        graph: &CallGraph,
        live: &[FunctionId],
        log: &mut Log,
    ) {
        if self.relocatable {
            return;
        }
        for symbol in live.iter().flat_map(|&function| named_symbols(&graph.uses[function])) {
            let needs_slot = match symbol {
                Symbol::Variable(id) => {
                    module.variables[id].space == Space::Global && !self.handles.contains_key(&id)
                }
                Symbol::Function(id) => {
                    module.functions[id].kind == FunctionKind::Kernel || !module.functions[id].is_defined()
                }
            };
            if needs_slot {
                let next = self.address_slots.len() as u32 * SLOT_BYTES;
                self.address_slots.entry(symbol).or_insert(next);
            }
        }
        let most = (self.bank_bytes() / u64::from(SLOT_BYTES)) as usize;
        if self.address_slots.len() > most {
            let count = self.address_slots.len();
            log.add(Problem::error(format!("File uses too many global variables ({count}, {most} max)")));
        }
    }

    /// What instruction selection may know about the symbols that a function names.
    pub fn placement(&self, module: &ir::Module, id: FunctionId, uses: &Uses) -> Placement {
        Placement {
            places: named_symbols(uses)
                .filter_map(|symbol| Some((symbol, self.place(id, symbol)?)))
                .collect(),
            param_base: self.target.param_bank().base(&module.functions[id].signature),
            function_table: (!self.relocatable).then_some(sass::abi::JUMP_TABLE_BANK),
            static_shared_bytes: self.shared[id].static_bytes,
            has_dynamic_shared: uses
                .variables()
                .any(|variable| module.variables[variable].is_dynamic_shared()),
        }
    }

    pub fn place(&self, user: FunctionId, symbol: Symbol) -> Option<Place> {
        if let Some(&offset) = self.address_slots.get(&symbol) {
            return Some(Place::Slot { bank: ADDRESS_BANK, offset });
        }
        let Symbol::Variable(variable) = symbol else { return None };
        if let Some(&offset) = self.handles.get(&variable) {
            return Some(Place::Slot { bank: 0, offset });
        }
        match self.homes[variable] {
            Some((Home::Constants, offset)) if !self.relocatable => Some(Place::Offset(offset as u32)),
            _ => self.shared[user].offsets.get(&variable).copied().map(Place::Offset),
        }
    }
}

fn named_symbols(uses: &Uses) -> impl Iterator<Item = Symbol> + '_ {
    uses.addresses.iter().copied().chain(uses.callees.iter().copied().map(Symbol::Function))
}
