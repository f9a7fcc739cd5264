//! The rules that tie one modifier to another, which a row cannot say.

use super::{Action, Dialect, Form, Type};
use crate::diagnostic::{Checked, Problem, Span};
use ir::{Scope, Sign, Space};

pub(super) fn check(form: &Form, span: Span, dialect: &Dialect) -> Checked {
    if let Some(reason) = conflict(form) {
        let message = format!("Illegal combination of modifiers for instruction '{}'", form.opcode());
        return Err(Problem::error(span, message).hint(reason));
    }
    let is_new = match form.opcode() {
        "ld" | "st" | "atom" => form.has("b128") && form.access.scope == Scope::System && !form.has("mmio"),
        "wgmma" => form.has("s8") && form.has("u8"),
        _ => false,
    };
    if is_new { dialect.require(&form.words.join("."), span, 0, 84) } else { Ok(()) }
}

fn conflict(form: &Form) -> Option<&'static str> {
    let has_any = |words: &[&str]| words.iter().any(|word| form.has(word));
    let is_strong = has_any(&["relaxed", "acquire", "release"]);
    let has_cache_hint = form.words.iter().any(|word| word.starts_with("L1::") || word.starts_with("L2::"));
    let is_cached = matches!(form.access.space, Space::Generic | Space::Global);
    let is_vector = form.lanes > 1 && form.lanes * form.ty().bytes() > 16;
    match (form.opcode(), form.action) {
        ("mbarrier" | "multimem" | "cp", _) if is_strong != has_any(&["cta", "cluster", "gpu", "sys"]) => {
            Some("an order such as `.relaxed` and a scope such as `.cta` are written together")
        }
        ("cp", _) if !form.has("reduce") && is_strong && !form.has("b128") => {
            Some("a relaxed copy names its unit: add `.b128`")
        }
        (_, Action::Load | Action::Store | Action::Atomic) if has_cache_hint && !is_cached => {
            Some("only global memory takes a hint for the caches")
        }
        ("mov" | "suld" | "sust", _) if is_vector => Some("a vector has at most 128 bits"),
        ("st", Action::Intrinsic(..)) if is_vector => Some("a vector has at most 128 bits"),
        (_, Action::Cvt) if form.saturates() && holds_every_value(form.ty(), form.last_type()) => {
            Some("the result has room for every value, so leave `.sat` out")
        }
        _ => None,
    }
}

fn holds_every_value(to: Type, from: Type) -> bool {
    let is_wide_enough = match (to.sign(), from.sign()) {
        (Sign::Unsigned, Sign::Signed) => false,
        (Sign::Signed, Sign::Unsigned) => to.bits() > from.bits(),
        _ => to.bits() >= from.bits(),
    };
    to.is_integer() && from.is_integer() && is_wide_enough
}
