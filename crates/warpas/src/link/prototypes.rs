//! The call graph of an object, from which nvlink totals each kernel's registers and stack.

use cubin::Cubin;
use ir::{FunctionId, Linkage, Param, Signature, Symbol};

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
        graph
            .indirect_calls
            .extend(uses.indirect_calls.iter().map(|signature| (caller, prototype(signature))));
        declared.extend(uses.callees.iter().filter(|&&callee| functions[callee].linkage == Linkage::Extern));
    }
    let mut described =
        |&function: &FunctionId| (symbol(function), prototype(&functions[function].signature));
    graph.address_taken = linker.graph.pointer_targets.iter().map(&mut described).collect();
    graph.prototypes = declared.into_iter().map(&mut described).collect();
    cubin.call_graph = graph;
}

/// nvlink takes a call through a pointer to reach those functions whose prototype is the same string.
fn prototype(signature: &Signature) -> String {
    let letters = |params: &[Param]| -> String {
        let letter = |param: &Param| match (param.aggregate, param.float, param.size) {
            (true, _, size) | (_, _, size @ 9..) => format!("b{size}"),
            (_, true, 8) => "d".into(),
            (_, true, _) => "f".into(),
            (_, false, 8) => "l".into(),
            _ => "i".into(),
        };
        params.iter().map(letter).collect()
    };
    let results = if signature.results.is_empty() { "v".into() } else { letters(&signature.results) };
    format!("#{results}{}", letters(&signature.params))
}
