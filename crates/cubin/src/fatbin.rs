//! Fat binaries: the containers of cubins and PTX that nvcc puts into host objects, libraries and programs.
//!
//! The fields are those seen in the output of `fatbinary` 12.8 to 13.5. Any bytes are safe to pass.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use object::elf::{self, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, archive};

/// The first bytes of a fat binary.
pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
/// Enough of its start for [`length`].
pub const HEADER_BYTES: usize = 16;
/// The largest entry that is unpacked.
pub const MOST_BYTES: u64 = 1 << 31;

/// Where a host file keeps finished code, and objects that nvlink has yet to link.
const LINKED_SECTION: &str = ".nv_fatbin";
const RELOCATABLE_SECTION: &str = "__nv_relfatbin";

const ENTRY_HEADER_BYTES: usize = 64;
const KIND_PTX: u16 = 1;
const KIND_CUBIN: u16 = 2;
/// `fatbinary --concat` compresses the entries of one kind together, one for each target.
const KIND_GROUP: u16 = 0x100;
const MOST_IN_GROUP: usize = 256;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_ARCH_SPECIFIC: u64 = 0x10_0000;
/// No block of LZ4 grows by more.
const LZ4_RATIO: usize = 255;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a fat binary, nor a 64-bit ELF file or an archive that could hold one")]
    Unknown,
    #[error("damaged fat binary: {0}")]
    Damaged(String),
    #[error("an entry of the fat binary unpacks to {0} bytes, and the limit is {MOST_BYTES}")]
    TooLarge(u64),
}

fn damaged(what: impl ToString) -> Error {
    Error::Damaged(what.to_string())
}

fn cut_short() -> Error {
    damaged("it is cut short")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ptx,
    Cubin,
    /// Such as the bitcode for link-time optimisation.
    Other,
}

/// One module for one target, still packed.
#[derive(Clone, Debug)]
pub struct Entry<'file> {
    pub kind: Kind,
    /// The number in `sm_90` or `compute_90`.
    pub sm: u32,
    /// Whether the target has an `a` suffix.
    pub is_arch_specific: bool,
    /// Which fat binary of the file holds it, from 0. nvcc makes one for each source file.
    pub module: usize,
    /// The options for ptxas that go with PTX, such as `--fmad false`.
    pub options: &'file str,
    payload: Payload<'file>,
    /// Its part of the unpacked payload, if it is one of a group.
    part: Option<Range<usize>>,
}

#[derive(Clone, Copy, Debug)]
struct Payload<'file> {
    bytes: &'file [u8],
    flags: u64,
    unpacked_size: u64,
}

impl<'file> Entry<'file> {
    /// Such as `sm_90a`.
    pub fn target_name(&self) -> String {
        format!("sm_{}{}", self.sm, if self.is_arch_specific { "a" } else { "" })
    }

    /// The cubin, or the PTX without the zeros that end it.
    pub fn contents(&self) -> Result<Cow<'file, [u8]>, Error> {
        let mut bytes = self.payload.unpack()?;
        if let Some(part) = self.part.clone() {
            bytes = bytes.get(part).ok_or_else(cut_short)?.to_vec().into();
        }
        if self.kind == Kind::Ptx
            && let Some(end) = bytes.iter().position(|&byte| byte == 0)
        {
            bytes.to_mut().truncate(end);
        }
        Ok(bytes)
    }
}

impl<'file> Payload<'file> {
    fn unpack(self) -> Result<Cow<'file, [u8]>, Error> {
        let size = self.unpacked_size;
        let unpacked = if self.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(self.bytes.into());
        } else if size > MOST_BYTES {
            return Err(Error::TooLarge(size));
        } else if self.flags & FLAG_LZ4 != 0 {
            let room = self.bytes.len().saturating_mul(LZ4_RATIO).min(size as usize);
            lz4_flex::block::decompress(self.bytes, room).map_err(damaged)?
        } else {
            let mut unpacked = Vec::new();
            let decoder = ruzstd::decoding::StreamingDecoder::new(self.bytes).map_err(damaged)?;
            decoder.take(size + 1).read_to_end(&mut unpacked).map_err(damaged)?;
            unpacked
        };
        match unpacked.len() as u64 == size {
            true => Ok(unpacked.into()),
            false => Err(damaged("an entry does not unpack to its stated size")),
        }
    }
}

/// The size of the whole fat binary that starts with these [`HEADER_BYTES`]; `None` if none does.
pub fn length(start: &[u8]) -> Option<usize> {
    let header_size = u16::from_le_bytes(field(start, 6).ok()?);
    let size = usize::try_from(u64::from_le_bytes(field(start, 8).ok()?)).ok()?;
    let is_header = start.starts_with(&MAGIC) && usize::from(header_size) >= HEADER_BYTES;
    size.checked_add(header_size.into()).filter(|_| is_header)
}

/// The entries of a fat binary, or of all those in a host object, a shared library, a program or an archive.
/// A host file with no device code has none.
pub fn entries(file: &[u8]) -> Result<Vec<Entry<'_>>, Error> {
    let mut found = Found::default();
    if file.starts_with(&MAGIC) {
        found.add_section(file)?;
    } else if file.starts_with(&archive::MAGIC) {
        for member in ArchiveFile::parse(file).map_err(damaged)?.members() {
            let member = member.and_then(|member| member.data(file)).map_err(damaged)?;
            if member.starts_with(&elf::ELFMAG) {
                found.add_host_file(member)?;
            }
        }
    } else {
        found.add_host_file(file)?;
    }
    Ok(found.entries)
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], Error> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or_else(cut_short)
}

/// The header of an entry, and whatever follows it.
#[derive(Clone, Copy)]
struct Header<'file>(&'file [u8]);

impl<'file> Header<'file> {
    const SIZE: usize = 0x04;
    const PAYLOAD_SIZE: usize = 0x08;
    const PACKED_SIZE: usize = 0x10;
    /// The offset of two words: those of the compiler's options, or the count and size of a group's members.
    const EXTENSION: usize = 0x14;
    const SM: usize = 0x1c;
    /// The offset and the length of the source file's name.
    const NAME: usize = 0x20;
    const FLAGS: usize = 0x28;
    const UNPACKED_SIZE: usize = 0x38;

    fn kind(self) -> Result<u16, Error> {
        field(self.0, 0).map(u16::from_le_bytes)
    }

    fn word(self, offset: usize) -> Result<usize, Error> {
        field(self.0, offset).map(|word| u32::from_le_bytes(word) as usize)
    }

    fn long(self, offset: usize) -> Result<u64, Error> {
        field(self.0, offset).map(u64::from_le_bytes)
    }

    fn options(self) -> Option<&'file str> {
        let at = self.word(Self::EXTENSION).ok().filter(|&at| at > 0)?;
        let text = self.0.get(self.word(at).ok()?..)?.get(..self.word(at + 4).ok()?)?;
        str::from_utf8(text).ok()
    }

    /// Where the payload lies: after the header, or for a member in the unpacked payload of its group.
    fn payload(self) -> Result<Range<usize>, Error> {
        let (start, size) = (self.word(Self::SIZE)?, self.long(Self::PAYLOAD_SIZE)?);
        let end = usize::try_from(size).ok().and_then(|size| size.checked_add(start));
        Ok(start..end.ok_or_else(cut_short)?)
    }

    /// A member of a group does not state the size of its header, which ends with its last string.
    fn size_in_group(self) -> Result<usize, Error> {
        let string_end = |at: usize| Ok::<_, Error>(self.word(at)?.saturating_add(self.word(at + 4)?) + 1);
        let mut end = ENTRY_HEADER_BYTES.max(string_end(Self::NAME)?);
        if let options @ 1.. = self.word(Self::EXTENSION)? {
            end = end.max(options + 8).max(string_end(options)?);
        }
        Ok(end.next_multiple_of(8))
    }
}

#[derive(Default)]
struct Found<'file> {
    entries: Vec<Entry<'file>>,
    modules: usize,
}

impl<'file> Found<'file> {
    fn add_host_file(&mut self, file: &'file [u8]) -> Result<(), Error> {
        let header = FileHeader64::<LE>::parse(file).map_err(|_| Error::Unknown)?;
        let sections = header.sections(LE, file).map_err(damaged)?;
        for name in [LINKED_SECTION, RELOCATABLE_SECTION] {
            if let Some((_, section)) = sections.section_by_name(LE, name.as_bytes()) {
                self.add_section(section.data(LE, file).map_err(damaged)?)?;
            }
        }
        Ok(())
    }

    /// The linker puts fat binaries one after another, with zeros to align them.
    fn add_section(&mut self, mut rest: &'file [u8]) -> Result<(), Error> {
        while let Some(start) = rest.iter().position(|&byte| byte != 0) {
            rest = &rest[start..];
            let length = length(rest).ok_or_else(|| damaged("a header is missing"))?;
            let mut offset = usize::from(u16::from_le_bytes(field(rest, 6)?));
            let whole = rest.split_off(..length).ok_or_else(cut_short)?;
            while offset < length {
                offset += self.add_entry(Header(&whole[offset..]))?;
            }
            self.modules += 1;
        }
        Ok(())
    }

    /// Returns the bytes that it takes.
    fn add_entry(&mut self, header: Header<'file>) -> Result<usize, Error> {
        let place = header.payload()?;
        let mut bytes = header.0.get(place.clone()).ok_or_else(cut_short)?;
        let header = Header(&header.0[..place.start]);
        let (flags, unpacked_size) = (header.long(Header::FLAGS)?, header.long(Header::UNPACKED_SIZE)?);
        if flags & (FLAG_LZ4 | FLAG_ZSTD) != 0 {
            bytes = bytes.get(..header.word(Header::PACKED_SIZE)?).ok_or_else(cut_short)?;
        }
        let payload = Payload { bytes, flags, unpacked_size };
        if header.kind()? != KIND_GROUP {
            self.push(header, payload, None)?;
            return Ok(place.end);
        }
        let list = header.word(Header::EXTENSION)?;
        let (count, mut offset) = (header.word(list)?, list + 8);
        if count > MOST_IN_GROUP {
            return Err(damaged(format!("a group has {count} entries")));
        }
        for _ in 0..count {
            let member = Header(header.0.get(offset..).ok_or_else(cut_short)?);
            self.push(member, payload, Some(member.payload()?))?;
            offset += member.size_in_group()?;
        }
        Ok(place.end)
    }

    fn push(
        &mut self,
        header: Header<'file>,
        payload: Payload<'file>,
        part: Option<Range<usize>>,
    ) -> Result<(), Error> {
        let kind = match header.kind()? {
            KIND_PTX => Kind::Ptx,
            KIND_CUBIN => Kind::Cubin,
            _ => Kind::Other,
        };
        let is_arch_specific = header.long(Header::FLAGS)? & FLAG_ARCH_SPECIFIC != 0;
        let sm = header.word(Header::SM)? as u32;
        let (module, options) = (self.modules, header.options().unwrap_or_default());
        self.entries.push(Entry { kind, sm, is_arch_specific, module, options, payload, part });
        Ok(())
    }
}
