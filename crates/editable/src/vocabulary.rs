//! The words and numbers of the text, for both directions.

use cubin::{Binding, ExternKind, PointeeSpace, RelocationKind};
use sass::{Inst, Kind, Mod, Op, Src};

/// Stands for the start of the code section, wherever the first instruction goes.
pub const START: &str = ".start";
/// Tells apart symbols that have one name.
pub const TWIN: char = '~';

pub type Names<T> = &'static [(T, &'static str)];

pub const BINDINGS: Names<Binding> =
    &[(Binding::Global, "global"), (Binding::Local, "local"), (Binding::Weak, "weak")];

pub const EXTERN_KINDS: Names<ExternKind> = &[
    (ExternKind::Function, "function"),
    (ExternKind::Kernel, "kernel"),
    (ExternKind::Global, "global"),
    (ExternKind::ManagedGlobal, "managed"),
    (ExternKind::Const, "const"),
    (ExternKind::Shared, "shared"),
    (ExternKind::Texture, "texture"),
    (ExternKind::Sampler, "sampler"),
    (ExternKind::Surface, "surface"),
    (ExternKind::LinkerValue, "linker_value"),
];

pub const POINTEES: Names<PointeeSpace> = &[
    (PointeeSpace::Local, "local"),
    (PointeeSpace::Shared, "shared"),
    (PointeeSpace::Const, "const"),
    (PointeeSpace::Global, "global"),
    (PointeeSpace::Generic, "generic"),
    (PointeeSpace::Texture, "texture"),
    (PointeeSpace::Surface, "surface"),
    (PointeeSpace::Sampler, "sampler"),
];

/// Any other kind is written as its number.
pub const RELOCATIONS: Names<RelocationKind> = &[
    (RelocationKind::ADDRESS_32, "address32"),
    (RelocationKind::ADDRESS, "address"),
    (RelocationKind::GENERIC_ADDRESS_32, "generic32"),
    (RelocationKind::GENERIC_ADDRESS, "generic"),
    (RelocationKind::TEXTURE_HANDLE, "texture"),
    (RelocationKind::SURFACE_HANDLE, "surface"),
    (RelocationKind::IMMEDIATE, "immediate"),
    (RelocationKind::IMMEDIATE_LOW, "low"),
    (RelocationKind::IMMEDIATE_HIGH, "high"),
    (RelocationKind::CALL, "call"),
    (RelocationKind::CALL_SM90, "call90"),
    (RelocationKind::CONSTANT_OFFSET, "constant_offset"),
    (RelocationKind::CONSTANT_OPERAND, "constant_operand"),
    (RelocationKind::CONSTANT_LOAD, "constant_load"),
    (RelocationKind::ACCESS_OFFSET, "access_offset"),
    (RelocationKind::FUNCTION_POINTER, "function_pointer"),
    (RelocationKind::FUNCTION_POINTER_LOW, "function_pointer_low"),
    (RelocationKind::FUNCTION_POINTER_HIGH, "function_pointer_high"),
    (RelocationKind::INDIRECT_CALL, "indirect_call"),
];

pub fn name_of<T: PartialEq>(names: Names<T>, value: T) -> Option<&'static str> {
    names.iter().find(|(each, _)| *each == value).map(|(_, name)| *name)
}

/// Whether it can be a symbol or a prototype in the text.
pub fn is_name(text: &str) -> bool {
    !text.is_empty()
        && !text.contains("//")
        && text.chars().all(|letter| letter.is_ascii_graphic() && !matches!(letter, ';' | '=' | TWIN))
}

/// No register or number is spelt like a label.
pub fn is_label(text: &str) -> bool {
    let is_sign = |letter| matches!(letter, '.' | '$' | '_');
    text.starts_with(|first: char| first.is_ascii_lowercase() || is_sign(first))
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || is_sign(letter))
}

/// FNV-1a over what the words do, which leaves out their control fields and reuse flags.
pub fn checksum(words: impl IntoIterator<Item = u128>) -> u64 {
    const OPERATION_BITS: u128 = (1 << 105) - 1;
    let bytes = words.into_iter().flat_map(|word| (word & OPERATION_BITS).to_le_bytes());
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// The place in its own section that an instruction names. It is always the last operand in the text.
pub fn code_operand(inst: &Inst) -> Option<u32> {
    let offset = |kind| if let Kind::Code(offset) = kind { Some(offset) } else { None };
    inst.srcs().find_map(|source| offset(source.kind)).filter(|_| !inst.has(Mod::ABS))
}

/// Whether its code operand is only a base, to which a register is added.
pub fn adds_register(inst: &Inst) -> bool {
    matches!(inst.op, Op::BRX | Op::BRXU | Op::RET) || inst.op == Op::CALL && !inst.src(Src::A).is_absent()
}

/// Whether it gives its own address, as `LEPC` does before sm_90.
pub fn reads_own_address(inst: &Inst) -> bool {
    inst.op == Op::LEPC && code_operand(inst).is_none()
}
