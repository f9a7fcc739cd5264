//! Promotes stack slots to SSA values, where no pointer escapes and every access is at a constant offset, or one
//! of a few that selections can choose among.
//!
//! A slot is cut into pieces at the edges of all its accesses, and each piece becomes a variable. An access
//! that covers several pieces takes its data apart, or puts it together.

mod escape;
mod indexed;

use cranelift_entity::{EntityRef, PrimaryMap};

use self::escape::{Escapes, Place};
use super::reconstruct::{Reconstruction, VarId};
use crate::settings::Optimizer;
use crate::ssa::{Cfg, Substitution};
use crate::{Access, Block, Function, Inst, Op, Pos, Sign, SlotId, Type, Value, Values};

/// The offsets that a promoted slot may be accessed at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Constant,
    Indexed,
}

/// Returns whether anything changed. Unreachable blocks must have been removed.
pub(super) fn run(function: &mut Function, reach: Reach, settings: Optimizer) -> bool {
    let cfg = Cfg::new(&function.body);
    let mut escapes = Escapes::new(function, &cfg, reach, settings);
    if escapes.has_private_index() {
        indexed::expand(function, &escapes);
        escapes = Escapes::new(function, &cfg, Reach::Constant, settings);
    }
    let mut cuts = Vec::new();
    for inst in function.insts() {
        let Some((access, place)) = escapes.private_access(inst) else { continue };
        debug_assert!(place.index.is_none());
        for (_, start, size) in elements(inst, access, place, &function.values) {
            cuts.extend([(place.slot, start), (place.slot, start + size)]);
        }
    }
    if cuts.is_empty() {
        return false;
    }
    cuts.sort_unstable();
    cuts.dedup();
    // A piece is a whole 64-bit word, or lies within a 32-bit one.
    let middles = cuts.windows(2).filter(|pair| pair[0].0 == pair[1].0).filter_map(|pair| {
        let ((slot, start), (_, end)) = (pair[0], pair[1]);
        let boundary = (start + 4) & !3;
        (boundary < end && end - start != 8).then_some((slot, boundary))
    });
    cuts.extend(middles.collect::<Vec<_>>());
    cuts.sort_unstable();

    let mut reconstruction = Reconstruction::new(&cfg);
    for pair in cuts.windows(2) {
        reconstruction.declare(if pair[1].1 - pair[0].1 == 8 { Type::B64 } else { Type::B32 });
    }
    let Function { body, values, .. } = function;
    let mut promoter = Promoter {
        values,
        cuts,
        reconstruction,
        early_reads: Vec::new(),
        block: Block::ENTRY,
        out: Vec::new(),
        pos: Pos(0),
    };
    for &block in cfg.order() {
        promoter.block = block;
        for inst in std::mem::take(&mut body[block].insts) {
            match escapes.private_access(&inst) {
                Some((access, place)) => promoter.promote(&inst, access, place),
                None => promoter.out.push(inst),
            }
        }
        body[block].insts = std::mem::take(&mut promoter.out);
    }
    let Promoter { mut reconstruction, early_reads, .. } = promoter;
    let mut substitution = Substitution::new(function.values.count());
    for (block, var, placeholder) in early_reads {
        substitution.replace(placeholder, reconstruction.read_at_start(function, block, var));
    }
    reconstruction.finish(function);
    substitution.apply(&mut function.body);
    true
}

/// Renumbers the slots, leaving out those whose address is no longer taken.
pub(super) fn drop_unused_slots(function: &mut Function) {
    if function.slots.is_empty() {
        return;
    }
    let old = std::mem::replace(&mut function.slots, PrimaryMap::new());
    let mut renumbered = vec![None; old.len()];
    for inst in function.body.blocks.values_mut().flat_map(|data| &mut data.insts) {
        if let Op::SlotAddress(slot) = &mut inst.op {
            *slot = *renumbered[slot.index()].get_or_insert_with(|| function.slots.push(old[*slot]));
        }
    }
}

/// Each value that the access moves, with its offset in the slot and its size.
fn elements(inst: &Inst, access: Access, place: Place, values: &Values) -> Vec<(Value, i32, i32)> {
    let data = if matches!(inst.op, Op::Load(_)) { inst.results() } else { &inst.args()[1..] };
    let mut end = place.offset;
    let lay_out = |&value: &Value| {
        let size = (values.ty(value).bits() as i32 / 8).min(access.size.into());
        end += size;
        (value, end - size, size)
    };
    data.iter().map(lay_out).collect()
}

struct Promoter<'a> {
    values: &'a mut Values,
    /// Sorted. Each piece lies between two neighbours, and its variable has the index of the first.
    cuts: Vec<(SlotId, i32)>,
    reconstruction: Reconstruction,
    /// Reads that no assignment precedes in their block, with the values that stand in for them.
    early_reads: Vec<(Block, VarId, Value)>,
    block: Block,
    out: Vec<Inst>,
    pos: Pos,
}

impl Promoter<'_> {
    fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.values.emit(&mut self.out, op, ty, args, self.pos)
    }

    fn with_constant(&mut self, op: Op, value: Value, bits: u64) -> Value {
        let constant = self.values.constant(Type::B32, bits);
        self.emit(op, Type::B32, &[value, constant])
    }

    fn promote(&mut self, inst: &Inst, access: Access, place: Place) {
        self.pos = inst.pos;
        for (position, (data, start, size)) in
            elements(inst, access, place, self.values).into_iter().enumerate()
        {
            let ty = self.values.ty(data);
            if matches!(inst.op, Op::Store(_)) {
                let stored = inst.guard().map_or(data, |guard| {
                    let old = self.read(place.slot, start, size);
                    self.emit(Op::Select, ty, &[guard, data, old])
                });
                self.write(place.slot, start, size, stored);
                continue;
            }
            let mut loaded = self.read(place.slot, start, size);
            if size < 4 {
                loaded = match access.signed {
                    true => self.emit(Op::SignExtend(8 * size as u8), ty, &[loaded]),
                    false => self.with_constant(Op::And, loaded, (1 << (8 * size)) - 1),
                };
            }
            self.out.push(match inst.guard() {
                Some(guard) => {
                    Inst::new(Op::Select, &[data], &[guard, loaded, inst.fallbacks()[position]], self.pos)
                }
                None => Inst::new(Op::Copy, &[data], &[loaded], self.pos),
            });
        }
    }

    /// The indices of the pieces that make up these bytes.
    fn pieces(&self, slot: SlotId, start: i32, size: i32) -> std::ops::Range<usize> {
        let index = |offset| self.cuts.partition_point(|&cut| cut < (slot, offset));
        index(start)..index(start + size)
    }

    /// The bits above `size` bytes are unspecified.
    fn read(&mut self, slot: SlotId, start: i32, size: i32) -> Value {
        let pieces = self.pieces(slot, start, size);
        if size == 8 && pieces.len() > 1 {
            let halves = [self.read(slot, start, 4), self.read(slot, start + 4, 4)];
            return self.emit(Op::Pack, Type::B64, &halves);
        }
        let mut whole = self.read_piece(pieces.start, if size == 8 { Type::B64 } else { Type::B32 });
        for piece in pieces.skip(1) {
            let shift = 8 * (self.cuts[piece].1 - start) as u64;
            let upper = self.read_piece(piece, Type::B32);
            let parts = [
                self.with_constant(Op::And, whole, (1 << shift) - 1),
                self.with_constant(Op::Shl, upper, shift),
            ];
            whole = self.emit(Op::Or, Type::B32, &parts);
        }
        whole
    }

    fn read_piece(&mut self, piece: usize, ty: Type) -> Value {
        self.reconstruction.assigned(self.block, VarId::new(piece)).unwrap_or_else(|| {
            let placeholder = self.values.fresh(ty);
            self.early_reads.push((self.block, VarId::new(piece), placeholder));
            placeholder
        })
    }

    fn write(&mut self, slot: SlotId, start: i32, size: i32, data: Value) {
        let pieces = self.pieces(slot, start, size);
        if size == 8 && pieces.len() > 1 {
            for (half, start) in [(Op::Low, start), (Op::High, start + 4)] {
                let word = self.emit(half, Type::B32, &[data]);
                self.write(slot, start, 4, word);
            }
            return;
        }
        for piece in pieces {
            let shift = 8 * (self.cuts[piece].1 - start) as u64;
            let part =
                if shift == 0 { data } else { self.with_constant(Op::Shr(Sign::Unsigned), data, shift) };
            self.reconstruction.assign(self.block, VarId::new(piece), part);
        }
    }
}
