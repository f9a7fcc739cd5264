//! The symbol table and its strings.

use object::elf::{self, Sym64};
use object::{LittleEndian as LE, U16, U32, U64};
use rustc_hash::FxHashMap;

use super::{Part, Plan, WriteError};
use crate::format::{self, other, symbol_type};
use crate::{Binding, Home, Symbol, Variable};

/// No symbol has this name. It lets `grep` tell who made a cubin, even inside a program or a cache.
const SIGNATURE: &[u8] = b"assembled by warpas";

/// Stands for `SHN_COMMON`, which in a large module is also the number of a section.
const COMMON: u32 = u32::MAX;

pub(super) struct SymbolTable {
    pub entries: Vec<Sym64<LE>>,
    /// For each entry, the number of its section if that does not fit the entry's 16 bits, else 0.
    pub wide_sections: Vec<U32<LE>>,
    pub first_global: u32,
    pub strings: Vec<u8>,
    indices: FxHashMap<Key, u32>,
    prototypes: FxHashMap<String, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Key {
    Model(Symbol),
    Section(Part),
    /// Nothing refers to it.
    Unused,
}

/// The type, `st_other`, section, value and size of a symbol.
type Fields = (u8, u8, u32, u64, u64);

impl SymbolTable {
    pub fn new(plan: &Plan) -> Result<Self, WriteError> {
        let mut table = Self {
            entries: vec![Sym64::default()],
            wide_sections: vec![U32::default()],
            first_global: 0,
            strings: [b"\0", SIGNATURE, b"\0"].concat(),
            indices: FxHashMap::default(),
            prototypes: FxHashMap::default(),
        };
        table.add_sections(plan)?;
        table.add_model(plan, Binding::Local)?;
        table.add_model(plan, Binding::Weak)?;
        if plan.cubin.target.has_reserved_shared_section() {
            let undefined = (elf::STT_OBJECT, 0, 0, 0, 4);
            table.add(Key::Unused, format::RESERVED_SHARED_SYMBOL, Binding::Weak, undefined);
        }
        if let Ok(section) = plan.index(Part::ReservedShared) {
            let alias = (elf::STT_NOTYPE, other::RESERVED_SHARED, section, 0, 0);
            table.add(Key::Unused, "__nv_reservedSMEM_offset_0_alias", Binding::Weak, alias);
        }
        // ptxas counts weak symbols among the local ones.
        table.first_global = table.entries.len() as u32;
        table.add_model(plan, Binding::Global)?;
        Ok(table)
    }

    pub fn index(&self, symbol: Symbol) -> Result<u32, WriteError> {
        self.find(match symbol {
            Symbol::DebugSection(index) => Key::Section(Part::Debug(index)),
            _ => Key::Model(symbol),
        })
    }

    pub fn bank0(&self, function: usize) -> Result<u32, WriteError> {
        self.find(Key::Section(Part::Home(Home::Bank0(function))))
    }

    /// The offset of a prototype among the strings. The linker compares prototypes by it.
    pub fn prototype(&mut self, text: &str) -> u32 {
        if let Some(&offset) = self.prototypes.get(text) {
            return offset;
        }
        let offset = self.string(text);
        self.prototypes.insert(text.to_owned(), offset);
        offset
    }

    fn find(&self, key: Key) -> Result<u32, WriteError> {
        self.indices.get(&key).copied().ok_or_else(|| WriteError::Dangling(format!("{key:?}")))
    }

    fn string(&mut self, text: &str) -> u32 {
        let offset = self.strings.len() as u32;
        self.strings.extend(text.as_bytes());
        self.strings.push(0);
        offset
    }

    fn add(&mut self, key: Key, name: &str, binding: Binding, (kind, bits, section, value, size): Fields) {
        self.indices.insert(key, self.entries.len() as u32);
        let name = self.string(name);
        let (narrow, wide) = match u16::try_from(section) {
            Ok(narrow) if narrow < elf::SHN_LORESERVE => (narrow, 0),
            _ if section == COMMON => (elf::SHN_COMMON, 0),
            _ => (elf::SHN_XINDEX, section),
        };
        self.wide_sections.push(U32::new(LE, wide));
        self.entries.push(Sym64 {
            st_name: U32::new(LE, name),
            st_info: binding.to_elf() << 4 | kind,
            st_other: bits,
            st_shndx: U16::new(LE, narrow),
            st_value: U64::new(LE, value),
            st_size: U64::new(LE, size),
        });
    }

    fn add_sections(&mut self, plan: &Plan) -> Result<(), WriteError> {
        for part in plan.loaded.iter().map(|(part, _)| *part).chain(plan.tables.iter().copied()) {
            if !matches!(part, Part::ModuleInfo | Part::Info(_) | Part::ReservedShared) {
                let fields = (elf::STT_SECTION, 0, plan.index(part)?, 0, 0);
                self.add(Key::Section(part), &plan.name(part), Binding::Local, fields);
            }
        }
        Ok(())
    }

    fn add_model(&mut self, plan: &Plan, binding: Binding) -> Result<(), WriteError> {
        let cubin = plan.cubin;
        for (position, function) in cubin.functions.iter().enumerate() {
            let section = plan.index(Part::Code(position))?;
            if function.binding == binding {
                let bits = if function.is_kernel { other::KERNEL } else { 0 };
                let fields = (elf::STT_FUNC, bits, section, 0, function.code.bytes.len() as u64);
                self.add(Key::Model(Symbol::Function(position)), &function.name, binding, fields);
            }
            for (index, each) in function.subroutines.iter().enumerate().filter(|(_, s)| s.binding == binding)
            {
                let fields = (elf::STT_FUNC, 0, section, each.offset.into(), each.size.into());
                let symbol = Symbol::Subroutine { function: position, index };
                self.add(Key::Model(symbol), &each.name, binding, fields);
            }
        }
        for (index, each) in cubin.variables.iter().enumerate().filter(|(_, v)| v.binding == binding) {
            let (kind, bits) = variable_kind(each, cubin.relocatable);
            let section = match each.home {
                Home::Common => COMMON,
                home => plan.index(Part::Home(home))?,
            };
            let fields = (kind, bits, section, each.offset, each.size);
            self.add(Key::Model(Symbol::Variable(index)), &each.name, binding, fields);
        }
        for (index, each) in cubin.externs.iter().enumerate().filter(|(_, e)| e.binding == binding) {
            let (kind, bits) = each.kind.to_elf();
            self.add(
                Key::Model(Symbol::Extern(index)),
                &each.name,
                binding,
                (kind, bits, 0, each.align, each.size),
            );
        }
        Ok(())
    }
}

/// The type and `st_other` of a variable's symbol.
fn variable_kind(variable: &Variable, relocatable: bool) -> (u8, u8) {
    let managed = if variable.managed { other::MANAGED } else { 0 };
    if !relocatable {
        return (elf::STT_OBJECT, managed);
    }
    let space = match variable.home {
        Home::InitializedGlobals | Home::ZeroedGlobals | Home::Common => other::GLOBAL,
        Home::ModuleShared | Home::Shared(_) => other::SHARED,
        Home::Constants => other::CONST,
        Home::Tables(_) | Home::Bank0(_) => other::CONST | other::INTERNAL,
    };
    (symbol_type::VARIABLE, space | managed)
}
