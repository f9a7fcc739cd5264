//! A module, with its call graph and the functions that are still in use.

use ir::FunctionId;

use crate::graph::CallGraph;

/// A module on its way through the passes on `ir`.
pub(crate) struct Program {
    pub module: ir::Module,
    pub graph: CallGraph,
    /// The functions that get a section whether or not they are called.
    pub roots: Vec<FunctionId>,
    /// Those, and all that they may call.
    pub live: Vec<FunctionId>,
    relocatable: bool,
}

impl Program {
    pub fn new(module: ir::Module, roots: Vec<FunctionId>, relocatable: bool) -> Self {
        let graph = CallGraph::new(&module);
        let mut program = Self { module, graph, roots, live: Vec::new(), relocatable };
        program.find_live();
        program
    }

    fn find_live(&mut self) {
        // Another object may call through a pointer that this one hands out.
        let escaping = self.graph.pointer_targets.iter().filter(|_| self.relocatable);
        self.live = self.graph.reachable(self.roots.iter().chain(escaping).copied());
        self.live.sort_unstable();
    }

    /// Takes note of what the last passes did to the calls.
    pub fn refresh(&mut self) {
        self.graph = CallGraph::new(&self.module);
        self.find_live();
        self.free_dead();
    }

    /// Turns the functions that nothing reaches into declarations, so that no pass works on them.
    pub fn free_dead(&mut self) {
        let mut has_freed = false;
        for (id, function) in self.module.functions.iter_mut() {
            if function.is_defined() && self.live.binary_search(&id).is_err() {
                take_definition(function);
                has_freed |= self.graph.uses[id].addressed_functions().next().is_some();
            }
        }
        // The pointers that the freed functions took are gone too.
        if has_freed {
            self.graph = CallGraph::new(&self.module);
            self.find_live();
        }
    }

    pub fn defined(&self) -> Vec<FunctionId> {
        self.live.iter().copied().filter(|&id| self.module.functions[id].is_defined()).collect()
    }
}

/// Leaves a declaration in the function's place.
pub(crate) fn take_definition(function: &mut ir::Function) -> ir::Function {
    let (name, signature) = (function.name.clone(), function.signature.clone());
    let mut declaration = ir::Function::new(name, function.pos, function.kind, function.linkage, signature);
    (declaration.bounds, declaration.no_return) = (function.bounds.clone(), function.no_return);
    (declaration.is_arithmetic, declaration.spills_to_shared) =
        (function.is_arithmetic, function.spills_to_shared);
    std::mem::replace(function, declaration)
}
