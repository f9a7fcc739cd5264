//! Inlining, callees first. A callee is simplified before it is copied, so that unoptimised input does not
//! multiply. Recursive and `.noinline` functions stay calls, as do large ones with several call sites.
//! Functions that are no longer called stay in the module.

use cranelift_entity::EntityRef;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Context;
use crate::intrinsic::StackOp;
use crate::settings::Optimizer;
use crate::ssa::{BlockData, Edge, Instruction, SsaValue, Terminator};
use crate::{
    Block, CallSiteId, Callee, Function, FunctionId, FunctionKind, Hardware, Inst, IntrinsicId, IntrinsicOp,
    Linkage, Module, Op, Param, Settings, SlotId, Value,
};

/// Nothing more is inlined into a function of this size.
const MAX_CALLER: usize = 100_000;
/// Each level of a chain of calls is copied once for every level above it, so a chain is cut after this many.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy)]
struct Inlinable {
    size: usize,
    /// The levels of calls that were inlined into it.
    depth: usize,
    was_unoptimised: bool,
    /// Its call sites in device functions. One kernel may reach them all.
    nested_sites: usize,
}

impl Inlinable {
    fn is_worth_it(
        self,
        own_sites: usize,
        caller: FunctionKind,
        is_cold: bool,
        settings: &Optimizer,
    ) -> bool {
        // Unoptimised helpers are called from everywhere, mostly by functions that a given kernel never reaches.
        let sites = match caller {
            _ if self.was_unoptimised => own_sites,
            FunctionKind::Kernel => own_sites + self.nested_sites,
            FunctionKind::Device => own_sites.max(self.nested_sites),
        };
        let allowance = match self.was_unoptimised {
            true => settings.inline_unoptimised_growth_limit,
            false => settings.inline_growth_limit,
        };
        let is_too_deep = caller == FunctionKind::Device && self.depth >= MAX_DEPTH;
        self.size <= settings.inline_small_size
            || (self.size * (sites - 1) <= allowance && !is_cold && !is_too_deep)
    }
}

fn direct_callee(function: &Function, inst: &Inst) -> Option<FunctionId> {
    let Op::Call(site) = inst.op else { return None };
    let Callee::Direct(callee) = function.calls[site].callee else { return None };
    Some(callee)
}

fn callees(function: &Function) -> Vec<FunctionId> {
    if function.calls.is_empty() {
        return Vec::new();
    }
    function.insts().filter_map(|inst| direct_callee(function, inst)).collect()
}

/// In `relocatable` code a weak function may be replaced by the linker, so it stays a call.
pub fn inline<'a>(
    module: &mut Module,
    settings_of: impl Fn(&Function) -> &'a Settings,
    hardware: &Hardware,
    relocatable: bool,
) {
    if module.functions.values().all(|function| function.calls.is_empty()) {
        return;
    }
    let mut graph = DiGraph::<(), ()>::new();
    module.functions.keys().for_each(|_| _ = graph.add_node(()));
    let mut is_called = vec![false; module.functions.len()];
    let mut nested_sites = vec![0; module.functions.len()];
    for (id, function) in module.functions.iter() {
        for callee in callees(function) {
            graph.add_edge(NodeIndex::new(id.index()), NodeIndex::new(callee.index()), ());
            is_called[callee.index()] = true;
            nested_sites[callee.index()] += usize::from(function.kind == FunctionKind::Device);
        }
    }
    let mut inlinable = vec![None; module.functions.len()];
    for component in kosaraju_scc(&graph) {
        for &node in &component {
            let id = FunctionId::new(node.index());
            let settings = settings_of(&module.functions[id]);
            let depth = inline_callees(module, id, &inlinable, &settings.optimizer);
            let function = &mut module.functions[id];
            let stays_a_call = component.len() > 1
                || graph.contains_edge(node, node)
                || function.no_inline
                || (relocatable && function.linkage == Linkage::Weak)
                || function
                    .intrinsics
                    .values()
                    .any(|intrinsic| intrinsic.op == IntrinsicOp::Stack(StackOp::Alloca));
            if is_called[id.index()] && function.is_defined() && !stays_a_call {
                let context = Context { variables: &module.variables, settings, hardware };
                let written_size = function.insts().count();
                let had_slots = !function.slots.is_empty();
                super::simplify(function, &context);
                super::promote_slots(function, &context);
                let size = function.insts().count() + function.body.blocks.len();
                let was_unoptimised =
                    had_slots && size * 3 < written_size * settings.optimizer.inline_unoptimised_thirds;
                inlinable[id.index()] =
                    Some(Inlinable { size, depth, was_unoptimised, nested_sites: nested_sites[id.index()] });
            }
        }
    }
}

/// Returns how many levels of calls the function now holds.
fn inline_callees(
    module: &mut Module,
    id: FunctionId,
    inlinable: &[Option<Inlinable>],
    settings: &Optimizer,
) -> usize {
    let mut called = callees(&module.functions[id]);
    called.retain(|callee| inlinable[callee.index()].is_some());
    if called.is_empty() {
        return 0;
    }
    called.sort_unstable();
    let site_count = |callee| {
        called.partition_point(|&other| other <= callee) - called.partition_point(|&other| other < callee)
    };
    let placeholder = &module.functions[id];
    let placeholder = Function::new(
        String::new(),
        placeholder.pos,
        placeholder.kind,
        placeholder.linkage,
        Default::default(),
    );
    let mut caller = std::mem::replace(&mut module.functions[id], placeholder);
    let (mut size, mut depth) = (caller.insts().count(), 0);
    for block in caller.body.blocks.keys() {
        // From the end, so that each split moves only the instructions up to the next call.
        for position in (0..caller.body[block].insts.len()).rev() {
            let inst = &caller.body[block].insts[position];
            if let Some(callee) = direct_callee(&caller, inst)
                && let Some(found) = inlinable[callee.index()]
                && found.is_worth_it(site_count(callee), caller.kind, caller.body[block].cold, settings)
                && size + found.size <= MAX_CALLER
                && matches_signature(&caller, inst, &module.functions[callee])
            {
                splice(&mut caller, block, position, &module.functions[callee]);
                (size, depth) = (size + found.size, depth.max(found.depth + 1));
            }
        }
    }
    module.functions[id] = caller;
    depth
}

fn matches_signature(caller: &Function, call: &Inst, callee: &Function) -> bool {
    let fit = |values: &[Value], params: &[Param]| {
        values
            .iter()
            .map(|&value| caller.values.ty(value))
            .eq(params.iter().flat_map(|param| param.value_types()))
    };
    call.guard().is_none()
        && fit(call.args(), &callee.signature.params)
        && fit(call.results(), &callee.signature.results)
}

/// Replaces the call at `position` of `block` by a copy of `callee`.
fn splice(caller: &mut Function, block: Block, position: usize, callee: &Function) {
    let first_block = caller.body.blocks.len();
    let after = Block::new(first_block + callee.body.blocks.len());
    let data = &mut caller.body[block];
    let insts = data.insts.split_off(position + 1);
    let call = data.insts.remove(position);
    let enter = Terminator::Jump(Edge { target: Block::new(first_block), args: call.args().to_vec() });
    let rest = BlockData {
        params: call.results().to_vec(),
        insts,
        cold: data.cold,
        ..BlockData::new(
            std::mem::replace(&mut data.terminator, enter),
            std::mem::replace(&mut data.end_pos, call.pos),
        )
    };

    let (first_slot, first_call, first_intrinsic) =
        (caller.slots.len(), caller.calls.len(), caller.intrinsics.len());
    callee.slots.values().for_each(|&slot| _ = caller.slots.push(slot));
    callee.calls.values().for_each(|site| _ = caller.calls.push(site.clone()));
    callee.intrinsics.values().for_each(|intrinsic| _ = caller.intrinsics.push(intrinsic.clone()));
    let mut copies = vec![None; callee.values.count()];
    let mut rename = |value: &mut Value| {
        let ty = callee.values.ty(*value);
        *value = match value.index() {
            Some(index) => *copies[index].get_or_insert_with(|| caller.values.fresh(ty)),
            None => caller.values.constant(ty, callee.values.bits(*value).unwrap_or(0)),
        };
    };
    for original in callee.body.blocks.values() {
        let mut copy = original.clone();
        copy.cold |= rest.cold;
        copy.params.iter_mut().chain(copy.terminator.uses_mut()).for_each(&mut rename);
        for inst in &mut copy.insts {
            inst.defs_mut().iter_mut().for_each(&mut rename);
            inst.uses_mut().iter_mut().for_each(&mut rename);
            match &mut inst.op {
                Op::SlotAddress(slot) => *slot = SlotId::new(first_slot + slot.index()),
                Op::Call(site) => *site = CallSiteId::new(first_call + site.index()),
                Op::Intrinsic(id, _) => *id = IntrinsicId::new(first_intrinsic + id.index()),
                _ => {}
            }
        }
        for edge in copy.terminator.edges_mut() {
            edge.target = Block::new(first_block + edge.target.index());
        }
        if let Terminator::Return(results) = &mut copy.terminator {
            copy.terminator = Terminator::Jump(Edge { target: after, args: std::mem::take(results) });
        }
        caller.body.blocks.push(copy);
    }
    caller.body.blocks.push(rest);
}
