//! `.debug_frame`, which every cubin from ptxas has: here, the extent and the frame of each kernel.
//!
//! It is 64-bit DWARF 3. A kernel has no caller, so there is nothing to restore. Device functions are not
//! described, and a debugger cannot unwind out of them.

use crate::{Cubin, Data, DebugSection, Relocation, RelocationKind, Symbol};

/// DWARF's number for R0; the other registers follow it.
const GENERAL_REGISTERS: u32 = 0x0500_0000;
const STACK_POINTER: u32 = GENERAL_REGISTERS + 1;
const ZERO_REGISTER: u32 = GENERAL_REGISTERS + 255;
const NO_REGISTER: u32 = u32::MAX;
const SAME_VALUE: u8 = 0x08;
const DEFINE_FRAME_ADDRESS: u8 = 0x0c;
/// The mark of 64-bit DWARF, and the length.
const ENTRY_HEADER_BYTES: u64 = 12;

/// To be the first of the cubin's debug sections.
pub fn section(cubin: &Cubin) -> DebugSection {
    let mut data = Data::default();
    for (index, kernel) in cubin.functions.iter().enumerate().filter(|(_, function)| function.is_kernel) {
        let common = data.bytes.len() as u64;
        push_entry(&mut data.bytes, &common_information());
        let fields = data.bytes.len() as u64 + ENTRY_HEADER_BYTES;
        let mut relocate = |field: u64, kind, symbol, addend: u64| {
            data.relocations.push(Relocation {
                offset: fields + 8 * field,
                kind,
                symbol,
                addend: addend as i64,
            });
        };
        if cubin.relocatable {
            relocate(0, RelocationKind::ADDRESS, Symbol::DebugSection(0), common);
        }
        relocate(1, RelocationKind::ADDRESS, Symbol::Function(index), 0);
        if cubin.relocatable {
            relocate(2, RelocationKind::CLEAR_IF_UNUSED, Symbol::Function(index), 0);
        }
        let size =
            kernel.subroutines.first().map_or(kernel.code.bytes.len() as u64, |first| first.offset.into());
        let mut description =
            [if cubin.relocatable { 0 } else { common }, 0, size].map(u64::to_le_bytes).concat();
        push_frame_address(&mut description, kernel.frame_bytes);
        push_entry(&mut data.bytes, &description);
    }
    DebugSection { name: ".debug_frame".into(), data }
}

fn common_information() -> Vec<u8> {
    // The id of such an entry, version 3, no augmentation, and the factors 4 for code and -4 for data.
    let mut entry = [&u64::MAX.to_le_bytes()[..], &[3, 0, 4, 0x7c]].concat();
    push_unsigned(&mut entry, NO_REGISTER);
    push_frame_address(&mut entry, 0);
    for register in [ZERO_REGISTER, STACK_POINTER] {
        entry.push(SAME_VALUE);
        push_unsigned(&mut entry, register);
    }
    entry
}

fn push_frame_address(out: &mut Vec<u8>, above_stack_pointer: u32) {
    out.push(DEFINE_FRAME_ADDRESS);
    push_unsigned(out, STACK_POINTER);
    push_unsigned(out, above_stack_pointer);
}

/// Pads the entry with zeros, which do nothing, so that the next one starts at a multiple of 8.
fn push_entry(out: &mut Vec<u8>, contents: &[u8]) {
    let length = (ENTRY_HEADER_BYTES + contents.len() as u64).next_multiple_of(8) - ENTRY_HEADER_BYTES;
    out.extend(u32::MAX.to_le_bytes());
    out.extend(length.to_le_bytes());
    out.extend(contents.iter().copied().chain(std::iter::repeat(0)).take(length as usize));
}

/// LEB128.
pub fn push_unsigned(out: &mut Vec<u8>, mut value: u32) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
