//! sm_90: memory barriers, bulk and tensor copies, and the warpgroup MMAs of sm_90a.

use sass::{Mod, Op};

use super::ampere::BARRIER_ADDRESS;
use crate::field::{Field, bit, bits};
use crate::form::{Form, form};
use crate::forms::memory::{REDUCTION, WINDOW, WINDOW_LOAD, stored};
use crate::forms::tensor::{ENABLED, MATRIX_COUNT, METADATA, SELECTOR};
use crate::modifiers::{Choice, ModField};
use crate::slot::*;
use crate::targets::{HOPPER, WARPGROUP};
use crate::width::Width;

const fn hopper(op: Op, opcode: u64) -> Form {
    form(op, opcode).on(HOPPER)
}

const BARRIER: Slot = address(0, BARRIER_ADDRESS);
const REMOTE: Slot = address(0, Address { shows_zero: false, ..BARRIER_ADDRESS }).pair();

const fn in_brackets(index: u8, start: u8, width: Width) -> Slot {
    uniform(index, start).width(width).decorated(Decoration::Brackets)
}

/// The cache policy of a copy, which a bit of its own announces.
const fn policy(index: u8) -> Slot {
    uniform(index, 40).pair().decorated(Decoration::Descriptor)
}

const HAS_POLICY: Field = bit(76);
const PAIR: Width = Width::Fixed(2);
const TENSOR_MAP: Slot = in_brackets(1, 24, PAIR);
const EXTRA: Slot = uniform(2, 64);
const DIMENSIONS: ModField = one_of!(bits(79, 81); 0 Dim1, 1 Dim2, 2 Dim3, 3 Dim4, 4 Dim5);
const IM2COL: ModField = flag!(82 IM2COL);
const MULTICAST: ModField = flag!(75 MULTICAST);
const BULK_ORDER: ModField = one_of!(bits(77, 80); 5 STRONG.SM, 7 STRONG.GPU, 10 STRONG.SYS).or(0);
const BULK_TO: Slot = in_brackets(0, 32, PAIR);
const BULK_FROM: Slot = in_brackets(1, 24, Width::BulkSource);

const fn coordinates(more: u8) -> Slot {
    in_brackets(0, 32, Width::TensorCoordinates(more))
}

/// A copy without a cache policy and with one.
macro_rules! copy {
    ($op:expr, $opcode:literal, $mods:expr, [$($slot:expr),*], $policy:literal) => {{
        const PLAIN: Form = hopper($op, $opcode).uniform().mods($mods);
        [PLAIN.slots(&[$($slot),*]), PLAIN.fixed(HAS_POLICY, 1).slots(&[$($slot,)* policy($policy)])]
    }};
}

pub const COPIES: &[Form] = [
    copy!(Op::UTMALDG, 0x15b4, &[DIMENSIONS], [coordinates(2), TENSOR_MAP], 3),
    copy!(Op::UTMALDG, 0x13b4, &[DIMENSIONS, IM2COL, MULTICAST], [coordinates(2), TENSOR_MAP, EXTRA], 3),
    copy!(Op::UTMASTG, 0x13b5, &[DIMENSIONS, IM2COL], [coordinates(1), TENSOR_MAP], 3),
    copy!(Op::UTMAREDG, 0x13b6, &[DIMENSIONS, IM2COL, REDUCTION], [coordinates(1), TENSOR_MAP], 3),
    copy!(Op::UTMAPF, 0x15b8, &[always!(L2), DIMENSIONS], [coordinates(0), TENSOR_MAP], 3),
    copy!(
        Op::UTMAPF,
        0x13b8,
        &[always!(L2), DIMENSIONS, one_of!(bit(82); 1 IM2COL)],
        [coordinates(0), TENSOR_MAP, EXTRA],
        3
    ),
    copy!(
        Op::UBLKCP,
        0x13ba,
        &[one_of!(bits(73, 74); 1 S.G, 2 G.S, 3 S.S), MULTICAST, BULK_ORDER],
        [BULK_TO, BULK_FROM, EXTRA],
        3
    ),
    copy!(
        Op::UBLKRED,
        0x13bb,
        &[
            one_of!(bits(73, 74); 2 G.S, 3 S.S),
            REDUCTION,
            one_of!(bits(81, 84); 1 S32, 2 U64, 3 S64, 4 F16.RN, 5 F32.RN, 6 F32.FTZ.RN, 7 F64.RN, 8 BF16.RN)
                .or(0),
            BULK_ORDER,
        ],
        [BULK_TO, BULK_FROM, EXTRA],
        3
    ),
    copy!(Op::UBLKPF, 0x13bc, &[always!(L2)], [in_brackets(0, 24, PAIR), uniform(1, 64)], 2),
]
.as_flattened();

/// The shapes of one depth, for every multiple of 8 columns, numbered from `first`.
const fn all_shapes(depth: Mod, first: u8) -> [Choice; 32] {
    let mut choices = [Choice::new(0, &[depth]); 32];
    let mut index = 0;
    while index < choices.len() {
        let columns = Mod::warpgroup_columns(8 * (index as u32 + 1)).unwrap();
        choices[index] = Choice::new(first + index as u8, &[columns, depth]);
        index += 1;
    }
    choices
}

/// The integer shapes of one depth, which past 32 columns go in steps of 16, numbered `first + step * n`.
const fn integer_shapes(depth: Mod, first: u8, step: u8) -> [Choice; 18] {
    let mut choices = [Choice::new(0, &[depth]); 18];
    let mut index = 0;
    while index < choices.len() {
        let columns = if index < 4 { 8 * (index + 1) } else { 16 * (index - 1) };
        let columns = Mod::warpgroup_columns(columns as u32).unwrap();
        choices[index] = Choice::new(first + step * index as u8, &[columns, depth]);
        index += 1;
    }
    choices
}

const SHAPE: Field = bits(53, 59);
const DEPTH_8: ModField = ModField::new(SHAPE, &all_shapes(Mod::K8, 32));
const DEPTH_16: ModField = ModField::new(SHAPE, &all_shapes(Mod::K16, 0));
const DEPTH_32: ModField = ModField::new(SHAPE, &all_shapes(Mod::K32, 64));
const SPARSE: ModField = one_of!(bit(73); 1 SP);
const SIXTEEN_BIT: ModField = one_of!(bits(75, 77); 0 F16, 1 F32, 3 F32.BF16);
const TENSOR_FLOAT: ModField = one_of!(bits(75, 77); 5 F32.TF32);
const EIGHT_BIT: ModField = one_of!(bits(75, 77);
    0 F16.E4M3.E4M3, 1 F32.E4M3.E4M3, 2 F16.E5M2.E4M3, 3 F32.E5M2.E4M3,
    4 F16.E4M3.E5M2, 5 F32.E4M3.E5M2, 6 F16.E5M2.E5M2, 7 F32.E5M2.E5M2);
const BYTES: ModField = one_of!(bit(76).then(bit(82)); 0 U8.U8, 1 S8.U8, 2 U8.S8, 3 S8.S8);
const SATURATE: ModField = flag!(75 SAT);

/// Every MMA has this as its first field, for the keyword slot.
const ENDS_GROUP: ModField = one_of!(bits(84, 86); 0 GSB0).or(7).apart();
const NEG_A: ModField = flag!(72 NegA).apart();
const NEG_B: ModField = flag!(63 NegB).apart();
const TRANSPOSE_A: ModField = flag!(61 TransposeA).apart();
const TRANSPOSE_B: ModField = flag!(62 TransposeB).apart();

const fn descriptors(start: u8, has_first: bool) -> Slot {
    Slot::new(Position::Src(1), Codec::MatrixDescriptors { start, has_first })
}

const SUM: Slot = RESULT.width(Width::WarpgroupAccumulator);
const ADDEND: Slot = general(2, 64).width(Width::WarpgroupAccumulator);
const FRAGMENT: Slot = general(0, 24).width(Width::Fixed(4));
const SIGNED_FRAGMENT: Slot = FRAGMENT.flags(FlagFields::neg(72));
const HIDDEN_SELECTOR: Slot = SELECTOR.hidden_at(0);

/// An MMA with A in shared memory, and with A in registers. The second list is only for the first.
macro_rules! wgmma {
    ($op:expr, $opcode:literal, [$($both:expr),*], [$($shared:expr),*], $a:expr, $selector:expr) => {
        [
            form($op, 0x1800 | $opcode)
                .on(WARPGROUP)
                .mods(&[ENDS_GROUP, $($both,)* $($shared),*])
                .slots(&[SUM, descriptors(24, true), ADDEND, ENABLED, METADATA, $selector, keyword(0)]),
            form($op, 0x1c00 | $opcode)
                .on(WARPGROUP)
                .mods(&[ENDS_GROUP, $($both),*])
                .slots(&[SUM, $a, descriptors(32, false), ADDEND, ENABLED, METADATA, $selector, keyword(0)]),
        ]
    };
}

const EIGHT_BIT_32: ModField = ModField::new(SHAPE, &all_shapes(Mod::K32, 0));
const EIGHT_BIT_64: ModField = ModField::new(SHAPE, &all_shapes(Mod::K64, 32));
const INTEGER_32: ModField = ModField::new(SHAPE, &integer_shapes(Mod::K32, 0, 3));
const INTEGER_64: ModField = ModField::new(SHAPE, &integer_shapes(Mod::K64, 1, 3));
const BINARY_256: ModField = ModField::new(SHAPE, &integer_shapes(Mod::K256, 0, 1));
const AND_POPC: ModField = one_of!(bits(77, 78).then(bit(80)); 6 AND.POPC);

pub const WARPGROUP_MMA: &[Form] = [
    wgmma!(
        Op::HGMMA,
        0x1f0,
        [DEPTH_16, SIXTEEN_BIT, NEG_B, TRANSPOSE_B],
        [NEG_A, TRANSPOSE_A],
        SIGNED_FRAGMENT,
        SELECTOR
    ),
    wgmma!(Op::HGMMA, 0x1f0, [DEPTH_8, TENSOR_FLOAT, NEG_B], [NEG_A], SIGNED_FRAGMENT, SELECTOR),
    wgmma!(
        Op::HGMMA,
        0x1f0,
        [SPARSE, DEPTH_32, SIXTEEN_BIT, NEG_B, TRANSPOSE_B],
        [NEG_A, TRANSPOSE_A],
        SIGNED_FRAGMENT,
        SELECTOR
    ),
    wgmma!(Op::HGMMA, 0x1f0, [SPARSE, DEPTH_16, TENSOR_FLOAT, NEG_B], [NEG_A], SIGNED_FRAGMENT, SELECTOR),
    wgmma!(Op::QGMMA, 0x1f3, [EIGHT_BIT_32, EIGHT_BIT, NEG_B], [NEG_A], SIGNED_FRAGMENT, HIDDEN_SELECTOR),
    wgmma!(
        Op::QGMMA,
        0x1f3,
        [SPARSE, EIGHT_BIT_64, EIGHT_BIT, NEG_B],
        [NEG_A],
        SIGNED_FRAGMENT,
        HIDDEN_SELECTOR
    ),
    wgmma!(Op::IGMMA, 0x1f1, [INTEGER_32, BYTES, SATURATE], [], FRAGMENT, HIDDEN_SELECTOR),
    wgmma!(Op::IGMMA, 0x1f1, [SPARSE, INTEGER_64, BYTES, SATURATE], [], FRAGMENT, HIDDEN_SELECTOR),
    wgmma!(Op::BGMMA, 0x1f2, [BINARY_256, AND_POPC], [], FRAGMENT, HIDDEN_SELECTOR),
]
.as_flattened();

pub const FORMS: &[Form] = &[
    hopper(Op::SYNCS_ARRIVE, 0x19a7)
        .mods(&[
            always!(TRANS64),
            one_of!(bits(73, 74); 1 TMASK, 2 RED).or(0),
            flag!(75 OPTOUT),
            one_of!(bits(84, 86); 1 A1T0, 2 A0T1, 3 A0TR, 4 A0TX, 5 ART0).or(0),
        ])
        .slots(&[RESULT.pair(), BARRIER, general(3, 32).or(ZERO_REGISTER)]),
    hopper(Op::SYNCS_PHASECHK, 0x15a7)
        .fixed(bits(70, 71), 1)
        .mods(&[always!(TRANS64), flag!(72 TRYWAIT)])
        .slots(&[first_predicate_result(0), BARRIER, general(3, 32)]),
    hopper(Op::SYNCS_LD, 0x15b1).fixed(bit(73), 1).mods(&[always!(B64)]).slots(&[RESULT.pair(), BARRIER]),
    hopper(Op::SYNCS_EXCH, 0x15b2).uniform().fixed(bits(72, 73), 1).mods(&[always!(B64)]).slots(&[
        UNIFORM_RESULT.pair(),
        address(0, Address { base: None, uniform: Some(24), shows_zero: true, ..WINDOW }),
        uniform(3, 32).pair(),
    ]),
    hopper(Op::SYNCS_CCTL, 0x19b1).mods(&[one_of!(bit(72); 0 IV, 1 WB)]).slots(&[BARRIER]),
    hopper(Op::SYNCS_CCTL, 0x9b1).mods(&[one_of!(bit(72); 0 IVALL, 1 WBALL)]),
    hopper(Op::STAS, 0x1dbd)
        .fixed(bit(90), 1)
        .mods(&[one_of!(bits(73, 75); 5 B64, 6 B128).or(4)])
        .slots(&[REMOTE, stored(3)]),
    hopper(Op::REDAS, 0x1dbe)
        .fixed(bit(72), 1)
        .mods(&[REDUCTION, one_of!(bits(73, 75); 1 S32, 2 B64).or(0)])
        .slots(&[REMOTE, stored(3)]),
    hopper(Op::UTMACCTL, 0x19b9)
        .uniform()
        .mods(&[one_of!(bit(82); 0 IV, 1 PF)])
        .slots(&[in_brackets(0, 24, PAIR)]),
    hopper(Op::UTMACCTL, 0x9b9).uniform().mods(&[one_of!(bit(83); 1 IVALL)]),
    hopper(Op::UTMACMDFLUSH, 0x9b7).uniform(),
    form(Op::LDSM, 0x03b)
        .on(WARPGROUP)
        .mods(&[one_of!(bit(76); 1 S4TO8), one_of!(bit(79); 1 M816), MATRIX_COUNT])
        .slots(&[RESULT.width(Width::Matrices), address(0, WINDOW_LOAD)]),
    form(Op::WARPGROUP_ARRIVE, 0x9c5).on(WARPGROUP),
    form(Op::WARPGROUP_DEPBAR, 0x9c5)
        .on(WARPGROUP)
        .fixed(bits(79, 80), 2)
        .mods(&[one_of!(bits(84, 86); 0 GSB0).or(0).apart(), one_of!(bit(47); 1 LE).or(1)])
        .slots(&[keyword(0), immediate(0, bits(72, 74))]),
];
