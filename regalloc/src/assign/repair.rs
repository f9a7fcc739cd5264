//! Makes room for an instruction whose operands are not where it needs them.
//!
//! The tuples and tied operands get registers first, then the values that were in the way, and one
//! parallel copy puts everything in place. If the cheapest places leave too few registers, the
//! operands are packed as tightly as `extra_demand` assumes.

use std::cmp::Reverse;

use sass::{File, Inst, Reg, RegMask};
use smallvec::SmallVec;

use super::Walk;
use crate::Error;
use crate::operands::{
    alignment, destinations, distinct_tuples, floor, index, is_value, source_tuples, updated_in_place, values,
};
use crate::parallel_copy::ParallelCopy;

/// Operands that share one run of registers.
#[derive(Clone, Copy)]
struct Group<'a> {
    /// What the registers hold before the instruction, and after it; either may be empty.
    before: &'a [Reg],
    after: &'a [Reg],
    floor: u32,
    planned: Option<u32>,
    base: u32,
}

impl Group<'_> {
    fn width(&self) -> u32 {
        self.before.len().max(self.after.len()) as u32
    }
}

/// Where everything of one file is during the instruction.
#[derive(Default)]
struct Arrangement {
    /// The registers that tuples and ties read, with their values.
    inputs: SmallVec<[(u32, Reg); 16]>,
    read: RegMask,
    written: RegMask,
    /// The values whose own register changes.
    moved: SmallVec<[(Reg, u32); 8]>,
}

impl Arrangement {
    fn input(&self, register: u32) -> Option<Reg> {
        if !self.read.contains(register) {
            return None;
        }
        self.inputs.iter().find(|input| input.0 == register).map(|input| input.1)
    }

    fn registers_with(&self, value: Reg) -> impl Iterator<Item = u32> {
        self.inputs.iter().filter(move |input| input.1 == value).map(|input| input.0)
    }

    fn claim(&mut self, group: &Group<'_>) {
        for (register, &value) in (group.base..).zip(group.before) {
            if is_value(value) && !self.read.contains(register) {
                self.read.insert(register);
                self.inputs.push((register, value));
            }
        }
        self.written |= RegMask::run(group.base, group.after.len() as u32);
    }
}

impl Walk<'_> {
    pub(super) fn repair(&mut self, inst: &mut Inst) -> Result<(), Error> {
        let mut groups = self.groups(inst);
        let mut copies = ParallelCopy::default();
        let mut made: SmallVec<[(Reg, Reg); 8]> = SmallVec::new();
        let mut spare = self.plan.cheap - self.occupied;
        let file_of = |group: &Group| group.after.first().unwrap_or_else(|| &group.before[0]).file();
        groups.sort_by_key(|group| (file_of(group), Reverse(group.width()), !group.after.is_empty()));
        for groups in groups.chunk_by_mut(|first, second| file_of(first) == file_of(second)) {
            let file = file_of(&groups[0]);
            let arrangement = self.arrange(file, groups, false).or_else(|| self.arrange(file, groups, true));
            let arrangement = arrangement.ok_or(Error::OutOfRegisters { pos: inst.pos, file })?;
            let moved_elsewhere =
                arrangement.moved.iter().filter(|moved| !arrangement.read.contains(moved.1));
            for (register, value) in moved_elsewhere.map(|moved| (moved.1, moved.0)).chain(arrangement.inputs)
            {
                let (to, from) = (Reg::physical(file, register), self.physical(value));
                if to != from && !self.leftovers.contains(&(to, value)) {
                    copies.add(to, from);
                    made.push((to, value));
                }
            }
            spare[file] = spare[file] - arrangement.read;
            arrangement.moved.iter().for_each(|&(_, register)| spare[file].remove(register));
            arrangement.moved.iter().for_each(|&(value, _)| self.release(value));
            arrangement.moved.iter().for_each(|&(value, register)| self.occupy(value, register));
        }
        self.insert_copies(&copies, &spare)?;
        self.leftovers.extend(made);

        let base_where = |test: &dyn Fn(&Group) -> bool| {
            groups.iter().find(|group| test(group)).expect("every tuple and result is in a group").base
        };
        let mut uses: SmallVec<[Reg; 16]> = inst.uses().iter().map(|&reg| self.physical(reg)).collect();
        for tuple in source_tuples(inst) {
            let base = match updated_in_place(inst, tuple) {
                Some(destination) => base_where(&|group| group.after == destination.defs),
                None => base_where(&|group| group.after.is_empty() && group.before == tuple.members),
            };
            for (register, reg) in (base..).zip(&mut uses[tuple.start..][..tuple.members.len()]) {
                *reg = Reg::physical(tuple.members[0].file(), register);
            }
        }
        self.release_dying();
        let mut defs: SmallVec<[Reg; 8]> = inst.defs().into();
        for destination in destinations(inst) {
            let base = base_where(&|group| group.after == destination.defs);
            for (register, def) in (base..).zip(&mut defs[destination.start..][..destination.defs.len()]) {
                *def = self.define(*def, register);
            }
        }
        drop(groups);
        inst.uses_mut().copy_from_slice(&uses);
        inst.defs_mut().copy_from_slice(&defs);
        inst.set_kept(&[]);
        Ok(())
    }

    fn groups<'a>(&self, inst: &'a Inst) -> SmallVec<[Group<'a>; 6]> {
        let mut groups = SmallVec::new();
        for destination in destinations(inst) {
            let (after, base) = (destination.defs, u32::from(self.plan.register(destination.defs[0])));
            let is_whole =
                (base..).zip(after).all(|(register, &def)| u32::from(self.plan.register(def)) == register);
            let before = if destination.is_tied() { destination.kept } else { &[] };
            groups.push(Group {
                before,
                after,
                floor: floor(self.function.target, inst, after),
                planned: is_whole.then_some(base),
                base: 0,
            });
        }
        for tuple in distinct_tuples(inst) {
            let planned = self.plan.gathering_base(self.site.point, tuple.start);
            let planned = planned.unwrap_or_else(|| self.plan.register(tuple.members[0]));
            let (before, planned) = (tuple.members, Some(planned.into()));
            groups.push(Group {
                before,
                after: &[],
                floor: floor(self.function.target, inst, before),
                planned,
                base: 0,
            });
        }
        groups
    }

    fn arrange(&self, file: File, groups: &mut [Group<'_>], tight: bool) -> Option<Arrangement> {
        let mut arrangement = Arrangement::default();
        let comes_last = |group: &Group| tight && group.before.is_empty() && group.width() == 1;
        for group in groups.iter_mut().filter(|group| !comes_last(group)) {
            group.base = self.choose_base(file, group, &arrangement, tight)?;
            arrangement.claim(group);
        }
        let survivors = self.rehouse(file, &mut arrangement, tight)?;
        for group in groups.iter_mut().filter(|group| comes_last(group)) {
            let free = self.allowed[file] - survivors - arrangement.written;
            group.base = group.planned.filter(|&planned| free.contains(planned)).or(free.first())?;
            arrangement.claim(group);
        }
        Some(arrangement)
    }

    fn choose_base(
        &self,
        file: File,
        group: &Group<'_>,
        arrangement: &Arrangement,
        tight: bool,
    ) -> Option<u32> {
        let (allowed, width) = (self.allowed[file], group.width());
        let align = alignment(width as usize);
        let is_possible = |&base: &u32| {
            let is_readable = |(register, &value): (u32, &Reg)| {
                !is_value(value) || arrangement.input(register).is_none_or(|input| input == value)
            };
            base % align == 0
                && base >= group.floor
                && (base..base + width).all(|register| allowed.contains(register))
                && (RegMask::run(base, group.after.len() as u32) & arrangement.written).is_empty()
                && (base..).zip(group.before).all(is_readable)
        };
        let cost_of_lane = |base: u32, lane: u32| {
            let register = base + lane;
            let wanted = group.before.get(lane as usize).copied().filter(|&value| is_value(value));
            let (holder, input) = (self.holder(file, register), arrangement.input(register));
            if tight {
                let is_shared = match wanted {
                    None => input.is_some_and(|input| self.dies(input)) && !group.after.is_empty(),
                    Some(_) => input.is_some(),
                };
                return u32::from(!is_shared);
            }
            let copies_in = wanted.is_some() && holder != wanted;
            let overwritten = input.or(holder).filter(|&value| !group.after.is_empty() && !self.dies(value));
            let evicts = copies_in && holder.is_some() || overwritten.is_some();
            2 * u32::from(copies_in)
                + self.settings.allocation.repair_eviction_cost * u32::from(evicts)
                + self.settings.allocation.repair_growth_cost
                    * u32::from(!self.plan.cheap[file].contains(register))
        };
        let cost = |base: u32| (0..width).map(|lane| cost_of_lane(base, lane)).sum::<u32>();
        if !tight {
            // A source that is in place stays there; everything else keeps to the plan if it can.
            let present = values(group.before).next().map(|first| u32::from(self.locations[index(first)]));
            let present =
                present.filter(|base| group.after.is_empty() && is_possible(base) && cost(*base) == 0);
            let planned = group.planned.filter(is_possible);
            // A result that stays in its block and stands in no tuple has no reason to evict anything.
            let is_easy = group.before.is_empty() && width == 1;
            let is_loose = is_easy
                && planned.is_some_and(|base| cost(base) > 0)
                && self.plan.is_loose(group.after[0])
                && !self.ranges.liveness.leaves_its_block(group.after[0]);
            if is_easy && (planned.is_none() || is_loose) {
                let mut candidates = RegMask::EMPTY;
                let free = allowed.iter().filter(|base| cost(*base) == 0 && is_possible(base));
                free.for_each(|register| candidates.insert(register));
                if let Some(register) = self.plan.refuge(file, candidates, self.site.point) {
                    return Some(register);
                }
            }
            if let Some(base) = present.or(planned) {
                return Some(base);
            }
        }
        (0..allowed.end()).step_by(align as usize).filter(is_possible).min_by_key(|&base| cost(base))
    }

    /// Finds registers for the values that are in the way. Returns those of all that outlive the instruction.
    fn rehouse(&self, file: File, arrangement: &mut Arrangement, tight: bool) -> Option<RegMask> {
        let (read, written) = (arrangement.read, arrangement.written);
        let (mut survivors, mut dying) = (RegMask::EMPTY, RegMask::EMPTY);
        let mut homeless: SmallVec<[Reg; 8]> = SmallVec::new();
        let mut staying: SmallVec<[(Reg, u32); 8]> = SmallVec::new();
        for register in self.occupied[file].iter() {
            let value = self.holder(file, register)?;
            let dies = self.dies(value);
            let is_good = |&register: &u32| dies || !written.contains(register);
            let may_stay =
                is_good(&register) && arrangement.input(register).is_none_or(|input| input == value);
            let stays = may_stay && (read.contains(register) || !tight && !dies);
            let lane = if stays { None } else { arrangement.registers_with(value).find(is_good) };
            match lane.or(may_stay.then_some(register)) {
                None => homeless.push(value),
                Some(home) => {
                    if dies { &mut dying } else { &mut survivors }.insert(home);
                    if home != register {
                        arrangement.moved.push((value, home));
                    } else if dies && !read.contains(home) {
                        staying.push((value, home));
                    }
                }
            }
        }
        // Survivors first: they may have to take the register of a dying value, which has more choice.
        homeless.sort_by_key(|&value| self.dies(value));
        let mut next = 0;
        while let Some(&value) = homeless.get(next) {
            next += 1;
            let dies = self.dies(value);
            let mut free = self.allowed[file] - read - survivors;
            free = if dies { free - dying } else { free - written };
            let vacant = free - dying;
            let planned =
                Some(u32::from(self.plan.register(value))).filter(|&planned| vacant.contains(planned));
            let home = planned.or_else(|| self.plan.refuge(file, vacant, self.site.point)).or(free.first())?;
            homeless.extend(staying.iter().filter(|stay| stay.1 == home).map(|stay| stay.0));
            if dies { &mut dying } else { &mut survivors }.insert(home);
            arrangement.moved.push((value, home));
        }
        Some(survivors)
    }
}
