//! For each value that may be an address: its remainder modulo 16, and the object that it points into.

use crate::passes::Context;
use crate::ssa::{Cfg, Incoming, Instruction, SsaValue};
use crate::{Function, Inst, Linkage, Op, SlotId, Space, Symbol, Value, Values, VariableId};

/// After this many sweeps nothing is assumed of the parameters of blocks.
const MAX_SWEEPS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Object {
    /// Not derived from the address of an object. Added to a pointer, it stays within that one's object.
    Plain,
    Variable(VariableId),
    /// All dynamic shared variables start at one address.
    DynamicShared,
    Slot(SlotId),
    /// Derived from such addresses in some other way.
    Mixed,
}

impl Object {
    pub fn excludes(self, other: Self) -> bool {
        let is_one = |object| !matches!(object, Self::Plain | Self::Mixed);
        is_one(self) && is_one(other) && self != other
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Pointer {
    /// How many of the low bits are known, at most 4.
    known: u8,
    low_bits: u8,
    object: Object,
}

impl Pointer {
    fn new(known: u32, low_bits: u8, object: Object) -> Self {
        let known = known.min(4) as u8;
        Self { known, low_bits: low_bits & ((1 << known) - 1), object }
    }

    fn zeros(self) -> u32 {
        self.low_bits.trailing_zeros().min(self.known.into())
    }

    fn either(self, other: Self) -> Self {
        let agreeing =
            (self.low_bits ^ other.low_bits).trailing_zeros().min(self.known.min(other.known).into());
        Self::new(
            agreeing,
            self.low_bits,
            if self.object == other.object { self.object } else { Object::Mixed },
        )
    }
}

const UNKNOWN: Pointer = Pointer { known: 0, low_bits: 0, object: Object::Plain };

pub(super) struct Pointers(Vec<Option<Pointer>>);

/// What was known of a value before an access showed more.
pub(super) struct Earlier(usize, Pointer);

impl Pointers {
    pub fn new(function: &Function, cfg: &Cfg, context: &Context) -> Self {
        let incoming = Incoming::new(cfg);
        let mut found = Self(vec![None; function.values.count()]);
        let has_cycle = cfg.has_cycle();
        for sweep in 0..=MAX_SWEEPS {
            let mut is_stale = false;
            for &block in cfg.order() {
                let data = &function.body[block];
                for (position, &param) in data.params.iter().enumerate() {
                    let args = incoming.edges(&function.body, block).map(|edge| edge.args[position]);
                    let merged = args
                        .chain([param])
                        .filter_map(|arg| found.get(arg, &function.values))
                        .reduce(Pointer::either);
                    let pointer = if sweep < MAX_SWEEPS {
                        merged
                    } else {
                        Some(Pointer { object: Object::Mixed, ..UNKNOWN })
                    };
                    is_stale |= found.set(param, pointer.unwrap_or(UNKNOWN));
                }
                if sweep == 0 || is_stale {
                    for inst in &data.insts {
                        let pointer = found.of_result(inst, function, context);
                        inst.results().iter().for_each(|&result| _ = found.set(result, pointer));
                    }
                }
            }
            if !is_stale || !has_cycle {
                break;
            }
        }
        found
    }

    /// Takes the alignment of the bases of these accesses as known: a misaligned access has no meaning. It holds
    /// only where they are sure to run, so it returns what [`Self::forget`] needs.
    pub fn learn(&mut self, insts: &[Inst]) -> Vec<Earlier> {
        let mut earlier = Vec::new();
        // A call may never return.
        for inst in insts.iter().take_while(|inst| !inst.is_call()).filter(|inst| inst.guard().is_none()) {
            if let Some(access) = inst.op.access()
                && let Some(index) = inst.args()[0].index()
                && let Some(Some(pointer)) = self.0.get_mut(index)
                && access.size.ilog2() > pointer.known.into()
            {
                earlier.push(Earlier(index, *pointer));
                *pointer =
                    Pointer::new(access.size.ilog2(), access.offset.wrapping_neg() as u8, pointer.object);
            }
        }
        earlier
    }

    pub fn forget(&mut self, earlier: Vec<Earlier>) {
        earlier.into_iter().rev().for_each(|Earlier(index, pointer)| self.0[index] = Some(pointer));
    }

    pub fn object(&self, value: Value) -> Object {
        value.index().and_then(|index| *self.0.get(index)?).map_or(Object::Plain, |pointer| pointer.object)
    }

    /// The largest power of two, up to 16, modulo which the value is known.
    pub fn known_alignment(&self, value: Value, values: &Values) -> u8 {
        self.get(value, values).map_or(1, |pointer| 1 << pointer.known)
    }

    /// Whether `base + offset` is a multiple of `size`, which is at most 16.
    pub fn is_aligned(&self, base: Value, offset: i32, size: i32, values: &Values) -> bool {
        self.get(base, values).is_some_and(|base| {
            1 << base.known >= size && offset.wrapping_add(base.low_bits.into()) & (size - 1) == 0
        })
    }

    fn get(&self, value: Value, values: &Values) -> Option<Pointer> {
        match value.index() {
            Some(index) => *self.0.get(index)?,
            None => values.bits(value).map(|bits| Pointer::new(4, bits as u8, Object::Plain)),
        }
    }

    /// Returns whether that changed anything.
    fn set(&mut self, value: Value, pointer: Pointer) -> bool {
        value.index().is_some_and(|index| self.0[index].replace(pointer) != Some(pointer))
    }

    fn of_result(&self, inst: &Inst, function: &Function, context: &Context) -> Pointer {
        let arg = |position: usize| self.get(inst.args()[position], &function.values).unwrap_or(UNKNOWN);
        match inst.op {
            Op::Address(Symbol::Variable(id)) => {
                let variable = &context.variables[id];
                let is_dynamic = variable.linkage == Linkage::Extern && variable.space == Space::Shared;
                let object = if is_dynamic { Object::DynamicShared } else { Object::Variable(id) };
                Pointer::new(variable.align.max(1).trailing_zeros(), 0, object)
            }
            Op::SlotAddress(slot) => {
                Pointer::new(function.slots[slot].align.max(1).trailing_zeros(), 0, Object::Slot(slot))
            }
            Op::Copy | Op::Low | Op::Widen(_) | Op::ToGeneric(_) | Op::FromGeneric(_) => arg(0),
            Op::Select => arg(1).either(arg(2)),
            Op::Add | Op::Sub | Op::And | Op::Or | Op::Xor | Op::Mul | Op::MulWide(_) | Op::Shl => {
                let (left, right) = (arg(0), arg(1));
                let object = match (inst.op, left.object, right.object) {
                    (_, Object::Plain, Object::Plain) => Object::Plain,
                    (Op::Add | Op::Sub, object, Object::Plain) | (Op::Add, Object::Plain, object) => object,
                    _ => Object::Mixed,
                };
                let known = left.known.min(right.known).into();
                let (known, low_bits) = match inst.op {
                    Op::Add => (known, left.low_bits + right.low_bits),
                    Op::Sub => (known, left.low_bits.wrapping_sub(right.low_bits)),
                    Op::Or => (known, left.low_bits | right.low_bits),
                    Op::Xor => (known, left.low_bits ^ right.low_bits),
                    Op::And => (left.zeros().max(right.zeros()), 0),
                    Op::Shl => {
                        let amount = function.values.bits(inst.args()[1]).map(|amount| amount.min(4) as u32);
                        amount.map_or((left.zeros(), 0), |amount| {
                            (u32::from(left.known) + amount, left.low_bits << amount)
                        })
                    }
                    _ => {
                        let known = (u32::from(left.known) + right.zeros())
                            .min(u32::from(right.known) + left.zeros());
                        (known, left.low_bits * right.low_bits)
                    }
                };
                Pointer::new(known, low_bits, object)
            }
            _ => UNKNOWN,
        }
    }
}
