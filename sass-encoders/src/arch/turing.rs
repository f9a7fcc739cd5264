//! sm_75: the stepped MMA.

use sass::Op;

use crate::field::{bit, bits};
use crate::form::{Form, form};
use crate::targets::TURING;

use crate::slot::*;

const fn factor(slot: Slot, neg: u8, layout: u8) -> Slot {
    slot.pair().flags(FlagFields::neg(neg).select(Selector::Layout, bit(layout))).decorated(Decoration::Row)
}

pub const FORMS: &[Form] = &[form(Op::HMMA, 0x236)
    .on(TURING)
    .mods(&[
        always!(M8N8K4),
        one_of!(bit(76).then(bit(78)); 0 F16.F16, 1 F32.F16, 3 F32.F32),
        one_of!(bits(79, 80); 0 STEP0, 1 STEP1, 2 STEP2, 3 STEP3),
    ])
    .slots(&[
        RESULT.pair(),
        factor(A, 72, 73),
        factor(general(1, 32).reuse(123), 63, 74),
        register_c(2).pair(),
    ])];
