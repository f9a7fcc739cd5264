//! Chains of dependent statements, in which ptxas has nothing to put between a writer and its reader.
//!
//! Each stall there is the least that it allows for that exact pair.

use sass::Target;
use suites::links::{self, PROLOGUE, Writer};

const EPILOGUE: &str = "st.global.v2.u32 [own], {v, u};\n}\n";

/// Writes a predicate that the statement after it does not name, and starts the longer path, so that it comes first.
/// ptxas puts the statement right behind it, unless that has [an implicit operand](super::implicit).
const BYSTANDER: &str = "setp.lt.u32 s, v, c3; @s ld.volatile.shared.u32 n, [u];";
const BYSTANDERS: usize = 80;

/// A module for each writer, so that they assemble in parallel.
pub fn modules(target: Target) -> Vec<String> {
    let module = |Writer { text, readers }: &Writer| {
        let chain: String = readers.iter().map(|reader| format!("{text} {reader}\n")).collect();
        let beside = format!("{BYSTANDER} {text} xor.b32 v, v, n;\n").repeat(BYSTANDERS);
        format!(
            ".version 9.0\n.target {target}\n.address_size 64\n.entry chain{PROLOGUE}{chain}{EPILOGUE}\
             .entry beside{PROLOGUE}.reg .pred s; .reg .b32 n;\n{beside}{EPILOGUE}"
        )
    };
    links::writers(target, |_| true).iter().map(module).collect()
}
