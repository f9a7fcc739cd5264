//! The images that the driver is given by their start alone: where one ends, and what it still needs.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};

const ELF: &[u8] = b"\x7fELF";
const FAT_BINARY: &[u8] = &0xba55_ed50_u32.to_le_bytes();
/// nvcc's `__fatBinC_Wrapper_t`: this number, a version, and the address of a fat binary.
const WRAPPER: &[u8] = &0x4662_43b1_u32.to_le_bytes();
const LINKED_WRAPPER_VERSION: u32 = 2;
const SIGNATURE: &[u8] = b"assembled by warpas";
const KIND_PTX: usize = 1;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Nothing,
    /// It is a cubin that warpas did not make.
    NothingButForeign,
    Assembler,
}

/// For a GPU of compute capability `sm`. Only headers are read, since libraries load hundreds of megabytes.
pub fn need(image: &[u8], sm: u32) -> Need {
    if image.starts_with(ELF) {
        let is_ours = image.windows(SIGNATURE.len()).any(|bytes| bytes == SIGNATURE);
        return if is_ours { Need::Nothing } else { Need::NothingButForeign };
    } else if !image.starts_with(FAT_BINARY) {
        return if image.windows(8).any(|bytes| bytes == b".version") {
            Need::Assembler
        } else {
            Need::Nothing
        };
    }
    let number = |at: usize, size: usize| {
        Some(image.get(at..)?.get(..size)?.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    };
    // The header of an entry has its kind, its size, that of the payload, and the target.
    let next = |&at: &usize| {
        let size = number(at.checked_add(4)?, 4)?.checked_add(number(at + 8, 8)?)?;
        at.checked_add(size).filter(|_| size > 0)
    };
    let entries = std::iter::successors(number(6, 2), next);
    let entries = entries.map_while(|at| Some((number(at, 2)?, number(at + 0x1c, 4)? as u32)));
    let (texts, others): (Vec<_>, Vec<_>) =
        entries.filter(|&(_, target)| target <= sm).partition(|&(kind, _)| kind == KIND_PTX);
    let has_cubin = others.iter().any(|&(_, target)| target / 10 == sm / 10);
    if has_cubin || texts.is_empty() { Need::Nothing } else { Need::Assembler }
}

/// The cubin, PTX or fat binary at `start`, and whether its wrapper says that it was linked.
///
/// # Safety
///
/// `start` is an image that the driver takes, and stays as it is for `'a`.
pub unsafe fn bytes_at<'a>(start: *const c_void) -> (&'a [u8], bool) {
    // SAFETY: each kind of image has the header that is read from it, and PTX ends with a zero. No magic number
    // has a zero, so matching one stops within a short text.
    unsafe {
        let starts_with = |magic: &[u8]| (0..magic.len()).all(|at| field::<u8>(start, at) == magic[at]);
        let size = if starts_with(WRAPPER) {
            return (bytes_at(field(start, 8)).0, field::<u32>(start, 4) == LINKED_WRAPPER_VERSION);
        } else if starts_with(FAT_BINARY) {
            usize::from(field::<u16>(start, 6)) + field::<usize>(start, 8)
        } else if starts_with(ELF) {
            elf_size(start)
        } else {
            CStr::from_ptr(start.cast()).count_bytes()
        };
        (std::slice::from_raw_parts(start.cast(), size), false)
    }
}

/// A cubin ends with its tables of section and program headers, in either order.
unsafe fn elf_size(start: *const c_void) -> usize {
    let (program_headers, section_headers) = ([0x20, 0x36, 0x38], [0x28, 0x3a, 0x3c]);
    // SAFETY: these are the places of each table's offset, entry size and count in a 64-bit ELF header.
    let end = |[offset, size, count]: [usize; 3]| unsafe {
        field::<usize>(start, offset)
            + usize::from(field::<u16>(start, size)) * usize::from(field::<u16>(start, count))
    };
    end(program_headers).max(end(section_headers))
}

unsafe fn field<T>(start: *const c_void, offset: usize) -> T {
    // SAFETY: the caller knows that the image has such a field.
    unsafe { start.byte_add(offset).cast::<T>().read_unaligned() }
}
