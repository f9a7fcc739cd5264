//! Branches, calls and reconvergence.

use sass::{File, Op};

use crate::field::{Field, bit, bits};
use crate::form::{Form, form};
use crate::modifiers::ModField;
use crate::slot::*;
use crate::targets::{BEFORE_HOPPER, HOPPER, ORIN, SINCE_AMPERE};

/// The distance in words. sm_90 keeps its low bits apart.
const DISTANCE: Field = bits(34, 81);
pub const SPLIT_DISTANCE: Field = bits(16, 23).then(DISTANCE);

pub const fn code(index: u8, field: Field, base: CodeBase) -> Slot {
    Slot::new(Position::Src(index), Codec::Code { field, shift: 2, base })
}

const fn taken_if(index: u8) -> Slot {
    condition(index).hidden_at(TRUE)
}

/// The predicate input of an operation whose row has none.
pub const fn unconditional(op: Op, opcode: u64) -> Form {
    form(op, opcode).fixed(bits(87, 90), TRUE as u64)
}

const NOINC: ModField = flag!(86 NOINC);
const NODEC: ModField = flag!(86 NODEC);
const RELATIVE_CALL: &[ModField] = &[always!(REL), NOINC];
const ABSOLUTE_CALL: &[ModField] = &[always!(ABS), NOINC];
const BRANCH_MODE: Field = bits(32, 33);

/// The forms that hold a distance, for the targets that put it in `$field`.
macro_rules! transfers {
    ($targets:expr, $field:expr) => {{
        const fn after_pair(index: u8, base: CodeBase) -> Slot {
            code(index, $field, base).decorated(Decoration::Joined)
        }
        const TARGET: Slot = code(0, $field, CodeBase::Next);
        [
            form(Op::BRA, 0x947)
                .on($targets)
                .mods(&[one_of!(BRANCH_MODE; 1 U, 2 DIV, 3 CONV).or(0), flag!(84 ANY).on(HOPPER)])
                .slots(&[taken_if(1), TARGET]),
            form(Op::BRA, 0x1947)
                .on($targets.and(SINCE_AMPERE))
                .mods(&[one_of!(BRANCH_MODE; 2 DIV, 3 CONV)])
                .slots(&[taken_if(1), uniform(2, 24).flags(FlagFields::not(30)), TARGET]),
            form(Op::BRA, 0x1547)
                .on($targets.and(SINCE_AMPERE))
                .mods(&[one_of!(BRANCH_MODE; 1 U), flag!(84 ANY).on(HOPPER)])
                .slots(&[taken_if(1), uniform_predicate(2, 24), TARGET]),
            unconditional(Op::BRXU, 0x1958)
                .on($targets)
                .slots(&[uniform(0, 24).pair(), after_pair(1, CodeBase::NextShownAsDistance)]),
            unconditional(Op::BRX, 0x949)
                .on($targets)
                .slots(&[general(0, 24).pair(), after_pair(1, CodeBase::NextShownAsDistance)]),
            unconditional(Op::CALL, 0x944).on($targets).mods(RELATIVE_CALL).slots(&[TARGET]),
            unconditional(Op::CALL, 0x344)
                .on($targets)
                .mods(RELATIVE_CALL)
                .slots(&[general(1, 24).pair(), after_pair(0, CodeBase::Next)]),
            unconditional(Op::CALL, 0x943)
                .on($targets)
                .mods(ABSOLUTE_CALL)
                .slots(&[code(0, $field, CodeBase::Zero).or(0)]),
            unconditional(Op::CALL, 0x343)
                .on($targets)
                .mods(ABSOLUTE_CALL)
                .slots(&[general(1, 24).pair(), after_pair(0, CodeBase::Zero).hidden_at(0)]),
            form(Op::RET, 0x950)
                .on($targets)
                .mods(&[one_of!(bit(85); 0 REL), NODEC])
                .slots(&[taken_if(2), general(0, 24).pair(), after_pair(1, CodeBase::Next)]),
            form(Op::RET, 0x950)
                .on($targets)
                .mods(&[one_of!(bit(85); 1 ABS), NODEC])
                .slots(&[taken_if(2), general(0, 24).pair(), after_pair(1, CodeBase::Zero).or(0)]),
        ]
    }};
}

pub const TRANSFERS: &[Form] = &transfers!(BEFORE_HOPPER, DISTANCE);
pub const HOPPER_TRANSFERS: &[Form] = &transfers!(HOPPER, SPLIT_DISTANCE);

const BARRIER_SOURCE: Slot = src(0, File::Barrier, 16);
const BARRIER_RESULT: Slot = dst(0, File::Barrier, 16);
const ACTIVE_MASK: ModField = one_of!(bits(24, 29); 26 MACTIVE).apart();
const RETURN_ADDRESS: &[ModField] = &[always!(B32), one_of!(bit(31); 0 RpcLow, 1 RpcHigh).apart()];

pub const FORMS: &[Form] = &[
    form(Op::EXIT, 0x94d).mods(&[flag!(84 KEEPREFCOUNT)]).slots(&[taken_if(0)]),
    form(Op::NOP, 0x918),
    unconditional(Op::YIELD, 0x946),
    unconditional(Op::BSSY, 0x945).slots(&[BARRIER_RESULT, code(0, bits(34, 63), CodeBase::Next)]),
    unconditional(Op::BSYNC, 0x941).slots(&[BARRIER_SOURCE]),
    form(Op::BREAK, 0x942).slots(&[taken_if(1), BARRIER_SOURCE]),
    form(Op::BMOV, 0x355).mods(&[always!(B32), flag!(84 CLEAR)]).slots(&[RESULT, src(0, File::Barrier, 24)]),
    form(Op::BMOV, 0x356).mods(&[always!(B32)]).slots(&[dst(0, File::Barrier, 24), general(0, 32)]),
    form(Op::BMOV, 0x956)
        .on(ORIN)
        .mods(&[always!(B32)])
        .slots(&[dst(0, File::Barrier, 24), immediate(0, bits(32, 63))]),
    form(Op::BMOV, 0xf55)
        .on(ORIN)
        .mods(&[always!(B32), one_of!(bit(84); 1 CLEAR)])
        .slots(&[BARRIER_RESULT, src(0, File::Barrier, 24)]),
    form(Op::BMOV, 0xf55).mods(&[always!(B32), ACTIVE_MASK]).slots(&[BARRIER_RESULT, keyword(1)]),
    form(Op::BMOV, 0xf56)
        .mods(&[always!(B32), ACTIVE_MASK, flag!(84 PQUAD)])
        .slots(&[keyword(1), BARRIER_SOURCE]),
    form(Op::RPCMOV, 0x352).mods(RETURN_ADDRESS).slots(&[keyword(1), general(0, 32).reuse(123)]),
    form(Op::RPCMOV, 0x353).mods(RETURN_ADDRESS).slots(&[RESULT, keyword(1)]),
    form(Op::LEPC, 0x34e).slots(&[RESULT.pair()]),
    form(Op::BPT, 0x95c)
        .mods(&[one_of!(bits(84, 86); 3 TRAP)])
        .slots(&[immediate(0, bits(34, 36)).hidden_at(0)]),
    unconditional(Op::NANOSLEEP, 0x15d)
        .mods(&[flag!(86 RAND), flag!(85 WARP), flag!(84 SYNCS).on(HOPPER)])
        .slots(&[b(0).no_reuse()]),
    unconditional(Op::PMTRIG, 0x801).slots(&[immediate(0, bits(32, 47))]),
];
