//! Who calls whom, and which symbols each function names.

use cranelift_entity::{EntityRef, PrimaryMap};
use ir::{Callee, FunctionId, FunctionKind, Op, Signature, Symbol};
use petgraph::graph::DiGraph;
use rustc_hash::FxHashSet;

/// What one function's instructions refer to, each in order of first appearance.
#[derive(Clone, Default)]
pub(crate) struct Uses {
    pub callees: Vec<FunctionId>,
    /// The prototypes of its calls through pointers.
    pub indirect_calls: Vec<Signature>,
    /// The variables and functions whose address it takes.
    pub addresses: Vec<Symbol>,
    pub reserved_shared: bool,
    pub instruction_count: usize,
}

impl Uses {
    pub fn of(function: &ir::Function) -> Self {
        let mut uses = Self::default();
        let (mut called, mut addressed) = (FxHashSet::default(), FxHashSet::default());
        let mut prototypes = FxHashSet::default();
        for inst in function.body.blocks.values().flat_map(|block| &block.insts) {
            uses.instruction_count += 1;
            match inst.op {
                Op::Address(symbol) if addressed.insert(symbol) => uses.addresses.push(symbol),
                Op::Special(special) => uses.reserved_shared |= special.is_in_reserved_shared(),
                Op::Call(site) => match &function.calls[site] {
                    &ir::CallSite { callee: Callee::Direct(callee), .. } => {
                        uses.callees.extend(called.insert(callee).then_some(callee));
                    }
                    indirect if prototypes.insert(&indirect.signature) => {
                        uses.indirect_calls.push(indirect.signature.clone());
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        uses
    }

    pub fn addressed_functions(&self) -> impl Iterator<Item = FunctionId> + '_ {
        self.addresses.iter().filter_map(|&symbol| as_function(symbol))
    }

    pub fn variables(&self) -> impl Iterator<Item = ir::VariableId> + '_ {
        self.addresses.iter().filter_map(|&symbol| match symbol {
            Symbol::Variable(variable) => Some(variable),
            Symbol::Function(_) => None,
        })
    }
}

fn as_function(symbol: Symbol) -> Option<FunctionId> {
    match symbol {
        Symbol::Function(function) => Some(function),
        Symbol::Variable(_) => None,
    }
}

pub(crate) struct CallGraph {
    pub uses: PrimaryMap<FunctionId, Uses>,
    /// The device functions whose address is taken, which any call through a pointer may reach.
    /// Those that code takes come first, then those in initialisers, as ptxas numbers them.
    pub pointer_targets: Vec<FunctionId>,
}

impl CallGraph {
    pub fn new(module: &ir::Module) -> Self {
        let uses: PrimaryMap<_, _> = module.functions.values().map(Uses::of).collect();
        let in_data = module.variables.values().flat_map(|variable| &variable.addresses);
        let taken = uses.values().flat_map(Uses::addressed_functions);
        let mut seen = FxHashSet::default();
        let pointer_targets = taken
            .chain(in_data.filter_map(|address| as_function(address.symbol)))
            .filter(|&function| {
                module.functions[function].kind == FunctionKind::Device && seen.insert(function)
            })
            .collect();
        Self { uses, pointer_targets }
    }

    /// The functions that `caller` may call.
    pub fn successors(&self, caller: FunctionId) -> impl Iterator<Item = FunctionId> + '_ {
        let uses = &self.uses[caller];
        let by_pointer = if uses.indirect_calls.is_empty() { &[] } else { self.pointer_targets.as_slice() };
        uses.callees.iter().chain(by_pointer).copied()
    }

    /// `roots` and all that they may call, nearest first.
    pub fn reachable(&self, roots: impl IntoIterator<Item = FunctionId>) -> Vec<FunctionId> {
        let mut seen = FxHashSet::default();
        let mut found: Vec<_> = roots.into_iter().filter(|&root| seen.insert(root)).collect();
        let (mut next, mut has_pointer_targets) = (0, false);
        while let Some(&caller) = found.get(next) {
            let uses = &self.uses[caller];
            found.extend(uses.callees.iter().filter(|&&callee| seen.insert(callee)));
            if !uses.indirect_calls.is_empty() && !std::mem::replace(&mut has_pointer_targets, true) {
                found.extend(self.pointer_targets.iter().filter(|&&callee| seen.insert(callee)));
            }
            next += 1;
        }
        found
    }

    /// The sets of mutually recursive functions, callees first. A function in no cycle is a set alone.
    pub fn components(&self, through_pointers: bool) -> Vec<Vec<FunctionId>> {
        // One further node stands for "any pointer target", which keeps the number of edges linear.
        let pointer = self.uses.len();
        let mut graph = DiGraph::<(), ()>::with_capacity(pointer + 1, 0);
        let nodes: Vec<_> = (0..=pointer).map(|_| graph.add_node(())).collect();
        for (caller, uses) in self.uses.iter() {
            let by_pointer = (through_pointers && !uses.indirect_calls.is_empty()).then_some(pointer);
            for callee in uses.callees.iter().map(|callee| callee.index()).chain(by_pointer) {
                graph.add_edge(nodes[caller.index()], nodes[callee], ());
            }
        }
        for target in &self.pointer_targets {
            graph.add_edge(nodes[pointer], nodes[target.index()], ());
        }
        // Unlike Tarjan's, this one does not recurse.
        let components = petgraph::algo::kosaraju_scc(&graph).into_iter().map(|component| {
            let members = component.into_iter().map(|node| node.index()).filter(|&index| index != pointer);
            members.map(FunctionId::new).collect::<Vec<_>>()
        });
        components.filter(|members| !members.is_empty()).collect()
    }

    /// Splits `functions` into rounds, so that a function's direct callees are in earlier rounds unless
    /// they are recursive with it. The functions of one round can be worked on at the same time.
    pub fn rounds(&self, functions: &[FunctionId]) -> Vec<Vec<FunctionId>> {
        if functions.iter().all(|&function| self.uses[function].callees.is_empty()) {
            return vec![functions.to_vec()];
        }
        // Each function's round, plus one.
        let mut heights = vec![0; self.uses.len()];
        for members in self.components(false) {
            let callees = members.iter().flat_map(|&member| &self.uses[member].callees);
            let height = callees.map(|callee| heights[callee.index()]).max().unwrap_or(0) + 1;
            members.iter().for_each(|member| heights[member.index()] = height);
        }
        let mut rounds = vec![Vec::new(); heights.iter().copied().max().unwrap_or(0)];
        functions.iter().for_each(|&function| rounds[heights[function.index()] - 1].push(function));
        rounds.retain(|round| !round.is_empty());
        rounds
    }
}
