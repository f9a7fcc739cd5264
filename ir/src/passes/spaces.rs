//! Turns generic accesses into accesses of the space that their pointer came from.
//!
//! A pointer's space follows it through copies, selects, block parameters, and sums with values that are
//! not pointers. Each shared, local, constant or parameter pointer gets a twin that holds its 32-bit address,
//! and dead-code removal keeps whichever of the two is used. Afterwards global pointers are plain values.

use crate::ssa::{Cfg, Incoming, SsaValue};
use crate::{Function, Inst, Op, Space, Type, Value};

/// After this many sweeps no parameter of a block is assumed to have a space.
const MAX_SWEEPS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Unvisited,
    Pointer(Space),
    /// The distance from a pointer to something else: adding it to a pointer can lead to any space.
    Leap,
    Other,
}

struct Origins(Vec<Origin>);

impl Origins {
    fn get(&self, value: Value) -> Origin {
        value.index().and_then(|index| self.0.get(index).copied()).unwrap_or(Origin::Other)
    }

    fn known(&self, value: Value) -> Option<Space> {
        if let Origin::Pointer(space) = self.get(value) { Some(space) } else { None }
    }

    fn has_twin(&self, value: Value) -> bool {
        self.known(value).is_some_and(|space| space != Space::Global)
    }

    fn merge(&self, values: impl IntoIterator<Item = Value>) -> Origin {
        let visited =
            values.into_iter().map(|value| self.get(value)).filter(|&origin| origin != Origin::Unvisited);
        visited
            .reduce(|first, second| if first == second { first } else { Origin::Other })
            .unwrap_or(Origin::Other)
    }

    fn of_result(&self, inst: &Inst) -> Origin {
        use Origin::{Leap, Other, Pointer};
        match (inst.op, inst.args()) {
            (Op::ToGeneric(space), _) => Pointer(space),
            (Op::Copy, &[source]) => self.get(source),
            (Op::Select, &[_, if_true, if_false]) => self.merge([if_true, if_false]),
            (Op::Add | Op::Sub, &[left, right]) => match (inst.op, self.get(left), self.get(right)) {
                (_, origin, Other) | (Op::Add, Other, origin) => origin,
                (Op::Sub, Pointer(end), Pointer(start)) if end == start => Other,
                _ => Leap,
            },
            _ => Other,
        }
    }

    /// Returns whether that changed anything.
    fn set(&mut self, value: Value, origin: Origin) -> bool {
        value.index().is_some_and(|index| std::mem::replace(&mut self.0[index], origin) != origin)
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
    if !function.insts().any(|inst| matches!(inst.op, Op::ToGeneric(_))) {
        return false;
    }
    let cfg = Cfg::new(&function.body);
    let incoming = Incoming::new(&cfg);
    let origins = analyse(function, &cfg, &incoming);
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
            match (&mut inst.op, pointer.and_then(|pointer| Some((twin(pointer), origins.known(pointer)?)))) {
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

fn analyse(function: &Function, cfg: &Cfg, incoming: &Incoming) -> Origins {
    let mut origins = Origins(vec![Origin::Unvisited; function.values.count()]);
    let has_cycle = cfg.has_cycle();
    for sweep in 0..=MAX_SWEEPS {
        let mut changed = false;
        for &block in cfg.order() {
            let data = &function.body[block];
            for (position, &param) in data.params.iter().enumerate() {
                let args = incoming.edges(&function.body, block).map(|edge| edge.args[position]);
                let origin =
                    if sweep < MAX_SWEEPS { origins.merge(args.chain([param])) } else { Origin::Other };
                changed |= origins.set(param, origin);
            }
            for inst in &data.insts {
                inst.results()
                    .iter()
                    .for_each(|&result| changed |= origins.set(result, origins.of_result(inst)));
            }
        }
        if !changed || !has_cycle {
            break;
        }
    }
    origins
}
