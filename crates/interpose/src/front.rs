//! A shared library with nothing in it but a name and a list of dependencies.
//!
//! Preloaded under the driver's name, it is what a program gets whether it links the driver or opens it. Symbols
//! are then looked up in its dependencies in order: the hooks, and after them the real driver.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use object::read::elf::FileHeader as _;
use object::write::elf::{FileHeader, ProgramHeader, Writer};
use object::{Endianness, elf};

/// No machine has larger pages.
const PAGE_BYTES: u64 = 1 << 16;

/// The file is for the same machine as the library `like`.
pub fn library(name: &str, dependencies: &[&Path], like: &[u8]) -> Result<Vec<u8>> {
    let model = elf::FileHeader64::<Endianness>::parse(like)?;
    let (endian, mut bytes) = (model.endian()?, Vec::new());
    let mut writer = Writer::new(endian, true, &mut bytes);
    let needed = dependencies.iter().map(|path| (elf::DT_NEEDED, path.as_os_str().as_bytes()));
    let names = needed.chain([(elf::DT_SONAME, name.as_bytes())]);
    let names: Vec<_> = names.map(|(tag, text)| (tag, writer.add_dynamic_string(text))).collect();

    writer.reserve_file_header();
    writer.reserve_program_headers(3);
    writer.reserve_null_dynamic_symbol_index();
    let (symbols, strings) = (writer.reserve_dynsym(), writer.reserve_dynstr());
    let numbers = [
        (elf::DT_SYMTAB, symbols),
        (elf::DT_SYMENT, size_of::<elf::Sym64<Endianness>>()),
        (elf::DT_STRTAB, strings),
        (elf::DT_STRSZ, writer.dynstr_len()),
        (elf::DT_NULL, 0),
    ];
    let dynamic = writer.reserve_dynamic(names.len() + numbers.len()) as u64;
    let end = writer.reserved_len() as u64;

    let (e_machine, e_flags) = (model.e_machine(endian), model.e_flags(endian));
    writer.write_file_header(&FileHeader {
        os_abi: 0,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine,
        e_entry: 0,
        e_flags,
    })?;
    writer.write_align_program_headers();
    // Without the last, the loader would make the program's stack executable.
    for (p_type, start, size, p_align) in [
        (elf::PT_LOAD, 0, end, PAGE_BYTES),
        (elf::PT_DYNAMIC, dynamic, end - dynamic, 8),
        (elf::PT_GNU_STACK, 0, 0, 16),
    ] {
        writer.write_program_header(&ProgramHeader {
            p_type,
            p_flags: elf::PF_R | elf::PF_W,
            p_offset: start,
            p_vaddr: start,
            p_paddr: start,
            p_filesz: size,
            p_memsz: size,
            p_align,
        });
    }
    writer.write_null_dynamic_symbol();
    writer.write_dynstr();
    writer.write_align_dynamic();
    names.into_iter().for_each(|(tag, text)| writer.write_dynamic_string(tag, text));
    numbers.into_iter().for_each(|(tag, value)| writer.write_dynamic(tag, value as u64));
    Ok(bytes)
}
