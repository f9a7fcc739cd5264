//! The calling convention, which is that of ptxas's relocatable objects.

use std::ops::Range;

use ir::{Extent, Param, Signature};

use crate::occupancy::{HIDDEN_REGISTERS, MAX_REGISTER_COUNT};
use crate::{File, Reg, RegMask, RegSet, Target};

/// In the standard convention, arguments and results travel in R4 to R15.
pub const FIRST_ARGUMENT: u32 = 4;
pub const ARGUMENT_REGISTERS: u32 = 12;
/// The first of the pair that holds the return address.
pub const RETURN_ADDRESS: u32 = 20;
/// ptxas never uses a lower uniform register, so the driver or a debugger may.
pub const FIRST_UNIFORM: u32 = 4;
/// The first of the uniform pair in which a device function keeps the memory descriptor.
pub const DESCRIPTOR: u32 = 4;
/// What a device function may assume of the stack pointer, and what a kernel may.
pub const STACK_ALIGN: u32 = 8;
pub const KERNEL_STACK_ALIGN: u32 = 16;
/// The constant bank of jump tables and 64-bit literals.
pub const JUMP_TABLE_BANK: u8 = 2;
/// The uniform register in which lanes that meet from different objects get a result.
pub const COLLECTIVE_UNIFORM: u32 = 62;
/// Where the registers of `.abi_preserve` start.
const FIRST_PRESERVED: u32 = 16;
/// The register counts at the top of which ptxas puts the arguments that do not fit below those.
const ARGUMENT_CEILINGS: [u32; 10] = [32, 40, 48, 56, 64, 72, 80, 96, 128, 168];

/// The registers that a function of which nothing else is known may change.
pub fn caller_saved() -> RegSet {
    let is_saved_by_caller = |reg: &Reg| match (reg.file(), reg.number()) {
        (File::General, 1 | 2 | 16..32) => false,
        (File::General, number) => number < 16 || number % 8 < 4,
        (File::Uniform, number) => number < 36 || number == COLLECTIVE_UNIFORM,
        (File::Barrier, number) => number < 6,
        (File::Predicate | File::UniformPredicate, _) => true,
    };
    let all = |file: File| (0..file.size()).map(move |number| Reg::physical(file, number));
    File::ALL.into_iter().flat_map(all).filter(is_saved_by_caller).collect()
}

/// The registers that ptxas counts on any function to keep that has the name of one of these of the driver's.
pub fn kept_by_name(target: Target, name: &str) -> RegMask {
    match name {
        "vprintf" | "malloc" | "free" | "__assertfail" if target.driver_calls_keep_high_registers() => {
            RegMask::run(32, File::General.size() - 32)
        }
        _ => RegMask::EMPTY,
    }
}

/// What a call of one of the driver's functions may change.
pub fn changed_by_driver(target: Target, name: &str) -> RegSet {
    let mut changed = caller_saved();
    changed[File::General] = changed[File::General] - kept_by_name(target, name);
    changed
}

/// Where one 32-bit word of an argument or result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Register(u32),
    /// A byte offset: for an argument from the stack pointer at the call, for a result from the start of
    /// the result area.
    Memory(u32),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub arguments: Vec<Word>,
    pub results: Vec<Word>,
    pub argument_bytes: u32,
    /// Where among the arguments in memory a function finds its parameter of unstated size.
    pub open_parameter: Option<u32>,
    /// If not 0, the results are in local memory, and the caller passes their address in R4.
    pub result_bytes: u32,
    /// Of both areas.
    pub align: u32,
    /// The registers that arguments and results may take.
    pub window: Range<u32>,
    /// The first of the pair.
    pub return_address: u32,
    /// What the function may change.
    pub caller_saved: RegSet,
}

impl Layout {
    pub fn of(signature: &Signature) -> Self {
        let last = signature.params.last().filter(|last| last.extent != Extent::Fixed);
        let fixed = &signature.params[..signature.params.len() - usize::from(last.is_some())];
        let mut window = FIRST_ARGUMENT..FIRST_ARGUMENT + ARGUMENT_REGISTERS;
        let (mut return_address, mut caller_saved) = (RETURN_ADDRESS, caller_saved());
        if let Some(count) = signature.preserve.data.map(u32::from) {
            let kept = RegMask::run(1, 2) | RegMask::run(FIRST_PRESERVED, count);
            caller_saved[File::General] = RegMask::run(0, File::General.size()) - kept;
            return_address = (FIRST_PRESERVED + count - 2) & !1;
            window = window_beside(FIRST_PRESERVED + count, words(fixed).max(words(&signature.results)));
        }
        // Whatever the directive's name says, ptxas takes its number for the barriers that are not preserved.
        if let Some(count) = signature.preserve.control {
            caller_saved[File::Barrier] = RegMask::run(0, count.into());
        }
        let (mut results, mut result_bytes) = place(&signature.results, window.clone());
        if result_bytes > 0 {
            (results, result_bytes) = place(&signature.results, 0..0);
        }
        let first_free = window.start + u32::from(result_bytes > 0);
        let (mut arguments, mut argument_bytes) = place(fixed, first_free..window.end);
        let mut open_parameter = None;
        if let Some(last) = last {
            let start = argument_bytes.next_multiple_of(alignment(last));
            argument_bytes = start + last.size.next_multiple_of(4);
            arguments.extend((start..argument_bytes).step_by(4).map(Word::Memory));
            open_parameter = (last.extent == Extent::Open).then_some(start);
        }
        let aligns = signature.params.iter().chain(&signature.results).map(|param| param.align);
        let align = aligns.fold(STACK_ALIGN, u32::max);
        Self {
            arguments,
            results,
            argument_bytes,
            open_parameter,
            result_bytes,
            align,
            window,
            return_address,
            caller_saved,
        }
    }

    /// The register count that a call takes on either side, or `None` if the arguments lie over the return address.
    pub fn register_count(&self) -> Option<u32> {
        let address = self.return_address..self.return_address + 2;
        let overlaps = self.window.start < address.end && address.start < self.window.end;
        (!overlaps).then_some(self.window.end.max(address.end).saturating_add(HIDDEN_REGISTERS))
    }
}

/// In bytes, and at least a word.
fn alignment(param: &Param) -> u32 {
    param.align.max(4)
}

/// The registers that the parameters would take one after another.
fn words(params: &[Param]) -> u32 {
    let end = |end: u64, param: &Param| {
        end.next_multiple_of(u64::from(alignment(param) / 4)) + u64::from(param.size.div_ceil(4))
    };
    params.iter().fold(0, end).min(u16::MAX.into()) as u32
}

/// With `.abi_preserve` all arguments travel in registers: below the preserved ones if they fit, else above.
fn window_beside(preserved_end: u32, words: u32) -> Range<u32> {
    if words <= ARGUMENT_REGISTERS {
        return FIRST_ARGUMENT..FIRST_ARGUMENT + words;
    }
    let lowest = preserved_end.max(FIRST_PRESERVED + 1).next_multiple_of(4);
    let ends =
        ARGUMENT_CEILINGS.into_iter().chain([MAX_REGISTER_COUNT]).map(|count| count - HIDDEN_REGISTERS);
    let end = ends.into_iter().find(|&end| lowest + words.next_multiple_of(4) <= end);
    let start = end.map_or(lowest, |end| (end - words) & !3);
    start..start + words
}

/// Each parameter takes the first aligned run of registers that holds all of it, else the stack.
fn place(params: &[Param], window: Range<u32>) -> (Vec<Word>, u32) {
    let (mut words, mut bytes, mut taken) = (Vec::new(), 0u32, RegMask::EMPTY);
    for param in params {
        let (count, align) = (param.size.div_ceil(4), alignment(param));
        let step = align.min(16) / 4;
        let last = (window.end.min(File::General.size()) + 1).saturating_sub(count);
        let mut starts = (window.start.next_multiple_of(step)..last).step_by(step as usize);
        if let Some(start) = starts.find(|&start| (taken & RegMask::run(start, count)).is_empty()) {
            taken |= RegMask::run(start, count);
            words.extend((start..start + count).map(Word::Register));
        } else {
            let offset = bytes.next_multiple_of(align);
            bytes = offset + 4 * count;
            words.extend((0..count).map(|word| Word::Memory(offset + 4 * word)));
        }
    }
    (words, bytes)
}

#[cfg(test)]
mod tests {
    use super::Word::{Memory, Register};
    use super::*;

    #[test]
    fn later_arguments_fill_gaps() {
        let layout = Layout::of(&Signature::new([4, 8, 1].map(Param::scalar).into(), vec![]));
        assert_eq!(layout.arguments, [4, 6, 7, 5].map(Register));
    }

    #[test]
    fn large_structures_travel_in_memory() {
        let params = vec![Param::scalar(4), Param::bytes(52, 4), Param::scalar(4)];
        let layout = Layout::of(&Signature::new(params, vec![Param::bytes(52, 4)]));
        assert_eq!(layout.arguments[..2], [Register(5), Memory(0)]);
        assert_eq!(layout.arguments[13..], [Memory(48), Register(6)]);
        assert_eq!((layout.results[12], layout.result_bytes), (Memory(48), 52));
    }

    #[test]
    fn abi_preserve_moves_the_arguments_and_the_return_address_as_in_ptxas() {
        // The directive's number, the words of arguments, their first register and the return address.
        let seen = [
            (0, 1, 4, 14),
            (5, 12, 4, 18),
            (2, 13, 24, 16),
            (4, 17, 28, 18),
            (13, 48, 44, 26),
            (12, 100, 64, 26),
        ];
        for (count, words, first, return_address) in seen {
            let mut signature = Signature::new(vec![Param::bytes(4 * words, 4)], vec![]);
            signature.preserve.data = Some(count);
            let layout = Layout::of(&signature);
            assert_eq!((layout.arguments[0], layout.return_address), (Register(first), return_address));
        }
    }
}
