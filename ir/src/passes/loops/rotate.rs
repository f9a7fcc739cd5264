//! Moves the test of a `while` loop to its end, by giving the back edge a copy of the header. Each iteration
//! then takes one branch instead of two, and a body of one block can be unrolled and scheduled as a whole.

use super::Nest;
use super::copier::Copier;
use crate::passes::cost::total_cost;
use crate::ssa::{Instruction, Terminator};
use crate::{Effects, Function, Settings};

/// Returns whether anything changed.
pub(in crate::passes) fn run(function: &mut Function, settings: &Settings) -> bool {
    let Some(nest) = Nest::new(function) else { return false };
    let is_top_tested = |found: &super::Simple| {
        let header = &function.body[found.blocks[0]];
        let Terminator::Branch(_, edges) = &header.terminator else { return false };
        let mut staying = edges.iter().filter(|edge| nest.loops.contains(found.id, edge.target));
        matches!((staying.next(), staying.next()), (Some(body), None) if nest.incoming.of(body.target).len() == 1)
            && matches!(function.body[found.latch.0].terminator, Terminator::Jump(_))
            && total_cost(&header.insts, &function.values)
                <= found.settings(function, settings).rotation_limit
            && header
                .insts
                .iter()
                .all(|inst| !inst.effects().intersects(Effects::CONVERGENT | Effects::ORDERED))
    };
    let chosen: Vec<_> = nest.simple_loops().filter(is_top_tested).collect();
    if chosen.is_empty() {
        return false;
    }
    let mut copier = Copier::new(function, chosen.iter().map(|found| &found.blocks[..1]));
    for found in &chosen {
        let copy = copier.copy(function, &found.blocks[..1]);
        found.latch.redirect(function, copy);
        function.body[copy].no_unroll = std::mem::take(&mut function.body[found.blocks[0]].no_unroll);
    }
    copier.finish(function);
    true
}
