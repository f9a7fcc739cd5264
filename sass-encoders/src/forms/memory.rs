//! Loads, stores, atomics and fences.

use sass::{File, Mod, Op};

use super::order;
use crate::field::{Field, bit, bits};
use crate::form::{Form, form};
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::{BEFORE_HOPPER, HOPPER, SINCE_AMPERE, TURING};
use crate::width::Width;

const INTEGER_ATOMIC_TYPE: ModField = one_of!(bits(73, 75); 1 S32, 2 B64, 3 S64, 4 B128).or(0).on(HOPPER);
pub const EXTENDED: ModField = flag!(72 E);
pub const SIZE: ModField = one_of!(bits(73, 75); 0 U8, 1 S8, 2 U16, 3 S16, 5 B64, 6 B128).or(4);
/// On sm_75, ptxas marks a wide load whose lanes share one address.
const LOAD_SIZE: [ModField; 2] = [
    one_of!(bits(73, 75); 0 U8, 1 S8, 2 U16, 3 S16, 5 B64, 6 B128, 7 U.B128).or(4).on(TURING),
    SIZE.on(SINCE_AMPERE),
];
const CONSTANT_SIZE: &[ModField] = &[one_of!(bits(73, 75); 0 U8, 1 S8, 2 U16, 3 S16, 5 B64).or(4)];
pub const EVICTION: ModField = one_of!(bits(84, 86); 0 EF, 2 EL, 3 LU, 4 EU, 5 NA).or(1);
const PREFETCH: [ModField; 2] = [
    one_of!(bits(68, 69); 1 LTC64B, 2 LTC128B).or(0).on(TURING),
    one_of!(bits(68, 69); 1 LTC64B, 2 LTC128B, 3 LTC256B).or(0).on(SINCE_AMPERE),
];
pub const REDUCTION: ModField = one_of!(bits(87, 89); 0 ADD, 1 MIN, 2 MAX, 3 INC, 4 DEC, 5 AND, 6 OR, 7 XOR);
const ATOMIC_OPERATION: ModField =
    one_of!(bits(87, 90); 0 ADD, 1 MIN, 2 MAX, 3 INC, 4 DEC, 5 AND, 6 OR, 7 XOR, 8 EXCH);
const ATOMIC_TYPE: ModField =
    one_of!(bits(73, 75); 1 S32, 2 B64, 3 F32.FTZ.RN, 4 F16x2.RN, 5 S64, 6 F64.RN).or(0).on(BEFORE_HOPPER);
const SWAP: ModField = one_of!(bits(87, 88); 0 CAS, 1 CAST, 3 CAST.SPIN);
const PLAIN_TYPE: [ModField; 2] = [
    one_of!(bits(73, 75); 1 S32, 2 B64).or(0).on(BEFORE_HOPPER),
    one_of!(bits(73, 75); 1 S32, 2 B64, 4 B128).or(0).on(HOPPER),
];

pub const OFFSET: Field = bits(40, 63);
/// An address in the shared or local window, with no uniform register.
pub const WINDOW: Address = Address {
    base: Some(24),
    offset: OFFSET,
    uniform: None,
    uniform_width: 1,
    variants: None,
    wide: Field::NONE,
    described: Field::NONE,
    shows_zero: false,
};
pub const WINDOW_LOAD: Address = Address { uniform: Some(32), variants: Some([4, 4]), ..WINDOW };
pub const WINDOW_STORE: Address = Address { uniform: Some(64), variants: Some([1, 4]), ..WINDOW };
const GLOBAL_LOAD: Address =
    Address { uniform: Some(32), variants: Some([1, 4]), wide: bit(90), described: bit(76), ..WINDOW };
const GLOBAL_STORE: Address = Address { uniform: Some(64), ..GLOBAL_LOAD };
pub const GLOBAL_ATOMIC: Address = Address { wide: bit(70), described: bit(71), ..GLOBAL_STORE };
pub const GLOBAL_REDUCTION: Address = Address { described: bit(71), ..GLOBAL_STORE };
/// With no uniform register, `wide` only marks the address as one that `.E` extends.
const GLOBAL_PLAIN: Address = Address { wide: bit(90), ..WINDOW };
const FAR_OFFSET: Address = Address { offset: bits(32, 63), ..GLOBAL_PLAIN };

pub const SCALED: FlagFields = FlagFields::NONE.select(Selector::Scale, bits(78, 79));
pub const LOADED: Slot = RESULT.width(Width::Data);

pub const fn stored(index: u8) -> Slot {
    general(index, 32).width(Width::Data)
}

const LOAD_CONDITION: Slot = predicate(4, 64).complemented();
const LOAD_MODS: &[ModField] = &[
    EXTENDED,
    EVICTION,
    PREFETCH[0],
    PREFETCH[1],
    LOAD_SIZE[0],
    LOAD_SIZE[1],
    order::SPLIT_LOAD_ORDER,
    order::SCOPE,
    order::LOAD_ORDER,
    order::EXPLICIT_DESCRIPTOR,
];
const STORE_MODS: &[ModField] =
    &[EXTENDED, EVICTION, SIZE, order::SPLIT_ORDER, order::SCOPE, order::ORDER, order::EXPLICIT_DESCRIPTOR];
const ATOMIC_MODS: &[ModField] = &[
    EXTENDED,
    ATOMIC_OPERATION,
    EVICTION,
    ATOMIC_TYPE,
    INTEGER_ATOMIC_TYPE,
    order::SPLIT_ORDER,
    order::SCOPE,
    order::ORDER,
    order::EXPLICIT_DESCRIPTOR,
];
const UNUSED_C: Field = bits(64, 71);
const SUCCEEDED: Slot = first_predicate_result(1);
pub const ATOMIC_SLOTS: &[Slot] = &[SUCCEEDED, LOADED, address(0, GLOBAL_ATOMIC), stored(4)];
const PLAIN_ATOMIC: Form = form(Op::ATOMG, 0x3a8)
    .on(TURING)
    .fixed(UNUSED_C, ZERO_REGISTER as u64)
    .mods(ATOMIC_MODS)
    .slots(&[SUCCEEDED, LOADED, address(0, GLOBAL_PLAIN), stored(4)]);
const ATOMIC: Form = form(Op::ATOMG, 0x1a8).mods(ATOMIC_MODS).slots(ATOMIC_SLOTS);
const COMPARE_AND_SWAP: Form = form(Op::ATOMG, 0x3a9)
    .mods(&[
        EXTENDED,
        SWAP,
        EVICTION,
        PLAIN_TYPE[0],
        PLAIN_TYPE[1],
        order::SPLIT_ORDER,
        order::SCOPE,
        order::ORDER,
    ])
    .slots(&[SUCCEEDED, LOADED, address(0, GLOBAL_PLAIN), stored(4), general(5, 64).width(Width::Data)]);
const SHARED_ATOMIC_MODS: &[ModField] = &[ATOMIC_OPERATION, PLAIN_TYPE[0], PLAIN_TYPE[1]];
const CACHE_OPERATION: ModField = one_of!(bits(87, 90); 0 PF1, 1 PF2, 2 WB, 3 IV);

const fn constant(index: Option<File>) -> Slot {
    Slot::new(Position::Src(0), Codec::Constant { index })
}

pub const FORMS: &[Form] = &[
    form(Op::LDC, 0xb82).mods(CONSTANT_SIZE).slots(&[LOADED, constant(Some(File::General))]),
    form(Op::ULDC, 0xab9)
        .uniform()
        .mods(CONSTANT_SIZE)
        .slots(&[UNIFORM_RESULT.width(Width::Data), constant(None)]),
    form(Op::ULDC, 0x1abb)
        .uniform()
        .mods(CONSTANT_SIZE)
        .slots(&[UNIFORM_RESULT.width(Width::Data), constant(Some(File::Uniform))]),
    form(Op::ULDC, 0x18b8).on(HOPPER).uniform().mods(CONSTANT_SIZE).slots(&[
        UNIFORM_RESULT.width(Width::Data),
        address(
            1,
            Address { base: None, uniform: Some(24), uniform_width: 2, offset: bits(38, 69), ..WINDOW },
        ),
        uniform_predicate(5, 87),
    ]),
    form(Op::LDG, 0x181).mods(LOAD_MODS).slots(&[
        SUCCEEDED.hidden_at(TRUE),
        LOADED,
        address(0, GLOBAL_LOAD),
        LOAD_CONDITION,
    ]),
    form(Op::LD, 0x980).mods(LOAD_MODS).slots(&[LOADED, address(0, FAR_OFFSET), LOAD_CONDITION]),
    form(Op::LD, 0x180).mods(LOAD_MODS).slots(&[
        LOADED,
        address(0, Address { variants: Some([4, 4]), ..GLOBAL_LOAD }),
        LOAD_CONDITION,
    ]),
    form(Op::STG, 0x186).mods(STORE_MODS).slots(&[address(0, GLOBAL_STORE), stored(4)]),
    form(Op::ST, 0x385).mods(STORE_MODS).slots(&[address(0, FAR_OFFSET), general(4, 64).width(Width::Data)]),
    form(Op::ST, 0x185).mods(STORE_MODS).slots(&[address(0, GLOBAL_STORE), stored(4)]),
    form(Op::LDS, 0x184)
        .mods(&[flag!(76 U).on(TURING), SIZE])
        .slots(&[LOADED, address(0, WINDOW_LOAD).flags(SCALED)]),
    form(Op::STS, 0x188).mods(&[SIZE]).slots(&[address(0, WINDOW_STORE).flags(SCALED), stored(3)]),
    form(Op::LDL, 0x183).mods(&[EVICTION, SIZE]).slots(&[LOADED, address(0, WINDOW_LOAD)]),
    form(Op::STL, 0x187).mods(&[EVICTION, SIZE]).slots(&[address(0, WINDOW_STORE), stored(3)]),
    form(Op::LDSM, 0x03b)
        .mods(super::tensor::MATRIX_TRANSFER)
        .slots(&[RESULT.width(Width::Matrices), address(0, WINDOW_LOAD)]),
    PLAIN_ATOMIC,
    ATOMIC,
    COMPARE_AND_SWAP,
    PLAIN_ATOMIC.renamed(Op::ATOM, 0x18a),
    ATOMIC.renamed(Op::ATOM, 0x18a),
    COMPARE_AND_SWAP.renamed(Op::ATOM, 0x18b),
    form(Op::ATOMS, 0x38c)
        .on(TURING)
        .fixed(UNUSED_C, ZERO_REGISTER as u64)
        .mods(SHARED_ATOMIC_MODS)
        .slots(&[LOADED, address(0, WINDOW).flags(SCALED), stored(3)]),
    form(Op::ATOMS, 0x18c).mods(SHARED_ATOMIC_MODS).slots(&[
        LOADED,
        address(0, WINDOW_STORE).flags(SCALED),
        stored(3),
    ]),
    form(Op::ATOMS, 0x38d).mods(&[SWAP, PLAIN_TYPE[0], PLAIN_TYPE[1]]).slots(&[
        LOADED,
        address(0, WINDOW).flags(SCALED),
        stored(3),
        general(4, 64).width(Width::Data),
    ]),
    form(Op::RED, 0x18e)
        .mods(&[
            EXTENDED,
            REDUCTION,
            EVICTION,
            ATOMIC_TYPE,
            one_of!(bits(73, 75); 1 S32, 2 B64, 3 S64).or(0).on(HOPPER),
            order::SPLIT_ORDER,
            order::SCOPE,
            order::ORDER,
            order::EXPLICIT_DESCRIPTOR,
        ])
        .slots(REDUCTION_SLOTS),
    form(Op::QSPC, 0x1aa)
        .mods(&[
            EXTENDED,
            one_of!(bits(73, 74); 0 G, 1 L, 2 S).on(BEFORE_HOPPER),
            one_of!(bits(73, 74); 0 G, 1 L, 2 S, 3 D).on(HOPPER),
        ])
        .slots(&[SUCCEEDED, RESULT, address(0, Address { described: Field::NONE, ..GLOBAL_LOAD })]),
    form(Op::CCTL, 0x98f)
        .fixed(bits(24, 31), ZERO_REGISTER as u64)
        .mods(&[one_of!(bits(87, 90); 4 IVALL, 6 IVALLP, 7 WBALL)]),
    form(Op::CCTL, 0x98f)
        .mods(&[
            EXTENDED,
            CACHE_OPERATION.on(TURING),
            one_of!(bits(87, 90); 0 PF1, 1 PF2, 2 WB, 3 IV, 9 PML2, 10 DML2, 11 RML2).on(SINCE_AMPERE),
        ])
        .slots(&[address(0, FAR_OFFSET)]),
    form(Op::CCTLL, 0x990).mods(&[CACHE_OPERATION]).slots(&[address(0, WINDOW)]),
    form(Op::MEMBAR, 0x992).mods(&[
        one_of!(bits(79, 80); 0 SC, 1 ALL).or(2),
        one_of!(bits(76, 78); 0 CTA, 1 SM, 2 GPU, 3 SYS, 5 VC),
    ]),
    form(Op::ERRBAR, 0x9ab),
    form(Op::DEPBAR, 0x91a).mods(&[flag!(47 LE)]).slots(&[
        literal(0, bits(44, 46), Literal::Scoreboard).with(Mod::LE, 0),
        immediate(1, bits(38, 43)).with(Mod::LE, 0),
        literal(2, bits(32, 37), Literal::ScoreboardSet).hidden_at(0),
    ]),
];

pub const REDUCTION_SLOTS: &[Slot] =
    &[address(0, Address { variants: Some([4, 4]), ..GLOBAL_REDUCTION }), stored(4)];
