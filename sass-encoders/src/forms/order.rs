//! The order and the scope of an access: two fields on sm_75, and one from sm_80 on.

use crate::field::{Field, bits};
use crate::modifiers::ModField;
use crate::targets::{AMPERE_AND_ADA, SINCE_AMPERE, TURING};

pub const SPLIT_LOAD_ORDER: ModField = one_of!(bits(79, 80); 0 CONSTANT, 2 STRONG, 3 MMIO).or(1).on(TURING);
pub const SPLIT_ORDER: ModField = one_of!(bits(79, 80); 2 STRONG, 3 MMIO).or(1).on(TURING);
/// A weak access has the system's scope, whether or not it says so.
pub const SCOPE: ModField = one_of!(bits(77, 78); 0 CTA, 1 SM, 2 GPU, 3 SYS).or(3).on(TURING);

pub const ORDER_AND_SCOPE: Field = bits(77, 80);
pub const LOAD_ORDER: ModField = one_of!(ORDER_AND_SCOPE;
    1 CONSTANT.PRIVATE, 2 CONSTANT.CTA, 3 CONSTANT.CTA.PRIVATE, 4 CONSTANT, 5 STRONG.SM, 6 STRONG.GPU.PRIVATE,
    7 STRONG.GPU, 8 MMIO.GPU, 9 CONSTANT.SM, 10 STRONG.SYS, 11 CONSTANT.SM.PRIVATE, 12 MMIO.SYS,
    13 CONSTANT.VC, 14 CONSTANT.VC.PRIVATE, 15 CONSTANT.GPU)
.or(0)
.on(SINCE_AMPERE);
pub const ORDER: ModField = one_of!(ORDER_AND_SCOPE;
    4 STRONG.SM.PRIVATE, 5 STRONG.SM, 6 STRONG.GPU.PRIVATE, 7 STRONG.GPU, 8 MMIO.GPU, 10 STRONG.SYS, 12 MMIO.SYS)
.or(0)
.on(SINCE_AMPERE);
pub const EXPLICIT_DESCRIPTOR: ModField = flag!(101 EXPLICIT_DESC).apart().on(AMPERE_AND_ADA);
