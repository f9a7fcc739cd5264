//! sm_80 to sm_88, and what later targets keep of them.

use sass::Op;

use crate::field::{Field, bit, bits};
use crate::form::{Form, form};
use crate::forms::convert::MERGED_WORD;
use crate::forms::float::*;
use crate::forms::memory::{EVICTION, LOADED, SCALED, WINDOW};
use crate::forms::order::{EXPLICIT_DESCRIPTOR, ORDER, ORDER_AND_SCOPE};
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::{BEFORE_HOPPER, HOPPER, SECOND_HALF_UNIT, SINCE_AMPERE, SINCE_SM86};

/// A shared address whose uniform register is there even when it is `URZ`.
pub const BARRIER_ADDRESS: Address = Address { uniform: Some(64), shows_zero: true, ..WINDOW };

const COPY_TO: Address = Address { base: Some(16), offset: bits(44, 63), ..WINDOW };
const COPY_FROM: Address = Address { offset: bits(32, 43), wide: bit(70), ..WINDOW };
const COPY_MODS: &[ModField] = &[
    always!(E),
    inverted_flag!(81 BYPASS),
    EVICTION,
    one_of!(bits(71, 72); 1 LTC64B, 2 LTC128B, 3 LTC256B).or(0),
    one_of!(bits(73, 75); 5 B64, 6 B128).or(4),
    flag!(82 ZFILL),
    one_of!(ORDER_AND_SCOPE; 4 CONSTANT).or(0),
    EXPLICIT_DESCRIPTOR,
];
const COPY_CONDITION: Slot = condition(7).hidden_at(TRUE);
const COPY_TO_UNIFORM: Form = form(Op::LDGSTS, 0x1dae).on(SINCE_AMPERE).fixed(bit(70), 1).mods(COPY_MODS);

pub const PACKED_TYPE: Field = bit(76).then(bits(86, 87));
pub const SATFINITE: ModField = flag!(77 SATFINITE);
pub const RELU: ModField = flag!(75 RELU);
pub const PACK_ROUNDING: ModField = one_of!(bits(79, 80); 3 RZ).or(0);
pub const PACKED_B: Slot = b(1).literal(Literal::F32);

pub const FORMS: &[Form] = &[
    form(Op::LDGSTS, 0x1fae).on(SINCE_AMPERE).mods(COPY_MODS).slots(&[
        address(0, COPY_TO),
        address(3, Address { uniform: Some(64), described: bit(76), ..COPY_FROM }),
        COPY_CONDITION,
    ]),
    COPY_TO_UNIFORM.slots(&[
        address(0, Address { uniform: Some(64), ..COPY_TO }),
        address(3, COPY_FROM),
        COPY_CONDITION,
    ]),
    COPY_TO_UNIFORM.fixed(bit(76), 1).slots(&[
        address(0, Address { uniform: Some(64), uniform_width: 2, ..COPY_TO }),
        address(3, COPY_FROM),
        COPY_CONDITION,
    ]),
    form(Op::LDGDEPBAR, 0x9af).on(SINCE_AMPERE),
    form(Op::ARRIVES, 0x19b0)
        .on(SINCE_AMPERE)
        .mods(&[
            always!(LDGSTSBAR),
            one_of!(bits(73, 75); 5 B64),
            one_of!(bits(70, 71); 1 ARVCNT, 2 TRANSCNT).or(0).on(HOPPER),
        ])
        .slots(&[address(0, BARRIER_ADDRESS)]),
    form(Op::ATOMS, 0x1f8c)
        .on(SINCE_AMPERE)
        .mods(&[
            one_of!(bits(73, 75).then(bits(87, 90)); 74 ARRIVE.B64, 80 POPC.INC.B32).on(BEFORE_HOPPER),
            one_of!(bits(73, 75).then(bits(87, 90)); 88 POPC.INC.B32).on(HOPPER),
        ])
        .slots(&[LOADED, address(0, BARRIER_ADDRESS).flags(SCALED)]),
    form(Op::ATOM, 0x1f8a)
        .on(SINCE_AMPERE.and(BEFORE_HOPPER))
        .mods(&[
            one_of!(bit(72); 1 E),
            one_of!(bits(73, 75).then(bits(87, 90)); 74 ARRIVE.B64, 80 POPC.INC.B32),
            ModField::reserved(bits(84, 86), 1),
            ORDER,
        ])
        .slots(&[
            first_predicate_result(1),
            LOADED,
            address(0, Address { wide: bit(70), ..BARRIER_ADDRESS }),
        ]),
    form(Op::HFMA2, 0x035)
        .on(SECOND_HALF_UNIT)
        .mods(&[always!(MMA), BFLOAT.on(HOPPER), DENORMALS, SAT, flag!(79 RELU)])
        .slots(&[
            RESULT,
            A.flags(A_SIGN),
            b_before_c(1).literal(Literal::HalfPair).both_flags(LOW_SIGN, HALF_HIGH_SIGN),
            c(2).literal(Literal::HalfPair).both_flags(LOW_SIGN, HALF_HIGH_SIGN),
            RELU_CONDITION,
        ]),
    form(Op::CLMAD, 0x02c).on(SINCE_AMPERE).mods(&[one_of!(bit(77); 0 LO, 1 HI)]).slots(&[
        RESULT.pair(),
        A.pair(),
        b_before_c(1).pair().only(CONST | UR),
        c(2).pair().only(CONST | UR),
    ]),
    form(Op::HMNMX2, 0x040).on(SINCE_AMPERE).mods(&[BFLOAT, FTZ, NAN, XORSIGN]).slots(&[
        RESULT,
        HALF_A,
        HALF_B,
        condition(2),
    ]),
    form(Op::F2FP, 0x03e)
        .on(SINCE_AMPERE)
        .fixed(bits(64, 71), ZERO_REGISTER as u64)
        .mods(&[SATFINITE, RELU, one_of!(PACKED_TYPE; 0 F16, 1 BF16), always!(F32.PACK_AB), PACK_ROUNDING])
        .slots(&[RESULT, A, PACKED_B]),
    form(Op::F2FP, 0x03e)
        .on(SINCE_AMPERE)
        .fixed(bits(24, 31), ZERO_REGISTER as u64)
        .fixed(bit(78), 1)
        .mods(&[SATFINITE, RELU, one_of!(PACKED_TYPE; 0 F16, 1 BF16), always!(F32.MERGE_C), PACK_ROUNDING])
        .slots(&[RESULT, PACKED_B, MERGED_WORD]),
    form(Op::I2FP, 0x045)
        .on(SINCE_SM86)
        .fixed(bits(75, 77).then(bits(84, 85)), 0x12)
        .mods(&[always!(F32), one_of!(bit(74); 0 U32, 1 S32), one_of!(bits(78, 79); 3 RZ).or(0)])
        .slots(&[RESULT, b(0).literal(Literal::Signed)]),
    form(Op::F2IP, 0x043)
        .on(SINCE_SM86)
        .mods(&[
            one_of!(bit(76); 0 U8, 1 S8),
            always!(F32),
            one_of!(bits(78, 79); 3 TRUNC).or(0),
            flag!(74 NTZ),
            RELU,
        ])
        .slots(&[RESULT, A, PACKED_B, MERGED_WORD]),
];
