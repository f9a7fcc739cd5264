//! Lets lanes exchange data from different places in the code.
//!
//! PTX lets a `shfl.sync` in one arm of a branch meet one in the other arm, but the hardware exchanges
//! only among lanes at one instruction. Where that could happen, a run of such operations first tests
//! whether all of its lanes are present. If not, it calls a function that all those places share.

use std::ops::Range;

use ir::ssa::{BlockData, Instruction, Terminator};
use ir::{
    Block, CallSite, Callee, Cond, Function, FunctionId, FunctionKind, Inst, Linkage, Module, Op, Param,
    Signature, Type, Value,
};
use sass::Target;

use super::{Builder, settle};
use crate::convergence::{Lanes, warp_op};

/// A run ends after this many instructions of other kinds, which bounds what is duplicated.
const MAX_GAP: usize = 24;

/// Operations complete each other if they have the same opcode and the same type of data.
type Kind = (Op, Type);

fn kind_of(function: &Function, inst: &Inst) -> Option<Kind> {
    matches!(inst.op, Op::Shuffle(_) | Op::Vote(_) | Op::Match { .. } | Op::Reduce(_))
        .then(|| (inst.op, function.values.ty(inst.args()[0])))
}

/// An instruction, by block and position.
type Site = (Kind, Block, usize);

/// Keeps the sites whose kind occurs in more than one block.
fn retain_paired(sites: &mut Vec<Site>) {
    let mut kinds: Vec<(Kind, Block, bool)> = Vec::new();
    for &(kind, block, _) in sites.iter() {
        match kinds.iter_mut().find(|known| known.0 == kind) {
            Some((_, first, paired)) => *paired |= *first != block,
            None => kinds.push((kind, block, false)),
        }
    }
    sites.retain(|site| kinds.iter().any(|&(kind, _, paired)| paired && kind == site.0));
}

fn has_paired_sites(function: &Function) -> bool {
    let blocks = function.body.blocks.iter();
    let insts = blocks.flat_map(|(block, data)| data.insts.iter().map(move |inst| (block, inst)));
    let mut sites: Vec<Site> =
        insts.filter_map(|(block, inst)| Some((kind_of(function, inst)?, block, 0))).collect();
    retain_paired(&mut sites);
    !sites.is_empty()
}

fn divergent_sites(function: &mut Function, target: Target) -> Vec<Site> {
    let convergence = settle(function, target);
    let mut sites = Vec::new();
    for &block in convergence.order() {
        let mut lanes = convergence.lanes_at_start(block);
        for (position, inst) in function.body[block].insts.iter().enumerate() {
            lanes = convergence.lanes_after(function, inst, lanes);
            sites.extend(
                kind_of(function, inst)
                    .filter(|_| lanes != Lanes::Converged)
                    .map(|kind| (kind, block, position)),
            );
        }
    }
    retain_paired(&mut sites);
    sites
}

/// Runs on the whole module after optimisation, because it adds functions.
pub fn share_exchanges(module: &mut Module, target: Target) {
    let mut shared = Shared { first_id: module.functions.len(), functions: Vec::new() };
    for function in module.functions.values_mut().filter(|function| has_paired_sites(function)) {
        let sites = divergent_sites(function, target);
        for of_block in sites.chunk_by(|a, b| a.1 == b.1) {
            let block = of_block[0].1;
            let runs = runs(function, block, of_block.iter().map(|site| site.2));
            Builder::rebuild(function, block, runs, |builder, run| shared.version(builder, &run));
        }
    }
    for (_, function) in shared.functions {
        module.functions.push(function);
    }
}

fn runs(function: &Function, block: Block, positions: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    let insts = &function.body[block].insts;
    let mut runs: Vec<Range<usize>> = Vec::new();
    for position in positions {
        let continues = |run: &Range<usize>| {
            let is_plain = |inst: &Inst| warp_op(function, inst).is_none() && !matches!(inst.op, Op::Call(_));
            position - run.end <= MAX_GAP
                && insts[run.start].args().last() == insts[position].args().last()
                && insts[run.end..position].iter().all(is_plain)
        };
        match runs.last_mut() {
            Some(run) if continues(run) => run.end = position + 1,
            _ => runs.push(position..position + 1),
        }
    }
    runs
}

struct Shared {
    first_id: usize,
    functions: Vec<(Kind, Function)>,
}

impl Shared {
    fn version(&mut self, builder: &mut Builder<'_>, run: &[Inst]) {
        let mask = run[0].args()[run[0].args().len() - 1];
        let active = builder.op(Op::ActiveMask, Type::B32, &[]);
        let present = builder.op(Op::And, Type::B32, &[active, mask]);
        let all_present = builder.op(Op::Compare(Cond::Eq), Type::Pred, &[present, mask]);
        let apart = |builder: &mut Builder<'_>| {
            builder.function.body[builder.block].cold = true;
            copy_run(builder, run, |builder, inst| match kind_of(builder.function, &inst) {
                Some(kind) => self.call(builder, kind, &inst),
                None => builder.push(inst),
            })
        };
        builder.choose(all_present, |builder| copy_run(builder, run, Builder::push), apart);
        builder.function.body[builder.block].params = run.iter().flat_map(Inst::results).copied().collect();
    }

    fn call(&mut self, builder: &mut Builder<'_>, kind: Kind, inst: &Inst) {
        let index = self.functions.iter().position(|known| known.0 == kind).unwrap_or_else(|| {
            self.functions.push((kind, shared_function(builder.function, inst, self.functions.len())));
            self.functions.len() - 1
        });
        let callee = Callee::Direct(FunctionId::from_u32((self.first_id + index) as u32));
        let site = builder
            .function
            .calls
            .push(CallSite { callee, signature: self.functions[index].1.signature.clone() });
        let args: Vec<Value> = inst.args().iter().map(|&arg| to_word(builder, arg)).collect();
        let words = builder.op_with_results(Op::Call(site), &vec![Type::B32; inst.results().len()], &args);
        for (&result, word) in inst.results().iter().zip(words) {
            let value = from_word(builder, word, builder.ty(result));
            builder.push(Inst::new(Op::Copy, &[result], &[value], inst.pos));
        }
    }
}

/// Emits the run with new names for its results, and returns those.
fn copy_run<'a>(
    builder: &mut Builder<'a>,
    run: &[Inst],
    mut emit: impl FnMut(&mut Builder<'a>, Inst),
) -> Vec<Value> {
    let mut names = Vec::new();
    let mut renamed = rustc_hash::FxHashMap::default();
    for mut inst in run.iter().cloned() {
        inst.uses_mut().iter_mut().for_each(|value| *value = *renamed.get(value).unwrap_or(value));
        for result in inst.defs_mut() {
            let fresh = builder.function.values.fresh(builder.ty(*result));
            renamed.insert(*result, fresh);
            names.push(fresh);
            *result = fresh;
        }
        emit(builder, inst);
    }
    names
}

/// Calls carry predicates as words.
fn to_word(builder: &mut Builder<'_>, value: Value) -> Value {
    let (one, zero) = (builder.word(1), builder.word(0));
    if builder.ty(value) == Type::Pred {
        builder.op(Op::Select, Type::B32, &[value, one, zero])
    } else {
        value
    }
}

fn from_word(builder: &mut Builder<'_>, word: Value, ty: Type) -> Value {
    if ty == Type::Pred { builder.with_constant(Op::Compare(Cond::Ne), word, 0) } else { word }
}

/// A function that does what `inst` of `caller` does.
fn shared_function(caller: &Function, inst: &Inst, number: usize) -> Function {
    let types = |values: &[Value]| values.iter().map(|&value| caller.values.ty(value)).collect::<Vec<_>>();
    let (arg_types, result_types) = (types(inst.args()), types(inst.results()));
    let carrier = |&ty: &Type| {
        let size = if ty == Type::B64 { 8 } else { 4 };
        Param { size, align: size, aggregate: false, float: false, pointee: None }
    };
    let signature = Signature {
        params: arg_types.iter().map(carrier).collect(),
        results: result_types.iter().map(carrier).collect(),
    };
    let name = format!("__warpas_exchange_{number}");
    let mut function = Function::new(name, inst.pos, FunctionKind::Device, Linkage::Internal, signature);
    function.no_inline = true;
    let carried = function.signature.params.iter().flat_map(|param| param.value_types());
    let params: Vec<Value> = carried.map(|ty| function.values.fresh(ty)).collect();
    let block = function
        .body
        .blocks
        .push(BlockData { params: params.clone(), ..BlockData::new(Terminator::Unreachable, inst.pos) });
    let mut builder = Builder::at_end_of(&mut function, block);
    let args: Vec<Value> =
        params.into_iter().zip(arg_types).map(|(word, ty)| from_word(&mut builder, word, ty)).collect();
    let results = builder.op_with_results(inst.op, &result_types, &args);
    let words = results.into_iter().map(|result| to_word(&mut builder, result)).collect();
    builder.end(Terminator::Return(words));
    function
}
