//! Demanded bits: drops masks and extensions of bits that nothing reads, and computes in 32 bits what
//! only the low half of is read, block parameters included. The simplifier should follow, to remove the
//! widenings that this leaves between narrowed instructions.

use crate::ssa::{Cfg, Incoming, Instruction, SsaValue};
use crate::{Block, FloatFormat, Function, Inst, Op, Scalar, Sign, Type, Value, Values};

/// After this many sweeps, every bit of every loop's parameters counts as read.
const MAX_SWEEPS: usize = 4;
const ALL: u64 = u64::MAX;

struct Demands(Vec<u64>);

impl Demands {
    #[inline]
    fn of(&self, value: Value) -> u64 {
        value.index().and_then(|index| self.0.get(index).copied()).unwrap_or(ALL)
    }

    /// Returns whether the demand grew.
    #[inline]
    fn add(&mut self, value: Value, bits: u64) -> bool {
        value.index().is_some_and(|index| {
            let old = self.0[index];
            self.0[index] |= bits;
            self.0[index] != old
        })
    }
}

/// Returns whether anything was narrowed. What is dropped becomes a copy.
pub(super) fn run(function: &mut Function) -> bool {
    let cfg = Cfg::new(&function.body);
    let incoming = Incoming::new(&cfg);
    let demands = analyse(function, &cfg, &incoming);
    let mut changed = false;
    for &block in cfg.order() {
        changed |= trim_block(function, block, &demands);
    }
    for &block in &cfg.order()[1..] {
        changed |= narrow_params(function, block, &incoming, &demands);
    }
    changed
}

fn analyse(function: &Function, cfg: &Cfg, incoming: &Incoming) -> Demands {
    let Function { body, values, .. } = function;
    let mut demands = Demands(vec![0; values.count()]);
    for sweep in 1.. {
        let mut grew = false;
        for &block in cfg.order().iter().rev() {
            let data = &body[block];
            data.terminator.operands().iter().for_each(|&value| _ = demands.add(value, ALL));
            for inst in data.insts.iter().rev() {
                let wanted =
                    inst.results().iter().fold(0, |all, &def| all | demands.of(def) & values.ty(def).mask());
                if wanted == 0 && !inst.effects().must_run() {
                    continue;
                }
                for (position, &value) in
                    inst.uses().iter().enumerate().filter(|(_, value)| !value.is_constant())
                {
                    let is_arg = position < inst.args().len();
                    demands.add(
                        value,
                        if is_arg { operand_demand(inst, position, wanted, values) } else { ALL },
                    );
                }
            }
            for (&(from, _), edge) in incoming.of(block).iter().zip(incoming.edges(body, block)) {
                let is_backward = cfg.rank(from) >= cfg.rank(block);
                for (&arg, &param) in edge.args.iter().zip(&data.params) {
                    let bits = if is_backward && sweep >= MAX_SWEEPS { ALL } else { demands.of(param) };
                    grew |= demands.add(arg, bits) && is_backward;
                }
            }
        }
        if !grew {
            break;
        }
    }
    demands
}

fn operand_demand(inst: &Inst, position: usize, wanted: u64, values: &Values) -> u64 {
    let constant = || inst.args().get(1).and_then(|&arg| values.bits(arg));
    let and_below = ALL.checked_shr(wanted.leading_zeros()).unwrap_or(0);
    let half = |format| if matches!(format, FloatFormat::F16 | FloatFormat::Bf16) { 0xffff } else { ALL };
    match (inst.op, position) {
        (Op::Copy | Op::Xor | Op::Logic3(_) | Op::Low, _) | (Op::Select, 1 | 2) => wanted,
        (Op::And, _) => wanted & constant().unwrap_or(ALL),
        (Op::Or, _) => wanted & !constant().unwrap_or(0),
        (Op::Add | Op::Sub | Op::Mul | Op::MulWide(_), _) => and_below,
        (Op::Shl, 0) => constant().map_or(and_below, |amount| wanted >> amount.min(63)),
        (Op::Shr(_), 0) if let Some(amount @ 0..64) = constant() => {
            let top = values.ty(inst.args()[0]).bits() - 1;
            let reads_fill = inst.op == Op::Shr(Sign::Signed) && u128::from(wanted) << amount >> top != 0;
            wanted << amount | u64::from(reads_fill) << top
        }
        (Op::SignExtend(bits), _) => wanted & !(ALL << bits) | u64::from(wanted >> bits != 0) << (bits - 1),
        (Op::Widen(sign), _) => wanted | u64::from(sign == Sign::Signed && wanted >> 32 != 0) << 31,
        (Op::High, _) => wanted << 32,
        (Op::Pack, _) => wanted >> (32 * position),
        (Op::Permute, 0 | 1)
            if let &[_, _, selector] = inst.args()
                && let Some(selector) = values.bits(selector) =>
        {
            let picked = wanted_places(wanted).map(|place| 0xff << (8 * (selector >> (4 * place) & 7)));
            picked.fold(0u64, |all, byte| all | byte) >> (32 * position)
        }
        (Op::Float(_, mode) | Op::FloatCompare(_, mode), _) => half(mode.format),
        (Op::Convert(conversion), _) => match conversion.from {
            Scalar::U8 | Scalar::S8 => 0xff,
            Scalar::U16 | Scalar::S16 | Scalar::F16 | Scalar::Bf16 => 0xffff,
            _ => ALL,
        },
        (Op::Store(access), 1) if access.size < 4 => !(ALL << (8 * access.size)),
        _ => ALL,
    }
}

fn wanted_places(wanted: u64) -> impl Iterator<Item = u64> {
    (0..4).filter(move |place| wanted >> (8 * place) & 0xff != 0)
}

/// An operand that agrees with the result in every wanted bit.
fn passes_through(inst: &Inst, wanted: u64, values: &Values) -> Option<Value> {
    let args = inst.args();
    match inst.op {
        Op::And => (wanted & !values.bits(args[1])? == 0).then_some(args[0]),
        Op::Or | Op::Xor => (wanted & values.bits(args[1])? == 0).then_some(args[0]),
        Op::SignExtend(bits) => (wanted >> bits == 0).then_some(args[0]),
        Op::Permute => {
            let &[_, _, selector] = args else { return None };
            let selector = values.bits(selector)?;
            let in_place = |side: u64| {
                wanted_places(wanted).all(|place| selector >> (4 * place) & 15 == place + 4 * side)
            };
            (0..2).find(|&side| in_place(side)).map(|side| args[side as usize])
        }
        _ => None,
    }
}

fn narrowed_op(inst: &Inst, wanted: u64, values: &Values) -> Option<Op> {
    match inst.op {
        _ if wanted >> 32 != 0 || values.ty(inst.results()[0]) != Type::B64 => None,
        Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Shl | Op::Select => Some(inst.op),
        Op::MulWide(_) => Some(Op::Mul),
        Op::Shr(_) => {
            (wanted << values.bits(inst.args()[1])?.min(32) >> 32 == 0).then_some(Op::Shr(Sign::Unsigned))
        }
        _ => None,
    }
}

fn trim_block(function: &mut Function, block: Block, demands: &Demands) -> bool {
    let Function { body, values, .. } = function;
    let wanted = |inst: &Inst, values: &Values| match *inst.results() {
        [result] => Some(demands.of(result) & values.ty(result).mask()).filter(|&wanted| wanted != 0),
        _ => None,
    };
    let mut narrows = false;
    for inst in &mut body[block].insts {
        let Some(wanted) = wanted(inst, values) else { continue };
        if let Some(source) = passes_through(inst, wanted, values) {
            *inst = Inst::new(Op::Copy, inst.results(), &[source], inst.pos);
        }
        narrows |= narrowed_op(inst, wanted, values).is_some();
    }
    if !narrows {
        return false;
    }
    for mut inst in std::mem::take(&mut body[block].insts) {
        let out = &mut body[block].insts;
        if let Some(op) = wanted(&inst, values).and_then(|wanted| narrowed_op(&inst, wanted, values)) {
            let pos = inst.pos;
            for arg in inst.args_mut() {
                if values.ty(*arg) == Type::B64 {
                    *arg = values.emit(out, Op::Low, Type::B32, &[*arg], pos);
                }
            }
            let narrow = values.emit(out, op, Type::B32, inst.args(), pos);
            inst = Inst::new(Op::Widen(Sign::Unsigned), inst.results(), &[narrow], pos);
        }
        out.push(inst);
    }
    true
}

fn narrow_params(function: &mut Function, block: Block, incoming: &Incoming, demands: &Demands) -> bool {
    let Function { body, values, .. } = function;
    let mut widenings = Vec::new();
    for position in 0..body[block].params.len() {
        let param = body[block].params[position];
        if values.ty(param) != Type::B64 || !matches!(demands.of(param), 1..=0xffff_ffff) {
            continue;
        }
        let narrow = values.fresh(Type::B32);
        body[block].params[position] = narrow;
        widenings.push(Inst::new(Op::Widen(Sign::Unsigned), &[param], &[narrow], body[block].end_pos));
        for &(from, index) in incoming.of(block) {
            let source = &mut body[from];
            let arg = &mut source.terminator.edges_mut()[index as usize].args[position];
            *arg = values.emit(&mut source.insts, Op::Low, Type::B32, &[*arg], source.end_pos);
        }
    }
    let changed = !widenings.is_empty();
    body[block].insts.splice(..0, widenings);
    changed
}
