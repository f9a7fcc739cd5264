//! Conversions. Those with a 64-bit side have opcodes of their own.

use sass::Op;

use super::float::{FTZ, LOW_SIGN, ROUNDING};
use crate::field::{Field, bit, bits};
use crate::form::{Form, form};
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::{BEFORE_HOPPER, HOPPER, SINCE_AMPERE, TURING};
use crate::width::Width;

const TO_FLOAT: Field = bits(75, 77);
const FROM_FLOAT: Field = bits(84, 86);
const TO_INTEGER: Field = bit(72).then(bits(75, 76));
const FROM_INTEGER: Field = bit(74).then(bits(84, 85));

pub const TO_WHOLE: ModField = one_of!(bits(78, 79); 1 FLOOR, 2 CEIL, 3 TRUNC).or(0);
const NTZ: ModField = flag!(77 NTZ);
const TO_SMALL_INTEGER: ModField = one_of!(TO_INTEGER; 0 U8, 1 S8, 2 U16, 3 S16, 4 U32).or(5);
const TO_SMALL_FLOAT: ModField = one_of!(TO_FLOAT; 1 F16).or(2).on(BEFORE_HOPPER);
const TO_SMALL_FLOAT_OR_BFLOAT: ModField = one_of!(TO_FLOAT; 1 F16, 4 BF16).or(2).on(HOPPER);
const FROM_SMALL_FLOAT: ModField = one_of!(FROM_FLOAT; 1 F16).or(2).on(BEFORE_HOPPER);
const FROM_SMALL_FLOAT_OR_BFLOAT: ModField = one_of!(FROM_FLOAT; 1 F16, 4 BF16).or(2).on(HOPPER);
const TO_DOUBLE: ModField = one_of!(TO_FLOAT; 3 F64);
const FROM_BYTE: ModField = one_of!(FROM_INTEGER; 0 U8, 1 S8);
const FROM_SHORT: ModField = one_of!(FROM_INTEGER; 2 U16, 3 S16);
const BOTH_FLOATS: Field = TO_FLOAT.then(FROM_FLOAT);

const CONVERTED: Slot = RESULT.width(Width::ConvertedTo);
const SOURCE: Slot = b(0).no_reuse().width(Width::ConvertedFrom);
const HIGH_HALF: FlagFields = FlagFields::NONE.select(Selector::HighHalf, bit(60));
const OF_FLOAT: &[Slot] =
    &[CONVERTED, SOURCE.literal(Literal::SourceFloat).flags(LOW_SIGN.select(Selector::HighHalf, bit(60)))];
const OF_WORD: &[Slot] = &[CONVERTED, SOURCE.literal(Literal::Signed)];
const OF_SHORT: &[Slot] = &[CONVERTED, SOURCE.only(CONST | UR).flags(HIGH_HALF)];
const OF_BYTE: &[Slot] =
    &[CONVERTED, SOURCE.only(CONST | UR).flags(FlagFields::NONE.select(Selector::Byte, bits(60, 61)))];

pub const MERGED_WORD: Slot = register_c(2).flags(FlagFields::NONE.select(Selector::HighHalf, bit(72)));
/// sm_90 gave the value that the others use for `.SAT` to a form without it.
const PACK_SATURATED: [ModField; 2] =
    [one_of!(bits(74, 75); 0 SAT).on(BEFORE_HOPPER), one_of!(bits(74, 75); 1 SAT).or(0).on(HOPPER)];
const PACKED_SOURCE: Slot = b(1).literal(Literal::Signed);

pub const FORMS: &[Form] = &[
    form(Op::F2F, 0x104)
        .mods(&[
            FTZ,
            one_of!(BOTH_FLOATS; 0x11 F16.F32).on(TURING),
            one_of!(BOTH_FLOATS; 0x11 F16.F32, 0x14 BF16.F32).on(SINCE_AMPERE.and(BEFORE_HOPPER)),
            one_of!(BOTH_FLOATS; 0x11 F16.F32, 0x14 BF16.F32, 0x21 F16.BF16, 0x22 F32.BF16, 0x0c BF16.F16)
                .on(HOPPER),
            ROUNDING,
        ])
        .slots(OF_FLOAT),
    form(Op::F2F, 0x110)
        .mods(&[
            FTZ,
            one_of!(BOTH_FLOATS; 0x0b F64.F16, 0x13 F64.F32, 0x19 F16.F64, 0x1a F32.F64).on(BEFORE_HOPPER),
            one_of!(BOTH_FLOATS;
                0x0b F64.F16, 0x13 F64.F32, 0x19 F16.F64, 0x1a F32.F64, 0x1c BF16.F64, 0x23 F64.BF16)
            .on(HOPPER),
            ROUNDING,
        ])
        .slots(OF_FLOAT),
    form(Op::F2I, 0x105)
        .mods(&[FTZ, TO_SMALL_INTEGER, FROM_SMALL_FLOAT, FROM_SMALL_FLOAT_OR_BFLOAT, TO_WHOLE, NTZ])
        .slots(OF_FLOAT),
    form(Op::F2I, 0x111)
        .mods(&[
            FTZ,
            one_of!(TO_INTEGER; 6 U64, 7 S64),
            FROM_SMALL_FLOAT,
            FROM_SMALL_FLOAT_OR_BFLOAT,
            TO_WHOLE,
            NTZ,
        ])
        .slots(OF_FLOAT),
    form(Op::F2I, 0x111)
        .mods(&[
            FTZ,
            one_of!(TO_INTEGER; 0 U8, 1 S8, 2 U16, 3 S16, 4 U32, 6 U64, 7 S64).or(5),
            one_of!(FROM_FLOAT; 3 F64),
            TO_WHOLE,
            NTZ,
        ])
        .slots(OF_FLOAT),
    form(Op::I2F, 0x106)
        .mods(&[TO_SMALL_FLOAT, TO_SMALL_FLOAT_OR_BFLOAT, one_of!(FROM_INTEGER; 4 U32).or(5), ROUNDING])
        .slots(OF_WORD),
    form(Op::I2F, 0x106)
        .mods(&[TO_SMALL_FLOAT, TO_SMALL_FLOAT_OR_BFLOAT, FROM_SHORT, ROUNDING])
        .slots(OF_SHORT),
    form(Op::I2F, 0x106)
        .mods(&[TO_SMALL_FLOAT, TO_SMALL_FLOAT_OR_BFLOAT, FROM_BYTE, ROUNDING])
        .slots(OF_BYTE),
    form(Op::I2F, 0x112)
        .mods(&[TO_SMALL_FLOAT, TO_SMALL_FLOAT_OR_BFLOAT, one_of!(FROM_INTEGER; 6 U64, 7 S64), ROUNDING])
        .slots(OF_WORD),
    form(Op::I2F, 0x112)
        .mods(&[TO_DOUBLE, one_of!(FROM_INTEGER; 4 U32, 6 U64, 7 S64).or(5), ROUNDING])
        .slots(OF_WORD),
    form(Op::I2F, 0x112).mods(&[TO_DOUBLE, FROM_SHORT, ROUNDING]).slots(OF_SHORT),
    form(Op::I2F, 0x112).mods(&[TO_DOUBLE, FROM_BYTE, ROUNDING]).slots(OF_BYTE),
    form(Op::FRND, 0x107)
        .mods(&[
            FTZ,
            one_of!(BOTH_FLOATS; 0x09 F16).or(0x12).on(BEFORE_HOPPER),
            one_of!(BOTH_FLOATS; 0x09 F16, 0x24 BF16).or(0x12).on(HOPPER),
            TO_WHOLE,
        ])
        .slots(OF_FLOAT),
    form(Op::FRND, 0x113).mods(&[FTZ, one_of!(BOTH_FLOATS; 0x1b F64), TO_WHOLE]).slots(OF_FLOAT),
    form(Op::I2I, 0x038)
        .mods(&[one_of!(bits(76, 77); 0 U8, 1 S8, 2 U16, 3 S16), always!(S32.SAT)])
        .slots(&[RESULT, b(0).literal(Literal::Signed)]),
    form(Op::I2IP, 0x039)
        .mods(&[
            one_of!(bits(76, 78); 0 U8, 1 S8, 2 U16, 3 S16),
            always!(S32),
            PACK_SATURATED[0],
            PACK_SATURATED[1],
        ])
        .slots(&[RESULT, A, PACKED_SOURCE, MERGED_WORD]),
    form(Op::I2IP, 0x039)
        .fixed(bits(72, 73), 2)
        .mods(&[one_of!(bits(76, 78); 6 U4, 7 S4), always!(S32), PACK_SATURATED[0], PACK_SATURATED[1]])
        .slots(&[RESULT, A, PACKED_SOURCE, register_c(2).decorated(Decoration::Shifted24)]),
    form(Op::I2IP, 0x039)
        .fixed(bits(72, 73), 3)
        .mods(&[one_of!(bits(76, 78); 4 U2, 5 S2), always!(S32), PACK_SATURATED[0], PACK_SATURATED[1]])
        .slots(&[RESULT, A, PACKED_SOURCE, register_c(2).decorated(Decoration::Shifted28)]),
];
