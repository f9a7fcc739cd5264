//! What each architecture adds or encodes in its own way.

pub mod ada;
pub mod ampere;
pub mod hopper;
pub mod hopper_async;
pub mod turing;

use sass::Target;

use crate::field::Targets;

pub const TURING: Targets = Targets::only(Target::Sm75);
pub const SINCE_AMPERE: Targets = Targets::since(Target::Sm80);
pub const SINCE_SM86: Targets = Targets::since(Target::Sm86);
pub const BEFORE_HOPPER: Targets = Targets::before(Target::Sm90);
pub const HOPPER: Targets = Targets::since(Target::Sm90);
