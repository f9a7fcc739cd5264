//! What an instruction asks of the registers that its operands are in.

use sass::{Family, File, Function, Inst, Op, Reg, Target};
use smallvec::SmallVec;

/// After `prepare`, virtual register 0 of each file stands for all undefined values.
pub fn undefined(file: File) -> Reg {
    Reg::new_virtual(file, 0)
}

/// Whether it needs a register: it is virtual, and defined.
#[inline]
pub fn is_value(reg: Reg) -> bool {
    reg.is_virtual() && reg.number() != 0
}

#[inline]
pub fn values(regs: &[Reg]) -> impl Iterator<Item = Reg> + Clone {
    regs.iter().copied().filter(|&reg| is_value(reg))
}

/// All that the function defines in general registers.
pub fn general_values(function: &Function) -> impl Iterator<Item = Reg> {
    let blocks = function.body.blocks.values();
    let defined = blocks.flat_map(|data| data.params.iter().chain(data.insts.iter().flat_map(Inst::defs)));
    defined.copied().filter(|value| value.is_virtual() && value.file() == File::General)
}

#[inline]
pub fn index(value: Reg) -> usize {
    value.number() as usize
}

#[inline]
pub fn alignment(width: usize) -> u32 {
    width.next_power_of_two().min(8) as u32
}

/// The lowest register at which an operand of the instruction may start.
#[inline]
pub fn floor(target: Target, inst: &Inst, operand: &[Reg]) -> u32 {
    if inst.op.is(Family::WARPGROUP_MMA) && operand[0].file() == File::General {
        target.first_wgmma_register()
    } else {
        0
    }
}

/// A destination, and the values that must be in its registers beforehand, if any.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    /// Where it starts in [`Inst::defs`].
    pub start: usize,
    pub defs: &'a [Reg],
    pub kept: &'a [Reg],
}

impl Destination<'_> {
    pub fn is_tied(&self) -> bool {
        self.kept.iter().any(|&kept| is_value(kept))
    }
}

#[inline]
pub fn destinations(inst: &Inst) -> impl Iterator<Item = Destination<'_>> {
    let (kept, mut end) = (inst.kept(), 0);
    inst.dsts().filter_map(move |operand| {
        let start = end;
        end += operand.regs.len();
        let destination =
            Destination { start, defs: operand.regs, kept: kept.get(start..end).unwrap_or(&[]) };
        operand.regs.first()?.is_virtual().then_some(destination)
    })
}

/// A source of several registers.
#[derive(Clone, Copy)]
pub struct Tuple<'a> {
    /// Where it starts in [`Inst::uses`].
    pub start: usize,
    pub members: &'a [Reg],
}

#[inline]
pub fn source_tuples(inst: &Inst) -> impl Iterator<Item = Tuple<'_>> {
    let mut end = 0;
    inst.srcs().filter_map(move |operand| {
        let start = end;
        end += operand.regs.len();
        (operand.regs.len() > 1 && operand.regs[0].is_virtual())
            .then_some(Tuple { start, members: operand.regs })
    })
}

/// The destination that updates this source in place.
#[inline]
pub fn updated_in_place<'a>(inst: &'a Inst, tuple: Tuple<'_>) -> Option<Destination<'a>> {
    if inst.kept().is_empty() {
        return None;
    }
    destinations(inst).find(|destination| destination.kept == tuple.members)
}

/// The source tuples that need registers of their own.
pub fn distinct_tuples(inst: &Inst) -> SmallVec<[Tuple<'_>; 4]> {
    let mut tuples = SmallVec::<[Tuple; 4]>::new();
    for tuple in source_tuples(inst) {
        if updated_in_place(inst, tuple).is_none() && tuples.iter().all(|seen| seen.members != tuple.members)
        {
            tuples.push(tuple);
        }
    }
    tuples
}

/// How many registers the instruction may need beyond those of the values that are live before it:
/// for values that must be in two places, and for tuples that have no dying twin to take over.
pub fn extra_demand(inst: &Inst, file: File, dies: impl Fn(Reg) -> bool) -> u32 {
    if inst.op == Op::INVOKE {
        return 0;
    }
    let mut tuples = distinct_tuples(inst);
    tuples.retain(|tuple| tuple.members[0].file() == file);
    let mut lanes: usize = tuples.iter().map(|tuple| tuple.members.len()).sum();
    // The values whose own register can be one of the lanes.
    let mut placed: SmallVec<[Reg; 16]> = tuples.iter().flat_map(|tuple| values(tuple.members)).collect();
    for destination in destinations(inst).filter(|destination| destination.defs[0].file() == file) {
        let width = destination.defs.len();
        let is_twin = |tuple: &Tuple| tuple.members.len() == width && values(tuple.members).all(&dies);
        if destination.is_tied() {
            lanes += width;
            placed.extend(values(destination.kept).filter(|&kept| dies(kept)));
        } else if let Some(twin) = tuples.iter().position(is_twin) {
            tuples.swap_remove(twin);
        } else if width > 1 {
            lanes += width;
        }
    }
    placed.sort_unstable();
    placed.dedup();
    (lanes - placed.len()) as u32
}
