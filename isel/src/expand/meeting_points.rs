//! The functions in which lanes from different places meet: each holds one operation.

use ir::ssa::{BlockData, Terminator};
use ir::{
    CallSite, Callee, Cond, Function, FunctionId, FunctionKind, Inst, Intrinsic, Linkage, Module, Op, Param,
    Signature, Type, Value,
};

use super::Builder;
use super::meetings::Site;
use crate::convergence::Kind;

pub(super) struct MeetingPoints {
    first_id: usize,
    /// Weak in relocatable code, so that the linker keeps one for all objects.
    linkage: Linkage,
    /// Unless some barrier's number is computed, each has its own function: a kernel that computes one takes all 16.
    numbers_barriers: bool,
    functions: Vec<Function>,
}

impl MeetingPoints {
    pub fn new<'a>(module: &Module, mut sites: impl Iterator<Item = &'a Site>, relocatable: bool) -> Self {
        let computes_barrier =
            |site: &Site| matches!(site.kind, Kind::Plain(Op::Barrier { .. }, _)) && site.channel.is_none();
        Self {
            first_id: module.functions.len(),
            linkage: if relocatable { Linkage::Weak } else { Linkage::Internal },
            numbers_barriers: !sites.any(computes_barrier),
            functions: Vec::new(),
        }
    }

    pub fn add_to(self, module: &mut Module) {
        self.functions.into_iter().for_each(|function| _ = module.functions.push(function));
    }

    /// Emits a call that does what `inst` does.
    pub fn call(&mut self, builder: &mut Builder<'_>, inst: &Inst) {
        let is_numbered = self.numbers_barriers && matches!(inst.op, Op::Barrier { .. });
        let number = is_numbered.then(|| builder.function.values.bits(inst.args()[0])).flatten();
        let passed = &inst.args()[usize::from(number.is_some())..];
        let types = |values: &[Value]| values.iter().map(|&value| builder.ty(value)).collect();
        let kind = Kind::of(builder.function, inst);
        // An election may leave out either result.
        let results = if kind == Kind::Elect { vec![Type::B32, Type::Pred] } else { types(inst.results()) };
        let operation = Operation { kind, op: inst.op, number, params: types(passed), results };

        let name = operation.name();
        let index = self.functions.iter().position(|known| known.name == name).unwrap_or_else(|| {
            self.functions.push(operation.function(name, self.linkage, inst.pos));
            self.functions.len() - 1
        });
        let callee = Callee::Direct(FunctionId::from_u32((self.first_id + index) as u32));
        let signature = self.functions[index].signature.clone();
        let site = builder.function.calls.push(CallSite { callee, signature });
        let args: Vec<Value> = passed.iter().map(|&arg| to_word(builder, arg)).collect();
        let words = builder.op_with_results(Op::Call(site), &vec![Type::B32; operation.results.len()], &args);
        for &result in inst.results() {
            // No operation has two results of one type.
            let ty = builder.ty(result);
            let position = operation.results.iter().position(|&given| given == ty).unwrap_or_default();
            let value = from_word(builder, words[position], ty);
            builder.push(Inst::new(Op::Copy, &[result], &[value], inst.pos));
        }
    }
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
    /// Objects from different releases are linked by this name, so it and its signature must not change.
    fn name(&self) -> String {
        let what = match self.kind {
            Kind::Elect => "elect".into(),
            Kind::ClusterArrive => "cluster_arrive".into(),
            Kind::ClusterWait => "cluster_wait".into(),
            Kind::Plain(Op::Barrier { op, counted, .. }, _) => {
                let number = self.number.map_or_else(String::new, |number| format!("_{number}"));
                format!("barrier_{op:?}{}{number}", if counted { "_counted" } else { "" })
            }
            Kind::Plain(Op::Shuffle(mode), _) => format!("shuffle_{mode:?}"),
            Kind::Plain(Op::Vote(mode), _) => format!("vote_{mode:?}"),
            Kind::Plain(Op::Match { all }, ty) => format!("match_{}_{ty:?}", if all { "all" } else { "any" }),
            Kind::Plain(..) => "warp".into(),
        };
        format!("__warpas_meet_{}", what.to_lowercase())
    }

    fn function(&self, name: String, linkage: Linkage, pos: ir::Pos) -> Function {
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
        let (name, result_groups, arg_groups) = match self.kind {
            Kind::Elect => ("elect.sync", vec![2], vec![1]),
            Kind::ClusterWait => ("barrier.cluster.wait", Vec::new(), Vec::new()),
            _ => ("barrier.cluster.arrive", Vec::new(), Vec::new()),
        };
        Op::Intrinsic(
            function.intrinsics.push(Intrinsic { name: name.into(), result_groups, arg_groups }),
            effects,
        )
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
