//! The variables of a cubin, with their initial data, and the numbering of its symbols.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use cubin::{Binding, Cubin, Data, Extern, ExternKind, Home, Relocation, RelocationKind};
use ir::{AddressInit, FunctionId, FunctionKind, Linkage, Opaque, Space, Symbol, VariableId};
use rustc_hash::FxHashMap;

use crate::diagnostic::Problem;
use crate::layout::Layout;

pub(super) struct Symbols<'module> {
    module: &'module ir::Module,
    aligns: &'module PrimaryMap<VariableId, u32>,
    functions: SecondaryMap<FunctionId, Option<cubin::Symbol>>,
    variables: SecondaryMap<VariableId, Option<cubin::Symbol>>,
    pointer_bias: Option<cubin::Symbol>,
}

pub(super) fn binding(linkage: Linkage) -> Binding {
    match linkage {
        Linkage::Internal => Binding::Local,
        Linkage::Weak => Binding::Weak,
        Linkage::Visible | Linkage::Common | Linkage::Extern => Binding::Global,
    }
}

impl<'module> Symbols<'module> {
    /// `owners` are the functions that have a section, in the cubin's order.
    pub fn new(
        module: &'module ir::Module,
        layout: &'module Layout,
        owners: impl Iterator<Item = FunctionId>,
    ) -> Self {
        let mut functions = SecondaryMap::new();
        owners.enumerate().for_each(|(index, id)| functions[id] = Some(cubin::Symbol::Function(index)));
        Self { module, aligns: &layout.aligns, functions, variables: SecondaryMap::new(), pointer_bias: None }
    }

    /// Declares the symbol as an extern if the cubin does not define it.
    pub fn get(&mut self, symbol: Symbol, cubin: &mut Cubin) -> cubin::Symbol {
        let align = match symbol {
            Symbol::Variable(id) if self.module.variables[id].is_dynamic_shared() => self.aligns[id].into(),
            _ => 0,
        };
        let (known, name, linkage, kind, size) = match symbol {
            Symbol::Function(id) => {
                let function = &self.module.functions[id];
                let kind = match function.kind {
                    FunctionKind::Kernel => ExternKind::Kernel,
                    FunctionKind::Device => ExternKind::Function,
                };
                (&mut self.functions[id], &function.name, function.linkage, kind, 0)
            }
            Symbol::Variable(id) => {
                let variable = &self.module.variables[id];
                let size = if variable.opaque.is_some() { 0 } else { variable.size };
                (&mut self.variables[id], &variable.name, variable.linkage, extern_kind(variable), size)
            }
        };
        *known.get_or_insert_with(|| {
            let binding = if linkage == Linkage::Weak { Binding::Weak } else { Binding::Global };
            declare(cubin, Extern { name: name.clone(), binding, kind, size, align })
        })
    }

    pub fn pointer_bias(&mut self, cubin: &mut Cubin) -> cubin::Symbol {
        *self.pointer_bias.get_or_insert_with(|| {
            let (binding, kind) = (Binding::Weak, ExternKind::LinkerValue);
            declare(cubin, Extern { name: "__UFT_OFFSET".into(), binding, kind, size: 8, align: 0 })
        })
    }

    pub fn define_variables(&mut self, layout: &Layout, cubin: &mut Cubin) {
        let mut shared: FxHashMap<Home, cubin::Extent> = FxHashMap::default();
        for (id, variable) in self.module.variables.iter() {
            let (home, offset) = match layout.homes[id] {
                Some(place) => place,
                None if variable.opaque.is_some() => {
                    self.get(Symbol::Variable(id), cubin);
                    continue;
                }
                None if !layout.relocatable || variable.linkage == Linkage::Extern => continue,
                None => {
                    let home = self.shared_home(variable);
                    // nvlink adds the padding when it places them.
                    let extent = shared.entry(home).or_default();
                    extent.size = extent.size.saturating_add(variable.size);
                    extent.align = extent.align.max(layout.aligns[id].into());
                    (home, layout.aligns[id].into())
                }
            };
            let name = match variable.owner {
                Some(_) if variable.linkage == Linkage::Internal => {
                    format!("$__{}__{}", variable.name, id.index())
                }
                _ => variable.name.clone(),
            };
            let (binding, size, managed) = (binding(variable.linkage), variable.size, variable.managed);
            self.variables[id] = Some(cubin::Symbol::Variable(cubin.variables.len()));
            cubin.variables.push(cubin::Variable { name, binding, home, offset, size, managed });
        }
        for (home, extent) in shared {
            match home {
                Home::Shared(kernel) => cubin.functions[kernel].shared = Some(extent),
                _ => cubin.module_shared = Some(extent),
            }
        }
        let has_zeroed = cubin.variables.iter().any(|variable| variable.home == Home::ZeroedGlobals);
        cubin.zeroed_globals = has_zeroed.then_some(layout.zeroed_globals.extent);
    }

    /// The section of an object that holds a shared variable.
    fn shared_home(&self, variable: &ir::Variable) -> Home {
        let kernel =
            variable.owner.filter(|&owner| self.module.functions[owner].kind == FunctionKind::Kernel);
        match kernel.and_then(|kernel| self.functions[kernel]) {
            Some(cubin::Symbol::Function(index)) => Home::Shared(index),
            _ => Home::ModuleShared,
        }
    }

    /// The contents of bank 3, or of the initialised globals.
    pub fn initial_data(&mut self, home: Home, layout: &Layout, cubin: &mut Cubin) -> Result<Data, Problem> {
        let extent =
            if home == Home::Constants { layout.constants } else { layout.initialized_globals }.extent;
        let mut data =
            Data { bytes: vec![0; extent.size as usize], align: extent.align, relocations: Vec::new() };
        for (id, variable) in self.module.variables.iter() {
            let Some((_, start)) = layout.homes[id].filter(|place| place.0 == home) else { continue };
            let bytes = &mut data.bytes[start as usize..][..variable.size as usize];
            bytes.iter_mut().zip(variable.init.iter().flatten()).for_each(|(byte, initial)| *byte = *initial);
            for address in &variable.addresses {
                if let Some(value) = known_address(address, layout) {
                    let picked = value.to_le_bytes().into_iter().take(address.bytes.end.into());
                    let slot = bytes.iter_mut().skip(address.offset as usize);
                    slot.zip(picked.skip(address.bytes.start.into())).for_each(|(byte, known)| *byte = known);
                    continue;
                }
                let kind = self.relocation_kind(address, layout).ok_or_else(|| {
                    let message = format!(
                        "An address of this kind in the initializer of '{}' is not supported",
                        variable.name
                    );
                    Problem::error(message).at(variable.pos)
                })?;
                let (offset, symbol) = (start + address.offset, self.get(address.symbol, cubin));
                data.relocations.push(Relocation { offset, kind, symbol, addend: address.addend });
            }
        }
        Ok(data)
    }

    fn relocation_kind(&self, address: &AddressInit, layout: &Layout) -> Option<RelocationKind> {
        let (space, is_kernel) = match address.symbol {
            Symbol::Variable(id) => (Some(self.module.variables[id].space), false),
            Symbol::Function(id) => (None, self.module.functions[id].kind == FunctionKind::Kernel),
        };
        let generic = space == Some(Space::Global) || (address.generic && space.is_some());
        Some(match address.bytes.len() {
            _ if space == Some(Space::Shared) => return None,
            8 if is_kernel => RelocationKind::KERNEL_HANDLE,
            _ if is_kernel => return None,
            8 if generic => RelocationKind::GENERIC_ADDRESS,
            8 if space.is_none() && layout.target.has_unified_function_pointers() => {
                RelocationKind::FUNCTION_POINTER
            }
            8 => RelocationKind::ADDRESS,
            4 if generic => RelocationKind::GENERIC_ADDRESS_32,
            4 => RelocationKind::ADDRESS_32,
            _ if generic => RelocationKind::generic_address_byte(address.bytes.start),
            _ if space.is_none() && layout.target.has_unified_function_pointers() => {
                RelocationKind::function_pointer_byte(address.bytes.start)
            }
            _ => RelocationKind::address_byte(address.bytes.start),
        })
    }

    /// Bank 4.
    pub fn address_slots(&mut self, layout: &Layout, cubin: &mut Cubin) -> Data {
        let mut relocations = Vec::with_capacity(layout.address_slots.len());
        for (&named, &offset) in &layout.address_slots {
            let kind = match named {
                Symbol::Function(id) if self.module.functions[id].kind == FunctionKind::Kernel => {
                    RelocationKind::KERNEL_HANDLE
                }
                _ => RelocationKind::ADDRESS,
            };
            relocations.push(Relocation {
                offset: offset.into(),
                kind,
                symbol: self.get(named, cubin),
                addend: 0,
            });
        }
        relocations.sort_by_key(|relocation| relocation.offset);
        Data { bytes: vec![0; relocations.len() * 8], align: 8, relocations }
    }
}

fn declare(cubin: &mut Cubin, external: Extern) -> cubin::Symbol {
    cubin.externs.push(external);
    cubin::Symbol::Extern(cubin.externs.len() - 1)
}

fn extern_kind(variable: &ir::Variable) -> ExternKind {
    match (variable.opaque, variable.space) {
        (Some(Opaque::Texture), _) => ExternKind::Texture,
        (Some(Opaque::Sampler), _) => ExternKind::Sampler,
        (Some(Opaque::Surface), _) => ExternKind::Surface,
        (None, Space::Const) => ExternKind::Const,
        (None, Space::Shared) => ExternKind::Shared,
        _ if variable.managed => ExternKind::ManagedGlobal,
        _ => ExternKind::Global,
    }
}

/// The value of an address in an initialiser, if the loader has no part in it.
fn known_address(address: &AddressInit, layout: &Layout) -> Option<u64> {
    let base = match address.symbol {
        _ if layout.relocatable => return None,
        Symbol::Function(function) => (*layout.function_pointers.get(&function)?).into(),
        Symbol::Variable(variable) => match layout.homes[variable]? {
            (Home::Constants, offset) if !address.generic => offset,
            _ => return None,
        },
    };
    Some(base.wrapping_add_signed(address.addend))
}
