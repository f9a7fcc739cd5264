//! Exchanges within a warp, and barriers within a block.

use sass::{File, Mod, Op};

use super::control::unconditional;
use crate::field::{bit, bits};
use crate::form::{Form, form};
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::{BEFORE_HOPPER, SINCE_AMPERE};
use crate::width::Width;

const SHUFFLE: &[ModField] = &[one_of!(bits(58, 59); 0 IDX, 1 UP, 2 DOWN, 3 BFLY)];
const OUTCOME: Slot = first_predicate_result(1);
const VALUE: Slot = general(0, 24);
const LANE: Slot = immediate(1, bits(53, 57));
const CLAMP: Slot = immediate(2, bits(40, 52));
const VOTE_MODE: &[ModField] = &[one_of!(bits(72, 73); 0 ALL, 1 ANY, 2 EQ)];

const BARRIER_MODS: &[ModField] = &[
    one_of!(bits(74, 75).then(bits(77, 78)); 0 SYNC, 4 ARV, 8 RED.POPC, 9 RED.AND, 10 RED.OR),
    flag!(80 DEFER_BLOCKING),
];
const BARRIER_ID: Slot = immediate(0, bits(54, 57));
const THREAD_COUNT: Slot = immediate(1, bits(42, 53)).hidden_at(0);
const CONTRIBUTION: Slot = condition(2).with(Mod::RED, 0);

pub const FORMS: &[Form] = &[
    form(Op::SHFL, 0xf89).mods(SHUFFLE).slots(&[OUTCOME, RESULT, VALUE, LANE, CLAMP]),
    form(Op::SHFL, 0x989).mods(SHUFFLE).slots(&[OUTCOME, RESULT, VALUE, LANE, general(2, 64)]),
    form(Op::SHFL, 0x589).mods(SHUFFLE).slots(&[OUTCOME, RESULT, VALUE, general(1, 32), CLAMP]),
    form(Op::SHFL, 0x389).mods(SHUFFLE).slots(&[OUTCOME, RESULT, VALUE, general(1, 32), general(2, 64)]),
    form(Op::VOTE, 0x806).mods(VOTE_MODE).slots(&[RESULT.hidden_at(ZERO_REGISTER), OUTCOME, condition(0)]),
    form(Op::VOTEU, 0x886).mods(VOTE_MODE).slots(&[
        UNIFORM_RESULT.hidden_at(ZERO_REGISTER),
        dst(1, File::UniformPredicate, 81),
        condition(0),
    ]),
    form(Op::MATCH, 0x3a1).mods(&[one_of!(bit(79); 0 ALL, 1 ANY), flag!(73 U64)]).slots(&[
        OUTCOME.with(Mod::ALL, TRUE),
        RESULT,
        VALUE.width(Width::Data),
    ]),
    form(Op::REDUX, 0x3c4)
        .on(SINCE_AMPERE)
        .mods(&[one_of!(bits(78, 80); 1 OR, 2 XOR, 3 SUM, 4 MIN, 5 MAX).or(0), flag!(73 S32)])
        .slots(&[UNIFORM_RESULT, VALUE]),
    unconditional(Op::WARPSYNC, 0x148)
        .on(BEFORE_HOPPER)
        .mods(&[flag!(86 EXCLUSIVE).on(SINCE_AMPERE)])
        .slots(&[b(0).no_reuse()]),
    form(Op::BAR, 0xb1d).mods(BARRIER_MODS).slots(&[BARRIER_ID, THREAD_COUNT, CONTRIBUTION]),
    form(Op::BAR, 0x51d).mods(BARRIER_MODS).slots(&[general(0, 32), THREAD_COUNT, CONTRIBUTION]),
    form(Op::BAR, 0x91d).mods(BARRIER_MODS).slots(&[BARRIER_ID, general(1, 32), CONTRIBUTION]),
    form(Op::BAR, 0x31d).mods(BARRIER_MODS).slots(&[
        general(0, 32),
        Slot::new(Position::Src(1), Codec::Repeat(Position::Src(0))),
        CONTRIBUTION,
    ]),
    form(Op::B2R, 0x31c).mods(&[one_of!(bits(78, 79); 1 RESULT)]).slots(&[RESULT, OUTCOME.hidden_at(TRUE)]),
];
