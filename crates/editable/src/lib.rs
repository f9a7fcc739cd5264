//! Internal to warpas, with no stable interface: cubins to and from text that people can edit.
//!
//! The text itself is a stored format; `docs/editing.md` defines it. Every address in code is a label, and what
//! the cubin says about one instruction stands on that instruction's line, so both follow an edit. A checksum tells
//! whether a function was edited: if not, it gets back all that it had.

mod assemble;
mod marks;
mod print;
mod vocabulary;

use std::collections::BTreeSet;

use cubin::{Cubin, Omission, Symbol};

pub use assemble::{Assembled, Checks, Message, assemble, lines};

/// The number in `.editable`.
const VERSION: u32 = 1;
const WORD_BYTES: u32 = sass_encoders::INSTRUCTION_BYTES;

#[derive(Debug, thiserror::Error)]
#[error("the cubin cannot be written as editable text: {0}")]
pub struct Unprintable(String);

pub struct Printed {
    pub text: String,
    /// What the text leaves out.
    pub notes: Vec<String>,
}

/// The text is assembled again here, and given only if that brings the code and the data back.
pub fn print(mut cubin: Cubin, omitted: &BTreeSet<Omission>) -> Result<Printed, Unprintable> {
    if omitted.contains(&Omission::DebugRelocations) {
        cubin.debug_sections.clear();
    }
    sort_subroutines(&mut cubin);
    let text = print::module(&cubin)?;
    let again = assemble(&text, Checks::None).map_err(|messages| {
        Unprintable(messages.first().map_or(String::new(), |first| first.text.clone()))
    })?;
    if let Some(difference) = first_difference(&cubin, &again.cubin) {
        return Err(Unprintable(format!("{difference} would change")));
    }
    let note = |omission: &Omission| match omission {
        Omission::Section(name) => format!("the section {} is left out", name.escape_debug()),
        Omission::ModuleAttribute(id) => format!("the module's attribute {id:#x} is left out"),
        Omission::DebugRelocations => "the debug information is left out".into(),
        Omission::InstructionExchanges => "the linker's leave to exchange instructions is left out".into(),
    };
    Ok(Printed { text, notes: omitted.iter().map(note).collect() })
}

/// The text declares them in the order of the code.
fn sort_subroutines(cubin: &mut Cubin) {
    let mut new_indices = Vec::new();
    for function in &mut cubin.functions {
        let mut sorted: Vec<_> = std::mem::take(&mut function.subroutines).into_iter().zip(0..).collect();
        sorted.sort_by_key(|(subroutine, _)| subroutine.offset);
        let mut indices = vec![0; sorted.len()];
        sorted.iter().enumerate().for_each(|(new, &(_, old))| indices[old] = new);
        function.subroutines = sorted.into_iter().map(|(subroutine, _)| subroutine).collect();
        new_indices.push(indices);
    }
    let Cubin {
        functions, constants, addresses, initialized_globals, debug_sections, call_graph: graph, ..
    } = cubin;
    let data = functions.iter_mut().flat_map(|it| [&mut it.code, &mut it.tables, &mut it.bank0]);
    let data = data
        .chain([constants, addresses, initialized_globals])
        .chain(debug_sections.iter_mut().map(|it| &mut it.data));
    let edges = graph.calls.iter_mut().chain(&mut graph.address_uses).flat_map(|(from, to)| [from, to]);
    let typed =
        [&mut graph.address_taken, &mut graph.indirect_calls, &mut graph.prototypes].into_iter().flatten();
    let relocated = data.flat_map(|data| &mut data.relocations).map(|relocation| &mut relocation.symbol);
    for symbol in relocated.chain(edges).chain(typed.map(|(symbol, _)| symbol)) {
        if let Symbol::Subroutine { function, index } = symbol {
            *index = new_indices[*function][*index];
        }
    }
}

/// Printed text without its control fields and reuse flags.
pub fn without_controls(text: &str) -> String {
    let strip = |line: &str| match line.strip_prefix("    [").and_then(|rest| rest.split_once("] ")) {
        Some((_, rest)) => format!("    {}", rest.replace(".reuse", "")),
        None => line.to_owned(),
    };
    text.split_inclusive('\n').map(strip).collect()
}

fn first_difference(old: &Cubin, new: &Cubin) -> Option<String> {
    for (old, new) in old.functions.iter().zip(&new.functions) {
        let attributes = [old, new].map(marks::sorted_attributes);
        let rest = [old, new].map(|it| cubin::Function { other_attributes: Vec::new(), ..it.clone() });
        let part = match () {
            _ if old.code != new.code => "code",
            _ if rest[0] != rest[1] => "description",
            _ if attributes[0] != attributes[1] => "attributes",
            _ => continue,
        };
        return Some(format!("the {part} of {}", old.name));
    }
    let [old, new] = [old, new].map(|cubin| {
        let data = (&cubin.constants, &cubin.addresses, &cubin.initialized_globals);
        (data, &cubin.variables, &cubin.externs, &cubin.call_graph)
    });
    (old != new).then(|| "its data".into())
}
