//! One machine instruction.

use std::hash::{Hash, Hasher};

use ir::ssa::Instruction;
use ir::{Effects, Pos};
use smallvec::SmallVec;

use crate::{Control, DstIndex, Flags, Kind, Mod, Mods, Op, Operand, OperandRef, Reg, Src, SrcIndex};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    pub predicate: Reg,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Slot {
    kind: Kind,
    flags: Flags,
    /// Where the operand's registers end in `Inst::regs`.
    end: u16,
}

/// Build in this order: destinations, sources, guard, kept values. The positions of the operands are
/// those of the operation's row in [`Op`]; absent ones at the end may be left out.
///
/// Before allocation a physical register is only ever a constant (RZ, PT, ...), the stack pointer or a
/// barrier, and only as a whole operand. A virtual register may stand in several tuples, or twice in one.
#[derive(Debug)]
pub struct Inst {
    pub op: Op,
    pub mods: Mods,
    pub control: Control,
    pub pos: Pos,
    dst_count: u8,
    guard_negated: Option<bool>,
    def_count: u16,
    slots: SmallVec<[Slot; 6]>,
    /// The registers of each slot, then the guard, then the kept values.
    regs: SmallVec<[Reg; 6]>,
}

/// The derived one copies the lists item by item, which takes several times as long.
impl Clone for Inst {
    #[inline]
    fn clone(&self) -> Self {
        Self { slots: SmallVec::from_slice(&self.slots), regs: SmallVec::from_slice(&self.regs), ..*self }
    }
}

impl Inst {
    #[inline]
    pub fn new(op: Op) -> Self {
        Self {
            op,
            mods: Mods::default(),
            control: Control::default(),
            pos: Pos::default(),
            dst_count: 0,
            guard_negated: None,
            def_count: 0,
            slots: SmallVec::new(),
            regs: SmallVec::new(),
        }
    }

    #[inline]
    pub fn with_mods(mut self, mods: impl IntoIterator<Item = Mod>) -> Self {
        mods.into_iter().for_each(|modifier| self.mods.push(modifier));
        self
    }

    #[inline]
    pub fn with_dst(mut self, operand: impl Into<Operand>) -> Self {
        self.push_dst(operand.into().borrowed());
        self
    }

    #[inline]
    pub fn with_src(mut self, operand: impl Into<Operand>) -> Self {
        self.push_src(operand.into().borrowed());
        self
    }

    #[inline]
    pub fn at(mut self, pos: Pos) -> Self {
        self.pos = pos;
        self
    }

    #[inline]
    pub fn push_dst(&mut self, operand: OperandRef<'_>) {
        debug_assert_eq!(self.slots.len(), usize::from(self.dst_count));
        self.push_src(operand);
        self.dst_count += 1;
        self.def_count = self.regs.len() as u16;
    }

    #[inline]
    pub fn push_src(&mut self, operand: OperandRef<'_>) {
        debug_assert_eq!(self.regs.len(), self.operands_end());
        operand.regs.iter().for_each(|&reg| self.regs.push(reg));
        self.slots.push(Slot { kind: operand.kind, flags: operand.flags, end: self.regs.len() as u16 });
    }

    /// Sets or removes the guard, and forgets the kept values.
    pub fn set_guard(&mut self, guard: Option<Guard>) {
        self.regs.truncate(self.operands_end());
        self.guard_negated = guard.map(|guard| guard.negated);
        self.regs.extend(guard.map(|guard| guard.predicate));
    }

    /// Ties each written register to a value that must be in that same register beforehand: what a
    /// guarded write keeps, or what is updated in place. A constant register in `kept` ties nothing.
    /// Allocation removes these.
    pub fn set_kept(&mut self, kept: &[Reg]) {
        debug_assert!(kept.is_empty() || kept.len() == usize::from(self.def_count));
        self.regs.truncate(self.kept_start());
        self.regs.extend_from_slice(kept);
    }

    #[inline]
    pub fn has(&self, modifier: Mod) -> bool {
        self.mods.has(modifier)
    }

    #[inline]
    pub fn guard(&self) -> Option<Guard> {
        self.guard_negated.map(|negated| Guard { predicate: self.regs[self.operands_end()], negated })
    }

    /// Empty, or one for each of [`defs`](Self::defs).
    #[inline]
    pub fn kept(&self) -> &[Reg] {
        &self.regs[self.kept_start()..]
    }

    #[inline]
    pub fn dst_count(&self) -> usize {
        self.dst_count.into()
    }

    #[inline]
    pub fn src_count(&self) -> usize {
        self.slots.len() - self.dst_count()
    }

    #[inline]
    pub fn dst(&self, index: impl DstIndex) -> OperandRef<'_> {
        let index = index.position(self.op);
        self.operand(if index < self.dst_count() { index } else { usize::MAX })
    }

    #[inline]
    pub fn src(&self, index: impl SrcIndex) -> OperandRef<'_> {
        self.operand(self.dst_count() + index.position(self.op))
    }

    /// Absent if the operation has no source of that name.
    #[inline]
    pub fn src_if_named(&self, name: Src) -> OperandRef<'_> {
        self.operand(self.op.position_of(name).map_or(usize::MAX, |index| self.dst_count() + index))
    }

    /// A source that can only be an immediate. Anything else there is an internal error.
    #[inline]
    pub fn immediate(&self, name: Src) -> u32 {
        self.src(name).imm().unwrap_or_else(|| panic!("{name:?} of {:?} is no immediate", self.op))
    }

    /// Of an `INVOKE`.
    pub fn call_site(&self) -> ir::CallSiteId {
        ir::CallSiteId::from_u32(self.immediate(Src::Site))
    }

    /// The byte offset of an address, unless linking has yet to fill it in.
    #[inline]
    pub fn offset(&self) -> Option<i32> {
        match self.src(Src::Offset).kind {
            Kind::Absent => Some(0),
            Kind::Imm(bits) => Some(bits as i32),
            _ => None,
        }
    }

    #[inline]
    pub fn dsts(&self) -> impl ExactSizeIterator<Item = OperandRef<'_>> + Clone {
        (0..self.dst_count()).map(|slot| self.operand(slot))
    }

    #[inline]
    pub fn srcs(&self) -> impl ExactSizeIterator<Item = OperandRef<'_>> + Clone {
        (self.dst_count()..self.slots.len()).map(|slot| self.operand(slot))
    }

    /// Every register written, in operand order.
    #[inline]
    pub fn defs(&self) -> &[Reg] {
        &self.regs[..self.def_count.into()]
    }

    #[inline]
    pub fn defs_mut(&mut self) -> &mut [Reg] {
        &mut self.regs[..self.def_count.into()]
    }

    /// Every register read: the sources in order, the guard, the kept values.
    #[inline]
    pub fn uses(&self) -> &[Reg] {
        &self.regs[self.def_count.into()..]
    }

    #[inline]
    pub fn uses_mut(&mut self) -> &mut [Reg] {
        &mut self.regs[self.def_count.into()..]
    }

    /// Replaces a source, adding absent ones before it if need be.
    pub fn set_src(&mut self, index: impl SrcIndex, operand: OperandRef<'_>) {
        let slot = self.dst_count() + index.position(self.op);
        self.pad_slots(self.slots.len(), (slot + 1).saturating_sub(self.slots.len()));
        self.replace_slot(slot, operand);
    }

    /// Replaces a destination, adding absent ones before it if need be. There must be no kept values.
    pub fn set_dst(&mut self, index: impl DstIndex, operand: OperandRef<'_>) {
        let index = index.position(self.op);
        let missing = (index + 1).saturating_sub(self.dst_count());
        self.pad_slots(self.dst_count(), missing);
        self.dst_count += missing as u8;
        self.replace_slot(index, operand);
        self.def_count = self.slot_start(self.dst_count()) as u16;
    }

    /// The flags of a source that is there.
    #[inline]
    pub fn src_flags_mut(&mut self, index: impl SrcIndex) -> &mut Flags {
        let slot = self.dst_count() + index.position(self.op);
        &mut self.slots[slot].flags
    }

    #[inline]
    pub fn effects(&self) -> Effects {
        let effects = self.op.info().effects;
        match self.op {
            // A load into nothing is a prefetch.
            Op::LDG if self.dst(0).reg() == Some(Reg::RZ) => effects | Effects::ORDERED,
            Op::CCTL if self.has(Mod::PF2) => Effects::ORDERED,
            Op::LDG | Op::LD if self.has(Mod::CONSTANT) => Effects::MAY_FAULT,
            Op::LDG | Op::LD | Op::STG | Op::ST if self.has(Mod::STRONG) || self.has(Mod::MMIO) => {
                effects | Effects::ORDERED
            }
            Op::LDS | Op::STS | Op::LDL | Op::STL if self.has(Mod::VOLATILE) => effects | Effects::ORDERED,
            Op::LDC | Op::ULDC if !self.src(0).regs.is_empty() => Effects::MAY_FAULT,
            Op::S2R | Op::S2UR | Op::CS2R => match self.src(0).kind {
                Kind::Special(special) if special.is_volatile() => Effects::ORDERED,
                _ => effects,
            },
            _ => effects,
        }
    }

    #[inline]
    fn operand(&self, slot: usize) -> OperandRef<'_> {
        match self.slots.get(slot) {
            Some(&Slot { kind, flags, end }) => {
                Operand { kind, flags, regs: &self.regs[self.slot_start(slot)..end.into()] }
            }
            None => Operand { kind: Kind::Absent, flags: Flags::empty(), regs: &[] },
        }
    }

    #[inline]
    fn slot_start(&self, slot: usize) -> usize {
        slot.checked_sub(1).map_or(0, |previous| self.slots[previous].end.into())
    }

    #[inline]
    fn operands_end(&self) -> usize {
        self.slots.last().map_or(0, |slot| slot.end.into())
    }

    #[inline]
    fn kept_start(&self) -> usize {
        self.operands_end() + usize::from(self.guard_negated.is_some())
    }

    fn pad_slots(&mut self, at: usize, count: usize) {
        for _ in 0..count {
            let end = self.slot_start(at) as u16;
            self.slots.insert(at, Slot { kind: Kind::Absent, flags: Flags::empty(), end });
        }
    }

    fn replace_slot(&mut self, slot: usize, operand: OperandRef<'_>) {
        let (start, end) = (self.slot_start(slot), usize::from(self.slots[slot].end));
        if operand.regs.len() == end - start {
            self.regs[start..end].copy_from_slice(operand.regs);
        } else {
            self.regs.drain(start..end);
            self.regs.insert_from_slice(start, operand.regs);
            for later in &mut self.slots[slot..] {
                later.end = later.end + operand.regs.len() as u16 - (end - start) as u16;
            }
        }
        self.slots[slot].kind = operand.kind;
        self.slots[slot].flags = operand.flags;
    }
}

impl Instruction for Inst {
    type Value = Reg;

    #[inline]
    fn defs(&self) -> &[Reg] {
        self.defs()
    }

    #[inline]
    fn defs_mut(&mut self) -> &mut [Reg] {
        self.defs_mut()
    }

    #[inline]
    fn uses(&self) -> &[Reg] {
        self.uses()
    }

    #[inline]
    fn uses_mut(&mut self) -> &mut [Reg] {
        self.uses_mut()
    }

    #[inline]
    fn effects(&self) -> Effects {
        self.effects()
    }

    #[inline]
    fn is_call(&self) -> bool {
        self.op == Op::INVOKE
    }

    #[inline]
    fn is_shuffle(&self) -> bool {
        self.op == Op::SHFL
    }

    fn same_computation(&self, other: &Self) -> bool {
        let same_kind = |(ours, theirs): (&Reg, &Reg)| {
            ours.file() == theirs.file() && ours.is_virtual() == theirs.is_virtual()
        };
        (self.op, self.dst_count, self.guard_negated) == (other.op, other.dst_count, other.guard_negated)
            && self.uses() == other.uses()
            && self.slots == other.slots
            && self.mods == other.mods
            && self.defs().iter().zip(other.defs()).all(same_kind)
    }

    fn hash_computation(&self, state: &mut impl Hasher) {
        (self.op, self.uses()).hash(state);
        self.slots.iter().filter(|slot| slot.kind != Kind::Reg).for_each(|slot| slot.kind.hash(state));
    }
}
