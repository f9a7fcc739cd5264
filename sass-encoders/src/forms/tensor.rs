//! MMAs of one warp.

use sass::{Mod, Op};

use crate::field::{Field, bit, bits};
use crate::form::{Form, form};
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::{AMPERE_AND_ADA, BEFORE_HOPPER, HOPPER, SINCE_AMPERE, TURING};
use crate::width::Width;

pub const MATRIX_COUNT: ModField = one_of!(bits(72, 73); 1 Two, 2 Four).or(0);
pub const MATRIX_TRANSFER: &[ModField] = &[always!(B16), one_of!(bit(78); 0 M88, 1 MT88), MATRIX_COUNT];

pub const SUM: Slot = RESULT.width(Width::MatrixC);
pub const MATRIX_A: Slot = A.width(Width::MatrixA);
pub const MATRIX_B: Slot = general(1, 32).reuse(123).width(Width::MatrixB);
pub const MATRIX_C: Slot = general(2, 64).width(Width::MatrixC);
pub const ROWS: Slot = MATRIX_A.decorated(Decoration::Row);
pub const COLUMNS: Slot = MATRIX_B.decorated(Decoration::Column);
/// The only layout of an integer or 8-bit B.
pub const B_IS_COLUMN_MAJOR: Field = bit(74);
pub const ENABLED: Slot = uniform_predicate(3, 87).complemented();
pub const METADATA: Slot = general(4, 40).with(Mod::SP, 0);
pub const SELECTOR: Slot = immediate(5, bits(48, 49)).with(Mod::SP, 0);

const HALF_SHAPE: Field = bit(75).then(bit(78));
const SPARSE_HALF: ModField = one_of!(bit(73); 1 SP);
const HALF_SUM: ModField = one_of!(bit(76); 0 F16, 1 F32);
const HALF_SLOTS: &[Slot] = &[
    SUM,
    MATRIX_A.flags(FlagFields::neg(72)),
    MATRIX_B.flags(FlagFields::neg(63)),
    MATRIX_C,
    ENABLED,
    METADATA.reuse(125),
    SELECTOR,
];
const HMMA: Form = form(Op::HMMA, 0x23c).on(SINCE_AMPERE).slots(HALF_SLOTS);
/// The sum's type, then that of the factors.
const HALF_TYPES: Field = bit(76).then(bits(82, 83));
const SIXTEEN_BIT: ModField = one_of!(HALF_TYPES; 0 F16, 1 F32, 3 F32.BF16);
const TENSOR_FLOAT: ModField = one_of!(HALF_TYPES; 5 F32.TF32);

const INTEGER_SHAPE: Field = bit(75).then(bits(85, 86));
const SPARSE_INTEGER: ModField = one_of!(bit(72); 1 SP);
const BYTE_A: ModField = one_of!(bit(76); 0 U8, 1 S8);
const BYTE_B: ModField = one_of!(bit(78); 0 U8, 1 S8);
const NIBBLE_A: ModField = one_of!(bit(76); 0 U4, 1 S4);
const NIBBLE_B: ModField = one_of!(bit(78); 0 U4, 1 S4);
const SATURATE: ModField = flag!(82 SAT);
const INTEGER_SLOTS: &[Slot] = &[SUM, ROWS, COLUMNS, MATRIX_C, ENABLED, METADATA.reuse(125), SELECTOR];
const IMMA: Form = form(Op::IMMA, 0x237).fixed(B_IS_COLUMN_MAJOR, 1).slots(INTEGER_SLOTS);
const NIBBLE_IMMA: Form = IMMA.fixed(bits(83, 84), 3);

const BMMA: Form = form(Op::BMMA, 0x23d).fixed(B_IS_COLUMN_MAJOR, 1);
const POPC: ModField = one_of!(bit(80); 1 POPC);

pub const FORMS: &[Form] = &[
    form(Op::MOVM, 0x23a).mods(&[always!(B16.MT88)]).slots(&[RESULT, general(0, 24)]),
    HMMA.mods(&[one_of!(HALF_SHAPE; 0 M16N8K8, 1 M16N8K16), SIXTEEN_BIT]),
    HMMA.mods(&[one_of!(HALF_SHAPE; 0 M16N8K8, 2 M16N8K4), TENSOR_FLOAT]),
    HMMA.mods(&[SPARSE_HALF, one_of!(HALF_SHAPE; 1 M16N8K16, 3 M16N8K32), SIXTEEN_BIT]),
    HMMA.mods(&[SPARSE_HALF, one_of!(HALF_SHAPE; 0 M16N8K8, 1 M16N8K16), TENSOR_FLOAT]),
    form(Op::HMMA, 0x23c).on(TURING).mods(&[always!(M16N8K8), HALF_SUM]).slots(&[
        SUM,
        MATRIX_A.no_reuse().flags(FlagFields::neg(72)),
        MATRIX_B.flags(FlagFields::neg(63)),
        MATRIX_C,
    ]),
    IMMA.on(SINCE_AMPERE).mods(&[
        one_of!(INTEGER_SHAPE; 0 M8N8K16, 4 M16N8K16, 5 M16N8K32),
        BYTE_A,
        BYTE_B,
        SATURATE,
    ]),
    IMMA.on(SINCE_AMPERE).mods(&[
        SPARSE_INTEGER,
        one_of!(INTEGER_SHAPE; 5 M16N8K32, 6 M16N8K64),
        BYTE_A,
        BYTE_B,
        SATURATE,
    ]),
    NIBBLE_IMMA.on(AMPERE_AND_ADA).mods(&[
        one_of!(INTEGER_SHAPE; 2 M8N8K32, 5 M16N8K32, 6 M16N8K64),
        NIBBLE_A,
        NIBBLE_B,
        SATURATE,
    ]),
    NIBBLE_IMMA.on(AMPERE_AND_ADA).mods(&[
        SPARSE_INTEGER,
        one_of!(INTEGER_SHAPE; 6 M16N8K64, 7 M16N8K128),
        NIBBLE_A,
        NIBBLE_B,
        SATURATE,
    ]),
    IMMA.on(TURING).mods(&[always!(M8N8K16), BYTE_A, BYTE_B, SATURATE]).slots(TURING_SLOTS),
    NIBBLE_IMMA
        .on(TURING)
        .mods(&[one_of!(bit(85); 1 M8N8K32), NIBBLE_A, NIBBLE_B, SATURATE])
        .slots(TURING_SLOTS),
    BMMA.on(SINCE_AMPERE)
        .mods(&[
            one_of!(bits(75, 76); 0 M8N8K128, 1 M16N8K128, 2 M16N8K256),
            one_of!(bits(77, 78); 0 XOR, 2 AND).on(BEFORE_HOPPER),
            one_of!(bits(77, 78); 2 AND).on(HOPPER),
            POPC,
        ])
        .slots(&[SUM, ROWS, COLUMNS, MATRIX_C, ENABLED]),
    BMMA.on(TURING).mods(&[always!(M8N8K128.XOR), POPC]).slots(TURING_SLOTS),
    form(Op::DMMA, 0x23f)
        .on(SINCE_AMPERE)
        .mods(&[
            always!(M8N8K4).on(BEFORE_HOPPER),
            one_of!(bits(76, 77); 0 D8x8x4, 1 D16x8x4, 2 D16x8x8, 3 D16x8x16).on(HOPPER),
            super::float::ROUNDING,
        ])
        .slots(&[
            SUM,
            MATRIX_A.flags(super::float::A_SIGN),
            MATRIX_B.flags(super::float::LOW_SIGN),
            MATRIX_C.flags(super::float::HIGH_SIGN),
            ENABLED,
        ]),
];

const TURING_SLOTS: &[Slot] = &[SUM, ROWS, COLUMNS, MATRIX_C.reuse(124)];
