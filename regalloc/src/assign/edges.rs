//! The state at the ends of blocks, and the copies that edges need.

use ir::Block;
use ir::ssa::{Body, Edge, Terminator};
use sass::{File, Inst, Reg, RegSet};

use super::{Site, VACANT, Walk};
use crate::operands::is_value;
use crate::parallel_copy::ParallelCopy;
use crate::plan::NOWHERE;
use crate::{Error, emit};

/// The values that are not in their planned registers, sorted.
#[derive(Clone, Default)]
struct Strays(Vec<(Reg, u8)>);

impl Strays {
    fn find(&self, value: Reg) -> Option<u8> {
        self.0.binary_search_by_key(&value, |stray| stray.0).ok().map(|at| self.0[at].1)
    }
}

#[derive(Clone, Default)]
pub struct Boundary {
    occupied_on_entry: RegSet,
    on_entry: Strays,
    on_exit: Strays,
}

impl Walk<'_> {
    pub(super) fn enter(&mut self, block: Block, params: &[Reg]) -> Result<(), Error> {
        let mut unplanned = Vec::new();
        for value in self.ranges.liveness.live_in(block).chain(params.iter().copied()) {
            match self.plan.register(value) {
                NOWHERE => unplanned.push(value),
                // Only a faulty plan could do this, and it should then cost a copy and not a value.
                register if self.holder(value.file(), register.into()).is_some() => {
                    debug_assert!(false, "{value} is planned into a register that is taken");
                    unplanned.push(value);
                }
                register => self.occupy(value, register.into()),
            }
        }
        // They stay where the likeliest predecessor has them, if they can.
        let earlier =
            self.flow.cfg.predecessors(block).iter().filter(|&&from| self.flow.comes_before(from, block));
        if let Some(&from) = earlier.max_by_key(|&&from| self.flow.weight(from)) {
            unplanned.retain(|&value| {
                let register = self.boundary(from).on_exit.find(value).map(u32::from);
                let free = self.allowed[value.file()] - self.occupied[value.file()];
                let register = register.filter(|&register| free.contains(register));
                register.inspect(|&register| self.occupy(value, register)).is_none()
            });
        }
        for value in unplanned {
            let register = self.free_register(value)?;
            self.occupy(value, register);
        }
        let (on_entry, occupied) = (self.strays(), self.occupied);
        let boundary = &mut self.boundaries[block.as_u32() as usize];
        (boundary.on_entry, boundary.occupied_on_entry) = (on_entry, occupied);
        if block == Block::ENTRY {
            let mut copies = ParallelCopy::default();
            for (&param, &number) in params.iter().zip(&self.convention.parameters) {
                copies.add(self.physical(param), emit::general(number));
            }
            self.insert_copies(&copies, &(self.plan.cheap - occupied))?;
        }
        self.release_dying();
        Ok(())
    }

    pub(super) fn leave(&mut self, block: Block) {
        self.boundaries[block.as_u32() as usize].on_exit = self.strays();
        for file in File::ALL {
            self.holders[file as usize][..self.occupied[file].end() as usize].fill(VACANT);
        }
        (self.occupied, self.may_stray) = (RegSet::default(), false);
    }

    fn boundary(&self, block: Block) -> &Boundary {
        &self.boundaries[block.as_u32() as usize]
    }

    fn strays(&self) -> Strays {
        if !self.may_stray {
            return Strays::default();
        }
        let held = self
            .occupied
            .iter()
            .filter_map(|reg| Some((self.holder(reg.file(), reg.number())?, reg.number() as u8)));
        let mut strays: Vec<_> =
            held.filter(|&(value, register)| self.plan.register(value) != register).collect();
        strays.sort_unstable();
        Strays(strays)
    }

    fn edge_copies(&self, from: Block, edge: &Edge<Reg>, params: &[Reg]) -> ParallelCopy {
        let (before, after) = (&self.boundary(from).on_exit, &self.boundary(edge.target).on_entry);
        let locate = |strays: &Strays, value: Reg| {
            Reg::physical(value.file(), strays.find(value).unwrap_or(self.plan.register(value)).into())
        };
        let mut copies = ParallelCopy::default();
        for (&param, &arg) in params.iter().zip(&edge.args) {
            if is_value(arg) {
                copies.add(locate(after, param), locate(before, arg));
            } else if !arg.is_virtual() {
                copies.add(locate(after, param), arg);
            }
        }
        let only_after = after.0.iter().filter(|stray| before.find(stray.0).is_none());
        for &(value, _) in before.0.iter().chain(only_after) {
            if self.ranges.liveness.is_live_in(edge.target, value) {
                copies.add(locate(after, value), locate(before, value));
            }
        }
        copies
    }

    pub(super) fn resolve_edges(&mut self, body: &mut Body<Inst>) -> Result<(), Error> {
        for &from in self.flow.order() {
            let edges = body[from].terminator.edges();
            let all: smallvec::SmallVec<[_; 2]> = edges
                .iter()
                .map(|edge| (edge.target, self.edge_copies(from, edge, &body[edge.target].params)))
                .collect();
            body[from].terminator.edges_mut().iter_mut().for_each(|edge| edge.args = Vec::new());
            let mut hoisted = false;
            for (at, (to, copies)) in
                all.iter().enumerate().filter(|(_, (_, copies))| !copies.moves.is_empty())
            {
                self.allowed = self.convention.allowed_in(from) & self.convention.allowed_in(*to);
                let mut spare = self.plan.cheap - self.boundary(*to).occupied_on_entry;
                let is_only_way_in = self.flow.cfg.predecessors(*to).len() == 1;
                let block = match body[from].terminator {
                    Terminator::Jump(_) => from,
                    _ if is_only_way_in => *to,
                    Terminator::Branch(condition, _) if !hoisted => {
                        let (other, other_copies) = &all[1 - at];
                        let mut needed = (self.boundary(*other).occupied_on_entry
                            - other_copies.destinations())
                            | other_copies.sources();
                        needed.insert(condition);
                        let (ours, theirs) =
                            (self.flow.edge_weight(from, *to), self.flow.edge_weight(from, *other));
                        hoisted = (ours > theirs
                            || ours == theirs
                                && copies.moves.len() <= self.settings.allocation.copies_before_branch)
                            && (copies.destinations() & (needed | (self.convention.allowed - self.allowed)))
                                == RegSet::default();
                        if hoisted {
                            spare = spare - needed;
                        }
                        if hoisted { from } else { body.split_edge(from, at) }
                    }
                    _ => body.split_edge(from, at),
                };
                let (pos, data) = (body[from].end_pos, &mut body[block]);
                let loop_depth = self.flow.loops.depth(from).min(self.flow.loops.depth(*to));
                self.site = Site { pos, divergent: data.divergent, cold: data.cold, loop_depth, ..self.site };
                let insts = self.realize(copies, &spare)?.into_iter().map(|inst| inst.at(pos));
                let place = if block == *to && is_only_way_in { 0 } else { data.insts.len() };
                data.insts.splice(place..place, insts);
            }
        }
        body.blocks.values_mut().for_each(|data| data.params = Vec::new());
        Ok(())
    }
}
