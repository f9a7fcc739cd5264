//! sm_90: arithmetic, atomics and convergence.

use sass::{File, Mod, Op};

use super::ampere::{PACK_ROUNDING, PACKED_B, PACKED_TYPE, RELU};
use crate::field::{Field, bit, bits};
use crate::form::{Form, form};
use crate::forms::control::{SPLIT_DISTANCE, code, unconditional};
use crate::forms::float::{BFLOAT, FTZ, HALF_A, HALF_B, HALF_HIGH_SIGN, NAN, XORSIGN};
use crate::forms::integer::SIGNED_B;
use crate::forms::memory::*;
use crate::forms::order::ORDER;
use crate::forms::tensor::MATRIX_TRANSFER;
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::HOPPER;
use crate::width::Width;

const FLOAT_TYPE: Field = bits(73, 76);
const FLOAT_ATOMIC: &[ModField] = &[
    EXTENDED,
    one_of!(bits(88, 89); 0 ADD, 1 MIN, 2 MAX),
    EVICTION,
    one_of!(FLOAT_TYPE;
        0 F16x2.RN, 1 F16x4.RN, 2 F16x8.RN, 3 BF16x2.RN, 4 BF16x4.RN, 5 BF16x8.RN, 9 F32.FTZ.RN,
        10 F32x2.FTZ.RN, 11 F32x4.FTZ.RN, 12 F32.RN, 13 F32x2.RN, 14 F32x4.RN, 15 F64.RN),
    ORDER,
];
const MULTICAST_LOAD: &[Slot] =
    &[LOADED, address(0, Address { variants: None, shows_zero: true, ..GLOBAL_ATOMIC })];
const ALWAYS_EXTENDED: ModField = one_of!(bit(72); 1 E);
const SYSTEM_SCOPE: ModField = one_of!(bits(77, 80); 10 STRONG.SYS);

const MIN_MAX: &[ModField] = &[one_of!(bits(72, 73); 0 U32, 2 U16x2, 3 S16x2).or(1), flag!(76 RELU)];
const COLLECTIVE_END: Slot = code(1, SPLIT_DISTANCE, CodeBase::Next).with(Mod::COLLECTIVE, 0);
const ELECTED: Slot = first_predicate_result(1);

const fn hopper(op: Op, opcode: u64) -> Form {
    form(op, opcode).on(HOPPER)
}

pub const FORMS: &[Form] = &[
    hopper(Op::VIADD, 0x036).mods(&[flag!(73 B16x2)]).slots(&[RESULT, A, b(1).flags(FlagFields::neg(63))]),
    hopper(Op::VIMNMX, 0x048).fixed(bits(81, 86), 0x3f).mods(MIN_MAX).slots(&[
        RESULT,
        A,
        SIGNED_B,
        condition(2),
    ]),
    hopper(Op::VIMNMX3, 0x00f).mods(MIN_MAX).slots(&[RESULT, A, b(1), register_c(2), condition(3)]),
    hopper(Op::VIADDMNMX, 0x046).mods(MIN_MAX).slots(&[
        RESULT,
        A,
        b_before_c(1).both_flags(FlagFields::neg(63), FlagFields::neg(75)),
        c(2),
        condition(3),
    ]),
    hopper(Op::VHMNMX, 0x047).mods(&[BFLOAT, FTZ, NAN, XORSIGN]).slots(&[
        RESULT,
        HALF_A,
        HALF_B,
        register_c(2).flags(HALF_HIGH_SIGN.select(Selector::Halves, bits(76, 77))),
        condition(3),
    ]),
    hopper(Op::F2FP, 0x03e)
        .fixed(bits(24, 31).then(bits(64, 71)), 0xffff)
        .fixed(bit(78).then(bit(89)), 3)
        .mods(&[RELU, one_of!(PACKED_TYPE; 3 TF32), always!(F32.PACK_B), PACK_ROUNDING])
        .slots(&[RESULT, PACKED_B]),
    hopper(Op::R2UR, 0x2ca).mods(&[flag!(84 OR)]).slots(&[ELECTED.hidden_at(TRUE), UNIFORM_RESULT, A]),
    hopper(Op::STSM, 0x044).mods(MATRIX_TRANSFER).slots(&[
        address(0, Address { variants: Some([4, 4]), ..WINDOW_STORE }),
        general(3, 32).width(Width::Matrices),
    ]),
    hopper(Op::ATOMG, 0x1a3).mods(FLOAT_ATOMIC).slots(ATOMIC_SLOTS),
    hopper(Op::ATOM, 0x1a2).mods(FLOAT_ATOMIC).slots(ATOMIC_SLOTS),
    hopper(Op::RED, 0x1a6).mods(FLOAT_ATOMIC).slots(REDUCTION_SLOTS),
    hopper(Op::LDGMC, 0x19a4)
        .mods(&[
            ALWAYS_EXTENDED,
            one_of!(bits(87, 90); 0 ADD, 1 MIN, 2 MAX, 5 AND, 6 OR, 7 XOR),
            one_of!(bits(73, 75); 0 B32, 1 S32, 2 B64, 3 S64),
            SYSTEM_SCOPE,
        ])
        .slots(MULTICAST_LOAD),
    hopper(Op::LDGMC, 0x19a5)
        .mods(&[
            ALWAYS_EXTENDED,
            one_of!(bits(88, 89); 0 ADD, 1 MIN, 2 MAX, 3 F32ADD),
            one_of!(FLOAT_TYPE;
                0 F16x2.RN, 1 F16x4.RN, 2 F16x8.RN, 3 BF16x2.RN, 4 BF16x4.RN, 5 BF16x8.RN, 12 F32.RN,
                13 F32x2.RN, 14 F32x4.RN, 15 F64.RN),
            SYSTEM_SCOPE,
        ])
        .slots(MULTICAST_LOAD),
    hopper(Op::CGAERRBAR, 0x5ab),
    hopper(Op::FENCE, 0x3c6).mods(&[always!(VIEW.ASYNC), one_of!(bit(72); 0 S, 1 G)]),
    unconditional(Op::WARPSYNC, 0x948)
        .on(HOPPER)
        .mods(&[flag!(86 COLLECTIVE), always!(ALL)])
        .slots(&[COLLECTIVE_END]),
    unconditional(Op::WARPSYNC, 0x348)
        .on(HOPPER)
        .mods(&[one_of!(bits(85, 86); 1 EXCLUSIVE, 2 COLLECTIVE).or(0)])
        .slots(&[general(0, 24), COLLECTIVE_END]),
    unconditional(Op::ENDCOLLECTIVE, 0x91b).on(HOPPER),
    hopper(Op::ELECT, 0x82f).slots(&[ELECTED, UNIFORM_RESULT, condition(0).or(TRUE)]),
    hopper(Op::ELECT, 0x182f).slots(&[ELECTED, UNIFORM_RESULT, uniform(0, 24).flags(FlagFields::not(72))]),
    hopper(Op::LEPC, 0x94e).slots(&[
        RESULT.pair(),
        Slot::new(Position::Src(0), Codec::Code { field: bits(24, 81), shift: 0, base: CodeBase::Next }),
    ]),
    hopper(Op::ACQBULK, 0x82e),
    hopper(Op::PREEXIT, 0x82d),
    hopper(Op::UCGABAR_ARV, 0x19c7).uniform(),
    hopper(Op::UCGABAR_WAIT, 0x1dc7).uniform(),
    hopper(Op::USETMAXREG, 0x19c8)
        .uniform()
        .mods(&[one_of!(bits(72, 73); 1 DEALLOC, 2 TRY_ALLOC), one_of!(bit(74); 1 CTAPOOL)])
        .slots(&[dst(0, File::UniformPredicate, 81).with(Mod::TRY_ALLOC, TRUE), immediate(0, bits(32, 41))]),
];
