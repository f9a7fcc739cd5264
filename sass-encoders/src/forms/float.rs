//! Floating-point arithmetic in 16, 32 and 64 bits.

use sass::{Mod, Op};

use super::integer::COMBINE;
use crate::field::{bit, bits};
use crate::form::{Form, form};
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::{BEFORE_HOPPER, HOPPER, SINCE_AMPERE, SINCE_SM86};

pub const ROUNDING: ModField = one_of!(bits(78, 79); 1 RM, 2 RP, 3 RZ).or(0);
pub const FTZ: ModField = flag!(80 FTZ);
pub const SAT: ModField = flag!(77 SAT);
pub const DENORMALS: ModField = one_of!(bit(76).then(bit(80)); 1 FMZ, 2 FTZ).or(0);
const COMPARE: ModField = one_of!(bits(76, 79);
    0 F, 1 LT, 2 EQ, 3 LE, 4 GT, 5 NE, 6 GE, 7 NUM, 8 NAN, 9 LTU, 10 EQU, 11 LEU, 12 GTU, 13 NEU, 14 GEU, 15 T);
pub const NAN: ModField = flag!(81 NAN).on(SINCE_AMPERE);
pub const XORSIGN: ModField = flag!(82 XORSIGN).on(SINCE_SM86);

pub const A_SIGN: FlagFields = FlagFields::neg_abs(72, 73);
pub const LOW_SIGN: FlagFields = FlagFields::neg_abs(63, 62);
pub const HIGH_SIGN: FlagFields = FlagFields::neg_abs(75, 74);

const FLOAT_A: Slot = A.flags(A_SIGN);
const FLOAT_B: Slot = b(1).literal(Literal::F32).flags(LOW_SIGN);
const DOUBLE_A: Slot = FLOAT_A.pair();
const DOUBLE_C: Slot = c(2).literal(Literal::F64).pair().both_flags(LOW_SIGN, HIGH_SIGN);

const LOW_HALVES: FlagFields = LOW_SIGN.select(Selector::Halves, bits(60, 61));
pub const HALF_HIGH_SIGN: FlagFields = FlagFields::neg_abs(84, 83);
pub const HALF_A: Slot = A.flags(A_SIGN.select(Selector::Halves, bits(74, 75)));
pub const HALF_B: Slot = b(1).literal(Literal::HalfPair).flags(LOW_HALVES);
const HALF_ADDEND: Slot = addend(1).literal(Literal::HalfPair).flags(LOW_HALVES);
pub const RELU_CONDITION: Slot = condition(3).hidden_at(TRUE).with(Mod::RELU, 0);
const WIDENED: ModField = flag!(78 F32);
pub const BFLOAT: ModField = flag!(85 BF16_V2);
const COMPARED_BFLOAT: ModField = flag!(65 BF16_V2).on(HOPPER);
const HALF_COMBINE: ModField = one_of!(bits(69, 70); 0 AND, 1 OR, 2 XOR);

const FIRST_RESULT: Slot = first_predicate_result(0);
const SECOND_RESULT: Slot = second_predicate_result(1);
const COMBINED: Slot = condition(2).or(TRUE);

pub const FORMS: &[Form] = &[
    form(Op::FADD, 0x021)
        .mods(&[FTZ, ROUNDING, SAT])
        .slots(&[RESULT, FLOAT_A, addend(1).literal(Literal::F32).flags(LOW_SIGN)]),
    form(Op::FMUL, 0x020)
        .mods(&[DENORMALS, one_of!(bits(84, 86); 1 D8, 2 D4, 3 D2, 5 M2, 6 M4, 7 M8).or(4), ROUNDING, SAT])
        .slots(&[RESULT, FLOAT_A, FLOAT_B]),
    form(Op::FFMA, 0x023).mods(&[DENORMALS, ROUNDING, SAT]).slots(&[
        RESULT,
        FLOAT_A,
        b_before_c(1).literal(Literal::F32).both_flags(LOW_SIGN, HIGH_SIGN),
        c(2).literal(Literal::F32).both_flags(LOW_SIGN, HIGH_SIGN),
    ]),
    form(Op::FMNMX, 0x009).mods(&[FTZ, NAN, XORSIGN]).slots(&[RESULT, FLOAT_A, FLOAT_B, condition(2)]),
    form(Op::FSEL, 0x008).mods(&[FTZ]).slots(&[RESULT, FLOAT_A, FLOAT_B, condition(2)]),
    form(Op::FSET, 0x00a).mods(&[always!(BF), COMPARE, FTZ, COMBINE]).slots(&[RESULT, FLOAT_A, FLOAT_B, COMBINED]),
    form(Op::FSETP, 0x00b)
        .mods(&[COMPARE, FTZ, COMBINE])
        .slots(&[FIRST_RESULT, SECOND_RESULT, FLOAT_A, FLOAT_B, COMBINED]),
    form(Op::FCHK, 0x102).slots(&[FIRST_RESULT, FLOAT_A.no_reuse(), FLOAT_B.no_reuse()]),
    form(Op::FSWZADD, 0x822).mods(&[FTZ, ROUNDING, flag!(77 NDV)]).slots(&[
        RESULT,
        A,
        register_c(1),
        literal(2, bits(32, 39), Literal::QuadSigns),
    ]),
    form(Op::MUFU, 0x108)
        .mods(&[one_of!(bits(74, 77);
            0 COS, 1 SIN, 2 EX2, 3 LG2, 4 RCP, 5 RSQ, 6 RCP64H, 7 RSQ64H, 8 SQRT, 9 TANH)])
        .slots(&[RESULT, b(0).no_reuse().literal(Literal::SourceFloat).flags(LOW_SIGN)]),
    form(Op::MUFU, 0x108)
        .mods(&[
            one_of!(bits(74, 77); 2 EX2, 9 TANH),
            one_of!(bits(72, 73); 2 F16).on(BEFORE_HOPPER),
            one_of!(bits(72, 73); 1 F16, 2 BF16).on(HOPPER),
        ])
        .slots(&[
            RESULT,
            b(0).no_reuse().literal(Literal::SourceFloat).flags(LOW_SIGN.select(Selector::HighHalf, bit(60))),
        ]),
    form(Op::DADD, 0x029)
        .mods(&[ROUNDING])
        .slots(&[RESULT.pair(), DOUBLE_A, Slot { position: Position::Src(1), ..DOUBLE_C }]),
    form(Op::DMUL, 0x028).mods(&[ROUNDING]).slots(&[RESULT.pair(), DOUBLE_A, FLOAT_B.literal(Literal::F64).pair()]),
    form(Op::DFMA, 0x02b).mods(&[ROUNDING]).slots(&[
        RESULT.pair(),
        DOUBLE_A,
        b_before_c(1).literal(Literal::F64).pair().both_flags(LOW_SIGN, HIGH_SIGN),
        DOUBLE_C,
    ]),
    form(Op::DSETP, 0x02a)
        .mods(&[
            one_of!(bits(76, 79);
                0 MIN, 1 LT, 2 EQ, 3 LE, 4 GT, 5 NE, 6 GE, 7 NUM, 8 NAN, 9 LTU, 10 EQU, 11 LEU, 12 GTU, 13 NEU,
                14 GEU, 15 MAX),
            COMBINE,
        ])
        .slots(&[
            FIRST_RESULT,
            SECOND_RESULT,
            DOUBLE_A,
            addend(1).literal(Literal::F64).pair().flags(LOW_SIGN),
            COMBINED,
        ]),
    form(Op::HADD2, 0x030).mods(&[BFLOAT.on(HOPPER), WIDENED, FTZ, SAT]).slots(&[RESULT, HALF_A, HALF_ADDEND]),
    form(Op::HMUL2, 0x032)
        .mods(&[BFLOAT.on(HOPPER), WIDENED.on(BEFORE_HOPPER), DENORMALS, SAT])
        .slots(&[RESULT, HALF_A, HALF_B]),
    form(Op::HFMA2, 0x031)
        .mods(&[
            BFLOAT.on(SINCE_AMPERE),
            WIDENED,
            DENORMALS.on(BEFORE_HOPPER),
            one_of!(bit(76).then(bit(80)); 1 FMZ, 2 FTZ, 3 OOB).or(0).on(HOPPER),
            SAT,
            flag!(79 RELU).on(SINCE_AMPERE),
        ])
        .slots(&[
            RESULT,
            HALF_A,
            b_before_c(1).literal(Literal::HalfPair).both_flags(
                LOW_SIGN.select(Selector::Halves, bits(60, 61).then(bit(86))),
                HALF_HIGH_SIGN.select(Selector::Halves, bits(81, 82).then(bit(86))),
            ),
            c(2).literal(Literal::HalfPair)
                .both_flags(LOW_HALVES, HALF_HIGH_SIGN.select(Selector::Halves, bits(81, 82))),
            RELU_CONDITION,
        ]),
    form(Op::HSET2, 0x033)
        .mods(&[COMPARED_BFLOAT, flag!(71 BF), COMPARE, FTZ, HALF_COMBINE])
        .slots(&[RESULT, HALF_A, HALF_ADDEND, COMBINED]),
    form(Op::HSETP2, 0x034)
        .mods(&[COMPARED_BFLOAT, COMPARE, flag!(71 H_AND), FTZ, HALF_COMBINE])
        .slots(&[FIRST_RESULT, SECOND_RESULT, HALF_A, HALF_ADDEND, COMBINED]),
];
