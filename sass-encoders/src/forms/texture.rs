//! Textures and surfaces. A handle comes from a constant bank, from uniform registers or from a general one.

use sass::{File, Op};

use super::memory::{EVICTION, REDUCTION, SIZE};
use super::order;
use crate::field::{Field, bit, bits};
use crate::form::{Form, form};
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::{BEFORE_HOPPER, HOPPER};
use crate::width::{CHANNEL_MASK, Width};

/// Every texture form has this as its first field, for the keyword slot.
const GEOMETRY: ModField =
    one_of!(bits(61, 63); 0 Dim1, 1 Dim2, 2 Dim3, 3 CUBE, 4 ARRAY_1D, 5 ARRAY_2D, 7 ARRAY_CUBE).apart();
const SCALAR: ModField = flag!(60 SCR);
const BINDLESS: ModField = one_of!(bit(59); 1 B);
const BOUND: ModField = ModField::reserved(bit(59), 0);
const HALF_RESULT: ModField = one_of!(bits(79, 80); 1 F16.RN, 2 F16.RZ).or(0);
const OFFSETS: ModField = flag!(76 AOFFI);
const DEPTH_COMPARE: ModField = flag!(78 DC);
const BATCH: ModField = one_of!(bits(122, 124); 1 BATCH_START, 4 BATCH_END).or(0).apart();
const NODEP: ModField = flag!(90 NODEP);

const RESIDENT: Slot = first_predicate_result(2).hidden_at(TRUE);
const OTHER_CHANNELS: Slot = dst(1, File::General, 64).width(Width::OtherChannels);
const FIRST_CHANNELS: Slot = RESULT.width(Width::FirstChannels);
const TEXTURE_A: Slot = general(0, 24).width(Width::TextureA);
const TEXTURE_B: Slot = general(1, 32).width(Width::TextureB).hidden_at(ZERO_REGISTER);
const MASK: Slot = immediate(4, CHANNEL_MASK).hidden_at(0xf);
const INDEX: Field = bits(46, 53);

const fn bound_handle(index: u8) -> Slot {
    Slot::new(Position::Src(index), Codec::BoundHandle)
}

const UNIFORM_HANDLE: Slot = uniform(2, 40).pair();
const TEXTURE_INDEX: Slot = immediate(3, INDEX).or(0);
const BOUND_SLOTS: &[Slot] =
    &[RESIDENT, OTHER_CHANNELS, FIRST_CHANNELS, TEXTURE_A, TEXTURE_B, bound_handle(2), keyword(0), MASK];
const UNIFORM_SLOTS: &[Slot] = &[
    RESIDENT,
    OTHER_CHANNELS,
    FIRST_CHANNELS,
    TEXTURE_A,
    TEXTURE_B,
    UNIFORM_HANDLE,
    TEXTURE_INDEX,
    keyword(0),
    MASK,
];
const BINDLESS_SLOTS: &[Slot] =
    &[RESIDENT, OTHER_CHANNELS, FIRST_CHANNELS, TEXTURE_A, TEXTURE_B, keyword(0), MASK];

/// The three forms of a fetch, whose modifiers stand before and after `.B`.
macro_rules! fetch {
    ($op:expr, $opcode:literal, [$($before:expr),*], [$($after:expr),*]) => {
        [
            form($op, 0xb00 + $opcode)
                .on(BEFORE_HOPPER)
                .mods(&[GEOMETRY, $($before,)* BOUND, $($after,)* NODEP, BATCH])
                .slots(BOUND_SLOTS),
            form($op, 0x301 + $opcode)
                .mods(&[GEOMETRY, $($before,)* BINDLESS, $($after,)* NODEP, BATCH])
                .slots(BINDLESS_SLOTS),
            form($op, 0x1f00 + $opcode)
                .on(HOPPER)
                .mods(&[GEOMETRY, $($before,)* BOUND, $($after,)* NODEP, BATCH])
                .slots(UNIFORM_SLOTS),
        ]
    };
}

const LEVEL: Field = bits(87, 89);
const TEX: [Form; 3] = fetch!(
    Op::TEX,
    0x60,
    [SCALAR],
    [HALF_RESULT, one_of!(LEVEL; 1 LZ, 2 LB, 3 LL).or(0), OFFSETS, DEPTH_COMPARE, EVICTION, flag!(77 NDV)]
);
const TLD4: [Form; 3] = fetch!(
    Op::TLD4,
    0x63,
    [SCALAR, one_of!(bits(87, 88); 0 R, 1 G, 3 A, 2 B)],
    [HALF_RESULT, OFFSETS, DEPTH_COMPARE, EVICTION]
);
const TLD: [Form; 3] = fetch!(
    Op::TLD,
    0x66,
    [SCALAR],
    [HALF_RESULT, one_of!(LEVEL; 1 LZ, 3 LL), OFFSETS, EVICTION, flag!(78 MS), flag!(77 CL)]
);
const TXD: [Form; 3] = fetch!(Op::TXD, 0x6c, [], [HALF_RESULT, OFFSETS, EVICTION]);

const QUERY: ModField =
    one_of!(bits(62, 63); 0 TEX_HEADER_DIMENSION, 1 TEX_HEADER_TEXTURE_TYPE, 2 TEX_HEADER_SAMPLER_POS)
        .apart();

const SURFACE_GEOMETRY: ModField =
    one_of!(bits(61, 63); 0 Dim1, 1 Buffer1, 2 Array1, 3 Dim2, 4 Array2, 5 Dim3);
const BYTE_ADDRESSED: ModField = flag!(72 BA);
const OUT_OF_RANGE: ModField = one_of!(bits(59, 60); 0 IGN, 2 TRAP).or(1);
const COORDINATES: Slot = general(0, 24).width(Width::SurfaceCoordinates).decorated(Decoration::Brackets);
const SURFACE_INDEX: Slot = immediate(2, INDEX).or(0);

/// The three forms of a surface access: the opcodes with a bound handle and with one in a register.
macro_rules! surface {
    ($op:expr, $bound:literal, $register:literal, $mods:expr, [$($slot:expr),*]) => {
        [
            form($op, $bound).on(BEFORE_HOPPER).mods($mods).slots(&[$($slot,)* bound_handle(1)]),
            form($op, $register).mods($mods).slots(&[$($slot,)* general(1, 64)]),
            form($op, 0x1f00 | $bound).on(HOPPER).mods($mods).slots(&[$($slot,)* uniform(1, 40), SURFACE_INDEX]),
        ]
    };
}

const RAW_ACCESS: &[ModField] = &[
    always!(D),
    BYTE_ADDRESSED,
    SURFACE_GEOMETRY,
    EVICTION,
    SIZE,
    order::SPLIT_ORDER,
    order::SCOPE,
    order::ORDER,
    OUT_OF_RANGE,
];
const FORMATTED_ACCESS: &[ModField] = &[
    always!(P),
    SURFACE_GEOMETRY,
    EVICTION,
    order::SPLIT_ORDER,
    order::SCOPE,
    order::ORDER,
    one_of!(CHANNEL_MASK; 1 R, 3 RG).or(0xf),
    OUT_OF_RANGE,
];
const SURFACE_REDUCTION: &[ModField] = &[
    always!(D),
    BYTE_ADDRESSED,
    SURFACE_GEOMETRY,
    REDUCTION,
    EVICTION,
    one_of!(bits(73, 75); 1 S32, 2 U64, 5 S64, 6 SD32, 7 SD64).or(0),
    order::SPLIT_ORDER,
    order::SCOPE,
    order::ORDER,
    OUT_OF_RANGE,
];
const DATA: Slot = general(3, 32).width(Width::Data);
const SULD: [Form; 3] = surface!(
    Op::SULD,
    0xb99,
    0x99a,
    RAW_ACCESS,
    [first_predicate_result(1).hidden_at(TRUE), RESULT.width(Width::Data), COORDINATES]
);
const SUST: [Form; 3] = surface!(Op::SUST, 0xb9d, 0x99e, RAW_ACCESS, [COORDINATES, DATA]);
const FORMATTED_SUST: [Form; 3] =
    surface!(Op::SUST, 0xb9b, 0x99c, FORMATTED_ACCESS, [COORDINATES, DATA.width(Width::SurfaceChannels)]);
const SURED: [Form; 3] = surface!(Op::SURED, 0x59f, 0x3a0, SURFACE_REDUCTION, [COORDINATES, DATA]);

const TXQ: [Form; 3] = [
    form(Op::TXQ, 0xb6f).on(BEFORE_HOPPER).mods(&[QUERY, NODEP, BATCH]).slots(&[
        OTHER_CHANNELS,
        FIRST_CHANNELS,
        TEXTURE_A,
        keyword(0),
        bound_handle(2),
        MASK.or(0xf),
    ]),
    form(Op::TXQ, 0x370).mods(&[QUERY, BINDLESS, NODEP, BATCH]).slots(&[
        OTHER_CHANNELS,
        FIRST_CHANNELS,
        TEXTURE_A,
        keyword(0),
        MASK.or(0xf),
    ]),
    form(Op::TXQ, 0x1f6f).on(HOPPER).mods(&[QUERY, NODEP, BATCH]).slots(&[
        OTHER_CHANNELS,
        FIRST_CHANNELS,
        TEXTURE_A,
        keyword(0),
        UNIFORM_HANDLE,
        TEXTURE_INDEX,
        MASK.or(0xf),
    ]),
];

pub const FORMS: &[Form] = [TEX, TLD4, TLD, TXD, TXQ, SULD, SUST, FORMATTED_SUST, SURED].as_flattened();
