//! Reads a cubin in either layout. Any bytes are safe to pass: a damaged file gives an error.

mod info;

use std::collections::BTreeSet;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use sass::Target;

use crate::attribute::{self, AttributeValue};
use crate::format::{self, call_graph, other, section_type, symbol_type};
use crate::*;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("not a cubin: {0}")]
    NotCubin(&'static str),
    #[error("the cubin is for sm_{0}, which is not supported")]
    UnsupportedTarget(u32),
    #[error("damaged cubin: {0}")]
    Damaged(String),
}

impl From<object::Error> for ReadError {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

fn damaged(what: impl Into<String>) -> ReadError {
    ReadError::Damaged(what.into())
}

/// Something in a file that the model has no place for, and that writing does not bring back.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    Section(String),
    ModuleAttribute(u8),
    /// Those of full debug information, which refer to local labels and stack slots.
    DebugRelocations,
    /// Relocations with no symbol, which let the linker exchange one instruction for another.
    InstructionExchanges,
}

/// Sections that only mark the layout of ptxas 13, or that the writer makes by itself.
const LAYOUT_SECTIONS: [&[u8]; 4] = [b".note.nv.", b".nv.compat", b".nv.rel.action", b".nv.shared.reserved."];

type Header = FileHeader64<LE>;
type Section = SectionHeader64<LE>;

/// What an ELF section became in the model.
#[derive(Clone, Copy)]
enum Role {
    Ignored,
    Code(usize),
    Addresses,
    Debug(usize),
    Home(Home),
}

struct Reader<'file> {
    file: &'file [u8],
    sections: SectionTable<'file, Header>,
    symbol_table: SymbolTable<'file, Header>,
    /// By section index.
    roles: Vec<Role>,
    /// By symbol index.
    symbols: Vec<Option<Symbol>>,
    /// Bytes that may still be copied out of the file, so that overlapping sections or names cannot
    /// turn a small file into a huge model.
    budget: usize,
    cubin: Cubin,
    omitted: BTreeSet<Omission>,
}

impl Cubin {
    /// Reads the output of warpas, ptxas 12 or 13, or nvlink.
    pub fn read(file: &[u8]) -> Result<Self, ReadError> {
        Self::read_with_omissions(file).map(|(cubin, _)| cubin)
    }

    pub fn read_with_omissions(file: &[u8]) -> Result<(Self, BTreeSet<Omission>), ReadError> {
        if !file.starts_with(&elf::ELFMAG) {
            return Err(ReadError::NotCubin("it is not an ELF file"));
        }
        let header = Header::parse(file).map_err(|_| ReadError::NotCubin("it has no 64-bit ELF header"))?;
        if !header.is_little_endian() || header.e_machine(LE) != format::MACHINE {
            return Err(ReadError::NotCubin("it is an ELF file for another kind of processor"));
        }
        let sections = header.sections(LE, file)?;
        let (target, ptx_target) = read_target(header, &sections, file)?;
        let mut reader = Reader {
            file,
            sections,
            symbol_table: sections.symbols(LE, file, elf::SHT_SYMTAB)?,
            roles: vec![Role::Ignored; sections.len()],
            symbols: Vec::new(),
            budget: file.len().saturating_mul(16),
            cubin: Cubin::new(target, ptx_target, header.e_type(LE) == elf::ET_REL),
            omitted: BTreeSet::new(),
        };
        reader.read_code()?;
        reader.read_data()?;
        reader.read_symbols()?;
        for (index, section) in sections.enumerate() {
            match section.sh_type(LE) {
                elf::SHT_REL | elf::SHT_RELA => reader.read_relocations(section)?,
                section_type::INFO => reader.read_info(section)?,
                section_type::CALL_GRAPH => reader.read_call_graph(section)?,
                section_type::PROTOTYPE => reader.read_prototypes(section)?,
                elf::SHT_NULL | elf::SHT_STRTAB | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX => {}
                _ if matches!(reader.roles[index.0], Role::Ignored) => reader.omit_section(section)?,
                _ => {}
            }
        }
        for index in 0..reader.roles.len() {
            if let Some(data) = reader.data_of(reader.roles[index]) {
                data.relocations.sort_by_key(|relocation| relocation.offset);
            }
        }
        Ok((reader.cubin, reader.omitted))
    }
}

fn read_target(
    header: &Header,
    sections: &SectionTable<Header>,
    file: &[u8],
) -> Result<(Target, u8), ReadError> {
    let flags = header.e_flags(LE);
    let (number, arch_specific, ptx_target) = if header.e_ident.os_abi != format::OS_ABI_13 {
        (flags & 0xff, flags & format::FLAG_ARCH_SPECIFIC != 0, (flags >> 16) as u8)
    } else {
        let number = flags >> 8 & 0xff;
        let contents = |name: &str| sections.section_by_name(LE, name.as_bytes())?.1.data(LE, file).ok();
        let compat = sections.iter().find(|section| section.sh_type(LE) == section_type::COMPAT);
        let records = compat.and_then(|section| attribute::parse(section.data(LE, file).ok()?));
        let arch_specific = records.into_iter().flatten().any(|record| {
            record.id == format::COMPAT_ARCH_SPECIFIC && record.value == AttributeValue::Byte(1)
        });
        // The note's header and owner take 24 bytes, and a version two more.
        let ptx_target = contents(".note.nv.cuinfo").and_then(|note| note.get(26).copied());
        (number, arch_specific, ptx_target.unwrap_or(number as u8))
    };
    let name = format!("sm_{number}{}", if arch_specific { "a" } else { "" });
    let target = Target::from_name(&name).ok_or(ReadError::UnsupportedTarget(number))?;
    Ok((target, ptx_target))
}

impl<'file> Reader<'file> {
    fn charge(&mut self, bytes: &'file [u8]) -> Result<&'file [u8], ReadError> {
        self.budget =
            self.budget.checked_sub(bytes.len()).ok_or_else(|| damaged("sections or names overlap"))?;
        Ok(bytes)
    }

    fn contents(&mut self, section: &Section) -> Result<&'file [u8], ReadError> {
        self.charge(section.data(LE, self.file)?)
    }

    fn text(&mut self, bytes: &'file [u8]) -> Result<String, ReadError> {
        Ok(String::from_utf8_lossy(self.charge(bytes)?).into_owned())
    }

    fn data(&mut self, section: &Section) -> Result<Data, ReadError> {
        let bytes = self.contents(section)?.to_vec();
        Ok(Data { bytes, align: section.sh_addralign(LE), relocations: Vec::new() })
    }

    fn role(&self, section: u32) -> Role {
        self.roles.get(section as usize).copied().unwrap_or(Role::Ignored)
    }

    fn symbol(&self, index: u32) -> Result<Symbol, ReadError> {
        let symbol = self.symbols.get(index as usize).copied().flatten();
        symbol.ok_or_else(|| damaged(format!("symbol {index} is used but names nothing known")))
    }

    fn data_of(&mut self, role: Role) -> Option<&mut Data> {
        let cubin = &mut self.cubin;
        match role {
            Role::Code(function) => Some(&mut cubin.functions[function].code),
            Role::Addresses => Some(&mut cubin.addresses),
            Role::Debug(index) => Some(&mut cubin.debug_sections[index].data),
            Role::Home(Home::Constants) => Some(&mut cubin.constants),
            Role::Home(Home::InitializedGlobals) => Some(&mut cubin.initialized_globals),
            Role::Home(Home::Tables(function)) => Some(&mut cubin.functions[function].tables),
            Role::Home(Home::Bank0(function)) => Some(&mut cubin.functions[function].bank0),
            Role::Home(_) | Role::Ignored => None,
        }
    }

    fn omit_section(&mut self, section: &Section) -> Result<(), ReadError> {
        let name = self.sections.section_name(LE, section)?;
        if !LAYOUT_SECTIONS.iter().any(|known| name.starts_with(known)) {
            let name = self.text(name)?;
            self.omitted.insert(Omission::Section(name));
        }
        Ok(())
    }

    fn read_code(&mut self) -> Result<(), ReadError> {
        let sections = self.sections;
        for (index, section) in sections.enumerate() {
            let name = self.charge(sections.section_name(LE, section)?)?;
            let Some(name) = name.strip_prefix(b".text.") else { continue };
            let function = Function {
                name: self.text(name)?,
                code: self.data(section)?,
                registers: section.sh_info(LE) >> format::REGISTER_SHIFT,
                barriers: (section.sh_flags(LE) >> format::BARRIER_SHIFT & 0x7f) as u32,
                ..Function::default()
            };
            if !function.code.bytes.len().is_multiple_of(16) {
                return Err(damaged(format!("the code of {} ends within an instruction", function.name)));
            }
            self.roles[index.0] = Role::Code(self.cubin.functions.len());
            self.cubin.functions.push(function);
        }
        Ok(())
    }

    fn read_data(&mut self) -> Result<(), ReadError> {
        let sections = self.sections;
        for (index, section) in sections.enumerate() {
            let name = sections.section_name(LE, section)?;
            let extent = Some(Extent { size: section.sh_size(LE), align: section.sh_addralign(LE) });
            let role = match (name, self.role(section.sh_info(LE))) {
                (b".nv.constant3", _) => Role::Home(Home::Constants),
                (b".nv.constant4", _) => Role::Addresses,
                (b".nv.global.init", _) => Role::Home(Home::InitializedGlobals),
                (b".nv.global", _) => {
                    self.cubin.zeroed_globals = extent;
                    Role::Home(Home::ZeroedGlobals)
                }
                (b".nv_debug.shared", _) => {
                    self.cubin.module_shared = extent;
                    Role::Home(Home::ModuleShared)
                }
                (_, Role::Code(owner)) if name.starts_with(b".nv.constant0.") => {
                    Role::Home(Home::Bank0(owner))
                }
                (_, Role::Code(owner)) if name.starts_with(b".nv.constant2.") => {
                    Role::Home(Home::Tables(owner))
                }
                (_, Role::Code(owner)) if name.starts_with(b".nv.shared.") => {
                    self.cubin.functions[owner].shared = extent;
                    Role::Home(Home::Shared(owner))
                }
                _ if name.starts_with(b".debug_") || name.starts_with(b".nv_debug_") => {
                    let name = self.text(name)?;
                    self.cubin.debug_sections.push(DebugSection { name, data: Data::default() });
                    Role::Debug(self.cubin.debug_sections.len() - 1)
                }
                _ => continue,
            };
            self.roles[index.0] = role;
            if self.data_of(role).is_some() {
                let data = self.data(section)?;
                if let Some(slot) = self.data_of(role) {
                    *slot = data;
                }
            }
        }
        Ok(())
    }

    fn read_symbols(&mut self) -> Result<(), ReadError> {
        let table = self.symbol_table;
        for (index, entry) in table.enumerate() {
            let name = self.text(table.symbol_name(LE, entry)?)?;
            let section = table.symbol_section(LE, entry, index)?;
            let binding = Binding::from_elf(entry.st_bind());
            let (value, size) = (entry.st_value(LE), entry.st_size(LE));
            let role = match section {
                None if entry.st_shndx(LE) == elf::SHN_COMMON => Some(Role::Home(Home::Common)),
                _ => section.map(|section| self.role(section.0 as u32)),
            };
            let cubin = &mut self.cubin;
            let symbol = match (role, entry.st_type()) {
                (None, _) if name.is_empty() || name == format::RESERVED_SHARED_SYMBOL => None,
                (None, kind) => {
                    let kind = ExternKind::from_elf(kind, entry.st_other());
                    cubin.externs.push(Extern { name, binding, kind, size, align: entry.st_value(LE) });
                    Some(Symbol::Extern(cubin.externs.len() - 1))
                }
                (Some(Role::Code(function)), elf::STT_FUNC) => {
                    let owner = &mut cubin.functions[function];
                    if owner.name == name {
                        owner.binding = binding;
                        owner.is_kernel = entry.st_other() & other::KERNEL != 0;
                        Some(Symbol::Function(function))
                    } else if value.checked_add(size).is_some_and(|end| end <= owner.code.bytes.len() as u64)
                    {
                        let (offset, size) = (value as u32, size as u32);
                        owner.subroutines.push(Subroutine { name, binding, offset, size, frame_bytes: 0 });
                        Some(Symbol::Subroutine { function, index: owner.subroutines.len() - 1 })
                    } else {
                        return Err(damaged(format!("the function {name} lies outside its section")));
                    }
                }
                (Some(Role::Code(function)), elf::STT_SECTION) => Some(Symbol::Function(function)),
                (Some(Role::Debug(section)), elf::STT_SECTION) => Some(Symbol::DebugSection(section)),
                (Some(Role::Home(home)), elf::STT_OBJECT | symbol_type::VARIABLE) => {
                    let managed = entry.st_other() & other::MANAGED != 0;
                    let variable = Variable { name, binding, home, offset: value, size, managed };
                    widen_zeroed_globals(cubin, &variable);
                    check_variable(cubin, &variable)?;
                    cubin.variables.push(variable);
                    Some(Symbol::Variable(cubin.variables.len() - 1))
                }
                _ => None,
            };
            self.symbols.push(symbol);
        }
        Ok(())
    }

    fn read_relocations(&mut self, section: &Section) -> Result<(), ReadError> {
        let role = self.role(section.sh_info(LE));
        let Some(size) = self.data_of(role).map(|data| data.bytes.len() as u64) else { return Ok(()) };
        let entry_words = if section.sh_type(LE) == elf::SHT_RELA { 3 } else { 2 };
        let mut relocations = Vec::new();
        for entry in self.contents(section)?.as_chunks::<8>().0.chunks_exact(entry_words) {
            let (offset, info) = (u64::from_le_bytes(entry[0]), u64::from_le_bytes(entry[1]));
            let addend = entry.get(2).map_or(0, |word| i64::from_le_bytes(*word));
            let symbol = match (self.symbol((info >> 32) as u32), role) {
                (Ok(symbol), _) => symbol,
                (Err(_), Role::Debug(_)) => {
                    self.omitted.insert(Omission::DebugRelocations);
                    continue;
                }
                (Err(_), _) if info >> 32 == 0 => {
                    self.omitted.insert(Omission::InstructionExchanges);
                    continue;
                }
                (Err(error), _) => return Err(error),
            };
            if offset >= size {
                return Err(damaged("a relocation lies outside its section"));
            }
            relocations.push(Relocation { offset, kind: RelocationKind(info as u32), symbol, addend });
        }
        if let Some(data) = self.data_of(role) {
            data.relocations.append(&mut relocations);
        }
        Ok(())
    }

    fn pairs(
        &mut self,
        section: &Section,
    ) -> Result<impl Iterator<Item = (u32, u32)> + use<'file>, ReadError> {
        let entries = self.contents(section)?.as_chunks::<8>().0.iter().map(|pair| u64::from_le_bytes(*pair));
        Ok(entries.map(|pair| (pair as u32, (pair >> 32) as u32)))
    }

    fn with_prototype(&mut self, symbol: u32, string: u32) -> Result<(Symbol, String), ReadError> {
        let strings = self.symbol_table.strings();
        let prototype = strings.get(string).map_err(|()| damaged("a prototype lies outside the strings"))?;
        Ok((self.symbol(symbol)?, self.text(prototype)?))
    }

    fn read_call_graph(&mut self, section: &Section) -> Result<(), ReadError> {
        let mut part = call_graph::CALLS;
        let mut graph = std::mem::take(&mut self.cubin.call_graph);
        for (first, second) in self.pairs(section)? {
            match part {
                _ if first == 0 => part = second as i32,
                call_graph::CALLS => graph.calls.push((self.symbol(first)?, self.symbol(second)?)),
                call_graph::ADDRESS_TAKEN => graph.address_taken.push(self.with_prototype(first, second)?),
                call_graph::INDIRECT_CALLS => graph.indirect_calls.push(self.with_prototype(first, second)?),
                call_graph::ADDRESS_USES => {
                    graph.address_uses.push((self.symbol(first)?, self.symbol(second)?))
                }
                _ => {}
            }
        }
        self.cubin.call_graph = graph;
        Ok(())
    }

    fn read_prototypes(&mut self, section: &Section) -> Result<(), ReadError> {
        for (symbol, string) in self.pairs(section)? {
            let prototype = self.with_prototype(symbol, string)?;
            self.cubin.call_graph.prototypes.push(prototype);
        }
        Ok(())
    }
}

/// ptxas keeps only 32 bits of the section's size, and all 64 of each variable's place and size.
fn widen_zeroed_globals(cubin: &mut Cubin, variable: &Variable) {
    if let (Home::ZeroedGlobals, Some(extent)) = (variable.home, &mut cubin.zeroed_globals) {
        let ends = variable.offset.checked_add(variable.size).filter(|&end| end > u32::MAX.into());
        extent.size = extent.size.max(ends.unwrap_or(0));
    }
}

fn check_variable(cubin: &Cubin, variable: &Variable) -> Result<(), ReadError> {
    let room = match variable.home {
        Home::ZeroedGlobals => cubin.zeroed_globals.map(|extent| extent.size),
        home => cubin.data(home).map(|data| data.bytes.len() as u64),
    };
    match room {
        Some(room) if variable.offset.checked_add(variable.size).is_none_or(|end| end > room) => {
            Err(damaged(format!("the variable {} lies outside its section", variable.name)))
        }
        _ => Ok(()),
    }
}
