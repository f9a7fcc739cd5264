//! Which pragmas there are, and where each may stand.

use super::Translator;
use crate::diagnostic::{Checked, Problem, Span};
use crate::syntax::constant::Constant;
use ir::FunctionKind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PragmaPlace {
    Module,
    KernelHeader,
    Body(FunctionKind),
}

/// The hints that a body may hold: the name, the first PTX ISA, and whether a number follows.
const HINTS: [(&str, u32, bool); 4] = [
    ("used_bytes_mask", 83, true),
    ("enable_smem_spilling", 87, false),
    ("frequency", 90, true),
    ("mma_throughput", 93, false),
];

/// These change the calling convention of a function or, after `call_`, of a call.
const CONVENTIONS: [&str; 2] = ["abi_param_reg", "retaddr_reg"];

impl Translator<'_> {
    pub fn check_pragma(&mut self, quoted: Span, place: PragmaPlace) -> Checked {
        let text = quoted.text(self.text).trim_matches('"');
        let (name, value) = text.split_once(' ').map_or((text, ""), |(name, value)| (name, value.trim()));
        let is_number = || Constant::parse(value, quoted).is_ok_and(|number| number.as_integer().is_some());
        let fault = match (HINTS.iter().find(|hint| hint.0 == name), place) {
            _ if text == "nounroll" => return Ok(()),
            (_, PragmaPlace::Body(_)) if text == "noinline" => return Ok(()),
            (None, PragmaPlace::Module) => "is not supported",
            _ if CONVENTIONS.contains(&name.trim_start_matches("call_")) => "is not supported",
            (None, _) => {
                self.report
                    .add(Problem::warning(quoted, format!("Unknown pragma '{text}'. Ignoring pragma")));
                return Ok(());
            }
            (_, PragmaPlace::Module | PragmaPlace::KernelHeader) => "is allowed only within function scope",
            (_, PragmaPlace::Body(FunctionKind::Device)) if name == "enable_smem_spilling" => {
                "cannot be specified for device functions"
            }
            (Some((_, _, true)), _) if value.is_empty() || !is_number() => "needs a number",
            (Some(&(_, isa, _)), _) => return self.dialect.require(name, quoted, 0, isa),
        };
        Err(Problem::error(quoted, format!("Pragma '{text}' {fault}")))
    }
}
