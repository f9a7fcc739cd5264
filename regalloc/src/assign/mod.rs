//! Replaces values by registers, block by block in dominance order (after Colombet et al., *Graph-coloring
//! and treescan register allocation using repairing*).
//!
//! Needs the demand of each file to be within its limit. Values are where the plan puts them at the
//! start of every block, and when an instruction fits the plan it is only rewritten. Otherwise `repair`
//! moves values out of the way, and `edges` brings them back.

mod calls;
mod edges;
mod repair;

use ir::ssa::{BlockData, Terminator};
use ir::{Block, Pos, Settings};
use sass::{File, Function, Inst, Op, Reg, RegSet};

use self::edges::Boundary;
use crate::convention::Convention;
use crate::emit::{self, Insertions};
use crate::flow::Flow;
use crate::operands::{alignment, destinations, floor, index, is_value, source_tuples, values};
use crate::parallel_copy::ParallelCopy;
use crate::plan::{NOWHERE, Plan};
use crate::ranges::Ranges;
use crate::{Allocation, Error};

/// In place of the value that a register holds.
const VACANT: Reg = Reg::new_virtual(File::General, 0);

pub fn run(
    function: &mut Function,
    flow: &Flow,
    ranges: &Ranges,
    plan: &Plan,
    convention: &Convention,
    settings: &Settings,
    allocation: &mut Allocation,
) -> Result<(), Error> {
    let mut body = std::mem::take(&mut function.body);
    let save_area = function.frame_bytes.next_multiple_of(8);
    let mut walk = Walk {
        holders: [[VACANT; 256]; File::ALL.len()],
        locations: vec![NOWHERE; function.virtuals.count()],
        deaths: vec![u32::MAX; function.virtuals.count()],
        occupied: RegSet::default(),
        allowed: convention.allowed,
        may_stray: false,
        leftovers: Vec::new(),
        boundaries: vec![Boundary::default(); body.blocks.len()],
        insertions: Insertions::default(),
        site: Site::default(),
        save_area,
        function,
        flow,
        ranges,
        plan,
        convention,
        settings,
        allocation,
    };
    for &block in flow.order() {
        walk.block(block, &mut body[block])?;
    }
    walk.resolve_edges(&mut body)?;
    function.body = body;
    Ok(())
}

/// The place that is being assigned.
#[derive(Clone, Copy, Default)]
struct Site {
    point: u32,
    /// The index of the instruction in its block.
    at: usize,
    pos: Pos,
    divergent: bool,
    cold: bool,
    loop_depth: u32,
}

struct Walk<'a> {
    /// Without its body.
    function: &'a mut Function,
    flow: &'a Flow,
    ranges: &'a Ranges,
    plan: &'a Plan,
    convention: &'a Convention,
    settings: &'a Settings,
    allocation: &'a mut Allocation,
    holders: [[Reg; 256]; File::ALL.len()],
    occupied: RegSet,
    /// In the present block.
    allowed: RegSet,
    /// The register of each live value.
    locations: Vec<u8>,
    /// The last point at which each value was seen to die.
    deaths: Vec<u32>,
    /// Some value in this block has been away from its planned register.
    may_stray: bool,
    /// Registers that still have the copy of a value that was made for a tuple, with that value.
    leftovers: Vec<(Reg, Reg)>,
    boundaries: Vec<Boundary>,
    insertions: Insertions,
    site: Site,
    /// Where in the frame registers are saved around a call.
    save_area: u32,
}

impl Walk<'_> {
    fn block(&mut self, block: Block, data: &mut BlockData<Inst>) -> Result<(), Error> {
        self.site = Site {
            point: self.ranges.start(block),
            at: 0,
            pos: data.insts.first().map_or(data.end_pos, |inst| inst.pos),
            divergent: data.divergent,
            cold: data.cold,
            loop_depth: self.flow.loops.depth(block),
        };
        self.allowed = self.convention.allowed_in(block);
        self.enter(block, &data.params)?;
        for (at, inst) in data.insts.iter_mut().enumerate() {
            (self.site.point, self.site.at, self.site.pos) = (self.site.point + 1, at, inst.pos);
            for &value in self.ranges.dying(self.site.point) {
                self.deaths[index(value)] = self.site.point;
            }
            if inst.op == Op::INVOKE {
                self.call(inst)?;
                self.leftovers.clear();
            } else if self.fits_plan(inst) {
                self.follow_plan(inst);
            } else {
                self.repair(inst)?;
            }
            if self.convention.has_budgets() {
                self.check_budget(inst)?;
            }
        }
        (self.site.at, self.site.pos) = (data.insts.len(), data.end_pos);
        match &mut data.terminator {
            Terminator::Branch(condition, _) => *condition = self.physical(*condition),
            Terminator::Return(results) => self.leave_function(&std::mem::take(results))?,
            _ => {}
        }
        self.leave(block);
        self.leftovers.clear();
        self.insertions.apply(&mut data.insts);
        Ok(())
    }

    /// A register that the warp has given away belongs to another warp, and nothing later would notice.
    fn check_budget(&self, inst: &Inst) -> Result<(), Error> {
        let is_beyond = |reg: &Reg| {
            reg.file() == File::General
                && !reg.is_constant()
                && reg.number() >= self.allowed[File::General].end()
        };
        if inst.defs().iter().chain(inst.uses()).any(is_beyond) {
            return Err(Error::OutOfRegisters { pos: inst.pos, file: File::General });
        }
        Ok(())
    }

    #[inline]
    fn fits_plan(&self, inst: &Inst) -> bool {
        let is_run = |members: &[Reg], register_of: &dyn Fn(Reg) -> u8| {
            let base = u32::from(register_of(members[0]));
            base % alignment(members.len()) == 0
                && (base..).zip(members).all(|(wanted, &member)| u32::from(register_of(member)) == wanted)
        };
        let is_available = |def: Reg| {
            let register = self.plan.register(def);
            let holder = self.holders[def.file() as usize][usize::from(register)];
            register != NOWHERE && (holder == VACANT || self.dies(holder))
        };
        let is_in_place = |(&def, &kept): (&Reg, &Reg)| {
            !is_value(def) || !is_value(kept) || self.locations[index(kept)] == self.plan.register(def)
        };
        values(inst.defs()).all(is_available)
            && inst.defs().iter().zip(inst.kept()).all(is_in_place)
            && source_tuples(inst).all(|tuple| {
                let is_high_enough = |member| {
                    u32::from(self.locations[index(member)])
                        >= floor(self.function.target, inst, tuple.members)
                };
                is_run(tuple.members, &|member| self.locations[index(member)])
                    && values(tuple.members).all(is_high_enough)
            })
            && (inst.defs().len() < 2
                || destinations(inst).all(|destination| {
                    is_run(destination.defs, &|def| self.plan.register(def))
                        && u32::from(self.plan.register(destination.defs[0]))
                            >= floor(self.function.target, inst, destination.defs)
                }))
    }

    #[inline]
    fn follow_plan(&mut self, inst: &mut Inst) {
        inst.set_kept(&[]);
        inst.uses_mut().iter_mut().for_each(|reg| *reg = self.physical(*reg));
        self.release_dying();
        for def in inst.defs_mut().iter_mut().filter(|def| def.is_virtual()) {
            *def = self.define(*def, self.plan.register(*def).into());
        }
    }

    /// Returns the register to write.
    #[inline]
    fn define(&mut self, value: Reg, register: u32) -> Reg {
        self.overwrite(Reg::physical(value.file(), register));
        if !self.dies(value) {
            self.occupy(value, register);
        } else if value.file().is_predicate() {
            return Reg::constant(value.file());
        }
        Reg::physical(value.file(), register)
    }

    #[inline]
    fn overwrite(&mut self, reg: Reg) {
        if !self.leftovers.is_empty() {
            self.leftovers.retain(|leftover| leftover.0 != reg);
        }
    }

    #[inline]
    fn dies(&self, value: Reg) -> bool {
        self.deaths[index(value)] == self.site.point
    }

    #[inline]
    fn physical(&self, reg: Reg) -> Reg {
        match (reg.is_virtual(), is_value(reg)) {
            (_, true) => Reg::physical(reg.file(), self.locations[index(reg)].into()),
            (true, false) => Reg::constant(reg.file()),
            (false, false) => reg,
        }
    }

    #[inline]
    fn holder(&self, file: File, register: u32) -> Option<Reg> {
        Some(self.holders[file as usize][register as usize]).filter(|&holder| holder != VACANT)
    }

    #[inline]
    fn occupy(&mut self, value: Reg, register: u32) {
        self.holders[value.file() as usize][register as usize] = value;
        self.occupied[value.file()].insert(register);
        self.locations[index(value)] = register as u8;
        self.may_stray |= register != u32::from(self.plan.register(value));
    }

    #[inline]
    fn release(&mut self, value: Reg) {
        let register = self.locations[index(value)];
        let holder = &mut self.holders[value.file() as usize][usize::from(register)];
        if *holder == value {
            *holder = VACANT;
            self.occupied[value.file()].remove(register.into());
        }
    }

    #[inline]
    fn release_dying(&mut self) {
        self.ranges.dying(self.site.point).iter().for_each(|&value| self.release(value));
    }

    /// The planned register if it is free, else the best one that is.
    fn free_register(&self, value: Reg) -> Result<u32, Error> {
        let (file, planned) = (value.file(), self.plan.register(value).into());
        let free = self.allowed[file] - self.occupied[file];
        if free.contains(planned) {
            return Ok(planned);
        }
        self.plan
            .refuge(file, free, self.site.point)
            .ok_or(Error::OutOfRegisters { pos: self.site.pos, file })
    }

    /// The instructions of the copies, if they may be made at this site.
    fn realize(&mut self, copies: &ParallelCopy, spare: &RegSet) -> Result<Vec<Inst>, Error> {
        if self.site.divergent && copies.writes(File::is_uniform) {
            return Err(Error::DivergentWrite(self.site.pos));
        }
        if copies.writes(|file| file == File::Barrier) {
            return Err(Error::OutOfRegisters { pos: self.site.pos, file: File::Barrier });
        }
        let mut spare = *spare & self.allowed;
        spare[File::General] = spare[File::General] - self.plan.unsaved;
        let insts = copies.instructions(&spare);
        self.allocation.copies += insts.len() as u32;
        if !self.site.cold {
            self.allocation.copies_in_loops += insts.len() as u32 * u32::from(self.site.loop_depth > 0);
            self.allocation.copy_weight +=
                insts.len() as u64 * u64::from(Flow::weight_at_depth(self.site.loop_depth));
        }
        Ok(insts)
    }

    fn insert(&mut self, insts: impl IntoIterator<Item = Inst>) {
        self.insertions.extend(self.site.at, self.site.pos, insts);
    }

    fn insert_copies(&mut self, copies: &ParallelCopy, spare: &RegSet) -> Result<(), Error> {
        if !copies.moves.is_empty() {
            let insts = self.realize(copies, spare)?;
            insts.iter().flat_map(Inst::defs).for_each(|&def| self.overwrite(def));
            self.insert(insts);
        }
        Ok(())
    }

    /// The copies that put `regs` into the general registers with the given numbers.
    fn copies_into(&self, numbers: &[u32], regs: &[Reg]) -> ParallelCopy {
        let mut copies = ParallelCopy::default();
        for (&number, &reg) in
            numbers.iter().zip(regs).filter(|&(_, &reg)| is_value(reg) || !reg.is_virtual())
        {
            copies.add(emit::general(number), self.physical(reg));
        }
        copies
    }
}
