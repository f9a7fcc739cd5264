//! Writes the layout of ptxas 12.9: the same sections in the same order, and the same segments.

mod file;
mod info;
mod symbols;

use std::borrow::Cow;

use object::elf;

use self::file::{Contents, Section, Segment};
use self::symbols::SymbolTable;
use crate::format::{self, call_graph, section_type};
use crate::{Cubin, Data, Extent, Home, Relocation, Symbol};

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("the module needs {0} ELF sections, and a cubin holds at most {MOST_SECTIONS}; split it")]
    TooManySections(usize),
    #[error("{0} does not fit its field in a cubin")]
    TooLarge(String),
    #[error("the module refers to {0}, which it does not contain")]
    Dangling(String),
}

/// What a section is for. The indices are into the model's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Part {
    Debug(usize),
    ModuleInfo,
    Info(usize),
    CallGraph,
    Prototypes,
    RelocationAction,
    Addresses,
    Code(usize),
    Home(Home),
    ReservedShared,
}

/// The order of sections, which must be known before symbols and attributes can refer to them.
struct Plan<'model> {
    cubin: &'model Cubin,
    api_version: u32,
    /// Sections that the loader only reads, which come before the relocations.
    tables: Vec<Part>,
    /// The section to relocate, and whether this is its list with addends.
    relocations: Vec<(Part, bool)>,
    loaded: Vec<(Part, Segment)>,
    indices: rustc_hash::FxHashMap<Part, u32>,
}

/// The null section, the two string tables and the symbol table.
const FIXED_SECTIONS: usize = 4;
const SYMBOL_TABLE: u32 = 3;
/// A code section has 24 bits for the number of its symbol, and most sections bring a symbol or two.
const MOST_SECTIONS: usize = 1 << 22;

/// Opaque to us; ptxas writes these bytes into every executable up to sm_89.
const RELOCATION_ACTION: [u8; 16] = [0x73, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x11, 0x25, 0, 0x05, 0x36];

impl Cubin {
    pub fn write(&self) -> Result<Vec<u8>, WriteError> {
        self.write_for(format::API_VERSION)
    }

    /// `toolkit` is ten times the major number of a CUDA release, plus the minor. nvlink refuses an object
    /// that names a later release than its own.
    pub fn write_for(&self, toolkit: u32) -> Result<Vec<u8>, WriteError> {
        let plan = Plan::new(self, toolkit.min(format::API_VERSION))?;
        let mut symbols = SymbolTable::new(&plan)?;
        let mut sections = Vec::with_capacity(plan.indices.len() + plan.relocations.len());
        for &part in &plan.tables {
            sections.push(plan.section(part, Segment::None, &mut symbols)?);
        }
        for &(part, with_addends) in &plan.relocations {
            sections.push(plan.relocation_section(part, with_addends, &symbols)?);
        }
        for &(part, segment) in &plan.loaded {
            sections.push(plan.section(part, segment, &mut symbols)?);
        }
        Ok(file::write(self, plan.api_version, symbols, sections))
    }
}

impl<'model> Plan<'model> {
    fn new(cubin: &'model Cubin, api_version: u32) -> Result<Self, WriteError> {
        let mut plan = Self {
            cubin,
            api_version,
            tables: Vec::new(),
            relocations: Vec::new(),
            loaded: Vec::new(),
            indices: Default::default(),
        };
        plan.order_tables();
        plan.order_loaded();
        for part in plan.loaded.iter().map(|(part, _)| *part).chain(plan.tables.iter().copied()) {
            let relocations = plan.data(part).map_or(&[][..], |data| &data.relocations);
            for with_addends in [false, true] {
                if relocations.iter().any(|each| plan.has_addend(each) == with_addends) {
                    plan.relocations.push((part, with_addends));
                }
            }
        }
        let first_loaded = FIXED_SECTIONS + plan.tables.len() + plan.relocations.len();
        let count = first_loaded + plan.loaded.len();
        if count > MOST_SECTIONS {
            return Err(WriteError::TooManySections(count));
        }
        plan.indices.extend(plan.tables.iter().copied().zip(FIXED_SECTIONS as u32..));
        plan.indices.extend(plan.loaded.iter().map(|(part, _)| *part).zip(first_loaded as u32..));
        Ok(plan)
    }

    fn order_tables(&mut self) {
        let cubin = self.cubin;
        self.tables.extend((0..cubin.debug_sections.len()).map(Part::Debug));
        if !cubin.functions.is_empty() {
            self.tables.push(Part::ModuleInfo);
        }
        self.tables.extend((0..cubin.functions.len()).map(Part::Info));
        self.tables.push(Part::CallGraph);
        if !cubin.call_graph.prototypes.is_empty() {
            self.tables.push(Part::Prototypes);
        }
        if !cubin.relocatable && cubin.target.has_relocation_actions() {
            self.tables.push(Part::RelocationAction);
        }
    }

    fn order_loaded(&mut self) {
        let cubin = self.cubin;
        let functions = || 0..cubin.functions.len();
        let is_apart = cubin.target.has_constant_segments();
        // Where constants are apart, a bank 0 that the loader has nothing to put into goes last, by itself.
        let (early_banks, late_banks): (Vec<_>, Vec<_>) =
            functions().partition(|&index| !is_apart || !cubin.functions[index].bank0.relocations.is_empty());
        let bank0 = |index| Part::Home(Home::Bank0(index));
        let constants = if is_apart { Segment::Constants } else { Segment::Code };
        self.load([Part::Addresses, Part::Home(Home::Constants)], constants);
        self.load(functions().map(|index| Part::Home(Home::Tables(index))), constants);
        self.load(early_banks.into_iter().map(bank0), constants);
        self.load(functions().map(Part::Code), Segment::Code);
        self.load([Part::Home(Home::InitializedGlobals)], Segment::Writable);
        self.load(functions().map(|index| Part::Home(Home::Shared(index))), Segment::Writable);
        if cubin.target.has_reserved_shared_section() && !cubin.relocatable {
            self.loaded.push((Part::ReservedShared, Segment::Writable));
        }
        self.load([Home::ZeroedGlobals, Home::ModuleShared].map(Part::Home), Segment::Writable);
        self.load(late_banks.into_iter().map(bank0), Segment::Parameters);
    }

    /// Adds those of `parts` that the module has.
    fn load(&mut self, parts: impl IntoIterator<Item = Part>, segment: Segment) {
        for part in parts {
            let holds_variable = |home| self.cubin.variables.iter().any(|variable| variable.home == home);
            let present = match (part, self.data(part)) {
                (Part::Code(_), _) => true,
                (_, Some(data)) if !data.bytes.is_empty() => true,
                (Part::Home(home @ (Home::Constants | Home::InitializedGlobals)), _) => holds_variable(home),
                _ => self.extent(part).is_some(),
            };
            if present {
                self.loaded.push((part, segment));
            }
        }
    }

    fn data(&self, part: Part) -> Option<&'model Data> {
        match part {
            Part::Debug(index) => Some(&self.cubin.debug_sections[index].data),
            Part::Addresses => Some(&self.cubin.addresses),
            Part::Code(index) => Some(&self.cubin.functions[index].code),
            Part::Home(home) => self.cubin.data(home),
            _ => None,
        }
    }

    fn extent(&self, part: Part) -> Option<Extent> {
        match part {
            Part::Home(Home::ZeroedGlobals) => self.cubin.zeroed_globals,
            Part::Home(Home::ModuleShared) => self.cubin.module_shared,
            Part::Home(Home::Shared(index)) => self.cubin.functions[index].shared,
            Part::ReservedShared => Some(Extent { size: 0, align: 1 }),
            _ => None,
        }
    }

    fn has_addend(&self, relocation: &Relocation) -> bool {
        self.cubin.target.relocations_always_have_addends() || relocation.addend != 0
    }

    fn index(&self, part: Part) -> Result<u32, WriteError> {
        self.indices.get(&part).copied().ok_or_else(|| WriteError::Dangling(format!("{part:?}")))
    }

    fn name(&self, part: Part) -> Cow<'model, str> {
        let of = |prefix: &str, index: usize| [prefix, &self.cubin.functions[index].name].concat().into();
        match part {
            Part::Debug(index) => self.cubin.debug_sections[index].name.as_str().into(),
            Part::ModuleInfo => ".nv.info".into(),
            Part::Info(index) => of(".nv.info.", index),
            Part::CallGraph => ".nv.callgraph".into(),
            Part::Prototypes => ".nv.prototype".into(),
            Part::RelocationAction => ".nv.rel.action".into(),
            Part::Addresses => ".nv.constant4".into(),
            Part::Code(index) => of(".text.", index),
            Part::Home(Home::Constants) => ".nv.constant3".into(),
            Part::Home(Home::InitializedGlobals) => ".nv.global.init".into(),
            Part::Home(Home::ZeroedGlobals | Home::Common) => ".nv.global".into(),
            Part::Home(Home::ModuleShared) => ".nv_debug.shared".into(),
            Part::Home(Home::Shared(index)) => of(".nv.shared.", index),
            Part::Home(Home::Tables(index)) => of(".nv.constant2.", index),
            Part::Home(Home::Bank0(index)) => of(".nv.constant0.", index),
            Part::ReservedShared => ".nv.shared.reserved.0".into(),
        }
    }

    /// The section's type, flags and least alignment.
    fn shape(&self, part: Part) -> (u32, u32, u64) {
        let typed = |in_object, plain| if self.cubin.relocatable { in_object } else { plain };
        let bank = |number| typed(section_type::CONSTANT_BANK + number, elf::SHT_PROGBITS);
        let writable = elf::SHF_ALLOC | elf::SHF_WRITE;
        match part {
            Part::Debug(_) => (elf::SHT_PROGBITS, 0, 1),
            Part::ModuleInfo | Part::Info(_) => (section_type::INFO, 0, 4),
            Part::CallGraph => (section_type::CALL_GRAPH, 0, 4),
            Part::Prototypes => (section_type::PROTOTYPE, 0, 4),
            Part::RelocationAction => (section_type::RELOCATION_ACTION, 0, 8),
            Part::Addresses => (bank(4), elf::SHF_ALLOC, 8),
            Part::Code(_) => (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR, 128),
            Part::Home(Home::Constants) => (bank(3), elf::SHF_ALLOC, 1),
            Part::Home(Home::Tables(_)) => (bank(2), elf::SHF_ALLOC, 4),
            Part::Home(Home::Bank0(_)) => (bank(0), elf::SHF_ALLOC, 4),
            Part::Home(Home::InitializedGlobals) => {
                (typed(section_type::INITIALIZED_GLOBALS, elf::SHT_PROGBITS), writable, 1)
            }
            Part::Home(Home::ZeroedGlobals | Home::Common) => {
                (typed(section_type::ZEROED_GLOBALS, elf::SHT_NOBITS), writable, 1)
            }
            Part::Home(Home::ModuleShared | Home::Shared(_)) | Part::ReservedShared => {
                (typed(section_type::SHARED, elf::SHT_NOBITS), writable, 1)
            }
        }
    }

    fn section(
        &self,
        part: Part,
        segment: Segment,
        symbols: &mut SymbolTable,
    ) -> Result<Section<'model>, WriteError> {
        let (kind, flags, least_align) = self.shape(part);
        let (contents, align) = match (self.data(part), self.extent(part)) {
            (Some(data), _) => (Contents::Bytes(data.bytes.as_slice().into()), data.align),
            (_, Some(extent)) => (Contents::Size(extent.size), extent.align),
            _ => (Contents::Bytes(self.table_bytes(part, symbols)?.into()), 0),
        };
        let align = align.max(least_align);
        if !align.is_power_of_two() || align > 1 << 24 {
            return Err(WriteError::TooLarge(format!("the alignment {align} of {}", self.name(part))));
        }
        let mut section = Section {
            name: self.name(part),
            kind,
            flags,
            link: 0,
            info: 0,
            align,
            entry_size: 0,
            contents,
            segment,
        };
        match part {
            Part::ModuleInfo | Part::Info(_) | Part::Code(_) => section.link = SYMBOL_TABLE,
            Part::CallGraph | Part::Prototypes => (section.link, section.entry_size) = (SYMBOL_TABLE, 8),
            Part::RelocationAction => section.entry_size = 8,
            _ => {}
        }
        match part {
            Part::Info(owner)
            | Part::Home(Home::Shared(owner) | Home::Tables(owner) | Home::Bank0(owner)) => {
                section.flags |= elf::SHF_INFO_LINK;
                section.info = self.index(Part::Code(owner))?;
            }
            Part::Code(index) => {
                let function = &self.cubin.functions[index];
                section.flags |= function.barriers << format::BARRIER_SHIFT;
                section.info = symbols.index(Symbol::Function(index))?;
                if self.cubin.target.records_registers_in_section_info() {
                    section.info |= function.registers << format::REGISTER_SHIFT;
                }
            }
            _ => {}
        }
        Ok(section)
    }

    fn table_bytes(&self, part: Part, symbols: &mut SymbolTable) -> Result<Vec<u8>, WriteError> {
        let graph = &self.cubin.call_graph;
        let mut words = Vec::new();
        match part {
            Part::ModuleInfo => return info::module(self.cubin, symbols),
            Part::Info(index) => return info::function(self.cubin, self.api_version, index, symbols),
            Part::RelocationAction => return Ok(RELOCATION_ACTION.to_vec()),
            Part::Prototypes => push_prototypes(&mut words, &graph.prototypes, symbols)?,
            _ => {
                words.extend([0, call_graph::CALLS as u32]);
                push_edges(&mut words, &graph.calls, symbols)?;
                words.extend([0, call_graph::ADDRESS_TAKEN as u32]);
                push_prototypes(&mut words, &graph.address_taken, symbols)?;
                words.extend([0, call_graph::INDIRECT_CALLS as u32]);
                push_prototypes(&mut words, &graph.indirect_calls, symbols)?;
                words.extend([0, call_graph::ADDRESS_USES as u32]);
                push_edges(&mut words, &graph.address_uses, symbols)?;
            }
        }
        Ok(words.into_iter().flat_map(u32::to_le_bytes).collect())
    }

    fn relocation_section(
        &self,
        part: Part,
        with_addends: bool,
        symbols: &SymbolTable,
    ) -> Result<Section<'model>, WriteError> {
        let mut bytes = Vec::new();
        // Last offset first, as ptxas has them.
        let relocations = self.data(part).into_iter().flat_map(|data| data.relocations.iter().rev());
        for relocation in relocations.filter(|each| self.has_addend(each) == with_addends) {
            bytes.extend(relocation.offset.to_le_bytes());
            bytes.extend(relocation.kind.0.to_le_bytes());
            bytes.extend(symbols.index(relocation.symbol)?.to_le_bytes());
            if with_addends {
                bytes.extend(relocation.addend.to_le_bytes());
            }
        }
        let (prefix, kind, entry_size) =
            if with_addends { (".rela", elf::SHT_RELA, 24) } else { (".rel", elf::SHT_REL, 16) };
        Ok(Section {
            name: [prefix, &self.name(part)].concat().into(),
            kind,
            flags: elf::SHF_INFO_LINK,
            link: SYMBOL_TABLE,
            info: self.index(part)?,
            align: 8,
            entry_size,
            contents: Contents::Bytes(bytes.into()),
            segment: Segment::None,
        })
    }
}

fn push_edges(
    words: &mut Vec<u32>,
    edges: &[(Symbol, Symbol)],
    symbols: &SymbolTable,
) -> Result<(), WriteError> {
    for &(from, to) in edges {
        words.extend([symbols.index(from)?, symbols.index(to)?]);
    }
    Ok(())
}

fn push_prototypes(
    words: &mut Vec<u32>,
    entries: &[(Symbol, String)],
    symbols: &mut SymbolTable,
) -> Result<(), WriteError> {
    for (symbol, prototype) in entries {
        words.extend([symbols.index(*symbol)?, symbols.prototype(prototype)]);
    }
    Ok(())
}
