//! The calling convention, which is that of ptxas's relocatable objects.

use ir::{Param, Signature};

use crate::{File, Reg, RegMask, RegSet, Target};

/// Arguments and results travel in R4 to R15.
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

/// The registers that a function of which nothing else is known may change.
pub fn caller_saved() -> RegSet {
    let is_saved_by_caller = |reg: &Reg| match (reg.file(), reg.number()) {
        (File::General, 1 | 2 | 16..32) => false,
        (File::General, number) => number < 16 || number % 8 < 4,
        (File::Uniform, number) => number < 36,
        (File::Barrier, number) => number < 6,
        (File::Predicate | File::UniformPredicate, _) => true,
    };
    let all = |file: File| (0..file.size()).map(move |number| Reg::physical(file, number));
    File::ALL.into_iter().flat_map(all).filter(is_saved_by_caller).collect()
}

/// What a call of a function that the module does not define may change. From sm_80, ptxas 12.9 and 13.0 count on four of
/// the driver's to leave R32 and up alone.
pub fn changed_by_driver(target: Target, name: &str) -> RegSet {
    let mut changed = caller_saved();
    if target.sm() >= 80 && matches!(name, "vprintf" | "malloc" | "free" | "__assertfail") {
        changed[File::General] = changed[File::General] & RegMask::run(0, 32);
    }
    changed
}

/// Whether a call can learn its own return address with one `LEPC`.
pub fn has_labelled_lepc(target: Target) -> bool {
    target.sm() >= 90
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
    /// If not 0, the results are in local memory, and the caller passes their address in R4.
    pub result_bytes: u32,
    /// Of both areas.
    pub align: u32,
}

impl Layout {
    pub fn of(signature: &Signature) -> Self {
        let (mut results, mut result_bytes) = place(&signature.results, 0);
        if result_bytes > 0 {
            (results, result_bytes) = place(&signature.results, u32::MAX);
        }
        let (arguments, argument_bytes) = place(&signature.params, u32::from(result_bytes > 0));
        let aligns = signature.params.iter().chain(&signature.results).map(|param| param.align);
        Self { arguments, results, argument_bytes, result_bytes, align: aligns.fold(STACK_ALIGN, u32::max) }
    }
}

/// Each parameter takes the first aligned run of registers that holds all of it, else the stack.
fn place(params: &[Param], mut taken: u32) -> (Vec<Word>, u32) {
    let (mut words, mut bytes) = (Vec::new(), 0u32);
    for param in params {
        let count = param.size.div_ceil(4);
        let align = if param.aggregate { param.align } else { param.size }.max(4);
        let run = |start: u32| ((1u32 << count) - 1) << start;
        let mut starts =
            (0..(ARGUMENT_REGISTERS + 1).saturating_sub(count)).step_by(align.min(16) as usize / 4);
        if let Some(start) = starts.find(|&start| taken & run(start) == 0) {
            taken |= run(start);
            words.extend((0..count).map(|word| Word::Register(FIRST_ARGUMENT + start + word)));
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

    fn scalar(size: u32) -> Param {
        Param { size, align: size, aggregate: false, float: false, pointee: None }
    }

    fn bytes(size: u32, align: u32) -> Param {
        Param { size, align, aggregate: true, float: false, pointee: None }
    }

    #[test]
    fn later_arguments_fill_gaps() {
        let layout =
            Layout::of(&Signature { params: vec![scalar(4), scalar(8), scalar(1)], results: vec![] });
        assert_eq!(layout.arguments, [4, 6, 7, 5].map(Register));
    }

    #[test]
    fn large_structures_travel_in_memory() {
        let params = vec![scalar(4), bytes(52, 4), scalar(4)];
        let layout = Layout::of(&Signature { params, results: vec![bytes(52, 4)] });
        assert_eq!(layout.arguments[..2], [Register(5), Memory(0)]);
        assert_eq!(layout.arguments[13..], [Memory(48), Register(6)]);
        assert_eq!((layout.results[12], layout.result_bytes), (Memory(48), 52));
    }
}
