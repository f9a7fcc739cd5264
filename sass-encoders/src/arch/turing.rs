//! sm_75: memory order and scope in separate fields, and the stepped matrix product.

use sass::Op;

use super::TURING;
use crate::field::{bit, bits};
use crate::form::{Form, form};
use crate::modifiers::ModField;
use crate::slot::*;

pub const LOAD_ORDER: ModField = one_of!(bits(79, 80); 0 CONSTANT, 2 STRONG, 3 MMIO).or(1).on(TURING);
pub const ORDER: ModField = one_of!(bits(79, 80); 2 STRONG, 3 MMIO).or(1).on(TURING);
/// A weak access has the system's scope, whether or not it says so.
pub const SCOPE: ModField = one_of!(bits(77, 78); 0 CTA, 1 SM, 2 GPU, 3 SYS).or(3).on(TURING);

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
