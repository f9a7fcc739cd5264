//! The functions in which lanes from different places meet: each holds one operation.
//!
//! Objects must also meet those of ptxas. Up to sm_89 its lanes wait in weak functions, so there ours pass the
//! operation on to the function of ptxas's name, and define that too. On sm_90 ours become collective sequences.

use ir::ssa::{BlockData, Terminator};
use ir::{
    BarrierOp, CallSite, Callee, Cond, Function, FunctionId, FunctionKind, Inst, Intrinsic, IntrinsicOp,
    Linkage, Module, Op, Param, Pos, ReduceOp, ShuffleMode, Sign, Signature, Type, Value, VoteMode,
};
use sass::Target;

use super::meetings::Site;
use super::{Builder, reductions, rewrite};
use crate::convergence::{Kind, warp_op};

const BARRIERS: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
enum Company {
    /// A whole program.
    Ours,
    WeakFunctions,
    Collectives,
}

pub(super) struct MeetingPoints {
    first_id: usize,
    company: Company,
    /// Unless some barrier's number is computed, each has its own function: a kernel that computes one takes all 16.
    numbers_barriers: bool,
    functions: Vec<Function>,
}

impl MeetingPoints {
    pub fn new<'a>(
        module: &Module,
        mut sites: impl Iterator<Item = &'a Site>,
        target: Target,
        relocatable: bool,
    ) -> Self {
        let computes_barrier =
            |site: &Site| matches!(site.kind, Kind::Plain(Op::Barrier { .. }, _)) && site.channel.is_none();
        let company = match target.has_collective_regions() {
            _ if !relocatable => Company::Ours,
            true => Company::Collectives,
            false => Company::WeakFunctions,
        };
        let numbers_barriers = !sites.any(computes_barrier);
        Self { first_id: module.functions.len(), company, numbers_barriers, functions: Vec::new() }
    }

    pub fn add_to(self, module: &mut Module) {
        self.functions.into_iter().for_each(|function| _ = module.functions.push(function));
    }

    /// Emits a call that does what `inst` does.
    pub fn call(&mut self, builder: &mut Builder<'_>, inst: &Inst) {
        let written = Operation::as_written(builder.function, inst);
        let shared = Operation::shared(builder.function, inst, self.numbers_barriers);
        let is_reduction = matches!(inst.op, Op::Reduce(_));
        // ptxas tells apart forms that may meet. Each goes by its name, and our definition brings them together.
        let values = if self.company == Company::WeakFunctions
            && (is_reduction || written.name_in_ptxas() != shared.name_in_ptxas())
        {
            self.invoke(builder, inst, &written, written.name_in_ptxas(), |points, function| {
                rewrite(function, |_, _, inst| matches!(inst.op, Op::Reduce(_)), reductions::by_shuffles);
                pass_on(function, |builder, inst| points.invoke_ours(builder, inst));
            })
        } else {
            self.invoke_ours(builder, inst)
        };
        for (&result, value) in inst.results().iter().zip(values) {
            builder.push(Inst::new(Op::Copy, &[result], &[value], inst.pos));
        }
    }

    fn invoke_ours(&mut self, builder: &mut Builder<'_>, inst: &Inst) -> Vec<Value> {
        let shared = Operation::shared(builder.function, inst, self.numbers_barriers);
        self.invoke(builder, inst, &shared, shared.name(), |points, function| match points.company {
            Company::Ours => {}
            Company::Collectives => function.is_collective = true,
            Company::WeakFunctions => pass_on(function, |builder, inst| {
                let written = Operation::as_written(builder.function, inst);
                points.invoke(builder, inst, &written, written.name_in_ptxas(), |_, _| {})
            }),
        })
    }

    /// Calls the function `name` for the results of `inst`. If it is new, it holds `operation` as `adapt` leaves it.
    fn invoke(
        &mut self,
        builder: &mut Builder<'_>,
        inst: &Inst,
        operation: &Operation,
        name: String,
        adapt: impl FnOnce(&mut Self, &mut Function),
    ) -> Vec<Value> {
        let index = self.functions.iter().position(|known| known.name == name).unwrap_or_else(|| {
            // The linker keeps one weak function for all objects.
            let linkage = if self.company == Company::Ours { Linkage::Internal } else { Linkage::Weak };
            let mut function = operation.function(name, linkage, inst.pos);
            adapt(self, &mut function);
            self.functions.push(function);
            self.functions.len() - 1
        });
        let callee = Callee::Direct(FunctionId::from_u32((self.first_id + index) as u32));
        let signature = self.functions[index].signature.clone();
        let site = builder.function.calls.push(CallSite { callee, signature, is_slow_path: true });
        let passed = &inst.args()[usize::from(operation.number.is_some())..];
        let args: Vec<Value> = passed.iter().map(|&arg| to_word(builder, arg)).collect();
        let words = builder.op_with_results(Op::Call(site), &vec![Type::B32; operation.results.len()], &args);
        let value = |&result: &Value| {
            // No operation has two results of one type.
            let ty = builder.ty(result);
            let position = operation
                .results
                .iter()
                .position(|&given| given == ty)
                .expect("a shared operation gives every result");
            from_word(builder, words[position], ty)
        };
        inst.results().iter().map(value).collect()
    }
}

/// Replaces the function's warp operations by calls.
fn pass_on(function: &mut Function, call: impl FnMut(&mut Builder<'_>, &Inst) -> Vec<Value>) {
    rewrite(function, |function, _, inst| warp_op(function, inst).is_some(), call);
    // A cold call has no region of its own, in which lanes with different masks would wait for each other.
    function.body.blocks.values_mut().for_each(|data| data.cold = true);
}

struct Operation {
    kind: Kind,
    op: Op,
    /// A barrier's first operand, if it is not a parameter.
    number: Option<u64>,
    params: Vec<Type>,
    results: Vec<Type>,
}

impl Operation {
    fn new(function: &Function, inst: &Inst, is_numbered: bool) -> Self {
        let number = is_numbered.then(|| function.values.bits(inst.args()[0])).flatten();
        let number = number.filter(|&number| number < BARRIERS);
        let types = |values: &[Value]| values.iter().map(|&value| function.values.ty(value)).collect();
        let (params, results) = (types(&inst.args()[usize::from(number.is_some())..]), types(inst.results()));
        Self { kind: Kind::of(function, inst), op: inst.op, number, params, results }
    }

    /// With the distinctions that ptxas makes.
    fn as_written(function: &Function, inst: &Inst) -> Self {
        Self::new(
            function,
            inst,
            matches!(inst.op, Op::Barrier { op: BarrierOp::Sync | BarrierOp::Arrive, .. }),
        )
    }

    /// The one for all forms of its kind.
    fn shared(function: &Function, inst: &Inst, numbers_barriers: bool) -> Self {
        let mut shared = Self::new(function, inst, numbers_barriers && matches!(inst.op, Op::Barrier { .. }));
        if shared.kind == Kind::Elect || matches!(inst.op, Op::Shuffle(_) | Op::Match { all: true }) {
            shared.results = vec![Type::B32, Type::Pred];
        }
        shared
    }

    /// Objects from different releases are linked by this name, so it and its signature must not change.
    fn name(&self) -> String {
        let what = match self.kind {
            Kind::Elect => "elect".into(),
            Kind::ClusterArrive => "cluster_arrive".into(),
            Kind::ClusterWait => "cluster_wait".into(),
            Kind::Plain(Op::Barrier { op, counted, .. }, _) => {
                format!("barrier_{op:?}{}{}", if counted { "_counted" } else { "" }, self.number_suffix())
            }
            Kind::Plain(Op::Shuffle(mode), _) => format!("shuffle_{mode:?}"),
            Kind::Plain(Op::Vote(mode), _) => format!("vote_{mode:?}"),
            Kind::Plain(Op::Match { all }, ty) => format!("match_{}_{ty:?}", if all { "all" } else { "any" }),
            Kind::Plain(Op::Reduce(op), _) => format!("reduce_{}", reduction_name(op)),
            Kind::Plain(..) => "warp".into(),
        };
        format!("__warpas_meet_{}", what.to_lowercase())
    }

    fn name_in_ptxas(&self) -> String {
        let what = match self.op {
            Op::Reduce(op) => return format!("__cuda_reduxsync_{}", reduction_name(op)),
            Op::Barrier { op, counted, .. } => {
                let what = match op {
                    BarrierOp::Sync => format!("sync{}", self.number_suffix()),
                    BarrierOp::Arrive => format!("arrive{}", self.number_suffix()),
                    BarrierOp::PopCount => "red_popc".into(),
                    BarrierOp::And | BarrierOp::Or => format!("red_{op:?}"),
                };
                format!("barrier_{what}{}", if counted { "_count" } else { "" })
            }
            Op::Shuffle(ShuffleMode::Butterfly) => "shflsync_bfly".into(),
            Op::Shuffle(ShuffleMode::Index) => "shflsync_idx".into(),
            Op::Shuffle(mode) => format!("shflsync_{mode:?}"),
            Op::Vote(VoteMode::Uniform) => "votesync_uni".into(),
            Op::Vote(mode) => format!("votesync_{mode:?}"),
            Op::Match { all } => {
                format!("matchsync_{}_{:?}", if all { "all" } else { "any" }, self.params[0])
            }
            _ => "warpsync".into(),
        };
        format!("__cuda_sm70_{}{}", what.to_lowercase(), if self.results.len() > 1 { "_p" } else { "" })
    }

    fn number_suffix(&self) -> String {
        self.number.map_or_else(String::new, |number| format!("_{number}"))
    }

    fn function(&self, name: String, linkage: Linkage, pos: Pos) -> Function {
        let carriers =
            |types: &[Type]| types.iter().map(|&ty| Param::scalar(ty.bits().max(32) / 8)).collect();
        let signature = Signature::new(carriers(&self.params), carriers(&self.results));
        let mut function = Function::new(name, pos, FunctionKind::Device, linkage, signature);
        function.no_inline = true;
        let op = self.op_in(&mut function);
        let carried = function.signature.params.iter().flat_map(|param| param.value_types());
        let params: Vec<Value> = carried.map(|ty| function.values.fresh(ty)).collect();
        let entry = BlockData { params: params.clone(), ..BlockData::new(Terminator::Unreachable, pos) };
        let block = function.body.blocks.push(entry);
        let mut builder = Builder::at_end_of(&mut function, block);
        let mut args = Vec::from_iter(self.number.map(|number| builder.constant(Type::B32, number)));
        args.extend(
            params.into_iter().zip(&self.params).map(|(word, &ty)| from_word(&mut builder, word, ty)),
        );
        let results = builder.op_with_results(op, &self.results, &args);
        let words = results.into_iter().map(|result| to_word(&mut builder, result)).collect();
        builder.end(Terminator::Return(words));
        function
    }

    /// An intrinsic takes its default form, whose memory order is the strongest.
    fn op_in(&self, function: &mut Function) -> Op {
        let Op::Intrinsic(_, effects) = self.op else { return self.op };
        let (op, name, result_groups, arg_groups) = match self.kind {
            Kind::Plain(..) => unreachable!("an intrinsic has a kind of its own"),
            Kind::Elect => (IntrinsicOp::Elect, "elect.sync", vec![2], vec![1]),
            Kind::ClusterWait => (IntrinsicOp::ClusterWait, "barrier.cluster.wait", vec![], vec![]),
            Kind::ClusterArrive => {
                (IntrinsicOp::ClusterArrive { relaxed: false }, "barrier.cluster.arrive", vec![], vec![])
            }
        };
        let intrinsic = Intrinsic { op, aligned: false, name: name.into(), result_groups, arg_groups };
        Op::Intrinsic(function.intrinsics.push(intrinsic), effects)
    }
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

fn reduction_name(op: ReduceOp) -> String {
    let (what, sign) = match op {
        ReduceOp::Add(sign) => ("add", sign),
        ReduceOp::Min(sign) => ("min", sign),
        ReduceOp::Max(sign) => ("max", sign),
        ReduceOp::And | ReduceOp::Or | ReduceOp::Xor => return format!("b32_{op:?}").to_lowercase(),
    };
    format!("{}_{what}", if sign == Sign::Signed { "s32" } else { "u32" })
}
