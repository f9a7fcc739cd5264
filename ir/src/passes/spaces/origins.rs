//! Where each 64-bit value comes from, as far as that says which space it could point into.

use crate::ssa::{Cfg, Incoming, SsaValue};
use crate::{Function, FunctionKind, Inst, Op, Space, Type, Value, Values};

/// After this many sweeps no parameter of a block is assumed to have a space.
const MAX_SWEEPS: usize = 8;
/// A factor from here on may be putting a pointer together from its parts.
const HUGE_FACTOR: u64 = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Unvisited,
    Pointer(Space),
    /// Made of a kernel's parameters and of narrow numbers. As an address it is global, since the windows of the
    /// other spaces exist only within a launch.
    Plain,
    /// A choice between the two, as in `inside ? &data[i] : &zero`.
    GlobalOrLocal,
    /// The distance from a pointer to something else: adding it to a pointer can lead to any space.
    Leap,
    Other,
}

use Origin::{GlobalOrLocal, Leap, Other, Plain, Pointer, Unvisited};

impl Origin {
    pub fn is_global(self) -> bool {
        matches!(self, Plain | Pointer(Space::Global))
    }

    fn or(self, other: Self) -> Self {
        let may_pair =
            |origin: Self| origin.is_global() || matches!(origin, GlobalOrLocal | Pointer(Space::Local));
        match (self, other) {
            (Unvisited, origin) | (origin, Unvisited) => origin,
            _ if self == other => self,
            _ if self.is_global() && other.is_global() => Plain,
            _ if may_pair(self) && may_pair(other) => GlobalOrLocal,
            _ => Other,
        }
    }
}

pub(super) struct Origins(Vec<Origin>);

impl Origins {
    pub fn new(function: &Function, cfg: &Cfg, incoming: &Incoming) -> Self {
        let mut origins = Self(vec![Unvisited; function.values.count()]);
        let has_cycle = cfg.has_cycle();
        for sweep in 0..=MAX_SWEEPS {
            let mut changed = false;
            for &block in cfg.order() {
                let data = &function.body[block];
                for (position, &param) in data.params.iter().enumerate() {
                    let args = incoming.edges(&function.body, block).map(|edge| edge.args[position]);
                    let merged = args.chain([param]).map(|arg| origins.get(arg)).fold(Unvisited, Origin::or);
                    let is_known = sweep < MAX_SWEEPS && merged != Unvisited;
                    changed |= origins.set(param, if is_known { merged } else { Other }, &function.values);
                }
                for inst in &data.insts {
                    for &result in inst.results() {
                        changed |= origins.set(result, origins.of_result(inst, function), &function.values);
                    }
                }
            }
            if !changed || !has_cycle {
                break;
            }
        }
        origins
    }

    /// A value that was made after the analysis is `Other`.
    pub fn get(&self, value: Value) -> Origin {
        value.index().map_or(Plain, |index| self.0.get(index).copied().unwrap_or(Other))
    }

    fn of_result(&self, inst: &Inst, function: &Function) -> Origin {
        let is_below = |value, limit| function.values.bits(value).is_some_and(|bits| bits < limit);
        let is_huge = |&value: &Value| {
            let magnitude = function.values.bits(value).map(|bits| (bits as i64).unsigned_abs());
            magnitude.is_some_and(|magnitude| magnitude >= HUGE_FACTOR)
        };
        let keeps_plain = match (inst.op, inst.args()) {
            (Op::ToGeneric(space), _) => return Pointer(space),
            (Op::Copy, &[source]) => return self.get(source),
            (Op::Select, &[_, if_true, if_false]) => return self.get(if_true).or(self.get(if_false)),
            (Op::Add | Op::Sub, &[left, right]) => {
                return match (inst.op, self.get(left), self.get(right)) {
                    (_, origin, Plain) | (Op::Add, Plain, origin) => origin,
                    (_, Plain, Other) => Other,
                    // The other value may be the pointer, and the choice one of offsets.
                    (_, GlobalOrLocal, _) | (_, _, GlobalOrLocal) => Leap,
                    (_, origin, Other) | (Op::Add, Other, origin) => origin,
                    (Op::Sub, Pointer(end), Pointer(start)) if end == start => Other,
                    _ => Leap,
                };
            }
            (Op::Load(access), _) => access.space == Space::Param && function.kind == FunctionKind::Kernel,
            (Op::Shl, &[_, amount]) => is_below(amount, HUGE_FACTOR.ilog2().into()),
            (Op::Mul | Op::MulWide(_), args) => !args.iter().any(is_huge),
            (Op::Widen(_) | Op::And | Op::Or | Op::Xor | Op::Shr(_) | Op::Min(_) | Op::Max(_), _) => true,
            (Op::Div(_) | Op::Rem(_), _) => true,
            _ => false,
        };
        let is_plain = |&value: &Value| self.get(value) == Plain;
        if keeps_plain && inst.args().iter().chain(inst.fallbacks()).all(is_plain) { Plain } else { Other }
    }

    /// Returns whether that changed anything.
    fn set(&mut self, value: Value, origin: Origin, values: &Values) -> bool {
        let origin = if values.ty(value) == Type::B64 { origin } else { Plain };
        value.index().is_some_and(|index| std::mem::replace(&mut self.0[index], origin) != origin)
    }
}
