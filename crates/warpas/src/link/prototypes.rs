//! The call graph of an object, from which nvlink totals each kernel's registers and stack.

use cubin::{Binding, Cubin};
use ir::{FunctionId, Linkage, Param, Preserve, Signature, Symbol};
use sass::File;
use sass::abi::Layout;

use super::Linker;
use super::data::Symbols;

pub(super) fn add_call_graph(
    linker: &Linker,
    owners: &[FunctionId],
    symbols: &mut Symbols,
    cubin: &mut Cubin,
) {
    let functions = &linker.module.functions;
    let mut graph = cubin::CallGraph::default();
    let mut symbol = |function| symbols.get(Symbol::Function(function), cubin);
    let mut declared = std::collections::BTreeSet::new();
    for &owner in owners {
        let (caller, uses) = (symbol(owner), &linker.graph.uses[owner]);
        graph.calls.extend(uses.callees.iter().map(|&callee| (caller, symbol(callee))));
        graph.address_uses.extend(uses.addressed_functions().map(|target| (caller, symbol(target))));
        let spellings = uses.indirect_calls.iter().flat_map(spellings);
        graph.indirect_calls.extend(spellings.map(|spelling| (caller, spelling)));
        declared.extend(uses.callees.iter().filter(|&&callee| functions[callee].linkage == Linkage::Extern));
    }
    // nvlink refuses two objects that state different prototypes of a function, and needs none.
    declared.retain(|&id| spellings(&functions[id].signature).len() == 1);
    let has_own_convention = |id: FunctionId| functions[id].signature.preserve != Preserve::default();
    declared.extend(owners.iter().filter(|&&id| has_own_convention(id)));
    let mut described =
        |&function: &FunctionId| (symbol(function), prototype(&functions[function].signature, letter));
    graph.prototypes = declared.iter().map(&mut described).collect();
    graph.address_taken = linker.graph.pointer_targets.iter().map(&mut described).collect();
    for &target in &linker.graph.pointer_targets {
        // A symbol has one prototype, so the earlier spelling goes to a second name of the function.
        if let [earlier, _] = &spellings(&functions[target].signature)[..]
            && let first_name @ cubin::Symbol::Function(function) =
                symbols.get(Symbol::Function(target), cubin)
        {
            let owner = &mut cubin.functions[function];
            let second_name = cubin::Symbol::Subroutine { function, index: owner.subroutines.len() };
            let alias = super::alias(owner, format!("${}$pointed_to", owner.name), Binding::Local);
            owner.subroutines.push(cubin::Subroutine { frame_bytes: 0, ..alias });
            graph.address_taken.push((second_name, earlier.clone()));
            graph.calls.push((second_name, first_name));
        }
    }
    cubin.call_graph = graph;
}

/// nvlink takes a call through a pointer to reach those functions whose prototype is the same string.
/// The last is ptxas's. Objects from warpas 0.1 spell some types otherwise, and know only the standard convention.
fn spellings(signature: &Signature) -> Vec<String> {
    let earlier = (signature.preserve == Preserve::default()).then(|| prototype(signature, earlier_letter));
    let mut all: Vec<String> = earlier.into_iter().chain([prototype(signature, letter)]).collect();
    all.dedup();
    all
}

fn prototype(signature: &Signature, letter: fn(&Param) -> String) -> String {
    let letters = |params: &[Param]| params.iter().map(letter).collect::<String>();
    let results = if signature.results.is_empty() { "v".into() } else { letters(&signature.results) };
    format!("#{results}{}{}", letters(&signature.params), convention(signature))
}

fn letter(param: &Param) -> String {
    let element = param.element_bytes.map_or(param.size, u32::from);
    let letter = match (element, param.float) {
        (1, _) => 'b',
        (2, _) => 'h',
        (4, false) => 'i',
        (4, true) => 'f',
        (8, false) => 'l',
        (8, true) => 'd',
        _ => 'x',
    };
    match param.element_bytes {
        Some(_) if param.extent != ir::Extent::Fixed => format!("{letter}0"),
        Some(_) => format!("{letter}{}", param.size / element),
        None => letter.into(),
    }
}

fn earlier_letter(param: &Param) -> String {
    match param.size {
        _ if param.extent != ir::Extent::Fixed => letter(param),
        size if param.aggregate => format!("b{size}"),
        ..4 => "i".into(),
        _ => letter(param),
    }
}

/// The count and the first of the argument registers, the return address, and masks of what the callee may change.
fn convention(signature: &Signature) -> String {
    let Preserve { data, control } = signature.preserve;
    if (data, control) == (None, None) {
        return String::new();
    }
    let Layout { window, return_address, caller_saved, .. } = Layout::of(signature);
    let hexadecimal = |file: File, digits: u32| -> String {
        let digit =
            |at: u32| (0..4).map(|bit| u32::from(caller_saved[file].contains(4 * at + bit)) << bit).sum();
        (0..digits).rev().filter_map(|at| char::from_digit(digit(at), 16)).collect()
    };
    let parts = [
        data.map(|_| format!("{}p{}r{return_address}", window.len(), window.start)),
        control.map(|_| format!("sBx{}", hexadecimal(File::Barrier, 8))),
        data.map(|_| format!("sRx{}", hexadecimal(File::General, 64))),
    ];
    format!("|{}", parts.into_iter().flatten().collect::<String>())
}
