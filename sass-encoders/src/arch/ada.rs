//! sm_89: 8-bit floats. sm_90 keeps the conversions, but not the MMA.

use sass::Op;

use super::ampere::{PACKED_B, PACKED_TYPE, RELU, SATFINITE};
use crate::field::{Field, bit, bits};
use crate::form::{Form, form};
use crate::forms::convert::MERGED_WORD;
use crate::forms::tensor::*;
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::{ADA, SINCE_ADA};

const F2FP: Form = form(Op::F2FP, 0x03e).on(SINCE_ADA);
const UNUSED_A: Field = bits(24, 31);
const EIGHT_BIT: ModField = one_of!(PACKED_TYPE; 4 E5M2, 5 E4M3);

const QMMA: Form = form(Op::QMMA, 0x27a).on(ADA).fixed(B_IS_COLUMN_MAJOR, 1).slots(&[
    SUM,
    ROWS.flags(FlagFields::neg(72)),
    COLUMNS.flags(FlagFields::neg(63)),
    MATRIX_C,
    ENABLED,
    METADATA.reuse(125),
    SELECTOR,
]);
const SUM_TYPE: ModField = one_of!(bit(77); 0 F16, 1 F32);
const A_TYPE: ModField = one_of!(bit(78); 0 E4M3, 1 E5M2);
const B_TYPE: ModField = one_of!(bit(79); 0 E4M3, 1 E5M2);

pub const FORMS: &[Form] = &[
    F2FP.fixed(bit(78).then(bit(90)), 3)
        .mods(&[SATFINITE, RELU, EIGHT_BIT, always!(F32.PACK_AB_MERGE_C)])
        .slots(&[RESULT, A, PACKED_B, MERGED_WORD]),
    F2FP.fixed(bit(73).then(bit(90)), 3)
        .fixed(UNUSED_A, ZERO_REGISTER as u64)
        .mods(&[SATFINITE, RELU, EIGHT_BIT, always!(F16.UNPACK_B_MERGE_C)])
        .slots(&[RESULT, PACKED_B, MERGED_WORD]),
    F2FP.fixed(bit(89), 1)
        .fixed(UNUSED_A.then(bits(64, 71)), 0xffff)
        .mods(&[RELU, always!(F16), one_of!(bits(73, 74); 2 E5M2, 3 E4M3), always!(UNPACK_B)])
        .slots(&[
            RESULT,
            b(1).literal(Literal::F32).flags(FlagFields::NONE.select(Selector::HighHalf, bit(88))),
        ]),
    QMMA.mods(&[one_of!(bits(75, 76); 0 M16N8K16, 1 M16N8K32), SUM_TYPE, A_TYPE, B_TYPE]),
    QMMA.mods(&[
        one_of!(bit(80); 1 SP),
        one_of!(bits(75, 76); 1 M16N8K32, 2 M16N8K64),
        SUM_TYPE,
        A_TYPE,
        B_TYPE,
    ]),
];
