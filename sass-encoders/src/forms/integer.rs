//! Moves, integer arithmetic and logic, with their uniform twins.

use sass::{File, Mod, Op};

use crate::field::{bit, bits};
use crate::form::{Form, form};
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::BEFORE_HOPPER;
use crate::width::Width;

pub const UNSIGNED: ModField = inverted_flag!(73 U32);
pub const COMBINE: ModField = one_of!(bits(74, 75); 0 AND, 1 OR, 2 XOR);
const EXTENDED: ModField = flag!(74 X);
const WRAP: ModField = flag!(75 W);

pub const SIGNED_B: Slot = b(1).literal(Literal::Signed);
pub const NEGATABLE_A: Slot = A.flags(FlagFields::neg(72));
const CARRY_OUT: Slot = first_predicate_result(1).hidden_at(TRUE);
const MULTIPLIER: Slot = b_before_c(1).literal(Literal::Signed);
const ADDEND: Slot = c(2).literal(Literal::Signed).both_flags(FlagFields::neg(63), FlagFields::neg(75));
/// Sources of the slower units, which have no reuse cache.
const SLOW_SOURCE: Slot = b(0).no_reuse();
const ALL_PREDICATES: Slot = Slot::new(Position::Nowhere, Codec::AllPredicates);

const fn carry_in(index: u8, start: u8) -> Slot {
    predicate(index, start).or(FALSE).with(Mod::X, FALSE)
}

const SEL: Form = form(Op::SEL, 0x007).slots(&[RESULT, A, b(1), condition(2)]);
const PRMT: Form = form(Op::PRMT, 0x016)
    .mods(&[one_of!(bits(72, 74); 1 F4E, 2 B4E, 3 RC8, 4 ECL, 5 ECR, 6 RC16).or(0)])
    .slots(&[RESULT, A, b_before_c(1), c(2)]);
const IADD3: Form = form(Op::IADD3, 0x010).mods(&[EXTENDED]).slots(&[
    RESULT,
    CARRY_OUT,
    second_predicate_result(2).hidden_at(TRUE),
    NEGATABLE_A,
    SIGNED_B.flags(FlagFields::neg(63)),
    register_c(2).flags(FlagFields::neg(75)),
    carry_in(3, 87),
    carry_in(4, 77),
]);
const IMAD: Form = form(Op::IMAD, 0x024)
    .fixed(bits(81, 83), TRUE as u64)
    .mods(&[UNSIGNED, EXTENDED])
    .slots(&[RESULT, A, MULTIPLIER, ADDEND, carry_in(3, 87)]);
const WIDE_ADDEND: Slot = ADDEND.pair().only(CONST | UR);
const IMAD_WIDE: Form = form(Op::IMAD_WIDE, 0x025).mods(&[UNSIGNED, EXTENDED]).slots(&[
    RESULT.pair(),
    CARRY_OUT,
    A,
    MULTIPLIER,
    WIDE_ADDEND,
    carry_in(3, 87),
]);
const LEA_MODS: &[ModField] = &[one_of!(bit(80); 1 HI).or(0), EXTENDED];
const LEA_B: Slot = b(1).flags(FlagFields::neg(63));
const LEA_SHIFT: Slot = immediate(3, bits(75, 79));
const LEA: Form = form(Op::LEA, 0x011).mods(LEA_MODS).slots(&[
    RESULT,
    CARRY_OUT,
    NEGATABLE_A,
    LEA_B,
    register_c(2).with(Mod::HI, ZERO_REGISTER),
    LEA_SHIFT,
    carry_in(4, 87),
]);
const LEA_SIGN_EXTENDED: Form =
    form(Op::LEA, 0x011).mods(&[one_of!(bit(80); 1 HI), EXTENDED, one_of!(bit(73); 1 SX32)]).slots(&[
        RESULT,
        CARRY_OUT,
        NEGATABLE_A,
        LEA_B,
        register_c(2).without(Mod::SX32, ZERO_REGISTER),
        LEA_SHIFT,
        carry_in(4, 87),
    ]);
const LEA_IMMEDIATE_HIGH: Form = form(Op::LEA, 0x011).mods(&[one_of!(bit(80); 1 HI), EXTENDED]).slots(&[
    RESULT,
    CARRY_OUT,
    NEGATABLE_A,
    b_before_c(1).only(0),
    c(2).only(IMM),
    LEA_SHIFT,
    carry_in(4, 87),
]);
const LOP3: Form = form(Op::LOP3, 0x012).mods(&[always!(LUT), flag!(80 PAND)]).slots(&[
    CARRY_OUT,
    RESULT,
    A,
    b(1),
    register_c(2),
    immediate(3, bits(72, 79)),
    condition(4).or(FALSE),
]);
const SHF: Form = form(Op::SHF, 0x019)
    .mods(&[
        one_of!(bit(76); 0 L, 1 R),
        WRAP,
        one_of!(bits(73, 74); 0 S64, 1 U64, 2 S32, 3 U32),
        flag!(80 HI),
    ])
    .slots(&[RESULT, A, b_before_c(1), c(2)]);
const ISETP: Form = form(Op::ISETP, 0x00c)
    .mods(&[
        one_of!(bits(76, 78); 0 F, 1 LT, 2 EQ, 3 LE, 4 GT, 5 NE, 6 GE, 7 T),
        UNSIGNED,
        COMBINE,
        flag!(72 EX),
    ])
    .slots(&[
        first_predicate_result(0),
        second_predicate_result(1),
        A,
        SIGNED_B,
        condition(2).or(TRUE),
        predicate(3, 68).with(Mod::EX, TRUE),
    ]);
const SGXT: Form = form(Op::SGXT, 0x01a).mods(&[WRAP, UNSIGNED]).slots(&[RESULT, A, b(1)]);
const BMSK: Form = form(Op::BMSK, 0x01b).mods(&[WRAP]).slots(&[RESULT, A, b(1)]);
const POPC: Form = form(Op::POPC, 0x109).slots(&[RESULT, SLOW_SOURCE.flags(FlagFields::not(63))]);
const FLO: Form = form(Op::FLO, 0x100).mods(&[UNSIGNED, flag!(74 SH)]).slots(&[
    RESULT,
    CARRY_OUT,
    SLOW_SOURCE.flags(FlagFields::not(63)),
]);
const BREV: Form = form(Op::BREV, 0x101).slots(&[RESULT, SLOW_SOURCE]);

const FIRST_TABLE: Slot = immediate(3, bits(64, 66).then(bits(72, 76)));
const SECOND_TABLE: Slot = immediate(4, bits(16, 23)).or(0);
const PLOP3: Form = form(Op::PLOP3, 0x81c).mods(&[always!(LUT)]).slots(&[
    first_predicate_result(0),
    second_predicate_result(1),
    condition(0),
    predicate(1, 77),
    predicate(2, 68),
    FIRST_TABLE,
    SECOND_TABLE,
]);
const SIGN_TABLE: Slot = immediate(3, bits(72, 79));
const SIGN_OF_B: Slot = b(1).only(CONST | UR).decorated(Decoration::Sign);
const SIGN_OF_C: Slot = register_c(2).decorated(Decoration::Sign);

const PREDICATE_BYTE: &[ModField] = &[one_of!(bits(76, 77); 1 B1, 2 B2, 3 B3).or(0)];
const BYTE_OF_A: FlagFields = FlagFields::NONE.select(Selector::Byte, bits(76, 77));

pub const FORMS: &[Form] = &[
    form(Op::MOV, 0x002).slots(&[RESULT, b(0), immediate(1, bits(72, 75)).hidden_at(0xf)]),
    form(Op::UMOV, 0x882).uniform().slots(&[UNIFORM_RESULT, immediate(0, bits(32, 63))]),
    form(Op::UMOV, 0x1c82).uniform().slots(&[UNIFORM_RESULT, uniform(0, 32)]),
    SEL,
    SEL.twin(Op::USEL, 0x087),
    PRMT,
    form(Op::UPRMT, 0x096).slots(&[RESULT, A, b(1), register_c(2)]).twin(Op::UPRMT, 0x096),
    IADD3,
    IADD3.twin(Op::UIADD3, 0x090),
    form(Op::UIADD3, 0x097)
        .mods(&[always!(B64), EXTENDED])
        .slots(&[
            RESULT.pair(),
            CARRY_OUT,
            second_predicate_result(2).hidden_at(TRUE),
            NEGATABLE_A.pair(),
            SIGNED_B.pair().flags(FlagFields::neg(63)),
            register_c(2).pair().flags(FlagFields::neg(75)),
            carry_in(3, 87),
            carry_in(4, 77),
        ])
        .twin(Op::UIADD3, 0x097),
    IMAD,
    IMAD.twin(Op::UIMAD, 0x0a4),
    IMAD_WIDE,
    IMAD_WIDE.twin(Op::UIMAD_WIDE, 0x0a5),
    form(Op::IMAD_HI, 0x027).mods(&[UNSIGNED, EXTENDED]).slots(&[
        RESULT,
        CARRY_OUT,
        A,
        MULTIPLIER,
        WIDE_ADDEND,
        carry_in(3, 87),
    ]),
    LEA,
    LEA_SIGN_EXTENDED,
    LEA_IMMEDIATE_HIGH,
    LEA.twin(Op::ULEA, 0x091),
    LEA_SIGN_EXTENDED.twin(Op::ULEA, 0x091),
    LEA_IMMEDIATE_HIGH.twin(Op::ULEA, 0x091),
    LOP3,
    LOP3.twin(Op::ULOP3, 0x092),
    SHF,
    SHF.twin(Op::USHF, 0x099),
    ISETP,
    ISETP.twin(Op::UISETP, 0x08c),
    SGXT,
    SGXT.twin(Op::USGXT, 0x09a),
    BMSK,
    BMSK.twin(Op::UBMSK, 0x09b),
    POPC,
    POPC.twin(Op::UPOPC, 0x0bf),
    FLO,
    FLO.twin(Op::UFLO, 0x0bd),
    BREV,
    BREV.twin(Op::UBREV, 0x0be),
    form(Op::IABS, 0x013).slots(&[RESULT, b(0).literal(Literal::Signed)]),
    // sm_90 decodes it too, but ptxas uses only VIMNMX there.
    form(Op::IMNMX, 0x017).on(BEFORE_HOPPER).mods(&[UNSIGNED]).slots(&[RESULT, A, SIGNED_B, condition(2)]),
    form(Op::VABSDIFF, 0x014).mods(&[UNSIGNED]).slots(&[RESULT, CARRY_OUT, A, b_before_c(1), c(2)]),
    form(Op::VABSDIFF4, 0x015).mods(&[inverted_flag!(73 U8), flag!(75 ACC)]).slots(&[
        RESULT,
        CARRY_OUT,
        A,
        b_before_c(1),
        c(2),
    ]),
    form(Op::IDP, 0x026)
        .mods(&[
            one_of!(bit(73).then(bits(76, 77));
                0 Dot4.U8, 1 Dot4.S8, 2 Dot2.LO.U16, 3 Dot2.LO.S16, 6 Dot2.HI.U16, 7 Dot2.HI.S16),
            one_of!(bit(74); 0 U8, 1 S8),
        ])
        .slots(&[RESULT, A, b(1).only(CONST | UR), register_c(2).flags(FlagFields::neg(75))]),
    PLOP3,
    PLOP3.fixed(bit(67), 1).slots(&[
        first_predicate_result(0),
        second_predicate_result(1),
        condition(0),
        predicate(1, 77),
        uniform_predicate(2, 68),
        FIRST_TABLE,
        SECOND_TABLE,
    ]),
    form(Op::PLOP3, 0x01d).mods(&[always!(LUT)]).slots(&[
        first_predicate_result(0),
        second_predicate_result(1),
        condition(0),
        SIGN_OF_B,
        predicate(2, 68),
        SIGN_TABLE,
        SECOND_TABLE,
    ]),
    form(Op::PLOP3, 0x01e).mods(&[always!(LUT)]).slots(&[
        first_predicate_result(0),
        second_predicate_result(1),
        condition(0),
        SIGN_OF_B,
        SIGN_OF_C,
        SIGN_TABLE,
        SECOND_TABLE,
    ]),
    PLOP3_OF_SIGNS,
    PLOP3.twin(Op::UPLOP3, 0x09c),
    PLOP3_OF_SIGNS.twin(Op::UPLOP3, 0x09f),
    form(Op::P2R, 0x003).mods(PREDICATE_BYTE).slots(&[RESULT, ALL_PREDICATES, A, b(1)]),
    form(Op::R2P, 0x004).slots(&[ALL_PREDICATES, A.flags(BYTE_OF_A), b(1)]),
    form(Op::UP2UR, 0x1883).uniform().mods(PREDICATE_BYTE).slots(&[
        UNIFORM_RESULT,
        ALL_PREDICATES,
        uniform(0, 24),
        immediate(1, bits(32, 63)),
    ]),
    form(Op::UR2UP, 0x1884).uniform().slots(&[
        ALL_PREDICATES,
        uniform(0, 24).flags(BYTE_OF_A),
        immediate(1, bits(32, 63)),
    ]),
    form(Op::S2R, 0x919).slots(&[RESULT, SPECIAL_SOURCE]),
    form(Op::S2UR, 0x9c3).uniform().slots(&[UNIFORM_RESULT, SPECIAL_SOURCE]),
    form(Op::CS2R, 0x805)
        .mods(&[inverted_flag!(80 B32)])
        .slots(&[RESULT.width(Width::PairUnless(Mod::B32)), SPECIAL_SOURCE]),
    form(Op::R2UR, 0x3c2).on(BEFORE_HOPPER).mods(&[flag!(84 OR)]).slots(&[
        CARRY_OUT,
        dst(0, File::Uniform, 16),
        general(0, 24),
    ]),
];

const SPECIAL_SOURCE: Slot = Slot::new(Position::Src(0), Codec::Special);
const PLOP3_OF_SIGNS: Form = form(Op::PLOP3, 0x01f).mods(&[always!(LUT)]).slots(&[
    first_predicate_result(0),
    second_predicate_result(1),
    A.decorated(Decoration::Sign),
    SIGN_OF_B,
    SIGN_OF_C,
    SIGN_TABLE,
    SECOND_TABLE,
]);
