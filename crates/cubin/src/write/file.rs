//! Lays finished sections out as an ELF file. `object`'s writer is not used because it fixes the header's
//! version and the form of the symbol table, in both of which cubins depart from the standard.

use std::borrow::Cow;

use object::elf::{self, FileHeader64, Ident, ProgramHeader64, SectionHeader64};
use object::pod::{bytes_of, bytes_of_slice};
use object::{LittleEndian as LE, U16, U32, U64};

use super::symbols::SymbolTable;
use crate::{Cubin, format};

pub(super) struct Section<'model> {
    pub name: Cow<'model, str>,
    pub kind: u32,
    pub flags: u32,
    pub link: u32,
    pub info: u32,
    pub align: u64,
    pub entry_size: u64,
    pub contents: Contents<'model>,
    pub segment: Segment,
}

pub(super) enum Contents<'model> {
    Bytes(Cow<'model, [u8]>),
    Size(u64),
}

/// Sections of one segment are next to each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Segment {
    None,
    Constants,
    Code,
    Writable,
    Parameters,
}

struct Span {
    segment: Segment,
    offset: u64,
    file_size: u64,
    memory_size: u64,
}

const HEADER_SIZE: usize = size_of::<FileHeader64<LE>>();
const SECTION_HEADER_SIZE: usize = size_of::<SectionHeader64<LE>>();
const PROGRAM_HEADER_SIZE: usize = size_of::<ProgramHeader64<LE>>();

/// Writes the string tables and `symbols`, then `sections`.
pub(super) fn write(
    cubin: &Cubin,
    api_version: u32,
    symbols: SymbolTable,
    sections: Vec<Section>,
) -> Vec<u8> {
    let mut all = vec![
        table(".shstrtab", elf::SHT_STRTAB, &[]),
        table(".strtab", elf::SHT_STRTAB, &symbols.strings),
        Section {
            link: 2,
            info: symbols.first_global,
            align: 8,
            entry_size: size_of::<elf::Sym64<LE>>() as u64,
            ..table(".symtab", elf::SHT_SYMTAB, bytes_of_slice(&symbols.entries))
        },
    ];
    all.extend(sections);
    let has_wide_numbers = all.len() + 1 >= usize::from(elf::SHN_LORESERVE);
    if has_wide_numbers {
        let numbers = table(".symtab_shndx", elf::SHT_SYMTAB_SHNDX, bytes_of_slice(&symbols.wide_sections));
        all.push(Section { link: super::SYMBOL_TABLE, align: 4, entry_size: 4, ..numbers });
    }
    let count = all.len() as u64 + 1;
    let mut names = vec![0];
    let mut name_offsets = Vec::with_capacity(all.len());
    for section in &all {
        name_offsets.push(names.len() as u32);
        names.extend(section.name.as_bytes());
        names.push(0);
    }
    all[0].contents = Contents::Bytes(names.into());

    let mut file = vec![0; HEADER_SIZE];
    // A count that the file's header cannot hold is the size of the null section.
    let null = Section { align: 0, ..table("", elf::SHT_NULL, &[]) };
    let mut headers =
        bytes_of(&section_header(&null, 0, 0, if has_wide_numbers { count } else { 0 })).to_vec();
    let mut spans: Vec<Span> = Vec::new();
    for (section, name) in all.iter().zip(name_offsets) {
        let (offset, size) = append(&mut file, section);
        headers.extend(bytes_of(&section_header(section, name, offset, size)));
        if spans.last().is_none_or(|span| span.segment != section.segment) {
            spans.push(Span { segment: section.segment, offset, file_size: 0, memory_size: 0 });
        }
        if let Some(span) = spans.last_mut() {
            span.file_size = file.len() as u64 - span.offset;
            span.memory_size = match section.contents {
                Contents::Bytes(_) => span.file_size,
                Contents::Size(_) => span
                    .memory_size
                    .checked_next_multiple_of(section.align)
                    .unwrap_or(u64::MAX)
                    .saturating_add(size),
            };
        }
    }
    file.resize(file.len().next_multiple_of(8), 0);
    let section_table = file.len() as u64;
    file.extend(headers);
    let program_table = file.len() as u64;
    let programs = if cubin.relocatable { Vec::new() } else { program_headers(cubin, &spans, program_table) };
    file.extend(bytes_of_slice(&programs));

    let mut header = file_header(cubin, api_version);
    header.e_shoff.set(LE, section_table);
    header.e_shnum.set(LE, if has_wide_numbers { 0 } else { count as u16 });
    if !programs.is_empty() {
        header.e_phoff.set(LE, program_table);
        header.e_phnum.set(LE, programs.len() as u16);
    }
    file[..HEADER_SIZE].copy_from_slice(bytes_of(&header));
    file
}

fn table<'model>(name: &'static str, kind: u32, bytes: &'model [u8]) -> Section<'model> {
    let (name, contents) = (name.into(), Contents::Bytes(bytes.into()));
    Section {
        name,
        kind,
        flags: 0,
        link: 0,
        info: 0,
        align: 1,
        entry_size: 0,
        contents,
        segment: Segment::None,
    }
}

/// The section's offset and size.
fn append(file: &mut Vec<u8>, section: &Section) -> (u64, u64) {
    match &section.contents {
        Contents::Size(size) => (file.len() as u64, *size),
        Contents::Bytes(bytes) => {
            let offset = file.len().next_multiple_of(section.align as usize);
            file.resize(offset, 0);
            file.extend_from_slice(bytes);
            (offset as u64, bytes.len() as u64)
        }
    }
}

fn section_header(section: &Section, name: u32, offset: u64, size: u64) -> SectionHeader64<LE> {
    SectionHeader64 {
        sh_name: U32::new(LE, name),
        sh_type: U32::new(LE, section.kind),
        sh_flags: U64::new(LE, section.flags.into()),
        sh_addr: U64::new(LE, 0),
        sh_offset: U64::new(LE, offset),
        sh_size: U64::new(LE, size),
        sh_link: U32::new(LE, section.link),
        sh_info: U32::new(LE, section.info),
        sh_addralign: U64::new(LE, section.align),
        sh_entsize: U64::new(LE, section.entry_size),
    }
}

fn program_headers(cubin: &Cubin, spans: &[Span], table_offset: u64) -> Vec<ProgramHeader64<LE>> {
    let header = |kind, flags, offset, file_size, memory_size| ProgramHeader64 {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, flags),
        p_offset: U64::new(LE, offset),
        p_vaddr: U64::new(LE, 0),
        p_paddr: U64::new(LE, 0),
        p_filesz: U64::new(LE, file_size),
        p_memsz: U64::new(LE, memory_size),
        p_align: U64::new(LE, 8),
    };
    let mut headers = Vec::new();
    for span in spans {
        let flags = match span.segment {
            Segment::None => continue,
            Segment::Constants | Segment::Parameters => elf::PF_R,
            Segment::Code => elf::PF_R | elf::PF_X,
            Segment::Writable => elf::PF_R | elf::PF_W,
        };
        headers.push(header(elf::PT_LOAD, flags, span.offset, span.file_size, span.memory_size));
    }
    // The table describes itself twice, and ptxas loads it either first or last.
    let size = ((headers.len() + 2) * PROGRAM_HEADER_SIZE) as u64;
    let (flags, place) = if cubin.target.loads_program_headers_first() {
        (elf::PF_R, 0)
    } else {
        (elf::PF_R | elf::PF_X, headers.len())
    };
    headers.insert(place, header(elf::PT_LOAD, flags, table_offset, size, size));
    headers.insert(0, header(elf::PT_PHDR, flags, table_offset, size, size));
    headers
}

fn file_header(cubin: &Cubin, api_version: u32) -> FileHeader64<LE> {
    let arch_specific = if cubin.target.is_arch_specific() { format::FLAG_ARCH_SPECIFIC } else { 0 };
    let flags = u32::from(cubin.ptx_target) << 16 | arch_specific | format::FLAGS_ALWAYS | cubin.target.sm();
    FileHeader64 {
        e_ident: Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: format::OS_ABI,
            abi_version: format::ABI_VERSION,
            padding: [0; 7],
        },
        e_type: U16::new(LE, if cubin.relocatable { elf::ET_REL } else { elf::ET_EXEC }),
        e_machine: U16::new(LE, format::MACHINE),
        e_version: U32::new(LE, api_version),
        e_entry: U64::new(LE, 0),
        e_phoff: U64::new(LE, 0),
        e_shoff: U64::new(LE, 0),
        e_flags: U32::new(LE, flags),
        e_ehsize: U16::new(LE, HEADER_SIZE as u16),
        e_phentsize: U16::new(LE, PROGRAM_HEADER_SIZE as u16),
        e_phnum: U16::new(LE, 0),
        e_shentsize: U16::new(LE, SECTION_HEADER_SIZE as u16),
        e_shnum: U16::new(LE, 0),
        e_shstrndx: U16::new(LE, 1),
    }
}
