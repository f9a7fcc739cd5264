//! Turns generic accesses into accesses of the space that their pointer came from.
//!
//! A pointer's space follows it through copies, selects, block parameters, and sums with values that are
//! not pointers. Each shared, local, constant or parameter pointer gets a twin that holds its 32-bit address,
//! and dead-code removal keeps whichever of the two is used. Afterwards global pointers are plain values.

mod choices;
mod origins;

use self::origins::{Origin, Origins};
use crate::ssa::{Cfg, Incoming, SsaValue};
use crate::{Function, FunctionKind, Inst, Op, Space, Type, Value};

impl Origins {
    fn known(&self, value: Value) -> Option<Space> {
        if let Origin::Pointer(space) = self.get(value) { Some(space) } else { None }
    }

    fn has_twin(&self, value: Value) -> bool {
        self.known(value).is_some_and(|space| space != Space::Global)
    }
}

/// Returns whether more changed than that conversions of global pointers became copies.
pub(super) fn run(function: &mut Function) -> bool {
    let needs_a_space = |inst: &Inst| {
        matches!(inst.op, Op::FromGeneric(_) | Op::IsSpace(_))
            || inst.op.access().is_some_and(|access| access.space == Space::Generic)
    };
    if !function.insts().any(needs_a_space) {
        let insts = function.body.blocks.values_mut().flat_map(|data| &mut data.insts);
        insts.filter(|inst| inst.op == Op::ToGeneric(Space::Global)).for_each(|inst| inst.op = Op::Copy);
        return false;
    }
    if function.kind != FunctionKind::Kernel
        && !function.insts().any(|inst| matches!(inst.op, Op::ToGeneric(_)))
    {
        return false;
    }
    let cfg = Cfg::new(&function.body);
    let incoming = Incoming::new(&cfg);
    let mut origins = Origins::new(function, &cfg, &incoming);
    if choices::split(function, &cfg, &incoming, &origins) {
        origins = Origins::new(function, &cfg, &incoming);
    }
    let Function { body, values, .. } = function;
    let twins: Vec<Value> = (0..values.count())
        .map(Value::from_index)
        .map(|value| if origins.has_twin(value) { values.fresh(Type::B32) } else { value })
        .collect();
    let twin = |value: Value| value.index().map_or(value, |index| twins[index]);

    for &block in cfg.order() {
        for position in 0..body[block].params.len() {
            let param = body[block].params[position];
            if origins.has_twin(param) {
                body[block].params.push(twin(param));
                for &(from, index) in incoming.of(block) {
                    let args = &mut body[from].terminator.edges_mut()[index as usize].args;
                    args.push(twin(args[position]));
                }
            }
        }
        for mut inst in std::mem::take(&mut body[block].insts) {
            let out = &mut body[block].insts;
            if let [result] = *inst.results()
                && origins.has_twin(result)
            {
                let mut narrow = |&arg: &Value| match values.ty(arg) {
                    Type::B64 if !origins.has_twin(arg) => {
                        values.emit(out, Op::Low, Type::B32, &[arg], inst.pos)
                    }
                    _ => twin(arg),
                };
                let args: Vec<Value> = inst.args().iter().map(&mut narrow).collect();
                let op = if matches!(inst.op, Op::ToGeneric(_)) { Op::Copy } else { inst.op };
                out.push(Inst::new(op, &[twin(result)], &args, inst.pos));
            }
            let pointer = inst.args().first().copied();
            let is_access = inst.op.access().is_some();
            let space_of = |pointer| match origins.get(pointer) {
                Origin::Plain if is_access && !pointer.is_constant() => Some(Space::Global),
                _ => origins.known(pointer),
            };
            match (&mut inst.op, pointer.and_then(|pointer| Some((twin(pointer), space_of(pointer)?)))) {
                (Op::ToGeneric(Space::Global), _) => inst.op = Op::Copy,
                (op, Some((address, space))) if op.access().is_some() => {
                    let is_load = matches!(op, Op::Load(_));
                    let is_possible = match space {
                        Space::Const | Space::Param => is_load,
                        Space::Local => !matches!(op, Op::Atomic(..)),
                        _ => true,
                    };
                    if let Some(access) =
                        op.access_mut().filter(|access| is_possible && access.space == Space::Generic)
                        && (space == Space::Global || !access.has_policy)
                    {
                        access.space = space;
                        inst.args_mut()[0] = address;
                    }
                }
                (&mut Op::FromGeneric(wanted), Some((address, space))) if wanted == space => {
                    inst = Inst::new(Op::Copy, inst.results(), &[address], inst.pos);
                }
                (&mut Op::IsSpace(asked), Some((_, space))) if let Some(answer) = lies_in(space, asked) => {
                    inst = Inst::new(
                        Op::Copy,
                        inst.results(),
                        &[values.constant(Type::Pred, answer.into())],
                        inst.pos,
                    );
                }
                _ => {}
            }
            if inst.op.effects().is_empty() {
                super::guard_to_selects(inst, values, out);
            } else {
                out.push(inst);
            }
        }
    }
    true
}

/// Whether a pointer into `space` is in the window of `asked`. Constants and parameters may lie in the global one.
fn lies_in(space: Space, asked: Space) -> Option<bool> {
    use Space::{Global, Local, Shared};
    let is_distinct = |space| matches!(space, Global | Shared | Local);
    (space == asked || (is_distinct(space) && is_distinct(asked))).then_some(space == asked)
}
