//! Finds the values that point to a known place in a stack slot, and the slots that are reached in any
//! other way. Pointers are followed through the slots themselves, where unoptimised code keeps them.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::Reach;
use crate::settings::Optimizer;
use crate::ssa::{Cfg, Dominators, Instruction, LoopId, Loops, SsaValue};
use crate::{Access, Block, Effects, Function, Inst, Op, SlotId, Space, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub slot: SlotId,
    pub offset: i32,
    /// A further offset that varies. Its low 32 bits count.
    pub index: Option<Value>,
}

pub(super) struct Escapes {
    settings: Optimizer,
    places: Vec<Option<Place>>,
    escaped: Vec<bool>,
    /// What each 8 bytes of a slot were first seen to hold: one pointer, or anything else.
    cells: FxHashMap<(SlotId, i32), Option<Place>>,
    /// By slot: the slots that it holds pointers to, which escape when it does.
    pointees: Vec<Vec<SlotId>>,
    /// The slot, the block, the number of elements and the size of each indexed access.
    indexed: Vec<(SlotId, Block, u32, u32)>,
}

impl Escapes {
    pub fn new(function: &Function, cfg: &Cfg, reach: Reach, settings: Optimizer) -> Self {
        let mut found = Self {
            settings,
            places: vec![None; function.values.count()],
            escaped: vec![false; function.slots.len()],
            cells: FxHashMap::default(),
            pointees: vec![Vec::new(); function.slots.len()],
            indexed: Vec::new(),
        };
        let mut is_entered = vec![false; cfg.block_count()];
        for &block in cfg.order() {
            let data = &function.body[block];
            data.insts.iter().for_each(|inst| found.visit(function, block, inst));
            data.terminator.operands().iter().for_each(|&value| found.escape(found.place(value)));
            for edge in data.terminator.edges() {
                let is_first = !std::mem::replace(&mut is_entered[edge.target.index()], true);
                for (&arg, &param) in edge.args.iter().zip(&function.body[edge.target].params) {
                    // The index could belong to an earlier iteration.
                    found.escape(found.place(arg).filter(|place| place.index.is_some()));
                    if is_first {
                        found.set(param, found.place(arg))
                    } else {
                        found.agree(found.place(param), found.place(arg))
                    }
                }
            }
        }
        found.weigh_indexed(function, cfg, reach);
        let mut pending: Vec<SlotId> =
            function.slots.keys().filter(|slot| found.escaped[slot.index()]).collect();
        while let Some(slot) = pending.pop() {
            for pointee in std::mem::take(&mut found.pointees[slot.index()]) {
                found.escaped[pointee.index()] = true;
                pending.push(pointee);
            }
        }
        found
    }

    fn weigh_indexed(&mut self, function: &Function, cfg: &Cfg, reach: Reach) {
        if self.indexed.is_empty() || reach == Reach::Constant {
            self.indexed.iter().for_each(|(slot, ..)| self.escaped[slot.index()] = true);
            return;
        }
        let loops = Loops::new(cfg, &Dominators::new(cfg));
        let size = |id| loops.blocks(id).iter().map(|&block| function.body[block].insts.len() as u32).sum();
        let sizes: Vec<u32> = loops.loops.keys().map(size).collect();
        let mut selections = vec![0; self.escaped.len()];
        for &(slot, block, elements, size) in &self.indexed {
            // Memory serves four small elements at once, so those gain less.
            let is_short =
                |id: LoopId| size < 4 || sizes[id.index()] < self.settings.indexed_short_loop * elements;
            let repeats = loops.innermost(block).is_some_and(is_short) || !loops.is_reducible();
            let weight = if repeats { self.settings.indexed_loop_weight } else { 1 };
            selections[slot.index()] = (elements * weight).saturating_add(selections[slot.index()]);
            self.escaped[slot.index()] |= selections[slot.index()] > self.settings.indexed_selects_limit
                || !self.pointees[slot.index()].is_empty();
        }
    }

    pub fn has_private_index(&self) -> bool {
        self.indexed.iter().any(|(slot, ..)| !self.escaped[slot.index()])
    }

    /// The access and where it starts, if the instruction loads or stores a slot that does not escape.
    pub fn private_access(&self, inst: &Inst) -> Option<(Access, Place)> {
        self.accessed(inst).filter(|(_, place)| !self.escaped[place.slot.index()])
    }

    fn accessed(&self, inst: &Inst) -> Option<(Access, Place)> {
        let (Op::Load(access) | Op::Store(access)) = inst.op else { return None };
        let base = self.place(inst.args()[0])?;
        Some((access, Place { offset: base.offset.checked_add(access.offset)?, ..base }))
    }

    fn place(&self, value: Value) -> Option<Place> {
        *self.places.get(value.index()?)?
    }

    fn set(&mut self, value: Value, place: Option<Place>) {
        if let Some(index) = value.index() {
            self.places[index] = place;
        }
    }

    fn escape(&mut self, place: Option<Place>) {
        if let Some(place) = place {
            self.escaped[place.slot.index()] = true;
        }
    }

    /// Something was taken to be `assumed`, and can also be `other`.
    fn agree(&mut self, assumed: Option<Place>, other: Option<Place>) {
        if assumed != other {
            self.escape(assumed);
            self.escape(other);
        }
    }

    fn visit(&mut self, function: &Function, block: Block, inst: &Inst) {
        let derived = match (inst.op, inst.args()) {
            (Op::SlotAddress(slot), _) => Some(Place { slot, offset: 0, index: None }),
            (
                Op::Copy
                | Op::Low
                | Op::Widen(_)
                | Op::ToGeneric(Space::Local)
                | Op::FromGeneric(Space::Local),
                &[source],
            ) => self.place(source),
            (Op::Add, &[left, right]) if !right.is_constant() => {
                match (self.place(left), self.place(right)) {
                    (Some(place), None) if place.index.is_none() => {
                        Some(Place { index: Some(right), ..place })
                    }
                    (None, Some(place)) if place.index.is_none() => {
                        Some(Place { index: Some(left), ..place })
                    }
                    _ => None,
                }
            }
            (op @ (Op::Add | Op::Or | Op::Xor), &[base, addend]) => self.place(base).and_then(|place| {
                let addend =
                    i32::try_from(function.values.ty(addend).signed(function.values.bits(addend)?)).ok()?;
                let is_sum = op == Op::Add
                    || ((addend as u32) < function.slots[place.slot].align.min(16)
                        && place.offset & addend == 0
                        && place.index.is_none());
                Some(Place { offset: place.offset.checked_add(addend).filter(|_| is_sum)?, ..place })
            }),
            (Op::Compare(_) | Op::IsSpace(_), _) => return,
            _ => None,
        };
        let is_plain = |access: &Access| {
            matches!(access.space, Space::Local | Space::Generic)
                && !access.has_policy
                && !inst.effects().contains(Effects::ORDERED)
        };
        let accessed = self.accessed(inst).filter(|(access, _)| is_plain(access));
        match accessed.map(|(access, place)| (u32::from(access.size), place, function.slots[place.slot])) {
            _ if derived.is_some() => self.set(inst.results()[0], derived),
            Some((size, place @ Place { index: None, .. }, slot))
                if place.offset >= 0
                    && (place.offset as u32).is_multiple_of(size)
                    && place.offset as u32 + size <= slot.size =>
            {
                self.visit_access(function, inst, place);
            }
            Some((size, place @ Place { index: Some(_), .. }, slot))
                if size <= slot.align
                    && (1..=self.settings.indexed_elements_limit).contains(&(slot.size / size)) =>
            {
                inst.uses()[1..].iter().for_each(|&value| self.escape(self.place(value)));
                self.indexed.push((place.slot, block, slot.size / size * size.div_ceil(4), size));
            }
            _ => inst.uses().iter().for_each(|&value| self.escape(self.place(value))),
        }
    }

    fn visit_access(&mut self, function: &Function, inst: &Inst, Place { slot, mut offset, .. }: Place) {
        inst.fallbacks().iter().for_each(|&value| self.escape(self.place(value)));
        let is_load = matches!(inst.op, Op::Load(_));
        for &data in if is_load { inst.results() } else { &inst.args()[1..] } {
            let ty = function.values.ty(data);
            let is_whole = ty == Type::B64 && offset % 8 == 0 && inst.guard().is_none();
            let stored = self.place(data).filter(|_| !is_load);
            self.escape(stored.filter(|place| place.index.is_some()));
            let held = *self.cells.entry((slot, offset / 8)).or_insert(stored.filter(|_| is_whole));
            if !is_whole {
                self.escape(held);
                self.escape(stored);
            } else if is_load {
                self.set(data, held);
            } else {
                self.agree(held, stored);
                self.pointees[slot.index()].extend(stored.map(|place| place.slot));
            }
            offset += ty.bits() as i32 / 8;
        }
    }
}
